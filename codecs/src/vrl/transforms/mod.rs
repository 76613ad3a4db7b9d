//! The `remap` and `filter` transforms.

mod filter;
mod json_log;
mod rebuild;
mod remap;

pub use filter::{Condition, Filter, FilterOptions};
use json_log::JsonLog;
pub use remap::{Remap, RemapOptions};

use super::{
    budget::Limit,
    convert::ToVrl,
    failure::Failure,
    program::{Outcome, Program},
};
use crate::{
    decoder::{DecodeError, Events},
    event::{Claims, Event, Log, Object, Spot, Text, Value, free_name},
};

/// What a program gets as `.`: the fields that the `json` encoding writes, but for `raw_base64`.
struct Input<'a> {
    program: &'a Program,
    event: &'a Event,
    fields: Object,
    /// The fields from this position on are the message's metadata.
    own_len: usize,
    /// For a log that is JSON text, the members that are not in `fields`.
    json: Option<JsonLog<'a>>,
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
        if event.as_log().is_some_and(Log::is_oversized) {
            return Err(too_large(Limit::Memory));
        }
        let is_metadata = |name: &str| {
            name.starts_with('_') || layout.claim(name.as_bytes()) != Claims::default()
        };
        let sees_metadata = program.uses_whole || program.names.iter().any(|it| is_metadata(it));
        let is_needed = |name: &str| sees_metadata && is_metadata(name);
        let (json, fields) =
            event.as_log().and_then(|log| JsonLog::new(log, program, is_needed)).unzip();
        let mut fields = fields.unwrap_or_else(|| event.data().fields());
        if let Some(error) = event.decode_error() {
            fields.insert(free_name("decode_error", &fields), error.to_string());
        }
        if json.is_some() && !sees_metadata {
            let (own_len, clashes) = (fields.len(), Vec::new());
            return Ok(Self { program, event, fields, own_len, json, clashes });
        }
        let clashes = layout.contested(&fields).into_iter().map(|(root, spot)| {
            let own = fields.get(&root.name).cloned().unwrap_or_default();
            Clash { name: root.name.clone(), own, spot }
        });
        let (clashes, mut own_len) = (clashes.collect(), fields.len());
        event.add_metadata_to(&mut fields);
        if json.is_some() && !program.uses_whole {
            let mut entries = fields.into_entries();
            own_len = entries[..own_len].iter().filter(|(name, _)| program.sees(name)).count();
            entries.retain(|(name, _)| program.sees(name));
            fields = Object::from_unique(entries);
        }
        Ok(Self { program, event, fields, own_len, json, clashes })
    }

    fn run(&self, output: &mut Events) -> Result<Outcome, DecodeError> {
        let Self { program, event, .. } = self;
        let mut convert = ToVrl::default();
        let mut value = convert.object(&self.fields).map_err(too_large)?;
        if let Some(json) = &self.json {
            json.add_direct(&mut value, &mut convert).map_err(too_large)?;
        }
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
