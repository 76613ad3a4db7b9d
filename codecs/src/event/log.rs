use std::{
    fmt,
    sync::{Arc, OnceLock},
};

use bytes::Bytes;

use super::{BorrowedLog, Members, Object, Text, Value, typed::TypedLog};

/// A log record: named fields.
///
/// A log that arrived as JSON or syslog stays that text. Its [`Object`] is built only when a field is
/// first asked for.
#[derive(Clone)]
pub struct Log(Form);

#[derive(Clone)]
enum Form {
    Json { text: Bytes, parsed: OnceLock<Object> },
    Borrowed(Arc<BorrowedLog>),
    Typed(Arc<dyn TypedLog>),
    Fields(Object),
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
            Form::Fields(fields) => fields,
            Form::Borrowed(log) => log.object(),
            Form::Typed(log) => log.fields(),
            Form::Json { text, parsed } => parsed.get_or_init(|| parse(text)),
        }
    }

    /// All the fields, to change them.
    pub fn fields_mut(&mut self) -> &mut Object {
        if !matches!(self.0, Form::Fields(_)) {
            self.0 = Form::Fields(self.fields().clone());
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
    pub(super) fn from_json(text: Bytes) -> Self {
        Self(Form::Json { text, parsed: OnceLock::new() })
    }

    #[inline]
    pub(super) fn json(&self) -> Option<&[u8]> {
        match &self.0 {
            Form::Json { text, .. } => Some(text),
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
            Form::Json { text, .. } => text.len(),
            Form::Borrowed(log) => log.footprint(),
            Form::Typed(log) => log.footprint(),
            Form::Fields(fields) => fields.footprint(),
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
