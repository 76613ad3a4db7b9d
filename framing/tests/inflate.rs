#![allow(clippy::unwrap_used, missing_docs)]

mod support;

use std::io::{Read, Write};

use amqp_source_framing::{DEFAULT_MAX_INFLATED_BYTES, InflateError, inflate_gelf};
use bytes::Bytes;
use lzma_rust2::{XzOptions, XzWriter};
use support::{gzip, random_bytes, zlib};

fn inflate(body: &[u8], label: &str, limit: usize) -> Result<Bytes, InflateError> {
    amqp_source_framing::inflate(Bytes::copy_from_slice(body), label.as_bytes(), limit)
}

fn zstd(data: &[u8]) -> Vec<u8> {
    zstd::encode_all(data, 1).unwrap()
}

fn lz4(data: &[u8]) -> Vec<u8> {
    let mut encoder = lz4_flex::frame::FrameEncoder::new(Vec::new());
    encoder.write_all(data).unwrap();
    encoder.finish().unwrap()
}

fn snappy(data: &[u8]) -> Vec<u8> {
    snap::raw::Encoder::new().compress_vec(data).unwrap()
}

fn java_snappy(data: &[u8]) -> Vec<u8> {
    let block = snappy(data);
    [&b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01"[..], &(block.len() as u32).to_be_bytes(), &block].concat()
}

/// One uncompressed meta-block of up to 64 KiB, and the empty one that ends a stream.
fn brotli(data: &[u8]) -> Vec<u8> {
    let header = (data.len() as u32 - 1) << 4 | 1 << 20;
    [&header.to_le_bytes()[..3], data, b"\x03"].concat()
}

fn read_all(mut encoder: impl Read) -> Vec<u8> {
    let mut out = Vec::new();
    encoder.read_to_end(&mut out).unwrap();
    out
}

fn bzip2(data: &[u8]) -> Vec<u8> {
    read_all(bzip2::read::BzEncoder::new(data, bzip2::Compression::fast()))
}

fn xz(data: &[u8]) -> Vec<u8> {
    let mut encoder = XzWriter::new(Vec::new(), XzOptions::with_preset(0)).unwrap();
    encoder.write_all(data).unwrap();
    encoder.finish().unwrap()
}

fn every_encoding(data: &[u8]) -> [(&'static str, Vec<u8>); 14] {
    let wrapped = zlib(data);
    let bare = wrapped[2..wrapped.len() - 4].to_vec();
    [
        ("gzip", gzip(data)),
        (" X-GZip ", gzip(data)),
        ("ZLIB", wrapped.clone()),
        ("deflate", wrapped),
        ("Deflate", bare),
        ("zstd", zstd(data)),
        ("snappy", snappy(data)),
        ("x-snappy", java_snappy(data)),
        ("lz4", lz4(data)),
        ("LZ4", lz4_flex::compress_prepend_size(data)),
        ("br", brotli(data)),
        ("bzip2", bzip2(data)),
        ("xz", xz(data)),
        ("lzma", xz(data)),
    ]
}

#[test]
fn every_encoding_round_trips_up_to_the_limit_and_no_further() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..20 {
        let data = random_bytes(&mut rng, 1..300).repeat(rng.usize(1..200));
        for (label, body) in every_encoding(&data) {
            assert_eq!(inflate(&body, label, data.len()).unwrap(), data, "{label}");
            let error = inflate(&body, label, data.len() - 1).unwrap_err();
            assert!(matches!(error, InflateError::TooLarge { .. }), "{label}: {error}");
        }
    }
}

#[test]
fn a_charset_may_follow_the_label() {
    assert_eq!(inflate(&gzip(b"a"), "gzip, UTF-8", 1).unwrap(), "a");
    assert_eq!(inflate(&zlib(b"a"), "deflate:utf-8", 1).unwrap(), "a");
}

#[test]
fn other_labels_and_empty_bodies_are_left_as_they_are() {
    let body = gzip(b"a");
    for label in ["", "identity", "UTF-8", "gzipped"] {
        assert_eq!(inflate(&body, label, 1).unwrap(), body);
    }
    assert_eq!(inflate(b"", "gzip", 1).unwrap(), "");
}

#[test]
fn members_and_frames_are_joined() {
    assert_eq!(inflate(&[gzip(b"a"), gzip(b"b")].concat(), "gzip", 9).unwrap(), "ab");
    type Encode = fn(&[u8]) -> Vec<u8>;
    let encoders: [(_, Encode); 5] =
        [("zstd", zstd), ("lz4", lz4), ("snappy", java_snappy), ("bzip2", bzip2), ("xz", xz)];
    for (label, encode) in encoders {
        let body = [encode(b"a"), encode(b"b")].concat();
        assert_eq!(inflate(&body, label, 2).unwrap(), "ab", "{label}");
        assert!(matches!(inflate(&body, label, 1), Err(InflateError::TooLarge { .. })), "{label}");
    }
}

#[test]
fn a_body_that_is_cut_or_has_more_after_it_is_an_error() {
    let data = b"some text, and some more text";
    for (label, body) in every_encoding(data) {
        let cuts = (1..body.len()).map(|length| body[..length].to_vec());
        let longer = [&b"x"[..], b"a longer run of garbage"].map(|tail| [&body, tail].concat());
        for (body, limit) in cuts.chain(longer).flat_map(|it| [(it.clone(), data.len()), (it, 99)])
        {
            let result = inflate(&body, label, limit);
            assert!(
                matches!(result, Err(InflateError::Invalid { .. })),
                "{label} {body:?} {result:?}"
            );
        }
    }
}

#[test]
fn a_bomb_is_refused_at_the_default_limit() {
    let body = gzip(&vec![b' '; 1 << 20]).repeat(300);
    let error = inflate(&body, "gzip", DEFAULT_MAX_INFLATED_BYTES).unwrap_err();
    assert_eq!(
        error.to_string(),
        "the gzip data inflates to more than the limit of 67108864 bytes"
    );
}

#[test]
fn a_huge_zstd_window_is_refused() {
    let with_window = |log: u8| [0x28, 0xb5, 0x2f, 0xfd, 0, (log - 10) << 3, 0x09, 0, 0, b'a'];
    assert_eq!(inflate(&with_window(27), "zstd", 9).unwrap(), "a");
    assert!(inflate(&with_window(30), "zstd", 9).unwrap_err().to_string().contains("memory"));
}

#[test]
fn huge_windows_false_sizes_and_floods_of_streams_are_refused() {
    let lzma = |dictionary: u32| [&[0x5d][..], &dictionary.to_le_bytes(), &[0; 13]].concat();
    assert_eq!(inflate(&lzma(64 << 20), "lzma", 9).unwrap(), "");
    for (label, body) in [
        ("lzma", lzma(1 << 30)),
        // An empty stream with the extension for a window of 1 GiB.
        ("br", b"\x11\xde".to_vec()),
        ("snappy", b"\xff\xff\xff\x0f\0a".to_vec()),
        ("lz4", b"\0\0\0\x02\x10a".to_vec()),
        ("lz4", lz4(b"a").repeat(1025)),
        ("bzip2", bzip2(b"a").repeat(1025)),
    ] {
        let result = inflate(&body, label, DEFAULT_MAX_INFLATED_BYTES);
        assert!(matches!(result, Err(InflateError::Invalid { .. })), "{label} {result:?}");
    }
}

#[test]
fn snappys_framing_format_is_read() {
    let body = read_all(snap::read::FrameEncoder::new(&b"some text"[..]));
    assert_eq!(inflate(&body, "snappy", 9).unwrap(), "some text");
    assert!(matches!(inflate(&body, "snappy", 8), Err(InflateError::TooLarge { .. })));
    assert!(inflate(&body[..body.len() - 1], "snappy", 9).is_err());
}

#[test]
fn several_compressions_are_undone_from_the_last() {
    assert_eq!(inflate(&brotli(&gzip(b"a")), "gzip, br", 99).unwrap(), "a");
}

#[test]
fn a_damaged_body_never_passes_the_limit() {
    let mut rng = fastrand::Rng::with_seed(2);
    for (label, sample) in every_encoding(&b"some text, and more. ".repeat(9)) {
        for _ in 0..300 {
            let mut body = sample.clone();
            for _ in 0..rng.usize(1..4) {
                let at = rng.usize(..body.len());
                body[at] = if rng.bool() { rng.u8(..) } else { body[at] ^ 1 << rng.u8(..8) };
            }
            assert!(inflate(&body, label, 200).map_or(true, |out| out.len() <= 200), "{label}");
        }
    }
}

#[test]
fn gelf_is_recognised_by_its_first_bytes() {
    for body in [gzip(b"{}"), zlib(b"{}"), b"{}".to_vec()] {
        assert_eq!(inflate_gelf(body.into(), 9).unwrap(), "{}");
    }
    assert_eq!(inflate_gelf("xyz".into(), 9).unwrap(), "xyz");
}
