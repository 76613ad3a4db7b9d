use std::{collections::BTreeMap, path::PathBuf};

use amqp_source_codecs::{
    Layout, MetadataField,
    event::{FieldPath, TimestampField, time_zone},
};
use amqp_source_framing::DEFAULT_MAX_INFLATED_BYTES;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    Acknowledgements, Address, Arguments, AsyncApiConfig, AuthMechanism, Binding, BrokerUrls,
    ByteSize, ConfigError, Declare, Decoding, Filter, FormatConfig, Framing, Protocol, RouteConfig,
    StreamConfig, SubscriptionConfig, TlsConfig, check_name, document::Document,
};

const MAX_CONSUMERS: u16 = 256;
const MIN_IN_FLIGHT_BYTES: ByteSize = ByteSize::kib(1);

/// A source: where to consume, and how to read the messages.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("required" = ["connection_string"]))]
pub struct SourceConfig {
    /// Always `amqp`.
    #[serde(rename = "type")]
    pub kind: SourceType,
    /// `amqp://user:password@host:5672/vhost`, or `amqps://` for TLS; or a list, to fail over.
    pub connection_string: BrokerUrls,
    /// A file with the password or OAuth 2 token, in place of one in the URL. It is read at each connection, and a new token is given to the open one.
    pub password_file: Option<PathBuf>,
    /// AMQP `0-9-1` or `1.0`, or RabbitMQ's `stream` protocol. Default: `0-9-1`, or `stream` for such a URL.
    pub protocol: Protocol,
    /// The settings for `amqps`.
    pub tls: Option<TlsConfig>,
    /// The queue. Default: a private queue if there are bindings, else `vector`.
    #[serde(deserialize_with = "super::present")]
    pub queue: Option<String>,
    /// An exchange and the queue, to declare on every connection. Default: nothing is declared.
    pub declare: Declare,
    /// What to bind the queue to on every connection.
    pub bindings: Vec<Binding>,
    /// `TYPE://EXCHANGE/KEY/QUEUE`: an exchange, a binding and a queue in one line. What is missing is created.
    #[serde(deserialize_with = "super::present")]
    pub address: Option<Address>,
    /// An AMQP 1.0 address. On RabbitMQ it names a queue, or is `/exchanges/NAME`, which is read through a binding.
    #[serde(deserialize_with = "super::present")]
    pub node: Option<String>,
    /// A durable subscription to the AMQP 1.0 topic in `node`, which keeps messages while the source is down.
    pub subscription: Option<SubscriptionConfig>,
    /// Filters for the broker to apply. If it would not apply one, nothing is consumed.
    pub filters: Vec<Filter>,
    /// A channel in an AsyncAPI document, which gives the node and filters, or the exchange and queue.
    pub asyncapi: Option<AsyncApiConfig>,
    /// How to read a RabbitMQ stream.
    pub stream: Option<StreamConfig>,
    /// The consumer tag, and the connection's name at the broker.
    pub consumer: String,
    /// Arguments for the consumer, such as `x-priority`. Over AMQP 1.0 they are the link's properties.
    pub consumer_arguments: Arguments,
    /// Whether to be the queue's only consumer, over AMQP 0-9-1. While it has another, the source waits.
    pub exclusive: bool,
    /// Parallel consumers of the queue, from 1 to 256. One keeps the order.
    pub consumers: u16,
    /// Unacknowledged messages for each consumer, from 1 to 65535. Default: automatic, by the size of the messages and the speed of the sinks.
    pub prefetch_count: Option<u16>,
    /// The source stops reading while it holds this much, over all its consumers. Default: `64 MiB`.
    #[schemars(with = "Size")]
    pub max_in_flight_bytes: ByteSize,
    /// A compressed message that inflates past this is undecodable. Default: `64 MiB`.
    #[schemars(with = "Size")]
    pub max_inflated_bytes: ByteSize,
    /// The compression of bodies whose labels name none, such as `gzip`. Default: `none`.
    pub compression: Option<String>,
    /// How a body is cut into frames.
    pub framing: Framing,
    /// How a frame becomes events.
    pub decoding: Decoding,
    /// Another `compression`, `framing` or `decoding` for some messages. The first rule that matches wins.
    pub formats: Vec<FormatConfig>,
    /// The field for the routing key; `amqp.key` nests, and `""` leaves it out.
    pub routing_key_field: String,
    /// The field for the exchange, written as for `routing_key_field`.
    pub exchange_key: String,
    /// The field for the stream offset, or off a stream the delivery tag, written as for `routing_key_field`.
    pub offset_key: String,
    /// The field for a super stream's partition, written as for `routing_key_field`.
    pub partition_key: String,
    /// The field for the headers, written as for `routing_key_field`. With `""`, those of a message with an empty body are still written, under `headers`.
    pub headers_key: String,
    /// The field for the message's properties, written as for `routing_key_field`.
    pub properties_key: String,
    /// The field that gives a log's time, or `""` for none but `timestamp`. Default: those that producers use, such as `@timestamp`.
    pub timestamp_field: Option<String>,
    /// The zone of a log's times that state none, such as `Europe/Paris` or `UTC`. Default: `local`, the machine's.
    pub timezone: Option<String>,
    /// Named outputs. An event goes to every route that it matches, else to `unmatched`.
    pub routes: BTreeMap<String, RouteConfig>,
    /// What becomes of input that cannot be decoded. `auto` is `quarantine` behind a VRL program, and otherwise `emit`. Default: `auto`.
    pub on_undecodable: OnUndecodable,
    /// What becomes of an event that a sink refuses for good, if no sink takes `.refused`. Default: `quarantine`.
    pub on_refused: OnRefused,
    /// The deliveries after which the broker drops a message. One that has spent most of them is quarantined. Default: the declared `x-delivery-limit`, else the broker's default, which is 20 on RabbitMQ.
    pub delivery_limit: Option<u32>,
    /// Deprecated and ignored. Set it on the pipeline or on a sink.
    pub acknowledgements: Option<Acknowledgements>,
    /// Vector's key, accepted only as `false`.
    pub log_namespace: bool,
}

