"""Sessions over real ZeroMQ sockets on loopback, some through a relay that spoils their traffic."""

import socket
import time
from contextlib import ExitStack, closing
from pathlib import Path
from threading import Event

import pytest

import duomind_core as dm
from duomind_core.errors import SilenceError
from duomind_core.transport import rpc, rpc_client, rpc_server
from duomind_core.transport.keys import Key
from duomind_core.transport.network import LOOPBACK, Network
from duomind_core.transport.rpc import MAX_PAYLOAD, SCRIPT
from duomind_core.transport.rpc_client import RpcClient
from duomind_core.transport.rpc_server import RpcServer
from support.served import DOMAIN
from support.tcp_relay import Relay, altered, repeated

NETWORK, RELAYED = Network(DOMAIN + 1), Network(DOMAIN + 2)
WAIT = 10  # s, for what must happen
SHORT_SILENCE = 1.0
MOVE = b"move" * 100


class Echo(ExitStack):
    """A server that answers in capitals, and its clients."""

    def __init__(self, key=None, network=NETWORK):
        super().__init__()
        self.key, self.served = key or Key.random(), []
        self.server = self.enter_context(closing(RpcServer(self.key, network, ["left", "right"], self._answer)))

    def client(self, arm=SCRIPT, *, key=None, network=NETWORK, timeout=WAIT):
        return self.enter_context(closing(RpcClient(key or self.key, network, arm, timeout=timeout)))

    def relayed_client(self):
        self.relay = self.enter_context(closing(Relay(self.key, RELAYED, (LOOPBACK, self.server.port))))
        client = self.client(network=RELAYED)
        assert ask(client, b"first") == b"FIRST"
        return client

    def _answer(self, incoming):
        self.session = incoming.session
        self.served.append(incoming.payload)
        incoming.reply(incoming.payload.upper)


@pytest.fixture
def echo():
    with Echo() as echo:
        yield echo


@pytest.fixture
def _impatient(monkeypatch):
    for module in rpc_client, rpc_server:
        monkeypatch.setattr(module, "SILENCE", SHORT_SILENCE)
        monkeypatch.setattr(module, "HEARTBEAT", 0.05)


def ask(client, payload):
    return client.request(payload).result(WAIT)


def eventually(condition):
    deadline = time.monotonic() + WAIT
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition()


def only_large(fault):
    """Leaves heartbeats alone."""
    return lambda frame: fault(frame) if len(frame) > len(MOVE) else frame


def test_a_burst_sent_before_the_server_is_found_is_served_once_and_in_order(echo):
    client, payloads = echo.client("left"), [f"step {number}".encode() for number in range(2000)]
    replies = [client.request(payload) for payload in payloads]
    assert [reply.result(WAIT) for reply in replies] == [payload.upper() for payload in payloads]
    assert echo.served == payloads


def test_nothing_can_be_read_on_the_way(echo):
    client, seen = echo.relayed_client(), []
    echo.relay.upstream = echo.relay.downstream = lambda frame: seen.append(frame) or frame
    assert ask(client, MOVE) == MOVE.upper()
    assert sum(len(frame) > len(MOVE) for frame in seen) == 2
    assert b"movemove" not in b"".join(seen).lower()


@pytest.mark.usefixtures("_impatient")
@pytest.mark.parametrize(("fault", "reason", "times"), [(repeated, "replayed", 1), (altered, "forged", 0)])
def test_a_repeated_or_altered_request_is_refused_and_ends_the_session(echo, fault, reason, times):
    client = echo.relayed_client()
    echo.relay.upstream = only_large(fault)
    client.request(MOVE)
    assert eventually(lambda: echo.server.refused == {reason: 1})
    with pytest.raises(SilenceError):
        ask(client, b"next")
    assert echo.served == [b"first", *[MOVE] * times]


@pytest.mark.usefixtures("_impatient")
def test_a_request_of_an_earlier_session_means_nothing_in_a_later_one(echo):
    client, recording = echo.relayed_client(), []
    echo.relay.upstream = only_large(lambda frame: recording.append(frame) or frame)
    ask(client, MOVE)
    echo.relay.upstream = only_large(lambda frame: recording[0])
    with pytest.raises(SilenceError):
        ask(echo.client(network=RELAYED), MOVE)
    assert eventually(lambda: echo.server.refused.total() == 1)
    assert echo.served == [b"first", MOVE]


def test_a_request_whose_reply_is_lost_with_its_connection_is_not_done_again(echo):
    client = echo.relayed_client()
    echo.relay.downstream = only_large(lambda frame: echo.relay.reset() or b"")
    with pytest.raises(SilenceError):
        ask(client, MOVE)
    assert echo.served == [b"first", MOVE]


