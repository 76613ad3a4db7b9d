//! The `elasticsearch` sink, which also serves OpenSearch.

mod answer;
mod bulk;
mod stream_id;

use std::{path::Path, sync::Arc};

use amqp_source_codecs::event::Signal;
use async_trait::async_trait;
use bulk::Bulk;
use hyper::Method;

use super::{
    Concurrent, ElasticsearchOptions, ExportRequest, Exporter, Failure, SinkError,
    remote::store::{Settings, Store, url},
};
use crate::config::{ConfigError, vector::refuse_template};

/// Without this, an answer is about as long as its request.
const WANTED_PARTS: &str = "errors,items.*._index,items.*.status,items.*.error";

/// The store checks the URL and the login of this body, and then says that it has no documents.
const NO_DOCUMENTS: &str = "\n";

/// Stores events as documents through the bulk API. Each document's answer counts alone.
#[derive(Debug)]
pub struct Elasticsearch {
    store: Store,
    bulk: Arc<Bulk>,
}

impl Elasticsearch {
    /// The sink. The paths of certificates start at `folder`.
    pub fn sink(
        options: ElasticsearchOptions,
        folder: &Path,
    ) -> Result<Concurrent<Self>, ConfigError> {
        refuse_template("pipeline", options.pipeline.as_deref().unwrap_or_default())?;
        let bulk_url = |text| {
            let mut url = url("endpoints", text, "http://localhost:9200")?;
            url.set_path(&format!("{}/_bulk", url.path().trim_end_matches('/')));
            let query = options.query.iter().map(|(name, value)| (name, value.reveal()));
            url.query_pairs_mut().extend_pairs(query);
            Ok(url)
        };
        let texts = Vec::from_iter(options.endpoints.iter().chain(&options.endpoint));
        // With none, the first one is reported as missing.
        let urls = (0..texts.len().max(1)).map(|index| bulk_url(texts.get(index).copied()));
        let settings = Settings {
            key: "endpoints",
            urls: urls.collect::<Result<_, ConfigError>>()?,
            headers: vec![("content-type", "application/x-ndjson")],
            compression: options.compression,
            auth: options.auth.as_ref(),
            tls: options.tls.as_ref(),
            request: &options.request,
            batch: &options.batch,
        };
        let mut store = Store::new(settings, folder)?;
        // These are added last, since they are no secrets and an error may need to name them.
        let pipeline = options.pipeline.as_deref().map(|name| ("pipeline", name));
        for endpoint in &mut store.endpoints {
            endpoint.extend_query([("filter_path", WANTED_PARTS)].into_iter().chain(pipeline))?;
        }
        let in_flight = store.in_flight;
        Ok(Concurrent::new(Self { store, bulk: Bulk::new(&options)?.into() }, in_flight))
    }
}

#[async_trait]
impl Exporter for Elasticsearch {
    async fn export(&self, request: &mut ExportRequest) -> Result<(), Failure> {
        let bulk = self.bulk.clone();
        let Some(body) =
            self.store.encode(request, move |batches, max| bulk.encode(batches, max)).await?
        else {
            return Ok(());
        };
        let sent = self
            .store
            .send(Method::POST, body, |reply, endpoint| answer::read(reply, endpoint, request))
            .await;
        sent.map_err(|fault| fault.of(request))
    }

    async fn export_empty(&self, _: Signal) -> Result<(), Failure> {
        let sent =
            self.store.send(Method::POST, self.store.short_body(NO_DOCUMENTS), answer::read_empty);
        sent.await.map_err(|fault| fault.failure)
    }

    fn max_events(&self) -> usize {
        self.store.max_events
    }

    async fn check(&self) -> Result<Option<String>, SinkError> {
        let mut findings = Vec::new();
        for endpoint in &self.store.endpoints {
            let sent = self.store.send_to(
                endpoint,
                Method::POST,
                self.store.short_body(NO_DOCUMENTS),
                answer::read_empty,
            );
            sent.await.map_err(|fault| fault.failure.into_error())?;
            findings.push(format!("{} takes bulk requests", endpoint.name));
        }
        Ok(Some(findings.join("; ")))
    }
}
