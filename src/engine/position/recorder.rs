use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use tokio::{sync::watch, task::JoinHandle, time::sleep};
use tokio_util::sync::{CancellationToken, DropGuard};
use tracing::Instrument;

use super::{
    Checkpoint, Claim, FileStore, Marker, Position, PositionStore, SeenMessage, StreamKey,
};
use crate::{BoxError, Error, broker::Subscription, config::StreamOffset, engine::SourceParts};

/// How often the position is saved. A crash repeats the messages of about one interval.
const SAVE_INTERVAL: Duration = Duration::from_millis(200);

/// One consumer's position: it says where to subscribe, and saves progress in the background.
pub(crate) struct Recorder {
    /// This is `None` for a range.
    store: Option<Arc<dyn PositionStore>>,
    /// The broker keeps a group's position. The store then only carries it over to a run with no
    /// group, so its failures do not matter.
    is_in_group: bool,
    key: StreamKey,
    configured: StreamOffset,
    progress: watch::Sender<Progress>,
    /// Whether the stream is expected to be created after the source started, so that with no
    /// position all of it must be read.
    expects_new_stream: bool,
    /// Why the position could not be loaded. This matters only if the queue turns out to be a
    /// stream.
    load_error: Option<BoxError>,
    saver: Option<(JoinHandle<Result<(), BoxError>>, DropGuard)>,
}

/// What is known so far of a [`Checkpoint`].
#[derive(Clone, Debug, Default)]
pub(super) struct Progress {
    position: Option<Position>,
    pub last_seen: Option<SeenMessage>,
    /// If the stream was recreated, the sinks that have confirmed an event from the new one.
    pub sinks_on_new_stream: Option<Vec<Arc<str>>>,
}

impl Progress {
    fn next_offset(&self) -> Option<u64> {
        match self.position {
            Some(Position::NextOffset(offset)) => Some(offset),
            _ => None,
        }
    }

    /// The progress at the start of a new stream.
    pub(super) fn start() -> Self {
        Self {
            position: Some(Position::NextOffset(0)),
            last_seen: None,
            sinks_on_new_stream: Some(Vec::new()),
        }
    }
}

impl Recorder {
    pub(super) fn new(
        source: &SourceParts,
        subscription: &Subscription,
        expects_new_stream: bool,
    ) -> Self {
        let files = || Arc::new(FileStore { data_dir: subscription.data_dir.clone() }) as _;
        Self {
            store: subscription
                .range
                .is_none()
                .then(|| source.positions.clone().unwrap_or_else(files)),
            is_in_group: subscription.group().is_some(),
            key: StreamKey {
                source: source.name.clone(),
                virtual_host: source.connector.endpoints[0].url.virtual_host.clone(),
                stream: subscription.topology.queue.clone(),
            },
            configured: subscription
                .stream
                .as_ref()
                .map(|stream| stream.offset)
                .unwrap_or_default(),
            progress: watch::Sender::default(),
            expects_new_stream,
            load_error: None,
            saver: None,
        }
    }

    /// Starts saving to the host's store, if the source has one, for a link that is not a broker's.
    pub(crate) async fn for_local_link(source: &SourceParts) -> Result<Option<Self>, Error> {
        if source.positions.is_none() {
            return Ok(None);
        }
        let mut recorder = Self::new(source, &source.connector.subscription, false);
        recorder.load().await;
        recorder.follow().await.map(|()| Some(recorder))
    }

    /// Reads the stored position, unless this consumer is already tracking it. A group never starts
    /// from a group's.
    pub(super) async fn load(&mut self) {
        let Some(store) = self.store.as_ref().filter(|_| self.saver.is_none()) else { return };
        let (progress, error) = match store.load_checkpoint(&self.key).await {
            Ok(Some(Checkpoint { position, last_seen, in_group }))
                if !(in_group && self.is_in_group) =>
            {
                (Progress { position: Some(position), last_seen, sinks_on_new_stream: None }, None)
            }
            other => (Progress::default(), other.err()),
        };
        self.progress.send_replace(progress);
        self.load_error = error;
    }

    /// Where to subscribe, if the queue is a stream.
    pub(super) fn start(&self) -> StreamOffset {
        match self.progress.borrow().position {
            Some(Position::NextOffset(offset)) => StreamOffset::Number(offset),
            Some(Position::WaitingSince(time)) => StreamOffset::Time(time),
            None => self.start_with_no_position(),
        }
    }

    pub(super) fn start_with_no_position(&self) -> StreamOffset {
        match self.configured {
            StreamOffset::Next | StreamOffset::Last | StreamOffset::Time(_)
                if self.expects_new_stream =>
            {
                StreamOffset::Number(0)
            }
            configured => configured,
        }
    }

    /// The position from a run with no group, until the source has joined its group.
    pub(super) fn position_to_carry(&self) -> Option<u64> {
        self.next_offset().filter(|_| !self.expects_new_stream)
    }

    /// Whether another process is reading from the stored position.
    pub(super) async fn is_in_use(&self) -> bool {
        let Some(store) = self.store.as_ref().filter(|_| self.saver.is_none()) else {
            return false;
        };
        store.claim(&self.key).await.is_err()
    }

    /// Leaves the stored position to the reader with no group that it belongs to.
    pub(super) fn forget_store(&mut self) {
        self.store = None;
        self.progress.send_replace(Progress::default());
    }