/// The one kind of source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline, with = "String", extend("enum" = ["amqp"]))]
pub struct SourceType;

/// What becomes of input that cannot be decoded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum OnUndecodable {
    /// `quarantine` for a source with a VRL program, as its codec or in a transform, since the input
    /// may hold what the program would have removed. For any other source, `emit`.
    #[default]
    Auto,
    /// It becomes a log with `decode_error` and the input.
    Emit,
    /// Its message goes to the quarantine, once its other events are confirmed.
    Quarantine,
    /// Likewise to the queue's dead-letter exchange. A queue that has none discards the message.
    Reject,
    /// It is counted and left out.
    Drop,
}

/// What becomes of an event that a sink refuses for good.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum OnRefused {
    /// The message goes to the quarantine, once its other events are confirmed.
    #[default]
    Quarantine,
    /// The run fails, and the message stays in its queue. So each restart fails in the same way.
    Stop,
    /// The message goes to the queue's dead-letter exchange. A queue that has none discards it.
    Reject,
}

/// A number of bytes, or text such as `64 MiB`.
#[derive(JsonSchema)]
#[schemars(inline, with = "String", extend("type" = ["integer", "string"]))]
struct Size;

impl Default for SourceConfig {
    fn default() -> Self {
        Self {
            kind: SourceType,
            connection_string: BrokerUrls::default(),
            password_file: None,
            protocol: Protocol::default(),
            tls: None,
            queue: None,
            declare: Declare::default(),
            bindings: Vec::new(),
            address: None,
            node: None,
            subscription: None,
            filters: Vec::new(),
            asyncapi: None,
            stream: None,
            consumer: "amqp-source".into(),
            consumer_arguments: Arguments::new(),
            exclusive: false,
            consumers: 1,
            prefetch_count: None,
            max_in_flight_bytes: ByteSize::mib(64),
            max_inflated_bytes: ByteSize::b(DEFAULT_MAX_INFLATED_BYTES as u64),
            compression: None,
            framing: Framing::default(),
            decoding: Decoding::default(),
            formats: Vec::new(),
            routing_key_field: "routing".into(),
            exchange_key: "exchange".into(),
            offset_key: "offset".into(),
            partition_key: "partition".into(),
            headers_key: String::new(),
            properties_key: String::new(),
            timestamp_field: None,
            timezone: None,
            routes: BTreeMap::new(),
            on_undecodable: OnUndecodable::default(),
            on_refused: OnRefused::default(),
            delivery_limit: None,
            acknowledgements: None,
            log_namespace: false,
        }
    }
}

impl SourceConfig {
    /// Reads the keys of one source from YAML, with `${VARIABLES}` replaced. To read them as a
    /// part of a larger configuration, use this type's `Deserialize`.
    pub fn from_yaml(text: &str) -> Result<Self, ConfigError> {
        let document = Document::parse(text)?.with_variables()?;
        document.root.read().map_err(|error| document.locate(error))
    }

