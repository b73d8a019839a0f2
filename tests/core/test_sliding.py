"""A streamed target behind a surface moves the hand along it."""

from itertools import product

import numpy as np
import pytest

import duomind_core as dm
from duomind_core.backends.franka import FrankaBackend
from duomind_core.runtime.backend_limits import fit_cell
from validation.loop import Loop, down, oracle, solve

TABLE = {"table": {"box": [2, 2, 0.1], "xyz": [0, 0, -0.05]}}
ROBOT = dm.Robot.fr3()


def cell_with(**more):
    return dm.Cell.load({"version": 1, "arms": {"A": {"xyz": [0, 0, 0]}}, **more})


def loop_at(cell, *xyz):
    return Loop(cell, [solve(cell, "A", down(*xyz))], samples=1)


def hand_path(loop):
    return ROBOT.fk(loop.motion[0][:, 0])[:, :3, 3]


def drag(loop, kind, start, end, seconds, *, every=1):
    """Leads the target in a straight line, and then holds it. Returns the hand's positions while it was led."""
    poses = [down(*xyz) for xyz in np.linspace(start, end, round(seconds * 50))]
    targets = poses
    if kind != "pose":
        targets = [loop.Q[0]]
        for pose in poses:
            targets.append(solve(loop.cell, "A", pose, targets[-1]))
        del targets[0]
    loop.stream(2, A=targets[0])
    if kind == "chunk":
        loop.ctl.set_joint_chunk("A", targets, period=0.02)
    for tick in range(len(targets)):
        loop.stream(0.02, **({} if kind == "chunk" or tick % every else {"A": targets[tick]}))
    led = hand_path(loop)[-len(targets) :]
    loop.stream(3, A=targets[-1])
    return led


def assert_steady(led, speed):
    """Once under way, the hand neither sticks nor leaps."""
    speeds = np.linalg.norm(np.diff(led[35:], axis=0), axis=1) * 50
    assert speeds.min() > 0.6 * speed
    assert speeds.max() < 1.5 * speed


@pytest.mark.parametrize(
    ("kind", "every", "depth"),
    [*product(["pose", "joints"], [1, 5], [0.02, 0.15]), ("chunk", 1, 0.02)],
)
def test_a_target_under_the_table_drags_the_hand_along_it(kind, every, depth):
    loop = loop_at(cell_with(fixtures=TABLE), 0.45, 0, 0.2)
    led = drag(loop, kind, [0.45, 0, -depth], [0.45, 0.2, -depth], 2, every=every)
    assert_steady(led, 0.1)
    assert led[:, 2].max() < 0.025
    X_end = ROBOT.fk(loop.Q[0])
    np.testing.assert_allclose(X_end[:2, 3], [0.45, 0.2], atol=0.003)
    np.testing.assert_allclose(X_end[:3, :3], down(0, 0, 0)[:3, :3], atol=0.02)
    assert not loop.ctl.moving("A")
    assert (loop.state("A"), loop.ctl.status("A").waiting_for) == ("waiting", "table")
    loop.assert_safe()


@pytest.mark.parametrize(
    ("parts", "height"),
    [({}, 0), ({"fixtures": TABLE, "objects": {"slab": {"box": [0.3, 0.6, 0.05], "xyz": [0.45, 0, 0.025]}}}, 0.05)],
    ids=["floor", "object"],
)
def test_the_floor_and_objects_are_surfaces_too(parts, height):
    loop = loop_at(cell_with(**parts), 0.45, 0, 0.2)
    assert_steady(drag(loop, "pose", [0.45, 0, height - 0.03], [0.45, 0.2, height - 0.03], 2), 0.1)
    np.testing.assert_allclose(hand_path(loop)[-1], [0.45, 0.2, height + 0.015], atol=0.008)
    loop.assert_safe()


@pytest.mark.parametrize("speed", [0.25, 1])
def test_it_slides_with_a_real_robots_allowances(speed):
    loop = loop_at(fit_cell(cell_with(fixtures=TABLE, speed=speed), FrankaBackend.traits), 0.45, 0, 0.1)
    assert_steady(drag(loop, "pose", [0.45, 0, -0.02], [0.45, 0.2, -0.02], 2), 0.1)
    np.testing.assert_allclose(hand_path(loop)[-1, :2], [0.45, 0.2], atol=0.003)
    loop.assert_safe()


@pytest.mark.parametrize("kind", ["pose", "joints"])
def test_in_a_corner_it_follows_the_edge(kind):
    wall = {"wall": {"box": [0.1, 1, 0.1], "xyz": [0.6, 0, 0.05]}}
    loop = loop_at(cell_with(fixtures=TABLE | wall), 0.4, -0.1, 0.05)
    led = drag(loop, kind, [0.58, -0.1, -0.03], [0.58, 0.1, -0.03], 2)
    assert_steady(led, 0.1)
    assert led[:, 0].min() > 0.48
    assert led[:, 2].max() < 0.025
    assert hand_path(loop)[-1, 1] == pytest.approx(0.1, abs=0.005)
    loop.assert_safe()


