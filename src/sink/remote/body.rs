//! The bodies of requests.

use std::{io::Write, num::NonZero, panic, thread};

use flate2::write::GzEncoder;
use tokio::{sync::Semaphore, task::spawn_blocking};

use crate::sink::{Compression, Failure};

/// The largest request, before compression. This is gRPC's usual limit, and an HTTP receiver often
/// forwards over gRPC. A larger event is sent alone, and the receiver may refuse it.
pub(crate) const MAX_REQUEST_BYTES: usize = 4 << 20;

/// Encoding is slow enough to need a blocking thread. More of those at once than there are cores
/// would only take more memory.
#[derive(Debug)]
pub(crate) struct Encoders(Semaphore);

impl Encoders {
    pub(crate) fn new() -> Self {
        Self(Semaphore::new(thread::available_parallelism().map_or(1, NonZero::get)))
    }

    pub(crate) async fn run<T: Send + 'static>(
        &self,
        encode: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Failure> {
        let _turn = self.0.acquire().await?;
        spawn_blocking(encode).await.map_err(|error| match error.try_into_panic() {
            Ok(panic) => panic::resume_unwind(panic),
            Err(error) => error.into(),
        })
    }
}

pub(crate) fn compress(body: Vec<u8>, compression: Compression) -> Vec<u8> {
    if compression == Compression::None {
        return body;
    }
    let mut gzip = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(&body).and_then(|()| gzip.finish()).expect("a vector takes any bytes")
}
