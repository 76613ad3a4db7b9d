//! From a socket to an open session: SASL, the virtual host and heartbeats.

use std::time::Duration;

use fe2o3_amqp_types::{
    definitions::Handle,
    performatives::{Begin, Open},
    primitives::{Symbol, Value},
    sasl::{SaslInit, SaslResponse},
};

use super::{
    connection::{Connection, SESSION_WINDOW},
    destination::Destination,
    frames::{EMPTY_FRAME, Layer, MAX_FRAME_BYTES},
    incoming::Incoming,
    protocol_error,
};
use crate::{
    BrokerError, BrokerErrorKind,
    broker::{
        Broker, Cause, Credentials, Endpoint,
        transport::{self, step},
        wire::{amqp091, pipe::Heartbeat},
    },
    config::AuthMechanism,
};

/// A broker that asks for more frequent heartbeats does not get them.
const MIN_HEARTBEAT_PERIOD: Duration = Duration::from_millis(10);

// The codes of a SASL outcome. The others are for passing faults.
const SASL_OK: u64 = 0;
const SASL_WRONG_LOGIN: u64 = 1;
const SASL_LASTING_FAULT: u64 = 3;

/// Opens a connection. The virtual host must be named before the broker identifies itself. The
/// specification uses a plain hostname, but RabbitMQ silently maps that to its default virtual
/// host. So RabbitMQ's form is tried first, and the plain one only if the broker turns out to be
/// another.
pub(crate) async fn open(
    destination: &Destination,
    prefetch: u16,
) -> Result<Connection, BrokerError> {
    let url = &destination.endpoint.url;
    let virtual_host = match (&destination.hostname, url.virtual_host.as_str()) {
        (Some(hostname), _) => return open_at(destination, hostname, prefetch).await,
        (None, "/") => return open_at(destination, &url.host, prefetch).await,
        (None, virtual_host) => virtual_host,
    };
    let mut first = connect(destination, prefetch).await?;
    let error = match log_in(&mut first, destination, &format!("vhost:{virtual_host}")).await {
        result if first.broker.is_rabbitmq() => return result.map(|()| first),
        Err(error) if first.password.is_none() || error.cause() == Some(Cause::NotAllowed) => {
            return Err(error);
        }
        Err(error) => Some(error),
        Ok(()) => first.close().await.err(),
    };
    let second = open_at(destination, virtual_host, prefetch).await?;
    if second.broker.is_rabbitmq() {
        let _ = second.close().await;
        return Err(error.unwrap_or_else(|| BrokerError::unavailable("the broker has changed")));
    }
    Ok(second)
}

async fn open_at(
    destination: &Destination,
    hostname: &str,
    prefetch: u16,
) -> Result<Connection, BrokerError> {
    let mut connection = connect(destination, prefetch).await?;
    log_in(&mut connection, destination, hostname).await.map(|()| connection)
}

async fn connect(destination: &Destination, prefetch: u16) -> Result<Connection, BrokerError> {
    let endpoint = &destination.endpoint;
    Ok(Connection::new(transport::connect(endpoint, prefetch).await?, endpoint.url.timeout))
}

async fn log_in(
    connection: &mut Connection,
    destination: &Destination,
    hostname: &str,
) -> Result<(), BrokerError> {
    let endpoint = &destination.endpoint;
    let exchange = async {
        let mechanisms = authenticate(connection, endpoint).await?;
        match begin(connection, destination, hostname, mechanisms).await {
            // RabbitMQ refuses a virtual host by hanging up, and says why only over 0-9-1.
            Err(error)
                if error.kind() == BrokerErrorKind::Unavailable && error.redirect().is_none() =>
            {
                Err(amqp091::virtual_host_refusal(endpoint).await.unwrap_or(error))
            }
            result => result,
        }
    };
    step(endpoint.url.timeout, "logging in", exchange).await.map_err(BrokerError::at_login)
}

