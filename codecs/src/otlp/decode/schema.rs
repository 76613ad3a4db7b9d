//! OTLP's messages, as far as checking them and rewriting their JSON as binary need them.

use Kind::{
    Base64, Bool, Double, Enum, Fixed32, Fixed64, I64, Id, List, Message, S32, SFixed64, Text, U32,
    U64,
};

/// A field's name in snake case, its number and its type.
pub(super) type Field = (&'static str, u32, Kind);

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Text,
    Base64,
    /// Bytes in hex.
    Id,
    Bool,
    Double,
    U32,
    U64,
    I64,
    S32,
    Fixed32,
    Fixed64,
    SFixed64,
    /// The ends of the variants' names, in the order of their numbers.
    Enum(&'static [&'static str]),
    Message(&'static [Field]),
    List(&'static Kind),
}

#[rustfmt::skip]
const SEVERITIES: &[&str] = &[
    "UNSPECIFIED",
    "TRACE", "TRACE2", "TRACE3", "TRACE4",
    "DEBUG", "DEBUG2", "DEBUG3", "DEBUG4",
    "INFO", "INFO2", "INFO3", "INFO4",
    "WARN", "WARN2", "WARN3", "WARN4",
    "ERROR", "ERROR2", "ERROR3", "ERROR4",
    "FATAL", "FATAL2", "FATAL3", "FATAL4",
];
const SPAN_KINDS: &[&str] =
    &["UNSPECIFIED", "INTERNAL", "SERVER", "CLIENT", "PRODUCER", "CONSUMER"];
const STATUS_CODES: &[&str] = &["UNSET", "OK", "ERROR"];

const TEMPORALITY: Field =
    ("aggregation_temporality", 2, Enum(&["UNSPECIFIED", "DELTA", "CUMULATIVE"]));
const START_TIME: Field = ("start_time_unix_nano", 2, Fixed64);
const TIME: Field = ("time_unix_nano", 3, Fixed64);

/// The one field of each signal's request, in the order of `Signal::ALL`.
pub(super) static REQUESTS: [Field; 3] = [
    ("resource_logs", 1, List(&Message(&RESOURCE_LOGS))),
    ("resource_metrics", 1, List(&Message(&RESOURCE_METRICS))),
    ("resource_spans", 1, List(&Message(&RESOURCE_SPANS))),
];
static RESOURCE_LOGS: [Field; 3] = [
    ("resource", 1, Message(&RESOURCE)),
    ("scope_logs", 2, List(&Message(&SCOPE_LOGS))),
    ("schema_url", 3, Text),
];
static RESOURCE_METRICS: [Field; 3] = [
    ("resource", 1, Message(&RESOURCE)),
    ("scope_metrics", 2, List(&Message(&SCOPE_METRICS))),
    ("schema_url", 3, Text),
];
static RESOURCE_SPANS: [Field; 3] = [
    ("resource", 1, Message(&RESOURCE)),
    ("scope_spans", 2, List(&Message(&SCOPE_SPANS))),
    ("schema_url", 3, Text),
];
static SCOPE_LOGS: [Field; 3] = [
    ("scope", 1, Message(&SCOPE)),
    ("log_records", 2, List(&Message(&LOG_RECORD))),
    ("schema_url", 3, Text),
];
static SCOPE_METRICS: [Field; 3] = [
    ("scope", 1, Message(&SCOPE)),
    ("metrics", 2, List(&Message(&METRIC))),
    ("schema_url", 3, Text),
];
static SCOPE_SPANS: [Field; 3] =
    [("scope", 1, Message(&SCOPE)), ("spans", 2, List(&Message(&SPAN))), ("schema_url", 3, Text)];
static RESOURCE: [Field; 3] = [
    ("attributes", 1, List(&Message(&KEY_VALUE))),
    ("dropped_attributes_count", 2, U32),
    ("entity_refs", 3, List(&Message(&ENTITY_REF))),
];
static ENTITY_REF: [Field; 4] = [
    ("schema_url", 1, Text),
    ("type", 2, Text),
    ("id_keys", 3, List(&Text)),
    ("description_keys", 4, List(&Text)),
];
static SCOPE: [Field; 4] = [
    ("name", 1, Text),
    ("version", 2, Text),
    ("attributes", 3, List(&Message(&KEY_VALUE))),
    ("dropped_attributes_count", 4, U32),
];
pub(super) static KEY_VALUE: [Field; 2] = [("key", 1, Text), ("value", 2, Message(&ANY_VALUE))];
static ANY_VALUE: [Field; 7] = [
    ("string_value", 1, Text),
    ("bool_value", 2, Bool),
    ("int_value", 3, I64),
    ("double_value", 4, Double),
    ("array_value", 5, Message(&ARRAY)),
    ("kvlist_value", 6, Message(&KEY_VALUE_LIST)),
    ("bytes_value", 7, Base64),
];
static ARRAY: [Field; 1] = [("values", 1, List(&Message(&ANY_VALUE)))];
static KEY_VALUE_LIST: [Field; 1] = [("values", 1, List(&Message(&KEY_VALUE)))];
static LOG_RECORD: [Field; 11] = [
    ("time_unix_nano", 1, Fixed64),
    ("severity_number", 2, Enum(SEVERITIES)),
    ("severity_text", 3, Text),
    ("body", 5, Message(&ANY_VALUE)),
    ("attributes", 6, List(&Message(&KEY_VALUE))),
    ("dropped_attributes_count", 7, U32),
    ("flags", 8, Fixed32),
    ("trace_id", 9, Id),
    ("span_id", 10, Id),
    ("observed_time_unix_nano", 11, Fixed64),
    ("event_name", 12, Text),
];
pub(super) static METRIC: [Field; 9] = [
    ("name", 1, Text),
    ("description", 2, Text),
    ("unit", 3, Text),
    ("gauge", 5, Message(&GAUGE)),
    ("sum", 7, Message(&SUM)),
    ("histogram", 9, Message(&HISTOGRAM)),
    ("exponential_histogram", 10, Message(&EXPONENTIAL)),
    ("summary", 11, Message(&SUMMARY)),
    ("metadata", 12, List(&Message(&KEY_VALUE))),
];
static GAUGE: [Field; 1] = [("data_points", 1, List(&Message(&NUMBER_POINT)))];
static SUM: [Field; 3] =
    [("data_points", 1, List(&Message(&NUMBER_POINT))), TEMPORALITY, ("is_monotonic", 3, Bool)];
static HISTOGRAM: [Field; 2] = [("data_points", 1, List(&Message(&HISTOGRAM_POINT))), TEMPORALITY];
static EXPONENTIAL: [Field; 2] =
    [("data_points", 1, List(&Message(&EXPONENTIAL_POINT))), TEMPORALITY];
static SUMMARY: [Field; 1] = [("data_points", 1, List(&Message(&SUMMARY_POINT)))];
static NUMBER_POINT: [Field; 7] = [
    START_TIME,
    TIME,
    ("as_double", 4, Double),
    ("exemplars", 5, List(&Message(&EXEMPLAR))),
    ("as_int", 6, SFixed64),
    ("attributes", 7, List(&Message(&KEY_VALUE))),
    ("flags", 8, U32),
];
static HISTOGRAM_POINT: [Field; 11] = [
    START_TIME,
    TIME,
    ("count", 4, Fixed64),
    ("sum", 5, Double),
    ("bucket_counts", 6, List(&Fixed64)),
    ("explicit_bounds", 7, List(&Double)),
    ("exemplars", 8, List(&Message(&EXEMPLAR))),
    ("attributes", 9, List(&Message(&KEY_VALUE))),
    ("flags", 10, U32),
    ("min", 11, Double),
    ("max", 12, Double),
];
static EXPONENTIAL_POINT: [Field; 14] = [
    ("attributes", 1, List(&Message(&KEY_VALUE))),
    START_TIME,
    TIME,
    ("count", 4, Fixed64),
    ("sum", 5, Double),
    ("scale", 6, S32),
    ("zero_count", 7, Fixed64),
    ("positive", 8, Message(&BUCKETS)),
    ("negative", 9, Message(&BUCKETS)),
    ("flags", 10, U32),
    ("exemplars", 11, List(&Message(&EXEMPLAR))),
    ("min", 12, Double),
    ("max", 13, Double),
    ("zero_threshold", 14, Double),
];
static BUCKETS: [Field; 2] = [("offset", 1, S32), ("bucket_counts", 2, List(&U64))];
static SUMMARY_POINT: [Field; 7] = [
    START_TIME,
    TIME,
    ("count", 4, Fixed64),
    ("sum", 5, Double),
    ("quantile_values", 6, List(&Message(&QUANTILE))),
    ("attributes", 7, List(&Message(&KEY_VALUE))),
    ("flags", 8, U32),
];
static QUANTILE: [Field; 2] = [("quantile", 1, Double), ("value", 2, Double)];
static EXEMPLAR: [Field; 6] = [
    ("time_unix_nano", 2, Fixed64),
    ("as_double", 3, Double),
    ("span_id", 4, Id),
    ("trace_id", 5, Id),
    ("as_int", 6, SFixed64),
    ("filtered_attributes", 7, List(&Message(&KEY_VALUE))),
];
pub(super) static SPAN: [Field; 16] = [
    ("trace_id", 1, Id),
    ("span_id", 2, Id),
    ("trace_state", 3, Text),
    ("parent_span_id", 4, Id),
    ("name", 5, Text),
    ("kind", 6, Enum(SPAN_KINDS)),
    ("start_time_unix_nano", 7, Fixed64),
    ("end_time_unix_nano", 8, Fixed64),
    ("attributes", 9, List(&Message(&KEY_VALUE))),
    ("dropped_attributes_count", 10, U32),
    ("events", 11, List(&Message(&SPAN_EVENT))),
    ("dropped_events_count", 12, U32),
    ("links", 13, List(&Message(&SPAN_LINK))),
    ("dropped_links_count", 14, U32),
    ("status", 15, Message(&STATUS)),
    ("flags", 16, Fixed32),
];
static SPAN_EVENT: [Field; 4] = [
    ("time_unix_nano", 1, Fixed64),
    ("name", 2, Text),
    ("attributes", 3, List(&Message(&KEY_VALUE))),
    ("dropped_attributes_count", 4, U32),
];
static SPAN_LINK: [Field; 6] = [
    ("trace_id", 1, Id),
    ("span_id", 2, Id),
    ("trace_state", 3, Text),
    ("attributes", 4, List(&Message(&KEY_VALUE))),
    ("dropped_attributes_count", 5, U32),
    ("flags", 6, Fixed32),
];
static STATUS: [Field; 2] = [("message", 2, Text), ("code", 3, Enum(STATUS_CODES))];
