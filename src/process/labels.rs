//! Applies what a message's labels say about its body: its compression and its charset.

use amqp_source_codecs::{
    decoding::{DecodeError, Decoder},
    event::{Event, Metadata, Text, Value},
};
use amqp_source_framing::{Charset, Frame, FrameError, InflateError, Labels};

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

/// Whether the body is several messages, each after its length, as Spring AMQP batches them.
#[inline]
pub(super) fn is_batch(metadata: &Metadata) -> bool {
    metadata.headers.get("springBatchFormat").and_then(Value::as_bytes) == Some(b"lengthHeader4")
}

/// Adds their likely cause to the errors among a message's `events`: that its `body` lacks a label,
/// or has one that is not known.
#[inline]
pub(super) fn add_hints(events: &mut [Event], body: &[u8]) {
    let Some(failed) = events.iter().find(|event| event.decode_error().is_some()) else {
        return;
    };
    let labels = of(failed.metadata()).unwrap_or_default();
    // A body that could not be inflated is still compressed, though it has its label.
    let is_damaged = matches!(failed.decode_error(), Some(DecodeError::Other(error)) if error.is::<InflateError>());
    let hints = [missing_label(body, &labels).filter(|_| !is_damaged), labels.describe_unknown()];
    for hint in hints.into_iter().flatten().map(Text::from) {
        events.iter_mut().for_each(|event| event.add_hint(&hint));
    }
}

fn missing_label(body: &[u8], labels: &Labels) -> Option<String> {
    let compression = match body {
        [0x1f, 0x8b, 8, ..] => "gzip",
        [0x28, 0xb5, 0x2f, 0xfd, ..] => "zstd",
        [0xff, 0xfe, ..]
        | [0xfe, 0xff, ..]
        | [b' '..=b'~', 0, 1..=b'~', 0, ..]
        | [0, b' '..=b'~', 0, 1..=b'~', ..] => {
            let hint = "the body begins like UTF-16, and no label says so; have the producer set a `charset`";
            return labels.charset().is_none().then(|| hint.into());
        }
        _ => return None,
    };
    Some(format!(
        "the body begins like {compression}, and no label says so; set `compression: {compression}`"
    ))
}
