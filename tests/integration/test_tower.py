"""The main job, judged from its record."""

import json

import numpy as np
import pinocchio as pin
import pytest
from rosbags.highlevel import AnyReader

import duomind_core as dm
from duomind_core.cell.fr3 import vendor_assets
from support.watched import Watched
from validation.fr3_limits import violations, violations_of_positions
from validation.loop import oracle

ARMS = ("FR3_1", "FR3_2", "FR3_3")


def read(folder):
    topics = {}
    with AnyReader([folder / "run.mcap"]) as reader:
        for connection, _, data in reader.messages():
            topics.setdefault(connection.topic, []).append(reader.deserialize(data, connection.msgtype))
    return topics


def joints(topics, kind):
    return np.array([[message.position for message in topics[f"/{arm}/{kind}"]] for arm in ARMS]).transpose(1, 0, 2)


@pytest.fixture(scope="module")
def tower(tmp_path_factory):
    cell = dm.Cell.load("tower")
    backend = Watched(cell.spec, seed=3)
    result = dm.run(cell, backend=backend, out=tmp_path_factory.mktemp("tower"))
    return cell, result, read(result.folder), backend.motion


def test_nine_blocks_stand_in_one_column(tower):
    _, result, topics, _ = tower
    poses = [item.transform.translation for item in topics["/tf"][-1].transforms if item.child_frame_id[0] == "B"]
    centres = np.array(sorted((pose.z, pose.x, pose.y) for pose in poses))
    np.testing.assert_allclose(centres, [[0.3225 + 0.045 * level, 0, 0] for level in range(9)], atol=0.002)
    summary = json.loads((result.folder / "summary.json").read_text())
    assert (summary["success"], summary["turns"], summary["turns_lower_bound"]) == (True, 10, 10)
    assert summary["makespan_s"] <= 15.7


def test_the_makespan_ends_when_the_last_arm_rests(tower):
    _, result, topics, _ = tower
    commands = joints(topics, "joint_commands")
    last_motion = np.flatnonzero(np.diff(commands, axis=0).any(axis=(1, 2)))[-1]
    assert result.makespan_s == pytest.approx((last_motion + 2) * 0.02, abs=0.021)
    assert len(commands) * 0.02 >= result.makespan_s + 1


def test_every_command_is_inside_the_limits(tower):
    _, _, topics, motion = tower
    assert not violations(*motion, 0.001)
    assert not violations_of_positions(joints(topics, "joint_commands")[..., :7], 0.02)
    for kind, speed in (("joint_commands", 0.05 + 1e-9), ("joint_states", 0.051)):
        assert np.abs(np.diff(joints(topics, kind)[..., 7:], axis=0)).max() / 0.02 <= speed


def test_the_commands_ask_for_no_more_torque_than_the_motors_have(tower):
    model = pin.buildModelFromUrdf(str(vendor_assets() / "fr3.urdf"))
    data = model.createData()
    states = np.pad(tower[3][:, ::10].reshape(3, -1, 7), ((0, 0), (0, 0), (0, 2)))
    torques = np.array([pin.rnea(model, data, *state)[:7].copy() for state in states.transpose(1, 0, 2)])
    assert 0.6 < (np.abs(torques) / model.effortLimit[:7]).max() < 1


def test_no_arm_touches_another_or_a_fixture(tower):
    cell, result, topics, _ = tower
    measured = joints(topics, "joint_states")
    judge = oracle(cell, without=cell.objects)
    assert judge.first_contact(measured[..., :7], measured[..., 7:].sum(-1), between_rows=True) is None
    assert cell.clearance(measured[..., :7]).min() > 0.02
    assert result.contacts == []


def test_arms_move_at_once_but_one_hand_at_a_time_is_in_the_zone(tower):
    cell, _, topics, motion = tower
    assert (np.abs(motion[1]).max(axis=2) > 0.1).all(axis=1).mean() > 0.3
    tools = np.array(
        [cell.tool_pose(arm, joints(topics, "joint_states")[:, row, :7])[:, :3, 3] for row, arm in enumerate(ARMS)]
    )
    assert (np.abs(tools - [0, 0, 0.55]) < [0.06, 0.06, 0.25]).all(axis=2).sum(axis=0).max() == 1


def test_the_same_seed_gives_the_same_run(tower, tmp_path):
    again = read(dm.run("tower", seed=3, out=tmp_path).folder)
    np.testing.assert_array_equal(joints(again, "joint_states"), joints(tower[2], "joint_states"))


@pytest.mark.parametrize("schedule", ["turns", "waves"])
def test_the_barrier_protocols_work_and_are_slower(tower, schedule):
    result = dm.run("tower", seed=3, schedule=schedule)
    assert (result.success, result.contacts) == (True, [])
    assert result.makespan_s > 1.5 * tower[1].makespan_s
