//! Gives the fuzz targets the links' readers of what producers wrote.

use amqp_source_codecs::{
    decoding::{BytesDecoder, Events},
    event::{Event, Log, Metadata},
};
use bytes::Bytes;

use crate::{
    broker::link::{Delivery, amqp10, amqp091, stream, values},
    message::Body,
};

/// An event with the headers and properties of a content header's flags and property list.
pub fn amqp091_properties(input: Bytes) -> Vec<Event> {
    let mut metadata = Metadata::default();
    amqp091::content::read_properties(input, &mut metadata);
    vec![metadata_event(metadata)]
}

/// An event with the metadata of an AMQP 1.0 message, and those of its structured body.
pub fn amqp10_message(message: Bytes) -> Vec<Event> {
    let reader = amqp10::message::MessageReader {
        broker_product: Default::default(),
        layout: Default::default(),
        is_rabbitmq: true,
        is_stream: true,
    };
    // The same bytes may also be a body that RabbitMQ hands over AMQP 0-9-1.
    if let Body::Wrapped(wrapped, unwrap) = values::body::encoded_body(message.clone()) {
        assert!(unwrap(&wrapped).len() < message.len());
    }
    delivery_events(reader.read(1, &message, Default::default()))
}

/// The same for each message in a chunk of the stream protocol, whatever its CRC says.
pub fn stream_chunk(chunk: &[u8]) -> Vec<Event> {
    stream::read_for_fuzzing(chunk).into_iter().take(100).flat_map(delivery_events).collect()
}

fn delivery_events(Delivery { body, metadata, .. }: Delivery) -> Vec<Event> {
    let mut events = vec![metadata_event(Metadata::clone(&metadata))];
    if let Body::Structured(body, decode) = body {
        let _ = decode(&body, &BytesDecoder, &mut Events::new(&mut events, metadata, body.len()));
    }
    events
}

fn metadata_event(metadata: Metadata) -> Event {
    let message = vec![metadata.headers.clone().into(), metadata.properties.clone().into()];
    Event::new(Log::from_message(message), metadata.into())
}
