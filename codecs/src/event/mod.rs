//! Logs, metrics and traces, with the metadata of the message that carried them.

mod borrowed;
pub(crate) mod decode_error;
#[cfg_attr(not(feature = "otlp"), allow(dead_code))]
mod deferred;
mod epoch;
mod fields;
mod frame;
mod layout;
mod log;
mod metadata;
mod metric;
mod object;
mod origin;
mod parsed;
mod path;
mod rfc3339;
mod series;
mod text;
mod time_field;
mod trace;
#[cfg(feature = "vrl")]
mod transformed;
mod typed;
mod value;
pub(crate) mod wait;

use std::{fmt, sync::Arc};

pub(crate) use borrowed::{Borrowed, BorrowedLog, Members};
use bytes::Bytes;
use decode_error::DecodeError;
#[cfg(feature = "otlp")]
pub(crate) use deferred::CheckedFrame;
pub(crate) use deferred::Deferred;
pub use epoch::{EpochUnit, from_epoch};
pub(crate) use epoch::{from_decimal_epoch, is_plausible};
pub(crate) use fields::{Fields, array, free_name, object};
use frame::KeptFrame;
pub use jiff::Timestamp;
pub(crate) use layout::{Claims, Place, PlaceContent};
#[doc(hidden)]
pub use layout::{Layout, LayoutConflict, MetadataField};
pub use log::Log;
pub use metadata::Metadata;
pub use metric::*;
pub use object::Object;
pub use origin::Origin;
pub(crate) use parsed::Parsed;
pub use path::{FieldPath, PathError};
pub(crate) use rfc3339::split_rfc3339;
pub use text::{RawText, Text};
pub use time_field::TimestampField;
pub(crate) use time_field::{TIME_NAMES, time_of_text, time_rank};
#[cfg(feature = "otlp")]
pub(crate) use time_field::{local_time, zoned_time};
pub use trace::*;
pub use value::Value;

const NOTE_NAMES: [&str; 3] = ["decode_error", "raw_base64", "refuse_error"];

/// A log, metric or trace, with the metadata of its message. Cloning one is cheap.
#[derive(Clone, Debug)]
pub struct Event {
    content: Content,
    metadata: Arc<Metadata>,
    notes: Option<Arc<Notes>>,
    /// For a log that is still JSON text, the metadata names that it uses itself.
    claims: Option<Claims>,
    /// For a log that came from OTLP, where its `timestamp` is from.
    otlp_time: Option<OtlpTime>,
    inferred_timestamp: Option<Timestamp>,
    /// A deferred event has its frame in its content instead.
    frame: Option<KeptFrame>,
    is_behind_program: bool,
}

#[derive(Clone, Debug)]
enum Content {
    Decoded(Data),
    /// The data, the notes and `otlp_time` are those of the event that this decodes to.
    #[cfg_attr(not(feature = "otlp"), expect(dead_code))]
    Deferred(Deferred),
}

/// Which time of an OTLP log record became the log's `timestamp`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "otlp"), expect(dead_code))]
pub(crate) enum OtlpTime {
    Own,
    /// The record has no time of its own.
    Observed,
}

/// What an [`Event`] says.
#[derive(Clone, Debug, PartialEq)]
pub enum Data {
    /// A log record.
    Log(Log),
    /// One data point.
    Metric(Arc<Metric>),
    /// One span.
    Trace(Arc<Trace>),
}

/// The three kinds of telemetry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Signal {
    /// Log records.
    Logs,
    /// Data points.
    Metrics,
    /// Spans.
    Traces,
}

/// What happened to an event on its way, which few events have.
#[derive(Clone, Debug, Default)]
struct Notes {
    decode_error: Option<Arc<DecodeError>>,
    raw: Option<Bytes>,
    refusal: Option<Text>,
    vector_metadata: Option<Value>,
}

impl Event {
    /// Joins data to the metadata of its message.
    #[inline]
    pub fn new(data: impl Into<Data>, metadata: Arc<Metadata>) -> Self {
        Self::with_content(Content::Decoded(data.into()), metadata)
    }

