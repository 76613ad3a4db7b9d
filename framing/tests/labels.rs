#![allow(clippy::unwrap_used, missing_docs)]

mod support;

use amqp_source_framing::Labels;
use bytes::Bytes;
use support::{gzip, zlib};

fn labels<'a>([content_encoding, content_type, compression]: [&'a str; 3]) -> Labels<'a> {
    Labels { content_encoding, content_type, compression }
}

#[test]
fn any_label_may_name_the_compression_and_it_is_undone_once() {
    for (names, body) in [
        (["utf-8", "application/json", "application/x-gzip"], zlib(b"a")),
        (["", "", "GZIP"], gzip(b"a")),
        (["", "Application/GZip; charset=utf-8", ""], gzip(b"a")),
        (["", "application/json+gzip", ""], gzip(b"a")),
        (["gzip", "application/x-gzip", "application/x-gzip"], gzip(b"a")),
        (["gzip, ISO-8859-1", "", ""], gzip(b"a")),
        (["binary", "application/json", "none"], b"a".to_vec()),
    ] {
        assert_eq!(labels(names).inflate(body.into(), 9).unwrap(), "a", "{names:?}");
        assert_eq!(labels(names).describe_unknown(), None);
    }
}

#[test]
fn a_declared_charset_is_converted() {
    for (names, body) in [
        (["", "text/plain; charset=ISO-8859-1", ""], &b"\xf6l"[..]),
        (["utf-8", "text/plain;format=flowed; Charset = \"cp1252\"", ""], b"\xf6l"),
        (["gzip:latin-1", "", ""], b"\xf6l"),
        (["utf-16-le", "", ""], b"\xf6\0l\0"),
        (["UTF-16", "", ""], b"\xfe\xff\0\xf6\0l"),
    ] {
        let charset = labels(names).charset().unwrap();
        assert_eq!(charset.to_utf8(&Bytes::from(body)).unwrap(), "öl", "{names:?}");
    }
    for name in ["", "UTF-8", "utf8", "utf_8", "US-ASCII", "gzip", "klingon", "iso-2022-kr"] {
        assert_eq!(labels([name, "", ""]).charset(), None, "{name}");
    }
    let error = labels(["utf-16be", "", ""]).charset().unwrap().to_utf8(&"odd".into()).unwrap_err();
    assert!(error.to_string().starts_with("the text is not valid UTF-16BE"));
}

#[test]
fn an_unknown_label_is_named() {
    for (names, expected) in [
        (["gzip, lzo", "", ""], "content encoding is `lzo`"),
        (["", "", "application/x-lzo"], "`compression` header is `application/x-lzo`"),
        (["", "text/plain; charset=utf-32", ""], "charset is `utf-32`"),
        (["binary", "application/x-pickle", ""], "content type is `application/x-pickle`"),
    ] {
        let sentence = labels(names).describe_unknown().unwrap();
        assert_eq!(sentence, format!("the message's {expected}, which is not known"));
    }
}

#[test]
fn any_label_gives_utf8_or_an_error() {
    let parts =
        ["gzip", "x-", "utf-16", "shift_jis", "charset=", ";", ",", "\"", "+", "é", "-", " "];
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..5000 {
        let names: [String; 3] =
            [(); 3].map(|()| (0..rng.usize(..4)).map(|_| rng.choice(parts).unwrap()).collect());
        let labels = labels(names.each_ref().map(String::as_str));
        let body = Bytes::from(support::random_bytes(&mut rng, 0..9));
        assert!(labels.inflate(body.clone(), 9).map_or(true, |out| out.len() <= 9));
        assert!(labels.describe_unknown().is_none_or(|sentence| sentence.len() < 200));
        if let Some(Ok(text)) = labels.charset().map(|charset| charset.to_utf8(&body)) {
            assert!(str::from_utf8(&text).is_ok() && text.len() <= 3 * body.len());
        }
    }
}
