//! Decodes with the schemas of a registry. A message whose schema is not at hand waits for it.

mod cache;
mod client;

use std::{
    path::Path,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use amqp_source_codecs::{
    decoding::{DecodeError, Decoder, Events},
    schema_registry::{RegistryCodec, WriterSchema},
};
use bytes::Bytes;
use cache::{Cache, Found};
use client::{Client, Failure};
use tokio::{
    task::spawn_blocking,
    time::{Instant, sleep},
};

use crate::{
    backoff::Backoff,
    config::{ConfigError, Decoding, SchemaRegistryOptions},
};

const MAX_RETRY_DELAY: Duration = Duration::from_secs(5);

/// The pause before each request while unknown IDs flood in.
const FLOOD_PAUSE: Duration = Duration::from_millis(50);

/// A message is decoded again from its start after each lookup, so the number of lookups needs a
/// limit.
const MAX_LOOKUPS_PER_MESSAGE: u32 = 100;

pub(super) struct RegistryDecoder(Arc<Registry>);

struct Registry {
    codec: RegistryCodec,
    /// One lookup runs at a time, so that consumers which meet the same ID ask for it once.
    client: tokio::sync::Mutex<Client>,
    cache: Mutex<Cache>,
}

impl RegistryDecoder {
    /// Creates the decoder, which connects when it first needs a schema. The keys in errors are
    /// relative to `decoding`.
    pub(super) fn new(
        codec: &Decoding,
        options: &SchemaRegistryOptions,
        folder: &Path,
    ) -> Result<Self, ConfigError> {
        let codec = RegistryCodec::new(codec, options, folder)
            .map_err(|error| ConfigError::new(error.key, error.cause))?;
        let client =
            Client::new(options, folder).map_err(|error| error.under("schema_registry"))?;
        Ok(Self(Arc::new(Registry { codec, client: client.into(), cache: Mutex::default() })))
    }

    #[inline]
    fn find(&self, id: u64, waits: u32) -> Result<Arc<dyn WriterSchema>, DecodeError> {
        let found = self.0.cache().find(id, Instant::now);
        let cause = match found {
            Found::Schema(schema) => return Ok(schema),
            Found::Nothing if waits < MAX_LOOKUPS_PER_MESSAGE => {
                return Err(DecodeError::wait(self.0.clone().look_up(id)));
            }
            Found::Nothing => {
                format!("one message may name at most {MAX_LOOKUPS_PER_MESSAGE} new schemas").into()
            }
            Found::Refusal(cause) => cause,
        };
        Err(DecodeError::other(format!("schema ID {id}: {cause}")))
    }
}

impl Decoder for RegistryDecoder {
    fn decode(&self, frame: Bytes, events: &mut Events) -> Result<(), DecodeError> {
        let waits = events.waits();
        self.0.codec.decode(frame, events, |id| self.find(id, waits))
    }
}

impl Registry {
    /// Completes when the cache has the registry's answer, however long an outage lasts.
    async fn look_up(self: Arc<Self>, id: u64) {
        let (mut backoff, mut has_failed) = (Backoff::new(MAX_RETRY_DELAY), false);
        while let Err(cause) = self.try_look_up(id).await {
            tracing::warn!(schema_id = id, "messages wait for the schema registry: {cause}");
            has_failed = true;
            sleep(backoff.next()).await;
        }
        if has_failed {
            tracing::info!(schema_id = id, "the schema registry answers again");
        }
    }

    async fn try_look_up(self: &Arc<Self>, id: u64) -> Result<(), String> {
        let client = self.client.lock().await;
        if self.cache().has_answer(id, Instant::now()) {
            return Ok(());
        }
        if self.cache().is_flooded(Instant::now()) {
            sleep(FLOOD_PAUSE).await;
        }
        match client.fetch(id, &self.codec).await {
            Ok(schema) => {
                let registry = self.clone();
                let compiled = spawn_blocking(move || registry.codec.compile(&schema)).await;
                let compiled = compiled.unwrap_or_else(|_| Err("its compiler panicked".into()));
                let compiled =
                    compiled.map_err(|cause| format!("the schema is unusable: {cause:.500}"));
                self.cache().insert(id, compiled);
            }
            Err(Failure::Unusable(cause)) => self.cache().insert(id, Err(cause)),
            Err(Failure::Unknown(cause)) => self.cache().insert_unknown(id, cause, Instant::now()),
            Err(Failure::Outage(cause)) => return Err(cause),
        }
        Ok(())
    }

    #[inline]
    fn cache(&self) -> MutexGuard<'_, Cache> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
