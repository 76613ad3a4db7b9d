//! Undoes the compression of a body, within a limit.
//!
//! | Name, also after `x-` or `application/` | Format |
//! | --- | --- |
//! | `gzip` | gzip, one member or several; or zlib, which Celery sends under this name |
//! | `zlib` | zlib |
//! | `deflate` | zlib, or a bare deflate stream |
//! | `zstd`, `zstandard` | Zstandard, one frame or several |
//! | `snappy`, `snappy-framed` | A raw block, the framing format, or the stream of Java's library |
//! | `lz4` | Frames, or one block after its size in four bytes |
//! | `br`, `brotli` | Brotli |
//! | `bzip2`, `bz2` | bzip2, one stream or several |
//! | `xz`, `lzma` | xz, one stream or several; under `lzma`, the older format too |
//!
//! A window may have 128 MiB in Zstandard, 16 MiB in Brotli and 64 MiB in xz. A body may have 1,024
//! frames of LZ4 or streams of bzip2.

#[cfg(feature = "brotli")]
mod brotli;
#[cfg(feature = "lz4")]
mod lz4;
#[cfg(feature = "snappy")]
mod snappy;

use std::io::{self, Read};

use bytes::Bytes;
#[cfg(feature = "bzip2")]
use bzip2::bufread::BzDecoder;
use flate2::bufread::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};
#[cfg(feature = "xz")]
use lzma_rust2::{LzmaReader, XzReader};

/// The most bytes that a body may decompress to, unless the source says otherwise.
pub const DEFAULT_MAX_INFLATED_BYTES: usize = 64 << 20;

/// A window of 128 MiB, which the highest level of zstd asks for.
#[cfg(feature = "zstd")]
const MAX_ZSTD_WINDOW_LOG: u32 = 27;

/// Room for the 64 MiB dictionary of xz's highest preset, and the decoder's own state.
#[cfg(feature = "xz")]
const MAX_XZ_MEMORY_KIB: u32 = 65 << 10;

/// The decoders of bzip2 and LZ4 clear megabytes for each stream, however short it is.
#[cfg(any(feature = "bzip2", feature = "lz4"))]
const MAX_STREAMS: usize = 1024;

#[cfg(feature = "bzip2")]
const BZIP2_MAGIC: &[u8] = b"BZh";
const XZ_MAGIC: &[u8] = b"\xfd7zXZ\0";

/// Why a body could not be decompressed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum InflateError {
    /// The body decompresses to more than the limit.
    #[error("the {format} data inflates to more than the limit of {limit} bytes")]
    TooLarge {
        /// The compression's name.
        format: &'static str,
        /// The limit, in bytes.
        limit: usize,
    },
    /// The body is damaged, cut short, followed by other bytes, or not in this format.
    #[error("invalid {format} data near byte {offset}: {cause}")]
    Invalid {
        /// The compression's name.
        format: &'static str,
        /// How much of the body had been read.
        offset: usize,
        /// What is wrong.
        cause: io::Error,
    },
    /// The compression was left out of this build.
    #[error("this build cannot decompress {format}; turn on the cargo feature `{feature}`")]
    Unsupported {
        /// The compression's name.
        format: &'static str,
        /// The cargo feature that has it.
        feature: &'static str,
    },
}

#[derive(Debug, thiserror::Error)]
#[error("the format's cargo feature is off")]
struct MissingFeature;

