"""The peer in the part of a particular broker: `brokers.py CLASS [PORT_TO_REDIRECT_TO]`.

Each class says of itself what its broker says, and has the habits that the source must allow for.
Azure's are from its protocol guide and RabbitMQ 4.3's from a report of it. The others were seen on
the brokers themselves.
"""

import re
import socket
import sys
import threading
import time
import uuid
from typing import Any, ClassVar

from peer import Peer, report
from proton import (
    UNDESCRIBED,
    Array,
    Condition,
    Data,
    Delivery,
    Described,
    Link,
    Message,
    Terminus,
    int32,
    symbol,
    timestamp,
    ubyte,
    ulong,
    ushort,
)
from proton.reactor import Container

SASL_HEADER = b"AMQP\x03\x01\x00\x00"


def read(data: Any) -> Any:
    data.rewind()
    value = data.get_object() if data.next() else None
    return list(value.elements) if isinstance(value, Array) else value


def refuse(link: Any, condition: Any) -> None:
    link.source.type = Terminus.UNSPECIFIED
    link.condition = condition


class Unknown(Peer):
    """It confirms all that a link asks for."""

    properties: ClassVar[dict[str, str]] = {}
    capabilities: ClassVar[list[str]] = []

    def on_connection_opening(self, event: Any) -> None:
        connection = event.connection
        report(hostname=connection.remote_hostname, container=connection.remote_container)
        report(desired=[str(name) for name in connection.remote_desired_capabilities or []])
        connection.properties = {symbol(key): value for key, value in self.properties.items()}
        connection.offered_capabilities = [symbol(name) for name in self.capabilities] or None

    def on_connection_local_open(self, event: Any) -> None:
        if event.connection.condition:
            event.connection.close()

    def on_link_opening(self, event: Any) -> None:
        link, asked = event.link, event.link.remote_source
        is_durable = asked.durability > 0 and asked.expiry_policy == Terminus.EXPIRE_NEVER
        report(name=link.name, asked_for=read(asked.capabilities), durable=is_durable)
        report(link_properties=link.remote_properties)
        link.source.copy(asked)
        super().on_link_opening(event)

    def on_link_remote_detach(self, event: Any) -> None:
        report(link_end="detached")
        event.link.detach()

    def on_link_closing(self, event: Any) -> None:
        report(link_end="closed")

    def on_released(self, event: Any) -> None:
        report(outcome="undeliverable here" if event.delivery.remote.undeliverable else "released")


class Artemis(Unknown):
    properties: ClassVar = {"product": "apache-activemq-artemis"}
    capabilities: ClassVar = ["SHARED-SUBS"]

    def on_link_opening(self, event: Any) -> None:
        super().on_link_opening(event)
        asked = event.link.remote_source
        if asked.address == "multicast" and read(asked.capabilities) == ["queue"]:
            reason = "Address multicast is not configured for queue support"
            refuse(event.link, Condition("amqp:illegal-state", reason))


class Classic(Unknown):
    """Its first connection finds the container's id taken, if that is "taken"."""

    properties: ClassVar = {"product": "ActiveMQ"}
    is_taken = True

    def on_connection_opening(self, event: Any) -> None:
        super().on_connection_opening(event)
        if event.connection.remote_container == "taken" and self.is_taken:
            self.is_taken = False
            info = {symbol("invalid-field"): symbol("container-id")}
            event.connection.condition = Condition("amqp:invalid-field", "already connected", info)


class BrokerJ(Unknown):
    properties: ClassVar = {"qpid.instance_name": "broker"}

    def on_connection_opening(self, event: Any) -> None:
        super().on_connection_opening(event)
        if event.connection.remote_hostname not in ("127.0.0.1", "sales"):
            event.connection.condition = Condition("amqp:not-found", "Unknown hostname")

    def on_link_opening(self, event: Any) -> None:
        super().on_link_opening(event)
        if event.link.remote_source.address == "exchange":
            event.link.source.capabilities.put_object(symbol("topic"))


class Dispatch(Unknown):
    properties: ClassVar = {"product": "qpid-dispatch-router"}


def redirect(kind: str, **info: object) -> Any:
    info |= {"network-host": "127.0.0.1", "port": ushort(int(sys.argv[2]))}
    return Condition(f"amqp:{kind}:redirect", "", {symbol(key): info[key] for key in info})


class TakesBack(Unknown):
    """Like RabbitMQ 4.3 at a consumer timeout, it releases a delivery and then starves that link."""

    taken: Any = None

    def on_link_flow(self, event: Any) -> None:
        if self.taken is None:
            self.taken = event.link.send(Message(body='{"n":0,"pad":""}'))
            event.container.schedule(0.2, self)
        elif event.link != self.taken.link:
            super().on_link_flow(event)

    def on_timer_task(self, event: Any) -> None:
        self.taken.update(Delivery.RELEASED)


class RedirectsConnections(Unknown):
    def on_connection_opening(self, event: Any) -> None:
        event.connection.condition = redirect("connection", hostname="elsewhere")


class RedirectsLinks(Unknown):
    def on_link_opening(self, event: Any) -> None:
        refuse(event.link, redirect("link", address="moved"))


def sasl_frame(code: int, *fields: object) -> bytes:
    data = Data()
    data.put_object(Described(ulong(code), list(fields)))
    body = bytes(data.encode())
    return (8 + len(body)).to_bytes(4, "big") + b"\x02\x01\x00\x00" + body


def copy(source: socket.socket, target: socket.socket) -> None:
    try:
        while received := source.recv(65536):
            target.sendall(received)
        target.shutdown(socket.SHUT_WR)
    except OSError:
        target.close()


