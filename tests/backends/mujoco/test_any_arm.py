"""Arms from URDFs, meshes and depth images in the simulator."""

from ctypes.util import find_library

import numpy as np
import pinocchio as pin
import pytest

import duomind_core as dm
from duomind_core.backends.mujoco import MujocoBackend
from duomind_core.backends.mujoco.franka import MujocoFrankaBackend
from duomind_core.cameras.frames import Intrinsics
from duomind_core.cameras.projection import unproject
from support.mesh_shapes import angle, blocks, bowl, bushing, saved, tray
from support.scripted import Script, swing
from support.urdf_writer import box_xml, joint_xml, write_urdf
from support.vendor_arms import UR5
from validation.sim_tracking import pressing_forces, tracking_share, vendor_cell
from validation.urdf_vendors import VENDORS

TABLE = {"table": {"box": [3, 3, 0.1], "xyz": [0, 0, -0.05]}}
needs_gl = pytest.mark.skipif(not (find_library("EGL") or find_library("OSMesa")), reason="needs EGL or OSMesa")


def load(arms, **sections):
    return dm.Cell.load({"version": 1, "arms": arms, **sections})


def robot(path, tip, **more):
    return {"urdf": str(path), "tip": tip, "max_acceleration": 8, "max_speed": 2, **more}


def hold_still(backend, cell, ticks):
    scripts = [Script(cell.row(arm, cell.start)) for arm in cell.arms]
    for _ in range(ticks):
        backend.advance(scripts)


@pytest.mark.parametrize(
    "name", [name if name == "ur3e" else pytest.param(name, marks=pytest.mark.slow) for name in VENDORS]
)
def test_a_vendors_arm_tracks_at_full_speed(name, tmp_path):
    share, contacts = tracking_share(vendor_cell(name, tmp_path), moves=2)
    assert (0 < share < 0.5, contacts) == (True, {})


def test_arms_of_six_and_eight_joints_run_together_and_agree_with_pinocchio():
    arms = {
        "ur": {"xyz": [0, -1, 0], "robot": UR5},
        "fr3": {"xyz": [0, 0.3, 0], "rail": {"axis": [0, 1, 0], "travel": 1}},
    }
    cell = load(arms, fixtures=TABLE)
    goal = cell.padded([cell.row(arm, cell.start) + 0.25 for arm in cell.arms])
    with dm.Workcell(cell, backend=(backend := MujocoBackend(cell.spec))) as team:
        team.wait(*(team[arm].move_joints(cell.row(arm, goal)) for arm in cell.arms))
    measured = backend.measure().positions
    assert measured == pytest.approx(goal, abs=2e-4)
    assert backend.contacts == {}
    model = pin.buildModelFromUrdf(UR5["urdf"])
    pin.framesForwardKinematics(model, data := model.createData(), measured[0, :6])
    assert backend.data.body("arm0/tool").xpos == pytest.approx(
        data.oMf[model.getFrameId("tool0")].translation - [0, 1, 0]
    )
    gravity = pin.computeGeneralizedGravity(model, data, measured[0, :6])
    hold = [Script(cell.row(arm, goal)) for arm in cell.arms]
    for _ in range(5):
        backend.advance(hold)
    assert backend.data.qfrc_actuator[:6] == pytest.approx(gravity, abs=0.05)
    with pytest.raises(dm.CellError, match=r"arms\.ur\.robot: `mujoco-franka`"):
        MujocoFrankaBackend(cell.spec)


def test_two_arms_share_a_torso_with_mimic_joints_and_no_inertias(tmp_path):
    joints = [joint_xml("to_torso", "fixed", "link0", "torso", shapes=box_xml([0.2, 0.2, 0.4]))]
    for side, y in (("left", 0.13), ("right", -0.13)):
        bar, options = box_xml([0.3, 0.06, 0.04], [0.15, 0, 0]), {"axis": (0, 1, 0), "limits": (-0.6, 0.6)}
        mimic = f'<mimic joint="{side}1" multiplier="-1"/>'
        joints.append(joint_xml(f"{side}1", "revolute", "torso", f"{side}_a", xyz=(0, y, 0.1), shapes=bar, **options))
        joints.append(
            joint_xml(
                f"{side}2", "revolute", f"{side}_a", f"{side}_b", xyz=(0.3, 0, 0), shapes=bar, extra=mimic, **options
            )
        )
    path = write_urdf(tmp_path / "torso.urdf", *joints)
    cell = load(
        {side: {"xyz": [0, 0, 0], "robot": robot(path, f"{side}_b")} for side in ("left", "right")}, floor=False
    )
    with dm.Workcell(cell, backend=(backend := MujocoBackend(cell.spec))) as team:
        team.wait(team["left"].move_joints([0.4]), team["right"].move_joints([-0.5]))
    for index, angle_ in enumerate((0.4, -0.5)):
        tool = backend.data.body(f"arm{index}/tool")
        assert (*tool.xquat, tool.xpos[2]) == pytest.approx((1, 0, 0, 0, 0.3 - 0.3 * np.sin(angle_)), abs=3e-4)
    assert backend.contacts == {}


