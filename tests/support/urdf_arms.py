"""URDF arms with collision shapes, and coal's view of those shapes."""

from itertools import product
from pathlib import Path
from xml.etree import ElementTree

import coal
import numpy as np
import pinocchio as pin

from duomind_core.backends.protocol import Measurement, Traits

BENT = [0, 0.3, 1.3, 0, 0, 0]
SHAPES = {
    "base_link": ('<cylinder radius="0.05" length="0.08"/>', "0 0 0.04"),
    "shoulder": ('<sphere radius="0.05"/>', "0 0.03 0"),
    "upper_arm": ('<cylinder radius="0.035" length="0.4"/>', "0 0 0.21"),
    "forearm": ('<mesh filename="package://six/meshes/wedge.obj" scale="0.001 0.001 0.001"/>', "0 0 0"),
    "wrist_3": ('<box size="0.08 0.04 0.04"/>', "0 0.03 0"),
    "left": ('<box size="0.01 0.05 0.012"/>', "0.005 0.03 0"),
    "right": ('<box size="0.01 0.05 0.012"/>', "-0.005 0.03 0"),
}
FINGER = """<joint name="{0}_slide" type="prismatic"><parent link="wrist_3"/><child link="{0}"/>
<origin xyz="0 0.05 0"/><axis xyz="1 0 0"/><limit lower="{1}" upper="{2}" velocity="0.1" effort="20"/></joint>"""
WEDGE = (
    "v -30 -30 0\nv 30 -30 0\nv 30 30 0\nv -30 30 0\nv 0 0 390\nf 1 2 5\nf 2 3 5\nf 3 4 5\nf 4 1 5\nf 1 3 2\nf 1 4 3\n"
)


def write_six(folder, edit=lambda text: text):
    """The six-joint arm as a ROS package, with shapes and two fingers. Returns a cell file's `robot`."""
    robot = ElementTree.parse(Path(__file__).with_name("six_joint_arm.urdf")).getroot()
    for name, limits in (("left", (0, 0.03)), ("right", (-0.03, 0))):
        robot.extend([ElementTree.Element("link", name=name), ElementTree.fromstring(FINGER.format(name, *limits))])
    for name, (shape, xyz) in SHAPES.items():
        collision = f'<collision><origin xyz="{xyz}"/><geometry>{shape}</geometry></collision>'
        robot.find(f"link[@name='{name}']").append(ElementTree.fromstring(collision))
    for name, text in (("urdf/six.urdf", edit(ElementTree.tostring(robot, "unicode"))), ("meshes/wedge.obj", WEDGE)):
        (path := folder / "six" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    gripper = {"fingers": ["left_slide", "right_slide"]}
    return {"urdf": str(folder / "six/urdf/six.urdf"), "tip": "tool0", "gripper": gripper, "max_acceleration": 8}


def facing(first, second, distance=1.2, names=("a", "b")):
    """A cell file's content. Each arm is a `robot`, or None for an FR3."""
    poses = {"xyz": [0, 0, 0]}, {"xyz": [distance, 0, 0], "yaw_deg": 180}
    arms = zip(names, poses, (first, second), strict=True)
    return {"version": 1, "arms": {n: pose | ({"robot": r, "joints": BENT} if r else {}) for n, pose, r in arms}}


class Shapes:
    """A URDF's own collision shapes, where Pinocchio puts them."""

    def __init__(self, path, X_world_base=None):
        self.model = pin.buildModelFromUrdf(str(path))
        folders = [str(folder) for folder in Path(path).parents]
        self.geometry = pin.buildGeomFromUrdf(self.model, str(path), pin.COLLISION, package_dirs=folders)
        self.base = pin.SE3(np.eye(4) if X_world_base is None else X_world_base)

    def at(self, positions):
        """`positions` maps joints' names to theirs."""
        q, data = np.array([positions.get(name, 0.0) for name in self.model.names[1:]]), self.model.createData()
        pin.forwardKinematics(self.model, data, pin.integrate(self.model, pin.neutral(self.model), q))
        shapes = self.geometry.geometryObjects
        return [(shape.geometry, self.base * data.oMi[shape.parentJoint] * shape.placement) for shape in shapes]


def distance(ours, theirs):
    def between(first, second):
        placed = [part for shape, X in (first, second) for part in (shape, coal.Transform3s(X.rotation, X.translation))]
        return coal.distance(*placed, coal.DistanceRequest(), coal.DistanceResult())

    return min(between(*pair) for pair in product(ours, theirs))


def surface_points(shape, X, rng, count=300):
    """Corners and rims among them, where spheres fall short first."""
    directions = rng.normal(size=(count, 3))
    if isinstance(shape, coal.Sphere):
        points = shape.radius * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    elif isinstance(shape, coal.Box):
        points = np.clip(
            directions * 9 / np.abs(directions).max(1, keepdims=True) / rng.uniform(1, 9, (count, 1)), -1, 1
        )
        points = points * shape.halfSide
    elif isinstance(shape, coal.Cylinder):
        rim = shape.radius * directions[:, :2] / np.linalg.norm(directions[:, :2], axis=1, keepdims=True)
        points = np.column_stack([rim, shape.halfLength * directions[:, 2].clip(-1, 1)])
    else:
        vertices = np.array(shape.vertices())
        faces = np.array([[shape.tri_indices(face)[k] for k in range(3)] for face in range(shape.num_tris)])
        weights = rng.dirichlet([0.3] * 3, max(count // len(faces), 3))
        points = np.vstack([vertices, *(weight @ vertices[faces] for weight in weights)])
    return points @ X.rotation.T + X.translation


class JointBackend:
    """As a user would write one: joints in, joints out."""

    traits = Traits(simulated=True)

    def __init__(self, cell):
        self.cell, self.stamp, self.history = cell, 0, [np.array(cell.start)]
        self.widths = np.array([build.max_width for build in cell.builds.values()])

    def measure(self):
        return Measurement(self.stamp, self.history[-1], np.zeros_like(self.history[-1]), self.widths)

    def advance(self, trajectories):
        self.stamp += 20_000_000
        self.history.append(self.cell.padded(trajectory.sample(self.stamp)[0] for trajectory in trajectories))
        self.widths = np.concatenate([trajectory.widths(self.stamp) for trajectory in trajectories])

    def close(self):
        pass
