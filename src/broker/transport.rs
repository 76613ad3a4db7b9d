//! A connected socket, with TLS if the URL asks for it.

use std::{io, time::Duration};

use socket2::{SockRef, TcpKeepalive};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpStream, lookup_host},
};

use super::{Endpoint, paced::Paced};
use crate::{BrokerError, config::BrokerUrl};

/// With a smaller prefetch, the broker would run out of credit while the socket rests.
const MIN_PACED_PREFETCH: u16 = 500;

/// Finds a dead peer even with heartbeats off, and keeps the connection in a NAT's table.
const KEEPALIVE: Duration = Duration::from_secs(60);

pub(super) trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

/// `prefetch` is the one that the connection will have, or 0 if it will not consume.
pub(super) async fn connect(
    Endpoint { url, tls, .. }: &Endpoint,
    prefetch: u16,
) -> Result<Box<dyn Socket>, BrokerError> {
    let tcp = connect_tcp(url).await?;
    tcp.set_nodelay(true)?;
    SockRef::from(&tcp).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE))?;
    let socket: Box<dyn Socket> =
        if prefetch >= MIN_PACED_PREFETCH { Box::new(Paced::new(tcp)) } else { Box::new(tcp) };
    match tls.as_ref().filter(|_| url.tls) {
        Some(tls) => Ok(Box::new(
            step(url.timeout, "the TLS handshake", tls.connect(&url.host, socket)).await?,
        )),
        None => Ok(socket),
    }
}

/// Each of the host's addresses gets its own timeout, so a dead one cannot hide the others.
async fn connect_tcp(url: &BrokerUrl) -> Result<TcpStream, BrokerError> {
    let addresses =
        step(url.timeout, "looking up the host", lookup_host((url.host.as_str(), url.port)))
            .await?;
    let mut result = Err(io::Error::other("the host has no address").into());
    for address in addresses {
        result = step(url.timeout, "connecting", TcpStream::connect(address)).await;
        if result.is_ok() {
            break;
        }
    }
    result
}

/// Runs one step of talking to a broker, which fails if it takes longer than `limit`.
pub(super) async fn step<T, E: Into<BrokerError>>(
    limit: Duration,
    action: &str,
    work: impl Future<Output = Result<T, E>>,
) -> Result<T, BrokerError> {
    let result = match tokio::time::timeout(limit, work).await {
        Ok(result) => result.map_err(Into::into),
        Err(_) => Err(BrokerError::unavailable(format_args!("no answer in {limit:?}"))),
    };
    result.map_err(|error| error.during(action))
}
