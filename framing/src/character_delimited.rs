//! The `character_delimited` method.

use bytes::Bytes;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};

use crate::{
    BuildError, Framer, Frames, OversizedAction, limit::Limit, newline_delimited::NewlineDelimited,
    text,
};

/// Options of the `character_delimited` method.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CharacterDelimitedOptions {
    /// The ASCII character between frames, such as `"|"`, `"\t"` or `"\0"`.
    #[serde(deserialize_with = "one_character")]
    pub delimiter: char,
    /// The longest frame in bytes, without its delimiter. The default is 64 MiB.
    #[serde(default)]
    #[schemars(range(min = 1))]
    pub max_length: Option<usize>,
    /// What becomes of a longer frame. Default: `undecodable`.
    #[serde(default)]
    pub oversized_action: OversizedAction,
}

struct CharacterDelimited {
    delimiter: u8,
    limit: Limit,
}

pub(crate) fn build(options: &CharacterDelimitedOptions) -> Result<Box<dyn Framer>, BuildError> {
    let limit = Limit::new("character_delimited.max_length", options.max_length)?;
    let limit = limit.with_action(options.oversized_action);
    match u8::try_from(options.delimiter) {
        Ok(b'\n') => Ok(Box::new(NewlineDelimited(limit))),
        Ok(delimiter @ ..0x80) => Ok(Box::new(CharacterDelimited { delimiter, limit })),
        _ => Err(BuildError::new(
            "character_delimited.delimiter",
            format!("{:?} is not ASCII; use a character such as \"|\"", options.delimiter),
        )),
    }
}

impl Framer for CharacterDelimited {
    fn splits_text(&self) -> bool {
        true
    }

    fn split(&mut self, body: Bytes, frames: &mut Frames) {
        let mut start = text::start(&body);
        for end in memchr::memchr_iter(self.delimiter, &body).chain([body.len()]) {
            if start < end {
                self.limit.push(body.slice(start..end), frames);
            }
            if frames.overflowed() {
                return;
            }
            start = end + 1;
        }
    }
}

fn one_character<'de, D: Deserializer<'de>>(deserializer: D) -> Result<char, D::Error> {
    String::deserialize(deserializer)?.parse().map_err(|_| {
        de::Error::custom(
            r#"the delimiter is one character; put an escape in double quotes, such as "\t" or "\0""#,
        )
    })
}
