//! The framing methods, and compression.

use super::{wire::*, *};

#[test]
fn lines_may_end_in_crlf_be_blank_or_lack_their_end() {
    check(
        lines("bytes"),
        ["one\r\n\r\ntwo\r\nthree", "four"],
        texts(["one", "two", "three", "four"]),
    );
}

#[test]
fn an_empty_body_is_an_event_of_the_bytes_codec_under_any_framing() {
    check(lines("bytes"), ["", "\n", "one"], texts(["", "one"]));
}

#[test]
fn the_headers_of_an_empty_body_are_written_by_default() {
    let headers = json!({"queue": "orders"});
    let messages = || ["", "1"].map(|body| Message::new(body).headers(headers.clone()));
    check(codec("bytes"), messages(), json!([{"headers": headers}, {"headers": ABSENT}]));
    for settings in [codec("json"), lines("json")] {
        let want = json!([{"headers": headers, "decode_error": ANY}, {"headers": ABSENT}]);
        check(settings, messages(), want);
    }
    let want = json!([{"h": headers, "headers": ABSENT}, {"h": headers}]);
    check(merged(codec("bytes"), json!({"headers_key": "h"})), messages(), want);
}

#[test]
fn a_bad_line_costs_only_itself() {
    let want = json!([{"n": 1}, {"decode_error": ANY, "message": "oops"}, {"n": 3}]);
    check(lines("json"), ["{\"n\":1}\noops\n{\"n\":3}\n"], want);
}

#[test]
fn messages_with_no_events_do_not_fill_the_window() {
    let settings = merged(lines("json"), json!({"prefetch_count": 2}));
    check(settings, ["\n", "", "\n", "\r\n", "\n", "{\"n\":1}"], json!([{"n": 1}]));
}

#[test]
fn any_character_can_be_the_delimiter() {
    let settings = framed("bytes", "character_delimited", json!({"delimiter": ";"}));
    check(settings, ["x;y;z"], texts(["x", "y", "z"]));
}

#[test]
fn a_length_may_be_short_and_little_endian() {
    let options = json!({"length_field_length": 2, "length_field_is_big_endian": false});
    check(framed("bytes", "length_delimited", options), ["\x02\0xy\x01\0z"], texts(["xy", "z"]));
}

#[test]
fn a_frame_that_is_cut_short_is_kept() {
    check(
        framed("bytes", "length_delimited", json!({})),
        ["\0\0\0\x01x\0\0\0\x07yy", "\0\0\0\x01z"],
        json!([{"message": "x"}, {"decode_error": ANY, "message": "\0\0\0\x07yy"}, {"message": "z"}]),
    );
}

#[test]
fn a_long_body_of_varint_frames_is_read_to_its_end() {
    let frames: Vec<_> = (0..300).map(|n| format!("{n:0200}")).collect();
    let body = frames.iter().flat_map(|frame| [varint(200), frame.clone().into()]).flatten();
    let settings = framed("bytes", "varint_length_delimited", json!({}));
    check(settings, [Vec::from_iter(body)], texts(frames));
}

#[test]
fn an_oversized_counted_frame_costs_only_itself() {
    check(
        framed("bytes", "octet_counting", json!({"max_length": 6})),
        ["10 01234567894 fine"],
        json!([{"decode_error": ANY, "message": "0123456789"}, {"message": "fine"}]),
    );
}

#[test]
fn a_body_is_inflated_by_its_content_encoding() {
    let bodies = [
        ("gzip", gzip("1\n2")),
        ("zlib", zlib("3")),
        ("Deflate", zlib("4")),
        ("ZSTD", zstd("5")),
        ("UTF-8", "6".into()),
    ];
    let messages = bodies.map(|(label, body)| Message::new(body).content_encoding(label));
    check(lines("bytes"), messages, texts(["1", "2", "3", "4", "5", "6"]));
}

#[test]
fn a_body_that_inflates_past_the_limit_is_kept_as_it_came() {
    let bomb = gzip(vec![b' '; 1 << 20]).repeat(300);
    check(
        lines("bytes"),
        [Message::new(&bomb).content_encoding("gzip"), Message::new("fine")],
        json!([{"decode_error": ANY, "raw_base64": base64(&bomb)}, {"message": "fine"}]),
    );
}
