"""A suction cup: where it seals, and what the seal bears."""

from dataclasses import dataclass
from functools import cached_property
from math import hypot, pi

import numpy as np

from duomind_core.arrays import Array

_LIP_POINTS = 24


@dataclass(frozen=True, eq=False, kw_only=True)
class SuctionCup:
    """A round cup whose lip lies in the xy plane of its frame."""

    X_tip_tcp: Array
    radius: float  # of the lip [m]
    vacuum: float  # [Pa]
    friction: float
    give: float = 0.002  # how far the lip flexes to meet a surface [m]

    stroke = length = 0.0

    @property
    def force(self) -> float:
        """With which the air presses an object against a sealed cup [N]."""
        return self.vacuum * pi * self.radius**2

    @cached_property
    def lip(self) -> Array:
        """Points (N, 3) all round the lip."""
        angles = np.arange(_LIP_POINTS) * 2 * pi / _LIP_POINTS
        return self.radius * np.column_stack((np.cos(angles), np.sin(angles), np.zeros(_LIP_POINTS)))

    def seals(self, gaps: Array) -> bool:
        """`gaps` run along z from each point of `lip` to one object's surface [m], and are infinite past its edge."""
        return bool((np.abs(gaps) <= self.give).all())

    def load(self, force: Array, moment: Array) -> float:
        """What a pull leaves of `force` presses on the lip, and has to keep the object from tipping and sliding."""
        tipping = hypot(moment[0], moment[1]) / self.radius
        sliding = hypot(force[0], force[1], moment[2] / self.radius) / self.friction
        return max(float(force[2]) + max(tipping, sliding), 0.0) / self.force
