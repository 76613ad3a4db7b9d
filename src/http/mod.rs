//! What the HTTP clients share: URLs and logins, connections, and keeping secrets out of the log.

mod connector;
mod request;
mod secrets;

use std::time::Duration;

pub(crate) use connector::Connector;
use hyper_util::{
    client::legacy,
    rt::{TokioExecutor, TokioTimer},
};
pub(crate) use request::{headers, parse_url, uri};
pub(crate) use secrets::{Secrets, printable};

/// Load balancers forget a connection that is idle for a minute, and may not say so.
const MAX_IDLE: Duration = Duration::from_secs(50);

/// The settings of a client's pool of connections.
pub(crate) fn pool() -> legacy::Builder {
    let mut pool = legacy::Client::builder(TokioExecutor::new());
    pool.pool_timer(TokioTimer::new()).pool_idle_timeout(MAX_IDLE);
    pool
}
