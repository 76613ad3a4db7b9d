use std::{
    fmt,
    sync::{Arc, OnceLock},
};

use bytes::Bytes;

use super::{
    BorrowedLog, Members, Object, Text, Value, decode_error::DecodeError, typed::TypedLog,
};

/// A log record: named fields.
///
/// A log that arrived as JSON or syslog stays that text. Its [`Object`] is built only when a field is
/// first asked for, and is then kept with the log. [`to_fields`](Self::to_fields) and
/// [`Event::field`](super::Event::field) keep nothing.
#[derive(Clone)]
pub struct Log(Form);

#[derive(Clone)]
enum Form {
    Json {
        text: Bytes,
        parsed: OnceLock<Object>,
    },
    /// JSON text whose tree would take too much memory. Its fields are that text as `message`.
    Oversized {
        text: Bytes,
        fields: Object,
    },
    Borrowed(Arc<BorrowedLog>),
    Typed(Arc<dyn TypedLog>),
    Fields(Object),
    /// Input that could not be decoded, as `message`.
    Undecodable {
        fields: Object,
        cause: Arc<DecodeError>,
    },
}

impl Log {
    /// A log whose one field is `message`.
    #[inline]
    pub fn from_message(message: impl Into<Value>) -> Self {
        Object::from_unique(vec![(Text::from_static("message"), message.into())]).into()
    }

    /// An object is the log's fields, and any other value is its `message`.
    #[inline]
    pub(crate) fn from_value(value: Value) -> Self {
        match value {
            Value::Object(fields) => fields.into(),
            other => Self::from_message(other),
        }
    }

    /// All the fields.
    #[inline]
    pub fn fields(&self) -> &Object {
        match &self.0 {
            Form::Fields(fields)
            | Form::Oversized { fields, .. }
            | Form::Undecodable { fields, .. } => fields,
            Form::Borrowed(log) => log.object(),
            Form::Typed(log) => log.fields(),
            Form::Json { text, parsed } => parsed.get_or_init(|| parse(text)),
        }
    }

    /// All the fields, for one use. If they have to be built, the log does not keep them.
    pub fn to_fields(&self) -> Object {
        match &self.0 {
            Form::Fields(fields)
            | Form::Oversized { fields, .. }
            | Form::Undecodable { fields, .. } => fields.clone(),
            Form::Borrowed(log) => log.to_object(),
            Form::Typed(_) => self.fields().clone(),
            Form::Json { text, parsed } => parsed.get().cloned().unwrap_or_else(|| parse(text)),
        }
    }

    /// Whether this is JSON with too many values to parse within the limits on memory.
    ///
    /// The `json` encoding still writes it exactly, and [`Event::field`](super::Event::field)
    /// reads any one field. For the methods of `Log`, its only field is `message`, the JSON text.
    #[inline]
    pub fn is_oversized(&self) -> bool {
        matches!(self.0, Form::Oversized { .. })
    }

    /// All the fields, to change them.
    pub fn fields_mut(&mut self) -> &mut Object {
        if !matches!(self.0, Form::Fields(_)) {
            self.0 = Form::Fields(self.to_fields());
        }
        match &mut self.0 {
            Form::Fields(fields) => fields,
            _ => unreachable!("the form was just changed"),
        }
    }

    /// The field with this name.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.fields().get(name)
    }

    /// Sets a field, and returns the value that it replaces.
    pub fn insert(&mut self, name: impl Into<Text>, value: impl Into<Value>) -> Option<Value> {
        self.fields_mut().insert(name, value)
    }

    /// Takes a field out.
    pub fn remove(&mut self, name: &str) -> Option<Value> {
        self.fields_mut().remove(name)
    }

    /// The names and values, in the producer's order.
    pub fn iter(&self) -> impl Iterator<Item = (&Text, &Value)> {
        self.fields().iter()
    }

    #[inline]
    pub(crate) fn from_json(text: Bytes) -> Self {
        Self(Form::Json { text, parsed: OnceLock::new() })
    }

    pub(super) fn undecodable(input: Text, cause: Arc<DecodeError>) -> Self {
        Self(Form::Undecodable { fields: Self::from_message(input).to_fields(), cause })
    }

    pub(crate) fn decode_error(&self) -> Option<&DecodeError> {
        if let Form::Undecodable { cause, .. } = &self.0 { Some(cause) } else { None }
    }

    #[cold]
    pub(crate) fn from_oversized_json(text: Bytes) -> Self {
        let fields = Self::from_message(Text::repair(text.clone()).0).to_fields();
        Self(Form::Oversized { text, fields })
    }

    #[inline]
    pub(crate) fn json(&self) -> Option<&[u8]> {
        self.json_bytes().map(|text| &text[..])
    }

    #[inline]
    pub(crate) fn json_bytes(&self) -> Option<&Bytes> {
        match &self.0 {
            Form::Json { text, .. } | Form::Oversized { text, .. } => Some(text),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn from_borrowed(log: BorrowedLog) -> Self {
        Self(Form::Borrowed(Arc::new(log)))
    }

    #[inline]
    pub(crate) fn borrowed(&self) -> Option<&Members<'_>> {
        match &self.0 {
            Form::Borrowed(log) => Some(log.members()),
            _ => None,
        }
    }

    pub(super) fn from_typed(log: Arc<dyn TypedLog>) -> Self {
        Self(Form::Typed(log))
    }

    pub(super) fn typed(&self) -> Option<&dyn TypedLog> {
        match &self.0 {
            Form::Typed(log) => Some(&**log),
            _ => None,
        }
    }

    #[inline]
    pub(super) fn footprint(&self) -> usize {
        match &self.0 {
            Form::Json { text, .. } | Form::Oversized { text, .. } => text.len(),
            Form::Borrowed(log) => log.footprint(),
            Form::Typed(log) => log.footprint(),
            Form::Fields(fields) | Form::Undecodable { fields, .. } => fields.footprint(),
        }
    }
}

fn parse(text: &[u8]) -> Object {
    match serde_json::from_slice(text) {
        Ok(Value::Object(fields)) => fields,
        _ => unreachable!("the decoder accepts only objects that serde_json does"),
    }
}

impl From<Object> for Log {
    #[inline]
    fn from(fields: Object) -> Self {
        Self(Form::Fields(fields))
    }
}

impl Default for Log {
    fn default() -> Self {
        Object::new().into()
    }
}

impl PartialEq for Log {
    fn eq(&self, other: &Self) -> bool {
        self.fields() == other.fields()
    }
}

impl fmt::Debug for Log {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fields().fmt(f)
    }
}
