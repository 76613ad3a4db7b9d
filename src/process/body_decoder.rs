use std::{panic::resume_unwind, sync::Arc, thread, time::Duration};

use amqp_source_codecs::{
    Layout,
    decoding::Wait,
    event::{Event, Metadata, Timestamp},
};
use bytes::Bytes;

use super::{Processor, Stall, Unpacked, Unpacker};
use crate::message::{Body, SampledMessage};

/// Decodes bodies with no broker. Undecodable input is always among the events.
///
/// If a decoder has to wait, as for a schema registry, the call blocks until it can go on.
pub struct BodyDecoder {
    unpacker: Unpacker,
    /// Metadata that has only the layout. It is kept because `Metadata::default` builds a new
    /// layout each time.
    blank: Metadata,
    messages: u64,
}

impl BodyDecoder {
    pub(crate) fn new(processor: &Processor, layout: Arc<Layout>) -> Self {
        let blank = Metadata { layout, ..Metadata::default() };
        Self { unpacker: Unpacker::new(processor), blank, messages: 0 }
    }

    /// The events of one more message, with this `content_encoding` if any.
    pub fn decode(&mut self, body: Bytes, content_encoding: Option<&str>) -> Vec<Event> {
        let properties = content_encoding.map(|label| ("content_encoding", label));
        self.decode_message(
            body,
            Metadata { properties: properties.into_iter().collect(), ..self.blank.clone() },
        )
    }

    /// The events of one more message, with the routing key, headers and properties of `metadata`.
    /// The offset, time and layout are set here.
    pub fn decode_message(&mut self, body: Bytes, metadata: Metadata) -> Vec<Event> {
        self.decode_body(&Body::Bytes(body), metadata)
    }

    /// The events of one more message, from a [sample](crate::Source::sample).
    pub fn decode_sampled(&mut self, message: &SampledMessage) -> Vec<Event> {
        self.decode_body(&message.body, message.metadata().clone())
    }

    fn decode_body(&mut self, body: &Body, metadata: Metadata) -> Vec<Event> {
        self.messages += 1;
        let (offset, timestamp, layout) =
            (self.messages, Timestamp::now(), self.blank.layout.clone());
        let metadata = Arc::new(Metadata { offset, timestamp, layout, ..metadata });
        let mut out = Unpacked::default();
        until_done(|| {
            self.unpacker.unpack(offset, body, &metadata, None, Duration::ZERO, &mut out)
        });
        until_done(|| self.unpacker.unpack_joined(&mut out));
        out.events
    }

    /// Ends the input. Returns an undecodable event for each frame that is still incomplete.
    pub fn finish(mut self) -> Vec<Event> {
        let mut out = Unpacked::default();
        self.unpacker.expire(Duration::MAX);
        until_done(|| self.unpacker.unpack_joined(&mut out));
        out.events
    }
}

fn until_done(mut unpack: impl FnMut() -> Result<(), Stall>) {
    while let Err(stall) = unpack() {
        match stall {
            Stall::Wait(wait) => block_on(wait),
            Stall::OverLimit => unreachable!("it was given no limit"),
        }
    }
}

/// The wait gets a thread of its own, since the caller's may already run a runtime.
fn block_on(wait: Wait) {
    let waiting = thread::spawn(|| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime.expect("the system has the resources for a runtime").block_on(wait);
    });
    waiting.join().unwrap_or_else(|panic| resume_unwind(panic));
}
