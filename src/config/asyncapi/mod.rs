//! What an AsyncAPI document, of version 2 or 3, says about a channel.
//!
//! | What | Version 2 | Version 3 |
//! | --- | --- | --- |
//! | `channel` | The key under `channels`. | That key, or the channel's `address`. |
//! | The node | The channel's name. | Its `address`, else its key. |
//! | The filters | `bindings.amqp1.filters` of `subscribe`, else of `publish`. | The same of the channel's `receive` operations, else of its `send` ones. |
//! | The exchange and queue | The channel's `amqp` binding. | The same. |
//!
//! - Operation traits count. The source's own `filters` are added to the document's, and its `node`
//!   or `queue` replaces the document's.
//! - A direct binding with no value uses the channel's name. A topic binding with none uses the
//!   name as a topic: `/{airlineCode}/{flightCode}/updates` is `*.*.updates`.
//! - Over 0-9-1, and on RabbitMQ over 1.0, the exchange in the `amqp` binding is bound to that
//!   binding's queue, or else to a private queue. Only a private queue is declared.
//! - The routing key comes from the legacy binding, or else is the channel's name, written as a
//!   topic for a topic exchange. On a direct exchange, a channel whose name has a parameter needs a
//!   legacy binding with a value.
//! - With no `amqp` binding, the channel is a queue of that name over 1.0, and an error over 0-9-1.

mod reference;

use std::path::{Path, PathBuf};

use reference::Place;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{ConfigError, Filter, FilterType, document::Document};

/// A channel in an AsyncAPI document.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AsyncApiConfig {
    /// The document: version 2 or 3, in YAML or JSON.
    pub file: PathBuf,
    /// The channel's name, or in version 3 also its address.
    pub channel: String,
}

#[derive(Debug)]
pub(crate) struct Channel {
    /// The channel's name in version 2, and its `address` in version 3.
    pub address: String,
    pub filters: Vec<Filter>,
    /// From the `amqp` binding: the exchange, and the address as a key for it.
    pub exchange: Option<(String, String)>,
    /// From the `amqp` binding.
    pub queue: Option<String>,
}

impl AsyncApiConfig {
    /// A relative path starts at `folder`.
    pub(crate) fn load(&self, folder: &Path) -> Result<Channel, ConfigError> {
        // The document's errors name its own file and line, so they go inside ours.
        let in_file = |error: ConfigError| ConfigError::new("file", error);
        let document = Document::open(&folder.join(&self.file)).map_err(in_file)?;
        let api = Api::new(&document).map_err(in_file)?;
        match api.channel(&self.channel).map_err(in_file)? {
            Some(channel) => Ok(channel),
            None => {
                let known = match api.channels.names().as_slice() {
                    [] => "none".into(),
                    names => format!("`{}`", names.join("`, `")),
                };
                let (name, file) = (&self.channel, self.file.display());
                Err(ConfigError::new(
                    "channel",
                    format_args!("unknown channel `{name}`; {file} has {known}"),
                ))
            }
        }
    }
}

struct Api<'a> {
    root: Place<'a>,
    channels: Place<'a>,
    is_version_2: bool,
}

impl<'a> Api<'a> {
    fn new(document: &'a Document) -> Result<Self, ConfigError> {
        let root = Place::root(document);
        let fault = |key, cause| root.locate(ConfigError::new(key, cause));
        let version = root.text(&["asyncapi"])?.unwrap_or_default();
        let is_version_2 = match version.split('.').next() {
            Some("2") => true,
            Some("3") => false,
            _ => return Err(fault("asyncapi", "expected an AsyncAPI document of version 2 or 3")),
        };
        let channels = root.get(&["channels"])?.ok_or_else(|| fault("", "it has no `channels`"))?;
        Ok(Self { root, channels, is_version_2 })
    }

