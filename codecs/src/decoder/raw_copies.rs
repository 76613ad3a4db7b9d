use bytes::Bytes;

use crate::event::Event;

/// Every copy is written out, so without a limit the output would grow with the square of the
/// frame's size.
const MAX_COPIED_BYTES: usize = 1 << 20;

/// Attaches the exact frame to events that lost or altered some of its content.
pub(crate) struct RawCopies<'a> {
    frame: &'a Bytes,
    count: usize,
}

impl<'a> RawCopies<'a> {
    #[inline]
    pub(crate) fn of(frame: &'a Bytes) -> Self {
        Self { frame, count: 0 }
    }

    /// The first event always gets its copy, and later ones within the limit. Returns the size of
    /// the copy that was made.
    #[cold]
    pub(crate) fn attach(&mut self, event: &mut Event) -> usize {
        if self.count > 0 && (self.count + 1) * self.frame.len() > MAX_COPIED_BYTES {
            return 0;
        }
        self.count += 1;
        event.set_raw(self.frame.clone());
        self.frame.len()
    }

    #[inline]
    pub(crate) fn is_unused(&self) -> bool {
        self.count == 0
    }
}
