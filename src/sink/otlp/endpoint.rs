//! Where requests go and what they carry, checked once. Nothing here prints a secret.

use std::{cmp::Reverse, path::Path};

use amqp_source_codecs::event::Signal;
use base64::{Engine, prelude::BASE64_STANDARD};
use hyper::{
    HeaderMap,
    header::{self, HeaderName, HeaderValue},
};
use percent_encoding::percent_decode_str;
use url::{Position, Url};

use super::{Compression, OtlpOptions};
use crate::{
    config::{ConfigError, Secret, TlsConfig},
    sink::escape_controls,
    tls::TlsClient,
};

pub(super) const PROTOBUF: &str = "application/x-protobuf";

/// The headers that say how a request or its answer is written.
const OWN_HEADERS: [HeaderName; 6] = [
    header::ACCEPT_ENCODING,
    header::CONNECTION,
    header::CONTENT_ENCODING,
    header::CONTENT_LENGTH,
    header::CONTENT_TYPE,
    header::TRANSFER_ENCODING,
];

/// How much of a receiver's message is logged.
const MAX_QUOTED_CHARS: usize = 500;

/// A shorter value, such as a tenant's number, would be found all over a message.
const MIN_SECRET_BYTES: usize = 4;

#[derive(Debug)]
pub(super) struct Endpoint {
    pub tls: Option<TlsClient>,
    /// The user's are marked as sensitive, which keeps them out of `Debug`.
    pub headers: HeaderMap,
    origin: String,
    base_path: String,
    /// With its `?`, or empty.
    query: Secret,
    secrets: Vec<Secret>,
}

impl Endpoint {
    pub(super) fn new(options: &OtlpOptions, folder: &Path) -> Result<Self, ConfigError> {
        let url = parse_url(options.endpoint.reveal())?;
        let headers = headers(options, &url)?;
        Ok(Self {
            tls: tls(&url, options.tls.as_ref(), folder)?,
            origin: url.origin().ascii_serialization(),
            base_path: url.path().trim_end_matches('/').into(),
            query: url[Position::AfterPath..].into(),
            secrets: secrets(&url, &headers),
            headers,
        })
    }

    /// The URL of a request, without the login.
    pub(super) fn target(&self, signal: Signal) -> String {
        self.name(signal) + self.query.reveal()
    }

    /// The URL of a request, without the login and the query.
    pub(super) fn name(&self, signal: Signal) -> String {
        format!("{}{}/v1/{}", self.origin, self.base_path, signal.name())
    }

    /// Makes what a receiver said fit for a log: one short line, with none of our secrets.
    pub(super) fn quote(&self, message: &str) -> String {
        let hide = |text: String, secret: &Secret| text.replace(secret.reveal(), "***");
        let message = self.secrets.iter().fold(message.trim().into(), hide);
        escape_controls(&message.chars().take(MAX_QUOTED_CHARS).collect::<String>(), &[])
    }
}

/// The forms in which a receiver may echo what we send it. The longest come first, since a shorter
/// one that was hidden first would break them up.
fn secrets(url: &Url, headers: &HeaderMap) -> Vec<Secret> {
    let mut secrets = Vec::new();
    for (name, value) in headers.iter().filter(|(_, value)| value.is_sensitive()) {
        let value = String::from_utf8_lossy(value.as_bytes());
        // A scheme, such as `Bearer`, is no secret.
        let scheme = value.split_once(' ').filter(|_| name == header::AUTHORIZATION);
        let credentials = scheme.map_or(&*value, |(_, rest)| rest);
        let words = credentials.split([' ', ',', ';', '=', '"']);
        secrets.extend(words.chain([credentials]).map(String::from));
    }
    let pairs = url.query().unwrap_or_default().split('&').filter_map(|pair| pair.split_once('='));
    for encoded in pairs.map(|(_, value)| value).chain(url.password()) {
        secrets.extend([encoded.into(), percent_decode_str(encoded).decode_utf8_lossy().into()]);
    }
    secrets.extend(url.query_pairs().map(|(_, value)| value.into()));
    secrets.retain(|text| text.len() >= MIN_SECRET_BYTES);
    secrets.sort_by_key(|text| Reverse(text.len()));
    secrets.into_iter().map(Secret::from).collect()
}

fn parse_url(text: &str) -> Result<Url, ConfigError> {
    let fault = |message: &str| Err(ConfigError::new("endpoint", message));
    let url = match Url::parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => url,
        _ => {
            return fault(
                "expected an `http` or `https` URL such as `http://localhost:4318`, \
                 with any `/`, `?` or `#` in its login percent-encoded",
            );
        }
    };
    let path = url.path().trim_end_matches('/');
    if url.fragment().is_some() || url[Position::BeforePath..].contains('@') {
        fault("the URL is ambiguous; percent-encode `/`, `?` and `#` in the login (%2F, %3F, %23)")
    } else if Signal::ALL.iter().any(|signal| path.ends_with(&format!("/v1/{}", signal.name()))) {
        fault("the sink adds each signal's path itself; remove `/v1/` and what follows it")
    } else {
        Ok(url)
    }
}

fn headers(options: &OtlpOptions, url: &Url) -> Result<HeaderMap, ConfigError> {
    let mut headers = HeaderMap::new();
    if !url.username().is_empty() || url.password().is_some() {
        let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        let login = BASE64_STANDARD.encode(percent_decode_str(&login).collect::<Vec<_>>());
        add(&mut headers, "authorization", &format!("Basic {login}"))
            .map_err(|fault| ConfigError::new("endpoint", fault))?;
    }
    for (name, value) in &options.headers {
        add(&mut headers, name, value.reveal())
            .map_err(|fault| ConfigError::new("", fault).inside(name).under("headers"))?;
    }
    let agent = concat!("amqp-source/", env!("CARGO_PKG_VERSION"));
    headers.entry(header::USER_AGENT).or_insert(HeaderValue::from_static(agent));
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(PROTOBUF));
    if options.compression == Compression::Gzip {
        headers.insert(header::CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    }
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

fn tls(
    url: &Url,
    tls: Option<&TlsConfig>,
    folder: &Path,
) -> Result<Option<TlsClient>, ConfigError> {
    match (url.scheme(), tls) {
        ("http", None) => Ok(None),
        ("http", Some(_)) => Err(ConfigError::new(
            "tls",
            "an `http://` URL is not encrypted; write `https://`, or remove `tls`",
        )),
        (_, Some(tls)) if tls.alpn_protocols.iter().any(|name| name == "h2") => {
            Err(ConfigError::new("tls.alpn_protocols", "the sink speaks HTTP/1.1; remove `h2`"))
        }
        (_, tls) => TlsClient::new(tls.unwrap_or(&TlsConfig::default()), folder).map(Some),
    }
}
