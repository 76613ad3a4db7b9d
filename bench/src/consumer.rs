//! A program that runs a pipeline file: ours, or another to compare it with.

use std::{fs, path::Path, str::FromStr};

use anyhow::{Context, Error, Result, bail, ensure};
use serde_json::{Map, Value, json};

/// Stands for the pipeline file in a command.
const PLACEHOLDER: &str = "{}";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sink {
    /// JSON lines on standard output.
    Pipe,
    Blackhole,
    /// OTLP over HTTP, to this port on the loopback address.
    Otlp {
        port: u16,
    },
}

#[derive(Clone, Debug)]
pub struct Consumer {
    pub name: String,
    pub sink: Sink,
    command: Vec<String>,
}

impl Consumer {
    pub fn ours(binary: &str, sink: Sink) -> Self {
        let name = match sink {
            Sink::Pipe => "amqp-source",
            Sink::Blackhole => "amqp-source:blackhole",
            Sink::Otlp { .. } => "amqp-source:otlp",
        };
        let command = [binary, "run", "-c", PLACEHOLDER].map(String::from).into();
        Self { name: name.into(), sink, command }
    }

    /// Writes a pipeline into `folder`, with acknowledgements on and these settings for each
    /// `amqp` source, and returns the command that runs it.
    pub fn prepare(&self, sources: &[Value], folder: &Path) -> Result<Vec<String>> {
        self.prepare_with_remap(sources, None, folder)
    }

    /// Likewise, with a `remap` transform in front of the sink if there is a `program`.
    pub fn prepare_with_remap(
        &self,
        sources: &[Value],
        program: Option<&str>,
        folder: &Path,
    ) -> Result<Vec<String>> {
        let mut named = Map::new();
        for (index, settings) in sources.iter().enumerate() {
            let mut source = settings.clone();
            source["type"] = "amqp".into();
            named.insert(format!("in{index}"), source);
        }
        let mut sink = match self.sink {
            Sink::Pipe => json!({"type": "console", "encoding": {"codec": "json"}}),
            Sink::Blackhole => json!({"type": "blackhole"}),
            Sink::Otlp { port } => {
                json!({"type": "otlp", "endpoint": format!("http://127.0.0.1:{port}")})
            }
        };
        sink["inputs"] = named.keys().cloned().collect();
        sink["acknowledgements"] = json!({"enabled": true});
        let mut pipeline = json!({"sources": named});
        if let Some(program) = program {
            let remap = json!({"type": "remap", "inputs": sink["inputs"], "source": program});
            (pipeline["transforms"], sink["inputs"]) = (json!({"remap": remap}), json!(["remap"]));
        }
        pipeline["sinks"] = json!({"out": sink});
        let file = folder.join("pipeline.yaml");
        fs::write(&file, format!("{pipeline:#}"))?;
        let file = file.to_string_lossy();
        Ok(self.command.iter().map(|word| word.replace(PLACEHOLDER, &file)).collect())
    }
}

/// Reads `NAME[:blackhole]=COMMAND`.
impl FromStr for Consumer {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, command) = text.split_once('=').context("expected NAME[:blackhole]=COMMAND")?;
        let sink = match name.split_once(':') {
            None => Sink::Pipe,
            Some((_, "blackhole")) => Sink::Blackhole,
            Some((_, other)) => bail!("unknown sink `{other}`; leave it out, or use `blackhole`"),
        };
        ensure!(command.contains(PLACEHOLDER), "the command needs {{}} for the pipeline file");
        let command = shlex::split(command).context("the command has an unclosed quote")?;
        Ok(Self { name: name.into(), sink, command })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_keeps_quoted_words_and_gets_the_pipeline_file() {
        let folder = tempfile::tempdir().unwrap();
        let consumer: Consumer = "other:blackhole='my agent' --config={}".parse().unwrap();
        let command = consumer.prepare(&[json!({"queue": "q"})], folder.path()).unwrap();

        let file = folder.path().join("pipeline.yaml");
        assert_eq!(command, ["my agent".to_owned(), format!("--config={}", file.display())]);
        let pipeline: Value = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
        assert_eq!(pipeline["sinks"]["out"]["type"], "blackhole");
    }
}
