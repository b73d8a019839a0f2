"""The served simulation: under our own back end in another process, and under commands from rosbags."""

import json
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from math import inf
from types import SimpleNamespace

import numpy as np
import pytest

import duomind_core as dm
from duomind_core.backends.mujoco.tracked import TrackedMujocoBackend
from duomind_core.backends.ros2 import Ros2Backend
from duomind_core.backends.ros2.sim_server import SimServer
from duomind_core.cell.fr3 import READY
from duomind_core.errors import FaultError
from duomind_core.transport import cdr
from duomind_core.transport.dds import Participant
from support import ros_wire as wire
from support.ros_robot import repeating
from support.ros_wire import FINGERS, JOINTS, PATIENCE, SECOND, TICK, own_network
from support.small_cells import BENCH, ONE_ARM, cube
from validation.tagged import CUBE, FRONT, small_cell

COMMAND = [sys.executable, "-m", "duomind_core"]
# Swings the first joint, prints its committed trajectory at full speed, and dies.
DOOMED = """
import json, os, signal, sys
import numpy as np
import duomind_core as dm
from duomind_core.backends.ros2 import Ros2Backend
from duomind_core.transport.network import Network
cell = dm.Cell.load(json.loads(sys.argv[1]))
backend, controller = Ros2Backend(cell.spec, network=Network(int(sys.argv[2]))), dm.Controller(cell)
for _ in range(25):
    state = backend.measure()
    controller.set_joint_target("left", cell.start[0] + [2.5, 0.5, 0, 0.5, 0, 0, 0])
    controller.tick(state.stamp, state.positions)
    backend.advance([trajectory := controller.trajectory("left")])
path = trajectory.sample(np.arange(state.stamp, trajectory.end + 1, 500_000))
print(json.dumps([state.stamp, path[0].tolist(), path[1].tolist()]), flush=True)
os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.fixture
def network():
    with own_network() as network:
        yield network


def one_arm(objects=None, **settings):
    ros2 = {"timeout": PATIENCE} | settings
    return {"version": 1, "arms": ONE_ARM, "fixtures": BENCH, "objects": objects or {}, "ros2": ros2}


def serve(cell, network, **options):
    return SimServer(dm.Cell.load(cell).spec, network=network, **{"patience": PATIENCE, "rate": inf} | options)


def run_on(server, ticks):
    """The arm's joints after each tick."""
    return np.array([server.step() or server.physics.measure().positions[0] for _ in range(ticks)])


def command_line(cell, network, tmp_path, *options):
    (path := tmp_path / "cell.yaml").write_text(json.dumps(cell))
    command = [*COMMAND, "sim", path, *network.arguments(), f"--patience={PATIENCE}", *options]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


@pytest.mark.parametrize("command", ["joint_state", pytest.param("joint_trajectory", marks=pytest.mark.slow)])
def test_the_tower_is_built_across_processes(network, tmp_path, command):
    cell = {"extends": "tower-isaac", "ros2": {"command": command, "timeout": PATIENCE}}
    with command_line(cell, network, tmp_path, "--once", "--rate=inf", "--seed=3") as sim:
        try:
            result = dm.run(cell, backend=partial(Ros2Backend, network=network), out=tmp_path / "run")
            output = sim.communicate(timeout=PATIENCE)[0]
        finally:
            sim.kill()
    assert (result.success, result.failure, result.contacts, result.plans) == (True, None, [], 1)
    assert (sim.returncode, output.splitlines()[-1]) == (0, "0 contacts")


