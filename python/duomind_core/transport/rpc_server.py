"""Takes requests from clients that hold the cell's key, and notices when one falls silent."""

import struct
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass
from threading import Thread
from time import monotonic

import zmq
from zmq.utils import z85
from zmq.utils.monitor import recv_monitor_message

from duomind_core.errors import LinkError
from duomind_core.transport.keys import Key
from duomind_core.transport.network import LOOPBACK, Network
from duomind_core.transport.rpc import (
    HEARTBEAT,
    SCRIPT,
    SILENCE,
    VERSION,
    Kind,
    Outbox,
    Packet,
    new_context,
    retransmit_sooner,
)

MAX_SESSIONS = 256

_LINGER_MS = 500  # for the last replies to leave
_LOST = b"the cell has lost this connection"


@dataclass(eq=False, slots=True)
class Session:
    """Its requests come over one TCP connection, so each arrives once and in order, or the session ends."""

    id: bytes
    arm: str
    connection: bytes  # ZeroMQ's routing id
    heard_at: float
    ended: str | None = None  # why


@dataclass(frozen=True, slots=True)
class Incoming:
    session: Session
    payload: bytes
    # From any thread. What it is given is called on the server's, to make the reply's bytes.
    reply: Callable[[Callable[[], bytes]], None]


class RpcServer:
    """Listens until `close()`. All its work is done on a thread of its own, so that no traffic holds up the tick."""

    def __init__(self, key: Key, network: Network, arms: Collection[str], handle: Callable[[Incoming], None]) -> None:
        """`handle` is called on that thread. A client that names an arm replaces the one that had it."""
        self.refused: Counter[str] = Counter()  # by reason
        self.failure: Exception | None = None  # what ended the thread
        self._arms, self._handle = arms, handle
        self._sessions: dict[bytes, Session] = {}
        self._client_key = z85.decode(key.curve_pair("client").public)
        host = LOOPBACK if network.is_local else "0.0.0.0"
        self._context = new_context()
        # ZeroMQ asks at this address whether to admit a client's key. With nobody there it would admit any.
        self._authenticator = self._context.socket(zmq.REP)
        self._authenticator.bind("inproc://zeromq.zap.01")
        self._router = self._context.socket(zmq.ROUTER)
        self._router.curve_server, self._router.curve_secretkey = True, key.curve_pair("server").secret
        self._monitor = self._router.get_monitor_socket(
            zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL | zmq.EVENT_HANDSHAKE_FAILED_AUTH
        )
        self.port = self._bind(host, key.choose_ports(network.ports))
        self._outbox: Outbox[tuple[Session, int, Callable[[], bytes]] | None] = Outbox()  # None ends the thread
        self._thread = Thread(target=self._run, name="rpc server", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._outbox.put(None)
        self._thread.join()
        self._outbox.close()
        self._router.disable_monitor()
        self._router.close(_LINGER_MS)
        self._context.destroy()

    def _bind(self, host: str, ports: list[int]) -> int:
        for port in ports:
            try:
                self._router.bind(f"tcp://{host}:{port}")
                return port
            except zmq.ZMQError as error:
                cause = str(error)
        self._context.destroy()
        raise LinkError(f"cannot listen on any of the key's TCP ports {ports}: {cause}; try another --domain")

    def _run(self) -> None:
        poller = zmq.Poller()
        readers = {self._router: self._receive, self._authenticator: self._authenticate, self._monitor: self._count}
        for source in (*readers, self._outbox):
            poller.register(source, zmq.POLLIN)
        try:
            while True:
                for source, _ in poller.poll(round(HEARTBEAT * 1000)):
                    if source in readers:
                        readers[source]()
                    elif not self._send_replies():
                        return
                for session in [one for one in self._sessions.values() if monotonic() - one.heard_at > SILENCE]:
                    self._drop(session, f"it was silent for {SILENCE:g} s")
        except Exception as error:
            self.failure = error

    def _authenticate(self) -> None:
        version, number, *_, client_key = self._authenticator.recv_multipart()
        status = b"200" if client_key == self._client_key else b"400"
        self._authenticator.send_multipart([version, number, status, b"", b"", b""])

    def _count(self) -> None:
        """A connection has broken CURVE's rules. ZeroMQ reads no more from it, so its session falls silent."""
        repeated = recv_monitor_message(self._monitor)["value"] == zmq.PROTOCOL_ERROR_ZMTP_INVALID_SEQUENCE
        self.refused["replayed" if repeated else "forged"] += 1

    def _send_replies(self) -> bool:
        """False once the server is to close."""
        for reply in self._outbox.take():
            if reply is None:
                for session in self._sessions.values():
                    self._send(session.connection, Kind.CLOSED, b"the cell has closed")
                return False
            session, number, encode = reply
            self._send(session.connection, Kind.REPLY, encode(), number)
        return True

    def _receive(self) -> None:
        sender, frame, *_ = self._router.recv_multipart(copy=False)
        try:
            connection, packet = sender.bytes, Packet.decode(frame.bytes)
        except struct.error:
            self.refused["forged"] += 1
            return
        session, on_time = self._sessions.get(packet.session), monotonic() - packet.clock <= SILENCE
        if packet.version != VERSION:
            problem = f"the cell speaks version {VERSION} of the protocol, not {packet.version}; install one release"
            self._send(connection, Kind.REFUSED, problem.encode())
        elif packet.kind == Kind.PING:
            retransmit_sooner(frame)
            self._send(connection, Kind.REPLY)
        elif not on_time:
            self.refused["late"] += 1
            if session:
                self._drop(session, f"a message took over {SILENCE:g} s to arrive")
            else:
                self._send(connection, Kind.LOST, _LOST)
        elif packet.kind == Kind.OPEN and not session:
            self._open(Session(packet.session, packet.payload.decode(errors="replace"), connection, monotonic()))
        elif not session or session.connection != connection:
            self._send(connection, Kind.LOST, _LOST)
        else:
            self._serve(session, packet.number, packet.payload)

    def _serve(self, session: Session, number: int, payload: bytes) -> None:
        session.heard_at = monotonic()
        if session.ended:
            self._send(session.connection, Kind.CLOSED, session.ended.encode())
        elif number:
            self._handle(Incoming(session, payload, lambda encode: self._outbox.put((session, number, encode))))
        else:
            self._send(session.connection, Kind.REPLY)

    def _open(self, session: Session) -> None:
        if session.arm != SCRIPT and session.arm not in self._arms:
            problem = f"unknown arm {session.arm[:80]!r}; the cell has {', '.join(self._arms)}"
            self._send(session.connection, Kind.REFUSED, problem.encode())
        elif len(self._sessions) >= MAX_SESSIONS:
            self.refused["crowded"] += 1
            self._send(session.connection, Kind.CLOSED, f"the cell has {MAX_SESSIONS} sessions already".encode())
        else:
            for other in self._sessions.values():
                if other.arm == session.arm != SCRIPT:
                    other.ended = other.ended or f"another agent has taken over {other.arm}"
            self._sessions[session.id] = session

    def _drop(self, session: Session, reason: str) -> None:
        session.ended = session.ended or reason
        del self._sessions[session.id]
        self._send(session.connection, Kind.LOST, _LOST)

    def _send(self, connection: bytes, kind: Kind, payload: bytes = b"", number: int = 0) -> None:
        self._router.send_multipart([connection, Packet(kind, b"", number, monotonic(), payload).encode()])
