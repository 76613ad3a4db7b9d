//! The `decoding` section: `codec` names a codec, and its options stand under that name.

use std::{borrow::Cow, fmt, sync::LazyLock};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{
    Deserialize, Deserializer,
    de::{self, DeserializeSeed, MapAccess, Visitor},
};
use serde_json::{Map, Value};

use super::Decoding;
use crate::decoding::schema_registry::SchemaRegistryOptions;

const SCHEMA_REGISTRY: &str = "schema_registry";

impl JsonSchema for Decoding {
    fn schema_name() -> Cow<'static, str> {
        "Decoding".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let codec = json_schema!({"description": "The format of a frame.", "enum": Self::NAMES, "default": "bytes"});
        let registry = (SCHEMA_REGISTRY, generator.subschema_for::<SchemaRegistryOptions>());
        let schemas =
            [("codec", codec)].into_iter().chain(Self::option_schemas(generator)).chain([registry]);
        let properties: Map<String, Value> =
            schemas.map(|(key, schema)| (key.into(), schema.into())).collect();
        json_schema!({"type": "object", "properties": properties, "additionalProperties": false})
    }
}

/// What a mistyped key may have been meant as.
fn known_keys() -> &'static [&'static str] {
    static KEYS: LazyLock<Vec<&str>> = LazyLock::new(|| {
        let schemas = Decoding::option_schemas(&mut SchemaGenerator::default());
        let mut keys: Vec<_> =
            schemas.into_iter().map(|(key, _)| key).chain([SCHEMA_REGISTRY]).collect();
        keys.sort_unstable();
        keys.insert(0, "codec");
        keys
    });
    &KEYS
}

fn codec_of_inline_option(key: &str) -> Option<&'static str> {
    Decoding::INLINE_OPTIONS.iter().find(|(option, _)| *option == key).map(|(_, codec)| *codec)
}

impl<'de> Deserialize<'de> for Decoding {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(SectionVisitor)
    }
}

/// Reads options where they stand. A tagged enum would buffer them, and lose their positions.
struct SectionVisitor;

impl<'de> Visitor<'de> for SectionVisitor {
    type Value = Decoding;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map such as `{codec: json}`")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Decoding, A::Error> {
        let mut codec = String::from("bytes");
        let (mut sections, mut registry) = (Vec::new(), None);
        while let Some(key) = map.next_key::<String>()? {
            if key == "codec" {
                codec = map.next_value()?;
            } else if key == SCHEMA_REGISTRY {
                registry = Some(map.next_value()?);
            } else {
                sections.push((map.next_value_seed(OptionsOf(&key))?, key));
            }
        }
        if let Some(name) = Decoding::NAMES.iter().find(|name| name.eq_ignore_ascii_case(&codec)) {
            codec = name.to_string();
        }
        let owner = |key: &str| codec_of_inline_option(key).unwrap_or(key).to_owned();
        let decoding = match sections.iter().find(|(_, key)| owner(key) != codec) {
            Some((Decoding::Custom { .. }, key)) => {
                Err(de::Error::unknown_field(key, known_keys()))
            }
            Some((_, key)) => Err(de::Error::custom(format_args!(
                "`{key}` does not apply to the codec `{codec}`; remove it, or set `codec: {}`",
                owner(key)
            ))),
            None => match sections.into_iter().max_by_key(|(_, key)| *key != codec) {
                Some((decoding, _)) => Ok(decoding),
                None => Decoding::read(&codec, serde_json::json!({})).map_err(de::Error::custom),
            },
        }?;
        Ok(match registry {
            Some(registry) => Decoding::WithRegistry { codec: decoding.into(), registry },
            None => decoding,
        })
    }
}

struct OptionsOf<'a>(&'a str);

impl<'de> DeserializeSeed<'de> for OptionsOf<'_> {
    type Value = Decoding;

    fn deserialize<D: Deserializer<'de>>(self, options: D) -> Result<Decoding, D::Error> {
        Decoding::read(self.0, options)
    }
}
