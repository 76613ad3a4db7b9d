//! Pipeline files: what loads, what is refused and how, the schema, and the manual's samples.

mod errors;
mod formats;
mod forms;
mod host_codec;
// The reference lists the keys of a build that has every feature.
#[cfg(all(feature = "amqp10", feature = "avro", feature = "otlp"))]
#[cfg(all(feature = "protobuf", feature = "vrl"))]
mod reference;
mod samples;
mod schema;
#[cfg(feature = "vrl")]
mod transforms;
mod vector;

use std::fs;

use amqp_source::{Pipeline, Registry, config::ConfigError};
use tempfile::TempDir;

/// A pipeline whose source and sink have these lines added, from lines 5 and 9 if there is one each.
fn pipeline(source: &str, sink: &str) -> String {
    let indent = |lines: &str| lines.replace('\n', "\n    ");
    format!(
        "sources:\n  in:\n    type: amqp\n    connection_string: amqp://user:canary@localhost\n    {}\n\
         sinks:\n  out:\n    inputs: [in]\n    {}\n",
        indent(source),
        indent(sink),
    )
}

fn with_source(lines: &str) -> String {
    pipeline(lines, "type: stdout")
}

fn with_sink(lines: &str) -> String {
    pipeline("", lines)
}

fn load(text: impl AsRef<[u8]>) -> Result<Pipeline, ConfigError> {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("pipeline.yaml");
    fs::write(&file, text).unwrap();
    Pipeline::load(file, &Registry::default())
}

/// Checks that the error names the file, line and key, says `remedy`, and shows no password.
#[track_caller]
fn assert_refused(text: &str, line: usize, key: &str, remedy: &str) {
    let Err(error) = load(text) else { panic!("this loads:\n{text}") };
    let message = error.to_string();
    assert!(message.contains(&format!("pipeline.yaml:{line}: ")), "not line {line}: {message}");
    assert_eq!(error.key(), key, "{message}");
    assert!(message.contains(remedy), "no {remedy:?} in: {message}");
    assert!(!format!("{message} {error:?}").to_lowercase().contains("canary"), "{message}");
}
