"""What policies and agents are shown, and what happens to them when a camera dies."""

import json
import math
import os
import sys
from functools import partial
from io import BytesIO

import numpy as np
import PIL.Image
import pytest

import duomind_core as dm
from duomind_core.backends.mujoco.tracked import TrackedMujocoBackend
from duomind_core.cameras.protocol import Capture
from duomind_core.errors import CameraError
from duomind_core.transport.network import Network
from support.camera_rig import FIXED, WRIST, Plain, Unhurried, cell_with, needs_gl
from support.policy_rig import Log, Scripted, steady
from support.served import DOMAIN, Processes, events, finish, recorded
from support.small_cells import TWO_ARMS, cube
from validation.ideal_backend import IdealBackend
from validation.model_server import ModelServer, Status
from validation.policy_server import PolicyServer
from validation.scripted_minds import arm_of, first_option

CAMERAS = {"top": FIXED, "left_hand": WRIST | {"arm": "left"}, "right_hand": WRIST | {"arm": "right"}}
LEVELS = {"top": 10, "left_hand": 100, "right_hand": 200}
BARE = cell_with(CAMERAS, arms=TWO_ARMS)
OBJECTS = {"a": cube(0.3, -0.25), "b": cube(0.8, 0.25), "c": cube(0.3, 0.25)}
TASK = BARE | {"objects": OBJECTS, "goal": [{"stack": {"objects": list(OBJECTS), "xy": [0.55, 0]}}]}


def sources():
    return {name: Plain(level) for name, level in LEVELS.items()}


def level_of(file):
    return int(np.asarray(PIL.Image.open(BytesIO(bytes(file)))).max())


def test_a_policy_gets_declared_cameras_at_its_own_size():
    policy = Scripted(steady(0.1))
    options = {"policy": {"right": policy}, "policy_profile": "droid", "policy_latency": 0.0}
    with dm.Workcell(BARE, backend=IdealBackend, cameras=sources(), **options) as team:
        team["right"].act("turn", seconds=0.1).wait()
    wide, close = (policy.observations[0][f"observation/{key}_left"] for key in ("exterior_image_1", "wrist_image"))
    assert (wide.shape, wide.max(), close.max()) == ((224, 224, 3), 10, 200)
    assert not close[:38].any()


def test_a_policy_without_its_camera_is_refused_at_the_start():
    with pytest.raises(dm.InputError, match=r"left needs a wrist camera"):
        dm.Workcell(cell_with({"top": FIXED}, arms=TWO_ARMS), policy=Scripted(steady()), policy_profile="droid")


@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        ({"silent": True}, r"is stale: its last frame is 0\.\d\d s old, and its `max_age` is 0.5 s"),
        ({"error": OSError("gone")}, "has failed: OSError: gone"),
    ],
)
def test_a_dead_camera_stops_the_policy_that_needs_it_and_no_other(failure, cause):
    cameras, policy = sources(), Scripted(steady(0.1))
    options = {"policy": policy, "policy_profile": "droid", "policy_latency": 0.0}
    with dm.Workcell(BARE, backend=IdealBackend, cameras=cameras, **options) as team:
        log = Log(team)
        left, right = (arm.act("turn", seconds=3) for arm in team)
        team.sleep(0.5)
        vars(cameras["left_hand"]).update(failure)
        with pytest.raises(CameraError, match=f"left cannot turn: camera left_hand {cause}"):
            left.wait()
        assert team.time < 1.1
        right.wait()
        assert log.speeds(0.4, 0.5).min() > 0.05
        assert not log.speeds(1.3, 3).any()
        assert log.speeds(1.3, 2.9, arm=1).min() > 0.05
        assert not log.breaches()


