//! The delivery contract, as a test that accounts for every message by its id.

use std::{collections::HashMap, ops::Range, sync::Arc, time::Duration};

use async_trait::async_trait;
use tokio::{join, time::sleep};

use super::{Fate, Message, Observed, Recording, Report, TestRun};
use crate::{
    Error, Source,
    config::SourceConfig,
    sink::{Sink, SinkError},
};

const JSON_SOURCE: &str =
    "{connection_string: 'amqp://unused.test', queue: test, decoding: {codec: json}}";

/// This is long enough for several retries and a flush.
const OUTAGE: Duration = Duration::from_secs(1);

/// Where a sink stores its events, as [`check_contract`] needs to see and control it.
#[async_trait]
pub trait Destination: Sync {
    /// The sink to check.
    type Sink: Sink;

    /// A new sink that stores here, beside what earlier ones have stored.
    fn sink(&self) -> Self::Sink;

    /// The id of each event that is safely stored, with any repeats. It is also called in an outage.
    async fn stored_ids(&self) -> Vec<u64>;

    /// Ends or begins an outage, in which every write fails in a way that may pass.
    async fn set_available(&self, is_available: bool);

    /// A message that makes one event, which the sink can store. The default is a JSON object with
    /// the fields `id` and `message`.
    fn message(&self, id: u64) -> Message {
        Message::new(format!(r#"{{"id":{id},"message":"event {id}"}}"#))
    }

    /// The source that decodes those messages. The default has the `json` codec.
    fn source(&self) -> Source {
        let source = SourceConfig::from_yaml(JSON_SOURCE).and_then(|it| Source::new("test", it));
        source.expect("the configuration is valid")
    }
}

/// How a sink broke the delivery contract. An `id` is the first that shows it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Breach {
    /// The event would be lost.
    #[error("event {id} was confirmed and is not stored; confirm only after the write")]
    ConfirmedUnstored {
        /// The event.
        id: u64,
    },
    /// A good event was refused, or failed while others were accepted.
    #[error("event {id} was refused; answer `unavailable` or `retry` to a failure that may pass")]
    Refused {
        /// The event.
        id: u64,
    },
    /// The queue would stall.
    #[error("event {id} was never confirmed, though the destination was available")]
    Unconfirmed {
        /// The event.
        id: u64,
    },
    /// An event was stored twice, with no failure to explain it.
    #[error("event {id} is stored more than once, though nothing failed")]
    Duplicated {
        /// The event.
        id: u64,
    },
    /// The sink could not start.
    #[error("the sink did not start: {0}")]
    NotStarted(SinkError),
    /// The sink returned an error, panicked, or kept a receipt after `flush`.
    #[error("the run failed: {0}")]
    Failed(#[from] Error),
}

/// Checks that a sink keeps its side of the delivery guarantee, with one message, with a backlog,
/// and through an outage.
///
/// - What it confirms is stored, and with no failure it is stored once.
/// - It answers every receipt, at the latest after [`flush`](Sink::flush).
/// - In an outage it refuses nothing and does not end the run, and afterwards it stores everything.
///
/// # Errors
/// The first breach.
pub async fn check_contract(destination: &impl Destination) -> Result<(), Breach> {
    for ids in [0..1, 1..3000] {
        let report = test_run(destination, ids.clone()).run(destination.sink()).await?;
        let copies = copies(destination).await;
        check_all_stored(&report, ids.clone(), &copies)?;
        let is_repeated = |id: &u64| report.retried.is_empty() && copies[id] > 1;
        if let Some(id) = ids.into_iter().find(is_repeated) {
            return Err(Breach::Duplicated { id });
        }
    }
    check_outage(destination, 3000..3100).await
}

async fn check_outage(destination: &impl Destination, ids: Range<u64>) -> Result<(), Breach> {
    let (mut sink, recording) = (destination.sink(), Arc::new(Recording::default()));
    sink.start().await.map_err(Breach::NotStarted)?;
    destination.set_available(false).await;
    let sink = Observed { sink, recording: recording.clone(), is_started: true };
    let outage = async {
        sleep(OUTAGE).await;
        let (confirmed, copies) = (recording.report().confirmed, copies(destination).await);
        destination.set_available(true).await;
        let mut confirmed = confirmed.iter().map(|event| ids.start + event.metadata().offset - 1);
        confirmed.find(|id| !copies.contains_key(id))
    };
    match join!(test_run(destination, ids.clone()).run_observed(sink), outage) {
        (_, Some(id)) => Err(Breach::ConfirmedUnstored { id }),
        (report, None) => check_all_stored(&report?, ids, &copies(destination).await),
    }
}

fn test_run(destination: &impl Destination, ids: Range<u64>) -> TestRun {
    TestRun::new(destination.source()).with_messages(ids.map(|id| destination.message(id)))
}

/// How often each id is stored.
async fn copies(destination: &impl Destination) -> HashMap<u64, usize> {
    let mut copies = HashMap::new();
    for id in destination.stored_ids().await {
        *copies.entry(id).or_default() += 1;
    }
    copies
}

fn check_all_stored(
    report: &Report,
    ids: Range<u64>,
    copies: &HashMap<u64, usize>,
) -> Result<(), Breach> {
    ids.zip(&report.messages).try_for_each(|(id, fate)| match fate {
        Fate::Acknowledged if copies.contains_key(&id) => Ok(()),
        Fate::Acknowledged => Err(Breach::ConfirmedUnstored { id }),
        Fate::Quarantined(_) | Fate::Rejected => Err(Breach::Refused { id }),
        Fate::Unsettled => Err(Breach::Unconfirmed { id }),
    })
}
