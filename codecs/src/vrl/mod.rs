//! Programs in the Vector Remap Language: the `vrl` codec, and the transforms.
//!
//! A program runs on input that a producer chose, so its time and memory are bounded in layers:
//! `limits` and `costs` refuse a call beforehand, `probes` measure loops, and `program` has the clock.

mod budget;
mod codec;
mod compile;
mod convert;
mod costs;
mod failure;
mod groks;
mod guard;
mod instrument;
mod limits;
mod metadata;
mod probes;
mod program;
mod transforms;

pub use codec::{VrlDecoder, VrlOptions};
pub use program::is_program_running;
pub use transforms::{Condition, Filter, FilterOptions, Remap, RemapOptions};

const BYTE_ORDER_MARK: &str = "\u{feff}";
