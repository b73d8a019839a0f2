"""Postures and mounts that are free by a centimetre are accepted, and what is nearer stays guarded."""

import coal
import numpy as np
import pinocchio as pin
import pytest

import duomind_core as dm
from duomind_core import _core
from support.urdf_arms import JointBackend
from support.urdf_writer import box_xml, joint_xml, write_urdf
from support.vendor_arms import UR5, ur5e_with
from validation.fr3_hulls import box_corners, convex, transformed
from validation.urdf_vendors import accepts


def cell_of(robot, arm=None, **more):
    robot = robot if isinstance(robot, dict) else {"urdf": str(robot), "max_acceleration": 5}
    return dm.Cell.load({"version": 1, "arms": {"a": {"xyz": [0, 0, 0], "robot": robot} | (arm or {})}, **more})


def visit(cell, **goals):
    with dm.Workcell(cell, backend=JointBackend(cell)) as team:
        for arm, postures in goals.items():
            for q in postures:
                team[arm].move_joints(q).wait()
                assert team[arm].state.q == pytest.approx(q, abs=1e-4)


def test_a_first_link_turns_10_mm_above_the_table(tmp_path):
    turret = joint_xml("turn", "revolute", "link0", "turret", xyz=(0, 0, 0), shapes=box_xml([0.14] * 3, (0, 0, 0.08)))
    boom = joint_xml(
        "tilt", "revolute", "turret", "boom", axis=(0, 1, 0), shapes=box_xml((0.05, 0.05, 0.4), (0, 0, 0.2))
    )
    table = {"table": {"box": [2, 2, 0.1], "xyz": [0, 0, -0.05]}}
    visit(cell_of(write_urdf(tmp_path / "arm.urdf", turret, boom), fixtures=table), a=[[1, 0]])


def test_an_arm_unfolds_from_15_mm_above_itself_and_goes_back_but_no_further(tmp_path):
    upper, fore = box_xml((0.4, 0.08, 0.08), (0.2, 0, 0)), box_xml((0.3, 0.08, 0.08), (-0.25, 0, 0))
    path = write_urdf(
        tmp_path / "arm.urdf",
        joint_xml("turn", "revolute", "link0", "upper", shapes=upper),
        joint_xml("bend", "revolute", "upper", "elbow", xyz=(0.4, 0, 0.095), axis=(0, 1, 0), limits=(-0.2, 3)),
        joint_xml("roll", "revolute", "elbow", "fore", xyz=(0, 0, 0), axis=(1, 0, 0), limits=(-0.1, 0.1), shapes=fore),
    )
    cell = cell_of(path, {"joints": [0, 0, 0]})
    visit(cell, a=[[0, 1.5, 0], [0, 0, 0]])
    assert accepts(cell, [0, -0.024, 0])
    assert not accepts(cell, [0, -0.026, 0])


def back_to_back(x):
    arm = {"joints": [0, 0.3, 0, -1.8, 0, 2.0, 0.8]}
    arms = {"a": arm | {"xyz": [x, 0, 0]}, "b": arm | {"xyz": [-x, 0, 0], "yaw_deg": 180}}
    return dm.Cell.load({"version": 1, "arms": arms})


def test_two_fr3s_share_a_mount_unless_their_bases_overlap():
    cell = back_to_back(0.159)
    goal = cell.start[0] + [0, 0, 0, 0, 0, 0, 0.5]
    visit(cell, a=[goal], b=[goal])
    with pytest.raises(dm.CellError, match="its base overlaps that of a"):
        back_to_back(0.152)


def test_without_joints_an_arm_starts_in_a_free_posture(tmp_path):
    cell = cell_of(UR5)
    assert accepts(cell, cell.start[0])
    # In the middle of its range, the boom lies in the post.
    post = joint_xml("foot", "fixed", "link0", "post", xyz=(0.3, 0, 0.3), shapes=box_xml((0.05, 0.05, 0.6)))
    turret = joint_xml("turn", "revolute", "link0", "turret", shapes=box_xml([0.05] * 3))
    boom = joint_xml("lift", "prismatic", "turret", "boom", shapes=box_xml((0.4, 0.04, 0.04), (0.25, 0, 0)))
    robot = {"urdf": str(write_urdf(tmp_path / "arm.urdf", post, turret, boom)), "tip": "boom", "max_acceleration": 5}
    cell = cell_of(robot)
    assert not accepts(cell, [0, 0.05])
    assert accepts(cell, cell.start[0])


def test_a_linkage_is_within_2_mm_of_its_links_hulls_at_every_width(tmp_path):
    robot, random = ur5e_with(tmp_path), np.random.default_rng(0)
    build = cell_of(robot).builds["a"]
    model = pin.buildModelFromUrdf(robot["urdf"], mimic=True)
    shapes, data = pin.buildGeomFromUrdf(model, robot["urdf"], pin.COLLISION), model.createData()
    last, leader = model.getJointId("wrist_3_joint"), model.joints[model.getJointId("finger_joint")].idx_q
    dot, moving = _core.Body([_core.Solid("sphere", (0, 0, 0), np.eye(4))]), 0
    for width in random.uniform(0, build.max_width, 6):
        q = pin.neutral(model)
        (q[leader],) = build.gripper.joint_positions(width)
        pin.forwardKinematics(model, data, q)
        hulls = []
        for shape in (shape for shape in shapes.geometryObjects if shape.parentJoint > last):
            X_last_shape = data.oMi[last].actInv(data.oMi[shape.parentJoint] * shape.placement).homogeneous
            is_box = isinstance(shape.geometry, coal.Box)
            corners = box_corners(2 * shape.geometry.halfSide) if is_box else shape.geometry.vertices()
            hulls.append(convex(transformed(X_last_shape, corners)))
        for point in build.X_last_fingers[:3, 3] + random.uniform(-0.07, 0.07, (20, 3)):
            at, query = coal.Transform3s(np.eye(3), point), coal.DistanceRequest()
            gap = min(
                coal.distance(hull, coal.Transform3s(), coal.Sphere(0), at, query, coal.DistanceResult())
                for hull in hulls
            )
            if gap < 0.003:
                continue

            def clears(distance, point=point, width=width):
                poses = np.tile(np.eye(4), (2, 1, 1))
                poses[:, :3, 3] = point - np.outer([1, -1], build.X_last_fingers[:3, 1]) * width / 2
                return all(
                    body.clears(dot, X, distance, [width]) for body, X in zip(build.bodies.fingers, poses, strict=True)
                )

            assert clears(gap - 0.002)
            assert not clears(gap + 2e-5)
            moving += 1
    assert moving > 60


@pytest.mark.parametrize(("start", "is_free"), [(0.0, True), (-0.002, False)])
def test_a_tool_turns_a_millimetre_beyond_the_wrist_but_is_kept_off_it_if_it_reaches_back(tmp_path, start, is_free):
    path = write_urdf(
        tmp_path / "arm.urdf",
        joint_xml("tilt", "revolute", "link0", "wrist", axis=(0, 1, 0), shapes=box_xml([0.1] * 3, (0, 0, 0.1))),
        joint_xml("turn", "revolute", "wrist", "flange", xyz=(0, 0, 0.151), shapes=box_xml([0.001] * 3)),
    )
    bar = {"box": [0.2, 0.02, 0.02], "xyz": [0, 0, start + 0.01]}
    cell = cell_of(path, {"joints": [0, 0], "tool": {"xyz": [0, 0, 0.02], "shapes": [bar]}})
    assert accepts(cell, [0, 1]) == is_free
