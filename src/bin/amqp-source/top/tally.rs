//! Counts, rates and latest events, in bounded memory.

use std::{
    collections::{HashMap, VecDeque},
    mem,
    time::Instant,
};

use amqp_source::event::{Event, FieldPath, Text};

use crate::text;

/// Names past this many are counted together, until the quietest rows have made room.
const MAX_ROWS: usize = 10_000;
const MAX_NAME_BYTES: usize = 256;
const MAX_EVENT_BYTES: usize = 1024;

/// How many intervals a sparkline can show.
pub const HISTORY: usize = 60;

const MISSING: &str = "(none)";
const UNDECODABLE: &str = "(undecodable)";
const OTHERS: &str = "(others)";

pub struct Tally {
    pub total: Row,
    /// The part of the total that could not be decoded.
    pub undecodable: Row,
    pub groups: Table,
    pub latest: Option<Table>,
    interval_start: Instant,
}

pub struct Table {
    /// `None` is the routing key.
    field: Option<FieldPath>,
    rows: HashMap<String, Row>,
    others: Row,
}

#[derive(Default)]
pub struct Row {
    /// The events of the intervals that have ended.
    pub count: u64,
    /// Events a second in each of the last intervals, the latest first.
    pub rates: VecDeque<f32>,
    /// Text, since an event would keep its whole read buffer alive.
    pub latest: String,
    in_this_interval: u64,
    quiet_intervals: u64,
}

impl Tally {
    pub fn new(group_by: Option<FieldPath>, key: Option<FieldPath>, now: Instant) -> Self {
        let table = |field| Table { field, rows: HashMap::new(), others: Row::default() };
        let (groups, latest) = (table(group_by), key.map(Some).map(table));
        Self {
            total: Row::default(),
            undecodable: Row::default(),
            groups,
            latest,
            interval_start: now,
        }
    }

    pub fn add(&mut self, events: &[Event]) {
        self.total.in_this_interval += events.len() as u64;
        for event in events {
            self.undecodable.in_this_interval += u64::from(event.decode_error().is_some());
            let name = self.groups.name(event);
            self.groups.row(&name).in_this_interval += 1;
        }
        let Some(table) = &mut self.latest else { return };
        // Only the last event of each key is worth turning into text.
        let mut last = HashMap::new();
        for event in events {
            let name = table.name(event);
            table.row(&name).in_this_interval += 1;
            last.insert(name, event);
        }
        for (name, event) in last {
            table.row(&name).latest = cut(&text::describe(event), MAX_EVENT_BYTES).into();
        }
    }

    pub fn end_interval(&mut self, now: Instant) {
        let elapsed = now - mem::replace(&mut self.interval_start, now);
        let seconds = elapsed.as_secs_f32().max(f32::EPSILON);
        self.total.end_interval(seconds);
        self.undecodable.end_interval(seconds);
        for table in [&mut self.groups].into_iter().chain(&mut self.latest) {
            table.make_room();
            table.rows.values_mut().for_each(|row| row.end_interval(seconds));
            table.others.end_interval(seconds);
        }
    }
}

impl Table {
    pub fn heading(&self) -> String {
        self.field.as_ref().map_or("routing key".into(), ToString::to_string)
    }

    /// The rows with something to show, by name.
    pub fn rows(&self) -> Vec<(&str, &Row)> {
        let named = self.rows.iter().map(|(name, row)| (name.as_str(), row));
        let mut rows: Vec<_> =
            named.chain([(OTHERS, &self.others)]).filter(|(_, row)| row.count > 0).collect();
        rows.sort_unstable_by_key(|(name, _)| *name);
        rows
    }

    fn name(&self, event: &Event) -> Text {
        let key = || event.metadata().routing_key.to_str_lossy();
        match (&self.field, event.decode_error()) {
            (None, None) => key().into_owned().into(),
            // The mark goes first, since a long name is cut.
            (None, Some(_)) => format!("{UNDECODABLE} {}", key()).into(),
            (Some(field), None) => {
                event.field(field).map_or(MISSING.into(), |value| value.to_text())
            }
            (Some(_), Some(_)) => UNDECODABLE.into(),
        }
    }

    fn row(&mut self, name: &str) -> &mut Row {
        let name = cut(name, MAX_NAME_BYTES);
        if self.rows.len() < MAX_ROWS && !self.rows.contains_key(name) {
            self.rows.insert(name.into(), Row::default());
        }
        self.rows.get_mut(name).unwrap_or(&mut self.others)
    }

    /// If a name has found no room, the quietest quarter of the rows joins the others.
    fn make_room(&mut self) {
        if self.others.in_this_interval == 0 {
            return;
        }
        let mut rows: Vec<_> = self.rows.drain().collect();
        rows.sort_unstable_by_key(|(_, row)| {
            (u64::MAX - row.in_this_interval, row.quiet_intervals, u64::MAX - row.count)
        });
        for (_, row) in rows.drain(rows.len() * 3 / 4..) {
            self.others.count += row.count;
            self.others.in_this_interval += row.in_this_interval;
        }
        self.rows.extend(rows);
    }
}

impl Row {
    pub fn rate(&self) -> f64 {
        self.rates.front().copied().unwrap_or_default().into()
    }

    fn end_interval(&mut self, seconds: f32) {
        let events = mem::take(&mut self.in_this_interval);
        self.count += events;
        self.quiet_intervals = if events == 0 { self.quiet_intervals + 1 } else { 0 };
        self.rates.truncate(HISTORY - 1);
        self.rates.push_front(events as f32 / seconds);
    }
}

fn cut(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use amqp_source::event::Log;

    use super::*;

    fn event(message: String) -> Event {
        Event::new(Log::from_message(message), Default::default())
    }

    #[test]
    fn endless_keys_are_bounded_and_every_event_is_counted() {
        let (field, start) = ("message".parse().ok(), Instant::now());
        let mut tally = Tally::new(None, field, start);
        let events: Vec<_> = (0..MAX_ROWS + 500).map(|n| event(n.to_string())).collect();
        tally.add(&events);
        tally.end_interval(start + Duration::from_secs(2));
        tally.add(&[event("é".repeat(5000))]);
        tally.end_interval(start + Duration::from_secs(4));

        let rows = tally.latest.as_ref().unwrap().rows();
        assert!(rows.len() <= MAX_ROWS);
        assert_eq!(rows.iter().map(|(_, row)| row.count).sum::<u64>(), 10_501);
        let (name, newcomer) = rows.last().unwrap();
        assert_eq!((name.len(), newcomer.latest.len()), (MAX_NAME_BYTES, MAX_EVENT_BYTES));
        assert_eq!(tally.total.rates, [0.5, 5250.0]);
    }
}
