"""An AMQP 1.0 peer on Qpid Proton, which shares no code with amqp-source.

It listens on a free loopback port, and prints what happens as JSON lines. The address that a
client attaches to chooses the messages, and an address with "deaf" in it applies no filter.
"""

import gzip
import json
import socket
import struct
import uuid
from collections.abc import Callable
from typing import Any

import proton
from proton import Array, Condition, Data, Described, Message, Terminus, symbol, ulong
from proton.handlers import MessagingHandler
from proton.reactor import Container

ANNOTATIONS, DATA, SEQUENCE, VALUE, FOOTER = 0x72, 0x75, 0x76, 0x77, 0x78


def report(**fields: object) -> None:
    print(json.dumps(fields), flush=True)


def section(code: int, content: object) -> bytes:
    data = Data()
    data.put_object(Described(ulong(code), content))
    return bytes(data.encode())


def raw_section(code: int, encoded: bytes) -> bytes:
    return bytes([0x00, 0x53, code]) + encoded


def nested_lists(depth: int) -> bytes:
    """Deeper than Proton itself can encode."""
    heads = (b"\xd0" + struct.pack(">II", 5 + 9 * inner, 1) for inner in reversed(range(depth)))
    return b"".join(heads) + b"\x45"


def map_of_one(key: bytes, encoded: bytes) -> bytes:
    entry = b"\xa3" + bytes([len(key)]) + key + encoded
    return b"\xd1" + struct.pack(">II", 4 + len(entry), 2) + entry


def bodies() -> list[bytes]:
    packed = gzip.compress(b'{"from":"gzip"}')
    return [
        section(DATA, b'{"from":"data"}'),
        section(DATA, b'{"from":') + section(DATA, b'"two ') + section(DATA, b'sections"}'),
        section(VALUE, '{"from":"string"}'),
        section(VALUE, b'{"from":"binary"}'),
        Message(body=packed, inferred=True, content_encoding="gzip").encode(),
        section(VALUE, {"from": "map", "inner": {"list": [1, None]}}),
        section(VALUE, [{"from": "list"}, '{"from": "element"}']),
        section(SEQUENCE, [{"from": "sequence"}]) + section(SEQUENCE, [7]),
        section(VALUE, 1.5) + section(FOOTER, {symbol("x-sum"): 1}),
    ]


def large() -> list[bytes]:
    text = "x" * 3_000_000
    return [section(VALUE, {"text": text}), section(DATA, json.dumps({"text": text}).encode())]


def types() -> list[bytes]:
    value = {
        "byte": proton.byte(-5),
        "short": proton.short(-300),
        "int": proton.int32(-70000),
        "long": -(2**63),
        "ulong": ulong(2**64 - 1),
        "float": proton.float32(0.1),
        "decimal": proton.decimal32(0xB18004CE),
        "char": proton.char("é"),
        "time": proton.timestamp(1750000000123),
        "uuid": uuid.UUID("00112233-4455-6677-8899-aabbccddeeff"),
        "binary": b"\xff\x00",
        "symbol": symbol("s"),
        "array": Array(proton.UNDESCRIBED, Data.INT, 1, 2),
        "described": Described(symbol("unit"), True),
        7: "key",
    }
    return [section(VALUE, value)]


def metadata() -> list[bytes]:
    message = Message(
        body="{}",
        durable=True,
        ttl=60,
        delivery_count=2,
        id=9,
        user_id=b"ann",
        subject="IBE.8313.updates",
        correlation_id="c",
        content_type="application/json",
        creation_time=1750000000.5,
        properties={"country": "Spain", "seats": 3},
        annotations={symbol("x-opt-sequence-number"): 41},
    )
    return [message.encode()]


def hostile() -> list[bytes]:
    deep = nested_lists(100_000)
    billions_of_nulls = b"\xf0" + struct.pack(">II", 5, 2**32 - 1) + b"\x40"
    good = section(DATA, b'{"good":true}')
    return [
        raw_section(ANNOTATIONS, map_of_one(b"x-deep", deep)) + good,
        raw_section(ANNOTATIONS, map_of_one(b"x-wide", billions_of_nulls)) + good,
        raw_section(VALUE, deep),
        raw_section(VALUE, map_of_one(b"wide", billions_of_nulls)),
        raw_section(DATA, b"\xb0\xff\xff\xff\xffshort"),
        b"no section at all",
        good,
    ]


def numbered() -> list[bytes]:
    return [section(DATA, b'{"n":%d,"pad":""}' % n) for n in range(50)]


def redelivered() -> list[bytes]:
    messages = (Message(body=f'{{"n":{n}}}', delivery_count=n) for n in (5, 6, 11, 12))
    return [message.encode() for message in messages]


SCRIPTS: dict[str, Callable[[], list[bytes]]] = {
    script.__name__: script
    for script in (bodies, large, types, metadata, hostile, numbered, redelivered)
}


def read_filters(data: Any) -> list[object]:
    data.rewind()
    filters = data.get_object() if data.next() else {}
    return [[int(entry.descriptor), entry.value] for entry in filters.values()]


class Peer(MessagingHandler):
    def __init__(self) -> None:
        super().__init__()
        self.waiting: list[bytes] = []
        self.unsettled = 0

    def on_start(self, event: Any) -> None:
        acceptor = event.container.listen("127.0.0.1:0")
        listener: socket.socket = acceptor._selectable._delegate
        report(port=listener.getsockname()[1])

    def on_connection_bound(self, event: Any) -> None:
        event.transport.sasl().allowed_mechs("ANONYMOUS")
        event.transport.idle_timeout = 4

    def on_link_opening(self, event: Any) -> None:
        link, asked = event.link, event.link.remote_source
        report(attach=asked.address, filters=read_filters(asked.filter))
        if asked.address == "missing":
            link.source.type = Terminus.UNSPECIFIED
            link.condition = Condition("amqp:not-found", "no such node")
            return
        link.source.address = asked.address
        if "deaf" not in asked.address:
            link.source.filter.copy(asked.filter)
        self.waiting = SCRIPTS.get(asked.address, numbered)()

    def on_link_local_open(self, event: Any) -> None:
        if event.link.condition:
            event.link.close()

    def on_link_flow(self, event: Any) -> None:
        link = event.link
        report(window=link.credit + self.unsettled)
        while link.credit > 0 and self.waiting:
            delivery = link.delivery(str(len(self.waiting)))
            link.stream(self.waiting.pop(0))
            link.advance()
            if link.source.address == "forgetful":
                delivery.settle()
            self.unsettled += 1
        link.drained()

    def on_accepted(self, event: Any) -> None:
        self.unsettled -= 1
        report(outcome="accepted")

    def on_rejected(self, event: Any) -> None:
        self.unsettled -= 1
        report(outcome="rejected")

    def on_connection_closing(self, event: Any) -> None:
        report(closed=True)


if __name__ == "__main__":
    Container(Peer()).run()
