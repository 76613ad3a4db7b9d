//! The binary as a process.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fs::{self, File},
    io::{BufRead, BufReader},
    ops::Range,
    process::{Child, Command, ExitStatus, Stdio},
    sync::{Arc, Mutex},
    thread::{self, JoinHandle},
};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{eventually, merged};

/// The binary, with no arguments yet.
pub fn binary() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_amqp-source"));
    command.env("TZ", "UTC").env("NO_COLOR", "1").env_remove("RUST_LOG");
    command
}

/// A pipeline from the source `in` to JSON on standard output.
pub fn pipeline(source: Value) -> Value {
    json!({"sources": {"in": source}, "sinks": {"out": {"type": "stdout", "inputs": ["in"]}}})
}

/// A process that has yet to start.
pub struct Launch {
    command: Command,
    folder: TempDir,
    read: bool,
}

impl Launch {
    /// The binary with these arguments.
    pub fn new(arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        let (mut command, folder) = (binary(), TempDir::new().unwrap());
        command.args(arguments).current_dir(&folder).stdin(Stdio::null()).stdout(Stdio::piped());
        command.stderr(File::create(folder.path().join("stderr")).unwrap());
        Self { command, folder, read: true }
    }

    /// `amqp-source COMMAND -c FILE`. A pipeline that names no `data_dir` gets one of its own.
    pub fn with_pipeline(command: &str, pipeline: Value) -> Self {
        let launch = Self::new([command, "-c", "pipeline.yaml"]);
        let pipeline = merged(json!({"data_dir": launch.folder.path().join("data")}), pipeline);
        launch.file("pipeline.yaml", format!("{pipeline:#}"))
    }

    /// `amqp-source run`.
    pub fn run(pipeline: Value) -> Self {
        Self::with_pipeline("run", pipeline)
    }

    /// Writes a file beside the pipeline, in the process's working folder.
    pub fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        fs::write(self.folder.path().join(name), content).unwrap();
        self
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(arguments);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn stdin(mut self, input: impl Into<Stdio>) -> Self {
        self.command.stdin(input);
        self
    }

    pub fn stdout(mut self, output: impl Into<Stdio>) -> Self {
        self.command.stdout(output);
        self
    }

    /// Nobody reads standard output until [`Process::read_output`].
    pub fn stalled(self) -> Self {
        Self { read: false, ..self }
    }

    pub fn start(mut self) -> Process {
        let child = self.command.spawn().unwrap();
        let mut process =
            Process { child, folder: self.folder, lines: Arc::default(), reader: None };
        if self.read {
            process.read_output();
        }
        process
    }
}

/// A run of the binary. It is killed on drop, and its log is printed if the test is failing.
pub struct Process {
    child: Child,
    /// Its working folder.
    pub folder: TempDir,
    lines: Arc<Mutex<Vec<String>>>,
    reader: Option<JoinHandle<()>>,
}

impl Process {
    /// Runs one source to standard output.
    pub fn run(source: Value) -> Self {
        Launch::run(pipeline(source)).start()
    }

    pub fn read_output(&mut self) {
        let Some(pipe) = self.child.stdout.take() else { return };
        let lines = self.lines.clone();
        self.reader = Some(thread::spawn(move || {
            let (mut pipe, mut line) = (BufReader::new(pipe), String::new());
            // A process that is killed may leave half a line.
            while pipe.read_line(&mut line).is_ok() && line.pop() == Some('\n') {
                lines.lock().unwrap().push(std::mem::take(&mut line));
            }
        }));
    }

    /// Closes the pipe of a [`Launch::stalled`] process.
    pub fn close_output(&mut self) {
        drop(self.child.stdout.take().unwrap());
    }

    pub fn lines(&self) -> Vec<String> {
        self.lines.lock().unwrap().clone()
    }

    pub fn line_count(&self) -> usize {
        self.lines.lock().unwrap().len()
    }

    pub fn events(&self) -> Vec<Value> {
        self.lines().iter().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The number of each numbered message, in the order of output.
    pub fn numbers(&self) -> Vec<u64> {
        let number = |line: &String| line.strip_prefix(r#"{"n":"#)?.split_once(',')?.0.parse().ok();
        self.lines.lock().unwrap().iter().filter_map(number).collect()
    }

    /// Standard error so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.folder.path().join("stderr")).unwrap()).into()
    }

    /// Waits for at least `count` events, and returns all there are.
    #[track_caller]
    pub fn wait_for_events(&self, count: usize) -> Vec<Value> {
        self.wait_for_lines(count);
        self.events()
    }

    #[track_caller]
    pub fn wait_for_lines(&self, count: usize) {
        eventually(|| self.output_has_ended() || self.line_count() >= count);
        assert!(self.line_count() >= count, "{} lines came out, not {count}", self.line_count());
    }

    /// Waits until each of these numbered messages has come out at least once.
    #[track_caller]
    pub fn wait_for_numbers(&self, numbers: Range<u64>) {
        let missing = || {
            let seen = BTreeSet::from_iter(self.numbers());
            numbers.clone().filter(|n| !seen.contains(n)).collect::<Vec<_>>()
        };
        self.wait_for_lines(numbers.clone().count());
        eventually(|| self.output_has_ended() || missing().is_empty());
        assert_eq!(missing(), [0; 0], "these messages never came out");
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        eventually(|| self.output_has_ended() || self.log().contains(text));
        assert!(self.log().contains(text), "the log never said {text:?}");
    }

    fn output_has_ended(&self) -> bool {
        self.reader.as_ref().is_some_and(JoinHandle::is_finished)
    }

    /// The most memory that it has had so far, apart from its own code, which in an unoptimised
    /// build is larger than all the rest. This needs Linux.
    pub fn peak_mib(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let kib = |name| {
            status
                .split_once(name)
                .unwrap()
                .1
                .split_whitespace()
                .next()
                .unwrap()
                .parse::<u64>()
                .unwrap()
        };
        kib("VmHWM:").saturating_sub(kib("RssFile:")) / 1024
    }

    /// Sends a signal by name, such as `TERM`.
    pub fn signal(&mut self, name: &str) {
        assert!(self.is_running(), "the process has already ended");
        let kill = Command::new("kill").args(["-s", name, &self.child.id().to_string()]).status();
        assert!(kill.unwrap().success());
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Waits for the process to end by itself, and for the last of its output.
    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        assert!(eventually(|| !self.is_running()), "the process did not end");
        self.reader.take().into_iter().for_each(|reader| reader.join().unwrap());
        self.child.wait().unwrap()
    }

    /// Waits for the process to fail by itself, and returns its log.
    #[track_caller]
    pub fn failure(&mut self) -> String {
        let status = self.wait();
        assert!(matches!(status.code(), Some(1..100)), "expected an error, not {status}");
        self.log()
    }

    /// Sends SIGTERM, and expects a clean exit.
    #[track_caller]
    pub fn stop(&mut self) {
        self.signal("TERM");
        let status = self.wait();
        assert!(status.success(), "{status} after SIGTERM");
    }

    pub fn kill(&mut self) {
        self.child.kill().unwrap();
        self.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            eprintln!("--- the log of amqp-source ---\n{}", self.log());
        }
    }
}
