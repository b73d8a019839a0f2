"""The model of each arm in a cell."""

from dataclasses import replace

import numpy as np

from duomind_core import _core
from duomind_core.cell.document import join_key
from duomind_core.cell.robots.fr3_shapes import fr3_robot_model
from duomind_core.cell.robots.rail import on_rail
from duomind_core.cell.robots.robot_model import RobotModel
from duomind_core.cell.schema import ArmSpec, CellSpec
from duomind_core.cell.urdf_spec import UrdfSpec
from duomind_core.errors import CellError

_SELF_MARGIN = 0.004  # m; the core's between an arm's own bodies, and what its planner adds


def robot_models(spec: CellSpec) -> dict[str, RobotModel]:
    """By arm. Raises CellError."""
    read: dict[tuple[UrdfSpec, tuple[str | None, ...]], RobotModel] = {}
    models = {}
    for name, arm in spec.arms.items():
        key = f"arms.{name}.robot"
        try:
            if arm.robot == "fr3":
                model = fr3_robot_model()
            else:
                from duomind_core.cell.robots.urdf_model import urdf_robot_model

                tips = _tips_on_the_base_of(name, spec)
                others = tuple(tip for other, tip in tips.items() if other != name)
                if (arm.robot, others) not in read:
                    distance = _SELF_MARGIN + spec.tracking.at_rest
                    read[arm.robot, others] = urdf_robot_model(arm.robot, self_distance=distance, other_tips=others)
                model = read[arm.robot, others]
                model = replace(model, mount=next(iter(tips))) if others else model
            key = f"arms.{name}"
            models[name] = on_rail(model, arm.rail) if arm.rail else model
            arm.check_joints(models[name].robot.joints)
        except CellError as error:
            raise CellError(join_key(key, error.key), error.cause) from None
    return models


def body_names(model: RobotModel) -> dict[int, str]:
    """By the core's number for a body, the first of its links that has a shape."""
    description, names = model.description, dict[int, str]()
    last = description.chain_links[-1].name
    for name in (name for name, link in description.links.items() if link.collisions):
        names.setdefault(frame := description.frame_of(name), name)
        if frame == len(description.chain) and name != last:
            names.setdefault(_core.GRIPPER_BODIES["hand"], name)
    names.setdefault(_core.GRIPPER_BODIES["hand"], last)
    for side, link in zip(("left_finger", "right_finger"), model.gripper.links if model.gripper else (), strict=False):
        names[_core.GRIPPER_BODIES[side]] = link
    return names


def _tips_on_the_base_of(name: str, spec: CellSpec) -> dict[str, str | None]:
    """By arm, this one included: those that have the same base link of the same URDF at the same pose."""
    own = spec.arms[name]

    def base(arm: ArmSpec) -> object:
        return arm.robot != "fr3" and (arm.robot.package, arm.robot.urdf, arm.robot.args, arm.robot.base)

    return {
        other: arm.robot.tip
        for other, arm in spec.arms.items()
        if arm.robot != "fr3" and not (arm.rail or own.rail)
        if base(arm) == base(own) and np.allclose(arm.pose, own.pose, rtol=0, atol=1e-9)
    }
