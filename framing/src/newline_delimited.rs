//! The `newline_delimited` method.

use bytes::Bytes;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{BuildError, Framer, Frames, OversizedAction, limit::Limit, text};

/// Options of the `newline_delimited` method.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NewlineDelimitedOptions {
    /// The longest line in bytes, without its ending. The default is 64 MiB.
    #[schemars(range(min = 1))]
    pub max_length: Option<usize>,
    /// What becomes of a longer line. Default: `undecodable`.
    pub oversized_action: OversizedAction,
}

pub(crate) struct NewlineDelimited(pub Limit);

impl NewlineDelimited {
    pub(crate) fn new(options: &NewlineDelimitedOptions) -> Result<Self, BuildError> {
        let limit = Limit::new("newline_delimited.max_length", options.max_length)?;
        Ok(Self(limit.with_action(options.oversized_action)))
    }
}

impl Framer for NewlineDelimited {
    fn splits_text(&self) -> bool {
        true
    }

    fn split(&mut self, body: Bytes, frames: &mut Frames) {
        let mut start = text::start(&body);
        for end in memchr::memchr_iter(b'\n', &body).chain([body.len()]) {
            if let Some(line) = text::line_content(&body[start..end]) {
                self.0.push(body.slice(start..start + line.len()), frames);
            }
            if frames.overflowed() {
                return;
            }
            start = end + 1;
        }
    }
}
