//! Scratch queues, and the messages for them.

use std::ops::Range;

use lapin::{BasicProperties, options::QueueDeclareOptions};
use serde_json::{Value, json};

use super::{Client, broker_url, eventually, merged, table, unique_name, wait_for};

/// A message to publish. Any text or bytes convert to one with the key `app.info`.
#[derive(Clone, Debug)]
pub struct Message {
    pub key: String,
    pub body: Vec<u8>,
    pub properties: BasicProperties,
}

impl Message {
    pub fn new(body: impl AsRef<[u8]>) -> Self {
        Self { key: "app.info".into(), body: body.as_ref().into(), properties: Default::default() }
    }

    /// `{"n": n}`, with `padding` bytes in a second field.
    pub fn numbered(n: u64, padding: usize) -> Self {
        Self::new(format!(r#"{{"n":{n},"pad":"{}"}}"#, "x".repeat(padding)))
    }

    pub fn key(self, key: &str) -> Self {
        Self { key: key.into(), ..self }
    }

    pub fn headers(self, headers: Value) -> Self {
        self.with(|properties| properties.with_headers(table(&headers)))
    }

    pub fn content_encoding(self, label: &str) -> Self {
        self.with(|properties| properties.with_content_encoding(label.into()))
    }

    pub fn with(self, change: impl FnOnce(BasicProperties) -> BasicProperties) -> Self {
        Self { properties: change(self.properties), ..self }
    }
}

impl<T: AsRef<[u8]>> From<T> for Message {
    fn from(body: T) -> Self {
        Self::new(body)
    }
}

/// A durable queue behind a fanout exchange of the same name. Both are removed on drop.
pub struct Queue {
    pub name: String,
    pub client: Client,
    options: QueueDeclareOptions,
    arguments: Value,
}

impl Queue {
    pub fn classic() -> Self {
        Self::with_arguments(json!({}))
    }

    pub fn quorum() -> Self {
        Self::with_arguments(json!({"x-queue-type": "quorum"}))
    }

    pub fn stream() -> Self {
        Self::with_arguments(json!({"x-queue-type": "stream"}))
    }

    /// A classic queue that goes when its last consumer does.
    pub fn auto_delete() -> Self {
        let options = QueueDeclareOptions { auto_delete: true, ..QueueDeclareOptions::durable() };
        Self::new(options, json!({}))
    }

    /// A classic queue whose rejected messages go to `dead_letters`.
    pub fn dead_lettering_to(dead_letters: &Self) -> Self {
        Self::with_arguments(json!({"x-dead-letter-exchange": dead_letters.name}))
    }

    pub fn with_arguments(arguments: Value) -> Self {
        Self::new(QueueDeclareOptions::durable(), arguments)
    }

    fn new(options: QueueDeclareOptions, arguments: Value) -> Self {
        let queue = Self { name: unique_name(), client: Client::connect(), options, arguments };
        queue.client.declare_exchange(&queue.name, "fanout");
        queue.declare();
        queue
    }

    pub fn is_stream(&self) -> bool {
        self.arguments["x-queue-type"] == "stream"
    }

    /// Makes the queue again after [`Self::delete`].
    pub fn declare(&self) {
        self.client.declare_queue(&self.name, self.options, &self.arguments);
        self.client.bind(&self.name, &self.name, "");
    }

    pub fn delete(&self) {
        self.client.delete_queue(&self.name);
    }

    /// A source that reads JSON from this queue, with `settings` on top.
    pub fn source(&self, settings: Value) -> Value {
        let source = json!({
            "type": "amqp",
            "connection_string": broker_url(),
            "queue": self.name,
            "decoding": {"codec": "json"},
        });
        merged(source, settings)
    }

    /// Returns once the broker has confirmed every message.
    pub fn publish(&self, messages: impl IntoIterator<Item = impl Into<Message>>) {
        self.client.publish(&self.name, messages);
    }

    pub fn publish_numbered(&self, numbers: Range<u64>) {
        self.publish_padded(numbers, 0);
    }

    pub fn publish_padded(&self, numbers: Range<u64>, padding: usize) {
        self.publish(numbers.map(|n| Message::numbered(n, padding)));
    }

    /// The messages that no consumer holds.
    pub fn ready(&self) -> u32 {
        self.client.status(&self.name).expect("the queue is gone").message_count()
    }

    pub fn consumers(&self) -> u32 {
        self.client.status(&self.name).expect("the queue is gone").consumer_count()
    }

    #[track_caller]
    pub fn wait_for_consumers(&self, count: u32) {
        wait_for(&format!("{count} consumers"), || self.consumers() == count);
    }

    #[track_caller]
    pub fn wait_for_ready(&self, count: u32) {
        let reached = eventually(|| self.ready() == count);
        assert!(reached, "{} messages are ready, not {count}", self.ready());
    }

    /// Waits for the consumers to go, and checks that they left `count` messages unacknowledged or unread.
    #[track_caller]
    pub fn assert_left(&self, count: u32) {
        self.wait_for_consumers(0);
        self.wait_for_ready(count);
    }

    /// Takes the messages that are in this queue's quarantine, if it has one.
    pub fn take_quarantined(&self) -> Vec<lapin::message::Delivery> {
        let name = format!("{}.quarantine", self.name);
        self.client.status(&name).map(|_| self.client.take_all(&name)).unwrap_or_default()
    }

    /// Takes the messages that are ready, and returns their bodies.
    pub fn take_bodies(&self) -> Vec<Vec<u8>> {
        self.client.take_all(&self.name).into_iter().map(|delivery| delivery.data).collect()
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.client.clean_up(&self.name);
    }
}
