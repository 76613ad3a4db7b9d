//! A logged-in connection with one channel, and requests on it.

use std::time::Duration;

use amq_protocol::{
    frame::{AMQPFrame, ProtocolVersion, parse_frame},
    protocol::{
        AMQPClass::{self, Channel as OnChannel, Connection as OnConnection},
        channel, connection,
    },
    types::{AMQPValue, FieldTable, ShortString, generation::gen_field_table},
};
use amqp_source_codecs::event::Text;
use serde_json::json;

use super::{
    frames::{FrameKind, RawFrame, Wire, encode},
    protocol_error,
};
use crate::{
    BrokerError,
    broker::{
        Broker, Credentials, Endpoint, PasswordWatch,
        arguments::field_table,
        transport::{self, Socket, step},
        wire::pipe::Pipe,
    },
    config::{AuthMechanism, BrokerUrl},
};

const CHANNEL: u16 = 1;

/// RabbitMQ's default, and what we ask for if the broker sets no limit.
const FRAME_MAX: u32 = 128 << 10;

pub(crate) struct Connection {
    pub wire: Wire,
    pub timeout: Duration,
    pub broker: Broker,
    /// Whether the broker tells a consumer that its queue has been deleted.
    pub notifies_of_cancel: bool,
    /// Set if the login was from a file, and the broker can take a new one.
    pub password: Option<PasswordWatch>,
    /// What the broker calls itself.
    pub product: Text,
    is_channel_open: bool,
}

/// A socket on which a broker has answered our protocol header, and waits for a login.
pub(crate) struct Greeted {
    pub socket: Box<dyn Socket>,
    /// The broker's `connection.start` frame.
    pub greeting: Vec<u8>,
    pub broker: Broker,
}

/// Connects, and checks that the peer speaks AMQP 0-9-1 and offers the URL's way to log in.
pub(crate) async fn greet(endpoint: &Endpoint) -> Result<Greeted, BrokerError> {
    let (connection, start) = Connection::connect(endpoint, 0).await?;
    Ok(Greeted {
        greeting: encode(&AMQPFrame::Method(0, OnConnection(connection::AMQPMethod::Start(start)))),
        broker: connection.broker,
        socket: connection.wire.pipe.into_socket(),
    })
}

impl Connection {
    /// Connects and logs in. `prefetch` is 0 for a connection that will not consume.
    pub(crate) async fn open(endpoint: &Endpoint, prefetch: u16) -> Result<Self, BrokerError> {
        let Endpoint { url, connection_name, .. } = endpoint;
        let (mut connection, _) = Self::connect(endpoint, prefetch).await?;
        let login = endpoint.login().await?;
        step(url.timeout, "logging in", connection.log_in(url, &login, connection_name))
            .await
            .map_err(BrokerError::at_login)?;
        connection.password = PasswordWatch::new(endpoint, connection.broker, login.password);
        Ok(connection)
    }

    async fn connect(
        endpoint: &Endpoint,
        prefetch: u16,
    ) -> Result<(Self, connection::Start), BrokerError> {
        let (url, timeout) = (&endpoint.url, endpoint.url.timeout);
        let wire = Wire { pipe: Pipe::new(transport::connect(endpoint, prefetch).await?) };
        let mut connection = Self {
            wire,
            timeout,
            broker: Broker::UNKNOWN,
            notifies_of_cancel: false,
            password: None,
            product: Text::default(),
            is_channel_open: false,
        };
        let start = step(timeout, "logging in", connection.read_greeting(url)).await?;
        Ok((connection, start))
    }

    /// Queues a method that needs no answer.
    pub(crate) fn send(&mut self, method: AMQPClass) {
        let channel = if let OnConnection(_) = method { 0 } else { CHANNEL };
        self.wire.send(&AMQPFrame::Method(channel, method));
    }

