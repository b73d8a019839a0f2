"""openpi's wire protocol, held against openpi's own codec and a server on loopback."""

import pickle
import socket
import threading

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from openpi_client import msgpack_numpy

import duomind_core as dm
from duomind_core.errors import ProtocolError
from duomind_core.policies.client import WebsocketPolicy
from duomind_core.transport.msgpack_codec import MAX_MESSAGE_BYTES, decode, encode
from validation.policy_server import PolicyServer

SEEDED = settings(max_examples=100, derandomize=True, deadline=None, database=None)
TYPES = st.sampled_from(["?", "u1", "<i2", ">i4", "<u8", "<f2", "<f4", ">f4", "<f8", "<U3", "S2"])
GOOD = msgpack_numpy.packb({"actions": np.ones((10, 8), np.float32), "server_timing": {"infer_ms": np.float64(3)}})


def array_message(**changes):
    entries = {"__ndarray__": True, "data": bytes(8), "dtype": "<f4", "shape": [2]} | changes
    return msgpack.packb({"actions": {key.encode(): value for key, value in entries.items()}})


@SEEDED
@given(arrays.arrays(TYPES, arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4)))
def test_our_bytes_are_openpis_and_each_reads_the_others(array):
    message = {"a": array, "nested": {"turned": array.T}, "prompt": "hebe den Würfel", "n": np.float32(1.5)}
    ours, theirs = encode(message), msgpack_numpy.packb(message)
    assert ours == theirs
    for read in (decode(theirs), msgpack_numpy.unpackb(ours)):
        np.testing.assert_array_equal(read["a"], array, strict=True)
        np.testing.assert_array_equal(read["nested"]["turned"], array.T, strict=True)
        assert (read["prompt"], read["n"], type(read["n"])) == ("hebe den Würfel", 1.5, np.float32)


BAD_MESSAGES = {
    "truncated": (GOOD[:-30], "not a message"),
    "trailing bytes": (GOOD + b"\0", "not a message"),
    "oversized": (bytes(MAX_MESSAGE_BYTES + 1), "the limit is 4,194,304"),
    "a pickle": (pickle.dumps({"actions": np.ones(8)}), "not a message"),
    "objects": (array_message(dtype="|O", shape=[1]), "is not one of numbers"),
    "records": (array_message(dtype="f4,O"), "is not one of numbers"),
    "complex": (array_message(dtype="<c8", shape=[1]), "is not one of numbers"),
    "a vast shape": (array_message(shape=[2**40, 2**40]), "does not fill"),
    "a negative shape": (array_message(shape=[-1]), "is not a shape"),
    "no data": (array_message(data=None), "does not fill"),
    "another layout": (msgpack.packb({"actions": {b"nd": True, b"type": "<f4"}}), "msgpack-numpy's layout"),
    "an extension": (msgpack.packb({"actions": msgpack.ExtType(5, b"x")}), "extension of type 5"),
    "a vast scalar": (msgpack.packb({"n": {b"__npgeneric__": True, b"dtype": "|S1", b"data": 2**40}}), "not a scalar"),
    "a vast list": (b"\xdd\xff\xff\xff\xff", "not a message"),
    "deep": (b"\x91" * 100_000, "not a message"),
    "no map": (msgpack.packb([1]), "expected a map, got list"),
}


@pytest.mark.parametrize(("data", "cause"), BAD_MESSAGES.values(), ids=BAD_MESSAGES)
def test_a_bad_message_is_refused_with_its_cause(data, cause):
    with pytest.raises(ProtocolError, match=cause):
        decode(data)


def test_a_damaged_message_is_read_or_refused_and_nothing_else():
    random, refused = np.random.default_rng(0), 0
    small = np.frombuffer(msgpack_numpy.packb({"actions": np.ones((1, 2), np.float32), "n": np.int8(3)}), np.uint8)
    for _ in range(5000):
        damaged = small.copy()
        damaged[random.integers(len(small), size=2)] = random.integers(256, size=2)
        try:
            assert isinstance(decode(damaged.tobytes()), dict)
        except ProtocolError:
            refused += 1
    assert 1000 < refused < 5000


def test_objects_are_never_sent():
    with pytest.raises(dm.InputError, match="only plain values"):
        encode({"state": np.array([{}])})


