//! Runs a quarantine through the pipeline's own sinks, as one more [`Link`].
//!
//! Accepting a delivery removes its record. Anything else leaves the record where it is.

use std::{collections::BTreeMap, future::pending, sync::Arc, time::Duration};

use async_trait::async_trait;
use tokio::{
    join, select,
    sync::mpsc::{self, Receiver, Sender, UnboundedReceiver, UnboundedSender},
    time::{Instant, sleep},
};

use super::{QuarantineReader, contents::Place};
use crate::{
    BrokerError, Error,
    broker::link::{Delivery, Link, Opened, QueueKind, Resizing, Settlement, Subscribed},
    engine::{Wiring, session::Session, window::Window},
    process::Unpacker,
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

struct ReplayLink {
    deliveries: Receiver<(Delivery, Place)>,
    unsettled: BTreeMap<u64, Place>,
    removals: UnboundedSender<Place>,
    has_ended: bool,
}

pub(crate) async fn replay_source(wiring: Arc<Wiring>) -> Result<Replayed, Error> {
    let ((sender, deliveries), (removals, to_remove)) =
        (mpsc::channel(READ_AHEAD), mpsc::unbounded_channel());
    let link = ReplayLink { deliveries, unsettled: BTreeMap::new(), removals, has_ended: false };
    let opened = Opened {
        link: Box::new(link),
        kind: QueueKind::Classic,
        resizing: Resizing::Never,
        ready_messages: None,
    };
    let mut window = Window::new(None, wiring.max_bytes(), Instant::now());
    let unpacker = Unpacker::new(&wiring.source.processor);
    let session = Session::new(wiring.clone(), opened, unpacker, &mut window, None);
    let session = async {
        select! { ending = session.run() => ending, never = stop_when_stuck(&wiring) => never }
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
            self.unsettled.insert(delivery.tag, place);
            arrivals.push(delivery);
        }
        Ok(if self.has_ended { Subscribed::No } else { Subscribed::Yes })
    }

    fn settle(&mut self, settlement: Settlement) {
        let accepted = match settlement {
            Settlement::Accept(tag) => tag..=tag,
            Settlement::AcceptThrough(tag) => 0..=tag,
            Settlement::Reject(tag) => {
                self.unsettled.remove(&tag);
                return;
            }
        };
        for (_, place) in self.unsettled.extract_if(accepted, |_, _| true) {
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
