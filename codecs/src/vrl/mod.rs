//! The `vrl` codec: a Vector Remap Language program makes the events of each frame.

mod compile;
mod convert;
mod groks;
mod guard;
mod limits;

use std::{
    fs,
    panic::{AssertUnwindSafe, catch_unwind},
    path::{Path, PathBuf},
};

use bytes::Bytes;
use schemars::JsonSchema;
use serde::Deserialize;
use vrl::{
    compiler::{Program, TargetValue, TimeZone, runtime::Runtime},
    value::{ObjectMap, Secrets, Value as VrlValue},
};

use crate::decoder::{BuildError, DecodeError, Decoder, Events};

const BYTE_ORDER_MARK: &str = "\u{feff}";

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
    zone: TimeZone,
}

impl VrlDecoder {
    /// Compiles the program. A relative `file` starts at `folder`.
    pub fn new(options: &VrlOptions, folder: &Path) -> Result<Self, BuildError> {
        let program = match (&options.source, &options.file) {
            (Some(source), None) => {
                compile::program(source).map_err(|cause| BuildError::new("vrl.source", cause))?
            }
            (None, Some(file)) => {
                let path = folder.join(file);
                let source = fs::read_to_string(&path).map_err(|error| error.to_string());
                source.and_then(|source| compile::program(&source)).map_err(|cause| {
                    BuildError::new("vrl.file", format_args!("{}: {cause}", path.display()))
                })?
            }
            _ => {
                return Err(BuildError::new(
                    "vrl",
                    "give the program in either `source` or `file`",
                ));
            }
        };
        Ok(Self { program, zone: time_zone(options.timezone.as_deref().unwrap_or_default())? })
    }

    fn run(&self, message: Bytes) -> Result<VrlValue, String> {
        let mut target = target(ObjectMap::from([("message".into(), VrlValue::Bytes(message))]));
        let outcome = Runtime::default().resolve(&mut target, &self.program, &self.zone);
        outcome.map(|_| target.value).map_err(|error| error.to_string())
    }
}

impl Decoder for VrlDecoder {
    fn may_block(&self) -> bool {
        true
    }

    fn decode(&self, frame: Bytes, events: &mut Events) -> Result<(), DecodeError> {
        // The program gets the exact bytes of a binary frame, which it may know how to read.
        let text = simdutf8::basic::from_utf8(&frame).ok();
        let unmarked = text.and_then(|text| text.strip_prefix(BYTE_ORDER_MARK));
        let message = frame.slice_ref(unmarked.map_or(&frame, str::as_bytes));
        let result = without_panic(|| self.run(message))
            .map_err(|cause| DecodeError::other(format!("the VRL program failed: {cause}")))?;
        convert::push_events(result, &frame, text.is_some(), events)
    }
}

fn target(fields: ObjectMap) -> TargetValue {
    TargetValue { value: fields.into(), metadata: ObjectMap::new().into(), secrets: Secrets::new() }
}

fn time_zone(name: &str) -> Result<TimeZone, BuildError> {
    // VRL knows a zone only in its proper letter case.
    let known = jiff::tz::TimeZone::get(name).ok();
    let proper = known.as_ref().and_then(jiff::tz::TimeZone::iana_name).unwrap_or(name);
    TimeZone::parse(if name.eq_ignore_ascii_case("local") { "local" } else { proper }).ok_or_else(
        || {
            let remedy = "use `local`, `UTC` or a name such as `Europe/Paris`";
            BuildError::new("vrl.timezone", format_args!("unknown time zone `{name}`; {remedy}"))
        },
    )
}

/// A fault in VRL's many parsers must cost only the frame that met it. Nothing that `work` can
/// change outlives it.
fn without_panic<T>(work: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let formatted = panic.downcast_ref::<String>().map(String::as_str);
        let cause = formatted.or_else(|| panic.downcast_ref().copied()).unwrap_or("no cause given");
        Err(format!("VRL panicked: {cause}"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_an_error_with_its_message() {
        let index = std::hint::black_box(7);
        assert_eq!(without_panic::<()>(|| panic!("at {index}")), Err("VRL panicked: at 7".into()));
        assert_eq!(without_panic::<()>(|| panic!("plain")), Err("VRL panicked: plain".into()));
    }
}
