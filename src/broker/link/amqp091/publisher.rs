//! Publishing with confirms, on a connection that never consumes.

use std::{collections::BTreeMap, path::Path, pin::pin, time::Duration};

use amq_protocol::{
    frame::{AMQPContentHeader, AMQPFrame, FRAME_OVERHEAD, gen_frame, parse_frame},
    protocol::{
        AMQPClass::{Basic, Confirm, Connection as OnConnection},
        basic::{self, AMQPProperties},
        confirm, connection,
    },
    types::ShortString,
};
use bytes::Bytes;
use tokio::{
    select,
    time::{Instant, timeout_at},
};

use super::{
    arguments::field_table,
    connection::{CHANNEL, Connection},
    protocol_error,
    wire::{Frame, FrameKind},
};
use crate::{
    BrokerError,
    broker::Endpoint,
    broker::topology::check_arguments,
    config::{Arguments, BrokerUrl, ConfigError, Protocol, TlsConfig, check_name},
    tls::TlsClient,
};

/// What may await confirmation. It is enough for a broker to share one disk sync among many.
const WINDOW_MESSAGES: usize = 1000;
const WINDOW_BYTES: usize = 4 << 20;

/// A broker that has confirmed nothing for this long is reported.
const STALL: Duration = Duration::from_secs(5);

const BASIC_CLASS: u16 = 60;

/// Sends bodies to one exchange over AMQP 0-9-1, all with the same routing key and properties.
///
/// It declares nothing and does not reconnect. Messages are sent ahead of their confirms, so an
/// error may be about an earlier one, and only [`close`](Self::close) shows that all are stored.
pub struct Publisher {
    connection: Connection,
    publish: basic::Publish,
    properties: AMQPProperties,
    /// The caller's id and the body, by the number that the broker will confirm.
    unconfirmed: BTreeMap<u64, (u64, Bytes)>,
    unconfirmed_bytes: usize,
    published: u64,
    /// When to report the broker's silence, if it owes a confirm and has not been reported yet.
    stalled_at: Option<Instant>,
    /// The size of a body that the broker is handing back, and what has come of it.
    returning: (u64, Vec<u8>),
}

/// What a [`Publisher`] puts on each message. Text is at most 255 bytes, but for headers' values.
#[derive(Clone, Debug, Default)]
pub struct Properties {
    /// The headers.
    pub headers: Arguments,
    /// The body's media type.
    pub content_type: Option<String>,
    /// The compression that the body already has.
    pub content_encoding: Option<String>,
    /// The message's id.
    pub message_id: Option<String>,
    /// The id of what the message answers.
    pub correlation_id: Option<String>,
    /// Where an answer should go.
    pub reply_to: Option<String>,
    /// The `type` property.
    pub kind: Option<String>,
    /// The producer's name.
    pub app_id: Option<String>,
    /// Seconds since 1970.
    pub timestamp: Option<u64>,
    /// The rank in a priority queue.
    pub priority: Option<u8>,
    /// How long the message may wait in a queue, to the millisecond.
    pub expiration: Option<Duration>,
    /// Whether the message may be lost in a restart of the broker.
    pub transient: bool,
}

