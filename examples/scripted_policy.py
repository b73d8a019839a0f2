"""A scripted stand-in for a VLA, which picks and places upright blocks from above. It has learnt nothing.

It keeps no state: each chunk follows from one observation and its prompt. From the repository's root:

    PYTHONPATH=examples duomind run tower --policy scripted_policy:tower --policy-profile examples/scripted_policy.yaml
"""

import re

import numpy as np

import duomind_core as dm

HORIZON, PERIOD = 15, 0.05
# The tool moves in cylindrical coordinates about the base: bearing, radius, height, and the hand's turn on the bearing.
TOP_SPEED = np.array([1.6, 0.4, 0.4, 1.8])
GAIN = 0.35  # the share of the remaining way that is covered in a step
HOVER = 0.09  # m
FOLDED = 0.42  # the radius of a long swing, which keeps the hand from its neighbours' shoulders [m]
OPEN, CLOSED = 1.0, -1.0


class ScriptedPolicy:
    def __init__(self, cell):
        cell = dm.Cell.load(cell)
        self._names, self._robot = cell.objects, dm.Robot.fr3()
        self._halves = np.array([cell.solids[name].half_extents for name in cell.objects])
        self._square = [cell.solids[name].kind == "box" for name in cell.objects]
        self._fixtures = cell.spec.fixtures.values()

    def infer(self, observation):
        q, width = observation["joints"].astype(float), float(observation["width"][0])
        X_base_world = np.linalg.inv(observation["base"].astype(float))
        objects, X_tool = X_base_world @ observation["objects"], self._robot.fk(q)
        distances = np.linalg.norm(objects[:, :3, 3] - X_tool[:3, 3], axis=1)
        nearest = int(distances.argmin())
        gripped = distances[nearest] < 0.02 and width < 2 * self._halves[nearest, 1] + 0.002
        here = _polar(X_tool[:3, 3], np.arctan2(X_tool[1, 0], X_tool[0, 0]))

        if match := re.fullmatch(r"pick up (.+)", observation["prompt"]):
            target = self._names.index(match[1])
            if gripped and nearest == target:
                return self._chunk(q, here, here + [0, 0, HOVER, 0], CLOSED)
            goal = _polar(objects[target, :3, 3], np.arctan2(objects[target, 1, 0], objects[target, 0, 0]))
            goal[3] = (goal[3] + np.pi / 4) % (np.pi / 2) - np.pi / 4 if self._square[target] else 0.0
            if self._square[target] and abs(abs(goal[3] - here[3]) - np.pi / 2) < 0.1:
                goal[3] += np.pi / 2 * np.sign(here[3] - goal[3])
            return self._approach(q, here, goal, objects, nearest if gripped else None, OPEN, CLOSED)

        x, y = map(float, re.fullmatch(r"place it at \((.+), (.+)\)", observation["prompt"]).groups())
        if not gripped:
            return self._chunk(q, here, here + [0, 0, HOVER * (width > 0.06), 0], OPEN)
        tops = [s.xyz[2] + s.half_extents[2] for s in self._fixtures if _covers(s.pose, s.half_extents, x, y)]
        for index, (pose, half) in enumerate(zip(observation["objects"], self._halves, strict=True)):
            tops += [pose[2, 3] + half[2]] * (index != nearest and _covers(pose, half, x, y))
        centre = (X_base_world @ [x, y, max(tops) + self._halves[nearest, 2] + 0.0005, 1])[:3]
        goal = _polar(centre + X_tool[:3, 3] - objects[nearest, :3, 3], 0.0)
        goal[3] = 0.0
        return self._approach(q, here, goal, objects, nearest, CLOSED, OPEN)

    def _approach(self, q, here, goal, objects, load, on_the_way, on_arrival):
        if _off_axis(here, goal) < 0.002 and abs(here[2] - goal[2]) < 0.001:
            return self._chunk(q, here, goal, on_arrival)
        others = np.delete(objects[:, :3, 3], [] if load is None else [load], axis=0)

        def waypoint(at):
            """Up until it is clear of what stands near, across, and down once it is over the goal."""
            if _off_axis(at, goal) < 0.004:
                return goal
            near = np.linalg.norm(others[:, :2] - _point(at)[:2], axis=1) < 0.15
            floor = others[near, 2].max(initial=-np.inf)
            if at[2] < floor + 0.06:
                return np.array([at[0], at[1], floor + HOVER + 0.02, at[3]])
            radius = min(goal[1], FOLDED) if abs(goal[0] - at[0]) > 1.2 else goal[1]
            return np.array([goal[0], radius, max(goal[2], floor) + HOVER, goal[3]])

        return self._chunk(q, here, waypoint, on_the_way)

    def _chunk(self, q, at, toward, gripper):
        actions = []
        for _ in range(HORIZON):
            step = GAIN * ((toward(at) if callable(toward) else toward) - at)
            at = at + np.clip(step, -TOP_SPEED * PERIOD, TOP_SPEED * PERIOD)
            c, s = np.cos(at[0] + at[3]), np.sin(at[0] + at[3])
            X = np.array([[c, s, 0, 0], [s, -c, 0, 0], [0, 0, -1, 0], [0, 0, 0, 1.0]])
            X[:3, 3] = _point(at)
            # With the third joint near zero, the elbow stays up.
            seed = np.array([at[0], q[1], 0, q[3], 0, q[5], np.pi / 4 - at[3]])
            solution = self._robot.ik(X, seed)
            q = solution.q if solution.solved else q
            actions.append([*q, gripper])
        return {"actions": np.array(actions, dtype=np.float32)}


def tower():
    return ScriptedPolicy("tower")


def _polar(xyz, yaw):
    bearing = np.arctan2(xyz[1], xyz[0])
    return np.array([bearing, np.hypot(xyz[0], xyz[1]), xyz[2], (yaw - bearing + np.pi) % (2 * np.pi) - np.pi])


def _point(polar):
    return np.array([polar[1] * np.cos(polar[0]), polar[1] * np.sin(polar[0]), polar[2]])


def _off_axis(at, goal):
    """In metres; a radian of the hand's turn counts as 5 cm."""
    return np.linalg.norm((_point(at) - _point(goal))[:2]) + 0.05 * abs(at[3] - goal[3])


def _covers(pose, half, x, y):
    return bool((np.abs(pose[:2, :2].T @ ([x, y] - pose[:2, 3])) <= half[:2]).all())
