from collections.abc import Sequence
from typing import Any, Literal, overload

from numpy.typing import ArrayLike

from duomind_core.arrays import Array

from .kinematics import Robot

GRIPPER_BODIES: dict[str, int]

class Solid:
    def __init__(
        self, kind: Literal["box", "cylinder", "sphere"], half_extents: Sequence[float], pose: ArrayLike
    ) -> None: ...
    @staticmethod
    def hull(vertices: ArrayLike, pose: ArrayLike) -> Solid:
        """The convex hull of `vertices` (N, 3), which are given in the frame `pose`."""

    @staticmethod
    def mesh(corners: ArrayLike, vertices: ArrayLike, faces: ArrayLike, pose: ArrayLike) -> Solid:
        """A mesh that may be concave. Except in a `Body`, it counts as the hull of `corners`."""

    def proximity(self, other: Solid) -> tuple[float, Array, Array]:
        """The distance [m], or minus the depth of an overlap, and the point of each that it is measured between."""

class Shape:
    """`walls` replace the main solid as an obstacle. They and `parts` are given in its frame."""

    def __init__(self, main: Solid, walls: Sequence[Solid] = (), parts: Sequence[Solid] = ()) -> None: ...
    def moved_to(self, pose: ArrayLike) -> Shape: ...
    def point_distances(self, points: ArrayLike, enough: float = ...) -> Array:
        """Signed, and not exact above `enough`."""

    def support_points(self, directions: ArrayLike) -> Array:
        """Its farthest point along one direction, or along each of a batch."""

    def proximities(self, poses: ArrayLike, other: Shape, enough: float = ...) -> tuple[Array, Array]:
        """At each pose, the signed distance to `other`, or inf if it is over `enough`; and (3, 3): the nearest point of
        this shape, that of the other, and the direction in which this one gets away soonest."""

class Body:
    """A rigid part of an arm. A piece's tag is its link's number, and the two ends of its range of widths."""

    def __init__(self, pieces: Sequence[Solid] = (), tags: Sequence[tuple[int, float, float]] = ()) -> None: ...
    @property
    def spheres(self) -> Array:
        """That enclose it, as rows of x, y, z and radius."""

    @property
    def reach(self) -> float: ...
    def moved(self, X_new_old: ArrayLike) -> Body: ...
    def extents(self, directions: ArrayLike) -> Array:
        """How far it reaches from its origin along each direction [m]."""

    def clears(self, other: Body, X_self_other: ArrayLike, distance: float, widths: ArrayLike | None = None) -> Any:
        """For each pose and its width, whether the two are at least that far apart, with neither inside the other."""

class ArmShapes:
    def __init__(
        self,
        *,
        links: Sequence[Body],
        hand: Body,
        tool: Body,
        left_finger: Body,
        right_finger: Body,
        opening_direction: Sequence[float],
        max_width: float,
        width_speed: float,
        self_pairs: Sequence[tuple[int, int]],
        exempt_links: Sequence[tuple[int, int]] = (),
        tight_links: Sequence[tuple[int, int]] = (),
    ) -> None: ...

class Drive:
    def __init__(
        self, parts: Sequence[tuple[float, Sequence[float], Sequence[float]]], *, rotor: float, torque: float
    ) -> None: ...

class ArmModel:
    def __init__(
        self,
        name: str,
        robot: Robot,
        X_world_base: ArrayLike,
        shapes: ArmShapes,
        drives: Sequence[Drive],
        *,
        speed: float,
        tracking_at_rest: float,
        tracking_per_speed: float,
        stop_reaction: float,
        stop_braking: float,
        stop_extrapolation: float,
        stepwise_fingers: bool,
        shared_base: int = -1,
        supports: Sequence[int] = (),
        body_names: dict[int, str] = ...,
    ) -> None: ...

class Scene:
    """The geometry of a cell: its arms, obstacles and zones."""

    @overload
    def __init__(self, other: Scene, objects: Sequence[tuple[str, Shape, float]]) -> None: ...
    @overload
    def __init__(
        self,
        arms: Sequence[ArmModel],
        obstacles: Sequence[tuple[str, Shape, float]],
        zones: Sequence[tuple[str, Solid]],
        *,
        arm_margin: float,
        obstacle_margin: float,
    ) -> None: ...
    def clearance(self, Q: ArrayLike) -> Any:
        """The least distance between different arms [m]: a float for (arms, joints), an array for a batch."""

    def find_path(self, arm: str, start: ArrayLike, goal: ArrayLike) -> Array | None:
        """The corners (N, joints) of a short path round the fixtures and objects, or None. The goal must be free."""

    def _free_postures(
        self, arm: str, joints: ArrayLike, *, width: float, obstacles: Sequence[Shape]
    ) -> list[bool]: ...
    def _first_reachable(
        self,
        arm: str,
        poses: ArrayLike,
        *,
        width: float,
        lift: Sequence[float],
        obstacles: Sequence[Shape],
        spare: float,
    ) -> int | None: ...
