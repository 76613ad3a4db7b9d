//! The configuration, as types. The doc comments on their fields are the user's reference.

mod address;
mod asyncapi;
pub(crate) mod document;
mod error;
mod filter;
mod format;
mod pipeline;
mod protocol;
mod route;
mod schema;
pub(crate) mod sink;
mod source;
mod stream;
mod subscription;
#[cfg(feature = "vrl")]
pub(crate) mod test;
mod topology;
mod transform;
mod url;
pub(crate) mod vector;

pub use address::{Address, AddressError};
pub use amqp_source_codecs::{
    client_options::{Secret, TlsConfig},
    decoding::Decoding,
    decoding::schema_registry::SchemaRegistryOptions,
};
pub use amqp_source_framing::Framing;
pub use asyncapi::AsyncApiConfig;
pub(crate) use asyncapi::Channel;
pub use bytesize::ByteSize;
pub use error::ConfigError;
pub use filter::{Filter, FilterType};
pub use format::FormatConfig;
pub use pipeline::{Acknowledgements, StatusConfig};
pub(crate) use pipeline::{PipelineConfig, SinkHeader};
pub use protocol::Protocol;
pub use route::RouteConfig;
pub use schema::json_schema;
use serde::{Deserialize, Deserializer};
pub use source::{OnRefused, OnUndecodable, SourceConfig, SourceType};
pub use stream::{StreamConfig, StreamOffset, StreamRange};
pub use subscription::SubscriptionConfig;
pub use topology::{
    Arguments, Binding, Declare, ExchangeConfig, ExchangeType, HeaderMatch, QueueConfig,
};
pub(crate) use transform::TransformHeader;
pub use url::{AuthMechanism, BrokerUrl, BrokerUrls, UrlError};

/// The longest name, key or tag that AMQP 0-9-1 can carry, in bytes.
pub(crate) const MAX_NAME_BYTES: usize = 255;

/// Checks that `name`, the value of `key`, fits in AMQP's short string.
pub(crate) fn check_name(key: &str, name: &str) -> Result<(), ConfigError> {
    match name.len() {
        ..=MAX_NAME_BYTES => Ok(()),
        length => Err(ConfigError::new(
            key,
            format_args!(
                "this is {length} bytes long, and AMQP allows {MAX_NAME_BYTES}; shorten it"
            ),
        )),
    }
}

/// Reads an optional key so that writing it with no value is not the same as leaving it out.
fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    value: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(value).map(Some)
}
