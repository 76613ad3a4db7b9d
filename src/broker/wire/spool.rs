//! Reads a socket into temporary files while the consumer has no room in memory.
//!
//! RabbitMQ drops a peer that has not read for 30 s, and each lost connection counts against the
//! delivery limit of every prefetched message. The prefetch bounds what can arrive. The files are
//! unnamed, so they disappear with the connection. They are never synced, so reads and writes
//! seldom block.

use std::{
    fs::File,
    io::{self, Read, Seek, Take, Write},
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::BytesMut;
use tokio::{
    io::AsyncRead,
    time::{Sleep, sleep},
};
use tokio_util::io::poll_read_buf;

use crate::data_dir::DataDir;

/// A shorter wait for room is ordinary backpressure.
const START_AFTER: Duration = Duration::from_secs(2);

/// A file is written and read in pieces of this size.
const CHUNK_BYTES: usize = 256 << 10;

/// Past this size the socket is left unread.
const MAX_FILE_BYTES: u64 = 8 << 30;

pub(crate) struct Spool {
    data_dir: DataDir,
    /// It runs while the socket is not being read.
    timer: Option<Pin<Box<Sleep>>>,
    /// A file is read only after writing to it has ended, and is then dropped. So the disk never
    /// holds more than twice the prefetch, however long the consumer lags.
    reading: Option<Take<File>>,
    writing: Option<File>,
    written: u64,
    /// The newest bytes, which follow those in the files. Heartbeats alone stay here and never need
    /// a file.
    tail: BytesMut,
    has_failed: bool,
}

impl Spool {
    pub(crate) fn new(data_dir: DataDir) -> Self {
        Self {
            data_dir,
            timer: None,
            reading: None,
            writing: None,
            written: 0,
            tail: BytesMut::new(),
            has_failed: false,
        }
    }

    /// Reads what `socket` has, once it has been left unread for a while. It is ready only when
    /// the connection has ended.
    pub(crate) fn poll_fill(
        &mut self,
        cx: &mut Context<'_>,
        socket: &mut (impl AsyncRead + Unpin),
    ) -> Poll<io::Result<()>> {
        ready!(self.timer.get_or_insert_with(|| Box::pin(sleep(START_AFTER))).as_mut().poll(cx));
        while !self.has_failed {
            if self.tail.len() < CHUNK_BYTES {
                self.tail.reserve(CHUNK_BYTES - self.tail.len());
                if ready!(poll_read_buf(Pin::new(&mut *socket), cx, &mut self.tail))? == 0 {
                    return Poll::Ready(Ok(()));
                }
            } else if let Err(error) = self.write_tail() {
                self.has_failed = true;
                tracing::warn!(
                    "the broker may drop this connection if the pause goes on, since prefetched messages cannot wait under `data_dir`: {error}"
                );
            }
        }
        Poll::Pending
    }

    /// Moves the oldest bytes to `input`, and returns whether there were any. If there were not,
    /// the caller reads the socket itself.
    pub(crate) fn take(&mut self, input: &mut BytesMut) -> io::Result<bool> {
        if self.reading.is_none()
            && let Some(mut file) = self.writing.take_if(|_| self.written > 0)
        {
            file.rewind()?;
            self.reading = Some(file.take(std::mem::take(&mut self.written)));
        }
        if let Some(file) = &mut self.reading {
            let (start, count) = (input.len(), file.limit().min(CHUNK_BYTES as u64));
            input.resize(start + count as usize, 0);
            file.read_exact(&mut input[start..])?;
            self.reading.take_if(|file| file.limit() == 0);
            return Ok(true);
        }
        if self.tail.is_empty() {
            (self.timer, self.has_failed) = (None, false);
            return Ok(false);
        }
        input.extend_from_slice(&std::mem::take(&mut self.tail));
        Ok(true)
    }

    fn write_tail(&mut self) -> io::Result<()> {
        if self.written >= MAX_FILE_BYTES {
            return Err(io::Error::other("they have reached the limit of 8 GiB"));
        }
        let file = match &mut self.writing {
            Some(file) => file,
            none => {
                none.insert(tempfile::tempfile_in(self.data_dir.create_private_folder("spool")?)?)
            }
        };
        // An earlier write may have failed half way.
        file.seek(io::SeekFrom::Start(self.written))?;
        file.write_all(&self.tail)?;
        self.written += self.tail.len() as u64;
        self.tail.clear();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;

    use tokio::time::timeout;

    use super::*;

    async fn spooled(data_dir: DataDir, sent: &[u8]) -> BytesMut {
        let (mut spool, mut socket, mut input) = (Spool::new(data_dir), sent, BytesMut::new());
        let _ = timeout(START_AFTER / 2, poll_fn(|cx| spool.poll_fill(cx, &mut socket))).await;
        assert_eq!(socket.len(), sent.len(), "a short wait leaves the socket alone");
        let _ = timeout(START_AFTER, poll_fn(|cx| spool.poll_fill(cx, &mut socket))).await;
        while spool.take(&mut input).unwrap() {}
        assert_eq!([&input, socket].concat(), sent);
        input
    }

    #[tokio::test(start_paused = true)]
    async fn bytes_come_back_in_order_and_none_is_lost_if_there_is_no_disk() {
        let (folder, mut rng) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
        let sent = Vec::from_iter((0..3 * CHUNK_BYTES + 7).map(|_| rng.u8(..)));
        assert_eq!(spooled(DataDir::new(folder.path().into()), &sent).await.len(), sent.len());
        assert_eq!(spooled(DataDir::new("/dev/null".into()), &sent).await.len(), CHUNK_BYTES);
    }
}
