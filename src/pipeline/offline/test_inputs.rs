//! Makes the messages and events that a test puts in.

use std::{collections::BTreeMap, fs, path::Path, sync::Arc};

use amqp_source_codecs::{
    Layout,
    decoding::{DecodeError, Decoder, Events},
    event::{Event, FieldPath, Log, Metadata, Object, Text, Timestamp, Value},
    native::NativeJsonDecoder,
    transform::Transform,
    vrl::{Remap, RemapOptions},
};
use bytes::Bytes;

use crate::config::{
    ConfigError,
    test::{InputKind, TestInput},
};

impl TestInput {
    /// The body and metadata of an input at a source. A relative `file` starts at `folder`.
    pub(super) fn message(&self, folder: &Path) -> Result<(Bytes, Metadata), ConfigError> {
        if self.kind != InputKind::Raw {
            return Err(ConfigError::new(
                "type",
                "a source takes a message; use `raw`, or insert this at a transform",
            ));
        }
        self.allow_only(&[
            "value",
            "file",
            "exchange",
            "routing_key",
            "content_type",
            "content_encoding",
            "headers",
        ])?;
        let labels =
            [("content_type", &self.content_type), ("content_encoding", &self.content_encoding)];
        let metadata = Metadata {
            exchange: self.exchange.as_deref().unwrap_or_default().into(),
            routing_key: self.routing_key.as_deref().unwrap_or_default().into(),
            headers: self.headers.clone().into_iter().flatten().collect(),
            properties: labels
                .into_iter()
                .filter_map(|(name, it)| Some((name, it.as_deref()?)))
                .collect(),
            ..Metadata::default()
        };
        Ok((self.body(folder)?, metadata))
    }

    /// The events of an input at a transform. As in Vector, they have no routing metadata.
    pub(super) fn events(&self, folder: &Path) -> Result<Vec<Event>, ConfigError> {
        let layout = Layout::new([]).expect("there are no places to conflict").into();
        let metadata =
            Arc::new(Metadata { timestamp: Timestamp::now(), layout, ..Metadata::default() });
        let mut events = Vec::new();
        let mut output = Events::new(&mut events, metadata.clone(), 0);
        let key = match self.kind {
            InputKind::Raw if self.file.is_some() => "file",
            InputKind::Raw => "value",
            InputKind::Log => "log_fields",
            InputKind::Metric => "metric",
            InputKind::Vrl => "source",
        };
        self.allow_only(&[key])?;
        let made = match (self.kind, self) {
            (InputKind::Raw, _) => {
                output.push(Log::from_message(Text::repair(self.body(folder)?).0))
            }
            (_, Self { log_fields: Some(fields), .. }) => {
                output.push(log(fields).map_err(|it| it.under(key))?)
            }
            (_, Self { metric: Some(metric), .. }) => NativeJsonDecoder::default()
                .decode(format!(r#"{{"metric":{metric}}}"#).into(), &mut output),
            (_, Self { source: Some(source), .. }) => {
                let options =
                    RemapOptions { source: Some(source.clone()), ..RemapOptions::default() };
                let program =
                    Remap::new(&options, folder).map_err(|it| ConfigError::new(key, it.cause))?;
                program.apply(&Event::new(Log::default(), metadata), &mut output)
            }
            _ => return Err(ConfigError::new(key, "this key is required; add it")),
        };
        let fault = |error: &DecodeError| ConfigError::new(key, error);
        made.map_err(|error| fault(&error))?;
        if events.is_empty() {
            return Err(ConfigError::new(key, "it makes no event"));
        }
        events.iter().find_map(Event::decode_error).map(fault).map_or(Ok(events), Err)
    }

    fn body(&self, folder: &Path) -> Result<Bytes, ConfigError> {
        match (&self.value, self.file.as_ref().map(|file| folder.join(file))) {
            (Some(value), None) => Ok(value.clone().into()),
            (None, Some(path)) => fs::read(&path).map(Bytes::from).map_err(|error| {
                ConfigError::new("file", format_args!("cannot read {}: {error}", path.display()))
            }),
            _ => Err(ConfigError::new("", "give the input in either `value` or `file`")),
        }
    }

    /// A key that had no effect would let a test pass for the wrong reason.
    fn allow_only(&self, allowed: &[&str]) -> Result<(), ConfigError> {
        let (at_source, raw) =
            ("an input at a source", "`type: raw`, which takes `value` or `file`");
        let keys = [
            ("exchange", self.exchange.is_some(), at_source),
            ("routing_key", self.routing_key.is_some(), at_source),
            ("content_type", self.content_type.is_some(), at_source),
            ("content_encoding", self.content_encoding.is_some(), at_source),
            ("headers", self.headers.is_some(), at_source),
            ("log_fields", self.log_fields.is_some(), "`type: log`"),
            ("metric", self.metric.is_some(), "`type: metric`"),
            ("source", self.source.is_some(), "`type: vrl`"),
            ("value", self.value.is_some(), raw),
            ("file", self.file.is_some(), raw),
        ];
        match keys.into_iter().find(|(key, is_set, _)| *is_set && !allowed.contains(key)) {
            Some((key, _, owner)) => {
                Err(ConfigError::new(key, format_args!("this key is for {owner}")))
            }
            None => Ok(()),
        }
    }
}

fn log(fields: &BTreeMap<String, Value>) -> Result<Log, ConfigError> {
    let mut log = Log::from_message("");
    for (path, value) in fields {
        let parsed =
            path.parse::<FieldPath>().map_err(|error| ConfigError::new("", error).inside(path))?;
        set(log.fields_mut(), parsed.segments(), value);
    }
    Ok(log)
}

fn set(object: &mut Object, path: &[Text], value: &Value) {
    let Some((name, rest)) = path.split_first() else { return };
    let mut inner = object.get(name).and_then(Value::as_object).cloned().unwrap_or_default();
    set(&mut inner, rest, value);
    object.insert(name.clone(), if rest.is_empty() { value.clone() } else { inner.into() });
}
