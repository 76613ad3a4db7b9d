//! The properties of a message to publish, and their limits.

use std::time::Duration;

use amq_protocol::frame::{AMQPContentHeader, AMQPFrame, gen_frame};
use lapin::{BasicProperties, types::ShortString};

use crate::{
    broker::{arguments::field_table, topology::check_arguments},
    config::{Arguments, ConfigError, check_name},
};

const BASIC_CLASS: u16 = 60;

/// What a [`Publisher`](crate::Publisher) puts on a message. Text is at most 255 bytes, but for headers' values.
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

impl Properties {
    pub(super) fn to_amqp(&self) -> Result<BasicProperties, ConfigError> {
        type Setter = fn(BasicProperties, ShortString) -> BasicProperties;
        let expiration = self.expiration.map(|time| time.as_millis().to_string());
        let texts: [(_, _, Setter); _] = [
            ("content_type", &self.content_type, BasicProperties::with_content_type),
            ("content_encoding", &self.content_encoding, BasicProperties::with_content_encoding),
            ("message_id", &self.message_id, BasicProperties::with_message_id),
            ("correlation_id", &self.correlation_id, BasicProperties::with_correlation_id),
            ("reply_to", &self.reply_to, BasicProperties::with_reply_to),
            ("type", &self.kind, BasicProperties::with_type),
            ("app_id", &self.app_id, BasicProperties::with_app_id),
            ("expiration", &expiration, BasicProperties::with_expiration),
        ];
        let mut amqp =
            BasicProperties::default().with_delivery_mode(if self.transient { 1 } else { 2 });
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

pub(super) fn short(key: &str, text: &str) -> Result<ShortString, ConfigError> {
    check_name(key, text).map(|()| text.into())
}

/// Unlike a body, the properties cannot be split among frames.
pub(super) fn check_size(properties: &BasicProperties, frame_max: u32) -> Result<(), ConfigError> {
    let header =
        AMQPContentHeader { class_id: BASIC_CLASS, body_size: 0, properties: properties.clone() };
    match gen_frame(&AMQPFrame::Header(1, header))(Vec::new().into()) {
        Ok(written) if written.position <= frame_max.into() => Ok(()),
        _ => Err(ConfigError::new(
            "headers",
            format_args!("they do not fit in the broker's frame of {frame_max} bytes"),
        )),
    }
}
