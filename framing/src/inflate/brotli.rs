use std::io::{self, Read};

use brotli_decompressor::{
    BrotliDecoderParameter::BROTLI_DECODER_PARAM_LARGE_WINDOW, Decompressor,
};
use bytes::Bytes;

use super::read_within;

const BUFFER_BYTES: usize = 4096;

pub(super) fn read(input: &mut &[u8], limit: usize) -> io::Result<Option<Bytes>> {
    let mut decoder = Decompressor::new(input, BUFFER_BYTES);
    // RFC 7932 allows a window of 16 MiB. The crate also accepts an extension that allows 1 GiB.
    decoder.set_parameter(BROTLI_DECODER_PARAM_LARGE_WINDOW, 0);
    let inflated = read_within(&mut decoder, limit)?;
    // The decoder reports bytes that follow the end only when it is read once more.
    if inflated.is_some() && !matches!(decoder.read(&mut [0]), Ok(0)) {
        return Err(io::Error::other("other bytes follow its end"));
    }
    Ok(inflated)
}
