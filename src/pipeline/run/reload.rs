//! Replaces one pipeline with the next, and rolls back if the next one fails to start.
//!
//! The new sinks start first. A source that consumes as before keeps running, and moves to the new
//! codecs, transforms and sinks. The other old sources settle what they have and stop, which stores
//! their stream positions. Only then do the new sources start, so no message is in both pipelines.
//!
//! A private queue stays bound, and is handed to a new source on the same broker host: the one with
//! the same name, or else one with the same bindings. One that no new source takes is drained and
//! deleted. If the reload then fails, it is created again, without the messages published in
//! between.

use std::{collections::BTreeSet, mem, sync::Arc, time::Duration};

use super::{Origin, Runner, Stage};
use crate::{
    ControlError, Error, Pipeline, Source,
    broker::{Connector, private_queue},
    config::ConfigError,
    engine::{Wiring, propagate, stats::Phase},
    pipeline::{control::Reply, inputs},
};

/// A reload whose sources have not all subscribed yet.
pub(super) struct Trial {
    /// The pipeline to go back to. Its sinks get no more events.
    old: Stage,
    reply: Reply,
}

impl Trial {
    /// Whether this queue goes back to the old pipeline if the reload fails.
    pub(super) fn lends(&self, queue: &str) -> bool {
        self.old.pipeline.sources.iter().any(|source| source.queue() == queue)
    }

    pub(super) async fn finish_old_sinks(self, more_time: Duration) -> Reply {
        finish_sinks(self.old, more_time).await;
        self.reply
    }
}

impl<T, W, F> Runner<T, F>
where
    F: Fn(Arc<Wiring>) -> W,
    T: Send + 'static,
    W: Future<Output = Result<T, Error>> + Send + 'static,
{
    pub(super) async fn reload(&mut self, pipeline: Pipeline, reply: Reply) -> Result<(), Error> {
        self.end_trial_if_ready().await;
        let checked = check_handover(&self.stage.pipeline, &pipeline);
        let (stop, started) = (self.stop.clone(), async {
            checked?;
            Stage::start(pipeline).await
        });
        let next = match stop.run_until_cancelled(started).await {
            Some(Ok(next)) => next,
            Some(Err(error)) => {
                let _ = reply.send(Err(ControlError::Failed(error)));
                return Ok(());
            }
            None => return Ok(()),
        };
        let replaced = self.switch_to(next).await;
        let (old, superseded) = match self.trial.take() {
            // The previous reload never became ready, so a rollback still goes to the pipeline
            // before it.
            Some(Trial { old, reply }) => (old, Some(Trial { old: replaced, reply })),
            None => (replaced, None),
        };
        self.trial = Some(Trial { old, reply });
        let started = self.start_sources(Origin::Pipeline);
        if let Some(trial) = superseded {
            let _ = trial.finish_old_sinks(self.stop_timeout).await.send(Ok(()));
        }
        started
    }

    pub(super) async fn end_trial_if_ready(&mut self) {
        let monitor = &self.monitor;
        if let Some(trial) = self.trial.take_if(|_| monitor.snapshot().is_ready) {
            self.running.values().for_each(|source| source.wiring.set_borrows_queue(false));
            let _ = trial.finish_old_sinks(self.stop_timeout).await.send(Ok(()));
        }
    }

    /// Goes back to the old pipeline if a reload is in progress. Otherwise `error` ends the run.
    pub(super) async fn roll_back(&mut self, error: Error) -> Result<(), Error> {
        let Some(Trial { old, reply }) = self.trial.take() else { return Err(error) };
        let failed = self.switch_to(old).await;
        let started = self.start_sources(Origin::Rollback);
        finish_sinks(failed, self.stop_timeout).await;
        let _ = reply.send(Err(ControlError::Failed(error)));
        started
    }

    /// Stops the sources that cannot go on in `next`, and makes that the stage. Returns the stage
    /// that it replaces.
    async fn switch_to(&mut self, mut next: Stage) -> Stage {
        let mut kept = Vec::new();
        for source in &self.stage.pipeline.sources {
            let is_live =
                self.running.get(source.name()).is_some_and(|it| !it.wiring.stop.is_cancelled());
            if is_live && goes_on(source, &self.stage.pipeline, &next.pipeline) {
                let successor =
                    next.pipeline.sources.iter_mut().filter(|it| it.name() == source.name());
                successor.for_each(|it| it.parts.connector = source.parts.connector.clone());
                kept.push(source.name().to_owned());
            }
        }
        let handovers =
            hand_over_queues(&self.stage.pipeline.sources, &mut next.pipeline.sources, &kept);
        for (name, source) in self.running.iter().filter(|(name, _)| !kept.contains(name)) {
            source.wiring.stats.set_phase(Phase::Stopping);
            source
                .wiring
                .stop_for_reload(handovers.iter().any(|handover| handover.source == *name));
        }
        while self.running.keys().any(|name| !kept.contains(name))
            && let Some(ended) = self.tasks.join_next().await
        {
            // The reload goes on after an error, since it may be meant to replace a sink that
            // hangs.
            if let Err(error) = self.handle_end(ended.unwrap_or_else(propagate)) {
                tracing::warn!("a source did not stop cleanly, so messages may repeat: {error}");
            }
        }
        for Handover { from, to, .. } in &handovers {
            private_queue::rebind(&from.subscription.topology, to).await;
        }
        mem::replace(&mut self.stage, next)
    }
}

