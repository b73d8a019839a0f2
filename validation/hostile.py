"""Command streams that try to make arms collide, in generated cells."""

from typing import NamedTuple

import numpy as np

import duomind_core as dm
from duomind_core.backends.mujoco import MujocoBackend
from validation.fr3_limits import LOWER, UPPER, violations
from validation.loop import READY, TICK, down, oracle

MODES = ("random", "head_on", "chase", "jump", "chunk", "dive", "fold", "silent")
MAX_DELAY = 3  # ticks


class Arena(NamedTuple):
    cell: dm.Cell
    loads: dict  # arm -> the sides of the box that it holds, and its pose in the tool frame
    judge: object


class Outcome(NamedTuple):
    ticks: int
    contact: object
    breaches: list
    faults: list
    travel: float  # rad, summed over joints, for an arm in a second
    held_up: float  # the share of the time in which an arm was waiting, yielding or stuck


def arena(seed, *, loads=True):
    """2 to 8 arms that can reach each other, on a bench, among boxes, plates and posts; some hold rods."""
    random = np.random.default_rng([seed, 0])
    count = 2 + seed % 7
    while True:
        angles = 2 * np.pi * (np.arange(count) + random.uniform(-0.15, 0.15, count)) / count
        radii = 0.33 + 0.055 * count + random.uniform(0, 0.15, count)
        arms = {
            f"arm{index}": {
                "xyz": [radius * np.cos(angle), radius * np.sin(angle), 0.0],
                "yaw_deg": np.degrees(angle) + random.uniform(130, 230),
            }
            for index, (angle, radius) in enumerate(zip(angles.tolist(), radii.tolist(), strict=True))
        }
        content = {"version": 1, "arms": arms, "fixtures": {"bench": {"box": [4, 4, 0.1], "xyz": [0, 0, -0.05]}}}
        cell = dm.Cell.load(content)
        if cell.clearance(cell.start) < 0.03:
            continue
        held = {}
        content["objects"] = {}
        for arm in cell.arms:
            if loads and random.random() < 0.4:
                sides = [random.uniform(0.04, 0.4), 0.04, 0.04]
                held[arm] = (sides, np.eye(4))
                xyz = cell.tool_pose(arm, READY)[:3, 3].tolist()
                content["objects"][f"{arm}_rod"] = {
                    "box": sides,
                    "xyz": xyz,
                    "yaw_deg": arms[arm]["yaw_deg"],
                    "mass": 0.3,
                }
        content["fixtures"] |= {f"fixture{index}": _fixture(random) for index in range(random.integers(0, 5))}
        if random.random() < 0.5:
            content["zones"] = {"middle": {"box": [0.15, 0.15, 0.3], "xyz": [0, 0, 0.15]}}
        cell = dm.Cell.load(content)
        judge = oracle(cell, held, without=cell.objects)
        planning_scene = controller(cell, held).planning_scene()
        if not any(planning_scene.crowding(arm, slack=0.002) for arm in cell.arms):
            return Arena(cell, held, judge)


def _fixture(random):
    shapes = (
        {"box": random.uniform(0.05, 0.25, 3).tolist()},
        {"box": [0.005, *random.uniform(0.2, 0.5, 2).tolist()]},
        {"cylinder": {"radius": random.uniform(0.005, 0.06), "height": random.uniform(0.2, 0.8)}},
        {"sphere": random.uniform(0.02, 0.1)},
    )
    xyzw = random.normal(size=4)
    xyz = [*random.uniform(-0.9, 0.9, 2).tolist(), random.uniform(0.05, 0.8)]
    return shapes[random.integers(4)] | {"xyz": xyz, "xyzw": (xyzw / np.linalg.norm(xyzw)).tolist()}


def controller(cell, loads):
    ctl = dm.Controller(cell)
    for arm in loads:
        if arm in cell.arms:
            ctl.hold(arm, f"{arm}_rod")
    return ctl


class Attacker:
    """Gives each arm a new way to misbehave every second or two. The same seed gives the same stream."""

    def __init__(self, cell, seed, *, grippers, spared=()):
        self._cell, self._grippers, self._spared = cell, grippers, spared
        self._random = np.random.default_rng([seed, 1])
        self._robot = cell.robots[cell.arms[0]]
        self._bases = np.array(list(cell.bases.values()))
        self._fixtures = np.array([solid.xyz for solid in cell.spec.fixtures.values()])
        self._plans = [("silent", 0, None, 1)] * len(cell.arms)

    def command(self, tick, Q, controllers):
        """`controllers` holds, for each arm, the one that takes its commands."""
        random, tools = self._random, None
        for index, (arm, ctl) in enumerate(zip(self._cell.arms, controllers, strict=True)):
            if arm in self._spared:
                continue
            if tick >= self._plans[index][1]:
                self._plans[index] = self._plan(tick, index, Q, ctl)
            mode, _, target, period = self._plans[index]
            if mode in ("silent", "chunk") or tick % period:
                continue
            if mode == "jump":
                ctl.set_joint_target(arm, random.uniform(LOWER, UPPER))
            elif mode == "chase":
                tools = self._bases @ self._robot.fk(Q) if tools is None else tools
                ctl.set_pose_target(arm, tools[target])
            elif target.ndim == 2:
                ctl.set_pose_target(arm, target)
            else:
                ctl.set_joint_target(arm, target)

    def _plan(self, tick, index, Q, ctl):
        random, arm = self._random, self._cell.arms[index]
        mode = MODES[random.integers(len(MODES))]
        other = (index + random.choice([1, -1, random.integers(1, len(Q))])) % len(Q)
        target = random.uniform(LOWER, UPPER)
        if mode == "chase":
            target = other
        elif mode == "head_on":
            point = (self._bases[other] @ self._robot.joint_poses(Q[other])[random.integers(7)])[:3, 3]
            target = down(*point, random.uniform(-3, 3))
        elif mode == "dive":
            target = down(*self._fixtures[random.integers(len(self._fixtures))] + random.normal(0, 0.05, 3))
        elif mode == "fold":
            target[3], target[1] = LOWER[3], random.uniform(-0.5, 1.7)
        elif mode == "chunk":
            walk = Q[index] + np.cumsum(
                random.normal(0, 0.15, (random.integers(1, 50), 7)) + random.normal(0, 0.1, 7), axis=0
            )
            ctl.set_joint_chunk(arm, np.clip(walk, LOWER, UPPER), period=1 / random.uniform(5, 100))
        if arm in self._grippers and random.random() < 0.5:
            ctl.set_gripper(arm, random.uniform(0, 0.08))
        return (
            mode,
            tick + random.integers(10, 40 if mode in ("jump", "silent") else 150),
            target,
            random.integers(1, 11),
        )


