"""Fixtures and objects: a main shape, and the walls, parts, grasps and joint that it may have."""

from functools import cached_property
from math import cos, degrees, dist, hypot, pi, sin
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from duomind_core import _core
from duomind_core.arrays import Array
from duomind_core.cell import values
from duomind_core.cell.mesh_files import Axis
from duomind_core.cell.meshes import MIN_TOLERANCE, TOLERANCE, Mesh, load_mesh
from duomind_core.cell.section import Posed, Section
from duomind_core.cell.tags import TagSpec
from duomind_core.cell.values import Color, Name, NonNegative, Positive, Sides, Xyz
from duomind_core.errors import CellError, InputError
from duomind_core.poses import about_axis

MAX_PARTS = MAX_GRASPS = MAX_POINTS = 16
SHAPE_KEYS = ("box", "cylinder", "sphere", "mesh")
MESH_OPTIONS = ("scale", "up", "tolerance")
_STAVES = 12  # in a round wall
_THINNEST_STAVE = 0.8  # as a share of the wall
_ROUNDING = 1e-4  # m
_MAX_OBJECT = 3.0  # m; a longer mesh is taken to be a small part in millimetres
_IDENTITY = np.eye(4)
_SIDES = np.vstack((np.eye(3), -np.eye(3)))
_FLATS = {"box": _SIDES, "cylinder": _SIDES[2::3], "sphere": _SIDES[:0]}


def _unit(direction: tuple[float, ...]) -> tuple[float, ...]:
    if not (length := hypot(*direction)):
        raise ValueError("a direction cannot be zero")
    return direction if abs(length - 1) < 1e-12 else tuple(part / length for part in direction)


Direction = Annotated[Xyz, AfterValidator(_unit)]


def _is_unset(value: object) -> bool:
    return value is None


class Cylinder(Section):
    radius: Positive
    height: Positive


