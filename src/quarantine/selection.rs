use amqp_source_codecs::event::Timestamp;

use super::record::Record;
use crate::TopicPattern;

/// Chooses among a quarantine's messages. A message must meet every condition that is set, so the
/// default chooses all of a source's own.
///
/// ```
/// let mut selection = amqp_source::QuarantineSelection::default();
/// selection.cause = Some("too old".into());
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct QuarantineSelection {
    /// A pattern for the key that the message was published with.
    pub routing_key: Option<TopicPattern>,
    /// Text that the cause contains, in any letter case.
    pub cause: Option<String>,
    /// The sink that refused the message.
    pub sink: Option<String>,
    /// The earliest time at which it was quarantined.
    pub since: Option<Timestamp>,
    /// The latest time at which it was quarantined.
    pub until: Option<Timestamp>,
    /// Whether to take the copies of other sources that share the quarantine, as after a rename.
    pub any_reader: bool,
}

impl QuarantineSelection {
    pub(super) fn matches(&self, Record { original, blame, quarantined_at, .. }: &Record) -> bool {
        let is_in_cause = |text: &String| blame.cause.to_lowercase().contains(&text.to_lowercase());
        self.routing_key.as_ref().is_none_or(|pattern| pattern.matches(&original.routing_key))
            && self.cause.as_ref().is_none_or(is_in_cause)
            && (self.sink.is_none() || self.sink == blame.sink)
            && self.since.is_none_or(|since| since <= *quarantined_at)
            && self.until.is_none_or(|until| *quarantined_at <= until)
    }
}
