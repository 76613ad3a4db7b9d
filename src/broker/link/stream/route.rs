//! Finds a node that has a replica of the stream, since only such a node accepts a subscription.
//!
//! The configured URL is tried first, and again for as long as it leads to different nodes, as a
//! load balancer does. Only then are the addresses that the broker advertises used. They get the
//! same TLS settings, so each node must show a certificate for its name before it gets the login.

use super::{
    connection::Connection,
    wire::{Command, Frame, OK},
};
use crate::{
    BrokerError,
    broker::{Cause, Endpoint},
    config::BrokerUrl,
};

/// Enough for a load balancer in front of seven nodes to reach each of them twice in turn.
const MAX_TRIES_OF_URL: usize = 16;

/// If the same node answers this many times in a row, the URL is assumed to be no load balancer.
const MAX_TRIES_OF_NODE: usize = 3;

/// Returns a connection on which the broker has accepted the frame that `subscribe` makes.
pub(super) async fn subscribe(
    endpoint: &Endpoint,
    stream: &str,
    subscribe: impl Fn(&Connection) -> Result<Frame, BrokerError>,
) -> Result<Connection, BrokerError> {
    let action = format!("consuming from the stream `{stream}`");
    let (mut tried, mut members_elsewhere) = (Vec::new(), Vec::new());
    while tried.len() < MAX_TRIES_OF_URL && !ends_in_repeats(&tried) {
        let mut connection = Connection::open(endpoint).await?;
        match try_node(&mut connection, &action, &subscribe).await {
            Ok(()) => return Ok(connection),
            Err(error) if error.cause() == Some(Cause::NoReplica) => {}
            Err(error) => return connection.close_after(Err(error)).await,
        }
        tried.push(connection.advertised.clone());
        let members = members(&mut connection, stream).await;
        members_elsewhere = connection.close_after(members).await?;
    }
    let mut failure = BrokerError::unavailable("no node has a running replica").during(&action);
    members_elsewhere.retain(|member| !tried.contains(member));
    fastrand::shuffle(&mut members_elsewhere);
    for (host, port) in members_elsewhere {
        let url = BrokerUrl { host, port, ..endpoint.url.clone() };
        let member = Endpoint { url, ..endpoint.clone() };
        let attempt = async {
            let mut connection = Connection::open(&member).await?;
            try_node(&mut connection, &action, &subscribe).await.map(|()| connection)
        };
        match attempt.await {
            Ok(connection) => {
                tracing::debug!(node = %member.url, "following the broker to a node that has the stream");
                return Ok(connection);
            }
            // The URL may yet lead to a replica, so this is never a reason to give up.
            Err(error) => {
                let url = &member.url;
                failure = BrokerError::unavailable(format_args!(
                    "this node lacks the stream, and names {url}: {error}"
                ));
            }
        }
    }
    Err(failure)
}

/// The advertised host and port of each node that has the stream.
pub(super) async fn members(
    connection: &mut Connection,
    stream: &str,
) -> Result<Vec<(String, u16)>, BrokerError> {
    let action = format!("looking for the stream `{stream}`");
    let request = Frame::request(Command::Metadata).u32(1).string(stream);
    let mut answer = connection.request(&action, request).await?;
    let nodes = answer.list(|node| Ok((node.u16()?, node.string()?, node.u32()?)))?;
    answer.u32()?; // The number of streams.
    answer.string()?; // The name of the only one.
    let code = answer.u16()?;
    if code != OK {
        return Err(BrokerError::from_stream_code(code).during(action));
    }
    let leader = answer.u16()?;
    let replicas = answer.list(|replica| replica.u16())?;
    let members = nodes.into_iter().filter(|(id, ..)| *id == leader || replicas.contains(id));
    Ok(members.filter_map(|(_, host, port)| Some((host, port.try_into().ok()?))).collect())
}

async fn try_node(
    connection: &mut Connection,
    action: &str,
    subscribe: impl Fn(&Connection) -> Result<Frame, BrokerError>,
) -> Result<(), BrokerError> {
    let request = subscribe(connection)?;
    connection.request(action, request).await.map(drop)
}

fn ends_in_repeats(nodes: &[(String, u16)]) -> bool {
    let latest = nodes.last_chunk::<MAX_TRIES_OF_NODE>();
    latest.is_some_and(|latest| latest.iter().all(|node| *node == latest[0]))
}
