//! Shows a program a log that is still JSON text, and writes what the program makes of it as text.

use std::mem;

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
    /// VRL holds its value exactly, so it is not turned into a field.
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
        let mut ways = Vec::with_capacity(scanned.len());
        for at in 0..scanned.len() {
            let name = scanned.name(at);
            let way = match program.sees(name) {
                false => Way::Unseen,
                true if scanned.len() > FEW_MEMBERS => Way::Compared,
                // A repeated name is compared, in each of its places.
                true if let Some(twin) = (0..at).find(|earlier| scanned.name(*earlier) == name) => {
                    ways[twin] = Way::Compared;
                    Way::Compared
                }
                true if scanned.is_simple(at) && !is_needed(name) => Way::Direct,
                true => Way::Compared,
            };
            ways.push(way);
        }
        let is_field = |at: &usize| ways[*at] == Way::Compared || is_needed(scanned.name(*at));
        let fields = (0..ways.len()).filter(is_field).map(|at| scanned.entry(at)).collect();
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

    /// Takes the direct members out of a program's `result`. Plain text that is unchanged is copied.
    pub(super) fn take_direct(
        &self,
        result: &mut ObjectMap,
        output: &mut Events,
    ) -> Result<Vec<Change>, DecodeError> {
        let if_missing =
            |way: &Way| if *way == Way::Unseen { Change::None } else { Change::Remove };
        let mut changes = Vec::from_iter(self.ways.iter().map(if_missing));
        // Taking the tree apart is quicker than removing its members one by one.
        for (name, value) in mem::take(result) {
            let Some(at) = self.places(Way::Direct).find(|at| self.scanned.name(*at) == &*name)
            else {
                result.insert(name, value);
                continue;
            };
            changes[at] = match value.as_bytes() {
                Some(text) if self.scanned.plain_text(at) == Some(text) => Change::None,
                _ => Change::Set(FromVrl(output).value(value, None, 1)?),
            };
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
