//! What a broker says, apart from transfers.
//!
//! Only the fields that matter here are read, so no encoding or extension in the others can keep
//! the source from connecting.

use super::{
    item::{Item, Items},
    protocol_error,
};
use crate::{BrokerError, BrokerErrorKind, broker::major_and_minor};

/// A frame's descriptor is either the code or the name.
const DESCRIPTORS: [(u64, &str); 10] = [
    (0x10, "amqp:open:list"),
    (0x11, "amqp:begin:list"),
    (0x12, "amqp:attach:list"),
    (0x13, "amqp:flow:list"),
    (0x16, "amqp:detach:list"),
    (0x17, "amqp:end:list"),
    (0x18, "amqp:close:list"),
    (0x40, "amqp:sasl-mechanisms:list"),
    (0x42, "amqp:sasl-challenge:list"),
    (0x44, "amqp:sasl-outcome:list"),
];

/// The `snd-settle-mode` of a sender that waits for no acknowledgement.
const SENDS_SETTLED: u64 = 1;

pub(super) enum Incoming {
    SaslMechanisms(Vec<String>),
    SaslChallenge,
    /// The outcome's code.
    SaslOutcome(Option<u64>),
    Open {
        /// 0 for none.
        idle_millis: u32,
        /// The major and minor version, if the broker is RabbitMQ.
        rabbitmq: Option<(u32, u32)>,
        /// What the broker calls itself.
        product: String,
    },
    Begin {
        next_outgoing_id: u32,
    },
    /// `None` is a refusal, and the detach that follows says why.
    Attach(Option<Sender>),
    Flow {
        delivery_count: Option<u32>,
        wants_echo: bool,
    },
    Ended(Scope, Option<BrokerError>),
    Other,
}

/// What a detach, an end or a close ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scope {
    Link,
    Session,
    Connection,
}

/// The broker's end of a link.
pub(super) struct Sender {
    pub sends_settled: bool,
    pub delivery_count: u32,
    pub capabilities: Vec<String>,
    /// The key of each filter that is in place, with its value if that is text.
    pub filters: Vec<(String, Option<String>)>,
}

impl Incoming {
    pub(super) fn read(frame: &[u8]) -> Result<Self, BrokerError> {
        let described = Items::new(frame).next_described();
        let (descriptor, fields): (_, [Item<'_>; 12]) = described
            .and_then(|(descriptor, list)| Some((descriptor, list.fields()?)))
            .ok_or_else(|| protocol_error("a malformed frame"))?;
        let known = DESCRIPTORS.into_iter().find(|(code, name)| descriptor.names(*code, name));
        Ok(match known.map_or("", |(_, name)| name) {
            "amqp:sasl-mechanisms:list" => Self::SaslMechanisms(symbols(fields[0])),
            "amqp:sasl-challenge:list" => Self::SaslChallenge,
            "amqp:sasl-outcome:list" => Self::SaslOutcome(fields[0].unsigned()),
            "amqp:open:list" => {
                let [_, _, _, _, idle_time_out, _, _, _, _, properties, ..] = fields;
                let idle_millis = number(idle_time_out).unwrap_or(0);
                let product = property(properties, "product").unwrap_or_default();
                Self::Open { idle_millis, rabbitmq: rabbitmq_version(properties), product }
            }
            "amqp:begin:list" => Self::Begin { next_outgoing_id: number(fields[1]).unwrap_or(0) },
            "amqp:attach:list" => Self::Attach(Sender::read(fields)),
            "amqp:flow:list" => {
                let [_, _, _, _, _, delivery_count, _, _, _, echo, ..] = fields;
                Self::Flow { delivery_count: number(delivery_count), wants_echo: echo.is_true() }
            }
            "amqp:detach:list" => Self::Ended(Scope::Link, error(fields[2])),
            "amqp:end:list" => Self::Ended(Scope::Session, error(fields[0])),
            "amqp:close:list" => Self::Ended(Scope::Connection, error(fields[0])),
            _ => Self::Other,
        })
    }
}

impl Scope {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Link => "link",
            Self::Session => "session",
            Self::Connection => "connection",
        }
    }
}

