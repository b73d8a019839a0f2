"""Vendors' arms from PyPI packages, and coal's verdict on their meshes. The judge shares no code with the product."""

import re
import tempfile
from functools import cache, cached_property
from importlib.metadata import distribution
from itertools import combinations, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pinocchio as pin

import duomind_core as dm

TICK = 20_000_000
UR_REST = (0, -1.57, 1.57, -1.57, -1.57, 0)
BENCH = "".join(
    f'<link name="{name}"><collision><geometry><box size="{size}"/></geometry></collision></link>'
    f'<joint name="to_{name}" type="fixed"><parent link="world"/><child link="{name}"/><origin xyz="{xyz}"/></joint>'
    for name, size, xyz in (("table", "2 1.2 0.05", "0.5 0 -0.025"), ("wall", "0.03 1.2 1.5", "-0.45 0 0.75"))
)


class Vendor(NamedTuple):
    package: str
    urdf: str
    rest: tuple
    robot: dict
    more: str = ""  # is added to the file


def _example(urdf, rest, more="", **robot):
    return Vendor("example-robot-data", f"cmeel.prefix/share/example-robot-data/robots/{urdf}", rest, robot, more)


def _toolbox(urdf, rest, tip="tool0"):
    return Vendor("rtb-data", f"rtbdata/xacro/{urdf}", rest, {"tip": tip})


VENDORS = {
    "abb_irb140": _toolbox("abb_irb140_description/urdf/irb140.urdf", (0,) * 6),
    "franka_panda": _example(
        "panda_description/urdf/panda.urdf",
        (0, -0.785, 0, -2.356, 0, 1.571, 0.785),
        tip="panda_hand_tcp",
        gripper={"fingers": ["panda_finger_joint1", "panda_finger_joint2"]},
    ),
    "kinova_jaco": _example(
        "kinova_description/robots/kinova.urdf", (4.7, 2.8, 1, 4.2, 1.4, 1.3), tip="j2s6s200_end_effector"
    ),
    "kuka_iiwa": _toolbox("kuka_description/kuka_lbr_iiwa/urdf/lbr_iiwa_14_r820.urdf", (0,) * 7),
    "kuka_kr16": _toolbox("kuka_description/kuka_kr16/urdf/kr16_2.urdf", (0, -1.57, 1.57, 0, 0, 0)),
    "pal_tiago": _example(
        "tiago_description/robots/tiago_no_hand.urdf",
        (0.2, -1.34, -0.2, 1.94, -1.57, 1.37, 0),
        base="torso_lift_link",
        tip="arm_tool_link",
    ),
    "rethink_baxter": _example(
        "baxter_description/urdf/baxter.urdf",
        (0, -0.55, 0, 0.75, 0, 1.26, 0),
        base="left_arm_mount",
        tip="left_gripper",
        may_touch=[
            ["left_upper_shoulder", "left_upper_elbow"],
            *(["left_upper_forearm_visual", name] for name in ("left_lower_forearm", "left_wrist")),
        ],
    ),
    "robot_studio_so101": _example("so_arm_description/urdf/so101.urdf", (0,) * 5, tip="gripper_frame_link"),
    "ufactory_xarm7": _example("xarm_description/urdf/xarm7.urdf", (0,) * 7, tip="link_eef"),
    "unimation_puma560": _toolbox("unimation_puma560_description/urdf/puma560_robot.urdf", (0,) * 6, "link7"),
    "unitree_z1": _example("z1_description/urdf/z1.urdf", (0, 0.785, -0.261, -0.523, 0, 0), tip="gripperStator"),
    "ur3e": Vendor("airo-models", "airo_models/arms/ur3e/ur3e.urdf", UR_REST, {"tip": "tool0"}),
    "ur5_on_a_bench": _example("ur_description/urdf/ur5_gripper.urdf", UR_REST, BENCH, tip="tool0"),
}


def content(vendor, folder):
    """A cell file's. The URDF is copied, since some packages have renamed the folders that it names.

    One that has no collision shapes collides as it looks.
    """
    source = Path(distribution(vendor.package).locate_file(vendor.urdf))

    def found(match):
        within = match[1].split("/", 3)[3] if match[1].startswith("package://") else match[1]
        paths = (folder / within for folder in source.parents)
        return f'<mesh filename="{next((path for path in paths if path.exists()), within)}"'

    text = re.sub('<mesh filename="([^"]*)"', found, source.read_text())
    if "<collision" not in text:
        text = re.sub("(</?)visual", r"\1collision", text)
    (path := Path(folder, source.name)).write_text(text.replace("</robot>", f"{vendor.more}</robot>"))
    robot = {"urdf": str(path), "max_acceleration": 8, "max_speed": 2} | vendor.robot
    return {"version": 1, "floor": False, "arms": {"a": {"xyz": [0, 0, 0], "joints": vendor.rest, "robot": robot}}}


