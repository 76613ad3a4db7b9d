//! The bodies of requests.

use std::io::{self, Write};

use amqp_source_codecs::encoding::otlp::{EncodedRequest, RecordOptions, encode_request};
use flate2::write::GzEncoder;

use crate::sink::{Batch, Compression};

/// The largest request, before compression. This is gRPC's usual limit, and an HTTP receiver often
/// forwards over gRPC. A larger event is sent alone, and the receiver may refuse it.
const MAX_REQUEST_BYTES: usize = 4 << 20;

/// Encodes as many of the first events as fit in a request. This is slow enough to need a blocking
/// thread.
pub(super) fn encode(
    batches: &[Batch],
    options: &RecordOptions,
    compression: Compression,
) -> io::Result<EncodedRequest> {
    let mut request = encode_request(batches.iter().flatten(), options, MAX_REQUEST_BYTES);
    request.body = compress(request.body, compression)?;
    Ok(request)
}

pub(super) fn compress(body: Vec<u8>, compression: Compression) -> io::Result<Vec<u8>> {
    if compression == Compression::None {
        return Ok(body);
    }
    let mut gzip = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(&body)?;
    gzip.finish()
}
