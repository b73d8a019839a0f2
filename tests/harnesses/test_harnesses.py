"""The adapters, called as the evaluators call them, on drives that lag. coal judges the distance between the arms."""

import json
import re
import subprocess
import sys
import threading

import numpy as np
import pytest

import duomind_core as dm
from duomind_core.harnesses import robotwin
from duomind_core.harnesses.robofactory import DeployPolicy
from duomind_core.harnesses.robopoly import RobotPolicy
from duomind_core.runtime.status import Blocker
from support.evaluators import Heading, Pandas, Tensor, Twin, pair, picture, ring, robopoly
from support.urdf_arms import BENT, JointBackend, Shapes, distance, facing, write_six
from validation.loop import READY, down, oracle, solve
from validation.model_server import ModelServer
from validation.scripted_minds import arm_of, choose, offered

pytestmark = pytest.mark.xdist_group("urdf")


def at_the_middle(cell):
    return {arm: Heading({"go": [*solve(cell, arm, down(0, 0, 0.3, np.pi * cell.index(arm))), 1]}) for arm in cell.arms}


def test_robopoly_s_robots_share_a_guard_and_see_their_own_cameras(tmp_path):
    cell, threads = dm.Cell.load(ring(2)), threading.active_count()
    heading, world = at_the_middle(cell), Pandas()
    assert closest(cell, [np.array([policy.goals["go"] for policy in heading.values()])]) <= 0
    policies = pair(policy=heading, out=str(tmp_path))
    assert [reply["instruction"] for reply in robopoly(policies, world, 40)] == ["go", "go"]
    assert 0.02 < closest(cell, world.history) < 0.12
    for robot, policy in enumerate(heading.values()):
        images = policy.shown[-1]["images"]
        assert (images["head_camera"].shape, images["head_camera"].max()) == ((3, 384, 512), 9)
        assert images["wrist_camera"].max() == robot
    for robot, policy in enumerate(policies):
        policy.reset(seed=1, robot_id=robot)
    robopoly(policies, Pandas(), 4)
    for policy in policies:
        policy.close()
    summaries = [json.loads(path.read_text()) for path in sorted(tmp_path.glob("*/summary.json"))]
    assert [(summary["success"], summary["failure"]) for summary in summaries] == [(None, None)] * 2
    assert not any(thread.name == "harness run" for thread in threading.enumerate()[threads:])


def closest(cell, history):
    meshes = oracle(cell)
    return min(meshes.arm_distance(states[:, :7]) for states in history[::2])


def test_fingers_stop_where_they_are_sent_and_press_on_what_they_meet():
    world = Pandas()
    policies = pair(policy=Heading({"half": [*READY, 0], "shut": [*READY, -1]}))
    robopoly(policies, world, 15, "half")
    assert np.min(world.history, axis=0)[:, 7] == pytest.approx(0.02, abs=1e-3)
    policies[0].close()
    world.least_finger = 0.015
    assert [reply["actions"][7] for reply in robopoly(policies, world, 15, "shut")] == [-1, -1]
    policies[0].close()


def test_an_arm_that_is_held_back_stops_both_for_the_episode(caplog):
    world, policies = Pandas(), pair(policy=Heading({"go": [1.5, *READY[1:], 1]}))
    for _ in range(25):
        replies = robopoly(policies, world, 1)
        world.states[1, 0] = 0
    assert "tracking error: B" in caplog.text
    assert 0 < world.states[0, 0] < 0.7
    assert robopoly(policies, world, 3)[0]["actions"] == pytest.approx(replies[0]["actions"])
    policies[0].close()


@pytest.mark.parametrize(("robot", "finger"), [(0, np.nan), (1, np.inf), (1, -np.inf)])
def test_a_finger_that_is_not_finite_stops_both_arms_or_refuses_the_start(caplog, robot, finger):
    world, policies = Pandas(), pair(policy=Heading({"go": [1.5, *READY[1:], 1]}))
    robopoly(policies, world, 6)
    for _ in range(20):
        world.states[robot, 7] = finger
        actions = [reply["actions"] for reply in robopoly(policies, world, 1)]
        assert np.isfinite(actions).all()
    assert re.search(f"{'AB'[robot]}.*opening is not finite", caplog.text)
    assert 0 < world.states[:, 0].min() <= world.states[:, 0].max() < 0.7
    policies[0].close()
    world.states[robot, 7] = finger
    with pytest.raises(dm.InputError, match=f"fingers of {'AB'[robot]} whose opening is not finite"):
        robopoly(policies, world, 1)


def test_robofactory_gets_whole_chunks_for_three_arms_and_its_policies_fresh_pictures(tmp_path):
    cell, world = dm.Cell.load(ring(3)), Pandas(3)
    goals = {arm: solve(cell, arm, cell.bases[arm] @ down(0.6, 0, 0.3)) for arm in cell.arms}
    heading = {arm: Heading({"go": [*goal, 1]}) for arm, goal in goals.items()}
    policy = DeployPolicy({"version": 1, "cell": cell, "policy": heading, "task": "go"})
    policy.reset()
    sizes = []
    for chunk in range(8):
        cameras = {f"head_camera_agent{arm}": 10 * chunk + arm for arm in range(3)} | {"head_camera_global": chunk}
        agents = {f"panda-{arm}": {"qpos": Tensor([[*state, state[7]]])} for arm, state in enumerate(world.states)}
        sensors = {name: {"rgb": Tensor([picture(level, 240, 320)])} for name, level in cameras.items()}
        policy.update_obs({"agent": agents, "sensor_data": sensors})
        sizes.append(len(actions := policy.get_action()))
        for action in np.repeat(actions, 6, axis=0):
            world.step(action)
    policy.reset()
    assert sizes[0] >= 8
    assert min(sizes) >= 5
    assert 0.02 < closest(cell, world.history[::5]) < 0.12
    seen = [int(shown["images"]["wrist_camera"].max()) for shown in heading["C"].shown]
    assert seen[:2] == [2, 12]
    assert policy.team.results[0].failure is None


