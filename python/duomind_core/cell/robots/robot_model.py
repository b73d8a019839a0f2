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
class RobotModel:
    """Bodies are spheres, as rows of x, y, z and radius: links in their joints' frames, and the rest in the last's."""

    description: Description
    mount: str | None = None  # if it shares its base with other arms, the name of the first of them
    robot: Robot  # without a cell's `tool`
    gripper: Fingers | None
    payload: float | None = None  # as rated, at the flange [kg]; None leaves it to the torques
    links: Sequence[Array]  # the base first
    hand: Array
    fingers: tuple[Array, Array]  # when closed; the left one first
    X_last_fingers: Array  # the frame of both on /tf when closed; the left one opens along its y axis
    finger_names: tuple[str, ...]
    max_width: float  # 0 without a gripper
    finger_speed: float
    self_pairs: Sequence[tuple[int, int]]  # by the core's numbers for bodies
    # Each link's body and mesh, and the pairs of them that decide where the spheres of a self pair are too near.
    meshes: Sequence[tuple[int, _core.Mesh]] = ()
    mesh_pairs: Sequence[tuple[int, int]] = ()
    tight_pairs: Sequence[tuple[int, int]] = ()  # those of them that keep no margin
    # Says which links touch at these joints, if the arm's description has names for them.
    self_contact: Callable[[Array], str | None] = lambda q: None
    inertias: Sequence[Inertia]
    rotors: Sequence[float]
    torques: Sequence[float]  # that motion may use

    @property
    def joint_names(self) -> tuple[str, ...]:
        """The fingers' come last."""
        return (*self.robot.joint_names, *self.finger_names)

    def shapes(self, tool: ToolSpec | None) -> _core.ArmShapes:
        X_last_tcp, extra = self.robot.X_last_tool, tool.shapes if tool else ()
        return _core.ArmShapes(
            links=[link.tolist() for link in self.links],
            hand=self.hand.tolist(),
            tool=[_core.Solid(shape.kind, shape.half_extents, X_last_tcp @ shape.pose) for shape in extra],
            left_finger=self.fingers[0].tolist(),
            right_finger=self.fingers[1].tolist(),
            opening_direction=self.X_last_fingers[:3, 1].tolist(),
            max_width=self.max_width,
            width_speed=2 * self.finger_speed,
            self_pairs=self.self_pairs,
            meshes=self.meshes,
            mesh_pairs=self.mesh_pairs,
            tight_pairs=self.tight_pairs,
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


def sphere_gaps(first: Array, second: Array) -> Array:
    """Between each sphere of one body and each of the other."""
    # A matrix product is quicker than a difference for each pair.
    squares = (first[:, :3] ** 2).sum(1)[:, None] + (second[:, :3] ** 2).sum(1) - 2 * first[:, :3] @ second[:, :3].T
    distances: Array = np.sqrt(np.maximum(squares, 0))
    return distances - first[:, None, 3] - second[:, 3]
