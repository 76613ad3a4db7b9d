//! What the quarantine keeps of one message.

use std::fmt;

use amqp_source_codecs::event::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    broker::link::Original,
    engine::{
        SourceParts,
        quarantine::{Blame, Owed},
    },
};

/// The version of a copy's headers, and of a line in the file. Version 1 has no reader, and does not
/// say what is owed.
pub(super) const FORMAT_VERSION: u64 = 2;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Record {
    pub original: Original,
    pub blame: Blame,
    pub quarantined_at: Timestamp,
    /// A copy with no reader belongs to every reader of its queue or file.
    pub reader: Option<Reader>,
    pub owed: Option<Owed>,
}

/// Tells apart the sources that share a quarantine. It is a part of the stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Reader {
    pub source: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    group: Option<String>,
    /// The exchange, routing key and arguments of each binding of a private queue.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    bindings: Vec<serde_json::Value>,
}

impl Reader {
    pub(super) fn named(source: &str) -> Self {
        Self { source: source.into(), group: None, bindings: Vec::new() }
    }

    pub(super) fn of(SourceParts { name, connector, .. }: &SourceParts) -> Self {
        let (stream, topology) = (&connector.subscription.stream, &connector.subscription.topology);
        let bindings = topology.bindings.iter().filter(|_| topology.is_private);
        let mut bindings =
            Vec::from_iter(bindings.map(|it| json!([it.exchange, it.routing_key, it.arguments()])));
        bindings.sort_by_cached_key(ToString::to_string);
        let group = stream.as_ref().and_then(|stream| stream.group.clone());
        Self { source: name.clone(), group, bindings }
    }
}

impl fmt::Display for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source)?;
        self.group.iter().try_for_each(|group| write!(f, " in the group {group}"))?;
        self.bindings.iter().try_for_each(|binding| write!(f, " {binding}"))
    }
}

pub(super) fn check_version(version: u64) -> Result<(), String> {
    match version {
        1..=FORMAT_VERSION => Ok(()),
        _ => {
            Err(format!("its version is {version}, and this release reads up to {FORMAT_VERSION}"))
        }
    }
}
