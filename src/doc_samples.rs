//! The README as a doctest, so that its Rust sample compiles.

#[doc = include_str!("../README.md")]
struct Readme;
