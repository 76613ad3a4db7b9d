//! What must hold in every run.

use std::{collections::HashSet, env, ops::Range, time::Duration};

use super::{
    Run, SERIES, run,
    scenario::{Action, Fault, Limit, Poison, Scenario},
};

/// With a healthy receiver that answers quickly, a good event is stored within this time, whatever
/// the bad events around it are.
const MAX_DELAY: Duration = Duration::from_secs(60);

/// The same if bad events make requests hang, for a good event that shares a batch with one. Each
/// halving then takes the 30 s of a timeout.
const MAX_DELAY_WITH_HANGS: Duration = Duration::from_secs(10 * 60);

fn seeds() -> Range<u64> {
    let number = |name, default| env::var(name).map_or(default, |text| text.parse().unwrap());
    let first = number("FIRST_SEED", 0);
    first..first + number("SEEDS", 150)
}

impl Run {
    fn events_of(&self, message: usize) -> Range<usize> {
        let count = self.scenario.events_per_message;
        message * count..(message + 1) * count
    }

    /// The good messages that are in the quarantine.
    fn wrongly_blamed(&self) -> Vec<usize> {
        let is_good =
            |message| self.events_of(message).all(|it| self.scenario.poison_of(it).is_none());
        let state = self.queue.lock();
        let is_blamed =
            |message: &usize| state.messages[*message].is_quarantined && is_good(*message);
        (0..self.scenario.messages).filter(is_blamed).collect()
    }

    fn repeats(&self) -> usize {
        self.stored.len() - HashSet::<usize>::from_iter(self.stored.iter().map(|it| it.0)).len()
    }

    /// The longest time from the publishing of an event to its storing.
    fn longest_delay(&self) -> Duration {
        let Scenario { interval, events_per_message, .. } = *self.scenario;
        let delay = |&(event, at): &(usize, Duration)| {
            at.saturating_sub(interval * (event / events_per_message) as u32)
        };
        self.stored.iter().map(delay).max().unwrap_or_default()
    }

    fn has_lost_nothing(&self) -> bool {
        let (stored, state) =
            (HashSet::<usize>::from_iter(self.stored.iter().map(|it| it.0)), self.queue.lock());
        let is_stored = |message| self.events_of(message).all(|event| stored.contains(&event));
        (0..self.scenario.messages).all(|it| is_stored(it) || state.messages[it].is_quarantined)
    }

    /// Whether each series first got its points in their order.
    fn has_kept_order(&self) -> bool {
        let (mut seen, mut latest) = (HashSet::new(), [0; SERIES]);
        let is_point =
            |event: &usize| self.scenario.is_metric(event / self.scenario.events_per_message);
        let mut points =
            self.stored.iter().map(|it| it.0).filter(is_point).filter(|it| seen.insert(*it));
        points.all(|point| std::mem::replace(&mut latest[point % SERIES], point) <= point)
    }

