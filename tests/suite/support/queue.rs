//! Scratch queues, and the messages for them.

use std::{ops::Range, sync::Mutex};

use lapin::{BasicProperties, options::QueueDeclareOptions};
use serde_json::{Value, json};

use super::{
    Client, broker_url, eventually, merged, stream_client::StreamClient, stream_url, table,
    unique_name, wait_for,
};

const GROUP: &str = "contract";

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
    /// For a stream that a group reads, the bodies in the order of their offsets.
    published: Option<Mutex<Vec<Vec<u8>>>>,
}

impl Queue {
    pub fn classic() -> Self {
        Self::with_arguments(json!({}))
    }

    /// A queue whose name ends in `suffix`.
    pub fn ending_in(suffix: &str, arguments: Value) -> Self {
        Self::named(unique_name() + suffix, QueueDeclareOptions::durable(), arguments)
    }

    pub fn quorum() -> Self {
        Self::with_arguments(json!({"x-queue-type": "quorum"}))
    }

    pub fn stream() -> Self {
        Self::with_arguments(json!({"x-queue-type": "stream"}))
    }

    pub fn named_stream(name: &str) -> Self {
        Client::connect().clean_up(name);
        Self::named(name.into(), QueueDeclareOptions::durable(), json!({"x-queue-type": "stream"}))
    }

    /// A stream that keeps about 300 kB.
    pub fn small_stream() -> Self {
        let limits =
            json!({"x-max-length-bytes": 300_000, "x-stream-max-segment-size-bytes": 100_000});
        Self::with_arguments(merged(limits, json!({"x-queue-type": "stream"})))
    }

    /// A stream that its sources read as a group, from its start. The messages after the group's
    /// position count as left in the queue. Publish them all before a source runs.
    pub fn stream_of_group() -> Self {
        let mut stream = Self::stream();
        stream.published = Some(Mutex::default());
        stream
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
        Self::named(unique_name(), options, arguments)
    }

    fn named(name: String, options: QueueDeclareOptions, arguments: Value) -> Self {
        let queue = Self { name, client: Client::connect(), options, arguments, published: None };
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
        let mut source = json!({
            "type": "amqp",
            "connection_string": broker_url(),
            "queue": self.name,
            "decoding": {"codec": "json"},
        });
        if self.published.is_some() {
            source["stream"] =
                json!({"offset": "first", "group": GROUP, "amqp_connection_string": broker_url()});
        }
        merged(source, settings)
    }

    /// Returns once the broker has confirmed every message.
    pub fn publish(&self, messages: impl IntoIterator<Item = impl Into<Message>>) {
        let messages: Vec<Message> = messages.into_iter().map(Into::into).collect();
        if let Some(published) = &self.published {
            published.lock().unwrap().extend(messages.iter().map(|message| message.body.clone()));
        }
        self.client.publish(&self.name, messages);
    }

    pub fn publish_numbered(&self, numbers: Range<u64>) {
        self.publish_padded(numbers, 0);
    }

    pub fn publish_padded(&self, numbers: Range<u64>, padding: usize) {
        self.publish(numbers.map(|n| Message::numbered(n, padding)));
    }

    /// Publishes numbered messages from `first` on until retention has removed some of them from a
    /// [small stream](Self::small_stream), and returns the next number.
    pub fn outgrow_retention(&self, first: u64) -> u64 {
        (0..20).for_each(|round| {
            self.publish_padded(first + 10 * round..first + 10 * (round + 1), 10_000)
        });
        // The broker removes segments in the background, until fewer than 30 of these are left.
        let end = first + 200;
        wait_for("retention", || end - self.oldest_number() < 30);
        end
    }

    /// The number of the first message that a stream still has.
    fn oldest_number(&self) -> u64 {
        let oldest = self.client.oldest_in_stream(&self.name);
        serde_json::from_slice::<Value>(&oldest.data).unwrap()["n"].as_u64().unwrap()
    }

    pub fn stream_client(&self) -> StreamClient {
        let address = url::Url::parse(&stream_url()).unwrap().socket_addrs(|| None).unwrap()[0];
        StreamClient::connect(address, &self.name).unwrap()
    }

    /// The bodies after the group's position, if a group reads this queue.
    fn after_position(&self) -> Option<Vec<Vec<u8>>> {
        let published = self.published.as_ref()?.lock().unwrap();
        let next = self.stream_client().stored_offset(GROUP).map_or(0, |last| last + 1);
        Some(published[next as usize..].into())
    }

    /// The messages that no consumer holds.
    pub fn ready(&self) -> u32 {
        if let Some(left) = self.after_position() {
            return left.len() as u32;
        }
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
        let take =
            || self.client.take_all(&self.name).into_iter().map(|delivery| delivery.data).collect();
        self.after_position().unwrap_or_else(take)
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.client.clean_up(&self.name);
    }
}
