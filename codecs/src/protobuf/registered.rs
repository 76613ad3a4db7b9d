//! Protocol Buffers whose `.proto` files come from a registry.

use std::{collections::HashMap, sync::Arc};

use bytes::Bytes;
use prost::Message;
use prost_reflect::prost_types::{DescriptorProto, FileDescriptorProto};
use protox::{
    Compiler,
    file::{File, FileResolver, GoogleFileResolver},
};

use super::{
    FORMAT, ProtobufOptions, custom_options,
    descriptors::{add_well_known_types, parse},
    implied_imports,
    message::Reading,
    plan::DescriptorPlan,
    schema_support::Logs,
};
use crate::{
    decoder::{
        BuildError, DecodeError, Decoder, Events,
        writer_schema::{SchemaFormat, SchemaText, WriterSchema},
    },
    event::{Object, Value},
    protobuf_wire::Reader,
};

/// A registry gives a schema no file name. No import is likely to have this one.
const ROOT_FILE: &str = "(schema)";

#[derive(Debug)]
pub(crate) struct Registered {
    use_json_names: bool,
    is_apicurio: bool,
}

#[derive(Debug)]
struct Schema {
    plan: DescriptorPlan,
    messages: Vec<Declared>,
    is_apicurio: bool,
}

/// A message of the schema's own file, with those that are declared inside it, in their order.
#[derive(Debug)]
struct Declared {
    name: String,
    position: usize,
    nested: Vec<Declared>,
}

/// Each file's source, by the name that imports it.
struct Sources(HashMap<String, String>);

impl Registered {
    pub(crate) fn new(options: &ProtobufOptions, is_apicurio: bool) -> Result<Self, BuildError> {
        let local = [
            ("protobuf.desc_file", options.desc_file.is_some()),
            ("protobuf.proto_files", !options.proto_files.is_empty()),
            ("protobuf.import_paths", !options.import_paths.is_empty()),
            ("protobuf.message_type", !options.message_type.is_empty()),
        ];
        if let Some((key, _)) = local.into_iter().find(|(_, is_set)| *is_set) {
            let cause =
                "with `schema_registry`, each frame names its schema and message; remove this";
            return Err(BuildError::new(key, cause));
        }
        Ok(Self { use_json_names: options.use_json_names, is_apicurio })
    }
}

impl SchemaFormat for Registered {
    fn schema_type(&self) -> &'static str {
        "PROTOBUF"
    }

    fn compile(&self, schema: &SchemaText) -> Result<Arc<dyn WriterSchema>, String> {
        // Only the `Debug` form has the file, line and column.
        let describe = |error: protox::Error| format!("{error:?}");
        let files = schema.references.iter().cloned();
        let sources = Sources(files.chain([(ROOT_FILE.into(), schema.text.clone())]).collect());
        let root = sources.open_file(ROOT_FILE).map_err(describe)?;
        let root = match root.file_descriptor_proto() {
            // A schema that only passes on another file stands for that file.
            FileDescriptorProto {
                dependency, public_dependency, message_type, enum_type, ..
            } if let ([only], [_], [], []) =
                (&dependency[..], &public_dependency[..], &message_type[..], &enum_type[..]) =>
            {
                sources.open_file(only).map_err(describe)?
            }
            _ => root,
        };
        let mut compiler = Compiler::with_file_resolver(sources);
        compiler.open_file(ROOT_FILE).map_err(describe)?;
        let mut pool = compiler.descriptor_pool();
        add_well_known_types(&mut pool);

        // Registered names are not interned, so that they are freed with their schema.
        let plan = DescriptorPlan::compile(&pool, self.use_json_names, |name| name.into());
        let root = root.file_descriptor_proto();
        let messages = declared(&root.message_type, root.package(), &plan);
        Ok(Arc::new(Schema { plan, messages, is_apicurio: self.is_apicurio }))
    }

    fn without_prefix(&self, _: &[u8]) -> Option<&dyn Decoder> {
        None
    }
}

/// Message indexes count what the source declares, and so not the entry type that `map` implies.
fn declared(messages: &[DescriptorProto], scope: &str, plan: &DescriptorPlan) -> Vec<Declared> {
    let is_implied =
        |message: &DescriptorProto| message.options.as_ref().is_some_and(|it| it.map_entry());
    let declared = messages.iter().filter(|message| !is_implied(message)).map_while(|message| {
        let name = format!("{scope}.{}", message.name());
        let position = plan.position(name.trim_start_matches('.'))?;
        Some(Declared {
            name: message.name().into(),
            position,
            nested: declared(&message.nested_type, &name, plan),
        })
    });
    declared.collect()
}

impl Schema {
    /// Reads the message indexes: a count, and the path to the message. A count of zero stands for
    /// the first message.
    fn message(&self, input: &mut Reader) -> Option<usize> {
        // The numbers are in zigzag form, where an odd one is negative.
        let mut number = || {
            let zigzag = input.varint().ok().filter(|zigzag| zigzag % 2 == 0)?;
            usize::try_from(zigzag / 2).ok()
        };
        let count = number()?;
        let mut message = self.messages.get(if count == 0 { 0 } else { number()? })?;
        for _ in 1..count {
            message = message.nested.get(number()?)?;
        }
        Some(message.position)
    }

    /// Finds the message that Apicurio names, and returns the length of what names it. That is a
    /// `Ref` with the name as its first field, a header, or both.
    fn named_message(&self, data: &[u8], headers: &Object) -> Option<(usize, usize)> {
        let mut rest = data;
        let written = String::decode_length_delimited(&mut rest).ok();
        let in_header = headers.get("apicurio.protobuf.type").and_then(Value::as_bytes);
        let name = in_header.or(written.as_ref().map(String::as_bytes))?;
        let message = self.messages.iter().find(|message| message.name.as_bytes() == name)?;
        let has_ref = written.as_ref() == Some(&message.name);
        Some((message.position, if has_ref { data.len() - rest.len() } else { 0 }))
    }
}

impl WriterSchema for Schema {
    fn decode(&self, frame: &Bytes, start: usize, events: &mut Events) -> Result<(), DecodeError> {
        let (found, cause) = if self.is_apicurio {
            let found = self.named_message(&frame[start..], &events.metadata().headers);
            (found, "no `Ref` or header names a message of the schema")
        } else {
            let mut input = Reader::new(&frame[start..]);
            let found = self.message(&mut input).map(|message| (message, input.offset()));
            (found, "the message indexes name no message of the schema")
        };
        let (message, length) = found.ok_or_else(|| DecodeError::syntax(FORMAT, start, cause))?;
        let start = start + length;
        let (value, lossy) = Reading::whole(&self.plan, message, &frame.slice(start..), events, 0)
            .map_err(|error| error.after_prefix(start))?;
        Logs::of(frame).push(value, lossy, events)
    }

    fn footprint(&self) -> usize {
        self.plan.footprint()
    }
}

impl FileResolver for Sources {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        let source = self.0.get(name).cloned().or_else(|| implied_imports::source(name));
        let Some(source) = source else {
            return GoogleFileResolver::new().open_file(name);
        };
        let mut file = parse(name, source.trim_start_matches('\u{feff}'))?.into();
        custom_options::remove(&mut file);
        Ok(file.into())
    }
}