    /// Returns the first promise that the run broke.
    fn check(&self) -> Result<(), String> {
        let scenario = &*self.scenario;
        let ensure =
            |holds: bool, broken: &str| if holds { Ok(()) } else { Err(broken.to_owned()) };
        let (timeouts, peak_bytes, deliveries) = {
            let state = self.queue.lock();
            let deliveries = state.messages.iter().map(|message| message.deliveries).max();
            (state.timeouts, state.peak_bytes, deliveries.unwrap_or(0) as usize)
        };
        let (cuts, restarts) =
            (scenario.count(Action::CutConnection), scenario.count(Action::Restart));
        ensure(self.has_lost_nothing(), "a message is lost")?;

        // Decoding may pass the limit by half, by an overdraft, and by what is being read.
        let limit = if scenario.settings.contains("2 MiB") { 2 << 20 } else { 64 << 20 };
        ensure(peak_bytes <= limit * 13 / 8 + (1 << 20), &format!("it held {peak_bytes} bytes"))?;

        let is_silent = scenario.outages.iter().any(|(_, fault)| *fault == Fault::Silence);
        let may_be_silent = is_silent || scenario.poison == Some(Poison::Hang);
        ensure(!self.has_failed || may_be_silent, "a sink that answers was reported as failed")?;

        let has_one_fault = scenario.outages.len() == 1
            && scenario.flakiness.is_none()
            && scenario.poison.is_none();
        if !scenario.has_doubtful_faults() || has_one_fault {
            ensure(self.wrongly_blamed().is_empty(), "unavailability was blamed on a message")?;
        }
        // The end of such an outage fails a batch doubtfully, and a second failure may set it aside.
        let unclear = scenario.outages.iter().filter(|(_, fault)| *fault != Fault::Unavailable);
        if !scenario.has_doubtful_faults() && !scenario.has_doubtful_poison() && unclear.count() < 2
        {
            ensure(self.has_kept_order(), "a series is out of order")?;
        }
        if scenario.poison.is_none() && !scenario.has_doubtful_faults() {
            let allowed = 1 + cuts + restarts + scenario.outages.len();
            ensure(deliveries <= allowed, &format!("a message had {deliveries} deliveries"))?;
        }
        let stops_cleanly =
            self.stopped_in_time && scenario.is_healthy() && !scenario.has_doubtful_poison();
        if cuts + timeouts == 0 && (restarts == 0 || stops_cleanly) && !may_be_silent {
            ensure(self.repeats() == 0, &format!("{} events were repeated", self.repeats()))?;
        }
        if scenario.is_quick() {
            let has_hangs = scenario.poison == Some(Poison::Hang);
            let (delay, max) =
                (self.longest_delay(), if has_hangs { MAX_DELAY_WITH_HANGS } else { MAX_DELAY });
            ensure(delay <= max, &format!("a good event waited for {delay:?}"))?;
        }
        Ok(())
    }
}

#[test]
fn every_promise_holds_whatever_the_receiver_and_the_broker_do() {
    let mut broken = Vec::new();
    for seed in seeds() {
        let run = run(Scenario::draw(seed), seed);
        if let Err(promise) = run.check() {
            let poisoned = Vec::from_iter(run.scenario.poisoned.iter().copied().take(3));
            let brief = Scenario { poisoned, ..Scenario::clone(&run.scenario) };
            broken.push(format!("with the seed {seed}, {promise}: {brief:?}"));
        }
    }
    assert!(broken.is_empty(), "{}", broken.join("\n"));
}

/// A steady stream of single logs.
fn steady(messages: usize) -> Scenario {
    let (interval, latency) = (Duration::from_millis(100), Duration::from_millis(1));
    Scenario { messages, events_per_message: 1, interval, latency, ..Scenario::default() }
}

#[test]
fn random_errors_seldom_blame_a_good_event() {
    const MESSAGES: usize = 1000;
    let seeds = || seeds().step_by(50);
    for (fault, chance, most_in_a_million) in [
        (Fault::Error, 0.75, 0),
        (Fault::Refusal, 0.5, 1000),
        (Fault::HiddenError, 0.25, 0),
        (Fault::HiddenError, 0.5, 1000),
        (Fault::HiddenError, 0.75, 10_000),
        (Fault::HiddenError, 0.9, 10_000),
    ] {
        let scenario = Scenario { flakiness: Some((chance, fault)), ..steady(MESSAGES) };
        let blamed: usize =
            seeds().map(|seed| run(scenario.clone(), seed).wrongly_blamed().len()).sum();
        let sent = seeds().count() * MESSAGES;
        println!("{fault:?} with the chance {chance}: {blamed} of {sent} were blamed");
        assert!(blamed * 1_000_000 <= most_in_a_million * sent);
    }
}

#[test]
fn an_event_that_hangs_holds_up_metrics_for_three_timeouts_and_logs_for_none() {
    let hanging = Scenario { poison: Some(Poison::Hang), poisoned: vec![0], ..steady(3000) };
    for (metrics_in_ten, seconds) in [(10, 92), (0, 1)] {
        let run = run(Scenario { metrics_in_ten, ..hanging.clone() }, 0);
        assert!(run.longest_delay() < Duration::from_secs(seconds), "{:?}", run.longest_delay());
        assert_eq!(run.stored.len(), 2999);
    }
}

#[test]
fn a_rate_limit_is_used_to_at_least_half() {
    let backlog = Scenario { events_per_message: 10, interval: Duration::ZERO, ..steady(1000) };
    for (limit, least_seconds) in
        [(Limit::EventsPerSecond(100.0), 100), (Limit::RequestsPerSecond(1.0), 12)]
    {
        let took = run(Scenario { limit: Some(limit), ..backlog.clone() }, 0).longest_delay();
        println!("{limit:?}: 10,000 events took {took:.1?}");
        assert!(took.as_secs() <= 2 * least_seconds);
    }
}

