"""Fingers behind a gripper node that is scripted at the wire. tests/backends/ros2/test_rclpy.py has the real rclpy."""

import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import duomind_core as dm
from duomind_core.backends.hand_driver import STALL, HandCommand
from duomind_core.backends.isaac.export import resolve
from duomind_core.backends.ros2.hand import NodeHand
from duomind_core.backends.ros2.joint_names import JointLayout
from duomind_core.backends.ros2.joint_states import JointStates
from duomind_core.backends.ros2.sim_server import SimServer
from duomind_core.doctor.topics import check_topics
from duomind_core.errors import BackendError, CellError
from duomind_core.transport import cdr, services
from duomind_core.transport.dds import Participant, ros_type
from support import ros_wire as wire
from support.ros_wire import FINGERS, JOINTS, PATIENCE, SECOND, eventually, own_network
from support.small_cells import TWO_ARMS

EXECUTING, SUCCEEDED, ABORTED = 2, 4, 6
NODE = {"gripper_node": "/hand"}


@pytest.fixture
def participant(monkeypatch):
    monkeypatch.setattr(services, "FAST_DDS", "1.16")  # CycloneDDS, which stands in for it
    with own_network() as network, Participant(network) as participant:
        yield participant


def serve(participant, action):
    """Its goals' reader, and its statuses' writer."""
    kind = ros_type(f"franka_msgs/action/{action.title()}_SendGoal_Request")
    return (
        participant.reader(f"rq/hand/{action}/_action/send_goalRequest", kind),
        participant.ros_writer(f"/hand/{action}/_action/status", "action_msgs/msg/GoalStatusArray", latched=True),
    )


def cell(**arms):
    return dm.Cell.load({"version": 1, "arms": TWO_ARMS, "ros2": {"arms": arms}})


def test_a_goal_is_followed_among_others(participant):
    goals, statuses = serve(participant, "move")
    known = {}
    with (
        ThreadPoolExecutor(1) as pool,
        closing(services.ActionClient(participant, "/hand/move", "franka_msgs/action/Move")) as move,
    ):
        for status in (SUCCEEDED, ABORTED, SUCCEEDED):
            call = pool.submit(move.call, 0.03, 0.1, timeout=PATIENCE)
            goal, *fields = struct.unpack("<4x16sdd", *eventually(goals.take))
            assert fields == [0.03, 0.1]
            for known[goal] in (EXECUTING, status):
                statuses.write(wire.goal_statuses(known | {bytes(16): SUCCEEDED}))
            assert call.result() == (status == SUCCEEDED)


def test_a_server_that_cannot_be_called_is_named(participant, monkeypatch):
    move = services.ActionClient(participant, "/hand/move", "franka_msgs/action/Move")
    assert move.missing() == "nothing serves /hand/move"
    serve(participant, "move")
    assert move.missing() is None
    monkeypatch.undo()
    with pytest.raises(BackendError, match="RMW_IMPLEMENTATION=rmw_fastrtps_cpp"):
        move.call(0.03, 0.1, timeout=PATIENCE)
    serve(participant, "move")
    assert "several servers" in move.missing()


def test_a_stalled_node_is_recovered_from_once_it_has_given_up(participant, monkeypatch):
    (moves, statuses), (grasps, grasp_statuses) = serve(participant, "move"), serve(participant, "grasp")
    hand = NodeHand(participant, "/hand", force=35)
    hand.width = 0.08
    for seconds, width in enumerate([0.08, 0.03]):
        hand.follow(HandCommand(width, False), seconds * SECOND)
    (request,) = eventually(moves.take)
    hand.follow(HandCommand(0.03, False), 2 * SECOND + STALL)
    assert "stalled" in hand.fault
    with monkeypatch.context() as patch:
        patch.setattr(hand, "wait", lambda: None)
        with pytest.raises(BackendError, match="still trying to move to 30 mm"):
            hand.recover()
    statuses.write(wire.goal_statuses({request[4:20]: ABORTED}))
    hand.recover()
    for squeezing in (False, True):
        hand.follow(HandCommand(0.08, squeezing), 9 * SECOND)
    (request,) = eventually(grasps.take)
    assert struct.unpack("<20x5d", request) == (0, 0.08, 0.16, 0.1, 35)
    assert hand.fault is None
    assert not moves.take()
    grasp_statuses.write(wire.goal_statuses({request[4:20]: SUCCEEDED}))
    hand.close()


def test_only_the_fingers_may_be_as_old_as_a_hands_slow_reports(participant):
    states = JointStates(participant, JointLayout(cell(left=NODE).spec))
    arm, hand = (participant.ros_writer(f"/{name}/joint_states", cdr.JOINT_STATE) for name in ("left", "hand"))
    for arm_age, hand_age, stale in ((0, 0.3, None), (0.3, 0, "fr3_joint1"), (0, 0.6, "fr3_finger_joint1")):
        arm.write(wire.joint_state(round((9 - arm_age) * SECOND), JOINTS, [0] * 7))
        hand.write(wire.joint_state(round((9 - hand_age) * SECOND), FINGERS, [0.01] * 2))
        states.update(9 * SECOND)
        assert (states.problems(9 * SECOND).get("left", "").split() or [None])[0] == stale


def test_the_doctor_names_a_missing_action(participant):
    serve(participant, "move")
    findings = check_topics(cell(left=NODE).spec, participant.network, ros2=True, seconds=0.01)
    assert ("problem", "hand left", "nothing serves /hand/grasp") in [(f.status, f.subject, f.text) for f in findings]


def test_what_cannot_use_a_gripper_node_refuses_it_by_name(participant):
    for attempt in (
        lambda: cell(left=NODE, right=NODE | {"gripper_state_topic": "/other"}),
        lambda: cell(left=NODE | {"gripper_command_topic": "/fingers"}),
        lambda: SimServer(cell(left=NODE).spec, network=participant.network),
        lambda: resolve(cell(left=NODE), seed=0, network=participant.network),
    ):
        with pytest.raises(CellError, match=r"ros2\.arms\.\w+\.gripper_(node|command_topic)"):
            attempt()
