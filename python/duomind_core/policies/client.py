"""A client for openpi's websocket policy server."""

import logging
import os
import socket
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from threading import Lock, Timer
from time import monotonic, sleep
from typing import Any, Self, cast

from websockets.exceptions import InvalidURI, WebSocketException
from websockets.sync.client import ClientConnection, connect
from websockets.uri import parse_uri

from duomind_core.errors import InputError, PolicyError, ProtocolError
from duomind_core.policies.notice import announced_wait
from duomind_core.transport.msgpack_codec import MAX_MESSAGE_BYTES, decode, encode

KEY_VARIABLE = "DUOMIND_POLICY_KEY"
_RECONNECT_PAUSE = 0.1  # s
_CLOSING_SECONDS = 0.2
_MAX_QUOTED = 300
_MIN_SECRET_LENGTH = 8  # a shorter key could be part of a proper message by chance
# The library's debug log holds every header, the key among them. This logger has no parent, so no setting enables it.
_NO_DEBUG_LOG = logging.Logger(__name__, logging.WARNING)


class WebsocketPolicy:
    """One connection, which carries one request at a time.

    Replies have no request id, so after any failure the connection is discarded: a late reply could otherwise be
    taken for the next one. The next call connects again.
    """

    def __init__(self, address: str, *, deadline: float = 10.0, warm_up: float = 0.0) -> None:
        """Connects at once, or raises PolicyError. `deadline` [s] bounds each call, reconnecting included.

        With `warm_up` [s], that bounds the greeting and the first call instead. A server that is compiling its model,
        for this client or another, answers neither.
        """
        try:
            self._uri = parse_uri(address)
        except (InvalidURI, ValueError):
            raise InputError("a policy's address must be ws://HOST:PORT or wss://HOST:PORT") from None
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"{KEY_VARIABLE} holds a character that cannot be sent")
        self.name = public_address(address)
        self.metadata: dict[str, Any] = {}  # what the server said when it last greeted us
        self._address, self._deadline = address, deadline
        self._next_deadline = warm_up or deadline
        self._lock, self._open, self._closed = Lock(), ExitStack(), False
        self._connection: ClientConnection | None = None
        with self._discarding_on_failure(deadline):
            direct = self._dial(monotonic() + deadline)
        limit = self._next_deadline
        with self._discarding_on_failure(limit), announced_wait(f"the greeting of {self.name}", limit):
            self._greet(direct, monotonic() + limit)

    def infer(self, observation: Mapping[str, Any]) -> dict[str, Any]:
        """Raises PolicyError, or its subclass ProtocolError for a reply that cannot be read."""
        limit, self._next_deadline = self._next_deadline, self._deadline
        request, until = encode(observation), monotonic() + limit
        with self._lock, self._discarding_on_failure(limit):
            connection = self._connection or self._reconnect(until)
            # Sending has no timeout of its own, and blocks on a server that has stopped reading.
            watchdog = Timer(_left(until), _cut, [connection.socket])
            watchdog.daemon = True
            watchdog.start()
            try:
                connection.send(request)
                return self._read(connection.recv(_left(until)))
            except (OSError, WebSocketException):
                _left(until)
                raise
            finally:
                watchdog.cancel()

    def close(self) -> None:
        """Also ends a call that is waiting."""
        self._closed = True
        if self._lock.locked() and (connection := self._connection):
            _cut(connection.socket)
        else:
            self._open.close()
            self._connection = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def _discarding_on_failure(self, limit: float) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self._connection = None
            self._open.close()
            if isinstance(error, TimeoutError):
                raise PolicyError(f"no reply from {self.name} within {limit:g} s") from None
            # The library refuses a redirect with a ValueError.
            if isinstance(error, OSError | WebSocketException | ValueError) and not isinstance(error, InputError):
                raise PolicyError(f"the connection to {self.name} failed: {self._masked(str(error))}") from None
            raise

    def _reconnect(self, until: float) -> ClientConnection:
        """A server that is starting again refuses connections for a while."""
        while not self._closed:
            try:
                return self._greet(self._dial(until), until)
            except ConnectionRefusedError:
                if monotonic() + 2 * _RECONNECT_PAUSE > until:
                    raise
                sleep(_RECONNECT_PAUSE)
        raise PolicyError(f"the client of {self.name} is closed")

    def _dial(self, until: float) -> socket.socket:
        # On a socket of our own, neither a proxy from the environment nor a redirect can lead to another host.
        direct = self._open.enter_context(socket.create_connection((self._uri.host, self._uri.port), _left(until)))
        direct.settimeout(None)
        return direct

    def _greet(self, direct: socket.socket, until: float) -> ClientConnection:
        opening = connect(
            self._address,
            sock=direct,
            proxy=None,
            compression=None,
            additional_headers={"Authorization": f"Api-Key {self._key}"} if self._key else None,
            logger=_NO_DEBUG_LOG,
            open_timeout=_left(until),
            ping_interval=None,  # The server infers on its event loop, and answers no ping meanwhile.
            close_timeout=_CLOSING_SECONDS,
            max_size=MAX_MESSAGE_BYTES,
            max_queue=2,
        )
        self._connection = cast(ClientConnection, self._open.enter_context(opening))
        self.metadata = self._read(self._connection.recv(_left(until)))
        return self._connection

    def _read(self, frame: str | bytes) -> dict[str, Any]:
        if isinstance(frame, str):  # The server's traceback, whose last line names the error.
            last_line = self._masked(frame).strip().rpartition("\n")[2]
            raise ProtocolError(f"the server reported an error: {last_line[:_MAX_QUOTED]!r}")
        if len(self._key) >= _MIN_SECRET_LENGTH:  # A refused reply is recorded. Its lengths must stay as they are.
            frame = frame.replace(self._key.encode(), b"*" * len(self._key))
        return decode(frame)

    def _masked(self, text: str) -> str:
        return text.replace(self._key, "[key]") if self._key else text


def public_address(address: str) -> str:
    """Without the password, path or query, any of which may be a secret."""
    uri = parse_uri(address)
    return f"{'wss' if uri.secure else 'ws'}://{f'[{uri.host}]' if ':' in uri.host else uri.host}:{uri.port}"


def _left(until: float) -> float:
    if (seconds := until - monotonic()) <= 0:
        raise TimeoutError
    return seconds


def _cut(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
