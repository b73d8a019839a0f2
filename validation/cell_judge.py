"""coal's verdict on a whole cell of vendors' arms, with rails, mesh fixtures and loads, by their own triangles.

It reads the cell's keys and files, and shares no code with the product.
"""

from itertools import combinations
from typing import NamedTuple

import coal
import numpy as np
import pinocchio as pin

from validation.urdf_vendors import vendor_arm

SELF_MARGIN = 0.003


class Part(NamedTuple):
    name: str
    arm: str | None
    depth: int  # how many of the arm's own joints move it
    own: int = -1  # its index in the judge of the arm alone


def coal_shape(solid):
    if solid.mesh:
        return coal.MeshLoader().load(str(solid.mesh))
    if solid.cylinder:
        return coal.Cylinder(solid.cylinder.radius, solid.cylinder.height)
    return coal.Box(*solid.box) if solid.box else coal.Sphere(solid.sphere)


def _is_mesh(shape):
    return isinstance(shape, coal.BVHModelBase)


def _winds_around(mesh, point):
    """By the solid angle of its triangles."""
    offsets = mesh.vertices() - point
    if (offsets.min(0) > 0).any() or (offsets.max(0) < 0).any():
        return False
    faces = np.array([[face[0], face[1], face[2]] for face in map(mesh.tri_indices, range(mesh.num_tris))])
    a, b, c = (offsets / np.linalg.norm(offsets, axis=1, keepdims=True))[faces.T]
    angles = 2 * np.arctan2((a * np.cross(b, c)).sum(1), 1 + (a * b + b * c + c * a).sum(1))
    return abs(angles.sum()) > 2 * np.pi


