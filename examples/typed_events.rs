//! A host whose sink gets its own `Order` back, decoded once from protobuf or from Avro.
//!
//! `AMQP_URL=amqp://localhost cargo run --example typed_events -- QUEUE order_protobuf`

use std::{env, io::Write};

use amqp_source::{
    BoxError, Registry,
    decoding::{
        avro::{AvroSerdeDecoder, apache_avro::Schema},
        protobuf::ProstDecoder,
    },
    event::Value,
    sink,
};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;

const ORDER_SCHEMA: &str = r#"{"type": "record", "name": "Order", "fields": [
    {"name": "id", "type": "long"},
    {"name": "item", "type": "string"}
]}"#;

/// A real host would generate this from its `.proto` file, or write it for Avro alone.
#[derive(prost::Message, Deserialize)]
struct Order {
    #[prost(int64, tag = "1")]
    id: i64,
    #[prost(string, tag = "2")]
    item: String,
}

/// Writes a line for each message of `queue`. `codec` is `order_protobuf` or `order_avro`.
pub async fn run(
    url: &str,
    queue: &str,
    codec: &str,
    mut out: impl Write,
    shutdown: impl Future,
) -> Result<(), BoxError> {
    let registry = Registry::default()
        .with_codec("order_protobuf", |_: IgnoredAny| Ok(ProstDecoder::<Order>::new()))
        .with_codec("order_avro", |_: IgnoredAny| {
            Ok(AvroSerdeDecoder::<Order>::new(Schema::parse_str(ORDER_SCHEMA)?)?)
        });
    let config = json!({"connection_string": url, "queue": queue, "decoding": {"codec": codec}});
    let (sink, mut batches) = sink::stream();
    let source = registry.source("orders", serde_json::from_value(config)?)?.run(sink, shutdown);
    let host = async move {
        while let Some((batch, receipt)) = batches.recv().await {
            for event in &batch {
                match event.downcast_ref::<Order>() {
                    Some(Order { id, item }) => writeln!(out, "order {id}: {item:?}")?,
                    // An undecodable message is a log with its bytes and the cause.
                    None => writeln!(out, "{}", Value::from(event.to_object()))?,
                }
            }
            receipt.confirm();
        }
        Ok::<_, BoxError>(())
    };
    let (source, host) = tokio::join!(source, host);
    host.and(source.map_err(Into::into))
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let url = env::var("AMQP_URL").or(Err("set AMQP_URL to the broker's URL"))?;
    let (queue, codec) = env::args().nth(1).zip(env::args().nth(2)).ok_or("give QUEUE CODEC")?;
    run(&url, &queue, &codec, std::io::stdout(), tokio::signal::ctrl_c()).await
}
