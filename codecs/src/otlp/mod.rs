//! OpenTelemetry's export requests, in both directions.

pub mod decode;
pub mod encode;

mod layers;