class Solid(Posed):
    """A box, a cylinder along its z axis or a sphere, centred on its pose; or a mesh, whose own origin is there."""

    box: Sides | None = None
    cylinder: Cylinder | None = None
    sphere: Positive | None = None
    mesh: str | None = Field(default=None, exclude_if=_is_unset)  # a file's path
    scale: Positive | None = Field(default=None, exclude_if=_is_unset)  # from the file's unit to metres
    up: Axis | None = Field(default=None, exclude_if=_is_unset)  # None is the axis that the file states
    tolerance: Positive | None = Field(default=None, exclude_if=_is_unset)  # of its convex pieces

    @model_validator(mode="after")
    def _one_shape(self) -> Self:
        given = [key for key in SHAPE_KEYS if getattr(self, key) is not None]
        if len(given) != 1:
            raise ValueError(
                f"needs exactly one of box, cylinder, sphere and mesh, got {' and '.join(given) or 'none'}"
            )
        if self.tolerance and self.tolerance < MIN_TOLERANCE:
            raise CellError("tolerance", f"must be at least {MIN_TOLERANCE:g} m, got {self.tolerance:g}")
        if self.geometry is None and (stray := [key for key in MESH_OPTIONS if getattr(self, key) is not None]):
            raise CellError(stray[0], f"this key is for a mesh, not for a {self.kind}")
        return self

    @cached_property
    def geometry(self) -> Mesh | None:
        """A mesh's triangles, convex pieces and mass properties. None for the other kinds."""
        if self.mesh is None:
            return None
        try:
            return load_mesh(
                Path(self.mesh), scale=self.scale or 1.0, up=self.up, tolerance=self.tolerance or TOLERANCE
            )
        except InputError as error:
            raise CellError("mesh", str(error)) from None

    @property
    def kind(self) -> Literal["box", "cylinder", "sphere", "mesh"]:
        return "box" if self.box else "cylinder" if self.cylinder else "sphere" if self.sphere else "mesh"

    @property
    def centre(self) -> Array:
        """The middle of its bounding box, in its own frame. Only a mesh has it away from the origin."""
        return self.geometry.bounds.mean(0) if self.geometry else np.zeros(3)

    def centre_at(self, X_parent_solid: Array) -> Array:
        """Where `centre` is in the parent frame, at that pose."""
        return X_parent_solid[:3, :3] @ self.centre + X_parent_solid[:3, 3]

    @property
    def centroid(self) -> Array:
        """Its centre of mass, in its own frame."""
        return self.geometry.centroid if self.geometry else np.zeros(3)

    @property
    def inertia(self) -> Array:
        """Of one kilogram of it, (3, 3), about the centroid and along its own axes [m^2]."""
        if self.geometry:
            return self.geometry.inertia
        shares = {"box": (3, 3, 3), "cylinder": (4, 4, 3), "sphere": (5, 5, 5)}[self.kind]
        spread = np.square(self.half_extents) / shares  # the mean square of each coordinate
        return np.diag(spread.sum() - spread)

    @property
    def half_extents(self) -> tuple[float, float, float]:
        """Of its bounding box, about `centre`."""
        if self.geometry:
            x, y, z = (np.ptp(self.geometry.bounds, axis=0) / 2).tolist()
            return x, y, z
        if self.box:
            return self.box[0] / 2, self.box[1] / 2, self.box[2] / 2
        if self.cylinder:
            return self.cylinder.radius, self.cylinder.radius, self.cylinder.height / 2
        assert self.sphere is not None
        return self.sphere, self.sphere, self.sphere

    @property
    def volume(self) -> float:
        if self.geometry:
            return self.geometry.volume
        x, y, z = self.half_extents
        return {"box": 8.0, "cylinder": 2 * pi, "sphere": 4 / 3 * pi}[self.kind] * x * y * z

    @property
    def flats(self) -> Array:
        """The outward normals (N, 3) of its larger flat faces."""
        return self.geometry.flats if self.geometry else _FLATS[self.kind]

    def hull(self, X_parent_solid: Array) -> _core.Solid:
        """Its convex hull for the core, at that pose."""
        if self.kind == "mesh":
            assert self.geometry
            return _core.Solid.hull(self.geometry.hull, X_parent_solid)
        return _core.Solid(self.kind, self.half_extents, X_parent_solid)

    def convex_pieces(self, X_parent_solid: Array) -> list[_core.Solid]:
        """What it is made of for the core, at that pose: one solid, unless it is a concave mesh."""
        if self.geometry:
            return [_core.Solid.hull(corners, X_parent_solid) for corners in self.geometry.hulls]
        return [self.hull(X_parent_solid)]

    @cached_property
    def _main_shape(self) -> _core.Shape:
        return _core.Shape(self.hull(_IDENTITY))

    @cached_property
    def shape(self) -> _core.Shape:
        """All of it for the core, in its own frame."""
        return _core.Shape(self.hull(_IDENTITY), self._hollowed(), self._attached())

    def _hollowed(self) -> list[_core.Solid]:
        """What takes the place of its hull; nothing if it is convex."""
        return self.convex_pieces(_IDENTITY) if self.geometry and len(self.geometry.hulls) > 1 else []

    def _attached(self) -> list[_core.Solid]:
        return []

    def half_extent(self, direction: Array) -> float:
        """How far its main shape reaches from its origin, along a unit direction in its own frame."""
        return float(self._main_shape.support_points(direction) @ direction)

    def reach(self, direction: Array) -> float:
        """As `half_extent`, with its parts."""
        return float(self.shape.support_points(direction) @ direction)

    def lowest(self, X_world: Array) -> float:
        """The height of its lowest point, at that pose."""
        return float(X_world[2, 3]) - self.reach(-X_world[2, :3])

    def gaps(self, points: Array) -> Array:
        """The signed distances to it from points (..., 3) in its own frame; negative inside."""
        return self.shape.point_distances(np.reshape(points, (-1, 3))).reshape(np.shape(points)[:-1])

    def cast_rays(self, origins: ArrayLike, directions: ArrayLike) -> tuple[Array, Array]:
        """The distances and normals at which rays from outside meet it, in its own frame. A miss has inf and zeros.

        Either argument is (N, 3), or one vector for all. A mesh counts as its own triangles, not as its pieces.
        """
        if self.geometry:
            return self.geometry.tree.cast_rays(origins, directions)
        return _core.ShapeSet([self._main_shape]).cast_rays(origins, directions)[:2]

    # What is cached holds for these keys only, and the core's objects can be neither copied nor pickled.

    def __copy__(self) -> Self:
        plain = super().__copy__()
        for key in vars(plain).keys() - type(self).model_fields.keys():
            del vars(plain)[key]
        return plain

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Self:
        return Posed.__deepcopy__(self.__copy__(), memo)

    def __getstate__(self) -> dict[Any, Any]:
        return Posed.__getstate__(self.__copy__())