/// Returns the mechanisms that the broker offered.
async fn authenticate(
    connection: &mut Connection,
    endpoint: &Endpoint,
) -> Result<Vec<String>, BrokerError> {
    let url = &endpoint.url;
    connection.wire.greet(Layer::Sasl);
    connection.wire.await_greeting().await?;
    let Incoming::SaslMechanisms(offered) = connection.next_incoming().await? else {
        return Err(protocol_error("no SASL mechanisms"));
    };
    let is_offered = |mechanism: AuthMechanism| offered.iter().any(|name| name == mechanism.name());
    let mechanism = url.auth_mechanism.unwrap_or(match url.user {
        None if endpoint.password_file.is_none()
            && endpoint.supplier.is_none()
            && is_offered(AuthMechanism::Anonymous) =>
        {
            AuthMechanism::Anonymous
        }
        _ => AuthMechanism::Plain,
    });
    let (name, Credentials { user, password }) = (mechanism.name(), endpoint.login().await?);
    if !is_offered(mechanism) {
        let offered = offered.join(" ");
        return Err(BrokerError::refused(format_args!(
            "the broker offers {offered}, not {name}; set `auth_mechanism`"
        )));
    }
    let response = match mechanism {
        AuthMechanism::Plain => format!("\0{user}\0{}", password.reveal()).into_bytes(),
        _ => Vec::new(),
    };
    connection.wire.send(&SaslInit {
        mechanism: name.into(),
        initial_response: Some(response.clone().into()),
        hostname: Some(url.host.clone()),
    });
    let mut answer = connection.next_incoming().await?;
    // Some servers treat an empty initial response as a missing one, and ask for it.
    if let Incoming::SaslChallenge = answer {
        connection.wire.send(&SaslResponse { response: response.into() });
        answer = connection.next_incoming().await?;
    }
    match answer {
        Incoming::SaslOutcome(Some(SASL_OK)) => {
            connection.password = Some(password);
            Ok(offered)
        }
        Incoming::SaslOutcome(Some(SASL_WRONG_LOGIN | SASL_LASTING_FAULT)) => {
            Err(BrokerError::refused(format_args!(
                "the broker refused the login with mechanism {name}"
            )))
        }
        Incoming::SaslOutcome(_) => {
            Err(BrokerError::unavailable("the broker cannot check the login now"))
        }
        _ => Err(protocol_error("no SASL outcome")),
    }
}

async fn begin(
    connection: &mut Connection,
    destination: &Destination,
    hostname: &str,
    mechanisms: Vec<String>,
) -> Result<(), BrokerError> {
    connection.wire.greet(Layer::Amqp);
    connection.wire.send(&our_open(destination, hostname));
    connection.wire.await_greeting().await?;
    let Incoming::Open(open) = connection.next_incoming().await? else {
        return Err(protocol_error("no open"));
    };
    let names = [open.property_names, mechanisms].concat();
    connection.broker = Broker::identify(&open.product, &open.version, &names);
    (connection.product, connection.capabilities) = (open.product, open.capabilities);
    start_heartbeat(connection, destination.endpoint.url.heartbeat, open.idle_millis);
    connection.wire.send(&Begin {
        remote_channel: None,
        next_outgoing_id: 0,
        incoming_window: SESSION_WINDOW,
        outgoing_window: SESSION_WINDOW,
        handle_max: Handle::default(),
        offered_capabilities: None,
        desired_capabilities: None,
        properties: None,
    });
    let Incoming::Begin { next_outgoing_id } = connection.next_incoming().await? else {
        return Err(protocol_error("no begin"));
    };
    connection.next_incoming_id = next_outgoing_id;
    Ok(())
}

/// Each side names its own interval, or 0 for none.
fn start_heartbeat(connection: &mut Connection, our_seconds: u16, their_millis: u32) {
    let ours = Duration::from_secs(our_seconds.into());
    let intervals = [ours, Duration::from_millis(their_millis.into())];
    if let Some(interval) = intervals.into_iter().filter(|time| !time.is_zero()).min() {
        connection.wire.pipe.start_heartbeat(Heartbeat {
            frame: EMPTY_FRAME,
            period: (interval / 2).max(MIN_HEARTBEAT_PERIOD),
            max_silence: if ours.is_zero() { Duration::MAX } else { 2 * ours },
        });
    }
}

fn our_open(destination: &Destination, hostname: &str) -> Open {
    let (url, name) = (&destination.endpoint.url, destination.endpoint.connection_name.as_str());
    let properties = [
        ("product", env!("CARGO_PKG_NAME")),
        ("version", env!("CARGO_PKG_VERSION")),
        ("connection_name", name),
    ];
    Open {
        // Some brokers allow each container only one connection.
        container_id: destination
            .container_id
            .clone()
            .unwrap_or_else(|| format!("{name}.{:016x}", fastrand::u64(..))),
        hostname: Some(hostname.into()),
        max_frame_size: MAX_FRAME_BYTES.into(),
        channel_max: Default::default(),
        idle_time_out: (url.heartbeat > 0).then(|| u32::from(url.heartbeat) * 1000),
        outgoing_locales: None,
        incoming_locales: None,
        offered_capabilities: None,
        // Otherwise two processes with one subscription would keep stealing each other's link.
        desired_capabilities: destination
            .container_id
            .is_some()
            .then(|| vec![Symbol::from("sole-connection-for-container")].into()),
        properties: Some(
            properties
                .map(|(key, text)| (Symbol::from(key), Value::from(text)))
                .into_iter()
                .collect(),
        ),
    }
}
