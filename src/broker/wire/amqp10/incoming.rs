//! What a broker says, apart from transfers.
//!
//! Only the fields that matter here are read, so no encoding or extension in the others can keep
//! the source from connecting.

use std::ops::RangeInclusive;

use super::{
    item::{Item, Items},
    protocol_error,
};
use crate::{BrokerError, BrokerErrorKind, broker::error::Redirect};

/// A frame's descriptor is either the code or the name.
const DESCRIPTORS: [(u64, &str); 11] = [
    (0x10, "amqp:open:list"),
    (0x11, "amqp:begin:list"),
    (0x12, "amqp:attach:list"),
    (0x13, "amqp:flow:list"),
    (0x15, "amqp:disposition:list"),
    (0x16, "amqp:detach:list"),
    (0x17, "amqp:end:list"),
    (0x18, "amqp:close:list"),
    (0x40, "amqp:sasl-mechanisms:list"),
    (0x42, "amqp:sasl-challenge:list"),
    (0x44, "amqp:sasl-outcome:list"),
];

/// The `snd-settle-mode` of a sender that waits for no acknowledgement.
const SENDS_SETTLED: u64 = 1;

pub(crate) enum Incoming {
    SaslMechanisms(Vec<String>),
    SaslChallenge,
    /// The outcome's code.
    SaslOutcome(Option<u64>),
    Open(Greeting),
    Begin {
        next_outgoing_id: u32,
    },
    Attach {
        handle: u32,
        /// Whether the broker's end is the one that receives.
        is_receiver: bool,
        /// `None` is a refusal, and the detach that follows says why.
        sender: Option<Sender>,
    },
    /// A flow that is about a link.
    Flow {
        handle: u32,
        delivery_count: Option<u32>,
        credit: u32,
        wants_echo: bool,
    },
    /// The broker has settled these deliveries. If it rejected our outcome, the error says why.
    Settled(RangeInclusive<u32>, Option<BrokerError>),
    /// The broker has released deliveries without settling them, as RabbitMQ does from 4.3 on.
    TakenBack,
    Ended(Scope, Option<BrokerError>),
    Other,
}

/// What a detach, an end or a close ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    /// With the broker's handle.
    Link(u32),
    Session,
    Connection,
}

/// What the broker says of itself.
pub(crate) struct Greeting {
    /// 0 for none.
    pub idle_millis: u32,
    pub product: String,
    pub version: String,
    pub property_names: Vec<String>,
    pub capabilities: Vec<String>,
}

/// The broker's end of a link.
pub(crate) struct Sender {
    pub sends_settled: bool,
    pub delivery_count: u32,
    pub capabilities: Vec<String>,
    /// Whether the source outlasts the link.
    pub is_durable: bool,
    /// Whether the source says that each link gets its own copies.
    pub is_topic: bool,
    /// The key of each filter that is in place, with its value if that is text.
    pub filters: Vec<(String, Option<String>)>,
}

impl Incoming {
    pub(crate) fn read(frame: &[u8]) -> Result<Self, BrokerError> {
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
                let [_, _, _, _, idle_time_out, _, _, capabilities, _, properties, ..] = fields;
                let property = |name| entry(properties, name).and_then(text).unwrap_or_default();
                Self::Open(Greeting {
                    idle_millis: number(idle_time_out).unwrap_or(0),
                    product: property("product"),
                    version: property("version"),
                    property_names: entries(properties).map(|(name, _)| name).collect(),
                    capabilities: symbols(capabilities),
                })
            }
            "amqp:begin:list" => Self::Begin { next_outgoing_id: number(fields[1]).unwrap_or(0) },
            "amqp:attach:list" => Self::Attach {
                handle: number(fields[1]).unwrap_or(0),
                is_receiver: fields[2].is_true(),
                sender: Sender::read(fields),
            },
            "amqp:flow:list" => {
                let [_, _, _, _, handle, delivery_count, credit, _, _, echo, ..] = fields;
                number(handle).map_or(Self::Other, |handle| Self::Flow {
                    handle,
                    delivery_count: number(delivery_count),
                    credit: number(credit).unwrap_or(0),
                    wants_echo: echo.is_true(),
                })
            }
            "amqp:disposition:list" => {
                let [is_receiver, first, last, settled, state, ..] = fields;
                let is_released = state
                    .described()
                    .is_some_and(|(name, _)| name.names(0x26, "amqp:released:list"));
                match number(first).filter(|_| !is_receiver.is_true()) {
                    Some(first) if settled.is_true() => {
                        Self::Settled(first..=number(last).unwrap_or(first), rejection(state))
                    }
                    Some(_) if is_released => Self::TakenBack,
                    _ => Self::Other,
                }
            }
            "amqp:detach:list" => {
                Self::Ended(Scope::Link(number(fields[0]).unwrap_or(0)), error(fields[2]))
            }
            "amqp:end:list" => Self::Ended(Scope::Session, error(fields[0])),
            "amqp:close:list" => Self::Ended(Scope::Connection, error(fields[0])),
            _ => Self::Other,
        })
    }
}

