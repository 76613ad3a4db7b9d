//! A session's link, which may be lost at any time.

use std::future::pending;

use crate::{
    BrokerError,
    broker::link::{Delivery, Link, Settlement, Subscribed},
};

pub(super) struct Feed {
    /// The link, or the error with which it was lost.
    link: Result<Box<dyn Link>, BrokerError>,
    subscribed: Subscribed,
}

impl Feed {
    pub(super) fn new(link: Box<dyn Link>) -> Self {
        Self { link: Ok(link), subscribed: Subscribed::Yes }
    }

    /// As [`Link::receive`]. It returns the error only at the moment that the link is lost.
    pub(super) async fn receive(&mut self, arrivals: Option<&mut Vec<Delivery>>) -> Option<String> {
        let Ok(link) = &mut self.link else { return pending().await };
        let received = link.receive(arrivals).await;
        self.subscribed = *received.as_ref().unwrap_or(&Subscribed::No);
        self.link = Err(received.err()?);
        self.link.as_ref().err().map(ToString::to_string)
    }

    pub(super) fn is_subscribed(&self) -> bool {
        self.subscribed == Subscribed::Yes
    }

    pub(super) fn link(&mut self) -> Option<&mut Box<dyn Link>> {
        self.link.as_mut().ok()
    }

    pub(super) fn settle(&mut self, settlement: Settlement) {
        self.link().into_iter().for_each(|link| link.settle(settlement));
    }

    pub(super) async fn close(self) -> Result<(), BrokerError> {
        self.link?.close().await
    }
}
