//! Runs a quarantine through the pipeline's own sinks, as one more [`Link`].
//!
//! Accepting a delivery removes its record. Anything else leaves the record where it is.

use std::{
    collections::BTreeMap,
    future::pending,
    io,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use async_trait::async_trait;
use tokio::{
    join, select,
    sync::mpsc::{self, Receiver, Sender, UnboundedReceiver, UnboundedSender},
    time::{Instant, sleep},
};

use super::{Blame, Quarantine, QuarantineReader, contents::Place};
use crate::{
    BrokerError, Error,
    broker::link::{Delivery, Link, Opened, QueueKind, Settlement, Subscribed},
    engine::{Wiring, run_link},
};

/// A replay ends once a sink has accepted nothing for this long, and the remaining messages stay.
/// No later messages will arrive to show whether the sink or the events are at fault.
const PATIENCE: Duration = Duration::from_secs(8);

/// How many messages are read ahead of the session, in addition to its memory limit.
const READ_AHEAD: usize = 4;

/// What became of the messages in a replay.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Replayed {
    /// The messages that the sinks have now stored, which have left the quarantine.
    pub delivered: u64,
    /// The messages that were read and stay in the quarantine.
    pub kept: u64,
}

/// The place of each delivery that is to be removed if it is accepted.
#[derive(Default)]
struct Unsettled(Mutex<BTreeMap<u64, Place>>);

impl Unsettled {
    fn lock(&self) -> MutexGuard<'_, BTreeMap<u64, Place>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A message that fails again is in the quarantine already, and only has to stay there.
#[async_trait]
impl Quarantine for Unsettled {
    async fn keep(&self, messages: &[(Delivery, Arc<Blame>)], _: QueueKind) -> io::Result<()> {
        messages.iter().for_each(|(delivery, _)| _ = self.lock().remove(&delivery.tag));
        Ok(())
    }
}

struct ReplayLink {
    deliveries: Receiver<(Delivery, Place)>,
    unsettled: Arc<Unsettled>,
    removals: UnboundedSender<Place>,
    has_ended: bool,
}

pub(crate) async fn replay_source(wiring: Arc<Wiring>) -> Result<Replayed, Error> {
    let ((sender, deliveries), (removals, to_remove)) =
        (mpsc::channel(READ_AHEAD), mpsc::unbounded_channel());
    let unsettled = Arc::new(Unsettled::default());
    let link = ReplayLink { deliveries, unsettled: unsettled.clone(), removals, has_ended: false };
    let session = run_link(wiring.clone(), Opened::local(link), unsettled);
    let session = async {
        select! { ending = session => ending, never = stop_when_stuck(&wiring) => never }
    };
    let (ending, replayed) = join!(session, serve(&wiring, sender, to_remove));
    ending.and(replayed)
}

/// Reads records for the link and removes those that it accepts, until the link is dropped.
async fn serve(
    wiring: &Wiring,
    deliveries: Sender<(Delivery, Place)>,
    mut to_remove: UnboundedReceiver<Place>,
) -> Result<Replayed, Error> {
    let (mut reader, mut deliveries) =
        (QuarantineReader::new(&wiring.source, true), Some(deliveries));
    let (layout, mut result) = (&wiring.source.connector.subscription.layout, Ok(()));
    let (mut read, mut delivered) = (0, 0);
    loop {
        let room = async { deliveries.clone()?.reserve_owned().await.ok() };
        let step = select! {
            biased;
            place = to_remove.recv() => match place {
                Some(place) => reader.remove(place).await.map(|()| delivered += 1),
                None => break,
            },
            Some(room) = room => reader.next_record().await.map(|next| match next {
                None => deliveries = None,
                Some((place, record)) => match record.original.to_delivery(read + 1, layout.clone()) {
                    Ok(delivery) => {
                        read += 1;
                        room.send((delivery, place));
                    }
                    Err(cause) => reader.pass_over(place, cause),
                },
            }),
        };
        if step.is_err() {
            (deliveries, result) = (None, result.and(step));
        }
    }
    result.and(reader.close().await)?;
    Ok(Replayed { delivered, kept: read - delivered + reader.unreadable })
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

#[async_trait]
impl Link for ReplayLink {
    async fn receive(
        &mut self,
        arrivals: Option<&mut Vec<Delivery>>,
    ) -> Result<Subscribed, BrokerError> {
        let Some(arrivals) = arrivals.filter(|_| !self.has_ended) else { return pending().await };
        let mut read = Vec::new();
        self.has_ended = self.deliveries.recv_many(&mut read, READ_AHEAD).await == 0;
        for (delivery, place) in read {
            self.unsettled.lock().insert(delivery.tag, place);
            arrivals.push(delivery);
        }
        Ok(if self.has_ended { Subscribed::No } else { Subscribed::Yes })
    }

    fn settle(&mut self, settlement: Settlement) {
        let accepted = match settlement {
            Settlement::Accept(tag) => tag..=tag,
            Settlement::AcceptThrough(tag) => 0..=tag,
            Settlement::Reject(tag) => {
                self.unsettled.lock().remove(&tag);
                return;
            }
        };
        for (_, place) in self.unsettled.lock().extract_if(accepted, |_, _| true) {
            let _ = self.removals.send(place);
        }
    }

    fn unsubscribe(&mut self) {
        self.deliveries.close();
    }

    async fn close(self: Box<Self>) -> Result<(), BrokerError> {
        Ok(())
    }
}