def test_on_a_real_clock_it_stops_in_the_middle_of_a_chunk():
    cameras, profile = sources(), {"extends": "droid", "execute": 500, "deadline": 60}
    with (
        PolicyServer(lambda _: {"actions": steady(0.02, steps=500)}) as server,
        dm.Workcell(
            BARE | {"cameras": {name: camera | {"max_age": 2} for name, camera in CAMERAS.items()}},
            backend=Unhurried,
            cameras=cameras,
            policy={"left": server.address},
            policy_profile=profile,
        ) as team,
    ):
        action = team["left"].act("turn", seconds=40)
        assert team.run_until(lambda: team.live.controller.moving("left"), 600)
        cameras["top"].silent = True
        with pytest.raises(CameraError, match="camera top is stale"):
            action.wait()
        assert team.run_until(lambda: not team.live.controller.moving("left"), 0.5)
    assert len(server.observations) == 2  # with the warm-up


def test_a_run_under_a_policy_ends_at_once_and_names_the_camera():
    cameras = sources()

    def reply(_):
        cameras["top"].error = OSError("gone")
        return steady(0.1)

    result = dm.run(TASK, cameras=cameras, policy=Scripted(reply), policy_profile="droid", policy_latency=0.1)
    assert "camera top has failed: OSError: gone" in result.failure
    assert (result.success, result.plans) == (False, 1)
    assert result.makespan_s < 1.5


def test_an_agent_decides_nothing_on_a_dead_camera():
    cameras = sources()

    def reply(call):
        cameras["top"].error = OSError("gone")
        return first_option(call)

    with ModelServer(reply) as server:
        result = dm.run(
            TASK, cameras=cameras, minds=dm.Minds(model="m", url=server.url, observe="both", ask="always", latency=0.1)
        )
    assert (result.success, result.failure, result.contacts) == (False, "camera top has failed: OSError: gone", [])
    assert {arm_of(call): [image.max() for image in call.images] for call in server.calls} == {
        "left": [10, 100],
        "right": [10, 200],
    }


@needs_gl
def test_a_tracking_camera_that_is_unplugged_brakes_every_arm():
    class Unplugging(TrackedMujocoBackend):
        def render(self, camera):
            if self._stamp > 10**9:
                speeds.append(np.abs(self.data.qvel[:7]).max())
                raise OSError("No such device")
            return super().render(camera)

    speeds, cell = [], dm.Cell.load("tower-tagged")
    result = dm.run(cell, backend=(backend := Unplugging(cell.spec)))
    assert (result.success, result.contacts) == (False, [])
    assert f"camera {next(iter(cell.spec.cameras))} has failed: OSError: No such device" in result.failure
    assert speeds[0] > 0.2
    assert np.abs(backend.measure().velocities).max() < 0.02


class Late:
    """Its pictures are 0.1 s old, and it falls silent after `reads` of them."""

    def __init__(self, camera, reads=math.inf):
        self.image, self.reads = high_definition(camera).image, reads

    def read(self):
        self.reads -= 1
        return Capture(self.image, age=0.1) if self.reads >= 0 else None


def late_sources(cell=BARE, **reads):
    return {name: Late(camera, reads.get(name, math.inf)) for name, camera in dm.Cell.load(cell).spec.cameras.items()}


def stamp_of(message):
    return message.header.stamp.sec * 10**9 + message.header.stamp.nanosec


def test_a_policy_can_be_told_when_its_frames_were_taken_and_the_record_is(tmp_path):
    policy, profile = Scripted(steady(0.1)), {"extends": "droid", "stamps": "when", "latency": 0}
    options = {"policy": {"right": policy}, "policy_profile": profile, "out": tmp_path, "report": False}
    with dm.Workcell(BARE, backend=IdealBackend, cameras=late_sources(), **options) as team:
        team.sleep(1)
        now = team.state.stamp
        team["right"].act("turn", seconds=0.1).wait()
    stamps = {f"observation/{key}_left": now - 10**8 for key in ("exterior_image_1", "wrist_image")}
    assert policy.observations[0]["when"] == {"state": now, "images": stamps}
    assert events(tmp_path, "observations")[0]["frame_stamps"] == stamps
    assert stamp_of(recorded(tmp_path, "policy/right/wrist")[0]) == now - 10**8


