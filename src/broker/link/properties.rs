//! The rules for headers and properties that hold in every protocol.

use std::collections::{HashMap, HashSet};

use amqp_source_codecs::event::{Metadata, Object, Text, Timestamp, Value, from_epoch};
use bytes::Bytes;

/// Up to this many names, comparing each pair is quicker than hashing them.
const FEW_ENTRIES: usize = 24;

/// The field that holds the remaining bytes after something unreadable.
pub(super) const UNREADABLE: Text = Text::from_static("unreadable_base64");

/// The instant that an AMQP 0-9-1 timestamp means. It should be seconds, but clients differ.
pub(super) fn instant(timestamp: u64) -> Option<Timestamp> {
    from_epoch(timestamp.try_into().ok()?)
}

/// Gives a message with no time of its own the time at which the broker received it, if the broker
/// has noted that. RabbitMQ then also fills in the `timestamp` property, but in whole seconds.
#[inline]
pub(super) fn use_time_of_receipt(Metadata { timestamp, headers, properties, .. }: &mut Metadata) {
    let annotations = properties.get("message_annotations").and_then(Value::as_object);
    let annotated = annotations.and_then(|it| it.get("x-opt-rabbitmq-received-time"));
    let received = match annotated.or(headers.get("timestamp_in_ms")) {
        Some(Value::Timestamp(time)) => *time,
        // A producer may have a header of that name too, which need not be a time.
        Some(Value::Int(millis @ 100_000_000_000..))
            if let Ok(time) = Timestamp::from_millisecond(*millis) =>
        {
            time
        }
        _ => return,
    };
    let whole_second = Timestamp::from_second(received.as_second()).ok();
    if !matches!(properties.get("timestamp"), Some(Value::Timestamp(own)) if Some(*own) != whole_second)
    {
        *timestamp = received;
    }
}

/// Builds headers or properties from bytes that are meant as text. What is not UTF-8 is repaired,
/// and its bytes go beside it. A name that repeats keeps every value.
#[derive(Default)]
pub(crate) struct Fields {
    entries: Vec<(Text, Value)>,
    exact_bytes: Vec<(Text, Value)>,
    repaired_names: HashSet<Text>,
}

impl Fields {
    pub(super) fn push(&mut self, name: Text, value: Value) {
        self.entries.push((name, value));
    }

    pub(super) fn push_text(&mut self, name: Text, text: Bytes) {
        let (text, raw) = Text::repair(text);
        self.exact_bytes.extend(raw.map(|raw| (format!("{name}_base64").into(), raw.into())));
        self.push(name, text.into());
    }

    /// The name to use for an entry that the producer named with these bytes.
    pub(super) fn name(&mut self, name: Bytes) -> Text {
        let (mut name, raw) = Text::repair(name);
        if let Some(raw) = raw {
            // Different invalid names can be repaired to the same text.
            if !self.repaired_names.insert(name.clone()) {
                name = format!("{name}#{}", self.entries.len()).into();
            }
            self.exact_bytes.push((format!("{name}_name_base64").into(), raw.into()));
        }
        name
    }

    pub(super) fn finish(mut self) -> Object {
        if !self.exact_bytes.is_empty() {
            let taken: HashSet<_> = self.entries.iter().map(|(name, _)| name.clone()).collect();
            for (mut name, bytes) in self.exact_bytes {
                while taken.contains(&name) {
                    name = format!("_{name}").into();
                }
                self.entries.push((name, bytes));
            }
        }
        number_repeats(&mut self.entries);
        Object::from_unique(self.entries)
    }
}

/// The last value of a repeated name keeps the name, and the earlier ones become `NAME#1`,
/// `NAME#2` and so on. A number is skipped if the producer has used that name too.
fn number_repeats(entries: &mut [(Text, Value)]) {
    let repeats = |index: usize| entries[..index].iter().any(|(name, _)| *name == entries[index].0);
    if entries.len() <= FEW_ENTRIES && !(0..entries.len()).any(repeats) {
        return;
    }
    let last_position: HashMap<Text, usize> =
        entries.iter().enumerate().map(|(position, (name, _))| (name.clone(), position)).collect();
    let mut last_number = HashMap::<Text, usize>::new();
    for (position, (name, _)) in entries.iter_mut().enumerate() {
        if last_position[name] == position {
            continue;
        }
        let number = last_number.entry(name.clone()).or_default();
        *name = loop {
            *number += 1;
            let numbered = Text::from(format!("{name}#{number}"));
            if !last_position.contains_key(&numbered) {
                break numbered;
            }
        };
    }
}