/// Why a [`Publisher`] cannot go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PublishError {
    /// A name, a property or a TLS setting is wrong. Nothing was sent.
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
    /// Logs in. A missing exchange is reported for the first message.
    pub async fn connect(
        url: &BrokerUrl,
        tls: Option<&TlsConfig>,
        exchange: &str,
        routing_key: &str,
        properties: &Properties,
    ) -> Result<Self, PublishError> {
        let publish = basic::Publish {
            exchange: short("exchange", exchange)?,
            routing_key: short("routing_key", routing_key)?,
            mandatory: true,
            immediate: false,
        };
        let properties = properties.to_amqp()?;
        let tls = TlsClient::for_urls(std::slice::from_ref(url), tls, Path::new(""))?;
        let endpoint = Endpoint {
            url: url.clone(),
            tls,
            protocol: Protocol::Amqp091,
            connection_name: "amqp-source publish".into(),
        };
        let mut connection = Connection::open(&endpoint, 0).await?;
        let select = Confirm(confirm::AMQPMethod::Select(confirm::Select { nowait: false }));
        connection.request("asking for confirms", select).await?;
        let publisher = Self {
            connection,
            publish,
            properties,
            unconfirmed: BTreeMap::new(),
            unconfirmed_bytes: 0,
            published: 0,
            stalled_at: None,
            returning: (0, Vec::new()),
        };
        publisher.check_header_size()?;
        Ok(publisher)
    }

    /// Queues a message, once the window has room. An error about it will carry `id`.
    pub async fn publish(&mut self, id: u64, body: Bytes) -> Result<(), PublishError> {
        self.confirm_until(|publisher| {
            publisher.unconfirmed.len() < WINDOW_MESSAGES
                && publisher.unconfirmed_bytes < WINDOW_BYTES
        })
        .await?;
        self.connection.send(Basic(basic::AMQPMethod::Publish(self.publish.clone())));
        self.connection.wire.send(&self.header(body.len()));
        for part in body.chunks(self.connection.frame_max.saturating_sub(FRAME_OVERHEAD).max(1)) {
            self.connection.wire.send(&AMQPFrame::Body(CHANNEL, part.into()));
        }
        if self.unconfirmed.is_empty() {
            self.stalled_at = Some(Instant::now() + STALL);
        }
        self.published += 1;
        self.unconfirmed_bytes += body.len();
        self.unconfirmed.insert(self.published, (id, body));
        Ok(())
    }

    /// Waits for `work`, such as the next input. Meanwhile it sends what is queued, takes
    /// confirms and keeps up the heartbeat.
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

    /// Waits until the broker has confirmed every message, and returns how many there were.
    pub async fn close(mut self) -> Result<u64, PublishError> {
        self.confirm_until(|publisher| publisher.unconfirmed.is_empty()).await?;
        // Every message is stored, so a failure to say goodbye must not have them sent again.
        let _ = self.connection.close().await;
        Ok(self.published)
    }

    async fn confirm_until(&mut self, done: fn(&Self) -> bool) -> Result<(), PublishError> {
        while !done(self) {
            self.progress().await?;
        }
        Ok(())
    }

    /// Returns once the broker has confirmed something. It is safe to cancel.
    async fn progress(&mut self) -> Result<(), PublishError> {
        if let Some(deadline) = self.stalled_at {
            if let Ok(result) = timeout_at(deadline, self.next_confirm()).await {
                return result;
            }
            self.stalled_at = None;
            tracing::warn!(
                unconfirmed = self.unconfirmed.len(),
                "waiting for the broker, which has confirmed nothing for {STALL:?}; \
                 it blocks publishers during a memory or disk alarm"
            );
        }
        self.next_confirm().await
    }

    async fn next_confirm(&mut self) -> Result<(), PublishError> {
        let waiting = self.unconfirmed.len();
        while self.unconfirmed.len() == waiting {
            match self.connection.wire.next_frame()? {
                None => self.connection.wire.pipe.transfer(true).await?,
                Some(frame) => match frame.kind {
                    FrameKind::Method => self.read_method(&frame)?,
                    FrameKind::Header | FrameKind::Body => self.read_returned(&frame)?,
                    FrameKind::Heartbeat => {}
                },
            }
        }
        self.stalled_at = (!self.unconfirmed.is_empty()).then(|| Instant::now() + STALL);
        Ok(())
    }

    fn read_method(&mut self, frame: &Frame) -> Result<(), PublishError> {
        let covered = |tag, multiple| if multiple { 0..=tag } else { tag..=tag };
        match self.connection.read_method(frame)? {
            Some(Basic(basic::AMQPMethod::Ack(ack))) => {
                let numbers = covered(ack.delivery_tag, ack.multiple);
                let confirmed = self.unconfirmed.extract_if(numbers, |_, _| true);
                self.unconfirmed_bytes -= confirmed.map(|(_, (_, body))| body.len()).sum::<usize>();
            }
            Some(Basic(basic::AMQPMethod::Nack(nack))) => {
                let numbers = covered(nack.delivery_tag, nack.multiple);
                if let Some((_, &(id, _))) = self.unconfirmed.range(numbers).next() {
                    return Err(PublishError::Nacked { id });
                }
            }
            Some(OnConnection(connection::AMQPMethod::Blocked(blocked))) => {
                tracing::warn!("waiting, since the broker blocks publishers: {}", blocked.reason);
            }
            _ => {}
        }
        Ok(())
    }

    /// A returned message has no number, so it is known by its body.
    fn read_returned(&mut self, frame: &Frame) -> Result<(), PublishError> {
        let (size, returned) = &mut self.returning;
        if frame.kind == FrameKind::Body {
            returned.extend_from_slice(frame.payload());
        } else if let Ok((_, AMQPFrame::Header(_, header))) = parse_frame(&*frame.bytes) {
            *size = header.body_size;
        }
        if (returned.len() as u64) < *size {
            return Ok(());
        }
        Err(match self.unconfirmed.values().find(|(_, body)| body == returned) {
            Some(&(id, _)) => PublishError::Unroutable { id },
            None => protocol_error("it returned a message that was not sent").into(),
        })
    }

    fn header(&self, body_size: usize) -> AMQPFrame {
        let header = AMQPContentHeader {
            class_id: BASIC_CLASS,
            body_size: body_size as u64,
            properties: self.properties.clone(),
        };
        AMQPFrame::Header(CHANNEL, header)
    }

    /// Unlike a body, the properties cannot be split among frames.
    fn check_header_size(&self) -> Result<(), ConfigError> {
        let (header, limit) = (self.header(0), self.connection.frame_max);
        match gen_frame(&header)(Vec::new().into()) {
            Ok(written) if written.position <= limit as u64 => Ok(()),
            _ => Err(ConfigError::new(
                "headers",
                format_args!("they do not fit in the broker's frame of {limit} bytes"),
            )),
        }
    }
}

