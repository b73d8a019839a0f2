"""Moves that follow a tool path or dwell, judged by what the tool does in physics."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import duomind_core as dm
from duomind_core._core import PlanFailure
from duomind_core.planning.move_request import Corridor, MoveRequest
from duomind_core.planning.plan_failures import explain
from support.small_cells import BENCH, ONE_ARM, TWO_ARMS, slab
from support.tool_paths import TICK, circle, down, errors, submit, watch
from support.vendor_arms import UR5
from validation.fr3_limits import READY

SQUARE = [(0.4, -0.05, 0.05), (0.5, -0.05, 0.05), (0.5, 0.05, 0.05), (0.4, 0.05, 0.05), (0.4, -0.04, 0.05)]
ACROSS = [(0.55, -0.25, 0.2), (0.55, 0.25, 0.2)]
UR = {"left": {"xyz": [0, 0, 0], "robot": UR5, "joints": [0, -1.5, 1.5, -1.5, -1.57, 0]}}
RAIL = {"left": {"xyz": [0, -0.7, 0.1], "rail": {"axis": [0, 1, 0], "travel": 1.4}}}


def keys(arms=ONE_ARM, **fixtures):
    return {"version": 1, "arms": arms, "fixtures": BENCH | fixtures}


def plan(cell, **request):
    return dm.Controller(dm.Cell.load(cell)).planning_scene().plan("left", MoveRequest(**request))


def assert_kept(seen, points, speed):
    strayed, off_speed = errors(seen, points, speed)
    assert strayed < 0.002
    assert off_speed < 0.05


@pytest.mark.parametrize(
    ("backend", "arms", "points", "speed"),
    [
        ("mujoco", ONE_ARM, circle(), 0.3),
        ("mujoco", ONE_ARM, circle(13), 0.2),
        ("mujoco", ONE_ARM, SQUARE, 0.2),
        ("mujoco-franka", ONE_ARM, circle(1000), 0.1),
        ("mujoco-franka", ONE_ARM, SQUARE, 0.05),
        ("mujoco", UR, SQUARE, 0.1),
        ("mujoco", RAIL, [(0.45, -0.9, 0.2), (0.45, 0.9, 0.2)], 0.25),
        ("mujoco", RAIL, circle(13), 0.2),
    ],
    ids=["circle", "30 degrees", "square", "franka circle", "franka square", "six joints", "rail", "corners on a rail"],
)
def test_the_tool_keeps_to_the_lines_and_the_speed(backend, arms, points, speed):
    with dm.Workcell(keys(arms), backend=backend) as team:
        seen = watch(team, "left", *submit(team, "left", path=down(points), speed=speed))
    assert_kept(seen, points, speed)
    assert Rotation.from_matrix(seen[:, :3, :3] @ down(points)[0, :3, :3].T).magnitude().max() < np.radians(1)


def test_the_heading_leaves_the_wrist_room_for_the_whole_turn():
    """The last joint has 345 degrees, and the path turns it by 330."""
    yaws = np.linspace(90, 420, 34)
    points = circle(34, radius=0.03)
    with dm.Workcell(keys()) as team:
        seen = watch(team, "left", *submit(team, "left", path=down(points, yaws), speed=0.05, any_heading=True))
    assert_kept(seen, points, 0.05)
    turned = np.degrees(np.unwrap(np.arctan2(seen[:, 1, 0], seen[:, 0, 0])))
    assert turned[-1] - turned[0] == pytest.approx(330, abs=1)


def test_any_heading_turns_the_hand_to_fit_a_gap():
    walls = {name: {"box": [0.3, 0.02, 0.3], "xyz": [0.5, y, 0.15]} for name, y in (("a", -0.1), ("b", 0.1))}
    request = {"path": down([(0.45, 0, 0.2), (0.55, 0, 0.2)]), "speed": 0.05}
    assert plan(keys(**walls), **request).failure is PlanFailure.PATH_NOT_FREE
    assert plan(keys(**walls), **request, any_heading=True).move


@pytest.mark.parametrize("backend", ["mujoco", "mujoco-franka"])
def test_declared_contact_holds_along_the_path_and_the_way_in_is_straight(backend):
    cell, points = keys(plate=slab(0.45, 0, 0.3)), [(0.4, 0, 0.031), (0.5, 0, 0.031)]
    assert plan(cell, path=down(points), speed=0.05).blocker[1] == "plate"
    with dm.Workcell(cell, backend=backend) as team:
        move, ticket = submit(team, "left", path=down(points), speed=0.05, approach=Corridor(0, {"plate": "gripper"}))
        assert_kept(watch(team, "left", move, ticket), points, 0.05)
        way_in = team.cell.tool_pose("left", move.points[: move.reserved[0], :7])[:, :3, 3]
    assert np.abs(way_in[way_in[:, 2] < 0.05, :2] - points[0][:2]).max() < 0.001


@pytest.mark.parametrize(
    ("path", "speed", "words"),
    [
        (down([(0.4, 0, 0.2), (0.6, 0, 0.2), (1.2, 0, 0.2)]), 0.05, "out of its reach, between poses 1 and 2"),
        (down([(0.4, 0, 0.2), (0.4, 0, -0.1)]), 0.05, "not free, between poses 0 and 1: its .* too near bench"),
        (down(SQUARE), 1.0, "cannot keep that speed"),
        (down([*SQUARE[:2], SQUARE[1]], [0, 0, 45]), 0.05, "cannot keep that speed .* between poses 1 and 2"),
        (down(circle(100), np.linspace(0, 1000, 100)), 0.01, "joint limit"),
    ],
)
def test_a_refusal_says_why_and_where(path, speed, words):
    refusal = plan(keys(), path=path, speed=speed)
    assert refusal.move is None
    with pytest.raises(ValueError, match=words):
        raise ValueError(explain(refusal.failure, refusal.blocker, "left", refusal.pose))


def test_a_speed_at_which_the_guard_would_slow_the_arm_is_refused():
    points = [(0.35, 0, 0.025), (0.6, 0, 0.025)]
    with dm.Workcell(keys() | {"speed": 1}, backend="mujoco-franka") as team:
        refusal = team.live.controller.planning_scene().plan("left", MoveRequest(path=down(points), speed=0.2))
        assert (refusal.failure, refusal.blocker[1]) == (PlanFailure.PATH_TOO_NEAR, "bench")
        assert_kept(watch(team, "left", *submit(team, "left", path=down(points), speed=0.03)), points, 0.03)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"speed": None}, "needs a finite speed"),
        ({"speed": 0.0}, "above 0"),
        ({"speed": 1e-6}, "at most 1800 s"),
        ({"joints": READY}, "takes the place of"),
        ({"path": np.empty((0, 4, 4))}, "needs a pose"),
        ({"dwell": -1.0}, "dwell"),
        ({"dwell": np.nan}, "dwell"),
    ],
)
def test_a_malformed_request_is_refused(change, message):
    with pytest.raises(dm.InputError, match=message):
        plan(keys(), **({"path": down(SQUARE), "speed": 0.05} | change))


def test_a_path_of_one_place_is_a_move_to_it():
    cell = dm.Cell.load(keys())
    path = down([SQUARE[0]] * 3)
    assert cell.tool_pose("left", plan(cell, path=path, speed=0.05).move.points[-1, :7]) == pytest.approx(
        path[0], abs=1e-4
    )


def _dip(team, pace):
    """The right arm comes down on the far end of the left one's path, and leaves again."""
    home = team.live.controller.planning_scene().joints("right")
    request = MoveRequest(poses=down([(0.55, 0.2, 0.2)], 180), pace=pace, dwell=2.0)
    for step in (request, replace(request, poses=None, joints=home, dwell=0.0)):
        move = team.live.controller.planning_scene().plan("right", step, through_arms=True).move
        (ticket,) = team.live.controller.submit([move])
    return ticket


