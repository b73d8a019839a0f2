"""The FR3's bodies: the convex hulls of the vendor's collision meshes."""

from functools import cache
from itertools import product
from xml.etree.ElementTree import parse

import numpy as np

from duomind_core import _core
from duomind_core.arrays import Array
from duomind_core.cell import fr3
from duomind_core.cell.robots.fr3_description import fr3_description
from duomind_core.cell.robots.robot import Robot
from duomind_core.cell.robots.robot_model import USABLE_TORQUE, ArmBodies, RobotModel, placed
from duomind_core.poses import about_axis

_HALF_TURN = np.diag([-1.0, -1.0, 1.0, 1.0])
_CUBE_CORNERS = np.array(list(product((-1.0, 1.0), repeat=3)))
_STL_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attributes", "<u2")])
_STL_HEADER = 84  # bytes
_HAND = _core.GRIPPER_BODIES["hand"]
# All others are neighbours, or stay apart within the joints' limits.
_SELF_PAIRS = (*product((0, 1, 2), (5, 6, 7, *_core.GRIPPER_BODIES.values())), (5, 7), (5, _HAND))


@cache
def mesh_vertices(body: str) -> Array:
    """Read here, as the general reader takes longer to import than a cell takes to load."""
    triangles = np.fromfile(fr3.vendor_assets() / f"meshes/{body}_coll.stl", _STL_TRIANGLE, offset=_STL_HEADER)
    return np.array(list(dict.fromkeys(map(tuple, triangles["corners"].reshape(-1, 3).tolist()))))


def _finger_vertices() -> Array:
    """Of all that collides for the left finger in either of the vendor's models: a mesh with pads, and four boxes."""
    lines = (fr3.vendor_assets() / "meshes/finger_0_vis.obj").read_text().splitlines()
    parts = [np.array([line.split()[1:4] for line in dict.fromkeys(lines) if line.startswith("v ")], float)]
    for pad in fr3_description().links["fr3_leftfinger"].collisions:
        if pad.kind == "box":
            parts.append(placed(_CUBE_CORNERS * pad.half_extents, pad.X_link_shape))
    for box in parse(fr3.vendor_assets() / "fr3.urdf").iterfind("link[@name='fr3_leftfinger']/collision"):
        stated = {key: np.array(value.split(), float) for part in box.iter() for key, value in part.attrib.items()}
        x, y, z = map(about_axis, np.eye(3), stated["rpy"])
        parts.append(stated["xyz"] + _CUBE_CORNERS * stated["size"] / 2 @ (z @ y @ x).T)
    return np.vstack(parts)


def _body(vertices: Array) -> _core.Body:
    return _core.Body([_core.Solid.hull(vertices, np.eye(4))])


@cache
def fr3_robot_model() -> RobotModel:
    X_link7_fingers = fr3.X_LINK7_HAND @ fr3.X_HAND_FINGERS
    finger = _body(_finger_vertices())
    return RobotModel(
        description=fr3_description(),
        robot=Robot.fr3(),
        gripper=fr3.HAND,
        payload=fr3.PAYLOAD,
        bodies=ArmBodies(
            links=[_body(mesh_vertices(f"link{link}")) for link in range(len(fr3.JOINTS) + 1)],
            hand=_body(mesh_vertices("hand")).moved(fr3.X_LINK7_HAND),
            fingers=(finger.moved(X_link7_fingers), finger.moved(X_link7_fingers @ _HALF_TURN)),
            self_pairs=_SELF_PAIRS,
        ),
        X_last_fingers=X_link7_fingers,
        finger_names=fr3.FINGER_NAMES,
        max_width=fr3.MAX_WIDTH,
        finger_speed=fr3.FINGER_SPEED,
        inertias=fr3.INERTIAS,
        rotors=fr3.ROTOR_INERTIA,
        torques=[USABLE_TORQUE * most - friction for most, friction in zip(fr3.MAX_TORQUE, fr3.FRICTION, strict=True)],
    )
