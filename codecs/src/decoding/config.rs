//! The `decoding` section: `codec` names a codec, and its options stand under that name.

use std::{borrow::Cow, fmt, path::Path, sync::Arc};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{
    Deserialize, Deserializer,
    de::{self, DeserializeSeed, MapAccess, Visitor},
};

#[cfg(feature = "avro")]
use super::avro::{AvroDecoder, AvroOptions};
#[cfg(feature = "protobuf")]
use super::protobuf::{ProtobufDecoder, ProtobufOptions};
#[cfg(feature = "vrl")]
use super::vrl::{VrlDecoder, VrlOptions};
use super::{
    BuildError, BytesDecoder, Decoder, JsonDecoder, TextOptions,
    gelf::{GelfDecoder, GelfOptions},
    influxdb::InfluxdbDecoder,
    native::{NativeDecoder, NativeJsonDecoder},
    syslog::{SyslogDecoder, SyslogOptions},
};
#[cfg(feature = "otlp")]
use {super::otlp::OtlpDecoder, crate::event::Signal};

/// As in Vector, this option of `otlp` stands directly under `decoding`.
const SIGNAL_TYPES: &str = "signal_types";

/// What a mistyped key may have been meant as.
const KEYS: &[&str] = &[
    "codec",
    "avro",
    "gelf",
    "influxdb",
    "json",
    "native_json",
    "protobuf",
    SIGNAL_TYPES,
    "syslog",
    "vrl",
];

/// The codecs that are each behind the cargo feature of their name.
const OPTIONAL: [&str; 4] = ["avro", "otlp", "protobuf", "vrl"];

/// A codec, with its options.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub enum Decoding {
    /// The frame is the log's `message`.
    #[default]
    Bytes,
    /// JSON objects, or arrays of them.
    Json(TextOptions),
    /// Syslog lines, in RFC 5424 or 3164.
    Syslog(SyslogOptions),
    /// Graylog's format.
    Gelf(GelfOptions),
    /// InfluxDB's line protocol.
    Influxdb(TextOptions),
    /// Vector's binary events.
    Native,
    /// Vector's events in JSON.
    NativeJson(TextOptions),
    /// Avro datums and container files.
    #[cfg(feature = "avro")]
    Avro(AvroOptions),
    /// Protocol Buffers messages.
    #[cfg(feature = "protobuf")]
    Protobuf(ProtobufOptions),
    /// OpenTelemetry's export requests.
    #[cfg(feature = "otlp")]
    Otlp {
        /// The signals to accept, the likeliest first. Empty means all three.
        signal_types: Vec<Signal>,
    },
    /// A VRL program.
    #[cfg(feature = "vrl")]
    Vrl(VrlOptions),
    /// A codec that the host registers.
    Custom {
        /// The name that it is registered under.
        name: String,
        /// What stands under that name; an empty object if nothing does.
        options: serde_json::Value,
    },
}

impl Decoding {
    /// The names of the codecs in this build.
    pub const NAMES: &[&str] = &[
        "bytes",
        "json",
        "syslog",
        "gelf",
        "influxdb",
        "native",
        "native_json",
        #[cfg(feature = "avro")]
        "avro",
        #[cfg(feature = "protobuf")]
        "protobuf",
        #[cfg(feature = "otlp")]
        "otlp",
        #[cfg(feature = "vrl")]
        "vrl",
    ];

