use std::{
    ops::Deref,
    slice,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    vec,
};

use amqp_source_codecs::event::Event;

use super::{EventId, Origin};
use crate::checkpoint::{Checkpoint, StreamKey};

/// Events in the order that they arrived. It is never empty, and cloning it is cheap.
#[derive(Clone, Debug)]
pub struct Batch {
    events: Arc<Vec<Event>>,
    pub(super) source: Arc<str>,
    pub(super) origins: Arc<[Origin]>,
    pub(super) place: Option<Arc<StreamPlace>>,
}

/// An event's place in its message. With something that names the message, it makes a key that is
/// the same each time that the event is read.
///
/// On a stream, the source, the partition and the offset name a message. On a queue they do not,
/// since its offsets start again at each connection; use the producer's `message_id`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct EventIndex {
    /// Which of the message's decoded events it is, or was made of, from 0.
    pub event: u32,
    /// Tells apart what the transforms make of one event, and is 0 if it has passed none. It depends
    /// only on those transforms' names, and on the event's place in what each one made.
    pub part: u32,
}

/// Where a batch stands in its stream.
#[derive(Debug)]
pub(crate) struct StreamPlace {
    pub key: Arc<StreamKey>,
    pub checkpoint: Checkpoint,
    pub is_new_stream: bool,
    /// A shared count of the sink's answers that were not confirmations, and the value of that
    /// count for which the checkpoint is valid.
    pub unconfirmed: (Arc<AtomicU64>, u64),
}

impl Batch {
    /// The name of the source that the events are from.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// Each event, with its place in its message. In a batch that a host has made, they count as one
    /// message's.
    pub fn indexed(&self) -> impl Iterator<Item = (EventIndex, &Event)> {
        self.iter().enumerate().map(|(at, event)| {
            let id = self.origins.get(at).map_or(EventId::decoded(at as u32), |it| it.id);
            (EventIndex { event: id.index, part: id.lineage.wrapping_sub(1) }, event)
        })
    }

    /// The stream, or partition of a super stream, that the events are from.
    ///
    /// A batch has this and a [`checkpoint`](Self::checkpoint) only if its source keeps a stream's
    /// position in a [store of the host's](crate::Source::with_position_store).
    pub fn stream(&self) -> Option<&StreamKey> {
        Some(&self.place.as_ref()?.key)
    }

    /// The stream position that storing this batch completes, together with the earlier batches
    /// whose receipts the sink still has. A sink can commit it in one transaction with the events.
    ///
    /// The position never passes a message that still needs anything else: the rest of its events,
    /// another sink, or the quarantine. So a batch may have events at or past its position, and
    /// those come again after a restart.
    ///
    /// Do not commit it if any of those events are to be retried or refused. Once the sink has
    /// given such an answer, this is `None` for the batches that it already has.
    ///
    /// # Storing each event once
    ///
    /// 1. Write the checkpoint in the same transaction as the events. Keep the old one if the batch
    ///    has none, or if you refuse one of its events, since that event's copy is not yet in the
    ///    quarantine.
    /// 2. Return it from `load_checkpoint`, and let `save_checkpoint` do nothing. Leave
    ///    `stream.offset` at `first`, since `next` would move on if the host restarted before its
    ///    first commit.
    /// 3. At the start, delete the rows whose offset is at or past the position. They are from
    ///    messages that were stored in part, and the source reads those again.
    /// 4. If `batch.is_new_stream()`, the stream was created again and its offsets start at 0, so
    ///    keep its rows apart from the old stream's. `batch.stream()` names the stream, or the
    ///    partition of a super stream.
    ///
    /// A framer that joins messages, such as `chunked_gelf`, can put an event's first chunk before
    /// the position, so step 3 is not safe with it. If the connection is lost while a message waits
    /// for the quarantine, the messages after it are delivered again; give rows a unique key to
    /// rule that out. A `stream.group` keeps its position at the broker, so its batches have no
    /// checkpoint.
    #[doc(alias = "position", alias = "offset")]
    pub fn checkpoint(&self) -> Option<&Checkpoint> {
        let StreamPlace { checkpoint, unconfirmed: (count, allowed), .. } =
            self.place.as_deref()?;
        (count.load(Relaxed) == *allowed).then_some(checkpoint)
    }

    /// Whether the stream was recreated. Its offsets then count from 0 again, and cannot be
    /// compared with those already stored. The sink gets such batches one at a time, until it
    /// confirms an event.
    pub fn is_new_stream(&self) -> bool {
        self.place.as_ref().is_some_and(|place| place.is_new_stream)
    }
}

impl From<Vec<Event>> for Batch {
    fn from(events: Vec<Event>) -> Self {
        Self {
            events: Arc::new(events),
            source: Arc::default(),
            origins: Arc::default(),
            place: None,
        }
    }
}

impl Deref for Batch {
    type Target = [Event];

    fn deref(&self) -> &[Event] {
        &self.events
    }
}

impl IntoIterator for Batch {
    type Item = Event;
    type IntoIter = vec::IntoIter<Event>;

    fn into_iter(self) -> Self::IntoIter {
        Arc::unwrap_or_clone(self.events).into_iter()
    }
}

impl<'a> IntoIterator for &'a Batch {
    type Item = &'a Event;
    type IntoIter = slice::Iter<'a, Event>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}
