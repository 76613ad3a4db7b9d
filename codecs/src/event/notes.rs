//! What happened to an event on its way, and how that is written.

use std::sync::Arc;

use bytes::Bytes;

use super::{Event, Object, Text, Value, decode_error::DecodeError, free_name};

const NOTE_NAMES: [&str; 3] = ["decode_error", "raw_base64", "refuse_error"];

/// Beside `raw_base64`, a `message` is only for people to read. The repair of binary data could be
/// six times its size.
const MAX_REPAIRED_BYTES: usize = 64 << 10;

/// Few events have any.
#[derive(Clone, Debug, Default)]
pub(super) struct Notes {
    pub decode_error: Option<Arc<DecodeError>>,
    pub raw: Option<Bytes>,
    pub refusal: Option<Text>,
    pub vector_metadata: Option<Value>,
}

impl Event {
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

    /// Whether there is anything for [`note_fields`](Self::note_fields).
    #[inline]
    pub(crate) fn has_notes(&self) -> bool {
        self.decoded().notes.as_ref().is_some_and(|notes| {
            notes.decode_error.is_some() || notes.raw.is_some() || notes.refusal.is_some()
        })
    }

    /// The event's own fields as they are written. A long repair of a frame is cut there.
    pub(crate) fn written_fields(&self) -> Object {
        let mut fields = self.data().fields();
        if let (Some(Value::Text(text)), Some(_)) = (fields.get("message"), self.raw())
            && text.len() > MAX_REPAIRED_BYTES
            && text.contains(char::REPLACEMENT_CHARACTER)
        {
            let start = &text[..text.floor_char_boundary(MAX_REPAIRED_BYTES)];
            fields.insert("message", format!("{start}…"));
        }
        fields
    }

    pub(crate) fn set_raw(&mut self, frame: Bytes) {
        self.notes_mut().raw = Some(frame);
    }

    pub(crate) fn set_vector_metadata(&mut self, metadata: Value) {
        self.notes_mut().vector_metadata = Some(metadata);
    }

    pub(super) fn notes_mut(&mut self) -> &mut Notes {
        self.decode_in_place();
        Arc::make_mut(self.notes.get_or_insert_default())
    }
}
