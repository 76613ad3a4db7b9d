//! Limits the rate of repeated log lines. It has no I/O and reads no clock.

use std::{
    collections::HashMap,
    hash::Hash,
    time::{Duration, Instant},
};

use super::record::Record;

/// In each period, a cause gets this many lines, and then one more that counts the rest.
const BURST: u64 = 5;
const PERIOD: Duration = Duration::from_secs(10);

/// Producers can cause any number of different errors, so causes past this number are counted as
/// one.
const MAX_CAUSES: usize = 16;

/// Limits each place separately, so that one never silences another. A place `P` is a log statement
/// together with the source or sink that it runs for, so their number is bounded.
pub struct Limiter<P>(HashMap<P, HashMap<String, Repeats>>);

struct Repeats {
    until: Instant,
    count: u64,
    last_suppressed: Option<Record>,
}

impl<P: Eq + Hash> Limiter<P> {
    pub fn new() -> Self {
        Self(HashMap::new())
    }

    /// Gives `record` back if it is to be written.
    pub fn admit(&mut self, place: P, record: Record, now: Instant) -> Option<Record> {
        let (causes, mut cause) = (self.0.entry(place).or_default(), cause(&record));
        if causes.len() >= MAX_CAUSES && !causes.contains_key(&cause) {
            cause.clear();
        }
        let first = Repeats { until: now + PERIOD, count: 0, last_suppressed: None };
        let repeats = causes.entry(cause).or_insert(first);
        repeats.count += 1;
        if repeats.count <= BURST {
            return Some(record);
        }
        repeats.last_suppressed = Some(record);
        None
    }

    pub fn next_expiry(&self) -> Option<Instant> {
        self.0.values().flat_map(HashMap::values).map(|repeats| repeats.until).min()
    }

    /// Ends the periods that are over at `now`, or with `None` all of them. Returns the last
    /// line that each held back, with the count.
    pub fn expire(&mut self, now: Option<Instant>) -> Vec<Record> {
        let is_over =
            |_: &String, repeats: &mut Repeats| now.is_none_or(|now| repeats.until <= now);
        let ended = self.0.values_mut().flat_map(|causes| causes.extract_if(is_over));
        let counted = ended.filter_map(|(_, repeats)| {
            let mut record = repeats.last_suppressed?;
            record.fields.0.push(("suppressed", (repeats.count - BURST).into()));
            Some(record)
        });
        counted.collect()
    }
}

/// What a line says, apart from numbers such as an offset or a delay.
fn cause(record: &Record) -> String {
    let mut cause = record.message.replace(|c: char| c.is_ascii_digit(), "");
    cause.extend(record.fields.0.iter().filter_map(|(_, value)| value.as_str()));
    cause
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(message: String) -> Record {
        Record::new(tracing::Level::WARN, message, Default::default())
    }

    #[test]
    fn repeats_are_counted_when_their_period_ends() {
        let (mut limiter, start) = (Limiter::new(), Instant::now());
        let written = (0..100).filter_map(|n| limiter.admit(1, record(format!("at {n}")), start));
        assert_eq!(written.count(), 5);
        assert!(limiter.admit(1, record("another cause".into()), start).is_some());
        assert!(limiter.admit(2, record("at 0".into()), start).is_some());

        assert!(limiter.expire(Some(start + PERIOD / 2)).is_empty());
        let [last] = &limiter.expire(limiter.next_expiry())[..] else { panic!("not one line") };
        assert_eq!(format!("{}{}", last.message, last.fields), "at 99 suppressed=95");
        assert_eq!(limiter.next_expiry(), None);
    }

    #[test]
    fn endless_causes_are_bounded() {
        let (mut limiter, now) = (Limiter::new(), Instant::now());
        let written = (1..1000).filter_map(|n| limiter.admit((), record("x".repeat(n)), now));
        assert_eq!(written.count(), MAX_CAUSES + 5);
        assert_eq!(limiter.0[&()].len(), MAX_CAUSES + 1);
    }
}
