//! A user and password, and the host's function that supplies them.

use std::{fmt, sync::Arc};

use futures_util::{FutureExt, future::BoxFuture};

use super::BrokerError;
use crate::{BoxError, config::Secret};

/// The user and password for one connection.
#[derive(Clone, Debug, PartialEq)]
pub struct Credentials {
    pub(crate) user: String,
    pub(crate) password: Secret,
}

#[derive(Clone)]
pub(crate) struct CredentialSupplier(Arc<Supply>);

type Supply = dyn Fn() -> BoxFuture<'static, Result<Credentials, BoxError>> + Send + Sync;

impl Credentials {
    /// For OAuth 2, the password is the token.
    pub fn new(user: impl Into<String>, password: impl Into<Secret>) -> Self {
        Self { user: user.into(), password: password.into() }
    }
}

impl CredentialSupplier {
    pub(crate) fn new<F>(supply: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Credentials, BoxError>> + Send + 'static,
    {
        Self(Arc::new(move || supply().boxed()))
    }

    /// Calls the host's function. A failure is treated as an outage, so the source tries again.
    pub(super) async fn get(&self) -> Result<Credentials, BrokerError> {
        self.0().await.map_err(BrokerError::caused_by)
    }
}

impl PartialEq for CredentialSupplier {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Debug for CredentialSupplier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("CredentialSupplier")
    }
}
