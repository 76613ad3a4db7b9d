//! Settings that every network client has. Nothing in this crate connects, but
//! `decoding.schema_registry` holds them.

use std::fmt;

use schemars::JsonSchema;
use serde::Deserialize;

/// TLS settings. A `*_file` key is a path, or the PEM text itself.
#[derive(Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TlsConfig {
    /// The certificates to trust, in PEM or DER. Default: the system's, which this replaces.
    pub ca_file: Option<String>,
    /// The client's certificate chain in PEM or DER, or the chain and key in PKCS#12.
    pub crt_file: Option<String>,
    /// The client's key in PEM or DER, or with no `crt_file` PKCS#12. Default: the key in `crt_file`.
    pub key_file: Option<String>,
    /// The password of an encrypted key or PKCS#12 file.
    pub key_pass: Option<Secret>,
    /// The name to ask for and to expect in the server's certificate. Default: the URL's host.
    pub server_name: Option<String>,
    /// The protocols to offer in ALPN.
    pub alpn_protocols: Vec<String>,
    /// If false, any certificate is accepted, and anyone on the path can read the connection.
    pub verify_certificate: bool,
    /// If false, a trusted certificate for any name is accepted.
    pub verify_hostname: bool,
}

impl Default for TlsConfig {
    fn default() -> Self {
        Self {
            ca_file: None,
            crt_file: None,
            key_file: None,
            key_pass: None,
            server_name: None,
            alpn_protocols: Vec::new(),
            verify_certificate: true,
            verify_hostname: true,
        }
    }
}

/// Leaves out the files, which may be a private key's text.
impl fmt::Debug for TlsConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TlsConfig")
            .field("server_name", &self.server_name)
            .field("verify_certificate", &self.verify_certificate)
            .field("verify_hostname", &self.verify_hostname)
            .finish_non_exhaustive()
    }
}

/// Text that is never printed.
#[derive(Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Secret(String);

impl Secret {
    /// The text.
    pub fn reveal(&self) -> &str {
        &self.0
    }
}

impl<T: Into<String>> From<T> for Secret {
    fn from(text: T) -> Self {
        Self(text.into())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("***")
    }
}
