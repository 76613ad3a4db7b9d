use std::{fmt, str::FromStr};

use jiff::{Timestamp, civil::Date, tz::TimeZone};
use schemars::JsonSchema;
use serde::{
    Deserialize, Deserializer,
    de::{self, Visitor},
};

use super::{AuthMechanism, BrokerUrl, BrokerUrls, ConfigError, Protocol, SourceConfig};

const EXPECTED: &str =
    "`first`, `last`, `next`, an offset, or a time such as `2026-01-31T12:00:00Z`";

/// This leaves room for a suffix in the broker's 255 bytes.
const MAX_GROUP_BYTES: usize = 240;

/// The `stream` section.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct StreamConfig {
    /// Where to start if no position is stored: `first` (the default), `last`, `next`, an offset,
    /// or a time such as `2026-01-31T12:00:00Z`.
    pub offset: StreamOffset,
    /// A name under which the broker keeps the position. Of the sources with this name, one reads
    /// and the others stand by. It needs `protocol: stream`.
    #[serde(deserialize_with = "super::present")]
    pub group: Option<String>,
    /// Whether `queue` is a super stream, whose partitions are all read. It needs `protocol: stream`.
    pub super_stream: bool,
    /// With `protocol: stream`, the broker's AMQP URL, for declaring and for the quarantine's queue.
    /// Default: the same host and login on AMQP's usual port, if the stream port is the usual one.
    pub amqp_connection_string: Option<BrokerUrls>,
}

/// A part of a stream, with both ends included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StreamRange {
    /// Where it begins. `None` is the oldest message that the stream has kept.
    pub from: Option<StreamOffset>,
    /// Where it ends. `None` is the last message at the time when reading starts.
    pub to: Option<StreamOffset>,
}

impl SourceConfig {
    /// The protocol in use. A `rabbitmq-stream` URL needs no `protocol` beside it.
    pub(crate) fn protocol_in_use(&self) -> Protocol {
        match self.connection_string.0.first() {
            Some(url) if url.is_stream && self.protocol == Protocol::default() => Protocol::Stream,
            _ => self.protocol,
        }
    }

    /// The URLs for all that the stream protocol cannot do.
    pub(crate) fn amqp_urls(&self) -> Vec<BrokerUrl> {
        match self.stream.as_ref().and_then(|stream| stream.amqp_connection_string.as_ref()) {
            Some(urls) => urls.0.clone(),
            None => self.connection_string.0.iter().filter_map(BrokerUrl::for_amqp).collect(),
        }
    }

    pub(super) fn check_streams(&self) -> Result<(), ConfigError> {
        let require = |holds: bool, key, remedy: &str| {
            holds.then_some(()).ok_or_else(|| ConfigError::new(key, remedy))
        };
        let (urls, stream) = (&self.connection_string.0, self.stream.clone().unwrap_or_default());
        if self.protocol_in_use() != Protocol::Stream {
            let remedy =
                "a `rabbitmq-stream` URL needs `protocol: stream`, and cannot be mixed with others";
            require(!urls.iter().any(|url| url.is_stream), "connection_string", remedy)?;
            let remedy = "this needs `protocol: stream` and a `rabbitmq-stream://` URL";
            require(stream.group.is_none(), "stream.group", remedy)?;
            require(!stream.super_stream, "stream.super_stream", remedy)?;
            return require(
                stream.amqp_connection_string.is_none(),
                "stream.amqp_connection_string",
                remedy,
            );
        }
        require(
            cfg!(feature = "amqp10"),
            "protocol",
            "this build has no stream protocol; build with the cargo feature `amqp10`",
        )?;
        require(
            urls.iter().all(|url| url.is_stream),
            "connection_string",
            "with `protocol: stream`, write `rabbitmq-stream://host:5552` or `rabbitmq-stream+tls://host:5551`",
        )?;
        require(
            !urls.iter().any(|url| url.auth_mechanism == Some(AuthMechanism::AmqPlain)),
            "connection_string",
            "`amqplain` is for AMQP 0-9-1; use `auth_mechanism=plain`",
        )?;
        let amqp_urls = self.amqp_urls();
        require(
            !amqp_urls.iter().any(|url| url.is_stream || url.virtual_host != urls[0].virtual_host),
            "stream.amqp_connection_string",
            "expected an `amqp://` or `amqps://` URL with the same virtual host",
        )?;
        require(
            stream.group.is_none_or(|name| (1..=MAX_GROUP_BYTES).contains(&name.len())),
            "stream.group",
            &format!("expected a name of 1 to {MAX_GROUP_BYTES} bytes"),
        )?;
        require(self.queue.is_some(), "queue", "`protocol: stream` needs the stream's name here")?;
        require(
            self.filters.is_empty(),
            "filters",
            "the stream protocol has none; use `protocol: \"1.0\"`",
        )?;
        require(
            self.consumer_arguments.is_empty(),
            "consumer_arguments",
            "the stream protocol has none; remove this key",
        )?;
        require(self.node.is_none(), "node", "this is for AMQP 1.0; use `queue`")?;
        let needs_queue =
            self.declare.queue.is_some() || self.address.is_some() || !self.bindings.is_empty();
        require(
            !(stream.super_stream && (needs_queue || self.declare.exchange.is_some())),
            "stream.super_stream",
            "a source cannot declare or bind a super stream; make it with `rabbitmq-streams add_super_stream`",
        )?;
        require(
            !amqp_urls.is_empty() || !needs_queue && self.declare.exchange.is_none(),
            "stream.amqp_connection_string",
            "declaring and binding take AMQP; add the broker's `amqp://` URL",
        )
    }
}

/// A place in a stream to start reading at.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, JsonSchema)]
#[schemars(inline, with = "String", extend("type" = ["string", "integer"]))]
#[non_exhaustive]
pub enum StreamOffset {
    /// The oldest message that the stream has kept.
    #[default]
    First,
    /// The last chunk of messages that was written.
    Last,
    /// The next message to be written.
    Next,
    /// The message with this offset.
    Number(u64),
    /// The first chunk written at or after this time.
    Time(Timestamp),
}

impl FromStr for StreamOffset {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let number = text.parse::<i64>().ok().and_then(|number| number.try_into().ok());
        let midnight = || Date::strptime("%F", text).ok()?.to_zoned_datetime(TimeZone::UTC).ok();
        let time = text.parse().ok().or_else(|| Some(midnight()?.timestamp()));
        match (text.to_lowercase().as_str(), number, time) {
            ("first", ..) => Ok(Self::First),
            ("last", ..) => Ok(Self::Last),
            ("next", ..) => Ok(Self::Next),
            (_, Some(number), _) => Ok(Self::Number(number)),
            (.., Some(time)) if time >= Timestamp::UNIX_EPOCH => Ok(Self::Time(time)),
            _ => Err(format!("expected {EXPECTED}")),
        }
    }
}

impl fmt::Display for StreamOffset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::First => f.write_str("its first message"),
            Self::Last => f.write_str("its last chunk"),
            Self::Next => f.write_str("its next message"),
            Self::Number(offset) => write!(f, "offset {offset}"),
            Self::Time(time) => time.fmt(f),
        }
    }
}

impl<'de> Deserialize<'de> for StreamOffset {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(OffsetVisitor)
    }
}

struct OffsetVisitor;

impl Visitor<'_> for OffsetVisitor {
    type Value = StreamOffset;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(EXPECTED)
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<StreamOffset, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<StreamOffset, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<StreamOffset, E> {
        text.parse().map_err(E::custom)
    }
}
