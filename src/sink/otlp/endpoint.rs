//! The URL and headers for one signal's requests, checked at the start. Nothing here prints a
//! secret.

use std::fmt;

use amqp_source_codecs::event::Signal;
use hyper::{HeaderMap, Uri, http::uri::Scheme};
use url::Url;

use crate::{
    config::ConfigError,
    http::{Secrets, headers, parse_url, printable, uri},
    sink::{OtlpOptions, OtlpProtocol},
};

/// The key of the URL for the signals that have none of their own.
const SHARED_KEY: &str = "endpoint";

pub(super) struct Endpoint {
    pub signal: Signal,
    pub grpc_method: &'static str,
    /// The key that gave the URL.
    pub key: &'static str,
    /// The URL without its secrets, for the log.
    pub name: String,
    pub headers: HeaderMap,
    pub secrets: Secrets,
    uri: Uri,
}

impl Endpoint {
    /// `None` if no key gives a URL for this signal.
    pub(super) fn new(signal: Signal, options: &OtlpOptions) -> Result<Option<Self>, ConfigError> {
        let (own, grpc_method) = match signal {
            Signal::Logs => (
                ("logs_endpoint", &options.logs_endpoint),
                "/opentelemetry.proto.collector.logs.v1.LogsService/Export",
            ),
            Signal::Metrics => (
                ("metrics_endpoint", &options.metrics_endpoint),
                "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export",
            ),
            Signal::Traces => (
                ("traces_endpoint", &options.traces_endpoint),
                "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
            ),
            _ => return Ok(None),
        };
        let (key, Some(text)) =
            (if own.1.is_some() { own } else { (SHARED_KEY, &options.endpoint) })
        else {
            return Ok(None);
        };
        let url = request_url(text.reveal(), signal, key, options.protocol)
            .map_err(|fault| ConfigError::new(key, fault))?;
        let uri = uri(&url).map_err(|error| ConfigError::new(key, error))?;
        let headers = headers(&options.headers, &url, key)?;
        let (name, secrets) = (printable(&url), Secrets::of(&url, &headers));
        Ok(Some(Self { signal, grpc_method, key, name, headers, secrets, uri }))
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
) -> Result<Url, String> {
    let mut url = parse_url(text, "http://localhost:4318")?;
    let base = url.path().trim_end_matches('/').to_owned();
    match protocol {
        OtlpProtocol::Grpc if !base.is_empty() || url.query().is_some() => {
            return Err(
                "gRPC takes only a host and a port; remove the rest, or set `protocol: http`"
                    .into(),
            );
        }
        OtlpProtocol::Http if key == SHARED_KEY => {
            if Signal::ALL.iter().any(|signal| base.ends_with(&format!("/v1/{signal}"))) {
                return Err(
                    "the sink adds each signal's path itself; remove `/v1/` and what follows it, \
                     or use a key such as `logs_endpoint`"
                        .into(),
                );
            }
            url.set_path(&format!("{base}/v1/{signal}"));
        }
        _ => {}
    }
    Ok(url)
}
