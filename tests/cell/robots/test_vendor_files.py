"""Files as vendors ship them: xacro, SRDFs, packages in a source tree, and two arms in one URDF."""

import re
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import pytest

import duomind_core as dm
from duomind_core.cell.robots.srdf import srdf_exemptions
from duomind_core.cell.robots.urdf_description import UrdfTree
from duomind_core.planning.check import check_start
from duomind_core.runtime.backend_limits import dump_spec
from support.pinocchio_arm import PinocchioArm
from support.urdf_arms import JointBackend
from support.urdf_writer import box_xml, joint_xml, write_urdf
from support.vendor_arms import PANDA
from validation.urdf_vendors import accepts

TOOLBOX = Path(distribution("rtb-data").locate_file("rtbdata/xacro"))
TETRAHEDRON = "v 0 0 0\nv {0} 0 0\nv 0 {0} 0\nv 0 0 {0}\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"
ARM = """<?xml version="1.0"?>
<robot name="arm" xmlns:xacro="http://www.ros.org/wiki/xacro">
  <xacro:arg name="length" default="0.2"/><xacro:arg name="long" default="false"/>
  <xacro:include filename="$(find acme_tool)/joint.xacro"/>
  <link name="base"/><xacro:turning height="${$(arg length) * (2 if '$(arg long)' == 'true' else 1)}"/>
</robot>"""
JOINT = """<robot xmlns:xacro="http://www.ros.org/wiki/xacro"><xacro:macro name="turning" params="height">
  <link name="end">
    <collision><geometry><mesh filename="package://acme_tool/part.obj"/></geometry></collision>
    <collision><geometry><mesh filename="package://acme_arm_description/part.obj"/></geometry></collision>
  </link>
  <joint name="j" type="revolute"><parent link="base"/><child link="end"/><origin xyz="0 0 ${height}"/>
    <limit lower="-1" upper="1" effort="0" velocity="1"/></joint>
</xacro:macro></robot>"""


def one_arm(robot, **keys):
    return {"version": 1, "arms": {"a": {"xyz": [0, 0, 0], "robot": {"max_acceleration": 5} | robot} | keys}}


@pytest.fixture
def source(tmp_path):
    """One package's folder has another name, and the other lies inside a cloned repository."""
    packages = ("my arm", "acme_arm_description", 0.1), ("tools_repo/gripping", "acme_tool", 0.05)
    for folder, name, size in packages:
        (path := tmp_path / "src" / folder).mkdir(parents=True)
        (path / "package.xml").write_text(f"<package><name> {name} </name></package>", "utf-8-sig")
        (path / "part.obj").write_text(TETRAHEDRON.format(size))
    (tmp_path / "src/my arm/arm.urdf.XACRO").write_text(ARM, "utf-8-sig", newline="\r\n")
    (tmp_path / "src/tools_repo/gripping/joint.xacro").write_text(JOINT)
    return tmp_path / "src"


def test_xacro_takes_arguments_and_finds_packages_in_its_source_tree(source):
    (path := source / "cell.yaml").write_text(
        "version: 1\narms: {a: {xyz: [0, 0, 0], robot: "
        "{urdf: my arm/arm.urdf.XACRO, args: {length: 0.25, long: true}, max_acceleration: 5}}}"
    )
    cell = dm.Cell.load(path)
    assert cell.tool_pose("a", [0])[2, 3] == pytest.approx(0.5)
    meshes = [shape.path.parent.name for shape in cell.builds["a"].description.links["end"].collisions]
    assert meshes == ["gripping", "my arm"]
    assert dm.Cell.load(dump_spec(cell.spec)).spec.arms == cell.spec.arms


def test_a_package_elsewhere_is_found_through_the_environment(source, tmp_path, monkeypatch):
    (source / "tools_repo").rename(tmp_path / "elsewhere")
    content = one_arm({"urdf": str(source / "my arm/arm.urdf.XACRO")})
    with pytest.raises(dm.CellError, match=r"robot\.urdf: .*xacro failed.*no package 'acme_tool'"):
        dm.Cell.load(content)
    monkeypatch.setenv("ROS_PACKAGE_PATH", str(tmp_path / "elsewhere"))
    assert dm.Cell.load(content).tool_pose("a", [0])[2, 3] == pytest.approx(0.2)


def test_a_mesh_of_the_same_name_in_another_package_is_not_taken(source):
    mesh = '<collision><geometry><mesh filename="package://absent/part.obj"/></geometry></collision>'
    path = write_urdf(source / "my arm/arm.urdf", joint_xml("j", "revolute", "link0", "end", shapes=mesh))
    with pytest.raises(dm.CellError, match=r"link 'end': cannot find its mesh package://absent/part\.obj"):
        dm.Cell.load(one_arm({"urdf": str(path)}))


def test_macros_run_only_where_the_name_or_the_cell_asks(source):
    path = (source / "my arm/arm.urdf.XACRO").rename(source / "my arm/arm.urdf")
    with pytest.raises(dm.InputError, match="holds xacro macros"):
        dm.Robot.from_urdf(path)
    assert dm.Robot.from_urdf(path, args={}).joint_names == ("j",)


