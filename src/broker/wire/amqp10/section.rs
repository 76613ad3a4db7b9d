//! The sections of a message.

use super::item::{Item, Items};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Section {
    Header,
    DeliveryAnnotations,
    MessageAnnotations,
    Properties,
    ApplicationProperties,
    /// Data, a sequence or a value.
    Body,
    Footer,
}

/// In the order of their codes.
const SECTIONS: [(&str, Section); 9] = [
    ("amqp:header:list", Section::Header),
    ("amqp:delivery-annotations:map", Section::DeliveryAnnotations),
    ("amqp:message-annotations:map", Section::MessageAnnotations),
    ("amqp:properties:list", Section::Properties),
    ("amqp:application-properties:map", Section::ApplicationProperties),
    ("amqp:data:binary", Section::Body),
    ("amqp:amqp-sequence:list", Section::Body),
    ("amqp:amqp-value:*", Section::Body),
    ("amqp:footer:map", Section::Footer),
];
const FIRST_SECTION_CODE: u64 = 0x70;

impl Section {
    #[inline]
    pub(crate) fn next<'a>(sections: &mut Items<'a>) -> Option<(Self, Item<'a>)> {
        let (descriptor, item) = sections.next_described()?;
        let (_, section) = match descriptor.unsigned() {
            Some(code) => {
                SECTIONS.get(usize::try_from(code.checked_sub(FIRST_SECTION_CODE)?).ok()?)
            }
            None => SECTIONS.iter().find(|(name, _)| descriptor.text() == Some(name.as_bytes())),
        }?;
        Some((*section, item))
    }
}
