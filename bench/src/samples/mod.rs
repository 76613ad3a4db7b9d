//! Seeded access-log records, and their form in each format.

pub mod avro;
mod format;
mod native;
mod otlp;
mod protobuf;

use fastrand::Rng;
pub use format::{Delimiting, Format};
use serde::Serialize;

const WORDS: &[&str] = &[
    "request", "served", "cache", "miss", "upstream", "timeout", "retry", "user", "order",
    "payment", "café", "東京", "queued", "slow",
];

/// About 330 bytes as JSON.
#[derive(Clone, prost::Message, Serialize)]
pub struct Access {
    #[prost(int64, tag = "1")]
    ts: i64,
    #[prost(string, tag = "2")]
    level: String,
    #[prost(string, tag = "3")]
    service: String,
    #[prost(string, tag = "4")]
    host: String,
    #[prost(string, tag = "5")]
    trace_id: String,
    #[prost(string, tag = "6")]
    method: String,
    #[prost(string, tag = "7")]
    path: String,
    #[prost(int64, tag = "8")]
    status: i64,
    #[prost(double, tag = "9")]
    duration_ms: f64,
    #[prost(int64, tag = "10")]
    bytes: i64,
    #[prost(bool, tag = "11")]
    cached: bool,
    #[prost(string, tag = "12")]
    message: String,
}

/// The value of one field.
#[derive(Clone, Copy)]
enum Field<'a> {
    Integer(i64),
    Float(f64),
    Boolean(bool),
    Text(&'a str),
}

impl Access {
    pub fn random(rng: &mut Rng) -> Self {
        let words: Vec<_> = (0..8).map(|_| pick(rng, WORDS)).collect();
        Self {
            ts: 1_790_000_000_000 + rng.i64(0..1_000_000_000),
            level: pick(rng, &["info", "info", "info", "warn", "error"]).into(),
            service: pick(rng, &["checkout", "search", "gateway", "billing"]).into(),
            host: format!("node-{}.eu.example.net", rng.u8(..200)),
            trace_id: format!("{:032x}", rng.u128(..)),
            method: pick(rng, &["GET", "POST", "PUT"]).into(),
            path: format!("/api/v2/orders/{}", rng.u32(..10_000_000)),
            status: pick(rng, &[200, 200, 200, 404, 500]),
            duration_ms: f64::from(rng.u32(..900_000)) / 1000.0,
            bytes: rng.i64(1..100_000),
            cached: rng.f64() < 0.3,
            message: words.join(" ") + pick(rng, &["", "", " \"quoted\""]),
        }
    }

    /// Adds about this many bytes of words to the message.
    pub fn lengthen(&mut self, bytes: usize, rng: &mut Rng) {
        let length = self.message.len() + bytes;
        while self.message.len() < length {
            self.message.extend([" ", pick(rng, WORDS)]);
        }
    }

    /// In the order of their protobuf tags.
    fn fields(&self) -> [(&'static str, Field<'_>); 12] {
        [
            ("ts", Field::Integer(self.ts)),
            ("level", Field::Text(&self.level)),
            ("service", Field::Text(&self.service)),
            ("host", Field::Text(&self.host)),
            ("trace_id", Field::Text(&self.trace_id)),
            ("method", Field::Text(&self.method)),
            ("path", Field::Text(&self.path)),
            ("status", Field::Integer(self.status)),
            ("duration_ms", Field::Float(self.duration_ms)),
            ("bytes", Field::Integer(self.bytes)),
            ("cached", Field::Boolean(self.cached)),
            ("message", Field::Text(&self.message)),
        ]
    }
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}