    fn channel(&self, name: &str) -> Result<Option<Channel>, ConfigError> {
        let has_address = |channel: &Place<'_>| {
            channel.text(&["address"]).is_ok_and(|address| address.as_deref() == Some(name))
        };
        let found = match self.channels.get(&[name])? {
            None if !self.is_version_2 => {
                // A channel that is in another file need not keep us from this one.
                let names = self.channels.names();
                names.iter().filter_map(|name| self.channels.get(&[name]).ok()?).find(has_address)
            }
            found => found,
        };
        let Some(channel) = found else {
            return Ok(None);
        };
        let address = channel.text(&["address"])?.unwrap_or_else(|| name.into());
        let amqp = |names: &[&str]| {
            let text = channel.text(&[&["bindings", "amqp"], names].concat());
            text.map(|text| text.filter(|text| !text.is_empty()))
        };
        let kind = amqp(&["exchange", "type"])?;
        let is_topic = kind.as_deref().map_or(address.contains('{'), |kind| kind == "topic");
        let key = if is_topic { as_topic(&address) } else { address.clone() };
        // The default exchange takes no bindings: its keys are the names of queues.
        let is_default = kind.as_deref() == Some("default");
        let exchange = amqp(&["exchange", "name"])?.filter(|_| !is_default);
        let is_queue = is_default || amqp(&["is"])?.as_deref() == Some("queue");
        Ok(Some(Channel {
            filters: self.filters(&channel, &address)?,
            exchange: exchange.map(|exchange| (exchange, key)),
            queue: amqp(&["queue", "name"])?.or_else(|| is_queue.then(|| address.clone())),
            address,
        }))
    }

    /// A document may describe the consumer or the producer, so the filters of either direction
    /// are taken, and the usual one's first.
    fn filters(&self, channel: &Place<'a>, address: &str) -> Result<Vec<Filter>, ConfigError> {
        let actions =
            if self.is_version_2 { ["subscribe", "publish"] } else { ["receive", "send"] };
        for action in actions {
            let mut lists = Vec::new();
            for operation in self.operations(channel, action)? {
                lists.extend(self.operation_filters(operation, address)?);
            }
            lists.dedup();
            if lists.len() > 1 {
                let cause = format!(
                    "its `{action}` operations differ in their filters; set `node` and `filters` in place of `asyncapi`"
                );
                return Err(channel.locate(ConfigError::new("", cause)));
            }
            if let Some(filters) = lists.pop() {
                return Ok(filters);
            }
        }
        Ok(read_filters(channel, address)?.unwrap_or_default())
    }

    fn operations(&self, channel: &Place<'a>, action: &str) -> Result<Vec<Place<'a>>, ConfigError> {
        if self.is_version_2 {
            return Ok(Vec::from_iter(channel.get(&[action])?));
        }
        let mut operations = Vec::new();
        for operation in self.root.members("operations")? {
            if operation.text(&["action"])?.as_deref() != Some(action) {
                continue;
            }
            match operation.get(&["channel"]) {
                Ok(Some(other)) if other.is(channel) => operations.push(operation),
                // It may mean this channel, and its filters would then be left out.
                Err(error) if self.operation_filters(operation, "")?.is_some() => {
                    return Err(error);
                }
                _ => {}
            }
        }
        Ok(operations)
    }

    /// A later trait overrides an earlier one, and in version 2 also the operation itself.
    fn operation_filters(
        &self,
        operation: Place<'a>,
        address: &str,
    ) -> Result<Option<Vec<Filter>>, ConfigError> {
        let mut layers = operation.members("traits")?;
        layers.insert(if self.is_version_2 { 0 } else { layers.len() }, operation);
        layers.iter().rev().find_map(|layer| read_filters(layer, address).transpose()).transpose()
    }
}

fn read_filters(owner: &Place<'_>, address: &str) -> Result<Option<Vec<Filter>>, ConfigError> {
    let Some(list) = owner.get(&["bindings", "amqp1", "filters"])? else {
        return Ok(None);
    };
    let mut filters = Vec::new();
    for index in 0..list.read::<Vec<serde::de::IgnoredAny>>()?.len() {
        let Some(place) = list.get(&[&index.to_string()])? else { continue };
        let Filter { kind, .. } = place.read_without_notes()?;
        let value = place.get(&["value"])?.map(|value| value.read()).transpose()?.flatten();
        let value = value.unwrap_or_else(|| match kind {
            FilterType::DirectBinding => address.into(),
            FilterType::TopicBinding => as_topic(address).into(),
            _ => serde_json::Value::Null,
        });
        filters.push(Filter { kind, value });
    }
    Filter::check_all(&filters).map_err(|error| list.locate(error))?;
    Ok(Some(filters))
}

/// `/{airline}/{flight}/updates` is `*.*.updates`. A pattern cannot match a part of a word, so a
/// word with a parameter in it matches any.
fn as_topic(address: &str) -> String {
    let words = address.trim_matches('/').split(['/', '.']);
    Vec::from_iter(words.map(|word| if word.contains('{') { "*" } else { word })).join(".")
}
