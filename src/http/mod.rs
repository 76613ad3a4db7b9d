//! What the HTTP clients share: URLs and logins, connections, and keeping secrets out of the log.

mod connector;
mod request;
mod secrets;

use std::{error::Error, iter, time::Duration};

pub(crate) use connector::Connector;
use hyper::{Request, http::Extensions};
use hyper_util::{
    client::legacy::{
        self,
        connect::{CaptureConnection, capture_connection},
    },
    rt::{TokioExecutor, TokioTimer},
};
#[cfg(any(feature = "elasticsearch", feature = "http", feature = "prometheus"))]
pub(crate) use request::add_header;
pub(crate) use request::{headers, parse_url, uri};
pub(crate) use secrets::{Secrets, printable};

use crate::BoxError;

/// Load balancers forget a connection that is idle for a minute, and may not say so.
const MAX_IDLE: Duration = Duration::from_secs(50);

/// The settings of a client's pool of connections.
pub(crate) fn pool() -> legacy::Builder {
    let mut pool = legacy::Client::builder(TokioExecutor::new());
    pool.pool_timer(TokioTimer::new()).pool_idle_timeout(MAX_IDLE);
    pool
}

/// The connection that one request goes over.
pub(crate) struct UsedConnection {
    extensions: Extensions,
    capture: CaptureConnection,
}

impl UsedConnection {
    pub(crate) fn new() -> Self {
        let mut request = Request::new(());
        let capture = capture_connection(&mut request);
        Self { extensions: request.into_parts().0.extensions, capture }
    }

    /// The request needs these, so that the pool says which connection it took.
    pub(crate) fn extensions(&self) -> Extensions {
        self.extensions.clone()
    }

    /// Keeps later requests off the connection, since a load balancer may have a better node.
    pub(crate) fn retire(self) {
        self.capture.connection_metadata().iter().for_each(|connection| connection.poison());
    }
}

/// The error itself, and then each of its causes.
pub(crate) fn causes(error: &BoxError) -> impl Iterator<Item = &(dyn Error + 'static)> {
    iter::successors(Some(&**error as &dyn Error), |&error| error.source())
}

pub(crate) fn never_connected(error: &BoxError) -> bool {
    causes(error).any(|cause| cause.downcast_ref().is_some_and(legacy::Error::is_connect))
}
