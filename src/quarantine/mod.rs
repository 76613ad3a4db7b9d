//! Where a message goes when it cannot be delivered: a queue beside the source's, or else a file.

mod contents;
mod debt;
mod file;
mod headers;
mod listing;
mod queue_reader;
mod queue_writer;
mod record;
mod replay;
mod republisher;
mod selection;
mod store;

pub use contents::QuarantinePass;
pub use listing::{QuarantineReader, QuarantinedMessage};
pub use replay::Replayed;
pub(crate) use replay::replay_source;
pub use selection::QuarantineSelection;
pub(crate) use store::{keep_copy, run_with_store};
