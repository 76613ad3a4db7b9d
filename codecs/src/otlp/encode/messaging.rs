//! A message's metadata as attributes, under OpenTelemetry's conventions for messaging.

use opentelemetry_proto::tonic::common::v1::KeyValue;

use super::common::{attribute, attributes};
use crate::event::{
    Claims, Event, Metadata, MetadataField, Object, Place, PlaceContent, Text, Value,
};

/// `own`, and then what is the same for a stream of messages. A metric point gets no more,
/// since every distinct set of attributes is a series.
pub(super) fn for_point(event: &Event, own: &Object) -> Vec<KeyValue> {
    join(own, destination(event.metadata()))
}

/// `own`, all the metadata, and the event's notes.
pub(super) fn for_record(event: &Event, own: &Object) -> Vec<KeyValue> {
    let metadata = event.metadata();
    let property = |name| metadata.properties.get(name).map(|value| value.to_text().into());
    let per_message = [
        ("messaging.rabbitmq.message.delivery_tag", Some(metadata.offset.into())),
        ("messaging.message.id", property("message_id")),
        ("messaging.message.conversation_id", property("correlation_id")),
    ];
    let mut added: Vec<_> = destination(metadata).chain(present(per_message)).collect();
    for place in metadata.layout.unclaimed(Claims::default()) {
        add_requested(place, "", metadata, &mut added);
    }
    for (mut name, value) in notes(event) {
        while own.get(&name).is_some() {
            name = format!("_{name}").into();
        }
        added.push((name, value));
    }
    join(own, added)
}

/// The event's notes, as text.
pub(super) fn notes(event: &Event) -> impl Iterator<Item = (Text, Value)> {
    event.note_fields().into_iter().map(|(name, value)| (name, value.to_text().into()))
}

fn join(own: &Object, added: impl IntoIterator<Item = (Text, Value)>) -> Vec<KeyValue> {
    let added = added.into_iter().filter(|(name, _)| own.get(name).is_none());
    let mut all = attributes(own);
    all.extend(added.map(|(name, value)| attribute(&name, &value)));
    all
}

fn destination(metadata: &Metadata) -> impl Iterator<Item = (Text, Value)> {
    let exchange = match metadata.exchange.as_bytes() {
        b"" => Some(Text::from_static("amq.default").into()),
        _ => metadata.value(MetadataField::Exchange),
    };
    let has_key = !metadata.routing_key.as_bytes().is_empty();
    let routing_key = metadata.value(MetadataField::RoutingKey).filter(|_| has_key);
    present([
        ("messaging.system", Some(Text::from_static("rabbitmq").into())),
        ("messaging.destination.name", exchange),
        ("messaging.rabbitmq.destination.routing_key", routing_key),
    ])
}

fn present(entries: [(&'static str, Option<Value>); 3]) -> impl Iterator<Item = (Text, Value)> {
    entries.into_iter().filter_map(|(name, value)| Some((Text::from_static(name), value?)))
}

/// Adds the metadata that the conventions have no name for, under the path that the layout gives.
fn add_requested(place: &Place, prefix: &str, metadata: &Metadata, added: &mut Vec<(Text, Value)>) {
    use MetadataField::{ExchangeBytes, Headers, Properties, RoutingKeyBytes};
    let path = || format!("{prefix}{}", place.name);
    match &place.content {
        PlaceContent::Object(inner) => {
            let prefix = path() + ".";
            inner.iter().for_each(|place| add_requested(place, &prefix, metadata, added));
        }
        PlaceContent::Field(field @ (Headers | Properties | RoutingKeyBytes | ExchangeBytes)) => {
            added.extend(metadata.value(*field).map(|value| (path().into(), value)));
        }
        PlaceContent::Field(_) => {}
    }
}
