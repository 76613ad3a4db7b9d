use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use vrl::value::{ObjectMap, Value as VrlValue};

use super::{Clash, Input, rebuild};
use crate::{
    decoder::{BuildError, DecodeError, Events, transform::Transform},
    event::{Claims, Data, Event, Log, Metric, Names, Object, Spot, Text, Value},
    vrl::{
        convert::{FromVrl, events_of, is_unchanged},
        failure::Failure,
        program::{Outcome, Program},
    },
};

/// Options of the `remap` transform.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RemapOptions {
    /// The VRL program. `.` is the event; an array there is one event for each element, and
    /// `abort` drops the event.
    pub source: Option<String>,
    /// A file with the program, in place of `source`.
    pub file: Option<PathBuf>,
    /// The time zone of timestamps that state none, such as `Europe/Paris` or `UTC`. The default
    /// is `local`, the machine's.
    pub timezone: Option<String>,
}

/// The `remap` transform: a VRL program changes each event.
#[derive(Clone, Debug)]
pub struct Remap {
    program: Program,
}

impl Remap {
    /// Compiles the program. A relative `file` starts at `folder`.
    pub fn new(options: &RemapOptions, folder: &Path) -> Result<Self, BuildError> {
        let RemapOptions { source, file, timezone } = options;
        let program =
            Program::load(source.as_deref(), file.as_deref(), timezone.as_deref(), folder);
        Ok(Self { program: program? })
    }
}

impl Transform for Remap {
    fn apply(&self, event: &Event, output: &mut Events) -> Result<(), DecodeError> {
        let input = Input::new(&self.program, event)?;
        let Outcome::Ended { target, .. } = input.run(output)? else {
            return Ok(());
        };
        let own_metadata =
            self.program.metadata.after(target.metadata, event.vector_metadata(), output)?;
        for result in events_of(target.value) {
            let mut members = match result {
                VrlValue::Object(members) => members,
                other if event.as_log().is_some() => ObjectMap::from([("message".into(), other)]),
                _ => return Err(DecodeError::other(Failure::NoObject)),
            };
            let changed = input.take_metadata(&mut members);
            let data = input.data_of(members, changed, output)?;
            let metadata = event.metadata_hiding(changed, output.last());
            output.push_event(event.remade(data, metadata, own_metadata.clone()))?;
        }
        Ok(())
    }
}

impl Input<'_> {
    /// What the event has become, given the program's `result` and the metadata that it `changed`.
    fn data_of(
        &self,
        mut result: ObjectMap,
        changed: Claims,
        output: &mut Events,
    ) -> Result<(Data, Option<Names>), DecodeError> {
        // A producer's own `signal` makes no metric.
        let own_signal = || match &self.json {
            Some(json) => json.text("signal"),
            None => self.fields.get("signal").map(Value::to_text),
        };
        let is_new_metric =
            result.get("signal").and_then(VrlValue::as_bytes).is_some_and(|it| it == "metric")
                && (self.program.sets_signal || own_signal().is_none_or(|it| it != "metric"));
        let direct =
            self.json.as_ref().map(|it| it.take_direct(&mut result, output)).transpose()?;
        let mut fields = FromVrl(output).object(result, Some(&self.fields), 0)?;
        self.take_merged_metadata(&mut fields, changed);
        let (data, names) = match (self.event.data(), self.json.as_ref().zip(direct)) {
            (_, Some((json, direct))) => {
                let (log, names) = json.finish(direct, fields, output);
                (log.into(), names)
            }
            (Data::Metric(metric), _) => {
                return Ok((
                    rebuild::metric(Some(metric), fields).map_err(DecodeError::other)?.into(),
                    None,
                ));
            }
            (Data::Trace(trace), _) if !is_new_metric => {
                (rebuild::trace(trace, fields).into(), None)
            }
            _ => (Data::from(Log::from(fields)), None),
        };
        if !is_new_metric {
            return Ok((data, names));
        }
        let metric = rebuild::metric(None, data.fields()).map_err(DecodeError::other)?;
        Ok((
            Metric { timestamp: metric.timestamp.or(Some(self.event.timestamp())), ..metric }
                .into(),
            None,
        ))
    }

    /// Takes out of a program's result the metadata that it left alone, which each sink writes in
    /// its own way. Returns the names of the metadata that it changed or removed.
    fn take_metadata(&self, result: &mut ObjectMap) -> Claims {
        let (metadata, mut changed) = (self.event.metadata(), Claims::default());
        for (position, (name, original)) in self.fields.iter().enumerate() {
            let claim = metadata.layout.claim(name.as_bytes());
            if claim == Claims::default() {
                continue;
            }
            if !result.get(name).is_some_and(|value| is_unchanged(value, original)) {
                changed |= claim;
            } else if position >= self.own_len {
                result.remove(name);
            }
        }
        let is_named = |name: &Text| self.program.names.contains(name);
        for Clash { name, spot, .. } in &self.clashes {
            let (Spot::Beside(beside), claim) = (spot, metadata.layout.claim(name.as_bytes()))
            else {
                continue;
            };
            // A program that meant to clean the metadata may have met the producer's field instead.
            let is_withheld = !is_named(beside) && (is_named(name) || self.program.uses_whole);
            let is_left =
                |original| result.get(beside).is_some_and(|it| is_unchanged(it, original));
            if is_withheld || !self.fields.get(beside).is_none_or(is_left) {
                changed |= claim;
            }
            if is_withheld || !changed.includes(claim) {
                result.remove(beside);
            }
        }
        changed
    }

    /// Does the same for the metadata that went inside one of the producer's objects.
    fn take_merged_metadata(&self, result: &mut Object, changed: Claims) {
        for Clash { name, own, spot } in &self.clashes {
            let is_changed = changed.includes(self.event.metadata().layout.claim(name.as_bytes()));
            if let (Spot::Inside, false, Some(merged)) = (spot, is_changed, result.get_mut(name)) {
                *merged = own.clone();
            }
        }
    }
}
