//! The bodies of requests.

use std::io::{self, Write};

use amqp_source_codecs::{
    encoding::otlp::{EncodedRequest, RecordOptions, encode_request},
    event::Signal,
};
use flate2::write::GzEncoder;
use opentelemetry_proto::tonic::{
    collector::{
        logs::v1::ExportLogsServiceRequest, metrics::v1::ExportMetricsServiceRequest,
        trace::v1::ExportTraceServiceRequest,
    },
    logs::v1::ResourceLogs,
    metrics::v1::ResourceMetrics,
    trace::v1::ResourceSpans,
};
use prost::Message;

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
    let request = encode_request(batches.iter().flatten(), options, MAX_REQUEST_BYTES);
    Ok(EncodedRequest { body: compress(request.body, compression)?, ..request })
}

/// A request with one resource and no events.
pub(super) fn empty(signal: Signal, compression: Compression) -> io::Result<Vec<u8>> {
    let body = match signal {
        Signal::Logs => ExportLogsServiceRequest { resource_logs: vec![ResourceLogs::default()] }
            .encode_to_vec(),
        Signal::Metrics => {
            ExportMetricsServiceRequest { resource_metrics: vec![ResourceMetrics::default()] }
                .encode_to_vec()
        }
        Signal::Traces => {
            ExportTraceServiceRequest { resource_spans: vec![ResourceSpans::default()] }
                .encode_to_vec()
        }
    };
    compress(body, compression)
}

fn compress(body: Vec<u8>, compression: Compression) -> io::Result<Vec<u8>> {
    if compression == Compression::None {
        return Ok(body);
    }
    let mut gzip = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(&body)?;
    gzip.finish()
}
