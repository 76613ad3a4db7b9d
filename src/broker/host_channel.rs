//! A `lapin::Channel` that the host owns.

use std::sync::{Arc, OnceLock};

use lapin::Channel;
use tokio::sync::Mutex;

use super::BrokerError;

/// The channel, as all the consumers of a source share it.
#[derive(Debug)]
pub(crate) struct HostChannel {
    pub channel: Channel,
    /// A prefetch applies to the channel's next consumer, so only one link may set it at a time.
    pub prefetch_lock: Mutex<()>,
    /// Why the channel failed. It is not used again even if lapin recovers it, since the tags of
    /// its deliveries then start again.
    failure: OnceLock<String>,
}

impl PartialEq for HostChannel {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl HostChannel {
    pub(crate) fn new(channel: Channel) -> Arc<Self> {
        Arc::new(Self { channel, prefetch_lock: Mutex::new(()), failure: OnceLock::new() })
    }

    pub(super) fn ensure_open(&self) -> Result<(), BrokerError> {
        match self.failure.get() {
            None if self.channel.status().connected() => Ok(()),
            reason => Err(BrokerError::host_channel_closed(reason.map(String::as_str))),
        }
    }

    /// Every error that lapin gives on a channel means that the channel has closed.
    pub(super) fn fail(&self, error: &lapin::Error) -> BrokerError {
        let reason = self.failure.get_or_init(|| BrokerError::from_lapin(error, false).to_string());
        BrokerError::host_channel_closed(Some(reason))
    }

    /// The prefetch that was last set on the channel, where 0 means no limit.
    pub(super) fn prefetch(&self) -> u16 {
        self.channel.status().qos().prefetch_count.unwrap_or(0)
    }

    /// Returns once the broker has acted on all that was sent before. It changes nothing.
    pub(super) async fn round_trip(&self) -> lapin::Result<()> {
        let _lock = self.prefetch_lock.lock().await;
        self.channel.basic_qos(self.prefetch(), Default::default()).await
    }
}
