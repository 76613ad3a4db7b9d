//! The attributes that a record gains: its message's metadata under OpenTelemetry's conventions for
//! messaging, the event's notes, and the fixed resource. None replaces a producer's own.

use std::{ptr, sync::Arc};

use opentelemetry_proto::tonic::common::v1::{KeyValue, any_value::Value as Any};

use super::{
    RecordOptions,
    common::{attribute, pair},
};
use crate::event::{
    Claims, Event, Metadata, MetadataField, Object, Place, PlaceContent, Text, Value,
};

const RABBITMQ: &str = "rabbitmq";

/// A word in the product's name that a broker announces, and the `messaging.system` for it.
const SYSTEMS: [(&str, &str); 5] = [
    ("rabbitmq", RABBITMQ),
    ("lavinmq", "lavinmq"),
    ("activemq", "activemq"),
    ("artemis", "activemq"),
    ("qpid", "qpid"),
];

pub(super) struct Added<'a> {
    options: &'a RecordOptions,
    /// The attributes of the last message, whose other events come next.
    last: Option<(Arc<Metadata>, MessageAttributes)>,
}

struct MessageAttributes {
    /// What is the same for a stream of messages, and then the ids of this one.
    conventional: Vec<KeyValue>,
    steady_count: usize,
    /// The headers and properties, if the source's settings ask for them.
    requested: Vec<KeyValue>,
}

impl<'a> Added<'a> {
    pub(super) fn new(options: &'a RecordOptions) -> Self {
        Self { options, last: None }
    }

    /// The fixed attributes that `resource` does not have.
    pub(super) fn extend_resource(&self, resource: &mut Vec<KeyValue>) {
        for (name, value) in self.options.resource.iter() {
            if !has(resource, name) {
                resource.push(attribute(name, value));
            }
        }
    }

    /// Only what is the same for a stream of messages, since each set of attributes is a series.
    pub(super) fn extend_point(&mut self, event: &Event, attributes: &mut Vec<KeyValue>) {
        if self.wants_conventional(event) {
            let message = self.of_message(event.metadata());
            add_missing(&message.conventional[..message.steady_count], attributes);
        }
    }

    pub(super) fn fixed_resource(&self) -> &Object {
        &self.options.resource
    }

    /// The metadata for a log record or a span: that of the conventions, and what the user asked for.
    pub(super) fn for_record(&mut self, event: &Event) -> (&[KeyValue], &[KeyValue]) {
        let wants_conventional = self.wants_conventional(event);
        if !wants_conventional && event.is_from_otlp() {
            return (&[], &[]);
        }
        let message = self.of_message(event.metadata());
        (if wants_conventional { &message.conventional } else { &[] }, &message.requested)
    }

    pub(super) fn extend_record(&mut self, event: &Event, attributes: &mut Vec<KeyValue>) {
        let (conventional, requested) = self.for_record(event);
        add_missing(conventional, attributes);
        for pair in requested {
            let key = free_name(&pair.key, |name| has(attributes, name));
            attributes.push(KeyValue { key, ..pair.clone() });
        }
    }

    fn wants_conventional(&self, event: &Event) -> bool {
        self.options.amqp_attributes.unwrap_or_else(|| !event.is_from_otlp())
    }

    fn of_message(&mut self, metadata: &Arc<Metadata>) -> &MessageAttributes {
        self.last.take_if(|(last, _)| !ptr::eq(&**last, &**metadata));
        &self.last.get_or_insert_with(|| (metadata.clone(), MessageAttributes::of(metadata))).1
    }
}

