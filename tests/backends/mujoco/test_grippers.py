"""Vendors' fingers, and suction cups, in physics. The trajectories are scripted, so no planner is involved."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import duomind_core as dm
from duomind_core.backends.mujoco import MujocoBackend
from support.mesh_shapes import blocks, bushing, saved
from support.scripted import DOWN, Script, swing
from support.urdf_writer import box_xml, joint_xml, write_urdf
from support.vendor_arms import PANDA, UR5, ur5e_with

SPOT = np.array([0.45, 0.1, 0.0])
TABLE = {"table": {"box": [2, 2, 0.1], "xyz": [0, 0, -0.05]}}
CUP = {"xyz": [0, 0, 0.1], "suction": {"radius": 0.012}}
CUP_FORCE = 60_000 * np.pi * 0.012**2


class Rig:
    """One arm that starts with its gripper pointing down at `xyz`, and an object `load` on the table."""

    def __init__(self, arm, load, xyz, *, tilt=0.0):
        content = {"version": 1, "arms": {"a": {"xyz": [0, 0, 0], **arm}}, "fixtures": TABLE, "objects": {"load": load}}
        self.cell = dm.Cell.load(content)
        self.backend, self.fingers = MujocoBackend(self.cell.spec), self.cell.builds["a"].gripper
        self._X_tool_grasp = np.eye(4) if "tool" in arm else self.fingers.X_tip_tcp
        self._rotation = Rotation.from_rotvec([tilt, 0, 0]).as_matrix() @ DOWN
        self.script = Script(self.cell.start[0])
        self.script = Script(self._solve(xyz))
        self.script.width = self.fingers.stroke if self.fingers else 0.0
        self.backend.set_joints([self.script.q], [self.script.width])

    def _solve(self, xyz):
        X_world = np.eye(4)
        X_world[:3, :3], X_world[:3, 3] = self._rotation, xyz
        solution = self.cell.robots["a"].ik(X_world @ np.linalg.inv(self._X_tool_grasp), self.script.q)
        assert solution.solved
        return solution.q

    def wait(self, ticks):
        for _ in range(ticks):
            self.backend.advance([self.script])
        return self.backend.measure()

    def grip(self, ticks=2):
        self.script.squeezing = True
        return self.wait(ticks)

    def move_joints(self, q, share=0.5):
        self.script.follow(self.backend.measure().stamp, swing(self.script.q, q, share))
        return self.wait(self.script.ticks + 3)

    def move_to(self, xyz, share=0.2):
        return self.move_joints(self._solve(xyz), share)

    def swing(self):
        """At 2 rad/s and 8 rad/s², out and back, turning the hand over."""
        q = self.script.q
        self.move_joints(q + np.array([2.0, -0.3, 0, 0, 1.5, 1, 0])[: len(q)], 0.8)
        return self.move_joints(q, 0.8)

    def load_pose(self, *, in_hand=False):
        poses = []
        for body in map(self.backend.data.body, ("arm0/tool", "object0")):
            poses.append(np.eye(4))
            poses[-1][:3] = np.column_stack((body.xmat.reshape(3, 3), body.xpos))
        return np.linalg.solve(*poses) if in_hand else poses[1]


def box(sides, mass, **more):
    return {"box": sides, "xyz": [*SPOT[:2].tolist(), sides[2] / 2], "mass": mass, **more}


def cup_on(load, *, shift=0.0, gap=0.0005, tilt=0.0, arm=None):
    arm = {"robot": UR5, "tool": CUP} if arm is None else arm
    return Rig(arm, load, np.add(SPOT, [shift, 0, load["box"][2] + gap]), tilt=tilt)


@pytest.mark.parametrize("kind", ["panda", "linkage"])
def test_fingers_hold_a_box_through_a_fast_swing(kind, tmp_path):
    robot = PANDA if kind == "panda" else ur5e_with(tmp_path)
    rig = Rig({"robot": robot}, box([0.04, 0.04, 0.06], 0.3), np.add(SPOT, [0, 0, 0.04]))
    assert rig.grip(50).widths[0] + rig.fingers.gap == pytest.approx(0.04, abs=5e-4)
    grasp = rig.load_pose(in_hand=True)
    rig.move_to(np.add(SPOT, [0, 0, 0.35]))
    rig.swing()
    drift = np.linalg.solve(grasp, rig.load_pose(in_hand=True))
    assert np.linalg.norm(drift[:3, 3]) < 5e-4
    assert Rotation.from_matrix(drift[:3, :3]).magnitude() < 0.01
    assert rig.backend.contacts == {}
    rig.script.squeezing = False
    assert rig.wait(40).widths[0] == pytest.approx(rig.fingers.stroke, abs=1e-4)
    assert rig.load_pose()[2, 3] < 0.04


def test_fingers_of_concave_meshes_close_on_a_box_with_their_true_faces(tmp_path):
    # Each is an L, whose foot reaches 15 mm further in than its pad. The hull would fill the corner between them.
    finger = blocks([-0.01, 0.01], [-0.015, 0, 0.01], [0, 0.01, 0.07], lambda _, j, k: j or not k)
    shape = (
        f'<collision><geometry><mesh filename="{saved(finger, tmp_path / "l.stl")["mesh"]}"/></geometry></collision>'
    )
    slide = {"axis": (0, 1, 0), "xyz": (0, 0, 0.02), "limits": (0.015, 0.04), "shapes": shape}
    path = write_urdf(
        tmp_path / "hand.urdf",
        joint_xml(
            "lift", "prismatic", "link0", "palm", xyz=(0.45, 0.1, 0.1), rpy=(np.pi, 0, 0), shapes=box_xml([0.02] * 3)
        ),
        joint_xml("left", "prismatic", "palm", "left_pad", **slide),
        joint_xml("right", "prismatic", "palm", "right_pad", rpy=(0, 0, np.pi), **slide),
    )
    gripper = {"fingers": ["left", "right"], "speed": 0.05}
    robot = {"urdf": str(path), "tip": "palm", "gripper": gripper, "max_acceleration": 1, "max_speed": 1}
    arms, objects = {"a": {"xyz": [0, 0, 0], "joints": [0], "robot": robot}}, {"load": box([0.04, 0.04, 0.06], 0.1)}
    backend = MujocoBackend(dm.Cell.load({"version": 1, "arms": arms, "objects": objects}).spec)
    script = Script([0.0])
    script.squeezing = True
    for _ in range(30):
        backend.advance([script])
    assert backend.data.joint("arm0/left").qpos[0] == pytest.approx(0.02, abs=1e-3)


@pytest.mark.parametrize("width", [0.015, 0.075])
def test_a_linkage_presses_with_its_stated_force_at_any_opening(width, tmp_path):
    robot = ur5e_with(tmp_path, joint="finger_joint", force=60)
    rig = Rig({"robot": robot}, box([width, width, 0.06], 0.1), np.add(SPOT, [0, 0, 0.045]))
    rig.grip(50)
    for pad in rig.fingers.links:
        assert np.linalg.norm(rig.backend.data.body(f"arm0/{pad}").cfrc_ext[3:5]) == pytest.approx(60, rel=0.1)


@pytest.mark.parametrize(
    ("load", "arm"),
    [
        (box([0.15, 0.1, 0.004], 0.05), None),
        (box([0.1, 0.1, 0.1], 0.2), None),
        (box([0.1, 0.1, 0.1], 0.2), {"tool": {"xyz": [0, 0, 0.04], "suction": {"radius": 0.015}}}),
    ],
    ids=["sheet", "carton", "carton on an FR3"],
)
def test_suction_carries_a_load_and_lets_it_go(load, arm):
    rig = cup_on(load, arm=arm)
    assert rig.wait(1).gripping == {"a": False}
    assert rig.grip().gripping == {"a": True}
    grasp = rig.load_pose(in_hand=True)
    lifted = rig.move_to(np.add(SPOT, [0, 0.1, 0.35]))
    assert lifted.forces[0] == pytest.approx([0, 0, -9.81 * load["mass"]], abs=0.05)
    rig.move_joints(rig.script.q + np.eye(len(rig.script.q))[0], 0.5)
    assert rig.load_pose(in_hand=True) == pytest.approx(grasp, abs=5e-4)
    rig.move_to(np.add(SPOT, [0, -0.1, load["box"][2] + 0.01]))
    set_down = rig.move_to(np.add(SPOT, [0, -0.1, load["box"][2] + 0.0004]))  # a little too far
    assert (set_down.gripping, set_down.widths[0]) == ({"a": True}, pytest.approx(rig.script.width, abs=1e-4))
    rig.script.squeezing = False
    assert rig.move_to(np.add(SPOT, [0, -0.1, 0.2])).gripping == {"a": False}
    assert rig.load_pose()[:3, 3] == pytest.approx(np.add(SPOT, [0, -0.1, load["box"][2] / 2]), abs=1e-3)
    assert rig.backend.contacts == {}


@pytest.mark.parametrize(
    ("load", "where", "seals"),
    [
        (box([0.1] * 3, 0.1), {"shift": 0.037}, True),
        (box([0.1] * 3, 0.1), {"shift": 0.039}, False),
        (box([0.1] * 3, 0.1), {"gap": 0.003}, False),
        (box([0.1] * 3, 0.1), {"gap": 0.001, "tilt": 0.07}, True),
        (box([0.1] * 3, 0.1), {"gap": 0.0018, "tilt": 0.15}, False),
        (box([0.03, 0.03, 0.02], 0.1, wall=0.005), {}, False),
    ],
    ids=["near an edge", "over it", "too high", "slight tilt", "tilt", "over a hole"],
)
def test_a_seal_needs_the_whole_lip_on_the_surface(load, where, seals):
    assert cup_on(load, **where).grip().gripping == {"a": seals}


@pytest.mark.parametrize(("shift", "seals"), [(0.0, False), (0.016, True)])
def test_a_narrow_bore_in_a_mesh_leaks_though_the_lip_lies_round_it(shift, seals, tmp_path):
    load = {**saved(bushing(bore=0.002), tmp_path / "bushing.stl"), "xyz": SPOT.tolist()}
    rig = Rig({"robot": UR5, "tool": CUP}, load, np.add(SPOT, [shift, 0, 0.0405]))
    assert rig.grip().gripping == {"a": seals}


@pytest.mark.parametrize("lever", [0.0, 0.036])
@pytest.mark.parametrize("share", [0.7, 1.1])
def test_a_seal_breaks_under_more_weight_or_moment_than_it_bears(lever, share):
    mass = share * CUP_FORCE / 9.81 / (1 + lever / 0.012)  # The load tips about the lip's edge.
    rig = cup_on(box([0.1, 0.1, 0.02], mass), shift=lever)
    assert rig.grip().gripping == {"a": True}
    assert rig.move_to(np.add(SPOT, [lever, 0, 0.04]), share=0.02).gripping == {"a": share < 1}
    assert rig.load_pose()[2, 3] == pytest.approx(0.0295 if share < 1 else 0.01, abs=1e-3)


def test_a_fast_swing_tears_off_what_a_slow_one_carries():
    for share, sealed in ((0.1, True), (1.0, False)):
        rig = cup_on(box([0.1] * 3, 1.2))
        rig.grip()
        rig.move_to(np.add(SPOT, [0, 0, 0.15]), share=0.05)
        assert rig.move_joints(rig.script.q + np.eye(6)[0] / 2, share).gripping == {"a": sealed}
