//! A client for one signal's receiver, over either protocol.

use std::{
    error::Error,
    io,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use amqp_source_codecs::event::Signal;
use hyper::Version;
use hyper_util::client::legacy;
use tokio::time::timeout;

use super::{answer::Answer, body, endpoint::Endpoint, grpc, http};
use crate::{
    BoxError,
    config::ConfigError,
    http::{Connector, UsedConnection, causes, never_connected, pool},
    sink::{Compression, Failure, OtlpOptions, OtlpProtocol},
};

pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

/// An OTLP answer is a count and a message.
pub(super) const MAX_RESPONSE_BYTES: usize = 4 << 20;

#[derive(Debug)]
pub(super) struct Receiver {
    pub endpoint: Endpoint,
    client: Arc<Client>,
    compression: Compression,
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
    Http(http::Client),
    Grpc(grpc::Client),
}

/// One for each signal that has an endpoint. They share their connections.
pub(super) fn receivers(
    options: &OtlpOptions,
    folder: &Path,
) -> Result<Vec<Receiver>, ConfigError> {
    let endpoints =
        Signal::ALL.into_iter().filter_map(|signal| Endpoint::new(signal, options).transpose());
    let endpoints = endpoints.collect::<Result<Vec<_>, _>>()?;
    if endpoints.is_empty() {
        let remedy = "this key is missing; add the receiver's URL, such as `http://localhost:4318`";
        return Err(ConfigError::new("endpoint", remedy));
    }
    let version = match options.protocol {
        OtlpProtocol::Http => Version::HTTP_11,
        OtlpProtocol::Grpc => Version::HTTP_2,
    };
    let uris: Vec<_> = endpoints.iter().map(|endpoint| (endpoint.key, endpoint.uri())).collect();
    let connector = Connector::new(&uris, options.tls.as_ref(), version, folder)?;
    let client = Arc::new(match options.protocol {
        OtlpProtocol::Http => Client::Http(http::Client::new(&pool(), connector)),
        OtlpProtocol::Grpc => Client::Grpc(grpc::Client::new(&mut pool(), connector)),
    });
    let receiver = |endpoint| Receiver {
        endpoint,
        client: client.clone(),
        compression: options.compression,
        has_answered: AtomicBool::new(false),
        has_accepted: AtomicBool::new(false),
        is_known_to_lack: AtomicBool::new(false),
    };
    Ok(endpoints.into_iter().map(receiver).collect())
}

impl Receiver {
    /// How the body for [`send`](Self::send) must be compressed. For gRPC, tonic does that.
    pub(super) fn body_compression(&self) -> Compression {
        match *self.client {
            Client::Http(_) => self.compression,
            Client::Grpc(_) => Compression::None,
        }
    }

    pub(super) async fn send(&self, body: Vec<u8>) -> Answer {
        let (endpoint, connection) = (&self.endpoint, UsedConnection::new());
        let exchange = async {
            match &*self.client {
                Client::Http(it) => it.export(endpoint, body, self.compression, &connection).await,
                Client::Grpc(it) => it.export(endpoint, body, self.compression, &connection).await,
            }
        };
        let cannot_send = |cause| format!("cannot send to {}: {cause}", endpoint.name);
        let answer = match timeout(REQUEST_TIMEOUT, exchange).await {
            Ok(Ok(answer)) => {
                self.has_answered.store(true, Relaxed);
                answer
            }
            Ok(Err(error)) if never_connected(&error) => {
                Answer::Failed(Failure::Unavailable(cannot_send(self.explain(&error)), None))
            }
            Ok(Err(error)) => Answer::Failed(Failure::Retry(cannot_send(self.explain(&error)))),
            Err(_) => {
                let cause = format!("no answer in {REQUEST_TIMEOUT:?}");
                Answer::TooMuch(Failure::Retry(cannot_send(cause)))
            }
        };
        match answer {
            Answer::Accepted(_) => self.has_accepted.store(true, Relaxed),
            _ => connection.retire(),
        }
        answer
    }

    /// Sends a request with no events.
    pub(super) async fn send_empty(&self) -> Answer {
        match body::compress(Vec::new(), self.body_compression()) {
            Ok(body) => self.send(body).await,
            Err(error) => Answer::Failed(error.into()),
        }
    }

    /// The error with its causes, and a remedy if the peer may speak the other protocol.
    fn explain(&self, error: &BoxError) -> String {
        let causes = || causes(error);
        // The errors of the pool and of tonic only wrap their causes, so they are left out.
        let is_wrapper = |cause: &&(dyn Error + 'static)| {
            (cause.is::<legacy::Error>() || cause.is::<tonic::Status>()) && cause.source().is_some()
        };
        let named = causes().filter(|cause| !is_wrapper(cause)).map(ToString::to_string);
        let text = self.endpoint.secrets.hide_in(&named.collect::<Vec<_>>().join(": "));
        if self.has_answered.load(Relaxed)
            || never_connected(error) && !causes().any(is_alpn_refusal)
        {
            return text;
        }
        let remedy = match *self.client {
            Client::Http(_) => http::TRY_GRPC,
            Client::Grpc(_) => grpc::TRY_HTTP,
        };
        format!("{text}; {remedy}, or check the scheme of `{}`", self.endpoint.key)
    }
}

fn is_alpn_refusal(error: &(dyn Error + 'static)) -> bool {
    let tls =
        error.downcast_ref().and_then(io::Error::get_ref).and_then(|inner| inner.downcast_ref());
    tls == Some(&rustls::Error::AlertReceived(rustls::AlertDescription::NoApplicationProtocol))
}
