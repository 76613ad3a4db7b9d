//! The `graphite` codec: Graphite's plain text, with tags.

use bytes::Bytes;

use crate::{
    decoder::{
        DecodeError, Decoder, Events, TextOptions,
        lines::{Line, for_each_line},
    },
    event::{Metadata, Metric, MetricValue, Object, Signal, Text, Value, from_decimal_epoch},
};

/// The `graphite` codec: each line, `PATH;TAG=VALUE NUMBER TIME`, is a gauge.
#[derive(Clone, Debug, Default)]
pub struct GraphiteDecoder {
    options: TextOptions,
}

impl GraphiteDecoder {
    /// A decoder with these options.
    pub fn new(options: TextOptions) -> Self {
        Self { options }
    }
}

impl Decoder for GraphiteDecoder {
    fn decode(&self, frame: Bytes, events: &mut Events) -> Result<(), DecodeError> {
        events.with_text(frame, self.options.lossy, |text, events| {
            for_each_line("Graphite", &text, events, |line, events| {
                events.reserve(line.text.matches(';').count() * size_of::<(Text, Value)>())?;
                events.push(read(line, events.metadata())?)
            })
        })
    }

    fn signals(&self) -> &[Signal] {
        &[Signal::Metrics]
    }

    fn reads_text(&self, _: &Metadata) -> bool {
        true
    }
}

fn read(line: &Line, message: &Metadata) -> Result<Metric, DecodeError> {
    let mut words = line.text.split_ascii_whitespace();
    let (path, value, time) = match [(); 4].map(|()| words.next()) {
        // Carbon's consumer takes the name from the routing key, if the line has none.
        [Some(value), time, None, _] if line.number(value).is_ok() => {
            (Text::repair(message.routing_key.0.clone()).0, value, time)
        }
        [Some(path), Some(value), time, None] => (line.share(path), value, time),
        [.., extra] => {
            return Err(
                line.error(extra.unwrap_or(line.end()), "expected a name, a value and a time")
            );
        }
    };
    let mut parts = path.split(';');
    let name = parts.next().filter(|name| !name.is_empty());
    let name = name
        .ok_or_else(|| line.error(line.text, "neither the line nor the routing key has a name"))?;
    let tag = |tag| {
        str::split_once(tag, '=').map(|(name, value)| (path.slice_ref(name), path.slice_ref(value)))
    };
    let tags: Option<Object> = parts.map(tag).collect();
    let tags = tags.filter(|tags| tags.len() == path.matches(';').count());
    // Both stand for the present.
    let time = time.filter(|time| !matches!(*time, "-1" | "N"));
    let time = time.map(|time| {
        from_decimal_epoch(time).ok_or_else(|| line.error(time, "expected a time in seconds"))
    });
    Ok(Metric {
        name: path.slice_ref(name),
        attributes: tags.ok_or_else(|| {
            line.error(line.text, "expected tags as `;NAME=VALUE`, each name once")
        })?,
        value: MetricValue::Gauge(line.number(value)?),
        timestamp: time.transpose()?,
        ..Metric::default()
    })
}
