//! TLS for brokers and HTTP. A build that leaves a part out has a stand-in, which names the feature.

#[cfg_attr(not(feature = "tls"), path = "no_client.rs")]
mod client;
#[cfg(feature = "tls")]
mod files;
#[cfg(feature = "tls")]
#[cfg_attr(not(feature = "key-formats"), path = "no_key_formats.rs")]
mod key_formats;
#[cfg(feature = "key-formats")]
mod openssl_key;
#[cfg(feature = "tls")]
mod verifier;

use std::path::Path;

pub(crate) use client::{TlsClient, refusal};

use crate::config::{AuthMechanism, BrokerUrl, ConfigError, TlsConfig};

impl TlsClient {
    /// The client that these brokers need, if any. Errors are keyed as in a source.
    pub(crate) fn for_urls(
        urls: &[BrokerUrl],
        tls: Option<&TlsConfig>,
        folder: &Path,
    ) -> Result<Option<Self>, ConfigError> {
        if tls.is_some() && urls.iter().any(|url| !url.tls) {
            return Err(ConfigError::new(
                "tls",
                match urls.iter().any(|url| url.is_stream && !url.tls) {
                    true => {
                        "a `rabbitmq-stream://` URL is not encrypted; write `rabbitmq-stream+tls://`, or remove `tls`"
                    }
                    false => "an `amqp://` URL is not encrypted; write `amqps://`, or remove `tls`",
                },
            ));
        }
        let is_external = |url: &BrokerUrl| url.auth_mechanism == Some(AuthMechanism::External);
        if urls.iter().any(is_external)
            && tls.is_none_or(|tls| tls.crt_file.is_none() && tls.key_file.is_none())
        {
            return Err(ConfigError::new(
                "tls.crt_file",
                "`auth_mechanism=external` logs in with a client certificate; add one",
            ));
        }
        let is_needed = urls.iter().any(|url| url.tls);
        is_needed.then(|| Self::new(tls.unwrap_or(&TlsConfig::default()), folder)).transpose()
    }
}
