"""How fast a planned move may run for a gripper to keep its load."""

from math import sqrt

import numpy as np

from duomind_core._core import Move, PlanningScene
from duomind_core.arrays import Array
from duomind_core.cell.cell import Cell
from duomind_core.cell.grippers.sides import centre_of_mass
from duomind_core.cell.scene_state import UP, SceneState
from duomind_core.cell.solids import ObjectSpec
from duomind_core.planning.gripper import hands
from duomind_core.planning.payload import GRAVITY
from duomind_core.poses import relative
from duomind_core.runtime.live_cell import TICK

MAX_LOAD = 0.7  # of the grip's strength. The rest is for what the arm does besides its plan, such as braking.
_SPARE = 0.95
# This share of the planned acceleration may act sideways, as an arm strays under a load. A tall load has a long lever.
_STRAY = 0.15


def bearable_pace(cell: Cell, planning_scene: PlanningScene, arm: str, move: Move) -> float:
    """The share of the move's pace that the grip bears: 1 as it is, and 0 if it tilts the load too far at any pace."""
    hand, name = hands(cell)[arm], planning_scene.load(arm)
    if name is None or hand.fingers or len(move.points) < 3:  # A skill has paced fingers already.
        return 1.0
    scene, joints = SceneState.of_obstacles(cell, planning_scene.poses()), len(cell.robots[arm].joints)
    X_world_tcp = cell.tool_pose(arm, move.points[:, :joints]) @ np.linalg.inv(hand.X_tcp_tool)
    masses, points = [], []
    for each in (name, *scene.contents(name)):
        item = cell.spec.objects[each]
        masses += [item.mass / 6] * 6
        points += list(_point_masses(item) @ relative(X_world_tcp[0], scene.pose(each)).T)
    levers, R = np.array(points)[:, :3], X_world_tcp[1:-1, :3, :3]
    # The curve's acceleration is an average of its control points' second differences.
    accelerations = np.diff(np.array(points) @ X_world_tcp[:, :3].transpose(0, 2, 1), 2, axis=0) / TICK**2

    def loads(apparent: Array) -> Array:
        forces = np.array(masses)[:, None] * apparent @ R
        return np.array(list(map(hand.gripper.load, forces.sum(1), np.cross(levers, forces).sum(1))))

    sideways = np.array(masses)[:, None] * np.eye(3)[:2, None]  # 1 m/s² along the gripper's x, and along its y
    per_stray = max(map(hand.gripper.load, sideways.sum(1), np.cross(levers, sideways).sum(1)))
    strays = _STRAY * np.linalg.norm(np.average(accelerations, 1, masses), axis=1)
    moving = loads(-GRAVITY * UP - accelerations) + per_stray * strays
    if not (over := moving > MAX_LOAD).any():
        return 1.0
    still = loads(-GRAVITY * UP + 0 * accelerations)[over]
    # Accelerations fall with the square of the pace, and a load is convex in them.
    return 0.0 if still.max() >= MAX_LOAD else _SPARE * sqrt(((MAX_LOAD - still) / (moving[over] - still)).min())


def _point_masses(item: ObjectSpec) -> Array:
    """Six equal ones (6, 4) in its frame, with its centre of mass and the inertia of its main shape."""
    spreads, axes = np.linalg.eigh(np.trace(item.inertia) / 2 * np.eye(3) - item.inertia)
    offsets = (axes * np.sqrt(3 * spreads.clip(0))).T
    return np.column_stack((centre_of_mass(item) + np.vstack((offsets, -offsets)), np.ones(6)))
