"""Tests the sinks against a real OpenSearch and a real Prometheus. scripts/test-stores runs this."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import unittest
import urllib.parse
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
BINARY, AMQP_URL = os.environ["AMQP_SOURCE"], os.environ["AMQP_URL"]
TIMEOUT_SECONDS = 300


def wait_until(what: str, is_done: Callable[[], object]) -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        try:
            if is_done():
                return
        except OSError:
            pass
        time.sleep(0.1)
    raise AssertionError(f"gave up waiting for {what}")


class Store:
    def __init__(self, kind: str, ready_path: str) -> None:
        self.kind, self.ready_path, self.folder = kind, ready_path, tempfile.TemporaryDirectory()
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"

    def start(self) -> None:
        command = [str(ROOT / "scripts" / "store"), self.kind, self.folder.name, str(self.port)]
        log = Path(self.folder.name, "output.log")
        with log.open("w") as output:
            self.process = subprocess.Popen(command, stdout=output, stderr=output)
        wait_until(self.kind, lambda: self.process.poll() is not None or self.ask(self.ready_path))
        assert self.process.poll() is None, log.read_text()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def ask(self, path: str, method: str = "GET", body: Any = None) -> Any:
        data, headers = json.dumps(body).encode() if body else None, {"Content-Type": "application/json"}
        with urllib.request.urlopen(urllib.request.Request(self.url + path, data, headers, method=method)) as answer:
            return json.load(answer)


OPENSEARCH = Store("opensearch", "/_cluster/health?wait_for_status=yellow")
PROMETHEUS = Store("prometheus", "/api/v1/query?query=1")


def setUpModule() -> None:
    for store in (OPENSEARCH, PROMETHEUS):
        unittest.addModuleCleanup(store.folder.cleanup)
        store.start()
        unittest.addModuleCleanup(store.kill)


def documents(index: str, query: str = "*") -> int:
    OPENSEARCH.ask(f"/{index}/_refresh", "POST")
    return int(OPENSEARCH.ask(f"/{index}/_count?q={query}")["count"])


def query(expression: str) -> float:
    found = PROMETHEUS.ask("/api/v1/query?" + urllib.parse.urlencode({"query": expression}))
    return sum(float(series["value"][1]) for series in found["data"]["result"])


class Pipelines(unittest.TestCase):
    def setUp(self) -> None:
        self.name = self.id().rpartition(".")[2]
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.file = self.folder / "pipeline.yaml"

    def configure(self, sink: dict[str, Any], decoding: dict[str, Any], queue_type: str = "quorum") -> None:
        """Writes the pipeline, and has it declare its exchange and its queue."""
        declare = {"exchange": {"name": self.name, "type": "fanout"}, "queue": {"arguments": {"x-queue-type": queue_type}}}
        source = {"type": "amqp", "connection_string": AMQP_URL, "queue": self.name, "declare": declare,
                  "bindings": [{"exchange": self.name}], "decoding": decoding}
        pipeline = {"data_dir": "state", "sources": {"in": source}, "sinks": {"out": {"inputs": ["in"], **sink}}}
        self.file.write_text(json.dumps(pipeline))
        self.command("validate", "--connect")
        self.drain()

    def into_opensearch(self, queue_type: str = "quorum", **settings: Any) -> None:
        sink = {"type": "elasticsearch", "endpoints": [OPENSEARCH.url], "bulk": {"index": self.name}, **settings}
        self.configure(sink, {"codec": "json"}, queue_type)

    def into_prometheus(self, decoding: dict[str, Any], **settings: Any) -> None:
        self.configure({"type": "prometheus_remote_write", "endpoint": f"{PROMETHEUS.url}/api/v1/write", **settings}, decoding)

    def command(self, *arguments: str) -> str:
        command = [BINARY, *arguments, "-qq", "-c", str(self.file)]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=TIMEOUT_SECONDS).stdout

    def drain(self) -> None:
        self.command("run", "--exit-when-idle", "1s")

    def start(self, command: list[str]) -> subprocess.Popen[bytes]:
        process = subprocess.Popen(command)
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)
        return process

    def run_pipeline(self) -> subprocess.Popen[bytes]:
        return self.start([BINARY, "run", "-qq", "-c", str(self.file)])

    def publish(self, bodies: list[str]) -> None:
        subprocess.run([BINARY, "publish", "-q", f"fanout://{self.name}"], input="\n".join(bodies), text=True, check=True)

    def quarantined(self) -> list[str]:
        return [json.loads(line)["cause"] for line in self.command("quarantine", "show").splitlines()]

    def test_mapping_conflicts_cost_only_their_messages(self) -> None:
        OPENSEARCH.ask(f"/{self.name}", "PUT", {"mappings": {"properties": {"status": {"type": "integer"}}}})
        self.into_opensearch(compression="gzip")
        self.publish([json.dumps({"n": n, "status": 200 if n % 200 else "n/a", "ts": 1741083072}) for n in range(2000)])
        self.drain()
        self.assertEqual((documents(self.name), documents(self.name, "@timestamp:2025-03-04")), (1990, 1990))
        self.assertEqual(["failed to parse field [status]" in cause for cause in self.quarantined()], [True] * 10)

    def test_a_backfill_into_a_data_stream_stores_nothing_twice(self) -> None:
        OPENSEARCH.ask("/_index_template/logs", "PUT", {"index_patterns": ["logs-*-*"], "data_stream": {}})
        # The guide searches `logs-*` in the same OpenSearch.
        self.addCleanup(OPENSEARCH.ask, "/_data_stream/logs-generic-default", "DELETE")
        OPENSEARCH.ask("/_ingest/pipeline/mark", "PUT", {"processors": [{"set": {"field": "marked", "value": True}}]})
        self.into_opensearch("stream", mode="data_stream", pipeline="mark")
        self.publish(["[{},{}]"] * 100)
        self.drain()
        self.command("run", "--from", "0")
        self.assertEqual((documents("logs-generic-default", "marked:true"), self.quarantined()), (200, []))

    def test_opensearch_is_killed_under_load(self) -> None:
        self.into_opensearch(id_key="n", batch={"max_events": 100}, request={"concurrency": 2})
        self.publish([json.dumps([{"n": 10 * message + n} for n in range(10)]) for message in range(3000)])
        pipeline = self.run_pipeline()
        wait_until("the first documents", lambda: documents(self.name) > 1000)
        self.assertLess(documents(self.name), 30_000)
        OPENSEARCH.kill()
        OPENSEARCH.start()
        wait_until("every document", lambda: documents(self.name) == 30_000)
        self.assertEqual((pipeline.poll(), self.quarantined()), (None, []))

    def test_prometheus_is_killed_under_load(self) -> None:
        self.into_prometheus({"codec": "influxdb"}, batch={"max_events": 50})
        now, fields = int(time.time()), ",".join(f"f{n}=1" for n in range(50))
        self.publish([f"killed {fields} {now - age}" for age in range(3000, 0, -1)])

        def points() -> float:
            return sum(query(f"sum(count_over_time(killed_f{n}[1h]))") for n in (0, 49))

        pipeline = self.run_pipeline()
        wait_until("the first points", lambda: points() > 100)
        self.assertLess(points(), 6000)
        PROMETHEUS.kill()
        PROMETHEUS.start()
        wait_until("every point", lambda: points() == 6000)
        self.assertEqual((pipeline.poll(), self.quarantined()), (None, []))

    def test_a_histogram_gives_quantiles_and_a_late_point_is_kept(self) -> None:
        self.into_prometheus({"codec": "prometheus"})
        now, body = int(time.time()) * 1000, self.folder / "body"
        body.write_text(f'# TYPE wait histogram\nwait_bucket{{le="1"}} 4 {now}\nwait_bucket{{le="+Inf"}} 4 {now}\nlate 1 {now}')
        subprocess.run([BINARY, "publish", "-q", f"fanout://{self.name}", str(body)], check=True)
        self.drain()
        self.publish([f"late 2 {now - 1000}"])
        self.drain()
        self.assertEqual(query("histogram_quantile(0.5, wait_bucket)"), 0.5)
        self.assertEqual(["out of order sample" in cause for cause in self.quarantined()], [True])

    def test_collectd_ends_up_as_series(self) -> None:
        self.into_prometheus({"codec": "collectd", "collectd": {"types_db": "/usr/share/collectd/types.db"}})
        self.run_pipeline()
        broker = urllib.parse.urlsplit(AMQP_URL)
        for form in ("JSON", "Command"):
            lines = [f'Hostname "{form}"', "Interval 0.5", f'BaseDir "{self.folder}"', "LoadPlugin load", "LoadPlugin interface",
                     "LoadPlugin amqp", "<Plugin amqp>", '<Publish "test">', f'Host "{broker.hostname}"', f'Port "{broker.port}"',
                     f'Exchange "{self.name}"', f'Format "{form}"', "</Publish>", "</Plugin>", ""]
            (self.folder / form).write_text("\n".join(lines))
            self.start(["collectd", "-f", "-C", str(self.folder / form)])
        wait_until("a gauge of each", lambda: query("count(collectd_load_shortterm)") == 2)
        wait_until("a counter of each", lambda: query('count(collectd_interface_if_octets_rx_total{plugin_instance="lo"})') == 2)

    def test_the_guide(self) -> None:
        stores = {"OPENSEARCH_PORT": str(OPENSEARCH.port), "PROMETHEUS_PORT": str(PROMETHEUS.port)}
        subprocess.run([sys.executable, str(ROOT / "tests" / "guide.py")], env=os.environ | stores, check=True)


if __name__ == "__main__":
    unittest.main(verbosity=2)
