"""Our server under openpi's own client, and the comparison that runs on it."""

import json
import os
import subprocess
import sys
from http.client import HTTPConnection
from itertools import count

import numpy as np
import pytest
from openpi_client.websocket_client_policy import WebsocketClientPolicy
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

import duomind_core as dm
from duomind_core.evaluation.ablation import ablate
from duomind_core.policies.client import KEY_VARIABLE, WebsocketPolicy
from duomind_core.policies.server import PolicyServer, check_address
from support.evaluated import QUICK

PROFILE = {"action": "joint_deltas", "rate_hz": 10, "gripper": {"open": 0, "closed": 1}, "latency": 0}


@pytest.fixture(autouse=True)
def _no_key_or_proxy(monkeypatch):
    monkeypatch.delenv(KEY_VARIABLE, raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


class Counting:
    def __init__(self):
        self._calls = count(1)

    def infer(self, observation):
        return {"actions": observation["state"] * next(self._calls)}


def test_each_of_openpis_clients_has_a_policy_of_its_own():
    with PolicyServer(Counting, port=0, metadata={"type": "counting"}) as server:
        assert server.address == f"ws://127.0.0.1:{server.port}"
        first, second = (WebsocketClientPolicy("127.0.0.1", server.port) for _ in range(2))
        assert first.get_server_metadata() == {"type": "counting"}
        replies = [client.infer({"state": np.ones((2, 8), np.float32)}) for client in (first, first, second)]
    assert [reply["actions"].sum() for reply in replies] == [16, 32, 16]
    assert replies[0]["server_timing"]["infer_ms"] > 0


def test_an_error_reaches_its_client_alone():
    heard = []
    with PolicyServer(Counting, port=0, on_error=heard.append) as server, WebsocketPolicy(server.address) as ours:
        with pytest.raises(RuntimeError, match="KeyError: 'state'"):
            WebsocketClientPolicy("127.0.0.1", server.port).infer({})
        for request, complaint in [("text", "binary frame"), (b"\xc1", "openpi's format")]:
            with connect(server.address) as raw:
                raw.recv()
                raw.send(request)
                assert complaint in raw.recv()
        assert ours.infer({"state": 2})["actions"] == 2
    assert len(heard) == 3


def test_web_pages_and_wrong_keys_are_turned_away(monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, "the right key")
    with PolicyServer(Counting, port=0) as server:
        assert WebsocketClientPolicy("127.0.0.1", server.port, "the right key").infer({"state": 1})["actions"] == 1
        with pytest.raises(InvalidStatus, match="401"):
            WebsocketClientPolicy("127.0.0.1", server.port, "another")
        headers = {"Authorization": "Api-Key the right key"}
        with (
            pytest.raises(InvalidStatus, match="403"),
            connect(server.address, origin="null", additional_headers=headers),
        ):
            pass
        health = HTTPConnection("127.0.0.1", server.port)
        health.request("GET", "/healthz")
        assert health.getresponse().status == 200
        with pytest.raises(dm.InputError, match="already in use"):
            PolicyServer(Counting, port=server.port)


def test_listening_beyond_loopback_takes_a_key():
    with pytest.raises(dm.InputError, match=KEY_VARIABLE):
        check_address("0.0.0.0", 8000)


def test_the_command_serves_what_a_loader_makes(tmp_path):
    (tmp_path / "weights").write_text("7")
    (tmp_path / "own.py").write_text(
        "class Own:\n"
        "    def __init__(self, path): self.value = int(open(path).read())\n"
        "    def infer(self, observation): return {'actions': self.value}\n"
    )
    command = [sys.executable, "-m", "duomind_core", "serve-policy", "weights", "--loader=own:Own", "--port=0"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True, env=os.environ) as server:
        try:
            address = server.stdout.readline().split()[-1]
            assert address.startswith("ws://127.0.0.1:")
            assert WebsocketClientPolicy(address).infer({})["actions"] == 7
        finally:
            server.terminate()
    assert server.returncode == 143


def test_the_comparison_sends_each_policy_its_level_of_instruction(tmp_path):
    class Listening:
        def __init__(self):
            self.prompts = set()

        def infer(self, observation):
            self.prompts.add(observation["prompt"])
            return {"actions": np.zeros((5, 8))}

    low, high = Listening(), Listening()
    options = {"policy": low, "alone_policy": high, "policy_profile": PROFILE, "time_limit": 0.3, "workers": 0}
    found = ablate(QUICK | {"instruction": "Move the cube."}, episodes=1, out=tmp_path, **options)
    assert (low.prompts, high.prompts) == ({"pick up cube"}, {"Move the cube."})
    talked = {name: evaluation.episodes[0].messages > 0 for name, evaluation in found.items()}
    assert talked == {"orchestrated": True, "no-messages": False, "policy-alone": False}
    assert json.loads((tmp_path / "policy-alone/summary.json").read_text())["overall"]["successes"] == 0
