//! The test broker, and lapin as an independent client of it.

use std::{env, path::PathBuf};

use futures_util::StreamExt;
use lapin::{
    Channel, Connection, ExchangeKind,
    message::Delivery,
    options::{BasicGetOptions, ExchangeDeclareOptions, QueueDeclareOptions},
    types::{AMQPValue, FieldTable},
};
use serde_json::{Value, json};
use url::Url;

use super::{Message, block_on};

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("{name} is not set: run scripts/test"))
}

pub fn broker_url() -> String {
    variable("AMQP_URL")
}

pub fn stream_url() -> String {
    variable("STREAM_URL")
}

pub fn stream_tls_port() -> u16 {
    variable("STREAM_TLS_PORT").parse().unwrap()
}

pub fn broker_log() -> String {
    let log = std::fs::read(PathBuf::from(variable("AMQP_BROKER_DIR")).join("log")).unwrap();
    String::from_utf8_lossy(&log).into()
}

/// The broker's URL with another login.
pub fn url_as(user: &str, password: &str) -> String {
    let mut url = Url::parse(&broker_url()).unwrap();
    url.set_username(user).unwrap();
    url.set_password(Some(password)).unwrap();
    url.into()
}

pub fn amqps_port() -> u16 {
    variable("AMQPS_PORT").parse().unwrap()
}

/// One of the certificates and keys that `scripts/broker` makes.
pub fn tls_file(name: &str) -> PathBuf {
    PathBuf::from(variable("AMQP_BROKER_DIR")).join("tls").join(name)
}

/// A name that no other test has.
pub fn unique_name() -> String {
    format!("test-{:016x}", fastrand::u64(..))
}

/// A JSON object as headers or arguments.
pub fn table(object: &Value) -> FieldTable {
    let mut table = FieldTable::default();
    for (name, value) in object.as_object().unwrap() {
        table.insert(name.as_str().into(), field(value));
    }
    table
}

fn field(value: &Value) -> AMQPValue {
    match value {
        Value::Null => AMQPValue::Void,
        Value::Bool(flag) => AMQPValue::Boolean(*flag),
        Value::Number(n) if n.is_f64() => AMQPValue::Double(n.as_f64().unwrap()),
        Value::Number(n) => AMQPValue::LongLongInt(n.as_i64().unwrap()),
        Value::String(text) => AMQPValue::LongString(text.as_str().into()),
        Value::Array(items) => {
            AMQPValue::FieldArray(items.iter().map(field).collect::<Vec<_>>().into())
        }
        Value::Object(_) => AMQPValue::FieldTable(table(value)),
    }
}

/// A connection to the test broker, with one channel that has confirms on.
pub struct Client {
    pub channel: Channel,
    connection: Connection,
}

impl Client {
    pub fn connect() -> Self {
        let url = broker_url();
        block_on(async {
            let connection = Connection::connect(&url, Default::default()).await.unwrap();
            let channel = connection.create_channel().await.unwrap();
            channel.confirm_select(Default::default()).await.unwrap();
            Self { channel, connection }
        })
    }

    /// Declares a durable exchange; `kind` is `direct`, `topic`, `fanout` or `headers`.
    pub fn declare_exchange(&self, name: &str, kind: &str) {
        let durable = ExchangeDeclareOptions { durable: true, ..Default::default() };
        let kind = ExchangeKind::Custom(kind.into());
        block_on(self.channel.exchange_declare(name.into(), kind, durable, Default::default()))
            .unwrap();
    }

    pub fn declare_queue(&self, name: &str, options: QueueDeclareOptions, arguments: &Value) {
        block_on(self.channel.queue_declare(name.into(), options, table(arguments))).unwrap();
    }

    pub fn bind(&self, queue: &str, exchange: &str, key: &str) {
        let (options, arguments) = Default::default();
        let (queue, exchange, key) = (queue.into(), exchange.into(), key.into());
        block_on(self.channel.queue_bind(queue, exchange, key, options, arguments)).unwrap();
    }

