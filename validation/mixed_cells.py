"""Generated cells of vendors' arms among concave meshes, and what is tried in them."""

import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

import duomind_core as dm
from validation.cell_judge import CellJudge
from validation.hostile import MAX_DELAY, Outcome
from validation.loop import TICK, down
from validation.urdf_vendors import VENDORS, content, vendor_arm

# Left out: one that brings its own bench, one that fills a room, and one of 400,000 triangles, which coal is slow on.
STREAMED = [name for name in VENDORS if name not in ("ur5_on_a_bench", "kuka_kr16", "robot_studio_so101")]
_FOLDER = tempfile.TemporaryDirectory()


@cache
def _mesh(name):
    """A ring, an angle bracket or a hook, as a file."""

    def bars(*boxes):
        return trimesh.util.concatenate([trimesh.creation.box(bounds=np.array(bounds)) for bounds in boxes])

    mesh = {
        "ring": lambda: trimesh.creation.annulus(0.13, 0.16, 0.04, sections=12),
        "bracket": lambda: bars([(0, -0.1, 0), (0.3, 0.1, 0.01)], [(0, -0.1, 0.0), (0.01, 0.1, 0.3)]),
        "hook": lambda: bars([(-0.01, -0.01, 0.01), (0.15, 0.01, 0.03)], [(0.13, -0.01, 0.01), (0.15, 0.01, 0.12)]),
    }[name]()
    mesh.export(path := Path(tempfile.mkdtemp(dir=_FOLDER.name), f"{name}.stl"))
    return str(path)


@cache
def _arm(name):
    return content(VENDORS[name], tempfile.mkdtemp(dir=_FOLDER.name))["arms"]["a"]


def _reach(name):
    cell, judge = vendor_arm(name)
    tips = cell.robots["a"].fk(judge.postures(200, np.random.default_rng(0)))[:, :3, 3]
    return float(np.linalg.norm(tips[:, :2], axis=1).max())


def _fixtures(random, size, count):
    def placed(shape):
        xyz = [*random.uniform(-size, size, 2).tolist(), random.uniform(0.1, 0.8) * size]
        return shape | {"xyz": xyz, "xyzw": Rotation.random(rng=random).as_quat().tolist()}

    shapes = [{"mesh": _mesh("ring")}, {"mesh": _mesh("bracket")}, {"cylinder": {"radius": 0.02, "height": 0.5}}]
    return {f"fixture{index}": placed(shapes[index % 3]) for index in range(count)}


def _is_free(ctl, cell, slack):
    scene = ctl.planning_scene()
    return not any(scene.crowding(arm, slack=slack) for arm in cell.arms)


class Verdicts(NamedTuple):
    wrongly_accepted: list
    colliding: int
    clear: int  # of the margins, by 2 mm
    wrongly_refused: int


def judge_postures(name, seed, count):
    """The guard's verdicts on random postures of an arm and a neighbour, among fixtures, beside coal's."""
    random, reach, vendors = np.random.default_rng([seed, 4]), _reach(name), {"a": name, "b": "ur3e"}
    arms = {"a": _arm(name), "b": _arm("ur3e") | {"xyz": [0, 0.3 + 0.5 * reach, 0.8 * (name == "ur5_on_a_bench")]}}
    for _ in range(100):
        fixtures = _fixtures(random, max(reach, 0.5), 3)
        cell = dm.Cell.load({"version": 1, "floor": False, "arms": arms, "fixtures": fixtures})
        judge, widths = CellJudge(cell, vendors), [build.max_width for build in cell.builds.values()]
        if judge.contact(cell.start, widths) is None:
            break
    else:
        raise AssertionError(f"{name} starts in contact: {judge.contact(cell.start, widths)}")
    wrongly_accepted, colliding, clear, wrongly_refused = [], 0, 0, 0
    for rows in zip(*(vendor_arm(vendor)[1].postures(count, random) for vendor in vendors.values()), strict=True):
        ctl, Q = dm.Controller(cell), cell.padded(rows)
        ctl.tick(0, Q)
        accepted, contact = _is_free(ctl, cell, 0.0), judge.contact(Q, widths)
        is_clear = not contact and judge.clears_margins_by(0.002, Q, widths)
        if is_clear and not accepted:  # These two are slow.
            anywhere = np.random.default_rng(0)
            is_clear = not judge.has_part_inside_a_mesh(Q, widths) and all(
                judge.clears_margins_by(0.002, Q, widths, anywhere) for _ in range(100)
            )
        if accepted and contact:
            wrongly_accepted.append(contact)
        colliding, clear = colliding + bool(contact), clear + is_clear
        wrongly_refused += is_clear and not accepted
    return Verdicts(wrongly_accepted, colliding, clear, wrongly_refused)


