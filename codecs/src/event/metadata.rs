use std::sync::Arc;

use super::{Layout, MetadataField, Object, RawText, Text, Timestamp, Value};

/// What the broker says about a message. It is built once, and the message's events share it.
#[derive(Clone, Debug, Default)]
pub struct Metadata {
    /// The key that the message was published with.
    pub routing_key: RawText,
    /// The exchange that it was published to.
    pub exchange: RawText,
    /// The stream offset on a stream, else the delivery tag.
    pub offset: u64,
    /// Whether the broker has delivered it before.
    pub redelivered: bool,
    /// The message's `timestamp` property, else the time of receipt.
    pub timestamp: Timestamp,
    /// The headers. Text that is not UTF-8 is repaired. The exact bytes of such a value are in
    /// `NAME_base64`, and those of such a name are in `NAME_name_base64`.
    pub headers: Object,
    /// The properties that the producer set, such as `content_type`, on the same terms.
    pub properties: Object,
    /// The product that the broker says it is, such as `RabbitMQ`. It is empty if that is unknown.
    pub broker_product: Text,
    /// Where these fields go when an event is written, as the source's `*_key` options say.
    pub layout: Arc<Layout>,
}

impl Metadata {
    /// The partition that the message came from, if the source reads a super stream.
    pub fn partition(&self) -> Option<&str> {
        self.layout.partition.as_deref()
    }

    /// The stream or partition in which [`offset`](Self::offset) counts, if the message is from one.
    pub fn stream(&self) -> Option<&str> {
        self.layout.stream.as_deref()
    }

    /// The value that is written for `field`, if this message has one.
    pub(crate) fn value(&self, field: MetadataField) -> Option<Value> {
        let repaired = |text: &RawText| Text::repair(text.0.clone()).0.into();
        let exact = |text: &RawText| (!text.is_utf8()).then(|| Value::Bytes(text.0.clone()));
        match field {
            MetadataField::RoutingKey => Some(repaired(&self.routing_key)),
            MetadataField::RoutingKeyBytes => exact(&self.routing_key),
            MetadataField::Exchange => Some(repaired(&self.exchange)),
            MetadataField::ExchangeBytes => exact(&self.exchange),
            MetadataField::Offset => Some(self.offset.into()),
            MetadataField::Partition => self.layout.partition.clone().map(Value::from),
            MetadataField::Headers => Some(self.headers.clone().into()),
            MetadataField::Properties => Some(self.properties.clone().into()),
            MetadataField::SourceType => Some(Text::from_static("amqp").into()),
            MetadataField::Timestamp => Some(self.timestamp.into()),
        }
    }

    /// The `content_type` property without its parameters, in the producer's letter case.
    #[inline]
    pub fn media_type(&self) -> Option<&str> {
        self.properties.get("content_type")?.as_str().map(amqp_source_framing::media_type)
    }

    /// About how many bytes of memory the metadata keeps alive.
    pub fn footprint(&self) -> usize {
        let named = |object: &Object| {
            object.footprint() + object.iter().map(|(name, _)| name.len()).sum::<usize>()
        };
        size_of::<Self>() + named(&self.headers) + named(&self.properties)
    }

    /// A copy that can be kept for long. The original's text keeps its whole read buffer alive.
    pub fn unshared(&self) -> Self {
        Self {
            routing_key: RawText(self.routing_key.as_bytes().to_vec().into()),
            exchange: RawText(self.exchange.as_bytes().to_vec().into()),
            headers: unshared_object(&self.headers),
            properties: unshared_object(&self.properties),
            broker_product: self.broker_product.clone(),
            layout: self.layout.clone(),
            ..*self
        }
    }
}

fn unshared_object(object: &Object) -> Object {
    let entries = object.iter().map(|(name, value)| (name.as_str().into(), unshared(value)));
    Object::from_unique(entries.collect())
}

fn unshared(value: &Value) -> Value {
    match value {
        Value::Text(text) => text.as_str().into(),
        Value::Bytes(bytes) => Value::Bytes(bytes.to_vec().into()),
        Value::Array(elements) => Value::Array(elements.iter().map(unshared).collect()),
        Value::Object(object) => unshared_object(object).into(),
        scalar => scalar.clone(),
    }
}
