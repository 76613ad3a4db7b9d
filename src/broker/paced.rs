//! A socket that lets deliveries accumulate under load.
//!
//! A broker writes a few small messages at a time, and waking up for each write costs more than
//! decoding them. So when small reads come close together, the socket rests for a millisecond. It
//! is deregistered from the reactor meanwhile, which would otherwise still wake up for every
//! packet.

use std::{
    io::{self, Write},
    net,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
    time::{Instant, Sleep, sleep},
};

const REST: Duration = Duration::from_millis(1);

/// Reads that are further apart than this mean a light load, and are never delayed.
const CLOSE_TOGETHER: Duration = Duration::from_millis(3);

/// A burst this large is worth its wake-up, and resting after it might fill the socket's buffer.
const LARGE_BURST: usize = 128 << 10;

pub(super) struct Paced {
    state: State,
    rest: Pin<Box<Sleep>>,
    burst_bytes: usize,
    last_burst: Instant,
}

enum State {
    Watched(TcpStream),
    Resting(net::TcpStream),
    /// Registering or deregistering the socket failed.
    Broken,
}

impl Paced {
    pub(super) fn new(socket: TcpStream) -> Self {
        Self {
            state: State::Watched(socket),
            rest: Box::pin(sleep(REST)),
            burst_bytes: 0,
            last_burst: Instant::now(),
        }
    }

    fn watched(&mut self) -> io::Result<Pin<&mut TcpStream>> {
        self.state = match std::mem::replace(&mut self.state, State::Broken) {
            State::Resting(socket) => State::Watched(TcpStream::from_std(socket)?),
            other => other,
        };
        match &mut self.state {
            State::Watched(socket) => Ok(Pin::new(socket)),
            _ => Err(io::ErrorKind::NotConnected.into()),
        }
    }

    /// Called when the socket has no more bytes to read.
    fn end_burst(&mut self) -> io::Result<()> {
        let now = Instant::now();
        let is_under_load =
            now - self.last_burst < CLOSE_TOGETHER && self.burst_bytes < LARGE_BURST;
        (self.last_burst, self.burst_bytes) = (now, 0);
        if is_under_load
            && let State::Watched(socket) = std::mem::replace(&mut self.state, State::Broken)
        {
            self.state = State::Resting(socket.into_std()?);
            self.rest.as_mut().reset(now + REST);
        }
        Ok(())
    }
}

impl AsyncRead for Paced {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if let State::Resting(_) = self.state {
            ready!(self.rest.as_mut().poll(cx));
        }
        let room = buffer.remaining();
        ready!(self.watched()?.poll_read(cx, buffer))?;
        self.burst_bytes += room - buffer.remaining();
        Poll::Ready(if buffer.remaining() > 0 { self.end_burst() } else { Ok(()) })
    }
}

impl AsyncWrite for Paced {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        if let State::Resting(socket) = &mut self.state {
            match socket.write(bytes) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                written => return Poll::Ready(written),
            }
        }
        self.watched()?.poll_write(cx, bytes)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.watched()?.poll_shutdown(cx)
    }
}
