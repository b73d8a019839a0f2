"""Arms and meshes as the plain numbers from which the script builds them in USD."""

from collections.abc import Iterable
from math import isfinite
from typing import Any

import numpy as np

from duomind_core.arrays import Array
from duomind_core.backends.mjcf.drives import Drive, drives_of
from duomind_core.backends.mjcf.inertia import combined, principal
from duomind_core.cell.cell import Cell
from duomind_core.cell.convex import hull_mesh
from duomind_core.cell.mesh_files import TriangleMesh
from duomind_core.cell.meshes import Mesh
from duomind_core.cell.robots.description import Description, Inertial
from duomind_core.cell.robots.link_hulls import link_hulls
from duomind_core.cell.robots.link_meshes import coarse
from duomind_core.cell.ros2 import Ros2Arm
from duomind_core.cell.schema import ToolSpec
from duomind_core.poses import pose_keys, relative

_ASSET_HAND = "fr3_hand"
_NO_LIMIT = 1e9
_JOINT_GAINS, _FINGER_GAINS = (1e5, 1e3), (1e4, 1e2)  # stiffness and damping, per rad or per m
_PROBE, _PROBED_OPENING = 0.02, 0.75  # the self-test's move [rad or m], and its share of the stroke


def mesh_keys(mesh: Mesh) -> dict[str, Any]:
    """Its convex pieces collide, and its surface is drawn."""
    return {"hulls": _hulls(mesh.hulls), "surface": _triangles(coarse(mesh.surface))}


def mass_keys(inertial: Inertial) -> dict[str, Any]:
    moments, X_body_axes = principal(inertial)
    return {"mass": inertial.mass, "moments": moments.tolist(), **pose_keys(X_body_axes)}


def arm_keys(cell: Cell, arm: str, names: Ros2Arm) -> tuple[dict[str, Any], Array]:
    """Also the pose of the arm's tip in its last body. `start` and `probe` go by the joints and fingers in `names`."""
    spec, model, q = cell.spec.arms[arm], cell.builds[arm], cell.row(arm, cell.start)
    description, drives = drives_of(model, spec.tool or ToolSpec())
    named = [*model.robot.joint_names, *(model.gripper.joints[: len(names.fingers or ())] if model.gripper else ())]

    def positions(joints: Array, opening: float) -> dict[str, float]:
        return {
            name: float(
                drive.offset + drive.multiplier * (opening if drive.coordinate is None else joints[drive.coordinate])
            )
            for name, drive in drives.items()
        }

    start = positions(q, 1.0)
    probe = positions(q + np.where(q + _PROBE < model.robot.upper, _PROBE, -_PROBE), _PROBED_OPENING)
    poses = description.poses(start)
    # NVIDIA has a model of an FR3 that stands still. Any other arm is built from its description.
    from_asset = spec.robot == "fr3" and not spec.rail
    moving = [name for name, link in description.links.items() if link.joint and link.joint.name in drives]
    roots = [description.base, *moving]
    hand = _ASSET_HAND if from_asset else description.chain_links[-1].name
    prims = {name: name if from_asset else f"joint_{roots.index(description.child(name).name)}" for name in drives}
    keys = {
        "start": [start[name] for name in named],
        "probe": [probe[name] for name in named],
        "dofs": [_dof(prims[name], drive, drives, named) for name, drive in drives.items()],
        "reported": [list(drives).index(name) for name in named],
        "hand": hand if from_asset else f"body_{roots.index(hand)}",
        "hand_xyz": (spec.pose @ poses[hand])[:3, 3].tolist(),
    }
    if not from_asset:
        keys["bodies"] = bodies = [_body(description, drives, poses, roots, root) for root in roots]
        if model.mount not in (None, arm):  # The first arm on the torso has its shapes.
            bodies[0]["mesh"]["hulls"] = []
            for body in bodies[1:]:
                body["ignores"] = [f"/World/arm_{cell.index(str(model.mount))}/body_0"]
        if spec.rail:  # The carriage slides on its table with no gap.
            fixtures = (f"/World/fixture_{index}" for index in range(len(cell.spec.fixtures)))
            bodies[1]["ignores"] = ["/World/floor", *fixtures]
    return keys, relative(poses[hand], poses[description.tip])


def _dof(prim: str, drive: Drive, drives: dict[str, Drive], named: list[str]) -> dict[str, Any]:
    """Each has its own drive, whose target follows that of a joint with a name on ROS 2."""
    own = drive.joint.name
    source = own if own in named else next(name for name in named if drives[name].coordinate == drive.coordinate)
    multiplier = drive.multiplier / drives[source].multiplier
    is_finger = drive.coordinate is None
    return {
        "name": prim,
        "source": named.index(source),
        "multiplier": multiplier,
        "offset": drive.offset - multiplier * drives[source].offset,
        # A finger's limit is twice its grip, for MuJoCo's servo. Here it is what the finger presses with.
        "max_effort": min(drive.joint.max_torque / (2 if is_finger else 1), _NO_LIMIT),
        "gains": _FINGER_GAINS if is_finger else _JOINT_GAINS,
    }


def _body(
    description: Description, drives: dict[str, Drive], poses: dict[str, Array], roots: list[str], root: str
) -> dict[str, Any]:
    """The link `root`, with all that is fixed to it."""

    def root_of(name: str) -> str:
        return next(link.name for link in description.lineage(name)[::-1] if link.name in roots)

    links = [
        (relative(poses[root], poses[name]), link) for name, link in description.links.items() if root_of(name) == root
    ]
    keys: dict[str, Any] = {
        **pose_keys(poses[root]),
        "mesh": {"hulls": _hulls(hull for X_body_link, link in links for hull in link_hulls(link, X_body_link))},
    }
    link = description.links[root]
    if link.joint and link.parent:
        joint, parent = drives[link.joint.name].joint, root_of(link.parent)
        X_parent_zero = relative(poses[parent], poses[link.parent]) @ link.X_parent_link
        is_limited = not joint.mimic and isfinite(joint.upper - joint.lower)
        keys["inertial"] = mass_keys(combined([(X, part.inertial) for X, part in links if part.inertial]))
        keys["joint"] = {
            "parent": roots.index(parent),
            "in_parent": pose_keys(X_parent_zero @ joint.X_link_joint),
            "in_child": pose_keys(joint.X_link_joint),
            "prismatic": joint.prismatic,
            "range": [joint.lower, joint.upper] if is_limited else None,
            "rotor": joint.rotor,
        }
    return keys


def _hulls(pieces: Iterable[Array]) -> list[dict[str, Any]]:
    return [_triangles(hull_mesh(corners)) for corners in pieces]


def _triangles(mesh: TriangleMesh) -> dict[str, Any]:
    return {"vertices": np.round(mesh.vertices, 6).tolist(), "faces": mesh.faces.ravel().tolist()}
