//! The delivery contract, as a test that accounts for every message by its id.

use std::{collections::HashMap, ops::Range, time::Duration};

use async_trait::async_trait;
use tokio::{join, sync::mpsc, time::sleep};
use tokio_util::sync::CancellationToken;

use super::{Fate, Message, TestRun, witness::Witnessed};
use crate::{
    Error, Source,
    config::SourceConfig,
    sink::{Sink, SinkError},
};

const JSON_SOURCE: &str =
    "{connection_string: 'amqp://unused.test', queue: test, decoding: {codec: json}}";

/// This is long enough for several retries and a flush.
const OUTAGE: Duration = Duration::from_secs(1);

/// Where a sink stores its events, as [`check_contract`] needs to see and control it.
#[async_trait]
pub trait Destination: Sync {
    /// The sink to check.
    type Sink: Sink;

    /// A new sink that stores here, beside what earlier ones have stored.
    fn sink(&self) -> Self::Sink;

    /// The id of each event that is safely stored, with any repeats. It is also called while the
    /// sink works, and in an outage.
    async fn stored_ids(&self) -> Vec<u64>;

    /// Ends or begins an outage, in which every write fails in a way that may pass.
    async fn set_available(&self, is_available: bool);

    /// A message that makes one event, which the sink can store. The default is a JSON object with
    /// the fields `id` and `message`.
    fn message(&self, id: u64) -> Message {
        Message::new(format!(r#"{{"id":{id},"message":"event {id}"}}"#))
    }

    /// A message that the sink may be unable to store. It has no id, so only the messages beside it
    /// are checked. The default is not JSON.
    fn bad_message(&self) -> Message {
        Message::new("{")
    }

    /// A message that makes an event for each of the ids, if the format allows that. The default is
    /// a JSON array of the bodies that [`message`](Self::message) makes, if those are objects.
    fn message_of_several(&self, ids: Range<u64>) -> Option<Message> {
        let bodies = Vec::from_iter(ids.clone().map(|id| self.message(id).body));
        let body = [b"[", &*bodies.join(&b','), b"]"].concat().into();
        bodies[0].starts_with(b"{").then(|| Message { body, ..self.message(ids.start) })
    }

    /// The source that decodes those messages. The default has the `json` codec.
    fn source(&self) -> Source {
        let source = SourceConfig::from_yaml(JSON_SOURCE).and_then(|it| Source::new("test", it));
        source.expect("the configuration is valid")
    }
}

/// How a sink broke the delivery contract. An `id` is the first that shows it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Breach {
    /// The event would be lost.
    #[error("event {id} was confirmed and is not stored; confirm only what is written")]
    ConfirmedUnstored {
        /// The event.
        id: u64,
    },
    /// A good event was refused, or failed while others were accepted.
    #[error("event {id} was refused; answer `unavailable` or `retry` to a failure that may pass")]
    Refused {
        /// The event.
        id: u64,
    },
    /// The queue would stall.
    #[error("event {id} was never confirmed, though the destination was available")]
    Unconfirmed {
        /// The event.
        id: u64,
    },
    /// An event was stored twice, with no failure to explain it.
    #[error("event {id} is stored more than once, though nothing failed")]
    Duplicated {
        /// The event.
        id: u64,
    },
    /// The sink could not start.
    #[error("the sink did not start: {0}")]
    NotStarted(#[source] SinkError),
    /// The sink returned an error, panicked, or kept a receipt after `flush`.
    #[error("the run failed: {0}")]
    Failed(#[from] Error),
}

/// One run of a new sink. Each message comes with the ids of its events.
struct Round {
    /// Offsets rise from round to round, since a sink may use them as a key.
    first_offset: u64,
    messages: Vec<(Message, Range<u64>)>,
    has_outage: bool,
}

/// Checks that a sink keeps its side of the delivery guarantee: with one message, with a backlog,
/// through an outage, beside a bad message, and with several events in a message.
///
/// - What it confirms is stored at that moment, and with no failure it is stored once.
/// - It answers every receipt, at the latest after [`flush`](Sink::flush).
/// - It refuses no good event, and an outage does not end the run.
///
/// A write that closely follows its confirmation is seen only if the sink can be held still while
/// [`Destination::stored_ids`] runs. So that must share no lock or connection with the sink, and a
/// sink that confirms from a task of its own needs a runtime with several threads.
///
/// # Errors
/// The first breach.
pub async fn check_contract(destination: &impl Destination) -> Result<(), Breach> {
    let single = |ids: Range<u64>| ids.map(|id| (destination.message(id), id..id + 1));
    let bad = (destination.bad_message(), 0..0);
    let several = |ids: Range<u64>| Some((destination.message_of_several(ids.clone())?, ids));
    let mut first_offset = 1;
    for (messages, has_outage) in [
        (Vec::from_iter(single(0..1)), false),
        (single(1..3000).collect(), false),
        (single(3000..3100).collect(), true),
        (single(3100..3110).chain([bad]).chain(single(3110..3120)).collect(), false),
        ([3120..3125, 3125..3130].into_iter().filter_map(several).collect(), false),
    ] {
        let round = Round { first_offset, messages, has_outage };
        round.check(destination).await?;
        first_offset += round.messages.len() as u64;
    }
    Ok(())
}

impl Round {
    async fn check(&self, destination: &impl Destination) -> Result<(), Breach> {
        let (mut sink, (sender, mut confirmations)) =
            (destination.sink(), mpsc::unbounded_channel());
        sink.start().await.map_err(Breach::NotStarted)?;
        if self.has_outage {
            destination.set_available(false).await;
        }
        let outage = async {
            if self.has_outage {
                sleep(OUTAGE).await;
                destination.set_available(true).await;
            }
        };
        let (has_ended, mut unstored) = (CancellationToken::new(), None);
        let run = async {
            let run =
                TestRun { first_offset: self.first_offset, ..TestRun::new(destination.source()) };
            let _guard = has_ended.drop_guard_ref();
            let messages = self.messages.iter().map(|(message, _)| message.clone());
            run.with_messages(messages).run(Witnessed::new(sink, sender)).await
        };
        let look = has_ended.run_until_cancelled(async {
            while let Some(confirmation) = confirmations.recv().await {
                let copies = copies(destination).await;
                let mut ids = confirmation.offsets.iter().filter_map(|at| self.only_id(*at));
                unstored = unstored.or(ids.find(|id| !copies.contains_key(id)));
            }
        });
        let (report, ..) = join!(run, outage, look);
        unstored.map_or(Ok(()), |id| Err(Breach::ConfirmedUnstored { id }))?;

        let (report, copies) = (report?, copies(destination).await);
        let has_failed = !report.retried.is_empty() || !report.refused.is_empty();
        let fates = self.messages.iter().zip(&report.messages);
        for (id, fate) in fates.flat_map(|((_, ids), fate)| ids.clone().map(move |id| (id, fate))) {
            return Err(match (fate, copies.get(&id)) {
                (Fate::Acknowledged, None) => Breach::ConfirmedUnstored { id },
                (Fate::Acknowledged, Some(2..)) if !has_failed => Breach::Duplicated { id },
                (Fate::Acknowledged, Some(_)) => continue,
                (Fate::Quarantined(_) | Fate::Rejected, _) => Breach::Refused { id },
                (Fate::Unsettled, _) => Breach::Unconfirmed { id },
            });
        }
        Ok(())
    }

    /// The id of the message at this offset, if it has just one event.
    fn only_id(&self, offset: u64) -> Option<u64> {
        let (_, ids) = &self.messages[(offset - self.first_offset) as usize];
        (ids.end == ids.start + 1).then_some(ids.start)
    }
}

/// How often each id is stored.
async fn copies(destination: &impl Destination) -> HashMap<u64, usize> {
    let mut copies = HashMap::new();
    for id in destination.stored_ids().await {
        *copies.entry(id).or_default() += 1;
    }
    copies
}
