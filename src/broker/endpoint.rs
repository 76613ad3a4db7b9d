use crate::{
    config::{BrokerUrl, Protocol},
    tls::TlsClient,
};

/// One node of a broker, with all that it takes to log in there.
#[derive(Clone, Debug)]
pub(crate) struct Endpoint {
    pub url: BrokerUrl,
    pub tls: Option<TlsClient>,
    pub protocol: Protocol,
    /// The name in the broker's list of connections.
    pub connection_name: String,
}
