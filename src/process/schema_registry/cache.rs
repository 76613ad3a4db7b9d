//! Caches the registry's answer for each schema ID, and decides when to ask. It reads no clock.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use amqp_source_codecs::decoding::schema_registry::WriterSchema;
use tokio::time::Instant;

const MAX_SCHEMAS: usize = 1000;
const MAX_SCHEMA_BYTES: usize = 64 << 20;
const MAX_UNKNOWN_IDS: usize = 10_000;

/// An unknown ID is asked for again after this long, since one of a registry's nodes may lag behind
/// the others. The time doubles with each answer.
const FIRST_RECHECK: Duration = Duration::from_secs(5);
const LAST_RECHECK: Duration = Duration::from_secs(60);

/// Unknown IDs count as a flood once they exceed a rate of one a second by this many.
const FLOOD_BURST: u32 = 20;
const FLOOD_INTERVAL: Duration = Duration::from_secs(1);

/// A registry assigns IDs in ascending order, so a new ID is seldom more than this above a known
/// one. A body that only happens to start with a zero byte nearly always gives an ID further away.
const NEAR_IDS: u64 = 1000;

const NOT_ASKED: &str = "the registry was not asked, since unknown IDs are flooding in \
                         and this one is far above those that it knows";

pub(super) enum Found {
    Schema(Arc<dyn WriterSchema>),
    /// Why frames with this ID are undecodable.
    Refusal(Arc<str>),
    /// How the registry fails this ID, while it serves others.
    Failure(Arc<str>),
    /// The registry must be asked.
    Nothing,
}

/// Unknown IDs are kept apart from schemas, so that no number of them pushes a schema out.
#[derive(Default)]
pub(super) struct Cache {
    known: BTreeMap<u64, Known>,
    known_bytes: usize,
    uses: u64,
    /// `None` marks an ID whose lookup was skipped during a flood. It is looked up if it comes
    /// again.
    unknown: BTreeMap<u64, Option<Unknown>>,
    /// Each unknown ID moves this time on by [`FLOOD_INTERVAL`].
    calm_at: Option<Instant>,
}

/// A registered schema never changes, so even one that cannot be used is asked for only once.
struct Known {
    schema: Result<Arc<dyn WriterSchema>, Arc<str>>,
    bytes: usize,
    last_use: u64,
}

/// An ID that the registry does not know, or fails to serve.
struct Unknown {
    cause: Arc<str>,
    has_failed: bool,
    since: Instant,
    recheck_after: Duration,
}

impl Cache {
    /// The clock is not read for a known ID.
    #[inline]
    pub(super) fn find(&mut self, id: u64, now: impl FnOnce() -> Instant) -> Found {
        let Some(known) = self.known.get_mut(&id) else {
            return self.find_unknown(id, now());
        };
        self.uses += 1;
        known.last_use = self.uses;
        known.schema.clone().map_or_else(Found::Refusal, Found::Schema)
    }

    pub(super) fn has_answer(&self, id: u64, now: Instant) -> bool {
        self.known.contains_key(&id) || self.refusal(id, now).is_some()
    }

    /// Whether the registry failed this ID the last time, while it served others.
    pub(super) fn has_failed(&self, id: u64) -> bool {
        matches!(self.unknown.get(&id), Some(Some(Unknown { has_failed: true, .. })))
    }

    /// The ID that was last used, among those that the registry has served.
    pub(super) fn latest_id(&self) -> Option<u64> {
        self.known.iter().max_by_key(|(_, known)| known.last_use).map(|(id, _)| *id)
    }

    pub(super) fn is_flooded(&self, now: Instant) -> bool {
        self.calm_at.is_some_and(|calm_at| calm_at > now + FLOOD_BURST * FLOOD_INTERVAL)
    }

    /// Adds a schema, and evicts the least recently used ones to make room. The new one stays,
    /// whatever its size.
    pub(super) fn insert(&mut self, id: u64, schema: Result<Arc<dyn WriterSchema>, String>) {
        let bytes = schema.as_ref().map_or_else(String::len, |schema| schema.footprint());
        while (self.known.len() >= MAX_SCHEMAS || self.known_bytes + bytes > MAX_SCHEMA_BYTES)
            && let Some((&oldest, _)) = self.known.iter().min_by_key(|(_, known)| known.last_use)
        {
            self.known_bytes -= self.known.remove(&oldest).map_or(0, |known| known.bytes);
        }
        self.uses += 1;
        self.known_bytes += bytes;
        self.known
            .insert(id, Known { schema: schema.map_err(Arc::from), bytes, last_use: self.uses });
        self.unknown.remove(&id);
    }

