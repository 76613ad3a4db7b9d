use std::{sync::Arc, time::Duration};

use amqp_source_codecs::event::{Event, Layout, Metadata, Timestamp};
use bytes::Bytes;

use super::{Processor, Stall, Unpacked, Unpacker};
use crate::message::Body;

/// Decodes bodies with no broker. Undecodable input is always among the events.
pub struct BodyDecoder {
    unpacker: Unpacker,
    layout: Arc<Layout>,
    messages: u64,
}

impl BodyDecoder {
    pub(crate) fn new(processor: &Processor, layout: Arc<Layout>) -> Self {
        Self { unpacker: Unpacker::new(processor), layout, messages: 0 }
    }

    /// The events of one more message, with this `content_encoding` if any.
    pub fn decode(&mut self, body: Bytes, content_encoding: Option<&str>) -> Vec<Event> {
        self.messages += 1;
        let metadata = Metadata {
            offset: self.messages,
            timestamp: Timestamp::now(),
            properties: content_encoding
                .map(|label| ("content_encoding", label))
                .into_iter()
                .collect(),
            layout: self.layout.clone(),
            ..Metadata::default()
        };
        let mut out = Unpacked::default();
        let (body, metadata) = (Body::Bytes(body), Arc::new(metadata));
        match self.unpacker.unpack(self.messages, &body, &metadata, None, Duration::ZERO, &mut out)
        {
            Ok(()) => out.events,
            Err(Stall::OverLimit) => unreachable!("it was given no limit"),
        }
    }

    /// The undecodable events for the frames that no message completed.
    pub fn finish(mut self) -> Vec<Event> {
        let mut out = Unpacked::default();
        self.unpacker.expire(Duration::MAX, &mut out);
        out.events
    }
}
