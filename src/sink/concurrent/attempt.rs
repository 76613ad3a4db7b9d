//! Sends one request, and checks a failure against a request with no events.

use std::{
    sync::{Mutex, PoisonError},
    time::Duration,
};

use amqp_source_codecs::event::Signal;
use tokio::time::Instant;

use super::{ExportRequest, Exporter};
use crate::sink::Failure;

/// Narrowing down bad events makes many failures in a row, which share a check for this long.
const CHECK_LASTS: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub(super) struct CheckedExporter<E> {
    pub exporter: E,
    /// For each signal, when a request with no events last passed.
    passed_at: Mutex<[Option<Instant>; Signal::ALL.len()]>,
}

impl<E: Exporter> CheckedExporter<E> {
    pub(super) fn new(exporter: E) -> Self {
        Self { exporter, passed_at: Mutex::default() }
    }

    pub(super) async fn export(&self, request: &mut ExportRequest) -> Result<(), Failure> {
        let result = self.exporter.export(request).await;
        let (reason, is_final) = match &result {
            Err(Failure::Refuse(reason)) => (reason, request.events().nth(1).is_none()),
            Err(Failure::Retry(reason)) => (reason, false),
            _ => return result,
        };
        let wait = match self.check(request.signal, is_final).await {
            // An outage may have ended just before the check.
            Ok(()) if is_final => return self.exporter.export(request).await,
            Ok(()) => return result,
            Err(fatal @ Failure::Fatal(_)) => return Err(fatal),
            // Some receivers object to the emptiness itself, which says nothing about them.
            Err(Failure::Refuse(other)) if other != *reason => {
                return Err(Failure::Retry(reason.clone()));
            }
            Err(Failure::Unavailable(_, wait)) => wait,
            Err(_) => None,
        };
        request.was_too_much = false;
        Err(Failure::Unavailable(format!("{reason}; a request with no events fails too"), wait))
    }

    /// `is_final` means that the failure would blame an event at once, so it gets a check of its own.
    async fn check(&self, signal: Signal, is_final: bool) -> Result<(), Failure> {
        let passed_at = || self.passed_at.lock().unwrap_or_else(PoisonError::into_inner);
        if !is_final && passed_at()[signal as usize].is_some_and(|at| at.elapsed() < CHECK_LASTS) {
            return Ok(());
        }
        // A load balancer may take turns among good and bad nodes. With a fixed number of empty
        // requests, they could always reach the good ones, and the events the bad one.
        for _ in 0..fastrand::usize(2..=3) {
            self.exporter.export_empty(signal).await?;
        }
        passed_at()[signal as usize] = Some(Instant::now());
        Ok(())
    }
}