    /// Gives the broker the token in the password's file, if that has changed. The broker closes
    /// the connection if it does not accept the token.
    pub(crate) fn update_token(&mut self) {
        if let Some(token) = self.password.as_mut().and_then(PasswordWatch::poll) {
            let update = connection::UpdateSecret {
                new_secret: token.reveal().into(),
                reason: "the token was replaced".into(),
            };
            self.send(OnConnection(connection::AMQPMethod::UpdateSecret(update)));
        }
    }

    /// Sends a method and waits for the answer. A refusal closes the channel, so the next
    /// request opens it again.
    pub(crate) async fn request(
        &mut self,
        action: &str,
        method: AMQPClass,
    ) -> Result<AMQPClass, BrokerError> {
        let timeout = self.timeout;
        let exchange = async {
            self.open_channel().await?;
            self.send(method);
            self.next_method().await
        };
        step(timeout, action, exchange).await
    }

    /// Opens the channel, unless it is open.
    pub(crate) async fn open_channel(&mut self) -> Result<(), BrokerError> {
        if !self.is_channel_open {
            self.send(OnChannel(channel::AMQPMethod::Open(channel::Open {})));
            self.next_method().await?;
            self.is_channel_open = true;
        }
        Ok(())
    }

    /// Closes the channel before the connection, since only the reply to that shows that the broker
    /// has acted on everything sent earlier. Deliveries that are still on their way go back to the
    /// queue.
    pub(crate) async fn close(mut self) -> Result<(), BrokerError> {
        const SUCCESS: u16 = 200;
        let timeout = self.timeout;
        let exchange = async {
            if self.is_channel_open {
                let close = channel::Close { reply_code: SUCCESS, ..Default::default() };
                self.send(OnChannel(channel::AMQPMethod::Close(close)));
                while !matches!(
                    self.next_method().await?,
                    OnChannel(channel::AMQPMethod::CloseOk(_))
                ) {}
            }
            let close = connection::Close { reply_code: SUCCESS, ..Default::default() };
            self.send(OnConnection(connection::AMQPMethod::Close(close)));
            self.next_method().await.map(drop)
        };
        step(timeout, "closing", exchange).await
    }

    /// Parses a method other than a delivery, and handles those about the connection itself. A
    /// close by the broker is returned as an error.
    pub(crate) fn read_method(
        &mut self,
        frame: &RawFrame,
    ) -> Result<Option<AMQPClass>, BrokerError> {
        let Ok((_, AMQPFrame::Method(_, method))) = parse_frame(&*frame.bytes) else {
            return Err(protocol_error("a malformed method"));
        };
        match method {
            OnConnection(connection::AMQPMethod::Close(close)) => {
                self.send(OnConnection(connection::AMQPMethod::CloseOk(connection::CloseOk {})));
                Err(self.closed_by_broker(close.reply_code, &close.reply_text))
            }
            OnChannel(channel::AMQPMethod::Close(close)) => {
                self.send(OnChannel(channel::AMQPMethod::CloseOk(channel::CloseOk {})));
                self.is_channel_open = false;
                Err(self.closed_by_broker(close.reply_code, &close.reply_text))
            }
            OnChannel(channel::AMQPMethod::Flow(channel::Flow { active })) => {
                self.send(OnChannel(channel::AMQPMethod::FlowOk(channel::FlowOk { active })));
                Ok(None)
            }
            method => Ok(Some(method)),
        }
    }

    /// Waits for a method, and passes over heartbeats, deliveries and content.
    pub(crate) async fn next_method(&mut self) -> Result<AMQPClass, BrokerError> {
        loop {
            match self.wire.next_frame()? {
                None => self.wire.pipe.transfer(true).await?,
                Some(frame) if frame.kind == FrameKind::Method && !frame.is_deliver() => {
                    if let Some(method) = self.read_method(&frame)? {
                        return Ok(method);
                    }
                }
                Some(_) => {}
            }
        }
    }

    fn closed_by_broker(&self, code: u16, reason: &ShortString) -> BrokerError {
        BrokerError::from_reply(code, reason.as_str(), self.broker.is_rabbitmq())
    }

