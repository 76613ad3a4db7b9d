//! Where one signal's requests go.

use amqp_source_codecs::event::Signal;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use url::Url;

use crate::{
    config::ConfigError,
    http::{headers, parse_url},
    sink::{Compression, OtlpOptions, OtlpProtocol, remote::Endpoint},
};

/// The key of the URL for the signals that have none of their own.
pub(super) const SHARED_KEY: &str = "endpoint";

/// `None` if no key gives a URL for this signal. `compression` is that of the bodies.
pub(super) fn endpoint(
    signal: Signal,
    options: &OtlpOptions,
    compression: Compression,
) -> Result<Option<Endpoint>, ConfigError> {
    let own = match signal {
        Signal::Logs => ("logs_endpoint", &options.logs_endpoint),
        Signal::Metrics => ("metrics_endpoint", &options.metrics_endpoint),
        Signal::Traces => ("traces_endpoint", &options.traces_endpoint),
        _ => return Ok(None),
    };
    let (key, Some(text)) = (if own.1.is_some() { own } else { (SHARED_KEY, &options.endpoint) })
    else {
        return Ok(None);
    };
    let url = request_url(text.reveal(), signal, key, options.protocol)
        .map_err(|fault| ConfigError::new(key, fault))?;
    let mut headers = headers(&options.headers, &url, key)?;
    if options.protocol == OtlpProtocol::Http {
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/x-protobuf"));
    }
    Endpoint::new(key, &url, headers, compression).map(Some)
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
