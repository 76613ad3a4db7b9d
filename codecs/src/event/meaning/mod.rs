//! What a log means: its text, time, severity, service, host and trace. Every reader asks here.

mod clue;
mod headers;
#[cfg(test)]
mod tests;
mod time;

use std::{borrow::Cow, fmt};

pub(crate) use clue::Clue;
use clue::Scalar;
pub(crate) use headers::InHeaders;
use time::Time;
pub use time::time_zone;

use super::{
    Event, FieldPath, Log, LogPart, Names, Severity, Text, TimePlace, Timestamp, TimestampField,
    Value,
    producers::{
        Role,
        index::{self, Candidate, NameId},
        severity::Level,
    },
};

pub(crate) const TRACE_ID_DIGITS: usize = 32;
pub(crate) const SPAN_ID_DIGITS: usize = 16;

/// What a log means, whichever producer wrote it. Each part is worked out when it is asked for.
///
/// A name that explains itself, such as `level: "error"`, counts in any log. One that does not, such
/// as a numeric `level`, counts only beside the other fields that mark its producer.
pub struct Meaning<'a> {
    event: &'a Event,
    /// The values of those of the log's fields that the table of producers names.
    clues: Vec<Clue<'a>>,
    /// For each such name, its position in `clues`, counted from 1.
    positions: [u8; 1 << NameId::BITS],
}

pub(crate) struct Found<T> {
    pub value: T,
    /// The field that it is from, if `value` says all that the field does.
    #[cfg_attr(not(feature = "otlp"), expect(dead_code))]
    pub field: Option<&'static Candidate>,
}

impl Event {
    /// What the log means, if this is a log.
    pub fn meaning(&self) -> Option<Meaning<'_>> {
        let (log, mut meaning) = (self.as_log()?, Meaning::without_clues(self));
        let mut add = |name: &str, clue| meaning.add(name, clue);
        match (log.json(), log.borrowed()) {
            (Some(json), _) => Clue::for_each_in_json(json, add),
            (_, Some(members)) => {
                members.iter().for_each(|(name, it)| add(name, Clue::Borrowed(it)))
            }
            _ => log.iter().for_each(|(name, value)| add(name, Clue::Value(value))),
        }
        Some(meaning)
    }

    /// The time that a log states in another field, such as `@timestamp`, if it has no `timestamp`.
    /// It is written under that name, in place of the message's time.
    #[inline]
    pub fn inferred_timestamp(&self) -> Option<Timestamp> {
        let (log, layout) = (self.as_log()?, &self.metadata.layout);
        let names = self.names.unwrap_or_else(|| match log.borrowed() {
            Some(members) => Names::of(members.iter().map(|(name, _)| *name), layout),
            None => Names::of(log.iter().map(|(name, _)| name.as_str()), layout),
        });
        if !layout.writes_timestamp(names.claims) {
            return None;
        }
        let stated = match (layout.timestamp_field(), names.time) {
            (TimestampField::Usual, TimePlace::Nowhere) | (TimestampField::Off, _) => None,
            (TimestampField::Usual, TimePlace::Only(place)) => {
                let value = clue_at(log, place as usize).scalar();
                value
                    .and_then(|value| Time::plausible(&value, false, &self.metadata))
                    .map(|it| it.instant)
            }
            _ => self.meaning()?.stated_time().map(|found| found.value),
        };
        stated.or(self.earlier_time)
    }
}

#[inline]
fn clue_at(log: &Log, place: usize) -> Clue<'_> {
    match (log.json(), log.borrowed()) {
        (Some(json), _) => Clue::Json(&json[place..]),
        (_, Some(members)) => Clue::Borrowed(&members[place].1),
        _ => Clue::Value(&log.fields().entries()[place].1),
    }
}

impl<'a> Meaning<'a> {
    /// The log's text. For a log with none, this is its field `message`, of any type.
    pub fn message(&self) -> Option<Value> {
        let own = || self.event.data().fields_along(&["message".into()]).remove("message");
        self.text(LogPart::Message).map(Value::from).or_else(own)
    }

    /// The time that the log states, or else that of its message.
    pub fn timestamp(&self) -> Timestamp {
        self.find_time().value
    }

    /// How serious the log is.
    pub fn severity(&self) -> Option<Severity> {
        Severity::of_number(self.find_level()?.value.number)
    }

    /// The service or program that wrote the log.
    pub fn service(&self) -> Option<Text> {
        self.text(LogPart::Service)
    }

    /// The machine that it ran on.
    pub fn host(&self) -> Option<Text> {
        self.text(LogPart::Host)
    }

    /// The id of the log's trace, as 32 hex digits.
    pub fn trace_id(&self) -> Option<Text> {
        self.text(LogPart::TraceId)
    }

    /// The id of the log's span, as 16 hex digits.
    pub fn span_id(&self) -> Option<Text> {
        self.text(LogPart::SpanId)
    }

    pub(crate) fn part(&self, part: LogPart) -> Option<Value> {
        match part {
            LogPart::Message => self.message(),
            LogPart::Timestamp => Some(self.timestamp().into()),
            LogPart::Severity => Some(Text::from_static(self.severity()?.name()).into()),
            _ => self.text(part).map(Value::from),
        }
    }

