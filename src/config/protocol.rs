use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

/// What a source speaks with the broker.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(inline, with = "String", extend("type" = ["string", "number"], "enum" = ["0-9-1", "1.0", 1.0, "stream"]))]
#[non_exhaustive]
pub enum Protocol {
    /// AMQP 0-9-1, of RabbitMQ and LavinMQ.
    #[default]
    Amqp091,
    /// AMQP 1.0, of RabbitMQ 4, Artemis, Qpid and Azure Service Bus.
    Amqp10,
    /// RabbitMQ's own protocol for streams.
    Stream,
}

impl TryFrom<Value> for Protocol {
    type Error = &'static str;

    fn try_from(version: Value) -> Result<Self, Self::Error> {
        match (version.as_str().map(str::trim), version.as_f64()) {
            (Some("0-9-1" | "0.9.1"), _) => Ok(Self::Amqp091),
            (Some("1.0"), _) | (_, Some(1.0)) => Ok(Self::Amqp10),
            (Some(name), _) if name.eq_ignore_ascii_case("stream") => Ok(Self::Stream),
            _ => Err("expected `0-9-1`, `1.0` or `stream`"),
        }
    }
}
