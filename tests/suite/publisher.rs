//! The library's publisher.

use amqp_source::{Properties, PublishError, Publisher, config::BrokerUrl};

use crate::support::{Proxy, Queue, block_on, broker_url, url_as};

fn connect(url: &str, routing_key: &str) -> Result<Publisher, PublishError> {
    let url: BrokerUrl = url.parse().unwrap();
    block_on(Publisher::connect(&url, None, "", routing_key, &Properties::default()))
}

fn with_id(id: u64) -> Properties {
    Properties { message_id: Some(id.to_string()), ..Properties::default() }
}

#[test]
fn each_message_has_its_own_key_and_properties_and_publishing_goes_on_after_confirms() {
    let queues = [Queue::classic(), Queue::classic()];
    let mut publisher = connect(&broker_url(), &queues[0].name).unwrap();
    for id in 0..10 {
        let key = &queues[id as usize % 2].name;
        block_on(publisher.publish_with(id, key, &with_id(id), "x".into())).unwrap();
    }
    assert_eq!(block_on(publisher.wait_for_confirms()).unwrap(), 10);
    let taken = queues[1].client.take_all(&queues[1].name);
    let ids = taken.iter().map(|message| message.properties.message_id().clone().unwrap());
    assert_eq!(Vec::from_iter(ids), ["1", "3", "5", "7", "9"].map(Into::into));

    block_on(publisher.publish(10, "y".into())).unwrap();
    assert_eq!(block_on(publisher.close()).unwrap(), 11);
    assert_eq!(queues[0].ready(), 6);
}

#[test]
fn more_messages_than_the_window_arrive_in_order() {
    let queue = Queue::classic();
    let mut publisher = connect(&broker_url(), &queue.name).unwrap();
    let bodies = Vec::from_iter((0..1500).map(|n| n.to_string().into_bytes()));
    block_on(async {
        for (id, body) in (0..).zip(&bodies) {
            publisher.publish(id, body.clone().into()).await.unwrap();
        }
        publisher.close().await.unwrap();
    });
    assert!(queue.take_bodies() == bodies);
}

#[test]
fn an_unroutable_message_is_named_among_others_with_the_same_body() {
    // A quorum queue confirms later than the broker returns a message.
    let queue = Queue::quorum();
    let mut publisher = connect(&broker_url(), &queue.name).unwrap();
    let result = block_on(async {
        for id in 0..200 {
            let key = if id == 150 { "no such queue" } else { &queue.name };
            publisher.publish_with(id, key, &Properties::default(), "same".into()).await?;
        }
        publisher.wait_for_confirms().await
    });
    assert!(matches!(result, Err(PublishError::Unroutable { id: 150 })), "{result:?}");
}

#[test]
fn a_message_with_wrong_properties_is_not_sent_and_others_still_are() {
    let queue = Queue::classic();
    let mut publisher = connect(&broker_url(), &queue.name).unwrap();
    let headers = [("a".to_owned(), "x".repeat(200_000).into())].into_iter().collect();
    let huge = Properties { headers, ..Properties::default() };
    for (key, properties) in [(&queue.name, &huge), (&"k".repeat(256), &with_id(0))] {
        let result = block_on(publisher.publish_with(0, key, properties, "x".into()));
        assert!(matches!(result, Err(PublishError::Config(_))), "{result:?}");
    }
    block_on(publisher.publish(1, "y".into())).unwrap();
    assert_eq!(block_on(publisher.close()).unwrap(), 1);
}

#[test]
fn each_mechanism_logs_in_and_a_refusal_hides_the_password() {
    let queue = Queue::classic();
    for mechanism in ["plain", "amqplain"] {
        let query = format!("?auth_mechanism={mechanism}");
        let publisher = connect(&(broker_url() + &query), &queue.name).unwrap();
        block_on(publisher.close()).unwrap();
        let refused = connect(&(url_as("nobody", "canary") + &query), &queue.name).err().unwrap();
        assert!(matches!(&refused, PublishError::Broker(error) if error.is_permanent()));
        assert!(!format!("{refused} {refused:?}").contains("canary"));
    }
}

#[test]
fn a_silent_peer_is_given_up_and_a_lost_connection_is_reported_while_idle() {
    let proxy = Proxy::start();
    let mut publisher = connect(&proxy.url(), "key").unwrap();
    proxy.cut();
    let idle = block_on(publisher.during(std::future::pending::<()>()));
    assert!(matches!(&idle, Err(PublishError::Broker(error)) if !error.is_permanent()));

    proxy.ignore();
    let error = connect(&format!("{}?timeout=1", proxy.url()), "key").err().unwrap();
    assert_eq!(error.to_string(), "logging in: no answer in 1s");
}
