//! Posts requests through hyper's pooled client. It uses no proxy, and follows no redirect.

use std::{error::Error, iter, time::Duration};

use amqp_source_codecs::event::Signal;
use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::{Request, Response};
use hyper_util::{
    client::legacy::{self, connect::capture_connection},
    rt::{TokioExecutor, TokioTimer},
};
use tokio::time::timeout;

use super::{connector::Connector, endpoint::Endpoint};
use crate::BoxError;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

/// Load balancers forget a connection that is idle for a minute, and may not say so.
const MAX_IDLE: Duration = Duration::from_secs(50);

/// An OTLP answer is a count and a message.
const MAX_RESPONSE_BYTES: usize = 4 << 20;

/// A response whose body is `None` if it was cut short or too long.
pub(super) type Reply = Response<Option<Bytes>>;

#[derive(Debug)]
pub(super) struct Client {
    endpoint: Endpoint,
    pool: legacy::Client<Connector, Full<Bytes>>,
}

impl Client {
    pub(super) fn new(endpoint: Endpoint) -> Self {
        let pool = legacy::Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(MAX_IDLE)
            .build(Connector::new(endpoint.tls.clone()));
        Self { endpoint, pool }
    }

    pub(super) fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    pub(super) async fn post(&self, signal: Signal, body: Vec<u8>) -> Result<Reply, String> {
        match timeout(REQUEST_TIMEOUT, self.exchange(signal, body)).await {
            Ok(reply) => reply.map_err(|error| explain(&*error)),
            Err(_) => Err(format!("no answer in {REQUEST_TIMEOUT:?}")),
        }
    }

    async fn exchange(&self, signal: Signal, body: Vec<u8>) -> Result<Reply, BoxError> {
        let mut request = Request::post(self.endpoint.target(signal)).body(body.into())?;
        request.headers_mut().clone_from(&self.endpoint.headers);
        let connection = capture_connection(&mut request);
        let (head, body) = self.pool.request(request).await?.into_parts();
        // After a failure, a new connection may reach another of the receiver's instances.
        if head.status.is_server_error() {
            connection.connection_metadata().iter().for_each(|connection| connection.poison());
        }
        let body = Limited::new(body, MAX_RESPONSE_BYTES).collect().await.ok();
        Ok(Response::from_parts(head, body.map(|body| body.to_bytes())))
    }
}

/// The error with its causes, and a hint if the peer speaks another protocol.
fn explain(error: &(dyn Error + 'static)) -> String {
    let causes = || iter::successors(Some(error), |&error| error.source());
    // The pool's own error says only that it had one.
    let named = causes().filter(|cause| !cause.is::<legacy::Error>() || cause.source().is_none());
    let text = named.map(ToString::to_string).collect::<Vec<_>>().join(": ");
    if causes().any(|cause| cause.downcast_ref().is_some_and(hyper::Error::is_parse)) {
        return format!(
            "{text}; check `endpoint`: OTLP over HTTP is usually on 4318, gRPC on 4317"
        );
    }
    text
}
