use std::{borrow::Cow, error::Error, sync::Arc, time::Duration};

use super::{Text, wait::Wait};

/// The deepest nesting of arrays, objects and records in any format.
pub const MAX_DEPTH: usize = 100;

/// The most events that one message may have.
pub const MAX_EVENTS: usize = 1_000_000;

/// The CPU time that a program may take for one message, with [`PROGRAM_TIME_PER_RUN`] more for each run.
pub const PROGRAM_TIME: Duration = Duration::from_secs(5);

/// What each frame or event adds to [`PROGRAM_TIME`].
pub const PROGRAM_TIME_PER_RUN: Duration = Duration::from_micros(50);

/// Why input could not be decoded. Its text is the event's `decode_error`.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DecodeError {
    /// The input breaks the format's rules at a known place.
    #[error("invalid {format} at byte {offset}: {cause}")]
    Syntax {
        /// The format's name.
        format: &'static str,
        /// Where in the frame, from 0.
        offset: usize,
        /// What is wrong there.
        cause: Cow<'static, str>,
    },
    /// The input is well formed, but is not what the format means.
    #[error("invalid {format}: {cause}")]
    Content {
        /// The format's name.
        format: &'static str,
        /// What is wrong, and in which field.
        cause: Cow<'static, str>,
    },
    /// The input is not UTF-8, and `lossy` is off.
    #[error("invalid UTF-8 at byte {offset}")]
    NotUtf8 {
        /// Where in the frame, from 0.
        offset: usize,
    },
    /// The input nests deeper than [`MAX_DEPTH`].
    #[error("nested more than {MAX_DEPTH} deep")]
    TooDeep,
    /// The message has more than [`MAX_EVENTS`] events.
    #[error("the message has more than {MAX_EVENTS} events")]
    TooManyEvents,
    /// The message's events are out of proportion to its size.
    #[error("the message would grow past {limit} bytes when decoded")]
    TooLarge {
        /// The limit for this message.
        limit: usize,
    },
    /// A program ran on the message for longer than [`PROGRAM_TIME`].
    #[error("the program ran past its limit of {PROGRAM_TIME:?} for a message")]
    TooSlow,
    /// Another error, with something about the message that may explain it.
    #[error("{cause}; {hint}")]
    WithHint {
        /// The error itself.
        cause: Arc<DecodeError>,
        /// What may explain it, such as a label that is not known.
        hint: Text,
    },
    /// The input cannot be decoded yet. See [`DecodeError::wait`].
    #[error("the decoder has to wait")]
    Wait(Wait),
    /// What this input needs, such as its schema, cannot be had now, though other input's can. The
    /// message goes to the quarantine, from where it can be replayed.
    #[error("{0}")]
    Unobtainable(String),
    /// Any other cause, such as a framer's or a host's own decoder's.
    #[error(transparent)]
    Other(Box<dyn Error + Send + Sync>),
}

impl DecodeError {
    /// See [`Syntax`](Self::Syntax).
    #[cold]
    pub fn syntax(
        format: &'static str,
        offset: usize,
        cause: impl Into<Cow<'static, str>>,
    ) -> Self {
        Self::Syntax { format, offset, cause: cause.into() }
    }

    /// See [`Content`](Self::Content).
    #[cold]
    pub fn content(format: &'static str, cause: impl Into<Cow<'static, str>>) -> Self {
        Self::Content { format, cause: cause.into() }
    }

    /// Wraps any error or message.
    pub fn other(cause: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self::Other(cause.into())
    }

    /// The error's text, without a cause that a format's parser may have built from the input.
    pub fn without_input(&self) -> String {
        match self {
            Self::Syntax { format, offset, cause: Cow::Owned(_) } => {
                format!("invalid {format} at byte {offset}")
            }
            Self::Content { format, cause: Cow::Owned(_) } => format!("invalid {format}"),
            Self::WithHint { cause, hint } => format!("{}; {hint}", cause.without_input()),
            other => other.to_string(),
        }
    }

    /// Has the message wait for `until`, and then be decoded again from its first frame.
    ///
    /// The message stays unacknowledged, those behind it keep their order, and the connection
    /// lives. `until` runs on the source's runtime, and is dropped if the connection ends. It should
    /// retry through an outage, and keep what it fetched where the decoder will find it.
    pub fn wait(until: impl Future<Output = ()> + Send + 'static) -> Self {
        Self::Wait(Wait::new(until, None))
    }

    /// As [`wait`](Self::wait), when something has failed. Meanwhile the source shows as paused,
    /// with `cause` as its last error.
    pub fn wait_out(cause: &str, until: impl Future<Output = ()> + Send + 'static) -> Self {
        Self::Wait(Wait::new(until, Some(cause.into())))
    }

    /// Whether the same input may be decoded later, since it is not what was at fault.
    pub fn is_passing(&self) -> bool {
        match self {
            Self::WithHint { cause, .. } => cause.is_passing(),
            other => matches!(other, Self::Unobtainable(_)),
        }
    }

    /// Whether the error concerns the whole message, which has passed a limit or has to wait.
    /// A decoder that runs another must pass such an error on.
    pub fn ends_message(&self) -> bool {
        self.is_message_limit() || matches!(self, Self::Wait(_))
    }

    /// Counts the error's offset from the start of a frame, and not from the end of its prefix.
    #[cold]
    pub(crate) fn after_prefix(mut self, prefix_len: usize) -> Self {
        if let Self::Syntax { offset, .. } | Self::NotUtf8 { offset } = &mut self {
            *offset += prefix_len;
        }
        self
    }

    /// Whether a limit on the whole message was exceeded, so that its other frames need not be
    /// decoded.
    pub fn is_message_limit(&self) -> bool {
        matches!(self, Self::TooManyEvents | Self::TooLarge { .. } | Self::TooSlow)
    }
}
