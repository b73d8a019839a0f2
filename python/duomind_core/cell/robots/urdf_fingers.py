"""Measures a URDF's gripper from its joints and collision shapes, whatever frames the file uses."""

from collections.abc import Mapping, Sequence
from math import inf, isfinite
from typing import NamedTuple

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.grippers.fingers import FORCE, TIP_LENGTH, Fingers
from duomind_core.cell.grippers.spec import GripperSpec
from duomind_core.cell.robots.description import Description, LinkJoint
from duomind_core.cell.robots.link_hulls import link_hulls
from duomind_core.cell.values import unknown
from duomind_core.errors import CellError
from duomind_core.poses import relative

_SAMPLES = 33  # of a linkage's stroke
_FLAT = 0.002  # points this near a pad's innermost one belong to its face [m]
_PALM_ROOM = 0.004  # m
_PARALLEL = 0.02  # by which a pad may turn over the stroke [rad]
_LEAST_STROKE = 0.001  # m


class _Stroke(NamedTuple):
    """Positions (N, joints) of the driven joints from closed to open, and the links of each finger."""

    positions: Array
    sides: tuple[list[str], list[str]]  # left, right
    R_last_tcp: Array


def measure_fingers(description: Description, spec: GripperSpec) -> Fingers:
    """Raises CellError, with a key under `gripper`."""
    hand = _Hand(description, spec)
    positions, sides, R_last_tcp = hand.sliding() if spec.fingers else hand.linkage()

    def points(links: Sequence[str], row: Array) -> Array:
        return hand.points(links, row) @ R_last_tcp

    def pad_link(links: list[str], outward: float) -> str:
        """The one that comes nearest the other finger at the tip."""
        end = points(links, positions[-1])[:, 2].max() - 2 * TIP_LENGTH
        tips = {link: (own := points([link], positions[-1]))[own[:, 2] > end] for link in links}
        return min(links, key=lambda link: (outward * tips[link][:, 1]).min(initial=inf))

    def pads(row: Array) -> tuple[float, float]:
        """The gap between them, and how far the fingertips reach."""
        left, right = (_tip(points([link], row)) for link in links)
        return left[:, 1].min() - right[:, 1].max(), points([*sides[0], *sides[1]], row)[:, 2].max()

    links = pad_link(sides[0], 1.0), pad_link(sides[1], -1.0)
    hand.check_parallel(links, positions)
    gaps, ends = np.array([pads(row) for row in positions]).T
    if gaps[-1] < _LEAST_STROKE or (np.diff(gaps[gaps > -_FLAT]) <= 0).any():
        raise CellError(hand.key, f"{' and '.join(links)} do not move steadily apart, as a gripper's pads must")
    if spec.joint and gaps[0] < 0:  # The joint's limit lets the pads pass through each other.
        closed = np.array([np.interp(0.0, gaps, column) for column in positions.T])
        positions = np.vstack((closed, positions[gaps > _LEAST_STROKE / 10]))
        gaps, ends = np.array([pads(row) for row in positions]).T

    left, right = (points([link], positions[0]) for link in links)
    face = _tip(left)[_tip(left)[:, 1] < _tip(left)[:, 1].min() + _FLAT]
    middle = (face[:, 0].min() + face[:, 0].max()) / 2, (face[:, 1].min() + _tip(right)[:, 1].max()) / 2
    X_last_tcp = np.eye(4)
    X_last_tcp[:3] = R_last_tcp @ np.column_stack((np.eye(3), (*middle, ends[0] - TIP_LENGTH)))
    widths = (gaps - gaps[0]).round(9)
    # An object stays clear of the hand, and of the joints that carry a linkage's pads.
    behind = max(left[:, 2].min(), points(hand.fixed, positions[0])[:, 2].max(initial=-inf) + _PALM_ROOM)
    return Fingers(
        X_tip_tcp=relative(description.poses_in_frames({})[description.tip], X_last_tcp),
        joints=hand.names,
        links=links,
        widths=widths,
        positions=positions,
        retreats=(ends[0] - ends).round(9),
        speed=spec.speed or hand.finger_speed(widths, positions),
        force=spec.force or min(FORCE, *(joint.max_torque if joint.prismatic else inf for joint in hand.joints)),
        pad_width=float(np.ptp(face[:, 0])),
        thickness=float(np.ptp(_tip(points(sides[0], positions[0]))[:, 1])),
        palm=float(ends[0] - TIP_LENGTH - behind),
        gap=round(float(gaps[0]), 9),
    )


def _tip(points: Array) -> Array:
    """Those at the far end of a finger."""
    return np.asarray(points[points[:, 2] > points[:, 2].max() - 2 * TIP_LENGTH])


