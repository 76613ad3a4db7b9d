//! Where a message goes when it cannot be delivered: a queue beside the source's, or else a file.
//!
//! # The stored format
//!
//! Both forms are version 2. Version 1 lacks `reader` and `owed`, so such a copy belongs to any
//! reader of its queue, and gives every sink every event. The same holds for a message that another
//! program puts in the queue, which counts as quarantined when a command first reads it. A record
//! of a later version, or a damaged one, is reported and left where it is.
//!
//! In the queue, a copy has the original's body, headers and properties. It is persistent. It lacks
//! the properties `expiration`, `priority`, `user_id` and `cluster_id` and the headers `CC` and
//! `BCC`, since those would make the broker expire, reorder, refuse or reroute it. Names that are
//! not UTF-8 are repaired. A replay reads the envelope, which has the exact bytes of all the
//! original headers and properties.
//!
//! | Header | In the file | Holds |
//! | --- | --- | --- |
//! | `x-quarantine-version` | `version` | 2 |
//! | `x-quarantine-time` | `time` | When it was quarantined |
//! | `x-quarantine-cause` | `cause` | Why, in up to 1,000 bytes |
//! | `x-quarantine-sink` | `sink` | The sink that refused it, if one did |
//! | `x-quarantine-reader` | `reader` | JSON with `source`, and with `group` or `bindings` if it has them. A binding is `[exchange, routing key, arguments]`. |
//! | `x-quarantine-owed` | `owed` | JSON, as below. It is missing if the message was never decoded, or is a chunk of a frame. |
//! | `x-quarantine-exchange` | `exchange_base64` | The original exchange |
//! | `x-quarantine-routing-key` | `routing_key_base64` | The original routing key |
//! | `x-quarantine-offset` | `offset` | The stream offset, or else the delivery tag |
//! | `x-quarantine-timestamp` | `timestamp` | The message's timestamp, or else its time of receipt |
//! | `x-quarantine-format` | `format` | How the envelope is encoded |
//! | `x-quarantine-envelope` | `envelope_base64` | The original headers and properties |
//! | `x-quarantine-pass` | | A number by which a command knows the copies that it has published again |
//! | The message's body | `body_base64` | The original body, still compressed if it was |
//!
//! | Format | The envelope is |
//! | --- | --- |
//! | `amqp-0-9-1` | The property flags and property list of the content header |
//! | `amqp-1.0` | Every section but the body |
//! | `amqp-1.0-sections` | The sections before a structured body. The body is the remaining sections, still encoded. |
//!
//! In `{"events":3,"sinks":{"archive":[],"collector":[[1,1]]}}`, the message has three events and
//! `collector` lacks the second. An event is `[index, lineage]`. The lineage is 0 if it could not
//! be decoded, and 1 if it has passed no transform. Each transform makes it the 32-bit FNV-1a of
//! its name, the old lineage and the number of events that it made of this one, both little-endian,
//! plus the event's place among those.
//!
//! The file is `DATA_DIR/quarantine/SOURCE-QUEUE-HASH.jsonl`, with one JSON object on each line.
//! `QUEUE` is the quarantine queue's name, and the parts are formed as for a stream's position
//! file. Only its owner can read the folder. Processes append under a `.lock` file and sync before
//! they acknowledge. A replay or a purge rewrites the file when it ends.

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
pub(crate) use store::{keep_copies, run_with_store};
