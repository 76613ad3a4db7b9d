//! The `influxdb` codec: InfluxDB's line protocol, as Telegraf writes it.
//!
//! The reader is our own so that a bad line is kept with the position of its fault, and memory is
//! counted while a line is read. The tests compare it with `influxdb-line-protocol`.
//!
//! Integers are exact, and booleans are `1.0` and `0.0`. In a name or tag, a backslash escapes only
//! a comma, a space or `=`, so Windows paths stay as Telegraf writes them. A tag's value may end in
//! a backslash, as in `drive=C:\,host=a`, if it starts with a drive letter or if the line can be
//! read in no other way.

mod parser;

use bytes::Bytes;
use parser::{Line, Parser};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    decoder::{DecodeError, Decoder, Events},
    event::{EpochUnit, Metadata, Metric, MetricValue, Signal},
};

/// Options of the `influxdb` codec.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct InfluxdbOptions {
    /// Repair text that is not UTF-8, and keep the exact frame in `raw_base64`. If false, such a
    /// frame is undecodable.
    #[schemars(extend("default" = true))]
    pub lossy: bool,
    /// The unit of the lines' times. By default, the message's `precision` header gives it, or else the size of each number.
    pub precision: Option<EpochUnit>,
    /// What becomes of a field whose value is text, which a store for metrics cannot hold. Default: `keep`.
    pub string_fields: StringFields,
}

/// What becomes of a field whose value is text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum StringFields {
    /// It is a gauge with that text as its value.
    #[default]
    Keep,
    /// It is left out.
    Drop,
}

impl Default for InfluxdbOptions {
    fn default() -> Self {
        Self { lossy: true, precision: None, string_fields: StringFields::Keep }
    }
}

/// The `influxdb` codec: each field of each line is the gauge `<measurement>_<field>`.
#[derive(Clone, Debug, Default)]
pub struct InfluxdbDecoder {
    options: InfluxdbOptions,
}

impl InfluxdbDecoder {
    /// A decoder with these options.
    pub fn new(options: InfluxdbOptions) -> Self {
        Self { options }
    }
}

impl Decoder for InfluxdbDecoder {
    fn decode(&self, frame: Bytes, events: &mut Events) -> Result<(), DecodeError> {
        events.with_text(frame, self.options.lossy, |text, events| {
            let mut parser =
                Parser::new(&text, self.options.precision, labelled_unit(events.metadata()));
            while parser.find_line() {
                match parser.line(events) {
                    Ok(mut line) => {
                        if self.options.string_fields == StringFields::Drop {
                            line.fields.retain(|(_, value)| value.as_str().is_none());
                        }
                        push(line, events)?;
                    }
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

    fn reads_text(&self, _: &Metadata) -> bool {
        true
    }
}

fn labelled_unit(message: &Metadata) -> Option<EpochUnit> {
    match message.headers.get("precision")?.as_str()? {
        "s" => Some(EpochUnit::Seconds),
        "ms" => Some(EpochUnit::Milliseconds),
        "u" | "us" | "µs" => Some(EpochUnit::Microseconds),
        "n" | "ns" => Some(EpochUnit::Nanoseconds),
        _ => None,
    }
}

fn push(line: Line, events: &mut Events) -> Result<(), DecodeError> {
    let Line { measurement, tags, fields, timestamp } = line;
    let attributes = if fields.len() > 1 { tags.into_shared() } else { tags };
    let repeated = attributes.shared_json().map_or(0, <[u8]>::len);
    for (field, value) in fields {
        events.repeat(repeated)?;
        events.push(Metric {
            name: (String::with_capacity(measurement.len() + 1 + field.len())
                + &measurement
                + "_"
                + &field)
                .into(),
            value: MetricValue::Gauge(value),
            attributes: attributes.clone(),
            timestamp,
            ..Metric::default()
        })?;
    }
    Ok(())
}
