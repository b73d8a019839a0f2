"""A policy server that compiles its model on the first call, as openpi's does."""

import json
import subprocess
import sys
from itertools import chain, repeat
from threading import Event
from time import sleep

import numpy as np
import pytest

import duomind_core as dm
from duomind_core.policies import notice
from duomind_core.policies.profile import load_profile
from support.camera_rig import Unhurried
from support.policy_rig import BARE, VELOCITIES, Scripted, steady
from validation.policy_server import PolicyServer

DEADLINE, COMPILING = 0.5, 1.6  # s; three deadlines would not do
HASTY = VELOCITIES | {"deadline": DEADLINE}


def compiling():
    """Its first reply would turn the arm the other way."""
    replies = chain([steady(-0.5)], repeat(steady(0.1)))
    return Scripted(lambda _: next(replies), delays=[COMPILING])


@pytest.mark.parametrize("backend", ["mujoco", Unhurried])
def test_the_first_reply_is_awaited_before_anything_moves_and_discarded(backend, monkeypatch, caplog):
    monkeypatch.setattr(notice, "_QUIET_SECONDS", 0.1)
    with (
        PolicyServer(compiling().infer, serial=True) as server,
        dm.Workcell(BARE, backend=backend, policy=server.address, policy_profile=HASTY) as team,
    ):
        assert "waiting up to 600 s for the first reply from the policy of left" in caplog.text
        assert (len(server.observations), team["left"].state.q[0]) == (1, pytest.approx(0, abs=1e-3))
        assert backend is Unhurried or team.time < 0.1
        team["left"].act("turn", seconds=0.3).wait()
        assert team["left"].state.q[0] > 0.02
    warm_up, first, *_ = ({key: np.shape(value) for key, value in seen.items()} for seen in server.observations)
    assert warm_up == first


def test_a_server_that_compiles_for_another_client_may_greet_late():
    with (
        PolicyServer(lambda _: {"actions": steady(0.1)}, process_request=lambda *_: sleep(2 * DEADLINE)) as server,
        dm.Workcell(BARE, policy=server.address, policy_profile=HASTY),
    ):
        assert len(server.observations) == 1


def test_a_server_that_never_replies_fails_the_start():
    released = Event()
    with PolicyServer(lambda _: released.wait(30)) as server:
        with pytest.raises(dm.PolicyError, match=r"no first reply within its `warm_up` of 0\.5 s"):
            dm.Workcell(BARE, policy=server.address, policy_profile=VELOCITIES | {"warm_up": 0.5})
        released.set()


def test_a_server_may_refuse_the_warm_ups_prompt():
    with (
        PolicyServer(lambda seen: {"actions": {"turn": steady(0.1)}[seen["prompt"]]}) as server,
        dm.Workcell(BARE, policy=server.address, policy_profile=VELOCITIES, policy_latency=0) as team,
    ):
        team["left"].act("turn", seconds=0.3).wait()
        assert team["left"].state.q[0] > 0.02


@pytest.mark.parametrize(
    ("served", "keys", "calls"), [(True, {"warm_up": 0}, 0), (False, {}, 0), (False, {"warm_up": 5}, 1)]
)
def test_only_servers_are_warmed_up_unless_the_profile_says_otherwise(served, keys, calls):
    policy = Scripted(steady())
    with (
        PolicyServer(policy.infer) as server,
        dm.Workcell(BARE, policy=server.address if served else policy, policy_profile=VELOCITIES | keys),
    ):
        assert len(policy.observations) == calls


def test_keys_that_are_not_set_stay_out_of_a_stored_profile():
    dump = load_profile("libero").model_dump()
    assert "warm_up" not in dump
    assert "aspect" not in dump["images"]["observation/image"]


def test_the_command_takes_a_deadline(tmp_path):
    (cell := tmp_path / "cell.json").write_text(json.dumps(BARE | {"instruction": "turn"}))
    (profile := tmp_path / "profile.json").write_text(json.dumps(VELOCITIES))
    with PolicyServer(Scripted(steady(), delays=chain([0], repeat(0.3))).infer) as server:
        options = ["--policy", server.address, "--policy-profile", str(profile), "--policy-deadline", "0.05"]
        command = [sys.executable, "-m", "duomind_core", "run", cell, "--out", tmp_path / "run", *options]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, "within 0.05 s" in done.stderr) == (1, True)
