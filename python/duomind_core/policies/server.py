"""Serves policies on openpi's websocket protocol."""

import hmac
import logging
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from http import HTTPStatus
from ipaddress import ip_address
from socket import AF_INET, AF_INET6
from threading import Lock, Thread
from time import perf_counter
from typing import Any, Self

from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode
from websockets.http11 import Request, Response
from websockets.sync.server import ServerConnection, serve

from duomind_core.errors import DuoMindError, InputError, ProtocolError
from duomind_core.policies.client import KEY_VARIABLE
from duomind_core.policies.inference import Policy
from duomind_core.transport.msgpack_codec import decode, encode

MAX_REQUEST_BYTES = 32 << 20
MAX_CONNECTIONS = 256
# It has no parent, so no setting makes it log the headers, and a stray request prints no traceback.
_SILENT = logging.Logger(__name__, logging.CRITICAL)


class PolicyServer:
    """Listens from the start. Each connection gets its own policy from `make_policy`, and one infers at a time."""

    def __init__(
        self,
        make_policy: Callable[[], Policy],
        *,
        host: str = "127.0.0.1",
        port: int = 8000,
        metadata: Mapping[str, Any] | None = None,
        on_error: Callable[[str], None] = lambda _: None,
    ) -> None:
        """Port 0 takes a free one. Clients must send the key in DUOMIND_POLICY_KEY, if there is one."""
        self._key = check_address(host, port)
        self._make_policy, self._greeting, self._on_error = make_policy, encode(metadata or {}), on_error
        self._turn, self._connections = Lock(), set[ServerConnection]()
        try:
            self._server = serve(
                self._attend,
                host,
                port,
                family=AF_INET6 if ":" in host else AF_INET,
                origins=[None],  # Any web page could otherwise reach a server on loopback.
                process_request=self._admit,
                compression=None,
                ping_interval=None,
                close_timeout=0.2,
                max_size=MAX_REQUEST_BYTES,
                max_queue=2,
                logger=_SILENT,
            )
        except OSError as error:
            raise InputError(f"cannot listen on {host}, port {port}: {os.strerror(error.errno or 0)}") from None
        self.port: int = self._server.socket.getsockname()[1]
        self.address = f"ws://{f'[{host}]' if ':' in host else host}:{self.port}"
        self._thread = Thread(target=self._server.serve_forever, name="policy server", daemon=True)
        self._thread.start()

    def close(self) -> None:
        for connection in tuple(self._connections):
            connection.close(CloseCode.GOING_AWAY)
        self._server.shutdown()
        self._thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _admit(self, connection: ServerConnection, request: Request) -> Response | None:
        if request.path == "/healthz":
            return connection.respond(HTTPStatus.OK, "OK\n")
        given = "".join(request.headers.get_all("Authorization")).encode(errors="replace")
        if self._key and not hmac.compare_digest(given, f"Api-Key {self._key}".encode()):
            return connection.respond(HTTPStatus.UNAUTHORIZED, "The key is missing or wrong.\n")
        if len(self._connections) >= MAX_CONNECTIONS:
            return connection.respond(HTTPStatus.SERVICE_UNAVAILABLE, f"{MAX_CONNECTIONS} clients are connected.\n")
        return None

    def _attend(self, connection: ServerConnection) -> None:
        self._connections.add(connection)
        try:
            with self._turn:
                policy = self._make_policy()
            connection.send(self._greeting)
            for request in connection:
                connection.send(self._answer(policy, request))
        except ConnectionClosed:
            pass
        except Exception as error:  # As openpi's server does, it reports in a text frame and hangs up.
            reason = str(error) if isinstance(error, DuoMindError) else f"{type(error).__name__}: {error}"
            self._on_error(reason)
            with suppress(ConnectionClosed):
                connection.send(reason)
                connection.close(CloseCode.INTERNAL_ERROR)
        finally:
            self._connections.discard(connection)

    def _answer(self, policy: Policy, request: str | bytes) -> bytes:
        if isinstance(request, str):
            raise ProtocolError("a request must be a binary frame")
        observation = decode(request, limit=MAX_REQUEST_BYTES)
        with self._turn:
            started = perf_counter()
            reply = policy.infer(observation)
            return encode({**reply, "server_timing": {"infer_ms": (perf_counter() - started) * 1e3}})


def check_address(host: str, port: int) -> str:
    """Returns the key that clients must send. Raises InputError for an address beyond this machine without one."""
    key = os.environ.get(KEY_VARIABLE, "").strip()
    try:
        is_local = ip_address(host).is_loopback
    except ValueError:
        raise InputError(f"the host must be an IP address, such as 127.0.0.1, got {host!r}") from None
    if not 0 <= port <= 65535:
        raise InputError(f"the port must be from 0 to 65535, got {port}")
    if not (is_local or key):
        raise InputError(f"other machines can reach {host}, so set a key in {KEY_VARIABLE}, here and for the clients")
    return key