class _Hand:
    """All that hangs on the arm's last joint, in that joint's frame."""

    def __init__(self, description: Description, spec: GripperSpec) -> None:
        self._description = description
        self.names: tuple[str, ...] = spec.fingers or (str(spec.joint),)
        self.key = "gripper.fingers" if spec.fingers else "gripper.joint"
        last, *others = (description.links[name] for name in description.subtree(description.chain_links[-1].name))
        on_hand = {link.joint.name: link.joint for link in others if link.joint}
        for index, name in enumerate(self.names):
            if name not in on_hand:
                key = f"{self.key}.{index}" if spec.fingers else self.key
                raise CellError(key, unknown("joint on the hand", name, on_hand))
        self.joints: list[LinkJoint] = [on_hand[name] for name in self.names]
        shaped = [link.name for link in (last, *others) if link.collisions]
        self.fixed = [name for name in shaped if not any(link.joint for link in description.branch(name))]
        self._poses: dict[bytes, Mapping[str, Array]] = {}

    def poses(self, row: Array) -> Mapping[str, Array]:
        if (key := row.tobytes()) not in self._poses:
            self._poses[key] = self._description.poses_in_frames(dict(zip(self.names, row.tolist(), strict=True)))
        return self._poses[key]

    def points(self, links: Sequence[str], row: Array) -> Array:
        hulls = (hull for name in links for hull in link_hulls(self._description.links[name], self.poses(row)[name]))
        return np.vstack([np.empty((0, 3)), *hulls])

    def sliding(self) -> _Stroke:
        for index, joint in enumerate(self.joints):
            if not joint.prismatic:
                cause = f"{joint.name} does not slide; for a linkage, name the joint that drives it as `joint`"
                raise CellError(f"{self.key}.{index}", cause)
        positions = np.array([sorted(self._description.travel(name)[1:], key=abs) for name in self.names]).T
        carriers = [self._description.child(name).name for name in self.names]
        left, right = (self._shift(link, positions) for link in carriers) if np.isfinite(positions).all() else (0, 0)
        if not np.any(left) or np.linalg.norm(left + right) > 1e-4:
            raise CellError(self.key, "they must slide apart along one line, and equally far")
        y = left / np.linalg.norm(left)
        sides = self._shaped(self.names[:1]), self._shaped(self.names[1:])
        if (self._middle(sides[0], positions[0]) - self._middle(sides[1], positions[0])) @ y < -_FLAT:
            positions, y = positions[::-1], -y  # This file has them open at zero.
        return _Stroke(positions, sides, _rotation(y, self._outward([*sides[0], *sides[1]], positions[0], y)))

    def linkage(self) -> _Stroke:
        description, (leader,) = self._description, self.joints
        if leader.mimic:
            raise CellError(self.key, f"{leader.name} mimics {leader.mimic.leader}, so name that one")
        if not isfinite(leader.upper - leader.lower):
            raise CellError(self.key, f"{leader.name} has no limits, so its stroke is unknown")
        links = self._shaped([name for name in description.joints if description.travel(name).leader == leader.name])
        positions = np.linspace([leader.lower], [leader.upper], _SAMPLES)
        start, end = (np.array([self._middle([link], row) for link in links]) for row in positions[[0, -1]])
        z = self._outward(links, positions[0], np.zeros(3))
        y = max((axis for axis in self._axes() if abs(axis @ z) < 0.5), key=lambda axis: np.ptp((end - start) @ axis))
        if np.ptp(start @ y) > np.ptp(end @ y):
            positions, end = positions[::-1], start
        across = end @ y - ((end @ y).min() + (end @ y).max()) / 2
        left, right = ([link for link, at in zip(links, across, strict=True) if side * at > _FLAT] for side in (1, -1))
        if not (left and right):
            raise CellError(self.key, f"{leader.name} moves no two fingers; the other joints need a <mimic> of it")
        return _Stroke(positions, (left, right), _rotation(y, z))

    def check_parallel(self, pads: Sequence[str], positions: Array) -> None:
        for pad in pads:
            turns = np.array([self.poses(row)[pad][:3, :3] for row in positions])
            if np.abs(turns - turns[0]).max() > _PARALLEL:
                cause = f"{pad} turns as it closes, and pads must stay parallel; without `gripper` it counts as hand"
                raise CellError(self.key, cause)

    def finger_speed(self, widths: Array, positions: Array) -> float:
        """That which the joints can keep up all along the stroke."""
        for joint in self.joints:
            if joint.max_speed == inf:
                raise CellError("gripper.speed", f"needed, as the URDF states none for {joint.name}")
        rates = np.abs(np.diff(widths)[:, None] / np.diff(positions, axis=0)) / 2
        return round(float((rates * [joint.max_speed for joint in self.joints]).min()), 9)

    def _shaped(self, joints: Sequence[str]) -> list[str]:
        """The links with a collision shape that these joints move."""
        description = self._description
        moved = dict.fromkeys(link for joint in joints for link in description.subtree(description.child(joint).name))
        if not (links := [link for link in moved if description.links[link].collisions]):
            raise CellError(self.key, f"{joints[0]} moves no link with a <collision> shape")
        return links

    def _shift(self, link: str, positions: Array) -> Array:
        return self.poses(positions[-1])[link][:3, 3] - self.poses(positions[0])[link][:3, 3]

    def _middle(self, links: Sequence[str], row: Array) -> Array:
        points = self.points(links, row)
        return np.asarray((points.min(0) + points.max(0)) / 2)

    def _axes(self) -> Array:
        """Both ways along each axis of the link that the fingers are mounted on."""
        mount = str(self._description.child(self.names[0]).parent)
        axes = self._description.poses_in_frames({})[mount][:3, :3].T
        return np.vstack((axes, -axes))

    def _outward(self, fingers: Sequence[str], row: Array, y: Array) -> Array:
        """The axis, across `y`, that leads from the hand to the fingers."""
        lineage = [link.name for link in self._description.lineage(fingers[0]) if link.name in self.fixed]
        way = self._middle(fingers, row) - (self._middle(lineage[-1:], row) if lineage else 0.0)
        return np.asarray(max((axis for axis in self._axes() if abs(axis @ y) < 0.8), key=lambda axis: axis @ way))


def _rotation(y: Array, z: Array) -> Array:
    x = np.cross(y, z) / np.linalg.norm(np.cross(y, z))
    return np.column_stack((x, y, np.cross(x, y)))
