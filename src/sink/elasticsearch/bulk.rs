//! The body of a bulk request: for each event, a line that says where it goes, and its document.

use std::{collections::BTreeMap, io::Write, sync::Arc};

use amqp_source_codecs::{
    encoding::Encoder,
    event::{Data, Event, FieldPath, MetricValue, Signal, Timestamp, Value},
};
use jiff::{fmt::strtime, tz::TimeZone};
use memchr::memmem::Finder;
use serde_json::value::RawValue;

use super::stream_id::StreamIds;
use crate::{
    config::{ConfigError, vector::refuse_template},
    sink::{Batch, BulkAction, ElasticsearchMode, ElasticsearchOptions, remote::store::Encoded},
};

const TIME_FIELD: &str = "@timestamp";

/// A longer id would fail the whole request.
const MAX_ID_BYTES: usize = 512;

#[derive(Debug)]
pub(super) struct Bulk {
    action: &'static str,
    /// It may have patterns for the event's time.
    index: String,
    id_key: Option<FieldPath>,
    time_field: (FieldPath, Finder<'static>),
}

impl Bulk {
    pub(super) fn new(options: &ElasticsearchOptions) -> Result<Self, ConfigError> {
        let ElasticsearchOptions { bulk, data_stream: stream, .. } = options;
        let (key, action, index) = match options.mode {
            ElasticsearchMode::Bulk if stream.dataset.is_some() || stream.namespace.is_some() => {
                return Err(ConfigError::new("data_stream", "it needs `mode: data_stream`"));
            }
            ElasticsearchMode::Bulk => {
                ("bulk.index", bulk.action, bulk.index.clone().unwrap_or("vector-%Y.%m.%d".into()))
            }
            ElasticsearchMode::DataStream => {
                let parts = [
                    (&stream.kind, "logs"),
                    (&stream.dataset, "generic"),
                    (&stream.namespace, "default"),
                ];
                (
                    "data_stream",
                    BulkAction::Create,
                    parts.map(|(part, usual)| part.as_deref().unwrap_or(usual)).join("-"),
                )
            }
        };
        refuse_template(key, &index)?;
        let bulk = Self {
            action: if action == BulkAction::Create { "create" } else { "index" },
            index,
            id_key: options.id_key.clone(),
            time_field: (TIME_FIELD.parse().expect("it is a plain name"), Finder::new(TIME_FIELD)),
        };
        let name = bulk.index_at(Timestamp::now()).map_err(|error| {
            ConfigError::new(
                key,
                format_args!("this is no time pattern: {error}; use `%Y.%m.%d` and the like"),
            )
        })?;
        let is_forbidden = |it: char| it.is_uppercase() || r#" "*\<|,>/?#:"#.contains(it);
        if name.is_empty() || name.starts_with(['_', '-', '+']) || name.contains(is_forbidden) {
            return Err(ConfigError::new(
                key,
                "expected a name in lower case, with no spaces, such as `logs-%Y.%m.%d`",
            ));
        }
        Ok(bulk)
    }

    pub(super) fn encode(&self, batches: &[Batch], max_bytes: usize) -> Encoded {
        let (mut out, mut encoder, mut ids) =
            (Encoded::default(), Encoder::default(), StreamIds::default());
        // The start of the last action's line, and the second for which it was written.
        let (mut line_start, mut last_second) = (String::new(), None);
        let is_timed = self.index.contains('%');
        let events = batches.iter().flat_map(|batch| batch.indexed().map(move |it| (batch, it)));
        for (batch, (event_index, event)) in events {
            let (start, time) = (out.body.len(), event.timestamp());
            let second = if is_timed { time.as_second() } else { 0 };
            if last_second.replace(second) != Some(second) {
                let index = Value::from(self.index_at(time).unwrap_or_default());
                line_start = format!(r#"{{"{}":{{"_index":{index}"#, self.action);
            }
            let own_id = self
                .id_key
                .as_ref()
                .and_then(|path| event.field(path))
                .filter(|id| *id != Value::Null);
            let id = own_id.map(|id| id.to_text()).filter(|id| !id.is_empty());
            match id.or_else(|| ids.of(event, batch.source(), event_index).map(Into::into)) {
                Some(id) if id.len() > MAX_ID_BYTES => {
                    out.refused.push((
                        out.taken,
                        format!("the id in `id_key` is over {MAX_ID_BYTES} bytes"),
                    ));
                }
                id => {
                    out.body.extend_from_slice(line_start.as_bytes());
                    if let Some(id) = id {
                        _ = write!(out.body, r#","_id":{}"#, Value::from(id));
                    }
                    out.body.extend_from_slice(b"}}\n");
                    self.write_document(event, time, &mut encoder, &mut out.body);
                }
            }
            if start > 0 && out.body.len() > max_bytes {
                out.body.truncate(start);
                break;
            }
            out.taken += 1;
        }
        out
    }

    fn index_at(&self, time: Timestamp) -> Result<String, jiff::Error> {
        strtime::format(&self.index, &time.to_zoned_datetime(TimeZone::UTC))
    }

    /// What the `json` encoding writes, with an `@timestamp` that the store can read.
    fn write_document(
        &self,
        event: &Event,
        time: Timestamp,
        encoder: &mut Encoder,
        out: &mut Vec<u8>,
    ) {
        let ((time_field, finder), start) = (&self.time_field, out.len());
        encoder.encode(with_float_value(event).as_ref().unwrap_or(event), out);
        let own_time = finder.find(&out[start..]).and_then(|_| event.field(time_field));
        let is_readable = own_time.as_ref().map(|own| {
            let text = own.to_text();
            text.get(10..11) == Some("T") && text.parse::<Timestamp>().is_ok()
        });
        // The store refuses a document that has a field of this name.
        let has_id = self.id_key.as_ref().is_some_and(|path| path.segments() == ["_id"]);
        if (has_id || is_readable == Some(false))
            && let Ok(mut members) =
                serde_json::from_slice::<BTreeMap<String, Box<RawValue>>>(&out[start..])
        {
            members.retain(|name, _| !has_id || name != "_id");
            if is_readable == Some(false)
                && let Some(own) = members.remove(TIME_FIELD)
            {
                members.insert(format!("_{TIME_FIELD}"), own);
            }
            out.truncate(start);
            _ = serde_json::to_writer(&mut *out, &members);
            out.push(b'\n');
        }
        if is_readable != Some(true) {
            out.truncate(out.len() - "}\n".len());
            out.extend((out.len() - start > 1).then_some(b','));
            out.extend_from_slice(br#""@timestamp":"#);
            Encoder::write_json(&time.into(), out);
            out.extend_from_slice(b"}\n");
        }
    }
}

/// If a metric's first `value` were whole, the store would cut the fractions off all later ones.
fn with_float_value(event: &Event) -> Option<Event> {
    let mut event = (event.signal() == Signal::Metrics).then(|| event.clone())?;
    let Data::Metric(metric) = event.data_mut() else { return None };
    let (MetricValue::Gauge(value) | MetricValue::Sum { value, .. }) =
        &mut Arc::make_mut(metric).value
    else {
        return None;
    };
    *value = (value.as_i64().filter(|whole| *whole as f64 as i64 == *whole)? as f64).into();
    Some(event)
}
