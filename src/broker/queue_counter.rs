//! Counts the messages in queues, on one connection for all the sources that share a login.

use std::{
    fmt, slice,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;

use super::{BrokerError, BrokerErrorKind, Credentials, Endpoint, admin::Admin};

#[derive(Clone, Default)]
pub(crate) struct QueueCounters(Arc<Mutex<Vec<Weak<QueueCounter>>>>);

/// It connects when it is first asked, and again after a failure.
pub(crate) struct QueueCounter {
    endpoint: Endpoint,
    /// The endpoint with no credential supplier, and the login that it first gave.
    login: (Endpoint, Option<Credentials>),
    admin: tokio::sync::Mutex<Option<Admin>>,
}

impl QueueCounters {
    pub(crate) async fn at(&self, endpoint: &Endpoint) -> Arc<QueueCounter> {
        let connection_name = env!("CARGO_PKG_NAME").into();
        let endpoint = Endpoint { connection_name, all_urls: Arc::default(), ..endpoint.clone() };
        let login = match endpoint.login().await {
            Ok(login) => (Endpoint { supplier: None, ..endpoint.clone() }, Some(login)),
            Err(_) => (endpoint.clone(), None),
        };
        let mut counters = self.0.lock();
        counters.retain(|counter| counter.strong_count() > 0);
        let shared = counters.iter().filter_map(Weak::upgrade).find(|it| it.login == login);
        shared.unwrap_or_else(|| {
            let counter = Arc::new(QueueCounter { endpoint, login, admin: None.into() });
            counters.push(Arc::downgrade(&counter));
            counter
        })
    }
}

impl QueueCounter {
    /// How many messages are ready, or `None` if the broker has no AMQP 0-9-1.
    pub(crate) async fn count(&self, queue: &str) -> Result<Option<u64>, BrokerError> {
        let mut slot = self.admin.lock().await;
        if slot.is_none() {
            *slot = Admin::at_any(slice::from_ref(&self.endpoint)).await?;
        }
        let Some(admin) = &mut *slot else { return Ok(None) };
        let count = admin.find_queue(queue).await;
        slot.take_if(|_| count.as_ref().is_err_and(|it| it.kind() == BrokerErrorKind::Unavailable));
        count.map(Some)
    }

    /// Closes the connection cleanly, if this was its last user.
    pub(crate) async fn release(self: Arc<Self>) {
        if let Some(admin) = Arc::into_inner(self).and_then(|counter| counter.admin.into_inner()) {
            admin.close().await;
        }
    }
}

impl fmt::Debug for QueueCounters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("QueueCounters")
    }
}
