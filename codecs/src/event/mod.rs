//! Logs, metrics and traces, with the metadata of the message that carried them.

mod borrowed;
mod data;
pub(crate) mod decode_error;
#[cfg_attr(not(feature = "otlp"), allow(dead_code))]
mod deferred;
mod epoch;
mod fields;
mod frame;
pub(crate) mod layout;
mod log;
mod log_part;
mod meaning;
mod metadata;
mod metric;
mod notes;
mod object;
mod origin;
mod parsed;
mod path;
mod producers;
#[cfg_attr(not(feature = "vrl"), allow(dead_code))]
mod remaining;
mod rfc3339;
mod series;
mod signal;
mod text;
mod trace;
#[cfg(feature = "vrl")]
mod transformed;
mod typed;
mod value;
pub(crate) mod wait;

use std::sync::Arc;

pub(crate) use borrowed::{Borrowed, BorrowedLog, Members};
use bytes::Bytes;
pub use data::Data;
use decode_error::DecodeError;
#[cfg(feature = "otlp")]
pub(crate) use deferred::CheckedFrame;
pub(crate) use deferred::Deferred;
pub use epoch::{EpochUnit, from_epoch};
pub(crate) use epoch::{from_decimal_epoch, is_plausible, latest_time};
pub(crate) use fields::{FieldTarget, Fields, array, free_name, object};
use frame::KeptFrame;
pub use jiff::Timestamp;
pub use layout::TimestampField;
pub(crate) use layout::{Claims, Layout, MetadataField, Names, Place, PlaceContent, Spot};
pub use log::Log;
pub(crate) use log_part::LogPart;
pub(crate) use meaning::{Clue, InHeaders};
#[cfg(feature = "otlp")]
pub(crate) use meaning::{Found, SPAN_ID_DIGITS, TRACE_ID_DIGITS};
pub use meaning::{Meaning, time_zone};
pub use metadata::Metadata;
pub use metric::*;
use notes::Notes;
pub use object::Object;
pub use origin::Origin;
pub(crate) use parsed::Parsed;
pub use path::{FieldPath, PathError};
#[cfg(feature = "otlp")]
pub(crate) use producers::index::Candidate;
pub(crate) use producers::index::{TimePlace, time_names};
pub use producers::severity::Severity;
pub(crate) use remaining::Remaining;
pub(crate) use rfc3339::{fraction_digits, split_rfc3339};
pub use signal::Signal;
pub use text::{RawText, Text};
pub use trace::*;
pub use value::Value;

/// A log, metric or trace, with the metadata of its message. Cloning one is cheap.
#[derive(Clone, Debug)]
pub struct Event {
    content: Content,
    metadata: Arc<Metadata>,
    notes: Option<Arc<Notes>>,
    /// For a log that is still JSON text, what its top-level names mean for how it is written.
    names: Option<Names>,
    /// For a log that came from OTLP, where its `timestamp` is from.
    otlp_time: Option<OtlpTime>,
    /// The time that a log stated before a program ran, which outlasts its field.
    earlier_time: Option<Timestamp>,
    /// A deferred event has its frame in its content instead.
    frame: Option<KeptFrame>,
    is_behind_program: bool,
    /// The `gelf` codec renames `short_message`, which marks such a log.
    pub(crate) is_from_gelf: bool,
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

impl Event {
    /// Joins data to the metadata of its message.
    #[inline]
    pub fn new(data: impl Into<Data>, metadata: Arc<Metadata>) -> Self {
        Self::with_content(Content::Decoded(data.into()), metadata)
    }

