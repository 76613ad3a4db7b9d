//! Tells which data points belong to one series, whose order a receiver may insist on.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::{Event, Object};

impl Event {
    /// A number that all the points of one series share: a hash of the metric's name, its
    /// attributes and its resource. Logs and spans have none. It may differ between versions.
    pub fn series(&self) -> Option<u64> {
        let metric = self.as_metric()?;
        let resource = metric.origin.as_ref().map_or(0, |origin| unordered(&origin.resources));
        Some(hash((&metric.namespace, &metric.name, unordered(&metric.attributes), resource)))
    }
}

/// A producer may give the same attributes in another order each time.
fn unordered(attributes: &Object) -> u64 {
    attributes.iter().map(|(name, value)| hash((name, value.to_text()))).fold(0, u64::wrapping_add)
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