@pytest.mark.parametrize("backend", ["mujoco", "mujoco-franka"])
def test_it_waits_for_an_earlier_move_before_the_path_and_not_on_it(backend):
    with dm.Workcell(keys(TWO_ARMS), backend=backend) as team:
        _dip(team, pace=0.5)
        move, ticket = submit(team, "left", path=down(ACROSS), speed=0.1)
        start = team.time
        assert_kept(watch(team, "left", move, ticket), ACROSS, 0.1)
        assert team.time - start > move.seconds + 1


@pytest.mark.parametrize("backend", ["mujoco", "mujoco-franka"])
def test_a_later_move_waits_for_the_path(backend):
    with dm.Workcell(keys(TWO_ARMS) | {"speed": 1}, backend=backend) as team:
        move, ticket = submit(team, "left", path=down(ACROSS[::-1]), speed=0.15)
        later = _dip(team, pace=1)
        assert_kept(watch(team, "left", move, ticket), ACROSS[::-1], 0.15)
        for _ in range(300):
            team.live.tick()
        assert later.state == "done"


@pytest.mark.parametrize("backend", ["mujoco", "mujoco-franka"])
def test_a_streamed_arm_keeps_off_the_path(backend):
    with dm.Workcell(keys(TWO_ARMS) | {"speed": 1}, backend=backend) as team:
        move, ticket = submit(team, "left", path=down(ACROSS), speed=0.2)
        controller, states = team.live.controller, set()

        def push():
            controller.set_pose_target("right", down([(0.55, 0.15, 0.2)], 180)[0])
            states.add(controller.status("right").state)

        assert_kept(watch(team, "left", move, ticket, push), ACROSS, 0.2)
        assert "waiting" in states


@pytest.mark.parametrize("dwell", [0.02, 0.25])
def test_the_command_rests_at_the_goal_for_the_dwell_though_another_move_follows(dwell):
    cell, goal = dm.Cell.load(keys()), READY + 0.2
    controller = dm.Controller(cell)
    commands = [controller.tick(0, cell.start)]
    for request in (MoveRequest(joints=goal, dwell=dwell), MoveRequest(joints=READY)):
        controller.submit([controller.planning_scene().plan("left", request).move])
    for tick in range(1, 100):
        commands.append(controller.tick(tick * 20_000_000, commands[-1]))
    resting = np.flatnonzero(np.abs(np.array(commands)[:, 0] - goal).max(1) < 1e-12)
    assert dwell <= np.ptp(resting) * TICK + 1e-9 < dwell + 3 * TICK
    assert commands[-1][0] == pytest.approx(READY)
