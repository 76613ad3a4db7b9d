//! Stores each event of a stream once, even through `kill -9`, by committing rows and the stream
//! position together. The database is a journal with one transaction a line; comments give the SQL.
//!
//! `AMQP_URL=amqp://localhost cargo run --example stream_transactions -- STREAM JOURNAL`

use std::{
    env,
    fs::File,
    io::{self, Read, Write},
    path::Path,
    sync::Arc,
};

use amqp_source::{
    BoxError, Source, async_trait,
    config::{Decoding, Framing, SourceConfig, StreamConfig, StreamOffset},
    event::Event,
    position::{Checkpoint, Position, PositionStore, StreamKey},
    sink::{self, Failure},
};
use serde::{Deserialize, Serialize};

/// One event.
#[derive(Serialize, Deserialize)]
pub struct Row {
    /// The offset of the event's message.
    pub offset: u64,
    /// The event as JSON.
    pub event: serde_json::Value,
}

#[derive(Serialize, Deserialize)]
enum Transaction {
    /// `INSERT INTO rows ...; UPDATE streams SET checkpoint = ?`
    Insert { is_new_stream: bool, rows: Vec<Row>, checkpoint: Option<Checkpoint> },
    /// `DELETE FROM rows WHERE stream = ? AND offset >= ?`, for rows that are to come again.
    Resume,
}

/// What the journal's transactions add up to.
#[derive(Default)]
pub struct Tables {
    /// The rows of earlier streams with the same name.
    pub earlier_rows: Vec<Row>,
    /// The rows of the present stream.
    pub rows: Vec<Row>,
    checkpoint: Option<Checkpoint>,
    /// The length of the whole lines. After them there may be one that a crash cut short.
    committed_bytes: u64,
}

impl Tables {
    /// Reads a journal.
    pub fn read(mut journal: &File) -> io::Result<Self> {
        let (mut tables, mut text) = (Self::default(), Vec::new());
        journal.read_to_end(&mut text)?;
        let lines = text.split_inclusive(|byte| *byte == b'\n');
        for line in lines.filter(|line| line.ends_with(b"\n")) {
            tables.apply(serde_json::from_slice(line)?);
            tables.committed_bytes += line.len() as u64;
        }
        Ok(tables)
    }

    fn apply(&mut self, transaction: Transaction) {
        match transaction {
            Transaction::Insert { is_new_stream, rows, checkpoint } => {
                if is_new_stream {
                    self.earlier_rows.append(&mut self.rows);
                }
                self.rows.extend(rows);
                self.checkpoint = checkpoint.or(self.checkpoint.take());
            }
            Transaction::Resume => match self.checkpoint.as_ref().map(|it| it.position) {
                Some(Position::NextOffset(next)) => self.rows.retain(|row| row.offset < next),
                _ => self.rows.clear(),
            },
        }
    }
}

fn commit(mut journal: &File, transaction: &Transaction) -> io::Result<()> {
    journal.write_all((serde_json::to_string(transaction)? + "\n").as_bytes())?;
    journal.sync_data()
}

/// Tells the source where to resume. The sink does the saving.
struct Committed(Option<Checkpoint>);

#[async_trait]
impl PositionStore for Committed {
    async fn load_checkpoint(&self, _: &StreamKey) -> Result<Option<Checkpoint>, BoxError> {
        Ok(self.0.clone())
    }

    async fn save_checkpoint(&self, _: &StreamKey, _: Checkpoint) -> Result<(), BoxError> {
        Ok(())
    }
}

/// Stores the lines of JSON in `stream` in the journal at `path`, until `shutdown` completes.
pub async fn run(
    url: &str,
    stream: String,
    path: &Path,
    shutdown: impl Future,
) -> Result<(), BoxError> {
    let journal = Arc::new(File::options().read(true).append(true).create(true).open(path)?);
    journal.try_lock()?;
    let Tables { checkpoint, committed_bytes, .. } = Tables::read(&journal)?;
    journal.set_len(committed_bytes)?;
    commit(&journal, &Transaction::Resume)?;

    let config = SourceConfig {
        connection_string: url.parse()?,
        queue: Some(stream),
        stream: Some(StreamConfig { offset: StreamOffset::First, ..Default::default() }),
        framing: Framing::NewlineDelimited(Default::default()),
        decoding: Decoding::Json(Default::default()),
        ..Default::default()
    };
    let source = Source::new("rabbit", config)?.with_position_store(Committed(checkpoint));
    let sink = sink::from_fn(move |batch| {
        let journal = journal.clone();
        async move {
            let row = |event: &Event| {
                let offset = event.metadata().offset;
                serde_json::to_value(event).map(|event| Row { offset, event })
            };
            let transaction = Transaction::Insert {
                is_new_stream: batch.is_new_stream(),
                rows: batch.iter().map(row).collect::<Result<_, _>>()?,
                checkpoint: batch.checkpoint().cloned(),
            };
            // A failed write may have left half a line, which only the next start removes.
            let committed = tokio::task::spawn_blocking(move || commit(&journal, &transaction));
            committed.await?.map_err(|error| Failure::Fatal(error.into()))
        }
    });
    Ok(source.run(sink::capped(100, sink), shutdown).await?)
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let url = env::var("AMQP_URL").or(Err("set AMQP_URL to the broker's URL"))?;
    let (stream, path) = env::args().nth(1).zip(env::args().nth(2)).ok_or("give STREAM JOURNAL")?;
    run(&url, stream, path.as_ref(), tokio::signal::ctrl_c()).await
}
