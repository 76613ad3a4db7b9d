//! Tests for a host's own sink, decoder or framer. They need no broker and write no files.
//!
//! A [`TestRun`] gives messages to the real engine, which decodes, retries and halves them as it
//! would in production. [`check_contract`] checks that a sink loses nothing.
//!
//! ```
//! use amqp_source::{Source, config::SourceConfig, sink::{self, Failure}, testing::{Fate, TestRun}};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), amqp_source::BoxError> {
//! let config = SourceConfig::from_yaml("{connection_string: 'amqp://unused.test', queue: orders}")?;
//! let sink = sink::from_fn(|batch| async move {
//!     match batch.iter().any(|event| event.frame().is_some_and(|frame| frame == "bad")) {
//!         true => Err(Failure::Refuse("not an order".into())),
//!         false => Ok(()),
//!     }
//! });
//! let run = TestRun::new(Source::new("orders", config)?).with_messages(["good", "bad"]);
//! let report = run.run(sink).await?;
//! assert_eq!(report.messages, [Fate::Acknowledged, Fate::Quarantined("not an order".into())]);
//! # Ok(())
//! # }
//! ```

mod contract;
mod message;
mod queue;
mod report;
mod witness;

use std::{sync::Arc, time::Duration};

use amqp_source_codecs::event::Metadata;
pub use contract::{Breach, Destination, check_contract};
pub use message::Message;
pub use queue::Fate;
use queue::MemoryQueue;
pub use report::Report;
use report::{Observed, Recording};
use tokio::time::sleep;

use crate::{Error, Source, sink::Sink};

/// The engine takes some seconds to tell an event that always fails from an outage.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// One run of a source over messages in memory, which stand in for a classic queue.
///
/// If the source has a [position store](Source::with_position_store), they stand in for a stream:
/// reading starts at the stored position, and each batch has a checkpoint.
///
/// Backoffs take real time, unless the test pauses tokio's clock.
#[derive(Debug)]
#[must_use]
pub struct TestRun {
    source: Source,
    messages: Vec<Message>,
    first_offset: u64,
    timeout: Duration,
}

impl TestRun {
    /// A run with no messages. The source never connects, whatever its URL is.
    pub fn new(source: Source) -> Self {
        Self { source, messages: Vec::new(), first_offset: 1, timeout: DEFAULT_TIMEOUT }
    }

    /// Adds messages, or plain bodies. Their offsets count from 1.
    pub fn with_messages(mut self, messages: impl IntoIterator<Item = impl Into<Message>>) -> Self {
        self.messages.extend(messages.into_iter().map(Into::into));
        self
    }

    /// Stops the source after this long, if the sink is still failing. The default is 30 s.
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Runs until every message is settled, or the timeout has passed.
    ///
    /// # Errors
    /// Whatever would end a real run, such as a sink that returns an error or never answers.
    pub async fn run(self, sink: impl Sink) -> Result<Report, Error> {
        let Self { source, messages, first_offset, timeout } = self;
        let messages = (messages.into_iter().zip(first_offset..))
            .map(|(message, offset)| (message.body, Metadata { offset, ..message.metadata }));
        let queue = Arc::new(MemoryQueue::new(messages.collect()));
        let recording = Arc::new(Recording::default());
        let sink = Observed { sink, recording: recording.clone() };
        // A queue in memory has no bindings, so it needs no draining at a stop.
        let pipeline = source.with_disposable_queue().into_pipeline(sink);
        pipeline.run_each(|wiring| queue.clone().run(wiring), sleep(timeout)).await?;
        Ok(Report { messages: queue.fates(), ..recording.report() })
    }
}
