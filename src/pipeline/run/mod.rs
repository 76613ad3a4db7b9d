//! Runs the sinks and the sources as tasks, changes them on request, and stops them when one fails.

mod reload;

use std::{collections::HashMap, future::pending, mem, pin::pin, sync::Arc, time::Duration};

use reload::Trial;
use tokio::{select, task::JoinSet, time::sleep};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::{
    ControlError, DEFAULT_STOP_TIMEOUT, Pipeline,
    control::{Reply, Request, Requests},
    inputs::{self, Outlets},
    sinks::Sinks,
};
use crate::{
    Error, Monitor, Source,
    config::ConfigError,
    engine::{Downstream, Wiring, propagate, stats::Phase},
};

/// How often a reload checks whether its new sources have subscribed.
const TRIAL_POLL: Duration = Duration::from_millis(20);

pub(super) async fn run<T, W>(
    mut pipeline: Pipeline,
    work: impl Fn(Arc<Wiring>) -> W,
    shutdown: impl Future,
) -> Result<Vec<T>, Error>
where
    T: Send + 'static,
    W: Future<Output = Result<T, Error>> + Send + 'static,
{
    let (requests, monitor) = (mem::take(&mut pipeline.requests), pipeline.monitor());
    let (mut shutdown, stop) = (pin!(shutdown), CancellationToken::new());
    let stop_timeout = pipeline.stop_timeout.unwrap_or(DEFAULT_STOP_TIMEOUT);
    let stage = select! {
        started = Stage::start(pipeline) => started?,
        _ = &mut shutdown => return Ok(Vec::new()),
    };
    let runner = Runner {
        stage,
        trial: None,
        tasks: JoinSet::new(),
        running: HashMap::new(),
        outputs: Vec::new(),
        has_come_to_end: false,
        monitor: monitor.clone(),
        stop: stop.clone(),
        stop_timeout,
        work,
    };
    let pass_on_shutdown = async {
        stop.run_until_cancelled(shutdown).await;
        stop.cancel();
        pending().await
    };
    select! {
        biased;
        never = pass_on_shutdown => never,
        result = runner.run(requests) => result,
        never = monitor.refresh_gauges() => never,
    }
}

/// A pipeline whose sinks have started. A reload goes from one of these to the next.
struct Stage {
    pipeline: Pipeline,
    sinks: Sinks,
}

impl Stage {
    async fn start(mut pipeline: Pipeline) -> Result<Self, Error> {
        inputs::resolve(&pipeline)?;
        // A reloaded pipeline's own controls are not used, so their requests get `NotRunning`.
        pipeline.requests = Requests::default();
        Ok(Self { sinks: Sinks::start(&mut pipeline.sinks).await?, pipeline })
    }

    fn downstream(&self, source: &Source, monitor: &Monitor) -> Result<Downstream, ConfigError> {
        let Outlets { router, sinks, has_program } = inputs::resolve_one(&self.pipeline, source)?;
        let sinks = sinks.into_iter().map(|index| &self.sinks.handles[index]);
        let sinks = sinks.map(|sink| (sink.clone(), monitor.watch_sink(&sink.name))).collect();
        Ok(Downstream { processor: source.parts.processor.clone(), router, sinks, has_program })
    }
}

struct Runner<T, F> {
    stage: Stage,
    trial: Option<Trial>,
    /// The sources' tasks. Each returns its source's name with the result.
    tasks: JoinSet<(String, Result<T, Error>)>,
    running: HashMap<String, Running>,
    outputs: Vec<T>,
    /// Whether a source has ended by itself, at the end of a range or a quarantine. The run then
    /// ends with the last source.
    has_come_to_end: bool,
    monitor: Monitor,
    /// Stops the whole pipeline.
    stop: CancellationToken,
    stop_timeout: Duration,
    work: F,
}

struct Running {
    wiring: Arc<Wiring>,
    origin: Origin,
    /// The callers that are waiting for this source to stop.
    stop_replies: Vec<Reply>,
}

/// Why a source was started, which decides what its failure means.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    /// The source is a part of the pipeline, which fails if it does.
    Pipeline,
    /// The source was restarted after a failed reload. It has worked before, so a refusal by the
    /// broker is retried.
    Rollback,
    /// The host started the source. If it fails, the others go on.
    Host,
}

