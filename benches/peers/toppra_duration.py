"""The least duration of an FR3's motion along a curve, by TOPP-RA, with Pinocchio's dynamics."""

import numpy as np
import pinocchio as pin
import toppra
from toppra import constraint

from duomind_core.cell import fr3
from duomind_core.cell.robots.robot_model import USABLE_TORQUE
from support.pinocchio_arm import PinocchioArm
from validation.fr3_limits import MAX_ACCELERATION, MAX_SPEED, speed_bounds

GRID_POINTS_A_STEP = 2


def _torque_limits():
    model = PinocchioArm.fr3().model
    model.armature[:7] = fr3.ROTOR_INERTIA
    data = model.createData()

    def torques(*state):
        return pin.rnea(model, data, *(np.append(values, (0, 0)) for values in state))[:7].copy()

    usable = USABLE_TORQUE * np.array(fr3.MAX_TORQUE) - fr3.FRICTION
    return constraint.JointTorqueConstraint(torques, np.c_[-usable, usable], np.zeros(7))


def least_seconds(points, *, all_limits=True):
    """Along the spline through `points`, a few milliseconds apart.

    Without `all_limits` it ignores the speed envelope and the torques.
    """
    points = points[np.r_[True, np.linalg.norm(np.diff(points, axis=0), axis=1) > 1e-7]]
    lengths = np.r_[0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum()]
    path = toppra.SplineInterpolator(lengths, points)
    steps = len(points) - 1
    grid = np.interp(np.linspace(0, steps, GRID_POINTS_A_STEP * steps + 1), range(steps + 1), lengths)
    limits = [constraint.JointAccelerationConstraint(np.full(7, MAX_ACCELERATION))]
    if all_limits:
        envelope = constraint.JointVelocityConstraintVarying(lambda at: np.column_stack(speed_bounds(path(at))))
        limits += [envelope, _torque_limits()]
    else:
        limits.append(constraint.JointVelocityConstraint(MAX_SPEED))
    _, speeds, _ = toppra.algorithm.TOPPRA(limits, path, gridpoints=grid).compute_parameterization(0, 0)
    return float((2 * np.diff(grid) / (speeds[:-1] + speeds[1:])).sum())
