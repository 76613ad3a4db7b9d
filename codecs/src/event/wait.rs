use std::{
    fmt,
    pin::Pin,
    sync::{Mutex, PoisonError},
    task::{Context, Poll},
};

/// What a decoder waits for. See [`DecodeError::wait`](super::decode_error::DecodeError::wait).
pub struct Wait(
    // The mutex is never locked. It lets an error that holds a future be `Sync`.
    Mutex<Pin<Box<dyn Future<Output = ()> + Send>>>,
);

impl Wait {
    pub(super) fn new(until: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(Mutex::new(Box::pin(until)))
    }
}

impl Future for Wait {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner).as_mut().poll(context)
    }
}

impl fmt::Debug for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Wait")
    }
}
