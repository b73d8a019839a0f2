"""Joints that turn without end take the short way, from states that are wrapped or wound up."""

from math import pi, tau

import numpy as np
import pytest

import duomind_core as dm
from duomind_core.backends.protocol import Measurement
from duomind_core.policies.actions import joint_path, read_chunk
from duomind_core.policies.profile import load_profile
from support.urdf_arms import JointBackend

URDF = """<robot name="turret">
<link name="base"/>
<link name="turret"><collision><geometry><box size="0.1 0.1 0.1"/></geometry></collision></link>
<link name="boom"><collision><origin xyz="0.2 0 0"/><geometry><box size="0.4 0.05 0.05"/></geometry></collision></link>
<link name="tip"/>
<joint name="slew" type="continuous"><parent link="base"/><child link="turret"/><origin xyz="0 0 0.1"/>
<axis xyz="0 0 1"/><limit effort="0" velocity="2"/></joint>
<joint name="luff" type="revolute"><parent link="turret"/><child link="boom"/><origin xyz="0 0 0.2"/>
<axis xyz="0 1 0"/><limit lower="-0.2" upper="0.2" effort="0" velocity="2"/></joint>
<joint name="end" type="fixed"><parent link="boom"/><child link="tip"/><origin xyz="0.4 0 0"/></joint>
</robot>"""
# On the boom's circle at 3.6 rad.
POST = {"post": {"box": [0.04, 0.04, 1], "xyz": [0.3 * np.cos(3.6), 0.3 * np.sin(3.6), 0.5]}}
WINDINGS = [0, -3, 100_000]  # whole turns


@pytest.fixture(scope="module")
def turret(tmp_path_factory):
    (path := tmp_path_factory.mktemp("turret") / "turret.urdf").write_text(URDF)

    def turret(angle, **more):
        arm = {"xyz": [0, 0, 0], "joints": [angle, 0], "robot": {"urdf": str(path), "max_acceleration": 8}}
        return dm.Cell.load({"version": 1, "arms": {"a": arm}, **more})

    return turret


def wrapped(angles):
    return (np.asarray(angles) + pi) % tau - pi


class Wrapping(JointBackend):
    def measure(self):
        Q = wrapped(self.history[-1])
        return Measurement(self.stamp, Q, np.zeros_like(Q), self.widths)


def workcell(cell, kind=JointBackend):
    return dm.Workcell(cell, backend=kind(cell))


def turned(team):
    """The slewing joint's commands, from where it started. They never jump."""
    angles = np.array(team.backend.history)[:, 0, 0]
    assert np.abs(np.diff(angles)).max() <= 2 * 0.02
    return angles - angles[0]


def stream(team, seconds, send):
    for _ in range(round(seconds * 50)):
        send(team.live.controller)
        team.tick()


COMMANDS = {
    "goal": lambda team, q: team["a"].move_joints(q).wait(),
    "pose": lambda team, q: team["a"].move_to(team.cell.tool_pose("a", q)).wait(),
    "joint stream": lambda team, q: stream(team, 1.5, lambda ctl: ctl.set_joint_target("a", q)),
    "pose stream": lambda team, q: stream(team, 2, lambda ctl: ctl.set_pose_target("a", team.cell.tool_pose("a", q))),
    "chunk": lambda team, q: (team.live.controller.set_joint_chunk("a", [q], period=1), team.sleep(1.5)),
}


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(("kind", "turns"), [(Wrapping, 0), *((JointBackend, turns) for turns in WINDINGS)])
def test_every_command_takes_the_short_way(turret, command, kind, turns):
    with workcell(turret(3.0 + tau * turns), kind) as team:
        COMMANDS[command](team, [-2.8, 0.1])
        angles = turned(team)
        assert angles[-1] == pytest.approx(tau - 5.8, abs=1e-3)
        assert np.ptp(angles) < tau - 5.8 + 1e-3
        assert str(team["a"].state.status) == "idle"


