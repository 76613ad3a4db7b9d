//! The `otlp` codec: OpenTelemetry's export requests, binary or JSON.
//!
//! There is one mapping to events, from the binary form. JSON is first rewritten as binary.
//!
//! The reader is our own because prost's types copy every string, with no limit on their memory,
//! and their JSON reader drops a metric's data without an error. The tests give it random requests
//! that those types wrote.

mod check;
mod common;
mod defer;
mod json;
mod logs;
mod metrics;
mod old_names;
mod request;
mod schema;
mod traces;

use bytes::Bytes;
use defer::Deferrer;
use request::ExportReader;

use crate::{
    decoder::{DecodeError, Decoder, Events},
    event::Signal,
};

const FORMAT: &str = "OTLP";

/// The `otlp` codec: one event for each log record, data point and span.
#[derive(Clone, Debug, Default)]
pub struct OtlpDecoder {
    /// Empty if the user gave none.
    signal_types: Vec<Signal>,
    deferrer: Deferrer,
}

impl OtlpDecoder {
    /// A decoder that accepts these signals, and prefers the earlier where a request could be
    /// either. With none, it accepts all three and prefers none.
    pub fn new(signal_types: impl IntoIterator<Item = Signal>) -> Self {
        let mut unique = Vec::new();
        for signal in signal_types {
            if !unique.contains(&signal) {
                unique.push(signal);
            }
        }
        Self { signal_types: unique, deferrer: Deferrer::default() }
    }

    /// A binary request does not name its signal, so it is read as each. The wrong ones nearly
    /// always fail in the first record. Signals that are not accepted are tried too, so that such
    /// a request is refused and not misread.
    fn decode_binary(&self, frame: &Bytes, events: &mut Events) -> Result<(), DecodeError> {
        let routed = routed_signal(events.metadata().routing_key.as_bytes());
        let read = |signal, events: &mut Events| {
            ExportReader::new(signal, routed == Some(signal), frame, frame, events).read_binary()
        };
        let start = events.checkpoint();
        if let Some(valid) = self.deferrer.check(frame) {
            let mut others = Signal::ALL.into_iter().filter(|other| *other != valid.signal);
            let is_only_fit = others.all(|other| {
                let result = read(other, events);
                events.roll_back(start);
                result.is_err()
            });
            if is_only_fit
                && self.signals().contains(&valid.signal)
                && self.deferrer.push(frame, &valid, events)?
            {
                return Ok(());
            }
        }
        let (mut readings, mut errors) = (Vec::new(), Vec::new());
        for signal in Signal::ALL {
            let before = events.checkpoint();
            let result = read(signal, events);
            // The events of the first reading stay, as it is nearly always the only one.
            if result.is_err() || !readings.is_empty() {
                events.roll_back(before);
            }
            match result {
                Ok(reading) => readings.push(reading),
                Err(error) if error.is_message_limit() => return Err(error),
                Err(error) => errors.push((signal, error)),
            }
        }
        let Some(fewest_flaws) = readings.iter().map(|reading| reading.flaws).min() else {
            return Err(old_names::in_binary(frame).unwrap_or_else(|| likeliest(errors)));
        };
        let first = readings[0].signal;
        readings.retain(|reading| reading.flaws == fewest_flaws);
        if readings.iter().all(|reading| reading.events == 0) {
            events.roll_back(start);
            return Ok(());
        }
        let fits: Vec<_> = readings.iter().map(|reading| reading.signal).collect();
        let signal = self.choose(&fits, routed)?;
        if signal != first {
            events.roll_back(start);
            read(signal, events)?;
        }
        Ok(())
    }

    /// Picks among the signals that a request `fits` equally well.
    fn choose(&self, fits: &[Signal], routed: Option<Signal>) -> Result<Signal, DecodeError> {
        let routed = routed.filter(|signal| fits.contains(signal));
        let preferred = self.signal_types.iter().copied().find(|signal| fits.contains(signal));
        match (routed.or(preferred), fits) {
            (Some(signal), _) | (None, &[signal]) => self.accept(signal),
            (None, _) if !self.signal_types.is_empty() => self.accept(fits[0]),
            (None, _) => {
                let names: Vec<_> = fits.iter().map(|signal| signal.name()).collect();
                let cause = format!(
                    "the request is ambiguous: it is valid as {}; set `signal_types`, or publish \
                     with the routing key `otlp_logs`, `otlp_metrics` or `otlp_spans`",
                    names.join(" and as ")
                );
                Err(DecodeError::content(FORMAT, cause))
            }
        }
    }

    fn accept(&self, signal: Signal) -> Result<Signal, DecodeError> {
        if self.signals().contains(&signal) {
            return Ok(signal);
        }
        let cause = format!("the request holds {signal}, which `signal_types` leaves out");
        Err(DecodeError::content(FORMAT, cause))
    }

    fn decode_json(&self, frame: &Bytes, events: &mut Events) -> Result<(), DecodeError> {
        events.with_text(frame.clone(), true, |text, events| {
            let json::Transcoded { requests, mut has_unread } = json::transcode(&text)?;
            for (signal, wire) in requests {
                let wire = Bytes::from(wire);
                let request = ExportReader::new(self.accept(signal)?, true, &wire, frame, events);
                has_unread &= request.read_transcoded(has_unread)?.events == 0;
            }
            if has_unread {
                Err(old_names::in_json(&text).unwrap_or_else(no_records))
            } else {
                Ok(())
            }
        })
    }
}

impl Decoder for OtlpDecoder {
    fn decode(&self, frame: Bytes, events: &mut Events) -> Result<(), DecodeError> {
        let text = frame.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&frame);
        if !text.trim_ascii_start().starts_with(b"{") {
            return self.decode_binary(&frame, events);
        }
        if !frame.starts_with(b"\n") {
            return self.decode_json(&frame, events);
        }
        // A binary request begins with a newline, and its first length may be the byte `{`.
        let start = events.checkpoint();
        self.decode_binary(&frame, events).or_else(|error| {
            let is_text = frame.iter().all(|byte| *byte >= b' ' || byte.is_ascii_whitespace());
            if !is_text {
                return Err(error);
            }
            events.roll_back(start);
            self.decode_json(&frame, events)
        })
    }

    fn signals(&self) -> &[Signal] {
        if self.signal_types.is_empty() { &Signal::ALL } else { &self.signal_types }
    }
}

/// The signal that the Collector's RabbitMQ exporter sends with this key by default.
fn routed_signal(routing_key: &[u8]) -> Option<Signal> {
    match routing_key {
        b"otlp_logs" => Some(Signal::Logs),
        b"otlp_metrics" => Some(Signal::Metrics),
        b"otlp_spans" => Some(Signal::Traces),
        _ => None,
    }
}

/// The error of the reading that came furthest.
fn likeliest(errors: Vec<(Signal, DecodeError)>) -> DecodeError {
    let progress = |(_, error): &(Signal, DecodeError)| match error {
        DecodeError::Syntax { offset, .. } => *offset,
        DecodeError::TooDeep => usize::MAX,
        _ => 0,
    };
    match errors.into_iter().rev().max_by_key(progress) {
        Some((signal, DecodeError::Syntax { offset, cause, .. })) => {
            let cause = format!("{cause} (read as {signal}; no other signal fits either)");
            DecodeError::syntax(FORMAT, offset, cause)
        }
        other => other.map_or_else(no_records, |(_, error)| error),
    }
}

fn no_records() -> DecodeError {
    DecodeError::content(FORMAT, "it has unknown fields, and no log record, data point or span")
}
