//! A lapin connection over our own transport, TLS settings and timeouts.
//!
//! It does everything over AMQP 0-9-1 except consuming. Each connection needs a thread, so it is
//! opened for one job and then closed.

mod last_reply;
mod relay;

use std::time::Duration;

use futures_core::Stream;
use lapin::{
    Channel, Connection, ConnectionProperties,
    protocol::constants::REPLY_SUCCESS,
    uri::{AMQPUri, AMQPUserInfo, SASLMechanism},
};
use last_reply::LastReply;
use relay::Relay;

use super::{
    Broker, BrokerError, Credentials, Endpoint, transport::step, wire::amqp091::connection::greet,
};
use crate::config::{AuthMechanism, BrokerUrl};

/// Dropping it closes the socket and ends lapin's thread, even if channels are still held or the
/// broker has blocked the connection.
pub(crate) struct Client {
    connection: Connection,
    timeout: Duration,
    broker: Broker,
    last_reply: LastReply,
    _relay: Relay,
}

impl Client {
    /// Logs in over AMQP 0-9-1, whatever the endpoint's protocol. lapin's recovery is left off.
    pub(crate) async fn open(endpoint: &Endpoint) -> Result<Self, BrokerError> {
        let Endpoint { url, connection_name, .. } = endpoint;
        let greeted = greet(endpoint).await?;
        let (broker, last_reply) = (greeted.broker, LastReply::default());
        let properties = ConnectionProperties::default()
            .with_connection_name(connection_name.as_str().into())
            .with_client_property("product".into(), env!("CARGO_PKG_NAME").into())
            .with_client_property("version".into(), env!("CARGO_PKG_VERSION").into());
        let log_in = async {
            let connected = Relay::connect(
                greeted,
                uri(url, endpoint.login().await?),
                properties,
                last_reply.clone(),
            )
            .await;
            connected.map_err(|error| BrokerError::from_lapin(&error, broker.is_rabbitmq()))
        };
        let (connection, relay) =
            step(url.timeout, "logging in", log_in).await.map_err(BrokerError::at_login)?;
        Ok(Self { connection, timeout: url.timeout, broker, last_reply, _relay: relay })
    }

    /// A new channel. The broker closes a channel when it refuses a request on it.
    pub(crate) async fn channel(&self) -> Result<Channel, BrokerError> {
        self.request("opening a channel", self.connection.create_channel()).await
    }

    /// Waits for the answer to `request`, for at most the URL's timeout.
    pub(crate) async fn request<T>(
        &self,
        action: &str,
        request: impl Future<Output = lapin::Result<T>>,
    ) -> Result<T, BrokerError> {
        let answer = async { request.await.map_err(|error| self.classify(&error)) };
        step(self.timeout, action, answer).await
    }

    pub(crate) fn classify(&self, error: &lapin::Error) -> BrokerError {
        match self.last_reply.take() {
            Some((code, text)) => BrokerError::from_reply(code, &text, self.broker.is_rabbitmq()),
            None => BrokerError::from_lapin(error, self.broker.is_rabbitmq()),
        }
    }

    pub(crate) fn broker(&self) -> Broker {
        self.broker
    }

    /// Whether the broker has stopped reading from this connection, as it does to a publisher
    /// during a memory or disk alarm.
    pub(crate) fn is_blocked(&self) -> bool {
        self.connection.status().blocked()
    }

    /// The errors of the connection and its channels, and each time that it is blocked.
    pub(crate) fn events(&self) -> impl Stream<Item = lapin::Event> + Send + 'static {
        self.connection.events_listener()
    }

    /// The size of the largest frame, which a message's properties must fit in.
    pub(crate) fn frame_max(&self) -> u32 {
        self.connection.configuration().frame_max()
    }

    /// Closes cleanly, so that the broker does not log a lost connection. Every request has been
    /// answered by now, so a failure here does not matter.
    pub(crate) async fn close(self) {
        if !self.is_blocked() {
            let _ = self.request("closing", self.connection.close(REPLY_SUCCESS, "".into())).await;
        }
    }
}

/// What lapin needs for the handshake. Its `Display` shows the password, so it is never printed.
fn uri(url: &BrokerUrl, Credentials { user, password }: Credentials) -> AMQPUri {
    let mut uri = AMQPUri { vhost: url.virtual_host.clone(), ..AMQPUri::default() };
    uri.authority.userinfo = AMQPUserInfo { username: user, password: password.reveal().into() };
    uri.query.heartbeat = Some(url.heartbeat);
    uri.query.auth_mechanism = url.auth_mechanism.map(|mechanism| match mechanism {
        AuthMechanism::Plain => SASLMechanism::Plain,
        AuthMechanism::AmqPlain => SASLMechanism::AMQPlain,
        AuthMechanism::External => SASLMechanism::External,
        AuthMechanism::Anonymous => SASLMechanism::Anonymous,
    });
    uri
}
