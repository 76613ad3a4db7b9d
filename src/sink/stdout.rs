use std::{
    io::{self, IsTerminal, Write},
    mem,
};

use amqp_source_codecs::encoding::Encoder;
use async_trait::async_trait;
use tokio::task::spawn_blocking;

use super::{Batch, Receipt, Sink, SinkError, StdoutOptions, Target};
use crate::escape::escape_controls;

/// Lines are written once this much is encoded, so the buffer stays small and in the cache.
const WRITE_BYTES: usize = 256 << 10;

/// Writes events to standard output, and confirms a batch once the system has taken all of it.
#[derive(Debug, Default)]
pub struct Stdout {
    encoder: Encoder,
    lines: Vec<u8>,
    target: Target,
    is_terminal: bool,
    /// Whether this sink has written, and its last write was whole.
    ends_in_whole_line: bool,
}

impl Stdout {
    /// A sink with these options.
    pub fn new(StdoutOptions { encoding, target }: StdoutOptions) -> Self {
        let is_terminal = match target {
            Target::Stdout => io::stdout().is_terminal(),
            Target::Stderr => io::stderr().is_terminal(),
        };
        Self { encoder: Encoder::new(encoding.codec), target, is_terminal, ..Self::default() }
    }

    async fn write_lines(&mut self) -> io::Result<()> {
        let (mut lines, target) = (mem::take(&mut self.lines), self.target);
        if self.is_terminal {
            lines = escape_controls(&String::from_utf8_lossy(&lines), &['\n', '\t']).into();
        }
        let may_end_in_half_line = !mem::take(&mut self.ends_in_whole_line);
        // A full pipe blocks the write, and heartbeats and signals must go on meanwhile.
        let write = move || target.write_all(&lines, may_end_in_half_line).map(|()| lines);
        self.lines = spawn_blocking(write).await??;
        self.ends_in_whole_line = true;
        self.lines.clear();
        self.lines.shrink_to(2 * WRITE_BYTES);
        Ok(())
    }
}

#[async_trait]
impl Sink for Stdout {
    /// Encodes on the runtime's thread, where the events are still in the processor's cache.
    async fn send(&mut self, batch: Batch, receipt: Receipt) -> Result<(), SinkError> {
        for (count, event) in (1..).zip(&batch) {
            self.encoder.encode(event, &mut self.lines);
            if self.lines.len() >= WRITE_BYTES || count == batch.len() {
                self.write_lines()
                    .await
                    .map_err(|error| format!("cannot write the output: {error}"))?;
            }
        }
        receipt.confirm();
        Ok(())
    }
}

impl Target {
    /// One call holds the output's lock throughout, so sinks never mix their lines.
    fn write_all(self, lines: &[u8], may_end_in_half_line: bool) -> io::Result<()> {
        match self {
            Self::Stdout => write_all(io::stdout().lock(), lines, may_end_in_half_line),
            Self::Stderr => write_all(io::stderr().lock(), lines, may_end_in_half_line),
        }
    }
}

/// Writes through a `File`, since Rust's standard handles report success even if the output is not
/// open for writing.
#[cfg(unix)]
fn write_all(
    mut output: impl Write + std::os::fd::AsFd,
    lines: &[u8],
    may_end_in_half_line: bool,
) -> io::Result<()> {
    output.flush()?;
    let mut file = std::fs::File::from(output.as_fd().try_clone_to_owned()?);
    if may_end_in_half_line && ends_in_half_line(&file) {
        file.write_all(b"\n")?;
    }
    file.write_all(lines)
}

/// Whether `output` is a file whose last line was cut, as by a crash or a full disk. If its end
/// cannot be read, the answer is yes: a blank line does less harm than an event joined to another.
#[cfg(unix)]
fn ends_in_half_line(output: &std::fs::File) -> bool {
    use std::os::{fd::AsRawFd, unix::fs::FileExt};

    let file = output.metadata().ok().filter(|metadata| metadata.is_file());
    let Some(last) = file.and_then(|file| file.len().checked_sub(1)) else {
        return false;
    };
    // A shell opens the file only for writing, so it is opened again to read.
    let reader = std::fs::File::open(format!("/dev/fd/{}", output.as_raw_fd()));
    let mut byte = [0];
    reader.and_then(|reader| reader.read_exact_at(&mut byte, last)).is_err() || byte != *b"\n"
}

#[cfg(not(unix))]
fn write_all(mut output: impl Write, lines: &[u8], _may_end_in_half_line: bool) -> io::Result<()> {
    output.write_all(lines).and_then(|()| output.flush())
}
