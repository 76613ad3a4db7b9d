//! Runs the sinks and the consumers as tasks, and stops them all when one fails.

use std::{any::Any, collections::HashMap, pin::pin, sync::Arc, time::Duration};

use tokio::{
    select,
    task::{JoinError, JoinSet},
    time::timeout,
};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::{Pipeline, SinkEntry, inputs};
use crate::{
    Error,
    engine::{Wiring, propagate},
    sink::{Sink, SinkError, worker::SinkHandle},
};

/// How long the sinks get for their last flush. Every receipt is answered or given up by then.
const LAST_FLUSH_TIMEOUT: Duration = Duration::from_secs(5);

/// Runs `work` for each source, and returns what it gave for each. It ends when they all have.
pub(super) async fn run<
    T: Send + 'static,
    W: Future<Output = Result<T, Error>> + Send + 'static,
>(
    pipeline: Pipeline,
    is_replay: bool,
    work: fn(Arc<Wiring>) -> W,
    shutdown: impl Future,
) -> Result<Vec<T>, Error> {
    let outlets = inputs::resolve(&pipeline)?;
    let Pipeline { sources, sinks, monitor, .. } = pipeline;
    let (mut shutdown, stop) = (pin!(shutdown), CancellationToken::new());
    let (mut sinks, handles) = select! {
        started = Sinks::start(sinks) => started?,
        _ = &mut shutdown => return Ok(Vec::new()),
    };

    let (mut running, mut all_stats) = (JoinSet::new(), Vec::new());
    for (mut source, outlets) in sources.into_iter().map(|source| source.parts).zip(outlets) {
        source.policy = outlets.policy;
        let span = tracing::error_span!("source", name = source.name);
        let sinks = outlets.sinks.iter().map(|&index| handles[index].clone()).collect();
        let wiring = Wiring::new(source, outlets.router, sinks, stop.clone(), is_replay);
        all_stats.push(wiring.stats.clone());
        running.spawn(work(Arc::new(wiring)).instrument(span));
    }
    monitor.watch(all_stats);

    let (mut result, mut outputs) = (Ok(()), Vec::new());
    while !running.is_empty() {
        let ended = select! {
                    biased;
                    Some(ended) = sinks.next_ended() => ended,
                    Some(ended) = running.join_next() => match ended.unwrap_or_else(propagate) {
        Ok(output) => { outputs.push(output); continue; }
        Err(error) => Err(error),
        },
                    _ = &mut shutdown, if !stop.is_cancelled() => Ok(()),
                };
        stop.cancel();
        result = result.and(ended);
    }
    drop(handles);
    while let Ok(Some(ended)) = timeout(LAST_FLUSH_TIMEOUT, sinks.next_ended()).await {
        result = result.and(ended);
    }
    result.map(|()| outputs)
}

/// The sinks' tasks, with their names.
struct Sinks {
    tasks: JoinSet<Result<(), SinkError>>,
    names: HashMap<tokio::task::Id, String>,
}

impl Sinks {
    async fn start(entries: Vec<SinkEntry>) -> Result<(Self, Vec<SinkHandle>), Error> {
        let (mut sinks, mut handles) =
            (Self { tasks: JoinSet::new(), names: HashMap::new() }, Vec::new());
        for SinkEntry { name, acknowledges, sink, .. } in entries {
            let sink =
                started(sink).await.map_err(|error| Error::Sink { name: name.clone(), error })?;
            let (handle, work) = SinkHandle::new(&name, acknowledges, sink);
            let task = sinks.tasks.spawn(work.instrument(tracing::error_span!("sink", name)));
            sinks.names.insert(task.id(), name);
            handles.push(handle);
        }
        Ok((sinks, handles))
    }

    async fn next_ended(&mut self) -> Option<Result<(), Error>> {
        let (id, result) = match self.tasks.join_next_with_id().await? {
            Ok(ended) => ended,
            Err(panic) => (panic.id(), Err(panic_message(panic).into())),
        };
        Some(result.map_err(|error| Error::Sink { name: self.names[&id].clone(), error }))
    }
}

/// Starts a sink on a task of its own, so that a panic is an error here as it is later.
async fn started(mut sink: Box<dyn Sink>) -> Result<Box<dyn Sink>, SinkError> {
    let mut task = JoinSet::from_iter([async move { sink.start().await.map(|()| sink) }]);
    task.join_next().await.expect("there is one task").map_err(panic_message)?
}

fn panic_message(error: JoinError) -> String {
    let text = |payload: Box<dyn Any + Send>| {
        let literal = payload.downcast_ref::<&str>().map(|text| (*text).to_owned());
        literal.or_else(|| payload.downcast_ref::<String>().cloned())
    };
    format!("it panicked: {}", error.try_into_panic().ok().and_then(text).unwrap_or_default())
}