@pytest.mark.usefixtures("_impatient")
def test_a_request_that_is_held_back_is_void(echo):
    client = echo.relayed_client()
    echo.relay.upstream = only_large(lambda frame: time.sleep(SHORT_SILENCE + 0.2) or frame)
    with pytest.raises(SilenceError, match="lost this connection"):
        ask(client, MOVE)
    assert eventually(lambda: echo.server.refused["late"])
    assert echo.served == [b"first"]


@pytest.mark.usefixtures("_impatient")
def test_a_slow_reply_is_no_silence_but_a_dead_link_is(echo):
    client = echo.relayed_client()
    echo.relay.downstream = only_large(lambda frame: time.sleep(SHORT_SILENCE + 0.5) or frame)
    assert (ask(client, MOVE), echo.session.ended) == (MOVE.upper(), None)
    echo.callback((mended := Event()).set)
    echo.relay.upstream = lambda frame: mended.wait() and b""
    with pytest.raises(SilenceError, match=r"silent for 1 s|lost this connection"):
        ask(client, b"may I?")
    assert eventually(lambda: echo.session.ended == "it was silent for 1 s")


def test_a_restarted_agent_takes_over_and_the_old_one_is_told(echo):
    old, other = echo.client("left"), echo.client("right")
    assert (ask(old, b"old"), ask(echo.client("left"), b"new"), ask(other, b"other")) == (b"OLD", b"NEW", b"OTHER")
    with pytest.raises(dm.LinkError, match="another agent has taken over left"):
        ask(old, b"again")
    assert echo.served == [b"old", b"new", b"other"]


@pytest.mark.parametrize("wrong_side", ["client", "server"])
def test_a_client_with_a_wrong_key_gets_nothing_done(echo, wrong_side):
    class HalfRight(Key):
        def choose_ports(self, ports):
            return [echo.server.port]

        def curve_pair(self, side):
            return (Key.random() if side == wrong_side else echo.key).curve_pair(side)

    client = echo.client(key=HalfRight(b""))
    reply = client.request(MOVE)
    assert eventually(lambda: echo.server.refused["forged"])
    client.close()
    assert (echo.served, type(reply.exception())) == ([], dm.LinkError)


def test_a_missing_server_and_a_wrong_arm_size_count_or_version_are_named(echo, monkeypatch):
    with pytest.raises(dm.LinkError, match=r"no cell answered in 0\.1 s"):
        ask(echo.client(network=RELAYED, timeout=0.1), b"")
    with pytest.raises(dm.InputError, match="unknown arm 'middle'; the cell has left, right"):
        ask(echo.client("middle"), b"")
    client = echo.client()
    assert len(ask(client, bytes(MAX_PAYLOAD))) == MAX_PAYLOAD
    with pytest.raises(dm.InputError, match="the limit is"):
        client.request(bytes(MAX_PAYLOAD + 1))
    monkeypatch.setattr(rpc_client, "MAX_PAYLOAD", 2 * MAX_PAYLOAD)
    with pytest.raises(SilenceError):
        ask(client, bytes(2 * MAX_PAYLOAD))
    assert len(echo.served) == 1
    monkeypatch.setattr(rpc_server, "MAX_SESSIONS", 0)
    with pytest.raises(dm.LinkError, match="0 sessions already"):
        ask(echo.client(), b"")
    monkeypatch.setattr(rpc_server, "VERSION", rpc.VERSION + 1)
    with pytest.raises(dm.InputError, match=f"version {rpc.VERSION + 1} of the protocol, not {rpc.VERSION}"):
        ask(echo.client(), b"")


def test_a_server_takes_the_next_of_its_ports_and_says_when_all_are_taken():
    key = Key.random()
    *taken, free = key.choose_ports(RELAYED.ports)
    with ExitStack() as stack:
        for port in taken:
            stack.enter_context(socket.create_server((LOOPBACK, port)))
        echo = stack.enter_context(Echo(key, RELAYED))
        assert (echo.server.port, ask(echo.client(network=RELAYED), b"found")) == (free, b"FOUND")
        with pytest.raises(dm.LinkError, match=r"cannot listen on any .*: Address already in use"):
            Echo(key, RELAYED)


@pytest.mark.parametrize("peers", [(), ("localhost",)])
def test_without_another_host_it_listens_on_loopback_alone(peers):
    with Echo(network=Network(NETWORK.domain, peers)) as echo:
        rows = map(str.split, Path("/proc/net/tcp").read_text().splitlines())
        port = f":{echo.server.port:04X}"
        assert [row[1] for row in rows if row[1].endswith(port) and row[3] == "0A"] == [f"0100007F{port}"]
