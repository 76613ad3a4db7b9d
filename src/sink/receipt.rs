use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use amqp_source_codecs::event::{Event, Signal};

use super::{Batch, FailureKind, Observer, Parcel, Reply, ReturnPath, StreamPlace, Verdict};

/// The sink's answer for one batch. The [module's table](super) says which answer to give.
///
/// Dropping it unanswered is the same as [`retry`](Self::retry).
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
        let mut events = parcel.events.clone();
        (events.source, events.origins) = (return_path.source.clone(), parcel.origins.clone());
        Self { events, parcel: Some(parcel), return_path }
    }

    pub(crate) fn placed(mut self, place: Option<StreamPlace>) -> Self {
        self.events.place = place.map(Arc::new);
        self
    }

    pub(crate) fn observed_by(mut self, observer: Arc<dyn Observer>) -> Self {
        self.return_path.observers.push(observer);
        self
    }

    /// The events that this receipt answers for.
    pub fn events(&self) -> &Batch {
        &self.events
    }

    /// How often these events have been offered, from 1.
    ///
    /// On a later attempt the source may be looking for an event at fault. So send the events at
    /// once, and not together with others.
    pub fn attempt(&self) -> u32 {
        self.parcel.as_ref().map_or(0, |parcel| parcel.history.attempts) + 1
    }

    /// Whether the source wants these events back untried, because earlier ones have failed since
    /// they were offered, or because it is stopping. A sink that queues batches keeps their order if
    /// it answers a stale one with [`unavailable`](Self::unavailable).
    pub fn is_stale(&self) -> bool {
        let ReturnPath { recalls, recalls_known, .. } = &self.return_path;
        self.parcel.as_ref().is_some_and(|parcel| recalls.concern(parcel.rank, *recalls_known))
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

    /// The destination is down or busy, and no event is at fault. The source offers the events
    /// again in their order, after a backoff or after `wait`, whichever is longer, up to an hour.
    #[doc(alias = "retry_after")]
    pub fn unavailable(self, reason: impl fmt::Display, wait: Option<Duration>) {
        self.fail(FailureKind::Unavailable(wait.unwrap_or_default()), reason);
    }

    /// Nothing was stored, and some event in the batch never can be. The source offers each half of
    /// the batch again, until it has found the events that are refused on their own.
    pub fn refuse(self, reason: impl fmt::Display) {
        self.fail(FailureKind::Refused, reason);
    }

    /// The events are not stored, and either they or the destination may be at fault. The source
    /// offers them again. Those that go on failing while others are stored are in the end refused.
    pub fn retry(self, reason: impl fmt::Display) {
        self.fail(FailureKind::Doubtful, reason);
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

    pub(super) fn is_aside(&self) -> bool {
        self.parcel.as_ref().is_some_and(Parcel::is_aside)
    }

    pub(super) fn is_checked(&self) -> bool {
        self.parcel.as_ref().is_some_and(|parcel| parcel.history.is_checked)
    }

    pub(super) fn note_checked(&mut self) {
        self.parcel.iter_mut().for_each(|parcel| parcel.history.is_checked = true);
    }

    pub(super) fn note_sent_as(&mut self, signal: Signal) {
        self.parcel.iter_mut().for_each(|parcel| parcel.history.sent_as = Some(signal));
    }

    pub(super) fn refuse_all(self, reason: impl fmt::Display) {
        self.fail(FailureKind::AllRefused, reason);
    }

    pub(super) fn give_back(mut self) {
        self.answer(Verdict::Untried);
    }

    fn fail(mut self, kind: FailureKind, reason: impl fmt::Display) {
        self.answer(Verdict::Failed(kind, reason.to_string()));
    }

    fn answer(&mut self, verdict: Verdict) {
        if let Some(parcel) = self.parcel.take() {
            let ReturnPath { replies, lane, recalls, unconfirmed, observers, .. } =
                &self.return_path;
            parcel.holds_up_from(&verdict).into_iter().for_each(|rank| recalls.add(rank));
            unconfirmed.fetch_add((!matches!(verdict, Verdict::Stored)).into(), Relaxed);
            observers.iter().for_each(|observer| observer.answered(&parcel.events, &verdict));
            // Once the connection's ledger is gone, there is nothing that the answer could settle.
            let _ = replies.send(Reply::Answer(*lane, parcel.into(), verdict));
        }
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        if self.parcel.is_some() {
            let reason = "the receipt was dropped with no answer".into();
            self.answer(Verdict::Failed(FailureKind::Doubtful, reason));
        }
    }
}
