//! One line of the log, as text or JSON.

use std::fmt;

use amqp_source::event::{self, Object, Timestamp};
use crossterm::style::Stylize;
use serde::Deserialize;
use serde_json::Value;
use tracing::{
    Level,
    field::{Field, Visit},
};

use crate::{escape::escape_controls, text::without_logins};

/// A message or field may quote a producer or a server, so it is cut to this.
const MAX_TEXT_BYTES: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Plain,
    Colour,
    Json,
}

pub struct Record {
    time: Timestamp,
    level: Level,
    pub message: String,
    pub fields: Fields,
}

#[derive(Default)]
pub struct Fields(pub Vec<(&'static str, Value)>);

impl Record {
    pub fn new(level: Level, message: String, fields: Fields) -> Self {
        Self { time: Timestamp::now(), level, message, fields }
    }

    /// Exactly one line, whatever the message holds.
    pub fn render(&self, style: Style) -> String {
        let (time, message) = (format!("{:.3}", self.time), without_logins(&self.message));
        if style == Style::Json {
            let level = self.level.as_str().to_lowercase();
            // Our own object keeps its fields in order, and serde_json's would sort them.
            let mut line =
                Object::from_iter([("timestamp", time), ("level", level), ("message", message)]);
            for (name, value) in &self.fields.0 {
                line.insert(*name, event::Value::deserialize(value).unwrap_or_default());
            }
            return escape_controls(&event::Value::from(line).to_string(), &[]) + "\n";
        }
        let text = escape_controls(&format!("{message}{}", self.fields), &[]);
        let level = format!("{:>5}", self.level);
        if style == Style::Plain {
            return format!("{time} {level} {text}\n");
        }
        let level = match self.level {
            Level::ERROR => level.red(),
            Level::WARN => level.dark_yellow(),
            Level::INFO => level.dark_green(),
            _ => level.dim(),
        };
        format!("{} {level} {text}\n", time.dim())
    }
}

impl Fields {
    pub fn take(&mut self, name: &str) -> Option<Value> {
        let index = self.0.iter().position(|(own, _)| *own == name)?;
        Some(self.0.remove(index).1)
    }
}

/// Each field as ` name=value`.
impl fmt::Display for Fields {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(name, value)| match value.as_str() {
            Some(word) if !word.is_empty() && !word.contains([' ', '"']) => {
                write!(f, " {name}={word}")
            }
            _ => write!(f, " {name}={value}"),
        })
    }
}

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.push((field.name(), value[..value.floor_char_boundary(MAX_TEXT_BYTES)].into()));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.0.push((field.name(), value.into()));
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.0.push((field.name(), value.into()));
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.0.push((field.name(), value.into()));
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.0.push((field.name(), value.into()));
    }
}
