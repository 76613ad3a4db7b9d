//! The thread that writes to standard error, so that a blocked pipe never blocks the consumers.

use std::{
    collections::VecDeque,
    io::{self, Write},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
        mpsc::{self, Receiver, RecvTimeoutError, Sender},
    },
    thread,
    time::{Duration, Instant},
};

use crossterm::terminal;
use parking_lot::Mutex;
use tracing::{Level, callsite::Identifier};

use super::{
    limiter::Limiter,
    record::{Fields, Record, Style},
};

/// Past this many lines that nobody has read, more are dropped and counted.
const MAX_WAITING: usize = 1000;

/// How long the program's end waits for a reader.
const FINISH_TIMEOUT: Duration = Duration::from_secs(2);

type Place = (Identifier, String);

pub struct Console {
    pub style: Style,
    commands: Sender<Command>,
    shared: Arc<Shared>,
}

pub enum Command {
    Log(Record),
    Status(String),
    ClearStatus,
    Ask(String),
    Hold,
    /// The last line, and who waits for it.
    Finish(String, Sender<()>),
}

struct Shared {
    limiter: Mutex<Limiter<Place>>,
    waiting: AtomicUsize,
    dropped: AtomicUsize,
}

impl Console {
    pub fn start(style: Style) -> Self {
        let (limiter, (waiting, dropped)) = (Limiter::new().into(), Default::default());
        let shared = Arc::new(Shared { limiter, waiting, dropped });
        let (commands, receiver) = mpsc::channel();
        let writer = Writer { style, shared: shared.clone(), held: None, status_row: None };
        thread::spawn(move || writer.run(&receiver));
        Self { style, commands, shared }
    }

    pub fn log(&self, place: Place, record: Record) {
        let admitted = self.shared.limiter.lock().admit(place, record, Instant::now());
        admitted.into_iter().for_each(|record| self.send(Command::Log(record)));
    }

    pub fn send(&self, command: Command) {
        if self.shared.waiting.load(Relaxed) < MAX_WAITING {
            self.enqueue(command);
        } else if let Command::Log(_) = command {
            self.shared.dropped.fetch_add(1, Relaxed);
        }
    }

    /// The log takes no more after this.
    pub fn finish_with(&self, last_line: String) {
        let (done, wait) = mpsc::channel();
        self.enqueue(Command::Finish(last_line, done));
        let _ = wait.recv_timeout(FINISH_TIMEOUT);
    }

    fn enqueue(&self, command: Command) {
        self.shared.waiting.fetch_add(1, Relaxed);
        let _ = self.commands.send(command);
    }
}

impl Shared {}

struct Writer {
    style: Style,
    shared: Arc<Shared>,
    /// The latest lines, while they are kept back.
    held: Option<VecDeque<Record>>,
    status_row: Option<u16>,
}

impl Writer {
    fn run(mut self, commands: &Receiver<Command>) {
        loop {
            let expiry = self.shared.limiter.lock().next_expiry();
            let wait = expiry.map_or(Duration::MAX, |at| at.duration_since(Instant::now()));
            let command = commands.recv_timeout(wait);
            self.shared.waiting.fetch_sub(command.is_ok().into(), Relaxed);
            match command {
                Ok(Command::Log(record)) => self.log(record),
                Ok(Command::Status(text)) => self.show_status(&text),
                Ok(Command::ClearStatus) => self.clear_status(),
                Ok(Command::Ask(question)) => write(&question),
                Ok(Command::Hold) => self.held = Some(VecDeque::new()),
                Ok(Command::Finish(last_line, _done)) => return self.finish(&last_line),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            self.log_counts(Some(Instant::now()));
        }
    }

    fn log(&mut self, record: Record) {
        let Some(held) = &mut self.held else { return write(&record.render(self.style)) };
        held.push_back(record);
        if held.len() > MAX_WAITING {
            held.pop_front();
        }
    }

    fn log_counts(&mut self, now: Option<Instant>) {
        let repeats = self.shared.limiter.lock().expire(now);
        repeats.into_iter().for_each(|record| self.log(record));
        if let lines @ 1.. = self.shared.dropped.swap(0, Relaxed) {
            let message = "standard error was not read, so some of the log was dropped".into();
            self.log(Record::new(Level::WARN, message, Fields(vec![("lines", lines.into())])));
        }
    }

    /// The last row is taken out of the area that scrolls. So the status stays clear of whatever
    /// else writes to the terminal, be it a sink or the next program in a pipe.
    fn show_status(&mut self, text: &str) {
        let Ok(terminal::WindowSize { rows: rows @ 3.., columns, .. }) = terminal::window_size()
        else {
            return;
        };
        if self.status_row.replace(rows) != Some(rows) {
            // Erase below, make sure of a free row, and scroll only the rows above it.
            write(&format!("\x1b7\x1b[r\x1b8\x1b[J\n\x1b[A\x1b7\x1b[1;{}r\x1b8", rows - 1));
        }
        let text: String = text.chars().take(columns.saturating_sub(1).into()).collect();
        write(&format!("\x1b7\x1b[{rows};1H\x1b[2K{text}\x1b8"));
    }

    fn clear_status(&mut self) {
        if self.status_row.take().is_some() {
            write("\x1b7\x1b[r\x1b8\x1b[J");
        }
    }

    fn finish(mut self, last_line: &str) {
        self.clear_status();
        self.held.take().into_iter().flatten().for_each(|record| self.log(record));
        self.log_counts(None);
        write(last_line);
    }
}

/// There is nowhere to report a failure of standard error itself.
fn write(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}
