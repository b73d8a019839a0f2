"""On a real clock, models, policies and image encoders run in another process."""

import os
import time
from ctypes.util import find_library

import numpy as np
import pytest

import duomind_core as dm
from duomind_core.backends.mujoco import MujocoBackend
from duomind_core.backends.protocol import Traits
from duomind_core.models.openai_compatible import OpenAICompatibleModel
from duomind_core.policies.client import WebsocketPolicy
from duomind_core.workcell.inference_process import InferenceProcess, OutOfProcessPolicy
from support.policy_rig import BARE, VELOCITIES, Scripted, steady
from support.served import recorded
from support.small_cells import cube, small_cell, stack
from validation.model_server import ModelServer
from validation.policy_server import PolicyServer
from validation.scripted_minds import first_option, purpose

TWO_CUBES = small_cell({"a": cube(0.4, 0.2), "b": cube(0.4, -0.2)}, stack("a", "b"))
needs_gl = pytest.mark.skipif(not (find_library("EGL") or find_library("OSMesa")), reason="needs EGL or OSMesa")


class RealTime(MujocoBackend):
    """It says that its clock is real, and is only somewhat faster than one."""

    traits = Traits(shows_everything=True)

    def advance(self, trajectories):
        time.sleep(0.002)
        super().advance(trajectories)


@pytest.fixture
def _nothing_slow_here(monkeypatch):
    for owner, name in ((OpenAICompatibleModel, "complete"), (WebsocketPolicy, "infer")):
        monkeypatch.setattr(owner, name, lambda *_: 1 / 0)
    monkeypatch.setattr("PIL.Image.Image.save", lambda *_, **__: 1 / 0)


@pytest.mark.slow
@needs_gl
@pytest.mark.usefixtures("_nothing_slow_here")
def test_the_schedule_the_steps_and_their_frames_are_handled_elsewhere(tmp_path):
    with ModelServer(first_option) as server:
        minds = dm.Minds(model="cheap", strong_model="strong", url=server.url, observe="both", ask="always")
        result = dm.run(TWO_CUBES, backend=RealTime, minds=minds, out=tmp_path)
    assert (result.success, result.usage.tokens) == (True, server.tokens)
    assert [(purpose(call), len(call.images)) for call in server.calls[:2]] == [("schedule", 0), ("step", 2)]
    assert len(recorded(tmp_path, "models/left/wrist")) == len(server.calls) - 1


@needs_gl
@pytest.mark.usefixtures("_nothing_slow_here")
def test_a_policys_client_and_its_frames_are_handled_elsewhere(tmp_path):
    with (
        PolicyServer(lambda _: {"actions": steady(0.1)}) as server,
        dm.Workcell(BARE, backend=RealTime, policy=server.address, policy_profile="droid", out=tmp_path) as team,
    ):
        arm = next(iter(team))
        before = arm.state.q
        arm.act("turn", seconds=0.2).wait()
        assert np.abs(arm.state.q - before).max() > 0.01
    assert server.observations[0]["observation/wrist_image_left"].shape == (224, 224, 3)
    assert recorded(tmp_path, f"policy/{arm.name}/wrist")


@pytest.mark.slow
def test_an_interrupt_stops_the_arms_before_the_other_process_is_waited_for(monkeypatch):
    backend, speeds, leave = RealTime(TWO_CUBES.spec, seed=0), [], InferenceProcess.__exit__

    def interrupt(topic, time, event):
        if topic == "decisions" and "place" in event["instruction"]:
            raise KeyboardInterrupt

    def leave_slowly(inference_process, *error):
        for _ in range(10):
            time.sleep(0.03)
            speeds.append(np.abs(backend.data.qvel[:7]).max())
        leave(inference_process, *error)

    monkeypatch.setattr(InferenceProcess, "__exit__", leave_slowly)
    with ModelServer(first_option) as server, pytest.raises(KeyboardInterrupt):
        dm.run(TWO_CUBES, backend=backend, minds=dm.Minds(model="cheap", url=server.url), on_event=interrupt)
    assert max(speeds) < 0.05


def test_objects_that_cannot_leave_the_ticks_process_are_refused():
    class Model:
        def complete(self, request):
            raise AssertionError

    with pytest.raises(dm.InputError, match="no model runs in the tick's process"):
        dm.run(TWO_CUBES, backend=RealTime, minds=dm.Minds(model=Model()))
    with pytest.raises(dm.InputError, match="no policy runs in the tick's process"):
        dm.Workcell(BARE, backend=RealTime, policy=Scripted(None), policy_profile=VELOCITIES)


def test_a_policy_of_ones_own_is_made_there_and_its_errors_and_death_are_reported(tmp_path, monkeypatch):
    (tmp_path / "own.py").write_text(
        "import os\n"
        "class Own:\n"
        "    def infer(self, seen):\n"
        "        seen['q'] += 1\n"
        "        return os._exit(1) if seen['die'] else {'actions': seen['q'], 'pid': os.getpid(), 'extra': self}\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    with InferenceProcess() as inference_process:
        with pytest.raises(dm.InputError, match="cannot load the policy 'own:Other'"):
            OutOfProcessPolicy(inference_process, "own:Other", 10)
        policy = OutOfProcessPolicy(inference_process, "own:Own", 10)
        reply = policy.infer({"q": np.zeros(2), "die": False})
        assert (reply["actions"].tolist(), reply["pid"] != os.getpid()) == ([1, 1], True)
        with pytest.raises(dm.DuoMindError, match="KeyError: 'q'"):
            policy.infer({})
        for _ in range(2):
            with pytest.raises(dm.LinkError, match="has ended"):
                policy.infer({"q": np.zeros(2), "die": True})
