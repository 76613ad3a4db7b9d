use amqp_source_codecs::event::{Metadata, Timestamp, Value};
use bytes::Bytes;

/// A message for a [`TestRun`](super::TestRun). Text and bytes convert into one with no metadata.
#[derive(Clone, Debug)]
#[must_use]
pub struct Message {
    pub(super) body: Bytes,
    pub(super) metadata: Metadata,
}

impl Message {
    /// A message that is received now.
    pub fn new(body: impl AsRef<[u8]>) -> Self {
        let metadata = Metadata { timestamp: Timestamp::now(), ..Metadata::default() };
        Self { body: Bytes::copy_from_slice(body.as_ref()), metadata }
    }

    /// Sets the key that it was published with.
    pub fn with_routing_key(mut self, key: &str) -> Self {
        self.metadata.routing_key = key.into();
        self
    }

    /// Sets the exchange that it was published to.
    pub fn with_exchange(mut self, exchange: &str) -> Self {
        self.metadata.exchange = exchange.into();
        self
    }

    /// Sets a header.
    pub fn with_header(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.metadata.headers.insert(name, value);
        self
    }

    /// Sets a property, such as `content_type`, `content_encoding` or `message_id`.
    pub fn with_property(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.metadata.properties.insert(name, value);
        self
    }

    /// Sets its `timestamp` property.
    pub fn with_timestamp(mut self, timestamp: Timestamp) -> Self {
        self.metadata.timestamp = timestamp;
        self.with_property("timestamp", timestamp)
    }

    /// Marks it as one that the broker has delivered before.
    pub fn redelivered(mut self) -> Self {
        self.metadata.redelivered = true;
        self
    }
}

impl<T: AsRef<[u8]>> From<T> for Message {
    fn from(body: T) -> Self {
        Self::new(body)
    }
}
