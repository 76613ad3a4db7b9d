//! The table of producers, arranged so that a log's names are looked up quickly.

use std::sync::LazyLock;

use super::{PRODUCERS, Role};
use crate::event::{FieldPath, LogPart, Text};

/// The number of a top-level name that the table mentions.
pub(crate) type NameId = u8;

/// A field that may give a part of a log's meaning.
pub(crate) struct Candidate {
    pub name: Text,
    /// The member of that field, for a path in the table.
    pub member: Option<Text>,
    pub(crate) id: NameId,
    pub(crate) role: Role,
    pub(crate) marks: Vec<NameId>,
}

/// Where a log's time may be, as far as its top-level names tell. Most logs have one name for it,
/// and the `json` encoding then need not look at their other fields.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum TimePlace {
    #[default]
    Nowhere,
    /// The offset of the value in JSON text, or the position of the field in an object.
    Only(u32),
    Unsure,
}

struct Index {
    /// By a digest of the name that rules out most other names at once.
    names: [Vec<Name>; 256],
    name_count: usize,
    /// By part, in the table's order.
    candidates: [Vec<Candidate>; LogPart::ALL.len()],
}

struct Name {
    text: Text,
    id: NameId,
    is_plainly_a_time: Option<bool>,
}

static INDEX: LazyLock<Index> = LazyLock::new(|| {
    let mut index =
        Index { names: [const { Vec::new() }; 256], name_count: 0, candidates: Default::default() };
    for producer in PRODUCERS {
        for &(role, path) in producer.fields {
            let path: FieldPath = path.parse().expect("the table has only paths");
            index.add(role, &path.segments().join("."), None, producer.marks);
            if let [name, member] = path.segments() {
                index.add(role, name, Some(member.clone()), producer.marks);
            }
        }
    }
    index
});

#[inline]
pub(crate) fn id_of(name: &str) -> Option<NameId> {
    find(name.as_bytes()).map(|name| name.id)
}

#[inline]
pub(crate) fn candidates(part: LogPart) -> &'static [Candidate] {
    &INDEX.candidates[part as usize]
}

/// `None` if no time is found under this name. True if its value is read as one in any log.
#[inline]
fn is_plainly_a_time(name: &[u8]) -> Option<bool> {
    find(name)?.is_plainly_a_time
}

/// The top-level names under which a time may be found.
pub(crate) fn time_names() -> impl Iterator<Item = &'static str> {
    let names = INDEX.names.iter().flatten();
    names.filter(|name| name.is_plainly_a_time.is_some()).map(|name| name.text.as_str())
}

impl TimePlace {
    #[inline]
    pub(crate) fn note(&mut self, name: &[u8], place: usize) {
        *self = match (is_plainly_a_time(name), *self, place.try_into()) {
            (None, ..) => return,
            (Some(true), Self::Nowhere, Ok(place)) => Self::Only(place),
            _ => Self::Unsure,
        }
    }
}

impl Index {
    fn add(&mut self, role: Role, name: &str, member: Option<Text>, marks: &[&str]) {
        let marks: Vec<_> = marks.iter().map(|mark| self.name(mark).id).collect();
        let id = self.name(name).id;
        let covers = |earlier: &Candidate| {
            (earlier.id, earlier.role, &earlier.member) == (id, role, &member)
                && earlier.marks.is_empty()
        };
        if self.candidates[role.part() as usize].iter().any(covers) {
            return;
        }
        if role.part() == LogPart::Timestamp {
            let is_plain = role == Role::Time && member.is_none() && marks.is_empty();
            *self.name(name).is_plainly_a_time.get_or_insert(true) &= is_plain;
        }
        let candidate = Candidate { name: name.into(), member, id, role, marks };
        self.candidates[role.part() as usize].push(candidate);
    }

    fn name(&mut self, text: &str) -> &mut Name {
        let bucket = &mut self.names[digest(text.as_bytes())];
        let position = bucket.iter().position(|name| name.text == text).unwrap_or_else(|| {
            let id = self.name_count.try_into().expect("a `NameId` can count the table's names");
            self.name_count += 1;
            bucket.push(Name { text: text.into(), id, is_plainly_a_time: None });
            bucket.len() - 1
        });
        &mut bucket[position]
    }
}

#[inline]
fn find(name: &[u8]) -> Option<&'static Name> {
    INDEX.names[digest(name)].iter().find(|known| known.text.as_bytes() == name)
}

#[inline]
fn digest(name: &[u8]) -> usize {
    (name.len() * 37 + name.first().copied().map_or(0, usize::from)) % 256
}
