//! Subscribes to a stream at the stored position, after checking that the position belongs to this
//! stream.
//!
//! The start is decided first, but it is verified only once the link is open. Until then the queue
//! may be an ordinary one, whose messages a check would take. And the stream could be replaced
//! between an earlier check and the subscription.
//!
//! At each connection the source fetches the last message that it saw, and compares a digest of its
//! body, id and timestamp. It treats the stream as a new one if that message differs, if the stream
//! ends before it, or if the stream was missing in between. A replica that stays behind the
//! position for 30 s is also treated as new, which repeats messages and loses none.
//!
//! A new stream goes unnoticed in two cases:
//!
//! - It has the same message at that offset.
//! - It has already grown past the position, and there is no digest to compare. A position has none
//!   if it is from release 0.1, or from a host's store that keeps only positions. A digest also
//!   cannot be compared after a switch to or from AMQP 0-9-1.

use std::sync::Arc;

use jiff::Timestamp;

use super::{
    Recorder,
    gaps::GapWatch,
    identity::{Identity, identify},
    range::Bounds,
    recorder::report_other_stream,
    watched::WatchedLink,
};
use crate::{
    BrokerError, Error,
    broker::{
        Subscription,
        link::{self, Link, LinkOptions, Opened, QueueKind, probe::Pinned},
    },
    config::{ConfigError, Protocol, StreamOffset},
    engine::Wiring,
};

/// Why a link was not opened.
pub(crate) enum OpenError {
    /// Only this attempt has failed, and the consumer may try again.
    Broker(BrokerError),
    /// The run must end.
    Fatal(Error),
    /// The stream has no message in the range that is to be read.
    EmptyRange,
}

/// One consumer's place in its queue, if that is a stream.
pub(crate) struct Follower {
    pub recorder: Recorder,
    wiring: Arc<Wiring>,
    bounds: Option<Bounds>,
    gaps: Option<GapWatch>,
}

impl Follower {
    pub(crate) fn new(wiring: Arc<Wiring>, subscription: &Subscription, is_new: bool) -> Self {
        Self {
            recorder: Recorder::new(&wiring.source, subscription, is_new),
            wiring,
            bounds: None,
            gaps: None,
        }
    }

    /// Opens a link. The current position replaces the start in `options`.
    pub(crate) async fn open(&mut self, mut options: LinkOptions<'_>) -> Result<Opened, OpenError> {
        options.start = self.decide_start(&options).await?;
        let LinkOptions { endpoint, subscription, prefetch, start, .. } = options;
        tracing::debug!(broker = %endpoint.url, prefetch, ?start, "connecting");
        let began = Timestamp::now();
        let mut opened = link::open(&options).await?;
        if opened.kind != QueueKind::Stream {
            return Ok(opened);
        }
        self.require_one_consumer()?;
        self.recorder.follow().await?;
        if subscription.group().is_some() {
            self.recorder.note_joined_group();
        }
        if !opened.link.can_be_probed() {
            self.recorder.wait_since(began);
            report_start(&options, false);
            return Ok(opened);
        }
        let correction = self.verify_start(&options).await?;
        if let Some(start) = correction {
            options.start = start;
            opened.link.close().await?;
            opened = link::open(&options).await?;
        }
        let is_unidentified = correction == Some(StreamOffset::Last);
        report_start(&options, is_unidentified);
        let link = Box::new(self.watch(opened.link, &options, is_unidentified));
        Ok(Opened { link, ready_messages: None, ..opened })
    }

    /// Whether a range has been read to its end, and all of it is confirmed.
    pub(crate) fn is_done(&self) -> bool {
        let bounds = self.bounds.as_ref().zip(self.recorder.next_offset());
        bounds.is_some_and(|(bounds, next)| bounds.is_done(next))
    }

    /// Saves the last position, and reports the last gaps.
    pub(crate) async fn finish(self) -> Result<(), Error> {
        let saved = self.recorder.finish().await;
        if let Some(gaps) = self.gaps {
            gaps.finish().await;
        }
        saved
    }

    /// Where to start, if the queue is a stream.
    async fn decide_start(&mut self, options: &LinkOptions<'_>) -> Result<StreamOffset, OpenError> {
        let LinkOptions { endpoint, subscription, .. } = *options;
        self.recorder.load().await;
        if let (Some(range), None) = (subscription.range, &self.bounds) {
            link::check(endpoint, subscription).await?;
            let bounds = Bounds::find(&link::probe(endpoint, subscription), range).await?;
            self.wiring.stats.add_backlog(bounds.as_ref().map_or(0, Bounds::len));
            let bounds = self.bounds.insert(bounds.ok_or(OpenError::EmptyRange)?);
            self.recorder.record(*bounds.offsets.start());
        }
        // Subscribing would declare a missing stream again, and the old position would then skip
        // its messages.
        if subscription.topology.declare_queue.is_some() && self.recorder.next_offset() > Some(0) {
            match link::find_queue(endpoint, subscription).await {
                Err(error) if error.is_missing_queue() => {
                    self.recorder.note_missing_stream().await?
                }
                found => found?,
            }
        }
        Ok(match subscription.group() {
            Some(_) => self.start_of_group(options).await?,
            None => self.recorder.start(),
        })
    }

