//! A pair of links to a broker's management node: requests on one, and replies on the other.
//!
//! Nothing here waits. The links are attached when a request is wanted, and again if the broker
//! detaches one, as Azure does with a link that has been idle for ten minutes.

use fe2o3_amqp_types::{
    definitions::{Handle, Role, SenderSettleMode},
    messaging::{Source, Target},
    performatives::{self, Attach, Detach},
    primitives::Value,
};
use serde_amqp::{described::Described, descriptor::Descriptor};

use super::{
    connection::{Connection, plain_attach},
    frames::Transfer,
    incoming::{Incoming, Scope, entry, integer, text},
    item::Items,
    section::Section,
};

// Our handles for the two links.
const REQUESTS: u32 = 1;
const REPLIES: u32 = 2;

/// More than the requests that can be unanswered at one time.
const REPLY_CREDIT: u32 = 1000;

// The codes of a message's sections.
const PROPERTIES: u64 = 0x73;
const APPLICATION_PROPERTIES: u64 = 0x74;
const VALUE: u64 = 0x77;

pub(crate) struct Management {
    node: String,
    /// Whether the links are a pair in RabbitMQ's sense: they have one name, and replies go to `$me`.
    is_paired: bool,
    name: String,
    requests: Half,
    replies: Half,
    /// The count of requests up to which the broker has given credit.
    credit_limit: u32,
    /// Whether more frames of a reply are still to come. They are ignored, since the first has all
    /// that is needed.
    is_within_reply: bool,
}

#[derive(Default)]
struct Half {
    is_asked_for: bool,
    their_handle: Option<u32>,
    delivery_count: u32,
}

pub(crate) struct Request<'a> {
    /// The `to` and `subject` properties, with which RabbitMQ names a resource and an HTTP method.
    pub resource: Option<(&'a str, &'static str)>,
    pub headers: Vec<(&'static str, String)>,
    pub body: Value,
}

#[derive(Default)]
pub(crate) struct Reply {
    /// An HTTP status code.
    pub status: u64,
    pub reason: String,
}

impl Management {
    pub(crate) fn new(node: String, is_paired: bool) -> Self {
        Self {
            node,
            is_paired,
            name: format!("management.{:016x}", fastrand::u64(..)),
            requests: Half::default(),
            replies: Half::default(),
            credit_limit: 0,
            is_within_reply: false,
        }
    }

    /// Attaches what is not attached, and returns whether a request can be sent now.
    pub(crate) fn prepare(&mut self, connection: &mut Connection) -> bool {
        if !std::mem::replace(&mut self.requests.is_asked_for, true) {
            connection.wire.send(&self.attach(REQUESTS, Role::Sender, &self.name, &self.node));
        }
        if !std::mem::replace(&mut self.replies.is_asked_for, true) {
            connection.wire.send(&self.attach(REPLIES, Role::Receiver, &self.node, &self.name));
        }
        let credit = self.credit_limit.wrapping_sub(self.requests.delivery_count) as i32;
        self.replies.their_handle.is_some() && credit > 0
    }

    /// Sends a request, once [`prepare`](Self::prepare) has said that it can be.
    pub(crate) fn send(&mut self, connection: &mut Connection, request: Request<'_>) {
        connection.flow(REPLIES, self.replies.delivery_count, REPLY_CREDIT, false);
        let id = connection.next_outgoing_id;
        let transfer = performatives::Transfer {
            handle: Handle(REQUESTS),
            delivery_id: Some(id),
            delivery_tag: Some(id.to_be_bytes().to_vec().into()),
            message_format: Some(0),
            settled: Some(true),
            more: false,
            rcv_settle_mode: None,
            state: None,
            resume: false,
            aborted: false,
            batchable: false,
        };
        connection.wire.send_with(&transfer, &self.encode(id, request));
        connection.next_outgoing_id = id.wrapping_add(1);
        self.requests.delivery_count = self.requests.delivery_count.wrapping_add(1);
    }

