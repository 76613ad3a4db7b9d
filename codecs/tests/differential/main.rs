//! Our own readers, each against the usual crate for its format, on seeded random input.
//! JSON, Protocol Buffers and Avro have theirs beside their other tests.

#![allow(clippy::unwrap_used)]

mod influxdb;
mod native;
#[cfg(feature = "otlp")]
mod otlp;
#[path = "../support/mod.rs"]
mod support;
mod syslog;

use std::ops::Range;

use amqp_source_codecs::{decoding::Decoder, event::Event};
use fastrand::Rng;

/// Runs `check` with each of many seeds.
fn for_each_seed(check: impl Fn(&mut Rng)) {
    (0..500).for_each(|seed| check(&mut Rng::with_seed(seed)));
}

/// The events of `body`, which must all be decoded exactly.
#[track_caller]
fn decode(decoder: &dyn Decoder, body: impl AsRef<[u8]>) -> Vec<Event> {
    let events = support::events(decoder, body);
    for event in &events {
        assert!(event.note_fields().is_empty(), "{}", support::line(event));
    }
    events
}

/// A letter, and then up to 40 characters that are letters, digits or among `others`.
fn word(rng: &mut Rng, others: &str) -> String {
    let mut word = String::from(rng.alphabetic());
    let others: Vec<_> = others.chars().collect();
    let longest = if rng.u8(..4) == 0 { 40 } else { 6 };
    for _ in 0..rng.usize(..=longest) {
        let other = rng.choice(&others).copied().filter(|_| rng.u8(..3) == 0);
        word.push(other.unwrap_or_else(|| rng.alphanumeric()));
    }
    word
}

fn text(rng: &mut Rng) -> String {
    word(rng, " \"\\\n\0é日🦀")
}

/// An integer of any width and either sign.
fn integer(rng: &mut Rng) -> i64 {
    rng.i64(..) >> rng.u8(..64)
}

fn float(rng: &mut Rng) -> f64 {
    (rng.f64() - 0.5) * 10f64.powi(rng.i32(-20..20))
}

/// A list of random length. `item` is given each index, by which names can be made to differ.
fn list<T>(
    rng: &mut Rng,
    lengths: Range<usize>,
    mut item: impl FnMut(&mut Rng, usize) -> T,
) -> Vec<T> {
    (0..rng.usize(lengths)).map(|index| item(rng, index)).collect()
}