    /// Where a group starts if the broker has no position for it. That is where this source had got
    /// to, if it read the same stream before.
    async fn start_of_group(
        &mut self,
        options: &LinkOptions<'_>,
    ) -> Result<StreamOffset, BrokerError> {
        let LinkOptions { endpoint, subscription, .. } = *options;
        let Some(next) = self.recorder.position_to_carry() else {
            return Ok(self.recorder.start_with_no_position());
        };
        if self.recorder.is_in_use().await
            || link::group_position(endpoint, subscription).await?.is_some()
        {
            self.recorder.forget_store();
            return Ok(self.recorder.start_with_no_position());
        }
        if let Some(last_read) = next.checked_sub(1)
            && let (probe, seen) = (link::probe(endpoint, subscription), self.recorder.last_seen())
            && let Identity::Same(_) = identify(&probe, last_read, seen.as_ref()).await?
        {
            return Ok(StreamOffset::Number(next));
        }
        Ok(StreamOffset::Number(0))
    }

    /// Returns a different start if the link must subscribe again. `Last` means to wait for the
    /// stream's first message.
    async fn verify_start(
        &mut self,
        options: &LinkOptions<'_>,
    ) -> Result<Option<StreamOffset>, BrokerError> {
        let LinkOptions { endpoint, subscription, start, .. } = *options;
        let probe = &link::probe(endpoint, subscription);
        if !self.recorder.is_saving() {
            return Ok(None);
        }
        let Some(next) = self.recorder.next_offset() else {
            // The start is saved as an offset. Asking for the end again after a lost connection
            // would skip the messages published in between.
            if let Some(next) = link::group_position(endpoint, subscription).await? {
                self.recorder.record(next);
            } else if let Some(Pinned { offset, last }) = probe.pin(start).await? {
                last.into_iter().for_each(|last| self.recorder.remember(last));
                self.recorder.record(offset);
            }
            return Ok(None);
        };
        // The broker has a group's position, and deletes it with the stream.
        let Some(last_read) = next.checked_sub(1).filter(|_| subscription.group().is_none()) else {
            return Ok(None);
        };
        Ok(match identify(probe, last_read, self.recorder.last_seen().as_ref()).await? {
            Identity::Same(seen) => {
                seen.into_iter().for_each(|seen| self.recorder.remember(seen));
                None
            }
            Identity::Other(evidence) => {
                report_other_stream(&evidence);
                self.recorder.start_over();
                Some(StreamOffset::Number(0))
            }
            Identity::Unknown => Some(StreamOffset::Last),
        })
    }

    fn watch(
        &mut self,
        link: Box<dyn Link>,
        options: &LinkOptions<'_>,
        is_unidentified: bool,
    ) -> WatchedLink {
        let LinkOptions { endpoint, subscription, start, .. } = *options;
        let expected = if let StreamOffset::Number(next) = start { Some(next) } else { None };
        let stats = self.wiring.stats.clone();
        let gaps = (endpoint.protocol != Protocol::Stream)
            .then(|| self.gaps.get_or_insert_with(|| GapWatch::start(stats.clone())).gaps.clone());
        WatchedLink {
            link,
            probe: link::probe(endpoint, subscription),
            progress: self.recorder.progress(),
            stats,
            gaps,
            expected,
            is_unidentified,
            range_end: self.bounds.as_ref().zip(expected).map(|(bounds, next)| bounds.end(next)),
        }
    }

    fn require_one_consumer(&self) -> Result<(), Error> {
        let source = &self.wiring.source;
        if source.policy.consumers == 1 {
            return Ok(());
        }
        let remedy =
            "the queue is a stream, and each consumer would read all of it; set `consumers: 1`";
        Err(ConfigError::new(&format!("sources.{}.consumers", source.name), remedy).into())
    }
}

fn report_start(options: &LinkOptions<'_>, seems_empty: bool) {
    match options.subscription.group() {
        Some(group) => tracing::info!(
            group,
            "the queue is a stream, which one member of the group reads at a time"
        ),
        None if seems_empty => tracing::info!("the queue is a stream, and seems to be empty"),
        None => tracing::info!("the queue is a stream, and reading starts at {}", options.start),
    }
}

impl From<BrokerError> for OpenError {
    fn from(error: BrokerError) -> Self {
        Self::Broker(error)
    }
}

impl From<Error> for OpenError {
    fn from(error: Error) -> Self {
        Self::Fatal(error)
    }
}
