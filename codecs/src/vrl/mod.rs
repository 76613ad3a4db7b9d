//! Programs in the Vector Remap Language: the `vrl` codec, and the transforms.
//!
//! A program runs on input that a producer chose, so its time and memory are bounded in layers:
//! `costs` refuses a call beforehand, `memory_check` measures loops and products, and `program` has
//! the clock.

mod budget;
mod codec;
mod compile;
mod convert;
mod costs;
mod failure;
mod groks;
mod guard;
mod instrument;
mod memory_check;
mod metadata;
mod program;
mod tags;
mod transforms;
mod workers;

pub use codec::{VrlDecoder, VrlOptions};
pub use program::is_program_running;
pub use transforms::{Condition, Filter, FilterOptions, Remap, RemapOptions};

const BYTE_ORDER_MARK: &str = "\u{feff}";
