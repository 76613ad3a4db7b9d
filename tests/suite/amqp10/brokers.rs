//! What differs between brokers, against the peer in each one's part.

use serde_json::{Value, json};

use super::{peer::Peer, *};
use crate::support::{Host, Process, Withheld, source, wait_for};

/// Reads the peer's 50 messages, and returns the log.
fn drain(peer: &Peer, settings: Value) -> String {
    let mut process = Process::run(peer.source(settings));
    process.wait_for_numbers(0..50);
    process.stop();
    process.log()
}

fn refusal(broker: &str, settings: Value) -> String {
    let peer = Peer::playing(broker);
    Process::run(peer.source(settings)).failure()
}

#[test]
fn a_queue_is_asked_for_as_a_queue_and_a_node_as_it_is() {
    let peer = Peer::playing("Artemis");
    assert!(!drain(&peer, json!({"queue": "q"})).contains("WARN"));
    drain(&peer, json!({"node": "q"}));
    assert_eq!(peer.reports("asked_for"), [json!(["queue"]), Value::Null]);
    assert_has(&refusal("Artemis", json!({"queue": "multicast"})), &["not configured for queue"]);
}

#[test]
fn validate_creates_nothing_and_does_not_claim_to_have_found_it() {
    let subscription = json!({"node": "misspelt", "subscription": {"name": "s"}});
    let queue = json!({"queue": "misspelt"});
    for (broker, settings) in
        [("Artemis", &queue), ("Classic", &queue), ("Dispatch", &queue), ("BrokerJ", &subscription)]
    {
        let peer = Peer::playing(broker);
        let mut process = validate(peer.source(settings.clone()));
        assert!(process.wait().success());
        assert_has(&process.lines()[1], &["logged in", "cannot be asked about `misspelt`"]);
        assert_eq!(peer.reports("attach"), [""; 0]);
    }
}

#[test]
fn a_link_whose_messages_were_taken_back_is_attached_again() {
    let (peer, withheld) = (Peer::playing("TakesBack"), Withheld::default());
    let host = Host::run(source(peer.source(json!({"queue": "q"}))), withheld.clone());
    let receipts = withheld.take(1);
    host.wait_until(|now| !now.is_ready);
    receipts.into_iter().for_each(|receipt| receipt.confirm());
    withheld.take(32);
}

#[test]
fn a_topic_with_no_subscription_gets_a_warning() {
    for (broker, node, warns) in [
        ("Artemis", "prices", true),
        ("Artemis", "prices::mine", false),
        ("Classic", "topic://prices", true),
        ("Classic", "prices", false),
        ("BrokerJ", "exchange", true),
        ("BrokerJ", "prices", false),
    ] {
        let log = drain(&Peer::playing(broker), json!({"node": node}));
        assert_eq!(log.contains("may be a topic"), warns, "{broker} {node}: {log}");
    }
}

#[test]
fn a_subscription_has_the_same_names_at_each_run_and_is_never_closed() {
    let peer = Peer::playing("Artemis");
    for consumer in ["first", "second"] {
        let settings = json!({"node": "t", "subscription": {"name": "s"}, "consumer": consumer});
        assert!(!drain(&peer, settings).contains("WARN"));
    }
    for (report, want) in [
        ("container", json!("s")),
        ("desired", json!(["sole-connection-for-container"])),
        ("name", json!("s")),
        ("asked_for", json!(["topic"])),
        ("durable", json!(true)),
        ("link_end", json!("detached")),
    ] {
        assert_eq!(peer.reports(report), [want.clone(), want], "{report}");
    }
}

#[test]
fn a_shared_subscription_is_global_and_needs_a_broker_that_offers_it() {
    let settings = json!({"node": "t", "subscription": {"name": "s", "shared": true}});
    let peer = Peer::playing("Artemis");
    drain(&peer, settings.clone());
    assert_eq!(peer.reports("name"), ["s|global"]);
    assert_eq!(peer.reports("asked_for"), [json!(["topic", "shared", "global"])]);
    for broker in ["Classic", "Unknown"] {
        assert_has(&refusal(broker, settings.clone()), &["no shared subscriptions"]);
    }
}

