//! An OTLP receiver that refuses, fails, half-accepts and pauses, by the numbers in a request.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use anyhow::Result;
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{Request, Response, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use opentelemetry_proto::tonic::collector::logs::v1::{
    ExportLogsPartialSuccess, ExportLogsServiceResponse,
};
use prost::Message;
use tokio::{net::TcpListener, sync::Notify, task::JoinSet, time::sleep};

use crate::chaos::tally::SharedTally;

/// A `google.rpc.Status` with the code `INVALID_ARGUMENT`.
const STATUS: &[u8] = b"\x08\x03\x12\x03bad";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mood {
    /// It stores everything.
    Kind,
    /// It stores all but the poison messages.
    Picky,
    /// It answers 500 with a `Status`, as some receivers do in an outage.
    Down,
    /// It keeps each request waiting.
    Silent,
}

/// What a poison message does to a request that has it, from the mildest to the worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Poison {
    PartialSuccess,
    Refused,
    PlainError,
    /// The process is killed before it has an answer, as if this message had crashed it.
    Crash,
}

pub struct Receiver {
    pub port: u16,
    state: Arc<State>,
    _listener: JoinSet<()>,
}

struct State {
    tally: SharedTally,
    mood: Mutex<Mood>,
    /// There is one message of each poison among this many.
    period: usize,
    crashed: Notify,
}

impl Receiver {
    pub async fn start(tally: SharedTally, period: usize) -> Result<Self> {
        let socket = TcpListener::bind("127.0.0.1:0").await?;
        let state =
            Arc::new(State { tally, mood: Mood::Picky.into(), period, crashed: Notify::new() });
        let (port, shared, mut listener) =
            (socket.local_addr()?.port(), state.clone(), JoinSet::new());
        listener.spawn(async move {
            while let Ok((connection, _)) = socket.accept().await {
                let state = shared.clone();
                let service = service_fn(move |request| answer(request, state.clone()));
                tokio::spawn(
                    http1::Builder::new().serve_connection(TokioIo::new(connection), service),
                );
            }
        });
        Ok(Self { port, state, _listener: listener })
    }

    pub fn set_mood(&self, mood: Mood) {
        *self.state.mood.lock().unwrap_or_else(PoisonError::into_inner) = mood;
    }

    /// Completes when the process is to be killed.
    pub async fn crashed(&self) {
        self.state.crashed.notified().await;
    }
}

impl State {
    fn mood(&self) -> Mood {
        *self.mood.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn poison(&self, number: usize) -> Option<Poison> {
        let all = [Poison::Refused, Poison::PlainError, Poison::PartialSuccess, Poison::Crash];
        let mut places = (1..).map(|index| index * self.period / (all.len() + 1));
        let poison = all.into_iter().find(|_| places.next() == Some(number % self.period));
        poison.filter(|_| self.mood() != Mood::Kind)
    }
}

async fn answer(request: Request<Incoming>, state: Arc<State>) -> Result<Response<Full<Bytes>>> {
    let numbers = numbers_in(&request.into_body().collect().await?.to_bytes());
    while state.mood() == Mood::Silent {
        sleep(Duration::from_millis(20)).await;
    }
    let respond = |status: u16, kind: &str, body: &[u8]| {
        let response = Response::builder().status(status).header("content-type", kind);
        Ok(response.body(Bytes::copy_from_slice(body).into())?)
    };
    const PROTOBUF: &str = "application/x-protobuf";
    match numbers.iter().filter_map(|number| state.poison(*number)).max() {
        _ if state.mood() == Mood::Down => return respond(500, PROTOBUF, STATUS),
        Some(Poison::Crash) => {
            state.crashed.notify_one();
            sleep(Duration::from_secs(1)).await;
            return respond(503, "text/plain", b"");
        }
        Some(Poison::PlainError) => return respond(500, "text/plain", b"invalid temporality"),
        Some(Poison::Refused) => return respond(400, PROTOBUF, STATUS),
        Some(Poison::PartialSuccess) | None => {}
    }
    let (stored, dropped): (Vec<_>, Vec<_>) =
        numbers.into_iter().partition(|number| state.poison(*number).is_none());
    stored.into_iter().try_for_each(|number| state.tally.lock().write(number, Instant::now()))?;
    let partial_success = (!dropped.is_empty()).then(|| ExportLogsPartialSuccess {
        rejected_log_records: dropped.len() as i64,
        error_message: "too old".into(),
    });
    respond(200, PROTOBUF, &ExportLogsServiceResponse { partial_success }.encode_to_vec())
}

/// Under the `bytes` codec, each message's text is in the request as it was published.
fn numbers_in(request: &[u8]) -> Vec<usize> {
    const START: &[u8] = br#"{"n":"#;
    let number = |at: usize| {
        let digits = request[at + START.len()..].iter().take_while(|byte| byte.is_ascii_digit());
        digits.fold(0, |number, digit| number * 10 + usize::from(digit - b'0'))
    };
    memchr::memmem::find_iter(request, START).map(number).collect()
}