class CellJudge:
    """`vendors` maps each arm to its name in VENDORS, and `loads` an arm to the object that it holds from the start.

    A rail's carriage rides on the fixture "bench".
    """

    def __init__(self, cell, vendors, loads=None):
        self._spec, self._model, self._geometry, self._parts = cell.spec, pin.Model(), pin.GeometryModel(), []
        self._alone = {arm: vendor_arm(name)[1] for arm, name in vendors.items()}
        self._columns, self._fingers, self._ranges = [], [], {}
        for index, arm in enumerate(cell.arms):
            last = self._add_arm(index, arm)
            if held := (loads or {}).get(arm):
                solid, joints = cell.spec.objects[held], len(self._alone[arm].columns)
                data, posture = self._model.createData(), self._posture(cell.start, np.zeros(len(cell.arms)))
                pin.forwardKinematics(self._model, data, posture)
                self._add(Part(held, arm, joints), last, data.oMi[last].actInv(pin.SE3(solid.pose)), coal_shape(solid))
        for name, solid in cell.spec.fixtures.items():
            self._add(Part(name, None, 0), 0, pin.SE3(solid.pose), coal_shape(solid))
        margins = []
        for (a, first), (b, second) in combinations(enumerate(self._parts), 2):
            if (margin := self._margin(first, second)) is not None:
                self._geometry.addCollisionPair(pin.CollisionPair(a, b))
                margins.append(margin)
        self._data = self._model.createData()
        self._touching, self._within = pin.GeometryData(self._geometry), {}
        self._margins = margins

    def contact(self, Q, widths):
        """The names of two parts that touch, or None."""
        return self._first(self._touching, Q, widths)

    def clears_margins_by(self, spare, Q, widths, random=None):
        """Whether each pair is further apart than its margin, its tracking allowance at rest, and `spare`.

        Joints that no arm drives are at zero, or with `random` anywhere in their ranges.
        """
        if spare not in self._within:
            self._within[spare] = pin.GeometryData(self._geometry)
            for request, margin in zip(self._within[spare].collisionRequests, self._margins, strict=True):
                request.security_margin = max(margin + spare, 0.0)
        return self._first(self._within[spare], Q, widths, random) is None

    def has_part_inside_a_mesh(self, Q, widths):
        """coal sees only a mesh's surface, so this goes by the winding number of one point of the other part."""
        pin.updateGeometryPlacements(self._model, self._data, self._geometry, self._touching, self._posture(Q, widths))
        shapes, poses = [shape.geometry for shape in self._geometry.geometryObjects], self._touching.oMg
        for pair in self._geometry.collisionPairs:
            for outer, inner in ((pair.first, pair.second), (pair.second, pair.first)):
                point = shapes[inner].vertices()[0] if _is_mesh(shapes[inner]) else np.zeros(3)
                if _is_mesh(shapes[outer]) and _winds_around(
                    shapes[outer], poses[outer].actInv(poses[inner].act(point))
                ):
                    return True
        return False

    def _first(self, results, Q, widths, random=None):
        if not pin.computeCollisions(
            self._model, self._data, self._geometry, results, self._posture(Q, widths, random), True
        ):
            return None
        judged = zip(self._geometry.collisionPairs, results.collisionResults, strict=True)
        pair = next(pair for pair, result in judged if result.isCollision())
        return tuple(f"{part.arm}/{part.name}" for part in (self._parts[pair.first], self._parts[pair.second]))

    def _posture(self, Q, widths, random=None):
        change = np.zeros(self._model.nv)
        if random:
            for column, (lower, upper) in self._ranges.items():
                change[column] = lower + (upper - lower) * np.clip(random.uniform(-0.2, 1.2), 0, 1)
        for columns, fingers, q, width in zip(self._columns, self._fingers, Q, widths, strict=False):
            change[columns], change[fingers] = q[: len(columns)], width / 2
        return pin.integrate(self._model, pin.neutral(self._model), change)

    def _add(self, part, joint, X_joint_shape, shape):
        self._geometry.addGeometryObject(pin.GeometryObject(str(len(self._parts)), joint, X_joint_shape, shape))
        self._parts.append(part)

    def _add_arm(self, index, arm):
        """Returns its last joint."""
        spec, alone, model = self._spec.arms[arm], self._alone[arm], self._model
        own, root, X_root, columns = alone.model, 0, pin.SE3(spec.pose), []
        if spec.rail:
            axis = np.array(spec.rail.axis) / np.linalg.norm(spec.rail.axis)
            columns.append(model.nv)
            root = model.addJoint(0, pin.JointModelPrismaticUnaligned(axis), X_root, f"rail{index}")
            X_root = pin.SE3.Identity()
        if spec.robot.base:
            data = own.createData()
            pin.framesForwardKinematics(own, data, pin.neutral(own))
            X_root = X_root * data.oMf[own.getFrameId(spec.robot.base, pin.BODY)].inverse()
        first, joints = model.nv, [root]
        for joint in range(1, own.njoints):
            placement = own.jointPlacements[joint] if own.parents[joint] else X_root * own.jointPlacements[joint]
            joints.append(model.addJoint(joints[own.parents[joint]], own.joints[joint], placement, f"{index}/{joint}"))
            at = own.joints[joint]
            limits = own.lowerPositionLimit[at.idx_q], own.upperPositionLimit[at.idx_q]
            self._ranges[first + at.idx_v] = limits if at.nq == 1 else (-np.pi, np.pi)
        self._columns.append(columns + [first + column for column in alone.columns])
        self._fingers.append(first + np.flatnonzero(alone.opened))
        for at in alone.ours:
            shape = alone.geometry.geometryObjects[at]
            placement = shape.placement if shape.parentJoint else X_root * shape.placement
            self._add(
                Part(alone.links[at], arm, alone.driven[at], at), joints[shape.parentJoint], placement, shape.geometry
            )
        return joints[alone.joints[-1]]

    def _margin(self, first, second):
        """What the guard is to keep between them at rest, or None if they may touch. Fixtures come last."""
        margins, allowance = self._spec.margins, self._spec.tracking.at_rest
        if first.arm is None:
            return None
        moves = [part.depth > 0 or bool(part.arm and self._spec.arms[part.arm].rail) for part in (first, second)]
        if second.arm is None:
            rides = first.depth == 0 and second.name == "bench"
            return margins.fixtures + allowance if moves[0] and not rides else None
        if first.arm != second.arm:
            return margins.arms + 2 * allowance if any(moves) else None
        alone = self._alone[first.arm]
        if second.own < 0:
            guarded = first.depth < second.depth
        else:
            guarded = (first.own, second.own) in alone.pairs and {first.name, second.name} not in alone.exempt
        if guarded and {first.name, second.name} in alone.always_near:
            return -np.inf
        return min(margins.fixtures, SELF_MARGIN) + allowance if guarded else None
