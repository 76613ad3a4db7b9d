//! Counts and selects the records of a binary request, without reading them.
//!
//! A request is layers of lists: resources, their scopes, and their records. Metrics have two more,
//! since a metric holds its data, and that holds the points.

use std::ops::Range;

use crate::{
    decoder::DecodeError,
    event::Signal,
    protobuf_wire::{Reader, Wire, Writer},
};

/// The numbers of the fields that hold a layer's members.
type Layer = &'static [u32];

pub(super) const RESOURCES: Layer = &[1];
pub(super) const SCOPES: Layer = &[2];
pub(super) const RECORDS: Layer = &[2];
/// `gauge`, `sum`, `histogram`, `exponential_histogram` and `summary`.
pub(super) const METRIC_DATA: Layer = &[5, 7, 9, 10, 11];
const DATA_POINTS: Layer = &[1];

/// What a request holds.
#[derive(Default)]
pub(super) struct Census {
    /// Log records, data points or spans.
    pub records: usize,
    /// The bytes of the resources, scopes and metrics, once for each record that shares them.
    pub repeated_bytes: usize,
}

pub(super) fn census(signal: Signal, request: &[u8]) -> Result<Census, DecodeError> {
    count(Reader::new(request), layers(signal))
}

/// A request with only the records in `wanted`, each with its resource, scope and metric.
pub(super) fn select(
    signal: Signal,
    request: &[u8],
    wanted: Range<usize>,
) -> Result<Vec<u8>, DecodeError> {
    let mut selection = Selection { wanted, passed: 0 };
    Ok(selection.copy(Reader::new(request), layers(signal))?.unwrap_or_default())
}

fn layers(signal: Signal) -> &'static [Layer] {
    match signal {
        Signal::Logs | Signal::Traces => &[RESOURCES, SCOPES, RECORDS],
        Signal::Metrics => &[RESOURCES, SCOPES, RECORDS, METRIC_DATA, DATA_POINTS],
    }
}

fn count(mut message: Reader, layers: &[Layer]) -> Result<Census, DecodeError> {
    let Some((members, inner)) = layers.split_first() else {
        return Ok(Census { records: 1, repeated_bytes: 0 });
    };
    let (mut total, mut shared_bytes) = (Census::default(), 0);
    let mut start = message.offset();
    while let Some(field) = message.field()? {
        match field {
            (number, Wire::Sized(member)) if members.contains(&number) => {
                let found = count(member, inner)?;
                total.records += found.records;
                total.repeated_bytes += found.repeated_bytes;
            }
            _ => shared_bytes += message.offset() - start,
        }
        start = message.offset();
    }
    total.repeated_bytes += shared_bytes * total.records;
    Ok(total)
}

struct Selection {
    wanted: Range<usize>,
    /// How many records come before the place that is being read.
    passed: usize,
}

impl Selection {
    /// The message without the records that are not wanted, or `None` if that leaves it none.
    fn copy(
        &mut self,
        mut message: Reader,
        layers: &[Layer],
    ) -> Result<Option<Vec<u8>>, DecodeError> {
        let (members, inner) = (layers[0], &layers[1..]);
        let (mut out, mut has_records) = (Writer::default(), false);
        let mut rest = message.bytes();
        while let Some(field) = message.field()? {
            let as_sent = &rest[..rest.len() - message.bytes().len()];
            rest = message.bytes();
            match field {
                (number, Wire::Sized(_)) if members.contains(&number) && inner.is_empty() => {
                    if self.wanted.contains(&self.passed) {
                        out.append(as_sent);
                        has_records = true;
                    }
                    self.passed += 1;
                }
                (number, Wire::Sized(member)) if members.contains(&number) => {
                    if let Some(kept) = self.copy(member, inner)? {
                        out.bytes(number, &kept);
                        has_records = true;
                    }
                }
                _ => out.append(as_sent),
            }
        }
        Ok(has_records.then(|| out.into_bytes()))
    }
}
