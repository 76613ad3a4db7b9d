"""A toy OTLP/HTTP receiver for the guide. It prints each log's service, severity and body.

Like a real backend it has a limit: it refuses a request in which a log's body is too long.

Usage: python3 otlp_receiver.py PORT
"""

import sys
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MAX_BODY_BYTES = 60

# The numbers of the fields that are read, from OTLP's logs.proto and common.proto.
RESOURCE_LOGS, RESOURCE, ATTRIBUTES, SCOPE_LOGS, LOG_RECORDS = 1, 1, 1, 2, 2
SEVERITY_TEXT, BODY, KEY, VALUE, STRING_VALUE = 3, 5, 1, 2, 1
VARINT, FIXED_64, LENGTH_DELIMITED = 0, 1, 2


def read_varint(data: bytes, at: int) -> tuple[int, int]:
    """Returns the number that starts at `at`, and the position after it."""
    value = shift = 0
    while True:
        byte, at = data[at], at + 1
        value, shift = value | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            return value, at


def fields(message: bytes, number: int) -> Iterator[bytes]:
    """Yields each string or nested message that has this number in a protobuf message."""
    at = 0
    while at < len(message):
        tag, at = read_varint(message, at)
        if tag & 7 == VARINT:
            _, at = read_varint(message, at)
        elif tag & 7 == LENGTH_DELIMITED:
            length, at = read_varint(message, at)
            if tag >> 3 == number:
                yield message[at : at + length]
            at += length
        else:
            at += 8 if tag & 7 == FIXED_64 else 4


def field(message: bytes, *path: int) -> bytes:
    for number in path:
        message = next(fields(message, number), b"")
    return message


def logs(request: bytes) -> Iterator[tuple[bytes, bytes, bytes]]:
    """Yields the service, severity and body of each log."""
    for resource_logs in fields(request, RESOURCE_LOGS):
        attributes = fields(field(resource_logs, RESOURCE), ATTRIBUTES)
        resource = {field(pair, KEY): field(pair, VALUE, STRING_VALUE) for pair in attributes}
        service = resource.get(b"service.name", b"")
        for scope_logs in fields(resource_logs, SCOPE_LOGS):
            for log in fields(scope_logs, LOG_RECORDS):
                yield service, field(log, SEVERITY_TEXT), field(log, BODY, STRING_VALUE)


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        received = list(logs(request)) if self.path == "/v1/logs" else []
        if any(len(body) > MAX_BODY_BYTES for _, _, body in received):
            reason = b"the body is too long"
            # This is a `google.rpc.Status` with only its `message`, which is field 2.
            self.answer(400, bytes([2 << 3 | LENGTH_DELIMITED, len(reason)]) + reason)
            return
        for log in received:
            service, severity, body = (part.decode(errors="replace") for part in log)
            sys.stdout.write(f"receiver: service={service!r} severity={severity!r} body={body!r}\n")
        sys.stdout.flush()
        self.answer(200, b"")

    def answer(self, status: int, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/x-protobuf")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """Keeps the list of requests off the terminal."""


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Receiver)
    print(f"receiver: listening on 127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
