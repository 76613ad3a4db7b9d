//! The plans of the schemas that container files bring, so that each is compiled once.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;

use super::{
    plan::DatumPlan,
    reader_schema::ReaderSchema,
    resolution,
    schema::{self, Definitions},
};

const MAX_ENTRIES: usize = 64;
const MAX_BYTES: usize = 32 << 20;

/// A plan, or why the schema has none. A refusal costs as much work as a plan, so it is kept too.
type Outcome = Result<Arc<DatumPlan>, Arc<str>>;

#[derive(Debug, Default)]
pub(super) struct PlanCache {
    reader: Option<ReaderSchema>,
    /// The most recently used is first.
    entries: Mutex<VecDeque<Entry>>,
}

#[derive(Debug)]
struct Entry {
    /// A copy, since a slice would keep its whole message alive.
    schema: Box<[u8]>,
    outcome: Outcome,
}

impl PlanCache {
    pub(super) fn new(reader: Option<ReaderSchema>) -> Self {
        Self { reader, entries: Mutex::default() }
    }

    pub(super) fn reader(&self) -> Option<&ReaderSchema> {
        self.reader.as_ref()
    }

    /// The plan for data that was written with `schema`, which is a producer's JSON text.
    pub(super) fn get(&self, schema: &[u8]) -> Outcome {
        if let Some(outcome) = self.find(schema) {
            return outcome;
        }
        // The lock is not held here, so that one slow schema does not stop the other consumers.
        let outcome = compile(schema, &Definitions::default(), self.reader.as_ref())
            .map(Arc::new)
            .map_err(Arc::from);
        if schema.len() <= schema::MAX_SCHEMA_BYTES {
            self.insert(Entry { schema: schema.into(), outcome: outcome.clone() });
        }
        outcome
    }

    fn find(&self, schema: &[u8]) -> Option<Outcome> {
        let mut entries = self.entries.lock();
        let position = entries.iter().position(|entry| *entry.schema == *schema)?;
        let entry = entries.remove(position)?;
        let outcome = entry.outcome.clone();
        entries.push_front(entry);
        Some(outcome)
    }

    /// The newest entry stays even if it alone is over [`MAX_BYTES`].
    fn insert(&self, entry: Entry) {
        let mut entries = self.entries.lock();
        let mut bytes = entry.footprint();
        let fitting = entries.iter().take(MAX_ENTRIES - 1).take_while(|older| {
            bytes += older.footprint();
            bytes <= MAX_BYTES
        });
        let kept = fitting.count();
        entries.truncate(kept);
        entries.push_front(entry);
    }
}

impl Entry {
    fn footprint(&self) -> usize {
        self.schema.len()
            + self.outcome.as_ref().map_or_else(|cause| cause.len(), |plan| plan.footprint)
    }
}

/// Compiles a producer's schema, which may use the types in `references`, for `reader`.
pub(super) fn compile(
    schema: &[u8],
    references: &Definitions,
    reader: Option<&ReaderSchema>,
) -> Result<DatumPlan, String> {
    let plan = schema::producers_plan(schema, references).map_err(|error| error.to_string())?;
    let Some(reader) = reader else {
        return Ok(plan);
    };
    resolution::resolve(&plan, reader)
        .map_err(|cause| format!("the reader's schema cannot read it: {cause}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fixed(size: usize, padding: usize) -> Vec<u8> {
        format!(r#"{{"type": "fixed", "name": "F", "size": {size}}}{}"#, " ".repeat(padding)).into()
    }

    #[test]
    fn a_schema_in_use_is_compiled_once_while_others_come_and_go() {
        let cache = PlanCache::new(None);
        let first = cache.get(&fixed(0, 0)).unwrap();
        for size in 1..3 * MAX_ENTRIES {
            assert!(!Arc::ptr_eq(&first, &cache.get(&fixed(size, 0)).unwrap()));
            assert!(Arc::ptr_eq(&first, &cache.get(&fixed(0, 0)).unwrap()));
        }
        assert_eq!(cache.entries.lock().len(), MAX_ENTRIES);
    }

    #[test]
    fn a_refusal_is_remembered() {
        let cache = PlanCache::new(None);
        assert!(Arc::ptr_eq(&cache.get(b"{").unwrap_err(), &cache.get(b"{").unwrap_err()));
    }

    #[test]
    fn large_schemas_are_bounded_by_their_bytes() {
        let cache = PlanCache::new(None);
        for size in 0..40 {
            cache.get(&fixed(size, 1_000_000)).unwrap();
        }
        assert_eq!(cache.entries.lock().len(), MAX_BYTES / 1_000_000);
    }
}
