//! Lists a quarantine's messages, or deletes them.

use amqp_source_codecs::event::{RawText, Timestamp};
use bytes::Bytes;

use super::{
    QuarantinePass, QuarantineSelection,
    contents::{Contents, Purpose, Verdict},
    record::Record,
};
use crate::{Error, engine::SourceParts};

/// A message in the quarantine.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct QuarantinedMessage {
    /// The name of the queue, or the path of the file, that has it.
    pub place: String,
    /// The source that put it there, with its group or its private queue's bindings, if the copy
    /// says.
    pub reader: Option<String>,
    /// When it was put there.
    pub quarantined_at: Timestamp,
    /// Why it could not be delivered.
    pub cause: String,
    /// The sink that refused it, if one did.
    pub sink: Option<String>,
    /// The exchange that it was published to.
    pub exchange: RawText,
    /// The key that it was published with.
    pub routing_key: RawText,
    /// Its offset if it came from a stream, and otherwise its delivery tag.
    pub offset: u64,
    /// Its body, as the producer sent it.
    pub body: Bytes,
}

/// One pass through a source's quarantine, from [`Source::quarantine`](crate::Source::quarantine)
/// or [`Source::purge_quarantine`](crate::Source::purge_quarantine).
///
/// Other passes wait for this one, so read it to its end without delay.
/// Dropping it earlier loses nothing, but may leave some messages in the quarantine twice.
pub struct QuarantineReader {
    contents: Contents,
    purges: bool,
}

impl QuarantineReader {
    pub(crate) fn new(source: &SourceParts, purges: bool) -> Self {
        let purpose = if purges { Purpose::Purge } else { Purpose::Look };
        Self { contents: Contents::new(source, QuarantineSelection::default(), purpose), purges }
    }

    /// Takes only the messages that `selection` chooses.
    #[must_use]
    pub fn with_selection(mut self, selection: QuarantineSelection) -> Self {
        self.contents.selection = selection;
        self
    }

    /// The next message, or `None` after the last. One that is damaged is logged and passed over.
    pub async fn next_message(&mut self) -> Result<Option<QuarantinedMessage>, Error> {
        while let Some((place, record)) = self.contents.next().await? {
            let is_taken = !self.contents.pass.stop.is_cancelled();
            self.contents.decide(
                place,
                if is_taken && self.purges { Verdict::Remove } else { Verdict::Keep },
            );
            if is_taken {
                return Ok(Some(QuarantinedMessage::new(self.contents.name_of(place), record)));
            }
        }
        self.contents.close().await.map(|()| None)
    }

    /// A handle for another task.
    pub fn pass(&self) -> QuarantinePass {
        self.contents.pass.clone()
    }

    /// How many messages it has left alone only because they are other readers'.
    pub fn others(&self) -> u64 {
        self.contents.others
    }
}

impl QuarantinedMessage {
    fn new(place: String, Record { original, blame, quarantined_at, reader, .. }: Record) -> Self {
        Self {
            place,
            reader: reader.map(|reader| reader.to_string()),
            quarantined_at,
            cause: blame.cause,
            sink: blame.sink,
            exchange: RawText(original.exchange),
            routing_key: RawText(original.routing_key),
            offset: original.offset,
            body: original.body,
        }
    }
}