class Part(Solid):
    """Its pose is in the frame of the shape that it belongs to."""

    xyz: Xyz = (0.0, 0.0, 0.0)
    color: Color | None = None  # None is that shape's


class Compound(Solid):
    """A fixture, and all that an object has in common with one."""

    wall: Positive | None = None  # makes it hollow and open at the top, with a floor and walls this thick
    parts: tuple[Part, ...] = Field(default=(), max_length=MAX_PARTS)
    points: dict[Name, Posed] = Field(default={}, max_length=MAX_POINTS)
    color: Color | None = None

    @model_validator(mode="after")
    def _room_inside(self) -> Self:
        if self.wall and not (self.box or self.cylinder):
            raise CellError("wall", f"a box or a cylinder can be made hollow, a {self.kind} cannot")
        if self.wall and min(*self.opening, 2 * self.half_extents[2] - self.wall) <= 0:
            raise CellError("wall", f"{self.wall:g} m leaves no room inside")
        return self

    @property
    def start_pose(self) -> Array:
        return self.pose

    @property
    def is_plain(self) -> bool:
        return not (self.wall or self.parts or self.mesh)

    @property
    def opening(self) -> tuple[float, float]:
        """Half the room between its walls, along its x and y."""
        x, y, _ = self.half_extents
        if self.wall and self.cylinder:
            # The staves lie inside the radius. They are thinned, as far as they may be, to leave a bore its width.
            room = min(x - self.wall, x * cos(pi / _STAVES) - _THINNEST_STAVE * self.wall)
            return room, room
        return (x - self.wall, y - self.wall) if self.wall else (0.0, 0.0)

    @cached_property
    def walls(self) -> list[Part]:
        """The floor first. Empty unless it is hollow."""
        if not (wall := self.wall):
            return []
        (x, y, z), (inner_x, inner_y) = self.half_extents, self.opening
        floor = (0.0, 0.0, wall / 2 - z)
        thickness = wall if self.box else x * cos(pi / _STAVES) - inner_x
        if self.box:
            base = Part(box=(2 * x, 2 * y, wall), xyz=floor)
            sides = [(side * pi / 2, *((inner_y, x) if side % 2 else (inner_x, y))) for side in range(4)]
        else:
            base = Part(cylinder=Cylinder(radius=x, height=wall), xyz=floor)
            sides = [(2 * pi * side / _STAVES, inner_x, x * sin(pi / _STAVES)) for side in range(_STAVES)]
        return [base] + [
            Part(
                box=(thickness, 2 * half_length, 2 * z - wall),
                xyz=((inner + thickness / 2) * cos(angle), (inner + thickness / 2) * sin(angle), wall / 2),
                yaw_deg=degrees(angle),
            )
            for angle, inner, half_length in sides
        ]

    @cached_property
    def pieces(self) -> list[Part]:
        """All that it is made of, in its own frame."""
        shape = {key: getattr(self, key) for key in (*SHAPE_KEYS, *MESH_OPTIONS)}
        return [*(self.walls or [Part(**shape)]), *self.parts]

    @cached_property
    def radius(self) -> float:
        """Of a sphere around it and its parts, about `centre`."""
        return max(dist(piece.centre_at(piece.pose), self.centre) + hypot(*piece.half_extents) for piece in self.pieces)

    def _hollowed(self) -> list[_core.Solid]:
        return [wall.hull(wall.pose) for wall in self.walls] or super()._hollowed()

    def _attached(self) -> list[_core.Solid]:
        return [piece for part in self.parts for piece in part.convex_pieces(part.pose)]

    def cast_rays(self, origins: ArrayLike, directions: ArrayLike) -> tuple[Array, Array]:
        hits = []
        for piece in self.pieces:
            R = piece.pose[:3, :3]
            distances, normals = piece.cast_rays(np.subtract(origins, piece.xyz) @ R, np.asarray(directions) @ R)
            hits.append(np.column_stack((distances, normals @ R.T)))
        first = np.take_along_axis(np.array(hits), np.argmin(hits, axis=0)[None, :, :1], axis=0)[0]
        return first[:, 0], first[:, 1:]


class GraspSpec(Section):
    """In the object's frame. The fingers close on the piece that `xyz` lies in."""

    xyz: Xyz
    across: Direction  # the line along which the fingers close
    approach: Direction = (0.0, 0.0, -1.0)  # the way that the hand points

    @model_validator(mode="after")
    def _square(self) -> Self:
        if abs(np.dot(self.across, self.approach)) > 0.02:
            raise ValueError("`across` must be at right angles to `approach`")
        return self


