//! Opens the connections of hyper's client, with our own TLS settings and through any proxy.

use std::{
    env,
    io::{self, IoSlice},
    path::Path,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use hyper::{
    Uri, Version,
    http::uri::Scheme,
    rt::{Read, ReadBufCursor, Write},
};
use hyper_util::{
    client::{
        legacy::connect::{Connected, Connection, HttpConnector, proxy::Tunnel},
        proxy::matcher::Matcher,
    },
    rt::TokioIo,
};
use tokio::time::timeout;
use tower_service::Service;

use crate::{
    BoxError,
    config::{ConfigError, TlsConfig},
    tls::TlsClient,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub(crate) struct Connector {
    tcp: HttpConnector,
    /// `None` if no endpoint is `https`.
    tls: Option<TlsClient>,
    proxies: Arc<Matcher>,
}

impl Connector {
    /// `endpoints` has each URL that will be asked, with the key that gave it.
    pub(crate) fn new(
        endpoints: &[(&str, &Uri)],
        tls: Option<&TlsConfig>,
        version: Version,
        folder: &Path,
    ) -> Result<Self, ConfigError> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        Ok(Self {
            tcp,
            tls: tls_client(endpoints, tls, version, folder)?,
            proxies: Arc::new(proxies(endpoints)?),
        })
    }

    async fn connect(mut self, uri: Uri) -> Result<Socket, BoxError> {
        let tcp = match self.proxies.intercept(&uri) {
            None => self.tcp.call(uri.clone()).await?,
            Some(proxy) => {
                let mut tunnel = Tunnel::new(proxy.uri().clone(), self.tcp);
                if let Some(login) = proxy.basic_auth() {
                    tunnel = tunnel.with_auth(login.clone());
                }
                tunnel.call(uri.clone()).await.map_err(|source| ProxyError {
                    proxy: proxy.uri().clone(),
                    source: source.into(),
                })?
            }
        };
        let Some(tls) = self.tls.filter(|_| uri.scheme() == Some(&Scheme::HTTPS)) else {
            return Ok(Socket(Box::new(tcp)));
        };
        let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
        Ok(Socket(Box::new(TokioIo::new(tls.connect(host, tcp.into_inner()).await?))))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("through the proxy {proxy}, which `HTTPS_PROXY` names")]
struct ProxyError {
    proxy: Uri,
    source: BoxError,
}

fn tls_client(
    endpoints: &[(&str, &Uri)],
    tls: Option<&TlsConfig>,
    version: Version,
    folder: &Path,
) -> Result<Option<TlsClient>, ConfigError> {
    if !endpoints.iter().any(|(_, uri)| uri.scheme() == Some(&Scheme::HTTPS)) {
        let remedy = "an `http://` URL is not encrypted; write `https://`, or remove `tls`";
        return tls.map_or(Ok(None), |_| Err(ConfigError::new("tls", remedy)));
    }
    let mut tls = tls.cloned().unwrap_or_default();
    match (version, tls.alpn_protocols.iter().any(|name| name == "h2")) {
        (Version::HTTP_11, true) => {
            let remedy =
                "these requests use HTTP/1.1; remove `h2`, which is only for `protocol: grpc`";
            return Err(ConfigError::new("tls.alpn_protocols", remedy));
        }
        (Version::HTTP_2, false) => tls.alpn_protocols.push("h2".into()),
        _ => {}
    }
    TlsClient::new(&tls, folder).map(Some)
}

/// The proxy for `https` endpoints. An `http` endpoint is nearly always close by, and gets none.
fn proxies(endpoints: &[(&str, &Uri)]) -> Result<Matcher, ConfigError> {
    let variable = |name: &str| {
        let values = [name.to_owned(), name.to_lowercase()].into_iter().flat_map(env::var);
        values
            .map(|value| value.trim().to_owned())
            .find(|value| !value.is_empty())
            .unwrap_or_default()
    };
    let matcher =
        |proxy: String| Matcher::builder().https(proxy).no(variable("NO_PROXY")).build_lossy();
    let proxy = variable("HTTPS_PROXY");
    let proxies = matcher(proxy.clone());
    // A proxy that cannot be used is an error, but only for an endpoint that would go through it.
    let any_proxy = matcher("http://proxy".into());
    let is_stranded = |(_, uri): &&(&str, &Uri)| {
        let found = proxies.intercept(uri);
        let is_usable = found.is_some_and(|found| found.uri().scheme() == Some(&Scheme::HTTP));
        !proxy.is_empty() && !is_usable && any_proxy.intercept(uri).is_some()
    };
    match endpoints.iter().find(is_stranded) {
        Some((key, _)) => Err(ConfigError::new(
            key,
            "`HTTPS_PROXY` must be an `http://` URL; correct it, or add this host to `NO_PROXY`",
        )),
        None => Ok(proxies),
    }
}

impl Service<Uri> for Connector {
    type Response = Socket;
    type Error = BoxError;
    type Future = Pin<Box<dyn Future<Output = Result<Socket, BoxError>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let connecting = timeout(CONNECT_TIMEOUT, self.clone().connect(uri));
        Box::pin(async {
            connecting.await.map_err(|_| format!("no connection in {CONNECT_TIMEOUT:?}"))?
        })
    }
}

/// A connection, with or without TLS.
pub(crate) struct Socket(Box<dyn Stream>);

trait Stream: Read + Write + Send + Unpin {}

impl<T: Read + Write + Send + Unpin> Stream for T {}

impl Connection for Socket {
    fn connected(&self) -> Connected {
        Connected::new()
    }
}

impl Read for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(cx, buffer)
    }
}

impl Write for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.0.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}
