//! The `vrl` codec: a program makes the events of each frame.

use std::path::{Path, PathBuf};

use bytes::Bytes;
use schemars::JsonSchema;
use serde::Deserialize;
use vrl::value::{ObjectMap, Value};

use super::{
    BYTE_ORDER_MARK,
    convert::{FromVrl, ToVrl, events_of},
    failure::Failure,
    program::{Outcome, Program},
};
use crate::{
    decoder::{BuildError, DecodeError, Decoder, Events},
    event::{Event, Log, Metadata},
};

/// Options of the `vrl` codec.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct VrlOptions {
    /// The program. The frame is `.message`, and `.` is the event when the program ends; an
    /// array there is one event for each element.
    pub source: Option<String>,
    /// A file with the program, in place of `source`.
    pub file: Option<PathBuf>,
    /// The time zone of timestamps that state none, such as `Europe/Paris` or `UTC`. The default
    /// is `local`, the machine's.
    pub timezone: Option<String>,
}

/// The `vrl` codec. A frame on which the program fails or aborts is undecodable.
#[derive(Clone, Debug)]
pub struct VrlDecoder {
    program: Program,
}

impl VrlDecoder {
    /// Compiles the program. A relative `file` starts at `folder`.
    pub fn new(options: &VrlOptions, folder: &Path) -> Result<Self, BuildError> {
        let VrlOptions { source, file, timezone } = options;
        let program =
            Program::load(source.as_deref(), file.as_deref(), timezone.as_deref(), folder);
        program.map(|program| Self { program }).map_err(|error| {
            let keys = ["vrl.source", "vrl.file", "vrl.timezone"];
            let key = keys.into_iter().find(|key| key.strip_prefix("vrl.") == Some(error.key));
            BuildError { key: key.unwrap_or("vrl"), ..error }
        })
    }
}

impl Decoder for VrlDecoder {
    fn may_block(&self) -> bool {
        true
    }

    fn reads_text(&self, _: &Metadata) -> bool {
        true
    }

    fn may_redact(&self) -> bool {
        true
    }

    fn decode(&self, frame: Bytes, events: &mut Events) -> Result<(), DecodeError> {
        // The program gets the exact bytes of a binary frame, which it may know how to read.
        let text = simdutf8::basic::from_utf8(&frame).ok();
        let unmarked = text.and_then(|text| text.strip_prefix(BYTE_ORDER_MARK));
        let message = frame.slice_ref(unmarked.map_or(&frame, str::as_bytes));
        let fields = ObjectMap::from([("message".into(), Value::Bytes(message))]);
        let used = &self.program.metadata;
        let metadata =
            used.before(events.metadata(), Some(frame.clone()), None, &mut ToVrl::default());
        let metadata = metadata.map_err(|limit| DecodeError::other(Failure::Input(limit)))?;
        let input_bytes = frame.len() + events.metadata().footprint();
        let target = match self.program.run(
            (fields.into(), metadata),
            false,
            input_bytes,
            &mut events.time_budget,
        )? {
            Outcome::Ended { target, .. } => target,
            Outcome::Aborted(failure) => return Err(DecodeError::other(failure)),
        };
        // No event gets the exact frame, since that has whatever the program removed.
        let own_metadata = used.after(target.metadata, None, events)?;
        for result in events_of(target.value) {
            let log = Log::from_value(FromVrl(events).value(result, None, 0)?);
            let mut event = Event::new(log, events.metadata().clone());
            if let Some(own_metadata) = &own_metadata {
                event.set_vector_metadata(own_metadata.clone());
            }
            events.push_event(event)?;
        }
        Ok(())
    }
}
