"""What both ends of a connection between hosts share: ZeroMQ sockets under CURVE, and the messages on them."""

import socket
import struct
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from enum import IntEnum
from typing import Generic, NamedTuple, Self, TypeVar

import zmq

VERSION = 10  # of everything that crosses a connection. The header and REFUSED are the same in every version.
MAX_PAYLOAD = 4 << 20
SILENCE = 3.0  # s, after which the other side counts as lost, and a request as too old
HEARTBEAT = 0.25  # s
SCRIPT = ""  # in place of an arm's name; any number of clients may share it

_HEADER = struct.Struct("!BB16sQd")
_OVERHEAD = 256  # bytes; more than our header and CURVE's together
_STALL_MS = 10_000  # TCP gives a connection up when its data has gone unacknowledged for this long
_TCP_THIN_LINEAR_TIMEOUTS, _TCP_RTO_MAX_MS, _TCP_RTO_MIN_US = 16, 44, 45  # from linux/tcp.h

T = TypeVar("T")


class Kind(IntEnum):
    PING = 1  # asks for the server's clock, on any connection
    OPEN = 2  # begins a session on this connection; the payload is the arm's name
    REQUEST = 3  # number 0 is a heartbeat
    REPLY = 4
    REFUSED = 5  # the session cannot begin
    CLOSED = 6  # it is over for good
    LOST = 7  # it has lapsed, and the client may begin another


class Packet(NamedTuple):
    kind: int
    session: bytes  # the client's own random number
    number: int = 0  # of the request
    clock: float = 0.0  # the server's own [s]; from a client, the newest that it has heard
    payload: bytes = b""
    version: int = VERSION

    def encode(self) -> bytes:
        return _HEADER.pack(self.version, self.kind, self.session, self.number, self.clock) + self.payload

    @classmethod
    def decode(cls, data: bytes) -> Self:
        """Raises struct.error."""
        version, kind, session, number, clock = _HEADER.unpack_from(data)
        return cls(kind, session, number, clock, data[_HEADER.size :], version)


def new_context() -> zmq.Context[zmq.Socket[bytes]]:
    """Its sockets limit the size of what they receive, and never wait or drop a message for a full queue."""
    context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
    context.setsockopt(zmq.MAXMSGSIZE, MAX_PAYLOAD + _OVERHEAD)
    context.setsockopt(zmq.SNDHWM, 0)
    context.setsockopt(zmq.LINGER, 0)
    context.setsockopt(zmq.HANDSHAKE_IVL, round(SILENCE * 1000))
    context.setsockopt(zmq.TCP_MAXRT, _STALL_MS)
    return context


def retransmit_sooner(frame: zmq.Frame) -> None:
    """Tunes the connection that brought the frame. By default TCP waits 200 ms after a loss, and doubles that."""
    # The connection may be gone, and Linux has the last two options only from 6.15.
    with suppress(OSError), socket.fromfd(int(frame.get(zmq.SRCFD)), socket.AF_INET, socket.SOCK_STREAM) as tcp:
        tcp.setsockopt(socket.IPPROTO_TCP, _TCP_THIN_LINEAR_TIMEOUTS, 1)
        tcp.setsockopt(socket.IPPROTO_TCP, _TCP_RTO_MIN_US, 20_000)
        tcp.setsockopt(socket.IPPROTO_TCP, _TCP_RTO_MAX_MS, 1000)  # the least that it takes


class Outbox(Generic[T]):
    """Hands items to the one thread that may use a ZeroMQ socket, and wakes its poll. `put` never waits."""

    def __init__(self) -> None:
        self._items: deque[T] = deque()
        self._reader, self._writer = socket.socketpair(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK)

    def fileno(self) -> int:
        return self._reader.fileno()

    def put(self, item: T) -> None:
        self._items.append(item)
        with suppress(OSError):  # It is full of wake-ups already, or closed.
            self._writer.send(b"\0")

    def take(self) -> Iterator[T]:
        with suppress(BlockingIOError):
            self._reader.recv(4096)
        while self._items:
            yield self._items.popleft()

    def close(self) -> None:
        self._writer.close()
        self._reader.close()
