//! OTLP over gRPC, through tonic.
//!
//! tonic's generated clients encode each request, but ours are already encoded. So this makes the
//! same call with a codec that passes the bytes through.

use std::{error::Error, time::Duration};

use amqp_source_codecs::event::Signal;
use bytes::{Buf, BufMut, Bytes};
use hyper::http::uri::PathAndQuery;
use hyper_util::{client::legacy, rt::TokioTimer};
use tonic::{
    Code, Request, Status,
    client::Grpc,
    codec::{Codec, CompressionEncoding, DecodeBuf, Decoder, EncodeBuf, Encoder},
    metadata::MetadataMap,
};
use tonic_types::StatusExt;

use super::{answer::Answer, response::PartialSuccess};
use crate::{
    BoxError,
    http::{Connector, UsedConnection},
    sink::{
        Compression, Failure,
        remote::{Endpoint, Fault, MAX_RESPONSE_BYTES, REQUEST_TIMEOUT},
    },
};

pub(super) const TRY_HTTP: &str =
    "if this port is for HTTP, as 4318 usually is, set `protocol: http`";

/// All requests share one connection, so a dead one must be noticed. A ping is sent only while a
/// request has waited this long, since servers close a connection that pings when it is idle.
const PING_AFTER: Duration = Duration::from_secs(20);

/// Each gRPC library says "too large" in its own way, but with one of these. The code is not enough,
/// since some receivers also give it for a rate limit.
const WORDS_OF_SIZE: [&str; 2] = ["large", "size"];

#[derive(Debug)]
pub(super) struct Client(legacy::Client<Connector, tonic::body::Body>);

impl Client {
    pub(super) fn new(pool: &mut legacy::Builder, connector: Connector) -> Self {
        pool.http2_only(true).timer(TokioTimer::new()).http2_keep_alive_interval(PING_AFTER);
        Self(pool.build(connector))
    }

    /// An error means that no answer came in gRPC.
    pub(super) async fn export(
        &self,
        endpoint: &Endpoint,
        signal: Signal,
        body: Vec<u8>,
        compression: Compression,
        connection: &UsedConnection,
    ) -> Result<Answer, BoxError> {
        let mut grpc = Grpc::with_origin(self.0.clone(), endpoint.uri.clone())
            .accept_compressed(CompressionEncoding::Gzip)
            .max_decoding_message_size(MAX_RESPONSE_BYTES);
        if compression == Compression::Gzip {
            grpc = grpc.send_compressed(CompressionEncoding::Gzip);
        }
        let mut request = Request::new(body);
        *request.metadata_mut() = MetadataMap::from_headers(endpoint.headers.clone());
        *request.extensions_mut() = connection.extensions();
        request.set_timeout(REQUEST_TIMEOUT);
        grpc.ready().await?;
        match grpc.unary(request, PathAndQuery::from_static(method(signal)), Encoded).await {
            Ok(response) => Ok(Answer::Accepted(PartialSuccess::read(response.get_ref()))),
            Err(status) if status.source().is_some() => Err(status.into()),
            Err(status) => Ok(read(&status, endpoint, signal)),
        }
    }
}

fn method(signal: Signal) -> &'static str {
    match signal {
        Signal::Logs => "/opentelemetry.proto.collector.logs.v1.LogsService/Export",
        Signal::Metrics => "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export",
        _ => "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
    }
}

fn read(status: &Status, endpoint: &Endpoint, signal: Signal) -> Answer {
    let (key, message) = (endpoint.key, endpoint.secrets.hide_in(status.message()));
    let answered = format!("{} answered {:?}", endpoint.name, status.code());
    let answered = if message.is_empty() { answered } else { format!("{answered}: {message}") };
    let wait = status.get_details_retry_info().map(|info| info.retry_delay.unwrap_or_default());
    let failure = |reason| match wait {
        Some(_) => Failure::Unavailable(reason, wait),
        None => Failure::Retry(reason),
    };
    let failed = |reason| Answer::Failed(Fault::from(failure(reason)));
    let is_about_size = WORDS_OF_SIZE.iter().any(|word| status.message().contains(word));
    let content_type = status.metadata().get("content-type").map(|value| value.as_bytes());
    if content_type.is_some_and(|value| !value.starts_with(b"application/grpc")) {
        return failed(format!("{answered}; the answer is not gRPC, so {TRY_HTTP}"));
    }
    let remedy = match status.code() {
        Code::InvalidArgument if wait.is_none() => return Answer::Invalid(answered),
        Code::ResourceExhausted | Code::OutOfRange if is_about_size && wait.is_none() => {
            return Answer::Failed(Fault::too_much(Failure::Refuse(answered)));
        }
        Code::Unimplemented => {
            return Answer::NotFound(format!(
                "{answered}; check `{key}` and `compression`, and that the receiver takes {signal}"
            ));
        }
        Code::Unavailable => return Answer::Failed(Failure::Unavailable(answered, wait).into()),
        Code::ResourceExhausted | Code::OutOfRange | Code::DeadlineExceeded | Code::Cancelled => {
            return Answer::Failed(Fault::too_much(failure(answered)));
        }
        Code::Aborted | Code::DataLoss => return failed(answered),
        Code::Unauthenticated | Code::PermissionDenied => {
            format!("check the token in `headers`, or the login in `{key}`")
        }
        _ => format!("check `{key}`, `headers` and the receiver's log"),
    };
    failed(format!("{answered}; {remedy}"))
}

/// The codec for messages that are bytes on both sides.
struct Encoded;

impl Codec for Encoded {
    type Encode = Vec<u8>;
    type Decode = Bytes;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Encoded {
    type Item = Vec<u8>;
    type Error = Status;

    fn encode(&mut self, message: Vec<u8>, out: &mut EncodeBuf<'_>) -> Result<(), Status> {
        out.put_slice(&message);
        Ok(())
    }
}

impl Decoder for Encoded {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, message: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(message.copy_to_bytes(message.remaining())))
    }
}
