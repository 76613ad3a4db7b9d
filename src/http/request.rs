//! A request's URL and headers, from the configuration. No error here quotes a secret.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use hyper::{
    HeaderMap, Uri,
    header::{self, HeaderName, HeaderValue},
    http::uri::InvalidUri,
};
use percent_encoding::percent_decode_str;
use url::{Position, Url};

use crate::config::{ConfigError, Secret};

/// The headers that say how a request or its answer is written.
const OWN_HEADERS: [HeaderName; 6] = [
    header::ACCEPT_ENCODING,
    header::CONNECTION,
    header::CONTENT_ENCODING,
    header::CONTENT_LENGTH,
    header::CONTENT_TYPE,
    header::TRANSFER_ENCODING,
];

/// Reads an `http` or `https` URL. An error offers the `example`.
pub(crate) fn parse_url(text: &str, example: &str) -> Result<Url, String> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| {
        format!(
            "expected an `http` or `https` URL such as `{example}`, \
             with any `/`, `?` or `#` in its login percent-encoded"
        )
    })?;
    if url.fragment().is_some() || url[Position::BeforePath..].contains('@') {
        let remedy = "percent-encode `/`, `?` and `#` in the login (%2F, %3F, %23)";
        return Err(format!("the URL is ambiguous; {remedy}"));
    }
    Ok(url)
}

/// The URL without its login. Its path and query may hold a token.
pub(crate) fn uri(url: &Url) -> Result<Uri, InvalidUri> {
    format!("{}{}", url.origin().ascii_serialization(), &url[Position::BeforePath..]).parse()
}

/// The configured headers, and the login of `url`, which is the value of `key`.
pub(crate) fn headers(
    configured: &BTreeMap<String, Secret>,
    url: &Url,
    key: &str,
) -> Result<HeaderMap, ConfigError> {
    let mut headers = HeaderMap::new();
    if !url.username().is_empty() || url.password().is_some() {
        let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        let login = BASE64_STANDARD.encode(percent_decode_str(&login).collect::<Vec<_>>());
        add_header(&mut headers, "authorization", &format!("Basic {login}"))
            .map_err(|fault| ConfigError::new(key, fault))?;
    }
    for (name, value) in configured {
        add_header(&mut headers, name, value.reveal())
            .map_err(|fault| ConfigError::new("", fault).inside(name).under("headers"))?;
    }
    let agent = concat!("amqp-source/", env!("CARGO_PKG_VERSION"));
    headers.entry(header::USER_AGENT).or_insert(HeaderValue::from_static(agent));
    Ok(headers)
}

pub(crate) fn add_header(
    headers: &mut HeaderMap,
    name: &str,
    value: &str,
) -> Result<(), &'static str> {
    let name = HeaderName::try_from(name).or(Err("not a header's name; write `Name: value`"))?;
    // A token that was read from a file often ends in a newline.
    let mut value = HeaderValue::from_str(value.trim())
        .or(Err("the value has a line break or another character that is not printable ASCII"))?;
    value.set_sensitive(true);
    if OWN_HEADERS.contains(&name) {
        return Err("amqp-source decides this header itself; remove it");
    }
    match headers.try_insert(name, value) {
        Ok(None) => Ok(()),
        Ok(Some(_)) => Err("another key or the URL's login sets this header too; remove one"),
        Err(_) => Err("there are too many headers; remove some"),
    }
}
