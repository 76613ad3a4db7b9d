//! The delivery contract passes a sound sink, and names the fault of each other.

use std::{
    collections::HashSet,
    mem,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use amqp_source::{
    async_trait,
    sink::{Batch, EventIndex, Receipt, Sink, SinkError},
    testing::{Breach, Destination, check_contract},
};
use serde::Deserialize;
use tokio::time::sleep;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Flaw {
    ConfirmsInAnOutage,
    RefusesInAnOutage,
    EndsTheRunInAnOutage,
    NeverFlushes,
    SkipsTheFirstEvent,
    WritesTwice,
    ConfirmsAndThenCommits,
    WritesLater,
    WritesAtTheFlush,
    LosesTheBatchOfABadEvent,
    RefusesTheBatchOfABadEvent,
    KeepsOneEventOfEachMessage,
}

#[derive(Default)]
struct Table {
    ids: Mutex<Vec<u64>>,
    keys: Mutex<HashSet<(u64, Option<EventIndex>)>>,
    is_down: AtomicBool,
}

struct Database(Arc<Table>, Option<Flaw>);

/// It writes only when it is flushed.
struct Writer {
    table: Arc<Table>,
    flaw: Option<Flaw>,
    receipts: Vec<Receipt>,
    unwritten: Vec<u64>,
}

#[derive(Deserialize)]
struct Row {
    id: u64,
}

impl Writer {
    /// The ids of the events whose keys in a stream are new, or `None` if an event is bad.
    fn new_ids(&self, batch: &Batch) -> Option<Vec<u64>> {
        let rows = batch.iter().map(|event| event.as_log()?.deserialize::<Row>().ok());
        let (rows, mut keys) = (rows.collect::<Option<Vec<_>>>()?, self.table.keys.lock().unwrap());
        let has_index = self.flaw != Some(Flaw::KeepsOneEventOfEachMessage);
        let new = batch.indexed().zip(rows).filter(|((index, event), _)| {
            keys.insert((event.metadata().offset, has_index.then_some(*index)))
        });
        Some(new.map(|(_, row)| row.id).collect())
    }

    fn write(&mut self, receipt: Receipt) {
        let Some(mut ids) = self.new_ids(receipt.events()) else {
            let all = (0..receipt.events().len()).map(|index| (index, "bad"));
            return match self.flaw {
                Some(Flaw::LosesTheBatchOfABadEvent) => receipt.confirm(),
                Some(Flaw::RefusesTheBatchOfABadEvent) => receipt.confirm_except(all),
                _ => receipt.refuse("bad"),
            };
        };
        let table = self.table.clone();
        let commit = move |ids: Vec<u64>| table.ids.lock().unwrap().extend(ids);
        match self.flaw {
            Some(Flaw::ConfirmsAndThenCommits) => {
                receipt.confirm();
                return commit(ids);
            }
            Some(Flaw::WritesLater) => drop(tokio::spawn(async move {
                sleep(Duration::from_millis(5)).await;
                commit(ids);
            })),
            Some(Flaw::WritesAtTheFlush) => self.unwritten.append(&mut ids),
            Some(Flaw::SkipsTheFirstEvent) => commit(ids[1..].to_vec()),
            Some(Flaw::WritesTwice) => commit(ids.repeat(2)),
            _ => commit(ids),
        }
        receipt.confirm();
    }
}

#[async_trait]
impl Sink for Writer {
    async fn send(&mut self, _: Batch, receipt: Receipt) -> Result<(), SinkError> {
        match self.flaw {
            Some(Flaw::WritesAtTheFlush) => self.write(receipt),
            _ => self.receipts.push(receipt),
        }
        Ok(())
    }

    async fn flush(&mut self) -> Result<(), SinkError> {
        if self.flaw == Some(Flaw::NeverFlushes) {
            return Ok(());
        }
        sleep(Duration::from_millis(1)).await;
        self.table.ids.lock().unwrap().append(&mut self.unwritten);
        for receipt in mem::take(&mut self.receipts) {
            match (self.table.is_down.load(Relaxed), self.flaw) {
                (true, Some(Flaw::ConfirmsInAnOutage)) => receipt.confirm(),
                (true, Some(Flaw::RefusesInAnOutage)) => receipt.refuse("down"),
                (true, Some(Flaw::EndsTheRunInAnOutage)) => return Err("down".into()),
                (true, _) => receipt.retry("down"),
                (false, _) => self.write(receipt),
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Destination for Database {
    type Sink = Writer;

    fn sink(&self) -> Writer {
        Writer { table: self.0.clone(), flaw: self.1, receipts: Vec::new(), unwritten: Vec::new() }
    }

    async fn stored_ids(&self) -> Vec<u64> {
        self.0.ids.lock().unwrap().clone()
    }

    async fn set_available(&self, is_available: bool) {
        self.0.is_down.store(!is_available, Relaxed);
    }
}

#[tokio::test(start_paused = true)]
async fn a_sound_sink_keeps_the_contract() {
    let database = Database(Arc::default(), None);
    check_contract(&database).await.unwrap();
    let mut ids = database.stored_ids().await;
    ids.sort_unstable();
    assert_eq!(ids, Vec::from_iter(0..3130));
}

#[tokio::test(start_paused = true)]
async fn each_flaw_is_a_breach() {
    for (flaw, expected) in [
        (Flaw::ConfirmsInAnOutage, "event 3000 was confirmed and is not stored"),
        (Flaw::RefusesInAnOutage, "event 3000 was refused"),
        (Flaw::EndsTheRunInAnOutage, "the run failed"),
        (Flaw::NeverFlushes, "had not answered"),
        (Flaw::SkipsTheFirstEvent, "event 0 was confirmed and is not stored"),
        (Flaw::WritesTwice, "event 0 is stored more than once"),
        (Flaw::ConfirmsAndThenCommits, "event 0 was confirmed and is not stored"),
        (Flaw::WritesLater, "event 0 was confirmed and is not stored"),
        (Flaw::WritesAtTheFlush, "event 0 was confirmed and is not stored"),
        (Flaw::LosesTheBatchOfABadEvent, "event 3100 was confirmed and is not stored"),
        (Flaw::RefusesTheBatchOfABadEvent, "event 3100 was refused"),
        (Flaw::KeepsOneEventOfEachMessage, "event 3121 was confirmed and is not stored"),
    ] {
        let breach: Breach =
            check_contract(&Database(Arc::default(), Some(flaw))).await.unwrap_err();
        assert!(breach.to_string().contains(expected), "{flaw:?}: {breach}");
    }
}
