//! The `auto` codec.
//!
//! | Media type | Codec |
//! | --- | --- |
//! | `application/json`, `text/json`, `application/x-ndjson`, `application/jsonl`, any `+json` | `json` |
//! | `application/msgpack`, `application/x-msgpack`, `application/vnd.msgpack`, any `+msgpack` | `msgpack` |
//! | `application/cbor`, `application/cbor-seq`, any `+cbor` | `cbor` |
//! | `application/avro`, `avro/binary`, `application/vnd.apache.avro+binary`, any `+avro` | `avro`, for container files |
//! | Any other, or none | `bytes` |

use bytes::Bytes;

#[cfg(feature = "avro")]
use crate::avro::AvroDecoder;
use crate::{
    cbor::CborDecoder,
    decoder::{DecodeError, Decoder, Events},
    event::Metadata,
    json::JsonDecoder,
    msgpack::MsgpackDecoder,
    text::BytesDecoder,
};

/// The `auto` codec: the message's `content_type` picks JSON, MessagePack, CBOR or Avro containers,
/// and anything else is read as `bytes`. It never guesses from the body.
#[derive(Debug, Default)]
pub struct AutoDecoder {
    json: JsonDecoder,
    #[cfg(feature = "avro")]
    avro: AvroDecoder,
}

impl AutoDecoder {
    fn decoder_for(&self, metadata: &Metadata) -> Option<&dyn Decoder> {
        let (kind, subtype) = metadata.media_type()?.split_once('/')?;
        // In `cloudevents+json` the suffix names the syntax, and in `avro+binary` the stem does.
        let (stem, suffix) = subtype.rsplit_once('+').unwrap_or((subtype, subtype));
        let syntax = match () {
            () if subtype.eq_ignore_ascii_case("binary") => kind,
            () if suffix.eq_ignore_ascii_case("binary") => stem,
            () => suffix,
        };
        let is = |names: &[&str]| names.iter().any(|name| name.eq_ignore_ascii_case(syntax));
        if is(&["json", "x-json", "ndjson", "x-ndjson", "jsonl"]) {
            return Some(&self.json);
        }
        if is(&["msgpack", "x-msgpack", "vnd.msgpack"]) {
            return Some(&MsgpackDecoder);
        }
        if is(&["cbor", "cbor-seq"]) {
            return Some(&CborDecoder);
        }
        #[cfg(feature = "avro")]
        if is(&["avro", "x-avro", "vnd.apache.avro", "x-avro-binary"]) {
            return Some(&self.avro);
        }
        None
    }
}

impl Decoder for AutoDecoder {
    fn decode(&self, frame: Bytes, events: &mut Events) -> Result<(), DecodeError> {
        match self.decoder_for(events.metadata()) {
            // An empty body reaches this codec only for the sake of `bytes`.
            Some(_) if frame.is_empty() => Ok(()),
            Some(decoder) => decoder.decode(frame, events),
            None => BytesDecoder.decode(frame, events),
        }
    }

    fn keeps_empty_bodies(&self) -> bool {
        true
    }

    fn reads_text(&self, metadata: &Metadata) -> bool {
        self.decoder_for(metadata).unwrap_or(&BytesDecoder).reads_text(metadata)
    }
}
