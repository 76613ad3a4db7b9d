//! What may stand before a datum in its frame: a single object's header, or Confluent's prefix.

use std::sync::{Once, OnceLock};

use super::{FORMAT, schema::Fingerprints, schema_support::mention_confluent_prefix};
use crate::decoder::DecodeError;

const SINGLE_OBJECT_MARKER: &[u8] = b"\xc3\x01";

#[derive(Debug)]
pub(super) struct Envelope {
    fingerprints: Fingerprints,
    pub prefixed: bool,
    first_id: OnceLock<u32>,
    second_id_warning: Once,
}

impl Envelope {
    pub(super) fn new(fingerprints: Fingerprints, prefixed: bool) -> Self {
        Self { fingerprints, prefixed, first_id: OnceLock::new(), second_id_warning: Once::new() }
    }

    /// Calls `read` with the offset of the datum in `frame`.
    #[inline]
    pub(super) fn open(
        &self,
        frame: &[u8],
        read: impl FnOnce(usize) -> Result<(), DecodeError>,
    ) -> Result<(), DecodeError> {
        let marked = frame.strip_prefix(SINGLE_OBJECT_MARKER).and_then(<[u8]>::first_chunk);
        let start = match marked {
            Some(found) if self.fingerprints.contains(found) => {
                SINGLE_OBJECT_MARKER.len() + found.len()
            }
            Some(found) if self.prefixed => return Err(self.other_schema(found)),
            // The marker is also the number -98, which a plain datum may begin with.
            _ if !self.prefixed => 0,
            _ if let [0, a, b, c, d, ..] = *frame => {
                self.note_id(u32::from_be_bytes([a, b, c, d]));
                5
            }
            _ => {
                let cause = "no schema ID prefix, though `strip_schema_id_prefix` is set";
                return Err(DecodeError::syntax(FORMAT, 0, cause));
            }
        };
        read(start).map_err(|error| match (start, marked) {
            (0, Some(found)) => prefer(self.other_schema(found), error),
            (0, None) => mention_confluent_prefix(
                error,
                frame,
                "set `strip_schema_id_prefix` or `schema_registry`",
            ),
            _ => error,
        })
    }

    /// Data of another schema often reads with no error, and with its values in the wrong fields.
    #[inline]
    fn note_id(&self, id: u32) {
        let first = *self.first_id.get_or_init(|| id);
        if id != first {
            self.second_id_warning.call_once(|| {
                tracing::warn!(
                    "messages have the schema IDs {first} and {id}, but `strip_schema_id_prefix` \
                     reads them all with one schema, so values may land in the wrong fields; \
                     set `decoding.schema_registry`"
                );
            });
        }
    }

    fn other_schema(&self, found: &[u8; 8]) -> DecodeError {
        let [found, own] = [*found, self.fingerprints[0]].map(u64::from_le_bytes);
        let cause = format!("the fingerprint is {found:016x}, and the schema's is {own:016x}");
        DecodeError::syntax(FORMAT, SINGLE_OBJECT_MARKER.len(), cause)
    }
}

/// Of two failed readings, the `likely` one's error, unless the `other` passed a message's limit.
pub(super) fn prefer(likely: DecodeError, other: DecodeError) -> DecodeError {
    if other.is_message_limit() { other } else { likely }
}
