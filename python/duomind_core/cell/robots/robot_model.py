"""What a cell must know of one kind of arm: its chain, bodies, masses and fingers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from duomind_core import _core
from duomind_core.arrays import Array
from duomind_core.cell.grippers.fingers import Fingers
from duomind_core.cell.robots.description import Description
from duomind_core.cell.robots.robot import Robot
from duomind_core.cell.schema import ToolSpec

# The rest is left to the robot's own controller, to correct errors with.
USABLE_TORQUE = 0.92

# A mass, its centre, and its inertia about that (xx, xy, xz, yy, yz, zz).
Inertia = tuple[float, Sequence[float], Sequence[float]]


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class ArmBodies:
    """What the guard keeps apart. Links are in their joints' frames, and the rest in the last joint's."""

    links: Sequence[_core.Body]  # the base first
    hand: _core.Body
    fingers: tuple[_core.Body, _core.Body]  # when closed; the left one first
    self_pairs: Sequence[tuple[int, int]]  # by the core's numbers for bodies
    # Within those, by the numbers in the pieces' tags: links that are not kept apart, and links that keep no margin.
    exempt_links: Sequence[tuple[int, int]] = ()
    tight_links: Sequence[tuple[int, int]] = ()
    may_touch: Sequence[tuple[str, str]] = ()  # by name: those exempt because they are listed, or always touch


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class RobotModel:
    """An arm without its place in a cell, and without a cell's `tool`."""

    description: Description
    mount: str | None = None  # if it shares its base with other arms, the name of the first of them
    robot: Robot  # without a cell's `tool`
    gripper: Fingers | None
    payload: float | None = None  # as rated, at the flange [kg]; None leaves it to the torques
    bodies: ArmBodies
    X_last_fingers: Array  # the frame of both on /tf when closed; the left one opens along its y axis
    finger_names: tuple[str, ...]
    max_width: float  # 0 without a gripper
    finger_speed: float
    # Says which links touch at these joints, if the arm's description has names for them.
    self_contact: Callable[[Array], str | None] = lambda q: None
    inertias: Sequence[Inertia]
    rotors: Sequence[float]
    torques: Sequence[float]  # that motion may use

    @property
    def joint_names(self) -> tuple[str, ...]:
        """The fingers' come last."""
        return (*self.robot.joint_names, *self.finger_names)

    @property
    def links(self) -> list[Array]:
        """Spheres around each, as rows of x, y, z and radius. They stick out by a centimetre or two."""
        return [link.spheres for link in self.bodies.links]

    @property
    def hand(self) -> Array:
        return self.bodies.hand.spheres

    @property
    def fingers(self) -> list[Array]:
        return [finger.spheres for finger in self.bodies.fingers]

    @property
    def self_pairs(self) -> Sequence[tuple[int, int]]:
        return self.bodies.self_pairs

    def shapes(self, tool: ToolSpec | None) -> _core.ArmShapes:
        bodies, X_last_tcp, extra = self.bodies, self.robot.X_last_tool, tool.bodies if tool else ()
        return _core.ArmShapes(
            links=bodies.links,
            hand=bodies.hand,
            tool=_core.Body([piece for shape in extra for piece in shape.convex_pieces(X_last_tcp @ shape.pose)]),
            left_finger=bodies.fingers[0],
            right_finger=bodies.fingers[1],
            opening_direction=self.X_last_fingers[:3, 1].tolist(),
            max_width=self.max_width,
            width_speed=2 * self.finger_speed,
            self_pairs=bodies.self_pairs,
            exempt_links=bodies.exempt_links,
            tight_links=bodies.tight_links,
        )

    def drives(self, tool: ToolSpec | None) -> list[_core.Drive]:
        """What the motors have to move, and what they can give."""
        links = [[inertia] for inertia in self.inertias]
        if tool:
            centres = [shape.xyz for shape in tool.shapes] or [tool.xyz]
            volumes = np.array([float(np.prod(shape.half_extents)) for shape in tool.shapes] or [1.0])
            for centre, mass in zip(centres, tool.mass * volumes / volumes.sum(), strict=True):
                x, y, z, _ = self.robot.X_last_tool @ (*centre, 1.0)
                links[-1].append((mass, (x, y, z), (0.0,) * 6))
        return [
            _core.Drive(parts, rotor=rotor, torque=torque)
            for parts, rotor, torque in zip(links, self.rotors, self.torques, strict=True)
        ]


def placed(rows: Array, X_parent_body: Array) -> Array:
    """Points or spheres, in the parent frame."""
    return np.column_stack([rows[:, :3] @ X_parent_body[:3, :3].T + X_parent_body[:3, 3], rows[:, 3:]])