    /// A log that keeps `input`, which could not be decoded, beside the cause.
    pub fn undecodable(input: Bytes, error: DecodeError, metadata: Arc<Metadata>) -> Self {
        let (message, raw) = Text::repair(input.clone());
        let mut event = Self::new(Log::from_message(message), metadata);
        event.frame = Some(KeptFrame(input));
        let notes = event.notes_mut();
        (notes.decode_error, notes.raw) = (Some(Arc::new(error)), raw);
        event
    }

    /// The log, metric or trace.
    #[inline]
    pub fn data(&self) -> &Data {
        match &self.content {
            Content::Decoded(data) => data,
            Content::Deferred(deferred) => deferred.decoded().data(),
        }
    }

    /// The log, metric or trace, to change it.
    pub fn data_mut(&mut self) -> &mut Data {
        self.decode_in_place();
        self.claims = None;
        match &mut self.content {
            Content::Decoded(data) => data,
            Content::Deferred(_) => unreachable!("the event was just decoded"),
        }
    }

    /// The log, if this is one.
    pub fn as_log(&self) -> Option<&Log> {
        match self.data() {
            Data::Log(log) => Some(log),
            _ => None,
        }
    }

    /// The log to change, if this is one.
    pub fn as_log_mut(&mut self) -> Option<&mut Log> {
        match self.data_mut() {
            Data::Log(log) => Some(log),
            _ => None,
        }
    }

    /// The metric, if this is one.
    pub fn as_metric(&self) -> Option<&Metric> {
        match self.data() {
            Data::Metric(metric) => Some(metric),
            _ => None,
        }
    }

    /// The trace, if this is one.
    pub fn as_trace(&self) -> Option<&Trace> {
        match self.data() {
            Data::Trace(trace) => Some(trace),
            _ => None,
        }
    }

    /// Which kind of telemetry this is.
    #[inline]
    pub fn signal(&self) -> Signal {
        match &self.content {
            Content::Decoded(Data::Log(_)) => Signal::Logs,
            Content::Decoded(Data::Metric(_)) => Signal::Metrics,
            Content::Decoded(Data::Trace(_)) => Signal::Traces,
            Content::Deferred(deferred) => deferred.frame.signal,
        }
    }

    /// Whether the event was decoded from OTLP, and does not merely have fields named like that.
    pub fn is_from_otlp(&self) -> bool {
        match &self.content {
            Content::Decoded(Data::Log(_)) => self.otlp_time.is_some(),
            Content::Decoded(Data::Metric(metric)) => metric.origin.is_some(),
            Content::Decoded(Data::Trace(trace)) => trace.origin.is_some(),
            Content::Deferred(_) => true,
        }
    }

    /// Where the event came from. The events of one message share it.
    #[inline]
    pub fn metadata(&self) -> &Arc<Metadata> {
        &self.metadata
    }

    /// The time that a log stated in its [`TimestampField`], such as `@timestamp`. It is written as
    /// `timestamp` in place of the message's time, unless the log has a field of that name.
    #[inline]
    pub fn inferred_timestamp(&self) -> Option<Timestamp> {
        self.inferred_timestamp
    }

    /// Why the input could not be decoded, if this event stands for such input.
    #[inline]
    pub fn decode_error(&self) -> Option<&DecodeError> {
        self.notes.as_ref()?.decode_error.as_deref()
    }

    /// What is written as `raw_base64`: the exact frame, if the event is a repair of it.
    /// [`frame`](Self::frame) gives it in any case.
    pub fn raw(&self) -> Option<&Bytes> {
        self.decoded().notes.as_ref()?.raw.as_ref()
    }

    /// The event metadata, which VRL calls `%`, from the `native` codec or a program. As in Vector,
    /// it is not among the fields, and no encoding writes it.
    pub fn vector_metadata(&self) -> Option<&Value> {
        self.notes.as_ref()?.vector_metadata.as_ref()
    }

    /// Adds `hint` to the event's [`decode_error`](Self::decode_error), if it has one.
    #[doc(hidden)]
    pub fn add_hint(&mut self, hint: &Text) {
        if let Some(cause) = self.notes.as_ref().and_then(|notes| notes.decode_error.clone()) {
            let error = DecodeError::WithHint { cause, hint: hint.clone() };
            self.notes_mut().decode_error = Some(Arc::new(error));
        }
    }

    /// Why a sink refused this event, if one did.
    pub fn refusal(&self) -> Option<&Text> {
        self.notes.as_ref()?.refusal.as_ref()
    }

