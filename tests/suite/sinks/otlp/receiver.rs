//! An OTLP receiver on a loopback port, which decodes with the official definitions.

use std::{
    convert::Infallible,
    io::Read,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use bytes::Bytes;
use http_body_util::{BodyExt, Full, combinators::BoxBody};
use hyper::{
    HeaderMap, Response,
    body::Incoming,
    server::conn::{http1, http2},
    service::service_fn,
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use opentelemetry_proto::tonic::{
    collector::logs::v1::{
        ExportLogsPartialSuccess, ExportLogsServiceRequest, ExportLogsServiceResponse,
    },
    common::v1::any_value::Value,
};
use prost::Message;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use tokio::{io::AsyncRead, io::AsyncWrite, net::TcpListener, task::JoinHandle};
use tokio_rustls::TlsAcceptor;
use tonic::Code;

use crate::support::{block_on, runtime, tls_file, wait_for};

pub type Answer = Response<Bytes>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Transport {
    Http,
    Grpc,
}

impl Transport {
    pub fn name(self) -> &'static str {
        match self {
            Self::Http => "http",
            Self::Grpc => "grpc",
        }
    }

    /// Fails with whichever of the two is this transport's, and a `Status` that has `message`.
    pub fn fail(self, status: u16, code: Code, message: &str) -> Option<Answer> {
        let body =
            tonic_types::Status { code: code.into(), message: message.into(), details: Vec::new() };
        match self {
            Self::Http => answer(status, &[], body.encode_to_vec()),
            Self::Grpc => grpc_error(code, message, b""),
        }
    }
}

/// Gets each request with its number, from 0. `None` closes the connection with no answer.
type Script = Arc<dyn Fn(usize, &Request) -> Option<Answer> + Send + Sync>;
type Requests = Arc<Mutex<Vec<Request>>>;

#[derive(Clone, Debug)]
pub struct Request {
    pub target: String,
    pub headers: HeaderMap,
    /// Inflated.
    pub body: Bytes,
    pub connection: usize,
    pub time: Instant,
    pub is_taken: bool,
    /// When the answer is due.
    pub answered: Instant,
}

impl Request {
    pub fn decode<T: Message + Default>(&self) -> T {
        T::decode(self.body.clone()).unwrap()
    }

    /// The text of each log record.
    pub fn logs(&self) -> Vec<String> {
        let resources = self.decode::<ExportLogsServiceRequest>().resource_logs.into_iter();
        let records = resources.flat_map(|of| of.scope_logs).flat_map(|of| of.log_records);
        let text =
            |body| if let Value::StringValue(text) = body { text } else { panic!("{body:?}") };
        records.map(|record| text(record.body.unwrap().value.unwrap())).collect()
    }
}

pub fn answer(status: u16, headers: &[(&str, &str)], body: impl Into<Bytes>) -> Option<Answer> {
    let head = Response::builder().status(status);
    let head = headers.iter().fold(head, |head, (name, value)| head.header(*name, *value));
    Some(head.body(body.into()).unwrap())
}

pub fn grpc_error(code: Code, message: &str, details: &[u8]) -> Option<Answer> {
    let (code, details) = (i32::from(code).to_string(), BASE64_STANDARD_NO_PAD.encode(details));
    let headers =
        [("grpc-status", &*code), ("grpc-message", message), ("grpc-status-details-bin", &details)];
    answer(200, &headers, "")
}

/// Holds the answer back, while other requests come in.
pub fn after(delay: Duration, mut answer: Option<Answer>) -> Option<Answer> {
    answer.as_mut()?.extensions_mut().insert(delay);
    answer
}

pub fn accept() -> Option<Answer> {
    answer(200, &[("content-type", "application/x-protobuf")], "")
}

pub fn reject_some(count: usize, message: &str) -> Option<Answer> {
    let partial = ExportLogsPartialSuccess {
        rejected_log_records: count as i64,
        error_message: message.into(),
    };
    let body = ExportLogsServiceResponse { partial_success: Some(partial) }.encode_to_vec();
    answer(200, &[("content-type", "application/x-protobuf")], body)
}

pub struct Receiver {
    pub port: u16,
    pub transport: Transport,
    requests: Requests,
    task: JoinHandle<()>,
}

impl Receiver {
    pub fn start(
        script: impl Fn(usize, &Request) -> Option<Answer> + Send + Sync + 'static,
    ) -> Self {
        Self::over(Transport::Http, script)
    }

    pub fn over(
        transport: Transport,
        script: impl Fn(usize, &Request) -> Option<Answer> + Send + Sync + 'static,
    ) -> Self {
        Self::listen(transport, Arc::new(script), None)
    }

    /// Accepts everything over TLS, with the test broker's certificate for `broker.test`.
    pub fn with_tls(transport: Transport) -> Self {
        let chain = vec![CertificateDer::from_pem_file(tls_file("server.pem")).unwrap()];
        let key = PrivateKeyDer::from_pem_file(tls_file("server.key")).unwrap();
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let config = rustls::ServerConfig::builder_with_provider(provider);
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let mut config = config.with_single_cert(chain, key).unwrap();
        config.alpn_protocols =
            vec![if transport == Transport::Grpc { "h2" } else { "http/1.1" }.into()];
        Self::listen(transport, Arc::new(|_, _| accept()), Some(Arc::new(config).into()))
    }

    fn listen(transport: Transport, script: Script, tls: Option<TlsAcceptor>) -> Self {
        let listener = block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (port, requests) = (listener.local_addr().unwrap().port(), Requests::default());
        let seen = requests.clone();
        let task = runtime().spawn(async move {
            for connection in 0.. {
                let (socket, _) = listener.accept().await.unwrap();
                let (script, seen) = (script.clone(), seen.clone());
                if let Some(tls) = &tls {
                    let Ok(socket) = tls.accept(socket).await else { continue };
                    tokio::spawn(serve(socket, transport, connection, script, seen));
                } else {
                    tokio::spawn(serve(socket, transport, connection, script, seen));
                }
            }
        });
        Self { port, transport, requests, task }
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    #[track_caller]
    pub fn wait_for_requests(&self, count: usize) -> Vec<Request> {
        wait_for(&format!("{count} requests"), || self.requests().len() >= count);
        self.requests()
    }

    /// The log records of the requests that were taken.
    pub fn logs(&self) -> Vec<String> {
        self.requests().iter().filter(|request| request.is_taken).flat_map(Request::logs).collect()
    }

    #[track_caller]
    pub fn wait_for_logs(&self, count: usize) -> Vec<String> {
        wait_for(&format!("{count} log records"), || self.logs().len() >= count);
        self.logs()
    }

    /// The most requests that waited for their answers at one time.
    pub fn most_in_flight(&self) -> usize {
        let requests = self.requests();
        let at = |time| requests.iter().filter(|it| (it.time..it.answered).contains(&time)).count();
        requests.iter().map(|request| at(request.time)).max().unwrap_or_default()
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn serve(
    socket: impl AsyncRead + AsyncWrite + Unpin,
    transport: Transport,
    connection: usize,
    script: Script,
    seen: Requests,
) {
    let service = service_fn(|request| {
        let (script, seen) = (script.clone(), seen.clone());
        async move {
            let request = read(request, transport, connection).await.ok_or("the body was cut")?;
            let (answer, answered) = record(request, &script, &seen);
            tokio::time::sleep_until(answered.into()).await;
            answer.map(|answer| write(answer, transport)).ok_or("no answer")
        }
    });
    let socket = TokioIo::new(socket);
    let _ = match transport {
        Transport::Http => http1::Builder::new().serve_connection(socket, service).await,
        Transport::Grpc => {
            http2::Builder::new(TokioExecutor::new()).serve_connection(socket, service).await
        }
    };
}

fn record(request: Request, script: &Script, seen: &Requests) -> (Option<Answer>, Instant) {
    let mut seen = seen.lock().unwrap();
    let answer = script(seen.len(), &request);
    let delay = answer.as_ref().and_then(|answer| answer.extensions().get::<Duration>());
    let answered = request.time + delay.copied().unwrap_or_default();
    let is_taken = answer.as_ref().is_some_and(|answer| {
        answer.status().is_success() && !answer.headers().contains_key("grpc-status")
    });
    seen.push(Request { is_taken, answered, ..request });
    (answer, answered)
}

async fn read(
    request: hyper::Request<Incoming>,
    transport: Transport,
    connection: usize,
) -> Option<Request> {
    let (head, body) = request.into_parts();
    assert_eq!(head.method, "POST");
    let mut body = body.collect().await.ok()?.to_bytes();
    let is_gzip = if transport == Transport::Grpc {
        assert_eq!(head.headers["content-type"], "application/grpc");
        let prefix = body.split_to(5);
        assert_eq!(prefix[1..], (body.len() as u32).to_be_bytes());
        prefix[0] == 1 && head.headers["grpc-encoding"] == "gzip"
    } else {
        assert_eq!(head.headers["content-type"], "application/x-protobuf");
        head.headers.get("content-encoding").is_some_and(|encoding| encoding == "gzip")
    };
    if is_gzip {
        let mut inflated = Vec::new();
        flate2::read::GzDecoder::new(&body[..]).read_to_end(&mut inflated).unwrap();
        body = inflated.into();
    }
    let (target, time) = (head.uri.path_and_query()?.to_string(), Instant::now());
    Some(Request {
        target,
        headers: head.headers,
        body,
        connection,
        time,
        is_taken: false,
        answered: time,
    })
}

fn write(answer: Answer, transport: Transport) -> Response<BoxBody<Bytes, Infallible>> {
    let (mut head, mut body) = answer.into_parts();
    let mut trailers = None;
    if transport == Transport::Grpc {
        head.headers.insert("content-type", "application/grpc".parse().unwrap());
        if !head.headers.contains_key("grpc-status") {
            body = [&[0], &(body.len() as u32).to_be_bytes()[..], &body].concat().into();
            trailers = Some(HeaderMap::from_iter([("grpc-status".parse().unwrap(), 0.into())]));
        }
    }
    let body = match trailers {
        Some(trailers) => Full::new(body).with_trailers(async { Some(Ok(trailers)) }).boxed(),
        None => Full::new(body).boxed(),
    };
    Response::from_parts(head, body)
}
