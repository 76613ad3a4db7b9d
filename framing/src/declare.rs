//! Makes the `Framing` enum from the list of built-in framers.

use serde::Deserialize;

/// The type of what stands under a method's name.
pub(crate) type OptionsOrNone<T = NoOptions> = T;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct NoOptions {}

/// An entry is `"name": Variant(options: Type) => framer`, where the options may be left out.
macro_rules! declare_framers {
    ($(
        $(#[$attribute:meta])*
        $name:literal: $variant:ident $(($options:ident: $options_type:ty))? => $framer:expr,
    )*) => {
        use schemars::{Schema, SchemaGenerator};
        use serde::{Deserialize, Deserializer};

        use crate::{BuildError, Framer, declare::OptionsOrNone};

        /// A framing method, with its options.
        #[derive(Clone, Debug, Default)]
        #[non_exhaustive]
        pub enum Framing {
            $($(#[$attribute])* $variant $(($options_type))?,)*
            /// A framer that the host registers.
            Custom {
                /// The name that it is registered under.
                name: String,
                /// What stands under that name; an empty object if nothing does.
                options: serde_json::Value,
            },
        }

        impl Framing {
            /// The names of the methods.
            pub const NAMES: &[&str] = &[$($name),*];

            /// The method's name.
            pub fn name(&self) -> &str {
                match self {
                    $(Self::$variant { .. } => $name,)*
                    Self::Custom { name, .. } => name,
                }
            }

            /// Checks the options, and makes a framer that holds nothing yet.
            pub fn build(&self) -> Result<Box<dyn Framer>, BuildError> {
                Ok(match self {
                    $(Self::$variant $(($options))? => $framer,)*
                    Self::Custom { name, .. } => {
                        let names = Self::NAMES.join(", ");
                        let cause = format!("unknown framing method `{name}`; use one of {names}");
                        return Err(BuildError::new("method", cause));
                    }
                })
            }

            /// Whether a frame may span messages, so that one consumer must receive them all.
            pub fn joins_messages(&self) -> bool {
                self.build().is_ok_and(|framer| framer.hold_budget() > 0)
            }

            /// Reads what stands under the name of `method`.
            pub(crate) fn read<'de, D: Deserializer<'de>>(
                method: &str,
                input: D,
            ) -> Result<Self, D::Error> {
                Ok(match method {
                    $($name => {
                        let _read = <OptionsOrNone<$($options_type)?>>::deserialize(input)?;
                        $(let $options = _read;)?
                        Self::$variant $(($options))?
                    })*
                    _ => Self::Custom {
                        name: method.into(),
                        options: Deserialize::deserialize(input)?,
                    },
                })
            }

            /// Each method that has options, with their schema.
            pub(crate) fn option_schemas(
                generator: &mut SchemaGenerator,
            ) -> Vec<(&'static str, Schema)> {
                vec![$($(($name, generator.subschema_for::<$options_type>()),)?)*]
            }
        }
    };
}

pub(crate) use declare_framers;