    pub fn delete_queue(&self, name: &str) {
        block_on(self.channel.queue_delete(name.into(), Default::default())).unwrap();
    }

    pub fn delete_exchange(&self, name: &str) {
        block_on(self.channel.exchange_delete(name.into(), Default::default())).unwrap();
    }

    /// Publishes in order, and returns once the broker has confirmed every message.
    pub fn publish(&self, exchange: &str, messages: impl IntoIterator<Item = impl Into<Message>>) {
        let messages: Vec<Message> = messages.into_iter().map(Into::into).collect();
        block_on(async {
            let mut confirms = Vec::new();
            for Message { key, body, properties } in messages {
                let (exchange, key, options) = (exchange.into(), key.into(), Default::default());
                let sent = self.channel.basic_publish(exchange, key, options, &body, properties);
                confirms.push(sent.await.unwrap());
            }
            for confirm in confirms {
                assert!(confirm.await.unwrap().is_ack(), "the broker refused a message");
            }
        });
    }

    /// Takes every message that is ready in a queue.
    pub fn take_all(&self, queue: &str) -> Vec<Delivery> {
        let get = || self.channel.basic_get(queue.into(), BasicGetOptions { no_ack: true });
        std::iter::from_fn(|| block_on(get()).unwrap().map(|message| message.delivery)).collect()
    }

    pub fn oldest_in_stream(&self, stream: &str) -> Delivery {
        let from_first = table(&json!({"x-stream-offset": "first"}));
        self.attempt(async |channel| {
            channel.basic_qos(1, Default::default()).await?;
            let mut consumer = channel
                .basic_consume(stream.into(), "".into(), Default::default(), from_first)
                .await?;
            let oldest = consumer.next().await.expect("the stream is gone")?;
            channel.close(200, "".into()).await.map(|()| oldest)
        })
        .unwrap()
    }

    /// Runs `work` on a channel of its own, since the broker closes one to refuse a request.
    pub fn attempt<T: Send, F: Future<Output = lapin::Result<T>> + Send>(
        &self,
        work: impl FnOnce(Channel) -> F + Send,
    ) -> lapin::Result<T> {
        block_on(async { work(self.connection.create_channel().await?).await })
    }

    /// A queue's counts, if it exists.
    pub fn status(&self, queue: &str) -> Option<lapin::Queue> {
        let passive = QueueDeclareOptions { passive: true, ..Default::default() };
        self.attempt(async |channel| {
            channel.queue_declare(queue.into(), passive, Default::default()).await
        })
        .ok()
    }

    pub fn has_exchange(&self, name: &str) -> bool {
        let passive = ExchangeDeclareOptions { passive: true, ..Default::default() };
        self.attempt(async |channel| {
            let kind = ExchangeKind::Direct;
            channel.exchange_declare(name.into(), kind, passive, Default::default()).await
        })
        .is_ok()
    }

    /// Deletes the queue, its quarantine and the exchange of this name. It never fails, so `drop`
    /// may call it.
    pub fn clean_up(&self, name: &str) {
        let _ = self.attempt(async |channel| {
            channel.queue_delete(name.into(), Default::default()).await?;
            channel.queue_delete(format!("{name}.quarantine").into(), Default::default()).await?;
            channel.exchange_delete(name.into(), Default::default()).await
        });
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = block_on(self.connection.close(200, "".into()));
    }
}

/// Gives the one queue with this name a policy.
pub fn set_policy(queue: &str, definition: &Value) {
    let broker = std::env::var("AMQP_BROKER_DIR").unwrap();
    let mut policy =
        std::process::Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/broker"));
    policy.args(["ctl", &broker, "set_policy", queue, &format!("^{queue}$")]);
    assert!(policy.arg(definition.to_string()).output().unwrap().status.success());
}
