//! What the sinks that send over HTTP share: endpoints, requests, and what a status means.

mod body;
mod endpoint;
mod reply;
#[cfg(any(feature = "elasticsearch", feature = "http", feature = "prometheus"))]
pub(super) mod store;

use std::{num::NonZero, time::Duration};

pub(super) use body::{Encoders, MAX_REQUEST_BYTES, compress};
pub(super) use endpoint::Endpoint;
pub(super) use reply::{Fault, MAX_RESPONSE_BYTES, Reply, exchange};

use crate::config::ConfigError;

pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

const DEFAULT_IN_FLIGHT: usize = 8;

/// Each request in flight holds up to 4 MiB and, over HTTP, a connection.
const MAX_IN_FLIGHT: usize = 256;

/// Checks the number of requests in flight, which is the value of `key`.
pub(super) fn in_flight(key: &str, count: Option<usize>) -> Result<NonZero<usize>, ConfigError> {
    let count = NonZero::new(count.unwrap_or(DEFAULT_IN_FLIGHT))
        .filter(|count| count.get() <= MAX_IN_FLIGHT);
    count.ok_or_else(|| ConfigError::new(key, format_args!("expected 1 to {MAX_IN_FLIGHT}")))
}

/// Why a sink that takes only metrics refuses `event`, if it is a field of text from Telegraf.
#[cfg(any(feature = "otlp", feature = "prometheus"))]
pub(super) fn text_reading(event: &crate::event::Event) -> Option<String> {
    use crate::event::{MetricValue, Value};
    let metric =
        event.as_metric().filter(|it| matches!(it.value, MetricValue::Gauge(Value::Text(_))))?;
    let remedy = "to leave such fields out, set `decoding.influxdb.string_fields: drop`";
    Some(format!("the field `{:.200}` holds text and not a number; {remedy}", metric.name.as_str()))
}