#[test]
fn a_subscription_that_would_not_last_is_refused() {
    let settings = json!({"node": "t", "subscription": {"name": "s"}});
    assert_has(&refusal("Dispatch", settings.clone()), &["makes no durable `subscription`"]);
    let forgetful = Peer::start();
    assert_has(&Process::run(forgetful.source(settings)).failure(), &["makes no durable"]);
}

#[test]
fn classic_gets_a_topics_prefix_and_a_subscription_in_use_is_waited_for() {
    let peer = Peer::playing("Classic");
    let log = drain(&peer, json!({"node": "t", "subscription": {"name": "taken"}}));
    assert_has(&log, &["standing by"]);
    assert_eq!(peer.reports("attach"), ["topic://t"]);
}

#[test]
fn a_rejection_is_one_that_keeps_the_message_from_coming_back() {
    for (broker, outcome) in [("BrokerJ", "undeliverable here"), ("Artemis", "rejected")] {
        let peer = Peer::playing(broker);
        let settings = json!({"queue": "hostile", "on_undecodable": "reject"});
        let mut process = Process::run(peer.source(settings));
        process.wait_for_lines(3);
        process.stop();
        assert_eq!(peer.reports("outcome").iter().filter(|one| *one == outcome).count(), 4);
    }
}

#[test]
fn a_virtual_host_is_a_plain_hostname_on_any_broker_but_rabbitmq() {
    for broker in ["BrokerJ", "Unknown"] {
        let peer = Peer::playing(broker);
        drain(&peer, json!({"queue": "q", "connection_string": peer.url() + "/sales"}));
        assert_eq!(peer.reports("hostname").last().unwrap(), "sales");
        assert_eq!(peer.reports("attach"), ["q"]);
    }
}

#[test]
fn a_router_that_would_confirm_a_filter_is_not_believed() {
    let peer = Peer::playing("Dispatch");
    let source = peer.source(json!({"node": "n", "filters": [filter(SELECTOR, "a = 1")]}));
    for mut process in [Process::run(source.clone()), validate(source)] {
        assert_has(&process.failure(), &[SELECTOR, "Qpid Dispatch ignores it"]);
    }
    assert_eq!(peer.reports("attach"), [""; 0]);
}

#[test]
fn the_brokers_own_delivery_limit_decides_what_goes_to_the_quarantines_file() {
    for (broker, read) in [("Artemis", &[5][..]), ("Unknown", &[5]), ("BrokerJ", &[5, 6, 11])] {
        let peer = Peer::playing(broker);
        let mut process = Process::run(peer.source(json!({"queue": "redelivered"})));
        wait_for("every outcome", || peer.reports("outcome") == ["accepted"; 4]);
        process.stop();
        assert_eq!(process.numbers(), read);
        let files = std::fs::read_dir(process.folder.path().join("data/quarantine")).unwrap();
        let text = String::from_iter(
            files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap()),
        );
        assert_eq!(text.matches("never confirmed").count(), 4 - read.len());
    }
}

#[test]
fn consumer_arguments_are_the_links_properties() {
    let peer = Peer::playing("Artemis");
    drain(&peer, json!({"queue": "q", "consumer_arguments": {"x-priority": 7, "owner": "ann"}}));
    assert_eq!(peer.reports("link_properties"), [json!({"priority": 7, "owner": "ann"})]);
}

#[test]
fn a_redirect_is_followed_to_a_configured_host() {
    for (kind, report, want) in
        [("RedirectsConnections", "hostname", "elsewhere"), ("RedirectsLinks", "attach", "moved")]
    {
        let target = Peer::playing("Unknown");
        let first = Peer::redirecting(kind, &target);
        drain(&first, json!({"queue": "q", "connection_string": [first.url(), target.url()]}));
        assert_eq!(target.reports(report), [want]);
    }
}

#[test]
fn a_redirect_to_any_other_host_is_named_and_not_followed() {
    for kind in ["RedirectsConnections", "RedirectsLinks"] {
        let target = Peer::playing("Unknown");
        let first = Peer::redirecting(kind, &target);
        let log = Process::run(first.source(json!({"queue": "q"}))).failure();
        let place = format!("redirects to 127.0.0.1:{}", target.reports("port")[0]);
        assert_has(&log, &[&place, "not in `connection_string`"]);
        assert_eq!(target.reports("hostname"), [""; 0]);
    }
}
