use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
};

use parking_lot::Mutex;

/// What a decoder waits for. See [`DecodeError::wait`](super::decode_error::DecodeError::wait).
pub struct Wait {
    /// The mutex is never locked. It lets an error that holds a future be `Sync`.
    until: Mutex<Pin<Box<dyn Future<Output = ()> + Send>>>,
    outage: Option<Box<str>>,
}

impl Wait {
    pub(super) fn new(
        until: impl Future<Output = ()> + Send + 'static,
        outage: Option<Box<str>>,
    ) -> Self {
        Self { until: Mutex::new(Box::pin(until)), outage }
    }

    /// What has failed, if the decoder waits for an outage to end.
    pub fn outage(&self) -> Option<&str> {
        self.outage.as_deref()
    }
}

impl Future for Wait {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        self.until.get_mut().as_mut().poll(context)
    }
}

impl fmt::Debug for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Wait")
    }
}