    /// Records why a sink refused this event.
    pub fn set_refusal(&mut self, reason: Text) {
        self.notes_mut().refusal = Some(reason);
    }

    /// Every field that the `json` encoding writes: the event's own, its notes, and the metadata.
    pub fn to_object(&self) -> Object {
        let mut fields = self.data().fields();
        fields.extend(self.note_fields());
        self.add_metadata_to(&mut fields);
        fields
    }

    /// The value that the `json` encoding writes at `path`. No other field is parsed for it.
    /// In an [oversized](Log::is_oversized) log, an array or object is given as its JSON text.
    pub fn field(&self, path: &FieldPath) -> Option<Value> {
        let mut fields = self.data().fields_along(path.segments());
        if let Some(own) = fields.get_path(path).filter(|own| own.as_object().is_none()) {
            return Some(own.clone());
        }
        fields.extend(self.note_fields());
        self.add_metadata_to(&mut fields);
        fields.get_path(path).cloned()
    }

    /// `decode_error`, `raw_base64` and `refuse_error`, where the event has them. A name that
    /// the producer has taken gets an underscore in front.
    pub fn note_fields(&self) -> Vec<(Text, Value)> {
        let Some(notes) = self.decoded().notes.as_ref().filter(|_| self.has_notes()) else {
            return Vec::new();
        };
        let own = self.data().fields_named_like(&NOTE_NAMES);
        let cause = notes.decode_error.as_ref().map(|error| error.to_string().into());
        let values =
            [cause, notes.raw.clone().map(Value::Bytes), notes.refusal.clone().map(Value::Text)];
        (NOTE_NAMES.into_iter().zip(values))
            .filter_map(|(name, value)| value.map(|value| (free_name(name, &own), value)))
            .collect()
    }

    /// About how many bytes of memory the event keeps alive, apart from what it shares.
    #[inline]
    pub fn footprint(&self) -> usize {
        let data = match &self.content {
            Content::Decoded(Data::Log(log)) => log.footprint(),
            Content::Decoded(Data::Metric(metric)) => metric.footprint(),
            Content::Decoded(Data::Trace(trace)) => trace.footprint(),
            Content::Deferred(deferred) => deferred.footprint(),
        };
        let notes = |notes: &Arc<Notes>| {
            let metadata = notes.vector_metadata.as_ref().map_or(0, Value::footprint);
            size_of::<Notes>() + size_of::<DecodeError>() + metadata
        };
        size_of::<Self>() + data + self.notes.as_ref().map_or(0, notes)
    }

    /// A log that stays the validated text of a JSON object, on one line.
    #[inline]
    pub(crate) fn from_json(
        log: Log,
        claims: Claims,
        inferred_timestamp: Option<Timestamp>,
        metadata: Arc<Metadata>,
    ) -> Self {
        Self { claims: Some(claims), inferred_timestamp, ..Self::new(log, metadata) }
    }

    /// Looks for a new log's time. For JSON text, the decoder has looked under the usual names.
    #[inline]
    pub(crate) fn infer_timestamp(&mut self) {
        let Content::Decoded(Data::Log(log)) = &self.content else {
            return;
        };
        match self.metadata.layout.timestamp_field() {
            _ if self.otlp_time.is_some() => {}
            TimestampField::Usual => {
                if let Some(fields) = log.built_fields() {
                    self.inferred_timestamp = time_field::in_usual_fields(fields);
                }
            }
            TimestampField::Named(path) => {
                self.inferred_timestamp =
                    self.field(path).as_ref().and_then(time_field::time_of_value);
            }
            TimestampField::Off => {}
        }
    }

    /// A log whose fields are those of an OTLP log record.
    #[cfg(feature = "otlp")]
    #[inline]
    pub(crate) fn from_otlp(fields: Object, time: OtlpTime, metadata: Arc<Metadata>) -> Self {
        Self { otlp_time: Some(time), ..Self::new(Log::from(fields), metadata) }
    }

    #[cfg(feature = "otlp")]
    pub(crate) fn otlp_time(&self) -> Option<OtlpTime> {
        self.decoded().otlp_time
    }

    #[cfg(feature = "otlp")]
    #[inline]
    pub(crate) fn from_deferred(deferred: Deferred, metadata: Arc<Metadata>) -> Self {
        Self::with_content(Content::Deferred(deferred), metadata)
    }

