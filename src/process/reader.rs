use std::sync::Arc;

use amqp_source_codecs::{
    decoding::{DecodeError, Decoder},
    event::Metadata,
};
use amqp_source_framing::{Charset, Frame, Framer, Frames, Framing};
use bytes::Bytes;

use super::{Format, labels, unpacked::without_panic};

/// A format, with the state of its framer.
pub(super) struct Reader {
    pub framer: Box<dyn Framer>,
    pub decoder: Arc<dyn Decoder>,
    compression: Option<String>,
    /// Cuts a batch into the bodies that it was made of.
    batch_framer: Box<dyn Framer>,
    max_inflated_bytes: usize,
    has_whole_bodies: bool,
    keeps_empty_bodies: bool,
}

impl Reader {
    pub(super) fn new(
        Format { new_framer, decoder, compression }: &Format,
        max_inflated_bytes: usize,
    ) -> Self {
        let framer = new_framer();
        Self {
            // A framer that joins chunks does its own decompression, after it has joined them.
            has_whole_bodies: framer.hold_budget() == 0,
            keeps_empty_bodies: decoder.keeps_empty_bodies(),
            framer,
            decoder: decoder.clone(),
            compression: compression.clone(),
            batch_framer: Framing::LengthDelimited(Default::default())
                .build()
                .expect("the defaults are valid"),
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
        let labels = match &self.compression {
            Some(name) => Some(labels::of(metadata).unwrap_or_default().or_compression(name)),
            None => labels::of(metadata),
        };
        if let Some(labels) = labels {
            body = without_panic(|| labels.inflate(body, limit).map_err(DecodeError::other))?;
            charset = labels::charset(&labels, &*self.decoder, metadata);
        }
        if self.has_whole_bodies {
            body = without_panic(|| self.decoder.decompress(body, limit))?;
        }
        if let Some(charset) =
            charset.take_if(|_| self.framer.splits_text() && !labels::is_batch(metadata))
        {
            body = charset.to_utf8(&body).map_err(DecodeError::other)?;
        }
        Ok((body, charset))
    }

    /// Adds the frames of `body`, and takes the `charset` if it has converted them.
    #[inline]
    pub(super) fn split(
        &mut self,
        body: Bytes,
        metadata: &Metadata,
        charset: &mut Option<Charset>,
        frames: &mut Frames,
    ) {
        if body.is_empty() && self.keeps_empty_bodies {
            // An empty body is one frame whatever the framing, since the headers may be the content.
            return frames.push(body);
        }
        if !labels::is_batch(metadata) {
            return self.framer.split(body, frames);
        }
        self.batch_framer.split(body, frames);
        // Any other framing is there to cut the batch itself, which is done.
        if self.framer.splits_text() {
            let charset = charset.take();
            for part in Vec::from_iter(frames.drain()) {
                match labels::convert(part, charset) {
                    Frame { bytes, error: Some(error), .. } => frames.push_error(bytes, *error),
                    Frame { bytes, .. } => self.framer.split(bytes, frames),
                }
            }
        }
    }
}
