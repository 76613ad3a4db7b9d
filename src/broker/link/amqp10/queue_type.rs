//! Asks RabbitMQ 4 for a queue's type, through the management node that it has over AMQP 1.0.

use fe2o3_amqp_types::primitives::Value;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::{
    connection::Connection,
    destination::Destination,
    incoming::entry,
    item::Items,
    management::{Management, Request},
    message::Section,
    wire::Transfer,
};
use crate::{
    BrokerError,
    broker::{Endpoint, link::QueueKind, transport::step},
};

/// The queue's kind, if the broker tells.
pub(in crate::broker::link) async fn queue_kind(
    endpoint: &Endpoint,
    queue: &str,
) -> Result<Option<QueueKind>, BrokerError> {
    let mut connection = Destination::new(endpoint).connect(0).await?;
    let path = format!("/queues/{}", utf8_percent_encode(queue, NON_ALPHANUMERIC));
    let reply =
        step(endpoint.url.timeout, "asking for the queue's type", get(&mut connection, &path))
            .await?;
    connection.close().await?;
    Ok(read_kind(&reply.payload))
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
fn read_kind(reply: &[u8]) -> Option<QueueKind> {
    let mut sections = Items::new(reply);
    let mut sections = std::iter::from_fn(|| Section::next(&mut sections));
    let (_, body) = sections.find(|(section, _)| *section == Section::Body)?;
    Some(match entry(body, "type")?.text()? {
        b"classic" => QueueKind::Classic,
        b"stream" => QueueKind::Stream,
        _ => QueueKind::Other,
    })
}
