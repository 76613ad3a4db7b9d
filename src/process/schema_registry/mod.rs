//! Decodes with the schemas of a registry. A message whose schema is not at hand waits for it.

mod apicurio;
mod cache;
mod client;
mod confluent;

use std::{path::Path, sync::Arc, time::Duration};

use amqp_source_codecs::{
    decoding::schema_registry::{RegistryCodec, SchemaText, WriterSchema},
    decoding::{Check, DecodeError, Decoder, Events},
};
use bytes::Bytes;
use cache::{Cache, Found};
use client::{Client, Failure};
use parking_lot::Mutex;
use tokio::{
    task::spawn_blocking,
    time::{Instant, sleep},
};

use crate::{
    backoff::Backoff,
    config::{ConfigError, Decoding, SchemaRegistryOptions},
};

const MAX_RETRY_DELAY: Duration = Duration::from_secs(5);

/// An ID is at fault once it has failed this often and for this long, while another was served.
const FAILURES_TO_BLAME: u32 = 3;
const PATIENCE: Duration = Duration::from_secs(20);

const SHOWS_NOTHING: &str = "the registry shows this login no schemas at all; check its rights";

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
    /// Why the latest lookup got no answer, if it got none.
    outage: Mutex<Option<String>>,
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
        let (cache, outage) = Default::default();
        Ok(Self(Arc::new(Registry { codec, client: client.into(), cache, outage })))
    }

    #[inline]
    fn find(&self, id: u64, waits: u32) -> Result<Arc<dyn WriterSchema>, DecodeError> {
        let found = self.0.cache.lock().find(id, Instant::now);
        let cause = match found {
            Found::Schema(schema) => return Ok(schema),
            Found::Nothing if waits < MAX_LOOKUPS_PER_MESSAGE => {
                let (registry, outage) = (self.0.clone(), self.0.outage.lock().clone());
                return Err(match outage {
                    None => DecodeError::wait(async move { drop(registry.try_look_up(id).await) }),
                    Some(cause) => DecodeError::wait_out(&cause, registry.look_up(id)),
                });
            }
            Found::Failure(cause) => {
                return Err(DecodeError::Unobtainable(format!("schema ID {id}: {cause}")));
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

    fn check(&self) -> Option<Check> {
        let registry = self.0.clone();
        Some(Box::pin(async move {
            // Whether or not the ID exists, the answer shows that the URL and the login are right.
            let client = registry.client.lock().await;
            let shows_schemas = client.has(1).await.map_err(Failure::into_cause)?
                || client.api.shows_schemas(&client).await.map_err(Failure::into_cause)?;
            let but = if shows_schemas { "" } else { ", but shows this login no schemas" };
            Ok(format!("the schema registry at {} answers{but}", client.name()))
        }))
    }
}

impl Registry {
    /// Completes when the cache has the registry's answer, however long an outage lasts.
    async fn look_up(self: Arc<Self>, id: u64) {
        let (mut backoff, mut failed_alone) = (Backoff::new(MAX_RETRY_DELAY), None);
        while let Err(failure) = self.try_look_up(id).await {
            let is_alone = !matches!(failure, Failure::Unavailable(_))
                && self.serves_another(&*self.client.lock().await, id).await;
            let (cause, now) = (failure.into_cause(), Instant::now());
            let (failures, since) = failed_alone.take().unwrap_or((0, now));
            let has_lasted = failures + 1 >= FAILURES_TO_BLAME && since + PATIENCE <= now;
            if is_alone && (has_lasted || self.cache.lock().has_failed(id)) {
                self.cache.lock().insert_unknown(id, cause, true, now);
                *self.outage.lock() = None;
                return;
            }
            failed_alone = is_alone.then_some((failures + 1, since));
            tracing::warn!(schema_id = id, "messages wait for the schema registry: {cause}");
            sleep(backoff.next()).await;
        }
        tracing::info!(schema_id = id, "the schema registry answers again");
    }

    /// Whether the registry serves another schema, so that a failure may be the fault of `id`.
    async fn serves_another(&self, client: &Client, id: u64) -> bool {
        // IDs are assigned in ascending order, so these are the likeliest to exist.
        let guesses = vec![id.saturating_sub(1), 1, id.saturating_add(1)];
        let others = self.cache.lock().latest_id().map_or(guesses, |known| vec![known]);
        for other in others.into_iter().filter(|other| *other != id) {
            if client.has(other).await.is_ok_and(|is_served| is_served) {
                return true;
            }
        }
        false
    }

    /// Some registries deny every schema to a login without rights. So that a schema is missing is
    /// believed only from one that shows others.
    async fn fetch(&self, client: &Client, id: u64) -> Result<SchemaText, Failure> {
        let fetched = client.fetch(id, &self.codec).await;
        let is_in_doubt =
            matches!(fetched, Err(Failure::Unknown(_))) && self.cache.lock().latest_id().is_none();
        if is_in_doubt
            && !client.api.shows_schemas(client).await?
            && !self.serves_another(client, id).await
        {
            return Err(Failure::Doubtful(SHOWS_NOTHING.into()));
        }
        fetched
    }

    async fn try_look_up(self: &Arc<Self>, id: u64) -> Result<(), Failure> {
        let client = self.client.lock().await;
        if self.cache.lock().has_answer(id, Instant::now()) {
            return Ok(());
        }
        if self.cache.lock().is_flooded(Instant::now()) {
            sleep(FLOOD_PAUSE).await;
        }
        match self.fetch(&client, id).await {
            Ok(schema) => {
                let registry = self.clone();
                let compiled = spawn_blocking(move || registry.codec.compile(&schema)).await;
                let compiled = compiled.unwrap_or_else(|_| Err("its compiler panicked".into()));
                let compiled =
                    compiled.map_err(|cause| format!("the schema is unusable: {cause:.500}"));
                self.cache.lock().insert(id, compiled);
            }
            Err(Failure::Unusable(cause)) => self.cache.lock().insert(id, Err(cause)),
            Err(Failure::Unknown(cause)) => {
                self.cache.lock().insert_unknown(id, cause, false, Instant::now())
            }
            Err(failure) => {
                *self.outage.lock() =
                    Some(format!("the schema registry: {}", failure.clone().into_cause()));
                return Err(failure);
            }
        }
        *self.outage.lock() = None;
        Ok(())
    }
}
