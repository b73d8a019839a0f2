"""Problems in which several Pandas are each given a goal at once, and coal's verdict on the motion that solves one.

The problems are read from a folder that holds `xecbs/problems.json` and `panda/`. The judge shares no code with the
product.
"""

import json
from functools import cache
from itertools import combinations
from pathlib import Path
from time import process_time
from typing import NamedTuple

import coal
import numpy as np
import pinocchio as pin

import duomind_core as dm
from validation.ideal_backend import IdealBackend
from validation.loop import TICK

THIN = {"margins": {"arms": 1e-4, "fixtures": 1e-4}, "tracking": {"at_rest": 1e-4}}
MAX_ACCELERATION = 10.0
_SAMPLES_A_TICK = 4


class Problem(NamedTuple):
    set: str
    number: int  # its place in the set
    panda: Path
    bases: list
    fixtures: dict
    start: np.ndarray
    goal: np.ndarray
    published: dict | None  # the peer's `seconds` and `joint_travel`, if it solved the problem

    def cell(self, *, thin=True):
        robot = {
            "urdf": str(self.panda / "panda_xecbs.urdf"),
            "srdf": str(self.panda / "panda.srdf"),
            "tip": "panda_grasptarget",
            "gripper": {"fingers": ["panda_finger_joint1", "panda_finger_joint2"]},
            "max_acceleration": MAX_ACCELERATION,
        }
        arms = {
            f"arm{index}": {**base, "robot": robot, "joints": q}
            for index, (base, q) in enumerate(zip(self.bases, self.start.tolist(), strict=True))
        }
        return dm.Cell.load({"version": 1, "arms": arms, "fixtures": self.fixtures, **(THIN if thin else {})})


class Outcome(NamedTuple):
    failure: str | None
    cpu_seconds: float = np.nan  # from the first instruction to the last tick
    makespan: float = np.nan
    joint_travel: float = np.nan
    unsafe: bool = False  # the failure is a contact or a broken limit


def load_problems(folder):
    sets = json.loads((Path(folder) / "xecbs" / "problems.json").read_text())["sets"]
    panda = Path(folder).resolve() / "panda"
    return [
        Problem(
            name, number, panda, group["bases"], one["fixtures"], *np.array([one["start"], one["goal"]]), one["xecbs"]
        )
        for name, group in sets.items()
        for number, one in enumerate(group["problems"])
    ]


