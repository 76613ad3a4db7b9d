//! `--filter`.

use std::sync::Arc;

use amqp_source::{decoding::Events, event::Event, transform::Transform};

#[cfg(feature = "vrl")]
pub fn compile(source: &str) -> anyhow::Result<Arc<dyn Transform>> {
    use amqp_source::{
        config::ConfigError,
        transform::{Condition, Filter, FilterOptions},
    };

    let filter = Filter::new(&FilterOptions { condition: Condition::Vrl(source.into()) });
    Ok(Arc::new(filter.map_err(|error| ConfigError::new("--filter", error.cause))?))
}

#[cfg(not(feature = "vrl"))]
pub fn compile(_: &str) -> anyhow::Result<Arc<dyn Transform>> {
    Err(crate::exit::UsageError("--filter needs a build with the cargo feature `vrl`".into())
        .into())
}

/// The events that `filter` keeps. One that it fails on is left out, with a warning.
pub fn select(filter: &dyn Transform, events: &[Event]) -> Vec<Event> {
    let is_kept = |event: &&Event| {
        let mut kept = Vec::new();
        let mut output = Events::new(&mut kept, event.metadata().clone(), event.footprint());
        if let Err(error) = filter.apply(event, &mut output) {
            tracing::warn!("an event is left out, since --filter failed on it: {error}");
        }
        !output.is_empty()
    };
    events.iter().filter(is_kept).cloned().collect()
}
