"""The model of each arm in a cell."""

from duomind_core.cell.document import join_key
from duomind_core.cell.robots.fr3_shapes import fr3_robot_model
from duomind_core.cell.robots.rail import on_rail
from duomind_core.cell.robots.robot_model import RobotModel
from duomind_core.cell.schema import CellSpec
from duomind_core.cell.urdf_spec import UrdfSpec
from duomind_core.errors import CellError, require

_SELF_MARGIN = 0.004  # m; the core's between an arm's own bodies, and what its planner adds


def robot_models(spec: CellSpec) -> dict[str, RobotModel]:
    """By arm. Raises CellError."""
    read: dict[UrdfSpec, RobotModel] = {}
    models = {}
    for name, arm in spec.arms.items():
        key = f"arms.{name}.robot"
        try:
            if arm.robot != "fr3" and arm.robot not in read:
                with require("urdf", f"fitting shapes to the URDF of {name}"):
                    from duomind_core.cell.robots.urdf_model import urdf_robot_model
                read[arm.robot] = urdf_robot_model(arm.robot, self_distance=_SELF_MARGIN + spec.tracking.at_rest)
            model = fr3_robot_model() if arm.robot == "fr3" else read[arm.robot]
            key = f"arms.{name}"
            models[name] = on_rail(model, arm.rail) if arm.rail else model
            arm.check_joints(models[name].robot.joints)
        except CellError as error:
            raise CellError(join_key(key, error.key), error.cause) from None
    return models
