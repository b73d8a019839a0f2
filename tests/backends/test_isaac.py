"""The Isaac Sim script without Isaac: its input, its refusals, its drive targets, and its stage in real USD."""

import json
import subprocess
import sys

import numpy as np
import pytest
from pxr import Usd, UsdGeom, UsdPhysics
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

import duomind_core as dm
from duomind_core.backends.isaac import run_cell
from duomind_core.backends.isaac.export import resolve
from duomind_core.backends.mujoco import MujocoBackend
from duomind_core.cell import fr3
from duomind_core.transport.network import Network
from support.mesh_shapes import angle, jig, saved
from support.vendor_arms import ur5e_with

CELL = {
    "version": 1,
    "arms": {
        "左 arm": {
            "xyz": [0, 0.5, 0.1],
            "xyzw": [0.1, 0, 0.7, 0.71],
            "tool": {"mass": 0.2, "shapes": [{"box": [0.03, 0.09, 0.02], "xyz": [0.06, 0, -0.07], "yaw_deg": 90}]},
        }
    },
    "fixtures": {"table": {"box": [1.0, 0.6, 0.1], "xyz": [0.3, -0.4, -0.05], "yaw_deg": 90}},
    "objects": {
        "007": {"cylinder": {"radius": 0.02, "height": 0.1}, "xyz": [0.3, -0.4, 0.02], "xyzw": [0.7071, 0, 0, 0.7071]},
        "ball": {"sphere": 0.03, "xyz": [0.4, -0.2, 0.03], "mass": 0.25, "color": "red"},
    },
    "ros2": {"arms": {"左 arm": {"state_topic": "/l/states", "command_topic": "/l/commands", "fingers": ["grip"]}}},
}
# Runs the script as Isaac's Python would: with NumPy, and nothing of ours.
ALONE = "import runpy, sys; sys.modules['duomind_core'] = None; runpy.run_path(sys.argv.pop(), None, '__main__')"


def plan_of(cell, seed=0, peers=()):
    return json.loads(json.dumps(resolve(dm.Cell.load(cell), seed=seed, network=Network(7, peers))))


def asset(folder, links=("fr3_link0", "fr3_hand", "fr3_leftfinger", "fr3_rightfinger")):
    stage = Usd.Stage.CreateNew(path := str(folder / "fr3.usda"))
    stage.SetDefaultPrim(UsdGeom.Xform.Define(stage, "/fr3").GetPrim())
    for link in links:
        UsdPhysics.RigidBodyAPI.Apply(UsdGeom.Xform.Define(stage, f"/fr3/{link}").GetPrim())
    stage.Save()
    return path


def test_usd_finds_every_solid_where_the_cell_puts_it(tmp_path):
    cell, stage = dm.Cell.load(CELL), Usd.Stage.CreateInMemory()
    run_cell.build_stage(stage, plan_of(CELL), asset(tmp_path))
    boxes = UsdGeom.BBoxCache(Usd.TimeCode.Default(), ["default"])
    for path, centre, sides in [
        ("fixture_0", [0.3, -0.4, -0.05], [0.6, 1.0, 0.1]),
        ("object_0", [0.3, -0.4, 0.02], [0.04, 0.1, 0.04]),
        ("object_1", [0.4, -0.2, 0.03], [0.06] * 3),
    ]:
        box = boxes.ComputeWorldBound(stage.GetPrimAtPath(f"/World/{path}")).ComputeAlignedRange()
        np.testing.assert_allclose([box.GetMidpoint(), box.GetSize()], [centre, sides], atol=1e-5)
        assert stage.GetPrimAtPath(f"/World/{path}/shape").HasAPI(UsdPhysics.CollisionAPI)
        assert stage.GetPrimAtPath(f"/World/{path}").HasAPI(UsdPhysics.RigidBodyAPI) == path.startswith("object")
    masses = [UsdPhysics.MassAPI.Get(stage, f"/World/object_{index}").GetMassAttr().Get() for index in range(2)]
    assert masses == pytest.approx([0.1, 0.25])

    def in_world(path):
        return np.transpose(UsdGeom.XformCache().GetLocalToWorldTransform(stage.GetPrimAtPath(f"/World/arm_0/{path}")))

    np.testing.assert_allclose(in_world("fr3_link0"), cell.bases["左 arm"], atol=1e-5)
    X_hand_shape = np.linalg.inv(in_world("fr3_hand")) @ in_world("fr3_hand/tool_0")
    np.testing.assert_allclose(X_hand_shape, fr3.X_HAND_TCP @ cell.spec.arms["左 arm"].tool.shapes[0].pose, atol=1e-5)
    anchor = UsdPhysics.FixedJoint.Get(stage, "/World/arm_0/root_joint")
    turn = anchor.GetLocalRot0Attr().Get()
    np.testing.assert_allclose([*turn.imaginary, turn.real], cell.spec.arms["左 arm"].quaternion, atol=1e-5)
    np.testing.assert_allclose(anchor.GetLocalPos0Attr().Get(), [0, 0.5, 0.1], atol=1e-6)


