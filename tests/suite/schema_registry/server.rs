//! A schema registry on a loopback port.

use std::{
    convert::Infallible,
    sync::{Arc, Mutex},
};

use bytes::Bytes;
use http_body_util::Full;
use hyper::{HeaderMap, Request, Response, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::{net::TcpListener, task::JoinHandle};

use crate::support::{block_on, runtime};

pub struct Server {
    pub url: String,
    requests: Arc<Mutex<Vec<(String, HeaderMap)>>>,
    task: JoinHandle<()>,
}

impl Server {
    /// `answer` gives the status and the body for a path with its query.
    pub fn start(answer: impl Fn(&str) -> (u16, Value) + Send + Sync + 'static) -> Self {
        let listener = block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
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
                let socket = TokioIo::new(socket);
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
