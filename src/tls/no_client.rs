//! Stands in for `client` in a build without TLS.

use std::{io, path::Path};

use crate::config::{ConfigError, TlsConfig};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum TlsClient {}

impl TlsClient {
    pub(crate) fn new(_: &TlsConfig, _: &Path) -> Result<Self, ConfigError> {
        let remedy = "this build has no TLS; turn on the cargo feature `tls`";
        Err(ConfigError::new("connection_string", remedy))
    }

    pub(crate) async fn connect<S>(&self, _: &str, _: S) -> io::Result<S> {
        match *self {}
    }
}

pub(crate) fn refusal(_: &io::Error) -> Option<String> {
    None
}
