//! A client for a store that takes events over HTTP. Its sink only writes bodies and reads answers.

use std::{
    num::NonZero,
    path::Path,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use http_body_util::Full;
use hyper::{HeaderMap, Method, Version};
use hyper_util::client::legacy;
use url::Url;

use super::{
    Encoders, Endpoint, Fault, MAX_REQUEST_BYTES, REQUEST_TIMEOUT, Reply, compress, exchange,
    in_flight,
};
use crate::{
    config::{ConfigError, Secret, TlsConfig, vector::refuse_template},
    http::{self, Connector, UsedConnection},
    sink::{
        Auth, AuthStrategy, Batch, BatchOptions, Compression, ExportRequest, Failure,
        RequestOptions,
    },
};

/// What a store's sink has made of its options.
pub(crate) struct Settings<'a> {
    /// The key that gave the `urls`, of which there is at least one.
    pub key: &'static str,
    pub urls: Vec<Url>,
    /// The headers of the store's protocol. The user may set a `content-type` of their own.
    pub headers: Vec<(&'static str, &'a str)>,
    pub compression: Compression,
    pub auth: Option<&'a Auth>,
    pub tls: Option<&'a TlsConfig>,
    pub request: &'a RequestOptions,
    pub batch: &'a BatchOptions,
}

#[derive(Debug)]
pub(crate) struct Store {
    client: legacy::Client<Connector, Full<Bytes>>,
    pub endpoints: Vec<Endpoint>,
    /// How many times an endpoint has failed and given way to the next.
    turns: AtomicUsize,
    compression: Compression,
    timeout: Duration,
    encoders: Encoders,
    max_bytes: usize,
    pub max_events: usize,
    pub in_flight: NonZero<usize>,
}

/// The body for the first events of a request.
#[derive(Default)]
pub(crate) struct Encoded {
    pub body: Vec<u8>,
    /// How many of the events are in the body or refused. The rest found no room.
    pub taken: usize,
    /// The index of each event that the store cannot hold, with the reason.
    pub refused: Vec<(usize, String)>,
}

/// The value of `key`, which must be a URL such as `example`.
pub(crate) fn url(key: &str, text: Option<&Secret>, example: &str) -> Result<Url, ConfigError> {
    let missing = || {
        ConfigError::new(key, format_args!("this key is missing; add a URL such as `{example}`"))
    };
    let text = text.ok_or_else(missing)?.reveal();
    refuse_template(key, text)?;
    http::parse_url(text, example).map_err(|fault| ConfigError::new(key, fault))
}

impl Store {
    /// The paths of certificates start at `folder`. It connects when it has something to send.
    pub(crate) fn new(settings: Settings, folder: &Path) -> Result<Self, ConfigError> {
        let Settings { key, compression, request, batch, .. } = settings;
        let endpoint = |url| Endpoint::new(key, url, settings.all_headers(url)?, compression);
        let endpoints = settings.urls.iter().map(endpoint).collect::<Result<Vec<_>, _>>()?;
        let uris = Vec::from_iter(endpoints.iter().map(|endpoint| (key, &endpoint.uri)));
        // Vector's `none` means one at a time.
        let count = |text: &str| {
            if text.eq_ignore_ascii_case("none") { 1 } else { text.trim().parse().unwrap_or(0) }
        };
        Ok(Self {
            client: http::pool().build(Connector::new(
                &uris,
                settings.tls,
                Version::HTTP_11,
                folder,
            )?),
            endpoints,
            turns: AtomicUsize::new(0),
            compression,
            timeout: request
                .timeout_secs
                .map_or(REQUEST_TIMEOUT, |secs| Duration::from_secs(secs.get().into())),
            encoders: Encoders::new(),
            max_bytes: batch.max_bytes.map_or(MAX_REQUEST_BYTES, NonZero::get),
            max_events: batch.max_events.map_or(usize::MAX, NonZero::get),
            in_flight: in_flight("request.concurrency", request.concurrency.as_deref().map(count))?,
        })
    }

