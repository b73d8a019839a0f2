"""Our CDR against rosbags, and the `ros2` section of a cell file."""

import re

import numpy as np
import pytest

from duomind_core.cell.loading import load_spec, parse_spec
from duomind_core.errors import CellError, InputError
from duomind_core.transport import cdr, cdr_decoder
from support import ros_wire as wire
from support.ros_wire import JOINTS, TICK


def names_of_any_length(rng):
    return ["é" * int(rng.integers(2)) + "j" * int(rng.integers(1, 9)) for _ in range(rng.integers(1, 10))]


@pytest.mark.parametrize("seed", range(8))
def test_we_write_the_bytes_that_rosbags_writes(seed):
    rng = np.random.default_rng(seed)
    names, stamp = names_of_any_length(rng), int(rng.integers(2**60))
    encoder = cdr.JointTrajectoryEncoder(names, period=TICK)
    for count in (1, 60, 2, 60):
        points = rng.normal(size=(count, 3, len(names)))
        assert encoder.encode(stamp, points) == wire.joint_trajectory(stamp, names, TICK * np.arange(count), points)
    assert cdr.JointStateEncoder(names).encode(stamp, points[0, 0]) == [wire.joint_state(stamp, names, points[0, 0])]
    assert (cdr.encode_clock(stamp), cdr.encode_empty()) == (wire.clock(stamp), wire.empty())


@pytest.mark.parametrize("little_endian", [True, False])
@pytest.mark.parametrize("orders", [1, 2, 3])
def test_we_read_what_rosbags_writes(orders, little_endian):
    rng = np.random.default_rng(orders)
    for _ in range(8):
        names, stamp = names_of_any_length(rng), int(rng.integers(2**60))
        times, points = rng.integers(2**40, size=4), rng.normal(size=(4, orders, len(names)))
        path = cdr_decoder.decode_joint_trajectory(
            wire.joint_trajectory(stamp, names, times, points, little_endian=little_endian)
        )
        assert (path.stamp, path.names, path.times.tolist()) == (stamp, tuple(names), times.tolist())
        assert np.array_equal(path.points, points)
        state = cdr_decoder.decode_joint_state(
            wire.joint_state(stamp, names, *points[0, :2], little_endian=little_endian)
        )
        assert (state.stamp, state.names, state.positions.tolist()) == (stamp, tuple(names), points[0, 0].tolist())
        assert state.velocities.tolist() == (points[0, 1].tolist() if orders > 1 else [])
        assert cdr_decoder.decode_clock(wire.clock(stamp)) == stamp


def test_a_damaged_message_is_read_or_refused():
    rng = np.random.default_rng(0)
    message = wire.joint_trajectory(5, JOINTS, [1, 2], np.ones((2, 3, 7)))
    for length in range(len(message)):
        with pytest.raises(InputError):
            cdr_decoder.decode_joint_trajectory(message[:length])
    refused = 0
    for _ in range(500):
        damaged = np.frombuffer(message, np.uint8).copy()
        damaged[rng.integers(len(message), size=3)] = rng.integers(256, size=3)
        try:
            assert len(cdr_decoder.decode_joint_trajectory(damaged.tobytes()).times) <= 2
        except InputError:
            refused += 1
    assert 50 < refused < 500
    with pytest.raises(InputError, match="7 names and 6 values"):
        cdr_decoder.decode_joint_state(wire.joint_state(0, JOINTS, np.zeros(6)))


def test_the_testbed_is_the_tower_under_other_names():
    spec, tower = load_spec("tower-isaac"), load_spec("tower")
    assert (spec.arms, spec.objects, spec.goal) == (tower.arms, tower.objects, tower.goal)
    settings = spec.ros2_settings()
    assert (settings.arms["FR3_2"].gripper_command_topic, settings.frames["B9"]) == ("/fr3_2/joint_commands", "Block9")
    assert tower.ros2_settings().arms["FR3_3"].state_topic == "/FR3_3/joint_states"
    assert parse_spec(spec.model_dump(mode="json")) == spec


@pytest.mark.parametrize(
    ("section", "key", "cause"),
    [
        ({"command": "JointState"}, "command", "joint_state or joint_trajectory"),
        ({"clock": ["sim"]}, "clock", "sim or wall"),
        ({"tf_topic": "tf"}, "tf_topic", "such as /left/joint_states"),
        ({"tf_topic": "/clock"}, "tf_topic", "already a clock_topic"),
        ({"frames": {"B0": "x"}}, "frames.B0", "unknown object"),
        ({"frames": {"B1": "B2"}}, "frames.B2", "already that of B1"),
        ({"arms": {"FR3_4": {}}}, "arms.FR3_4", "unknown arm"),
        ({"arms": {"FR3_1": {"state": "/a"}}}, "arms.FR3_1.state", "did you mean 'state_topic'"),
        ({"arms": {"FR3_1": {"joints": JOINTS[:6]}}}, "arms.FR3_1.joints", "expected 7 names"),
        ({"arms": {"FR3_1": {"fingers": JOINTS[:1]}}}, "arms.FR3_1.joints", "the same name"),
        ({"arms": {"FR3_1": {"command_topic": "/FR3_2/joint_commands"}}}, "arms.FR3_2.command_topic", "FR3_1 also has"),
        ({"arms": {"FR3_1": {"command_topic": "/FR3_1/joint_states"}}}, "arms.FR3_1.command_topic", "a state_topic"),
    ],
)
def test_a_mistake_names_its_key(section, key, cause):
    with pytest.raises(CellError, match=re.escape(cause)) as caught:
        parse_spec({"extends": "tower", "ros2": section}).ros2_settings()
    assert caught.value.key == f"ros2.{key}"


def test_an_arm_whose_name_fits_no_topic_needs_topics_only_on_ros():
    spec = parse_spec({"version": 1, "arms": {"left arm": {"xyz": [0, 0, 0]}}})
    with pytest.raises(CellError, match=r"ros2\.arms\.left arm\.state_topic: this key is required"):
        spec.ros2_settings()
