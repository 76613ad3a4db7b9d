//! Bytes over a socket, with heartbeats. It reads only when asked, which is what bounds memory.

use std::{
    future::poll_fn,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::{Buf, BytesMut};
use tokio::{
    io::AsyncWrite,
    time::{Instant, Interval, MissedTickBehavior, interval_at},
};
use tokio_util::io::poll_read_buf;

use super::spool::Spool;
use crate::{BrokerError, broker::transport::Socket, data_dir::DataDir};

/// Bodies are slices of a buffer of this size, which lives until the last of them is dropped.
const READ_BUFFER_BYTES: usize = 256 << 10;
const MIN_READ_BYTES: usize = 16 << 10;

/// The extra memory that a body keeps alive if it was copied out of several frames. Its first and
/// last frames stay in read buffers that its metadata and the neighbouring messages still refer to.
pub(crate) fn bytes_left_in_buffers(body_len: usize) -> usize {
    body_len.min(2 * READ_BUFFER_BYTES)
}

pub(crate) struct Pipe {
    /// What has been read, and not yet cut into frames.
    pub input: BytesMut,
    /// What [`transfer`](Self::transfer) is to write.
    pub output: BytesMut,
    socket: Box<dyn Socket>,
    spool: Option<Spool>,
    needs_flush: bool,
    heartbeat: Option<(Heartbeat, Interval)>,
    silence: Duration,
    ticks: Option<Interval>,
    has_ticked: bool,
}

pub(crate) struct Heartbeat {
    pub frame: &'static [u8],
    pub period: Duration,
    /// A peer that is silent for longer is dead.
    pub max_silence: Duration,
}

impl Pipe {
    pub(crate) fn new(socket: Box<dyn Socket>) -> Self {
        Self {
            input: BytesMut::new(),
            output: BytesMut::new(),
            socket,
            spool: None,
            needs_flush: false,
            heartbeat: None,
            silence: Duration::ZERO,
            ticks: None,
            has_ticked: false,
        }
    }

    /// Gives the socket back. What has been read and not used is lost.
    pub(crate) fn into_socket(self) -> Box<dyn Socket> {
        self.socket
    }

    /// From now on, what arrives during a long wait for room goes to a file under `data_dir`.
    pub(crate) fn spool_under(&mut self, data_dir: &DataDir) {
        self.spool = Some(Spool::new(data_dir.clone()));
    }

    pub(crate) fn start_heartbeat(&mut self, heartbeat: Heartbeat) {
        let ticks = every(heartbeat.period);
        self.heartbeat = Some((heartbeat, ticks));
    }

    /// From now on [`transfer`](Self::transfer) also returns once a second, for a link that has
    /// work to do while nothing arrives.
    pub(crate) fn start_ticks(&mut self) {
        self.ticks = Some(every(Duration::from_secs(1)));
    }

    /// Whether there has been a tick since the last call.
    pub(crate) fn take_tick(&mut self) -> bool {
        std::mem::take(&mut self.has_ticked)
    }

    /// Writes what is queued and keeps up the heartbeat. With `read`, it returns once more bytes
    /// have come; without, only on an error or a tick. It is safe to cancel.
    pub(crate) async fn transfer(&mut self, read: bool) -> Result<(), BrokerError> {
        poll_fn(|cx| {
            self.poll_heartbeat(cx, read)?;
            let written = self.poll_write(cx);
            if self.ticks.as_mut().is_some_and(|ticks| ticks.poll_tick(cx).is_ready()) {
                self.has_ticked = true;
                return Poll::Ready(Ok(()));
            }
            // The broker's reason for closing says more than the failed write that follows it.
            if read && let Poll::Ready(result) = self.poll_read(cx) {
                return Poll::Ready(result);
            }
            if !read
                && let Some(spool) = &mut self.spool
                && let Poll::Ready(ended) = spool.poll_fill(cx, &mut self.socket)
            {
                return Poll::Ready(Err(ended.map_or_else(Into::into, |()| closed())));
            }
            ready!(written)?;
            Poll::Pending
        })
        .await
    }

    /// The error for input that is not AMQP at all, if it is known what it is.
    #[cold]
    pub(crate) fn foreign_protocol(&self) -> Option<BrokerError> {
        let cause = match *self.input {
            [0x15, 0x03, ..] => "the port expects TLS; use `amqps://`",
            [b'H', b'T', b'T', b'P', ..] => "the port speaks HTTP; AMQP's is usually 5672",
            _ => return None,
        };
        Some(BrokerError::refused(cause))
    }

    fn poll_heartbeat(
        &mut self,
        cx: &mut Context<'_>,
        is_reading: bool,
    ) -> Result<(), BrokerError> {
        while let Some((Heartbeat { frame, period, max_silence }, ticks)) = &mut self.heartbeat
            && ticks.poll_tick(cx).is_ready()
        {
            // The peer counts as silent only while we are reading.
            self.silence = if is_reading { self.silence + *period } else { Duration::ZERO };
            if self.silence > *max_silence {
                return Err(BrokerError::unavailable(format_args!(
                    "the broker has sent no heartbeat for {max_silence:?}"
                )));
            }
            if self.output.is_empty() {
                self.output.extend_from_slice(frame);
            }
        }
        Ok(())
    }

    fn poll_write(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BrokerError>> {
        while !self.output.is_empty() {
            match ready!(Pin::new(&mut self.socket).poll_write(cx, &self.output))? {
                0 => return Poll::Ready(Err(closed())),
                written => self.output.advance(written),
            }
            self.needs_flush = true;
        }
        if self.needs_flush {
            ready!(Pin::new(&mut self.socket).poll_flush(cx))?;
            self.needs_flush = false;
        }
        Poll::Ready(Ok(()))
    }

    fn poll_read(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BrokerError>> {
        if self.input.capacity() - self.input.len() < MIN_READ_BYTES {
            self.input.reserve(READ_BUFFER_BYTES);
        }
        if let Some(spool) = &mut self.spool
            && spool.take(&mut self.input)?
        {
            // The socket must still be read while a long spool is being drained.
            let _ = spool.poll_fill(cx, &mut self.socket);
            self.silence = Duration::ZERO;
            return Poll::Ready(Ok(()));
        }
        let read = ready!(poll_read_buf(Pin::new(&mut self.socket), cx, &mut self.input))?;
        self.silence = Duration::ZERO;
        Poll::Ready(if read == 0 { Err(closed()) } else { Ok(()) })
    }
}

fn every(period: Duration) -> Interval {
    let mut ticks = interval_at(Instant::now() + period, period);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    ticks
}

fn closed() -> BrokerError {
    BrokerError::unavailable("the connection was closed")
}
