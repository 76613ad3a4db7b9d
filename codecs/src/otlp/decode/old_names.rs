//! Names the cause when a request has no record because its producer speaks a draft of OTLP.

use super::FORMAT;
use crate::{
    decoder::DecodeError,
    protobuf_wire::{Reader, Wire::Sized},
};

/// Fields that were renamed or removed before OTLP 1.0, each with the one that took its place.
const OLD_NAMES: [(&str, &str); 11] = [
    ("instrumentationLibraryLogs", "scopeLogs"),
    ("instrumentationLibraryMetrics", "scopeMetrics"),
    ("instrumentationLibrarySpans", "scopeSpans"),
    ("logs", "logRecords"),
    ("intGauge", "gauge"),
    ("doubleGauge", "gauge"),
    ("intSum", "sum"),
    ("doubleSum", "sum"),
    ("intHistogram", "histogram"),
    ("doubleHistogram", "histogram"),
    ("doubleSummary", "summary"),
];

/// The number that the `instrumentationLibrary` lists had in a resource's group, in their last version.
const OLD_LIST_NUMBER: u32 = 1000;

pub(super) fn in_json(text: &str) -> Option<DecodeError> {
    let is_same = |written: &str, name: &str| {
        let letters = written.bytes().filter(|byte| *byte != b'_');
        letters
            .map(|byte| byte.to_ascii_lowercase())
            .eq(name.bytes().map(|it| it.to_ascii_lowercase()))
    };
    let before_colons = text.split(':').filter_map(|part| part.trim_end().strip_suffix('"'));
    before_colons.filter_map(|part| part.rsplit('"').next()).find_map(|written| {
        let (old, new) = OLD_NAMES.iter().find(|(old, _)| is_same(written, old))?;
        Some(error(old, new))
    })
}

pub(super) fn in_binary(request: &[u8]) -> Option<DecodeError> {
    let mut request = Reader::new(request);
    while let (_, Sized(mut group)) = request.field().ok()?? {
        while let Some((number, _)) = group.field().ok()? {
            if number == OLD_LIST_NUMBER {
                return Some(error("instrumentation_library_*", "scope_*"));
            }
        }
    }
    None
}

fn error(old: &str, new: &str) -> DecodeError {
    let cause =
        format!("`{old}` is a name from before OTLP 1.0, and is now `{new}`; upgrade the producer");
    DecodeError::content(FORMAT, cause)
}
