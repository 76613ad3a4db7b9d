//! Warns of sources that would each get a part of one queue, and decode it differently.

use crate::{Source, broker::link::QueueKind};

pub(super) fn warn_of_different_codecs(sources: &[Source]) {
    for (index, second) in sources.iter().enumerate() {
        let differs = |first: &&Source| compete(first, second) && codec(first) != codec(second);
        if let Some(first) = sources[..index].iter().find(differs) {
            tracing::warn!(
                "sources `{}` and `{}` read the queue `{}` with different codecs, and the broker gives each message to either; use one source with `formats`",
                first.name(),
                second.name(),
                second.queue(),
            );
        }
    }
}

fn codec(source: &Source) -> &str {
    source.config().decoding.name()
}

/// Whether two sources share out one queue's messages. Readers of a stream each get every message,
/// and readers of an AMQP 1.0 node may too.
fn compete(first: &Source, second: &Source) -> bool {
    let takes_messages = |source: &Source| {
        let is_stream = source.topology().known_kind == Some(QueueKind::Stream);
        !is_stream && source.config().stream.is_none() && source.raw_node().is_none()
    };
    first.queue() == second.queue()
        && first.shares_broker_with(second)
        && takes_messages(first)
        && takes_messages(second)
}
