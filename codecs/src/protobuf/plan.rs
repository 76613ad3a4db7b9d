//! What reading needs to know of each message and enum.

use std::collections::{BTreeMap, HashSet};

use prost_reflect::{DescriptorPool, EnumDescriptor, Kind as Declared, MessageDescriptor};

use super::{scalar::Scalar, well_known::WellKnown};
use crate::event::{Text, Value};

/// Every message of a pool, since an `Any` may hold any of them.
#[derive(Debug)]
pub(super) struct DescriptorPlan {
    pub messages: Vec<Message>,
    positions: BTreeMap<String, usize>,
    enums: Vec<Enum>,
}

#[derive(Debug)]
pub(super) struct Message {
    /// Extensions included, in the order of their numbers.
    pub fields: Vec<Field>,
    pub oneof_count: usize,
    pub well_known: Option<WellKnown>,
    is_map_entry: bool,
}

#[derive(Debug)]
pub(super) struct Field {
    pub number: u32,
    pub name: Text,
    pub kind: Kind,
    pub shape: Shape,
    /// Its oneof's position in the message, if it has rivals there.
    pub oneof: Option<usize>,
}

/// A field's type. The numbers are positions in the plan.
#[derive(Clone, Copy, Debug)]
pub(super) enum Kind {
    Scalar(Scalar),
    Enum(usize),
    String,
    Bytes,
    Message(usize),
    Group(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shape {
    /// One value, whose zero is the same as none.
    Implicit,
    /// One value, which is set or not.
    Optional,
    List,
    Map,
}

/// The value for each number, in the order of the numbers.
#[derive(Debug)]
struct Enum(Vec<(i32, Value)>);

impl DescriptorPlan {
    /// `text` makes the name of each field and enum value.
    pub(super) fn compile(pool: &DescriptorPool, json_names: bool, text: fn(&str) -> Text) -> Self {
        let compiler = Compiler {
            messages: pool.all_messages().map(|it| it.full_name().to_owned()).zip(0..).collect(),
            enums: pool.all_enums().map(|it| it.full_name().to_owned()).zip(0..).collect(),
            json_names,
            text,
        };
        Self {
            messages: pool.all_messages().map(|message| compiler.message(&message)).collect(),
            enums: pool.all_enums().map(|descriptor| Enum::new(&descriptor, text)).collect(),
            positions: compiler.messages,
        }
    }

    pub(super) fn position(&self, full_name: &str) -> Option<usize> {
        self.positions.get(full_name).copied()
    }

    /// About how many bytes of memory the plan takes.
    pub(super) fn footprint(&self) -> usize {
        let fields = self.messages.iter().flat_map(|message| &message.fields);
        let fields = fields.map(|field| size_of::<Field>() + field.name.len());
        let values = self.enums.iter().flat_map(|values| &values.0);
        let values = values.map(|value| size_of_val(value) + value.1.footprint());
        let names = self.positions.keys().map(|name| size_of::<(String, Message)>() + name.len());
        fields.chain(values).chain(names).sum()
    }

    /// The names of the messages that the user wrote.
    pub(super) fn own_names(&self) -> impl Iterator<Item = &str> {
        let named = self.positions.iter().filter(|(_, at)| !self.messages[**at].is_map_entry);
        named.map(|(name, _)| name.as_str()).filter(|name| !name.starts_with("google.protobuf."))
    }

    /// The name of `number` in the enum at `position`, or the number if it has none.
    pub(super) fn enum_value(&self, position: usize, number: i32) -> Value {
        let values = &self.enums[position].0;
        let found = values.binary_search_by_key(&number, |(number, _)| *number);
        found.map_or(number.into(), |index| values[index].1.clone())
    }
}

impl Message {
    /// The position in `fields` of the one with this number.
    #[inline]
    pub(super) fn position(&self, number: u32) -> Option<usize> {
        // Most messages count their fields from 1, with no gaps.
        let guess = (number as usize).wrapping_sub(1);
        if self.fields.get(guess).is_some_and(|field| field.number == number) {
            return Some(guess);
        }
        self.fields.binary_search_by_key(&number, |field| field.number).ok()
    }
}

impl Enum {
    fn new(descriptor: &EnumDescriptor, text: fn(&str) -> Text) -> Self {
        if descriptor.full_name() == "google.protobuf.NullValue" {
            return Self(vec![(0, Value::Null)]);
        }
        let declared = descriptor.enum_descriptor_proto().value.iter();
        let mut values: Vec<_> = declared.map(|it| (it.number(), text(it.name()).into())).collect();
        // Of aliases, the first is the name.
        values.sort_by_key(|(number, _)| *number);
        values.dedup_by_key(|(number, _)| *number);
        Self(values)
    }
}

struct Compiler {
    messages: BTreeMap<String, usize>,
    enums: BTreeMap<String, usize>,
    json_names: bool,
    text: fn(&str) -> Text,
}

impl Compiler {
    fn message(&self, message: &MessageDescriptor) -> Message {
        let well_known = WellKnown::named(message.full_name());
        let json_names = self.json_names && well_known.is_none() && has_unique_json_names(message);
        let own = message.fields().map(|field| Field {
            number: field.number(),
            name: (self.text)(if json_names { field.json_name() } else { field.name() }),
            kind: self.kind(field.kind(), field.is_group()),
            shape: match (field.is_map(), field.is_list(), field.supports_presence()) {
                (true, ..) => Shape::Map,
                (_, true, _) => Shape::List,
                (.., true) => Shape::Optional,
                _ => Shape::Implicit,
            },
            oneof: field
                .containing_oneof()
                .filter(|oneof| oneof.fields().len() > 1)
                .and_then(|oneof| message.oneofs().position(|other| other == oneof)),
        });
        let extensions = message.extensions().map(|field| Field {
            number: field.number(),
            name: (self.text)(&format!("[{}]", field.full_name())),
            kind: self.kind(field.kind(), field.is_group()),
            shape: if field.is_list() { Shape::List } else { Shape::Optional },
            oneof: None,
        });
        let mut fields: Vec<_> = own.chain(extensions).collect();
        fields.sort_by_key(|field| field.number);
        let oneof_count = fields.iter().filter_map(|field| field.oneof).max().map_or(0, |n| n + 1);
        Message { fields, oneof_count, well_known, is_map_entry: message.is_map_entry() }
    }

    fn kind(&self, declared: Declared, is_group: bool) -> Kind {
        match declared {
            Declared::Double => Kind::Scalar(Scalar::Double),
            Declared::Float => Kind::Scalar(Scalar::Float),
            Declared::Int32 => Kind::Scalar(Scalar::Int32),
            Declared::Int64 => Kind::Scalar(Scalar::Int64),
            Declared::Uint32 => Kind::Scalar(Scalar::Uint32),
            Declared::Uint64 => Kind::Scalar(Scalar::Uint64),
            Declared::Sint32 => Kind::Scalar(Scalar::Sint32),
            Declared::Sint64 => Kind::Scalar(Scalar::Sint64),
            Declared::Fixed32 => Kind::Scalar(Scalar::Fixed32),
            Declared::Fixed64 => Kind::Scalar(Scalar::Fixed64),
            Declared::Sfixed32 => Kind::Scalar(Scalar::Sfixed32),
            Declared::Sfixed64 => Kind::Scalar(Scalar::Sfixed64),
            Declared::Bool => Kind::Scalar(Scalar::Bool),
            Declared::String => Kind::String,
            Declared::Bytes => Kind::Bytes,
            Declared::Enum(it) => Kind::Enum(self.enums[it.full_name()]),
            Declared::Message(it) if is_group => Kind::Group(self.messages[it.full_name()]),
            Declared::Message(it) => Kind::Message(self.messages[it.full_name()]),
        }
    }
}

/// proto2 lets `foo_bar` and `fooBar` share a JSON name. Such a message keeps its own names.
fn has_unique_json_names(message: &MessageDescriptor) -> bool {
    let mut names = HashSet::new();
    message.fields().all(|field| names.insert(field.json_name().to_owned()))
}
