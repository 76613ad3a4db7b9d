use std::sync::Arc;

use amqp_source_codecs::{
    decoding::{DecodeError, Decoder},
    event::Metadata,
};
use amqp_source_framing::{Charset, Framer};
use bytes::Bytes;

use super::{Format, labels, unpacked::without_panic};

/// A format, with the state of its framer.
pub(super) struct Reader {
    pub framer: Box<dyn Framer>,
    pub decoder: Arc<dyn Decoder>,
    max_inflated_bytes: usize,
    has_whole_bodies: bool,
    pub keeps_empty_bodies: bool,
}

impl Reader {
    pub(super) fn new(Format { new_framer, decoder }: &Format, max_inflated_bytes: usize) -> Self {
        let framer = new_framer();
        Self {
            // A framer that joins chunks does its own decompression, after it has joined them.
            has_whole_bodies: framer.hold_budget() == 0,
            keeps_empty_bodies: decoder.keeps_empty_bodies(),
            framer,
            decoder: decoder.clone(),
            max_inflated_bytes,
        }
    }

    /// Decompresses the body. Also returns the charset, if each frame still has to be converted
    /// from one.
    #[inline]
    pub(super) fn inflate(
        &self,
        mut body: Bytes,
        metadata: &Metadata,
        limit: Option<usize>,
    ) -> Result<(Bytes, Option<Charset>), DecodeError> {
        let limit = self.max_inflated_bytes.min(limit.unwrap_or(usize::MAX));
        let mut charset = None;
        if let Some(labels) = labels::of(metadata) {
            body = without_panic(|| labels.inflate(body, limit).map_err(DecodeError::other))?;
            charset = labels::charset(&labels, &*self.decoder, metadata);
        }
        if self.has_whole_bodies {
            body = without_panic(|| self.decoder.decompress(body, limit))?;
        }
        if let Some(charset) = charset.take_if(|_| self.framer.splits_text()) {
            body = charset.to_utf8(&body).map_err(DecodeError::other)?;
        }
        Ok((body, charset))
    }
}
