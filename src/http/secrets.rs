//! Keeps the secrets of an endpoint out of the log.

use std::cmp::Reverse;

use base64::{Engine, prelude::BASE64_STANDARD};
use hyper::{HeaderMap, header};
use percent_encoding::percent_decode_str;
use url::Url;

use crate::{config::Secret, escape::escape_controls};

const HIDDEN: &str = "***";

/// Some servers take a token as a part of the path, so only these usual parts are shown.
const PLAIN_SEGMENTS: &[&str] = &[
    "",
    "_bulk",
    "api",
    "apis",
    "ccompat",
    "ingest",
    "insert",
    "logs",
    "metrics",
    "opentelemetry",
    "otel",
    "otlp",
    "push",
    "registry",
    "trace",
    "traces",
    "v1",
    "v2",
    "v3",
    "v6",
    "v7",
    "write",
];

/// How much of a server's message is logged.
const MAX_QUOTED_CHARS: usize = 500;

/// A shorter value, such as a tenant's number, would be found all over a message.
const MIN_SECRET_BYTES: usize = 4;

/// The forms in which a server may echo our secrets. The longest come first, since hiding a shorter
/// one could leave parts of a longer one visible.
#[derive(Debug)]
pub(crate) struct Secrets(Vec<Secret>);

impl Secrets {
    pub(crate) fn of(url: &Url, headers: &HeaderMap) -> Self {
        let mut secrets = Vec::new();
        for (name, value) in headers.iter().filter(|(_, value)| value.is_sensitive()) {
            let value = String::from_utf8_lossy(value.as_bytes());
            // A scheme, such as `Bearer`, is no secret.
            let scheme = value.split_once(' ').filter(|_| name == header::AUTHORIZATION);
            let credentials = scheme.map_or(&*value, |(_, rest)| rest);
            let login =
                BASE64_STANDARD.decode(credentials).ok().and_then(|it| String::from_utf8(it).ok());
            secrets.extend(login.iter().filter_map(|login| Some(login.split_once(':')?.1.into())));
            let words = credentials.split([' ', ',', ';', '=', '"']);
            secrets.extend(words.chain([credentials]).map(String::from));
        }
        let query = url.query().unwrap_or_default().split('&');
        let values = query.map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value));
        let segments = url.path().split('/').filter(|segment| !PLAIN_SEGMENTS.contains(segment));
        for encoded in values.chain(segments).chain([url.username()]).chain(url.password()) {
            secrets
                .extend([encoded.into(), percent_decode_str(encoded).decode_utf8_lossy().into()]);
        }
        secrets.extend(url.query_pairs().map(|(_, value)| value.into()));
        secrets.retain(|text| text.len() >= MIN_SECRET_BYTES);
        secrets.sort_by_key(|text| Reverse(text.len()));
        Self(secrets.into_iter().map(Secret::from).collect())
    }

    /// Makes what a server said fit for a log: one short line, with none of our secrets.
    pub(crate) fn hide_in(&self, message: &str) -> String {
        let hide = |text: String, secret: &Secret| text.replace(secret.reveal(), HIDDEN);
        let message = self.0.iter().fold(message.trim().into(), hide);
        escape_controls(&message.chars().take(MAX_QUOTED_CHARS).collect::<String>(), &[])
    }
}

/// The URL without its login and query, and with only the usual parts of its path.
pub(crate) fn printable(url: &Url) -> String {
    let shown = |segment| if PLAIN_SEGMENTS.contains(&segment) { segment } else { HIDDEN };
    let path: Vec<_> = url.path().trim_end_matches('/').split('/').map(shown).collect();
    url.origin().ascii_serialization() + &path.join("/")
}
