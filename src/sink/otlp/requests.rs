//! Cuts a batch into requests, each with a receipt of its own.

use std::{
    io::{self, Write},
    mem,
};

use amqp_source_codecs::{encoding::otlp, event::Signal};
use flate2::write::GzEncoder;
use opentelemetry_proto::tonic::{
    collector::logs::v1::ExportLogsServiceRequest, logs::v1::ResourceLogs,
};
use prost::Message;

use super::Compression;
use crate::sink::Receipt;

/// Before compression. The Collector takes 20 MiB over HTTP, but only 4 MiB over gRPC, which is
/// often the next hop. A larger event is sent alone, and the receiver decides.
const MAX_REQUEST_BYTES: usize = 4 << 20;

pub(super) struct PendingRequest {
    pub signal: Signal,
    pub body: Vec<u8>,
    pub receipt: Receipt,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Request(usize),
    Inexpressible(usize),
}

/// Refuses each event that OTLP cannot express, and returns the requests for the rest.
pub(super) fn prepare(
    receipt: Receipt,
    compression: Compression,
) -> io::Result<Vec<PendingRequest>> {
    let mut requests = Vec::new();
    add(receipt, &mut requests);
    for request in &mut requests {
        request.body = compress(mem::take(&mut request.body), compression)?;
    }
    Ok(requests)
}

/// A request with one resource and no events, which is the same bytes for every signal.
pub(super) fn empty(compression: Compression) -> io::Result<Vec<u8>> {
    let request = ExportLogsServiceRequest { resource_logs: vec![ResourceLogs::default()] };
    compress(request.encode_to_vec(), compression)
}

fn compress(body: Vec<u8>, compression: Compression) -> io::Result<Vec<u8>> {
    if compression == Compression::None {
        return Ok(body);
    }
    let mut gzip = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(&body)?;
    gzip.finish()
}

fn add(receipt: Receipt, requests: &mut Vec<PendingRequest>) {
    let mut export = otlp::encode(receipt.events());
    let mut parts = vec![Part::Request(0); receipt.events().len()];
    for (number, request) in export.requests.iter().enumerate() {
        request.events.iter().for_each(|&index| parts[index] = Part::Request(number));
    }
    for (number, (index, _)) in export.inexpressible.iter().enumerate() {
        parts[*index] = Part::Inexpressible(number);
    }
    for (part, receipt) in receipt.split(|index, _| parts[index]) {
        let request = match part {
            Part::Request(number) => &mut export.requests[number],
            Part::Inexpressible(number) => {
                receipt.refuse(&export.inexpressible[number].1);
                continue;
            }
        };
        let (body, events) = (mem::take(&mut request.body), request.events.len());
        if body.len() <= MAX_REQUEST_BYTES || events == 1 {
            requests.push(PendingRequest { signal: request.signal, body, receipt });
            continue;
        }
        let events_each = events.div_ceil(body.len().div_ceil(MAX_REQUEST_BYTES));
        drop(body);
        let smaller = receipt.split(|index, _| index / events_each);
        smaller.into_values().for_each(|receipt| add(receipt, requests));
    }
}
