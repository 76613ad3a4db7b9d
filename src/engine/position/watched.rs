//! Wraps a stream's link, to watch its deliveries for gaps, a recreated stream and the end of a
//! range.

use std::{mem, sync::Arc};

use async_trait::async_trait;
use tokio::sync::{mpsc::Sender, watch};

use super::{
    SeenMessage,
    gaps::{Gap, report_removed},
    range::RangeEnd,
    recorder::{Progress, report_other_stream},
};
use crate::{
    BrokerError,
    broker::link::{Delivery, Link, Settlement, Subscribed, probe::Probe},
    engine::stats::Stats,
};

pub(super) struct WatchedLink {
    pub link: Box<dyn Link>,
    pub probe: Probe,
    pub progress: watch::Sender<Progress>,
    pub stats: Arc<Stats>,
    /// Where gaps are reported. This is `None` if the link itself counts what retention has
    /// removed.
    pub gaps: Option<Sender<Gap>>,
    /// The offset that should come next, if that is known.
    pub expected: Option<u64>,
    /// Whether the stream was empty when it was checked, so that it could not be identified.
    pub is_unidentified: bool,
    pub range_end: Option<RangeEnd>,
}

impl WatchedLink {
    /// Identifies the stream by its first delivery. If that has offset 0, the stream is a new one.
    fn identify(&mut self, first: &Delivery) -> Result<(), BrokerError> {
        if first.metadata.offset > 0 {
            return Err(BrokerError::unavailable("the stream seemed empty, and now has messages"));
        }
        report_other_stream("it was empty, and now begins at offset 0");
        self.progress.send_replace(Progress::start());
        Ok(())
    }

    fn find_gaps(&mut self, arrivals: &[Delivery]) {
        let Some(gaps) = &self.gaps else { return };
        for offset in arrivals.iter().map(|delivery| delivery.metadata.offset) {
            if let Some(expected) = self.expected.replace(offset.saturating_add(1))
                && expected < offset
            {
                let _ = gaps.try_send((expected..offset, self.probe.clone()));
            }
        }
        // A filter leaves gaps everywhere, so only the gap before the first message is checked.
        if self.probe.is_filtered() {
            self.gaps = None;
        }
    }
}

#[async_trait]
impl Link for WatchedLink {
    async fn receive(
        &mut self,
        arrivals: Option<&mut Vec<Delivery>>,
    ) -> Result<Subscribed, BrokerError> {
        let is_past_range = self.range_end.as_ref().is_some_and(RangeEnd::is_reached);
        let Some(arrivals) = arrivals.filter(|_| !is_past_range) else {
            return self.link.receive(None).await;
        };
        let before = arrivals.len();
        let mut result = self.link.receive(Some(arrivals)).await;
        report_removed(&self.stats, self.link.take_removed());
        let Some(first) = arrivals.get(before) else { return result };
        if mem::take(&mut self.is_unidentified) {
            self.identify(first).inspect_err(|_| arrivals.truncate(before))?;
        }
        self.find_gaps(&arrivals[before..]);
        if self.range_end.as_mut().is_some_and(|end| end.cut(arrivals, before)) {
            result = result.map(|_| Subscribed::No);
        }
        if let Some(last) = arrivals[before..].last().map(SeenMessage::of) {
            self.progress.send_if_modified(|progress| {
                progress.last_seen = Some(last);
                // It is saved with the next move of the position.
                false
            });
        }
        result
    }

    fn settle(&mut self, settlement: Settlement) {
        self.link.settle(settlement);
    }

    fn set_prefetch(&mut self, prefetch: u16) {
        self.link.set_prefetch(prefetch);
    }

    fn unsubscribe(&mut self) {
        self.link.unsubscribe();
    }

    async fn close(self: Box<Self>) -> Result<(), BrokerError> {
        self.link.close().await
    }
}
