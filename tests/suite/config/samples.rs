//! Every file in `config-examples/`, and every YAML sample in the manual, loads and is valid.
//!
//! A `yaml` block is a whole pipeline if it has `sources:`. Any other is completed: it holds
//! `sinks:` for a source named `rabbit`, or a pipeline's other keys, or the keys of one source.
//! A block with more after its language, as in `yaml title=compose.yaml`, is some other document.

use std::{
    fs,
    path::{Path, PathBuf},
};

use amqp_source::{Pipeline, Registry};
use regex::{Captures, Regex};
use tempfile::TempDir;

use super::schema::validate;
use crate::support::tls_file;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const SOURCE: &str = "{type: amqp, connection_string: 'amqp://localhost'}";
const SINK: &str = "  everything: {type: blackhole, inputs: ['*']}";

fn files(folder: &str, extension: &str) -> Vec<PathBuf> {
    let files = fs::read_dir(Path::new(ROOT).join(folder)).unwrap();
    let files = files.map(|file| file.unwrap().path());
    files.filter(|file| file.extension().is_some_and(|found| found == extension)).collect()
}

fn needs_missing_feature(yaml: &str) -> bool {
    let features = [
        (cfg!(feature = "amqp10"), r#"protocol: ['"]?1\.0|rabbitmq-stream:"#),
        (cfg!(feature = "avro"), "codec: avro"),
        (cfg!(feature = "elasticsearch"), "type: elasticsearch"),
        (cfg!(feature = "http"), "type: http"),
        (cfg!(feature = "prometheus"), "type: prometheus"),
        (cfg!(feature = "otlp"), "(codec|type): otlp"),
        (cfg!(feature = "protobuf"), "codec: protobuf"),
        (cfg!(feature = "schema-registry"), "schema_registry:"),
        (cfg!(feature = "vrl"), "codec: vrl|transforms:"),
    ];
    features.iter().any(|(has, usage)| !has && Regex::new(usage).unwrap().is_match(yaml))
}

/// Gives a value to each variable that has no default.
fn with_variables(yaml: &str) -> String {
    let value = |name: &Captures| match &name[1] {
        name if name.contains("ENDPOINT") => "http://localhost:4318",
        name if name.contains("URL") => "amqp://localhost",
        _ => "secret",
    };
    Regex::new(r"\$\{(\w+)\}").unwrap().replace_all(yaml, value).into()
}

/// Each block with the number of its first line.
fn yaml_blocks(page: &str) -> Vec<(usize, String)> {
    let (mut lines, mut blocks) = (page.lines().zip(1..), Vec::new());
    while let Some((line, number)) = lines.next() {
        if let Some(indent) = line.strip_suffix("```yaml") {
            let block = lines.by_ref().map(|(line, _)| line.strip_prefix(indent).unwrap_or(line));
            let block: Vec<_> = block.take_while(|line| *line != "```").collect();
            blocks.push((number + 1, block.join("\n")));
        }
    }
    blocks
}

fn completed(block: &str) -> String {
    let has = |key: &str| block.lines().any(|line| line.starts_with(key));
    if has("sources:") {
        block.into()
    } else if has("sinks:") {
        let sinks = block.replacen("sinks:", &format!("sinks:\n{SINK}"), 1);
        format!("{sinks}\nsources: {{rabbit: {SOURCE}}}")
    } else if has("status:") || has("data_dir:") {
        format!("{block}\nsources: {{rabbit: {SOURCE}}}\nsinks:\n{SINK}")
    } else {
        let keys = block.replace('\n', "\n    ");
        format!("sources:\n  rabbit:\n    {keys}\n    <<: {SOURCE}\nsinks:\n{SINK}")
    }
}

/// The files that samples may name: those in `config-examples/`, and the test certificates.
fn sample_folder() -> TempDir {
    let folder = TempDir::new().unwrap();
    let examples = fs::read_dir(Path::new(ROOT).join("config-examples")).unwrap();
    let examples = examples.map(|file| file.unwrap().path());
    for file in examples.chain(["ca.pem", "client.pem", "client.key", "client.p12"].map(tls_file)) {
        std::os::unix::fs::symlink(&file, folder.path().join(file.file_name().unwrap())).unwrap();
    }
    fs::write(folder.path().join("token"), "secret").unwrap();
    folder
}

/// Loads each sample, and fails with the place of every one that is at fault.
fn check(samples: Vec<(String, String)>) {
    assert!(samples.len() > 5, "the samples were not found");
    let folder = sample_folder();
    let file = folder.path().join("sample-under-test.yaml");
    let fault = |(place, yaml): &(String, String)| {
        fs::write(&file, with_variables(yaml)).unwrap();
        let loaded = Pipeline::load(&file, &Registry::default()).map_err(|error| error.to_string());
        loaded.and_then(|_| validate(yaml)).err().map(|error| format!("{place}: {error}"))
    };
    let usable = samples.iter().filter(|(_, yaml)| !needs_missing_feature(yaml));
    let faults: Vec<_> = usable.filter_map(fault).collect();
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}

#[test]
fn every_example_file_loads() {
    let sample = |file: PathBuf| (file.display().to_string(), fs::read_to_string(file).unwrap());
    check(files("config-examples", "yaml").into_iter().map(sample).collect());
}

#[test]
fn every_yaml_sample_in_the_manual_loads() {
    let mut samples = Vec::new();
    for page in [files(".", "md"), files("docs", "md")].concat() {
        for (line, block) in yaml_blocks(&fs::read_to_string(&page).unwrap()) {
            samples.push((format!("{}:{line}", page.display()), completed(&block)));
        }
    }
    check(samples);
}

#[test]
fn every_page_with_a_rust_sample_is_a_doctest() {
    let doctests = fs::read_to_string(Path::new(ROOT).join("src/doc_samples.rs")).unwrap();
    for page in [files(".", "md"), files("docs", "md")].concat() {
        let name = page.file_name().unwrap().display();
        let has_rust = fs::read_to_string(&page).unwrap().contains("```rust");
        let is_listed = doctests.contains(&format!("/{name}\""));
        assert!(is_listed || !has_rust, "add {name} to src/doc_samples.rs");
    }
}
