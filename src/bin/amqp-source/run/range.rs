//! `--from` and `--to`.

use amqp_source::config::{StreamOffset, StreamRange};
use anyhow::ensure;
use jiff::Timestamp;

#[derive(clap::Args)]
pub struct RangeArgs {
    /// Read a stream from this offset, time or age (such as 1h), and exit; no position is used
    #[arg(long, value_name = "WHERE", value_parser = parse_bound)]
    from: Option<StreamOffset>,
    /// Read a stream up to and with this offset, time or age, and exit [default: its end now]
    #[arg(long, value_name = "WHERE", value_parser = parse_bound)]
    to: Option<StreamOffset>,
}

impl RangeArgs {
    pub fn range(&self) -> anyhow::Result<Option<StreamRange>> {
        let Self { from, to } = *self;
        let is_reversed = match from.zip(to) {
            Some((StreamOffset::Number(from), StreamOffset::Number(to))) => from > to,
            Some((StreamOffset::Time(from), StreamOffset::Time(to))) => from > to,
            _ => false,
        };
        ensure!(!is_reversed, "`--from` is after `--to`; swap them");
        Ok(from.or(to).map(|_| StreamRange { from, to }))
    }
}

pub fn parse_bound(text: &str) -> Result<StreamOffset, &'static str> {
    let by_age = || {
        let age = humantime::parse_duration(text).ok()?;
        let time = Timestamp::now().checked_sub(age).unwrap_or_default();
        Some(StreamOffset::Time(time.max(Timestamp::UNIX_EPOCH)))
    };
    let expected =
        "expected an offset, a time such as `2026-01-31T12:00:00Z`, or an age such as `1h`";
    text.parse().ok().or_else(by_age).ok_or(expected)
}
