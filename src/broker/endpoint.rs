use std::sync::Arc;

use super::{BrokerError, Cause, CredentialSupplier, Credentials, PasswordFile, transport::step};
use crate::{
    config::{BrokerUrl, Protocol},
    tls::TlsClient,
};

/// One node of a broker, with all that it takes to log in there.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Endpoint {
    pub url: BrokerUrl,
    /// All the configured URLs. A redirect is followed only to one of them.
    pub all_urls: Arc<[BrokerUrl]>,
    pub password_file: Option<PasswordFile>,
    /// The host's function, whose credentials replace any others.
    pub supplier: Option<CredentialSupplier>,
    pub tls: Option<TlsClient>,
    pub protocol: Protocol,
    /// The name in the broker's list of connections.
    pub connection_name: String,
}

impl Endpoint {
    /// Whether `error` shows a wrong setting. A login from the host's function may be right next time.
    pub(crate) fn is_misconfigured(&self, error: &BrokerError) -> bool {
        error.is_permanent() && !(self.supplier.is_some() && error.cause() == Some(Cause::Login))
    }

    /// Asks the host's function or reads the password's file, if there is one.
    pub(crate) async fn login(&self) -> Result<Credentials, BrokerError> {
        if let Some(supplier) = &self.supplier {
            return step(self.url.timeout, "getting the credentials", supplier.get()).await;
        }
        let (user, password) = self.url.login();
        let password = match &self.password_file {
            // The file was readable at the start, so a failure now probably means that it is being
            // replaced.
            Some(file) => file.read().map_err(BrokerError::unavailable)?,
            None => password.into(),
        };
        Ok(Credentials { user: user.into(), password })
    }
}