class _Backend(IdealBackend):
    """With shut fingers. It keeps what it was handed, so that the motion can be judged between ticks too."""

    def __init__(self, cell, start):
        super().__init__(cell, start=start)
        self.widths = np.zeros(len(self.Q))
        self.handed = []

    def advance(self, trajectories):
        self.handed.append((self.stamp, trajectories))
        super().advance(trajectories)

    def motion(self):
        """Positions, velocities and accelerations, each (samples, arms, joints)."""
        offsets = np.arange(1, _SAMPLES_A_TICK + 1) * (TICK // _SAMPLES_A_TICK)
        ticks = [[one.sample(stamp + offsets) for one in trajectories] for stamp, trajectories in self.handed]
        return np.concatenate(np.transpose(ticks, (0, 2, 3, 1, 4)), axis=1)


def solve(problem, *, thin=True, judged=True):
    """`thin` sets the margins to 0.1 mm, since the peers keep none."""
    try:
        cell = problem.cell(thin=thin)
        backend = _Backend(cell, problem.start)
        with dm.Workcell(cell, backend=backend) as team:
            began, started = team.time, process_time()
            team.wait(*(arm.move_joints(goal) for arm, goal in zip(team, problem.goal, strict=True)), timeout=60)
            cpu_seconds, makespan = process_time() - started, team.time - began
    except dm.DuoMindError as error:
        return Outcome(str(error))
    if np.abs(backend.Q - problem.goal).max() > 2e-3:
        return Outcome("an arm is off its goal")
    if judged and (fault := _fault(problem, cell, *backend.motion())):
        return Outcome(f"the judge found {fault}", unsafe=True)
    return Outcome(None, cpu_seconds, makespan, float(np.abs(np.diff(backend.history, axis=0)).sum()))


def slowest_alone(problem):
    """The makespan of the arm that takes longest when it is the only one in the cell."""
    alone = (
        problem._replace(bases=[base], start=start[None], goal=goal[None])
        for base, start, goal in zip(problem.bases, problem.start, problem.goal, strict=True)
    )
    return max(solve(one, judged=False).makespan for one in alone)


@cache
def _panda(folder):
    urdf = str(folder / "panda_xecbs.urdf")
    model = pin.buildModelFromUrdf(urdf)
    geometry = pin.buildGeomFromUrdf(model, urdf, pin.COLLISION, package_dirs=[str(folder)])
    geometry.addAllCollisionPairs()
    pin.removeCollisionPairs(model, geometry, str(folder / "panda.srdf"))
    return model, geometry


def _fault(problem, cell, Q, dQ, ddQ):
    """A limit that the motion breaks, or two parts whose meshes touch at one of its samples."""
    model, geometry = _panda(problem.panda)
    if ((model.lowerPositionLimit[:7] > Q) | (model.upperPositionLimit[:7] < Q)).any():
        return "a joint past its limit"
    if (np.abs(dQ) > model.velocityLimit[:7]).any() or np.abs(ddQ).max() > MAX_ACCELERATION:
        return "a joint too fast"

    links, data, placed = list(geometry.geometryObjects), model.createData(), geometry.createData()
    parts = [(arm, link.name, link.geometry) for arm in cell.arms for link in links]
    parts += [(None, name, coal.Box(*solid.box)) for name, solid in cell.spec.fixtures.items()]
    X = np.empty((len(Q), len(parts), 4, 4))
    X[:, len(cell.arms) * len(links) :] = [solid.pose for solid in cell.spec.fixtures.values()]
    for index, X_world_base in enumerate(cell.bases.values()):
        postures, rows = np.unique(Q[:, index], axis=0, return_inverse=True)
        X_base = []
        for q in postures:
            pin.updateGeometryPlacements(model, data, geometry, placed, np.r_[q, 0, 0])
            X_base.append([pose.homogeneous for pose in placed.oMg])
        X[:, index * len(links) : (index + 1) * len(links)] = (X_world_base @ np.array(X_base))[rows]

    own = {(pair.first, pair.second) for pair in geometry.collisionPairs}

    def is_judged(a, b):
        if parts[b][0] is None:
            return parts[a][0] is not None and links[a % len(links)].parentJoint > 0
        return parts[a][0] != parts[b][0] or (a % len(links), b % len(links)) in own

    for _, _, shape in parts:
        shape.computeLocalAABB()
    low, high = np.array([[shape.aabb_local.min_, shape.aabb_local.max_] for _, _, shape in parts]).swapaxes(0, 1)
    centres = np.einsum("spij,pj->spi", X[..., :3, :3], (low + high) / 2) + X[..., :3, 3]
    halves = np.einsum("spij,pj->spi", np.abs(X[..., :3, :3]), (high - low) / 2)
    a, b = np.array([pair for pair in combinations(range(len(parts)), 2) if is_judged(*pair)]).T
    moved = np.ones(X.shape[:2], bool)
    moved[1:] = (X[1:] != X[:-1]).any(axis=(2, 3))
    near = (np.abs(centres[:, a] - centres[:, b]) <= halves[:, a] + halves[:, b]).all(axis=2)
    request = coal.CollisionRequest()
    for sample, pair in np.argwhere(near & (moved[:, a] | moved[:, b])).tolist():
        first, second = (
            (parts[part][2], coal.Transform3s(X[sample, part, :3, :3], X[sample, part, :3, 3]))
            for part in (a[pair], b[pair])
        )
        if coal.collide(*first, *second, request, coal.CollisionResult()):
            return f"contact between {parts[a[pair]][:2]} and {parts[b[pair]][:2]}"
    return None
