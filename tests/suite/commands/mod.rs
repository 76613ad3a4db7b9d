//! The binary's commands and options.

mod files;
mod init;
mod logs;
mod publish;
mod run;
mod tail;
pub mod terminal;
mod test;
mod top;

use std::io::{self, Write};

use crate::support::{Client, Launch, Process, broker_url, unique_name};

/// An exchange with no queue, which is removed on drop.
struct Exchange {
    name: String,
    kind: &'static str,
    client: Client,
}

impl Exchange {
    fn new(kind: &'static str) -> Self {
        let exchange = Self { name: unique_name(), kind, client: Client::connect() };
        exchange.client.declare_exchange(&exchange.name, kind);
        exchange
    }

    fn address(&self, key: &str) -> String {
        format!("{}://{}/{key}", self.kind, self.name)
    }

    /// Runs `publish` with `lines` on standard input.
    fn publish(&self, key: &str, options: &[&str], lines: impl AsRef<[u8]>) {
        let publish = command(["publish", &self.address(key)]).args(options);
        assert!(publish.stdin(input(lines)).start().wait().success());
    }

    /// Starts `tail` or `top`, and returns once it is consuming.
    fn look(&self, name: &str, key: &str, options: &[&str]) -> Process {
        let process = command([name, &self.address(key)]).args(options).start();
        process.wait_for_log("consuming");
        process
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.client.clean_up(&self.name);
    }
}

/// The binary, aimed at the test broker.
fn command<const N: usize>(arguments: [&str; N]) -> Launch {
    Launch::new(arguments).env("AMQP_URL", broker_url())
}

/// A pipe that gives `content` and ends.
fn input(content: impl AsRef<[u8]>) -> io::PipeReader {
    let ((reader, mut writer), content) = (io::pipe().unwrap(), content.as_ref().to_vec());
    std::thread::spawn(move || writer.write_all(&content));
    reader
}

/// Runs to a failure with this exit status, and returns the log.
#[track_caller]
fn fails(launch: Launch, status: i32, saying: &str) -> String {
    let mut process = launch.start();
    assert_eq!(process.wait().code(), Some(status));
    assert!(process.log().contains(saying), "the log does not say {saying:?}");
    process.log()
}

/// The value of the first `name=value` in a log.
fn logged(log: &str, name: &str) -> String {
    let (_, rest) = log.split_once(&format!(" {name}=")).unwrap();
    rest.split_whitespace().next().unwrap().into()
}
