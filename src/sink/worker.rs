//! The task that owns a sink, and the handle through which consumers reach it.

use std::sync::Arc;

use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio_util::sync::CancellationToken;

use super::{Receipt, Reply, ReturnPath, Sink, SinkError};

/// A consumer's handle to a sink. Each consumer sends one command at a time, which bounds the
/// channel.
#[derive(Clone, Debug)]
pub(crate) struct SinkHandle {
    pub name: Arc<str>,
    /// Whether messages wait for this sink's receipts.
    pub acknowledges: bool,
    pub max_batch_events: usize,
    commands: UnboundedSender<(Command, Done)>,
    closed: Option<CancellationToken>,
}

/// The error with which a sink ends the run cleanly.
#[derive(Debug, thiserror::Error)]
#[error("the stream of batches is closed")]
pub(super) struct Closed;

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "nearly every command is the large one")]
pub(crate) enum Command {
    Send(Receipt),
    Flush,
}

/// A guard that tells the consumer that it may send another command, however this one ends.
#[derive(Debug)]
struct Done {
    lane: usize,
    replies: UnboundedSender<Reply>,
}

impl SinkHandle {
    /// Returns the handle, and the future to spawn. The future ends when every handle is dropped,
    /// or when the sink fails or is closed.
    pub(crate) fn new<S: Sink>(
        name: &str,
        acknowledges: bool,
        sink: S,
    ) -> (Self, impl Future<Output = Result<(), SinkError>> + use<S>) {
        let (commands, receiver) = mpsc::unbounded_channel();
        let closed = sink.close_signal();
        let max_batch_events = sink.max_batch_events().max(1);
        let handle = Self {
            name: name.into(),
            acknowledges,
            max_batch_events,
            commands,
            closed: closed.clone(),
        };
        let work = async move {
            match closed.unwrap_or_default().run_until_cancelled(serve(sink, receiver)).await {
                Some(Err(error)) if !error.is::<Closed>() => Err(error),
                _ => Ok(()),
            }
        };
        (handle, work)
    }

    /// The lane gets [`Reply::Ready`] when the command is over.
    pub(crate) fn command(&self, command: Command, ReturnPath { lane, replies, .. }: &ReturnPath) {
        // If the sink has failed, the command is dropped here, which also answers it.
        let _ = self.commands.send((command, Done { lane: *lane, replies: replies.clone() }));
    }

    /// Whether the sink takes no more commands, because it has failed or is closed.
    pub(crate) fn has_failed(&self) -> bool {
        self.commands.is_closed()
            || self.closed.as_ref().is_some_and(CancellationToken::is_cancelled)
    }
}

impl Drop for Done {
    fn drop(&mut self) {
        let _ = self.replies.send(Reply::Ready(self.lane));
    }
}

async fn serve(
    mut sink: impl Sink,
    mut commands: UnboundedReceiver<(Command, Done)>,
) -> Result<(), SinkError> {
    while let Some((command, _done)) = commands.recv().await {
        match command {
            Command::Send(receipt) => sink.send(receipt.events().clone(), receipt).await?,
            Command::Flush => sink.flush().await?,
        }
    }
    sink.flush().await
}
