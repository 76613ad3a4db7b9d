//! Connects lapin to a socket that we own, through a pipe in memory.
//!
//! There are two reasons. lapin does not say which broker it has reached, or explain a port that
//! speaks another protocol, so we read the broker's greeting first and replay it to lapin. And
//! lapin cannot close a connection that the broker has blocked, so we must be able to close the
//! socket.

use std::{
    io,
    net::SocketAddr,
    sync::Mutex,
    time::{Duration, Instant},
};

use async_rs::{Runtime, Tokio, traits::Reactor, util::RuntimeParts};
use futures_core::Stream;
use lapin::{AsyncTcpStream, Connection, ConnectionProperties, uri::AMQPUri};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, DuplexStream, copy_bidirectional_with_sizes, duplex},
    task::JoinHandle,
};
use tokio_util::{
    compat::{Compat, TokioAsyncReadCompatExt},
    io::InspectReader,
};

use super::last_reply::LastReply;
use crate::broker::wire::amqp091::connection::Greeted;

/// RabbitMQ's largest frame, by default.
const BUFFER_BYTES: usize = 128 << 10;

const PROTOCOL_HEADER_BYTES: usize = 8;

/// The task that owns the socket. Dropping this closes the socket.
pub(super) struct Relay(JoinHandle<io::Result<()>>);

impl Relay {
    /// Has lapin log in on a socket whose broker has already sent its greeting.
    pub(super) async fn connect(
        greeted: Greeted,
        login: AMQPUri,
        properties: ConnectionProperties,
        last_reply: LastReply,
    ) -> lapin::Result<(Connection, Self)> {
        let (ours, lapins) = duplex(BUFFER_BYTES);
        let relay = Self(tokio::spawn(copy(greeted, ours, last_reply)));
        let runtime = Runtime::new(RuntimeParts::new(Tokio::current(), PipeReactor::default()));
        let pipe = Mutex::new(Some(lapins));
        let connect = async move |_, _| {
            let pipe = pipe.lock().ok().and_then(|mut pipe| pipe.take());
            let pipe = pipe.ok_or(io::Error::from(io::ErrorKind::NotConnected))?;
            Ok(AsyncTcpStream::Plain(pipe.compat()))
        };
        Ok((Connection::connector(login, runtime, connect, properties).await?, relay))
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.0.abort();
    }
}

async fn copy(greeted: Greeted, mut lapin: DuplexStream, last_reply: LastReply) -> io::Result<()> {
    // lapin's protocol header is discarded, since we have already sent one and the greeting answers
    // it.
    lapin.read_exact(&mut [0; PROTOCOL_HEADER_BYTES]).await?;
    lapin.write_all(&greeted.greeting).await?;
    let mut socket = InspectReader::new(greeted.socket, last_reply.watcher());
    copy_bidirectional_with_sizes(&mut lapin, &mut socket, BUFFER_BYTES, BUFFER_BYTES)
        .await
        .map(drop)
}

/// tokio's timers, with the pipe as the type of stream. lapin takes that type from its reactor.
#[derive(Clone, Debug)]
struct PipeReactor(Tokio);

impl Default for PipeReactor {
    fn default() -> Self {
        Self(Tokio::current())
    }
}

impl Reactor for PipeReactor {
    type TcpStream = Compat<DuplexStream>;
    type Sleep = <Tokio as Reactor>::Sleep;

    fn sleep(&self, time: Duration) -> Self::Sleep {
        self.0.sleep(time)
    }

    fn interval(&self, period: Duration) -> impl Stream<Item = Instant> + Send + 'static {
        self.0.interval(period)
    }

    #[allow(refining_impl_trait, reason = "lapin opens no socket, so any stream type will do")]
    fn register<H>(&self, _: H) -> io::Result<Self::TcpStream> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn tcp_connect_addr(
        &self,
        _: SocketAddr,
    ) -> impl Future<Output = io::Result<Self::TcpStream>> + Send + 'static {
        std::future::ready(Err(io::ErrorKind::Unsupported.into()))
    }
}