    async fn read_greeting(&mut self, url: &BrokerUrl) -> Result<connection::Start, BrokerError> {
        self.wire.send(&AMQPFrame::ProtocolHeader(ProtocolVersion::amqp_0_9_1()));
        let OnConnection(connection::AMQPMethod::Start(start)) = self.next_method().await? else {
            return Err(protocol_error("no greeting"));
        };
        self.identify(&start.server_properties);
        let (mechanism, offered) =
            (url.auth_mechanism.unwrap_or(AuthMechanism::Plain), start.mechanisms.to_string());
        if !offered.split(' ').any(|name| name == mechanism.name()) {
            let wanted = mechanism.name();
            return Err(BrokerError::refused(format_args!(
                "the broker offers {offered}, not {wanted}; set `auth_mechanism`"
            )));
        }
        Ok(start)
    }

    fn identify(&mut self, properties: &FieldTable) {
        let properties = properties.inner();
        let text = |name| {
            let text = properties.get(name).and_then(AMQPValue::as_long_string);
            text.map(ToString::to_string).unwrap_or_default()
        };
        let names = Vec::from_iter(properties.keys().map(ShortString::as_str));
        self.broker = Broker::identify(&text("product"), &text("version"), &names);
        self.product = text("product").into();
        let capabilities = properties.get("capabilities").and_then(AMQPValue::as_field_table);
        self.notifies_of_cancel = capabilities
            .and_then(|all| all.inner().get("consumer_cancel_notify"))
            == Some(&AMQPValue::Boolean(true));
    }

    async fn log_in(
        &mut self,
        url: &BrokerUrl,
        login: &Credentials,
        name: &str,
    ) -> Result<(), BrokerError> {
        use connection::AMQPMethod::{Open, StartOk, Tune, TuneOk};

        let mechanism = url.auth_mechanism.unwrap_or(AuthMechanism::Plain);
        self.send(OnConnection(StartOk(connection::StartOk {
            client_properties: client_properties(name),
            mechanism: mechanism.name().into(),
            response: sasl_response(mechanism, login).into(),
            locale: "en_US".into(),
        })));
        let OnConnection(Tune(tune)) = self.next_method().await? else {
            return Err(BrokerError::refused("the broker asks for more than the login"));
        };
        let frame_max = if tune.frame_max == 0 { FRAME_MAX } else { tune.frame_max };
        self.send(OnConnection(TuneOk(connection::TuneOk {
            channel_max: CHANNEL,
            frame_max,
            heartbeat: url.heartbeat,
        })));
        self.wire.start_heartbeats(url.heartbeat);
        self.send(OnConnection(Open(connection::Open {
            virtual_host: url.virtual_host.as_str().into(),
        })));
        self.next_method().await.map(drop)
    }
}

fn client_properties(name: &str) -> FieldTable {
    // Without these capabilities, the broker does not report a refused login, a deleted queue or an
    // alarm.
    let capabilities = json!({"authentication_failure_close": true, "consumer_cancel_notify": true, "connection.blocked": true});
    let properties = [
        ("product", env!("CARGO_PKG_NAME").into()),
        ("version", env!("CARGO_PKG_VERSION").into()),
        ("connection_name", name.into()),
        ("capabilities", capabilities),
    ];
    field_table(&properties.into_iter().map(|(name, value)| (name.into(), value)).collect())
}

fn sasl_response(mechanism: AuthMechanism, login: &Credentials) -> Vec<u8> {
    let (user, password) = (login.user.as_str(), login.password.reveal());
    match mechanism {
        AuthMechanism::Plain => format!("\0{user}\0{password}").into(),
        AuthMechanism::External | AuthMechanism::Anonymous => Vec::new(),
        AuthMechanism::AmqPlain => {
            let mut login = FieldTable::default();
            login.insert("LOGIN".into(), AMQPValue::LongString(user.into()));
            login.insert("PASSWORD".into(), AMQPValue::LongString(password.into()));
            let written =
                gen_field_table(&login)(Vec::new().into()).expect("a vector takes any table");
            // A table, but without its length in front.
            written.into_inner().0.split_off(size_of::<u32>())
        }
    }
}
