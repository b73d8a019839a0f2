"""An arm as a tree of links, in its vendor's own names and frames. Simulators, viewers and fits are built from it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import inf, isfinite, pi
from pathlib import Path
from typing import Literal, NamedTuple, Self

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.joint import Mimic
from duomind_core.poses import about_axis


class Geometry(NamedTuple):
    """One shape of a link. Cylinders and capsules lie along their z axis."""

    kind: Literal["box", "cylinder", "capsule", "sphere", "mesh"]
    X_link_shape: Array
    half_extents: tuple[float, ...] = ()  # of a primitive [m]; a capsule's leave out its caps
    path: Path | None = None  # of a mesh
    scale: tuple[float, ...] = (1.0, 1.0, 1.0)  # of a mesh, as the URDF states it
    rgba: tuple[float, ...] | None = None  # of a visual; None leaves it to the mesh's file
    from_mjcf: bool = False  # a mesh of a MuJoCo model, where it collides as its convex hull


class Inertial(NamedTuple):
    mass: float  # kg
    centre: Array  # in the link's frame
    about_centre: Array  # 3x3, along the link's axes [kg m²]


class LinkJoint(NamedTuple):
    """What moves a link against its parent. Units are rad and Nm, or m and N if it is prismatic."""

    name: str
    axis: Array  # a unit vector in the link's frame, through its origin
    prismatic: bool = False
    lower: float = -inf
    upper: float = inf
    max_speed: float = inf  # infinite where none is stated, as for the torque
    max_torque: float = inf
    damping: float = 0.0
    friction: float = 0.0
    rotor: float = 0.0  # the motor's own inertia, as the joint feels it
    mimic: Mimic | None = None

    def motion(self, position: float) -> Array:
        """The link's pose in its own frame at zero."""
        X_zero_link = np.eye(4)
        if self.prismatic:
            X_zero_link[:3, 3] = position * self.axis
        else:
            X_zero_link[:3, :3] = about_axis(self.axis, position)
        return X_zero_link

    @property
    def X_link_joint(self) -> Array:
        """The frame that `Robot` gives this joint: the link's, turned so that z is the axis."""
        z = self.axis
        # Starting from the nearer of +z and -z keeps the turn well conditioned.
        between = z + np.array([0.0, 0.0, 1.0 if z[2] >= 0 else -1.0])
        x = np.array([1.0, 0.0, 0.0]) - between * z[0] / (1 + abs(z[2]))
        X_link_joint = np.eye(4)
        X_link_joint[:3, :3] = np.column_stack([x, np.cross(z, x), z])
        return X_link_joint


@dataclass(frozen=True, slots=True, eq=False)
class Link:
    name: str
    parent: str | None = None  # None for the base, which is at the arm's pose in the cell
    X_parent_link: Array = field(default_factory=lambda: np.eye(4))  # with its joint at zero
    joint: LinkJoint | None = None  # None if it is fixed to its parent
    collisions: tuple[Geometry, ...] = ()
    visuals: tuple[Geometry, ...] = ()
    inertial: Inertial | None = None


class Travel(NamedTuple):
    """Where a joint can go. Joints with the same `leader` go from `start` to `end` in step."""

    leader: str
    start: float
    end: float


