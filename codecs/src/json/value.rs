//! The methods of values and objects that give JSON. They are here so that `event` needs no format.

use std::fmt;

use super::write::{write_object, write_value};
use crate::event::{Object, Text, Value};

impl Value {
    /// Text as it is, and anything else as JSON, with no quotes around it.
    pub fn to_text(&self) -> Text {
        match self {
            Self::Text(text) => text.clone(),
            other => other.to_string().trim_matches('"').into(),
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut out = Vec::new();
        write_value(self, &mut out);
        f.pad(&String::from_utf8_lossy(&out))
    }
}

impl Object {
    /// Prepares the object to be a part of many events: it is written as JSON once, here, and
    /// it no longer counts in their footprints.
    pub fn into_shared(self) -> Self {
        let mut out = Vec::with_capacity(128);
        write_object(&self, &mut out);
        self.with_shared_json(out.into())
    }
}
