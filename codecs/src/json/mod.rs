//! JSON: the `json` codec and encoding, and values as JSON.
//!
//! # Repairs
//!
//! With `lossy`, the codec also reads these departures from JSON. A number beyond the range of a
//! 64-bit float is always undecodable.
//!
//! | What a logger wrote | Becomes | With `raw_base64` |
//! | --- | --- | --- |
//! | `NaN`, `Infinity`, `-Infinity`, `inf`, in any letter case | `"NaN"`, `"Infinity"`, `"-Infinity"` | yes |
//! | Half a surrogate pair, or bytes that are not UTF-8 | U+FFFD | yes |
//! | A raw control character or line break in a string | That character | yes |
//! | NULs at the end of the frame | Nothing | yes |
//! | Several values in a row | The events of each. A value other than an object or array must be on its own line. | no |
//!
//! # Output
//!
//! A name that repeats in the headers keeps every value: the last has the name, and the earlier
//! ones are `NAME#1`, `NAME#2` and so on. The exact bytes of a routing key or exchange that is not
//! UTF-8 are in `routing_base64` or `exchange_base64`. If the producer uses such a name, or
//! `decode_error` or `refuse_error`, ours gets an underscore in front.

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
