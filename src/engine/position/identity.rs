//! Whether a stream is still the one that a position was stored for.
//!
//! A stream that is made anew counts from 0 again, and so does one of the same name on another
//! broker. Resuming there would skip its first messages.

use std::time::Duration;

use tokio::time::sleep;

use super::SeenMessage;
use crate::{BrokerError, broker::topology::stream_probe::Probe, config::StreamOffset};

/// A replica that ends before the position may be catching up, so it gets time to.
const LOOK_AGAIN_AFTER: Duration = Duration::from_secs(1);
const LOOKS: usize = 2;

/// This many looks are taken while the stream's leader says that it has more.
const LOOKS_WHILE_BEHIND: usize = 30;

pub(super) enum Identity {
    /// Nothing says otherwise. It has the message to know the stream by, if there was none.
    Same(Option<SeenMessage>),
    /// It has the evidence.
    Other(String),
    /// The stream showed no message at all, which proves nothing.
    Unknown,
}

/// `last_read` is the offset before the position.
pub(super) async fn identify(
    probe: &Probe,
    last_read: u64,
    seen: Option<&SeenMessage>,
) -> Result<Identity, BrokerError> {
    // A position that was moved forward by hand has left the message behind.
    let seen = seen.filter(|seen| seen.offset >= last_read);
    let offset = seen.map_or(last_read, |seen| seen.offset);
    let mut looks = 0;
    loop {
        if let Some(found) = probe.first_from(StreamOffset::Number(offset)).await? {
            return compare(probe, seen, found).await;
        }
        let end = probe.end().await?;
        let Some(SeenMessage { offset: last, .. }) = end.last else {
            return Ok(Identity::Unknown);
        };
        looks += 1;
        if looks >= if end.counted > offset { LOOKS_WHILE_BEHIND } else { LOOKS } {
            return match last < offset {
                true => Ok(Identity::Other(format!(
                    "it ends at offset {last}, and had reached {offset}"
                ))),
                false => Err(BrokerError::unavailable(format_args!(
                    "the broker does not send offset {offset}"
                ))),
            };
        }
        sleep(LOOK_AGAIN_AFTER).await;
    }
}

/// `found` is the stream's first message from the offset of `seen` on.
async fn compare(
    probe: &Probe,
    seen: Option<&SeenMessage>,
    found: SeenMessage,
) -> Result<Identity, BrokerError> {
    let Some(seen) = seen.filter(|seen| seen.is_comparable(&found)) else {
        return Ok(Identity::Same(Some(found)));
    };
    let is_other = if found.offset == seen.offset {
        found != *seen
    } else {
        // Only retention removes a message, and it takes all the earlier ones too.
        probe.first_from(StreamOffset::First).await?.is_some_and(|first| first.offset < seen.offset)
    };
    Ok(match is_other {
        true => Identity::Other(format!("it lacks the message that was at offset {}", seen.offset)),
        false => Identity::Same(None),
    })
}