    /// Takes a frame that is not about the link that consumes.
    pub(crate) fn handle(&mut self, connection: &mut Connection, incoming: Incoming) {
        match incoming {
            Incoming::Attach { handle, is_receiver: true, .. } => {
                self.requests.their_handle = Some(handle);
            }
            Incoming::Attach { handle, sender, .. } => {
                self.replies.their_handle = Some(handle);
                self.replies.delivery_count = sender.map_or(0, |sender| sender.delivery_count);
            }
            Incoming::Flow { handle, delivery_count, credit, .. }
                if self.requests.their_handle == Some(handle) =>
            {
                self.credit_limit = delivery_count.unwrap_or(0).wrapping_add(credit);
            }
            Incoming::Ended(Scope::Link(theirs), error) => {
                let (ours, half) = if self.requests.their_handle == Some(theirs) {
                    self.credit_limit = 0;
                    (REQUESTS, &mut self.requests)
                } else {
                    (REPLIES, &mut self.replies)
                };
                *half = Half::default();
                connection.wire.send(&Detach { handle: Handle(ours), closed: true, error: None });
                if let Some(error) = error.filter(|error| error.is_permanent()) {
                    tracing::warn!(
                        "`{}` cannot be used, so nothing is renewed: {error}",
                        self.node
                    );
                }
            }
            _ => {}
        }
    }

    /// Takes a transfer that is not on the link that consumes.
    pub(crate) fn read_reply(&mut self, transfer: &Transfer) -> Option<Reply> {
        if std::mem::replace(&mut self.is_within_reply, transfer.more) {
            return None;
        }
        self.replies.delivery_count = self.replies.delivery_count.wrapping_add(1);
        let (mut sections, mut reply) = (Items::new(&transfer.payload), Reply::default());
        while let Some((section, item)) = Section::next(&mut sections) {
            let (status, reason) = match section {
                Section::Properties => {
                    let subject = item.fields::<4>().and_then(|[.., subject]| text(subject));
                    (subject.and_then(|status| status.parse().ok()), None)
                }
                Section::ApplicationProperties => {
                    (entry(item, "statusCode").and_then(integer), entry(item, "statusDescription"))
                }
                _ => (None, Some(item)),
            };
            reply.status = status.unwrap_or(reply.status);
            reply.reason = reason.and_then(text).unwrap_or(reply.reason);
        }
        Some(reply)
    }

    fn attach(&self, handle: u32, role: Role, from: &str, to: &str) -> Attach {
        let name =
            if self.is_paired { self.name.clone() } else { format!("{}.{handle}", self.name) };
        let source = Source { address: Some(from.into()), ..Default::default() };
        let target = Target { address: Some(to.into()), ..Default::default() };
        Attach {
            snd_settle_mode: SenderSettleMode::Settled,
            properties: self
                .is_paired
                .then(|| [("paired".into(), true.into())].into_iter().collect()),
            ..plain_attach(&name, handle, role, source, target)
        }
    }

    fn encode(&self, id: u32, Request { resource, headers, body }: Request<'_>) -> Vec<u8> {
        let (to, subject) = resource
            .map_or((Value::Null, Value::Null), |(to, subject)| (to.into(), subject.into()));
        let reply_to = if self.is_paired { "$me" } else { &self.name };
        let properties = vec![id.to_string().into(), Value::Null, to, subject, reply_to.into()];
        let headers = headers.into_iter().map(|(name, value)| (name.into(), value.into()));
        let sections = [
            (PROPERTIES, Value::List(properties)),
            (APPLICATION_PROPERTIES, Value::Map(headers.collect())),
            (VALUE, body),
        ];
        let encode = |(code, value)| {
            let section = Described { descriptor: Descriptor::Code(code), value };
            serde_amqp::to_vec(&section).expect("a section has an encoding")
        };
        sections.map(encode).concat()
    }
}
