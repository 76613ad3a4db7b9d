//! Numbers that go to the [`metrics`] facade, and that a monitor can also read back.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use metrics::Label;

#[derive(Debug)]
pub(crate) struct Counter(AtomicU64, metrics::Counter);

impl Counter {
    pub(super) fn new(name: &'static str, help: &'static str, labels: Vec<Label>) -> Self {
        metrics::describe_counter!(name, help);
        Self(AtomicU64::new(0), metrics::counter!(name, labels))
    }

    pub(crate) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    pub(crate) fn add(&self, count: usize) {
        if count > 0 {
            self.0.fetch_add(count as u64, Relaxed);
            self.1.increment(count as u64);
        }
    }
}

/// A gauge that is the sum of a part from each consumer.
#[derive(Debug)]
pub(super) struct Sum(AtomicU64, metrics::Gauge);

impl Sum {
    pub(super) fn new(gauge: metrics::Gauge) -> Self {
        Self(AtomicU64::new(0), gauge)
    }

    pub(super) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    /// Moves one consumer's `part` to `value`.
    pub(super) fn shift(&self, part: &mut usize, value: usize) {
        if *part != value {
            self.0.fetch_add((value as u64).wrapping_sub(*part as u64), Relaxed);
            self.1.increment(value as f64 - *part as f64);
            *part = value;
        }
    }
}

pub(super) fn gauge(name: &'static str, help: &'static str, label: &Label) -> metrics::Gauge {
    metrics::describe_gauge!(name, help);
    metrics::gauge!(name, vec![label.clone()])
}
