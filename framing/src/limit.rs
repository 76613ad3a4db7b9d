//! The limit on a frame's length.

use bytes::Bytes;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{BuildError, FrameError, Frames, text};

/// The longest frame, unless the options say otherwise.
pub const DEFAULT_MAX_FRAME_BYTES: usize = 64 << 20;

/// What becomes of a frame that is longer than `max_length`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum OversizedAction {
    /// It is undecodable input, so none of it is lost.
    #[default]
    Undecodable,
    /// It is discarded.
    Drop,
    /// It is cut at the limit, or just before the character that the limit falls in.
    Truncate,
}

#[derive(Clone, Copy)]
pub(crate) struct Limit {
    bytes: usize,
    action: OversizedAction,
}

impl Limit {
    /// The limit that the option at `key` sets.
    pub(crate) fn new(key: &'static str, bytes: Option<usize>) -> Result<Self, BuildError> {
        match bytes.unwrap_or(DEFAULT_MAX_FRAME_BYTES) {
            0 => Err(BuildError::new(
                key,
                "a limit of 0 lets no frame through; give a number of bytes, or remove it for 64 MiB",
            )),
            bytes => Ok(Self { bytes, action: OversizedAction::default() }),
        }
    }

    pub(crate) fn with_action(self, action: OversizedAction) -> Self {
        Self { action, ..self }
    }

    pub(crate) fn bytes(self) -> usize {
        self.bytes
    }

    #[inline]
    pub(crate) fn check(self, frame: &[u8]) -> Result<(), FrameError> {
        if frame.len() > self.bytes {
            return Err(FrameError::TooLong { length: frame.len() as u64, limit: self.bytes });
        }
        Ok(())
    }

    /// Adds `frame`, or what the limit makes of it.
    #[inline]
    pub(crate) fn push(self, frame: Bytes, frames: &mut Frames) {
        match (self.check(&frame), self.action) {
            (Ok(()), _) => frames.push(frame),
            (Err(error), OversizedAction::Undecodable) => frames.push_error(frame, error),
            (Err(_), OversizedAction::Drop) => {}
            (Err(_), OversizedAction::Truncate) => {
                frames.push(frame.slice(..text::cut_length(&frame, self.bytes)));
            }
        }
    }

    /// Adds the frame whose header is at `offset` in `body`, and returns where the next starts.
    #[inline]
    pub(crate) fn push_counted(
        self,
        body: &Bytes,
        offset: usize,
        header: Header,
        frames: &mut Frames,
    ) -> usize {
        let start = offset + header.size;
        let (declared, present) = (header.declared, body.len() - start);
        if declared > present as u64 {
            let error = FrameError::Truncated { offset, declared, present };
            frames.push_error(body.slice(offset..), error);
            return body.len();
        }
        let end = start + declared as usize;
        self.push(body.slice(start..end), frames);
        end
    }

    /// Adds the frames of a body in which each has a header. After a bad header no boundary is
    /// known, so the rest of the body is one error.
    #[inline]
    pub(crate) fn split_counted(
        self,
        body: &Bytes,
        frames: &mut Frames,
        read_header: impl Fn(&[u8]) -> Result<Header, &'static str>,
    ) {
        let mut offset = 0;
        while offset < body.len() && !frames.overflowed() {
            match read_header(&body[offset..]) {
                Ok(header) => offset = self.push_counted(body, offset, header, frames),
                Err(cause) => {
                    let error = FrameError::Malformed { offset, cause };
                    return frames.push_error(body.slice(offset..), error);
                }
            }
        }
    }
}

/// What stands before a frame that states its own length.
pub(crate) struct Header {
    /// The bytes of the header itself.
    pub size: usize,
    /// The bytes that follow it.
    pub declared: u64,
}
