//! JSON: the `json` codec and encoding, and values as JSON.

mod decode;
mod encode;
mod lookup;
mod repair;
mod serde_forms;
#[cfg(feature = "vrl")]
mod splice;
mod validator;
mod value;
mod write;

pub use decode::JsonDecoder;
pub(crate) use decode::{for_each_member, for_each_object, has_wide_integer, is_wide_integer};
pub(crate) use encode::EventWriter;
pub(crate) use repair::with_repairs;
#[cfg(feature = "vrl")]
pub(crate) use splice::{Change, Scanned};
pub(crate) use write::*;