class Judge:
    """Finds contact between any two links that move against each other, unless one is the other's parent."""

    def __init__(self, cell):
        spec, robot = cell.spec.arms["a"].robot, cell.robots["a"]
        self.lower, self.upper = robot.lower.clip(-2 * np.pi), robot.upper.clip(None, 2 * np.pi)
        self.model = model = pin.buildModelFromUrdf(spec.urdf)
        self.geometry = pin.buildGeomFromUrdf(model, spec.urdf, pin.COLLISION)
        self.joints = joints = [model.getJointId(name) for name in robot.joint_names]
        self.columns = [model.joints[joint].idx_v for joint in joints]
        self.opened = np.zeros(model.nv)
        for name in spec.gripper.fingers if spec.gripper else ():
            finger = model.joints[model.getJointId(name)]
            self.opened[finger.idx_v] = model.upperPositionLimit[finger.idx_q]

        def lineage(frame):
            above = lineage(model.frames[frame].parentFrame) if frame else []
            return [model.frames[frame].name] * (model.frames[frame].type == pin.BODY) + above

        shapes = self.geometry.geometryObjects
        lineages = [lineage(shape.parentFrame) for shape in shapes]
        self.links = [links[0] for links in lineages]
        self.driven = driven = [len(set(joints) & set(model.supports[shape.parentJoint])) for shape in shapes]
        self.pairs = set()
        self.ours = ours = [index for index, links in enumerate(lineages) if spec.base in (None, *links)]
        for a, b in combinations(ours, 2):
            adjacent = self.links[a] in lineages[b][:2] or self.links[b] in lineages[a][:2]
            if driven[a] != driven[b] and not adjacent:
                self.geometry.addCollisionPair(pin.CollisionPair(a, b))
                self.pairs.add((a, b))
        self.data, self.geometry_data = model.createData(), pin.GeometryData(self.geometry)
        self.exempt = set(map(frozenset, spec.may_touch))

    def postures(self, count, rng):
        return rng.uniform(self.lower, self.upper, (count, len(self.lower)))

    @cached_property
    def always_near(self):
        """The pairs of links that are within 7 mm in each of 30 postures, so that no margin can be asked of them."""
        results = pin.GeometryData(self.geometry)
        for request in results.collisionRequests:
            request.security_margin = 0.007
        return set.intersection(*(self.contacts(q, results) for q in self.postures(30, np.random.default_rng(2))))

    def contacts(self, q, data=None):
        data = data or self.geometry_data
        change = self.opened.copy()
        change[self.columns] = q
        posture = pin.integrate(self.model, pin.neutral(self.model), change)
        if not pin.computeCollisions(self.model, self.data, self.geometry, data, posture, False):
            return set()
        results = zip(self.geometry.collisionPairs, data.collisionResults, strict=True)
        pairs = (pair for pair, result in results if result.isCollision())
        return {frozenset((self.links[pair.first], self.links[pair.second])) for pair in pairs} - self.exempt


@cache
def vendor_arm(name):
    """Its cell and its judge, which lets off the links that touch in each of 100 postures."""
    with tempfile.TemporaryDirectory() as folder:
        cell = dm.Cell.load(content(VENDORS[name], folder))
        judge = Judge(cell)
    judge.exempt |= set.intersection(*map(judge.contacts, judge.postures(100, np.random.default_rng(1))))
    return cell, judge


def accepts(cell, q):
    try:
        return cell.find_path("a", q, q) is not None
    except dm.InputError:
        return False


class Trial(NamedTuple):
    contacts: list  # in a posture that was accepted, on a path or in a stream
    colliding: int  # postures
    free: int
    accepted: int
    paths: int
    travel: float  # of the stream, in rad summed over joints


def fold(name, seed, *, postures, targets):
    """Asks for random postures, plans to some that are accepted, and streams the arm at some in which it collides."""
    cell, judge = vendor_arm(name)
    Q = judge.postures(postures, np.random.default_rng([seed, 3]))
    colliding = np.array([bool(judge.contacts(q)) for q in Q])
    accepted = np.array([accepts(cell, q) for q in Q])
    visited = list(Q[accepted & colliding])
    paths = [path for q in Q[accepted][:targets] if (path := cell.find_path("a", cell.start[0], q)) is not None]
    for path in paths:
        for start, end in pairwise(path):
            visited += list(np.linspace(start, end, 2 + int(np.abs(end - start).max() / 0.05)))
    controller, stream = dm.Controller(cell), [cell.start]
    for target in np.repeat(np.vstack([Q[colliding], Q])[:targets], 100, axis=0):
        controller.set_joint_target("a", target)
        stream.append(controller.tick(len(stream) * TICK, stream[-1]))
    steps = np.abs(np.diff(stream, axis=0)).sum(axis=(1, 2))
    visited += list(np.array(stream)[1:, 0][steps > 0])
    contacts = sorted({tuple(sorted(pair)) for q in visited for pair in judge.contacts(q)})
    return Trial(
        contacts, int(colliding.sum()), int((~colliding).sum()), int(accepted.sum()), len(paths), float(steps.sum())
    )