    /// Has `encode` write a body of at most the bytes that it is told, and leaves in `request` only
    /// the events that are in it. `None` means that there are none.
    pub(crate) async fn encode(
        &self,
        request: &mut ExportRequest,
        encode: impl FnOnce(&[Batch], usize) -> Encoded + Send + 'static,
    ) -> Result<Option<Vec<u8>>, Failure> {
        let (batches, max_bytes, compression) =
            (request.batches(), self.max_bytes, self.compression);
        let encode = move || {
            let encoded = encode(&batches, max_bytes);
            Encoded { body: compress(encoded.body, compression), ..encoded }
        };
        let Encoded { body, taken, refused } = self.encoders.run(encode).await?;
        let has_events = refused.len() < taken;
        request.truncate(taken);
        request.refuse(refused);
        Ok(has_events.then_some(body))
    }

    /// A body that is too short to need a thread.
    pub(crate) fn short_body(&self, body: impl Into<Vec<u8>>) -> Vec<u8> {
        compress(body.into(), self.compression)
    }

    /// Sends to the endpoint in use. A failure that is not about the events moves on to the next.
    pub(crate) async fn send<T>(
        &self,
        method: Method,
        body: Vec<u8>,
        read: impl FnOnce(&Reply, &Endpoint) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let turn = self.turns.load(Relaxed);
        let result =
            self.send_to(&self.endpoints[turn % self.endpoints.len()], method, body, read).await;
        if result.as_ref().is_err_and(|fault| !matches!(fault.failure, Failure::Refuse(_))) {
            self.turns.fetch_max(turn + 1, Relaxed);
        }
        result
    }

    pub(crate) async fn send_to<T>(
        &self,
        endpoint: &Endpoint,
        method: Method,
        body: Vec<u8>,
        read: impl FnOnce(&Reply, &Endpoint) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let connection = UsedConnection::new();
        let exchange = exchange(&self.client, method, endpoint, body, &connection);
        let reply = endpoint.await_answer(self.timeout, exchange, |_| String::new()).await;
        reply.and_then(|reply| read(&reply, endpoint)).inspect_err(|_| connection.retire())
    }
}

impl Settings<'_> {
    fn all_headers(&self, url: &Url) -> Result<HeaderMap, ConfigError> {
        let mut configured = self.request.headers.clone();
        configured
            .values()
            .try_for_each(|value| refuse_template("request.headers", value.reveal()))?;
        let own_type =
            configured.extract_if(.., |name, _| name.eq_ignore_ascii_case("content-type")).last();
        let mut headers =
            http::headers(&configured, url, self.key).map_err(|error| error.under("request"))?;
        if let Some(auth) = self.auth {
            let value = authorization(auth)
                .and_then(|value| http::add_header(&mut headers, "authorization", &value));
            value.map_err(|fault| ConfigError::new("auth", fault))?;
        }
        let own_type = own_type.as_ref().map(|(_, value)| ("content-type", value.reveal()));
        for (name, value) in self.headers.iter().copied().chain(own_type) {
            let fault = |_| {
                ConfigError::new("", format_args!("the header `{name}` must be printable ASCII"))
            };
            headers.insert(name, value.trim().parse().map_err(fault)?);
        }
        Ok(headers)
    }
}

fn authorization(Auth { strategy, user, password, token }: &Auth) -> Result<String, &'static str> {
    match (strategy, user.as_ref().zip(password.as_ref()), token) {
        (AuthStrategy::Basic, Some((user, password)), None) => Ok(format!(
            "Basic {}",
            BASE64_STANDARD.encode([user.reveal(), password.reveal()].join(":"))
        )),
        (AuthStrategy::Bearer, None, Some(token)) => Ok(format!("Bearer {}", token.reveal())),
        (AuthStrategy::ApiKey, None, Some(token)) => Ok(format!("ApiKey {}", token.reveal())),
        _ => Err(
            "give `user` and `password` for the `strategy` `basic`, or `token` for `bearer` and `api_key`",
        ),
    }
}
