//! Protocol Buffers' wire format, for the formats that are built on it.

mod frame;
mod reader;
#[cfg(feature = "otlp")]
mod writer;

pub(crate) use frame::{FrameReader, zigzag};
pub(crate) use reader::{Reader, Wire};
#[cfg(feature = "otlp")]
pub(crate) use writer::Writer;
