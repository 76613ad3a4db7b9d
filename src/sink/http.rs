//! The `http` sink. Its URL and headers are fixed, so no event can change them.

use std::{path::Path, sync::Arc};

use amqp_source_codecs::{
    encoding::{Encoder, Encoding},
    event::Signal,
};
use async_trait::async_trait;
use hyper::Method;

use super::{
    Batch, Concurrent, ExportRequest, Exporter, Failure, HttpFramingMethod, HttpMethod,
    HttpOptions, SinkError,
    remote::{
        Endpoint, Fault, Reply,
        store::{Encoded, Settings, Store, url},
    },
};
use crate::config::ConfigError;

/// Sends events to any HTTP endpoint, and confirms those that it answers with a 2xx.
#[derive(Debug)]
pub struct Http {
    store: Store,
    method: Method,
    form: Arc<Form>,
    /// If a request is one event with nothing around it, there is no such thing as an empty one.
    has_empty_requests: bool,
}

/// How a body is written.
#[derive(Debug)]
struct Form {
    encoding: Encoding,
    prefix: String,
    suffix: String,
    /// What follows each event.
    separator: u8,
    ends_with_separator: bool,
}

impl Http {
    /// The sink. The paths of certificates start at `folder`.
    pub fn sink(options: HttpOptions, folder: &Path) -> Result<Concurrent<Self>, ConfigError> {
        use HttpFramingMethod::{Bytes, CharacterDelimited, NewlineDelimited};
        let (encoding, framing) =
            (options.encoding.codec, options.framing.map(|framing| framing.method));
        let (content_type, open, close, separator) = match (encoding, framing) {
            (Encoding::Text, Some(CharacterDelimited)) => {
                return Err(ConfigError::new(
                    "framing.method",
                    "text makes no JSON array; use `newline_delimited`",
                ));
            }
            (Encoding::Text, _) => ("text/plain", "", "", b'\n'),
            (_, Some(NewlineDelimited)) => ("application/x-ndjson", "", "", b'\n'),
            (_, Some(Bytes)) => ("application/json", "", "", b'\n'),
            _ => ("application/json", "[", "]", b','),
        };
        let settings = Settings {
            key: "uri",
            urls: vec![url("uri", options.uri.as_ref(), "http://localhost:8080/events")?],
            headers: vec![("content-type", content_type)],
            compression: options.compression,
            auth: options.auth.as_ref(),
            tls: options.tls.as_ref(),
            request: &options.request,
            batch: &options.batch,
        };
        let (mut store, is_single) = (Store::new(settings, folder)?, framing == Some(Bytes));
        if is_single {
            store.max_events = 1;
        }
        let form = Form {
            encoding,
            prefix: options.payload_prefix + open,
            suffix: [close, &options.payload_suffix].concat(),
            separator,
            ends_with_separator: separator == b'\n' && !is_single,
        };
        let method = match options.method {
            HttpMethod::Post => Method::POST,
            HttpMethod::Put => Method::PUT,
            HttpMethod::Patch => Method::PATCH,
        };
        let in_flight = store.in_flight;
        Ok(Concurrent::new(
            Self { store, method, form: form.into(), has_empty_requests: !is_single },
            in_flight,
        ))
    }

    fn empty_body(&self) -> Vec<u8> {
        self.store.short_body(self.form.encode(&[], 0).body)
    }

    async fn send(&self, body: Vec<u8>) -> Result<(), Fault> {
        self.store
            .send(self.method.clone(), body, |reply, endpoint| reply.check(endpoint, None))
            .await
    }
}

#[async_trait]
impl Exporter for Http {
    async fn export(&self, request: &mut ExportRequest) -> Result<(), Failure> {
        let form = self.form.clone();
        let Some(body) =
            self.store.encode(request, move |batches, max| form.encode(batches, max)).await?
        else {
            return Ok(());
        };
        self.send(body).await.map_err(|fault| match fault.of(request) {
            // Nothing can show that the endpoint does not refuse everything, except other events.
            Failure::Refuse(reason) if !self.has_empty_requests => Failure::Retry(reason),
            failure => failure,
        })
    }

    async fn export_empty(&self, _: Signal) -> Result<(), Failure> {
        if !self.has_empty_requests {
            return Ok(());
        }
        self.send(self.empty_body()).await.map_err(|fault| fault.failure)
    }

    fn max_events(&self) -> usize {
        self.store.max_events
    }

    /// An endpoint that objects only to the request's emptiness, or to `HEAD`, has still been reached.
    async fn check(&self) -> Result<Option<String>, SinkError> {
        let (method, body) = match self.has_empty_requests {
            true => (self.method.clone(), self.empty_body()),
            false => (Method::HEAD, Vec::new()),
        };
        let read = |reply: &Reply, endpoint: &Endpoint| {
            let is_reached = match reply.status.as_u16() {
                404 | 405 | 501 => !self.has_empty_requests,
                status => matches!(status, 400 | 422),
            };
            reply.check(endpoint, None).or_else(|fault| is_reached.then_some(()).ok_or(fault))?;
            Ok(format!("with no events, {}", reply.describe(endpoint, None)))
        };
        self.store
            .send(method, body, read)
            .await
            .map(Some)
            .map_err(|fault| fault.failure.into_error())
    }
}

impl Form {
    fn encode(&self, batches: &[Batch], max_bytes: usize) -> Encoded {
        let (mut encoder, mut body, mut taken) =
            (Encoder::new(self.encoding), Vec::from(&*self.prefix), 0);
        for event in batches.iter().flatten() {
            let start = body.len();
            encoder.encode(event, &mut body);
            if taken > 0 && body.len() + self.suffix.len() > max_bytes {
                body.truncate(start);
                break;
            }
            body.pop();
            body.push(self.separator);
            taken += 1;
        }
        if taken > 0 && !self.ends_with_separator {
            body.pop();
        }
        body.extend_from_slice(self.suffix.as_bytes());
        Encoded { body, taken, refused: Vec::new() }
    }
}
