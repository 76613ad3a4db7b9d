//! A logged-in connection with one session, and on that the link that consumes.

use std::time::Duration;

use fe2o3_amqp_types::{
    definitions::{Handle, Role},
    messaging::{Source, Target},
    performatives::{Attach, Close, Detach, End, Flow},
};

use super::{
    frames::{Transfer, Wire},
    incoming::{Incoming, Scope, Sender},
};
use crate::{
    BrokerError,
    broker::{
        Broker,
        transport::{Socket, step},
        wire::pipe::Pipe,
    },
    config::Secret,
};

/// Our handle for the link that consumes.
pub(crate) const HANDLE: u32 = 0;

/// The session's window is as wide as serial numbers allow, and every flow frame resets it.
/// Backpressure comes from the link's credit and from not reading the socket.
pub(crate) const SESSION_WINDOW: u32 = i32::MAX as u32;

pub(crate) struct Connection {
    pub wire: Wire,
    pub broker: Broker,
    /// What the broker calls itself.
    pub product: String,
    /// What the broker offers on the whole connection.
    pub capabilities: Vec<String>,
    /// The password that the broker has accepted.
    pub password: Option<Secret>,
    /// The number of the broker's next transfer frame.
    pub next_incoming_id: u32,
    /// The number of our next transfer frame.
    pub next_outgoing_id: u32,
    pub timeout: Duration,
    /// The broker's handle for the link that consumes.
    their_handle: Option<u32>,
    is_attached: bool,
    /// Whether the link has a durable subscription. Closing would delete that, so the link is only
    /// detached.
    is_durable: bool,
}

impl Connection {
    pub(crate) fn new(socket: Box<dyn Socket>, timeout: Duration) -> Self {
        Self {
            wire: Wire::new(Pipe::new(socket)),
            broker: Broker::UNKNOWN,
            product: String::new(),
            capabilities: Vec::new(),
            password: None,
            next_incoming_id: 0,
            next_outgoing_id: 0,
            timeout,
            their_handle: None,
            is_attached: false,
            is_durable: false,
        }
    }

    /// Attaches the link that consumes, and returns the broker's end of it.
    pub(crate) async fn attach(
        &mut self,
        action: &str,
        attach: &Attach,
    ) -> Result<Sender, BrokerError> {
        self.wire.send(attach);
        self.is_durable =
            attach.source.as_ref().is_some_and(|source| source.durable != Default::default());
        let timeout = self.timeout;
        let answer = async {
            loop {
                if let Incoming::Attach { handle, sender, .. } = self.next_incoming().await? {
                    self.their_handle = Some(handle);
                    if let Some(sender) = sender {
                        self.is_attached = true;
                        return Ok::<_, BrokerError>(sender);
                    }
                }
            }
        };
        step(timeout, action, answer).await
    }

    /// Whether the broker's `handle` is that of a link other than the one that consumes.
    #[inline]
    pub(crate) fn is_other_link(&self, handle: u32) -> bool {
        self.their_handle.is_some_and(|consuming| consuming != handle)
    }

    /// Lets the broker send `credit` deliveries after the first `delivery_count`. With `drain`,
    /// it sends those that it has now, and gives up the rest of the credit.
    pub(crate) fn flow(&mut self, handle: u32, delivery_count: u32, credit: u32, drain: bool) {
        self.wire.send(&Flow {
            next_incoming_id: Some(self.next_incoming_id),
            incoming_window: SESSION_WINDOW,
            next_outgoing_id: self.next_outgoing_id,
            outgoing_window: SESSION_WINDOW,
            handle: Some(Handle(handle)),
            delivery_count: Some(delivery_count),
            link_credit: Some(credit),
            available: None,
            drain,
            echo: false,
            properties: None,
        });
    }

    /// Detaches before closing, since only the reply to that shows that the broker has acted on
    /// everything sent earlier. Deliveries that are still on their way go back to the queue.
    pub(crate) async fn close(mut self) -> Result<(), BrokerError> {
        let timeout = self.timeout;
        let exchange = async {
            if let Some(theirs) = self.their_handle.filter(|_| self.is_attached) {
                let closed = !self.is_durable;
                self.wire.send(&Detach { handle: Handle(HANDLE), closed, error: None });
                self.await_end(Scope::Link(theirs)).await?;
            }
            self.wire.send(&End { error: None });
            self.wire.send(&Close { error: None });
            self.await_end(Scope::Connection).await
        };
        step(timeout, "closing", exchange).await
    }

    /// Reads a frame other than a transfer. If the broker ends the link that consumes, the
    /// session or the connection, that is an error.
    pub(crate) fn read(&mut self, frame: &[u8]) -> Result<Incoming, BrokerError> {
        let (ended, error) = match Incoming::read(frame)? {
            Incoming::Ended(ended, error) if !self.ends_other_link(ended) => (ended.name(), error),
            incoming => return Ok(incoming),
        };
        self.is_attached = false;
        Err(error.unwrap_or_else(|| {
            BrokerError::unavailable(format_args!("the broker closed the {ended}"))
        }))
    }

    pub(crate) async fn next_incoming(&mut self) -> Result<Incoming, BrokerError> {
        let frame = self.wire.await_frame().await?;
        self.read(&frame)
    }

    fn ends_other_link(&self, ended: Scope) -> bool {
        matches!(ended, Scope::Link(handle) if self.is_other_link(handle))
    }

    async fn await_end(&mut self, endpoint: Scope) -> Result<(), BrokerError> {
        loop {
            let Err(frame) = Transfer::read(self.wire.await_frame().await?) else { continue };
            match Incoming::read(&frame)? {
                Incoming::Ended(ended, _) if self.ends_other_link(ended) => {}
                Incoming::Ended(_, Some(error)) => return Err(error),
                Incoming::Ended(ended, None) if ended == endpoint => return Ok(()),
                _ => {}
            }
        }
    }
}

/// An attach with no option set.
pub(crate) fn plain_attach(
    name: &str,
    handle: u32,
    role: Role,
    source: Source,
    target: Target,
) -> Attach {
    Attach {
        name: name.into(),
        handle: Handle(handle),
        initial_delivery_count: (role == Role::Sender).then_some(0),
        role,
        snd_settle_mode: Default::default(),
        rcv_settle_mode: Default::default(),
        source: Some(source.into()),
        target: Some(Box::new(target.into())),
        unsettled: None,
        incomplete_unsettled: false,
        max_message_size: None,
        offered_capabilities: None,
        desired_capabilities: None,
        properties: None,
    }
}
