//! The id of an event from a stream, which is the same each time that the event is read.

use amqp_source_codecs::event::Event;
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use bytes::Bytes;
use sha2::{Digest, Sha256};

use crate::sink::EventIndex;

/// With this many bytes of a hash, even 10^12 events are unlikely to share one.
const ID_BYTES: usize = 18;

#[derive(Default)]
pub(super) struct StreamIds {
    last_frame: Option<(Bytes, [u8; 32])>,
}

impl StreamIds {
    /// Offsets start again in a stream that is made anew, and other brokers have streams of the same
    /// name. So the id also covers the frame, and what the producer said of its message.
    pub(super) fn of(&mut self, event: &Event, source: &str, index: EventIndex) -> Option<String> {
        let message = event.metadata();
        let stream = message.stream()?;
        let mut hash = Sha256::new_with_prefix(
            event.digest_frame(&mut self.last_frame, |it| Sha256::digest(it).into()),
        );
        hash.update(message.offset.to_be_bytes());
        [index.event, index.part].iter().for_each(|number| hash.update(number.to_be_bytes()));
        let [message_id, time] = ["message_id", "timestamp"]
            .map(|name| message.properties.get(name).map(|it| it.to_text()).unwrap_or_default());
        for text in [source, stream, &message_id, &time] {
            hash.update((text.len() as u64).to_be_bytes());
            hash.update(text);
        }
        Some(BASE64_URL_SAFE_NO_PAD.encode(&hash.finalize()[..ID_BYTES]))
    }
}
