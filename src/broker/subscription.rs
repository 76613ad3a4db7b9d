use std::sync::Arc;

use amqp_source_codecs::Layout;

use super::{Endpoint, HostChannel, topology::Topology};
use crate::{
    config::{Arguments, StreamConfig, StreamRange},
    data_dir::DataDir,
};

/// What a source reads, at whichever node.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Subscription {
    pub topology: Topology,
    pub consumer_tag: String,
    pub consumer_arguments: Arguments,
    /// Whether the broker is to keep other consumers off the queue.
    pub is_exclusive: bool,
    /// If this is set, the queue must be a stream.
    pub stream: Option<StreamConfig>,
    /// The part of the stream to read, in place of following it from a position.
    pub range: Option<StreamRange>,
    /// Whether it only takes a brief look at the stream.
    pub is_probe: bool,
    /// The super stream that the queue is a partition of.
    pub super_stream: Option<String>,
    /// The AMQP endpoints for declarations and the quarantine. With the stream protocol there may
    /// be none.
    pub amqp_endpoints: Vec<Endpoint>,
    /// The most bytes that a compressed batch of messages may decompress to.
    pub max_inflated_bytes: usize,
    /// The link puts this in each message's metadata.
    pub layout: Arc<Layout>,
    /// The folder for the spool, where messages wait while a paused source has no memory for them.
    pub data_dir: DataDir,
    /// The host's own channel, to consume on in place of a connection to an endpoint.
    pub host_channel: Option<Arc<HostChannel>>,
}

impl Subscription {
    /// The group whose position the broker keeps. A range is read outside it.
    pub(crate) fn group(&self) -> Option<&str> {
        self.stream.as_ref()?.group.as_deref().filter(|_| self.range.is_none())
    }

    /// The setting, if any, that has the broker leave out some of a stream's messages.
    pub(crate) fn filtering_key(&self) -> Option<&'static str> {
        let has_bloom_filter = self.consumer_arguments.contains_key("x-stream-filter");
        let filters = (!self.topology.filters.is_empty()).then_some("filters");
        filters.or(has_bloom_filter.then_some("consumer_arguments.x-stream-filter"))
    }

    /// The layout for the messages of a link, which has found out whether it reads a stream.
    pub(crate) fn link_layout(&self, is_stream: bool) -> Arc<Layout> {
        if is_stream {
            self.layout.with_stream(&self.topology.queue).into()
        } else {
            self.layout.clone()
        }
    }

    /// Whether the queue's name is that of a super stream.
    pub(crate) fn is_super_stream(&self) -> bool {
        self.super_stream.is_none()
            && self.stream.as_ref().is_some_and(|stream| stream.super_stream)
    }

    /// Reads one partition of this super stream.
    pub(crate) fn for_partition(&self, partition: &str) -> Self {
        Self {
            topology: self.topology.of_stream(partition),
            super_stream: Some(self.topology.queue.clone()),
            layout: Arc::new(self.layout.with_partition(partition)),
            ..self.clone()
        }
    }

    /// Reads all of this stream, alone and on a connection of its own, and declares nothing.
    pub(crate) fn for_probe(&self) -> Self {
        Self {
            topology: self.topology.of_stream(&self.topology.queue),
            stream: Some(StreamConfig::default()),
            consumer_arguments: Arguments::default(),
            is_exclusive: false,
            is_probe: true,
            host_channel: None,
            ..self.clone()
        }
    }
}
