//! Replaces one pipeline with the next, and rolls back if the next one fails to start.
//!
//! The new sinks start first. Then the old sources settle what they have and stop, which stores
//! their stream positions. Only then do the new sources start, so no message is in both pipelines.

use std::mem;

use super::{Origin, Runner, Stage};
use crate::{
    ControlError, Error, Pipeline, Source,
    broker::{Connector, topology::private_queue},
    config::ConfigError,
    engine::{propagate, stats::Phase},
    pipeline::control::Reply,
};

/// A reload whose sources have not all subscribed yet.
pub(super) struct Trial {
    /// The pipeline to go back to. Its sinks are idle.
    old: Stage,
    reply: Reply,
}

impl Trial {
    /// Whether this queue goes back to the old pipeline if the reload fails.
    pub(super) fn lends(&self, queue: &str) -> bool {
        self.old.pipeline.sources.iter().any(|source| source.queue() == queue)
    }

    pub(super) async fn finish_old_sinks(self) -> Reply {
        finish_sinks(self.old).await;
        self.reply
    }
}

impl<T, W> Runner<T, W>
where
    T: Send + 'static,
    W: Future<Output = Result<T, Error>> + Send + 'static,
{
    pub(super) async fn reload(&mut self, pipeline: Pipeline, reply: Reply) -> Result<(), Error> {
        self.end_trial_if_ready().await;
        let checked = check_handover(&self.stage.pipeline.sources, &pipeline.sources);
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
        let old = match self.trial.take() {
            // The previous reload never became ready, so a rollback still goes to the pipeline
            // before it.
            Some(Trial { old, reply }) => {
                finish_sinks(replaced).await;
                let _ = reply.send(Ok(()));
                old
            }
            None => replaced,
        };
        self.trial = Some(Trial { old, reply });
        self.start_sources(Origin::Pipeline)
    }

    pub(super) async fn end_trial_if_ready(&mut self) {
        let monitor = &self.monitor;
        if let Some(trial) = self.trial.take_if(|_| monitor.snapshot().is_ready) {
            self.running.values().for_each(|source| source.wiring.set_borrows_queue(false));
            let _ = trial.finish_old_sinks().await.send(Ok(()));
        }
    }

    /// Goes back to the old pipeline if a reload is in progress. Otherwise `error` ends the run.
    pub(super) async fn roll_back(&mut self, error: Error) -> Result<(), Error> {
        let Some(Trial { old, reply }) = self.trial.take() else { return Err(error) };
        let failed = self.switch_to(old).await;
        finish_sinks(failed).await;
        let started = self.start_sources(Origin::Rollback);
        let _ = reply.send(Err(ControlError::Failed(error)));
        started
    }

    /// Stops every source, and makes `next` the stage. Returns the stage that it replaces.
    async fn switch_to(&mut self, mut next: Stage) -> Stage {
        let handovers = hand_over_queues(&self.stage.pipeline.sources, &mut next.pipeline.sources);
        for (name, source) in &self.running {
            source.wiring.stats.set_phase(Phase::Stopping);
            source
                .wiring
                .stop_for_reload(handovers.iter().any(|handover| handover.source == *name));
        }
        while let Some(ended) = self.tasks.join_next().await {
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

async fn finish_sinks(stage: Stage) {
    if let Err(error) = stage.sinks.finish().await {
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
fn hand_over_queues(old: &[Source], new: &mut [Source]) -> Vec<Handover> {
    let mut givers: Vec<_> = old.iter().filter(|source| source.has_private_queue()).collect();
    let mut takers: Vec<_> = new.iter_mut().filter(|source| source.has_private_queue()).collect();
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
fn check_handover(old: &[Source], new: &[Source]) -> Result<(), ConfigError> {
    for old in old {
        let (subscription, topology) = (&old.parts.connector.subscription, old.topology());
        let reads_on = |new: &&Source| {
            let is_same_node = new.topology().node == topology.node && new.shares_broker_with(old);
            is_same_node
                || new.name() == old.name() && new.has_private_queue() && topology.is_private
        };
        let Some(new) = new.iter().find(reads_on) else { continue };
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
