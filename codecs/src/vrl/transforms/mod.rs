//! The `remap` and `filter` transforms.

mod filter;
mod rebuild;
mod remap;

pub use filter::{Condition, Filter, FilterOptions};
pub use remap::{Remap, RemapOptions};

use super::{
    budget::Limit,
    convert::ToVrl,
    failure::Failure,
    program::{Outcome, Program},
};
use crate::{
    decoder::{DecodeError, Events},
    event::{Claims, Event, Object, Spot, Text, Value, free_name},
};

/// What a program gets as `.`: the fields that the `json` encoding writes, but for `raw_base64`.
struct Input<'a> {
    program: &'a Program,
    event: &'a Event,
    fields: Object,
    /// The fields from this position on are the message's metadata.
    own_len: usize,
    /// For a log that is JSON text, the only names that the program uses. No other is in `fields`.
    names: Option<&'a [Text]>,
    clashes: Vec<Clash>,
}

/// A place that the user asked for, and that the producer has taken.
struct Clash {
    name: Text,
    /// The producer's value, without any metadata that went inside it.
    own: Value,
    spot: Spot,
}

impl<'a> Input<'a> {
    fn new(program: &'a Program, event: &'a Event) -> Result<Self, DecodeError> {
        let layout = &event.metadata().layout;
        let names = (!program.uses_whole && event.as_json().is_some()).then_some(&*program.names);
        let mut fields = match event.as_log() {
            Some(log) if log.is_oversized() => return Err(too_large(Limit::Memory)),
            Some(log) => log.exact_fields(names),
            None => event.data().fields(),
        };
        if let Some(error) = event.decode_error() {
            fields.insert(free_name("decode_error", &fields), error.to_string());
        }
        let is_metadata = |name: &Text| {
            name.starts_with('_') || layout.claim(name.as_bytes()) != Claims::default()
        };
        if names.is_some_and(|names| !names.iter().any(is_metadata)) {
            return Ok(Self {
                program,
                event,
                own_len: fields.len(),
                fields,
                names,
                clashes: Vec::new(),
            });
        }
        if names.is_some() {
            let mut contested = event.contested_fields().into_entries();
            contested.retain(|(name, _)| fields.get(name).is_none());
            fields.extend(contested);
        }
        let clashes = layout.contested(&fields).into_iter().map(|(root, spot)| {
            let own = fields.get(&root.name).cloned().unwrap_or_default();
            Clash { name: root.name.clone(), own, spot }
        });
        let (clashes, mut own_len) = (clashes.collect(), fields.len());
        event.add_metadata_to(&mut fields);
        if let Some(names) = names {
            let mut entries = fields.into_entries();
            own_len = entries[..own_len].iter().filter(|(name, _)| names.contains(name)).count();
            entries.retain(|(name, _)| names.contains(name));
            fields = Object::from_unique(entries);
        }
        Ok(Self { program, event, fields, own_len, names, clashes })
    }

    fn run(&self, output: &mut Events) -> Result<Outcome, DecodeError> {
        let Self { program, event, .. } = self;
        let mut convert = ToVrl::default();
        let value = convert.object(&self.fields).map_err(too_large)?;
        let frame =
            program.metadata.reads_frame().then(|| event.frame_for_program().cloned()).flatten();
        let input_bytes = event.footprint()
            + event.metadata().footprint()
            + frame.as_ref().map_or(0, |frame| frame.len());
        let metadata = program.metadata.before(event.metadata(), frame, Some(event), &mut convert);
        program.run(
            (value.into(), metadata.map_err(too_large)?),
            event.as_metric().is_some(),
            input_bytes,
            &mut output.time_budget,
        )
    }
}

fn too_large(limit: Limit) -> DecodeError {
    DecodeError::other(Failure::Input(limit))
}
