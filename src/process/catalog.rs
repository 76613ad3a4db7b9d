//! The framers and codecs that a configuration can name, built-in ones and a host's alike.

use std::{path::Path, sync::Arc};

use amqp_source_codecs::decoding::Decoder;
use amqp_source_framing::Framer;
use serde::de::DeserializeOwned;

use super::NewFramer;
use crate::{
    BoxError,
    config::{ConfigError, Decoding, Framing},
};

pub(crate) struct Catalog {
    framers: Builders<Framing, NewFramer>,
    codecs: Builders<Decoding, Arc<dyn Decoder>>,
}

/// Each name, with the function that builds a `T` from the configuration's section and folder.
struct Builders<Section, T>(Vec<(String, Box<Build<Section, T>>)>);

type Build<Section, T> = dyn Fn(&Section, &Path) -> Result<T, ConfigError> + Send + Sync;

impl Default for Catalog {
    fn default() -> Self {
        let mut catalog = Self { framers: Builders(Vec::new()), codecs: Builders(Vec::new()) };
        for name in Framing::NAMES {
            catalog.framers.add(name, |framing, _| {
                framing.build().map_err(|error| ConfigError::new(error.key, error.cause))?;
                let framing = framing.clone();
                Ok(Arc::new(move || framing.build().expect("the same options were built before")))
            });
        }
        for name in Decoding::NAMES {
            catalog.codecs.add(name, |decoding, folder| {
                decoding.build(folder).map_err(|error| ConfigError::new(error.key, error.cause))
            });
        }
        catalog
    }
}

impl Catalog {
    pub(crate) fn add_framer<O: DeserializeOwned, F: Framer + Clone + Sync>(
        &mut self,
        name: &str,
        build: impl Fn(O) -> Result<F, BoxError> + Send + Sync + 'static,
    ) {
        assert!(!Framing::NAMES.contains(&name), "`{name}` is a built-in framing method");
        self.framers.add(name, move |framing, _| {
            let Framing::Custom { name, options } = framing else {
                unreachable!("the name is not a built-in one");
            };
            let framer = build_from(name, options, &build)?;
            Ok(Arc::new(move || Box::new(framer.clone())))
        });
    }

    pub(crate) fn add_codec<O: DeserializeOwned, D: Decoder>(
        &mut self,
        name: &str,
        build: impl Fn(O, &Path) -> Result<D, BoxError> + Send + Sync + 'static,
    ) {
        assert!(!Decoding::NAMES.contains(&name), "`{name}` is a built-in codec");
        self.codecs.add(name, move |decoding, folder| {
            let Decoding::Custom { name, options } = decoding else {
                unreachable!("the name is not a built-in one");
            };
            Ok(Arc::new(build_from(name, options, |options| build(options, folder))?))
        });
    }

    pub(super) fn framer(&self, framing: &Framing) -> Result<NewFramer, ConfigError> {
        self.framers.find("method", framing.name())?(framing, Path::new(""))
    }

    pub(super) fn decoder(
        &self,
        decoding: &Decoding,
        folder: &Path,
    ) -> Result<Arc<dyn Decoder>, ConfigError> {
        let build = self.codecs.find("codec", decoding.name())?;
        match decoding {
            #[cfg(feature = "schema-registry")]
            Decoding::WithRegistry { codec, registry } => {
                Ok(Arc::new(super::schema_registry::RegistryDecoder::new(codec, registry, folder)?))
            }
            #[cfg(not(feature = "schema-registry"))]
            Decoding::WithRegistry { .. } => Err(ConfigError::new(
                "schema_registry",
                "this build cannot ask a registry; turn on the cargo feature `schema-registry`",
            )),
            _ => build(decoding, folder),
        }
    }
}

impl<Section, T> Builders<Section, T> {
    fn add(
        &mut self,
        name: &str,
        build: impl Fn(&Section, &Path) -> Result<T, ConfigError> + Send + Sync + 'static,
    ) {
        self.0.retain(|(known, _)| known != name);
        self.0.push((name.into(), Box::new(build)));
    }

    /// The function for `name`, which the configuration gave as the value of `key`.
    fn find(&self, key: &str, name: &str) -> Result<&Build<Section, T>, ConfigError> {
        let found = self.0.iter().find(|(known, _)| known == name);
        found.map(|(_, build)| &**build).ok_or_else(|| {
            let known: Vec<_> = self.0.iter().map(|(known, _)| known).collect();
            ConfigError::unknown(key, key, name, &known)
        })
    }
}

/// Calls a host's `build` with the options under the key `name`, and reports any error at that key.
fn build_from<O: DeserializeOwned, T>(
    name: &str,
    options: &serde_json::Value,
    build: impl FnOnce(O) -> Result<T, BoxError>,
) -> Result<T, ConfigError> {
    let options = O::deserialize(options).map_err(|error| ConfigError::new(name, error))?;
    build(options).map_err(|error| match error.downcast::<ConfigError>() {
        Ok(error) => error.under(name),
        Err(error) => ConfigError::new(name, error),
    })
}
