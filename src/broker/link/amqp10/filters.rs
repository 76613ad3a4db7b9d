//! The filters that a link asks for, and the check that the broker has put them in place.
//!
//! Each cell says how it is known: T from this project's tests, R from a single run, D from the
//! broker's documentation, and S from its source code. For any other broker, such as Azure Service
//! Bus, `validate --connect` shows what it confirms.
//!
//! | Broker | Direct | Topic | Headers | No-local | Selector | XQuery |
//! | --- | --- | --- | --- | --- | --- | --- |
//! | RabbitMQ 4.2 | As a binding (T) | As a binding (T) | As a binding (T) | No (T) | On streams only (T) | No (T) |
//! | Qpid C++ | Queues; direct, topic and XML exchanges (D) | Queues, topic exchanges (D) | Headers exchanges (D) | Not listed (D) | Yes (D) | XML exchanges (D) |
//! | Artemis | No (S) | No (S) | No (S) | On multicast addresses (S) | Yes (R) | No (S) |
//! | ActiveMQ Classic | No (S) | No (S) | No (S) | Yes (S) | Yes (R) | No (S) |
//! | Qpid Broker-J | Not tried | Not tried | Not tried | Not tried | Yes (R) | No (R) |
//! | Qpid Dispatch | No | No | No | No | No | No |
//!
//! The documentation is Red Hat Enterprise MRG 3's page on filters, and the source is Artemis's
//! `DefaultSenderController`.

use fe2o3_amqp_types::{
    messaging::FilterSet,
    primitives::{Symbol, Timestamp, Value},
};
use serde_amqp::{described::Described, descriptor::Descriptor};

use super::selector::as_sql;
use crate::{
    BrokerError,
    broker::wire::amqp10::incoming::Sender,
    config::{Filter, FilterType, StreamOffset},
};

/// Apache's number at IANA, which is the upper half of its descriptors.
const APACHE: u64 = 0x468c << 32;

const STREAM_OFFSET: &str = "rabbitmq:stream-offset-spec";

/// Event Hubs finds its filter by this key.
const PARTITION_START: &str = "apache.org:selector-filter:string";

/// The filters of one attach.
#[derive(Default)]
pub(super) struct Filters {
    pub set: FilterSet,
    /// The key of each filter that implements one of the user's, and so must be confirmed.
    required: Vec<(Symbol, FilterType)>,
}

impl Filters {
    /// Each filter with its registered descriptor.
    pub(super) fn registered(configured: &[Filter]) -> Self {
        let mut filters = Self::default();
        for (index, filter) in configured.iter().enumerate() {
            let text = || Value::String(filter.text());
            // Most brokers go by the descriptor, and the rest expect these keys of JMS clients.
            let (key, code, value) = match filter.kind {
                FilterType::DirectBinding => ("direct-binding".into(), 0, text()),
                FilterType::TopicBinding => ("topic-binding".into(), 1, text()),
                FilterType::HeadersBinding => ("headers-binding".into(), 2, headers(filter)),
                FilterType::NoLocal => ("no-local".into(), 3, Value::List(Vec::new())),
                FilterType::Selector => ("jms-selector".into(), 4, selector(configured).into()),
                FilterType::XQuery => (format!("xquery-{index}"), 5, text()),
            };
            filters.require(&key, filter.kind, Descriptor::Code(APACHE | code), value);
        }
        filters
    }

    /// The filters for a RabbitMQ stream: where to start, and an SQL filter in place of a selector.
    pub(super) fn for_stream(configured: &[Filter], start: StreamOffset) -> Self {
        let offset = match start {
            StreamOffset::First => "first".into(),
            StreamOffset::Last => "last".into(),
            StreamOffset::Next => "next".into(),
            StreamOffset::Number(offset) => Value::Ulong(offset),
            StreamOffset::Time(time) => {
                Value::Timestamp(Timestamp::from_milliseconds(time.as_millisecond()))
            }
        };
        let mut filters = Self::default();
        filters.insert(STREAM_OFFSET, Descriptor::Name(STREAM_OFFSET.into()), offset);
        if has_selector(configured) {
            let sql = Descriptor::Name("amqp:sql-filter".into());
            filters.require(
                "sql-filter",
                FilterType::Selector,
                sql,
                as_sql(&selector(configured)).into(),
            );
        }
        filters
    }

