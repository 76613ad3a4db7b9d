//! Fields that are plain references into their frame.
//!
//! A [`Text`] counts its references, which is most of the cost of a short field. Most logs are only
//! written out, so they stay in this form until something asks for an [`Object`].

use std::sync::OnceLock;

use super::{Object, Text, Timestamp, Value};

pub(crate) type Members<'a> = Vec<(&'a str, Borrowed<'a>)>;

pub(crate) enum Borrowed<'a> {
    Text(&'a str),
    Int(i64),
    Timestamp(Timestamp),
    /// Its names must differ.
    Object(Members<'a>),
    Owned(Value),
}

self_cell::self_cell! {
    struct FrameAndMembers {
        owner: Text,
        #[covariant]
        dependent: Members,
    }
}

pub(crate) struct BorrowedLog {
    cell: FrameAndMembers,
    object: OnceLock<Object>,
}

impl BorrowedLog {
    /// The names that `read` gives must differ.
    #[inline]
    pub(crate) fn read<E>(
        frame: Text,
        read: impl for<'a> FnOnce(&'a Text) -> Result<Members<'a>, E>,
    ) -> Result<Self, E> {
        Ok(Self { cell: FrameAndMembers::try_new(frame, read)?, object: OnceLock::new() })
    }

    #[inline]
    pub(crate) fn members(&self) -> &Members<'_> {
        self.cell.borrow_dependent()
    }

    pub(super) fn object(&self) -> &Object {
        self.object.get_or_init(|| self.to_object())
    }

    pub(super) fn to_object(&self) -> Object {
        object(self.members(), self.cell.borrow_owner())
    }

    #[inline]
    pub(super) fn footprint(&self) -> usize {
        size_of::<Self>() + self.cell.borrow_owner().len() + footprint(self.members())
    }
}

impl Borrowed<'_> {
    pub(crate) fn owned(value: impl Into<Value>) -> Self {
        Self::Owned(value.into())
    }

    pub(crate) fn to_value(&self, frame: &Text) -> Value {
        match self {
            Self::Text(text) => share(text, frame).into(),
            Self::Int(number) => Value::Int(*number),
            Self::Timestamp(instant) => Value::Timestamp(*instant),
            Self::Object(members) => object(members, frame).into(),
            Self::Owned(value) => Value::clone(value),
        }
    }
}

fn object(members: &Members, frame: &Text) -> Object {
    let entries = members.iter().map(|(name, value)| (share(name, frame), value.to_value(frame)));
    Object::from_unique(entries.collect())
}

fn share(text: &str, frame: &Text) -> Text {
    let is_in_frame = frame.as_bytes().as_ptr_range().contains(&text.as_ptr());
    if is_in_frame { frame.slice_ref(text) } else { text.into() }
}

fn footprint(members: &Members) -> usize {
    let inner = members.iter().map(|(_, value)| match value {
        Borrowed::Object(members) => footprint(members),
        Borrowed::Owned(value) => value.footprint(),
        _ => 0,
    });
    members.capacity() * size_of::<(&str, Borrowed)>() + inner.sum::<usize>()
}
