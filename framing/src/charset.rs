//! Converts text from the charset that its producer declared.

use std::borrow::Cow;

use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8};

/// A charset of the WHATWG Encoding Standard.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Charset(&'static Encoding);

/// Some bytes mean nothing in the declared charset.
#[derive(Debug, thiserror::Error)]
#[error("the text is not valid {}, which the message declares as its charset", .0.0.name())]
pub struct CharsetError(Charset);

impl Charset {
    pub(crate) const UTF_8: Self = Self(UTF_8);

    pub(crate) fn named(name: &str) -> Option<Self> {
        // The standard reads ASCII as windows-1252, but other bytes under that name are mostly UTF-8.
        if ["utf-8", "us-ascii", "ascii"].iter().any(|known| known.eq_ignore_ascii_case(name)) {
            return Some(Self::UTF_8);
        }
        let lookup = |name: &str| Encoding::for_label_no_replacement(name.as_bytes());
        // Python has a hyphen more, as in `utf-16-le` and `latin-1`.
        let pythons = || name.rsplit_once(['-', '_']).and_then(|(a, b)| lookup(&[a, b].concat()));
        lookup(name).or_else(pythons).map(Self)
    }

    /// The same text in UTF-8, which is at most three times as long.
    pub fn to_utf8(self, text: &Bytes) -> Result<Bytes, CharsetError> {
        match self.0.decode(text) {
            (_, _, true) => Err(CharsetError(self)),
            (Cow::Borrowed(same), ..) => Ok(text.slice_ref(same.as_bytes())),
            (Cow::Owned(converted), ..) => Ok(converted.into_boxed_str().into_boxed_bytes().into()),
        }
    }
}