def test_a_wrapped_state_sent_back_keeps_the_joint_still_and_home_is_near(turret):
    with workcell(turret(3.0), Wrapping) as team:
        for _ in range(7):
            team["a"].move_joints(team["a"].state.q + [2, 0]).wait()
        team["a"].move_joints(team["a"].state.q + [0, 0.1]).wait()
        assert turned(team)[-1] == pytest.approx(14)
        team["a"].go_home().wait()
        assert turned(team)[-1] == pytest.approx(2 * tau)


def test_a_wrapped_chunk_spins_on_and_recovery_makes_no_jump(turret):
    with workcell(turret(3.0), Wrapping) as team:
        chunk = np.column_stack((wrapped(3 + 0.15 * np.arange(1, 101)), np.zeros(100)))
        team.live.controller.set_joint_chunk("a", chunk, period=0.1)
        team.sleep(10.5)
        team.stop()
        team.recover()
        team.sleep(0.1)
        assert turned(team)[-1] == pytest.approx(15)
        assert np.diff(turned(team)).min() > -1e-9


def test_recovery_keeps_the_turns_of_a_driver_that_counts_them(turret):
    with workcell(turret(0.0)) as team:
        team.stop()
        team.sleep(0.2)
        team.backend.measure = lambda: Measurement(team.backend.stamp, np.array([[5.0, 0]]), np.zeros((1, 2)), [0.0])
        team.recover()
        team.sleep(0.1)
        assert team.backend.history[-1][0, 0] == 5


@pytest.mark.parametrize("turns", WINDINGS)
def test_a_planned_move_goes_the_long_way_round_a_post_and_a_stream_stops_at_it(turret, turns):
    cell = turret(3.0 + tau * turns, fixtures=POST)
    with workcell(cell) as team:
        team["a"].move_joints([4.2, 0]).wait()
        assert turned(team)[-1] == pytest.approx(1.2 - tau)
    assert cell.find_path("a", cell.start[0], [2.5, 0])[-1, 0] - cell.start[0, 0] == pytest.approx(-0.5)

    stops = []
    for start in cell, turret(3.0, fixtures=POST):
        with workcell(start) as team:
            COMMANDS["joint stream"](team, [4.2, 0])
            assert team["a"].state.status.waiting_for == "post"
            stops.append(turned(team)[-1])
    assert stops[0] == pytest.approx(stops[1], abs=1e-4)


@pytest.mark.parametrize("turns", WINDINGS)
def test_ik_stays_within_half_a_turn_of_its_seed(turret, turns):
    robot, random = turret(0.0).robots["a"], np.random.default_rng(0)
    goals, seeds = random.uniform([-pi, -0.15], [pi, 0.15], (2, 200, 2))
    seeds[:, 0] += tau * turns
    solution = robot.ik(robot.fk(goals), seeds)
    assert robot.continuous == (True, False)
    assert solution.solved.all()
    np.testing.assert_allclose(solution.q[:, 0] - seeds[:, 0], wrapped(goals[:, 0] - seeds[:, 0]), atol=1e-3)


def test_a_joint_wound_beyond_the_limit_is_refused(turret):
    with pytest.raises(dm.InputError, match="first measured state of a"):
        dm.Controller(turret(0.0)).tick(0, [[2e6, 0]])


def test_a_policys_positions_that_wrap_do_not_swing_the_joint_through_zero(turret):
    robot, profile = turret(3.0).robots["a"], load_profile("robofactory")
    angles = np.linspace(3.0, 3.3, 4)
    reply = {"actions": np.column_stack([wrapped(angles), np.zeros(4), np.ones(4)])}
    chunk = read_chunk(reply, profile, {"a": robot})["a"]
    np.testing.assert_allclose(joint_path(chunk, profile, robot, np.array([3.0, 0.0]), 0)[:, 0], angles)
