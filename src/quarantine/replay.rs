//! Runs a quarantine through the pipeline's own sinks, as one more [`Link`] and [`Quarantine`].

use std::{collections::BTreeMap, future::pending, io, mem, sync::Arc, time::Duration};

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::{
    join, select,
    sync::mpsc::{self, Receiver, Sender, UnboundedReceiver, UnboundedSender},
    time::{Instant, sleep},
};

use super::{
    QuarantineSelection,
    contents::{Contents, Place, Purpose, Verdict},
    debt::Debt,
};
use crate::{
    BrokerError, Error,
    broker::link::{Delivery, Link, Opened, QueueKind, Settlement, Subscribed},
    engine::{
        Downstream, Wiring,
        quarantine::{Owed, Quarantine, Undelivered},
        run_link,
    },
    process::Message,
    sink::Origin,
};

/// A replay ends once a sink has accepted nothing for this long, and the remaining messages stay.
/// No later messages will arrive to show whether the sink or the events are at fault.
const PATIENCE: Duration = Duration::from_secs(8);

/// How many messages are read ahead of the session, in addition to its memory limit.
const READ_AHEAD: usize = 16;

/// What became of the messages in a replay.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Replayed {
    /// The messages that the sinks have now stored, which have left the quarantine.
    pub delivered: u64,
    /// The messages that were chosen or cannot be read, and stay in the quarantine.
    pub kept: u64,
    /// The messages that were left alone only because they are other readers'.
    pub others: u64,
}

/// The messages that were given to the session and are not settled, by their tags.
#[derive(Default)]
struct Unsettled(Mutex<BTreeMap<u64, Replaying>>);

struct Replaying {
    place: Place,
    recorded: Option<Owed>,
    /// It is set once the message is decoded. The chunks of one frame share it.
    debt: Option<Arc<Mutex<Debt>>>,
}

struct ReplayLink {
    deliveries: Receiver<Delivery>,
    unsettled: Arc<Unsettled>,
    settled: UnboundedSender<Replaying>,
    has_ended: bool,
}

struct Replay<'a> {
    wiring: &'a Wiring,
    contents: Contents,
    unsettled: Arc<Unsettled>,
    chosen: u64,
    delivered: u64,
}

pub(crate) async fn replay_source(
    wiring: Arc<Wiring>,
    selection: QuarantineSelection,
) -> Result<Replayed, Error> {
    let ((sender, deliveries), (settled, verdicts)) =
        (mpsc::channel(READ_AHEAD), mpsc::unbounded_channel());
    let unsettled = Arc::new(Unsettled::default());
    let link = ReplayLink { deliveries, unsettled: unsettled.clone(), settled, has_ended: false };
    let session = run_link(wiring.clone(), Opened::local(link), unsettled.clone(), None);
    let session = async {
        select! { ending = session => ending, never = stop_when_stuck(&wiring) => never }
    };
    let mut contents = Contents::new(&wiring.source, selection, Purpose::Replay);
    contents.pass.stop = wiring.stop.clone();
    let replay = Replay { wiring: &wiring, contents, unsettled, chosen: 0, delivered: 0 };
    let (ending, replayed) = join!(session, replay.run(sender, verdicts));
    ending.and(replayed)
}

impl Replay<'_> {
    /// Reads records for the link and decides on those that it settles, until the link is dropped.
    async fn run(
        mut self,
        deliveries: Sender<Delivery>,
        mut settled: UnboundedReceiver<Replaying>,
    ) -> Result<Replayed, Error> {
        let (mut deliveries, mut result) = (Some(deliveries), Ok(()));
        loop {
            let room = async { deliveries.clone()?.reserve_owned().await.ok() };
            select! {
                biased;
                message = settled.recv() => match message {
                    Some(message) => self.decide(message),
                    None => break,
                },
                Some(room) = room => match self.next_delivery().await {
                    Ok(Some(delivery)) => drop(room.send(delivery)),
                    ended => (deliveries, result) = (None, ended.map(drop)),
                },
            }
        }
        let unsettled = mem::take(&mut *self.unsettled.0.lock());
        unsettled.into_values().for_each(|message| self.decide(message));
        if deliveries.is_some() {
            result = self.pass_over_the_rest().await;
        }
        result.and(self.contents.close().await)?;
        let (delivered, Contents { others, unreadable, .. }) = (self.delivered, self.contents);
        Ok(Replayed { delivered, kept: self.chosen - delivered + unreadable, others })
    }

    async fn next_delivery(&mut self) -> Result<Option<Delivery>, Error> {
        let (layout, stats) =
            (&self.wiring.source.connector.subscription.layout, &self.wiring.stats);
        while let Some((place, record)) = self.contents.next().await? {
            match record.original.to_delivery(self.chosen + 1, layout.clone()) {
                Ok(delivery) => {
                    self.chosen += 1;
                    stats.set_backlog(self.chosen + self.contents.remaining());
                    let replaying = Replaying { place, recorded: record.owed, debt: None };
                    self.unsettled.0.lock().insert(delivery.tag, replaying);
                    return Ok(Some(delivery));
                }
                Err(cause) => {
                    self.contents.note_unreadable(place, cause);
                    self.contents.decide(place, Verdict::Keep);
                }
            }
        }
        Ok(None)
    }

    fn decide(&mut self, Replaying { place, debt, .. }: Replaying) {
        let verdict = debt.map_or(Verdict::Keep, |debt| debt.lock().verdict());
        self.delivered += u64::from(matches!(verdict, Verdict::Remove));
        self.contents.decide(place, verdict);
    }

    /// A whole pass leaves the queue in its order, and counts all that stays.
    async fn pass_over_the_rest(&mut self) -> Result<(), Error> {
        while let Some((place, _)) = self.contents.next().await? {
            self.chosen += 1;
            self.contents.decide(place, Verdict::Keep);
        }
        Ok(())
    }
}