    /// The event's place in its frame, if it came as a checked frame and has not changed.
    #[cfg(feature = "otlp")]
    #[inline]
    pub(crate) fn as_deferred(&self) -> Option<&Deferred> {
        match &self.content {
            Content::Deferred(deferred) => Some(deferred),
            Content::Decoded(_) => None,
        }
    }

    /// The text and claims given to [`from_json`](Self::from_json), unless the log has changed.
    #[inline]
    pub(crate) fn as_json(&self) -> Option<(&[u8], Claims)> {
        Some((self.as_log()?.json()?, self.claims?))
    }

    /// Adds the metadata that the `json` encoding writes, wherever its place in `fields` is free.
    pub(crate) fn add_metadata_to(&self, fields: &mut Object) {
        let inferred = self.inferred_timestamp.filter(|_| fields.get("timestamp").is_none());
        self.metadata.layout.add_missing(&self.metadata, fields);
        if let Some(time) = inferred {
            fields.insert(Text::from_static("timestamp"), time);
        }
    }

    /// Whether there is anything for [`note_fields`](Self::note_fields).
    #[inline]
    pub(crate) fn has_notes(&self) -> bool {
        self.decoded().notes.as_ref().is_some_and(|notes| {
            notes.decode_error.is_some() || notes.raw.is_some() || notes.refusal.is_some()
        })
    }

    pub(crate) fn set_raw(&mut self, frame: Bytes) {
        self.notes_mut().raw = Some(frame);
    }

    pub(crate) fn set_vector_metadata(&mut self, metadata: Value) {
        self.notes_mut().vector_metadata = Some(metadata);
    }

    #[inline]
    fn with_content(content: Content, metadata: Arc<Metadata>) -> Self {
        Self {
            content,
            metadata,
            notes: None,
            claims: None,
            otlp_time: None,
            inferred_timestamp: None,
            frame: None,
            is_behind_program: false,
        }
    }

    /// This event, or the one that it decodes to, which lacks the message's metadata.
    #[inline]
    fn decoded(&self) -> &Self {
        match &self.content {
            Content::Decoded(_) => self,
            Content::Deferred(deferred) => deferred.decoded(),
        }
    }

    fn decode_in_place(&mut self) {
        if let Content::Deferred(deferred) = &self.content {
            *self = Self {
                metadata: self.metadata.clone(),
                frame: Some(KeptFrame(deferred.frame.bytes.clone())),
                is_behind_program: self.is_behind_program,
                ..deferred.decoded().clone()
            };
        }
    }

    fn notes_mut(&mut self) -> &mut Notes {
        self.decode_in_place();
        Arc::make_mut(self.notes.get_or_insert_default())
    }
}

impl Data {
    /// The fields that the `json` encoding writes for this data, without the metadata.
    pub fn fields(&self) -> Object {
        match self {
            Self::Log(log) => log.to_fields(),
            Self::Metric(metric) => metric.fields(),
            Self::Trace(trace) => trace.fields(),
        }
    }

    /// An object with at least the fields whose names, without leading underscores, are in `names`.
    fn fields_named_like(&self, names: &[&str]) -> Object {
        match self {
            Self::Log(log) => log.fields_named_like(names),
            other => other.fields(),
        }
    }

    /// An object that has the same value at `path` as [`fields`](Self::fields).
    fn fields_along(&self, path: &[Text]) -> Object {
        match self {
            Self::Log(log) => log.fields_along(path),
            other => other.fields(),
        }
    }
}

impl From<Log> for Data {
    #[inline]
    fn from(log: Log) -> Self {
        Self::Log(log)
    }
}

impl From<Metric> for Data {
    fn from(metric: Metric) -> Self {
        Self::Metric(Arc::new(metric))
    }
}

impl From<Trace> for Data {
    fn from(trace: Trace) -> Self {
        Self::Trace(Arc::new(trace))
    }
}

impl Signal {
    /// All three.
    pub const ALL: [Self; 3] = [Self::Logs, Self::Metrics, Self::Traces];

    /// `logs`, `metrics` or `traces`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Logs => "logs",
            Self::Metrics => "metrics",
            Self::Traces => "traces",
        }
    }
}

impl fmt::Display for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
