"""What an arm can lift: as its maker rates it, or else as its motors' torques allow."""

from functools import lru_cache

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.cell import Cell
from duomind_core.cell.robots.robot_model import RobotModel
from duomind_core.planning.arm_reach import joint_ranges

GRAVITY = 9.81
_POSTURES = 96


def payload(cell: Cell, arm: str) -> float:
    """Less the hand, and with the cell's `tool` still to come off [kg]."""
    model = cell.builds[arm]
    if model.payload is not None:
        return model.payload - _hand_mass(model)
    return _spare_mass(model, tuple(cell.bases[arm][2, :3].round(6).tolist()))


def explain_payload(cell: Cell, arm: str, *, with_tool: bool = True) -> str:
    model, tool = cell.builds[arm], cell.spec.arms[arm].tool
    mass = tool.mass if tool and with_tool else 0.0
    what = f"{model.payload:g} kg payload" if model.payload else "payload by its motors' torques"
    return f"the arm's {what}, less the hand{' and its tool' * bool(mass)}, is {payload(cell, arm) - mass:.2f} kg"


@lru_cache(maxsize=64)
def _hand_mass(model: RobotModel) -> float:
    """Of what is fixed to the last link. Makers count the fingers in a hand's mass."""
    description = model.description
    links = (description.links[name] for name in description.subtree(description.chain_links[-1].name)[1:])
    fixed = (link for link in links if not any(above.joint for above in description.branch(link.name)))
    return sum(link.inertial.mass for link in fixed if link.inertial)


@lru_cache(maxsize=64)
def _spare_mass(model: RobotModel, up: tuple[float, ...]) -> float:
    """The most that the motors hold still at the gripper, beside the arm's own weight, in nine postures of ten."""
    robot, inertials = model.robot, model.description.inertials()
    masses, centres = [one.mass for one in inertials], np.array([(*one.centre, 1.0) for one in inertials])
    tcp = robot.X_last_tool @ (model.gripper.X_tip_tcp if model.gripper else np.eye(4))[:, 3]

    def energies(q: Array) -> Array:
        """Of the arm, and of one kilogram at the gripper."""
        heights = np.array(up) @ robot.joint_poses(q)[:, :3]
        return np.array([GRAVITY * (masses @ (heights * centres).sum(1)), GRAVITY * (heights[-1] @ tcp)])

    lower, upper = joint_ranges(robot)
    nudges, spare = 1e-6 * np.eye(len(lower)), []
    for q in np.random.default_rng(0).uniform(lower, upper, (_POSTURES, len(lower))):
        own, per_kilogram = np.abs(np.array([energies(q + nudge) for nudge in nudges]) - energies(q)).T / 1e-6
        spare.append(((np.array(model.torques)[: len(own)] - own) / np.maximum(per_kilogram, 1e-9)).min())
    return max(float(np.quantile(spare, 0.1)), 0.0)
