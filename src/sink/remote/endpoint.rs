//! A URL and its headers, checked at the start. Nothing here prints a secret.

use std::{error::Error, fmt, time::Duration};

use hyper::{
    HeaderMap, Uri,
    header::{CONTENT_ENCODING, HeaderValue},
};
use hyper_util::client::legacy;
use tokio::time::timeout;
use url::Url;

use super::Fault;
use crate::{
    BoxError,
    config::ConfigError,
    http::{Secrets, causes, never_connected, printable, uri},
    sink::{Compression, Failure},
};

pub(crate) struct Endpoint {
    /// The key that gave the URL.
    pub key: &'static str,
    /// The URL without its secrets, for the log.
    pub name: String,
    /// The URL without its login. Its path and query may hold a token.
    pub uri: Uri,
    pub headers: HeaderMap,
    pub secrets: Secrets,
}

impl Endpoint {
    /// `compression` is that of the bodies that it is sent.
    pub(crate) fn new(
        key: &'static str,
        url: &Url,
        mut headers: HeaderMap,
        compression: Compression,
    ) -> Result<Self, ConfigError> {
        if compression == Compression::Gzip {
            headers.insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
        }
        let uri = uri(url).map_err(|error| ConfigError::new(key, error))?;
        Ok(Self { key, name: printable(url), secrets: Secrets::of(url, &headers), uri, headers })
    }

    /// Adds parameters that are no secrets.
    #[cfg(feature = "elasticsearch")]
    pub(crate) fn extend_query<'a>(
        &mut self,
        pairs: impl Iterator<Item = (&'a str, &'a str)>,
    ) -> Result<(), ConfigError> {
        let mut url =
            Url::parse(&self.uri.to_string()).map_err(|error| ConfigError::new(self.key, error))?;
        url.query_pairs_mut().extend_pairs(pairs);
        self.uri = uri(&url).map_err(|error| ConfigError::new(self.key, error))?;
        Ok(())
    }

    /// Waits for the answer of an `exchange`. `advice` may add to the reason of an error.
    pub(crate) async fn await_answer<T>(
        &self,
        limit: Duration,
        exchange: impl Future<Output = Result<T, BoxError>>,
        advice: impl FnOnce(&BoxError) -> String,
    ) -> Result<T, Fault> {
        let cannot_send = |cause| format!("cannot send to {}: {cause}", self.name);
        let error = match timeout(limit, exchange).await {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(error)) => error,
            Err(_) => {
                return Err(Fault::too_much(Failure::Retry(cannot_send(format!(
                    "no answer in {limit:?}"
                )))));
            }
        };
        let named = causes(&error).filter(|cause| !is_wrapper(*cause)).map(ToString::to_string);
        let reason =
            cannot_send(self.secrets.hide_in(&Vec::from_iter(named).join(": ")) + &advice(&error));
        Err(if never_connected(&error) {
            Failure::Unavailable(reason, None)
        } else {
            Failure::Retry(reason)
        }
        .into())
    }
}

/// The errors of the pool and of tonic only wrap their causes.
fn is_wrapper(error: &(dyn Error + 'static)) -> bool {
    #[cfg(feature = "otlp")]
    if error.is::<tonic::Status>() {
        return error.source().is_some();
    }
    error.is::<legacy::Error>() && error.source().is_some()
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
