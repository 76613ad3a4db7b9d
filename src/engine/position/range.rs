//! Reads one part of a stream, and ends.

use std::{
    ops::RangeInclusive,
    sync::{Arc, OnceLock},
};

use jiff::{SignedDuration, Timestamp};

use crate::{
    BrokerError,
    broker::link::{Delivery, probe::Probe},
    config::{Protocol, StreamOffset, StreamRange},
};

/// The offsets that a range resolves to, and the progress in reading them.
pub(super) struct Bounds {
    pub offsets: RangeInclusive<u64>,
    /// The range is finished once the position reaches this offset. It is set when the link reaches
    /// the end of the range.
    done_at: Arc<OnceLock<u64>>,
}

/// One link's view of where the range ends.
pub(super) struct RangeEnd {
    last: u64,
    /// The offset after the last delivery, or else where the link started.
    next: u64,
    is_reached: bool,
    done_at: Arc<OnceLock<u64>>,
}

impl Bounds {
    /// Returns `None` if the stream has no message in the range.
    pub(super) async fn find(
        probe: &Probe,
        range: StreamRange,
    ) -> Result<Option<Self>, BrokerError> {
        let Some(end) = probe.end().await?.last.map(|last| last.offset) else { return Ok(None) };
        let offset_of = async |start| {
            Ok::<_, BrokerError>(probe.first_from(start).await?.map(|found| found.offset))
        };
        let first = match range.from.unwrap_or(StreamOffset::First) {
            StreamOffset::Number(offset) => Some(offset),
            start => offset_of(start).await?,
        };
        let last = match range.to {
            Some(StreamOffset::Number(offset)) => {
                if offset > end {
                    tracing::warn!("the stream ends at offset {end}, so the range does too");
                }
                Some(offset)
            }
            Some(StreamOffset::Time(time)) => {
                let after = StreamOffset::Time(just_after(time, probe.endpoint().protocol));
                offset_of(after).await?.map_or(Some(end), |offset| offset.checked_sub(1))
            }
            Some(StreamOffset::First) => offset_of(StreamOffset::First).await?,
            Some(StreamOffset::Last | StreamOffset::Next) | None => Some(end),
        };
        let offsets = first.zip(last).map(|(first, last)| first..=last.min(end));
        let offsets = offsets.filter(|offsets| !offsets.is_empty());
        Ok(offsets.map(|offsets| Self { offsets, done_at: Arc::default() }))
    }

    pub(super) fn len(&self) -> u64 {
        self.offsets.end() - self.offsets.start() + 1
    }

    /// The end of the range, for a link that starts at `next`.
    pub(super) fn end(&self, next: u64) -> RangeEnd {
        RangeEnd {
            last: *self.offsets.end(),
            next,
            is_reached: false,
            done_at: self.done_at.clone(),
        }
    }

    /// Whether nothing is left once everything before `next` is confirmed.
    pub(super) fn is_done(&self, next: u64) -> bool {
        self.done_at.get().is_some_and(|done_at| next >= *done_at)
    }
}

impl RangeEnd {
    /// Drops the deliveries that are past the end of the range, looking from index `from` on.
    /// Returns whether the end has been reached.
    pub(super) fn cut(&mut self, arrivals: &mut Vec<Delivery>, from: usize) -> bool {
        let offset = |delivery: &Delivery| delivery.metadata.offset;
        self.is_reached = arrivals.last().is_some_and(|last| offset(last) >= self.last);
        let inside = arrivals[from..].partition_point(|delivery| offset(delivery) <= self.last);
        arrivals.truncate(from + inside);
        self.next = arrivals[from..].last().map_or(self.next, |last| offset(last) + 1);
        if self.is_reached {
            self.done_at.get_or_init(|| self.next);
        }
        self.is_reached
    }

    pub(super) fn is_reached(&self) -> bool {
        self.is_reached
    }
}

/// The earliest time after `time` that the protocol can express.
fn just_after(time: Timestamp, protocol: Protocol) -> Timestamp {
    let step = match protocol {
        Protocol::Amqp091 => SignedDuration::from_secs(1),
        _ => SignedDuration::from_millis(1),
    };
    time.checked_add(step).unwrap_or(time)
}
