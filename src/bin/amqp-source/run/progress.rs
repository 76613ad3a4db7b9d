//! A run's numbers for people: the status line, and the summary at the end.

use std::time::{Duration, Instant};

use amqp_source::{Monitor, Snapshot};
use tokio::time::sleep;

use crate::{log, text::compact};

pub const REFRESH: Duration = Duration::from_millis(500);
const BAR_COLUMNS: usize = 16;

/// Keeps the status line up to date for ever.
pub async fn show(monitor: Monitor, is_drain: bool) {
    let (mut events, mut at) = (0, Instant::now());
    loop {
        sleep(REFRESH).await;
        let now = monitor.snapshot();
        let rate = (now.events - events) as f64 / at.elapsed().as_secs_f64();
        log::show_status(line(&now, rate, is_drain));
        (events, at) = (now.events, Instant::now());
    }
}

pub fn summarise(totals: &Snapshot, elapsed: Duration) {
    let if_any = |count| (count > 0).then_some(count);
    tracing::info!(
        messages = totals.messages,
        events = totals.events,
        bytes = totals.bytes,
        undecodable = if_any(totals.undecodable),
        dropped = if_any(totals.dropped),
        refused = if_any(totals.refused),
        quarantined = if_any(totals.quarantined),
        removed = if_any(totals.removed),
        redeliveries = if_any(totals.redeliveries),
        retries = if_any(totals.retries),
        reconnects = if_any(totals.reconnects),
        seconds = elapsed.as_millis() as f64 / 1000.0,
        "stopped"
    );
}

fn line(now: &Snapshot, rate: f64, is_drain: bool) -> String {
    let state = match now.backlog_at_start {
        _ if !now.is_ready => "not consuming".into(),
        Some(backlog @ 1..) if is_drain => bar(now.messages.saturating_sub(now.in_flight), backlog),
        _ => "consuming".into(),
    };
    let counted = |count: u64, what| format!("{} {what}", compact(count as f64));
    let mut parts = vec![
        state,
        counted(now.messages, "messages"),
        counted(now.events, "events"),
        format!("{}/s", compact(rate)),
    ];
    let rare = [
        (now.undecodable, "undecodable"),
        (now.dropped, "dropped"),
        (now.refused, "refused"),
        (now.quarantined, "quarantined"),
        (now.retries, "retries"),
        (now.reconnects, "reconnects"),
        (now.in_flight, "in flight"),
    ];
    parts
        .extend(rare.into_iter().filter(|(count, _)| *count > 0).map(|(n, what)| counted(n, what)));
    parts.join("  ")
}

/// Producers may add to the backlog meanwhile, so `done` can pass `total`.
pub fn bar(done: u64, total: u64) -> String {
    let share = (done as f64 / total as f64).min(1.0);
    let filled = "█".repeat((share * BAR_COLUMNS as f64) as usize);
    format!("{filled:░<BAR_COLUMNS$} {:>3}%", (share * 100.0) as u8)
}
