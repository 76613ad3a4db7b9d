//! What the tests share: scratch queues, the binary as a process, and a proxy that can fail.
//!
//! Everything here blocks, so a test is an ordinary function.
#![allow(dead_code, unused_imports, reason = "which helpers are used depends on the features")]

mod broker;
mod library;
mod process;
mod proxy;
mod queue;
mod raw;
pub mod stream_client;

use std::{
    sync::LazyLock,
    thread,
    time::{Duration, Instant},
};

use amqp_source::Source;
pub use broker::{
    Client, amqps_port, broker_log, broker_url, set_policy, stream_tls_port, stream_url, table,
    tls_file, unique_name, url_as,
};
pub use library::{Host, Stored, Withheld, number, source, source_config};
pub use process::{Launch, Process, binary, pipeline};
pub use proxy::Proxy;
pub use queue::{Message, Queue};
pub use raw::RawMessage;
use serde_json::{Value, json};
use tokio::runtime::{Builder, Runtime};

/// How long anything may take on a busy machine. Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(45);

/// A protocol that a source can speak.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Protocol(pub &'static str);

impl Protocol {
    pub const AMQP_091: Self = Self("0-9-1");
    pub const AMQP_10: Self = Self("1.0");
    pub const STREAM: Self = Self("stream");
    /// AMQP 0-9-1 on the test's own lapin channel, which only [`Self::link`] can give to a source.
    pub const HOST_CHANNEL: Self = Self("lapin");

    /// A source that reads JSON from `queue` over this protocol, with `settings` on top.
    pub fn source(self, queue: &Queue, settings: Value) -> Value {
        let protocol = match self {
            Self::AMQP_10 => json!({"protocol": self.0}),
            Self::STREAM => json!({"protocol": self.0, "connection_string": stream_url()}),
            _ => json!({}),
        };
        merged(queue.source(protocol), settings)
    }

    /// An empty queue that this protocol can read, and whose broker knows what is left to read.
    pub fn queue(self) -> Queue {
        if self == Self::STREAM { Queue::stream_of_group() } else { Queue::classic() }
    }

    /// A proxy to this protocol's port.
    pub fn proxy(self) -> Proxy {
        if self == Self::STREAM { Proxy::to(&stream_url()) } else { Proxy::start() }
    }

    /// The source `in`, built from [`Self::source`].
    pub fn build(self, queue: &Queue, settings: Value) -> Source {
        self.link(queue, source(self.source(queue, settings)))
    }

    /// Gives `source` the channel of the queue's client, if this protocol asks for it. That
    /// channel outlives the run, and the test goes on using it.
    pub fn link(self, queue: &Queue, source: Source) -> Source {
        match self {
            Self::HOST_CHANNEL => source.with_channel(queue.client.channel.clone()),
            _ => source,
        }
    }
}

/// Makes `NAME::amqp091` and so on from each `fn NAME(protocol: Protocol)`.
macro_rules! for_each_protocol {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            use $crate::support::Protocol;

            #[test]
            fn amqp091() {
                super::$name(Protocol::AMQP_091);
            }

            #[test]
            #[cfg(feature = "amqp10")]
            fn amqp10() {
                super::$name(Protocol::AMQP_10);
            }
        }
    )+};
}
pub(crate) use for_each_protocol;

/// Like [`for_each_protocol`], and also makes `on_a_hosts_channel::NAME`.
macro_rules! for_each_link {
    ($($name:ident),+ $(,)?) => {
        $crate::support::for_each_protocol!($($name),+);

        mod on_a_hosts_channel {$(
            #[test]
            fn $name() {
                super::$name($crate::support::Protocol::HOST_CHANNEL);
            }
        )+}
    };
}
pub(crate) use for_each_link;

/// Makes `over_the_stream_protocol::NAME` from each `fn NAME(protocol: Protocol)`.
macro_rules! over_the_stream_protocol {
    ($($name:ident),+ $(,)?) => {
        #[cfg(feature = "amqp10")]
        mod over_the_stream_protocol {$(
            #[test]
            fn $name() {
                super::$name($crate::support::Protocol::STREAM);
            }
        )+}
    };
}
pub(crate) use over_the_stream_protocol;

/// Like [`for_each_protocol`], and also [`over_the_stream_protocol`].
macro_rules! for_each_stream_protocol {
    ($($name:ident),+ $(,)?) => {
        $crate::support::for_each_protocol!($($name),+);
        $crate::support::over_the_stream_protocol!($($name),+);
    };
}
pub(crate) use for_each_stream_protocol;

/// `base` with the keys of `settings` added or replaced.
pub fn merged(mut base: Value, settings: Value) -> Value {
    let Value::Object(settings) = settings else { panic!("{settings} is not an object") };
    base.as_object_mut().unwrap().extend(settings);
    base
}

/// Whether `condition` came to hold within [`PATIENCE`].
pub fn eventually(mut condition: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        if Instant::now() > deadline {
            return false;
        }
        thread::sleep(Duration::from_millis(10));
    }
    true
}

/// Waits until `condition` holds, or fails the test.
#[track_caller]
pub fn wait_for(what: &str, condition: impl FnMut() -> bool) {
    assert!(eventually(condition), "gave up waiting for {what}");
}

/// The runtime for lapin, and for pipelines that a test runs through the library.
pub fn runtime() -> &'static Runtime {
    static RUNTIME: LazyLock<Runtime> =
        LazyLock::new(|| Builder::new_multi_thread().enable_all().build().unwrap());
    &RUNTIME
}

/// Runs `work` on [`runtime`]. It takes a thread of its own, so asynchronous tests may call it too.
pub fn block_on<T: Send>(work: impl Future<Output = T> + Send) -> T {
    thread::scope(|scope| scope.spawn(|| runtime().block_on(work)).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
