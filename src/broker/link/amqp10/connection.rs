//! A logged-in connection with one session, which has at most one link.

use std::time::Duration;

use fe2o3_amqp_types::{
    definitions::Handle,
    performatives::{Attach, Begin, Close, Detach, End, Flow, Open},
    primitives::{Symbol, Value},
    sasl::{SaslInit, SaslResponse},
};

use super::{
    incoming::{Incoming, Scope, Sender},
    protocol_error,
    wire::{EMPTY_FRAME, Layer, MAX_FRAME_BYTES, Transfer, Wire},
};
use crate::{
    BrokerError, BrokerErrorKind,
    broker::Endpoint,
    broker::link::{
        amqp091,
        pipe::{Heartbeat, Pipe},
    },
    broker::transport::{self, step},
    config::{AuthMechanism, BrokerUrl},
};

pub(super) const HANDLE: Handle = Handle(0);

/// The link's credit and not reading are what hold the broker back, so the session's window is
/// as wide as serial numbers allow. Every flow opens it again.
const SESSION_WINDOW: u32 = i32::MAX as u32;

/// A broker that asks for more frequent heartbeats does not get them.
const MIN_HEARTBEAT_PERIOD: Duration = Duration::from_millis(10);

// The codes of a SASL outcome. The others are for passing faults.
const SASL_OK: u64 = 0;
const SASL_WRONG_LOGIN: u64 = 1;
const SASL_LASTING_FAULT: u64 = 3;

pub(super) struct Connection {
    pub wire: Wire,
    /// The major and minor version, if the broker is RabbitMQ.
    pub rabbitmq: Option<(u32, u32)>,
    /// What the broker calls itself.
    pub product: String,
    /// The number of the next transfer frame.
    pub next_incoming_id: u32,
    timeout: Duration,
    is_attached: bool,
}

impl Connection {
    /// `prefetch` is 0 if it will not consume.
    pub(super) async fn open(endpoint: &Endpoint, prefetch: u16) -> Result<Self, BrokerError> {
        let url = &endpoint.url;
        let socket = transport::connect(endpoint, prefetch).await?;
        let mut connection = Self {
            wire: Wire::new(Pipe::new(socket)),
            rabbitmq: None,
            product: String::new(),
            next_incoming_id: 0,
            timeout: url.timeout,
            is_attached: false,
        };
        let log_in = async {
            connection.authenticate(url).await?;
            match connection.begin(url, &endpoint.connection_name).await {
                // RabbitMQ refuses a virtual host by hanging up, and says why only over 0-9-1.
                Err(error) if error.kind() == BrokerErrorKind::Unavailable => {
                    Err(amqp091::virtual_host_refusal(endpoint).await.unwrap_or(error))
                }
                result => result,
            }
        };
        step(url.timeout, "logging in", log_in).await?;
        Ok(connection)
    }

    /// Returns the broker's end of the link.
    pub(super) async fn attach(
        &mut self,
        action: &str,
        attach: &Attach,
    ) -> Result<Sender, BrokerError> {
        self.wire.send(attach);
        let timeout = self.timeout;
        let answer = async {
            loop {
                if let Incoming::Attach(Some(answer)) = self.next_incoming().await? {
                    self.is_attached = true;
                    return Ok::<_, BrokerError>(answer);
                }
            }
        };
        step(timeout, action, answer).await
    }

    /// Lets the broker send `credit` deliveries after the first `delivery_count`. With `drain`,
    /// it sends those that it has now, and gives up the rest of the credit.
    pub(super) fn flow(&mut self, delivery_count: u32, credit: u32, drain: bool) {
        self.wire.send(&Flow {
            next_incoming_id: Some(self.next_incoming_id),
            incoming_window: SESSION_WINDOW,
            next_outgoing_id: 0,
            outgoing_window: SESSION_WINDOW,
            handle: Some(HANDLE),
            delivery_count: Some(delivery_count),
            link_credit: Some(credit),
            available: None,
            drain,
            echo: false,
            properties: None,
        });
    }

    /// Detaches first, since only that answer shows that the broker has acted on everything
    /// before it. Deliveries that are still on their way go back to the queue.
    pub(super) async fn close(mut self) -> Result<(), BrokerError> {
        let timeout = self.timeout;
        let exchange = async {
            if self.is_attached {
                self.wire.send(&Detach { handle: HANDLE, closed: true, error: None });
                self.await_end(Scope::Link).await?;
            }
            self.wire.send(&End { error: None });
            self.wire.send(&Close { error: None });
            self.await_end(Scope::Connection).await
        };
        step(timeout, "closing", exchange).await
    }

    /// Reads a frame other than a transfer. If the broker ends anything, that is an error.
    pub(super) fn read(&mut self, frame: &[u8]) -> Result<Incoming, BrokerError> {
        let (ended, error) = match Incoming::read(frame)? {
            Incoming::Ended(ended, error) => (ended.name(), error),
            incoming => return Ok(incoming),
        };
        self.is_attached = false;
        Err(error.unwrap_or_else(|| {
            BrokerError::unavailable(format_args!("the broker closed the {ended}"))
        }))
    }

