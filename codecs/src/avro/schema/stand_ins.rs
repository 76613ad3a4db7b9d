//! Short, valid names that apache-avro sees in place of a schema's own.

use std::collections::HashMap;

const PREFIX: &str = "_0_";

/// The one field of a record that only wraps a union's branch. No field of a schema gets this name.
pub(super) const WRAPPED_BRANCH: &str = PREFIX;

#[derive(Default)]
pub(super) struct StandIns {
    originals: Vec<String>,
    members: HashMap<String, String>,
}

impl StandIns {
    /// A name for `original` that no other has.
    pub(super) fn unique(&mut self, original: &str) -> String {
        self.originals.push(original.into());
        format!("{PREFIX}{}", self.originals.len() - 1)
    }

    /// The name of a field or a symbol, which stays as it is if the specification allows it.
    pub(super) fn member(&mut self, original: &str) -> String {
        if is_identifier(original) && !original.starts_with(PREFIX) {
            return original.into();
        }
        if let Some(known) = self.members.get(original) {
            return known.clone();
        }
        let stand_in = self.unique(original);
        self.members.insert(original.into(), stand_in.clone());
        stand_in
    }

    /// What `name` stands for, or else `name` itself.
    pub(super) fn original<'n>(&'n self, name: &'n str) -> &'n str {
        let position = name.strip_prefix(PREFIX).and_then(|digits| digits.parse::<usize>().ok());
        position.and_then(|position| self.originals.get(position)).map_or(name, String::as_str)
    }
}

/// Whether Avro's specification allows `name` for a field, a symbol or a part of a type's name.
pub(in crate::avro) fn is_identifier(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}