def test_on_a_ramp_the_hand_is_at_the_foot_of_the_normal():
    angle = np.radians(15)
    ramp = {"box": [0.3, 0.8, 0.04], "xyz": [0.5, 0, 0.15], "xyzw": [np.sin(angle / 2), 0, 0, np.cos(angle / 2)]}
    loop = loop_at(cell_with(fixtures=TABLE | {"ramp": ramp}), 0.5, -0.1, 0.3)
    uphill = np.array([0, np.cos(angle), np.sin(angle)])
    start = np.array([0.5, -0.1, 0.12])
    assert_steady(drag(loop, "pose", start, start + 0.2 * uphill, 2), 0.1)
    assert (hand_path(loop)[-1] - start) @ uphill == pytest.approx(0.2, abs=0.003)
    loop.assert_safe()


@pytest.mark.parametrize(
    "shape",
    [{"sphere": 0.15}, {"cylinder": {"radius": 0.15, "height": 0.5}, "xyzw": [np.sqrt(0.5), 0, 0, np.sqrt(0.5)]}],
    ids=["sphere", "cylinder"],
)
def test_it_rides_over_a_curved_surface(shape):
    loop = loop_at(cell_with(fixtures=TABLE | {"hump": shape | {"xyz": [0.5, 0, 0]}}), 0.3, 0, 0.2)
    led = drag(loop, "pose", [0.3, 0, 0.11], [0.7, 0, 0.11], 4)
    advances = np.diff(led[35:, 0])
    assert advances.min() > 0
    assert np.count_nonzero(advances < 0.0005) <= 5  # It slows only where it meets and leaves the surface.
    assert 0.15 < led[:, 2].max() < 0.18
    np.testing.assert_allclose(hand_path(loop)[-1], [0.7, 0, 0.11], atol=1e-3)
    assert loop.state("A") == "idle"
    loop.assert_safe()


@pytest.mark.parametrize("corner", [[0.45, 0, -0.02], [0.45, 0.15, -0.02]], ids=["head-on", "glancing"])
def test_a_chunk_that_dips_under_the_table_plays_to_its_end(corner):
    loop = loop_at(cell_with(fixtures=TABLE), 0.45, 0, 0.06)
    points = [*np.linspace([0.45, 0, 0.06], corner, 30), *np.linspace(corner, [0.45, 0.25, -0.02], 30)]
    points += [*np.linspace(points[-1], [0.45, 0.25, 0.06], 15)]
    loop.ctl.set_joint_chunk("A", [solve(loop.cell, "A", down(*xyz), loop.Q[0]) for xyz in points], period=1 / 30)
    loop.stream(3)
    assert loop.ctl.status("A").chunk == "finished"
    assert hand_path(loop)[:, 2].min() < 0.02
    loop.assert_safe()


def test_a_chunk_that_leads_deep_into_the_table_is_cut_short():
    loop = loop_at(cell_with(fixtures=TABLE), 0.45, 0, 0.06)
    points = np.linspace([0.45, 0, 0.06], [0.45, 0.2, -0.14], 60)
    loop.ctl.set_joint_chunk("A", [solve(loop.cell, "A", down(*xyz), loop.Q[0]) for xyz in points], period=1 / 30)
    loop.stream(3)
    assert loop.ctl.status("A").chunk == "cut_short"
    assert hand_path(loop)[-1, 1] == pytest.approx(0.09, abs=0.01)


def test_a_load_slides_on_its_own_underside():
    cell = cell_with(fixtures=TABLE, objects={"rod": {"box": [0.03, 0.03, 0.2], "xyz": [0.45, 0, 0.22]}})
    loop = loop_at(cell, 0.45, 0, 0.3)
    loop.ctl.hold("A", "rod")
    assert_steady(drag(loop, "pose", [0.45, 0, 0.15], [0.45, 0.2, 0.15], 2), 0.1)
    np.testing.assert_allclose(hand_path(loop)[-1], [0.45, 0.2, 0.195], atol=0.012)
    loop.assert_safe(oracle(cell, {"A": ([0.03, 0.03, 0.2], loop.ctl.load("A")[1])}, without=["rod"]))


def test_a_far_target_is_reached_quickly_and_a_free_one_exactly():
    loop = loop_at(cell_with(fixtures=TABLE), 0.45, -0.3, 0.03)
    near = lambda: abs(ROBOT.fk(loop.Q[0])[1, 3] - 0.3) < 0.003  # noqa: E731
    assert loop.stream(3, until=near, A=down(0.45, 0.3, -0.05))
    loop.stream(1, A=down(0.45, 0.3, -0.05))
    # The guard asks for a little less room than a sliding hand leaves.
    lower = down(0.45, 0.3, hand_path(loop)[-1, 2] - 0.001)
    loop.stream(1, A=lower)
    np.testing.assert_allclose(ROBOT.fk(loop.Q[0]), lower, atol=1e-4)
    loop.assert_safe()
