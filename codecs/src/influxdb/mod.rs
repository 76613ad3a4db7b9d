//! The `influxdb` codec: InfluxDB's line protocol, as Telegraf writes it.
//!
//! The reader is our own so that a bad line is kept with the position of its fault, and memory is
//! counted while a line is read. The tests compare it with `influxdb-line-protocol`.

mod parser;

use bytes::Bytes;
use parser::{Line, Parser};

use crate::{
    decoder::{DecodeError, Decoder, Events, TextOptions},
    event::{Metric, MetricValue, Signal},
};

/// The `influxdb` codec: each field of each line is the gauge `<measurement>_<field>`.
#[derive(Clone, Debug, Default)]
pub struct InfluxdbDecoder {
    options: TextOptions,
}

impl InfluxdbDecoder {
    /// A decoder with these options.
    pub fn new(options: TextOptions) -> Self {
        Self { options }
    }
}

impl Decoder for InfluxdbDecoder {
    fn decode(&self, frame: Bytes, events: &mut Events) -> Result<(), DecodeError> {
        events.with_text(frame, self.options.lossy, |text, events| {
            let mut parser = Parser::new(&text);
            while parser.find_line() {
                match parser.line(events) {
                    Ok(line) => push(line, events)?,
                    Err(error) if error.is_message_limit() => return Err(error),
                    Err(error) => events.push_undecodable(parser.skip_line(), error)?,
                }
            }
            Ok(())
        })
    }

    fn signals(&self) -> &[Signal] {
        &[Signal::Metrics]
    }
}

fn push(line: Line, events: &mut Events) -> Result<(), DecodeError> {
    let Line { measurement, tags, fields, timestamp } = line;
    let attributes = if fields.len() > 1 { tags.into_shared() } else { tags };
    let repeated = attributes.shared_json().map_or(0, <[u8]>::len);
    for (field, value) in fields {
        events.repeat(repeated)?;
        events.push(Metric {
            name: [&measurement, "_", &field].concat().into(),
            value: MetricValue::Gauge(value),
            attributes: attributes.clone(),
            timestamp,
            ..Metric::default()
        })?;
    }
    Ok(())
}
