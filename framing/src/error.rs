use crate::InflateError;

/// Why some bytes are not a frame.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FrameError {
    /// The frame is over the configured limit.
    #[error("the frame of {length} bytes is over the limit of {limit}")]
    TooLong {
        /// The frame's length, in bytes.
        length: u64,
        /// The limit, in bytes.
        limit: usize,
    },
    /// The body ends inside a frame.
    #[error("the frame at byte {offset} declares {declared} bytes, but {present} follow")]
    Truncated {
        /// Where the frame's header starts in the body.
        offset: usize,
        /// The length in the header.
        declared: u64,
        /// The bytes after the header.
        present: usize,
    },
    /// No frame starts where one must.
    #[error("no frame at byte {offset}: {cause}")]
    Malformed {
        /// Where in the body, from 0.
        offset: usize,
        /// What is wrong there.
        cause: &'static str,
    },
    /// The framer gave up waiting for the rest of a chunked GELF message.
    #[error("GELF message {id:016x} has {received} of its {count} chunks, and {cause}")]
    MissingChunks {
        /// The message's id.
        id: u64,
        /// The chunks that arrived.
        received: usize,
        /// The chunks that it should have.
        count: usize,
        /// Why the wait ended.
        cause: &'static str,
    },
    /// The frame is compressed, and could not be decompressed.
    #[error(transparent)]
    Inflate(#[from] InflateError),
    /// The body has more than [`MAX_FRAMES`](crate::MAX_FRAMES) frames.
    #[error("the message has more than {} frames", crate::MAX_FRAMES)]
    TooManyFrames,
    /// A host's own framer failed.
    #[error(transparent)]
    Other(Box<dyn std::error::Error + Send + Sync>),
}

/// Why a framer could not be built from its options.
#[derive(Debug, thiserror::Error)]
#[error("{key}: {cause}")]
pub struct BuildError {
    /// The option at fault, under `framing`, such as `octet_counting.max_length`.
    pub key: &'static str,
    /// What is wrong, and what to do about it.
    pub cause: String,
}

impl BuildError {
    pub(crate) fn new(key: &'static str, cause: impl Into<String>) -> Self {
        Self { key, cause: cause.into() }
    }
}