impl Properties {
    fn to_amqp(&self) -> Result<AMQPProperties, ConfigError> {
        type Setter = fn(AMQPProperties, ShortString) -> AMQPProperties;
        let expiration = self.expiration.map(|time| time.as_millis().to_string());
        let texts: [(_, _, Setter); _] = [
            ("content_type", &self.content_type, AMQPProperties::with_content_type),
            ("content_encoding", &self.content_encoding, AMQPProperties::with_content_encoding),
            ("message_id", &self.message_id, AMQPProperties::with_message_id),
            ("correlation_id", &self.correlation_id, AMQPProperties::with_correlation_id),
            ("reply_to", &self.reply_to, AMQPProperties::with_reply_to),
            ("type", &self.kind, AMQPProperties::with_type),
            ("app_id", &self.app_id, AMQPProperties::with_app_id),
            ("expiration", &expiration, AMQPProperties::with_expiration),
        ];
        let mut amqp =
            AMQPProperties::default().with_delivery_mode(if self.transient { 1 } else { 2 });
        for (key, text, set) in texts {
            if let Some(text) = text {
                amqp = set(amqp, short(key, text)?);
            }
        }
        if let Some(seconds) = self.timestamp {
            amqp = amqp.with_timestamp(seconds);
        }
        if let Some(priority) = self.priority {
            amqp = amqp.with_priority(priority);
        }
        if !self.headers.is_empty() {
            check_arguments("headers", &self.headers)?;
            amqp = amqp.with_headers(field_table(&self.headers));
        }
        Ok(amqp)
    }
}

fn short(key: &str, text: &str) -> Result<ShortString, ConfigError> {
    check_name(key, text).map(|()| text.into())
}
