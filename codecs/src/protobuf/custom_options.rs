//! Takes custom options out of a registered file. They say nothing about the wire format, and
//! prost-reflect follows their nesting with no limit, so one schema could overflow the stack.

use prost_reflect::prost_types::{
    DescriptorProto, EnumDescriptorProto, FieldDescriptorProto, FileDescriptorProto,
    UninterpretedOption,
};

pub(super) fn remove(file: &mut FileDescriptorProto) {
    file.options = None;
    file.service.clear();
    file.message_type.iter_mut().for_each(from_message);
    file.enum_type.iter_mut().for_each(from_enum);
    file.extension.iter_mut().for_each(from_field);
}

fn from_message(message: &mut DescriptorProto) {
    message.options.iter_mut().for_each(|it| it.uninterpreted_option.retain(is_built_in));
    message.oneof_decl.iter_mut().for_each(|oneof| oneof.options = None);
    message.extension_range.iter_mut().for_each(|range| range.options = None);
    message.field.iter_mut().chain(&mut message.extension).for_each(from_field);
    message.nested_type.iter_mut().for_each(from_message);
    message.enum_type.iter_mut().for_each(from_enum);
}

fn from_enum(definition: &mut EnumDescriptorProto) {
    definition.options.iter_mut().for_each(|it| it.uninterpreted_option.retain(is_built_in));
    definition.value.iter_mut().for_each(|value| value.options = None);
}

fn from_field(field: &mut FieldDescriptorProto) {
    field.options.iter_mut().for_each(|it| it.uninterpreted_option.retain(is_built_in));
}

/// Those that matter, such as `map_entry` and `allow_alias`, have a plain name and a plain value.
fn is_built_in(option: &UninterpretedOption) -> bool {
    matches!(&option.name[..], [name] if !name.is_extension) && option.aggregate_value.is_none()
}
