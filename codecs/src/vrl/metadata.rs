//! `%`, the metadata that a program sees: `%amqp`, `%log`, and what earlier programs or Vector put there.

use bytes::Bytes;
use vrl::{
    compiler::ProgramInfo,
    path::{OwnedSegment, PathPrefix},
    value::{ObjectMap, Value as VrlValue},
};

use super::{
    budget::Limit,
    convert::{FromVrl, ToVrl, scalar},
};
use crate::{
    decoder::{DecodeError, Events},
    event::{Event, LogPart, Metadata, Value},
};

const AMQP: &str = "amqp";
const LOG: &str = "log";
const FRAME: &str = "frame";

/// `routing` is Vector's name for the routing key.
const AMQP_FIELDS: [&str; 9] = [
    "exchange",
    FRAME,
    "headers",
    "offset",
    "properties",
    "redelivered",
    "routing",
    "routing_key",
    "timestamp",
];

/// The parts of `%` that a program names. No other part is built for it.
#[derive(Clone, Debug)]
pub(super) struct MetadataUse {
    amqp_fields: Vec<&'static str>,
    log_parts: Vec<LogPart>,
    /// Whether it reads or sets anything outside `%amqp` and `%log`.
    uses_own: bool,
}

impl MetadataUse {
    pub(super) fn of(program: &ProgramInfo) -> Result<Self, String> {
        let paths = program.target_queries.iter().chain(&program.target_assignments);
        let paths: Vec<_> = paths
            .filter(|path| path.prefix == PathPrefix::Metadata)
            .map(|path| &path.path.segments)
            .collect();
        let is = |segment: &OwnedSegment, name| matches!(segment, OwnedSegment::Field(field) if field.as_str() == name);
        let is_named = |names: [&'static str; 2]| {
            paths.iter().any(|path| path.iter().zip(names).all(|(it, name)| is(it, name)))
        };
        let is_ours = |first: &OwnedSegment| is(first, AMQP) || is(first, LOG);
        let is_part = |name| LogPart::ALL.iter().any(|part| is(name, part.name()));
        if paths
            .iter()
            .any(|path| matches!(&path[..], [log, name, ..] if is(log, LOG) && !is_part(name)))
        {
            return Err(format!(
                "`%log` has only `{}`",
                LogPart::ALL.map(LogPart::name).join("`, `")
            ));
        }
        Ok(Self {
            amqp_fields: AMQP_FIELDS.into_iter().filter(|name| is_named([AMQP, name])).collect(),
            log_parts: LogPart::ALL
                .into_iter()
                .filter(|part| is_named([LOG, part.name()]))
                .collect(),
            uses_own: paths.iter().any(|path| !path.first().is_some_and(is_ours)),
        })
    }

    pub(super) fn reads_frame(&self) -> bool {
        self.amqp_fields.contains(&FRAME)
    }

    /// `%` at the start of a run. A codec has no `event` yet.
    pub(super) fn before(
        &self,
        message: &Metadata,
        frame: Option<Bytes>,
        event: Option<&Event>,
        convert: &mut ToVrl,
    ) -> Result<VrlValue, Limit> {
        let mut root = match event.and_then(Event::vector_metadata).and_then(Value::as_object) {
            Some(own) if self.uses_own => convert.object(own)?,
            _ => ObjectMap::new(),
        };
        let mut amqp = ObjectMap::new();
        for &name in &self.amqp_fields {
            let value = match name {
                "exchange" => VrlValue::Bytes(message.exchange.0.clone()),
                FRAME => frame.clone().map_or(VrlValue::Null, VrlValue::Bytes),
                "headers" => convert.object(&message.headers)?.into(),
                "offset" => scalar(&message.offset.into()),
                "properties" => convert.object(&message.properties)?.into(),
                "redelivered" => message.redelivered.into(),
                "timestamp" => scalar(&message.timestamp.into()),
                _ => VrlValue::Bytes(message.routing_key.0.clone()),
            };
            amqp.insert(name.into(), value);
        }
        if !amqp.is_empty() {
            root.insert(AMQP.into(), amqp.into());
        }
        if let Some(meaning) = event.filter(|_| !self.log_parts.is_empty()).and_then(Event::meaning)
        {
            let value = |part: &LogPart| {
                Ok((part.name().into(), convert.value(&meaning.part(*part).unwrap_or_default())?))
            };
            root.insert(
                LOG.into(),
                self.log_parts.iter().map(value).collect::<Result<ObjectMap, _>>()?.into(),
            );
        }
        Ok(root.into())
    }

    /// The event's part of `%` after a run. A change to `%amqp` or `%log` ends with the run.
    pub(super) fn after(
        &self,
        result: VrlValue,
        own: Option<&Value>,
        events: &mut Events,
    ) -> Result<Option<Value>, DecodeError> {
        if !self.uses_own {
            return Ok(own.cloned());
        }
        let mut root = result.into_object().unwrap_or_default();
        root.remove(AMQP);
        root.remove(LOG);
        let object = FromVrl(events).object(root, own.and_then(Value::as_object), 0)?;
        Ok((!object.is_empty()).then(|| object.into()))
    }
}
