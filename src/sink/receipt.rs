use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use amqp_source_codecs::event::Event;

use super::{Batch, Observer, Parcel, Reply, ReturnPath, StreamPlace, Verdict};

/// The sink's answer for one batch. Dropping it unanswered is the same as [`retry`](Self::retry).
#[derive(Debug)]
#[must_use = "the events are offered again if the receipt is dropped"]
pub struct Receipt {
    /// `None` once answered.
    parcel: Option<Parcel>,
    events: Batch,
    return_path: ReturnPath,
}

impl Receipt {
    pub(crate) fn new(parcel: Parcel, return_path: ReturnPath) -> Self {
        Self { events: parcel.events.clone(), parcel: Some(parcel), return_path }
    }

    pub(crate) fn placed(mut self, place: Option<StreamPlace>) -> Self {
        self.events.place = place.map(Arc::new);
        self
    }

    pub(crate) fn observed_by(mut self, observer: Arc<dyn Observer>) -> Self {
        self.return_path.observer = Some(observer);
        self
    }

    /// The events that this receipt answers for.
    pub fn events(&self) -> &Batch {
        &self.events
    }

    /// How often these events have been offered, from 1.
    ///
    /// On a later attempt the source may be looking for an event at fault, and offers nothing else
    /// until it has the answer. So send them at once, and not together with other events.
    pub fn attempt(&self) -> u32 {
        self.parcel.as_ref().map_or(0, |parcel| parcel.history.attempts) + 1
    }

    /// Whether earlier events of the same consumer have failed since these were offered. A sink
    /// that has several batches at once keeps their order if it [gives these back](Self::give_back).
    pub fn is_stale(&self) -> bool {
        self.return_path.failures.load(Relaxed) > self.return_path.failures_handled
    }

    /// The events are stored, so their messages may be acknowledged.
    pub fn confirm(mut self) {
        self.answer(Verdict::Stored);
    }

    /// Confirms the batch, except for the events at these indices. Each of those is refused for
    /// good with its reason. Nothing is offered again.
    ///
    /// # Panics
    /// If an index is not in the batch. No event is confirmed then.
    pub fn confirm_except(self, refused: impl IntoIterator<Item = (usize, impl fmt::Display)>) {
        let reasons = BTreeMap::from_iter(refused);
        let Some((&last, _)) = reasons.last_key_value() else { return self.confirm() };
        assert!(last < self.events.len(), "the batch has no event {last}");
        for (index, part) in self.split(|index, _| reasons.contains_key(&index).then_some(index)) {
            match index {
                Some(index) => part.refuse_all(&reasons[&index]),
                None => part.confirm(),
            }
        }
    }

    /// The events are not stored, but may be later. The source offers them again after a backoff.
    ///
    /// Events that go on failing while the sink accepts others are in the end taken as refused.
    pub fn retry(self, reason: impl fmt::Display) {
        self.retry_after(Duration::ZERO, reason);
    }

    /// Like [`retry`](Self::retry), with a wait of at least `delay`, up to an hour.
    pub fn retry_after(mut self, delay: Duration, reason: impl fmt::Display) {
        self.answer(Verdict::Retry { reason: reason.to_string(), at_least: delay });
    }

    /// Nothing was stored, and some event in the batch never can be. The source offers each half of
    /// the batch again, until it has found the events that are refused on their own.
    pub fn refuse(mut self, reason: impl fmt::Display) {
        self.answer(Verdict::Refused { reason: reason.to_string() });
    }

    /// Refuses every event in the batch, with no halving and no further attempt. Use this also if
    /// some events were stored and it is not known which.
    pub fn refuse_all(mut self, reason: impl fmt::Display) {
        self.answer(Verdict::AllRefused { reason: reason.to_string() });
    }

    /// The events were not tried. The source offers them again in their order, with no backoff,
    /// so this is only for a receipt that [is stale](Self::is_stale).
    pub fn give_back(mut self) {
        self.answer(Verdict::Untried);
    }

    /// Makes one receipt for each key that `group` gives, so that the parts of a batch can have
    /// different answers. `group` gets each event with its index in the batch. The parts have no
    /// [checkpoint](Batch::checkpoint).
    pub fn split<K: Ord>(mut self, mut group: impl FnMut(usize, &Event) -> K) -> BTreeMap<K, Self> {
        let mut groups = BTreeMap::<K, Vec<usize>>::new();
        for (index, event) in self.events.iter().enumerate() {
            groups.entry(group(index, event)).or_default().push(index);
        }
        let parcel = self.parcel.take().expect("only an answer takes the parcel");
        let part =
            |indices: Vec<usize>| Self::new(parcel.select(&indices), self.return_path.clone());
        groups.into_iter().map(|(key, indices)| (key, part(indices))).collect()
    }

    fn answer(&mut self, verdict: Verdict) {
        if let Some(parcel) = self.parcel.take() {
            let ReturnPath { failures, unconfirmed, observer, .. } = &self.return_path;
            failures.fetch_add(verdict.is_offered_again().into(), Relaxed);
            unconfirmed.fetch_add((!matches!(verdict, Verdict::Stored)).into(), Relaxed);
            observer.iter().for_each(|observer| observer.answered(&parcel.events, &verdict));
            // Once the connection's ledger is gone, there is nothing that the answer could settle.
            let _ = self.return_path.replies.send(Reply::Answer(parcel.into(), verdict));
        }
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        if self.parcel.is_some() {
            let reason = "the receipt was dropped with no answer".into();
            self.answer(Verdict::Retry { reason, at_least: Duration::ZERO });
        }
    }
}