def test_a_concave_link_passes_round_a_post_until_its_own_surface_meets_it(tmp_path):
    fork = blocks([0, 0.05, 0.3], [-0.1, -0.08, 0.08, 0.1], [0, 0.02], lambda i, j, _: not (i and j == 1))
    shape = (
        f'<collision><geometry><mesh filename="{saved(fork, tmp_path / "fork.dae")["mesh"]}"/></geometry></collision>'
    )
    path = write_urdf(
        tmp_path / "arm.urdf", joint_xml("slide", "prismatic", "link0", "fork", axis=(0, 1, 0), shapes=shape)
    )
    post = {"cylinder": {"radius": 0.01, "height": 1}, "xyz": [0.2, 0, 0]}
    cell = load({"a": {"xyz": [0, 0, 0], "joints": [0], "robot": robot(path, "fork")}}, fixtures={"post": post})
    backend, script = MujocoBackend(cell.spec), Script([0.0])
    for goal in (0.069, 0.08):
        assert backend.contacts == {}
        script.follow(backend.measure().stamp, swing(script.q, np.array([goal]), 0.02))
        for _ in range(script.ticks + 2):
            backend.advance([script])
        if goal < 0.07:
            assert (backend.measure().positions[0, 0], *backend.measure().forces[0]) == pytest.approx(
                (goal, 0, 0, 0), abs=2e-5
            )
    assert backend.contact_links == {("a", "post"): ("a/fork", "post")}


def test_a_vendors_arm_yields_at_its_force_bound_like_an_fr3():
    forces = pressing_forces(load({"a": {"xyz": [0, 0, 0], "robot": UR5}}), bound=15)
    assert forces[-20:] == pytest.approx(15, abs=1.5)


def test_mesh_objects_stay_at_rest_in_a_mesh_fixture_and_on_the_table(tmp_path):
    objects = {
        "bushing": {**saved(bushing(), tmp_path / "bushing.stl"), "xyz": [0.5, 0.1, 0.02]},
        "angle": {**saved(angle(), tmp_path / "angle.obj"), "xyz": [0.4, -0.3, 0], "yaw_deg": 20},
        "bowl": {**saved(bowl(), tmp_path / "bowl.stl"), "xyz": [0.7, -0.3, 0]},
    }
    fixtures = TABLE | {"tray": {**saved(tray(), tmp_path / "tray.stl"), "xyz": [0.4, 0, 0]}}
    cell = load({"a": {"xyz": [0, 0, 0]}}, fixtures=fixtures, objects=objects)
    hold_still(backend := MujocoBackend(cell.spec), cell, 75)
    for index, item in enumerate(cell.spec.objects.values()):
        body = backend.data.body(f"object{index}")
        assert (*body.xpos, *body.xmat) == pytest.approx((*item.xyz, *item.pose[:3, :3].ravel()), abs=3e-4)
    assert backend.model.body("object1").ipos == pytest.approx(angle().center_mass, abs=1e-6)


@needs_gl
@pytest.mark.parametrize(
    "lens", [{}, {"distortion": [-0.2, 0.05, 0, 0]}, {"distortion": [0.02, 0, 0, 0], "fisheye": True}]
)
def test_depth_shows_an_unlisted_box_that_an_arm_can_then_hit(lens):
    intrinsics = {"fx": 150, "fy": 140, "cx": 70, "cy": 62, **lens}
    camera = {"xyz": [1, 0, 1], "xyzw": [1, 0, 0, 0], "size": [160, 120], "intrinsics": intrinsics}
    desk = {"desk": {"box": [0.5, 0.5, 0.1], "xyz": [1, 0, 0.05]}}
    cell = load({"a": {"xyz": [0, 0, 0]}}, fixtures=desk, cameras={"top": camera}, floor=False)
    backend = MujocoBackend(cell.spec, unlisted={"crate": {"box": [0.2, 0.1, 0.3], "xyz": [1.1, 0.1, 0.25]}})
    depth = backend.render_depth("top")
    backend.close()
    assert (depth.dtype, depth.shape, depth[0, -1]) == (np.float32, (120, 160), np.inf)
    rows, columns = np.nonzero(np.abs(depth - 0.6) < 1e-4)
    rays = unproject(np.column_stack((columns, rows)).astype(float), Intrinsics.declared(cell.spec.cameras["top"]))
    lid = rays[:, :2] / rays[:, 2:] * 0.6
    assert (*lid.min(0), *lid.max(0)) == pytest.approx((0, -0.15, 0.2, -0.05), abs=0.005)
    assert depth[80, 50] == pytest.approx(0.9, abs=1e-4)

    backend.move_object("crate", cell.tool_pose("a", cell.start[0]))
    hold_still(backend, cell, 1)
    assert backend.contacts == {("a", "crate"): 0}
    with pytest.raises(dm.CellError, match=r"unlisted\.crate"):
        MujocoBackend(cell.spec, unlisted={"crate": {"xyz": [0, 0, 0]}})
