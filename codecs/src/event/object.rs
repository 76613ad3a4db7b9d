use std::{collections::HashMap, fmt, mem, sync::Arc};

use super::{FieldPath, Text, Value};

/// Up to this many names, comparing each pair is quicker than hashing them.
const FEW_ENTRIES: usize = 24;

/// Named values in the order that the producer gave them. Clones share until one is changed.
///
/// Look-ups are linear, which is the quickest for the tens of fields that events have. Build a
/// large object with [`from_entries`](Self::from_entries), not by inserting.
#[derive(Clone, Default)]
pub struct Object(Option<Arc<Inner>>);

#[derive(Clone, Default)]
struct Inner {
    entries: Vec<(Text, Value)>,
    json: Option<Box<[u8]>>,
}

impl Object {
    /// An empty object, with no allocation.
    pub const fn new() -> Self {
        Self(None)
    }

    /// Takes entries whose names may repeat. As in JSON, the last value of a name wins.
    pub fn from_entries(entries: Vec<(Text, Value)>) -> Self {
        let repeats = |(index, (name, _)): (usize, &(Text, Value))| {
            entries[..index].iter().any(|(earlier, _)| earlier == name)
        };
        if entries.len() <= FEW_ENTRIES && !entries.iter().enumerate().any(repeats) {
            return Self::from_unique(entries);
        }
        let mut positions = HashMap::with_capacity(entries.len());
        let mut unique = Vec::with_capacity(entries.len());
        for (name, value) in entries {
            let position = *positions.entry(name.clone()).or_insert(unique.len());
            match unique.get_mut(position) {
                Some(entry) => *entry = (name, value),
                None => unique.push((name, value)),
            }
        }
        Self::from_unique(unique)
    }

    /// Takes entries whose names the caller knows to differ.
    #[inline]
    pub fn from_unique(entries: Vec<(Text, Value)>) -> Self {
        Self((!entries.is_empty()).then(|| Arc::new(Inner { entries, json: None })))
    }

    /// The entries, in order.
    #[inline]
    pub fn entries(&self) -> &[(Text, Value)] {
        self.0.as_ref().map_or(&[], |inner| &inner.entries)
    }

    /// The names and values, in order.
    pub fn iter(&self) -> impl Iterator<Item = (&Text, &Value)> {
        self.entries().iter().map(|(name, value)| (name, value))
    }

    /// The number of entries.
    pub fn len(&self) -> usize {
        self.entries().len()
    }

    /// Whether there are no entries.
    pub fn is_empty(&self) -> bool {
        self.entries().is_empty()
    }

    /// The value with this name.
    pub fn get(&self, name: &str) -> Option<&Value> {
        Some(&self.entries()[self.position(name)?].1)
    }

    /// The value with this name, to change it.
    pub fn get_mut(&mut self, name: &str) -> Option<&mut Value> {
        let position = self.position(name)?;
        Some(&mut self.entries_mut()[position].1)
    }

    /// The value at `path`. The end of the path may also be one name with dots in it, so
    /// `resources.service.name` finds `service.name` in `resources`.
    pub fn get_path(&self, path: &FieldPath) -> Option<&Value> {
        self.descend(path.segments())
    }

    /// Sets a value, and returns the one that it replaces.
    pub fn insert(&mut self, name: impl Into<Text>, value: impl Into<Value>) -> Option<Value> {
        let (name, value) = (name.into(), value.into());
        if let Some(present) = self.get_mut(&name) {
            return Some(mem::replace(present, value));
        }
        self.entries_mut().push((name, value));
        None
    }

    /// Takes a value out.
    pub fn remove(&mut self, name: &str) -> Option<Value> {
        let position = self.position(name)?;
        Some(self.entries_mut().remove(position).1)
    }

    /// The entries, in order.
    pub fn into_entries(self) -> Vec<(Text, Value)> {
        self.0.map(|inner| Arc::unwrap_or_clone(inner).entries).unwrap_or_default()
    }

    /// About how many bytes of memory the object keeps alive. A shared one counts as none.
    pub fn footprint(&self) -> usize {
        match self.0.as_deref() {
            Some(Inner { entries, json: None }) => {
                let values: usize = entries.iter().map(|(_, value)| value.footprint()).sum();
                size_of::<Inner>() + entries.capacity() * size_of::<(Text, Value)>() + values
            }
            _ => 0,
        }
    }

    /// Keeps the object's `json` with it, until it is changed.
    pub(crate) fn with_shared_json(self, json: Box<[u8]>) -> Self {
        Self(self.0.map(|mut inner| {
            Arc::make_mut(&mut inner).json = Some(json);
            inner
        }))
    }

    /// The JSON that [`into_shared`](Self::into_shared) wrote.
    #[inline]
    pub(crate) fn shared_json(&self) -> Option<&[u8]> {
        self.0.as_ref()?.json.as_deref()
    }

    fn descend(&self, segments: &[Text]) -> Option<&Value> {
        let (first, rest) = segments.split_first()?;
        if rest.is_empty() {
            return self.get(first);
        }
        let nested = self.get(first).and_then(|value| value.as_object()?.descend(rest));
        nested.or_else(|| self.get(&segments.join(".")))
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.entries().iter().position(|(present, _)| present == name)
    }

    fn entries_mut(&mut self) -> &mut Vec<(Text, Value)> {
        let inner = Arc::make_mut(self.0.get_or_insert_default());
        inner.json = None;
        &mut inner.entries
    }
}

/// Objects are equal when they have the same entries, in any order.
impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        let shared = matches!((&self.0, &other.0), (Some(a), Some(b)) if Arc::ptr_eq(a, b));
        let by_name = |object| Self::iter(object).collect::<HashMap<_, _>>();
        let names_line_up = || self.iter().zip(other.iter()).all(|(a, b)| a.0 == b.0);
        if shared || self.len() != other.len() {
            shared
        } else if names_line_up() {
            self.entries() == other.entries()
        } else {
            by_name(self) == by_name(other)
        }
    }
}

impl<N: Into<Text>, V: Into<Value>> FromIterator<(N, V)> for Object {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(entries: I) -> Self {
        let entries = entries.into_iter().map(|(name, value)| (name.into(), value.into()));
        Self::from_entries(entries.collect())
    }
}

impl<N: Into<Text>, V: Into<Value>> Extend<(N, V)> for Object {
    fn extend<I: IntoIterator<Item = (N, V)>>(&mut self, entries: I) {
        for (name, value) in entries {
            self.insert(name, value);
        }
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}
