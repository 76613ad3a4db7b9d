//! The `prometheus_remote_write` sink, for version 1 of that protocol.

mod names;
mod samples;
mod spacing;
mod write_request;

use std::{path::Path, sync::Arc};

use amqp_source_codecs::event::Signal;
use async_trait::async_trait;
use hyper::Method;
use spacing::Spacing;
use tokio::time::sleep;

use super::{
    Compression, Concurrent, ExportRequest, Exporter, Failure, PrometheusRemoteWriteOptions,
    SinkError,
    remote::{
        Fault,
        store::{Settings, Store, url},
    },
};
use crate::config::{ConfigError, vector::refuse_template};

/// Sends metrics to Prometheus, or to a store that speaks its remote write.
#[derive(Debug)]
pub struct PrometheusRemoteWrite {
    store: Store,
    default_namespace: Arc<str>,
    spacing: Spacing,
}

impl PrometheusRemoteWrite {
    /// The sink. The paths of certificates start at `folder`.
    pub fn sink(
        options: PrometheusRemoteWriteOptions,
        folder: &Path,
    ) -> Result<Concurrent<Self>, ConfigError> {
        refuse_template("tenant_id", options.tenant_id.as_deref().unwrap_or_default())?;
        let mut headers = vec![
            ("content-type", "application/x-protobuf"),
            ("content-encoding", "snappy"),
            ("x-prometheus-remote-write-version", "0.1.0"),
        ];
        headers.extend(options.tenant_id.as_deref().map(|tenant| ("x-scope-orgid", tenant)));
        let settings = Settings {
            key: "endpoint",
            urls: vec![url(
                "endpoint",
                options.endpoint.as_ref(),
                "http://localhost:9090/api/v1/write",
            )?],
            headers,
            compression: Compression::None,
            auth: options.auth.as_ref(),
            tls: options.tls.as_ref(),
            request: &options.request,
            batch: &options.batch,
        };
        let store = Store::new(settings, folder)?;
        let (in_flight, default_namespace) =
            (store.in_flight, options.default_namespace.unwrap_or_default().into());
        Ok(Concurrent::new(
            Self { store, default_namespace, spacing: Spacing::default() },
            in_flight,
        ))
    }

    async fn send(&self, body: Vec<u8>) -> Result<(), Fault> {
        self.store.send(Method::POST, body, |reply, endpoint| reply.check(endpoint, None)).await
    }
}

#[async_trait]
impl Exporter for PrometheusRemoteWrite {
    async fn export(&self, request: &mut ExportRequest) -> Result<(), Failure> {
        let (namespace, spacing) = (self.default_namespace.clone(), self.spacing.for_request());
        let shared = spacing.clone();
        let encode =
            move |batches: &_, max| write_request::encode(batches, &namespace, &shared, max);
        if let Some(body) = self.store.encode(request, encode).await? {
            let lead = spacing.lead();
            if !lead.is_zero() {
                sleep(lead).await;
            }
            self.send(body).await.map_err(|fault| fault.of(request))?;
            spacing.note_stored();
        }
        Ok(())
    }

    async fn export_empty(&self, _: Signal) -> Result<(), Failure> {
        let body = self.store.short_body(write_request::encode(&[], "", &self.spacing, 0).body);
        self.send(body).await.map_err(|fault| fault.failure)
    }

    fn max_events(&self) -> usize {
        self.store.max_events
    }

    async fn check(&self) -> Result<Option<String>, SinkError> {
        self.export_empty(Signal::Metrics).await.map_err(Failure::into_error)?;
        Ok(Some(format!("{} takes remote writes", self.store.endpoints[0].name)))
    }
}
