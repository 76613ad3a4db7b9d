//! A model of an HTTP receiver, behind the real request queue.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use amqp_source_codecs::event::{Event, Signal};
use async_trait::async_trait;
use tokio::time::{Instant, sleep};

use super::scenario::{Fault, Limit, Poison, Scenario};
use crate::sink::{ExportRequest, Exporter, Failure};

const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(super) struct Receiver {
    scenario: Arc<Scenario>,
    started_at: Instant,
    /// Each event that was stored, with the time since the start.
    pub stored: Arc<Mutex<Vec<(usize, Duration)>>>,
    /// A rate limit's tokens, and when they were counted. It saves up those of one second.
    tokens: Arc<Mutex<(f64, Instant)>>,
}

impl Receiver {
    pub(super) fn new(scenario: Arc<Scenario>) -> Self {
        let started_at = Instant::now();
        let tokens = Arc::new(Mutex::new((f64::INFINITY, started_at)));
        Self { scenario, started_at, stored: Arc::default(), tokens }
    }

    /// Takes the time of a request, and fails it for a reason other than its events.
    async fn receive(&self, is_harmless: bool) -> Result<(), Failure> {
        let Scenario { outages, flakiness, latency, fails_fast, .. } = &*self.scenario;
        let until_fault = if *fails_fast { Duration::from_millis(1) } else { *latency };
        sleep(until_fault).await;
        let outages = outages.iter().filter(|(span, _)| span.contains(&self.started_at.elapsed()));
        let by_chance = flakiness.filter(|(chance, _)| fastrand::f64() < *chance);
        let mut faults = outages.map(|(_, fault)| *fault).chain(by_chance.map(|(_, fault)| fault));
        match faults.find(|fault| *fault != Fault::HiddenError || !is_harmless) {
            None if is_harmless => Ok(()),
            None => {
                sleep(*latency - until_fault).await;
                Ok(())
            }
            Some(Fault::Unavailable) => Err(Failure::Unavailable("503".into(), None)),
            Some(Fault::Refusal) => Err(Failure::Refuse("400".into())),
            Some(Fault::Error | Fault::HiddenError) => Err(Failure::Retry("500".into())),
            Some(Fault::Silence) => Err(time_out().await),
        }
    }

    fn check_limit(&self, events: usize) -> Result<(), Failure> {
        let (rate, cost) = match self.scenario.limit {
            Some(Limit::EventsPerRequest(max)) if events > max => {
                return Err(Failure::Refuse("413".into()));
            }
            Some(Limit::EventsPerSecond(rate)) => (rate, events as f64),
            Some(Limit::RequestsPerSecond(rate)) => (rate, 1.0),
            _ => return Ok(()),
        };
        let (tokens, counted_at) = &mut *self.tokens.lock().unwrap();
        *tokens = rate.min(*tokens + rate * counted_at.elapsed().as_secs_f64());
        *counted_at = Instant::now();
        if *tokens < cost {
            return Err(Failure::Unavailable("429".into(), None));
        }
        *tokens -= cost;
        Ok(())
    }

    /// Stores the events that it can, and names the others, as a bulk API does.
    fn answer_items(&self, events: &[usize], request: &mut ExportRequest) -> Result<(), Failure> {
        let (mut answers, mut result) = (Vec::new(), Ok(()));
        for (index, &event) in events.iter().enumerate() {
            if let Some(Limit::EventsPerSecond(_)) = self.scenario.limit
                && let busy @ Err(_) = self.check_limit(1)
            {
                request.note_too_much();
                result = busy;
                break;
            }
            match self.scenario.poison_of(event) {
                Some(Poison::Error) => result = Err(Failure::Retry("500 for an item".into())),
                Some(_) => answers.push((index, Err("400 for an item".into()))),
                None => {
                    self.stored.lock().unwrap().push((event, self.started_at.elapsed()));
                    answers.push((index, Ok(())));
                }
            }
        }
        request.settle(answers);
        result
    }
}

#[async_trait]
impl Exporter for Receiver {
    async fn export(&self, request: &mut ExportRequest) -> Result<(), Failure> {
        let events = Vec::from_iter(request.events().map(number));
        self.receive(events == self.scenario.lucky.as_slice()).await?;
        let answers_items =
            self.scenario.answers_items && self.scenario.poison != Some(Poison::Hang);
        if !(answers_items && matches!(self.scenario.limit, Some(Limit::EventsPerSecond(_)))) {
            self.check_limit(events.len()).inspect_err(|_| request.note_too_much())?;
        }
        if answers_items {
            return self.answer_items(&events, request);
        }
        let poison_of = |event: &usize| self.scenario.poison_of(*event);
        match events.iter().find_map(poison_of) {
            Some(Poison::Refused) => return Err(Failure::Refuse("400 for an event".into())),
            Some(Poison::Error) => return Err(Failure::Retry("500".into())),
            Some(Poison::Hang) => {
                request.note_too_much();
                return Err(time_out().await);
            }
            Some(Poison::Named) | None => {}
        }
        let good = events.iter().filter(|event| poison_of(event).is_none());
        self.stored.lock().unwrap().extend(good.map(|event| (*event, self.started_at.elapsed())));
        let named = (0..events.len()).filter(|index| poison_of(&events[*index]).is_some());
        Err(Failure::StoredExcept(named.map(|index| (index, "named".into())).collect()))
    }

    async fn export_empty(&self, _: Signal) -> Result<(), Failure> {
        self.receive(true).await
    }
}

async fn time_out() -> Failure {
    sleep(TIMEOUT).await;
    Failure::Retry("no answer".into())
}

/// The last word of an event's line is its number.
fn number(event: &Event) -> usize {
    let line = event.frame().unwrap();
    let digits = line.rsplit(|byte| *byte == b' ').next().unwrap();
    str::from_utf8(digits).unwrap().parse().unwrap()
}