def test_a_vendors_xacro_in_a_renamed_folder_gives_the_arm_of_its_expanded_file(tmp_path, caplog):
    (tmp_path / "kuka").symlink_to(TOOLBOX / "kuka_description")
    xacro, urdf = (tmp_path / f"kuka/kuka_kr16/urdf/kr16_2.{suffix}" for suffix in ("xacro", "urdf"))
    robot = dm.Robot.from_urdf(xacro, tip="tool0")
    q = np.random.default_rng(0).uniform(robot.lower, robot.upper)
    np.testing.assert_allclose(robot.fk(q), PinocchioArm(urdf, "tool0", robot.joint_names).fk(q), atol=1e-9)
    assert UrdfTree(xacro).mesh_files() == UrdfTree(urdf).mesh_files() != {}
    assert caplog.text.count("kr16_2.xacro: no package 'kuka_kr16_support'") == 1


def test_find_reaches_yaml_and_meshes_in_a_package_without_a_manifest(tmp_path, monkeypatch):
    (tmp_path / "copy/urdf").mkdir(parents=True)
    (tmp_path / "copy/sizes.yaml").write_text("height: 0.3")
    (mesh := tmp_path / "copy/part.obj").write_text(TETRAHEDRON.format(0.1))
    (tmp_path / "copy/joint.xacro").write_text(re.sub(r"package://\w+", "file://$(find acme_tool)", JOINT))
    sizes = """<xacro:property name="sizes" value="$(find acme_tool)/sizes.yaml"/>
        <xacro:turning height="${xacro.load_yaml(sizes)['height']}"/>"""
    (path := tmp_path / "copy/urdf/arm.xacro").write_text(re.sub("<xacro:turning.*/>", sizes, ARM))
    end = UrdfTree(path).describe(None, None).links["end"]
    assert (end.X_parent_link[2, 3], end.collisions[0].path) == (0.3, mesh)

    path = path.rename(tmp_path / "arm.xacro")
    with pytest.raises(dm.InputError, match=r"no package 'acme_tool'.*ROS_PACKAGE_PATH"):
        UrdfTree(path)
    (tmp_path / "links").mkdir()
    (tmp_path / "links/acme_tool").symlink_to(tmp_path / "copy")
    monkeypatch.setenv("ROS_PACKAGE_PATH", str(tmp_path / "links"))
    assert [file.resolve() for file in UrdfTree(path).mesh_files().values()] == [mesh]


@pytest.mark.parametrize(
    ("reason", "may_touch"), [("User", True), ("Always", True), ("Never", False), ("Default", False), ("", False)]
)
def test_an_srdf_frees_a_colliding_pair_only_for_some_reasons_and_says_so(tmp_path, caplog, reason, may_touch):
    bar = box_xml((0.04, 0.04, 0.2), (0, 0, 0.15))
    joints = [
        joint_xml(f"j{n}", "revolute", f"link{n}", f"link{n + 1}", xyz=(0, 0, 0.3), axis=(0, 1, 0), shapes=bar)
        for n in range(3)
    ]
    srdf = f'<robot><disable_collisions link1="link3" link2="link1" reason="{reason}"/></robot>'
    (tmp_path / "arm.srdf").write_text(srdf)
    robot = {"urdf": str(write_urdf(tmp_path / "arm.urdf", *joints)), "srdf": str(tmp_path / "arm.srdf")}
    cell = dm.Cell.load(one_arm(robot, joints=[0, 0, 0]))
    assert accepts(cell, [0, 2.4, 2.4]) == may_touch
    assert ("not kept apart, as this file asks: link1 and link3" in caplog.text) == may_touch
    if not may_touch:
        with pytest.raises(dm.CellError, match="link3 touches link1"):
            check_start(dm.Cell.load(one_arm(robot, joints=[0, 2.4, 2.4])))


def test_the_pandas_srdf_leaves_its_wrist_guarded():
    urdf = Path(PANDA["urdf"])
    srdf, description = urdf.parents[1] / "srdf/panda.srdf", UrdfTree(urdf).describe(None, PANDA["tip"])
    assert "Never" in srdf.read_text()
    assert srdf_exemptions(srdf, description) == []


def test_two_arms_share_a_torso_that_their_shoulders_touch(tmp_path):
    joints = [joint_xml("stand", "fixed", "link0", "torso", xyz=(0, 0, 0.5), shapes=box_xml((0.2, 0.2, 0.4)))]
    for side, sign in (("left", 1), ("right", -1)):
        for n, axis in enumerate([(0, 1, 0), (0, 0, sign), (0, 0, sign)]):
            shape, parent = box_xml((0.05, 0.16, 0.05), (0, sign * 0.08, 0)), f"{side}{n - 1}" if n else "torso"
            place = {"xyz": (0, sign * (0.2 if n else 0.1), 0), "axis": axis}
            joints.append(joint_xml(f"{side}_{n}", "revolute", parent, f"{side}{n}", shapes=shape, **place))
    robot = {"urdf": str(write_urdf(tmp_path / "twin.urdf", *joints)), "max_acceleration": 5}
    arms = {side: {"xyz": [0, 0, 0], "robot": robot | {"tip": f"{side}2"}} for side in ("left", "right")}
    cell = dm.Cell.load({"version": 1, "arms": arms})
    assert cell.clearance(cell.start) > 0.15
    with dm.Workcell(cell, backend=JointBackend(cell)) as team:
        team.wait(team["left"].move_joints([0.5, -0.5, 0]), team["right"].move_joints([-0.5, -0.5, 0]))
        for side in arms:
            with pytest.raises(dm.MotionError):
                team[side].move_joints([0, -2.4, -1.2]).wait()
    arms["right"]["robot"] = robot | {"tip": "left1"}
    with pytest.raises(dm.CellError, match=r"robot\.base: another arm at the same pose drives left_0 too"):
        dm.Cell.load({"version": 1, "arms": arms})
