//! Checks whether a stream is still the one that a position was stored for.
//!
//! A recreated stream counts its offsets from 0 again, as does a stream of the same name on another
//! broker. Resuming such a stream at the old position would skip its first messages.

use std::time::Duration;

use tokio::time::sleep;

use super::SeenMessage;
use crate::{BrokerError, broker::link::probe::Probe, config::StreamOffset};

/// A replica that ends before the position may be catching up, so it is checked again after this
/// long.
const LOOK_AGAIN_AFTER: Duration = Duration::from_secs(1);
const LOOKS: usize = 2;

/// The most checks of a replica while the stream's leader reports more messages than it has.
const LOOKS_WHILE_BEHIND: usize = 30;

pub(super) enum Identity {
    /// Nothing shows that the stream has changed. If no message was stored to recognise it by, this
    /// carries one.
    Same(Option<SeenMessage>),
    /// It is a different stream. The text says how that is known.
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
    // If the position was moved forward by hand, the stored message no longer applies to it.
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

/// `found` is the stream's first message at or after the offset of `seen`.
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
