//! One request over HTTP/1.1, and what its status says. No redirect is followed.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::{
    HeaderMap, Method, Request, StatusCode,
    header::{CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER},
    http::uri::Scheme,
};
use hyper_util::client::legacy;
use jiff::{Timestamp, fmt::rfc2822::DateTimeParser};

use super::Endpoint;
use crate::{
    BoxError,
    http::{Connector, UsedConnection},
    sink::{ExportRequest, Failure},
};

/// This holds an error for each item of a full request.
pub(crate) const MAX_RESPONSE_BYTES: usize = 16 << 20;

pub(crate) struct Reply {
    pub status: StatusCode,
    headers: HeaderMap,
    /// It is empty if it was over the limit.
    pub body: Bytes,
}

/// Why a request stored nothing.
pub(crate) struct Fault {
    pub failure: Failure,
    /// Whether a smaller request might not have failed.
    is_too_much: bool,
}

/// An error means that no whole response came.
pub(crate) async fn exchange(
    client: &legacy::Client<Connector, Full<Bytes>>,
    method: Method,
    endpoint: &Endpoint,
    body: Vec<u8>,
    connection: &UsedConnection,
) -> Result<Reply, BoxError> {
    // hyper leaves out a length of 0, which some servers insist on.
    let no_length = (body.is_empty() && !method.is_safe()).then(|| (CONTENT_LENGTH, 0.into()));
    let mut request =
        Request::builder().method(method).uri(endpoint.uri.clone()).body(body.into())?;
    request.headers_mut().clone_from(&endpoint.headers);
    request.headers_mut().extend(no_length);
    *request.extensions_mut() = connection.extensions();
    let (head, body) = client.request(request).await?.into_parts();
    let body = match Limited::new(body, MAX_RESPONSE_BYTES).collect().await {
        Ok(body) => body.to_bytes(),
        // A success with an incomplete body is not trusted, since the rest may have reported
        // rejected events.
        Err(error) if head.status.is_success() && !error.is::<LengthLimitError>() => {
            return Err(error);
        }
        Err(_) => Bytes::new(),
    };
    Ok(Reply { status: head.status, headers: head.headers, body })
}

impl Reply {
    /// The start of a reason. `message` is what the body says, if it is not plain text.
    pub(crate) fn describe(&self, endpoint: &Endpoint, message: Option<&str>) -> String {
        let text = str::from_utf8(&self.body).ok().filter(|_| !self.is_html_page());
        let message = endpoint.secrets.hide_in(message.or(text).unwrap_or_default());
        let colon = if message.is_empty() { "" } else { ": " };
        format!("{} answered {}{colon}{message}", endpoint.name, self.status)
    }

    /// Events are refused only if the status is about them. Any other failure could affect every
    /// message, so it is tried again.
    pub(crate) fn check(&self, endpoint: &Endpoint, message: Option<&str>) -> Result<(), Fault> {
        if self.status.is_success() && !self.is_html_page() {
            return Ok(());
        }
        let (key, answered, wait) =
            (endpoint.key, self.describe(endpoint, message), self.retry_after());
        let failure = |reason| {
            if wait.is_some() { Failure::Unavailable(reason, wait) } else { Failure::Retry(reason) }
        };
        // A TLS port answers plain HTTP with a 400 that says so, and a proxy's own 400 is an HTML page.
        let is_plain = endpoint.uri.scheme() == Some(&Scheme::HTTP);
        let never_arrived =
            self.is_html_page() || is_plain && answered.contains("HTTP request to an HTTPS");
        let remedy = match self.status.as_u16() {
            200..300 => format!(", but with a web page; check `{key}`"),
            400 if never_arrived => format!("; check `{key}`, its scheme, and the headers"),
            400 | 422 if wait.is_none() => return Err(Failure::Refuse(answered).into()),
            413 if wait.is_none() => return Err(Fault::too_much(Failure::Refuse(answered))),
            429 => return Err(Fault::too_much(Failure::Unavailable(answered, wait))),
            503 => return Err(Failure::Unavailable(answered, wait).into()),
            408 | 413 | 504 => return Err(Fault::too_much(failure(answered))),
            502 => String::new(),
            401 | 403 | 407 => "; check the login or the token".into(),
            300..400 => format!("; redirects are not followed, so set `{key}` to the final URL"),
            _ => format!("; check `{key}`, the headers and the receiver's log"),
        };
        Err(failure(answered + &remedy).into())
    }

    pub(crate) fn media_type(&self) -> String {
        let content_type = self.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
        amqp_source_framing::media_type(content_type.unwrap_or_default()).to_lowercase()
    }

    /// Web frameworks label even an empty body or a plain `OK` as HTML, so the label is not enough.
    fn is_html_page(&self) -> bool {
        let body = self.body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.body);
        let starts_with = |start: &str| {
            let found = body.trim_ascii_start().get(..start.len());
            found.is_some_and(|found| found.eq_ignore_ascii_case(start.as_bytes()))
        };
        starts_with("<!doctype html")
            || starts_with("<html")
            || self.media_type().contains("html") && body.contains(&b'<')
    }

    fn retry_after(&self) -> Option<Duration> {
        let text = self.headers.get(RETRY_AFTER)?.to_str().ok()?;
        text.parse().map(Duration::from_secs).ok().or_else(|| {
            let time = DateTimeParser::new().relaxed_weekday(true).parse_timestamp(text).ok()?;
            Timestamp::now().duration_until(time).try_into().ok()
        })
    }
}

impl Fault {
    pub(crate) fn too_much(failure: Failure) -> Self {
        Self { failure, is_too_much: true }
    }

    /// The result for `request`, which learns whether it was too much.
    pub(crate) fn of(self, request: &mut ExportRequest) -> Failure {
        if self.is_too_much {
            request.note_too_much();
        }
        self.failure
    }
}

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Self {
        Self { failure, is_too_much: false }
    }
}
