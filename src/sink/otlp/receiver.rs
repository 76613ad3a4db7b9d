//! A client for one signal's receiver, over either protocol.

use std::{
    error::Error,
    io,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use amqp_source_codecs::event::Signal;
use bytes::Bytes;
use http_body_util::Full;
use hyper::{Method, Version};
use hyper_util::client::legacy;

use super::{
    answer::Answer,
    endpoint::{SHARED_KEY, endpoint},
    grpc, http,
};
use crate::{
    BoxError,
    config::ConfigError,
    http::{Connector, UsedConnection, causes, never_connected, pool},
    sink::{
        Compression, OtlpOptions, OtlpProtocol,
        remote::{Endpoint, REQUEST_TIMEOUT, compress, exchange},
    },
};

#[derive(Debug)]
pub(super) struct Receiver {
    pub signal: Signal,
    pub endpoint: Endpoint,
    client: Arc<Client>,
    /// How the body for [`send`](Self::send) must be compressed. For gRPC, tonic does that.
    pub body_compression: Compression,
    /// Whether the receiver has ever answered. Until then, a failure may mean that the port is for
    /// the other protocol.
    has_answered: AtomicBool,
    /// Whether it has ever accepted a request, which shows that it takes the signal.
    pub has_accepted: AtomicBool,
    /// Whether it was found to take other signals, and not this one.
    pub is_known_to_lack: AtomicBool,
}

#[derive(Debug)]
enum Client {
    Http(legacy::Client<Connector, Full<Bytes>>),
    Grpc(grpc::Client, Compression),
}

/// One for each signal that has an endpoint. They share their connections.
pub(super) fn receivers(
    options: &OtlpOptions,
    folder: &Path,
) -> Result<Vec<Receiver>, ConfigError> {
    let (version, body_compression) = match options.protocol {
        OtlpProtocol::Http => (Version::HTTP_11, options.compression),
        OtlpProtocol::Grpc => (Version::HTTP_2, Compression::None),
    };
    let mut endpoints = Vec::new();
    for signal in Signal::ALL {
        endpoints.extend(endpoint(signal, options, body_compression)?.map(|it| (signal, it)));
    }
    if endpoints.is_empty() {
        let remedy = "this key is missing; add the receiver's URL, such as `http://localhost:4318`";
        return Err(ConfigError::new("endpoint", remedy));
    }
    let uris: Vec<_> =
        endpoints.iter().map(|(_, endpoint)| (endpoint.key, &endpoint.uri)).collect();
    let connector = Connector::new(&uris, options.tls.as_ref(), version, folder)?;
    let client = Arc::new(match options.protocol {
        OtlpProtocol::Http => Client::Http(pool().build(connector)),
        OtlpProtocol::Grpc => {
            Client::Grpc(grpc::Client::new(&mut pool(), connector), options.compression)
        }
    });
    let receiver = |(signal, endpoint)| Receiver {
        signal,
        endpoint,
        client: client.clone(),
        body_compression,
        has_answered: AtomicBool::new(false),
        has_accepted: AtomicBool::new(false),
        is_known_to_lack: AtomicBool::new(false),
    };
    Ok(endpoints.into_iter().map(receiver).collect())
}

impl Receiver {
    pub(super) fn has_shared_endpoint(&self) -> bool {
        self.endpoint.key == SHARED_KEY
    }

    pub(super) async fn send(&self, body: Vec<u8>) -> Answer {
        let (Self { endpoint, signal, .. }, connection) = (self, UsedConnection::new());
        let exchange = async {
            match &*self.client {
                Client::Http(client) => {
                    let reply = exchange(client, Method::POST, endpoint, body, &connection).await?;
                    Ok(http::read(&reply, endpoint, *signal))
                }
                Client::Grpc(client, compression) => {
                    client.export(endpoint, *signal, body, *compression, &connection).await
                }
            }
        };
        let answer =
            endpoint.await_answer(REQUEST_TIMEOUT, exchange, |error| self.advice(error)).await;
        self.has_answered.fetch_or(answer.is_ok(), Relaxed);
        let answer = answer.unwrap_or_else(Answer::Failed);
        match answer {
            Answer::Accepted(_) => self.has_accepted.store(true, Relaxed),
            _ => connection.retire(),
        }
        answer
    }

    /// Sends a request with no events.
    pub(super) async fn send_empty(&self) -> Answer {
        self.send(compress(Vec::new(), self.body_compression)).await
    }

    /// A remedy, if the peer may speak the other protocol.
    fn advice(&self, error: &BoxError) -> String {
        if self.has_answered.load(Relaxed)
            || never_connected(error) && !causes(error).any(is_alpn_refusal)
        {
            return String::new();
        }
        let remedy = match *self.client {
            Client::Http(_) => http::TRY_GRPC,
            Client::Grpc(..) => grpc::TRY_HTTP,
        };
        format!("; {remedy}, or check the scheme of `{}`", self.endpoint.key)
    }
}

fn is_alpn_refusal(error: &(dyn Error + 'static)) -> bool {
    let tls =
        error.downcast_ref().and_then(io::Error::get_ref).and_then(|inner| inner.downcast_ref());
    tls == Some(&rustls::Error::AlertReceived(rustls::AlertDescription::NoApplicationProtocol))
}
