"""Fingers as they are measured from vendors' URDFs, and their grasps on meshes."""

from pathlib import Path

import coal
import numpy as np
import pinocchio as pin
import pytest

import duomind_core as dm
from duomind_core.cell.fr3 import HAND
from duomind_core.cell.grippers.spec import GripperSpec
from duomind_core.cell.robots.fr3_description import fr3_description
from duomind_core.cell.robots.urdf_description import UrdfTree
from duomind_core.cell.robots.urdf_fingers import measure_fingers
from duomind_core.cell.solids import ObjectSpec
from support import mesh_shapes
from support.urdf_writer import box_xml, joint_xml, write_urdf
from support.vendor_arms import PANDA, ur5e_with
from validation.pick_trials import lying, mesh_part


def measured(robot, **changes):
    """The fingers, and their frame in the base's."""
    robot = robot | changes
    description = UrdfTree(Path(robot["urdf"])).describe(None, robot["tip"])
    fingers = measure_fingers(description, GripperSpec(**robot["gripper"]))
    return fingers, description.poses({})[description.tip] @ fingers.X_tip_tcp


def test_the_franka_hand_s_figures_are_those_of_its_shapes():
    fingers = measure_fingers(fr3_description(), GripperSpec(fingers=HAND.joints))
    assert fingers.X_tip_tcp == pytest.approx(HAND.X_tip_tcp, abs=2e-4)
    for name in ("stroke", "gap", "speed", "pad_width", "thickness", "palm"):
        assert getattr(fingers, name) == pytest.approx(getattr(HAND, name), abs=1.1e-3), name


def test_the_frame_lies_between_the_pads_whichever_link_is_the_tip():
    X_base_tcp = [measured(PANDA, tip=tip)[1] for tip in ("panda_link7", "panda_link8", "panda_hand_tcp")]
    assert np.ptp(X_base_tcp, axis=0).max() < 1e-9
    assert measured(PANDA, tip="panda_hand_tcp")[0].X_tip_tcp == pytest.approx(np.eye(4), abs=1e-3)


def test_a_linkage_s_opening_and_advance_agree_with_pinocchio_and_coal(tmp_path):
    fingers, X_base_tcp = measured(robot := ur5e_with(tmp_path))
    model = pin.buildModelFromUrdf(robot["urdf"])
    data, pad, ahead = model.createData(), coal.Box(0.022, 0.00635, 0.0375), []
    for width in (0.0, 0.013, 0.04, 0.071, fingers.stroke):
        q, (angle,) = pin.neutral(model), fingers.joint_positions(width)
        for name, joint in zip(model.names, model.joints, strict=True):
            if "finger" in name or "knuckle" in name:
                q[joint.idx_q] = -angle if "inner_finger" in name else angle
        pin.framesForwardKinematics(model, data, q)
        poses = [data.oMf[model.getFrameId(link)] for link in fingers.links]
        left, right = (coal.Transform3s(pose.rotation, pose.translation) for pose in poses)
        gap = coal.distance(pad, left, pad, right, coal.DistanceRequest(), coal.DistanceResult())
        assert gap == pytest.approx(width + fingers.gap, abs=1e-4)
        assert fingers.width_at([angle]) == pytest.approx(width)
        x, y, z, _ = np.linalg.solve(X_base_tcp, poses[0].homogeneous[:, 3])
        assert (x, y > 0) == (pytest.approx(0, abs=1e-4), True)
        ahead.append(z + 0.0375 / 2 + fingers.retreat(width))
    assert ahead == pytest.approx([fingers.length] * 5, abs=1e-4)
    assert (fingers.stroke, fingers.retreat(fingers.stroke)) == pytest.approx((0.085, 0.014), abs=1e-3)


def hand_along_x(path, kind="prismatic", limits=(0, 0.03), apart=0.005):
    finger = box_xml((0.05, 0.02, 0.01), (0.025, 0, 0))
    joints = [joint_xml("wrist", "revolute", "link0", "hand", shapes=box_xml((0.04, 0.04, 0.1)))]
    for name, side in (("upper", 1), ("lower", -1)):
        place = {"xyz": (0.02, 0, side * apart), "axis": (0, 0, side) if kind == "prismatic" else (0, -side, 0)}
        mimic = '<mimic joint="upper"/>' * (name == "lower" and kind == "revolute")
        joints.append(joint_xml(name, kind, "hand", f"{name}_pad", limits=limits, shapes=finger, extra=mimic, **place))
    return {"urdf": write_urdf(path, *joints), "tip": "hand", "gripper": {"fingers": ["upper", "lower"]}}


@pytest.mark.parametrize("layout", [{}, {"limits": (-0.03, 0), "apart": 0.035}], ids=["closed at 0", "open at 0"])
def test_fingers_may_point_along_x_and_close_along_z(tmp_path, layout):
    fingers, _ = measured(hand_along_x(tmp_path / "arm.urdf", **layout))
    assert fingers.X_tip_tcp[:3, 1:] == pytest.approx(np.array([[0, 1, 0.061], [0, 0, 0], [1, 0, 0]]))
    assert (fingers.stroke, fingers.gap, fingers.pad_width) == pytest.approx((0.06, 0, 0.02))


@pytest.mark.parametrize(
    ("gripper", "key", "cause"),
    [
        ({"joint": "upper"}, "gripper.joint", "pads must stay parallel"),
        ({"joint": "lower"}, "gripper.joint", "mimics upper"),
        ({"joint": "wrist"}, "gripper.joint", "unknown joint on the hand"),
        ({"fingers": ["upper", "lower"]}, "gripper.fingers.0", "for a linkage"),
    ],
)
def test_a_gripper_that_cannot_be_driven_is_refused(tmp_path, gripper, key, cause):
    with pytest.raises(dm.CellError, match=cause) as caught:
        measured(hand_along_x(tmp_path / "arm.urdf", "revolute", (0, 0.6)), gripper=gripper)
    assert caught.value.key == key


def test_grasps_on_a_concave_mesh_close_on_its_legs_whatever_its_frame(tmp_path):
    item = ObjectSpec(**lying(mesh_part(mesh_shapes.angle(), tmp_path / "angle.stl", tilted=True), (0, 0)))
    grasps = HAND.grasps(item)
    assert [grasp.width for grasp in grasps] == pytest.approx([0.03] * len(grasps), abs=1e-3)
    assert all(HAND.holds(item, np.linalg.inv(grasp.X_object_tcp), grasp.width) for grasp in grasps)
    assert not HAND.holds(item, np.linalg.inv(grasps[0].X_object_tcp), 0.045)
    assert np.linalg.norm(grasps[0].X_object_tcp[:3, 3] - item.centroid) < 0.035
    downward = [(item.pose @ grasp.X_object_tcp)[2, 2] for grasp in grasps]
    assert set(np.round(downward, 3)) >= {-1, 0, 1}
    assert np.array_equal([one.X_object_tcp for one in HAND.grasps(item)], [one.X_object_tcp for one in grasps])


def test_a_declared_grasp_on_a_mesh_is_centred_on_the_wall_that_it_names(tmp_path):
    mesh_shapes.jig().export(path := tmp_path / "jig.stl")
    declared = {"xyz": [0.06, 0.004, 0.04], "across": [0, 1, 0]}
    (grasp,) = HAND.grasps(ObjectSpec(mesh=str(path), xyz=(0, 0, 0), grasps=[declared]))
    assert (*grasp.X_object_tcp[:3, 3], grasp.width) == pytest.approx((0.06, 0.01, 0.04, 0.02), abs=1e-6)
