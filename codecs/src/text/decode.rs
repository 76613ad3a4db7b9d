use bytes::Bytes;

use crate::{
    decoder::{DecodeError, Decoder, Events},
    event::{Event, Log, Metadata, Text},
};

/// The `bytes` codec: the frame is the log's `message`.
#[derive(Clone, Copy, Debug, Default)]
pub struct BytesDecoder;

impl Decoder for BytesDecoder {
    fn decode(&self, frame: Bytes, events: &mut Events) -> Result<(), DecodeError> {
        let (message, raw) = Text::repair(frame);
        let mut event = Event::new(Log::from_message(message), events.metadata().clone());
        if let Some(raw) = raw {
            event.set_raw(raw);
        }
        events.push_event(event)
    }

    fn keeps_empty_bodies(&self) -> bool {
        true
    }

    fn reads_text(&self, _: &Metadata) -> bool {
        true
    }
}
