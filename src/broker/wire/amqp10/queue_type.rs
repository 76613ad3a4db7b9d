//! Asks RabbitMQ 4 for a queue's type and delivery limit, through the management node that it has over AMQP 1.0.

use fe2o3_amqp_types::primitives::Value;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::{
    connection::Connection,
    destination::Destination,
    frames::Transfer,
    incoming::{entry, integer},
    item::Items,
    management::{Management, Request},
    section::Section,
};
use crate::{
    BrokerError,
    broker::{Endpoint, QueueKind, transport::step},
};

/// The queue's kind and the delivery limit that it was declared with, if the broker tells. A
/// policy's limit is not in the answer.
pub(crate) async fn describe_queue(
    endpoint: &Endpoint,
    queue: &str,
) -> Result<Option<(QueueKind, Option<u64>)>, BrokerError> {
    let mut connection = Destination::new(endpoint).connect(0).await?;
    let path = format!("/queues/{}", utf8_percent_encode(queue, NON_ALPHANUMERIC));
    let reply =
        step(endpoint.url.timeout, "asking for the queue's type", get(&mut connection, &path))
            .await?;
    connection.close().await?;
    Ok(read_queue(&reply.payload))
}

async fn get(connection: &mut Connection, path: &str) -> Result<Transfer, BrokerError> {
    let mut management = Management::new("/management".into(), true);
    while !management.prepare(connection) {
        let incoming = connection.next_incoming().await?;
        management.handle(connection, incoming);
    }
    let request = Request { resource: Some((path, "GET")), headers: Vec::new(), body: Value::Null };
    management.send(connection, request);
    loop {
        match Transfer::read(connection.wire.await_frame().await?) {
            Ok(reply) => return Ok(reply),
            Err(frame) => connection.read(&frame)?,
        };
    }
}

/// The body of a refusal is text, and that of an answer is a map.
fn read_queue(reply: &[u8]) -> Option<(QueueKind, Option<u64>)> {
    let mut sections = Items::new(reply);
    let mut sections = std::iter::from_fn(|| Section::next(&mut sections));
    let (_, body) = sections.find(|(section, _)| *section == Section::Body)?;
    let kind = match entry(body, "type")?.text()? {
        b"classic" => QueueKind::Classic,
        b"stream" => QueueKind::Stream,
        b"quorum" => QueueKind::Quorum,
        _ => QueueKind::Unknown,
    };
    let limit = entry(body, "arguments").and_then(|it| entry(it, "x-delivery-limit"));
    Some((kind, limit.and_then(integer)))
}