def log_in_and_forward(listener: socket.socket, port: int) -> None:
    """Offers Azure's own SASL mechanism, which Proton cannot, and accepts any login."""
    while True:
        client, _ = listener.accept()
        if client.recv(8, socket.MSG_WAITALL) != SASL_HEADER:
            client.close()
            continue
        mechanisms = Array(UNDESCRIBED, Data.SYMBOL, symbol("MSSBCBS"), symbol("PLAIN"))
        client.sendall(SASL_HEADER + sasl_frame(0x40, mechanisms))
        size = int.from_bytes(client.recv(4, socket.MSG_WAITALL), "big")
        client.recv(size - 4, socket.MSG_WAITALL)
        client.sendall(sasl_frame(0x44, ubyte(0)))
        inner = socket.create_connection(("127.0.0.1", port))
        for ends in ((client, inner), (inner, client)):
            threading.Thread(target=copy, args=ends, daemon=True).start()


class Azure(Unknown):
    def on_start(self, event: Any) -> None:
        inner = event.container.listen("127.0.0.1:0")._selectable._delegate.getsockname()[1]
        listener = socket.create_server(("127.0.0.1", 0))
        threading.Thread(target=log_in_and_forward, args=(listener, inner), daemon=True).start()
        report(port=listener.getsockname()[1])

    def on_connection_bound(self, event: Any) -> None:
        event.transport.idle_timeout = 4


class ServiceBus(Azure):
    """The queue "lost" has lost every lock, and "late" loses them as they are settled."""

    def __init__(self) -> None:
        super().__init__()
        self.locks: dict[uuid.UUID, int] = {}
        self.replies: dict[str, Any] = {}
        self.queue = ""
        self.unsent: list[int] = []
        self.has_dropped_idle_link = False

    def on_link_opening(self, event: Any) -> None:
        link = event.link
        link.source.copy(link.remote_source)
        link.target.copy(link.remote_target)
        link.snd_settle_mode = link.remote_snd_settle_mode
        link.rcv_settle_mode = link.remote_rcv_settle_mode
        if link.source.address == f"{self.queue}/$management":
            self.replies[link.target.address] = link
        elif link.is_sender:
            self.queue, self.unsent = link.source.address, list(range(20))
            report(attach=self.queue, settles_first=link.rcv_settle_mode == Link.RCV_SECOND)

    def on_link_flow(self, event: Any) -> None:
        link = event.link
        while link.source.address == self.queue and link.credit > 0 and self.unsent:
            n = self.unsent.pop(0)
            tag = f"abcdefgh{n:08}"
            self.locks[uuid.UUID(bytes_le=tag.encode())] = n
            body = b"{" if self.queue == "bad" else b'{"n":%d,"pad":"%s"}' % (n, b"x" * 2000)
            until = {symbol("x-opt-locked-until"): timestamp(1000 * (int(time.time()) + 5))}
            link.delivery(tag)
            link.stream(Message(body=body, inferred=True, annotations=until).encode())
            link.advance()
            report(locked=n)
        if link.is_sender:
            link.drained()

    def on_message(self, event: Any) -> None:
        request = event.message
        assert event.link.target.address == f"{self.queue}/$management"
        assert request.properties["operation"] == "com.microsoft:renew-lock"
        numbers = [self.locks[token] for token in request.body["lock-tokens"].elements]
        status = 410 if self.queue == "lost" else 200
        headers = {"statusCode": int32(status), "statusDescription": "no such lock"}
        self.replies[request.reply_to].send(Message(correlation_id=request.id, properties=headers))
        for n in numbers:
            report(renewed=n)
        if not self.has_dropped_idle_link:
            self.has_dropped_idle_link = True
            event.link.condition = Condition("amqp:link:detach-forced", "idle for 10 minutes")
            event.link.close()

    def on_accepted(self, event: Any) -> None:
        report(outcome="accepted")
        if self.queue == "late":
            event.delivery.local.condition = Condition("com.microsoft:message-lock-lost", "gone")
        event.delivery.update(Delivery.REJECTED if self.queue == "late" else Delivery.ACCEPTED)
        event.delivery.settle()

    def on_rejected(self, event: Any) -> None:
        condition = event.delivery.remote.condition
        report(outcome=condition.name if condition else "abandoned")
        event.delivery.local.condition = condition
        event.delivery.update(Delivery.REJECTED)
        event.delivery.settle()


class EventHubs(Azure):
    """A partition with the sequence numbers from 100, which has ten more at each attach."""

    end = 100

    def on_link_opening(self, event: Any) -> None:
        link = event.link
        link.source.copy(link.remote_source)
        link.snd_settle_mode = Link.SND_SETTLED
        start = read(link.remote_source.filter)["apache.org:selector-filter:string"].value
        report(start=start)
        after = re.fullmatch(r"amqp.annotation.x-opt-sequence-number > '(\d+)'", start)
        first = int(after[1]) + 1 if after else self.end if "@latest" in start else 100
        self.end += 10
        link.unsent = list(range(first, self.end))

    def on_link_flow(self, event: Any) -> None:
        link = event.link
        while link.credit > 0 and link.unsent:
            n = link.unsent.pop(0)
            place = {symbol("x-opt-sequence-number"): n, symbol("x-opt-offset"): str(n * 64)}
            pad = b"x" * (200_000 if link.source.address.startswith("large/") else 0)
            body = b'{"n":%d,"pad":"%s"}' % (n, pad)
            link.send(Message(body=body, inferred=True, annotations=place))
        link.drained()


if __name__ == "__main__":
    Container(globals()[sys.argv[1]]()).run()