impl<T, W, F> Runner<T, F>
where
    F: Fn(Arc<Wiring>) -> W,
    T: Send + 'static,
    W: Future<Output = Result<T, Error>> + Send + 'static,
{
    async fn run(mut self, mut requests: Requests) -> Result<Vec<T>, Error> {
        self.start_sources(Origin::Pipeline)?;
        let (stop, mut result) = (self.stop.clone(), Ok(()));
        while !stop.is_cancelled() {
            let step = select! {
                biased;
                () = stop.cancelled() => Ok(()),
                Some(ended) = self.stage.sinks.next_ended() => ended.map(|()| stop.cancel()),
                Some(ended) = self.tasks.join_next() => self.handle_end(ended.unwrap_or_else(propagate)),
                Some((request, reply)) = requests.receiver.recv() => self.handle(request, reply).await,
                () = sleep(TRIAL_POLL), if self.trial.is_some() => {
                    self.end_trial_if_ready().await;
                    Ok(())
                }
            };
            if let Err(error) = step {
                result = self.roll_back(error).await;
            }
            let is_done = self.has_come_to_end && self.running.is_empty() && self.trial.is_none();
            if is_done || result.is_err() {
                stop.cancel();
            }
        }
        drop(requests);
        self.running.values().for_each(|source| source.wiring.stats.set_phase(Phase::Stopping));
        while !self.tasks.is_empty() {
            result = result.and(select! {
                biased;
                Some(ended) = self.stage.sinks.next_ended() => ended,
                Some(ended) = self.tasks.join_next() => self.handle_end(ended.unwrap_or_else(propagate)),
            });
        }
        if let Some(trial) = self.trial.take() {
            trial.finish_old_sinks(Duration::ZERO).await;
        }
        result.and(self.stage.sinks.finish(Duration::ZERO).await).map(|()| self.outputs)
    }

    async fn handle(&mut self, request: Request, reply: Reply) -> Result<(), Error> {
        match request {
            Request::Start(source) => drop(reply.send(self.add_source(*source))),
            Request::Stop(name) => self.stop_source(name, reply),
            Request::Reload(pipeline) => return self.reload(*pipeline, reply).await,
        }
        Ok(())
    }

    /// Handles the end of a source. Returns its error if that also fails the pipeline.
    fn handle_end(&mut self, (name, result): (String, Result<T, Error>)) -> Result<(), Error> {
        let Some(Running { wiring, origin, stop_replies }) = self.running.remove(&name) else {
            return Ok(());
        };
        let mut result = result.map(|output| self.outputs.push(output));
        if let Err(error) = &result {
            wiring.stats.note_error(error);
        }
        if !stop_replies.is_empty() {
            self.monitor.withdraw(&name);
            for reply in stop_replies {
                let _ = reply.send(mem::replace(&mut result, Ok(())).map_err(ControlError::Failed));
            }
            return Ok(());
        }
        wiring.stats.set_phase(if result.is_ok() { Phase::Ended } else { Phase::Failed });
        if origin == Origin::Host {
            if let Err(error) = result {
                tracing::error!("a source has failed, and the others go on: {error}");
            }
            return Ok(());
        }
        self.has_come_to_end = true;
        result
    }

    /// Starts the stage's sources. Those that a reload has left running get the stage's sinks.
    fn start_sources(&mut self, origin: Origin) -> Result<(), Error> {
        self.has_come_to_end = false;
        for source in self.stage.pipeline.sources.clone() {
            let downstream = self.stage.downstream(&source, &self.monitor)?;
            match self.running.get(source.name()) {
                Some(kept) => drop(kept.wiring.downstream.send_replace(downstream.into())),
                None => self.spawn(source, downstream, origin),
            }
        }
        let Pipeline { sources, sinks, .. } = &self.stage.pipeline;
        let sinks = Vec::from_iter(sinks.iter().map(|sink| sink.name.as_str()));
        self.monitor.note_start(&Vec::from_iter(sources.iter().map(Source::name)), &sinks);
        Ok(())
    }

    fn add_source(&mut self, source: Source) -> Result<(), ControlError> {
        if self.running.contains_key(source.name()) {
            return Err(ControlError::AlreadyRunning(source.name().into()));
        }
        let downstream = self.stage.downstream(&source, &self.monitor).map_err(Error::Config)?;
        let pipeline = &mut self.stage.pipeline;
        pipeline.sources.retain(|earlier| earlier.name() != source.name());
        pipeline.sources.push(source.clone());
        self.spawn(source, downstream, Origin::Host);
        Ok(())
    }

    fn stop_source(&mut self, name: String, reply: Reply) {
        let sources = &mut self.stage.pipeline.sources;
        let is_known = sources.extract_if(.., |source| source.name() == name).count() > 0;
        match self.running.get_mut(&name) {
            Some(Running { wiring, stop_replies, .. }) => {
                wiring.stats.set_phase(Phase::Stopping);
                wiring.stop.cancel();
                stop_replies.push(reply);
            }
            None if is_known => {
                self.monitor.withdraw(&name);
                let _ = reply.send(Ok(()));
            }
            None => drop(reply.send(Err(ControlError::UnknownSource(name)))),
        }
    }

    fn spawn(&mut self, source: Source, downstream: Downstream, origin: Origin) {
        let borrows_queue = self.trial.as_ref().is_some_and(|trial| trial.lends(source.queue()));
        let (name, stop) = (source.name().to_owned(), self.stop.child_token());
        let mut wiring =
            Wiring::new(source.parts, downstream, &self.monitor, stop, self.stop_timeout);
        wiring.set_borrows_queue(borrows_queue);
        wiring.has_run_before = origin == Origin::Rollback;
        let (wiring, span) = (Arc::new(wiring), tracing::error_span!("source", name));
        let work = (self.work)(wiring.clone()).instrument(span);
        self.running.insert(name.clone(), Running { wiring, origin, stop_replies: Vec::new() });
        self.tasks.spawn(async { (name, work.await) });
    }
}
