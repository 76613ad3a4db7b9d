//! Where to connect: an endpoint, and then wherever its broker redirects to.

use super::{connection::Connection, login};
use crate::{BrokerError, broker::Endpoint};

/// The most redirects in one attempt to connect, in case brokers redirect to each other.
const MAX_REDIRECTS: u32 = 3;

pub(crate) struct Destination {
    pub endpoint: Endpoint,
    /// The virtual host that a redirect named.
    pub hostname: Option<String>,
    /// The node's address that a redirect named.
    pub address: Option<String>,
    /// A fixed container id, if the broker must recognise this client again. Otherwise each
    /// connection gets a new one.
    pub container_id: Option<String>,
    redirects: u32,
}

impl Destination {
    pub(crate) fn new(endpoint: &Endpoint) -> Self {
        let endpoint = endpoint.clone();
        Self { endpoint, hostname: None, address: None, container_id: None, redirects: 0 }
    }

    /// `prefetch` is 0 if the connection will not consume.
    pub(crate) async fn connect(&mut self, prefetch: u16) -> Result<Connection, BrokerError> {
        loop {
            match login::open(self, prefetch).await {
                Ok(connection) => return Ok(connection),
                Err(error) => self.follow(error)?,
            }
        }
    }

    /// Moves on if `error` is a redirect, and otherwise returns it. The login goes only to a host
    /// and port that the user has configured.
    pub(crate) fn follow(&mut self, error: BrokerError) -> Result<(), BrokerError> {
        let Some(redirect) = error.redirect().filter(|_| self.redirects < MAX_REDIRECTS) else {
            return Err(error);
        };
        let configured = self.endpoint.all_urls.iter().find(|url| {
            url.host.eq_ignore_ascii_case(&redirect.host)
                && redirect.port.is_none_or(|port| port == url.port)
        });
        let Some(url) = configured else {
            return Err(BrokerError::refused(format_args!(
                "{error}, which is not in `connection_string`; add it there if you trust it"
            )));
        };
        tracing::info!(broker = %url, "following a redirect");
        self.endpoint.url = url.clone();
        self.hostname = redirect.hostname.clone();
        self.address = redirect.address.clone().or(self.address.take());
        self.redirects += 1;
        Ok(())
    }
}
