//! A host that already has a lapin connection, and lets a source consume on one of its channels.
//!
//! `AMQP_URL=amqp://localhost cargo run --example own_channel -- QUEUE`

use std::{env, io::Write};

use amqp_source::{
    BoxError, Source,
    config::SourceConfig,
    lapin::{Connection, ConnectionProperties},
    sink,
};
use serde_json::json;

/// Writes the routing key of each event, until `shutdown` completes or the channel closes.
pub async fn run(
    url: &str,
    queue: &str,
    mut output: impl Write + Send + 'static,
    shutdown: impl Future,
) -> Result<(), BoxError> {
    let connection = Connection::connect(url, ConnectionProperties::default()).await?;
    // Only the prefetch limits how much lapin reads ahead.
    let config = json!({"connection_string": url, "queue": queue, "prefetch_count": 100});
    let config: SourceConfig = serde_json::from_value(config)?;
    let source = Source::new("rabbit", config)?.with_channel(connection.create_channel().await?);
    let sink = sink::from_fn(move |batch| {
        let written = batch.iter().try_for_each(|event| {
            writeln!(output, "{}", event.metadata().routing_key.to_str_lossy().escape_debug())
        });
        async { Ok(written?) }
    });
    source.run(sink, shutdown).await?;
    Ok(connection.close(200, "done".into()).await?)
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let url = env::var("AMQP_URL").or(Err("set AMQP_URL to the broker's URL"))?;
    let queue = env::args().nth(1).ok_or("give QUEUE")?;
    run(&url, &queue, std::io::stdout(), tokio::signal::ctrl_c()).await
}
