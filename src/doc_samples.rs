//! The manual's pages as doctests, so that their Rust samples compile and run.

#[doc = include_str!("../docs/architecture.md")]
struct Architecture;

#[doc = include_str!("../docs/coming-from-vector.md")]
struct ComingFromVector;

#[doc = include_str!("../docs/configuration.md")]
struct Configuration;

#[doc = include_str!("../docs/delivery.md")]
struct Delivery;

#[doc = include_str!("../docs/embedding.md")]
struct Embedding;

#[doc = include_str!("../docs/formats.md")]
struct Formats;

#[doc = include_str!("../docs/guide.md")]
struct Guide;

#[doc = include_str!("../docs/otlp.md")]
struct Otlp;

#[doc = include_str!("../docs/routing.md")]
struct Routing;

#[doc = include_str!("../README.md")]
struct Readme;