    pub(super) fn insert_unknown(
        &mut self,
        id: u64,
        cause: String,
        has_failed: bool,
        now: Instant,
    ) {
        let recheck_after = match self.unknown.get(&id) {
            Some(Some(earlier)) => LAST_RECHECK.min(2 * earlier.recheck_after),
            _ => FIRST_RECHECK,
        };
        self.note_unknown(
            id,
            Some(Unknown { cause: cause.into(), has_failed, since: now, recheck_after }),
        );
        let calm_at = self.calm_at.map_or(now, |calm_at| calm_at.max(now)) + FLOOD_INTERVAL;
        self.calm_at = Some(calm_at.min(now + (FLOOD_BURST + 1) * FLOOD_INTERVAL));
    }

    #[cold]
    fn find_unknown(&mut self, id: u64, now: Instant) -> Found {
        if let Some(cause) = self.refusal(id, now) {
            let found = if self.has_failed(id) { Found::Failure } else { Found::Refusal };
            return found(cause.clone());
        }
        let highest_known = self.known.last_key_value().map_or(0, |(id, _)| *id);
        let is_likely =
            id.saturating_sub(highest_known) <= NEAR_IDS || self.unknown.contains_key(&id);
        if is_likely || !self.is_flooded(now) {
            return Found::Nothing;
        }
        self.note_unknown(id, None);
        Found::Refusal(NOT_ASKED.into())
    }

    fn refusal(&self, id: u64, now: Instant) -> Option<&Arc<str>> {
        let unknown = self.unknown.get(&id)?.as_ref()?;
        (now < unknown.since + unknown.recheck_after).then_some(&unknown.cause)
    }

    fn note_unknown(&mut self, id: u64, answer: Option<Unknown>) {
        if self.unknown.len() >= MAX_UNKNOWN_IDS {
            self.unknown.clear();
        }
        self.unknown.insert(id, answer);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn must_ask(cache: &mut Cache, id: u64, now: Instant) -> bool {
        matches!(cache.find(id, || now), Found::Nothing)
    }

    #[test]
    fn a_schema_in_use_stays_while_others_come_and_go() {
        let (mut cache, now) = (Cache::default(), Instant::now());
        for id in 0..2 * MAX_SCHEMAS as u64 {
            cache.insert(id, Err("unusable".into()));
            assert!(!must_ask(&mut cache, 0, now));
        }
        assert_eq!(cache.known.len(), MAX_SCHEMAS);
        assert!(must_ask(&mut cache, 1, now));
    }

    #[test]
    fn schemas_are_bounded_by_their_bytes() {
        let mut cache = Cache::default();
        (0..5).for_each(|id| cache.insert(id, Err("x".repeat(MAX_SCHEMA_BYTES / 3))));
        assert!(cache.known.keys().eq(&[2, 3, 4]));
    }

    #[test]
    fn an_unknown_id_is_asked_for_again_ever_less_often() {
        let (mut cache, mut now) = (Cache::default(), Instant::now());
        for seconds in [5, 10, 20, 40, 60, 60] {
            cache.insert_unknown(9, "unknown".into(), false, now);
            now += Duration::from_secs(seconds);
            assert!(!must_ask(&mut cache, 9, now - Duration::from_millis(1)));
            assert!(must_ask(&mut cache, 9, now));
        }
    }

    #[test]
    fn in_a_flood_only_likely_ids_are_asked_for() {
        let (mut cache, now) = (Cache::default(), Instant::now());
        cache.insert(5000, Err("unusable".into()));
        let mut asked = 0;
        for id in 1_000_000..1_025_000 {
            if must_ask(&mut cache, id, now) {
                cache.insert_unknown(id, "unknown".into(), false, now);
                asked += 1;
            }
        }
        assert_eq!(asked, FLOOD_BURST + 1);
        assert!(cache.unknown.len() <= MAX_UNKNOWN_IDS && cache.has_answer(5000, now));
        assert!(must_ask(&mut cache, 1, now) && must_ask(&mut cache, 6000, now));
        assert!(!must_ask(&mut cache, 6001, now) && must_ask(&mut cache, 6001, now));
        assert!(must_ask(&mut cache, 7000, now + FLOOD_INTERVAL));
    }
}
