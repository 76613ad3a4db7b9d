//! The framers and codecs that a configuration can name.

use std::{collections::BTreeMap, path::Path, sync::Arc};

use amqp_source_codecs::decoding::Decoder;
use amqp_source_framing::Framer;
use serde::de::DeserializeOwned;

use super::NewFramer;
use crate::{
    BoxError,
    config::{ConfigError, Decoding, Framing},
};

type Json = serde_json::Value;
type BuildFramer = Box<dyn Fn(&Json) -> Result<NewFramer, BoxError> + Send + Sync>;
type BuildDecoder = Box<dyn Fn(&Json) -> Result<Arc<dyn Decoder>, BoxError> + Send + Sync>;

#[derive(Default)]
pub(crate) struct Catalog {
    framers: BTreeMap<String, BuildFramer>,
    codecs: BTreeMap<String, BuildDecoder>,
}

impl Catalog {
    pub(crate) fn add_framer<O: DeserializeOwned, F: Framer + Clone + Sync>(
        &mut self,
        name: &str,
        build: impl Fn(O) -> Result<F, BoxError> + Send + Sync + 'static,
    ) {
        assert!(!Framing::NAMES.contains(&name), "`{name}` is a built-in framing method");
        let build = move |options: &Json| -> Result<NewFramer, BoxError> {
            let framer = build(O::deserialize(options)?)?;
            Ok(Arc::new(move || Box::new(framer.clone())))
        };
        self.framers.insert(name.into(), Box::new(build));
    }

    pub(crate) fn add_codec<O: DeserializeOwned, D: Decoder>(
        &mut self,
        name: &str,
        build: impl Fn(O) -> Result<D, BoxError> + Send + Sync + 'static,
    ) {
        assert!(!Decoding::NAMES.contains(&name), "`{name}` is a built-in codec");
        let build = move |options: &Json| -> Result<Arc<dyn Decoder>, BoxError> {
            Ok(Arc::new(build(O::deserialize(options)?)?))
        };
        self.codecs.insert(name.into(), Box::new(build));
    }

    pub(super) fn framer(&self, framing: &Framing) -> Result<NewFramer, ConfigError> {
        if let Framing::Custom { name, options } = framing {
            let known = || {
                Framing::NAMES
                    .iter()
                    .copied()
                    .chain(self.framers.keys().map(String::as_str))
                    .collect::<Vec<_>>()
            };
            let build = self
                .framers
                .get(name)
                .ok_or_else(|| ConfigError::unknown("method", "method", name, &known()))?;
            return build(options).map_err(|error| ConfigError::new(name, error));
        }
        framing.build().map_err(|error| ConfigError::new(error.key, error.cause))?;
        let framing = framing.clone();
        Ok(Arc::new(move || framing.build().expect("the same options were built before")))
    }

    pub(super) fn decoder(
        &self,
        decoding: &Decoding,
        folder: &Path,
    ) -> Result<Arc<dyn Decoder>, ConfigError> {
        if let Decoding::Custom { name, options } = decoding {
            let known = || {
                Decoding::NAMES
                    .iter()
                    .copied()
                    .chain(self.codecs.keys().map(String::as_str))
                    .collect::<Vec<_>>()
            };
            let build = self
                .codecs
                .get(name)
                .ok_or_else(|| ConfigError::unknown("codec", "codec", name, &known()))?;
            return build(options).map_err(|error| ConfigError::new(name, error));
        }
        decoding.build(folder).map_err(|error| ConfigError::new(error.key, error.cause))
    }
}
