//! What happens in one run, drawn from a seed.

use std::{ops::Range, time::Duration};

use fastrand::Rng;

/// How the receiver answers a request that it does not store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fault {
    /// 503, or no connection.
    Unavailable,
    /// 400, also to an empty request.
    Refusal,
    /// 500, also to an empty request.
    Error,
    /// 500, though an empty request passes.
    HiddenError,
    /// No answer until the timeout, also to an empty request.
    Silence,
}

/// What an event does to a request that has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Poison {
    Refused,
    /// The receiver names it, and stores the others.
    Named,
    Error,
    Hang,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Limit {
    EventsPerSecond(f64),
    RequestsPerSecond(f64),
    EventsPerRequest(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Action {
    CutConnection,
    Reload,
    /// A clean stop, and then a new run.
    Restart,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Scenario {
    pub messages: usize,
    pub events_per_message: usize,
    pub padding: usize,
    /// The time between two messages. With none, they are all a backlog.
    pub interval: Duration,
    /// How many messages in ten are metrics. The others are logs.
    pub metrics_in_ten: usize,
    pub settings: &'static str,
    pub resizes_freely: bool,
    pub latency: Duration,
    /// Whether only storing takes time, so that a failure can overtake an earlier success.
    pub fails_fast: bool,
    pub outages: Vec<(Range<Duration>, Fault)>,
    /// The chance that a request has this fault.
    pub flakiness: Option<(f64, Fault)>,
    pub limit: Option<Limit>,
    pub poison: Option<Poison>,
    /// The numbers of the poisonous events, in order.
    pub poisoned: Vec<usize>,
    /// An event that is stored whenever it comes alone.
    pub lucky: Option<usize>,
    /// Whether the receiver answers for each event, so that a rate limit or an error fails only some.
    pub answers_items: bool,
    pub actions: Vec<(Duration, Action)>,
}

impl Scenario {
    pub(super) fn draw(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let (messages, events_per_message) =
            pick(rng, [(3, 1), (60, 1), (40, 7), (1500, 1), (100, 20), (2, 1500)]);
        let mut scenario = Self {
            messages,
            events_per_message,
            padding: if events_per_message == 1 && messages < 100 {
                pick(rng, [0, 40_000])
            } else {
                0
            },
            interval: Duration::from_millis(pick(rng, [0, 0, 3, 120_000 / messages as u64])),
            metrics_in_ten: pick(rng, [0, 1, 10]),
            settings: pick(
                rng,
                ["", "", "prefetch_count: 1", "prefetch_count: 50", "max_in_flight_bytes: 2 MiB"],
            ),
            resizes_freely: rng.bool(),
            latency: Duration::from_millis(pick(rng, [1, 1, 50, 6000])),
            ..Self::default()
        };
        let faults =
            [Fault::Unavailable, Fault::Refusal, Fault::Error, Fault::HiddenError, Fault::Silence];
        for _ in 0..pick(rng, [0, 0, 1, 2]) {
            let (start, length) = (moment(rng), Duration::from_secs(pick(rng, [1, 7, 100, 5000])));
            scenario.outages.push((start..start + length, pick(rng, faults)));
        }
        if rng.u8(..4) == 0 {
            let fault =
                pick(rng, [Fault::Unavailable, Fault::Error, Fault::HiddenError, Fault::Refusal]);
            scenario.flakiness = Some((pick(rng, [0.02, 0.2, 0.5]), fault));
        }
        if rng.u8(..4) == 0 {
            let limits = [
                Limit::EventsPerSecond(100.0),
                Limit::RequestsPerSecond(2.0),
                Limit::EventsPerRequest(30),
            ];
            scenario.limit = Some(pick(rng, limits));
        }
        if rng.bool() {
            scenario.draw_poison(rng);
        }
        for _ in 0..pick(rng, [0, 0, 1, 4]) {
            let action = pick(rng, [Action::CutConnection, Action::Reload, Action::Restart]);
            scenario.actions.push((moment(rng), action));
        }
        scenario.actions.sort_by_key(|(at, _)| *at);
        scenario.fails_fast = rng.bool();
        scenario.answers_items = rng.u8(..3) == 0;
        scenario
    }

    pub(super) fn events(&self) -> usize {
        self.messages * self.events_per_message
    }

    pub(super) fn is_metric(&self, message: usize) -> bool {
        message % 10 < self.metrics_in_ten
    }

    pub(super) fn poison_of(&self, event: usize) -> Option<Poison> {
        self.poison.filter(|_| self.poisoned.binary_search(&event).is_ok())
    }

    pub(super) fn count(&self, action: Action) -> usize {
        self.actions.iter().filter(|(_, other)| *other == action).count()
    }

    /// Whether good events can fail in a way that a bad event would also explain.
    pub(super) fn has_doubtful_faults(&self) -> bool {
        self.flakiness.is_some_and(|(_, fault)| fault != Fault::Unavailable)
            || self
                .outages
                .iter()
                .any(|(_, fault)| matches!(fault, Fault::HiddenError | Fault::Refusal))
    }

    pub(super) fn has_doubtful_poison(&self) -> bool {
        matches!(self.poison, Some(Poison::Error | Poison::Hang))
    }

    /// Whether the receiver fails nothing but poison.
    pub(super) fn is_healthy(&self) -> bool {
        self.outages.is_empty() && self.flakiness.is_none() && self.limit.is_none()
    }

    /// Whether nothing but poison makes events wait.
    pub(super) fn is_quick(&self) -> bool {
        // Here two bad messages fill the memory, and have no good events left to show that the
        // receiver works. That cannot be told from an outage.
        let could_fill_memory = self.answers_items
            && self.has_doubtful_poison()
            && self.events_per_message > 1000
            && self.settings.contains("2 MiB");
        self.is_healthy()
            && self.latency.as_millis() == 1
            && self.actions.is_empty()
            && !could_fill_memory
    }

    fn draw_poison(&mut self, rng: &mut Rng) {
        let (poison, events) = (
            pick(rng, [Poison::Refused, Poison::Named, Poison::Error, Poison::Hang]),
            self.events(),
        );
        // Each try takes long with these, so many bad events would only make the run long.
        let is_costly = poison == Poison::Hang || self.latency.as_secs() > 0;
        // If bad messages fill the memory, they cannot be told from an outage.
        let could_fill_memory = poison == Poison::Error && self.padding > 0;
        self.poisoned = match rng.u8(..if is_costly || could_fill_memory { 2 } else { 5 }) {
            0 => vec![rng.usize(..events)],
            1 => Vec::from_iter((0..3).map(|_| rng.usize(..events))),
            2 => Vec::from_iter((0..events).filter(|_| rng.u8(..20) == 0)),
            3 => Vec::from_iter((0..events.min(300)).filter(|_| rng.u8(..10) < 7)),
            _ => Vec::from_iter(0..(events * 3 / 4).min(400)),
        };
        self.poisoned.sort_unstable();
        self.poison = Some(poison);
    }
}

/// A time that is often within the first moments of the run.
fn moment(rng: &mut Rng) -> Duration {
    let latest = pick(rng, [50, 5000, 120_000]);
    Duration::from_millis(rng.u64(..latest))
}

fn pick<T: Copy, const N: usize>(rng: &mut Rng, choices: [T; N]) -> T {
    choices[rng.usize(..N)]
}
