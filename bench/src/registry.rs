//! A schema registry that has the samples' Avro schema under every ID.

use std::convert::Infallible;

use anyhow::Result;
use hyper::{Response, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::{net::TcpListener, task::JoinSet};

use crate::samples::avro;

/// Confluent's prefix, with the ID 1.
pub const PREFIX: [u8; 5] = [0, 0, 0, 0, 1];

pub struct Registry {
    url: String,
    _listener: JoinSet<()>,
}

impl Registry {
    pub async fn start() -> Result<Self> {
        let socket = TcpListener::bind("127.0.0.1:0").await?;
        let (url, mut listener) = (format!("http://{}", socket.local_addr()?), JoinSet::new());
        let service = service_fn(|_| async {
            let body = json!({"schema": avro::schema().to_string()});
            Ok::<_, Infallible>(Response::new(body.to_string()))
        });
        listener.spawn(async move {
            while let Ok((connection, _)) = socket.accept().await {
                tokio::spawn(
                    http1::Builder::new().serve_connection(TokioIo::new(connection), service),
                );
            }
        });
        Ok(Self { url, _listener: listener })
    }

    /// The `decoding` section that asks it.
    pub fn decoding(&self) -> Value {
        json!({"codec": "avro", "schema_registry": {"url": self.url}})
    }
}
