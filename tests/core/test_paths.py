"""`Cell.find_path`, judged by the vendor's hulls along the whole of each line."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest

import duomind_core as dm
from support import clutter
from support.clutter import ARM
from validation.fr3_limits import LOWER, READY, UPPER


def turned(angle):
    return np.r_[angle, READY[1:]]


def plate(y):
    """5 mm thick, across the way of the hand as joint 1 turns from the ready pose."""
    return {"plate": {"box": [0.3, 0.005, 0.3], "xyz": [0.42, y, 0.5]}}


@pytest.fixture(scope="module")
def problems():
    random = np.random.default_rng(5)
    cells = [clutter.cluttered_cell(random) for _ in range(5)]
    return [(cell, ARM, *pair) for cell in cells for pair in clutter.blocked_pairs(cell, random, 8)]


@pytest.fixture(scope="module")
def walled_off():
    """Joint 1 cannot pass zero: whichever way the upper arm leans, or stands, it meets the wall."""
    pieces = {"front": ([2, 0.02, 3], [1.2, 0, 0]), "back": ([2, 0.02, 3], [-1.2, 0, 0])}
    pieces["top"] = [0.4, 0.02, 1], [0, 0, 1]
    cell = clutter.one_arm_among({name: {"box": size, "xyz": xyz} for name, (size, xyz) in pieces.items()})
    return cell, ARM, *([side * np.pi / 2, 1.2, 0, -0.5, 0, 1.6, 0] for side in (-1, 1))


def test_paths_among_boxes_are_free_between_their_corners(problems):
    detours = []
    for cell, arm, start, goal in problems:
        if (path := cell.find_path(arm, start, goal)) is None:
            continue
        assert np.array_equal(path[[0, -1]], [start, goal])
        assert ((path >= LOWER) & (path <= UPPER)).all()
        assert clutter.contact_along(clutter.oracle_of(cell), path) is None
        detours.append(clutter.length(path) / clutter.length([start, goal]))
    assert len(detours) >= 0.85 * len(problems)
    assert np.median(detours) < 1.4


def test_a_free_line_is_the_path():
    cell = clutter.one_arm_among({})
    assert np.array_equal(cell.find_path(ARM, turned(-1), turned(1)), [turned(-1), turned(1)])
    assert np.array_equal(cell.find_path(ARM, READY, READY), [READY, READY])


def test_it_goes_round_a_thin_plate():
    cell = clutter.one_arm_among(plate(0))
    oracle, ends = clutter.oracle_of(cell), [turned(-1), turned(1)]
    assert clutter.contact_along(oracle, ends) is not None
    assert clutter.contact_along(oracle, cell.find_path(ARM, *ends)) is None


def test_it_goes_round_a_wire_that_samples_would_miss():
    """Only the fingertips would touch it, over a few degrees of a long swing."""
    for bearing in np.linspace(-0.4, 0.4, 9):
        xyz = [0.307 * np.cos(bearing), 0.307 * np.sin(bearing), 0.285]
        cell = clutter.one_arm_among({"wire": {"box": [0.002, 0.002, 0.4], "xyz": xyz}})
        oracle, ends = clutter.oracle_of(cell), [turned(-2), turned(2)]
        assert clutter.contact_along(oracle, ends) is not None
        assert clutter.contact_along(oracle, cell.find_path(ARM, *ends)) is None


def test_it_leaves_a_shelf():
    """The hand lies flat between two boards, and the straight line out of there goes through the upper one."""
    boards = {f"board{z}": {"box": [0.4, 1.2, 0.02], "xyz": [0.7, 0, z]} for z in (0.1, 0.45)}
    cell, robot = clutter.one_arm_among(boards), dm.Robot.fr3()
    oracle, above = clutter.oracle_of(cell), np.r_[0, -0.4, 0, -1.4, 0, 1.6, READY[6]]
    for y in np.linspace(-0.2, 0.2, 5):
        X_inside = np.array([[0, 0, 1, 0.68], [0, -1, 0, y], [1, 0, 0, 0.31], [0, 0, 0, 1]])
        ends = [robot.ik(X_inside, np.r_[0, 0.3, 0, -2.2, 0, 4, READY[6]]).q, above]
        assert clutter.contact_along(oracle, ends) is not None
        path = cell.find_path(ARM, *ends)
        assert clutter.contact_along(oracle, path) is None
        assert clutter.length(path) < 1.5 * clutter.length(ends)


def test_it_finds_a_slot_that_only_the_exact_shape_fits(tmp_path):
    """A 200 mm cube on two slides has 3 mm to spare on each side, beyond its 5 mm of margin and allowance."""
    slides = "".join(
        f'<joint name="{child}" type="prismatic"><parent link="{parent}"/><child link="{child}"/><axis xyz="{axis}"/>'
        '<limit lower="-0.6" upper="0.6" velocity="1" effort="0"/></joint>'
        for parent, child, axis in (("base", "bridge", "1 0 0"), ("bridge", "cube", "0 1 0"))
    )
    cube = '<link name="cube"><collision><geometry><box size="0.2 0.2 0.2"/></geometry></collision></link>'
    urdf = tmp_path / "gantry.urdf"
    urdf.write_text(f'<robot name="gantry"><link name="base"/><link name="bridge"/>{cube}{slides}</robot>')
    arm = {"xyz": [0, 0, 0], "joints": [-0.5, 0], "robot": {"urdf": str(urdf), "max_acceleration": 1}}
    walls = {name: {"box": [0.05, 1, 1], "xyz": [0, y, 0]} for name, y in (("left", 0.608), ("right", -0.608))}
    cell = dm.Cell.load({"version": 1, "floor": False, "arms": {ARM: arm}, "fixtures": walls})
    for y in (0.1, 0.3, 0.5):
        points = np.vstack([np.linspace(a, b, 200) for a, b in pairwise(cell.find_path(ARM, [-0.5, y], [0.5, 0.4]))])
        assert np.abs(points[np.abs(points[:, 0]) <= 0.125, 1]).max() < 0.00301


def test_a_start_inside_a_margin_is_left_but_is_no_goal():
    cell = clutter.one_arm_among(plate(0.109))
    with pytest.raises(dm.InputError, match=r"arm: the goal is not free; its hand is too near plate"):
        cell.find_path(ARM, turned(-1), READY)
    assert len(cell.find_path(ARM, READY, turned(-1))) == 2
    path = cell.find_path(ARM, READY, turned(1.5))
    assert len(path) > 2
    assert clutter.contact_along(clutter.oracle_of(cell), path) is None


def test_a_goal_inside_the_arm_itself_is_refused():
    with pytest.raises(dm.InputError, match="too near the rest of the arm"):
        clutter.one_arm_among({}).find_path(ARM, READY, [0, 0, 0, -3.04, 0, 0.6, 0])


def test_a_hopeless_search_gives_up(walled_off):
    assert dm.Cell.find_path(*walled_off) is None


def test_the_same_arguments_give_the_same_path_in_any_thread(problems):
    alone = [dm.Cell.find_path(*problem) for problem in problems]
    with ThreadPoolExecutor(4) as pool:
        together = pool.map(lambda problem: dm.Cell.find_path(*problem), problems)
    assert all(map(np.array_equal, alone, together))


def test_other_threads_run_during_a_search(walled_off):
    """With no forced switches, this thread runs before the other ends only if the search lets go of the GIL."""
    results = []
    searcher = threading.Thread(target=lambda: results.extend(dm.Cell.find_path(*walled_off) for _ in range(10)))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(100)
    try:
        searcher.start()
        finished = len(results)
        searcher.join()
    finally:
        sys.setswitchinterval(interval)
    assert finished < len(results) == 10


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("left", READY, READY), "unknown arm 'left'; the cell has arm"),
        ((ARM, READY[:6], READY), "start"),
        ((ARM, READY, turned(np.nan)), "goal"),
        ((ARM, READY, turned(3)), "fr3_joint1 cannot go to 3"),
    ],
)
def test_bad_arguments_are_refused(arguments, cause):
    with pytest.raises(dm.InputError, match=cause):
        clutter.one_arm_among({}).find_path(*arguments)
