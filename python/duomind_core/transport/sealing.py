"""Datagrams that only a holder of the cell's key can make, each of which counts once."""

import hmac
import struct
from enum import IntEnum
from typing import NamedTuple, Protocol

from duomind_core.transport.keys import Key

VERSION = 3  # of everything that crosses a link. The header, the tag and REFUSED are the same in every version.
MAX_PAYLOAD = 4 << 20
SILENCE = 3.0  # s, after which the other side counts as lost, and a datagram as too old
HEARTBEAT = 0.1  # s
POLL = 0.005  # s
LOBBY = ""  # the address that every caller listens at, and that any number may share
ID_BYTES = 16

_HEADER = struct.Struct(f"!BB{ID_BYTES}sQdQ")
_TAG_BYTES = 32
_WINDOW = 4096
_RETRY, _RETRY_RATE = 0.04, 500e3  # s, and bytes a second


class Link(Protocol):
    """Carries datagrams between a hub and its callers. It may lose, repeat, reorder and forge them."""

    def send(self, address: str, datagram: bytes) -> None:
        """From a hub, to the callers at that address. From a caller, to the hub."""

    def take(self) -> list[bytes]:
        """What has arrived. It never waits."""


class Kind(IntEnum):
    """No kind goes both ways, so a datagram that is sent back to its sender means nothing."""

    HELLO = 1  # in place of a session, it and its two answers bear the caller's own random number
    WELCOME = 2
    REFUSED = 3
    REQUEST = 4
    REPLY = 5
    CLOSED = 6


class Datagram(NamedTuple):
    kind: int
    session: bytes
    counter: int = 0  # rises with each datagram of a session
    clock: float = 0.0  # the hub's own [s]; from a caller, the newest that it has heard
    number: int = 0  # of the request; 0 in a heartbeat
    payload: bytes = b""
    version: int = VERSION

    def seal(self, key: Key) -> bytes:
        header = _HEADER.pack(self.version, self.kind, self.session, self.counter, self.clock, self.number)
        return b"".join((header, self.payload, key.sign(header, self.payload)))


def unseal(key: Key, data: bytes) -> Datagram | None:
    """None unless it was made with this key. Nothing of it is read before that is known."""
    if not 0 <= len(data) - _HEADER.size - _TAG_BYTES <= MAX_PAYLOAD + 64:
        return None
    if not hmac.compare_digest(key.sign(memoryview(data)[:-_TAG_BYTES]), data[-_TAG_BYTES:]):
        return None
    version, kind, session, counter, clock, number = _HEADER.unpack_from(data)
    return Datagram(kind, session, counter, clock, number, data[_HEADER.size : -_TAG_BYTES], version)


def retry_after(payload: bytes) -> float:
    """Seconds to wait before sending it again. A large one takes longer to arrive."""
    return _RETRY + len(payload) / _RETRY_RATE


class Window:
    """Admits each counter once, in any order, unless it is thousands behind the highest."""

    def __init__(self) -> None:
        self._highest = 0
        self._seen = 1  # bit n stands for the counter that is n below the highest

    def admit(self, counter: int) -> bool:
        if counter > self._highest:
            self._seen = (self._seen << min(counter - self._highest, _WINDOW)) & ((1 << _WINDOW) - 1)
            self._highest = counter
        behind = self._highest - counter
        if behind >= _WINDOW or self._seen >> behind & 1:
            return False
        self._seen |= 1 << behind
        return True
