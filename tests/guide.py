"""Follows docs/guide.md as a reader would, and fails where the output is not what it shows.

scripts/test runs this. It needs AMQP_URL and AMQP_BROKER_DIR from scripts/broker, and the binary
in AMQP_SOURCE. It works in a virtual host of its own, and deletes that at the end.

- A `yaml` block that starts with `# NAME.yaml` is saved under that name.
- In a `console` block, each `$ ` line is a command, and the lines after it are what the terminal
  shows next. A command that ends in `&` is a job, which `kill %NAME` signals.
- Times, ports and the broker's URL may differ. So may the order of log lines, which several
  threads and processes write.
- The part that needs real stores is left out, unless scripts/test-stores gives their ports.
"""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

ROOT = Path(__file__).resolve().parent.parent
GUIDE = ROOT / "docs" / "guide.md"
PORTS_IN_THE_GUIDE = ("4318", "9598")
STORES_IN_THE_GUIDE = {"9200": "OPENSEARCH_PORT", "9090": "PROMETHEUS_PORT"}
TIMEOUT_SECONDS = 60

BLOCK = re.compile(r"^```(yaml|console)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PART_WITH_STORES = re.compile(r"^## Into a real store$.*?(?=^## )", re.MULTILINE | re.DOTALL)
KILL = re.compile(r"kill (?:-(\w+) )?%(\S+)")
# These commands only look at what a job does, so they are repeated until it has caught up.
ONLY_LOOKS = re.compile(r"(cat|curl|grep|amqp-source quarantine show) ")
LOG_LINE = re.compile(r"TIME +(INFO|WARN|ERROR) ")
VARYING = [
    (re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z"), "TIME"),
    (re.compile(r"\b\d{4}-\d\d-\d\d\b"), "DATE"),
    (re.compile(r"(seconds=|trying again in )[\d.]+(ms|s)?"), r"\1DURATION"),
    (re.compile(r"amqp://[^\s;]+"), "BROKER"),
    (re.compile(r"(127\.0\.0\.1|localhost):\d+"), "ADDRESS"),
    (re.compile(r"\(os error \d+\)"), "(os error)"),
    (re.compile(r"amqp-source\.[0-9a-f]{16}"), "PRIVATE_QUEUE"),
]


class Mismatch(Exception):
    """The product did not do what the guide shows."""


@dataclass
class File:
    name: str
    text: str


@dataclass
class Command:
    line_number: int
    text: str
    output: list[str]


def read_steps(guide: str) -> Iterator[File | Command]:
    for block in BLOCK.finditer(guide):
        language, text = block.groups()
        if language == "yaml":
            if name := re.match(r"# (\S+\.yaml)\n", text):
                yield File(name[1], text)
            continue
        commands: list[Command] = []
        for number, line in enumerate(text.splitlines(), guide.count("\n", 0, block.start()) + 2):
            if line.startswith("$ "):
                commands.append(Command(number, line.removeprefix("$ "), []))
            else:
                commands[-1].output.append(line)
        yield from commands


def comparable(lines: list[str]) -> tuple[list[str], list[str]]:
    """Returns the log's lines, sorted, and the other lines in their order."""
    for pattern, placeholder in VARYING:
        lines = [pattern.sub(placeholder, line) for line in lines]
    log = sorted(line for line in lines if LOG_LINE.match(line))
    return log, [line for line in lines if not LOG_LINE.match(line)]


def wait_until(is_done: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not is_done():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True


class Terminal:
    """Runs commands in one folder, and collects all their output as one screen would."""

    def __init__(self, folder: Path, environment: dict[str, str]) -> None:
        self.folder = folder
        self.environment = environment
        self.screen = folder / ".screen"
        self.screen.touch()
        self.lines_checked = 0
        self.processes: list[subprocess.Popen[bytes]] = []
        self.jobs: dict[str, subprocess.Popen[bytes]] = {}

    def close(self) -> None:
        for process in self.processes:
            if process.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()

    def start(self, script: str) -> subprocess.Popen[bytes]:
        with self.screen.open("ab") as screen:
            process = subprocess.Popen(
                ["bash", "-o", "pipefail", "-c", script],
                cwd=self.folder,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=screen,
                stderr=screen,
                start_new_session=True,
            )
        self.processes.append(process)
        return process

    def new_lines(self) -> list[str]:
        return self.screen.read_text(errors="replace").split("\n")[self.lines_checked : -1]

    def shows(self, output: list[str]) -> bool:
        return comparable(self.new_lines()) == comparable(output)

    def signal_job(self, name: str, signal_name: str) -> None:
        job = self.jobs[name]
        if job.poll() is not None:
            raise Mismatch(f"{name} had already exited with status {job.returncode}")
        job.send_signal(signal.Signals[f"SIG{signal_name}"])
        if signal_name != "HUP":
            status = self.jobs.pop(name).wait(TIMEOUT_SECONDS)
            if status not in (0, -signal.SIGTERM):
                raise Mismatch(f"{name} exited with status {status}")

    def look(self, command: Command) -> bool:
        self.lines_checked += len(self.new_lines())
        return self.start(command.text).wait(TIMEOUT_SECONDS) == 0 and self.shows(command.output)

    def run(self, command: Command) -> None:
        if kill := KILL.fullmatch(command.text):
            self.signal_job(kill[2], kill[1] or "TERM")
        elif command.text.endswith(" &"):
            name = command.text.split()[0]
            if name in self.jobs:
                raise Mismatch(f"{name} is still running")
            self.jobs[name] = self.start(f"exec {command.text.removesuffix(' &')}")
        elif ONLY_LOOKS.match(command.text):
            if not self.shows([]) or not wait_until(lambda: self.look(command)):
                raise Mismatch("the output differs")
        else:
            status = self.start(command.text).wait(TIMEOUT_SECONDS)
            if (status != 0) != any(line.startswith("error: ") for line in command.output):
                raise Mismatch(f"the exit status is {status}")
        wait_until(lambda: len(self.new_lines()) >= len(command.output))
        if not self.shows(command.output):
            raise Mismatch("the output differs")
        self.lines_checked += len(command.output)


def setting(name: str) -> str:
    return os.environ.get(name) or sys.exit(f"{name} is not set: run scripts/test")


@contextmanager
def virtual_host() -> Iterator[str]:
    """Yields the URL of a new virtual host, so that the guide's names are free."""
    url, name = urlsplit(setting("AMQP_URL")), f"guide-{uuid.uuid4().hex}"
    control = [str(ROOT / "scripts" / "broker"), "ctl", setting("AMQP_BROKER_DIR")]

    def rabbitmqctl(*arguments: str) -> None:
        subprocess.run([*control, *arguments], check=True, stdout=subprocess.DEVNULL)

    rabbitmqctl("add_vhost", name)
    try:
        rabbitmqctl("set_permissions", "-p", name, url.username or "guest", ".*", ".*", ".*")
        yield url._replace(path=f"/{name}").geturl()
    finally:
        rabbitmqctl("delete_vhost", name)


def with_free_ports(guide: str) -> str:
    ports = {port: os.environ[name] for port, name in STORES_IN_THE_GUIDE.items() if name in os.environ}
    if not ports:
        guide = PART_WITH_STORES.sub(lambda part: "\n" * part[0].count("\n"), guide)
    with ExitStack() as stack:
        for port in PORTS_IN_THE_GUIDE:
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            ports[port] = str(listener.getsockname()[1])
    return re.sub(rf"\b({'|'.join(ports)})\b", lambda port: ports[port[0]], guide)


def follow(steps: list[File | Command], terminal: Terminal) -> None:
    for step in steps:
        if isinstance(step, File):
            (terminal.folder / step.name).write_text(step.text)
            continue
        try:
            terminal.run(step)
        except (Mismatch, subprocess.TimeoutExpired) as fault:
            report = [f"{GUIDE}:{step.line_number}: {fault}", f"$ {step.text}"]
            report += ["The guide shows:", *step.output, "The terminal shows:", *terminal.new_lines()]
            sys.exit("\n".join(report))
    if terminal.jobs:
        sys.exit(f"the guide leaves these running: {', '.join(terminal.jobs)}")


def main() -> None:
    # With this, a SIGTERM also ends the jobs and deletes the virtual host.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    binaries = Path(setting("AMQP_SOURCE")).absolute().parent
    with tempfile.TemporaryDirectory(prefix="guide.") as folder, virtual_host() as url:
        steps = list(read_steps(with_free_ports(GUIDE.read_text())))
        commands = sum(isinstance(step, Command) for step in steps)
        if commands == 0:
            sys.exit(f"{GUIDE} has no commands")
        shutil.copy(ROOT / "examples" / "otlp_receiver.py", folder)
        path = f"{binaries}{os.pathsep}{os.environ['PATH']}"
        environment = {"AMQP_URL": url, "HOME": folder, "PATH": path, "TZ": "UTC"}
        with closing(Terminal(Path(folder), environment)) as terminal:
            follow(steps, terminal)
    print(f"guide: all {commands} commands gave the output that is shown")


if __name__ == "__main__":
    main()
