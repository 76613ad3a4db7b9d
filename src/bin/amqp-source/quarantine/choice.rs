//! The options that choose among a quarantine's messages.

use amqp_source::{QuarantineSelection, TopicPattern, config::StreamOffset};
use anyhow::ensure;
use jiff::Timestamp;

use crate::{exit::UsageError, run::range::parse_bound};

#[derive(clap::Args)]
#[command(next_help_heading = "Choosing messages")]
pub struct Choice {
    /// Only those whose routing key matches, as on a topic exchange
    #[arg(long, value_name = "PATTERN")]
    routing_key: Option<String>,
    /// Only those whose cause has this text, in any letter case
    #[arg(long, value_name = "TEXT")]
    cause: Option<String>,
    /// Only those that this sink refused
    #[arg(long, value_name = "NAME")]
    sink: Option<String>,
    /// Only those quarantined at or after this time or age, such as 2h
    #[arg(long, value_name = "WHEN", value_parser = parse_time)]
    since: Option<Timestamp>,
    /// Only those quarantined at or before this time or age
    #[arg(long, value_name = "WHEN", value_parser = parse_time)]
    until: Option<Timestamp>,
    /// Also those of other sources that share the quarantine, as after a rename
    #[arg(long)]
    any_reader: bool,
}

impl Choice {
    pub fn selection(&self) -> anyhow::Result<QuarantineSelection> {
        let is_reversed = self.since.zip(self.until).is_some_and(|(since, until)| since > until);
        ensure!(!is_reversed, UsageError("`--since` is after `--until`; swap them".into()));
        let mut selection = QuarantineSelection::default();
        selection.routing_key = self.routing_key.as_deref().map(TopicPattern::new);
        (selection.cause, selection.sink) = (self.cause.clone(), self.sink.clone());
        (selection.since, selection.until) = (self.since, self.until);
        selection.any_reader = self.any_reader;
        Ok(selection)
    }
}

fn parse_time(text: &str) -> Result<Timestamp, &'static str> {
    match parse_bound(text) {
        Ok(StreamOffset::Time(time)) => Ok(time),
        _ => Err("expected a time such as `2026-01-31T12:00:00Z`, or an age such as `1h`"),
    }
}
