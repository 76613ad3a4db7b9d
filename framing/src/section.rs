//! The `framing` section: `method` names a framer, and its options stand under that name.

use std::{borrow::Cow, fmt, sync::LazyLock};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{
    Deserialize, Deserializer,
    de::{self, DeserializeSeed, MapAccess, Visitor},
};

use crate::{Framing, VarintLengthDelimitedOptions};

const VARINT: &str = "varint_length_delimited";

/// The one option that stands directly under `framing`, as it does in Vector.
const VARINT_LIMIT: &str = "max_frame_length";

/// What a mistyped key may have been meant as.
static KEYS: LazyLock<Vec<&str>> = LazyLock::new(|| {
    let methods = Framing::NAMES.iter().copied().filter(|name| !["bytes", VARINT].contains(name));
    ["method"].into_iter().chain(methods).chain([VARINT_LIMIT]).collect()
});

impl JsonSchema for Framing {
    fn schema_name() -> Cow<'static, str> {
        "Framing".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let method = json_schema!({
            "description": "How a body is cut into frames.",
            "enum": Self::NAMES,
            "default": "bytes",
        });
        let varint_limit = json_schema!({
            "description": "For `varint_length_delimited`, the longest frame in bytes. The default is 64 MiB.",
            "type": "integer",
            "minimum": 1,
        });
        let schemas = [("method", method)]
            .into_iter()
            .chain(Self::option_schemas(generator))
            .chain([(VARINT_LIMIT, varint_limit)]);
        let properties: serde_json::Map<_, _> =
            schemas.map(|(key, schema)| (key.into(), serde_json::json!(schema))).collect();
        json_schema!({"type": "object", "properties": properties, "additionalProperties": false})
    }
}

impl<'de> Deserialize<'de> for Framing {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(SectionVisitor)
    }
}

/// Reads options where they stand. A tagged enum would buffer them, and lose their positions.
struct SectionVisitor;

impl<'de> Visitor<'de> for SectionVisitor {
    type Value = Framing;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map such as `{method: newline_delimited}`")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Framing, A::Error> {
        let mut method = String::from("bytes");
        let mut sections = Vec::new();
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                "method" => method = map.next_value()?,
                VARINT_LIMIT => {
                    let options =
                        VarintLengthDelimitedOptions { max_frame_length: map.next_value()? };
                    sections.push((Framing::VarintLengthDelimited(options), key));
                }
                _ => sections.push((map.next_value_seed(OptionsOf(&key))?, key)),
            }
        }
        if let Some(name) = Framing::NAMES.iter().find(|name| name.eq_ignore_ascii_case(&method)) {
            method = name.to_string();
        }
        choose(&method, sections)
    }
}

/// Picks the options of `method` from those that were read, each with the key that it stood under.
fn choose<E: de::Error>(method: &str, mut sections: Vec<(Framing, String)>) -> Result<Framing, E> {
    let applies = |key: &str| key == method || (key == VARINT_LIMIT && method == VARINT);
    match sections.iter().find(|(_, key)| !applies(key)) {
        Some((Framing::Custom { .. }, key)) => Err(E::unknown_field(key, &KEYS)),
        Some((_, key)) if key == VARINT_LIMIT => Err(E::custom(format_args!(
            "`{key}` stands here only for `{VARINT}`; put the options of `{method}` under its name"
        ))),
        Some((_, key)) => Err(E::custom(format_args!(
            "the options under `{key}` do not apply to the method `{method}`; remove them, or set `method: {key}`"
        ))),
        None if sections.len() > 1 => {
            Err(E::custom(format_args!("the options of `{method}` are given twice; remove one")))
        }
        None => match sections.pop() {
            Some((framing, _)) => Ok(framing),
            None => Framing::read(method, serde_json::json!({}))
                .map_err(|error| E::custom(format_args!("{error}; add it under `{method}`"))),
        },
    }
}

struct OptionsOf<'a>(&'a str);

impl<'de> DeserializeSeed<'de> for OptionsOf<'_> {
    type Value = Framing;

    fn deserialize<D: Deserializer<'de>>(self, options: D) -> Result<Framing, D::Error> {
        Framing::read(self.0, options)
    }
}
