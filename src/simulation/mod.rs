//! Runs the real pipeline, engine and request queue on a paused clock, between a model of a quorum
//! queue and a model of a receiver.
//!
//! `SEEDS=10000 cargo test --lib simulation -- --nocapture` runs more seeds, and prints the figures
//! that the manual gives. `FIRST_SEED` says where to start.

mod promises;
mod queue;
mod receiver;
mod scenario;

use std::{future::pending, num::NonZero, sync::Arc, time::Duration};

use queue::Queue;
use receiver::Receiver;
use scenario::{Action, Scenario};
use tokio::{
    join, runtime, select,
    time::{Instant, sleep, sleep_until},
};
use tokio_util::sync::CancellationToken;

use crate::{Pipeline, Source, broker::link::Resizing, config::SourceConfig, sink::Concurrent};

const SERIES: usize = 5;

/// After the scenario's messages, one of each signal follows this often. A bad event with nothing
/// behind it cannot be told from an outage.
const TRICKLE: Duration = Duration::from_secs(20);

/// Hundreds of refused events take over a day if half of all requests find the receiver busy.
const TIME_LIMIT: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// What came of a scenario.
struct Run {
    scenario: Arc<Scenario>,
    queue: Arc<Queue>,
    /// Each event that was stored, with the time since the start.
    stored: Vec<(usize, Duration)>,
    /// Whether every stop ended before its deadline.
    stopped_in_time: bool,
    /// Whether a stop reported the sink as failed.
    has_failed: bool,
}

fn run(scenario: Scenario, seed: u64) -> Run {
    fastrand::seed(seed);
    let runtime = runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    let (scenario, queue) = (Arc::new(scenario), Arc::new(Queue::default()));
    let mut run =
        Run { scenario, queue, stored: Vec::new(), stopped_in_time: true, has_failed: false };
    runtime.unwrap().block_on(async {
        let receiver = Receiver::new(run.scenario.clone());
        let (scenario, queue) = (run.scenario.clone(), run.queue.clone());
        select! {
            biased;
            () = produce(&scenario, &queue) => {}
            () = run.supervise(&receiver) => {}
            () = sleep(TIME_LIMIT) => panic!("it has stalled, with the seed {seed}: {scenario:?}"),
        }
        run.stored = receiver.stored.lock().unwrap().clone();
        run.stored.retain(|(event, _)| *event < scenario.events());
    });
    run
}

/// Publishes the messages, and returns once they are all acknowledged.
async fn produce(scenario: &Scenario, queue: &Queue) {
    let Scenario { messages, events_per_message: count, interval, .. } = *scenario;
    let padding = "x".repeat(scenario.padding);
    let line = |event: usize| format!("m,series={},pad=x{padding} v=1 {event}\n", event % SERIES);
    for index in 0..messages {
        let key = if scenario.is_metric(index) { "metric" } else { "log" };
        queue.publish(key, (index * count..(index + 1) * count).map(line).collect());
        if !interval.is_zero() {
            sleep(interval).await;
        }
    }
    while !queue.lock().messages[..messages].iter().all(|message| message.is_acknowledged) {
        sleep(TRICKLE).await;
        ["metric", "log"].into_iter().for_each(|key| queue.publish(key, line(scenario.events())));
    }
}

impl Run {
    /// Runs the pipeline for ever, and takes the scenario's actions.
    async fn supervise(&mut self, receiver: &Receiver) {
        let (scenario, queue, started_at) =
            (self.scenario.clone(), self.queue.clone(), Instant::now());
        let resizing =
            if scenario.resizes_freely { Resizing::Freely } else { Resizing::OnlyWhenFull };
        let mut actions = scenario.actions.iter();
        loop {
            let (first, stop) = (pipeline(&scenario, receiver), CancellationToken::new());
            let control = first.control();
            let act = async {
                for (at, action) in &mut actions {
                    sleep_until(started_at + *at).await;
                    match action {
                        Action::CutConnection => queue.cut_connection(),
                        Action::Reload => drop(control.reload(pipeline(&scenario, receiver))),
                        Action::Restart => {
                            stop.cancel();
                            return Instant::now();
                        }
                    }
                }
                pending().await
            };
            let running =
                first.run_each(|wiring| queue.clone().consume(wiring, resizing), stop.cancelled());
            let (result, stopped_at) = join!(running, act);
            self.has_failed |= result.is_err();
            self.stopped_in_time &= stopped_at.elapsed() < Duration::from_secs(30);
        }
    }
}

fn pipeline(scenario: &Scenario, receiver: &Receiver) -> Pipeline {
    let yaml = format!(
        "connection_string: amqp://unused
framing: {{method: newline_delimited}}
formats: [{{topic_match: metric, decoding: {{codec: influxdb}}}}]
{}",
        scenario.settings
    );
    let source = Source::new("source", SourceConfig::from_yaml(&yaml).unwrap()).unwrap();
    source.into_pipeline(Concurrent::new(receiver.clone(), NonZero::new(8).unwrap()))
}
