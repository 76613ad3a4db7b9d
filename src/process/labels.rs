//! Applies what a message's labels say about its body: its compression and its charset.

use amqp_source_codecs::{
    decoding::Decoder,
    event::{Event, Metadata, Text, Value},
};
use amqp_source_framing::{Charset, Frame, FrameError, Labels};

/// The labels among a message's properties and headers, if it has any.
#[inline]
pub(super) fn of(metadata: &Metadata) -> Option<Labels<'_>> {
    fn text(value: Option<&Value>) -> &str {
        value.and_then(Value::as_str).unwrap_or_default()
    }
    let labels = Labels {
        content_encoding: text(metadata.properties.get("content_encoding")),
        content_type: text(metadata.properties.get("content_type")),
        compression: text(metadata.headers.get("compression")),
    };
    Some(labels).filter(|labels| !labels.is_empty())
}

/// The charset to convert from. It is `None` for a binary format, since producers put a charset on
/// binary bodies too.
#[inline]
pub(super) fn charset(
    labels: &Labels,
    decoder: &dyn Decoder,
    metadata: &Metadata,
) -> Option<Charset> {
    labels.charset().filter(|_| decoder.reads_text(metadata))
}

/// Converts a frame to UTF-8. If it is not valid in `charset`, it gets an error and keeps its bytes.
#[inline]
pub(super) fn convert(mut frame: Frame, charset: Option<Charset>) -> Frame {
    if let (Some(charset), None) = (charset, &frame.error) {
        match charset.to_utf8(&frame.bytes) {
            Ok(text) => frame.bytes = text,
            Err(error) => frame.error = Some(FrameError::Other(error.into()).into()),
        }
    }
    frame
}

/// Adds any unknown label to the errors among a message's `events`, since it is their likely cause.
#[inline]
pub(super) fn name_unknown(events: &mut [Event]) {
    let Some(failed) = events.iter().find(|event| event.decode_error().is_some()) else {
        return;
    };
    if let Some(hint) = of(failed.metadata()).and_then(|labels| labels.describe_unknown()) {
        let hint = Text::from(hint);
        events.iter_mut().for_each(|event| event.add_hint(&hint));
    }
}