impl Sender {
    fn read(attach: [Item<'_>; 12]) -> Option<Self> {
        let [_, _, _, settle_mode, _, source, _, _, _, delivery_count, _, capabilities] = attach;
        let [.., filters] = source.described()?.1.fields::<8>()?;
        let filters = entries(filters).filter(|(_, filter)| !filter.is_null());
        let value = |filter: Item<'_>| text(filter.described().map_or(filter, |(_, value)| value));
        Some(Self {
            sends_settled: settle_mode.unsigned() == Some(SENDS_SETTLED),
            delivery_count: number(delivery_count).unwrap_or(0),
            capabilities: symbols(capabilities),
            filters: filters.map(|(key, filter)| (key, value(filter))).collect(),
        })
    }
}

fn property(properties: Item<'_>, name: &str) -> Option<String> {
    text(entries(properties).find(|(key, _)| key == name)?.1)
}

fn rabbitmq_version(properties: Item<'_>) -> Option<(u32, u32)> {
    property(properties, "product").filter(|product| product.contains("RabbitMQ"))?;
    Some(major_and_minor(&property(properties, "version").unwrap_or_default()))
}

fn error(item: Item<'_>) -> Option<BrokerError> {
    let [condition, reason] =
        item.described()?.1.fields()?.map(text).map(Option::unwrap_or_default);
    let kind = match condition.strip_prefix("amqp:").unwrap_or_default() {
        "not-found" | "resource-deleted" => BrokerErrorKind::Missing,
        "precondition-failed" => BrokerErrorKind::Conflict,
        "unauthorized-access"
        | "not-allowed"
        | "not-implemented"
        | "invalid-field"
        | "resource-locked" => BrokerErrorKind::Refused,
        _ => BrokerErrorKind::Unavailable,
    };
    Some(BrokerError::from_broker(kind, &reason, condition))
}

fn number(item: Item<'_>) -> Option<u32> {
    item.unsigned()?.try_into().ok()
}

fn text(item: Item<'_>) -> Option<String> {
    item.text().map(|bytes| String::from_utf8_lossy(bytes).into())
}

/// A field that may have several symbols has an array of them, or just one.
fn symbols(item: Item<'_>) -> Vec<String> {
    match item.members() {
        Some(array) => array.items.map_while(text).collect(),
        None => Vec::from_iter(text(item)),
    }
}

/// A map's entries. Its keys should be symbols, and some peers write strings.
fn entries(map: Item<'_>) -> impl Iterator<Item = (String, Item<'_>)> {
    let mut items = map.members().filter(|_| map.is_map()).map_or(Items::new(&[]), |map| map.items);
    std::iter::from_fn(move || Some((text(items.next()?).unwrap_or_default(), items.next()?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A list, a map or an array of `count` members.
    fn compound(code: u8, count: u8, content: &[u8]) -> Vec<u8> {
        [&[code, content.len() as u8 + 1, count], content].concat()
    }

    fn described(code: u8, fields: &[&[u8]]) -> Vec<u8> {
        [vec![0x00, 0x53, code], compound(0xc0, fields.len() as u8, &fields.concat())].concat()
    }

    const NULL: &[u8] = b"\x40";

    #[test]
    fn mechanisms_are_one_symbol_or_an_array_under_a_code_or_a_name() {
        let named = [&b"\x00\xa3\x19amqp:sasl-mechanisms:list"[..], b"\xc0\x04\x01\xa3\x01A"];
        for (frame, want) in [
            (named.concat(), &["A"][..]),
            (described(0x40, &[&compound(0xe0, 2, b"\xa3\x01A\x01B")]), &["A", "B"]),
            (described(0x40, &[&compound(0xe0, 0, b"\xa3")]), &[]),
            (described(0x40, &[b"\xf0\0\0\0\x05\xff\xff\xff\xff\x40"]), &[]),
        ] {
            let Ok(Incoming::SaslMechanisms(offered)) = Incoming::read(&frame) else { panic!() };
            assert_eq!(offered, want);
        }
    }

    #[test]
    fn an_open_may_have_empty_arrays_and_strings_for_keys() {
        let properties = b"\xa1\x07product\xa1\x08RabbitMQ\xa3\x07version\xa1\x054.2.5";
        let (properties, empty) = (compound(0xc1, 4, properties), compound(0xe0, 0, b""));
        let open: [&[u8]; _] =
            [NULL, NULL, NULL, NULL, b"\x52\x09", &empty, &empty, &empty, NULL, &properties];
        assert!(matches!(
            Incoming::read(&described(0x10, &open)),
            Ok(Incoming::Open { idle_millis: 9, rabbitmq: Some((4, 2)), product }) if product == "RabbitMQ"
        ));
    }

    #[test]
    fn a_source_may_have_its_own_distribution_mode_and_a_null_filter_is_not_in_place() {
        let filters = compound(0xc1, 4, b"\xa3\x01a\x40\xa3\x01b\x00\x53\x04\xa1\x01x");
        let source = described(0x28, &[NULL, NULL, NULL, NULL, NULL, NULL, b"\xa3\x01z", &filters]);
        let attach = described(0x12, &[NULL, NULL, NULL, NULL, NULL, &source]);
        let Ok(Incoming::Attach(Some(sender))) = Incoming::read(&attach) else { panic!() };
        assert_eq!(sender.filters, [("b".into(), Some("x".into()))]);
    }
}
