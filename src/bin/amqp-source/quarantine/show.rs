//! What `quarantine show` prints. It reads everything first, so that a pager holds up no replay.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    io::{self, BufWriter, Seek, Write},
};

use amqp_source::{
    QuarantinedMessage, Source,
    event::{Object, Text, Value},
};
use anyhow::Context;
use bytes::Bytes;

use super::reading::Reading;
use crate::{escape::escape_controls, exit::OutputError, print};

/// A longer listing waits in a temporary file.
const MAX_BYTES_IN_MEMORY: usize = 32 << 20;

/// A cause may quote its message, so past this many the rest are counted together.
const MAX_CAUSES: usize = 10_000;

pub async fn lines(reading: &Reading<'_>, with_bodies: bool) -> anyhow::Result<()> {
    let mut listing = BufWriter::new(tempfile::spooled_tempfile(MAX_BYTES_IN_MEMORY));
    let add = |source: &str, message| {
        let line = line(&describe(source, message, with_bodies));
        listing.write_all(line.as_bytes()).context("cannot write a temporary file; check `TMPDIR`")
    };
    let read = reading.each(Source::quarantine, "in the quarantine", add).await;
    let print = move || {
        listing.rewind()?;
        io::copy(listing.get_mut(), &mut io::stdout()).map_err(OutputError)?;
        Ok(())
    };
    read.and(reading.wait_for(print).await)
}

/// The most frequent cause comes first.
pub async fn summary(reading: &Reading<'_>) -> anyhow::Result<()> {
    let mut counts = BTreeMap::<_, u64>::new();
    let count = |source: &str, message: QuarantinedMessage| {
        let mut key = (source.to_owned(), message.sink, message.cause);
        if counts.len() >= MAX_CAUSES && !counts.contains_key(&key) {
            key.2 = "(others)".into();
        }
        *counts.entry(key).or_default() += 1;
        Ok(())
    };
    reading.each(Source::quarantine, "in the quarantine", count).await?;
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, count)| Reverse(*count));
    let lines = String::from_iter(counts.into_iter().map(|((source, sink, cause), count)| {
        let row = Object::from_iter([
            ("messages", Value::from(count)),
            ("source", source.into()),
            ("sink", sink.map_or(Value::Null, Value::from)),
            ("cause", cause.into()),
        ]);
        line(&row.into())
    }));
    reading.wait_for(|| print(lines)).await
}

fn line(value: &Value) -> String {
    escape_controls(&value.to_string(), &[]) + "\n"
}

fn describe(source: &str, message: QuarantinedMessage, with_body: bool) -> Value {
    let mut line = Object::from_iter([
        ("source", Value::from(source)),
        ("quarantined_at", message.quarantined_at.into()),
        ("cause", message.cause.into()),
        ("sink", message.sink.map_or(Value::Null, Value::from)),
        ("place", message.place.into()),
        ("offset", message.offset.into()),
        ("bytes", (message.body.len() as u64).into()),
    ]);
    let mut add_text = |name: &str, bytes: Bytes| {
        let (text, exact) = Text::repair(bytes);
        line.insert(name, text);
        line.extend(exact.map(|exact| (format!("{name}_base64"), exact)));
    };
    add_text("exchange", message.exchange.0);
    add_text("routing", message.routing_key.0);
    if with_body {
        add_text("body", message.body);
    }
    line.extend(message.reader.filter(|reader| reader != source).map(|reader| ("reader", reader)));
    line.into()
}
