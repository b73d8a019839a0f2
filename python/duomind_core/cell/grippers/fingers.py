"""Two fingers that close on an object: sliding ones, or those of a linkage, whose pads advance as they close."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import hypot

import numpy as np
from numpy.typing import ArrayLike

from duomind_core.arrays import Array
from duomind_core.cell.grippers.antipodal import Pads
from duomind_core.cell.grippers.protocol import Grasp
from duomind_core.cell.grippers.sides import frame_along, pose
from duomind_core.cell.solids import GraspSpec, ObjectSpec, Solid
from duomind_core.errors import InputError

TIP_LENGTH = 0.009  # from their frame to the fingertips [m]
FORCE = 35.0  # where none is stated [N]
_SUCTION = "; a suction cup may take it (`tool.suction`)"


@dataclass(frozen=True, eq=False, kw_only=True)
class Fingers:
    """Their frame lies between the closed pads, `length` behind the fingertips. The left finger opens along +y."""

    X_tip_tcp: Array
    joints: tuple[str, ...]  # that are driven: both slides, or a linkage's leader
    links: tuple[str, str]  # that carry the pads, left and right
    widths: Array  # (N,) openings, from 0 to the stroke [m]
    positions: Array  # (N, joints) at those openings [m or rad]
    retreats: Array  # (N,) how far the pads then lie behind where they close [m]
    speed: float  # of each finger [m/s]
    force: float  # with which each presses [N]
    pad_width: float  # along x [m]
    thickness: float  # of a fingertip, along y [m]
    palm: float  # how far an object may reach behind the pads' middle [m]
    gap: float = 0.0  # between the pads at an opening of 0 [m]

    arrival_room: float = 0.003  # between each finger and the object, at least, as the hand arrives [m]
    open_room: float = 0.004  # the same, as planned for [m]
    clearance: float = 0.0065  # of the fingertips from what the object stands on [m]
    least_clearance: float = 0.001  # the same, for a thin object [m]
    least_overlap: float = 0.004  # of the pads with the object [m]
    shallow_depth: float = 0.012  # of the pads' middle behind the object's face, if the usual one has no room [m]
    shift: float = 0.03  # along a long object, which leaves room for a second hand [m]
    max_skew: float = 0.25  # of a mesh's face against a pad [rad]
    friction: float = 1.0
    # The moment that a grip bears about each axis, over `force`, as the simulated Franka Hand does [m].
    slip_levers: tuple[float, float, float] = (1.2 / FORCE, 0.55 / FORCE, 1.2 / FORCE)
    swivel_lever: float = 0.25 / FORCE  # the same about y, without creeping in a fast move [m]
    pad_gap: float = 0.0015  # a pad this near an object touches it [m]
    pad_depth: float = 0.004  # and one this deep in it cannot be there [m]

    length = TIP_LENGTH

    @property
    def stroke(self) -> float:
        return float(self.widths[-1])

    @property
    def max_span(self) -> float:
        """Of an object that they take [m]."""
        return self.stroke + self.gap - 2 * self.arrival_room

    @property
    def depth(self) -> float:
        """To which the pads' middle goes behind an object's face, at most; any deeper and the palm would touch it."""
        return self.palm - 2 * self.open_room

    @property
    def swivel_moment(self) -> float:
        """Up to this moment about y, a load does not swivel [Nm]."""
        return self.swivel_lever * self.force

    def joint_positions(self, width: ArrayLike) -> Array:
        """Of `joints`, (..., joints), at one opening or many."""
        return np.stack([np.interp(np.asarray(width), self.widths, column) for column in self.positions.T], axis=-1)

    def width_at(self, positions: ArrayLike) -> float:
        """The opening at these positions of `joints`."""
        widths = []
        for position, column in zip(np.atleast_1d(positions), self.positions.T, strict=True):
            order = slice(None, None, 1 if column[-1] > column[0] else -1)
            widths.append(np.interp(position, column[order], self.widths[order]))
        return float(np.mean(widths))

    def retreat(self, width: float) -> float:
        return float(np.interp(width, self.widths, self.retreats))

    def fits(self, span: float) -> bool:
        return self.gap < span <= self.max_span

    def tcp_poses(self, X_parent_pads: Array, width: float) -> Array:
        """The pose of their frame, or a batch of such, if the middle of the pads has this one at that opening."""
        X_parent_tcp = X_parent_pads.copy()
        X_parent_tcp[..., :3, 3] += self.retreat(width) * X_parent_pads[..., :3, 2]
        return X_parent_tcp

    def grasps(self, item: ObjectSpec) -> list[Grasp]:
        """Those that the file declares; or else square ones on a primitive, and antipodal ones on a mesh."""
        if item.grasps:
            pinches = [declared_pinch(item, declared) for declared in item.grasps]
        elif item.geometry:
            pinches = [(pinch.X_object_pads, pinch.span) for pinch in self._pads.pinches(item)]
        else:
            pinches = list({X.tobytes(): (X, span) for X, span in self._square_pinches(item)}.values())
        if fitting := [(X_object_pads, span - self.gap) for X_object_pads, span in pinches if self.fits(span)]:
            return [Grasp(self.tcp_poses(X_object_pads, width), width) for X_object_pads, width in fitting]
        if item.grasps:
            raise InputError("none of its `grasps` fits the fingers")
        raise InputError(self.too_wide(item))

    def too_wide(self, item: ObjectSpec) -> str:
        most = f"{self.max_span * 1e3:.0f} mm"
        if item.geometry:
            return f"it has no two opposite faces that are at most {most} apart, with room for the fingers{_SUCTION}"
        if 2 * min(item.half_extents) <= self.gap:
            return f"it is too narrow: the closed fingers are {self.gap * 1e3:.1f} mm apart"
        return f"it is too wide every way: the fingers take at most {most}{_SUCTION}"

    def too_thin(self, height: float) -> str | None:
        """For an object that lies on a surface."""
        if height < (least := self.least_clearance + self.least_overlap) - 1e-4:
            return f"it is {height * 1e3:.0f} mm tall, and the fingers need {least * 1e3:.0f} mm{_SUCTION}"
        return None

    def load(self, force: Array, moment: Array) -> float:
        sliding = hypot(force[0], force[2]) / (2 * self.friction)
        return max(sliding, float(np.linalg.norm(moment / self.slip_levers))) / self.force

    def holds(self, item: ObjectSpec, X_tcp_object: Array, width: float) -> bool:
        """Whether both pads touch the object."""
        return -self.pad_depth <= self._pad_gap(item, X_tcp_object, width) < self.pad_gap

    def have_missed(self, item: ObjectSpec, X_tcp_object: Array, width: float) -> bool:
        """Whether they have closed through where the object should be."""
        return self._pad_gap(item, X_tcp_object, width) < -self.pad_depth

    def closing_width(self, item: Solid, X_object_tcp: Array, width: float) -> float | None:
        """The opening at which pads that close from about `width` meet the object. None if one of them misses it."""
        frame, opened = X_object_tcp[:3, :3], width + self.gap + 2 * self.pad_gap
        middle = X_object_tcp[:3, 3] @ frame - (0.0, 0.0, self.retreat(width))
        ways = self._pads.touch(item, frame, middle[None], np.array([opened]))[1][0].min(1)
        return max(float(opened - ways.sum()) - self.gap, 0.0) if ways.sum() < opened else None

    def _pad_gap(self, item: ObjectSpec, X_tcp_object: Array, width: float) -> float:
        """From the object to the pad that is further from it; negative inside it."""
        points = self._pad_points * (1.0, (width + self.gap) / 2, 1.0) - (0.0, 0.0, self.retreat(width))
        gaps = item.gaps((points - X_tcp_object[:3, 3]) @ X_tcp_object[:3, :3])
        return float(gaps.reshape(2, -1).min(1).max())

    @cached_property
    def _pad_points(self) -> Array:
        """All over both pads, since a corner or a round object touches one at one place only.

        They keep off its rim, so that fingers which only press on an object do not seem to hold it.
        """
        grid, x, z = np.linspace(-1, 1, 7), self.pad_width / 2 - 0.002, self.length - 0.002
        return np.array([(across * x, side, along * z) for side, across, along in product((1, -1), grid, grid)])

    @cached_property
    def _pads(self) -> Pads:
        return Pads(
            half_width=self.pad_width / 2,
            half_length=self.length,
            spans=(max(self.gap, 0.0), self.max_span),
            room=self.thickness + 2 * self.open_room,
            depth=self.depth,
            clearances=(self.clearance, self.least_clearance),
            max_skew=self.max_skew,
        )

    def _square_pinches(self, item: ObjectSpec) -> Iterator[tuple[Array, float]]:
        """On its main shape. Last come those that stop short of the table under a low object."""
        axes, half = np.eye(3), item.half_extents
        sides = [(*side, 3 - side[0] - side[2]) for side in product(range(3), (-1, 1), range(3)) if side[0] != side[2]]
        for depth, shift, (along, sign, across, third) in product((self.depth, self.shallow_depth), (0, 1, -1), sides):
            if shift and (half[third] < self.shift + self.pad_width / 2 or not (item.box or third == 2)):
                continue
            # On a round side the pads must meet its widest part.
            round_side = item.sphere or (item.cylinder and 2 not in (along, across))
            back = 0 if round_side else max(half[along] - depth, 0)
            position = shift * self.shift * axes[third] - back * sign * axes[along]
            yield pose(frame_along(sign * axes[along], axes[across]), position + 0.0), 2 * half[across]
        for along, sign, across, _ in sides:
            roomy = 2 * half[along] >= self.clearance + self.least_overlap
            back = self.length + (self.clearance if roomy else self.least_clearance) - half[along]
            if back > 0 and not self.too_thin(2 * half[along]) and (item.box or along == 2):
                yield pose(frame_along(sign * axes[along], axes[across]), -back * sign * axes[along]), 2 * half[across]


def declared_pinch(item: ObjectSpec, declared: GraspSpec) -> tuple[Array, float]:
    """The pose of the pads' middle in the object's frame, centred on the piece that they close on, and its span."""
    xyz, across = np.array(declared.xyz), np.array(declared.across)
    piece = item.piece_at(xyz)
    assert piece is not None
    if piece.geometry:  # From inside, the rays end on the two faces around the point.
        ahead, behind = np.minimum(item.cast_rays(np.array([xyz, xyz]), np.array([across, -across]))[0], item.radius)
        offset, span = (ahead - behind) / 2, ahead + behind
    else:
        offset, span = across @ (piece.xyz - xyz), 2 * piece.half_extent(across @ piece.pose[:3, :3])
    return pose(frame_along(np.array(declared.approach), across), xyz + offset * across), float(span)
