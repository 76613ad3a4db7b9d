//! A logged-in connection, and requests on it.

use std::time::Duration;

use super::{
    protocol_error,
    wire::{Command, Frame, HEARTBEAT, Incoming, OK},
};
use crate::{
    BrokerError, BrokerErrorKind,
    broker::{
        Broker, Credentials, Endpoint,
        transport::{self, step},
        wire::pipe::{Heartbeat, Pipe},
    },
    config::{AuthMechanism, BrokerUrl},
};

pub(super) struct Connection {
    pub pipe: Pipe,
    /// The broker's major and minor version.
    pub version: (u32, u32),
    /// The host and port that this node tells clients to use.
    pub advertised: (String, u16),
    timeout: Duration,
}

impl Connection {
    pub(super) async fn open(endpoint: &Endpoint) -> Result<Self, BrokerError> {
        let url = &endpoint.url;
        let mut connection = Self {
            pipe: Pipe::new(transport::connect(endpoint, 0).await?),
            version: Default::default(),
            advertised: Default::default(),
            timeout: url.timeout,
        };
        step(url.timeout, "logging in", connection.log_in(endpoint))
            .await
            .map_err(BrokerError::at_login)?;
        Ok(connection)
    }

    /// Queues a frame.
    pub(super) fn send(&mut self, frame: &Frame) {
        frame.write_to(&mut self.pipe.output);
    }

    /// Sends a request, and returns the fields of its answer that follow the response code.
    /// Chunks that come first are dropped.
    pub(super) async fn request(
        &mut self,
        action: &str,
        request: Frame,
    ) -> Result<Incoming, BrokerError> {
        step(self.timeout, action, self.exchange(request)).await
    }

    /// The next frame among those that have been read. A close by the broker becomes an error.
    pub(super) fn next_frame(&mut self) -> Result<Option<Incoming>, BrokerError> {
        match Incoming::cut(&mut self.pipe)? {
            Some(mut close) if close.is(Command::Close) => {
                close.u32()?; // The correlation id.
                let (code, reason) = (close.u16()?, close.string()?);
                Err(BrokerError::unavailable(format_args!("the broker says: {reason} ({code})")))
            }
            frame => Ok(frame),
        }
    }

    pub(super) async fn close(mut self) -> Result<(), BrokerError> {
        self.request("closing", Frame::request(Command::Close).u16(OK).string("")).await.map(drop)
    }

    /// Closes cleanly, so that the broker does not log a lost connection, and returns `result`.
    pub(super) async fn close_after<T>(
        self,
        result: Result<T, BrokerError>,
    ) -> Result<T, BrokerError> {
        // After a timeout the close is skipped, since the broker would not answer that either.
        if !result.as_ref().is_err_and(|error| error.kind() == BrokerErrorKind::Unavailable) {
            let _ = self.close().await;
        }
        result
    }

    async fn exchange(&mut self, request: Frame) -> Result<Incoming, BrokerError> {
        self.send(&request);
        let mut answer = self.await_frame(|frame| frame.answers(request.command)).await?;
        answer.u32()?; // The correlation id.
        if request.command == Command::Metadata {
            // This answer has a response code for each stream, and no overall one.
            return Ok(answer);
        }
        match answer.u16()? {
            OK => Ok(answer),
            code => Err(BrokerError::from_stream_code(code)),
        }
    }

    async fn await_frame(
        &mut self,
        is_wanted: impl Fn(&Incoming) -> bool,
    ) -> Result<Incoming, BrokerError> {
        loop {
            match self.next_frame()? {
                Some(frame) if is_wanted(&frame) => return Ok(frame),
                Some(_) => {}
                None => self.pipe.transfer(true).await?,
            }
        }
    }

    async fn log_in(&mut self, endpoint: &Endpoint) -> Result<(), BrokerError> {
        let url = &endpoint.url;
        self.greet(&endpoint.connection_name).await?;
        self.authenticate(url, endpoint.login().await?).await?;
        let frame_max = self.await_frame(|frame| frame.is(Command::Tune)).await?.u32()?;
        self.send(&Frame::notice(Command::Tune).u32(frame_max).u32(url.heartbeat.into()));
        if url.heartbeat > 0 {
            let agreed = Duration::from_secs(url.heartbeat.into());
            let (period, max_silence) = (agreed / 2, agreed * 2);
            self.pipe.start_heartbeat(Heartbeat { frame: HEARTBEAT, period, max_silence });
        }
        let mut opened =
            self.exchange(Frame::request(Command::Open).string(&url.virtual_host)).await?;
        let [host, port] = opened.properties(["advertised_host", "advertised_port"])?;
        self.advertised = (host, port.parse().unwrap_or_default());
        Ok(())
    }

    async fn greet(&mut self, name: &str) -> Result<(), BrokerError> {
        self.send(&Frame::request(Command::PeerProperties).properties(&[
            ("product", env!("CARGO_PKG_NAME")),
            ("version", env!("CARGO_PKG_VERSION")),
            ("connection_name", name),
        ]));
        while self.pipe.input.len() < size_of::<u32>() {
            self.pipe.transfer(true).await?;
        }
        let usual_port = "the stream protocol's is usually 5552";
        let refusal = match *self.pipe.input {
            [0, ..] => None,
            [0x15, 0x03, ..] => Some("the port expects TLS; use `rabbitmq-stream+tls://`".into()),
            [b'A', b'M', b'Q', b'P', ..] => Some(format!("the port speaks AMQP; {usual_port}")),
            [b'H', b'T', b'T', b'P', ..] => Some(format!("the port speaks HTTP; {usual_port}")),
            _ => return Err(protocol_error("no greeting")),
        };
        refusal.map_or(Ok(()), |cause: String| Err(BrokerError::refused(cause)))?;
        let mut answer = self.await_frame(|frame| frame.answers(Command::PeerProperties)).await?;
        answer.u32()?; // The correlation id.
        answer.u16()?; // The response code.
        let [version] = answer.properties(["version"])?;
        self.version = Broker::identify("RabbitMQ", &version, &[""]).version;
        Ok(())
    }

    async fn authenticate(
        &mut self,
        url: &BrokerUrl,
        Credentials { user, password }: Credentials,
    ) -> Result<(), BrokerError> {
        let offered = self.exchange(Frame::request(Command::SaslHandshake)).await?.strings()?;
        let mechanism = url.auth_mechanism.unwrap_or(AuthMechanism::Plain);
        let name = mechanism.name();
        if !offered.iter().any(|offer| offer == name) {
            let offered = offered.join(" ");
            return Err(BrokerError::refused(format_args!(
                "the broker offers {offered}, not {name}; set `auth_mechanism`"
            )));
        }
        let response = match mechanism {
            AuthMechanism::Plain => format!("\0{user}\0{}", password.reveal()),
            _ => String::new(),
        };
        let request = Frame::request(Command::SaslAuthenticate).string(name);
        self.exchange(request.bytes(response.as_bytes())).await.map(drop)
    }
}
