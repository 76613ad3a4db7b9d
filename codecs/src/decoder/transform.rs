use super::{DecodeError, Events};
use crate::event::Event;

/// Changes, splits or drops events after they are decoded. It is built once and shared.
///
/// It is called on threads that may block, for several messages at once, and it may get an event
/// again. What it makes still reaches the sinks in the order of the messages.
pub trait Transform: Send + Sync + 'static {
    /// Adds what becomes of `event` to `output`, which the events of one message share.
    ///
    /// Adding nothing drops the event on purpose. On an error, what this call added is taken back,
    /// and the event's message goes to the quarantine. The error is logged, so it must not quote
    /// what the transform was to remove. A changed clone of `event` still has its
    /// [frame](Event::frame), and one that is made with [`Events::push`] has none.
    fn apply(&self, event: &Event, output: &mut Events) -> Result<(), DecodeError>;
}
