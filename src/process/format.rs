//! A compression, a framing and a codec: the source's own, or those of a `formats` rule.

use std::{path::Path, sync::Arc};

use amqp_source_codecs::decoding::Decoder;
use amqp_source_framing::Labels;

use super::{Catalog, NewFramer};
use crate::config::{ConfigError, Decoding, FormatConfig, Framing, SourceConfig};

/// The frames of these codecs may contain any byte, so a delimiter would cut them at random.
const BINARY_CODECS: [&str; 6] = ["avro", "cbor", "msgpack", "native", "otlp", "protobuf"];

#[derive(Clone)]
pub(super) struct Format {
    pub new_framer: NewFramer,
    pub decoder: Arc<dyn Decoder>,
    /// For bodies whose labels name none.
    pub compression: Option<String>,
}

impl Format {
    pub(super) fn of_source(
        source: &SourceConfig,
        catalog: &Catalog,
        folder: &Path,
    ) -> Result<Self, ConfigError> {
        Ok(Self {
            new_framer: framer(&source.framing, catalog)?,
            decoder: decoder(&source.decoding, catalog, folder)?,
            compression: source.compression.as_deref().map_or(Ok(None), compression)?,
        })
    }

    /// Returns the source's format with the changes that `rule` makes.
    pub(super) fn with_rule(
        &self,
        rule: &FormatConfig,
        source: &SourceConfig,
        catalog: &Catalog,
        folder: &Path,
    ) -> Result<Self, ConfigError> {
        let is_binary = rule.decoding.as_ref().is_some_and(|it| BINARY_CODECS.contains(&it.name()));
        let has_delimiter =
            matches!(source.framing, Framing::NewlineDelimited(_) | Framing::CharacterDelimited(_));
        let new_framer = match &rule.framing {
            Some(framing) => framer(framing, catalog)?,
            None if is_binary && has_delimiter => framer(&Framing::default(), catalog)?,
            None => self.new_framer.clone(),
        };
        let decoder = match &rule.decoding {
            Some(decoding) => decoder(decoding, catalog, folder)?,
            None => self.decoder.clone(),
        };
        let compression =
            rule.compression.as_deref().map_or(Ok(self.compression.clone()), compression)?;
        Ok(Self { new_framer, decoder, compression })
    }
}

fn compression(name: &str) -> Result<Option<String>, ConfigError> {
    match name {
        _ if name.eq_ignore_ascii_case("none") => Ok(None),
        _ if Labels::is_compression(name) => Ok(Some(name.into())),
        _ => {
            let known = [
                "none", "gzip", "zlib", "deflate", "zstd", "snappy", "lz4", "brotli", "bzip2",
                "xz", "lzma",
            ];
            Err(ConfigError::unknown("compression", "compression", name, &known))
        }
    }
}

fn framer(framing: &Framing, catalog: &Catalog) -> Result<NewFramer, ConfigError> {
    catalog.framer(framing).map_err(|error| error.under("framing"))
}

fn decoder(
    decoding: &Decoding,
    catalog: &Catalog,
    folder: &Path,
) -> Result<Arc<dyn Decoder>, ConfigError> {
    catalog.decoder(decoding, folder).map_err(|error| error.under("decoding"))
}
