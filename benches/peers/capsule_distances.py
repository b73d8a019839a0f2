"""The distance between FR3 arms by Pinocchio and coal, with one capsule around each link."""

from itertools import combinations

import coal
import numpy as np
import pinocchio as pin

from validation import fr3_hulls


def _capsule(points):
    """Along the points' longest axis, with its pose."""
    middle = (points.min(axis=0) + points.max(axis=0)) / 2
    axis = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)[2][0]
    along = (points - middle) @ axis
    across = np.linalg.norm(points - middle - np.outer(along, axis), axis=1)
    half_length = (np.abs(along) - np.sqrt(across.max() ** 2 - across**2)).max()
    turn = pin.Quaternion.FromTwoVectors(np.array([0.0, 0.0, 1.0]), axis).matrix()
    return coal.Capsule(across.max(), 2 * max(half_length, 0)), pin.SE3(turn, middle)


def capsule_arms(bases):
    """The arguments of `pin.computeDistances`, less q. The hand is part of link 7, and there are no fingers."""
    vendor, hulls = fr3_hulls.model(), dict(fr3_hulls.hull_vertices())
    X_link7_hand = vendor.frames[vendor.getFrameId("fr3_hand")].placement.homogeneous
    hulls["link7"] = np.vstack([hulls["link7"], fr3_hulls.transformed(X_link7_hand, hulls["hand"])])
    model, geometry, arms = pin.Model(), pin.GeometryModel(), []
    for arm, base in enumerate(bases):
        joint, X_joint_link = 0, pin.SE3(base)
        for index, link in enumerate(fr3_hulls.LINKS):
            if index:
                placement = X_joint_link * vendor.jointPlacements[index]
                joint = model.addJoint(joint, pin.JointModelRZ(), placement, f"{arm}/{link}")
                X_joint_link = pin.SE3.Identity()
            capsule, X_link_capsule = _capsule(hulls[link])
            geometry.addGeometryObject(
                pin.GeometryObject(f"{arm}/{link}", joint, X_joint_link * X_link_capsule, capsule)
            )
            arms.append(arm)
    for first, second in combinations(range(len(arms)), 2):
        if arms[first] != arms[second]:
            geometry.addCollisionPair(pin.CollisionPair(first, second))
    return model, model.createData(), geometry, pin.GeometryData(geometry)