impl MessageAttributes {
    fn of(metadata: &Metadata) -> Self {
        let system = system(&metadata.broker_product);
        let text = |name, value: String| pair(name, Any::StringValue(value));
        let mut conventional = Vec::with_capacity(4);
        conventional.push(text("messaging.system", system.into()));
        let is_shown = |field| !metadata.layout.hides(field);
        let shows_key = is_shown(MetadataField::RoutingKey);
        let destination = destination(metadata, system)
            .filter(|_| shows_key && is_shown(MetadataField::Exchange));
        conventional.extend(destination.map(|name| text("messaging.destination.name", name)));
        if system == RABBITMQ && shows_key && !metadata.routing_key.as_bytes().is_empty() {
            let key = metadata.routing_key.to_str_lossy().into();
            conventional.push(text("rabbitmq.destination.routing_key", key));
        }
        let steady_count = conventional.len();

        if system == RABBITMQ && is_shown(MetadataField::Offset) {
            conventional.push(attribute("rabbitmq.message.delivery_tag", &metadata.offset.into()));
        }
        for (name, property) in [
            ("messaging.message.id", "message_id"),
            ("messaging.message.conversation_id", "correlation_id"),
        ] {
            let value =
                metadata.properties.get(property).filter(|_| is_shown(MetadataField::Properties));
            conventional.extend(value.map(|value| text(name, value.to_text().as_str().into())));
        }
        let mut requested = Vec::new();
        for place in metadata.layout.unclaimed(Claims::default()) {
            add_requested(place, "", metadata, &mut requested);
        }
        Self { conventional, steady_count, requested }
    }
}

pub(super) fn add_notes(notes: Vec<(Text, Value)>, attributes: &mut Vec<KeyValue>) {
    let named = named_notes(notes, |name| has(attributes, name));
    attributes.extend(named);
}

/// The event's notes as text, under names that are free.
pub(super) fn named_notes(
    notes: Vec<(Text, Value)>,
    is_taken: impl Fn(&str) -> bool,
) -> Vec<KeyValue> {
    let named = notes.into_iter().map(|(name, value)| {
        pair(&free_name(&name, &is_taken), Any::StringValue(value.to_text().as_str().into()))
    });
    named.collect()
}

/// `name`, with underscores in front until it is not taken.
pub(super) fn free_name(name: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let mut name = name.to_string();
    while is_taken(&name) {
        name.insert(0, '_');
    }
    name
}

fn add_missing(added: &[KeyValue], attributes: &mut Vec<KeyValue>) {
    let own = attributes.len();
    for attribute in added {
        if !has(&attributes[..own], &attribute.key) {
            attributes.push(attribute.clone());
        }
    }
}

fn has(attributes: &[KeyValue], name: &str) -> bool {
    attributes.iter().any(|attribute| attribute.key == name)
}

/// For a broker that gives no name that we know, the protocol's is the one that is surely true.
fn system(product: &str) -> &'static str {
    let mentions = |word: &str| {
        let mut parts = product.as_bytes().windows(word.len());
        parts.any(|part| part.eq_ignore_ascii_case(word.as_bytes()))
    };
    SYSTEMS.into_iter().find(|(word, _)| mentions(word)).map_or("amqp", |(_, system)| system)
}

/// Where the message was published: `EXCHANGE:KEY`, or whichever of the two it has.
fn destination(metadata: &Metadata, system: &str) -> Option<String> {
    match (&*metadata.exchange.to_str_lossy(), &*metadata.routing_key.to_str_lossy()) {
        ("", "") => (system == RABBITMQ).then(|| "amq.default".into()),
        (only, "") | ("", only) => Some(only.into()),
        (exchange, key) => Some([exchange, key].join(":")),
    }
}

/// Adds the metadata that the conventions have no name for, under the path that the layout gives.
fn add_requested(place: &Place, prefix: &str, metadata: &Metadata, added: &mut Vec<KeyValue>) {
    use MetadataField::{ExchangeBytes, Headers, Properties, RoutingKeyBytes};
    let path = || format!("{prefix}{}", place.name);
    match &place.content {
        PlaceContent::Object(inner) => {
            let prefix = path() + ".";
            inner.iter().for_each(|place| add_requested(place, &prefix, metadata, added));
        }
        PlaceContent::Field(field @ (Headers | Properties | RoutingKeyBytes | ExchangeBytes)) => {
            added.extend(metadata.value(*field).map(|value| attribute(&path(), &value)));
        }
        PlaceContent::Field(_) => {}
    }
}