@dataclass(frozen=True, eq=False)
class Description:
    """`links` are by name, parents first. `tip` is the link at the tool point, before a cell's `tool`.

    The chain is the moving joints from the base to the tip, a rail first. Its frames are numbered from 1, and the
    base's is 0. `Robot.joint_poses` gives their poses.
    """

    links: Mapping[str, Link]
    tip: str

    @property
    def base(self) -> str:
        return next(iter(self.links))

    @cached_property
    def joints(self) -> Mapping[str, LinkJoint]:
        """All that move, on the chain and off it, by name."""
        return {link.joint.name: link.joint for link in self.links.values() if link.joint}

    @cached_property
    def chain(self) -> tuple[LinkJoint, ...]:
        return tuple(link.joint for link in self.lineage(self.tip) if link.joint)

    @cached_property
    def chain_links(self) -> tuple[Link, ...]:
        """The link of each frame: the base, then the child of each joint of the chain."""
        return tuple(link for link in self.lineage(self.tip) if link.joint or link.parent is None)

    def child(self, joint: str) -> Link:
        return next(link for link in self.links.values() if link.joint and link.joint.name == joint)

    def lineage(self, name: str) -> list[Link]:
        """The links from the base down to this one."""
        links = [self.links[name]]
        while (parent := links[-1].parent) is not None:
            links.append(self.links[parent])
        return links[::-1]

    def subtree(self, name: str) -> list[str]:
        """This link and all that hangs on it, parents first."""
        below = {name: None}
        for link in self.links.values():
            if link.parent in below:
                below[link.name] = None
        return list(below)

    def without(self, names: Collection[str]) -> Self:
        """Less these links, and all that hangs on them."""
        gone = {below for name in names for below in self.subtree(name)}
        return replace(self, links={name: link for name, link in self.links.items() if name not in gone})

    def frame_of(self, name: str) -> int:
        """The number of the chain's frame that carries this link."""
        return sum(link in self.chain_links for link in self.lineage(name)) - 1

    def branch(self, name: str) -> list[Link]:
        """The links after the one whose frame carries this link, down to it. Their joints are off the chain."""
        links = self.lineage(name)
        return links[links.index(self.chain_links[self.frame_of(name)]) + 1 :]

    def positions(self, given: Mapping[str, float]) -> dict[str, float]:
        """Of every joint. One that is not `given` follows its leader, or else rests as near zero as it can."""
        free = {name: given.get(name, min(max(0.0, joint.lower), joint.upper)) for name, joint in self.joints.items()}
        return free | {
            name: joint.mimic.offset + joint.mimic.multiplier * free[joint.mimic.leader]
            for name, joint in self.joints.items()
            if joint.mimic and name not in given
        }

    def poses(self, given: Mapping[str, float]) -> dict[str, Array]:
        """Each link's pose in the base's frame, at these `positions`."""
        positions, poses = self.positions(given), dict[str, Array]()
        for name, link in self.links.items():
            X_base_link = link.X_parent_link if link.parent is None else poses[link.parent] @ link.X_parent_link
            poses[name] = X_base_link @ link.joint.motion(positions[link.joint.name]) if link.joint else X_base_link
        return poses

    def poses_in_frames(self, given: Mapping[str, float]) -> dict[str, Array]:
        """Each link's pose in the frame that carries it, with the joints off the chain at these `positions`."""
        positions, poses = self.positions(given), dict[str, Array]()
        for name, link in self.links.items():
            if link.parent is None or link in self.chain_links:
                poses[name] = link.joint.X_link_joint.T if link.joint else np.eye(4)
            else:
                motion = link.joint.motion(positions[link.joint.name]) if link.joint else np.eye(4)
                poses[name] = poses[link.parent] @ link.X_parent_link @ motion
        return poses

    def travel(self, name: str) -> Travel:
        """A mimic joint goes where its leader takes it, whatever limits it states: files often repeat the leader's."""
        joint = self.joints[name]
        leader, multiplier, offset = joint.mimic or Mimic(name)
        ends = (self.joints[leader].lower, self.joints[leader].upper) if multiplier else (0.0, 0.0)
        start, end = (offset + multiplier * position for position in ends)
        if joint.prismatic:
            return Travel(leader, start, end) if isfinite(start) else Travel(name, joint.lower, joint.upper)
        return Travel(leader, start, end) if abs(end - start) <= 2 * pi else Travel(name, 0.0, 2 * pi)

    def adjacent_links(self) -> list[tuple[str, str]]:
        """Each link that has a shape, with the first such link above it, if at most one joint between them moves."""
        pairs = []
        for name in (name for name, link in self.links.items() if link.collisions):
            links = self.lineage(name)[::-1]
            above = next((index for index, link in enumerate(links) if index and link.collisions), None)
            if above is not None and sum(link.joint is not None for link in links[:above]) <= 1:
                pairs.append((links[above].name, name))
        return pairs

    def inertials(self) -> list[Inertial]:
        """What each joint of the chain carries up to the next, in its frame, with the joints off the chain at rest."""
        masses, moments = np.zeros(count := len(self.chain_links)), np.zeros((count, 3))
        about_origin = np.zeros((count, 3, 3))
        for name, X_frame_link in self.poses_in_frames({}).items():
            if inertial := self.links[name].inertial:
                frame, turn = self.frame_of(name), X_frame_link[:3, :3]
                centre = turn @ inertial.centre + X_frame_link[:3, 3]
                masses[frame] += inertial.mass
                moments[frame] += inertial.mass * centre
                about_origin[frame] += turn @ inertial.about_centre @ turn.T + inertial.mass * _shift(centre)
        centres = moments / np.where(masses > 0, masses, 1.0)[:, None]
        return [
            Inertial(float(mass), centre, inertia - mass * _shift(centre))
            for mass, centre, inertia in zip(masses[1:], centres[1:], about_origin[1:], strict=True)
        ]


def _shift(centre: Array) -> Array:
    """The inertia of a unit mass at this point."""
    return np.asarray(centre @ centre * np.eye(3) - np.outer(centre, centre))