def mixed_arena(seed):
    """Two or three arms on a bench, the first on a rail and with a hook in its hand. Returns the cell, the loads
    and the judge."""
    random, count = np.random.default_rng([seed, 5]), 2 + seed % 2
    while True:
        vendors = {f"arm{index}": STREAMED[random.integers(len(STREAMED))] for index in range(count)}
        arms = {}
        for index, (arm, name) in enumerate(vendors.items()):
            angle, radius = 2 * np.pi * index / count, 0.15 + _reach(name) * random.uniform(0.4, 0.7)
            xyz = [radius * np.cos(angle), radius * np.sin(angle), 0.4 * (name == "pal_tiago")]
            arms[arm] = _arm(name) | {"xyz": xyz, "yaw_deg": np.degrees(angle) + random.uniform(90, 270)}
        arms["arm0"] |= {"rail": {"axis": [1, random.uniform(-1, 1), 0], "travel": 0.6}}
        arms["arm0"]["joints"] = [0.0, *arms["arm0"]["joints"]]
        fixtures = {"bench": {"box": [5, 5, 0.1], "xyz": [0, 0, -0.05]}} | _fixtures(random, 0.8, random.integers(2, 5))
        alone = vendor_arm(vendors["arm0"])[0]
        X_world = np.eye(4)
        X_world[:3, :3] = Rotation.from_euler("z", arms["arm0"]["yaw_deg"], degrees=True).as_matrix()
        X_world[:3, 3] = arms["arm0"]["xyz"]
        X_world = X_world @ alone.tool_pose("a", alone.start[0])
        xyzw = Rotation.from_matrix(X_world[:3, :3]).as_quat().tolist()
        objects = {"hook": {"mesh": _mesh("hook"), "xyz": X_world[:3, 3].tolist(), "xyzw": xyzw}}
        cell = dm.Cell.load({"version": 1, "floor": False, "arms": arms, "fixtures": fixtures, "objects": objects})
        ctl = dm.Controller(cell)
        ctl.hold("arm0", "hook")
        if _is_free(ctl, cell, 0.001):
            return cell, {"arm0": "hook"}, CellJudge(cell, vendors, {"arm0": "hook"})


def _misbehave(cell, ctl, arm, Q, random):
    """Sends the arm anywhere, into another arm, or into a fixture."""
    robot, mode = cell.robots[arm], random.integers(4)
    lower, upper = robot.lower.clip(-2 * np.pi), robot.upper.clip(None, 2 * np.pi)
    if mode == 0:
        ctl.set_joint_target(arm, random.uniform(lower, upper))
    elif mode == 1:
        steps = random.normal(0, 0.1, (random.integers(1, 50), len(lower))) + random.normal(0, 0.1, len(lower))
        ctl.set_joint_chunk(
            arm, (cell.row(arm, Q) + steps.cumsum(0)).clip(lower, upper), period=random.uniform(0.01, 0.2)
        )
    elif mode == 2:
        other = random.choice([name for name in cell.arms if name != arm])
        frames = cell.bases[other] @ cell.robots[other].joint_poses(cell.row(other, Q))
        ctl.set_pose_target(arm, down(*random.choice(frames)[:3, 3], random.uniform(-3, 3)))
    else:
        solid = cell.spec.fixtures[random.choice(list(cell.spec.fixtures))]
        ctl.set_pose_target(arm, down(*solid.xyz + random.normal(0, 0.1, 3), random.uniform(-3, 3)))
    if (stroke := cell.builds[arm].max_width) and arm != "arm0":
        ctl.set_gripper(arm, random.uniform(0, stroke))


def attack_mixed(seed, ticks, *, guarded=True):
    """Judged every 10 ms. Without the guard, each arm has a controller that knows of nothing else in the cell."""
    cell, loads, judge = mixed_arena(seed)
    random, count = np.random.default_rng([seed, 6]), len(cell.arms)
    ctl = dm.Controller(cell)
    for arm, held in loads.items():
        ctl.hold(arm, held)
    controllers = [ctl] * count
    if not guarded:
        alone = (
            {"version": 1, "floor": False, "arms": {arm: spec.model_dump()}} for arm, spec in cell.spec.arms.items()
        )
        controllers = list(map(dm.Controller, alone))
    commands, changes = [cell.start] * (1 + seed % (MAX_DELAY + 1)), np.zeros(count)
    motion, widths = np.zeros((3, ticks, 2, *cell.start.shape)), np.zeros((ticks, 2, count))
    held_up = 0
    for tick in range(ticks):
        measured, stamps = commands.pop(0), tick * TICK + np.array([0, TICK // 2])
        for index in np.flatnonzero(changes <= tick):
            _misbehave(cell, controllers[index], cell.arms[index], measured, random)
            changes[index] = tick + random.integers(5, 100)
        if guarded:
            commands.append(ctl.tick(tick * TICK, measured))
        else:
            rows = zip(cell.arms, controllers, strict=True)
            commands.append(cell.padded(own.tick(tick * TICK, cell.row(arm, measured)[None])[0] for arm, own in rows))
        for index, (arm, own) in enumerate(zip(cell.arms, controllers, strict=True)):
            trajectory = own.trajectory(arm)
            motion[:, tick, :, index, : len(cell.robots[arm].joints)] = trajectory.sample(stamps)
            widths[tick, :, index] = trajectory.widths(stamps)
        held_up += controllers[tick % count].status(cell.arms[tick % count]).blocker is not None

    motion, widths = motion.reshape(3, -1, *cell.start.shape), widths.reshape(-1, count)
    contact = next(filter(None, map(judge.contact, motion[0], widths)), None)
    faults = {str(fault) for arm, own in zip(cell.arms, controllers, strict=True) if (fault := own.status(arm).fault)}
    travel = float(np.abs(motion[1]).sum(axis=-1).mean())
    return Outcome(ticks, contact, _breaches(cell, *motion), sorted(faults), travel, held_up / ticks)


def _breaches(cell, q, dq, ddq):
    found = []
    for index, (arm, robot) in enumerate(cell.robots.items()):
        limits = (
            (robot.lower, robot.upper),
            (-robot.max_speed, robot.max_speed),
            (-robot.max_acceleration, robot.max_acceleration),
        )
        for kind, values, (low, high) in zip(("position", "speed", "acceleration"), (q, dq, ddq), limits, strict=True):
            own = values[:, index, : len(low)]
            if not ((low - 1e-9 <= own) & (own <= high + 1e-9)).all():
                found.append((arm, kind))
    return found
