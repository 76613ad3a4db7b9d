use std::{
    fmt::Write as _,
    io::{self, IsTerminal, Write},
    mem,
};

use amqp_source_codecs::encoding::Encoder;
use async_trait::async_trait;
use tokio::task::spawn_blocking;

use super::{Batch, Receipt, Sink, SinkError, StdoutOptions, Target};

/// Lines are written once this much is encoded, so the buffer stays small and in the cache.
const WRITE_BYTES: usize = 256 << 10;

/// Writes events to standard output, and confirms a batch once the system has taken all of it.
#[derive(Debug, Default)]
pub struct Stdout {
    encoder: Encoder,
    lines: Vec<u8>,
    target: Target,
    is_terminal: bool,
}

impl Stdout {
    /// A sink with these options.
    pub fn new(StdoutOptions { encoding, target }: StdoutOptions) -> Self {
        let is_terminal = match target {
            Target::Stdout => io::stdout().is_terminal(),
            Target::Stderr => io::stderr().is_terminal(),
        };
        Self { encoder: Encoder::new(encoding.codec), lines: Vec::new(), target, is_terminal }
    }

    async fn write_lines(&mut self) -> io::Result<()> {
        let (mut lines, target) = (mem::take(&mut self.lines), self.target);
        if self.is_terminal {
            lines = escape_controls(&String::from_utf8_lossy(&lines), &['\n', '\t']).into();
        }
        // A full pipe blocks the write, and heartbeats and signals must go on meanwhile.
        self.lines = spawn_blocking(move || target.write_all(&lines).map(|()| lines)).await??;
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
    fn write_all(self, lines: &[u8]) -> io::Result<()> {
        match self {
            Self::Stdout => write_all(io::stdout().lock(), lines),
            Self::Stderr => write_all(io::stderr().lock(), lines),
        }
    }
}

/// Goes through a `File`, since the standard handles report success if they are not open to write.
#[cfg(unix)]
fn write_all(mut output: impl Write + std::os::fd::AsFd, lines: &[u8]) -> io::Result<()> {
    output.flush()?;
    std::fs::File::from(output.as_fd().try_clone_to_owned()?).write_all(lines)
}

#[cfg(not(unix))]
fn write_all(mut output: impl Write, lines: &[u8]) -> io::Result<()> {
    output.write_all(lines).and_then(|()| output.flush())
}

/// Writes the characters that would act on a terminal as `\uXXXX`, but for those to `keep`.
pub fn escape_controls(text: &str, keep: &[char]) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        let changes_direction = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if (c.is_control() || changes_direction) && !keep.contains(&c) {
            let _ = write!(escaped, "\\u{:04x}", u32::from(c));
        } else {
            escaped.push(c);
        }
    }
    escaped
}
