"""Whole messages over a stream socket: each is its length, then its msgpack."""

import select
import socket
import struct
from contextlib import suppress
from threading import Lock
from time import monotonic
from typing import Any

from duomind_core.transport.msgpack_codec import Codec

_LENGTH = struct.Struct("<Q")


class Channel:
    """One thread receives. Either any number of threads `send`, or a single one uses `offer` and `flush`.

    What is sent after the other side has gone is dropped. It is `receive` that reports the loss.
    """

    def __init__(self, connection: socket.socket, codec: Codec) -> None:
        connection.settimeout(None)  # whatever default the program has set
        self._socket, self._codec = connection, codec
        self._sending = Lock()
        self._unsent = memoryview(b"")  # the rest of an offered message that the socket had no room for

    def send(self, message: Any) -> None:
        """Waits for room. Raises InputError, having sent nothing, if the message cannot be encoded."""
        data = self._framed(message)
        with self._sending, suppress(OSError):
            try:
                self._socket.sendall(data)
            except BaseException:
                self.shut_down()  # Nothing can follow half a message.
                raise

    def offer(self, message: Any) -> None:
        """Sends what the socket has room for, and keeps the rest for `flush`. It never waits."""
        self._unsent = memoryview(bytes(self._unsent) + self._framed(message))
        self.flush()

    def flush(self, seconds: float = 0.0) -> bool:
        """Whether all that was offered has been sent within that time."""
        deadline = monotonic() + seconds
        while self._unsent:
            try:
                self._unsent = self._unsent[self._socket.send(self._unsent, socket.MSG_DONTWAIT) :]
            except BlockingIOError:
                if (left := deadline - monotonic()) <= 0:
                    return False
                self._poll(select.POLLOUT, left)
            except OSError:
                return False
        return True

    def receive(self) -> Any:
        """Raises EOFError once the other side has gone, and InputError for a malformed message."""
        (length,) = _LENGTH.unpack(self._read(_LENGTH.size))
        return self._codec.decode(self._read(length))

    def is_readable(self) -> bool:
        """Whether a message has begun to arrive, or the other side has gone."""
        return self._poll(select.POLLIN, 0.0)

    def shut_down(self) -> None:
        """Both sides then receive EOFError."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        with self._sending:
            self._socket.close()

    def _framed(self, message: Any) -> bytes:
        data = self._codec.encode(message)
        return _LENGTH.pack(len(data)) + data

    def _read(self, size: int) -> bytes:
        data = b""
        with suppress(ConnectionError):
            while len(data) < size and (piece := self._socket.recv(size - len(data), socket.MSG_WAITALL)):
                data += piece
        if len(data) < size:
            raise EOFError
        return data

    def _poll(self, event: int, seconds: float) -> bool:
        poller = select.poll()
        poller.register(self._socket, event)
        return bool(poller.poll(1000 * seconds))
