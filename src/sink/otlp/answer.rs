//! What a response means for the events in its request.
//!
//! Only an answer that may blame the events refuses them. Any other failure would hit every message
//! in the queue alike, so it pauses the pipeline, even where OTLP would have the request dropped.

use std::time::Duration;

use amqp_source_codecs::event::Signal;
use hyper::header::{CONTENT_TYPE, HeaderName, RETRY_AFTER};
use jiff::{Timestamp, fmt::rfc2822::DateTimeParser};
use serde_json::Value;

use super::{
    client::Reply,
    endpoint::{Endpoint, PROTOBUF},
    response::{PartialSuccess, status_message},
};

const HTML: &str = "text/html";

pub(super) enum Answer {
    Accepted(Option<PartialSuccess>),
    Refused(String),
    /// Refused in words that any web server might use, so the request may never have reached OTLP.
    Doubtful(String),
    Retry {
        reason: String,
        delay: Duration,
    },
}

impl Answer {
    pub(super) fn read(reply: &Reply, events: usize, endpoint: &Endpoint, signal: Signal) -> Self {
        let answered = format!("{} answered {}", endpoint.name(signal), reply.status());
        let retry = |reason| Self::Retry { reason, delay: retry_after(reply).unwrap_or_default() };
        if reply.status().is_success() {
            let Some(PartialSuccess { rejected, message }) = export_response(reply, signal) else {
                return retry(format!("{answered}, but not in OTLP; check `endpoint`"));
            };
            return match endpoint.quote(&message) {
                message if rejected >= events as u64 => {
                    Self::Refused(format!("{answered}, but rejected every event: {message}"))
                }
                message if rejected == 0 && message.is_empty() => Self::Accepted(None),
                message => Self::Accepted(Some(PartialSuccess { rejected, message })),
            };
        }
        let message = error_message(reply).map(|text| endpoint.quote(&text)).unwrap_or_default();
        let answered = if message.is_empty() { answered } else { format!("{answered}: {message}") };
        // A TLS port answers plain HTTP with a 400 that says so, and a proxy's own 400 is a page.
        let never_reached_otlp = media_type(reply) == HTML
            || endpoint.tls.is_none() && message.contains("HTTP request to an HTTPS");
        let remedy = match reply.status().as_u16() {
            400 if never_reached_otlp => "check `endpoint`, its scheme, and `headers`",
            // 500 is the Collector's answer when the next stage has refused the events for good.
            400 | 422 | 500 if has_status(reply) => return Self::Refused(answered),
            400 | 422 => return Self::Doubtful(answered),
            413 => return Self::Refused(answered),
            408 | 429 | 502..=504 => return retry(answered),
            401 | 403 | 407 => "check the token in `headers`, or the login in `endpoint`",
            404 | 405 => "check `endpoint`, and that the receiver takes this signal",
            415 => "check `compression`, and that the receiver takes OTLP in Protocol Buffers",
            300..400 => "redirects are not followed, so set `endpoint` to the final URL",
            _ => "check `endpoint`, `headers` and the receiver's log",
        };
        retry(format!("{answered}; {remedy}"))
    }
}

/// `None` if the body is no OTLP response. Full success has no count and no message.
fn export_response(reply: &Reply, signal: Signal) -> Option<PartialSuccess> {
    let body = reply.body().as_ref()?;
    match media_type(reply).as_str() {
        // Web frameworks label even an empty body as HTML.
        _ if body.is_empty() => Some(PartialSuccess::default()),
        "application/json" => json_response(&serde_json::from_slice(body).ok()?),
        PROTOBUF | "application/protobuf" | "application/octet-stream" | "" => {
            PartialSuccess::decode(signal, body).ok()
        }
        _ => None,
    }
}

/// Some receivers answer in JSON, whatever they were sent.
fn json_response(response: &Value) -> Option<PartialSuccess> {
    let mut partial = PartialSuccess::default();
    for (name, section) in response.as_object()? {
        if !matches!(name.as_str(), "partialSuccess" | "partial_success") {
            return None;
        }
        for (name, value) in section.as_object().into_iter().flatten() {
            if name.starts_with("rejected") {
                partial.rejected = value.as_u64().or_else(|| value.as_str()?.parse().ok())?;
            } else if name.starts_with("error") {
                partial.message = value.as_str().unwrap_or_default().into();
            }
        }
    }
    Some(partial)
}

/// Whether the body is the `Status` message with which OTLP explains a failure.
fn has_status(reply: &Reply) -> bool {
    reply.body().as_deref().and_then(status_message).is_some()
}

fn error_message(reply: &Reply) -> Option<String> {
    let body = reply.body().as_ref().filter(|_| media_type(reply) != HTML)?;
    status_message(body).or_else(|| str::from_utf8(body).ok().map(String::from))
}

fn retry_after(reply: &Reply) -> Option<Duration> {
    let text = header(reply, RETRY_AFTER)?;
    text.parse().map(Duration::from_secs).ok().or_else(|| {
        let time = DateTimeParser::new().relaxed_weekday(true).parse_timestamp(text).ok()?;
        Timestamp::now().duration_until(time).try_into().ok()
    })
}

fn media_type(reply: &Reply) -> String {
    let media_type = header(reply, CONTENT_TYPE).and_then(|value| value.split(';').next());
    media_type.unwrap_or_default().trim().to_lowercase()
}

fn header(reply: &Reply, name: HeaderName) -> Option<&str> {
    reply.headers().get(name)?.to_str().ok()
}