async fn stop_when_stuck<T>(wiring: &Wiring) -> T {
    let stats = &wiring.stats;
    let (mut settled, mut retries, mut since) = (0, 0, Instant::now());
    while since.elapsed() < PATIENCE {
        sleep(PATIENCE / 32).await;
        if stats.settled() != settled || stats.retries.get() == retries {
            (settled, retries, since) = (stats.settled(), stats.retries.get(), Instant::now());
        }
    }
    tracing::warn!("a sink keeps failing, so the replay ends here");
    wiring.stop_consuming.cancel();
    pending().await
}

impl Unsettled {
    /// Notes events that have set out for `sink`, and returns the indices of those that are owed.
    fn note(
        &self,
        sink: &str,
        events: impl Iterator<Item = Origin>,
        change: impl Fn(usize) -> usize,
    ) -> Vec<usize> {
        let unsettled = self.0.lock();
        let is_owed = |event: Origin| {
            let debt = unsettled.get(&event.tag).and_then(|message| message.debt.as_ref());
            debt.is_none_or(|debt| debt.lock().note(sink, event, &change))
        };
        events.enumerate().filter_map(|(index, event)| is_owed(event).then_some(index)).collect()
    }
}

#[async_trait]
impl Quarantine for Unsettled {
    /// A message that fails again is in the quarantine already, and its debt keeps it there.
    async fn keep(&self, _: &[Undelivered], _: QueueKind) -> io::Result<()> {
        Ok(())
    }

    fn decoded(&self, messages: &[Message], downstream: &Downstream) {
        let mut unsettled = self.0.lock();
        for Message { tag, events, followers, .. } in messages {
            let recorded = unsettled.get_mut(tag).and_then(|it| it.recorded.take());
            let debt =
                Arc::new(Mutex::new(Debt::new(recorded, *events as u32, downstream.sink_names())));
            for tag in followers.iter().chain([tag]) {
                unsettled.entry(*tag).and_modify(|message| message.debt = Some(debt.clone()));
            }
        }
    }

    fn expect(&self, sink: &str, events: &mut dyn Iterator<Item = Origin>, stores: usize) {
        self.note(sink, events, |_| stores);
    }

    fn select(&self, sink: &str, events: &[Origin]) -> Option<Vec<usize>> {
        Some(self.note(sink, events.iter().copied(), |_| 1))
    }

    fn stored(&self, sink: &str, events: &[Origin]) {
        self.note(sink, events.iter().copied(), |awaited| awaited.saturating_sub(1));
    }
}

#[async_trait]
impl Link for ReplayLink {
    async fn receive(
        &mut self,
        arrivals: Option<&mut Vec<Delivery>>,
    ) -> Result<Subscribed, BrokerError> {
        let Some(arrivals) = arrivals.filter(|_| !self.has_ended) else { return pending().await };
        self.has_ended = self.deliveries.recv_many(arrivals, READ_AHEAD).await == 0;
        Ok(if self.has_ended { Subscribed::No } else { Subscribed::Yes })
    }

    fn settle(&mut self, settlement: Settlement) {
        let tags = match settlement {
            Settlement::Accept(tag) | Settlement::Reject(tag) => tag..=tag,
            Settlement::AcceptThrough(tag) => 0..=tag,
        };
        for (_, message) in self.unsettled.0.lock().extract_if(tags, |_, _| true) {
            let _ = self.settled.send(message);
        }
    }

    fn unsubscribe(&mut self) {
        self.deliveries.close();
    }

    async fn close(self: Box<Self>) -> Result<(), BrokerError> {
        Ok(())
    }
}