def world_pose(stage, path):
    return np.transpose(UsdGeom.XformCache().GetLocalToWorldTransform(stage.GetPrimAtPath(path)))


def test_usd_joints_carry_a_urdf_arm_on_a_rail_and_its_linkage_as_mujoco_does(tmp_path):
    arm = {"xyz": [0.1, 0.2, 0], "yaw_deg": 30, "robot": ur5e_with(tmp_path), "rail": {"axis": [0, 1, 0], "travel": 1}}
    content = {"version": 1, "arms": {"a": arm}}
    plan, stage = plan_of(content), Usd.Stage.CreateInMemory()
    run_cell.build_stage(stage, plan, None)
    simulation, fingers = MujocoBackend(dm.Cell.load(content).spec), dm.Cell.load(content).builds["a"].gripper
    q = np.random.default_rng(0).uniform(0, 1, 7)
    simulation.set_joints([q], [0.03])
    names = [dof["name"] for dof in plan["arms"]["a"]["dofs"]][::-1]
    targets = run_cell.Gearing(plan["arms"]["a"], names).positions([*q, *fingers.joint_positions(0.03)])

    def local(joint, side):
        X, turn = np.eye(4), joint.GetAttribute(f"physics:localRot{side}").Get()
        X[:3, :3] = Rotation.from_quat([*turn.imaginary, turn.real]).as_matrix()
        X[:3, 3] = joint.GetAttribute(f"physics:localPos{side}").Get()
        return X

    poses, masses = {"/World/arm_0/body_0": world_pose(stage, "/World/arm_0/body_0")}, []
    for name, position in list(zip(names, targets, strict=True))[::-1]:
        joint, motion = stage.GetPrimAtPath(f"/World/arm_0/{name}"), np.eye(4)
        if joint.IsA(UsdPhysics.PrismaticJoint):
            motion[2, 3] = position
        else:
            motion[:3, :3] = Rotation.from_rotvec([0, 0, position]).as_matrix()
        parent, child = (str(joint.GetRelationship(f"physics:body{side}").GetTargets()[0]) for side in (0, 1))
        poses[child] = poses[parent] @ local(joint, 0) @ motion @ np.linalg.inv(local(joint, 1))
        masses.append(UsdPhysics.MassAPI.Get(stage, child).GetMassAttr().Get())
    assert len(masses) == simulation.model.njnt == 13
    ours = np.array([X[:3, 3] for X in poses.values()][1:])
    for body in simulation.model.jnt_bodyid:
        assert np.linalg.norm(ours - simulation.data.xpos[body], axis=1).min() < 1e-5
    assert sum(masses) == pytest.approx(simulation.model.body_mass.sum())


def test_meshes_go_into_the_stage_with_their_hollows_and_their_centre_of_mass(tmp_path):
    content = {
        "version": 1,
        "arms": {"a": {"xyz": [0, 0, 0]}},
        "fixtures": {"jig": {**saved(jig(), tmp_path / "jig.stl"), "xyz": [0.4, 0, 0]}},
        "objects": {"angle": {**saved(angle(), tmp_path / "angle.obj"), "xyz": [0.4, -0.4, 0]}},
    }
    run_cell.build_stage(stage := Usd.Stage.CreateInMemory(), plan_of(content), asset(tmp_path))
    pieces = [
        prim for prim in stage.GetPrimAtPath("/World/fixture_0").GetChildren() if prim.HasAPI(UsdPhysics.CollisionAPI)
    ]
    faces = [ConvexHull(UsdGeom.Mesh(piece).GetPointsAttr().Get()).equations for piece in pieces]
    for point, inside in (([0.06, 0.06, 0.01, 1], True), ([0.06, 0.06, 0.035, 1], False)):
        assert any((planes @ point).max() < 1e-9 for planes in faces) == inside
    centre = UsdPhysics.MassAPI.Get(stage, "/World/object_0").GetCenterOfMassAttr().Get()
    assert list(centre) == pytest.approx(angle().center_mass, abs=1e-5)


