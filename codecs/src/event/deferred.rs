//! Events whose frame was only checked and counted. They are decoded when one is first read, so a
//! sink that passes the frame on as it is, or discards it, never pays for that.

use std::{
    fmt,
    sync::{Arc, OnceLock},
};

use bytes::Bytes;

use super::{Event, Signal};

/// A frame that is known to decode to `count` events of one signal.
pub(crate) struct CheckedFrame {
    pub bytes: Bytes,
    pub signal: Signal,
    pub count: usize,
    decode: Box<Decode>,
    decoded: OnceLock<Vec<Event>>,
}

type Decode = dyn Fn(&CheckedFrame) -> Vec<Event> + Send + Sync;

/// One event of a checked frame.
#[derive(Clone)]
pub(crate) struct Deferred {
    pub frame: Arc<CheckedFrame>,
    pub index: usize,
}

#[cfg(feature = "otlp")]
impl CheckedFrame {
    /// `decode` must return exactly `count` events.
    pub(crate) fn new(
        bytes: Bytes,
        signal: Signal,
        count: usize,
        decode: impl Fn(&Self) -> Vec<Event> + Send + Sync + 'static,
    ) -> Self {
        Self { bytes, signal, count, decode: Box::new(decode), decoded: OnceLock::new() }
    }
}

impl Deferred {
    pub(super) fn decoded(&self) -> &Event {
        &self.frame.decoded.get_or_init(|| (self.frame.decode)(&self.frame))[self.index]
    }

    /// The event's share of the frame.
    #[inline]
    pub(super) fn footprint(&self) -> usize {
        self.frame.bytes.len() / self.frame.count
    }
}

impl fmt::Debug for Deferred {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.decoded().data().fmt(f)
    }
}
