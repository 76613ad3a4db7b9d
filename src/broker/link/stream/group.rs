//! A member of a group. The broker makes one member active at a time, and keeps the group's
//! position.
//!
//! The position is stored under the group's name as the last confirmed offset, which is what
//! RabbitMQ's own clients and tools expect. That record has two faults: the broker forgets it once
//! retention has passed it, and it cannot say "before the first message". So a second record holds
//! the next offset to read, plus a number so large that retention never passes it.

use std::{future::pending, mem, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use tokio::time::{Instant, sleep, sleep_until};

use super::{
    connection::Connection,
    inbox::Inbox,
    unsettled::Unsettled,
    wire::{Command, Frame, Incoming},
};
use crate::{
    BrokerError,
    broker::{
        Cause, Endpoint,
        link::{
            LinkOptions,
            probe::{Pinned, Probe},
        },
    },
    config::StreamOffset,
};

/// How often the position is stored. A crash repeats the messages of about one interval.
const STORE_INTERVAL: Duration = Duration::from_millis(200);

/// How long after stepping down a member first looks whether another has taken over, and the
/// longest wait between such looks.
const FIRST_LOOK: Duration = Duration::from_secs(4);
const MAX_LOOK_INTERVAL: Duration = Duration::from_secs(60);

/// What is added to the next offset in the second record.
const PAST_ANY_OFFSET: u64 = 1 << 62;

pub(super) struct Member {
    offsets: StoredOffsets,
    probe: Probe,
    /// Where to start if the group has no position.
    start: StreamOffset,
    /// Whether `start` is the source's own finding, in place of `stream.offset`.
    is_start_known: bool,
    role: Role,
    /// The correlation ids of the broker's requests to change the role.
    unanswered: Vec<u32>,
    /// Whether it has ever agreed to stand by.
    has_yielded: bool,
    next_store_at: Instant,
    /// After stepping down, this waits for a sign that another member reads.
    successor: Option<BoxFuture<'static, Result<(), BrokerError>>>,
}

enum Role {
    Standby,
    /// It is finding out where to start.
    Activating(BoxFuture<'static, Result<StreamOffset, BrokerError>>),
    Active,
    /// It waits for its deliveries to be settled, so that the next member starts after them.
    SteppingDown,
}

/// The group's records in one stream.
#[derive(Clone)]
struct StoredOffsets {
    group: String,
    stream: String,
}

impl Member {
    pub(super) fn new(group: &str, options: &LinkOptions<'_>) -> Self {
        let stream = options.subscription.topology.queue.clone();
        Self {
            offsets: StoredOffsets { group: group.into(), stream },
            probe: Probe::new(options.endpoint, options.subscription, |it| super::open(it).boxed()),
            start: options.start,
            is_start_known: options
                .subscription
                .stream
                .as_ref()
                .is_some_and(|stream| stream.offset != options.start),
            role: Role::Standby,
            unanswered: Vec::new(),
            has_yielded: false,
            next_store_at: Instant::now(),
            successor: None,
        }
    }

    pub(super) fn is_active(&self) -> bool {
        matches!(self.role, Role::Active)
    }

    /// Takes the broker's request to become active, or to step down.
    pub(super) fn handle_update(&mut self, mut update: Incoming) -> Result<(), BrokerError> {
        let (id, _subscription, is_active) = (update.u32()?, update.u8()?, update.u8()? == 1);
        self.unanswered.push(id);
        if is_active {
            self.successor = None;
        } else if !matches!(self.role, Role::Standby) {
            self.successor = Some(self.offsets.clone().await_successor(self.probe.clone()).boxed());
        }
        self.role = match (mem::replace(&mut self.role, Role::Standby), is_active) {
            (Role::Standby, true) => {
                let start = self.offsets.clone().find_start(
                    self.probe.clone(),
                    self.start,
                    self.is_start_known,
                );
                Role::Activating(start.boxed())
            }
            (activating @ Role::Activating(_), true) => activating,
            (Role::Active | Role::SteppingDown, true) => Role::Active,
            (Role::Active | Role::SteppingDown, false) => Role::SteppingDown,
            (Role::Standby | Role::Activating(_), false) => Role::Standby,
        };
        Ok(())
    }

    /// Stores the position if that is due, and answers the broker if that is possible now.
    pub(super) fn advance(
        &mut self,
        connection: &mut Connection,
        unsettled: &mut Unsettled,
        inbox: &Inbox,
    ) {
        if matches!(self.role, Role::SteppingDown) && unsettled.count() == 0 {
            self.store(connection, unsettled);
            // This query makes the broker wait until the stream's leader has the stored offset.
            connection.send(&self.offsets.query(&self.offsets.group));
            tracing::info!(stream = self.offsets.stream, "another member of the group takes over");
            self.role = Role::Standby;
        }
        if unsettled.has_confirmed() && self.next_store_at <= Instant::now() {
            self.store(connection, unsettled);
        }
        let start = match self.role {
            Role::Active => inbox.expected().map_or(self.start, StreamOffset::Number),
            Role::Standby => StreamOffset::Next,
            Role::Activating(_) | Role::SteppingDown => return,
        };
        for id in self.unanswered.drain(..) {
            connection.send(&Frame::answer(Command::ConsumerUpdate, id).offset(start));
            self.has_yielded |= matches!(self.role, Role::Standby);
        }
    }

    /// Completes when there is something to do, with the start if this member is to become active.
    /// It is safe to cancel.
    pub(super) async fn wait(
        &mut self,
        has_confirmed: bool,
    ) -> Result<Option<StreamOffset>, BrokerError> {
        match &mut self.role {
            Role::Activating(start) => start.await.map(Some),
            _ if has_confirmed => Ok(sleep_until(self.next_store_at).map(|()| None).await),
            Role::Standby if let Some(successor) = &mut self.successor => {
                let found = successor.await;
                self.successor = None;
                found.map(|()| None)
            }
            _ => pending().await,
        }
    }

    pub(super) fn activate(&mut self, start: StreamOffset, inbox: &mut Inbox) {
        inbox.start_at(start);
        // If an earlier answer to stand by reached the broker after it had made this member active
        // again, it is sending from the end of the stream. That gap is not due to retention.
        inbox.trusts_gaps = !self.has_yielded;
        tracing::info!(
            stream = self.offsets.stream,
            "this member of the group is active, and reading starts at {start}"
        );
        self.role = Role::Active;
    }

    /// Returns once the broker has the last position.
    pub(super) async fn leave(
        mut self,
        connection: &mut Connection,
        unsettled: &mut Unsettled,
    ) -> Result<(), BrokerError> {
        self.store(connection, unsettled);
        self.offsets.load(connection, &self.offsets.group).await.map(drop)
    }

    fn store(&mut self, connection: &mut Connection, unsettled: &mut Unsettled) {
        if let Some(confirmed) = unsettled.take_confirmed() {
            connection.send(&self.offsets.store(&self.offsets.group, confirmed));
            connection.send(&self.offsets.store_next(confirmed + 1));
            self.next_store_at = Instant::now() + STORE_INTERVAL;
        }
    }
}

/// The next offset that the group has to read, if the broker has one.
pub(crate) async fn position(
    endpoint: &Endpoint,
    group: &str,
    stream: &str,
) -> Result<Option<u64>, BrokerError> {
    let offsets = StoredOffsets { group: group.into(), stream: stream.into() };
    let mut connection = Connection::open(endpoint).await?;
    let next = offsets.load_next(&mut connection).await;
    connection.close_after(next).await
}

impl StoredOffsets {
    async fn find_start(
        self,
        probe: Probe,
        configured: StreamOffset,
        is_start_known: bool,
    ) -> Result<StreamOffset, BrokerError> {
        let mut connection = Connection::open(probe.endpoint()).await?;
        let start = async {
            if let Some(next) = self.load_next(&mut connection).await? {
                return Ok(StreamOffset::Number(next));
            }
            if let (true, StreamOffset::Number(next)) = (is_start_known, configured) {
                if next == 0 {
                    tracing::warn!(
                        "the stream is new, and has no position of the group, so it is read from its start"
                    );
                }
                connection.send(&self.store_next(next));
                return Ok(configured);
            }
            let Some(Pinned { offset: next, .. }) = probe.pin(configured).await? else {
                return Ok(configured);
            };
            connection.send(&self.store_next(next));
            self.load(&mut connection, &self.second_name()).await?;
            Ok(StreamOffset::Number(next))
        };
        let start = start.await;
        connection.close_after(start).await
    }

    /// Returns once the group's position moves, and fails if it stays behind the stream's end.
    ///
    /// If a member joins while another steps down, RabbitMQ 4.2 can make that one active again and
    /// never tell it. Nobody then reads the stream until the member subscribes anew.
    async fn await_successor(self, probe: Probe) -> Result<(), BrokerError> {
        let (mut wait, mut earlier) = (FIRST_LOOK, None);
        loop {
            sleep(wait).await;
            let next = position(probe.endpoint(), &self.group, &self.stream).await?.unwrap_or(0);
            match earlier {
                Some((before, _)) if before != next => return Ok(()),
                Some((_, end)) if next < end => {
                    return Err(BrokerError::unavailable("no member of the group has taken over"));
                }
                _ => {}
            }
            let end = probe.pin(StreamOffset::Next).await?.map_or(0, |end| end.offset);
            (earlier, wait) = (Some((next, end)), MAX_LOOK_INTERVAL.min(wait * 2));
        }
    }

    async fn load_next(&self, connection: &mut Connection) -> Result<Option<u64>, BrokerError> {
        if let Some(confirmed) = self.load(connection, &self.group).await? {
            return Ok(Some(confirmed.saturating_add(1)));
        }
        let second = self.load(connection, &self.second_name()).await?;
        Ok(second.map(|next| next.saturating_sub(PAST_ANY_OFFSET)))
    }

    async fn load(
        &self,
        connection: &mut Connection,
        name: &str,
    ) -> Result<Option<u64>, BrokerError> {
        match connection.request("asking for the group's position", self.query(name)).await {
            Err(error) if error.cause() == Some(Cause::NoStoredOffset) => Ok(None),
            answer => answer?.u64().map(Some),
        }
    }

    fn query(&self, name: &str) -> Frame {
        Frame::request(Command::QueryOffset).string(name).string(&self.stream)
    }

    fn store(&self, name: &str, offset: u64) -> Frame {
        Frame::notice(Command::StoreOffset).string(name).string(&self.stream).u64(offset)
    }

    fn store_next(&self, next: u64) -> Frame {
        self.store(&self.second_name(), PAST_ANY_OFFSET + next)
    }

    fn second_name(&self) -> String {
        format!("{}#next", self.group)
    }
}
