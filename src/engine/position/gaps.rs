//! Reports the messages that retention removed before they were read.
//!
//! Over AMQP, the broker's own records, such as stored positions, also leave gaps in the offsets.
//! So only the part of a gap that lies before the stream's first message counts as removed.

use std::{ops::Range, sync::Arc, time::Duration};

use tokio::{
    sync::mpsc::{self, Receiver, Sender},
    task::JoinHandle,
    time::sleep,
};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::{broker::link::probe::Probe, config::StreamOffset, engine::stats::Stats};

/// Each check of the stream opens a connection, so the gaps seen in this interval share one check.
const LOOK_INTERVAL: Duration = Duration::from_secs(10);
const MAX_WAITING_GAPS: usize = 4096;

/// The offsets that a link skipped, and a probe for checking its stream.
pub(super) type Gap = (Range<u64>, Probe);

/// Checks gaps in the background, for all the links of one consumer.
pub(super) struct GapWatch {
    pub gaps: Sender<Gap>,
    task: JoinHandle<()>,
    hurry: CancellationToken,
}

impl GapWatch {
    pub(super) fn start(stats: Arc<Stats>) -> Self {
        let ((gaps, receiver), hurry) = (mpsc::channel(MAX_WAITING_GAPS), CancellationToken::new());
        let task = tokio::spawn(watch(receiver, stats, hurry.clone()).in_current_span());
        Self { gaps, task, hurry }
    }

    /// Checks the remaining gaps. Every link must have been dropped first.
    pub(super) async fn finish(self) {
        drop(self.gaps);
        self.hurry.cancel();
        let _ = self.task.await;
    }
}

/// `count` is a number of offsets. It includes the broker's own records, about one for each
/// segment.
pub(super) fn report_removed(stats: &Stats, count: u64) {
    if count > 0 {
        stats.removed.add(count as usize);
        tracing::warn!(
            "the stream's retention removed up to {count} messages before they were read; reading goes on with the oldest that is left"
        );
    }
}

async fn watch(mut receiver: Receiver<Gap>, stats: Arc<Stats>, hurry: CancellationToken) {
    let (mut gaps, mut has_explained) = (Vec::new(), false);
    while receiver.recv_many(&mut gaps, MAX_WAITING_GAPS).await > 0
        && let Some((_, probe)) = gaps.last()
    {
        let before = |first: u64| -> u64 {
            gaps.iter().map(|(gap, _)| gap.end.min(first).saturating_sub(gap.start)).sum()
        };
        let missing = before(u64::MAX);
        match probe.first_from(StreamOffset::First).await {
            Ok(Some(first)) => {
                let removed = before(first.offset);
                report_removed(&stats, removed);
                // The broker takes one offset for itself at the start of each segment.
                let is_odd =
                    |(gap, _): &Gap| gap.end.saturating_sub(gap.start.max(first.offset)) > 1;
                if gaps.iter().any(is_odd) && !probe.is_filtered() && !has_explained {
                    has_explained = true;
                    tracing::warn!(
                        "the broker passed over {} offsets: those of a group's stored positions, which is harmless, or of compressed batches, which only `protocol: stream` can read",
                        missing - removed
                    );
                }
            }
            _ => tracing::warn!(
                "the broker passed over {missing} offsets, which retention may have removed"
            ),
        }
        gaps.clear();
        hurry.run_until_cancelled(sleep(LOOK_INTERVAL)).await;
    }
}
