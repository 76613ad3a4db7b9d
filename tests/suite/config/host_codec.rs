//! A host's codec can do all that a built-in one can.

use std::{fs, path::Path};

use amqp_source::{
    BoxError, Bytes, Pipeline, Registry,
    config::{ConfigError, SourceConfig},
    decoding::{BytesDecoder, DecodeError, Decoder, Events},
    event::Event,
};
use serde::Deserialize;
use tempfile::TempDir;

use super::with_source;

/// Its producers send `*` and a count in place of that many lines of `x`.
#[derive(Deserialize)]
struct Runs {
    #[serde(default)]
    keeps_empty_bodies: bool,
}

impl Decoder for Runs {
    fn decode(&self, frame: Bytes, events: &mut Events) -> Result<(), DecodeError> {
        BytesDecoder.decode(frame, events)
    }

    fn keeps_empty_bodies(&self) -> bool {
        self.keeps_empty_bodies
    }

    fn decompress(&self, body: Bytes, limit: usize) -> Result<Bytes, DecodeError> {
        let Some(count) = body.strip_prefix(b"*") else { return Ok(body) };
        // This panics on a count that is no number, as a careless codec would.
        let count: usize = str::from_utf8(count).unwrap().parse().unwrap();
        if count * 2 > limit {
            return Err(DecodeError::other(format!("more than {limit} bytes")));
        }
        Ok("x\n".repeat(count).into())
    }
}

fn decode(keys: &str, body: &'static str) -> Vec<Event> {
    let config = format!("{{connection_string: 'amqp://localhost', queue: q, {keys}}}");
    let registry = Registry::default().with_codec("runs", |codec: Runs| Ok(codec));
    let source = registry.source("in", SourceConfig::from_yaml(&config).unwrap()).unwrap();
    source.decoder().decode(body.into(), None)
}

fn messages(events: &[Event]) -> Vec<&str> {
    events.iter().map(|it| it.as_log().unwrap().get("message").unwrap().as_str().unwrap()).collect()
}

const LINES: &str = "framing: {method: newline_delimited}";

#[test]
fn it_decompresses_a_body_before_the_framing() {
    let events = decode(&format!("{LINES}, decoding: {{codec: runs}}"), "*3");
    assert_eq!(messages(&events), ["x", "x", "x"]);
}

#[test]
fn a_body_that_it_cannot_decompress_is_kept() {
    for (body, cause) in [("*501", "more than 1000 bytes"), ("*many", "the decoder panicked")] {
        let events = decode("max_inflated_bytes: 1000, decoding: {codec: runs}", body);
        assert_eq!(messages(&events), [body]);
        assert_eq!(events[0].decode_error().unwrap().to_string(), cause);
    }
}

#[test]
fn it_is_not_asked_to_decompress_a_chunk() {
    let events = decode("framing: {method: chunked_gelf}, decoding: {codec: runs}", "*3");
    assert_eq!(messages(&events), ["*3"]);
}

#[test]
fn it_chooses_whether_an_empty_body_is_an_event() {
    for (keeps, expected) in [(true, &[""][..]), (false, &[])] {
        let keys =
            format!("{LINES}, decoding: {{codec: runs, runs: {{keeps_empty_bodies: {keeps}}}}}");
        assert_eq!(messages(&decode(&keys, "")), expected);
    }
}

#[test]
fn it_reads_files_beside_the_pipeline_and_names_the_option_at_fault() {
    #[derive(Deserialize)]
    struct Options {
        schema_file: String,
    }

    fn build(options: Options, folder: &Path) -> Result<BytesDecoder, BoxError> {
        fs::read(folder.join(options.schema_file))
            .map_err(|error| ConfigError::new("schema_file", error))?;
        Ok(BytesDecoder)
    }

    let registry = Registry::default().with_codec_and_folder("mine", build);
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("pipeline.yaml");
    let keys = "queue: q\ndecoding:\n  codec: mine\n  mine:\n    schema_file: mine.schema";
    fs::write(&file, with_source(keys)).unwrap();

    let error = Pipeline::load(&file, &registry).err().unwrap();
    assert_eq!(error.key(), "sources.in.decoding.mine.schema_file");
    assert_eq!(error.line(), Some(9));
    fs::write(folder.path().join("mine.schema"), "").unwrap();
    Pipeline::load(&file, &registry).unwrap();
}
