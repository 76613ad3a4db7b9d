//! Plain text: the `bytes` codec, and the `text` encoding.

mod decode;
mod encode;

pub use decode::BytesDecoder;
pub(crate) use encode::message;