    /// A log that keeps `input`, which could not be decoded, beside the cause.
    pub fn undecodable(input: Bytes, error: DecodeError, metadata: Arc<Metadata>) -> Self {
        let (message, raw) = Text::repair(input.clone());
        let error = Arc::new(error);
        let mut event = Self::new(Log::undecodable(message, error.clone()), metadata);
        event.frame = Some(KeptFrame(input));
        let notes = event.notes_mut();
        (notes.decode_error, notes.raw) = (Some(error), raw);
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
        self.names = None;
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

    /// When it happened: a log's time, a point's, or a span's start. If the event has none, this is
    /// its message's.
    pub fn timestamp(&self) -> Timestamp {
        let own = match self.data() {
            Data::Log(_) => self.inferred_timestamp().or_else(|| Some(self.meaning()?.timestamp())),
            Data::Metric(metric) => metric.timestamp,
            Data::Trace(trace) => trace.start_timestamp,
        };
        own.unwrap_or(self.metadata.timestamp)
    }

    /// Every field that the `json` encoding writes: the event's own, its notes, and the metadata.
    pub fn to_object(&self) -> Object {
        let mut fields = self.written_fields();
        fields.extend(self.note_fields());
        self.add_metadata_to(&mut fields);
        fields
    }

    /// The value that the `json` encoding writes at `path`, or the part of the log's [`Meaning`]
    /// that it names. No other field is parsed for it.
    /// In an [oversized](Log::is_oversized) log, an array or object is given as its JSON text.
    pub fn field(&self, path: &FieldPath) -> Option<Value> {
        if let Some(part) = path.log_part() {
            return self.meaning()?.part(part);
        }
        let mut fields = self.data().fields_along(path.segments());
        if let Some(own) = fields.get_path(path).filter(|own| own.as_object().is_none()) {
            return Some(own.clone());
        }
        fields.extend(self.contested_fields().into_entries());
        fields.extend(self.note_fields());
        self.add_metadata_to(&mut fields);
        fields.get_path(path).cloned()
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
    pub(crate) fn from_json(log: Log, names: Names, metadata: Arc<Metadata>) -> Self {
        Self { names: Some(names), ..Self::new(log, metadata) }
    }

    /// Adds `fields` to a log. A name that it has already gets an underscore in front.
    pub(crate) fn add_fields(&mut self, fields: &Object) {
        // A change would cost a host's log its typed value, and one from OTLP its exact bytes.
        let is_fixed = self.is_from_otlp() || self.decode_error().is_some();
        let Some(log) = self.as_log().filter(|log| !is_fixed && log.typed().is_none()) else {
            return;
        };
        let names = Vec::from_iter(fields.iter().map(|(name, _)| name.as_str()));
        let own = log.fields_named_like(&names);
        let fields =
            fields.iter().map(|(name, value)| (free_name(name.clone(), &own), value.clone()));
        let (log, names) = log.with_appended(fields, self.names, &self.metadata.layout);
        (self.content, self.names) = (Content::Decoded(log.into()), names);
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

    /// The text and the claims given to [`from_json`](Self::from_json), unless the log has changed.
    #[inline]
    pub(crate) fn as_json(&self) -> Option<(&[u8], Claims)> {
        Some((self.as_log()?.json()?, self.names?.claims))
    }

    /// Those of the event's own fields that decide where contested metadata goes.
    pub(crate) fn contested_fields(&self) -> Object {
        match self.metadata.layout.contested_names(self.names.map(|names| names.claims)) {
            names if names.is_empty() => Object::new(),
            names => self.data().fields_named_like(&names),
        }
    }

    /// Leaves out the metadata whose names the event's own fields have taken. A program that set
    /// those fields may have put a cleaned copy of it there.
    pub(crate) fn hide_displaced_metadata(&mut self) {
        let (layout, mut names) = (&self.metadata.layout, Claims::default());
        for (root, spot) in layout.contested(&self.contested_fields()) {
            if let Spot::Beside(_) = spot {
                names |= layout.claim(root.name.as_bytes());
            }
        }
        self.metadata = self.metadata_hiding(names, None);
    }

    /// The metadata, with a layout that does not write `names`. It is shared with `last` if that fits.
    pub(crate) fn metadata_hiding(&self, mut names: Claims, last: Option<&Self>) -> Arc<Metadata> {
        names |= self.metadata.layout.hidden();
        let mut made = [self].into_iter().chain(last).map(Self::metadata);
        made.find(|made| made.layout.hidden() == names).cloned().unwrap_or_else(|| {
            Metadata {
                layout: self.metadata.layout.hiding(names).into(),
                ..Metadata::clone(&self.metadata)
            }
            .into()
        })
    }

    /// Adds the metadata that the `json` encoding writes. It replaces none of `fields`.
    pub(crate) fn add_metadata_to(&self, fields: &mut Object) {
        let inferred = self.inferred_timestamp().filter(|_| fields.get("timestamp").is_none());
        self.metadata.layout.add_missing(&self.metadata, fields);
        if let Some(time) = inferred {
            fields.insert(Text::from_static("timestamp"), time);
        }
    }

    #[inline]
    fn with_content(content: Content, metadata: Arc<Metadata>) -> Self {
        Self {
            content,
            metadata,
            notes: None,
            names: None,
            otlp_time: None,
            earlier_time: None,
            frame: None,
            is_behind_program: false,
            is_from_gelf: false,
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
}