    async fn next_incoming(&mut self) -> Result<Incoming, BrokerError> {
        let frame = self.wire.await_frame().await?;
        self.read(&frame)
    }

    async fn await_end(&mut self, endpoint: Scope) -> Result<(), BrokerError> {
        loop {
            let Err(frame) = Transfer::read(self.wire.await_frame().await?) else { continue };
            match Incoming::read(&frame)? {
                Incoming::Ended(_, Some(error)) => return Err(error),
                Incoming::Ended(ended, None) if ended == endpoint => return Ok(()),
                _ => {}
            }
        }
    }

    async fn authenticate(&mut self, url: &BrokerUrl) -> Result<(), BrokerError> {
        self.wire.greet(Layer::Sasl);
        self.wire.await_greeting().await?;
        let Incoming::SaslMechanisms(offered) = self.next_incoming().await? else {
            return Err(protocol_error("no SASL mechanisms"));
        };
        let is_offered =
            |mechanism: AuthMechanism| offered.iter().any(|name| name == mechanism.name());
        let mechanism = url.auth_mechanism.unwrap_or(match url.user {
            None if is_offered(AuthMechanism::Anonymous) => AuthMechanism::Anonymous,
            _ => AuthMechanism::Plain,
        });
        let (name, (user, password)) = (mechanism.name(), url.login());
        if !is_offered(mechanism) {
            let offered = offered.join(" ");
            return Err(BrokerError::refused(format_args!(
                "the broker offers {offered}, not {name}; set `auth_mechanism`"
            )));
        }
        let response = match mechanism {
            AuthMechanism::Plain => format!("\0{user}\0{password}").into_bytes(),
            _ => Vec::new(),
        };
        self.wire.send(&SaslInit {
            mechanism: name.into(),
            initial_response: Some(response.clone().into()),
            hostname: Some(url.host.clone()),
        });
        let mut answer = self.next_incoming().await?;
        // Some servers take an empty first response for none, and ask for it.
        if let Incoming::SaslChallenge = answer {
            self.wire.send(&SaslResponse { response: response.into() });
            answer = self.next_incoming().await?;
        }
        match answer {
            Incoming::SaslOutcome(Some(SASL_OK)) => Ok(()),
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

    async fn begin(&mut self, url: &BrokerUrl, name: &str) -> Result<(), BrokerError> {
        self.wire.greet(Layer::Amqp);
        self.wire.send(&our_open(url, name));
        self.wire.await_greeting().await?;
        let Incoming::Open { idle_millis, rabbitmq, product } = self.next_incoming().await? else {
            return Err(protocol_error("no open"));
        };
        (self.rabbitmq, self.product) = (rabbitmq, product);
        self.start_heartbeat(url.heartbeat, idle_millis);
        self.wire.send(&Begin {
            remote_channel: None,
            next_outgoing_id: 0,
            incoming_window: SESSION_WINDOW,
            outgoing_window: SESSION_WINDOW,
            handle_max: Handle::default(),
            offered_capabilities: None,
            desired_capabilities: None,
            properties: None,
        });
        let Incoming::Begin { next_outgoing_id } = self.next_incoming().await? else {
            return Err(protocol_error("no begin"));
        };
        self.next_incoming_id = next_outgoing_id;
        Ok(())
    }

    /// Each side names its own interval, or 0 for none.
    fn start_heartbeat(&mut self, our_seconds: u16, their_millis: u32) {
        let ours = Duration::from_secs(our_seconds.into());
        let intervals = [ours, Duration::from_millis(their_millis.into())];
        if let Some(interval) = intervals.into_iter().filter(|time| !time.is_zero()).min() {
            self.wire.pipe.start_heartbeat(Heartbeat {
                frame: EMPTY_FRAME,
                period: (interval / 2).max(MIN_HEARTBEAT_PERIOD),
                max_silence: if ours.is_zero() { Duration::MAX } else { 2 * ours },
            });
        }
    }
}

fn our_open(url: &BrokerUrl, name: &str) -> Open {
    let properties = [
        ("product", env!("CARGO_PKG_NAME")),
        ("version", env!("CARGO_PKG_VERSION")),
        ("connection_name", name),
    ];
    Open {
        // Some brokers allow each container only one connection.
        container_id: format!("{name}.{:016x}", fastrand::u64(..)),
        hostname: Some(match url.virtual_host.as_str() {
            "/" => url.host.clone(),
            virtual_host => format!("vhost:{virtual_host}"),
        }),
        max_frame_size: MAX_FRAME_BYTES.into(),
        channel_max: Default::default(),
        idle_time_out: (url.heartbeat > 0).then(|| u32::from(url.heartbeat) * 1000),
        outgoing_locales: None,
        incoming_locales: None,
        offered_capabilities: None,
        desired_capabilities: None,
        properties: Some(
            properties
                .map(|(key, text)| (Symbol::from(key), Value::from(text)))
                .into_iter()
                .collect(),
        ),
    }
}
