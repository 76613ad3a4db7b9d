//! Gives each point that has no time of its own a millisecond of its own. Such points have their
//! message's time, which all of a backlog may share, and a series holds one value for each time.

use std::{collections::HashMap, sync::Arc, time::Duration};

use amqp_source_codecs::event::{Event, Timestamp};
use parking_lot::Mutex;

/// With more series than this, they are all forgotten.
const MAX_SERIES: usize = 1 << 20;

/// For each series, the time that its latest such point came with, and the time that it was given.
type Latest = Arc<Mutex<HashMap<u64, (i64, i64)>>>;

#[derive(Clone, Debug, Default)]
pub(super) struct Spacing {
    stored: Latest,
    /// These count only once the request has succeeded, so that a retry has the same times.
    sent: Latest,
}

impl Spacing {
    pub(super) fn for_request(&self) -> Self {
        Self { stored: self.stored.clone(), sent: Latest::default() }
    }

    pub(super) fn millisecond_of(&self, event: &Event) -> i64 {
        let time = event.timestamp();
        let given = time.as_millisecond();
        let Some(series) = (time == event.metadata().timestamp).then(|| event.series()).flatten()
        else {
            return given;
        };
        let mut sent = self.sent.lock();
        let spaced = match sent.get(&series).or(self.stored.lock().get(&series)) {
            // A point that is really older must not pass for the latest.
            Some(&(earlier, _)) if given < earlier => return given,
            Some(&(_, taken)) => given.max(taken + 1),
            None => given,
        };
        sent.insert(series, (given, spaced));
        spaced
    }

    /// How far the request's points were moved into the future. It must wait that long, or after a
    /// restart the store would refuse the present.
    pub(super) fn lead(&self) -> Duration {
        let (now, sent) = (Timestamp::now().as_millisecond(), self.sent.lock());
        let lead = sent.values().map(|(given, spaced)| spaced - now.max(*given)).max();
        Duration::from_millis(lead.and_then(|it| it.try_into().ok()).unwrap_or(0))
    }

    pub(super) fn note_stored(self) {
        let (mut sent, mut stored) = (self.sent.lock(), self.stored.lock());
        if stored.len() > MAX_SERIES {
            stored.clear();
        }
        stored.extend(sent.drain());
    }
}