@pytest.mark.parametrize("distributed", [False, True])
def test_an_agent_knows_the_age_of_its_frames_and_decides_nothing_on_a_stale_one(tmp_path, monkeypatch, distributed):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    cell = TASK | {"cameras": CAMERAS | {"top": FIXED | {"size": [1280, 720]}}}
    cameras, apart = late_sources(cell), {"distributed": True, "network": Network(DOMAIN)} if distributed else {}

    part = "support.camera_rig:Looking"

    def unplug(topic, *_):
        if topic == "decisions":
            cameras["top"].reads = 0

    result = dm.run(cell, cameras=cameras, orchestrator=part, out=tmp_path, on_event=unplug, **apart)
    assert "camera top is stale" in result.failure
    assert (result.success, result.contacts) == (False, [])
    first = events(tmp_path, "messages")[0]
    seen, wrist = json.loads(first["belief"]), f"{first['arm']}_hand"
    assert seen["global"][:3] == ["top", 10, 640 if distributed else 1280]
    assert seen["wrist"][:3] == [wrist, LEVELS[wrist], 62]
    # Over DDS, the cell goes on between an observation and a look.
    assert seen["wrist"][3] <= 10**8 + 2 * 10**7 if distributed else seen["wrist"][3] == 10**8


@pytest.mark.parametrize("distributed", [False, True])
def test_the_record_has_the_stamps_of_the_frames_that_a_model_was_shown(tmp_path, distributed):
    cameras = late_sources()
    for source in cameras.values():
        source.read = partial(Capture, source.image, stamp=7)
    cell = TASK | {"cameras": {name: camera | {"max_age": 1000} for name, camera in CAMERAS.items()}}
    apart = {"distributed": True, "network": Network(DOMAIN)} if distributed else {}
    with ModelServer(lambda call: Status(400, "no such model")) as server:
        minds = dm.Minds(model="m", url=server.url, observe="camera", ask="always")
        dm.run(cell, cameras=cameras, minds=minds, out=tmp_path, report=False, **apart)
    call = events(tmp_path, "models")[0]
    assert call["frame_stamps"] == {"global": 7, "wrist": 7}
    assert stamp_of(recorded(tmp_path, f"models/{call['arm']}/wrist")[0]) == 7


def test_a_stale_frame_stops_a_served_policy_whose_agents_are_apart():
    cameras = sources()

    def reply(_):
        cameras["left_hand"].silent = True
        return {"actions": steady(0.05)}

    with PolicyServer(reply) as server:
        options = {"policy": server.address, "policy_profile": "droid", "minds": dm.Minds(instructions=["reach"])}
        result = dm.run(BARE, cameras=cameras, distributed=True, network=Network(DOMAIN), **options)
    assert "left cannot reach: camera left_hand is stale" in result.failure
    assert result.success is False


def high_definition(camera):
    return Plain(10 if camera.arm is None else LEVELS[f"{camera.arm}_hand"], camera.size)


@pytest.mark.slow
def test_agents_in_other_processes_get_their_own_cameras_shrunk(tmp_path):
    cameras = {name: camera | {"size": [1920, 1080]} for name, camera in CAMERAS.items()}
    (tmp_path / "cell.yaml").write_text(json.dumps(TASK | {"cameras": cameras}))
    given = [f"--camera={name}=tests.cameras.test_runs:high_definition" for name in cameras]
    with ModelServer(first_option) as server, Processes(tmp_path) as processes:
        minds = "--model", "m", "--model-url", server.url, "--observe", "both", "--ask", "always"
        run = processes.python(
            "-m", "duomind_core", "run", "cell.yaml", "--distributed", "--domain=61", "--out=out", *given, *minds
        )
        status, output = finish(run)
    assert status == 0, output
    for call in server.calls:
        assert [image.max() for image in call.images] == [10, LEVELS[f"{arm_of(call)}_hand"]]
        assert [image.shape for image in call.images] == [(360, 640, 3)] * 2
    assert set(map(arm_of, server.calls)) == {"left", "right"}
    assert level_of(recorded(tmp_path / "out", "models/right/wrist")[0].data) == 200
