//! How `tail` prints an event.

use std::io::{self, Write};

use amqp_source::{
    encoding::Encoder,
    event::{Event, FieldPath, Object, Text, Value},
};
use crossterm::style::Stylize;
use jiff::tz::TimeZone;

use crate::{escape::escape_controls, text};

pub struct Form {
    pub style: Style,
    /// The fields to print. With none, the whole event is printed.
    pub fields: Vec<FieldPath>,
    pub properties: bool,
}

#[derive(Clone, Copy)]
pub enum Style {
    Json,
    EscapedJson,
    Readable { colour: bool },
}

impl Form {
    pub fn print(&self, events: &[Event]) -> io::Result<()> {
        let mut out = io::BufWriter::new(io::stdout().lock());
        let (mut encoder, mut line) = (Encoder::default(), Vec::new());
        for event in events {
            line.clear();
            match self.style {
                Style::Readable { colour } => line = self.readable(event, colour).into(),
                _ if self.fields.is_empty() => encoder.encode(event, &mut line),
                _ => {
                    let properties = self.properties(event);
                    let fields = self.chosen_fields(event).chain(properties).collect();
                    writeln!(line, "{}", Value::from(Object::from_entries(fields)))?;
                }
            }
            if matches!(self.style, Style::EscapedJson) {
                line = escape_controls(&String::from_utf8_lossy(&line), &['\n']).into();
            }
            out.write_all(&line)?;
        }
        out.flush()
    }

    /// The message's time, its routing key, and the event.
    fn readable(&self, event: &Event, colour: bool) -> String {
        let metadata = event.metadata();
        let time = metadata.timestamp.to_zoned_datetime(TimeZone::system());
        let time = time.strftime("%T%.3f").to_string();
        let key = escape_controls(&metadata.routing_key.to_str_lossy(), &[]);
        let content = match self.fields.is_empty() {
            true => text::describe(event),
            false => text::with_fields(String::new(), self.chosen_fields(event)),
        };
        let content = escape_controls(&text::with_fields(content, self.properties(event)), &['\t']);
        match colour {
            true => format!("{} {} {content}\n", time.dim(), key.dark_cyan()),
            false => format!("{time} {key} {content}\n"),
        }
    }

    /// Each chosen field that the event has, named by its path. Undecodable input also says why
    /// it has none.
    fn chosen_fields(&self, event: &Event) -> impl Iterator<Item = (Text, Value)> {
        let chosen = |path: &FieldPath| Some((path.to_string().into(), event.field(path)?));
        let error =
            event.decode_error().map(|error| ("decode_error".into(), error.to_string().into()));
        self.fields.iter().filter_map(chosen).chain(error)
    }

    fn properties(&self, event: &Event) -> impl Iterator<Item = (Text, Value)> {
        let metadata = event.metadata();
        let parts = [("headers", &metadata.headers), ("properties", &metadata.properties)];
        let parts = parts.into_iter().filter(|_| self.properties);
        parts.map(|(name, object)| (name.into(), object.clone().into()))
    }
}
