use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use tokio::{sync::watch, task::JoinHandle, time::sleep};
use tokio_util::sync::{CancellationToken, DropGuard};
use tracing::Instrument;

use super::{Claim, FileStore, Position, PositionStore, StreamKey};
use crate::{BoxError, Error, broker::Connector, config::StreamOffset, engine::SourceParts};

/// After a crash, what was confirmed in about this time is read again.
const SAVE_INTERVAL: Duration = Duration::from_millis(200);

/// One consumer's position: it says where to subscribe, and saves progress in the background.
pub(crate) struct Recorder {
    store: Arc<dyn PositionStore>,
    key: StreamKey,
    configured: StreamOffset,
    position: watch::Sender<Option<Position>>,
    /// When the latest subscription began.
    subscribed_at: Timestamp,
    /// Whether the queue was missing, so that all that it holds came after the source started.
    was_missing: bool,
    /// It matters only if the queue turns out to be a stream.
    load_error: Option<BoxError>,
    saver: Option<(JoinHandle<Result<(), BoxError>>, DropGuard)>,
}

impl Recorder {
    pub(crate) fn new(source: &SourceParts) -> Self {
        let Connector { endpoints, subscription } = &source.connector;
        Self {
            store: source
                .positions
                .clone()
                .unwrap_or_else(|| Arc::new(FileStore { data_dir: subscription.data_dir.clone() })),
            key: StreamKey {
                source: source.name.clone(),
                virtual_host: endpoints[0].url.virtual_host.clone(),
                stream: subscription.topology.queue.clone(),
            },
            configured: subscription.stream.unwrap_or_default().offset,
            position: watch::Sender::new(None),
            subscribed_at: Timestamp::now(),
            was_missing: false,
            load_error: None,
            saver: None,
        }
    }

    /// Where to subscribe, if the queue is a stream.
    pub(crate) async fn start(&mut self) -> StreamOffset {
        if self.saver.is_none() {
            let loaded = self.store.load(&self.key).await;
            self.position.send_replace(loaded.as_ref().ok().copied().flatten());
            self.load_error = loaded.err();
        }
        self.subscribed_at = Timestamp::now();
        match *self.position.borrow() {
            Some(Position::NextOffset(offset)) => StreamOffset::Number(offset),
            Some(Position::WaitingSince(time)) => StreamOffset::Time(time),
            None if self.was_missing && self.starts_at_end() => StreamOffset::Number(0),
            None => self.configured,
        }
    }

    /// The old stream is gone. One that gets its name is all new, and counts from 0 again, so
    /// the broker would silently hold back every message before the old position.
    pub(crate) async fn note_new_stream(&mut self) -> Result<(), Error> {
        self.was_missing = true;
        if self.position.borrow().is_none() {
            return Ok(());
        }
        // Saved now, since the run may end before the new stream is there.
        self.record(0);
        self.follow().await
    }

    /// The offset to resume at, if a message has come.
    pub(crate) fn next_offset(&self) -> Option<u64> {
        match *self.position.borrow() {
            Some(Position::NextOffset(offset)) => Some(offset),
            _ => None,
        }
    }

    /// The queue is a stream: takes the key, and starts saving.
    pub(crate) async fn follow(&mut self) -> Result<(), Error> {
        if self.saver.is_some() {
            return Ok(());
        }
        if let Some(error) = self.load_error.take() {
            return Err(self.failure(error));
        }
        let claim = self.store.claim(&self.key).await.map_err(|error| self.failure(error))?;
        let (mut positions, done) = (self.position.subscribe(), CancellationToken::new());
        positions.mark_changed();
        // Asking for the end again after a lost connection would skip what came in between.
        if self.position.borrow().is_none() && self.starts_at_end() {
            self.position.send_replace(Some(match self.was_missing {
                true => Position::NextOffset(0),
                false => Position::WaitingSince(self.subscribed_at),
            }));
        }
        let saver =
            keep_saving(self.store.clone(), self.key.clone(), claim, positions, done.clone());
        self.saver = Some((tokio::spawn(saver.in_current_span()), done.drop_guard()));
        Ok(())
    }

    /// Everything before `offset` is confirmed.
    pub(crate) fn record(&self, offset: u64) {
        let next = Position::NextOffset(offset);
        self.position.send_if_modified(|position| position.replace(next) != Some(next));
    }

    /// Saves the last position.
    pub(crate) async fn finish(mut self) -> Result<(), Error> {
        let Some((saver, done)) = self.saver.take() else {
            return Ok(());
        };
        drop(done);
        saver.await.unwrap_or_else(|panic| Err(panic.into())).map_err(|error| self.failure(error))
    }

    fn starts_at_end(&self) -> bool {
        match self.configured {
            StreamOffset::Next | StreamOffset::Last => true,
            StreamOffset::Time(time) => time > self.subscribed_at,
            StreamOffset::First | StreamOffset::Number(_) => false,
        }
    }

    fn failure(&self, error: BoxError) -> Error {
        Error::Position { name: self.key.source.clone(), error }
    }
}

/// A failed save loses nothing, so it is tried again. Only the last one is an error.
async fn keep_saving(
    store: Arc<dyn PositionStore>,
    key: StreamKey,
    _claim: Claim,
    mut positions: watch::Receiver<Option<Position>>,
    done: CancellationToken,
) -> Result<(), BoxError> {
    loop {
        done.run_until_cancelled(positions.changed()).await;
        let is_last = done.is_cancelled();
        let position = *positions.borrow_and_update();
        let saved = match position {
            Some(position) => store.save(&key, position).await,
            None => Ok(()),
        };
        match saved {
            _ if is_last => return saved,
            Ok(()) => {}
            Err(error) => {
                tracing::warn!(
                    "the stream position is not saved, so a restart would repeat messages: {error}"
                );
                positions.mark_changed();
            }
        }
        done.run_until_cancelled(sleep(SAVE_INTERVAL)).await;
    }
}
