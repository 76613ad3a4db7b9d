//! The codecs that compress the blocks of a container file.

use std::io::{self, Read};

use bzip2::bufread::MultiBzDecoder;
use lzma_rust2::XzReader;

use super::{FORMAT, MAX_INFLATED_BYTES};
use crate::decoder::DecodeError;

/// Room for the 64 MiB dictionary of xz's highest preset, and the decoder's own state.
const MAX_XZ_MEMORY_KIB: u32 = 65 << 10;

#[derive(Clone, Copy)]
pub(super) enum Compression {
    Deflate,
    Snappy,
    Zstandard,
    Bzip2,
    Xz,
}

impl Compression {
    pub(super) fn named(name: &[u8]) -> Result<Option<Self>, DecodeError> {
        match name {
            b"null" => Ok(None),
            b"deflate" => Ok(Some(Self::Deflate)),
            b"snappy" => Ok(Some(Self::Snappy)),
            b"zstandard" => Ok(Some(Self::Zstandard)),
            b"bzip2" => Ok(Some(Self::Bzip2)),
            b"xz" => Ok(Some(Self::Xz)),
            _ => Err(DecodeError::content(
                FORMAT,
                format!(
                    "the container's codec is `{:.40}`, not null, deflate, snappy, zstandard, bzip2 or xz",
                    String::from_utf8_lossy(name)
                ),
            )),
        }
    }

    /// Fills `block`, and fails if it would take more than `room`.
    pub(super) fn inflate(self, stored: &[u8], room: usize, block: &mut Vec<u8>) -> io::Result<()> {
        let past_room = room as u64 + 1;
        let len = match self {
            Self::Deflate => {
                flate2::bufread::DeflateDecoder::new(stored).take(past_room).read_to_end(block)?
            }
            Self::Zstandard => {
                zstd::Decoder::with_buffer(stored)?.take(past_room).read_to_end(block)?
            }
            Self::Bzip2 => MultiBzDecoder::new(stored).take(past_room).read_to_end(block)?,
            Self::Xz => XzReader::new_mem_limit(stored, true, MAX_XZ_MEMORY_KIB)
                .take(past_room)
                .read_to_end(block)?,
            Self::Snappy => return inflate_snappy(stored, room, block),
        };
        check_room(len, room)
    }
}

fn inflate_snappy(stored: &[u8], room: usize, block: &mut Vec<u8>) -> io::Result<()> {
    let (data, checksum) = stored.split_last_chunk().ok_or(io::ErrorKind::UnexpectedEof)?;
    let len = snap::raw::decompress_len(data)?;
    check_room(len, room)?;
    *block = vec![0; len];
    snap::raw::Decoder::new().decompress(data, block)?;
    if crc32fast::hash(block) != u32::from_be_bytes(*checksum) {
        return Err(io::Error::other("the checksum is wrong"));
    }
    Ok(())
}

fn check_room(len: usize, room: usize) -> io::Result<()> {
    if len > room {
        return Err(io::Error::other(format!("the container passes {MAX_INFLATED_BYTES} bytes")));
    }
    Ok(())
}
