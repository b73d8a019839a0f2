"""The ROS 2 back end against a robot that is scripted at the wire."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest

from duomind_core.backends.ros2 import Ros2Backend
from duomind_core.cell.fr3 import READY
from duomind_core.cell.loading import parse_spec
from duomind_core.errors import BackendError, InputError
from duomind_core.transport import cdr
from duomind_core.transport.dds import Participant
from support import ros_wire as wire
from support.ros_robot import Braking, WireRobot, repeating
from support.ros_wire import FINGERS, JOINTS, PATIENCE, SECOND, TICK, eventually, own_network
from support.small_cells import ONE_ARM
from support.tf_messages import tf_message


@pytest.fixture
def participant():
    with own_network() as network, Participant(network) as participant:
        yield participant


@pytest.fixture
def connect(participant):
    def connect(publish, **settings):
        spec = parse_spec({"version": 1, "arms": ONE_ARM, "ros2": {"timeout": PATIENCE} | settings})
        with repeating(publish):
            backend = Ros2Backend(spec, network=participant.network)
        stack.callback(backend.close)
        return backend

    with ExitStack() as stack:
        yield connect


def tick(backend, robot, trajectory, step=TICK):
    """The command that the robot gets, after which its clock moves on."""
    with ThreadPoolExecutor(1) as pool:
        advancing = pool.submit(backend.advance, [trajectory])
        (command,) = eventually(robot.commands)
        robot.now += step
        robot.publish()
        advancing.result()
    return command


def test_joints_are_matched_by_name_across_messages_and_topics(participant, connect):
    robot = WireRobot(participant)
    hand = participant.ros_writer("/hand", cdr.JOINT_STATE, reliable=False)

    def publish():
        robot.states.write(wire.joint_state(robot.now, ["j7", "wheel", "j1", "j2"], [7, 99, 1, 2], [-7, 99, -1, -2]))
        robot.states.write(wire.joint_state(0, ["j6", "j5", "j4", "j3"], [6, 5, 4, 3]))
        hand.write(wire.joint_state(robot.now, ["finger"], [0.01]))
        robot.clock.write(wire.clock(robot.now))

    arm = {"joints": [f"j{n}" for n in range(1, 8)], "fingers": ["finger"], "gripper_state_topic": "/hand"}
    backend = connect(publish, arms={"left": arm})
    robot.tf.write(message := tf_message([("world", "thing", robot.now, [1, 2, 3], [0, 0, 0, 1])]))
    state = backend.measure()
    assert (state.stamp, state.tf, state.faults, state.widths.tolist()) == (robot.now, [message], {}, [0.02])
    assert state.positions.tolist() == [[1, 2, 3, 4, 5, 6, 7]]
    assert state.velocities.tolist() == [[-1, -2, 0, 0, 0, 0, -7]]
    assert backend.measure().tf == []
    assert backend.contacts is None


def test_arms_on_the_wall_clock_are_sent_nothing_without_a_yes(participant, monkeypatch):
    robot, shown = WireRobot(participant), []
    keys = {"version": 1, "arms": ONE_ARM, "ros2": {"timeout": PATIENCE, "clock": "wall"}}
    assert parse_spec(keys).ros2.command == "joint_trajectory"
    spec = parse_spec(keys | {"ros2": keys["ros2"] | {"command": "joint_state"}})
    monkeypatch.setattr("sys.stdin", None)
    with repeating(lambda: robot.publish(stamp=time.time_ns())):
        with pytest.raises(InputError, match="terminal"):
            Ros2Backend(spec, network=participant.network)
        with pytest.raises(BackendError, match="not confirmed"):
            Ros2Backend(spec, network=participant.network, confirm=shown.append)
        assert robot.commands() == []
        Ros2Backend(spec, network=participant.network, confirm=lambda _: True).close()
    assert "25% of full speed, from where they stand:\n  left on /left/joint_commands: joints 0.00 -0.79" in shown[0]
    assert "no brake" in shown[0]


def test_a_trajectory_goes_out_whole_and_ends_at_rest(participant, connect):
    robot = WireRobot(participant, cdr.JOINT_TRAJECTORY)
    backend = connect(robot.publish, command="joint_trajectory")
    braking = Braking(backend.measure().stamp)
    command = tick(backend, robot, braking)
    stamps = [wire.stamp_of(command) + point.time_from_start.nanosec for point in command.points]
    assert (command.joint_names, stamps[0], stamps[-1]) == (
        JOINTS + FINGERS,
        braking.start,
        braking.start + SECOND // 5,
    )
    for field, expected in zip(("positions", "velocities", "accelerations"), braking.sample(stamps), strict=True):
        assert np.array_equal([getattr(point, field)[:7] for point in command.points], expected)
    assert not command.points[-1].velocities.any()


def test_joint_states_follow_the_brake_while_a_tick_is_late(participant, connect):
    robot = WireRobot(participant)
    backend = connect(robot.publish)
    braking = Braking(backend.measure().stamp)
    commands = [tick(backend, robot, braking, step=3 * TICK // 2)]
    for _ in range(9):  # No tick comes.
        commands += eventually(robot.commands)
        robot.now += TICK
        robot.publish()
    expected = braking.sample(braking.start + TICK * np.arange(1, 11))[0]
    assert np.array_equal([command.position[:7] for command in commands], expected)
    assert not any(len(command.velocity) for command in commands)


def test_a_late_command_is_for_the_present(participant, connect):
    robot = WireRobot(participant)
    backend = connect(robot.publish)
    braking = Braking(backend.measure().stamp)
    robot.now += 3 * TICK
    robot.publish()
    backend.advance([braking])
    assert np.array_equal(robot.commands()[0].position[:7], braking.sample([robot.now + TICK])[0][0])


def test_a_60_hz_clock_gives_stamps_20_ms_apart(participant, connect):
    robot = WireRobot(participant)
    backend, start = connect(robot.publish), robot.now
    stamps = []
    for frame in range(8):
        robot.now = start + frame * SECOND // 60
        robot.publish()
        stamps.append((backend.measure().stamp - start) / TICK)
    assert stamps == [0, 0, 1, 2, 3, 4, 5, 5]


def test_a_squeeze_closes_past_the_object_at_the_fingers_speed(participant, connect):
    robot = WireRobot(participant)
    backend = connect(robot.publish)
    braking = Braking(backend.measure().stamp - SECOND)
    braking.squeezing = True
    fingers = []
    for _ in range(42):
        backend.measure()
        fingers.append(tick(backend, robot, braking).position[7:])
    assert np.allclose(np.transpose(fingers), np.maximum(0.04 - 0.001 * np.arange(1, 43), 0))


@pytest.mark.parametrize(("offset", "cause"), [(-SECOND // 5, "0.20 s ago"), (3600 * SECOND, "3600.00 s ahead")])
def test_a_state_from_another_time_is_a_fault(participant, connect, offset, cause):
    robot = WireRobot(participant)
    backend = connect(robot.publish)
    robot.publish(stamp=robot.now + offset)
    assert f"fr3_joint1 on /left/joint_states is stamped {cause}" in backend.measure().faults["left"]
    robot.publish(stamp=0)
    assert not backend.measure().faults
    robot.clock.write(wire.clock(robot.now + SECOND))  # An unstamped state ages too.
    assert "1.00 s ago" in backend.measure().faults["left"]


@pytest.mark.parametrize("clock_goes_back", [True, False])
def test_an_arm_that_a_reset_has_moved_is_held_where_it_is(participant, connect, clock_goes_back):
    robot = WireRobot(participant)
    backend = connect(robot.publish)
    at_rest = Braking(-SECOND)
    backend.measure()
    robot.tf.write(tf_message([("world", "thing", robot.now, [1, 2, 3], [0, 0, 0, 1])]))
    robot.now, robot.joints["fr3_joint2"] = (TICK, READY[1] + 0.03) if clock_goes_back else (robot.now, 0.5)
    robot.publish()
    with robot.repeating():
        state = backend.measure()
    assert (state.stamp, state.faults, len(state.tf)) == (robot.now, {}, 0 if clock_goes_back else 1)
    assert np.array_equal(tick(backend, robot, at_rest).position[:7], state.positions[0])

    rest = at_rest.sample([0])[0][0]
    robot.joints |= dict(zip(JOINTS, rest + 0.001, strict=True))
    robot.publish()
    backend.measure()
    assert np.array_equal(tick(backend, robot, at_rest).position[:7], rest)


def test_what_is_missing_is_named(participant, connect):
    def refusal(publish, **settings):
        with pytest.raises(BackendError, match=f"in DDS domain {participant.network.domain} on this machine") as caught:
            connect(publish, timeout=0.3, **settings)
        return str(caught.value)

    assert "no message on /clock" in refusal(lambda: None)
    unseen = refusal(lambda: None, clock="wall")
    assert all(words in unseen for words in ("left: nothing publishes /left/joint_states", "ParticipantIndex", "zenoh"))
    robot = WireRobot(participant)
    assert "nothing subscribes to /left/joint_commands" in refusal(robot.publish, command="joint_trajectory")
    misnamed = refusal(robot.publish, arms={"left": {"fingers": ["thumb"]}})
    assert "no position for thumb: it has 9 positions, of ['fr3_joint1'" in misnamed
    assert "ParticipantIndex" not in misnamed
    participant.ros_writer("/clock", cdr.CLOCK)
    assert "/clock has several publishers" in refusal(robot.publish)


def test_a_clock_that_stands_or_has_gone_is_an_error(participant, connect):
    with Participant(participant.network) as own:
        backend = connect(WireRobot(own).publish, timeout=1)
        braking = Braking(backend.measure().stamp)
        with pytest.raises(BackendError, match=r"/clock has stood at 100\.00 s for 1 s"):
            backend.advance([braking])
    with pytest.raises(BackendError, match="the publisher of /clock has gone"):
        backend.advance([braking])
