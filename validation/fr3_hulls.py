"""The vendor's FR3 collision geometry as convex hulls, read by Pinocchio, coal and MuJoCo."""

import importlib.util
from functools import cache
from itertools import product
from pathlib import Path

import coal
import mujoco
import numpy as np
import pinocchio
from scipy.spatial import ConvexHull

ASSETS = Path(importlib.util.find_spec("franky_sim").origin).parent / "assets"
LINKS = [f"link{index}" for index in range(8)]


@cache
def model():
    return pinocchio.buildModelFromUrdf(str(ASSETS / "fr3.urdf"))


def box_corners(size):
    return np.array(list(product((-0.5, 0.5), repeat=3))) * size


def transformed(X, points):
    return points @ X[:3, :3].T + X[:3, 3]


@cache
def hull_vertices():
    """By body, in its URDF frame. "finger" is the left one: all that collides for it in the URDF or the MJCF model."""
    points = {body: [] for body in [*LINKS, "hand", "leftfinger", "rightfinger"]}
    urdf = pinocchio.buildGeomFromUrdf(
        model(), str(ASSETS / "fr3.urdf"), pinocchio.COLLISION, package_dirs=[str(ASSETS)]
    )
    for part in urdf.geometryObjects:
        frame, shape = model().frames[part.parentFrame], part.geometry
        local = box_corners(2 * shape.halfSide) if isinstance(shape, coal.Box) else shape.vertices()
        X_frame_part = (frame.placement.inverse() * part.placement).homogeneous
        points[frame.name.removeprefix("fr3_")].append(transformed(X_frame_part, local))

    del points["rightfinger"]
    points["finger"] = points.pop("leftfinger")
    points["finger"].append(coal.MeshLoader().load(str(ASSETS / "meshes/finger_0_vis.obj")).vertices())
    spec = mujoco.MjSpec.from_file(str(ASSETS / "fr3.xml"))
    pads = [geom for geom in spec.body("left_finger").geoms if geom.type == mujoco.mjtGeom.mjGEOM_BOX]
    points["finger"] += [pad.pos + box_corners(2 * pad.size) for pad in pads]

    hulls = {body: ConvexHull(np.vstack(parts)) for body, parts in points.items()}
    return {body: hull.points[hull.vertices] for body, hull in hulls.items()}


def convex(vertices):
    points = coal.StdVec_Vec3s()
    points.extend(np.ascontiguousarray(vertices))
    return coal.Convex.convexHull(points, True, "Qt")
