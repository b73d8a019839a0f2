"""An arm and a gripper from two URDFs."""

import json
import re
from pathlib import Path

import numpy as np
import pinocchio as pin
import pytest
from ruamel.yaml import YAML

import duomind_core as dm
from duomind_core.cell.bundle import Bundle, stored_keys
from duomind_core.cell.grippers.spec import GripperSpec
from duomind_core.cell.robots.mounting import with_gripper
from duomind_core.cell.robots.urdf_description import UrdfTree
from support.urdf_writer import joint_xml, write_urdf
from support.vendor_arms import ur5e_with


def documented(**changes):
    page = (Path(__file__).parents[3] / "docs/grippers.md").read_text()
    arm = YAML(typ="safe").load(re.search("```yaml(.*?)```", page, re.S)[1])["arms"]["robotiq"]
    arm["robot"]["gripper"] |= changes.pop("gripper", {})
    arm["robot"] |= changes
    return {"version": 1, "arms": {"a": arm}}


def test_the_documented_pair_is_the_merged_urdf_and_a_run_folder_keeps_both(tmp_path):
    cell = dm.Cell.load(documented())
    Bundle(cell.spec.model_dump(mode="json")).write(tmp_path)
    stored = dm.Cell.load(stored_keys(tmp_path, {}))
    shapes = [shape for link in stored.builds["a"].description.links.values() for shape in link.collisions]
    assert {shape.path.parent for shape in shapes if shape.path} == {tmp_path / "files"}

    model = pin.buildModelFromUrdf(ur5e_with(tmp_path)["urdf"])
    pin.framesForwardKinematics(model, data := model.createData(), pin.neutral(model))
    for build in (cell.builds["a"], stored.builds["a"]):
        assert build.gripper.stroke == pytest.approx(0.085, abs=0.001)
        poses = build.description.poses({})
        assert {"base_link", "gripper_base_link", "left_inner_finger_pad"} <= set(poses)
        for name, X_base_link in poses.items():
            frame = model.getFrameId(name.replace("gripper_", "hand_"), pin.BODY)
            assert X_base_link == pytest.approx(data.oMf[frame].homogeneous, abs=1e-9), name


def test_clashing_joints_are_renamed_with_their_mimics_and_the_mount_moves_the_root(tmp_path):
    arm = write_urdf(tmp_path / "arm.urdf", joint_xml("j", "revolute", "link0", "end"))
    follower = joint_xml("k", "revolute", "link0", "gripper_end").replace("</joint>", '<mimic joint="j"/></joint>')
    hand = write_urdf(tmp_path / "hand.urdf", joint_xml("j", "revolute", "link0", "end"), follower)
    spec = GripperSpec(joint="gripper_j", urdf=str(hand), mount={"xyz": [0, 0, 0.011], "yaw_deg": 90})
    both = with_gripper(UrdfTree(arm).describe(None, "end"), spec)
    assert set(both.links) == {"link0", "end", "gripper_link0", "gripper_end", "gripper_gripper_end"}
    assert both.joints["k"].mimic.leader == "gripper_j"
    poses = both.poses({"j": 0.3})
    assert np.linalg.solve(poses["end"], poses["gripper_link0"])[:3, [0, 3]].T.ravel() == pytest.approx(
        [0, 1, 0, 0, 0, 0.011]
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"tip": None}, r"robot\.tip: needed"),
        ({"gripper": {"urdf": None}}, r"gripper\.urdf: needed"),
        ({"gripper": {"mount": {"xyz": [0, 0, 11]}}}, r"gripper\.mount\.xyz: .*not millimetres"),
        ({"gripper": {"package": "not_installed"}}, r"gripper\.package: no Python package"),
        ({"gripper": {"package": None, "urdf": "absent.urdf"}}, r"gripper\.urdf: /.*/my cell/absent\.urdf: cannot be"),
    ],
)
def test_an_error_names_its_key(tmp_path, changes, message):
    (path := tmp_path / "my cell/cell.json").parent.mkdir()
    path.write_text(json.dumps(documented(**changes)))
    with pytest.raises(dm.CellError, match=message):
        dm.Cell.load(path)