    /// The filter that says where to start on an Event Hubs partition, where offsets are sequence
    /// numbers. The hub refuses a number that it has not reached, so this asks for what follows the
    /// previous number.
    pub(super) fn for_partition(start: StreamOffset) -> Result<Self, BrokerError> {
        let condition = match start {
            StreamOffset::First | StreamOffset::Number(0) => "offset > '-1'".into(),
            StreamOffset::Next => "offset > '@latest'".into(),
            StreamOffset::Number(next) => format!("sequence-number > '{}'", next - 1),
            StreamOffset::Time(time) => format!("enqueued-time > '{}'", time.as_millisecond() - 1),
            StreamOffset::Last => {
                return Err(BrokerError::refused("an event hub has no `last` chunk; use `next`"));
            }
        };
        let (mut filters, selector) =
            (Self::default(), format!("amqp.annotation.x-opt-{condition}"));
        filters.insert(PARTITION_START, Descriptor::Code(APACHE | 4), selector.into());
        Ok(filters)
    }

    /// The first of the user's filters that is not among those that the broker says are in place.
    pub(super) fn missing_from(&self, sender: &Sender) -> Option<FilterType> {
        let is_in_place = |key: &Symbol| {
            let theirs = sender.filters.iter().find(|(name, _)| name == key.as_str());
            match (self.set.get(key), theirs) {
                (Some(Value::Described(ours)), Some((_, theirs))) => match &ours.value {
                    Value::String(text) => theirs.as_ref() == Some(text),
                    // A broker may write a map in its own order and types.
                    _ => true,
                },
                _ => false,
            }
        };
        self.required.iter().find(|(key, _)| !is_in_place(key)).map(|(_, kind)| *kind)
    }

    fn require(&mut self, key: &str, kind: FilterType, descriptor: Descriptor, value: Value) {
        self.insert(key, descriptor, value);
        self.required.push((key.into(), kind));
    }

    fn insert(&mut self, key: &str, descriptor: Descriptor, value: Value) {
        self.set.insert(key.into(), Value::Described(Box::new(Described { descriptor, value })));
    }
}

pub(super) fn has_selector(filters: &[Filter]) -> bool {
    filters.iter().any(|filter| filter.kind == FilterType::Selector)
}

pub(super) fn not_applied(kind: FilterType, cause: &str) -> BrokerError {
    BrokerError::refused(kind.not_applied(cause))
}

/// A broker applies one selector, so several are joined.
fn selector(filters: &[Filter]) -> String {
    let selectors = filters.iter().filter(|filter| filter.kind == FilterType::Selector);
    match Vec::from_iter(selectors.map(Filter::text)).as_slice() {
        [only] => only.clone(),
        several => format!("({})", several.join(") AND (")),
    }
}

fn headers(filter: &Filter) -> Value {
    let mut headers = filter.headers();
    headers.insert("x-match".into(), "all".into());
    amqp_value(&headers.into())
}

pub(super) fn amqp_value(value: &serde_json::Value) -> Value {
    use serde_json::Value as Json;
    match value {
        Json::Null => Value::Null,
        Json::Bool(flag) => Value::Bool(*flag),
        Json::String(text) => Value::String(text.clone()),
        Json::Number(number) => match number.as_i64() {
            Some(integer) => Value::Long(integer),
            None => Value::Double(number.as_f64().unwrap_or(f64::NAN).into()),
        },
        Json::Array(items) => Value::List(items.iter().map(amqp_value).collect()),
        Json::Object(map) => Value::Map(
            map.iter().map(|(name, value)| (name.as_str().into(), amqp_value(value))).collect(),
        ),
    }
}