/// Decompresses `body` to at most `limit` bytes, if its first bytes are those of gzip or zlib.
/// GELF senders compress without saying so.
#[inline]
pub fn inflate_gelf(body: Bytes, limit: usize) -> Result<Bytes, InflateError> {
    match *body {
        [0x1f, 0x8b, ..] => Format::Gzip.inflate(&body, limit),
        [0x78, ..] if has_zlib_header(&body) => Format::Zlib.inflate(&body, limit),
        _ => Ok(body),
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Format {
    Gzip,
    Zlib,
    Deflate,
    Zstd,
    Snappy,
    Lz4,
    Brotli,
    Bzip2,
    Xz,
    Lzma,
}

impl Format {
    /// Producers use some names for two formats, which the first bytes of `body` tell apart.
    pub(crate) fn variant_for(self, body: &[u8]) -> Self {
        match self {
            // Celery's `gzip` is zlib. So is HTTP's `deflate`, but many send the bare stream.
            Self::Gzip | Self::Deflate if has_zlib_header(body) => Self::Zlib,
            // Python's `lzma` module writes xz.
            Self::Lzma if body.starts_with(XZ_MAGIC) => Self::Xz,
            format => format,
        }
    }

    pub(crate) fn inflate(self, body: &[u8], limit: usize) -> Result<Bytes, InflateError> {
        let (format, mut rest) = (self.name(), body);
        let cause = match self.read(&mut rest, limit) {
            Ok(None) => return Err(InflateError::TooLarge { format, limit }),
            Ok(Some(inflated)) if rest.is_empty() => return Ok(inflated),
            Ok(Some(_)) => io::Error::other("other bytes follow its end"),
            Err(cause) if cause.get_ref().is_some_and(|it| it.is::<MissingFeature>()) => {
                let feature = if let Self::Lzma = self { Self::Xz.name() } else { format };
                return Err(InflateError::Unsupported { format, feature });
            }
            Err(cause) => cause,
        };
        Err(InflateError::Invalid { format, offset: body.len() - rest.len(), cause })
    }

    fn read(self, input: &mut &[u8], limit: usize) -> io::Result<Option<Bytes>> {
        match self {
            Self::Gzip => read_within(MultiGzDecoder::new(input), limit),
            Self::Zlib => read_within(ZlibDecoder::new(input), limit),
            Self::Deflate => read_within(DeflateDecoder::new(input), limit),
            #[cfg(feature = "zstd")]
            Self::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(input)?;
                decoder.window_log_max(MAX_ZSTD_WINDOW_LOG)?;
                read_within(decoder, limit)
            }
            #[cfg(feature = "snappy")]
            Self::Snappy => snappy::read(input, limit),
            #[cfg(feature = "lz4")]
            Self::Lz4 => lz4::read(input, limit),
            #[cfg(feature = "brotli")]
            Self::Brotli => brotli::read(input, limit),
            #[cfg(feature = "bzip2")]
            Self::Bzip2 => read_streams(input, limit, BZIP2_MAGIC, |input, most, out| {
                BzDecoder::new(input).take(most).read_to_end(out)
            }),
            #[cfg(feature = "xz")]
            Self::Xz => read_within(XzReader::new_mem_limit(input, true, MAX_XZ_MEMORY_KIB), limit),
            #[cfg(feature = "xz")]
            Self::Lzma => {
                read_within(LzmaReader::new_mem_limit(input, MAX_XZ_MEMORY_KIB, None)?, limit)
            }
            #[allow(unreachable_patterns, reason = "a build may have every format")]
            _ => Err(io::Error::other(MissingFeature)),
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Gzip => "gzip",
            Self::Zlib => "zlib",
            Self::Deflate => "deflate",
            Self::Zstd => "zstd",
            Self::Snappy => "snappy",
            Self::Lz4 => "lz4",
            Self::Brotli => "brotli",
            Self::Bzip2 => "bzip2",
            Self::Xz => "xz",
            Self::Lzma => "lzma",
        }
    }
}

/// Returns `None` if there is more than `limit` to read.
fn read_within(mut reader: impl Read, limit: usize) -> io::Result<Option<Bytes>> {
    let mut out = Vec::new();
    reader.by_ref().take(limit as u64).read_to_end(&mut out)?;
    if out.len() == limit && reader.read(&mut [0])? > 0 {
        return Ok(None);
    }
    // Events keep the whole allocation alive, and only its length is counted against memory.
    Ok(Some(out.into_boxed_slice().into()))
}

/// Like [`read_within`], for streams that follow one another and each start with `magic`.
/// `read_one` appends one stream, or as much of it as it is told.
#[cfg(any(feature = "bzip2", feature = "lz4"))]
fn read_streams(
    input: &mut &[u8],
    limit: usize,
    magic: &[u8],
    read_one: impl Fn(&mut &[u8], u64, &mut Vec<u8>) -> io::Result<usize>,
) -> io::Result<Option<Bytes>> {
    let mut out = Vec::new();
    for _ in 0..MAX_STREAMS {
        read_one(input, ((limit - out.len()) as u64).saturating_add(1), &mut out)?;
        if out.len() > limit {
            return Ok(None);
        }
        if !input.starts_with(magic) {
            return Ok(Some(out.into_boxed_slice().into()));
        }
    }
    Err(io::Error::other(format!("it has more than {MAX_STREAMS} streams")))
}

/// RFC 1950: the method is deflate, and the first two bytes are a multiple of 31.
fn has_zlib_header(body: &[u8]) -> bool {
    let header = body.first_chunk().copied().map(u16::from_be_bytes);
    header.is_some_and(|header| header & 0x8f00 == 0x0800 && header % 31 == 0)
}
