//! A copy leaves the quarantine only when its events are stored, and no sink gets an event twice.

use std::future::pending;

use amqp_source::{Pipeline, QuarantineSelection, Replayed, TopicPattern};
use lapin::options::QueueDeclareOptions;

use super::*;
use crate::support::{Withheld, broker_url, set_policy, url_as, wait_for};

/// Runs until `count` messages are in the quarantine, and the queue is empty.
fn run(pipeline: Pipeline, count: u64) {
    let host = Host::start(pipeline);
    host.wait_until(|now| now.quarantined == count && now.in_flight == 0);
    host.stop();
}

fn replay(pipeline: Pipeline) -> (u64, u64) {
    let Replayed { delivered, kept, .. } =
        block_on(pipeline.replay_quarantine(pending::<()>())).unwrap();
    (delivered, kept)
}

fn to(source: &Source, sink: impl Sink) -> Pipeline {
    Pipeline::new().with_source(source.clone()).with_sink("out", [source.name()], sink)
}

fn refusing(stored: &Stored, bad: &'static [u64]) -> impl Sink + use<> {
    picky(stored, Failure::Refuse, move |event| bad.contains(&number(event)))
}

/// Gives the queue a quarantine with a delivery limit, as a policy would.
pub fn limit_deliveries(queue: &Queue, limit: u64) {
    let arguments = json!({"x-queue-type": "quorum", "x-delivery-limit": limit});
    let name = format!("{}.quarantine", queue.name);
    queue.client.declare_queue(&name, QueueDeclareOptions::durable(), &arguments);
}

fn limit_quarantine(queue: &Queue, limits: &Value) {
    set_policy(&format!("{}.quarantine", queue.name), limits);
}

fn sorted_numbers(source: &Source) -> Vec<u64> {
    let mut numbers = listed_numbers(source);
    numbers.sort_unstable();
    numbers
}

fn listed_numbers(source: &Source) -> Vec<u64> {
    listed(source).into_iter().flat_map(|kept| numbers_of([kept.body])).collect()
}

#[test]
fn looks_and_failed_replays_spend_no_delivery_and_keep_the_order() {
    let queue = Queue::quorum();
    limit_deliveries(&queue, 1);
    queue.publish_numbered(0..100);
    let source = source(queue.source(json!({})));
    run(to(&source, refusing_all()), 100);
    for _ in 0..4 {
        assert_eq!(listed_numbers(&source), Vec::from_iter(0..100));
        assert_eq!(replay(to(&source, refusing_all())), (0, 100));
    }
}

#[test]
fn replays_that_crash_do_not_add_up_to_the_delivery_limit() {
    let queue = Queue::quorum();
    limit_deliveries(&queue, 2);
    queue.publish_numbered(0..5);
    let source = source(queue.source(json!({})));
    run(to(&source, refusing_all()), 5);
    for _ in 0..6 {
        let withheld = Withheld::default();
        let replay = to(&source, withheld.clone()).replay_quarantine(pending::<()>());
        let (task, _receipts) = (crate::support::runtime().spawn(replay), withheld.take(5));
        task.abort();
    }
    assert_eq!(BTreeSet::from_iter(listed_numbers(&source)), BTreeSet::from_iter(0..5));
}

#[test]
fn nothing_stays_in_a_quorum_quarantine_once_it_is_delivered() {
    let (queue, stored) = (Queue::quorum(), Stored::default());
    queue.publish_numbered(0..3000);
    let source = source(queue.source(json!({})));
    run(
        to(
            &source,
            sink::from_fn(|batch| {
                let all = Vec::from_iter((0..batch.len()).map(|index| (index, "no".into())));
                async { Err(Failure::StoredExcept(all)) }
            }),
        ),
        3000,
    );
    assert_eq!(replay(to(&source, refusing(&stored, &[1, 2900]))), (2998, 2));
    assert_eq!(listed_numbers(&source), [1, 2900]);
}

