"""Arms from URDFs beside an FR3, over ROS 2 to the served simulation."""

from contextlib import contextmanager
from functools import partial
from math import inf

import numpy as np
import pytest

import duomind_core as dm
from duomind_core.backends.ros2 import Ros2Backend
from duomind_core.backends.ros2.joint_names import JointLayout
from duomind_core.backends.ros2.sim_server import SimServer
from duomind_core.doctor.topics import check_topics
from duomind_core.transport import cdr
from duomind_core.transport.dds import Participant
from support import ros_wire as wire
from support.ros_robot import repeating
from support.ros_wire import PATIENCE, own_network
from support.vendor_arms import UR5, ur5e_with

CUP = {"xyz": [0, 0, 0.1], "suction": {"radius": 0.012}}
UR_JOINTS = [f"{name}_joint" for name in ("shoulder_pan", "shoulder_lift", "elbow", "wrist_1", "wrist_2", "wrist_3")]


def beside_an_fr3(ur, fr3=None, **ros2):
    return dm.Cell.load(
        {
            "version": 1,
            "arms": {"ur": {"xyz": [0, 0, 0]} | ur, "fr3": {"xyz": [1.4, 0, 0], "yaw_deg": 180} | (fr3 or {})},
            "fixtures": {"table": {"box": [3, 3, 0.1], "xyz": [0.5, 0, -0.05]}},
            "objects": {"cube": {"box": [0.04] * 3, "xyz": [0.45, 0.1, 0.02]}},
            "ros2": {"timeout": PATIENCE} | ros2,
        }
    )


@contextmanager
def served(cell):
    with (
        own_network() as network,
        SimServer(cell.spec, network=network, patience=PATIENCE, rate=inf) as server,
        repeating(server.step),
    ):
        yield server, network


@pytest.mark.parametrize(
    ("gripper", "command"),
    [
        ("cup", "joint_trajectory"),
        pytest.param("cup", "joint_state", marks=pytest.mark.slow),
        pytest.param("linkage", "joint_state", marks=pytest.mark.slow),
        pytest.param("linkage", "joint_trajectory", marks=pytest.mark.slow),
    ],
)
def test_a_ur_picks_and_places_while_an_fr3_runs_along_its_rail(tmp_path, gripper, command):
    ur = {"robot": UR5, "tool": CUP} if gripper == "cup" else {"robot": ur5e_with(tmp_path)}
    rail = {"rail_state_topic": "/rail/joint_states", "rail_command_topic": "/rail/commands"}
    cell = beside_an_fr3(ur, {"rail": {"axis": [0, 1, 0], "travel": 1}}, command=command, arms={"fr3": rail})
    goal = cell.row("fr3", cell.start) + [0.4, 0.2, 0, 0, 0, 0, 0, 0.3]
    with served(cell) as (server, network), dm.Workcell(cell, backend=partial(Ros2Backend, network=network)) as team:
        team.wait(team["ur"].pick("cube"), team["fr3"].move_joints(goal), team["fr3"].open(0.03))
        assert team["ur"].state.holding == "cube"
        assert team.live.measurement.gripping == ({"ur": True} if gripper == "cup" else {})
        team["ur"].place((0.45, -0.15)).wait()
        assert team["fr3"].state.q == pytest.approx(goal, abs=2e-3)
        assert team["fr3"].state.width == pytest.approx(0.03, abs=1e-3)
        assert team.live.state.object_poses[0, :3, 3] == pytest.approx([0.45, -0.15, 0.02], abs=0.004)
        assert not server.physics.contacts


def test_each_arm_has_its_own_names_on_the_wire_and_the_doctor_hears_them():
    cell = beside_an_fr3({"robot": UR5, "tool": CUP})
    with served(cell) as (_, network), Participant(network) as participant:
        states = participant.ros_reader("/ur/joint_states", cdr.JOINT_STATE)
        switch = participant.ros_reader("/ur/suction_state", cdr.BOOL)
        state = wire.read(wire.eventually(states.take)[0], cdr.JOINT_STATE)
        assert state.name == UR_JOINTS
        np.testing.assert_allclose(state.position, cell.row("ur", cell.start), atol=1e-3)
        assert wire.read(wire.eventually(switch.take)[0], cdr.BOOL).data is False
        findings = check_topics(cell.spec, network, ros2=True, seconds=PATIENCE)
        assert {(one.status, one.subject) for one in findings} == {
            ("ok", subject) for subject in ("joints ur", "joints fr3", "cup ur", "/tf")
        }


@pytest.mark.parametrize(
    ("names", "key", "cause"),
    [
        ({"joints": UR_JOINTS[:5]}, "joints", "expected 6 names"),
        ({"fingers": ["finger"]}, "fingers", "no `gripper`"),
        ({"rail_state_topic": "/rail"}, "rail_state_topic", "no `rail`"),
        ({"suction_command_topic": "/ur/joint_commands"}, "suction_command_topic", "already a command_topic"),
    ],
)
def test_a_name_that_does_not_suit_the_arm_is_refused(names, key, cause):
    with pytest.raises(dm.CellError, match=rf"ros2\.arms\.ur\.{key}: .*{cause}"):
        JointLayout(beside_an_fr3({"robot": UR5, "tool": CUP}, arms={"ur": names}).spec)