def test_a_suction_cup_is_refused_by_name():
    with pytest.raises(dm.CellError, match=r"arms\.a\.tool\.suction: the Isaac Sim script cannot build"):
        plan_of({"version": 1, "arms": {"a": {"xyz": [0, 0, 0], "tool": {"suction": {"radius": 0.01}}}}})


def test_an_asset_that_is_no_fr3_is_refused(tmp_path):
    with pytest.raises(ValueError, match="has no fr3_link0"):
        run_cell.build_stage(Usd.Stage.CreateInMemory(), plan_of(CELL), asset(tmp_path, ["panda_link0"]))


def test_the_plan_has_mujocos_layout_and_the_cells_names():
    plan = plan_of("tower-isaac", seed=3)
    simulation = MujocoBackend(dm.Cell.load("tower").spec, seed=3)
    starts = [solid["xyz"] for solid in plan["cell"]["objects"].values()]
    np.testing.assert_allclose(starts, simulation.data.qpos[27:].reshape(-1, 7)[:, :3], atol=1e-6)
    assert starts[0] != pytest.approx([-0.12, -1.05, 0.3225], abs=1e-3)
    assert plan["cell"]["ros2"]["frames"]["B4"] == "Block4"
    assert plan["cell"]["ros2"]["arms"]["FR3_2"]["gripper_command_topic"] == "/fr3_2/joint_commands"
    # The vendor's model, in the ready pose, has its hand 0.307 m out and 0.590 m up.
    assert np.linalg.norm(np.subtract(plan["arms"]["FR3_1"]["hand_xyz"], [0, -0.45, 0.2 + 0.590])) == pytest.approx(
        0.307, abs=1e-3
    )
    assert plan["environment"].items() >= {"ROS_DOMAIN_ID": "7", "ROS_LOCALHOST_ONLY": "1"}.items()
    assert plan_of(CELL, peers=("gpu-box",))["environment"]["ROS_STATIC_PEERS"] == "gpu-box"


@pytest.mark.parametrize(("key", "value"), [("command", "joint_trajectory"), ("clock", "wall")])
def test_settings_that_the_script_cannot_serve_are_refused_by_name(key, value):
    with pytest.raises(dm.CellError, match=f"ros2.{key}: the Isaac Sim script cannot build"):
        plan_of({"extends": "tower", "ros2": {"command": "joint_state", key: value}})


def test_the_script_stands_alone_and_refuses_unknown_keys_by_name(tmp_path):
    write = [sys.executable, "-m", "duomind_core", "isaac", "tower", "--out", "stage"]
    assert subprocess.run(write, cwd=tmp_path, capture_output=True).returncode == 0

    def refusal():
        done = subprocess.run(
            [sys.executable, "-c", ALONE, tmp_path / "stage/run_cell.py"], capture_output=True, text=True
        )
        assert done.returncode == 2
        return done.stderr

    assert "Isaac Sim's own Python" in refusal()
    plan = json.loads((path := tmp_path / "stage/cell.json").read_text())
    plan["cell"]["conveyors"] = {"belt": {}}
    plan["cell"]["objects"]["B2"]["hinge"] = {}
    plan["cell"]["arms"]["FR3_1"]["tool"] = {"shapes": [{"cone": 0.1}]}
    path.write_text(json.dumps(plan))
    assert "cannot build objects.B2.hinge, arms.FR3_1.tool.shapes.0.cone, conveyors" in refusal()
    path.write_text(json.dumps(plan | {"version": 1}))
    assert "version 2" in refusal()
    assert b"not empty" in subprocess.run(write, cwd=tmp_path, capture_output=True).stderr


def test_targets_go_by_name_reach_a_command_in_one_tick_and_then_rest():
    targets = run_cell.Targets(np.zeros(8), plan_of(CELL)["cell"]["ros2"]["arms"]["左 arm"])
    targets.command("/l/commands", ["grip", "other", "fr3_joint2"], [0.001, 5.0, 0.02])
    targets.command("/r/commands", ["fr3_joint1"], [1.0])
    targets.command("/l/commands", ["fr3_joint1", "fr3_joint3"], [1.0, np.nan])
    targets.command("/l/commands", ["fr3_joint1"], [])
    goal = np.array([0, 0.02, 0, 0, 0, 0, 0, 0.001])
    for step in range(1, 3 * run_cell.SUBSTEPS):
        targets.step()
        np.testing.assert_allclose(targets.position, goal * min(step / run_cell.SUBSTEPS, 1))
        np.testing.assert_allclose(targets.velocity, goal / 0.02 * (step <= run_cell.SUBSTEPS), atol=1e-12)
