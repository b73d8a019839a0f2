"""Swap, cycle and crowding problems, each with a known solution in which one arm moves at a time."""

from functools import cache
from typing import NamedTuple

import numpy as np

import duomind_core as dm
from validation.fr3_limits import violations_of_positions
from validation.ideal_backend import IdealBackend
from validation.loop import READY, Loop, down, oracle, ring

KINDS = ("swap", "cycle", "crowd")
_DRAWS = 32
_ROOM = 0.03  # that the known solution keeps between arms


class Problem(NamedTuple):
    kind: str
    cell: dm.Cell
    start: np.ndarray
    goal: np.ndarray
    way_in: list  # the order in which the arms can come from home to their starts


def problem(seed):
    """The known solution: the arms go home one by one, and then to their goals one by one, in straight lines."""
    random = np.random.default_rng(seed)
    kind = KINDS[seed % 3]
    count = int({"swap": 2, "cycle": random.integers(3, 5), "crowd": random.integers(3, 7)}[kind])
    cell, judge, alone = _cell(count, int(random.integers(4)))
    while True:
        points = _points(random, count)
        starts = _postures(cell, points, random)
        goals = _postures(cell, _points(random, count) if kind == "crowd" else np.roll(points, 1, axis=1), random)
        for start, goal in zip(starts, goals, strict=True):
            # Moving all at once must not be a solution too.
            if np.isnan(start + goal).any() or cell.clearance(np.linspace(start, goal, 40)).min() > 0.02:
                continue
            way_in = _way_from_home(cell, start, random)
            way_out = way_in and _way_from_home(cell, goal, random)
            if not way_out or not all(map(alone, (start, start, goal), (goal, cell.start, cell.start))):
                continue
            if judge.first_contact(np.array(way_in[1][::-1] + way_out[1]), between_rows=True) is None:
                return Problem(kind, cell, start, goal, way_in[0])


@cache
def _cell(count, size):
    bench = {"bench": {"box": [3, 3, 0.1], "xyz": [0, 0, -0.05]}}
    cell = dm.Cell.load(ring(count, 0.45 + 0.045 * count + 0.025 * size, fixtures=bench))
    roomy = dm.Cell.load(ring(1, fixtures=bench, margins={"fixtures": 0.005}))

    def alone(starts, goals):
        """Whether each straight line would be free without the other arms."""
        try:
            paths = [roomy.find_path("A", start, goal) for start, goal in zip(starts, goals, strict=True)]
        except dm.InputError:
            return False
        return all(path is not None and len(path) == 2 for path in paths)

    return cell, oracle(cell), alone


def _points(random, count):
    shape = (_DRAWS, count)
    angles = np.pi + 2 * np.pi * (np.arange(count) + random.uniform(-0.5, 0.5, shape)) / count
    radii = random.uniform(0.05, 0.12 + 0.035 * count, shape)
    return np.stack((radii * np.cos(angles), radii * np.sin(angles), random.uniform(0.08, 0.55, shape)), axis=-1)


def _postures(cell, points, random):
    """NaN where a draw is out of reach, at a joint limit or too crowded."""
    robot, bases = cell.robots["A"], np.array(list(cell.bases.values()))
    targets = np.array([down(0, 0, 0, yaw) for yaw in random.uniform(-1.5, 1.5, points.size // 3)])
    targets[:, :3, 3] = np.einsum("aji,daj->dai", bases[:, :3, :3], points - bases[:, :3, 3]).reshape(-1, 3)
    near = np.linalg.norm(targets[:, :3, 3] - [0, 0, 0.12], axis=1) < 0.72
    solution = robot.ik(np.where(near[:, None, None], targets, down(0.4, 0, 0.3)), READY)
    good = near & solution.solved & (np.minimum(solution.q - robot.lower, robot.upper - solution.q) > 0.05).all(1)
    postures = solution.q.reshape(_DRAWS, -1, 7)
    good = good.reshape(_DRAWS, -1).all(1) & (cell.clearance(postures) > _ROOM)
    return np.where(good[:, None, None], postures, np.nan)


def _way_from_home(cell, postures, random):
    for _ in range(3):
        order = random.permutation(len(postures)).tolist()
        rows = [cell.start]
        for arm in order:
            rows.append(rows[-1].copy())
            rows[-1][arm] = postures[arm]
        if cell.clearance(np.linspace(rows[:-1], rows[1:], 40).reshape(-1, *postures.shape)).min() > _ROOM:
            return order, rows
    return None


def solve_streamed(task, *, known_path):
    """The seconds that it takes, or None. With `known_path`, the arms first come from home to their starts."""
    loop = Loop(task.cell, None if known_path else task.start, samples=1)
    for arm in task.way_in if known_path else ():
        assert loop.reach(10, **{task.cell.arms[arm]: task.start[arm]})
    seconds = loop.reach(60, **dict(zip(task.cell.arms, task.goal, strict=True)))
    assert not loop.breaches()
    assert task.cell.clearance(loop.motion[0]).min() >= 0.0199
    return seconds


def solve_planned(task):
    """The seconds that it takes; raises if it fails."""
    backend = IdealBackend(task.cell, start=task.start)
    with dm.Workcell(task.cell, backend=backend) as team:
        team.wait(*(arm.move_joints(goal) for arm, goal in zip(team, task.goal, strict=True)), timeout=60)
        np.testing.assert_allclose(backend.Q, task.goal, atol=1e-6)
        assert not violations_of_positions(backend.history, 0.02)
        assert task.cell.clearance(backend.history).min() >= 0.0199
        return team.time
