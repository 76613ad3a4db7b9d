//! Where one signal's requests go and what they carry, checked once. Nothing here prints a secret.

use std::fmt;

use amqp_source_codecs::event::Signal;
use base64::{Engine, prelude::BASE64_STANDARD};
use hyper::{
    HeaderMap, Uri,
    header::{self, HeaderName, HeaderValue},
    http::uri::Scheme,
};
use percent_encoding::percent_decode_str;
use url::{Position, Url};

use super::secrets::{Secrets, printable};
use crate::{
    config::ConfigError,
    sink::{OtlpOptions, OtlpProtocol},
};

/// The key of the URL for the signals that have none of their own.
const SHARED_KEY: &str = "endpoint";

/// The headers that say how a request or its answer is written.
const OWN_HEADERS: [HeaderName; 6] = [
    header::ACCEPT_ENCODING,
    header::CONNECTION,
    header::CONTENT_ENCODING,
    header::CONTENT_LENGTH,
    header::CONTENT_TYPE,
    header::TRANSFER_ENCODING,
];

pub(super) struct Endpoint {
    pub signal: Signal,
    /// The key that gave the URL.
    pub key: &'static str,
    /// The URL, fit for a log.
    pub name: String,
    pub headers: HeaderMap,
    pub secrets: Secrets,
    uri: Uri,
}

impl Endpoint {
    /// `None` if no key gives a URL for this signal.
    pub(super) fn new(signal: Signal, options: &OtlpOptions) -> Result<Option<Self>, ConfigError> {
        let own = match signal {
            Signal::Logs => ("logs_endpoint", &options.logs_endpoint),
            Signal::Metrics => ("metrics_endpoint", &options.metrics_endpoint),
            Signal::Traces => ("traces_endpoint", &options.traces_endpoint),
        };
        let (key, Some(text)) =
            (if own.1.is_some() { own } else { (SHARED_KEY, &options.endpoint) })
        else {
            return Ok(None);
        };
        let url = request_url(text.reveal(), signal, key, options.protocol)
            .map_err(|fault| ConfigError::new(key, fault))?;
        let uri = format!("{}{}", url.origin().ascii_serialization(), &url[Position::BeforePath..]);
        let uri = uri.parse().map_err(|error| ConfigError::new(key, error))?;
        let headers = headers(options, &url, key)?;
        let (name, secrets) = (printable(&url), Secrets::of(&url, &headers));
        Ok(Some(Self { signal, key, name, headers, secrets, uri }))
    }

    /// The URL without its login. Its path and query may hold a token.
    pub(super) fn uri(&self) -> &Uri {
        &self.uri
    }

    pub(super) fn is_tls(&self) -> bool {
        self.uri.scheme() == Some(&Scheme::HTTPS)
    }

    pub(super) fn is_shared(&self) -> bool {
        self.key == SHARED_KEY
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

fn request_url(
    text: &str,
    signal: Signal,
    key: &str,
    protocol: OtlpProtocol,
) -> Result<Url, &'static str> {
    let mut url =
        Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or(
            "expected an `http` or `https` URL such as `http://localhost:4318`, \
         with any `/`, `?` or `#` in its login percent-encoded",
        )?;
    if url.fragment().is_some() || url[Position::BeforePath..].contains('@') {
        return Err(
            "the URL is ambiguous; percent-encode `/`, `?` and `#` in the login (%2F, %3F, %23)",
        );
    }
    let base = url.path().trim_end_matches('/').to_owned();
    match protocol {
        OtlpProtocol::Grpc if !base.is_empty() || url.query().is_some() => {
            return Err(
                "gRPC takes only a host and a port; remove the rest, or set `protocol: http`",
            );
        }
        OtlpProtocol::Http if key == SHARED_KEY => {
            if Signal::ALL.iter().any(|signal| base.ends_with(&format!("/v1/{signal}"))) {
                return Err(
                    "the sink adds each signal's path itself; remove `/v1/` and what follows it, \
                     or use a key such as `logs_endpoint`",
                );
            }
            url.set_path(&format!("{base}/v1/{signal}"));
        }
        _ => {}
    }
    Ok(url)
}

fn headers(options: &OtlpOptions, url: &Url, key: &str) -> Result<HeaderMap, ConfigError> {
    let mut headers = HeaderMap::new();
    if !url.username().is_empty() || url.password().is_some() {
        let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        let login = BASE64_STANDARD.encode(percent_decode_str(&login).collect::<Vec<_>>());
        add(&mut headers, "authorization", &format!("Basic {login}"))
            .map_err(|fault| ConfigError::new(key, fault))?;
    }
    for (name, value) in &options.headers {
        add(&mut headers, name, value.reveal())
            .map_err(|fault| ConfigError::new("", fault).inside(name).under("headers"))?;
    }
    let agent = concat!("amqp-source/", env!("CARGO_PKG_VERSION"));
    headers.entry(header::USER_AGENT).or_insert(HeaderValue::from_static(agent));
    Ok(headers)
}

fn add(headers: &mut HeaderMap, name: &str, value: &str) -> Result<(), &'static str> {
    let name = HeaderName::try_from(name).or(Err("not a header's name; write `Name: value`"))?;
    // A token that was read from a file often ends in a newline.
    let mut value = HeaderValue::from_str(value.trim())
        .or(Err("the value has a line break or another character that is not printable ASCII"))?;
    value.set_sensitive(true);
    if OWN_HEADERS.contains(&name) {
        return Err("the sink decides this header itself; remove it");
    }
    match headers.try_insert(name, value) {
        Ok(None) => Ok(()),
        Ok(Some(_)) => Err("another key or the endpoint's login sets this header too; remove one"),
        Err(_) => Err("there are too many headers; remove some"),
    }
}
