"""A URDF's collision shapes, as convex pieces that hold them, and as triangles."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from itertools import groupby
from math import ceil, cos, pi
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import pinocchio as pin
from scipy.spatial import ConvexHull

from duomind_core.arrays import Array
from duomind_core.cell.robots.collada import unit_scale
from duomind_core.cell.robots.quick_cover import CUBE_CORNERS, coarse_hull, hull_points
from duomind_core.cell.robots.robot_model import placed
from duomind_core.cell.robots.urdf import Urdf
from duomind_core.errors import InputError

MAX_SHAPES = 1024
MAX_EXTENT = 5.0  # m
_SIDES = 24  # of the polygon around a circle
_SWEEP_STEP = 0.15  # rad
_SWEEP_TOLERANCE = 0.01  # of the radius


class Surface(NamedTuple):
    link: str
    hull: Array  # its corners
    triangles: Array | None  # (3 N, 3); None if the shape is its hull
    swept: bool = False


class Bodies:
    """By Pinocchio's number for a joint, all that is fixed to it, in the URDF's frame for it. The base is 0."""

    def __init__(self, urdf: Urdf) -> None:
        self._urdf = urdf
        self._fixed: defaultdict[int, list[Surface]] = defaultdict(list)
        for shape in _read_shapes(urdf):
            link, X_joint_shape = urdf.model.frames[shape.parentFrame].name, shape.placement.homogeneous
            points = _points(shape.geometry) * unit_scale(Path(shape.meshPath), shape.meshScale)
            if not (len(points) and np.abs(points).max() <= MAX_EXTENT):
                raise InputError(
                    f"a shape of link {link!r} is empty or over {MAX_EXTENT:g} m; a mesh in mm needs `scale`"
                )
            faces = _faces(shape.geometry)
            triangles = placed(points[faces], X_joint_shape) if faces else None
            self._fixed[shape.parentJoint].append(Surface(link, placed(hull_points(points), X_joint_shape), triangles))

    def surfaces(self, joint: int, *, without: Collection[int]) -> list[Surface]:
        """What hangs on other joints than `without` counts wherever it can go."""
        surfaces = list(self._fixed[joint])
        for branch in self._branches(joint, without):
            for link, points, *_ in self._fixed[branch[0]]:
                for _, coupled in groupby(branch, key=lambda index: self._urdf.travel(index).leader):
                    points = self._swept(points, list(coupled))
                surfaces.append(Surface(link, points, None, swept=True))
        return surfaces

    def _branches(self, joint: int, without: Collection[int]) -> Iterator[list[int]]:
        """For each joint below this one, the joints from it back up to here."""
        for child in self._urdf.model.children[joint]:
            if child not in without:
                yield [child]
                yield from ([*branch, child] for branch in self._branches(child, without))

    def _swept(self, points: Array, joints: Sequence[int]) -> Array:
        """Around the points of the first joint as all move in step, in the frame of the last one's parent."""
        urdf, turn, slide = self._urdf, 0.0, 0.0
        moves = [(joint, *urdf.motion(joint), *urdf.travel(joint)[1:]) for joint in joints]
        for joint, prismatic, _, start, end in moves:
            if prismatic and abs(end - start) > MAX_EXTENT:
                raise InputError(f"joint {urdf.model.names[joint]!r} slides over {MAX_EXTENT:g} m")
            slide, turn = (slide + abs(end - start), turn) if prismatic else (slide, turn + abs(end - start))
        steps = max(ceil(turn / _SWEEP_STEP), 1)
        places, radius = [], 0.0
        for share in np.linspace(0, 1, steps + 1):
            moved = points
            for joint, prismatic, X_urdf_ours, start, end in moves:
                twist = np.zeros(6)
                twist[slice(3) if prismatic else slice(3, 6)] = (start + share * (end - start)) * X_urdf_ours[:3, 2]
                radius = max(radius, float(np.linalg.norm(moved, axis=1).max()))
                moved = placed(moved, (urdf.model.jointPlacements[joint] * pin.exp6(twist)).homogeneous)
            places.append(moved)
        # A curve strays from its chord by an eighth of its second derivative at most. Taking a quarter also covers
        # a radius that peaks between two steps.
        off_chord = (radius * turn**2 + 2 * slide * turn) / steps**2 / 4
        # Each joint of a branch would otherwise multiply the corners.
        corners = coarse_hull(np.vstack(places), _SWEEP_TOLERANCE * radius) if turn else np.vstack(places)
        return hull_points((corners[:, None] + off_chord * CUBE_CORNERS).reshape(-1, 3))


def _read_shapes(urdf: Urdf) -> list[Any]:
    links = urdf.document.findall("link")
    count = sum(len(link.findall("collision")) for link in links)
    if not 0 < count <= MAX_SHAPES:
        raise InputError(f"it has {count:,} collision shapes, and an arm in a cell needs 1 to {MAX_SHAPES:,}")
    if bare := [link.get("name", "") for link in links if link.find("collision") is None and link.findall("visual")]:
        logging.getLogger(__name__).warning(
            f"{urdf.path}: not guarded, for lack of a collision shape: {', '.join(bare)}"
        )
    # The folder that holds a ROS package is one of those above its URDF.
    folders = [str(folder) for folder in urdf.path.absolute().parents]
    text = ElementTree.tostring(urdf.document, encoding="unicode")
    try:
        shapes = list(
            pin.buildGeomFromUrdfString(urdf.model, text, pin.COLLISION, package_dirs=folders).geometryObjects
        )
    except (ValueError, RuntimeError) as error:
        raise InputError(f"cannot read its collision shapes: {' '.join(str(error).split())}") from None
    # The parser leaves out a shape that it cannot read, and goes on.
    if len(shapes) != count:
        raise InputError(f"only {len(shapes)} of its {count} collision shapes are boxes, cylinders, spheres or meshes")
    return shapes


def _points(shape: Any) -> Array:
    """Their hull holds the shape."""
    match type(shape).__name__:
        case "Box":
            return np.array(CUBE_CORNERS * shape.halfSide)
        case "Sphere":
            return np.array(shape.radius * _around_ball())
        case "Cylinder":
            rim = shape.radius / cos(pi / _SIDES) * np.exp(2j * pi * (np.arange(_SIDES) + 0.5) / _SIDES)
            return np.array([(at.real, at.imag, end * shape.halfLength) for at in rim for end in (-1, 1)])
        case "Capsule":
            return np.vstack([shape.radius * _around_ball() + (0, 0, end * shape.halfLength) for end in (-1, 1)])
        case "Convex":
            return np.array(shape.points())
    return np.array(shape.vertices())


def _faces(shape: Any) -> list[int]:
    """Three indices of `_points` for each triangle of a mesh."""
    faces = map(shape.tri_indices, range(shape.num_tris)) if type(shape).__name__.startswith("BVH") else ()
    return [index for face in faces for index in (face[0], face[1], face[2])]


@cache
def _around_ball() -> Array:
    """A spiral of points, pushed out until their hull holds the unit ball."""
    z = np.linspace(-1, 1, 300)
    ring = np.sqrt(1 - z**2) * np.exp(1j * pi * (3 - 5**0.5) * np.arange(len(z)))
    points = np.column_stack([ring.real, ring.imag, z])
    return np.array(points / -ConvexHull(points).equations[:, 3].max())
