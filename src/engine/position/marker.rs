//! Computes the stream position that is reached once a sink has stored a batch.

use std::{
    collections::HashMap,
    sync::{Arc, atomic::AtomicU64},
};

use tokio::sync::watch;

use super::{Checkpoint, Position, StreamKey, recorder::Progress};
use crate::{
    engine::ledger::Ledger,
    sink::{Parcel, StreamPlace, Verdict},
};

#[derive(Debug)]
pub(in crate::engine) struct Marker {
    key: Arc<StreamKey>,
    progress: watch::Sender<Progress>,
    sink: Arc<str>,
    /// For each delivery, how many of its events the sink has not answered for.
    offered: HashMap<u64, usize>,
    /// How many of the sink's answers so far were not a confirmation.
    unconfirmed: u64,
}

impl Marker {
    pub(super) fn new(key: StreamKey, progress: watch::Sender<Progress>, sink: Arc<str>) -> Self {
        Self { key: key.into(), progress, sink, offered: HashMap::new(), unconfirmed: 0 }
    }

    /// Whether the stream was recreated, and the sink has confirmed nothing from it yet.
    pub(in crate::engine) fn is_new_stream(&self) -> bool {
        let progress = self.progress.borrow();
        progress.sinks_on_new_stream.as_ref().is_some_and(|sinks| !sinks.contains(&self.sink))
    }

    /// Called just before the sink gets `parcel`. `unconfirmed` counts the sink's answers that were
    /// not confirmations.
    pub(in crate::engine) fn offer(
        &mut self,
        parcel: &Parcel,
        ledger: &Ledger,
        unconfirmed: &Arc<AtomicU64>,
    ) -> Option<StreamPlace> {
        for (tag, events) in parcel.deliveries() {
            *self.offered.entry(tag).or_default() += events;
        }
        let offset = ledger.resume_offset_after(|tag| self.offered.get(&tag).map_or(0, |n| *n))?;
        let last_seen = self.progress.borrow().last_seen.clone();
        Some(StreamPlace {
            key: self.key.clone(),
            checkpoint: Checkpoint { last_seen, ..Position::NextOffset(offset).into() },
            is_new_stream: self.is_new_stream(),
            unconfirmed: (unconfirmed.clone(), self.unconfirmed),
        })
    }

    pub(in crate::engine) fn handle_answer(&mut self, parcel: &Parcel, verdict: &Verdict) {
        for (tag, events) in parcel.deliveries() {
            if let Some(left @ 1..) = self.offered.remove(&tag).map(|offered| offered - events) {
                self.offered.insert(tag, left);
            }
        }
        if !matches!(verdict, Verdict::Stored) {
            self.unconfirmed += 1;
        } else if self.is_new_stream() {
            self.progress.send_if_modified(|progress| {
                progress.sinks_on_new_stream.get_or_insert_default().push(self.sink.clone());
                // This change does not affect the stored position, so it needs no save.
                false
            });
        }
    }
}
