//! Runs `peer.py`, by itself or as one of the brokers in `brokers.py`.

use std::{
    fs,
    process::{Child, Command},
};

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::support::{merged, wait_for};

/// Debian's `python3-qpid-proton` is installed for this one.
const PYTHON: &str = "/usr/bin/python3";

pub struct Peer {
    child: Child,
    output: NamedTempFile,
}

impl Peer {
    pub fn start() -> Self {
        Self::run("peer.py", &[])
    }

    /// The peer as a class of `brokers.py`.
    pub fn playing(broker: &str) -> Self {
        Self::run("brokers.py", &[broker])
    }

    pub fn redirecting(broker: &str, to: &Self) -> Self {
        Self::run("brokers.py", &[broker, &to.reports("port")[0].to_string()])
    }

    fn run(script: &str, arguments: &[&str]) -> Self {
        let output = NamedTempFile::new().unwrap();
        let mut command = Command::new(PYTHON);
        command.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/suite/amqp10"));
        command.args(["-B", script]).args(arguments).stdout(output.reopen().unwrap());
        let mut peer = Self { child: command.spawn().unwrap(), output };
        wait_for("the peer to listen", || {
            assert!(peer.child.try_wait().unwrap().is_none(), "install python3-qpid-proton");
            !peer.reports("port").is_empty()
        });
        peer
    }

    pub fn url(&self) -> String {
        format!("amqp://127.0.0.1:{}", self.reports("port")[0])
    }

    /// A source that reads JSON from the peer, with `settings` on top.
    pub fn source(&self, settings: Value) -> Value {
        let source = json!({
            "type": "amqp",
            "connection_string": self.url(),
            "protocol": "1.0",
            "decoding": {"codec": "json"},
        });
        merged(source, settings)
    }

    /// Each value that the peer has reported under this name.
    pub fn reports(&self, name: &str) -> Vec<Value> {
        let text = fs::read_to_string(&self.output).unwrap();
        let lines = text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        lines.filter_map(|line| line.get(name).cloned()).collect()
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