@pytest.mark.parametrize("command", ["joint_state", "joint_trajectory"])
def test_an_arm_stops_when_its_commander_is_killed(network, command):
    cell, reports = one_arm(command=command), []
    arguments = [sys.executable, "-c", DOOMED, json.dumps(cell), str(network.domain)]
    with serve(cell, network, report=reports.append) as server, ThreadPoolExecutor(1) as pool:

        def commander():
            try:
                return subprocess.run(arguments, stdout=subprocess.PIPE, timeout=PATIENCE)
            finally:
                server.patience = 0.1

        ended = pool.submit(commander)
        joints = []
        while not ended.done():
            joints += [*run_on(server, 1)]
        joints += [*run_on(server, 40)]
    assert ended.result().returncode == -signal.SIGKILL
    assert "the commander has gone silent; the arms come to rest" in reports
    last_tick, path, speeds = map(np.array, json.loads(ended.result().stdout))
    joints = np.array(joints[(last_tick - server.stamp) // TICK :])
    assert speeds[0, 0] > 1.5
    assert np.ptp(joints[-5:], axis=0).max() < 1e-4
    tool, claimed = dm.Robot.fr3().fk(joints)[:, None, :3, 3], dm.Robot.fr3().fk(path)[:, :3, 3]
    off_path = np.linalg.norm(tool - claimed, axis=2).min(axis=1).max()
    assert off_path < 0.001
    # A trajectory brakes inside the limits. A position drive halts at its last target, as hard as it can.
    assert (np.abs(np.diff(joints, 2, axis=0)).max() / 0.02**2 < 10.1) == (command == "joint_trajectory")
    assert np.abs(joints[-1] - path[-1 if command == "joint_trajectory" else 40]).max() < 1e-3


@pytest.mark.parametrize("stamp", [0, 3600 * SECOND])
def test_no_stamp_keeps_a_velocity_alive_or_time_waiting(network, stamp):
    with serve(one_arm(), network) as server:
        writer = server.participant.ros_writer("/left/joint_commands", cdr.JOINT_STATE)
        for step in range(1, 6):
            writer.write(wire.joint_state(stamp, ["fr3_joint7", "fr3_joint1"], [READY[6], 0.004 * step], [0, 0.2]))
            server.step()
        started = time.monotonic()
        joints = run_on(server, 10)
        assert time.monotonic() - started < PATIENCE / 2
    assert np.allclose(joints[-5:], [0.02, *READY[1:]], atol=2e-4)


def test_an_unstamped_trajectory_starts_at_once_and_bad_ones_leave_it_running(network):
    start, rest = np.array([*READY, 0.04, 0.04]), np.zeros(9)
    goal, names, reports = start + 0.05 * np.eye(9)[0], JOINTS + FINGERS, []
    bad = {
        "it starts 3600 s from now": (3600 * SECOND, names, [SECOND], [[start]]),
        "end at rest": (0, names, [SECOND], [[start, rest + 1]]),
        "be finite": (0, names, [SECOND], [[start * np.nan]]),
        "name every joint": (0, JOINTS, [SECOND], [[READY]]),
        "do not rise": (0, names, [SECOND, SECOND], [[start], [start]]),
        "no point in the future": (0, names, [], []),
    }
    with serve(one_arm(command="joint_trajectory"), network, report=reports.append) as server:
        writer = server.participant.ros_writer("/left/joint_commands", cdr.JOINT_TRAJECTORY)
        writer.write(wire.joint_trajectory(0, names[::-1], [10 * TICK], [[goal[::-1], rest, rest]]))
        halfway = run_on(server, 5)[-1]
        for message in bad.values():
            writer.write(wire.joint_trajectory(*message))
        end = run_on(server, 7)[-1]
    assert np.allclose([halfway[0], end[0]], [0.025, 0.05], atol=3e-4)
    assert [cause in report for cause, report in zip(bad, reports, strict=True)] == [True] * len(bad)


def test_a_contact_is_reported_and_fails_the_command(network, tmp_path):
    cell = one_arm() | {"fixtures": {"shelf": {"box": [0.2, 0.2, 0.02], "xyz": [0.33, 0, 0.46]}}}
    with command_line(cell, network, tmp_path) as sim, Participant(network) as participant:
        try:
            writer = participant.ros_writer("/left/joint_commands", cdr.JOINT_STATE)
            contacts = participant.ros_reader("/duomind/contacts", cdr.STRING, latched=True)
            with repeating(lambda: writer.write(wire.joint_state(0, ["fr3_joint2"], [-0.7]))):
                wire.eventually(lambda: any("shelf" in wire.read(one, cdr.STRING).data for one in contacts.take()))
            sim.send_signal(signal.SIGTERM)
            output = sim.communicate(timeout=PATIENCE)[0]
        finally:
            sim.kill()
    assert (sim.returncode, output.splitlines()[-1]) == (1, "1 contact")


def test_a_reset_starts_a_new_epoch_and_a_straggler_is_ignored(network):
    cell = one_arm({"cube": cube(0.5, 0.2)}) | {"randomize": {"xy": 0.05}}
    backend = partial(Ros2Backend, network=network)
    with serve(cell, network) as server, repeating(server.step), dm.Workcell(cell, backend=backend) as team:
        before = team.state.objects["cube"]
        swing = team["left"].move_joints([2.0, *READY[1:]])
        team.sleep(0.6)
        with team.lock, Participant(network) as other:
            other.ros_writer("/reset_simulation", cdr.EMPTY).write(wire.empty())
            old = wire.eventually(lambda: server._before_reset)
            straggler = wire.joint_state(old, ["fr3_joint1"], [1.0])
            other.ros_writer("/left/joint_commands", cdr.JOINT_STATE).write(straggler)
        with pytest.raises(FaultError):
            team.wait(swing)
        team.recover()
        assert np.allclose(team.live.measurement.positions[0], READY, atol=1e-3)
        assert np.abs(team.state.objects["cube"] - before).max() > 0.005
        team.wait(team["left"].pick("cube"))
        assert team.state.held == {"left": "cube"}


def test_a_run_can_ask_for_a_reset_first(network):
    cell, reports = one_arm(reset_on_start=True), []
    with serve(cell, network, report=reports.append) as server, repeating(server.step):
        backend = Ros2Backend(dm.Cell.load(cell).spec, network=network)
        state = backend.measure()
        backend.close()
    assert (reports, state.faults) == (["reset, with seed 1"], {})
    assert state.stamp >= SECOND


@pytest.mark.slow
def test_arms_on_the_wall_clock_with_their_grippers_apart(network, tmp_path):
    arm = {"gripper_state_topic": "/hand/state", "gripper_command_topic": "/hand/command", "fingers": FINGERS[:1]}
    cell = one_arm({"cube": cube(0.5, 0.2)}, clock="wall", command="joint_trajectory", arms={"left": arm})
    with command_line(cell, network, tmp_path) as sim:
        try:
            with dm.Workcell(cell, backend=partial(Ros2Backend, network=network, confirm=lambda _: True)) as team:
                team.wait(team["left"].pick("cube"))
                assert (team.state.held, team.backend.contacts) == ({"left": "cube"}, {})
                assert team.cell.spec.speed == 0.25
        finally:
            sim.kill()


def test_tracked_tags_are_published_on_tf(network, caplog):
    cell = dm.Cell.load(small_cell({"front": FRONT | {"max_age": PATIENCE}}, ros2={"timeout": PATIENCE}))
    with closing(TrackedMujocoBackend(cell.spec)) as drawing:
        picture = drawing.render("front")
    heard, camera = dm.TransformCache(), SimpleNamespace(read=lambda: picture)
    without_objects = dm.Cell(cell.spec.model_copy(update={"objects": {}}))
    with serve(without_objects, network) as server, repeating(server.step), Participant(network) as participant:
        reader = participant.ros_reader("/tf", cdr.TF_MESSAGE, depth=4096)
        with dm.Workcell(cell, backend=partial(Ros2Backend, network=network), cameras={"front": camera}) as team:
            assert team.run_until(lambda: [*map(heard.ingest, reader.take())] and "a" in heard.frames(), PATIENCE)
            team.sleep(0.2)
    np.testing.assert_allclose(heard.lookup("world", "a")[:3, 3], CUBE, atol=1e-3)
    assert not caplog.messages