@pytest.mark.parametrize("messages", [True, False])
def test_robotwin_s_arms_are_separate_agents(tmp_path, messages):
    six, task = write_six(tmp_path), Twin()
    cell = dm.Cell.load(facing(six, six, 1.45, names=("left", "right")))
    goals = {"reach": [-0.18, 0.8, 0.7, 0, 0, 0, 0.5], "rest": [*BENT, 1]}
    shapes = [Shapes(six["urdf"], base) for base in cell.bases.values()]

    def gap(states):
        names = cell.builds["left"].joint_names
        joints = (dict(zip(names, [*own[:6], 0.03 * own[6], -0.03 * own[6]], strict=True)) for own in states)
        return distance(*(arm.at(own) for arm, own in zip(shapes, joints, strict=True)))

    assert gap([goals["reach"]] * 2) <= 0
    calls = []
    with ModelServer(
        lambda call: calls.append(call) or choose(offered(call)[0], belief=f"I am {arm_of(call)}")
    ) as server:
        settings = {"version": 1, "cell": cell, "policy": Heading(goals), "instructions": list(goals)}
        settings |= {"model": "scripted", "model_url": server.url, "messages": messages, "interval": 0.8}
        model = robotwin.get_model({"duomind": settings, "task_name": "handover_mic"})
        robotwin.reset_model(model)
        for _ in range(36):
            robotwin.eval(task, model, task.get_obs())
        robotwin.reset_model(model)
    assert model.results[0].failure is None
    assert 0.02 < min(map(gap, task.history[::2])) < 0.12
    assert np.min(task.history, axis=0)[:, 6] == pytest.approx(0.5, abs=0.02)
    assert {arm_of(call) for call in calls} == {"left", "right"}
    assert all("Task: hand it over" in call.text and len(call.images) == 2 for call in calls)
    assert any("I am right" in call.text for call in calls if arm_of(call) == "left") == messages


def test_the_last_episode_s_record_is_finished_at_exit(tmp_path):
    (tmp_path / "cell.json").write_text(json.dumps(ring(2)))
    (tmp_path / "team.yaml").write_text("version: 1\ncell: cell.json\npolicy: __main__:Still\nout: runs\npatience: 3")
    script = f"""
import numpy as np
from duomind_core.harnesses.protocol import Sample
from duomind_core.harnesses.robotwin import get_model
class Still:
    def infer(self, observation):
        return {{"actions": [observation["state"]]}}
team, image = get_model({{"duomind": "team.yaml"}}), np.zeros((240, 320, 3), np.uint8)
for _ in range(3):
    team.step(Sample([{READY.tolist()}] * 2, [1, 1], dict.fromkeys([None, "A", "B"], image)), "wait here")
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    assert json.loads(next(tmp_path.glob("runs/*/summary.json")).read_text())["failure"] is None


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"version": 2}, "version"),
        ({"chunk": [9, 3]}, "chunk: expected the fewest"),
        ({"modle": "x"}, "did you mean 'model'"),
        ({"cell": ring(3)}, "RoboPoly has 2 arms here, and the cell 3"),
        ({"cell": "tower"}, "objects: leave this out"),
        ({"policy": {"A": "a:b"}}, "one for each of A, B"),
        ({"policy": None}, "policy"),
        ({"policy": "absent:factory"}, "cannot load the policy"),
    ],
)
def test_bad_settings_raise_in_the_harness_s_thread(settings, cause):
    with pytest.raises(dm.InputError, match=cause):
        robopoly(pair(**{"policy": Heading({})} | settings), Pandas(), 2)


def test_one_robot_alone_is_refused():
    with pytest.raises(dm.InputError, match="needs both robots"):
        RobotPolicy(config={"version": 1, "cell": ring(2), "policy": "alone:here"}).reset(seed=0, robot_id=0)
    with pytest.raises(dm.InputError, match="out of turn"):
        robopoly(pair(policy=Heading({}))[::-1], Pandas(), 1)


def test_a_policy_is_asked_again_after_a_chunk_that_began_held_up():
    """The controller's clock takes a chunk's first step even then, so the chunk ends before our count of it does."""
    cell, policy = dm.Cell.load(ring(1)), Heading({"go": [1.5, *READY[1:], 1]})
    profile = {"extends": "robopoly", "images": {}, "latency": 0}
    with dm.Workcell(cell, backend=JointBackend(cell), policy=policy, policy_profile=profile) as team:
        team["A"].act("go", seconds=5)
        team.tick()
        team.dispatcher.policy_jobs._arms["A"].playback.blocker = Blocker("obstacle", "wall", "hand")
        team.sleep(1)
    assert len(policy.shown) > 1
