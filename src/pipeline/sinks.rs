//! The tasks that run a pipeline's sinks.

use std::{any::Any, collections::HashMap, mem, time::Duration};

use tokio::{
    task::{JoinError, JoinSet},
    time::timeout,
};
use tracing::Instrument;

use super::SinkEntry;
use crate::{
    Error,
    sink::{Blackhole, Sink, SinkError, worker::SinkHandle},
};

/// How long the sinks get for their last flush. Every receipt is answered or given up by then.
const LAST_FLUSH_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Sinks {
    /// In the order of the pipeline's entries.
    pub handles: Vec<SinkHandle>,
    tasks: JoinSet<Result<(), SinkError>>,
    names: HashMap<tokio::task::Id, String>,
}

impl Sinks {
    /// Starts the sinks. The entries keep their names and inputs, which sources that start later
    /// need.
    pub(super) async fn start(entries: &mut [SinkEntry]) -> Result<Self, Error> {
        let mut sinks = Self::default();
        for SinkEntry { name, acknowledges, sink, .. } in entries {
            let sink = started(mem::replace(sink, Box::new(Blackhole))).await;
            let sink = sink.map_err(|error| Error::Sink { name: name.clone(), error })?;
            let (handle, work) = SinkHandle::new(name, *acknowledges, sink);
            let span = tracing::error_span!("sink", name = name.as_str());
            let task = sinks.tasks.spawn(work.instrument(span));
            sinks.names.insert(task.id(), name.clone());
            sinks.handles.push(handle);
        }
        Ok(sinks)
    }

    /// While sources run, a sink ends only if it fails or its host closes it.
    pub(super) async fn next_ended(&mut self) -> Option<Result<(), Error>> {
        let (id, result) = match self.tasks.join_next_with_id().await? {
            Ok(ended) => ended,
            Err(panic) => (panic.id(), Err(panic_message(panic).into())),
        };
        Some(result.map_err(|error| Error::Sink { name: self.names[&id].clone(), error }))
    }

    /// Flushes the sinks for the last time. Their sources must have ended or moved to other sinks,
    /// for which they get `more_time`.
    pub(super) async fn finish(mut self, more_time: Duration) -> Result<(), Error> {
        self.handles.clear();
        let mut result = Ok(());
        while let Ok(Some(ended)) = timeout(LAST_FLUSH_TIMEOUT + more_time, self.next_ended()).await
        {
            result = result.and(ended);
        }
        result
    }
}

/// Starts a sink on its own task, so that a panic in `start` becomes an error, as any later one
/// does.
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
