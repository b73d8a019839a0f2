"""The level plane under a cell."""

from collections.abc import Mapping
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.robots.robot_model import RobotModel
from duomind_core.cell.schema import ArmSpec, CellSpec
from duomind_core.cell.solids import Solid

_SIDE, _THICKNESS = 200.0, 10.0  # of the box that stands for the plane in the core [m]
_STANDING = 0.9  # the least upward part of the z axis of a base that can stand on a floor
_HANGING = 0.01  # a first joint that lies this far under its base hangs from it [m]
_ROOM_TO_MOVE = 0.005  # what a link needs beyond the margin and the tracking bound at rest [m]
_POSTURES = 32


class Floor(NamedTuple):
    name: str  # in statuses, errors and contacts
    height: float
    guarded: bool

    @property
    def slab(self) -> Solid:
        return Solid(box=(_SIDE, _SIDE, _THICKNESS), xyz=(0.0, 0.0, self.height - _THICKNESS / 2))


def floor_of(spec: CellSpec, robot_models: Mapping[str, RobotModel]) -> Floor:
    """It lies under the lowest base, fixture and object. If every arm is on a wall or a ceiling, and one starts through
    that plane, it is no floor, and is not guarded."""
    solids = (*spec.fixtures.values(), *spec.objects.values())
    levels = [solid.lowest(X_world) for solid in solids for X_world in (solid.pose, solid.start_pose)]
    plane = height = min(levels + [arm.xyz[2] for arm in spec.arms.values()])
    clearance = spec.margins.fixtures + spec.tracking.at_rest + _ROOM_TO_MOVE
    standing = [name for name, arm in spec.arms.items() if _stands(arm, robot_models[name])]
    for name in standing:
        if (arm := spec.arms[name]).robot != "fr3":
            # A low shoulder, and the links that lie level with it, may never be able to rise from the plane.
            lows = [low - clearance for low in _undersides_that_stay(arm, robot_models[name]) if low < np.inf]
            height = min([height, *lows[:2], *takewhile(lambda low: low < plane, lows[1:])])
    is_floor = bool(standing) or all(
        min(_undersides(arm, robot_models[name])) > height + clearance for name, arm in spec.arms.items()
    )
    # No name in a cell file holds a slash.
    is_taken = any("floor" in section for section in (spec.arms, spec.fixtures, spec.zones, spec.objects))
    return Floor("world/floor" if is_taken else "floor", height, spec.floor and is_floor)


def _stands(arm: ArmSpec, robot_model: RobotModel) -> bool:
    """A URDF may turn its arm upside down by itself."""
    return bool(arm.pose[2, 2] > _STANDING and robot_model.robot.chain[0].X_parent_joint[2, 3] > -_HANGING)


def _undersides_that_stay(arm: ArmSpec, robot_model: RobotModel) -> list[float]:
    """As at the start, but no lower than a link must be: one that could rise is not made room for."""
    lower, upper = np.maximum(robot_model.robot.lower, -np.pi), np.minimum(robot_model.robot.upper, np.pi)
    postures = np.random.default_rng(0).uniform(np.minimum(lower, upper), upper, (_POSTURES, len(lower)))
    highest = np.max([_undersides(arm, robot_model, q) for q in postures], axis=0)
    return list(np.maximum(_undersides(arm, robot_model), highest))


def _undersides(arm: ArmSpec, robot_model: RobotModel, q: Array | None = None) -> list[float]:
    """The lowest height of each moving link, by default at the start. The last includes the hand."""
    frames = arm.pose @ np.array(
        robot_model.robot.joint_poses((arm.joints or robot_model.robot.ready) if q is None else q)
    )
    bodies = robot_model.bodies
    groups = [*([link] for link in bodies.links[1:-1]), [bodies.links[-1], bodies.hand, *bodies.fingers]]
    return [
        float(X_world[2, 3] - max(body.extents(-X_world[2, :3])[0] for body in group))
        for group, X_world in zip(groups, frames, strict=True)
    ]