def test_the_client_reads_the_greeting_sends_its_key_and_ignores_a_proxy(monkeypatch):
    with PolicyServer(lambda observation: {"actions": observation["x"] * 2}) as server, PolicyServer(None) as proxy:
        monkeypatch.delenv("no_proxy", raising=False)
        monkeypatch.delenv("NO_PROXY", raising=False)
        for name in ("ws_proxy", "https_proxy", "http_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{proxy.port}")
        monkeypatch.setenv("DUOMIND_POLICY_KEY", "sesame")
        with WebsocketPolicy(f"{server.address}/?token=sesame") as policy:
            assert policy.infer({"x": np.arange(3)})["actions"].tolist() == [0, 2, 4]
        assert (policy.metadata, policy.name) == ({"model": "stand-in"}, server.address)
        assert server.headers[0]["Authorization"] == "Api-Key sesame"


def test_a_late_reply_never_answers_the_next_request():
    answer = threading.Event()

    def infer(observation):
        if observation["n"] == 1:
            answer.wait(10)
        return observation

    with PolicyServer(infer) as server, WebsocketPolicy(server.address, deadline=0.5) as policy:
        with pytest.raises(dm.PolicyError, match=r"no reply from ws://127.0.0.1:\d+ within 0.5 s"):
            policy.infer({"n": 1})
        answer.set()
        assert policy.infer({"n": 2}) == {"n": 2}
        assert len(server.headers) == 2


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (lambda: 1 / 0, "the server reported an error: 'ZeroDivisionError: division by zero'"),
        (lambda: bytes(MAX_MESSAGE_BYTES + 1), "too big"),
        (lambda: GOOD[:-30], "not a message"),
    ],
)
def test_after_a_failure_the_client_connects_again(reply, cause):
    with (
        PolicyServer(lambda observation: reply() if observation["fail"] else GOOD) as server,
        WebsocketPolicy(server.address) as policy,
    ):
        with pytest.raises(dm.PolicyError, match=cause):
            policy.infer({"fail": True})
        assert policy.infer({"fail": False})["actions"].shape == (10, 8)


def test_a_server_that_refuses_or_never_greets_is_an_error_in_bounded_time():
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"ws://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(dm.PolicyError, match="refused"):
            WebsocketPolicy(address)
        silent.listen()
        with pytest.raises(dm.PolicyError, match="no reply"):
            WebsocketPolicy(address, deadline=0.2)


def test_a_redirect_is_not_followed():
    def redirect(connection, _):
        response = connection.respond(302, "")
        response.headers["Location"] = elsewhere.address
        return response

    with PolicyServer(None) as elsewhere, PolicyServer(None, process_request=redirect) as server:
        with pytest.raises(dm.PolicyError, match="failed"):
            WebsocketPolicy(server.address)
        assert not elsewhere.headers


def test_closing_ends_a_call_that_waits():
    answer = threading.Event()
    with PolicyServer(lambda _: {"late": answer.wait(30)}) as server:
        policy = WebsocketPolicy(server.address, deadline=30)
        threading.Timer(0.1, policy.close).start()
        with pytest.raises(dm.PolicyError, match="failed"):
            policy.infer({})
        answer.set()


def test_the_key_reaches_no_error_reply_or_log(monkeypatch, caplog):
    caplog.set_level("DEBUG", logger="websockets.client")
    monkeypatch.setenv("DUOMIND_POLICY_KEY", "open-sesame")
    replies = iter([{"error": "bad key open-sesame"}, "bad key open-sesame"])
    with PolicyServer(lambda _: next(replies)) as server:
        with WebsocketPolicy(server.address) as policy:
            assert policy.infer({}) == {"error": "bad key ***********"}
            with pytest.raises(dm.PolicyError, match=r"bad key \[key\]"):
                policy.infer({})
        assert not [record for record in caplog.records if "client" in record.name and "sesame" in record.getMessage()]
        monkeypatch.setenv("DUOMIND_POLICY_KEY", "open-sésame")
        with pytest.raises(dm.InputError, match=r"^DUOMIND_POLICY_KEY holds a character that cannot be sent$"):
            WebsocketPolicy(server.address)
