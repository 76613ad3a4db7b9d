use std::str::FromStr;

use percent_encoding::percent_decode_str;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Binding, ExchangeType, MAX_NAME_BYTES};

/// An exchange, a routing key and a queue in one line: `direct://orders/eu/orders-eu`.
///
/// The queue may be left out, and so may the key of a fanout or headers exchange. A bare name is
/// that queue, bound to `amq.direct` with its own name as the key.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline, with = "String")]
pub struct Address {
    /// The exchange's type.
    pub kind: ExchangeType,
    /// The exchange's name.
    pub exchange: String,
    /// The routing key or pattern.
    pub routing_key: String,
    /// The queue, if the address names one.
    pub queue: Option<String>,
}

/// Why text is not an [`Address`].
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{0}; the form is `<exchange type>://<exchange>/<routing key>/<queue>`, \
     such as `direct://orders/eu/orders-eu` or `topic://logs/#.error`"
)]
pub struct AddressError(String);

impl Address {
    /// The binding that the address stands for.
    pub fn binding(&self) -> Binding {
        Binding {
            exchange: self.exchange.clone(),
            routing_key: self.routing_key.clone(),
            ..Binding::default()
        }
    }
}

impl FromStr for Address {
    type Err = AddressError;

    fn from_str(text: &str) -> Result<Self, AddressError> {
        let fault = |cause: &str| Err(AddressError(cause.into()));
        let Some((kind, parts)) = text.split_once("://") else {
            return match part(text, "queue")? {
                queue if queue.is_empty() => fault("the address is empty"),
                _ if is_wildcard(text) => Err(wildcard_as_queue(["EXCHANGE", text].into_iter())),
                _ if text.contains('/') => {
                    fault("`://` is missing, or a slash in a queue's name is not written `%2F`")
                }
                queue => Ok(Self {
                    kind: ExchangeType::Direct,
                    exchange: "amq.direct".into(),
                    routing_key: queue.clone(),
                    queue: Some(queue),
                }),
            };
        };
        let is_kind = |known: &ExchangeType| known.name().eq_ignore_ascii_case(kind.trim());
        let Some(kind) = ExchangeType::ALL.into_iter().find(is_kind) else {
            return fault("the exchange type must be `direct`, `topic`, `fanout` or `headers`");
        };
        let mut parts = parts.split('/');
        if parts.clone().skip(2).any(is_wildcard) {
            return Err(wildcard_as_queue(parts));
        }
        let mut next = |name| part(parts.next().unwrap_or_default(), name);
        let (exchange, routing_key, queue) =
            (next("exchange")?, next("routing key")?, next("queue")?);
        if parts.next().is_some() {
            fault("there are too many parts; a slash inside one is written `%2F`")
        } else if exchange.is_empty() {
            fault("the exchange is missing")
        } else if routing_key.is_empty() && kind.uses_keys() {
            fault("the routing key is missing")
        } else {
            Ok(Self {
                kind,
                exchange,
                routing_key,
                queue: Some(queue).filter(|queue| !queue.is_empty()),
            })
        }
    }
}

/// `+` is MQTT's form of `*`. A queue that really has such a name is written `%23`, `%2A` or `%2B`.
fn is_wildcard(part: &str) -> bool {
    matches!(part.trim(), "#" | "*" | "+")
}

/// `parts` are the exchange, and then the words of a topic that was typed with slashes.
fn wildcard_as_queue<'a>(parts: impl Iterator<Item = &'a str>) -> AddressError {
    let mut parts = parts.map(str::trim).map(|part| if part == "+" { "*" } else { part });
    let exchange = parts.next().unwrap_or_default();
    let pattern = parts.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(".");
    AddressError(format!(
        "a wildcard stands in the queue's place; a pattern has dots between its words, so write `topic://{exchange}/{pattern}`"
    ))
}

fn part(text: &str, name: &str) -> Result<String, AddressError> {
    match percent_decode_str(text.trim()).decode_utf8() {
        Ok(part) if part.len() <= MAX_NAME_BYTES => Ok(part.into()),
        Ok(_) => Err(AddressError(format!("the {name} is over {MAX_NAME_BYTES} bytes"))),
        Err(_) => {
            Err(AddressError(format!("the {name} is not UTF-8; a plain `%` is written `%25`")))
        }
    }
}

impl TryFrom<String> for Address {
    type Error = AddressError;

    fn try_from(text: String) -> Result<Self, AddressError> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::{ExchangeType::*, *};

    #[test]
    fn every_form_is_read() {
        for (text, kind, exchange, key, queue) in [
            ("direct://orders/eu/orders-eu", Direct, "orders", "eu", Some("orders-eu")),
            (" Topic :// logs / #.error ", Topic, "logs", "#.error", None),
            ("direct://a%2Fb/c%2fd/100%", Direct, "a/b", "c/d", Some("100%")),
            ("fanout://all", Fanout, "all", "", None),
            ("headers://flights//mine", Headers, "flights", "", Some("mine")),
            ("direct://e/k/%23", Direct, "e", "k", Some("#")),
            (" jobs ", Direct, "amq.direct", "jobs", Some("jobs")),
        ] {
            let want = Address {
                kind,
                exchange: exchange.into(),
                routing_key: key.into(),
                queue: queue.map(Into::into),
            };
            assert_eq!(text.parse(), Ok(want));
        }
    }

    #[test]
    fn a_wildcard_in_the_queues_place_shows_the_pattern_that_was_meant() {
        for (text, meant) in [
            ("topic://amq.topic/sensors/#", "`topic://amq.topic/sensors.#`"),
            ("topic://logs/app/ * ", "`topic://logs/app.*`"),
            ("topic://amq.topic/site/+/temp", "`topic://amq.topic/site.*.temp`"),
            ("#", "`topic://EXCHANGE/#`"),
        ] {
            let error = text.parse::<Address>().unwrap_err().to_string();
            assert!(error.contains(meant), "{error}");
        }
    }

    #[test]
    fn a_malformed_address_shows_the_form() {
        let long_key = format!("topic://e/{}", "k".repeat(256));
        for text in [
            "",
            "topic://e",
            "direct:///k",
            "queue://e/k",
            "direct://e/k/q/x",
            "topic:/e/k",
            &long_key,
        ] {
            let error = text.parse::<Address>().unwrap_err().to_string();
            assert!(error.contains("<exchange type>://<exchange>/<routing key>/<queue>"), "{text}");
        }
    }
}
