"""Two fingers that close on an object: sliding ones, or those of a linkage, whose pads advance as they close."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from duomind_core.arrays import Array

TIP_LENGTH = 0.009  # from their frame to the fingertips [m]
FORCE = 35.0  # where none is stated [N]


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
    palm: float  # how far an object may reach behind the frame [m]
    gap: float = 0.0  # between the pads at an opening of 0 [m]

    length = TIP_LENGTH

    @property
    def stroke(self) -> float:
        return float(self.widths[-1])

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
