#![no_main]

use amqp_source_framing::Labels;
use bytes::Bytes;

const LIMIT: usize = 1 << 20;

/// Each label, with the first bytes that select one of its forms.
const CHOICES: [(&str, &[u8]); 16] = [
    ("gzip", b""),
    ("deflate", b""),
    ("zstd", b"\x28\xb5\x2f\xfd"),
    ("snappy", b""),
    ("snappy", b"\xff\x06\0\0sNaPpY"),
    ("snappy", b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01"),
    ("lz4", b""),
    ("lz4", b"\x04\x22\x4d\x18\x60\x40\x82"),
    ("br", b""),
    ("bzip2", b"BZh11AY&SY"),
    ("xz", b"\xfd7zXZ\0\0\0\xff\x12\xd9\x41"),
    ("lzma", b""),
    ("utf-16", b""),
    ("shift_jis", b""),
    ("iso-2022-jp", b""),
    ("gb18030", b""),
];

// The first byte picks a content encoding. The rest is the body, and also the other two labels.
libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&choice, rest)) = input.split_first() else { return };
    let (content_encoding, start) = CHOICES[usize::from(choice) % CHOICES.len()];
    let text = String::from_utf8_lossy(rest);
    let (content_type, compression) = text.split_once('\n').unwrap_or_default();
    let labels = Labels { content_encoding, content_type, compression };
    labels.describe_unknown();
    let Ok(body) = labels.inflate(Bytes::from([start, rest].concat()), LIMIT) else { return };
    assert!(body.len() <= LIMIT.max(start.len() + rest.len()));
    if let Some(Ok(text)) = labels.charset().map(|charset| charset.to_utf8(&body)) {
        assert!(str::from_utf8(&text).is_ok());
    }
});
