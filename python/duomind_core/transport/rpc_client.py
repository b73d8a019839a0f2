"""Finds the server that holds a key, and keeps one session with it. No request is ever sent twice."""

import secrets
from concurrent.futures import Future
from contextlib import suppress
from itertools import count
from threading import Lock, Thread
from time import monotonic

import zmq

from duomind_core.errors import InputError, LinkError, SilenceError
from duomind_core.transport.keys import Key
from duomind_core.transport.network import Network
from duomind_core.transport.rpc import (
    HEARTBEAT,
    MAX_PAYLOAD,
    SILENCE,
    Kind,
    Outbox,
    Packet,
    new_context,
    retransmit_sooner,
)

_SEARCH_PERIOD_MS = 20
_CONNECT_MS = 500  # TCP's own attempts to connect are a second or more apart
_ERRORS: dict[int, type[Exception]] = {Kind.REFUSED: InputError, Kind.CLOSED: LinkError, Kind.LOST: SilenceError}


class RpcClient:
    """A thread of its own keeps the session alive, however long its user thinks. Any thread may use it."""

    def __init__(self, key: Key, network: Network, arm: str, *, timeout: float) -> None:
        """`timeout` is how long it looks for the server [s]."""
        ports = key.choose_ports(network.ports)
        self._endpoints = [f"tcp://{host}:{port}" for host in network.routes() for port in ports]
        self._key, self._arm, self._timeout = key, arm, timeout
        self._session, self._numbers = secrets.token_bytes(16), count(1)
        self._heard_at, self._server_clock = monotonic(), 0.0
        self._lock, self._context = Lock(), new_context()
        self._dealers: list[zmq.Socket[bytes]] = []  # The context closes them, but holds them only weakly.
        self._outbox: Outbox[tuple[int, bytes]] = Outbox()
        self._unanswered: dict[int, Future[bytes]] = {}
        self._failure: Exception | None = None
        self._thread = Thread(target=self._run, name="rpc client", daemon=True)
        self._thread.start()

    def request(self, payload: bytes) -> Future[bytes]:
        """The server acts on it once, or not at all. If the session ends first, the result is the reason."""
        if len(payload) > MAX_PAYLOAD:
            raise InputError(f"a message of {len(payload):,} bytes; the limit is {MAX_PAYLOAD:,}")
        reply: Future[bytes] = Future()
        with self._lock:
            if self._failure:
                raise self._failure
            self._unanswered[number := next(self._numbers)] = reply
            self._outbox.put((number, payload))
        return reply

    def close(self) -> None:
        self._fail(LinkError("the connection to the cell is closed"))
        self._outbox.put((0, b""))  # wakes the thread
        self._thread.join()
        self._outbox.close()

    def _run(self) -> None:
        try:
            self._converse(*self._find_server())
        except zmq.Again:
            self._fail(SilenceError("the connection to the cell has broken"))
        except Exception as error:
            self._fail(error)
        finally:
            self._context.destroy()

    def _fail(self, error: Exception) -> None:
        with self._lock:
            self._failure = self._failure or error
            while self._unanswered:
                self._unanswered.popitem()[1].set_exception(self._failure)

    def _connect(self, endpoint: str) -> zmq.Socket[bytes]:
        self._dealers.append(dealer := self._context.socket(zmq.DEALER))
        dealer.curve_publickey, dealer.curve_secretkey = self._key.curve_pair("client")
        dealer.curve_serverkey = self._key.curve_pair("server").public
        dealer.immediate = True  # Without a connection, sending raises zmq.Again, and nothing is kept for later.
        dealer.connect_timeout = _CONNECT_MS
        dealer.connect(endpoint)
        return dealer

    def _find_server(self) -> tuple[zmq.Socket[bytes], str]:
        """Tries every place at once. Only a server with the key completes the handshake."""
        endpoints = {self._connect(endpoint): endpoint for endpoint in self._endpoints}
        poller = zmq.Poller()
        for dealer in endpoints:
            poller.register(dealer, zmq.POLLIN)
        while not (answered := poller.poll(_SEARCH_PERIOD_MS)):
            if self._failure or monotonic() - self._heard_at > self._timeout:
                raise LinkError(
                    f"no cell answered in {self._timeout:g} s: is `duomind serve` running, of the same release, with "
                    "the same key and --domain, and does each host name the other with --peer?"
                )
            for dealer in endpoints:
                self._ping(dealer)
        found = answered[0][0]
        for dealer in endpoints.keys() - {found}:
            dealer.close()
        self._receive(found)
        return found, endpoints[found]

    def _converse(self, requests: zmq.Socket[bytes], endpoint: str) -> None:
        # Pings have a second connection, or on a slow link a large reply would pass for silence.
        pings, next_heartbeat = self._connect(endpoint), monotonic()
        poller = zmq.Poller()
        for source in (requests, pings, self._outbox):
            poller.register(source, zmq.POLLIN)
        self._send(requests, Kind.OPEN, payload=self._arm.encode(errors="replace"))
        while not self._failure:
            ready = dict(poller.poll(max(1, round((next_heartbeat - monotonic()) * 1000))))
            if dealers := ready.keys() & {requests, pings}:
                for dealer in dealers:
                    self._receive(dealer)
                continue  # A server's last words are read before a send finds its connection closed.
            if monotonic() - self._heard_at > SILENCE:
                raise SilenceError(f"the cell has been silent for {SILENCE:g} s")
            for number, payload in self._outbox.take():
                self._send(requests, Kind.REQUEST, number, payload)
            if monotonic() >= next_heartbeat:
                next_heartbeat = monotonic() + HEARTBEAT
                self._send(requests, Kind.REQUEST)
                self._ping(pings)

    def _ping(self, dealer: zmq.Socket[bytes]) -> None:
        with suppress(zmq.Again):
            self._send(dealer, Kind.PING)

    def _send(self, dealer: zmq.Socket[bytes], kind: Kind, number: int = 0, payload: bytes = b"") -> None:
        dealer.send(Packet(kind, self._session, number, self._server_clock, payload).encode(), zmq.NOBLOCK)

    def _receive(self, dealer: zmq.Socket[bytes]) -> None:
        frame = dealer.recv(copy=False)
        packet = Packet.decode(frame.bytes)
        if packet.kind in _ERRORS:
            raise _ERRORS[packet.kind](packet.payload.decode())
        self._heard_at, self._server_clock = monotonic(), max(self._server_clock, packet.clock)
        if not packet.number:
            retransmit_sooner(frame)
        with self._lock:
            if reply := self._unanswered.pop(packet.number, None):
                reply.set_result(packet.payload)
