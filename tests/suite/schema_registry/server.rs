//! A schema registry on a loopback port.

use std::{
    convert::Infallible,
    sync::{Arc, Mutex},
};

use bytes::Bytes;
use http_body_util::Full;
use hyper::{HeaderMap, Request, Response, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use serde_json::Value;
use tokio::{net::TcpListener, task::JoinHandle};
use tokio_rustls::TlsAcceptor;
use tokio_util::either::Either;

use crate::support::{block_on, runtime, tls_file};

pub struct Server {
    pub url: String,
    requests: Arc<Mutex<Vec<(String, HeaderMap)>>>,
    task: JoinHandle<()>,
}

impl Server {
    /// `answer` gives the status and the body for a path with its query.
    pub fn start(answer: impl Fn(&str) -> (u16, Value) + Send + Sync + 'static) -> Self {
        Self::listen(answer, None)
    }

    /// Serves `https`, with the test broker's certificate for `broker.test`.
    pub fn with_tls(answer: impl Fn(&str) -> (u16, Value) + Send + Sync + 'static) -> Self {
        let chain = vec![CertificateDer::from_pem_file(tls_file("server.pem")).unwrap()];
        let key = PrivateKeyDer::from_pem_file(tls_file("server.key")).unwrap();
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let config = rustls::ServerConfig::builder_with_provider(provider);
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        Self::listen(answer, Some(Arc::new(config.with_single_cert(chain, key).unwrap()).into()))
    }

    fn listen(
        answer: impl Fn(&str) -> (u16, Value) + Send + Sync + 'static,
        tls: Option<TlsAcceptor>,
    ) -> Self {
        let listener = block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}", listener.local_addr().unwrap());
        let requests = Arc::new(Mutex::new(Vec::new()));
        let (seen, answer) = (requests.clone(), Arc::new(answer));
        let service = service_fn(move |request: Request<_>| {
            let path = request.uri().to_string();
            let (status, body) = answer(&path);
            seen.lock().unwrap().push((path, request.headers().clone()));
            let body = Full::new(Bytes::from(body.to_string()));
            async move { Ok::<_, Infallible>(Response::builder().status(status).body(body).unwrap()) }
        });
        let task = runtime().spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let socket = TokioIo::new(match &tls {
                    Some(tls) => match tls.accept(socket).await {
                        Ok(socket) => Either::Left(socket),
                        Err(_) => continue,
                    },
                    None => Either::Right(socket),
                });
                tokio::spawn(http1::Builder::new().serve_connection(socket, service.clone()));
            }
        });
        Self { url, requests, task }
    }

    pub fn paths(&self) -> Vec<String> {
        self.requests.lock().unwrap().iter().map(|(path, _)| path.clone()).collect()
    }

    pub fn first_headers(&self) -> HeaderMap {
        self.requests.lock().unwrap()[0].1.clone()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}