/// Whether `source` of the pipeline `from` can keep running in `to`. It must still feed each of its
/// sinks there, since events may be waiting for them.
fn goes_on(source: &Source, from: &Pipeline, to: &Pipeline) -> bool {
    let sinks = |pipeline: &Pipeline, source| {
        let indices = inputs::resolve_one(pipeline, source).map(|it| it.sinks).unwrap_or_default();
        let sinks = indices.into_iter().map(|index| &pipeline.sinks[index]);
        BTreeSet::from_iter(sinks.map(|sink| (sink.name.clone(), sink.acknowledges)))
    };
    let mut successors = to.sources.iter().filter(|new| new.consumes_as(source));
    successors.any(|new| sinks(from, source).is_subset(&sinks(to, new)))
}

/// A source that was left running needs `more_time` for the old sinks to answer.
async fn finish_sinks(stage: Stage, more_time: Duration) {
    if let Err(error) = stage.sinks.finish(more_time).await {
        tracing::warn!("in the pipeline that was replaced, {error}");
    }
}

/// A private queue that goes from an old source to a new one.
struct Handover {
    /// The old source's name.
    source: String,
    from: Connector,
    to: Connector,
}

/// Gives each private queue to the new source of the same name, or else of the same bindings.
fn hand_over_queues(old: &[Source], new: &mut [Source], kept: &[String]) -> Vec<Handover> {
    let is_free =
        |source: &Source| source.has_private_queue() && !kept.iter().any(|it| it == source.name());
    let mut givers: Vec<_> = old.iter().filter(|source| is_free(source)).collect();
    let mut takers: Vec<_> = new.iter_mut().filter(|source| is_free(source)).collect();
    let mut handovers = Vec::new();
    let likenesses: [fn(&Source, &Source) -> bool; 2] = [
        |old, new| old.name() == new.name(),
        |old, new| old.topology().bindings == new.topology().bindings,
    ];
    for is_like in likenesses {
        takers.retain_mut(|taker| {
            let fits = |giver: &&Source| giver.shares_broker_with(taker) && is_like(giver, taker);
            let Some(index) = givers.iter().position(fits) else { return true };
            let (giver, to) = (givers.remove(index), &mut taker.parts.connector);
            to.subscription.topology.adopt_private_queue(giver.queue());
            let from = giver.parts.connector.clone();
            handovers.push(Handover { source: giver.name().into(), from, to: to.clone() });
            false
        });
    }
    handovers
}

/// Refuses a reload in which a source would lose or repeat messages.
fn check_handover(from: &Pipeline, to: &Pipeline) -> Result<(), ConfigError> {
    for old in &from.sources {
        let (subscription, topology) = (&old.parts.connector.subscription, old.topology());
        let reads_on = |new: &&Source| {
            let is_same_node = new.topology().node == topology.node && new.shares_broker_with(old);
            is_same_node
                || new.name() == old.name() && new.has_private_queue() && topology.is_private
        };
        let Some(new) = to.sources.iter().find(reads_on) else { continue };
        // It must also be able to keep running if the reload is rolled back.
        if goes_on(old, from, to) && goes_on(new, to, from) {
            continue;
        }
        let cause = if subscription.range.is_some() {
            "a range would be read again from its start"
        } else if topology.is_auto_delete() {
            "its `auto_delete` queue would go with its consumer, and lose its messages"
        } else if topology.may_be_transient_subscription() && subscription.stream.is_none() {
            "if its `node` is a topic, what is published meanwhile would be lost, which `queue` or `subscription` avoids"
        } else if subscription.data_dir != new.parts.connector.subscription.data_dir {
            "`data_dir` has changed, and its stream position and quarantine files are in the old one"
        } else {
            continue;
        };
        let message =
            format_args!("a reload cannot carry this source over: {cause}; restart instead");
        return Err(ConfigError::new("", message).inside(old.name()).under("sources"));
    }
    Ok(())
}