impl Scope {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Link(_) => "link",
            Self::Session => "session",
            Self::Connection => "connection",
        }
    }
}

impl Sender {
    fn read(attach: [Item<'_>; 12]) -> Option<Self> {
        let [_, _, _, settle_mode, _, source, _, _, _, delivery_count, _, capabilities] = attach;
        let [_, durable, expiry, _, _, _, mode, filters, _, _, kinds] =
            source.described()?.1.fields()?;
        let filters = entries(filters).filter(|(_, filter)| !filter.is_null());
        let value = |filter: Item<'_>| text(filter.described().map_or(filter, |(_, value)| value));
        Some(Self {
            sends_settled: settle_mode.unsigned() == Some(SENDS_SETTLED),
            delivery_count: number(delivery_count).unwrap_or(0),
            capabilities: symbols(capabilities),
            is_durable: durable.unsigned().is_some_and(|durability| durability > 0)
                || expiry.text() == Some(b"never"),
            is_topic: mode.text() == Some(b"copy")
                || symbols(kinds).iter().any(|kind| kind == "topic"),
            filters: filters.map(|(key, filter)| (key, value(filter))).collect(),
        })
    }
}

fn rejection(state: Item<'_>) -> Option<BrokerError> {
    let (_, outcome) =
        state.described().filter(|(name, _)| name.names(0x25, "amqp:rejected:list"))?;
    error(outcome.fields::<1>()?[0])
}

fn error(item: Item<'_>) -> Option<BrokerError> {
    let [condition, reason, info] = item.described()?.1.fields()?;
    let [condition, reason] = [condition, reason].map(text).map(Option::unwrap_or_default);
    let detail = |name| entry(info, name).and_then(text);
    if matches!(condition.as_str(), "amqp:connection:redirect" | "amqp:link:redirect")
        && let Some(host) = detail("network-host")
    {
        // Brokers write the port as any kind of integer.
        let port = entry(info, "port").and_then(integer).and_then(|port| port.try_into().ok());
        let (hostname, address) = (detail("hostname"), detail("address"));
        return Some(BrokerError::redirected(Redirect { host, port, hostname, address }));
    }
    // Another connection has our container's id, which is that of a durable subscription.
    if detail("invalid-field").is_some_and(|field| field == "container-id") {
        return Some(BrokerError::from_broker(BrokerErrorKind::InUse, &reason, condition));
    }
    Some(BrokerError::from_condition(&condition, &reason))
}

pub(crate) fn entry<'a>(map: Item<'a>, name: &str) -> Option<Item<'a>> {
    entries(map).find(|(key, _)| key == name).map(|(_, value)| value)
}

pub(crate) fn integer(item: Item<'_>) -> Option<u64> {
    item.unsigned().or_else(|| item.signed()?.try_into().ok())
}

fn number(item: Item<'_>) -> Option<u32> {
    item.unsigned()?.try_into().ok()
}

pub(crate) fn text(item: Item<'_>) -> Option<String> {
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
                   Ok(Incoming::Open(Greeting { idle_millis: 9, product, version, .. }))
        if product == "RabbitMQ" && version == "4.2.5"
               ));
    }

    #[test]
    fn a_source_may_have_its_own_distribution_mode_and_a_null_filter_is_not_in_place() {
        let filters = compound(0xc1, 4, b"\xa3\x01a\x40\xa3\x01b\x00\x53\x04\xa1\x01x");
        let source = described(0x28, &[NULL, NULL, NULL, NULL, NULL, NULL, b"\xa3\x01z", &filters]);
        let attach = described(0x12, &[NULL, NULL, NULL, NULL, NULL, &source]);
        let Ok(Incoming::Attach { sender: Some(sender), .. }) = Incoming::read(&attach) else {
            panic!()
        };
        assert_eq!(sender.filters, [("b".into(), Some("x".into()))]);
    }
}