    /// For a reader that walks the log's fields anyway, and gives each to [`add`](Self::add).
    #[inline]
    pub(crate) fn without_clues(event: &'a Event) -> Self {
        let mut meaning = Self { event, clues: Vec::with_capacity(12), positions: [0; _] };
        if event.is_from_gelf {
            meaning.add("short_message", Clue::Json(b"null"));
        }
        meaning
    }

    /// As in a tree, the last value of a repeated name wins.
    #[inline]
    pub(crate) fn add(&mut self, name: &str, clue: Clue<'a>) {
        match index::id_of(name).map(|id| &mut self.positions[usize::from(id)]) {
            None => {}
            Some(position @ 0) => {
                self.clues.push(clue);
                *position = self.clues.len() as u8;
            }
            Some(position) => self.clues[usize::from(*position) - 1] = clue,
        }
    }

    pub(crate) fn find_text(&self, part: LogPart) -> Option<Found<Cow<'a, str>>> {
        let is_id = |text: &str, digits| {
            text.len() == digits && text.bytes().all(|byte| byte.is_ascii_hexdigit())
        };
        self.values(part).find_map(|(field, value)| {
            let value = value.text().filter(|text| match part {
                LogPart::TraceId => is_id(text, TRACE_ID_DIGITS),
                LogPart::SpanId => is_id(text, SPAN_ID_DIGITS),
                _ => true,
            })?;
            Some(Found { value, field: Some(field) })
        })
    }

    pub(crate) fn find_level(&self) -> Option<Found<Level<'a>>> {
        // In OTLP the number counts, whatever the text says.
        let numbers = self
            .event
            .is_from_otlp()
            .then(|| self.values(LogPart::Severity).filter(|(field, _)| field.role != Role::Level));
        numbers.into_iter().flatten().chain(self.values(LogPart::Severity)).find_map(
            |(field, value)| {
                let (level, field) = match field.role {
                    Role::LevelNumber(scale) => (Level::numbered(value.integer()?, scale), None),
                    Role::DefaultLevel(name) => (Level::named(name.into()), None),
                    _ => (Level::named(value.text()?), Some(field)),
                };
                Some(Found { value: level?, field })
            },
        )
    }

    pub(crate) fn find_time(&self) -> Found<Timestamp> {
        let Event { earlier_time, metadata, .. } = self.event;
        let otherwise = Found { value: earlier_time.unwrap_or(metadata.timestamp), field: None };
        self.stated_time().unwrap_or(otherwise)
    }

    /// The first time that has a zone, or else the first that has none.
    fn stated_time(&self) -> Option<Found<Timestamp>> {
        let message = &*self.event.metadata;
        // A time that a program has put in `.timestamp` overrules the source's setting, and so does OTLP.
        let is_typed = |(field, value): (&Candidate, _)| {
            field.name == "timestamp" && matches!(value, Scalar::Timestamp(_))
        };
        let is_overruled = self.event.is_from_otlp()
            || !message.layout.writes_timestamp(Default::default())
                && self.values(LogPart::Timestamp).any(is_typed);
        let setting =
            if is_overruled { &TimestampField::Usual } else { message.layout.timestamp_field() };
        if let TimestampField::Named(path) = setting
            && let Some(value) = self.time_at(path)
        {
            return Some(Found { value, field: None });
        }
        let mut without_zone = None;
        for (field, value) in self.values(LogPart::Timestamp) {
            let counts = *setting == TimestampField::Usual || field.name == "timestamp";
            match Time::plausible(&value, field.role == Role::UtcTime, message).filter(|_| counts) {
                Some(Time { instant, has_zone: true }) => {
                    return Some(Found { value: instant, field: Some(field) });
                }
                time => without_zone = without_zone.or(time),
            }
        }
        without_zone.map(|time| Found { value: time.instant, field: None })
    }

    fn time_at(&self, path: &FieldPath) -> Option<Timestamp> {
        let message = &*self.event.metadata;
        let mut fields = self.event.data().fields_along(path.segments());
        message.layout.add_missing(message, &mut fields);
        Some(Time::read(&Clue::Value(fields.get_path(path)?).scalar()?, false, message)?.instant)
    }

    fn text(&self, part: LogPart) -> Option<Text> {
        self.find_text(part).map(|found| Text::from(&*found.value))
    }

    /// The values that may give `part`, the first choice first.
    #[inline]
    fn values(&self, part: LogPart) -> impl Iterator<Item = (&'static Candidate, Scalar<'a>)> {
        let position = |id: NameId| usize::from(self.positions[usize::from(id)]).checked_sub(1);
        index::candidates(part).iter().filter_map(move |field| {
            let clue = self.clues[position(field.id)?];
            field.marks.iter().all(|mark| position(*mark).is_some()).then_some(())?;
            Some((
                field,
                field.member.as_ref().map_or_else(|| clue.scalar(), |name| clue.member(name))?,
            ))
        })
    }
}

impl fmt::Debug for Meaning<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(LogPart::ALL.map(|part| (part.name(), self.part(part)))).finish()
    }
}