    /// Notes that the old stream is gone. A later stream of the same name must be read from offset
    /// 0.
    pub(crate) async fn note_missing_stream(&mut self) -> Result<(), Error> {
        self.expects_new_stream = true;
        if self
            .progress
            .borrow()
            .position
            .is_none_or(|position| position == Position::NextOffset(0))
        {
            return Ok(());
        }
        tracing::warn!("the stream is gone, so the next one of its name is read from its start");
        // Saved now, since the run may end before the new stream is there.
        self.start_over();
        self.follow().await
    }

    /// Notes that the group has a stored position. If that disappears later, the stream was
    /// recreated.
    pub(super) fn note_joined_group(&mut self) {
        self.expects_new_stream = true;
    }

    /// Claims the key and starts saving positions, once the queue is known to be a stream.
    pub(super) async fn follow(&mut self) -> Result<(), Error> {
        let Some(store) = self.store.clone().filter(|_| self.saver.is_none()) else {
            return Ok(());
        };
        let claimed = match self.load_error.take() {
            Some(error) => Err(error),
            None => store.claim(&self.key).await,
        };
        let claim = match claimed {
            Err(error) => return self.outcome(Err(error)),
            Ok(claim) => claim,
        };
        if self.expects_new_stream && self.start() == StreamOffset::Number(0) {
            self.record(0);
        }
        let (mut progress, done) = (self.progress.subscribe(), CancellationToken::new());
        progress.mark_changed();
        let saver =
            keep_saving(store, self.key.clone(), claim, progress, done.clone(), self.is_in_group);
        self.saver = Some((tokio::spawn(saver.in_current_span()), done.drop_guard()));
        Ok(())
    }

    /// Everything before `offset` is confirmed.
    pub(crate) fn record(&self, offset: u64) {
        let next = Position::NextOffset(offset);
        self.progress.send_if_modified(|progress| progress.position.replace(next) != Some(next));
    }

    /// If reading starts at the end of the stream, records the time, since no offset is known yet.
    pub(super) fn wait_since(&self, time: Timestamp) {
        let starts_at_end = match self.start() {
            StreamOffset::Time(start) => start > time,
            start => start == StreamOffset::Next,
        };
        if starts_at_end {
            self.progress
                .send_modify(|progress| progress.position = Some(Position::WaitingSince(time)));
        }
    }

    pub(super) fn remember(&self, seen: SeenMessage) {
        self.progress.send_modify(|progress| progress.last_seen = Some(seen));
    }

    pub(super) fn start_over(&self) {
        self.progress.send_replace(Progress::start());
    }

    /// The offset to resume at, if it is known as a number.
    pub(crate) fn next_offset(&self) -> Option<u64> {
        self.progress.borrow().next_offset()
    }

    /// Gives [`next_offset`](Self::next_offset) to another task.
    pub(crate) fn watch_next_offset(&self) -> impl Fn() -> Option<u64> + Send + Sync + use<> {
        let progress = self.progress.subscribe();
        move || progress.borrow().next_offset()
    }

    pub(super) fn last_seen(&self) -> Option<SeenMessage> {
        self.progress.borrow().last_seen.clone()
    }

    pub(super) fn progress(&self) -> watch::Sender<Progress> {
        self.progress.clone()
    }

    /// The marker that computes the positions of this lane's batches, if positions are stored.
    pub(in crate::engine) fn marker(&self, sink: &Arc<str>) -> Option<Marker> {
        (self.store.is_some() && !self.is_in_group)
            .then(|| Marker::new(self.key.clone(), self.progress(), sink.clone()))
    }

    pub(super) fn is_saving(&self) -> bool {
        self.saver.is_some()
    }

    /// Saves the last position.
    pub(crate) async fn finish(mut self) -> Result<(), Error> {
        let Some((saver, done)) = self.saver.take() else {
            return Ok(());
        };
        drop(done);
        self.outcome(saver.await.unwrap_or_else(|panic| Err(panic.into())))
    }

    fn outcome(&self, of_store: Result<(), BoxError>) -> Result<(), Error> {
        let failure = of_store.err().filter(|_| !self.is_in_group);
        failure
            .map_or(Ok(()), |error| Err(Error::Position { name: self.key.source.clone(), error }))
    }
}

pub(super) fn report_other_stream(evidence: &str) {
    tracing::warn!(
        "this is another stream than the stored position is for, so it is read from its start: {evidence}"
    );
}

/// Saves the position whenever it moves. A failed save loses nothing and is retried; only a failure
/// of the final save is an error.
async fn keep_saving(
    store: Arc<dyn PositionStore>,
    key: StreamKey,
    _claim: Claim,
    mut progress: watch::Receiver<Progress>,
    done: CancellationToken,
    in_group: bool,
) -> Result<(), BoxError> {
    loop {
        done.run_until_cancelled(progress.changed()).await;
        let is_last = done.is_cancelled();
        let Progress { position, last_seen, .. } = progress.borrow_and_update().clone();
        let saved = match position {
            Some(position) => {
                store.save_checkpoint(&key, Checkpoint { position, last_seen, in_group }).await
            }
            None => Ok(()),
        };
        match saved {
            _ if is_last => return saved,
            Err(_) if in_group => {}
            Ok(()) => {}
            Err(error) => {
                tracing::warn!(
                    "the stream position is not saved, so a restart would repeat messages: {error}"
                );
                progress.mark_changed();
            }
        }
        done.run_until_cancelled(sleep(SAVE_INTERVAL)).await;
    }
}
