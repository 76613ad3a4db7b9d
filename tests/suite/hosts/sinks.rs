//! A host's sink under the test kit.

use std::time::Duration;

use amqp_source::{
    Error, async_trait,
    event::Event,
    sink::{self, Batch, Blackhole, Failure, Receipt, Sink, SinkError},
    testing::{Fate, Message, TestRun},
};
use serde_json::json;

use super::{events, numbered, source};
use crate::support::number;

fn numbers(events: &[Event]) -> Vec<u64> {
    events.iter().map(number).collect()
}

#[tokio::test]
async fn an_error_gives_its_cause_as_its_source() {
    let sink = sink::from_fn(|_| async { Err(Failure::Fatal(std::fmt::Error.into())) });
    let error = numbered(1).run(sink).await.unwrap_err();
    assert!(std::error::Error::source(&error).unwrap().is::<std::fmt::Error>(), "{error:?}");
}

#[tokio::test]
async fn a_test_message_has_its_metadata() {
    let message = Message::new("{}")
        .with_exchange("logs")
        .with_routing_key("app.info")
        .with_header("tenant", 7)
        .with_timestamp("2026-01-02T03:04:05Z".parse().unwrap());
    let events = events(source(json!({"headers_key": "h"})), message).await;
    let written = json!({
        "routing": "app.info", "exchange": "logs", "offset": 1, "h": {"tenant": 7},
        "source_type": "amqp", "timestamp": "2026-01-02T03:04:05Z",
    });
    assert_eq!(json!(events), json!([written]));
}

#[tokio::test]
async fn a_run_with_no_messages_ends() {
    assert_eq!(numbered(0).run(Blackhole).await.unwrap().messages, []);
}

#[tokio::test(start_paused = true)]
async fn a_sink_sees_the_number_of_each_attempt() {
    struct ThirdTime;

    #[async_trait]
    impl Sink for ThirdTime {
        async fn send(&mut self, _: Batch, receipt: Receipt) -> Result<(), SinkError> {
            match receipt.attempt() {
                3 => receipt.confirm(),
                _ => receipt.retry("busy"),
            }
            Ok(())
        }
    }
    let report = numbered(2).run(ThirdTime).await.unwrap();
    assert_eq!(numbers(&report.retried), [0, 1, 0, 1]);
    assert_eq!(numbers(&report.confirmed), [0, 1]);
    assert_eq!(report.messages, [Fate::Acknowledged, Fate::Acknowledged]);
}

#[tokio::test(start_paused = true)]
async fn a_sink_that_stays_down_leaves_its_messages_unsettled() {
    let down = sink::from_fn(|_| async { Err("down".into()) });
    let report = numbered(1).with_timeout(Duration::from_secs(2)).run(down).await.unwrap();
    assert_eq!(report.messages, [Fate::Unsettled]);
}

#[tokio::test]
async fn a_fatal_error_of_the_sink_is_the_runs() {
    let broken = sink::from_fn(|_| async { Err(Failure::Fatal("broken".into())) });
    assert!(matches!(numbered(1).run(broken).await, Err(Error::Sink { .. })));
}

#[tokio::test]
async fn the_sources_policy_decides_the_fate_of_a_refused_message() {
    let refusing = sink::from_fn(|_| async { Err(Failure::Refuse("no".into())) });
    let run = TestRun::new(source(json!({"on_refused": "reject"}))).with_messages(["{}"]);
    assert_eq!(run.run(refusing).await.unwrap().messages, [Fate::Rejected]);
}

#[tokio::test]
async fn refusing_single_events_costs_no_further_call() {
    let sink = sink::from_fn(|batch| async move {
        let bad = batch.iter().enumerate().filter(|(_, event)| number(event) % 10 == 3);
        let reasons = bad.map(|(index, event)| (index, format!("{} is bad", number(event))));
        Err(Failure::StoredExcept(reasons.collect()))
    });
    let report = numbered(1000).run(sink::capped(100, sink)).await.unwrap();

    assert_eq!(report.batches, [100; 10]);
    assert_eq!(numbers(&report.confirmed), Vec::from_iter((0..1000).filter(|n| n % 10 != 3)));
    assert_eq!(numbers(&report.refused), Vec::from_iter((3..1000).step_by(10)));
    assert_eq!(report.refused[1].refusal().unwrap(), "13 is bad");
    let fate = |n: u64| match n % 10 {
        3 => Fate::Quarantined(format!("{n} is bad")),
        _ => Fate::Acknowledged,
    };
    assert_eq!(report.messages, Vec::from_iter((0..1000).map(fate)));
}

#[tokio::test]
async fn refusing_an_event_that_the_batch_lacks_confirms_nothing() {
    let sink = sink::from_fn(|_| async { Err(Failure::StoredExcept(vec![(2, "no".into())])) });
    let error = numbered(2).run(sink).await.unwrap_err();
    assert!(error.to_string().contains("the batch has no event 2"), "{error}");
}

#[tokio::test]
async fn a_cap_cuts_between_messages_unless_one_is_larger() {
    let bodies = [2, 2, 2, 7, 1].map(|events| json!(vec![json!({}); events]).to_string());
    let run = TestRun::new(source(json!({}))).with_messages(bodies);
    let report = run.run(sink::capped(5, Blackhole)).await.unwrap();
    assert_eq!(report.batches, [4, 2, 5, 3]);
    assert_eq!(report.messages, vec![Fate::Acknowledged; 5]);
}