    /// Compiles the codec's schema or program. Relative paths start at `folder`.
    #[cfg_attr(
        not(any(feature = "avro", feature = "protobuf", feature = "vrl")),
        expect(unused_variables)
    )]
    pub fn build(&self, folder: &Path) -> Result<Arc<dyn Decoder>, BuildError> {
        Ok(match self {
            Self::Bytes => Arc::new(BytesDecoder),
            Self::Json(options) => Arc::new(JsonDecoder::new(options.clone())),
            Self::Syslog(options) => Arc::new(SyslogDecoder::new(options)?),
            Self::Gelf(options) => Arc::new(GelfDecoder::new(options)),
            Self::Influxdb(options) => Arc::new(InfluxdbDecoder::new(options.clone())),
            Self::Native => Arc::new(NativeDecoder),
            Self::NativeJson(options) => Arc::new(NativeJsonDecoder::new(options.clone())),
            #[cfg(feature = "avro")]
            Self::Avro(options) => Arc::new(AvroDecoder::new(options, folder)?),
            #[cfg(feature = "protobuf")]
            Self::Protobuf(options) => Arc::new(ProtobufDecoder::new(options, folder)?),
            #[cfg(feature = "otlp")]
            Self::Otlp { signal_types } => Arc::new(OtlpDecoder::new(signal_types.clone())),
            #[cfg(feature = "vrl")]
            Self::Vrl(options) => Arc::new(VrlDecoder::new(options, folder)?),
            Self::Custom { name, .. } => {
                return Err(BuildError::new("codec", format!("unknown codec `{name}`")));
            }
        })
    }

    /// Reads what stands under `key`, which is a codec's name or `signal_types`.
    fn read<'de, D: Deserializer<'de>>(key: &str, options: D) -> Result<Self, D::Error> {
        Ok(match key {
            "bytes" => NoOptions::deserialize(options).map(|_| Self::Bytes)?,
            "json" => Self::Json(Deserialize::deserialize(options)?),
            "syslog" => Self::Syslog(Deserialize::deserialize(options)?),
            "gelf" => Self::Gelf(Deserialize::deserialize(options)?),
            "influxdb" => Self::Influxdb(Deserialize::deserialize(options)?),
            "native" => NoOptions::deserialize(options).map(|_| Self::Native)?,
            "native_json" => Self::NativeJson(Deserialize::deserialize(options)?),
            #[cfg(feature = "avro")]
            "avro" => Self::Avro(Deserialize::deserialize(options)?),
            #[cfg(feature = "protobuf")]
            "protobuf" => Self::Protobuf(Deserialize::deserialize(options)?),
            #[cfg(feature = "otlp")]
            "otlp" => {
                NoOptions::deserialize(options).map(|_| Self::Otlp { signal_types: Vec::new() })?
            }
            #[cfg(feature = "otlp")]
            SIGNAL_TYPES => Self::Otlp { signal_types: Deserialize::deserialize(options)? },
            #[cfg(feature = "vrl")]
            "vrl" => Self::Vrl(Deserialize::deserialize(options)?),
            _ if OPTIONAL.contains(&key) => {
                return Err(de::Error::custom(format_args!(
                    "this build has no `{key}` codec; turn on that cargo feature"
                )));
            }
            _ => Self::Custom { name: key.into(), options: Deserialize::deserialize(options)? },
        })
    }
}

impl JsonSchema for Decoding {
    fn schema_name() -> Cow<'static, str> {
        "Decoding".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let codec = json_schema!({"description": "The format of a frame.", "enum": Self::NAMES, "default": "bytes"});
        let properties = [
            ("codec", codec),
            ("json", generator.subschema_for::<TextOptions>()),
            ("syslog", generator.subschema_for::<SyslogOptions>()),
            ("gelf", generator.subschema_for::<GelfOptions>()),
            ("influxdb", generator.subschema_for::<TextOptions>()),
            ("native_json", generator.subschema_for::<TextOptions>()),
            #[cfg(feature = "avro")]
            ("avro", generator.subschema_for::<AvroOptions>()),
            #[cfg(feature = "protobuf")]
            ("protobuf", generator.subschema_for::<ProtobufOptions>()),
            #[cfg(feature = "otlp")]
            (
                SIGNAL_TYPES,
                json_schema!({
                    "description": "For `otlp`, the signals to accept, the likeliest first. Default: all three.",
                    "type": "array",
                    "items": generator.subschema_for::<Signal>(),
                }),
            ),
            #[cfg(feature = "vrl")]
            ("vrl", generator.subschema_for::<VrlOptions>()),
        ];
        let properties =
            serde_json::Map::from_iter(properties.map(|(key, schema)| (key.into(), schema.into())));
        json_schema!({"type": "object", "properties": properties, "additionalProperties": false})
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NoOptions {}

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
        let mut sections = Vec::new();
        while let Some(key) = map.next_key::<String>()? {
            if key == "codec" {
                codec = map.next_value()?;
            } else {
                sections.push((map.next_value_seed(OptionsOf(&key))?, key));
            }
        }
        if let Some(name) = Decoding::NAMES.iter().find(|name| name.eq_ignore_ascii_case(&codec)) {
            codec = name.to_string();
        }
        let owner = |key: &str| if key == SIGNAL_TYPES { "otlp" } else { key }.to_owned();
        match sections.iter().find(|(_, key)| owner(key) != codec) {
            Some((Decoding::Custom { .. }, key)) => Err(de::Error::unknown_field(key, KEYS)),
            Some((_, key)) => Err(de::Error::custom(format_args!(
                "`{key}` does not apply to the codec `{codec}`; remove it, or set `codec: {}`",
                owner(key)
            ))),
            None => match sections.into_iter().max_by_key(|(_, key)| key == SIGNAL_TYPES) {
                Some((decoding, _)) => Ok(decoding),
                None => Decoding::read(&codec, serde_json::json!({})).map_err(de::Error::custom),
            },
        }
    }
}

struct OptionsOf<'a>(&'a str);

impl<'de> DeserializeSeed<'de> for OptionsOf<'_> {
    type Value = Decoding;

    fn deserialize<D: Deserializer<'de>>(self, options: D) -> Result<Decoding, D::Error> {
        Decoding::read(self.0, options)
    }
}
