"""Pinocchio's kinematics of a URDF, as the oracle for ours."""

from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import pinocchio as pin

VENDOR_ASSETS = Path(distribution("franky-sim").locate_file("franky_sim/assets"))
FR3_URDF = VENDOR_ASSETS / "fr3.urdf"
SIX_JOINT_URDF = Path(__file__).with_name("six_joint_arm.urdf")


class PinocchioArm:
    """Joints other than `joint_names` stay at zero."""

    def __init__(self, urdf, tip, joint_names):
        self.model = pin.buildModelFromUrdf(str(urdf))
        self.data = self.model.createData()
        self.tip = tip
        self._columns = [self.model.joints[self.model.getJointId(name)].idx_v for name in joint_names]

    @classmethod
    def fr3(cls):
        return cls(FR3_URDF, "fr3_hand_tcp", [f"fr3_joint{number}" for number in range(1, 8)])

    def _configuration(self, q):
        displacement = np.zeros(self.model.nv)
        displacement[self._columns] = q
        return pin.integrate(self.model, pin.neutral(self.model), displacement)

    def fk(self, q, link=None):
        pin.framesForwardKinematics(self.model, self.data, self._configuration(q))
        return self.data.oMf[self.model.getFrameId(link or self.tip, pin.BODY)].homogeneous

    def jacobian(self, q):
        tip = self.model.getFrameId(self.tip, pin.BODY)
        J = pin.computeFrameJacobian(self.model, self.data, self._configuration(q), tip, pin.LOCAL_WORLD_ALIGNED)
        return J.reshape(6, -1)[:, self._columns]

    def errors(self, Q, targets):
        """The distances in m, and the angles in rad, from each configuration's tool to its target."""
        gaps = [pin.SE3(self.fk(q)).actInv(pin.SE3(X)) for q, X in zip(Q, targets, strict=True)]
        return np.linalg.norm([(gap.translation, pin.log3(gap.rotation)) for gap in gaps], axis=2).T

    def reaches(self, Q, targets):
        distances, angles = self.errors(Q, targets)
        return (distances <= 1e-5) & (angles <= 1e-4)
