//! What processes a message: decompress, frame, decode. It knows no broker and no sink.

mod body_decoder;
mod catalog;
mod labels;
mod unpack;

use std::{path::Path, sync::Arc};

use amqp_source_codecs::{decoding::Decoder, event::Signal};
use amqp_source_framing::Framer;
pub use body_decoder::BodyDecoder;
pub(crate) use catalog::Catalog;
pub(crate) use unpack::{Message, Stall, Unpacked, Unpacker};

use crate::config::{ConfigError, SourceConfig};

type NewFramer = Arc<dyn Fn() -> Box<dyn Framer> + Send + Sync>;

/// How a source's messages become events. Its consumers share it.
#[derive(Clone)]
pub(crate) struct Processor {
    new_framer: NewFramer,
    decoder: Arc<dyn Decoder>,
    max_inflated_bytes: usize,
}

impl Processor {
    /// Compiles the schemas and programs. Relative paths in `config` start at `folder`.
    pub(crate) fn new(
        config: &SourceConfig,
        catalog: &Catalog,
        folder: &Path,
    ) -> Result<Self, ConfigError> {
        let new_framer = catalog.framer(&config.framing).map_err(|error| error.under("framing"))?;
        let decoder =
            catalog.decoder(&config.decoding, folder).map_err(|error| error.under("decoding"))?;
        if config.consumers > 1 && new_framer().hold_budget() > 0 {
            let remedy = "the chunks of one frame would go to different consumers; set `consumers: 1` with this framing";
            return Err(ConfigError::new("consumers", remedy));
        }
        Ok(Self {
            new_framer,
            decoder,
            max_inflated_bytes: config.max_inflated_bytes.0.try_into().unwrap_or(usize::MAX),
        })
    }

    /// Whether a codec may leave out a part of its input on purpose.
    pub(crate) fn may_redact(&self) -> bool {
        self.decoder.may_redact()
    }

    /// The signals that its events can have, apart from undecodable input.
    pub(crate) fn signals(&self) -> &[Signal] {
        self.decoder.signals()
    }
}
