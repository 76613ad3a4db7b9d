//! The `text` encoding.

use bytes::Bytes;

use crate::event::Event;

/// A log's text; where that is a repair of the whole frame, the exact frame.
pub(crate) fn message(event: &Event) -> Option<Bytes> {
    let message = event.meaning()?.message()?.to_text();
    match event.raw() {
        Some(raw) if String::from_utf8_lossy(raw) == message.as_str() => Some(raw.clone()),
        _ => Some(message.into_bytes()),
    }
}
