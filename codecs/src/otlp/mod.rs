//! OpenTelemetry's export requests, in both directions.
//!
//! # Decoding
//!
//! | Field | Holds |
//! | --- | --- |
//! | `attributes` | The record's attributes |
//! | `resources` | The resource's attributes |
//! | `resource_info` | The resource's `schema_url`, `dropped_attributes_count` and `entity_refs`, if it has any |
//! | `scope` | `name`, `version`, `attributes`, `dropped_attributes_count`, `schema_url` |
//!
//! A log also has `message` (the body, of any type), `event_name`, `severity_text`,
//! `severity_number`, `trace_id`, `span_id`, `flags`, `dropped_attributes_count` and
//! `observed_timestamp`, where they are set. Its `timestamp` is the record's time, else the
//! observed time, else the message's. An empty request, and a resource, scope or metric that has no
//! records or points, make no event.
//!
//! **JSON** is detected automatically. Names may be in camel case or snake case, numbers may be
//! strings, enums may be names, and ids may be hex or padded base64. Several requests may follow
//! one another in a frame. Names from before OTLP 1.0, such as `instrumentationLibraryLogs`, are
//! not read; if that leaves no record, the error gives the name.
//!
//! A metric with no name, or a span with neither ids nor times, is accepted only as JSON or under
//! its signal's routing key. A span's `trace_id` must be 16 bytes or empty, and its `span_id` 8
//! bytes or empty. Otherwise the request is undecodable.
//!
//! An event gets `raw_base64`, the exact frame, if its text was not UTF-8 or an attribute's key
//! repeats (the last value wins). If the request has a field or enum value from a later version of
//! OTLP, the first event that it could belong to gets `raw_base64`.
//!
//! # Encoding
//!
//! - A log with no text has all its fields as the body. A message that is not UTF-8 is sent once,
//!   as bytes.
//! - A number that neither a 64-bit integer nor a double holds is sent as its text.
//! - If a JSON object repeats a name, the attribute is an array of its values.
//! - A JSON log with over 250,000 values is sent with its text as the body.
//!
//! | Event | Becomes |
//! | --- | --- |
//! | A gauge, sum, histogram or summary | The same type, named `namespace.name` if it has a namespace. An incremental gauge is a delta sum that is not monotonic. An integer above 2^63 - 1 is the nearest double, with `exact_value` in the metric's metadata. |
//! | An Influx string field | A log record with the text as its body, and the attributes `name` and `tags`. |
//! | A Vector trace with a span's `trace_id` and `span_id` | A span, read as Vector's `opentelemetry` source names its fields. Other fields are attributes; those whose names are taken go in the attribute `fields`. |
//! | A set, distribution or sketch; any other trace; a metric dated before 1970 | Refused, with the reason. |
//!
//! An event's `decode_error`, `raw_base64` and `refuse_error` are always sent: as attributes of a
//! log or span, and as metadata of a metric.

pub mod decode;
pub mod encode;

mod layers;
