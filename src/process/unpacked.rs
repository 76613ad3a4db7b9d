//! What unpacking gives: a batch of events, or the reason why a message has to wait.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use amqp_source_codecs::{
    decoding::{DecodeError, Events, Wait},
    event::{Event, Metadata},
};
use bytes::Bytes;

use super::labels;

/// Events, and the messages that they came from.
#[derive(Debug, Default)]
pub(crate) struct Unpacked {
    pub events: Vec<Event>,
    /// In the order of their events.
    pub messages: Vec<Message>,
}

/// Why a message cannot be decoded yet. Nothing of it was kept, so it can be tried again.
#[derive(Debug)]
pub(crate) enum Stall {
    /// It may need more memory than the limit that it was given.
    OverLimit,
    /// Its decoder waits for something, such as a schema.
    Wait(Wait),
}

/// A message that has been decoded completely.
#[derive(Debug)]
pub(crate) struct Message {
    pub tag: u64,
    /// How many events it made.
    pub events: usize,
    /// The memory that they keep.
    pub bytes: usize,
    /// The held messages that were joined to it.
    pub followers: Vec<u64>,
}

impl Unpacked {
    /// Adds a message with the events that `decode` makes. If that fails, `body` is undecodable.
    /// `waits` counts how often the message has waited, and is reset once the message is added.
    pub(super) fn add(
        &mut self,
        tag: u64,
        body: &Bytes,
        metadata: Arc<Metadata>,
        limit: Option<usize>,
        waits: &mut u32,
        decode: impl FnOnce(&mut Events) -> Result<(), DecodeError>,
    ) -> Result<(), Stall> {
        let (before, body_len) = (self.events.len(), body.len());
        let mut events = Events::new(&mut self.events, metadata, body_len).after_waits(*waits);
        limit.into_iter().for_each(|limit| events.limit_to(limit));
        match without_panic(|| decode(&mut events)) {
            Ok(()) => {}
            Err(DecodeError::Wait(wait)) => {
                self.events.truncate(before);
                *waits = waits.saturating_add(wait.outage().is_none().into());
                return Err(Stall::Wait(wait));
            }
            // The limit may have caused the failure. Such failures are rare, so the body is tried
            // again without it.
            Err(_) if limit.is_some() => {
                self.events.truncate(before);
                return Err(Stall::OverLimit);
            }
            Err(error) => events.give_up(body.clone(), error),
        }
        *waits = 0;
        let bytes = body_len + events.footprint();
        labels::add_hints(&mut self.events[before..], body);
        self.messages.push(Message {
            tag,
            events: self.events.len() - before,
            bytes,
            followers: Vec::new(),
        });
        Ok(())
    }
}

/// Turns a panic into an error. Otherwise the message would end the process at every redelivery.
#[inline]
pub(super) fn without_panic<T>(
    decode: impl FnOnce() -> Result<T, DecodeError>,
) -> Result<T, DecodeError> {
    catch_unwind(AssertUnwindSafe(decode))
        .unwrap_or_else(|_| Err(DecodeError::other("the decoder panicked")))
}