    /// Checks the ranges of the plain settings.
    pub(crate) fn check(&self) -> Result<(), ConfigError> {
        let require = |holds: bool, key, remedy: &str| {
            holds.then_some(()).ok_or_else(|| ConfigError::new(key, remedy))
        };
        require(
            !self.connection_string.0.is_empty(),
            "connection_string",
            "this key is required; add one such as `amqp://localhost:5672`",
        )?;
        if self.protocol == Protocol::Amqp10 {
            require(
                cfg!(feature = "amqp10"),
                "protocol",
                "this build has no AMQP 1.0; build with the cargo feature `amqp10`",
            )?;
            let mut mechanisms = self.connection_string.0.iter().map(|url| url.auth_mechanism);
            require(
                !mechanisms.any(|mechanism| mechanism == Some(AuthMechanism::AmqPlain)),
                "connection_string",
                "`amqplain` is for AMQP 0-9-1; use `auth_mechanism=plain`",
            )?;
        }
        self.check_streams()?;
        check_name("consumer", &self.consumer)?;
        if let Some(subscription) = &self.subscription {
            subscription.check(self).map_err(|error| error.under("subscription"))?;
        }
        require(
            !self.consumer_arguments.contains_key("x-stream-offset"),
            "consumer_arguments",
            "`x-stream-offset` would override the stored position; set `stream.offset`",
        )?;
        require(
            !self.exclusive || self.protocol_in_use() == Protocol::Amqp091 && self.stream.is_none(),
            "exclusive",
            "only a queue that is read over AMQP 0-9-1 can have an exclusive consumer; remove this key",
        )?;
        require(
            !self.exclusive || self.consumers == 1,
            "consumers",
            "an exclusive consumer keeps the others out; set `consumers: 1`",
        )?;
        require(
            self.prefetch_count != Some(0),
            "prefetch_count",
            "expected 1 to 65535; leave it out for an automatic window",
        )?;
        require(self.delivery_limit != Some(0), "delivery_limit", "expected 1 or more")?;
        require(
            (1..=MAX_CONSUMERS).contains(&self.consumers),
            "consumers",
            &format!("expected 1 to {MAX_CONSUMERS}"),
        )?;
        require(
            self.consumers == 1
                || self.stream.is_none() && self.protocol_in_use() != Protocol::Stream,
            "consumers",
            "each consumer of a stream would read all of it; set `consumers: 1`",
        )?;
        require(
            self.max_in_flight_bytes >= MIN_IN_FLIGHT_BYTES,
            "max_in_flight_bytes",
            &format!("expected at least {MIN_IN_FLIGHT_BYTES}, such as `64 MiB`"),
        )?;
        require(
            self.max_inflated_bytes.0 > 0,
            "max_inflated_bytes",
            "expected a size such as `64 MiB`",
        )?;
        require(
            !self.log_namespace,
            "log_namespace",
            "Vector's log namespaces are not supported by amqp-source; remove this key",
        )
    }

    pub(crate) fn layout(&self) -> Result<Layout, ConfigError> {
        let is_super_stream = self.stream.as_ref().is_some_and(|stream| stream.super_stream);
        let partition_key =
            if is_super_stream { self.partition_key.clone() } else { String::new() };
        let settings = [
            (MetadataField::RoutingKey, "routing_key_field", &self.routing_key_field),
            (MetadataField::Exchange, "exchange_key", &self.exchange_key),
            (MetadataField::Offset, "offset_key", &self.offset_key),
            (MetadataField::Partition, "partition_key", &partition_key),
            (MetadataField::Headers, "headers_key", &self.headers_key),
            (MetadataField::Properties, "properties_key", &self.properties_key),
        ];
        let field_at = |key, path: &str| match path.parse::<FieldPath>() {
            Ok(path) if path.is_meaning() => {
                Err(ConfigError::new(key, "`%log` is no field; name one"))
            }
            parsed => parsed.map_err(|error| ConfigError::new(key, error)),
        };
        let mut places = Vec::new();
        for &(field, key, path) in settings.iter().filter(|(.., path)| !path.is_empty()) {
            places.push((field, field_at(key, path)?));
        }
        let timestamp_field = match self.timestamp_field.as_deref() {
            None => TimestampField::Usual,
            Some("") => TimestampField::Off,
            Some(path) => TimestampField::Named(field_at("timestamp_field", path)?),
        };
        let zone = time_zone(self.timezone.as_deref().unwrap_or_default())
            .map_err(|cause| ConfigError::new("timezone", cause))?;
        let layout = Layout::new(places).map_err(|conflict| {
            let setting = settings.iter().find(|(field, ..)| *field == conflict.field);
            ConfigError::new(setting.map_or("", |(_, key, _)| key), conflict)
        })?;
        Ok(layout.with_timestamp_field(timestamp_field).with_time_zone(zone))
    }
}

impl TryFrom<String> for SourceType {
    type Error = String;

    fn try_from(kind: String) -> Result<Self, String> {
        kind.trim().eq_ignore_ascii_case("amqp").then_some(Self).ok_or_else(|| {
            format!("the source type `{kind}` is not supported; of Vector's sources, amqp-source has only `amqp`")
        })
    }
}
