use super::{Object, Text, Value};

/// Builds an object whose names are literals that differ, or gives its fields to another target.
pub(crate) struct Fields<T = Vec<(Text, Value)>>(pub T);

/// What takes the fields. One that only writes them out need not clone their values.
pub(crate) trait FieldTarget {
    fn put(&mut self, name: &'static str, value: Value);

    #[inline(always)]
    fn put_text(&mut self, name: &'static str, text: &Text) {
        self.put(name, text.clone().into());
    }

    #[inline(always)]
    fn put_object(&mut self, name: &'static str, object: &Object) {
        self.put(name, object.clone().into());
    }
}

impl FieldTarget for Vec<(Text, Value)> {
    #[inline(always)]
    fn put(&mut self, name: &'static str, value: Value) {
        self.push((Text::from_static(name), value));
    }
}

impl Fields {
    #[inline]
    pub(crate) fn with_capacity(capacity: usize) -> Self {
        Self(Vec::with_capacity(capacity))
    }

    #[inline]
    pub(crate) fn finish(self) -> Object {
        Object::from_unique(self.0)
    }
}

impl<T: FieldTarget> Fields<T> {
    #[inline(always)]
    pub(crate) fn put(&mut self, name: &'static str, value: impl Into<Value>) {
        self.0.put(name, value.into());
    }

    /// Leaves out text that is empty.
    #[inline(always)]
    pub(crate) fn put_set_text(&mut self, name: &'static str, text: &Text) {
        if !text.is_empty() {
            self.0.put_text(name, text);
        }
    }

    #[inline(always)]
    pub(crate) fn put_some(&mut self, name: &'static str, value: Option<impl Into<Value>>) {
        if let Some(value) = value {
            self.put(name, value);
        }
    }

    /// Leaves out a value that is empty or the integer 0, which is how formats say "not set".
    #[inline(always)]
    pub(crate) fn put_set(&mut self, name: &'static str, value: impl Into<Value>) {
        match value.into() {
            Value::Null | Value::Int(0) => {}
            Value::Text(text) if text.is_empty() => {}
            Value::Array(elements) if elements.is_empty() => {}
            Value::Object(object) if object.is_empty() => {}
            value => self.put(name, value),
        }
    }
}

/// An array of what `convert` makes of each item.
pub(crate) fn array<'a, T, V: Into<Value>>(items: &'a [T], convert: impl Fn(&'a T) -> V) -> Value {
    Value::Array(items.iter().map(|item| convert(item).into()).collect())
}

/// An object with these names and values.
pub(crate) fn object<const N: usize>(entries: [(&'static str, Value); N]) -> Object {
    Object::from_unique(entries.map(|(name, value)| (Text::from_static(name), value)).into())
}

/// `name`, with underscores in front until `fields` does not have it.
pub(crate) fn free_name(name: impl Into<Text>, fields: &Object) -> Text {
    let mut name = name.into();
    while fields.get(&name).is_some() {
        name = format!("_{name}").into();
    }
    name
}
