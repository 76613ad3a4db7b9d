//! A [`Tally`] as lines that fit a terminal, or as JSON.

use std::cmp::Reverse;

use amqp_source::{config::Address, event::Timestamp};
use serde_json::{Value, json};

use super::tally::{HISTORY, Row, Table, Tally};
use crate::{
    escape::escape_controls,
    text::{compact, fit, width},
};

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// The count, the rate, and the gaps around them.
const NUMBER_COLUMNS: usize = 20;

/// At most `rows` lines of at most `columns`.
pub fn lines(
    tally: &Tally,
    address: &Address,
    state: &str,
    (columns, rows): (usize, usize),
) -> Vec<String> {
    let Address { kind, exchange, routing_key, .. } = address;
    let address = format!("{}://{exchange}/{routing_key}", kind.name());
    let (count, rate) = (tally.total.count, compact(tally.total.rate()));
    let undecodable = match tally.undecodable.count {
        0 => String::new(),
        count => format!("{count} undecodable  "),
    };
    let address = address.trim_end_matches('/');
    let title = format!("{address}  {count} events  {undecodable}{rate}/s  {state}");
    let mut lines = vec![escape_controls(&title, &[])];

    let (groups, latest) = (busiest_first(&tally.groups), tally.latest.as_ref().map(Table::rows));
    // A blank line and the headings stand above each table, and the keys may have two thirds.
    let for_latest = latest.as_ref().map_or(0, |keys| (keys.len() + 2).min(rows * 2 / 3));
    let space = (columns, rows.saturating_sub(1 + for_latest));
    lines.extend(table(&tally.groups, &groups, "history", space, sparkline));
    if let (Some(keys), Some(latest)) = (&tally.latest, latest) {
        let space = (columns, rows.saturating_sub(lines.len()));
        lines.extend(table(keys, &latest, "latest", space, |row, _| {
            escape_controls(&row.latest, &[])
        }));
    }
    lines.iter().take(rows).map(|line| fit(line.trim_end(), columns).trim_end().into()).collect()
}

pub fn json(tally: &Tally) -> String {
    let rate = |row: &Row| (row.rate() * 100.0).round() / 100.0;
    let group =
        |(name, row): (&str, &Row)| json!({"name": name, "count": row.count, "rate": rate(row)});
    let mut line = json!({
        "timestamp": Timestamp::now(),
        "count": tally.total.count,
        "undecodable": tally.undecodable.count,
        "rate": rate(&tally.total),
        "groups": Value::from_iter(busiest_first(&tally.groups).into_iter().map(group)),
    });
    if let Some(table) = &tally.latest {
        let keys = table.rows().into_iter().map(|(name, row)| {
            let mut key = group((name, row));
            key["latest"] = row.latest.as_str().into();
            key
        });
        line["keys"] = keys.collect();
    }
    escape_controls(&line.to_string(), &[]) + "\n"
}

fn busiest_first(table: &Table) -> Vec<(&str, &Row)> {
    let mut rows = table.rows();
    rows.sort_by_key(|(_, row)| Reverse(row.count));
    rows
}

/// `detail` fills the last column, given its width.
fn table(
    table: &Table,
    rows: &[(&str, &Row)],
    detail_heading: &str,
    (columns, height): (usize, usize),
    detail: fn(&Row, usize) -> String,
) -> Vec<String> {
    let room = height.saturating_sub(2);
    let shown = if rows.len() > room { &rows[..room.saturating_sub(1)] } else { rows };
    let heading = escape_controls(&table.heading(), &[]);
    let names: Vec<_> = shown.iter().map(|(name, _)| escape_controls(name, &[])).collect();
    let widest = names.iter().chain([&heading]).map(|name| width(name)).max().unwrap_or(0);
    let free = columns.saturating_sub(NUMBER_COLUMNS);
    let name_width = widest.min((free * 2 / 3).max(8));
    let line = |name: &str, count: &str, rate: &str, detail: &str| {
        format!("{} {count:>10} {rate:>6}  {detail}", fit(name, name_width))
    };

    let mut lines = vec![String::new(), line(&heading, "count", "per s", detail_heading)];
    lines.extend(names.iter().zip(shown).map(|(name, (_, row))| {
        let detail = detail(row, free.saturating_sub(name_width));
        line(name, &row.count.to_string(), &compact(row.rate()), &detail)
    }));
    if shown.len() < rows.len() {
        lines.push(format!("and {} more", rows.len() - shown.len()));
    }
    lines.truncate(height);
    lines
}

/// The rates from left to right, the latest last, against the row's own peak.
fn sparkline(row: &Row, columns: usize) -> String {
    let columns = columns.min(HISTORY);
    let rates = row.rates.iter().take(columns).rev();
    let peak = rates.clone().copied().fold(0.0, f32::max);
    let bars = rates.map(|rate| match (rate / peak * BARS.len() as f32).ceil() as usize {
        0 => ' ',
        height => BARS[height - 1],
    });
    format!("{:>columns$}", String::from_iter(bars))
}
