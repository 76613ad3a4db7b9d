//! What the drain benchmark puts in its queue.

use std::path::Path;

use anyhow::Result;
use fastrand::Rng;
use serde_json::{Value, json};

use crate::{
    registry,
    samples::{Access, Delimiting, Format},
};

const DISTINCT_BODIES: usize = 500;

#[derive(Clone, Copy)]
pub struct Workload {
    pub name: &'static str,
    pub messages: usize,
    pub amqp10: bool,
    /// The program of a `remap` transform between the source and the sink.
    pub remap: Option<&'static str>,
    pub has_registry: bool,
    records: usize,
    format: Format,
    delimiting: Delimiting,
}

pub const JSON_1: Workload = Workload::new("json-1", 200_000, 1, Format::Json, Delimiting::Whole);
const JSON_100: Workload = Workload::new("json-100", 5_000, 100, Format::Json, Delimiting::Newline);
const AVRO_1: Workload = Workload::new("avro-1", 200_000, 1, Format::Avro, Delimiting::Whole);

/// Removes one field, changes one and adds one.
const REMAP: &str = "del(.trace_id)\n.level = upcase!(.level)\n.failed = to_int!(.status) >= 500";

/// Reads every field.
const REDACT: &str = r". = redact(., filters: [r'[\w.+-]+@[\w-]+\.\w+', r'orders/\d+'])";

pub const WORKLOADS: [Workload; 11] = [
    JSON_1,
    JSON_100,
    AVRO_1,
    // Forty, because Vector 0.58 misreads varint-framed bodies past 8 KiB.
    Workload::new("protobuf-40", 12_500, 40, Format::Protobuf, Delimiting::Varint),
    Workload::new("otlp-100", 3_000, 100, Format::Otlp, Delimiting::Whole),
    Workload::new("syslog-100", 5_000, 100, Format::Syslog, Delimiting::Newline),
    Workload::new("influx-100", 5_000, 50, Format::Influxdb, Delimiting::Newline),
    Workload { name: "remap-100", remap: Some(REMAP), ..JSON_100 },
    Workload { name: "redact-100", remap: Some(REDACT), ..JSON_100 },
    Workload { name: "json-1-amqp10", amqp10: true, ..JSON_1 },
    Workload { name: "avro-1-registry", has_registry: true, ..AVRO_1 },
];

impl Workload {
    const fn new(
        name: &'static str,
        messages: usize,
        records: usize,
        format: Format,
        delimiting: Delimiting,
    ) -> Self {
        Self {
            name,
            messages,
            amqp10: false,
            remap: None,
            has_registry: false,
            records,
            format,
            delimiting,
        }
    }

    /// An Influx line has two fields, and each is an event.
    pub fn events_per_message(&self, size: usize) -> usize {
        self.records(size) * if matches!(self.format, Format::Influxdb) { 2 } else { 1 }
    }

    /// At `size` times the usual size, a batch has more records and a lone record a longer text.
    fn records(&self, size: usize) -> usize {
        if self.records == 1 { 1 } else { self.records * size }
    }

    pub fn bodies(&self, size: usize, rng: &mut Rng) -> Result<Vec<Vec<u8>>> {
        (0..DISTINCT_BODIES).map(|_| self.body(size, rng)).collect()
    }

    /// The settings with which a source reads the bodies.
    pub fn source(&self, folder: &Path) -> Result<Value> {
        let decoding = self.format.decoding(folder)?;
        let mut source = json!({"framing": self.delimiting.framing(), "decoding": decoding});
        // The codec finds its own lines.
        if matches!(self.format, Format::Influxdb) {
            source["framing"] = Delimiting::Whole.framing();
        }
        if self.amqp10 {
            source["protocol"] = "1.0".into();
        }
        Ok(source)
    }

    fn body(&self, size: usize, rng: &mut Rng) -> Result<Vec<u8>> {
        let mut records: Vec<_> = (0..self.records(size)).map(|_| Access::random(rng)).collect();
        if self.records == 1 {
            let usual = self.write(&records)?.len();
            records[0].lengthen(usual * (size - 1), rng);
        }
        self.write(&records)
    }

    fn write(&self, records: &[Access]) -> Result<Vec<u8>> {
        let mut frames = self.format.frames(records)?;
        if self.has_registry {
            frames.iter_mut().for_each(|frame| drop(frame.splice(..0, registry::PREFIX)));
        }
        Ok(self.delimiting.join(&frames))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn size_multiplies_the_length_of_every_body() {
        for workload in WORKLOADS {
            let length = |size| workload.body(size, &mut Rng::with_seed(1)).unwrap().len() as f64;
            assert_eq!((length(10) / length(1)).round(), 10.0, "{}", workload.name);
        }
    }
}
