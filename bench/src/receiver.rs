//! An OTLP receiver over HTTP that accepts every request after a delay.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use anyhow::Result;
use bytes::Bytes;
use http_body_util::{BodyExt, Empty};
use hyper::{Request, Response, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use opentelemetry_proto::tonic::{
    collector::logs::v1::ExportLogsServiceRequest, logs::v1::LogRecord,
};
use prost::Message;
use tokio::{net::TcpListener, task::JoinSet, time::sleep};

use crate::consumer::Sink;

type Requests = Arc<Mutex<Vec<Accepted>>>;

pub struct Receiver {
    port: u16,
    requests: Requests,
    _listener: JoinSet<()>,
}

/// A request is read only after the measurement, since the consumer shares the cores.
pub struct Accepted {
    pub answered: Instant,
    body: Bytes,
}

impl Receiver {
    pub async fn start(delay: Duration) -> Result<Self> {
        let socket = TcpListener::bind("127.0.0.1:0").await?;
        let (port, requests) = (socket.local_addr()?.port(), Requests::default());
        let (seen, mut listener) = (requests.clone(), JoinSet::new());
        listener.spawn(async move {
            while let Ok((connection, _)) = socket.accept().await {
                let seen = seen.clone();
                let service = service_fn(move |request| accept(request, delay, seen.clone()));
                tokio::spawn(
                    http1::Builder::new().serve_connection(TokioIo::new(connection), service),
                );
            }
        });
        Ok(Self { port, requests, _listener: listener })
    }

    /// The sink that sends here.
    pub fn sink(&self) -> Sink {
        Sink::Otlp { port: self.port }
    }

    pub fn last_answer(&self) -> Option<Instant> {
        let requests = self.requests.lock().unwrap_or_else(PoisonError::into_inner);
        requests.last().map(|request| request.answered)
    }

    /// The requests since the last call.
    pub fn take(&self) -> Vec<Accepted> {
        self.requests.lock().unwrap_or_else(PoisonError::into_inner).split_off(0)
    }
}

impl Accepted {
    pub fn records(&self) -> Result<Vec<LogRecord>> {
        let resources = ExportLogsServiceRequest::decode(&*self.body)?.resource_logs.into_iter();
        Ok(resources
            .flat_map(|group| group.scope_logs)
            .flat_map(|scope| scope.log_records)
            .collect())
    }
}

async fn accept(
    request: Request<Incoming>,
    delay: Duration,
    seen: Requests,
) -> hyper::Result<Response<Empty<Bytes>>> {
    let body = request.into_body().collect().await?.to_bytes();
    if !delay.is_zero() {
        sleep(delay).await;
    }
    let accepted = Accepted { answered: Instant::now(), body };
    seen.lock().unwrap_or_else(PoisonError::into_inner).push(accepted);
    Ok(Response::default())
}
