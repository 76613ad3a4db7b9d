//! Cuts message bodies into frames. No I/O, no runtime, no AMQP.
//!
//! ```
//! use amqp_source_framing::{Frames, Framing};
//!
//! let mut framer = Framing::NewlineDelimited(Default::default()).build()?;
//! let mut frames = Frames::default();
//! framer.split("one\r\n\r\ntwo".into(), &mut frames);
//! assert!(frames.drain().map(|frame| frame.bytes).eq(["one", "two"]));
//! # Ok::<(), amqp_source_framing::BuildError>(())
//! ```

mod adapter;
mod built_in;
mod character_delimited;
mod charset;
mod chunked_gelf;
mod declare;
mod error;
mod framer;
mod inflate;
mod labels;
mod length_delimited;
mod limit;
mod newline_delimited;
mod octet_counting;
mod section;
mod text;
mod varint_length_delimited;
mod whole_body;

pub use adapter::DecoderFramer;
pub use built_in::Framing;
pub use character_delimited::CharacterDelimitedOptions;
pub use charset::{Charset, CharsetError};
pub use chunked_gelf::{ChunkedGelfOptions, Decompression};
pub use error::{BuildError, FrameError};
pub use framer::{Frame, Framer, Frames, Hold, MAX_FRAMES};
pub use inflate::{DEFAULT_MAX_INFLATED_BYTES, InflateError, inflate_gelf};
pub use labels::{Labels, inflate, media_type};
pub use length_delimited::LengthDelimitedOptions;
pub use limit::{DEFAULT_MAX_FRAME_BYTES, OversizedAction};
pub use newline_delimited::NewlineDelimitedOptions;
pub use octet_counting::OctetCountingOptions;
pub use varint_length_delimited::VarintLengthDelimitedOptions;
