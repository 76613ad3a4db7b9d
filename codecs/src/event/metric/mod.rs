//! One data point, in a form that holds both OpenTelemetry's metrics and Vector's.

mod value;

pub use value::{
    Buckets, Distribution, ExponentialHistogram, Histogram, MetricValue, Quantile, Sample, Sketch,
    Statistic, Summary,
};

use super::{FieldTarget, Fields, Object, Origin, Text, Timestamp, Value, array};

/// One data point of a metric. Text that is empty, and a number that is 0, were not set.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Metric {
    /// The metric's name.
    pub name: Text,
    /// Vector's prefix for the name.
    pub namespace: Text,
    /// What the metric measures.
    pub description: Text,
    /// The unit, such as `ms`.
    pub unit: Text,
    /// The type, with what was measured.
    pub value: MetricValue,
    /// Whether the value is a change or a total.
    pub temporality: Temporality,
    /// What tells this series from others of its name: attributes, or tags.
    pub attributes: Object,
    /// When it was measured, if the payload says.
    pub timestamp: Option<Timestamp>,
    /// The start of the period that the value covers.
    pub start_timestamp: Option<Timestamp>,
    /// The length of that period, as Vector gives it.
    pub interval_ms: u32,
    /// Single measurements that went into the value.
    pub exemplars: Vec<Exemplar>,
    /// OpenTelemetry's data point flags. The lowest bit says that no value was recorded.
    pub flags: u32,
    /// What the producer says about the metric that does not identify it.
    pub metadata: Object,
    /// The resource and scope, if the point came from OTLP.
    pub origin: Option<Origin>,
}

/// How a point relates to the earlier ones of its series. The numbers are OTLP's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Temporality {
    /// Not said, as for an ordinary gauge.
    #[default]
    Unspecified = 0,
    /// The change since the last point; Vector's `incremental`.
    Delta = 1,
    /// The total since the start; Vector's `absolute`.
    Cumulative = 2,
}

/// One measurement that went into a data point.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Exemplar {
    /// An integer or a float.
    pub value: Value,
    /// When it was measured.
    pub timestamp: Option<Timestamp>,
    /// The trace that it was measured in, in hex.
    pub trace_id: Text,
    /// The span that it was measured in, in hex.
    pub span_id: Text,
    /// Its attributes that the data point does not have.
    pub filtered_attributes: Object,
}

impl Metric {
    /// The fields that the `json` encoding writes, without the message's metadata.
    pub fn fields(&self) -> Object {
        let mut fields = Fields::with_capacity(16);
        self.add_to(&mut fields);
        fields.finish()
    }

    #[inline]
    pub(crate) fn add_to(&self, fields: &mut Fields<impl FieldTarget>) {
        fields.put("signal", Text::from_static("metric"));
        fields.0.put_text("name", &self.name);
        fields.put_set_text("namespace", &self.namespace);
        fields.put("type", Text::from_static(self.value.type_name()));
        self.value.add_to(fields);
        fields.put_some("temporality", self.temporality.name().map(Text::from_static));
        fields.put_set("interval_ms", self.interval_ms);
        self.add_details_to(fields);
        fields.0.put_object("attributes", &self.attributes);
        if let Some(origin) = &self.origin {
            origin.add_to(fields);
        }
        fields.put_some("timestamp", self.timestamp);
    }

    /// Adds what Vector's metrics have no place for.
    #[inline]
    pub(crate) fn add_details_to(&self, fields: &mut Fields<impl FieldTarget>) {
        fields.put_set_text("unit", &self.unit);
        fields.put_set_text("description", &self.description);
        fields.put_set("exemplars", array(&self.exemplars, Exemplar::fields));
        fields.put_set("flags", self.flags);
        fields.put_set("metadata", self.metadata.clone());
        fields.put_some("start_timestamp", self.start_timestamp);
    }

    pub(super) fn footprint(&self) -> usize {
        let texts = [&self.name, &self.namespace, &self.description, &self.unit];
        size_of::<Self>()
            + texts.iter().map(|text| text.len()).sum::<usize>()
            + self.value.footprint()
            + self.attributes.footprint()
            + self.metadata.footprint()
            + self.exemplars.iter().map(Exemplar::footprint).sum::<usize>()
            + self.origin.as_ref().map_or(0, Origin::footprint)
    }
}

impl Temporality {
    pub(crate) fn name(self) -> Option<&'static str> {
        match self {
            Self::Unspecified => None,
            Self::Delta => Some("delta"),
            Self::Cumulative => Some("cumulative"),
        }
    }
}

impl Exemplar {
    fn fields(&self) -> Object {
        let mut fields = Fields::with_capacity(5);
        fields.put("value", self.value.clone());
        fields.put_set("trace_id", self.trace_id.clone());
        fields.put_set("span_id", self.span_id.clone());
        fields.put_set("filtered_attributes", self.filtered_attributes.clone());
        fields.put_some("timestamp", self.timestamp);
        fields.finish()
    }

    fn footprint(&self) -> usize {
        let ids = self.trace_id.len() + self.span_id.len();
        size_of::<Self>() + ids + self.filtered_attributes.footprint()
    }
}
