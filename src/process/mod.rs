//! Turns a message into events: it chooses the format, then decompresses, frames and decodes the
//! body. It knows nothing of brokers or sinks.

mod body_decoder;
mod catalog;
mod format;
mod labels;
mod reader;
#[cfg(feature = "schema-registry")]
mod schema_registry;
mod selector;
mod unpack;
mod unpacked;

use std::{path::Path, sync::Arc};

use amqp_source_codecs::{decoding::Decoder, event::Signal};
use amqp_source_framing::Framer;
pub use body_decoder::BodyDecoder;
pub(crate) use catalog::Catalog;
use format::Format;
use selector::Selector;
pub(crate) use unpack::Unpacker;
pub(crate) use unpacked::{Message, Stall, Unpacked};

use crate::config::{ConfigError, SourceConfig};

pub(crate) type NewFramer = Arc<dyn Fn() -> Box<dyn Framer> + Send + Sync>;

/// How a source's messages become events. Its consumers share it.
#[derive(Clone)]
pub(crate) struct Processor {
    /// The conditions of each `formats` rule.
    selectors: Arc<[Selector]>,
    /// The format of each rule, and then the source's own.
    formats: Vec<Format>,
    signals: Vec<Signal>,
    max_inflated_bytes: usize,
}

impl Processor {
    /// Compiles the schemas and programs. Relative paths in `config` start at `folder`.
    pub(crate) fn new(
        config: &SourceConfig,
        catalog: &Catalog,
        folder: &Path,
    ) -> Result<Self, ConfigError> {
        let own = Format::of_source(config, catalog, folder)?;
        let (mut selectors, mut formats) = (Vec::new(), Vec::new());
        for (index, rule) in config.formats.iter().enumerate() {
            let locate = |error: ConfigError| error.under(&format!("formats.{index}"));
            selectors.push(Selector::new(rule).map_err(locate)?);
            formats.push(own.with_rule(rule, config, catalog, folder).map_err(locate)?);
        }
        formats.push(own);
        let processor = Self {
            signals: signals_of(&formats),
            selectors: selectors.into(),
            formats,
            max_inflated_bytes: config.max_inflated_bytes.0.try_into().unwrap_or(usize::MAX),
        };
        processor.check_consumers(config).map(|()| processor)
    }

    pub(crate) fn may_block(&self) -> bool {
        self.formats.iter().any(|format| format.decoder.may_block())
    }

    /// Replaces the source's own decoder, also in the `formats` rules that inherit it.
    pub(crate) fn set_decoder(&mut self, decoder: Arc<dyn Decoder>) {
        let replaced = self.own_format().decoder.clone();
        for format in self.formats.iter_mut().filter(|it| Arc::ptr_eq(&it.decoder, &replaced)) {
            format.decoder = decoder.clone();
        }
        self.signals = signals_of(&self.formats);
    }

    /// Replaces the source's own framer, also in the `formats` rules that inherit it.
    pub(crate) fn set_framer(
        &mut self,
        new_framer: NewFramer,
        config: &SourceConfig,
    ) -> Result<(), ConfigError> {
        let replaced = self.own_format().new_framer.clone();
        for format in self.formats.iter_mut().filter(|it| Arc::ptr_eq(&it.new_framer, &replaced)) {
            format.new_framer = new_framer.clone();
        }
        self.check_consumers(config)
    }

    /// Whether a codec may leave out a part of its input on purpose.
    pub(crate) fn may_redact(&self) -> bool {
        self.formats.iter().any(|format| format.decoder.may_redact())
    }

    /// How many messages its framers may hold until their frames are complete.
    pub(crate) fn hold_budget(&self) -> u16 {
        self.formats
            .iter()
            .map(|format| (format.new_framer)().hold_budget())
            .fold(0, u16::saturating_add)
    }

    /// Each decoder, once.
    pub(crate) fn decoders(&self) -> impl Iterator<Item = &dyn Decoder> {
        let decoders = || self.formats.iter().map(|format| &format.decoder);
        let is_first = move |(index, decoder): &(usize, &Arc<dyn Decoder>)| {
            !decoders().take(*index).any(|earlier| Arc::ptr_eq(earlier, decoder))
        };
        decoders().enumerate().filter(is_first).map(|(_, decoder)| &**decoder)
    }

    /// The signals that its events can have, apart from undecodable input.
    pub(crate) fn signals(&self) -> &[Signal] {
        &self.signals
    }

    fn own_format(&self) -> &Format {
        self.formats.last().expect("the source's own format is always there")
    }

    fn check_consumers(&self, config: &SourceConfig) -> Result<(), ConfigError> {
        if config.consumers > 1 && self.hold_budget() > 0 {
            let remedy = "the chunks of one frame would go to different consumers; set `consumers: 1` with this framing";
            return Err(ConfigError::new("consumers", remedy));
        }
        Ok(())
    }
}

fn signals_of(formats: &[Format]) -> Vec<Signal> {
    let is_made = |signal: &Signal| formats.iter().any(|it| it.decoder.signals().contains(signal));
    Signal::ALL.into_iter().filter(is_made).collect()
}
