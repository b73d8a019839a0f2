"""The spheres around an FR3, in the frames that the core wants."""

import json
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from duomind_core import _core
from duomind_core.arrays import Array
from duomind_core.cell import fr3
from duomind_core.cell.robots.fr3_description import fr3_description
from duomind_core.cell.robots.robot import Robot
from duomind_core.cell.robots.robot_model import USABLE_TORQUE, RobotModel, placed

_HALF_TURN = np.diag([-1.0, -1.0, 1.0, 1.0])


@cache
def _fitted() -> dict[str, Any]:
    fitted: dict[str, Any] = json.loads(Path(__file__).with_name("fr3_shapes.json").read_bytes())
    return fitted


def spheres(body: str, X_parent_body: Array) -> Array:
    """Rows of x, y, z and radius, in the parent frame."""
    return placed(np.array(_fitted()["bodies"][body]), X_parent_body)


def _indices(body: str) -> list[int]:
    if body.startswith("link"):
        return [int(body.removeprefix("link"))]
    return [index for name, index in _core.GRIPPER_BODIES.items() if name.endswith(body)]


@cache
def fr3_robot_model() -> RobotModel:
    X_link7_fingers = fr3.X_LINK7_HAND @ fr3.X_HAND_FINGERS
    return RobotModel(
        description=fr3_description(),
        robot=Robot.fr3(),
        gripper=fr3.HAND,
        payload=fr3.PAYLOAD,
        links=[spheres(f"link{link}", np.eye(4)) for link in range(len(fr3.JOINTS) + 1)],
        hand=spheres("hand", fr3.X_LINK7_HAND),
        fingers=(spheres("finger", X_link7_fingers), spheres("finger", X_link7_fingers @ _HALF_TURN)),
        X_last_fingers=X_link7_fingers,
        finger_names=fr3.FINGER_NAMES,
        max_width=fr3.MAX_WIDTH,
        finger_speed=fr3.FINGER_SPEED,
        self_pairs=[(_indices(near)[0], index) for near, far in _fitted()["self_pairs"] for index in _indices(far)],
        inertias=fr3.INERTIAS,
        rotors=fr3.ROTOR_INERTIA,
        torques=[USABLE_TORQUE * most - friction for most, friction in zip(fr3.MAX_TORQUE, fr3.FRICTION, strict=True)],
    )
