//! A list of values as metrics, under the names that collectd gives them for Prometheus.

use crate::event::{Fields, Metric, MetricValue, Object, Temporality, Text, Timestamp, Value};

/// collectd's own types have a few values at most, and each value repeats the list's names.
pub(super) const MAX_VALUES: usize = 100;

/// What the values of one list share.
#[derive(Default)]
pub(super) struct ValueList {
    pub host: Text,
    pub plugin: Text,
    pub plugin_instance: Text,
    pub type_name: Text,
    pub type_instance: Text,
    pub time: Option<Timestamp>,
    pub interval_seconds: f64,
    pub meta: Object,
}

/// One of the values of a type.
#[derive(Clone, Debug)]
pub(super) struct DataSource {
    pub name: Text,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Kind {
    Gauge,
    Counter,
    /// A counter that starts again from 0 each time that it is read.
    Absolute,
}

impl Kind {
    pub(super) fn named(name: &str) -> Option<Self> {
        match name.to_ascii_lowercase().as_str() {
            "gauge" => Some(Self::Gauge),
            "counter" | "derive" => Some(Self::Counter),
            "absolute" => Some(Self::Absolute),
            _ => None,
        }
    }
}

impl ValueList {
    pub(super) fn metric(&self, source: &DataSource, value: Value) -> Metric {
        let type_name = Some(&self.type_name).filter(|name| **name != self.plugin);
        let parts =
            [Some(&self.plugin), type_name, Some(&source.name).filter(|name| *name != "value")];
        let mut attributes = Fields::with_capacity(3);
        attributes.put_set("host", self.host.clone());
        attributes.put_set("plugin_instance", self.plugin_instance.clone());
        attributes.put_set("type_instance", self.type_instance.clone());
        let (value, temporality) = match source.kind {
            Kind::Gauge => (MetricValue::Gauge(value), Temporality::Unspecified),
            Kind::Counter => {
                (MetricValue::Sum { value, is_monotonic: true }, Temporality::Cumulative)
            }
            Kind::Absolute => (MetricValue::Sum { value, is_monotonic: true }, Temporality::Delta),
        };
        Metric {
            name: Vec::from_iter(parts.into_iter().flatten().map(Text::as_str)).join("_").into(),
            namespace: Text::from_static("collectd"),
            value,
            temporality,
            attributes: attributes.finish(),
            timestamp: self.time,
            // The interval would give a cumulative sum a wrong start.
            interval_ms: if temporality == Temporality::Delta {
                (self.interval_seconds * 1000.0) as u32
            } else {
                0
            },
            metadata: self.meta.clone(),
            ..Metric::default()
        }
    }
}
