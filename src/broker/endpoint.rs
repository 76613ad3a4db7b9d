use std::sync::Arc;

use super::{BrokerError, PasswordFile};
use crate::{
    config::{BrokerUrl, Protocol, Secret},
    tls::TlsClient,
};

/// One node of a broker, with all that it takes to log in there.
#[derive(Clone, Debug)]
pub(crate) struct Endpoint {
    pub url: BrokerUrl,
    /// All the configured URLs. A redirect is followed only to one of them.
    #[cfg_attr(not(feature = "amqp10"), expect(dead_code, reason = "only AMQP 1.0 redirects"))]
    pub all_urls: Arc<[BrokerUrl]>,
    pub password_file: Option<PasswordFile>,
    pub tls: Option<TlsClient>,
    pub protocol: Protocol,
    /// The name in the broker's list of connections.
    pub connection_name: String,
}

/// The user and password for one connection.
pub(crate) struct Login {
    pub user: String,
    pub password: Secret,
}

impl Endpoint {
    /// Reads the password's file, if there is one.
    pub(crate) fn login(&self) -> Result<Login, BrokerError> {
        let (user, password) = self.url.login();
        let password = match &self.password_file {
            // The file was there at the start, so it is probably being replaced.
            Some(file) => file.read().map_err(BrokerError::unavailable)?,
            None => password.into(),
        };
        Ok(Login { user: user.into(), password })
    }
}