def attack(seed, ticks, *, guarded=True):
    """Without the guard, each arm has a controller of its own that knows of nothing else in the cell."""
    cell, loads, judge = arena(seed)
    count = len(cell.arms)
    if guarded:
        controllers = [controller(cell, loads)] * count
    else:
        alone = [{"version": 1, "arms": {arm: spec.model_dump()}} for arm, spec in cell.spec.arms.items()]
        controllers = [dm.Controller(content) for content in alone]
    attacker = Attacker(cell, seed, grippers=set(cell.arms) - set(loads))
    random = np.random.default_rng([seed, 2])
    # Either the state is old, by ever different amounts, or the arms themselves are behind their commands.
    behind = random.integers(0, MAX_DELAY + 1, count) * (seed % 2)
    ages = behind + random.integers(0, MAX_DELAY + 1, (ticks, count)) * (seed % 4 == 0)
    offsets = np.arange(2) * (TICK // 2)
    motion, widths = np.empty((3, ticks, 2, count, 7)), np.empty((ticks, 2, count))
    commands = np.tile(cell.start, (ticks + MAX_DELAY + 1, 1, 1))
    rows, held_up = np.arange(count), 0
    for tick in range(ticks):
        now, stamp = tick + MAX_DELAY, tick * TICK
        measured = commands[now - ages[tick], rows]
        attacker.command(tick, measured, controllers)
        if guarded:
            commands[now + 1] = controllers[0].tick(stamp, measured)
        else:
            commands[now + 1] = [
                ctl.tick(stamp, measured[index : index + 1])[0] for index, ctl in enumerate(controllers)
            ]
        stamps = stamp + offsets
        for index, (arm, ctl) in enumerate(zip(cell.arms, controllers, strict=True)):
            trajectory = ctl.trajectory(arm)
            motion[:, tick, :, index], widths[tick, :, index] = trajectory.sample(stamps), trajectory.widths(stamps)
        held_up += controllers[tick % count].status(cell.arms[tick % count]).blocker is not None

    motion, widths = motion.reshape(3, -1, count, 7), widths.reshape(-1, count)
    actual = np.maximum(np.arange(2 * ticks)[:, None] - 2 * behind, 0)
    contact = judge.first_contact(motion[0][actual, rows], widths[actual, rows], between_rows=True)
    return _outcome(cell, controllers, motion, 0.01, contact, held_up)


def attack_in_physics(seed, ticks):
    """Judged by MuJoCo's own contacts on every 2 ms step."""
    cell, _, _ = arena(seed, loads=False)
    count = len(cell.arms)
    ctl, backend = dm.Controller(cell), MujocoBackend(cell.spec)
    attacker = Attacker(cell, seed, grippers=cell.arms)
    states, motion, held_up = [], [], 0
    for tick in range(ticks):
        states = [*states[-(seed % (MAX_DELAY + 1)) :] * bool(seed % (MAX_DELAY + 1)), backend.measure()]
        attacker.command(tick, states[0].positions, [ctl] * count)
        ctl.tick(states[-1].stamp, states[0].positions)
        trajectories = [ctl.trajectory(arm) for arm in cell.arms]
        motion.append([trajectory.sample(states[-1].stamp) for trajectory in trajectories])
        backend.advance(trajectories)
        held_up += ctl.status(cell.arms[tick % count]).blocker is not None
    motion = np.array(motion).transpose(2, 0, 1, 3)
    return _outcome(cell, [ctl] * count, motion, 0.02, backend.contacts or None, held_up)


def _outcome(cell, controllers, motion, dt, contact, held_up):
    ticks = round(len(motion[0]) * dt * 50)
    faults = {str(fault) for arm, ctl in zip(cell.arms, controllers, strict=True) if (fault := ctl.status(arm).fault)}
    travel = float(np.abs(motion[1]).sum(axis=-1).mean())
    return Outcome(ticks, contact, violations(*motion, dt), sorted(faults), travel, held_up / ticks)
