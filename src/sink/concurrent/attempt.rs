//! Sends one request, and checks a failure against a request with no events.

use std::{mem, time::Duration};

use amqp_source_codecs::event::Signal;
use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;

use super::{ExportRequest, Exporter};
use crate::sink::{Failure, Receipt};

/// Narrowing down bad events makes many failures in a row, which share a check for this long.
const PASS_LASTS: Duration = Duration::from_millis(100);

/// A receiver that refuses a request with no events may refuse at random, be set up wrongly, or
/// only object to the emptiness. So for this long, its refusals are doubtful.
const REFUSAL_LASTS: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub(super) struct CheckedExporter<E> {
    pub exporter: E,
    checks: [Mutex<Checks>; Signal::ALL.len()],
}

/// How the latest requests with no events have fared.
#[derive(Debug, Default)]
struct Checks {
    passed_at: Option<Instant>,
    refused_at: Option<Instant>,
    /// The empty requests that had passed when the receiver was too busy for the next.
    passes: usize,
}

impl<E: Exporter> CheckedExporter<E> {
    pub(super) fn new(exporter: E) -> Self {
        Self { exporter, checks: Default::default() }
    }

    pub(super) async fn export(&self, request: &mut ExportRequest) -> Result<(), Failure> {
        let result = self.exporter.export(request).await;
        let (reason, is_refusal) = match &result {
            Err(Failure::Refuse(reason)) => (reason, true),
            Err(Failure::Retry(reason)) => (reason, false),
            _ => return result,
        };
        let is_final = is_refusal && request.events().nth(1).is_none();
        let checked = self.check(request.signal, is_final).await;
        let both = || format!("{reason}; a request with no events fails too");
        let wait = match (checked, is_refusal) {
            (Err(fatal @ Failure::Fatal(_)), _) => return Err(fatal),
            (Err(Failure::Retry(_)), false) => None,
            (Err(Failure::Unavailable(_, wait)), true) => wait,
            // The two failed in different ways, or both were refused, which shows nothing.
            (Err(_), _) => return Err(Failure::Retry(both())),
            _ if is_within(self.checks(request.signal).refused_at, REFUSAL_LASTS) => {
                return Err(Failure::Retry(reason.clone()));
            }
            // An outage may have ended just before the check.
            _ if is_final && !request.receipts.iter().all(Receipt::is_checked) => {
                request.receipts.iter_mut().for_each(Receipt::note_checked);
                return self.exporter.export(request).await;
            }
            _ => return result,
        };
        request.was_too_much = false;
        Err(Failure::Unavailable(both(), wait))
    }

    /// `is_final` means that the failure would blame an event at once, so it gets a check of its own.
    async fn check(&self, signal: Signal, is_final: bool) -> Result<(), Failure> {
        if !is_final && is_within(self.checks(signal).passed_at, PASS_LASTS) {
            return Ok(());
        }
        // A load balancer may take turns among good and bad nodes. With a fixed number of empty
        // requests, they could always reach the good ones, and the events the bad one.
        let (needed, passed) = (fastrand::usize(2..=3), mem::take(&mut self.checks(signal).passes));
        for passes in passed.min(needed - 1)..needed {
            let result = self.exporter.export_empty(signal).await;
            match result {
                Err(Failure::Refuse(_)) => self.checks(signal).refused_at = Some(Instant::now()),
                Err(Failure::Unavailable(..)) => self.checks(signal).passes = passes,
                _ => {}
            }
            result?;
        }
        self.checks(signal).passed_at = Some(Instant::now());
        Ok(())
    }

    fn checks(&self, signal: Signal) -> MutexGuard<'_, Checks> {
        self.checks[signal as usize].lock()
    }
}

fn is_within(time: Option<Instant>, age: Duration) -> bool {
    time.is_some_and(|time| time.elapsed() < age)
}
