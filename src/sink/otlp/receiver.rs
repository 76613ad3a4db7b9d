//! A client for one signal's receiver, over either protocol.

use std::{
    error::Error,
    io, iter,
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
    http::{Connector, pool},
    sink::{Compression, OtlpOptions, OtlpProtocol},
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
        let exchange = async {
            match &*self.client {
                Client::Http(client) => client.export(&self.endpoint, body, self.compression).await,
                Client::Grpc(client) => client.export(&self.endpoint, body, self.compression).await,
            }
        };
        let cause = match timeout(REQUEST_TIMEOUT, exchange).await {
            Ok(Ok(answer)) => {
                self.has_answered.store(true, Relaxed);
                return answer;
            }
            Ok(Err(error)) => self.explain(&error),
            Err(_) => format!("no answer in {REQUEST_TIMEOUT:?}"),
        };
        Answer::failed(format!("cannot send to {}: {cause}", self.endpoint.name))
    }

    /// Sends a request with no events.
    pub(super) async fn probe(&self) -> Answer {
        match body::empty(self.endpoint.signal, self.body_compression()) {
            Ok(body) => self.send(body).await,
            Err(error) => Answer::failed(error.to_string()),
        }
    }

    /// The error with its causes, and a remedy if the peer may speak the other protocol.
    fn explain(&self, error: &BoxError) -> String {
        let causes = || iter::successors(Some(&**error as &dyn Error), |&error| error.source());
        // The errors of the pool and of tonic only wrap their causes, so they are left out.
        let is_wrapper = |cause: &&(dyn Error + 'static)| {
            (cause.is::<legacy::Error>() || cause.is::<tonic::Status>()) && cause.source().is_some()
        };
        let named = causes().filter(|cause| !is_wrapper(cause)).map(ToString::to_string);
        let text = self.endpoint.secrets.hide_in(&named.collect::<Vec<_>>().join(": "));
        let never_connected =
            causes().any(|cause| cause.downcast_ref().is_some_and(legacy::Error::is_connect));
        if self.has_answered.load(Relaxed) || never_connected && !causes().any(is_alpn_refusal) {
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
