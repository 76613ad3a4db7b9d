use super::Inexpressible;

/// At most the tag and the length before a message, with what it adds to the lengths around it.
const FRAMING_BYTES: usize = 12;

/// Why an event was not added to a request.
pub(super) enum LeftOut {
    /// The request is full.
    NoRoom,
    Inexpressible(Inexpressible),
}

impl From<Inexpressible> for LeftOut {
    fn from(reason: Inexpressible) -> Self {
        Self::Inexpressible(reason)
    }
}

/// Keeps a request within its limit. The first event always fits, and the receiver decides.
pub(super) struct Room {
    limit: usize,
    used: usize,
    pub is_empty: bool,
}

impl Room {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, used: 0, is_empty: true }
    }

    pub(super) fn used(&self) -> usize {
        self.used
    }

    pub(super) fn fits(&self, bytes: usize) -> bool {
        self.used + bytes + FRAMING_BYTES <= self.limit
    }

    /// Counts a message of this length.
    pub(super) fn take(&mut self, bytes: usize) -> Result<(), LeftOut> {
        if !self.is_empty && !self.fits(bytes) {
            return Err(LeftOut::NoRoom);
        }
        self.used += bytes + FRAMING_BYTES;
        Ok(())
    }
}
