//! `/status`, `/metrics`, `/healthz` and `/readyz` over HTTP.

use std::{collections::VecDeque, convert::Infallible, net::SocketAddr, time::Duration};

use amqp_source::{Monitor, SourceStatus};
use anyhow::Context;
use hyper::{
    Method, Request, Response, StatusCode,
    body::Incoming,
    header::{ALLOW, CONTENT_TYPE, HeaderValue},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinHandle,
    time::{sleep, timeout},
};

use crate::escape::escape_controls;

/// In seconds, from a write to a pipe up to a sink that is being retried.
const BUCKETS: [f64; 14] =
    [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 5.0, 30.0, 300.0];

/// The recorder keeps every sample until it is sorted into its bucket.
const UPKEEP: Duration = Duration::from_secs(10);

/// Past this many clients the oldest connection is closed, so idle ones cannot block a health
/// check.
const MAX_CLIENTS: usize = 64;
const CLIENT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REQUEST_BYTES: usize = 32 << 10;

/// A process that is out of file descriptors would otherwise spin.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Installs the metrics recorder, which must come before the run, and serves in the background.
pub async fn start(address: SocketAddr, monitor: Monitor) -> anyhow::Result<()> {
    let listener = TcpListener::bind(address)
        .await
        .with_context(|| format!("status.listen: cannot listen on {address}"))?;
    let metrics = PrometheusBuilder::new().set_buckets(&BUCKETS)?.install_recorder()?;
    let address = listener.local_addr()?;
    tracing::info!(%address, "serving /status, /metrics, /healthz and /readyz");
    monitor.measure_lag();
    tokio::spawn(keep_up(metrics.clone()));
    tokio::spawn(Status { metrics, monitor }.listen(listener));
    Ok(())
}

async fn keep_up(metrics: PrometheusHandle) {
    loop {
        sleep(UPKEEP).await;
        metrics.run_upkeep();
    }
}

#[derive(Clone)]
struct Status {
    metrics: PrometheusHandle,
    monitor: Monitor,
}

impl Status {
    async fn listen(self, listener: TcpListener) {
        let mut clients = VecDeque::<JoinHandle<()>>::new();
        loop {
            match listener.accept().await {
                Ok((socket, _)) => clients.push_back(tokio::spawn(self.clone().serve(socket))),
                Err(error) => {
                    tracing::warn!("the status port cannot take a connection: {error}");
                    sleep(ACCEPT_PAUSE).await;
                }
            }
            clients.retain(|client| !client.is_finished());
            let excess = clients.len().saturating_sub(MAX_CLIENTS);
            clients.drain(..excess).for_each(|oldest| oldest.abort());
        }
    }

    async fn serve(self, socket: TcpStream) {
        let service = service_fn(async |request| Ok::<_, Infallible>(self.answer(&request)));
        let connection = http1::Builder::new()
            .keep_alive(false)
            .half_close(true)
            .max_buf_size(MAX_REQUEST_BYTES)
            .serve_connection(TokioIo::new(socket), service);
        if let Ok(Err(error)) = timeout(CLIENT_TIMEOUT, connection).await {
            tracing::debug!("a request to the status port failed: {error}");
        }
    }

    fn answer(&self, request: &Request<Incoming>) -> Response<String> {
        let is_read = matches!(*request.method(), Method::GET | Method::HEAD);
        let mut media_type = "text/plain; version=0.0.4; charset=utf-8";
        let (status, body) = match request.uri().path() {
            _ if !is_read => (StatusCode::METHOD_NOT_ALLOWED, "use GET\n".into()),
            "/metrics" => (StatusCode::OK, self.metrics.render()),
            "/healthz" => (StatusCode::OK, "ok\n".into()),
            "/readyz" => readiness(&self.monitor.status()),
            "/status" => {
                media_type = "application/json";
                let json = serde_json::to_string_pretty(&self.monitor.status());
                let json = json.expect("a status has only plain fields") + "\n";
                (StatusCode::OK, escape_controls(&json, &['\n']))
            }
            _ => (StatusCode::NOT_FOUND, "try /status, /metrics, /healthz or /readyz\n".into()),
        };
        tracing::debug!(path = request.uri().path(), status = status.as_u16(), "status request");
        let mut response = Response::new(body);
        *response.status_mut() = status;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
        response.headers_mut().insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
        response
    }
}

/// If the pipeline is not ready, the answer has a line for each source that is the cause.
fn readiness(status: &amqp_source::Status) -> (StatusCode, String) {
    let reason = |SourceStatus { name, state, last_error, .. }: &SourceStatus| {
        let error = last_error.as_ref().map(|error| format!("; its last error: {}", error.message));
        let line = format!("source `{name}` is {state}{}", error.unwrap_or_default());
        escape_controls(&line, &[]) + "\n"
    };
    let causes = status.sources.iter().filter(|source| !source.totals.is_ready);
    match causes.map(reason).collect::<String>() {
        _ if status.is_ready => (StatusCode::OK, "ready\n".into()),
        none if none.is_empty() => (StatusCode::SERVICE_UNAVAILABLE, "starting\n".into()),
        reasons => (StatusCode::SERVICE_UNAVAILABLE, reasons),
    }
}
