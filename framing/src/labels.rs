//! What a producer says about a body: its compression and its charset.

use bytes::Bytes;

use crate::{Charset, InflateError, inflate::Format};

/// Each name may also have `x-` or `application/` before it.
const COMPRESSIONS: [(&str, Format); 14] = [
    ("gzip", Format::Gzip),
    ("zlib", Format::Zlib),
    ("deflate", Format::Deflate),
    ("zstd", Format::Zstd),
    ("zstandard", Format::Zstd),
    ("snappy", Format::Snappy),
    ("snappy-framed", Format::Snappy),
    ("lz4", Format::Lz4),
    ("br", Format::Brotli),
    ("brotli", Format::Brotli),
    ("bzip2", Format::Bzip2),
    ("bz2", Format::Bzip2),
    ("xz", Format::Xz),
    ("lzma", Format::Lzma),
];

/// Labels which say that nothing was done to the body.
const PLAIN: [&str; 5] = ["identity", "none", "binary", "7bit", "8bit"];

/// A media type that has one of these in it names a format that some codec reads.
const KNOWN_FORMATS: [&str; 7] = ["text/", "json", "proto", "avro", "pack", "cbor", "octet-stream"];

/// Each compression may cost as much as the limit allows, so only this many labels are read.
const MAX_ENCODINGS: usize = 4;

/// A label is quoted in an error up to this many characters.
const QUOTED_CHARACTERS: usize = 64;

/// The labels of one message. One that it lacks is empty. Letter case does not matter in any.
#[derive(Clone, Copy, Debug, Default)]
pub struct Labels<'a> {
    /// Compressions in the order in which they were applied, a charset, or both: `gzip, UTF-8`.
    pub content_encoding: &'a str,
    /// A media type, which may name a compression or have a `charset` parameter.
    pub content_type: &'a str,
    /// The header `compression`, as Celery sets it.
    pub compression: &'a str,
}

impl<'a> Labels<'a> {
    /// Whether the message has none of them.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.content_encoding.is_empty()
            && self.content_type.is_empty()
            && self.compression.is_empty()
    }

    /// Whether `name` is that of a compression.
    pub fn is_compression(name: &str) -> bool {
        compression(name.trim_ascii()).is_some()
    }

    /// These labels, with the compression `name` unless they have one or say `identity`.
    #[must_use]
    pub fn or_compression(self, name: &'a str) -> Self {
        let is_plain = self.encodings().any(|name| name.eq_ignore_ascii_case("identity"));
        if is_plain || self.compressions().iter().any(Option::is_some) {
            self
        } else {
            Self { compression: name, ..self }
        }
    }

    /// Decompresses `body` to at most `limit` bytes. Producers may name one compression in several
    /// labels, so only the first label that names any counts.
    pub fn inflate(&self, mut body: Bytes, limit: usize) -> Result<Bytes, InflateError> {
        for format in self.compressions().into_iter().rev().flatten() {
            if !body.is_empty() {
                body = format.variant_for(&body).inflate(&body, limit)?;
            }
        }
        Ok(body)
    }

    /// The declared charset, unless it is UTF-8. The content type's comes first, because some
    /// clients set `content_encoding` to UTF-8 whatever they send.
    pub fn charset(&self) -> Option<Charset> {
        let mut names = self.charset_parameter().into_iter().chain(self.encodings());
        names.find_map(Charset::named).filter(|charset| *charset != Charset::UTF_8)
    }

    /// A sentence about the first label that is not known, for the error of a body that has one.
    pub fn describe_unknown(&self) -> Option<String> {
        let is_charset = |name: &str| Charset::named(name).is_some();
        let is_coding = |name: &str| {
            compression(name).is_some() || PLAIN.iter().any(|it| it.eq_ignore_ascii_case(name))
        };
        let is_format = |name: &str| {
            let name = name.to_ascii_lowercase();
            is_coding(&name) || KNOWN_FORMATS.iter().any(|format| name.contains(format))
        };
        let encoding = self.encodings().find(|name| !is_coding(name) && !is_charset(name));
        let header = Some(self.compression.trim_ascii()).filter(|name| !is_coding(name));
        let labels = [
            ("content encoding", encoding),
            ("`compression` header", header),
            ("charset", self.charset_parameter().filter(|name| !is_charset(name))),
            ("content type", Some(media_type(self.content_type)).filter(|name| !is_format(name))),
        ];
        labels.into_iter().find_map(|(place, name)| {
            let name = name.filter(|name| !name.is_empty())?;
            Some(format!(
                "the message's {place} is `{name:.QUOTED_CHARACTERS$}`, which is not known"
            ))
        })
    }

    fn compressions(&self) -> [Option<Format>; MAX_ENCODINGS] {
        let mut formats = [None; MAX_ENCODINGS];
        for (format, name) in formats.iter_mut().zip(self.encodings()) {
            *format = compression(name);
        }
        if formats.iter().all(Option::is_none) {
            formats[0] = compression(self.compression.trim_ascii())
                .or_else(|| compression_of_media_type(media_type(self.content_type)));
        }
        formats
    }

    /// Spring AMQP writes `gzip, UTF-8`, and its older versions `gzip:UTF-8`.
    fn encodings(&self) -> impl Iterator<Item = &'a str> {
        let names = self.content_encoding.split_terminator([',', ':', ';']).map(str::trim_ascii);
        names.filter(|name| !name.is_empty()).take(MAX_ENCODINGS)
    }

    fn charset_parameter(&self) -> Option<&'a str> {
        let (_, parameters) = self.content_type.split_once(';')?;
        let mut parameters = parameters.split(';').filter_map(|it| it.split_once('='));
        let (_, value) =
            parameters.find(|(name, _)| name.trim().eq_ignore_ascii_case("charset"))?;
        Some(value.trim().trim_matches(['"', '\'']))
    }
}

/// A content type without its parameters.
pub fn media_type(content_type: &str) -> &str {
    content_type.split_once(';').map_or(content_type, |(name, _)| name).trim_ascii()
}

/// Reads `application/gzip`, and a suffix as in `application/json+gzip`.
fn compression_of_media_type(name: &str) -> Option<Format> {
    compression(name.rsplit_once('+').map_or(name, |(_, suffix)| suffix))
}

fn compression(label: &str) -> Option<Format> {
    let name = without_prefix(without_prefix(label, "application/"), "x-");
    let known = COMPRESSIONS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
    known.map(|(_, format)| *format)
}

#[inline]
fn without_prefix<'a>(text: &'a str, prefix: &str) -> &'a str {
    match text.split_at_checked(prefix.len()) {
        Some((start, rest)) if start.eq_ignore_ascii_case(prefix) => rest,
        _ => text,
    }
}

/// Decompresses `body` to at most `limit` bytes, if its `content_encoding` names a compression. Any
/// other label leaves it as it is. [`Labels`] also reads the other places that may name one.
#[inline]
pub fn inflate(body: Bytes, content_encoding: &[u8], limit: usize) -> Result<Bytes, InflateError> {
    let content_encoding = &String::from_utf8_lossy(content_encoding);
    Labels { content_encoding, ..Labels::default() }.inflate(body, limit)
}
