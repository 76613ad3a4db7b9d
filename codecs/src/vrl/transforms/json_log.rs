//! Shows a program a log that is still JSON text, and writes what the program makes of it as text.

use vrl::value::ObjectMap;

use crate::{
    decoder::{DecodeError, Events},
    event::{Log, Names, Object, Text},
    json::{Change, Scanned},
    vrl::{
        budget::Limit,
        convert::{FromVrl, ToVrl},
        program::Program,
    },
};

/// Up to this many members, it is quick to compare each pair of names.
const FEW_MEMBERS: usize = 64;

pub(super) struct JsonLog<'a> {
    scanned: Scanned<'a>,
    /// One for each member.
    ways: Vec<Way>,
}

/// How a member gets to the program and back.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Way {
    /// The program does not name it.
    Unseen,
    /// VRL holds its value exactly, so the original is not needed again.
    Direct,
    /// Through the fields of the input, which the result is compared with.
    Compared,
}

impl<'a> JsonLog<'a> {
    /// Also gives the compared fields, and any others that `is_needed` for the metadata.
    pub(super) fn new(
        log: &'a Log,
        program: &Program,
        is_needed: impl Fn(&str) -> bool,
    ) -> Option<(Self, Object)> {
        let scanned = Scanned::of(log)?;
        let (mut ways, mut fields) = (Vec::with_capacity(scanned.len()), Vec::new());
        let places = 0..scanned.len();
        for at in places.clone() {
            let name = scanned.name(at);
            let is_unique = || {
                places.len() <= FEW_MEMBERS
                    && places.clone().all(|other| other == at || scanned.name(other) != name)
            };
            let way = match program.sees(name) {
                false => Way::Unseen,
                true if scanned.is_simple(at) && !is_needed(name) && is_unique() => Way::Direct,
                true => Way::Compared,
            };
            if way == Way::Compared || is_needed(name) {
                fields.push(scanned.entry(at));
            }
            ways.push(way);
        }
        Some((Self { scanned, ways }, Object::from_entries(fields)))
    }

    pub(super) fn add_direct(
        &self,
        root: &mut ObjectMap,
        convert: &mut ToVrl,
    ) -> Result<(), Limit> {
        let mut direct = self.places(Way::Direct);
        direct.try_for_each(|at| convert.add(self.scanned.name(at), self.scanned.value(at), root))
    }

    /// Takes the direct members out of a program's `result`.
    pub(super) fn take_direct(
        &self,
        result: &mut ObjectMap,
        output: &mut Events,
    ) -> Result<Vec<Change>, DecodeError> {
        let mut changes = Vec::with_capacity(self.ways.len());
        for (at, way) in self.ways.iter().enumerate() {
            changes.push(match way {
                Way::Unseen => Change::None,
                Way::Direct if let Some(value) = result.remove(self.scanned.name(at)) => {
                    Change::Set(FromVrl(output).value(value, None, 1)?)
                }
                _ => Change::Remove,
            });
        }
        Ok(changes)
    }

    /// `fields` are the rest of the result: the compared ones in their order, and then new ones.
    pub(super) fn finish(
        &self,
        mut changes: Vec<Change>,
        fields: Object,
        output: &mut Events,
    ) -> (Log, Option<Names>) {
        let mut rest = fields.entries();
        for at in self.places(Way::Compared) {
            if let [(name, value), later @ ..] = rest
                && *name == self.scanned.name(at)
            {
                (changes[at], rest) = (Change::Set(value.clone()), later);
            }
        }
        self.scanned.changed(changes, rest, output)
    }

    pub(super) fn text(&self, name: &str) -> Option<Text> {
        let at = (0..self.ways.len()).rfind(|at| self.scanned.name(*at) == name)?;
        Some(self.scanned.value(at).to_text())
    }

    fn places(&self, way: Way) -> impl Iterator<Item = usize> {
        (0..self.ways.len()).filter(move |at| self.ways[*at] == way)
    }
}
