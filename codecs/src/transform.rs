//! The [`Transform`] trait: events to other events.

pub use crate::decoder::transform::Transform;
#[cfg(feature = "vrl")]
pub use crate::vrl::{Condition, Filter, FilterOptions, Remap, RemapOptions};
