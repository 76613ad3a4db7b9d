//! The delivery contract passes a sound sink, and names the fault of each other.

use std::sync::{Arc, Mutex};

use amqp_source::{
    async_trait,
    sink::{Batch, Receipt, Sink, SinkError},
    testing::{Breach, Destination, check_contract},
};
use serde::Deserialize;

#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    ConfirmsInAnOutage,
    RefusesInAnOutage,
    EndsTheRunInAnOutage,
    NeverFlushes,
    SkipsTheFirstEvent,
    WritesTwice,
}

#[derive(Default)]
struct Table {
    ids: Vec<u64>,
    is_down: bool,
}

struct Database(Arc<Mutex<Table>>, Option<Flaw>);

/// It writes only when it is flushed.
struct Writer {
    table: Arc<Mutex<Table>>,
    flaw: Option<Flaw>,
    receipts: Vec<Receipt>,
}

#[derive(Deserialize)]
struct Row {
    id: u64,
}

#[async_trait]
impl Sink for Writer {
    async fn send(&mut self, _: Batch, receipt: Receipt) -> Result<(), SinkError> {
        self.receipts.push(receipt);
        Ok(())
    }

    async fn flush(&mut self) -> Result<(), SinkError> {
        if self.flaw == Some(Flaw::NeverFlushes) {
            return Ok(());
        }
        let mut table = self.table.lock().unwrap();
        for receipt in self.receipts.drain(..) {
            let rows = receipt.events().iter().map(|it| it.as_log().unwrap().deserialize::<Row>());
            let ids: Vec<_> = rows.map(|row| row.unwrap().id).collect();
            match (table.is_down, self.flaw) {
                (true, Some(Flaw::ConfirmsInAnOutage)) => receipt.confirm(),
                (true, Some(Flaw::RefusesInAnOutage)) => receipt.refuse("down"),
                (true, Some(Flaw::EndsTheRunInAnOutage)) => return Err("down".into()),
                (true, _) => receipt.retry("down"),
                (false, flaw) => {
                    table.ids.extend(match flaw {
                        Some(Flaw::SkipsTheFirstEvent) => ids[1..].to_vec(),
                        Some(Flaw::WritesTwice) => ids.repeat(2),
                        _ => ids,
                    });
                    receipt.confirm();
                }
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Destination for Database {
    type Sink = Writer;

    fn sink(&self) -> Writer {
        Writer { table: self.0.clone(), flaw: self.1, receipts: Vec::new() }
    }

    async fn stored_ids(&self) -> Vec<u64> {
        self.0.lock().unwrap().ids.clone()
    }

    async fn set_available(&self, is_available: bool) {
        self.0.lock().unwrap().is_down = !is_available;
    }
}

#[tokio::test(start_paused = true)]
async fn a_sound_sink_keeps_the_contract() {
    let database = Database(Arc::default(), None);
    check_contract(&database).await.unwrap();
    assert_eq!(database.stored_ids().await, Vec::from_iter(0..3100));
}

#[tokio::test(start_paused = true)]
async fn each_flaw_is_a_breach() {
    let breach =
        async |flaw| check_contract(&Database(Arc::default(), Some(flaw))).await.unwrap_err();
    let lost = breach(Flaw::ConfirmsInAnOutage).await;
    assert!(matches!(lost, Breach::ConfirmedUnstored { id: 3000 }), "{lost}");
    assert!(matches!(breach(Flaw::RefusesInAnOutage).await, Breach::Refused { id: 3000 }));
    assert!(matches!(breach(Flaw::EndsTheRunInAnOutage).await, Breach::Failed(_)));
    assert!(breach(Flaw::NeverFlushes).await.to_string().contains("had not answered"));
    assert!(matches!(breach(Flaw::SkipsTheFirstEvent).await, Breach::ConfirmedUnstored { id: 0 }));
    assert!(matches!(breach(Flaw::WritesTwice).await, Breach::Duplicated { id: 0 }));
}