#[test]
fn an_outage_of_any_length_and_its_reloads_spend_one_delivery() {
    let outages = vec![(Duration::ZERO..Duration::from_secs(2 * 60 * 60), Fault::Unavailable)];
    let actions = (1..30).map(|n| (Duration::from_secs(n * 100), Action::Reload)).collect();
    let run = run(Scenario { outages, actions, ..steady(20) }, 0);
    assert!(run.queue.lock().messages[..20].iter().all(|message| message.deliveries == 2));
    assert_eq!(run.check(), Ok(()));
}

#[test]
fn a_bad_event_holds_up_no_other_signal() {
    // Only the first message is a metric.
    let scenario = Scenario {
        metrics_in_ten: 1,
        poison: Some(Poison::Error),
        poisoned: vec![0],
        ..steady(10)
    };
    assert!(run(scenario, 0).longest_delay() < Duration::from_secs(5));
}

#[test]
fn successes_at_the_start_of_an_outage_condemn_nothing() {
    for seed in 0..10 {
        let start = Duration::from_millis(5000 + 130 * seed);
        // The receiver fails for a moment, works for another, and then fails for good.
        let [up, down] = [50, 400].map(|millis| start + Duration::from_millis(millis * (seed % 2)));
        let spans = [start..up, down..Duration::from_secs(70)];
        let outages = Vec::from(spans.map(|span| (span, Fault::HiddenError)));
        let [latency, interval] = [500, 20].map(Duration::from_millis);
        let run =
            run(Scenario { outages, latency, interval, fails_fast: true, ..steady(500) }, seed);
        assert_eq!(run.wrongly_blamed(), [0; 0]);
    }
}

#[test]
fn rare_scenarios_keep_the_promises() {
    // In the first, batches could recall each other for ever. The others have bad events and a rate limit.
    for seed in [1637, 4914, 7557, 8726] {
        let scenario = Scenario { answers_items: false, ..Scenario::draw(seed) };
        assert_eq!(run(scenario, seed).check(), Ok(()), "{seed}");
    }
}

#[test]
fn a_stray_success_in_an_outage_condemns_few_events() {
    let outages = vec![(Duration::ZERO..Duration::from_secs(70), Fault::HiddenError)];
    let scenario = Scenario { outages, lucky: Some(31), interval: Duration::ZERO, ..steady(200) };
    let run = run(scenario, 0);
    assert!(run.stored[0].1.as_secs() < 70);
    assert!(run.wrongly_blamed().len() <= 8, "{:?}", run.wrongly_blamed());
}

#[test]
fn a_doubtful_outage_takes_at_most_one_point_out_of_its_order() {
    for seed in 0..20 {
        let outages =
            vec![(Duration::ZERO..Duration::from_millis(4000 + 777 * seed), Fault::HiddenError)];
        let scenario =
            Scenario { outages, metrics_in_ten: 10, latency: Duration::from_secs(1), ..steady(60) };
        let stored = Vec::from_iter(run(scenario, seed).stored.into_iter().map(|(event, _)| event));
        assert!(stored.windows(2).filter(|pair| pair[0] > pair[1]).count() <= 1, "{stored:?}");
    }
}

#[test]
fn a_bad_event_is_found_among_random_unavailability() {
    for seed in 0..10 {
        let bad = Scenario { poison: Some(Poison::Error), poisoned: vec![5], ..steady(500) };
        let run = run(Scenario { flakiness: Some((0.3, Fault::Unavailable)), ..bad }, seed);
        assert!(run.longest_delay() < Duration::from_secs(40), "{:?}", run.longest_delay());
    }
}

#[test]
fn unavailability_after_doubtful_failures_keeps_the_order() {
    for seed in 0..20 {
        let change = Duration::from_millis(4000 + 333 * seed);
        let outages = vec![
            (Duration::ZERO..change, Fault::HiddenError),
            (change..change + Duration::from_secs(30), Fault::Unavailable),
        ];
        let scenario =
            Scenario { outages, metrics_in_ten: 10, latency: Duration::from_secs(1), ..steady(60) };
        assert!(run(scenario, seed).has_kept_order(), "{seed}");
    }
}
