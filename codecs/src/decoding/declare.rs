//! Makes the `Decoding` enum from the list of built-in codecs.

use serde::Deserialize;

/// The type of what stands under a codec's name.
pub(super) type OptionsOrNone<T = NoOptions> = T;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct NoOptions {}

/// An entry is `"name" if "cargo feature": Variant => decoder`, where the feature is optional.
///
/// `Variant(options: Type)` reads the options under the codec's name. `Variant { key: Type }`
/// reads one option directly under `decoding`, where Vector has it.
macro_rules! declare_codecs {
    (|$folder:ident| $(
        $(#[$attribute:meta])*
        $name:literal $(if $feature:literal)?: $variant:ident
        $(($options:ident: $options_type:ty))?
        $({ #[doc = $inline_doc:literal] $inline:ident: $inline_type:ty })?
        => $decoder:expr,
    )*) => {
        use std::{path::Path, sync::Arc};

        use schemars::{Schema, SchemaGenerator};
        use serde::{Deserialize, Deserializer, de::Error as _};

        use super::declare::OptionsOrNone;
        use crate::{
            decoder::{BuildError, Decoder},
            decoding::schema_registry::SchemaRegistryOptions,
        };

        /// A codec, with its options.
        #[derive(Clone, Debug, Default)]
        #[non_exhaustive]
        pub enum Decoding {
            $(
                $(#[$attribute])*
                $(#[cfg(feature = $feature)])?
                $variant $(($options_type))? $({ #[doc = $inline_doc] $inline: $inline_type })?,
            )*
            /// `avro`, `protobuf` or `json`, with the schemas in a registry.
            WithRegistry {
                /// The codec, with its own options.
                codec: Box<Decoding>,
                /// What stands under `schema_registry`.
                registry: Box<SchemaRegistryOptions>,
            },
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
            pub const NAMES: &[&str] = &[$($(#[cfg(feature = $feature)])? $name),*];

            /// The options that stand directly under `decoding`, each with its codec.
            pub(super) const INLINE_OPTIONS: &[(&str, &str)] =
                &[$($((stringify!($inline), $name),)?)*];

            /// The codec's name.
            pub fn name(&self) -> &str {
                match self {
                    $($(#[cfg(feature = $feature)])? Self::$variant { .. } => $name,)*
                    Self::WithRegistry { codec, .. } => codec.name(),
                    Self::Custom { name, .. } => name,
                }
            }

            /// Compiles the codec's schema or program. Relative paths start at `folder`.
            pub fn build(&self, $folder: &Path) -> Result<Arc<dyn Decoder>, BuildError> {
                match self {
                    $(
                        $(#[cfg(feature = $feature)])?
                        Self::$variant $(($options))? $({ $inline })? => Ok(Arc::new($decoder)),
                    )*
                    Self::WithRegistry { .. } => Err(BuildError::new(
                        "schema_registry",
                        "only a source can ask a registry; use one, or `RegistryCodec`",
                    )),
                    Self::Custom { name, .. } => {
                        Err(BuildError::new("codec", format!("unknown codec `{name}`")))
                    }
                }
            }

            /// Reads what stands under `key`, which is a codec's name or an inline option.
            pub(super) fn read<'de, D: Deserializer<'de>>(
                key: &str,
                input: D,
            ) -> Result<Self, D::Error> {
                $(
                    $(#[cfg(feature = $feature)])?
                    {
                        $(if key == stringify!($inline) {
                            return Ok(Self::$variant { $inline: Deserialize::deserialize(input)? });
                        })?
                        if key == $name {
                            let _read = <OptionsOrNone<$($options_type)?>>::deserialize(input)?;
                            $(let $options = _read;)?
                            $(let $inline = <$inline_type>::default();)?
                            return Ok(Self::$variant $(($options))? $({ $inline })?);
                        }
                    }
                )*
                if [$($name),*].contains(&key) {
                    return Err(D::Error::custom(format_args!(
                        "this build has no `{key}` codec; turn on that cargo feature"
                    )));
                }
                Ok(Self::Custom { name: key.into(), options: Deserialize::deserialize(input)? })
            }

            /// Each key that holds options, with its schema.
            pub(super) fn option_schemas(
                generator: &mut SchemaGenerator,
            ) -> Vec<(&'static str, Schema)> {
                let mut schemas = Vec::new();
                $(
                    $(#[cfg(feature = $feature)])?
                    {
                        $(schemas.push(($name, generator.subschema_for::<$options_type>()));)?
                        $(
                            let mut schema = schemars::json_schema!({"description": $inline_doc.trim()});
                            let mut of_type = generator.subschema_for::<$inline_type>();
                            schema.ensure_object().append(of_type.ensure_object());
                            schemas.push((stringify!($inline), schema));
                        )?
                    }
                )*
                schemas
            }
        }
    };
}

pub(super) use declare_codecs;
