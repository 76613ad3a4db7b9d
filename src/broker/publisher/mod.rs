//! Publishing with confirms, on a lapin connection that never consumes.

mod properties;

use std::{collections::VecDeque, path::Path, pin::pin, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::{
    FutureExt, StreamExt,
    future::{BoxFuture, ready},
    stream::BoxStream,
};
use lapin::{
    BasicProperties, Channel, Confirmation, Event, message::BasicReturnMessage,
    options::BasicPublishOptions, types::ShortString,
};
pub use properties::Properties;
use properties::{check_size, short};
use tokio::{
    select,
    time::{Instant, sleep_until},
};

use super::{BrokerError, Client, Endpoint};
use crate::{
    config::{BrokerUrl, ConfigError, Protocol, TlsConfig},
    tls::TlsClient,
};

/// The most that may be unconfirmed. It is enough for a broker to cover many messages with one disk
/// sync.
const WINDOW_MESSAGES: usize = 1000;
const WINDOW_BYTES: usize = 4 << 20;

/// A broker that has confirmed nothing for this long is reported.
const STALL: Duration = Duration::from_secs(5);

/// Sends messages to one exchange over AMQP 0-9-1.
///
/// It declares nothing and does not reconnect. Messages are sent ahead of their confirms, so an
/// error may be about an earlier one. Only [`wait_for_confirms`](Self::wait_for_confirms) and
/// [`close`](Self::close) show that all are stored.
pub struct Publisher {
    channel: Channel,
    events: BoxStream<'static, Event>,
    client: Client,
    exchange: ShortString,
    default_envelope: Arc<Envelope>,
    /// In the order of sending.
    unconfirmed: VecDeque<Sent>,
    unconfirmed_bytes: usize,
    confirmed: u64,
    /// When to report the broker's silence, if it owes a confirm and has not been reported yet.
    stalled_at: Option<Instant>,
}

struct Envelope {
    routing_key: ShortString,
    properties: BasicProperties,
}

struct Sent {
    id: u64,
    envelope: Arc<Envelope>,
    body: Bytes,
    confirm: BoxFuture<'static, lapin::Result<Confirmation>>,
}

/// Why a [`Publisher`] cannot go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PublishError {
    /// A name, a property or a TLS setting is wrong. The message was not sent.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// The connection failed, or the broker closed it. Unconfirmed messages may or may not be stored.
    #[error(transparent)]
    Broker(#[from] BrokerError),
    /// The broker handed a message back.
    #[error("the message is unroutable: no queue is bound to receive it")]
    Unroutable {
        /// The id that it was published with.
        id: u64,
    },
    /// The broker answered a message with a nack.
    #[error("the broker refused the message (nack), as it does when a queue is full or down")]
    Nacked {
        /// The id that it was published with.
        id: u64,
    },
}

impl Publisher {
    /// Logs in. A missing exchange is reported for the first message. `routing_key` and
    /// `properties` are the ones that [`publish`](Self::publish) uses.
    pub async fn connect(
        url: &BrokerUrl,
        tls: Option<&TlsConfig>,
        exchange: &str,
        routing_key: &str,
        properties: &Properties,
    ) -> Result<Self, PublishError> {
        let exchange = short("exchange", exchange)?;
        let default_envelope = Envelope::new(routing_key, properties)?;
        let endpoint = Endpoint {
            url: url.clone(),
            all_urls: [url.clone()].into(),
            password_file: None,
            supplier: None,
            tls: TlsClient::for_urls(std::slice::from_ref(url), tls, Path::new(""))?,
            protocol: Protocol::Amqp091,
            connection_name: "amqp-source publish".into(),
        };
        let client = Client::open(&endpoint).await?;
        check_size(&default_envelope.properties, client.frame_max())?;
        let (events, channel) = (client.events().boxed(), client.channel().await?);
        client.request("asking for confirms", channel.confirm_select(Default::default())).await?;
        Ok(Self {
            channel,
            events,
            client,
            exchange,
            default_envelope,
            unconfirmed: VecDeque::new(),
            unconfirmed_bytes: 0,
            confirmed: 0,
            stalled_at: None,
        })
    }

    /// Queues a message, and first waits if too many are unconfirmed. An error about it will carry
    /// `id`.
    pub async fn publish(&mut self, id: u64, body: Bytes) -> Result<(), PublishError> {
        self.send(id, self.default_envelope.clone(), body).await
    }

    /// Like [`publish`](Self::publish), for a message with a routing key and properties of its own.
    pub async fn publish_with(
        &mut self,
        id: u64,
        routing_key: &str,
        properties: &Properties,
        body: Bytes,
    ) -> Result<(), PublishError> {
        let envelope = Envelope::new(routing_key, properties)?;
        check_size(&envelope.properties, self.client.frame_max())?;
        self.send(id, envelope, body).await
    }

    /// Waits for `work`, such as the next input. Meanwhile it takes confirms, so that a failure is
    /// reported as soon as it happens.
    pub async fn during<T>(&mut self, work: impl Future<Output = T>) -> Result<T, PublishError> {
        let mut work = pin!(work);
        loop {
            select! {
                biased;
                output = &mut work => return Ok(output),
                progress = self.progress() => progress?,
            }
        }
    }

    /// Waits until the broker has confirmed every message so far, and returns how many it has
    /// confirmed since [`connect`](Self::connect). More can be published afterwards.
    pub async fn wait_for_confirms(&mut self) -> Result<u64, PublishError> {
        while !self.unconfirmed.is_empty() {
            self.progress().await?;
        }
        Ok(self.confirmed)
    }

    /// Waits until the broker has confirmed every message, and returns how many there were.
    pub async fn close(mut self) -> Result<u64, PublishError> {
        let confirmed = self.wait_for_confirms().await?;
        self.client.close().await;
        Ok(confirmed)
    }

    async fn send(
        &mut self,
        id: u64,
        envelope: Arc<Envelope>,
        body: Bytes,
    ) -> Result<(), PublishError> {
        while self.unconfirmed.len() >= WINDOW_MESSAGES || self.unconfirmed_bytes >= WINDOW_BYTES {
            self.progress().await?;
        }
        let (channel, exchange, payload) =
            (self.channel.clone(), self.exchange.clone(), body.clone());
        let (key, properties) = (envelope.routing_key.clone(), envelope.properties.clone());
        let mandatory = BasicPublishOptions { mandatory: true, immediate: false };
        let mut confirm = async move {
            channel.basic_publish(exchange, key, mandatory, &payload, properties).await?.await
        }
        .boxed();
        // The first poll queues the frames, in order. Waiting until they are written would cost a
        // switch of threads for each message.
        if let Some(answer) = (&mut confirm).now_or_never() {
            confirm = ready(answer).boxed();
        }
        if self.unconfirmed.is_empty() {
            self.stalled_at = Some(Instant::now() + STALL);
        }
        self.unconfirmed_bytes += body.len();
        self.unconfirmed.push_back(Sent { id, envelope, body, confirm });
        Ok(())
    }

    /// Returns once the oldest message is confirmed, or after a warning. It is safe to cancel.
    async fn progress(&mut self) -> Result<(), PublishError> {
        let (oldest, stalled_at) = (self.unconfirmed.front_mut(), self.stalled_at);
        select! {
            biased;
            Some(answer) = async { Some((&mut oldest?.confirm).await) } => self.confirm_oldest(answer),
            Some(event) = self.events.next() => self.handle_event(event),
            Some(()) = async { sleep_until(stalled_at?).map(Some).await } => {
                self.stalled_at = None;
                tracing::warn!(
                    unconfirmed = self.unconfirmed.len(),
                    "waiting for the broker, which has confirmed nothing for {STALL:?}; \
                     it blocks publishers during a memory or disk alarm"
                );
                Ok(())
            }
            else => Err(BrokerError::unavailable("the connection was closed").into()),
        }
    }

    fn confirm_oldest(&mut self, answer: lapin::Result<Confirmation>) -> Result<(), PublishError> {
        let Some(oldest) = self.unconfirmed.pop_front() else { return Ok(()) };
        self.unconfirmed_bytes -= oldest.body.len();
        self.stalled_at = (!self.unconfirmed.is_empty()).then(|| Instant::now() + STALL);
        match answer {
            Ok(Confirmation::Ack(None)) => {
                self.confirmed += 1;
                Ok(())
            }
            Ok(Confirmation::Ack(Some(returned))) => {
                Err(PublishError::Unroutable { id: self.id_of_returned(&oldest, &returned) })
            }
            Ok(_) => Err(PublishError::Nacked { id: oldest.id }),
            Err(error) => {
                // The error of a message sent on a closed channel does not say why the channel was
                // closed.
                while let Some(Some(event)) = self.events.next().now_or_never() {
                    self.handle_event(event)?;
                }
                Err(self.client.classify(&error).into())
            }
        }
    }

    /// Finds the id of a returned message by its content, allowing for headers that the broker
    /// added. A return has no sequence number, and lapin attaches it to the next confirm, which may
    /// be for an earlier message.
    fn id_of_returned(&self, carrier: &Sent, returned: &BasicReturnMessage) -> u64 {
        let alike = [carrier].into_iter().chain(&self.unconfirmed).filter(|sent| {
            sent.envelope.routing_key == returned.routing_key && sent.body == returned.data
        });
        let best = alike.min_by_key(|sent| sent.envelope.properties != returned.properties);
        best.unwrap_or(carrier).id
    }

    fn handle_event(&self, event: Event) -> Result<(), PublishError> {
        match event {
            Event::Error(error) => return Err(self.client.classify(&error).into()),
            Event::ConnectionBlocked(reason) => {
                tracing::warn!("waiting, since the broker blocks publishers: {reason}");
            }
            _ => {}
        }
        Ok(())
    }
}

impl Envelope {
    fn new(routing_key: &str, properties: &Properties) -> Result<Arc<Self>, ConfigError> {
        let routing_key = short("routing_key", routing_key)?;
        Ok(Arc::new(Self { routing_key, properties: properties.to_amqp()? }))
    }
}
