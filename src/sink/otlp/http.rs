//! OTLP over HTTP/1.1, through hyper's pooled client. It follows no redirect.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::{
    Request, Response,
    header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderName, HeaderValue, RETRY_AFTER},
};
use hyper_util::client::legacy;
use jiff::{Timestamp, fmt::rfc2822::DateTimeParser};

use super::{
    answer::Answer,
    endpoint::Endpoint,
    receiver::MAX_RESPONSE_BYTES,
    response::{PartialSuccess, status_message},
};
use crate::{
    BoxError,
    http::{Connector, UsedConnection},
    sink::{Compression, Failure},
};

pub(super) const TRY_GRPC: &str =
    "if this port is for gRPC, as 4317 usually is, set `protocol: grpc`";

type Reply = Response<Bytes>;

#[derive(Debug)]
pub(super) struct Client(legacy::Client<Connector, Full<Bytes>>);

impl Client {
    pub(super) fn new(pool: &legacy::Builder, connector: Connector) -> Self {
        Self(pool.build(connector))
    }

    /// `body` is already compressed. An error means that no whole response came.
    pub(super) async fn export(
        &self,
        endpoint: &Endpoint,
        body: Vec<u8>,
        compression: Compression,
        connection: &UsedConnection,
    ) -> Result<Answer, BoxError> {
        let mut request = Request::post(endpoint.uri().clone()).body(body.into())?;
        let headers = request.headers_mut();
        headers.clone_from(&endpoint.headers);
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/x-protobuf"));
        if compression == Compression::Gzip {
            headers.insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
        }
        *request.extensions_mut() = connection.extensions();
        let (head, body) = self.0.request(request).await?.into_parts();
        let body = match Limited::new(body, MAX_RESPONSE_BYTES).collect().await {
            Ok(body) => body.to_bytes(),
            // A success with an incomplete body is not trusted, since the rest may have reported
            // rejected events.
            Err(error) if head.status.is_success() && !error.is::<LengthLimitError>() => {
                return Err(error);
            }
            Err(_) => Bytes::new(),
        };
        Ok(read(&Response::from_parts(head, body), endpoint))
    }
}

fn read(reply: &Reply, endpoint: &Endpoint) -> Answer {
    let (key, answered) = (endpoint.key, format!("{} answered {}", endpoint.name, reply.status()));
    let wait = retry_after(reply);
    let failure = |reason| match wait {
        Some(_) => Failure::Unavailable(reason, wait),
        None => Failure::Retry(reason),
    };
    let failed = |reason| Answer::Failed(failure(reason));
    if media_type(reply).starts_with("application/grpc") {
        return failed(format!("{answered} in gRPC; set `protocol: grpc`"));
    }
    let is_page = is_html_page(reply);
    if reply.status().is_success() {
        return match is_page {
            true => failed(format!("{answered}, but with a web page; check `{key}`")),
            false => Answer::Accepted(PartialSuccess::read(reply.body())),
        };
    }
    let status = status_message(reply.body());
    let is_from_otlp = status.is_some();
    let text = || str::from_utf8(reply.body()).ok().filter(|_| !is_page).map(String::from);
    let message = endpoint.secrets.hide_in(&status.or_else(text).unwrap_or_default());
    let answered = if message.is_empty() { answered } else { format!("{answered}: {message}") };
    // A TLS port answers plain HTTP with a 400 that says so, and a proxy's own 400 is an HTML page.
    let never_reached_otlp =
        is_page || !endpoint.is_tls() && message.contains("HTTP request to an HTTPS");
    let remedy = match reply.status().as_u16() {
        400 | 422 if is_from_otlp && wait.is_none() => return Answer::Invalid(answered),
        400 if never_reached_otlp => format!("check `{key}`, its scheme, and `headers`"),
        400 | 422 if wait.is_none() => return Answer::Failed(Failure::Refuse(answered)),
        413 if wait.is_none() => return Answer::TooMuch(Failure::Refuse(answered)),
        404 | 405 | 501 => {
            let signal = endpoint.signal;
            return Answer::NotFound(format!(
                "{answered}; check `{key}`, and that the receiver takes {signal}"
            ));
        }
        429 => return Answer::TooMuch(Failure::Unavailable(answered, wait)),
        503 => return Answer::Failed(Failure::Unavailable(answered, wait)),
        408 | 413 | 504 => return Answer::TooMuch(failure(answered)),
        502 => return failed(answered),
        401 | 403 | 407 => format!("check the token in `headers`, or the login in `{key}`"),
        415 => {
            format!("check `compression`, and that the receiver takes Protocol Buffers; {TRY_GRPC}")
        }
        300..400 => format!("redirects are not followed, so set `{key}` to the final URL"),
        _ => format!("check `{key}`, `headers` and the receiver's log"),
    };
    failed(format!("{answered}; {remedy}"))
}

/// Web frameworks label even an empty body or a plain `OK` as HTML, so the label is not enough.
fn is_html_page(reply: &Reply) -> bool {
    let body = reply.body().strip_prefix("\u{feff}".as_bytes()).unwrap_or(reply.body());
    let starts_with = |start: &str| {
        let found = body.trim_ascii_start().get(..start.len());
        found.is_some_and(|found| found.eq_ignore_ascii_case(start.as_bytes()))
    };
    starts_with("<!doctype html")
        || starts_with("<html")
        || media_type(reply).contains("html") && body.contains(&b'<')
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
