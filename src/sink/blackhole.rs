use async_trait::async_trait;

use super::{Batch, Receipt, Sink, SinkError};

/// Confirms every event and keeps none.
#[derive(Clone, Copy, Debug, Default)]
pub struct Blackhole;

#[async_trait]
impl Sink for Blackhole {
    async fn send(&mut self, _: Batch, receipt: Receipt) -> Result<(), SinkError> {
        receipt.confirm();
        Ok(())
    }
}