#[test]
fn each_sink_gets_only_what_it_lacks_from_the_queue_and_the_file() {
    for (user, queue) in
        [("guest", Queue::classic()), ("guest", Queue::quorum()), ("reader", Queue::classic())]
    {
        let (data_dir, [one, other]) =
            (tempfile::tempdir().unwrap(), [(); 2].map(|()| Stored::default()));
        queue.publish([r#"[{"n":0},{"n":1},{"n":2},{"n":3}]"#]);
        let source = source(queue.source(json!({"connection_string": url_as(user, user)})))
            .with_data_dir(data_dir.path());
        let both = |bad, also_bad| {
            to(&source, refusing(&one, bad)).with_sink("other", ["in"], refusing(&other, also_bad))
        };
        run(both(&[1, 2], &[3]), 1);
        assert_eq!(replay(both(&[1, 2], &[3])), (0, 1));
        assert_eq!(replay(both(&[1], &[])), (0, 1));
        assert_eq!(replay(both(&[], &[])), (1, 0));
        assert_eq!([one.sorted_numbers(), other.sorted_numbers()], [[0, 1, 2, 3]; 2]);
    }
}

#[test]
fn other_sinks_get_every_event() {
    let (queue, [old, new]) = (Queue::classic(), [(); 2].map(|()| Stored::default()));
    queue.publish([r#"[{"n":0},{"n":1}]"#]);
    let source = source(queue.source(json!({})));
    run(to(&source, refusing(&old, &[1])), 1);
    assert_eq!(
        replay(Pipeline::new().with_source(source).with_sink("new", ["in"], new.sink())),
        (1, 0)
    );
    assert_eq!(new.numbers(), [0, 1]);
}

#[test]
fn an_event_that_its_refused_output_also_refuses_is_owed_to_its_own_sink() {
    let (queue, [out, spare]) = (Queue::classic(), [(); 2].map(|()| Stored::default()));
    queue.publish([r#"[{"n":0},{"n":1}]"#]);
    let source = source(queue.source(json!({})));
    let both = |bad| {
        to(&source, refusing(&out, bad)).with_sink("spare", ["in.refused"], refusing(&spare, bad))
    };
    run(both(&[1]), 1);
    assert_eq!(replay(both(&[])), (1, 0));
    assert_eq!((out.numbers(), spare.count()), (vec![0, 1], 0));
}

#[test]
fn a_refused_event_is_owed_until_every_sink_that_takes_it_has_it() {
    let (queue, stored) = (Queue::classic(), Stored::default());
    queue.publish_numbered(0..1);
    let source = source(queue.source(json!({})));
    let all = |bad| {
        let pipeline = to(&source, refusing_all()).with_sink("one", ["in.refused"], stored.sink());
        pipeline.with_sink("other", ["in.refused"], refusing(&stored, bad))
    };
    run(all(&[0]), 1);
    assert_eq!(replay(all(&[0])), (0, 1));
    assert_eq!(replay(all(&[])), (1, 0));
}

#[cfg(feature = "vrl")]
mod transforms {
    use amqp_source::transform::Transform;

    use super::*;

    const SPLIT: &str = ". = .rows";

    fn remap(program: &str) -> impl Transform + use<> {
        let options = serde_json::from_value(json!({"source": program})).unwrap();
        amqp_source::transform::Remap::new(&options, "".as_ref()).unwrap()
    }

    /// The programs run one after the other.
    fn through(source: &Source, programs: &[&str], sink: impl Sink) -> Pipeline {
        let (mut pipeline, mut input) =
            (Pipeline::new().with_source(source.clone()), "in".to_owned());
        for (index, program) in programs.iter().enumerate() {
            pipeline = pipeline.with_transform(&format!("t{index}"), [input], remap(program));
            input = format!("t{index}");
        }
        pipeline.with_sink("out", [input], sink)
    }

    fn holding(body: &str) -> (Queue, Source, Stored) {
        let queue = Queue::classic();
        queue.publish([body]);
        let source = source(queue.source(json!({})));
        (queue, source, Stored::default())
    }

    #[test]
    fn what_a_replays_program_drops_stays() {
        let (_queue, source, stored) = holding(r#"[{"n":0},{"n":1},{"n":2}]"#);
        run(to(&source, refusing(&stored, &[1, 2])), 1);
        assert_eq!(replay(through(&source, &["if .n != 1 { abort }"], stored.sink())), (0, 1));
        assert_eq!(replay(to(&source, stored.sink())), (1, 0));
        assert_eq!(stored.numbers(), [0, 1, 2]);
    }

    #[test]
    fn what_was_dropped_on_purpose_at_first_is_not_owed() {
        let (_queue, source, stored) = holding(r#"[{"n":0},{"n":1},{"n":2}]"#);
        let programs = ["if .n == 0 { abort }"];
        run(through(&source, &programs, refusing(&stored, &[2])), 1);
        assert_eq!(replay(through(&source, &programs, stored.sink())), (1, 0));
        assert_eq!(stored.numbers(), [1, 2]);
    }

    #[test]
    fn a_mended_program_gives_only_the_event_that_it_failed_on() {
        let (_queue, source, stored) = holding(r#"[{"n":0},{"n":1},{"n":2}]"#);
        run(through(&source, &["assert!(.n != 1)"], stored.sink()), 1);
        assert_eq!(replay(through(&source, &["assert!(.n != 1)"], stored.sink())), (0, 1));
        assert_eq!(replay(through(&source, &[".x = 1"], stored.sink())), (1, 0));
        assert_eq!(stored.numbers(), [0, 2, 1]);
    }

    #[test]
    fn the_pieces_of_a_split_event_are_owed_singly() {
        let (_queue, source, stored) = holding(r#"{"rows":[{"n":0},{"n":1},{"n":2}]}"#);
        run(through(&source, &[SPLIT], refusing(&stored, &[1])), 1);
        assert_eq!(replay(through(&source, &[SPLIT], stored.sink())), (1, 0));
        assert_eq!(stored.numbers(), [0, 2, 1]);
    }

    #[test]
    fn an_edited_filter_does_not_change_which_piece_is_owed() {
        let (_queue, source, stored) = holding(r#"{"rows":[{"n":0},{"n":1},{"n":2}]}"#);
        run(through(&source, &[SPLIT, "."], refusing(&stored, &[1])), 1);
        for (filter, replayed) in
            [("if .n == 1 { abort }", (0, 1)), ("if .n != 1 { abort }", (1, 0))]
        {
            assert_eq!(replay(through(&source, &[SPLIT, filter], stored.sink())), replayed);
        }
        assert_eq!(stored.numbers(), [0, 2, 1]);
    }

    #[test]
    fn what_a_sink_gets_by_one_way_does_not_pay_for_another() {
        let (_queue, source, stored) = holding(r#"{"n":0,"rows":[{"n":1},{"n":2}]}"#);
        let both_ways = |program| {
            (Pipeline::new().with_source(source.clone()))
                .with_transform("t", ["in"], remap(program))
                .with_sink("out", ["in", "t"], stored.sink())
        };
        run(both_ways("assert!(false)"), 1);
        let replays = ["assert!(false)", "abort", SPLIT].map(|program| replay(both_ways(program)));
        assert_eq!(replays, [(0, 1), (0, 1), (1, 0)]);
        assert_eq!(stored.numbers(), [0, 0, 1, 2]);
    }

    #[test]
    fn a_piece_that_a_program_fails_on_is_owed_singly() {
        let (_queue, source, stored) = holding(r#"{"rows":[{"n":0},{"n":1},{"n":2}]}"#);
        let programs = [SPLIT, "assert!(.n != 1)"];
        run(through(&source, &programs, stored.sink()), 1);
        assert_eq!(replay(through(&source, &programs, stored.sink())), (0, 1));
        assert_eq!(replay(through(&source, &[SPLIT, "."], stored.sink())), (1, 0));
        assert_eq!(stored.numbers(), [0, 2, 1]);
    }

    #[test]
    fn mending_an_early_program_repeats_no_piece() {
        let (_queue, source, stored) = holding(r#"{"rows":[{"n":0},{"n":"1"},{"n":2},{"n":3}]}"#);
        let chain =
            |parse| through(&source, &[SPLIT, parse, "if .n == 3 { abort }"], stored.sink());
        run(chain(".n = int!(.n)"), 1);
        assert_eq!(replay(chain(".n = to_int!(.n)")), (1, 0));
        assert_eq!(stored.numbers(), [0, 2, 1]);
    }

    #[test]
    fn pieces_of_uneven_splits_are_owed_singly() {
        let body = r#"{"rows":[{"rows":[{"n":0},{"n":1}]},{"rows":[{"n":2},{"n":3},{"n":4}]},{}]}"#;
        let ((_queue, source, stored), programs) =
            (holding(body), [SPLIT, "if !exists(.rows) { abort }", SPLIT]);
        run(through(&source, &programs, refusing(&stored, &[1])), 1);
        assert_eq!(replay(through(&source, &programs, stored.sink())), (1, 0));
        assert_eq!(stored.sorted_numbers(), [0, 1, 2, 3, 4]);
    }

    #[test]
    fn an_event_that_one_way_drops_and_another_stores_is_delivered() {
        let (_queue, source, stored) = holding(r#"{"n":0}"#);
        let both_ways = |bad| {
            (Pipeline::new().with_source(source.clone()))
                .with_transform("drops", ["in"], remap("abort"))
                .with_transform("keeps", ["in"], remap("."))
                .with_sink("out", ["drops", "keeps"], refusing(&stored, bad))
        };
        run(both_ways(&[0]), 1);
        assert_eq!([replay(both_ways(&[0])), replay(both_ways(&[]))], [(0, 1), (1, 0)]);
    }

    #[test]
    fn one_sinks_storing_does_not_pay_for_anothers_filter() {
        let ((_queue, source, stored), archive) = (holding(r#"{"n":0}"#), Stored::default());
        let both = |program| {
            through(&source, &[program], stored.sink()).with_sink("archive", ["in"], archive.sink())
        };
        run(both("assert!(false)"), 1);
        assert_eq!([replay(both("abort")), replay(both("."))], [(0, 1), (1, 0)]);
        assert_eq!([stored.numbers(), archive.numbers()], [[0], [0]]);
    }

    #[test]
    fn a_newly_split_event_stays_until_every_piece_is_stored() {
        let (_queue, source, stored) = holding(r#"{"n":9,"rows":[{"n":0},{"n":1}]}"#);
        run(to(&source, refusing_all()), 1);
        assert_eq!(
            replay(through(&source, &[SPLIT, "if .n == 1 { abort }"], stored.sink())),
            (0, 1)
        );
        assert_eq!(replay(through(&source, &[SPLIT], stored.sink())), (1, 0));
        assert_eq!(BTreeSet::from_iter(stored.numbers()), [0, 1].into());
    }
}

#[test]
fn private_queues_of_one_name_keep_their_copies_apart() {
    let (exchanges, name) = ([Queue::classic(), Queue::classic()], crate::support::unique_name());
    let data_dir = tempfile::tempdir().unwrap();
    let sources = [0, 1].map(|n| {
        let bindings = json!([{"exchange": exchanges[n].name}]);
        let settings = json!({"connection_string": broker_url(), "bindings": bindings, "decoding": {"codec": "json"}});
        let source = Source::new(&name, crate::support::source_config(&settings)).unwrap().with_data_dir(data_dir.path());
        let host = Host::start(to(&source, refusing_all()));
        host.wait_until_ready();
        exchanges[n].publish_numbered(n as u64..n as u64 + 1);
        host.wait_until(|now| now.quarantined == 1);
        host.stop();
        source
    });
    let listings = sources.each_ref().map(listed_numbers);
    exchanges[0].client.delete_queue(&format!("amqp-source.{name}.quarantine"));
    assert_eq!(listings, [[0], [1]]);
}

#[test]
fn a_renamed_source_is_told_of_the_old_copies_and_can_take_them() {
    for user in ["guest", "reader"] {
        let (queue, data_dir, stored) =
            (Queue::classic(), tempfile::tempdir().unwrap(), Stored::default());
        queue.publish((0..3).map(|n| Message::numbered(n, 0).key(&format!("key.{n}"))));
        let config = crate::support::source_config(
            &queue.source(json!({"connection_string": url_as(user, user)})),
        );
        let [old, new] = ["old-name", "new"]
            .map(|name| Source::new(name, config.clone()).unwrap().with_data_dir(data_dir.path()));
        run(to(&old, refusing_all()), 3);
        let mut selection = QuarantineSelection::default();
        selection.routing_key = Some(TopicPattern::new("*.1"));
        for (any_reader, expected) in [(false, (0, 1)), (true, (1, 0))] {
            selection.any_reader = any_reader;
            let replayed = block_on(
                to(&new, stored.sink()).replay_selected(selection.clone(), pending::<()>()),
            )
            .unwrap();
            assert_eq!((replayed.delivered, replayed.others), expected);
        }
        assert_eq!((stored.numbers(), listed_numbers(&old)), (vec![1], vec![0, 2]));
    }
}

#[test]
fn a_replay_waits_for_a_reader_that_is_half_way() {
    let (queue, stored) = (Queue::quorum(), Stored::default());
    queue.publish_numbered(0..20);
    let source = source(queue.source(json!({})));
    run(to(&source, refusing_all()), 20);
    let mut reader = source.quarantine();
    (0..5).for_each(|_| drop(block_on(reader.next_message()).unwrap()));
    std::thread::scope(|scope| {
        let replaying = scope.spawn(|| replay(to(&source, stored.sink())));
        std::thread::sleep(std::time::Duration::from_secs(1));
        while block_on(reader.next_message()).unwrap().is_some() {}
        assert_eq!(replaying.join().unwrap(), (20, 0));
    });
}

#[test]
fn past_a_policys_length_limit_copies_go_to_the_file() {
    let limits = [json!({"max-length": 50}), json!({"max-length": 50, "delivery-limit": 2})];
    for (queue, limits) in [Queue::classic(), Queue::quorum()].into_iter().zip(limits) {
        let data_dir = tempfile::tempdir().unwrap();
        limit_quarantine(&queue, &limits);
        queue.publish_numbered(0..300);
        let source = source(queue.source(json!({}))).with_data_dir(data_dir.path());
        run(to(&source, refusing_all()), 300);
        for _ in 0..5 {
            assert_eq!(sorted_numbers(&source), Vec::from_iter(0..300));
        }
    }
}

#[test]
fn a_queue_that_is_far_past_its_length_limit_loses_nothing_to_looks() {
    let (queue, data_dir) = (Queue::quorum(), tempfile::tempdir().unwrap());
    queue.publish_numbered(0..2500);
    let source = source(queue.source(json!({}))).with_data_dir(data_dir.path());
    run(to(&source, refusing_all()), 2500);
    limit_quarantine(&queue, &json!({"max-length": 50, "delivery-limit": 1}));
    let other = Source::new("other", crate::support::source_config(&queue.source(json!({}))));
    assert!(listed(&other.unwrap().with_data_dir(data_dir.path())).is_empty());
    for _ in 0..3 {
        assert_eq!(sorted_numbers(&source), Vec::from_iter(0..2500));
    }
    assert_eq!(replay(to(&source, sink::Blackhole)), (2500, 0));
    assert!(listed(&source).is_empty());
}

#[test]
fn a_user_who_may_not_publish_is_told_so_and_spends_no_delivery() {
    let queue = Queue::quorum();
    limit_deliveries(&queue, 1);
    queue.publish_numbered(0..5);
    let [own, readers] = ["guest", "reader"]
        .map(|user| source(queue.source(json!({"connection_string": url_as(user, user)}))));
    run(to(&own, refusing_all()), 5);
    for _ in 0..3 {
        let error = block_on(readers.quarantine().next_message()).unwrap_err().to_string();
        assert!(error.contains("published again") && error.contains("write access"), "{error}");
    }
    assert_eq!(listed_numbers(&own), [0, 1, 2, 3, 4]);
}

#[test]
fn other_programs_messages_are_listed_once_whatever_their_priority_and_size() {
    let (queue, data_dir) = (Queue::quorum(), tempfile::tempdir().unwrap());
    limit_deliveries(&queue, 1);
    let message = |n| {
        let padding = "x".repeat(if n == 7 { 100_000 } else { 1 });
        let message = Message::numbered(n, 0).key(&format!("{}.quarantine", queue.name));
        let priority = if n % 10 == 0 { 0 } else { 9 };
        message.headers(json!({"padding": padding})).with(|it| it.with_priority(priority))
    };
    let began = amqp_source::event::Timestamp::now();
    queue.client.publish("", (0..200).map(message));
    let source = source(queue.source(json!({}))).with_data_dir(data_dir.path());
    for _ in 0..4 {
        assert_eq!(sorted_numbers(&source), Vec::from_iter(0..200));
    }
    assert!(listed(&source).iter().all(|message| message.quarantined_at >= began));
}

#[test]
fn the_quarantine_is_counted_after_a_restart_too() {
    for user in ["guest", "reader"] {
        let (queue, data_dir) = (Queue::classic(), tempfile::tempdir().unwrap());
        let source = source(queue.source(json!({"connection_string": url_as(user, user)})))
            .with_data_dir(data_dir.path());
        for (before, after) in [(0, 3), (3, 5)] {
            let pipeline = to(&source, refusing_all());
            let (monitor, host) = (pipeline.monitor(), Host::start(pipeline));
            let count = || monitor.status().sources.first().and_then(|it| it.quarantine_messages);
            wait_for("the first count", || count() == Some(before));
            queue.publish_numbered(before..after);
            wait_for("the new count", || count() == Some(after));
            host.stop();
        }
    }
}
