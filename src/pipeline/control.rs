//! How a host changes a pipeline while it runs.

use tokio::sync::{
    mpsc::{self, UnboundedReceiver, UnboundedSender},
    oneshot,
};

use crate::{Error, Pipeline, Source};

/// Starts, stops and replaces the parts of a running pipeline. [`Pipeline::control`] gives it.
///
/// Each method makes its request at once, and the future only waits for the result. Requests are
/// taken in order, from when the run starts.
///
/// ```no_run
/// # use amqp_source::{Pipeline, Source, sink::Blackhole};
/// # async fn tenants(first: Source, second: Source) -> Result<(), amqp_source::BoxError> {
/// let pipeline = Pipeline::new().with_source(first).with_sink("store", ["*"], Blackhole);
/// let control = pipeline.control();
/// tokio::spawn(pipeline.run(tokio::signal::ctrl_c()));
/// control.start_source(second).await?;
/// control.stop_source("first").await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Control(UnboundedSender<(Request, Reply)>);

/// Why a [`Control`] did not do what was asked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ControlError {
    /// The run is over, or is stopping.
    #[error("the pipeline is not running")]
    NotRunning,
    /// A source of this name is running, or has not finished stopping.
    #[error("source `{0}` is already running")]
    AlreadyRunning(String),
    /// The pipeline has no source of this name.
    #[error("there is no source `{0}`")]
    UnknownSource(String),
    /// A source or sink failed. The rest of the pipeline goes on.
    #[error(transparent)]
    Failed(#[from] Error),
}

pub(super) enum Request {
    Start(Box<Source>),
    Stop(String),
    Reload(Box<Pipeline>),
}

pub(super) type Reply = oneshot::Sender<Result<(), ControlError>>;

/// The receiving end of a pipeline's controls.
pub(super) struct Requests {
    pub control: Control,
    pub receiver: UnboundedReceiver<(Request, Reply)>,
}

impl Default for Requests {
    fn default() -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        Self { control: Control(sender), receiver }
    }
}

impl Control {
    /// Adds a source, or starts one again that has stopped. It feeds the transforms and sinks whose
    /// `inputs` name it, as `*` does.
    ///
    /// This does not wait for the broker. If the source fails later, the others go on, and the
    /// [`Monitor`](crate::Monitor) has its state and error.
    pub fn start_source(
        &self,
        source: Source,
    ) -> impl Future<Output = Result<(), ControlError>> + use<> {
        self.request(Request::Start(source.into()))
    }

    /// Stops one source as a shutdown would, and completes once it has settled and closed. The run
    /// goes on, even with no source left.
    pub fn stop_source(
        &self,
        name: &str,
    ) -> impl Future<Output = Result<(), ControlError>> + use<> {
        self.request(Request::Stop(name.into()))
    }

    /// Replaces every source, transform and sink with those of `pipeline`. The old sources settle
    /// what they have before the new ones start, and hand over their private queues. The run keeps
    /// its [`Monitor`](crate::Monitor) and its controls.
    ///
    /// It completes once every new consumer is subscribed, or a later reload takes its place.
    ///
    /// # Errors
    /// If any part of `pipeline` fails before then, the old pipeline goes on.
    pub fn reload(
        &self,
        pipeline: Pipeline,
    ) -> impl Future<Output = Result<(), ControlError>> + use<> {
        self.request(Request::Reload(pipeline.into()))
    }

    fn request(&self, request: Request) -> impl Future<Output = Result<(), ControlError>> + use<> {
        let (reply, result) = oneshot::channel();
        // If the run is over, this drops the reply.
        let _ = self.0.send((request, reply));
        async { result.await.unwrap_or(Err(ControlError::NotRunning)) }
    }
}
