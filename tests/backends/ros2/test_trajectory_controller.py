"""Our messages under a model of ros2_control's trajectory controller, and the set-up for franka_ros2."""

import time
from contextlib import closing
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import yaml

import duomind_core as dm
from duomind_core.backends.ros2.commands import Commands
from duomind_core.backends.ros2.joint_names import JointLayout
from duomind_core.doctor.topics import check_topics
from duomind_core.transport import cdr
from duomind_core.transport.dds import Participant
from support import ros_wire as wire
from support.ros_robot import WireRobot, repeating
from support.ros_wire import JOINTS, SECOND, TICK, eventually, own_network
from support.small_cells import ONE_ARM
from support.trajectory_controller import CYCLE, RELEASES, TrajectoryController
from validation.fr3_limits import READY

EXAMPLE = Path(__file__).parents[3] / "examples/franka_ros2"
SETTINGS = yaml.safe_load((EXAMPLE / "controllers.yaml").read_text())["/**"]["arm_controller"]["ros__parameters"]
START, TICKS, SKIPPED = 1000 * SECOND, 60, (20, 21, 22)
MAX_ACCELERATION, MAX_JERK = 10, 5000


@cache
def swing(speed):
    """What is sent at each stamp of a swing that turns back, and that is interrupted by a stall. Then its end."""
    cell = dm.Cell.load({"version": 1, "arms": ONE_ARM, "speed": speed, "ros2": {"clock": "wall"}})
    controller, sent, q = dm.Controller(cell), [], cell.start
    with (
        own_network() as network,
        Participant(network) as participant,
        closing(Commands(participant, JointLayout(cell.spec))) as commands,
    ):
        robot = WireRobot(participant, cdr.JOINT_TRAJECTORY)
        for tick in sorted(set(range(TICKS)) - set(SKIPPED)):
            stamp = START + tick * TICK
            q = controller.trajectory("left").sample([stamp])[0] if tick else q
            controller.set_joint_target("left", READY + np.array([1, 0.2, 0, 0.3, 1, 0, 1]) * (1 if tick < 30 else -1))
            controller.tick(stamp, q)
            commands.send(dm.Measurement(stamp, q, 0 * q, np.array([0.08])), [controller.trajectory("left")], stamp)
            sent.append((stamp, *eventually(robot.commands)))
    assert not controller.faulted
    return sent, controller.trajectory("left").sample([2 * START])[0][0]


def from_ahead(stamp, message):
    """As a message is usually written: only the points to come, each at its own time."""
    points = [[point.positions, point.velocities, point.accelerations] for point in message.points[4:]]
    made = wire.joint_trajectory(stamp, message.joint_names, TICK * np.arange(1, len(points) + 1), points)
    return wire.read(made, cdr.JOINT_TRAJECTORY)


def play(release, sent, interface, *, latency, jitter=0):
    """The joints at 1 kHz of an ideal arm under that command interface. Both times are upper bounds, in ms."""
    random, controller, path = np.random.default_rng(0), TrajectoryController(release, READY), [np.array(READY)]
    due = np.maximum.accumulate([stamp + random.uniform(0.5, latency) * CYCLE for stamp, _ in sent])
    gains = [SETTINGS["gains"][joint] for joint in JOINTS]
    forward, p = np.array([[one["ff_velocity_scale"], one["p"]] for one in gains]).T
    waiting = list(zip(due, sent, strict=True))
    for cycle in range((TICKS + 25) * TICK // CYCLE):
        now = START + cycle * CYCLE + round(random.uniform(0, jitter) * CYCLE)
        while waiting and waiting[0][0] <= now:
            controller.receive(waiting.pop(0)[1][1], now)
        controller.update(now)
        velocity = forward * controller.command[1] + p * (controller.desired[0] - path[-1])
        path.append(controller.command[0] if interface == "position" else path[-1] + velocity * 1e-3)
    return np.array(path)


def peaks(path):
    """The greatest acceleration and jerk, as the robot works them out."""
    return [np.abs(np.diff(path, order, axis=0)).max() * 1e3**order for order in (2, 3)]


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("speed", [0.25, 1])
def test_positions_are_within_the_limits_however_late_in_35_ms_the_messages_come(release, speed):
    sent, end = swing(speed)
    path = play(release, sent, "position", latency=35)
    acceleration, jerk = peaks(path)
    assert 0.9 * speed * MAX_ACCELERATION < acceleration <= speed * MAX_ACCELERATION
    assert jerk < MAX_JERK
    np.testing.assert_allclose(path[-1], end, atol=1e-9)


@pytest.mark.parametrize("release", RELEASES)
def test_messages_that_begin_ahead_would_trip_a_reflex(release):
    sent = [(stamp, from_ahead(stamp, message)) for stamp, message in swing(0.25)[0]]
    assert peaks(play(release, sent, "position", latency=3))[0] > 20 * MAX_ACCELERATION


@pytest.mark.parametrize("release", RELEASES)
def test_the_shipped_set_up_bears_a_jitter_that_positions_do_not(release):
    (interface,), (sent, end) = SETTINGS["command_interfaces"], swing(0.8)
    path = play(release, sent, interface, latency=35, jitter=0.1)
    assert np.less(peaks(path), [MAX_ACCELERATION, MAX_JERK]).all()
    np.testing.assert_allclose(path[-1], end, atol=1e-3)
    assert peaks(play(release, sent, "position", latency=35, jitter=0.1))[0] > 10 * MAX_ACCELERATION


def test_the_example_cell_names_what_its_launch_file_starts():
    for name, arm in dm.Cell.load(EXAMPLE / "cell.yaml").spec.ros2_settings().arms.items():
        assert list(arm.joints) == SETTINGS["joints"]
        assert arm.command_topic == f"/{name}/arm_controller/joint_trajectory"


def test_the_doctor_names_the_relay_that_restamps_states():
    spec = dm.Cell.load({"version": 1, "arms": ONE_ARM, "ros2": {"clock": "wall"}}).spec
    with own_network() as network, Participant(network) as participant:
        robot = WireRobot(participant)

        def fixes():
            with repeating(lambda: robot.publish(stamp=time.time_ns())):
                return [finding.fix for finding in check_topics(spec, network, ros2=True, seconds=wire.PATIENCE)]

        assert fixes() == [""]
        participant.ros_writer("/left/franka/joint_states", cdr.JOINT_STATE)
        assert fixes() == ["", "set `ros2.arms.left.state_topic` to /left/franka/joint_states"]