class JointSpec(Section):
    """In the object's frame. At position 0 the object is closed, and lies where its own pose says."""

    slide: Direction | None = None
    hinge: Direction | None = None
    at: Xyz = (0.0, 0.0, 0.0)  # a point of the hinge
    open: Positive  # its other end [m or rad]
    start: NonNegative = 0.0
    to: Name | None = None  # the object that it is joined to; None for the world

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if (self.slide is None) == (self.hinge is None):
            raise ValueError("needs exactly one of slide and hinge")
        if self.hinge and self.open > pi:
            raise CellError("open", f"a hinge opens by at most {pi:.2f} rad, got {self.open:g}; angles are in radians")
        if self.start > self.open:
            raise CellError("start", f"{self.start:g} is past `open`, {self.open:g}")
        return self

    @property
    def axis(self) -> Array:
        return np.array(self.slide or self.hinge)

    def motion(self, position: float) -> Array:
        """The object's pose at that position, in its closed one."""
        X_closed = np.eye(4)
        if self.slide:
            X_closed[:3, 3] = position * self.axis
        else:
            X_closed[:3, :3] = about_axis(self.axis, position)
            X_closed[:3, 3] = self.at - X_closed[:3, :3] @ self.at
        return X_closed

    def position(self, X_closed_object: Array) -> float:
        if self.slide:
            return float(self.axis @ X_closed_object[:3, 3])
        R = X_closed_object[:3, :3]
        angle = np.arctan2(self.axis @ (R[[2, 0, 1], [1, 2, 0]] - R[[1, 2, 0], [2, 0, 1]]), np.trace(R) - 1)
        return float(angle + 2 * pi if angle < -pi / 2 else angle)


_Spread = Annotated[
    tuple[NonNegative, NonNegative],
    BeforeValidator(lambda value: value if isinstance(value, list | tuple) else (value, value)),
]


class Randomize(Section):
    xy: _Spread = (0.0, 0.0)  # one number stands for both
    yaw_deg: NonNegative = 0.0


class ObjectSpec(Compound):
    mass: Positive = 0.1
    color: Color = "gray"
    tag: TagSpec | None = None
    grasps: tuple[GraspSpec, ...] = Field(default=(), max_length=MAX_GRASPS)
    joint: JointSpec | None = None
    covers: Name | None = None  # it is a loose lid for this container
    randomize: Randomize | None = None  # None is the cell's

    @model_validator(mode="after")
    def _in_metres(self) -> Self:
        if self.mesh and (size := 2 * max(self.half_extents)) > _MAX_OBJECT:
            limit = f"an object's limit is {_MAX_OBJECT:g} m"
            raise CellError(
                "mesh", f"{self.mesh} is {size:.3g} m long, and {limit}; if it is in mm, add `scale: 0.001`"
            )
        return self

    @model_validator(mode="after")
    def _tag_fits(self) -> Self:
        if self.tag and not self.box:
            raise CellError("tag", f"tags go on the faces of a box, not on a {self.kind}")
        if self.tag and self.tag.size and self.box and self.tag.size > min(self.box):
            raise CellError("tag.size", f"{self.tag.size:g} m does not fit on a side of {min(self.box):g} m")
        return self

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.joint and self.covers:
            raise CellError("covers", "that is for a loose lid; one with a `joint` opens and closes by it")
        down = -self.pose[2, :3]
        if self.parts and not self.joint and self.reach(down) > self.half_extent(down) + _ROUNDING:
            raise CellError("parts", "one reaches below the main shape, which is what an object stands on")
        for index, grasp in enumerate(self.grasps):
            if self.piece_at(np.array(grasp.xyz)) is None:
                raise CellError(f"grasps.{index}.xyz", "the point lies in neither the object's shape nor a part")
        return self

    @property
    def rgb(self) -> tuple[float, ...]:
        return values.color_rgb(self.color)

    @property
    def start_pose(self) -> Array:
        return self.pose @ self.joint.motion(self.joint.start) if self.joint else self.pose

    def piece_at(self, xyz: Array, *, within: float = _ROUNDING) -> Part | None:
        """The piece that a point in the object's frame lies in. A part counts before the main shape."""
        pieces = reversed(self.pieces)
        return next((part for part in pieces if part.gaps((xyz - part.xyz) @ part.pose[:3, :3]) < within), None)
