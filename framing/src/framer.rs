use std::time::Duration;

use bytes::Bytes;

use crate::{DEFAULT_MAX_INFLATED_BYTES, FrameError};

/// The most frames that one message may have.
pub const MAX_FRAMES: usize = 1_000_000;

/// Cuts message bodies into frames.
///
/// Most framers treat each body by itself, and need only [`split`](Self::split). One that joins
/// several messages into a frame takes a [`Hold`] on each until the frame is complete. Every
/// connection gets a new framer, since the broker delivers held messages again.
pub trait Framer: Send + 'static {
    /// Adds the frames of `body` to `frames`. Bytes that make no frame go to
    /// [`Frames::push_error`], so that nothing is lost.
    fn split(&mut self, body: Bytes, frames: &mut Frames);

    /// Whether frames end at a character. If so, text in a declared charset is converted to UTF-8
    /// before it is split. Otherwise each frame is converted, so that lengths still count its bytes.
    fn splits_text(&self) -> bool {
        false
    }

    /// The most messages that this framer holds at once. The source adds it to the
    /// prefetch, so that the message which completes a frame can always arrive.
    fn hold_budget(&self) -> u16 {
        0
    }

    /// When [`expire`](Self::expire) is next due, on the clock of [`Frames::now`].
    fn deadline(&self) -> Option<Duration> {
        None
    }

    /// Gives up on the frames that are still incomplete at [`Frames::now`]; at [`Duration::MAX`],
    /// on all of them.
    fn expire(&mut self, _frames: &mut Frames) {}
}

/// Keeps a message unacknowledged, until it is handed back in a [`Frame`] and shares its fate.
#[derive(Debug, PartialEq, Eq)]
#[must_use = "a message whose hold is dropped is never acknowledged"]
pub struct Hold(u64);

impl Hold {
    /// The number that the held message was given in [`Frames::begin`].
    pub fn message(&self) -> u64 {
        self.0
    }
}

/// The bytes of one event or more, or bytes that could not be framed.
#[derive(Debug)]
pub struct Frame {
    /// The frame's content; with an error, the bytes at fault.
    pub bytes: Bytes,
    /// Why `bytes` must not be decoded.
    pub error: Option<Box<FrameError>>,
    /// The messages that the frame was joined from. Empty for a part of the current message.
    pub holds: Vec<Hold>,
}

/// Collects a [`Framer`]'s output, and tells it the time.
#[derive(Debug)]
pub struct Frames {
    frames: Vec<Frame>,
    message: u64,
    now: Duration,
    held: bool,
    overflowed: bool,
    max_inflated_bytes: usize,
}

impl Default for Frames {
    fn default() -> Self {
        Self::new(DEFAULT_MAX_INFLATED_BYTES)
    }
}

impl Frames {
    /// For the caller of a framer: an empty collection, with this limit on decompression.
    pub fn new(max_inflated_bytes: usize) -> Self {
        Self {
            frames: Vec::new(),
            message: 0,
            now: Duration::ZERO,
            held: false,
            overflowed: false,
            max_inflated_bytes,
        }
    }

    /// Adds a frame of the current message.
    #[inline]
    pub fn push(&mut self, bytes: Bytes) {
        self.push_part(bytes, None);
    }

    /// Adds bytes of the current message that make no frame. They become undecodable input.
    pub fn push_error(&mut self, bytes: Bytes, error: FrameError) {
        self.push_part(bytes, Some(Box::new(error)));
    }

    /// Keeps the current message unacknowledged. Call it at most once for a message.
    pub fn hold(&mut self) -> Hold {
        self.held = true;
        Hold(self.message)
    }

    /// Adds a frame that was joined from held messages, or what is left of one that failed.
    /// The frame takes the metadata of the last of `holds`.
    pub fn push_joined(&mut self, bytes: Bytes, error: Option<FrameError>, holds: Vec<Hold>) {
        let error = error.map(Box::new);
        self.frames.push(Frame { bytes, error, holds });
    }

    /// The time on a clock that stops while the sink is the reason for waiting.
    pub fn now(&self) -> Duration {
        self.now
    }

    /// The most bytes that a framer may decompress a frame to.
    pub fn max_inflated_bytes(&self) -> usize {
        self.max_inflated_bytes
    }

    /// Whether the message has passed [`MAX_FRAMES`]. Further frames are ignored, and the whole
    /// message is undecodable, so a framer may stop early.
    #[inline]
    pub fn overflowed(&self) -> bool {
        self.overflowed
    }

    /// For the caller of a framer: starts on the message with this number.
    pub fn begin(&mut self, message: u64, now: Duration) {
        self.frames.clear();
        (self.message, self.now) = (message, now);
        (self.held, self.overflowed) = (false, false);
    }

    /// For the caller of a framer: whether it took a hold on the current message.
    pub fn is_held(&self) -> bool {
        self.held
    }

    /// For the caller of a framer: takes the frames out, in order.
    pub fn drain(&mut self) -> std::vec::Drain<'_, Frame> {
        self.frames.drain(..)
    }

    #[inline]
    fn push_part(&mut self, bytes: Bytes, error: Option<Box<FrameError>>) {
        if self.frames.len() < MAX_FRAMES {
            let holds = Vec::new();
            self.frames.push(Frame { bytes, error, holds });
        } else {
            self.overflowed = true;
        }
    }
}
