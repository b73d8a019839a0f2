"""Where a cell's fixtures and objects are, and what rests on what."""

from collections.abc import Collection
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from duomind_core.arrays import Array
from duomind_core.cell.cell import Cell

# Two faces this near count as touching [m].
CONTACT = 0.004
# A fixture that starts this far above the highest base is a ceiling, not a surface [m].
_OVERHEAD = 0.85


class Layout:
    """One pose for each fixture and object. Arrays follow `names`: the fixtures, then the objects."""

    def __init__(self, cell: Cell, poses: Array) -> None:
        self.cell = cell
        self.names = tuple(cell.solids)
        self.index = {name: index for index, name in enumerate(self.names)}
        self.poses = poses
        self.is_object = np.arange(len(self.names)) >= len(cell.spec.fixtures)
        solids = cell.solids.values()
        self._half = np.array([solid.half_extents for solid in solids]).reshape(-1, 3)
        self._cylinder = np.array([solid.kind == "cylinder" for solid in solids], dtype=bool)
        self._sphere = np.array([solid.kind == "sphere" for solid in solids], dtype=bool)
        self._measure()

    @classmethod
    def of_file(cls, cell: Cell) -> Self:
        return cls(cell, np.array([solid.pose for solid in cell.solids.values()]).reshape(-1, 4, 4))

    def _measure(self) -> None:
        up, half = np.abs(self.poses[:, 2, :3]), self._half
        round_height = half[:, 0] * np.hypot(up[:, 0], up[:, 1]) + half[:, 2] * up[:, 2]
        half_height = np.where(self._sphere, half[:, 0], np.where(self._cylinder, round_height, (up * half).sum(1)))
        self.tops = self.poses[:, 2, 3] + half_height
        self.bottoms = self.poses[:, 2, 3] - half_height
        across = np.sqrt((half**2 * (1 - np.minimum(up, 1) ** 2)).sum(1))
        # Of the smallest upright cylinder around each.
        self.radii = np.where(self._sphere | (self._cylinder & (up[:, 2] > 0.99)), half[:, 0], across)

    def move(self, name: str, X_world: Array) -> None:
        self.poses[self.index[name]] = X_world
        self._measure()

    def pose(self, name: str) -> Array:
        pose: Array = self.poses[self.index[name]]
        return pose

    def xy(self, name: str) -> Array:
        return self.pose(name)[:2, 3]

    def top(self, name: str) -> float:
        return float(self.tops[self.index[name]])

    def bottom(self, name: str) -> float:
        return float(self.bottoms[self.index[name]])

    def radius(self, name: str) -> float:
        return float(self.radii[self.index[name]])

    def distances(self, xy: ArrayLike) -> Array:
        """From a point, or rows of points, to each solid's outline as seen from above; negative inside it."""
        offsets = np.asarray(xy)[..., None, :] - self.poses[:, :2, 3]
        local = np.abs(np.einsum("...ni,nij->...nj", offsets, self.poses[:, :2, :3]))
        excess = local - self._half
        radial = np.hypot(local[..., 0], local[..., 1]) - self._half[:, 0]
        standing = self._cylinder & (np.abs(self.poses[:, 2, 2]) > 0.99)
        excess[..., 0] = np.where(standing, radial, excess[..., 0])
        excess[..., 1] = np.where(standing, -np.inf, excess[..., 1])
        excess = np.where(np.abs(self.poses[:, 2, :3]) > 0.99, -np.inf, excess)
        outline = np.linalg.norm(np.maximum(excess, 0), axis=-1) + np.minimum(excess.max(-1), 0)
        return np.where(self._sphere, np.linalg.norm(offsets, axis=-1) - self._half[:, 0], outline)

    def select(self, chosen: ArrayLike, *, without: Collection[str] = ()) -> list[str]:
        """The names at which `chosen` is true, lowest top first."""
        indices = sorted(np.flatnonzero(chosen), key=lambda index: self.tops[index])
        return [self.names[index] for index in indices if self.names[index] not in without]

    def column(self, xy: ArrayLike, *, without: Collection[str] = ()) -> list[str]:
        """All that lies at this point of the plane, lowest first."""
        ceiling = max(base[2, 3] for base in self.cell.bases.values()) + _OVERHEAD
        return self.select((self.distances(xy) <= 0) & (self.is_object | (self.bottoms < ceiling)), without=without)

    def support(self, name: str) -> str | None:
        """What lies next under the object's centre, touching it or not."""
        below = (self.distances(self.xy(name)) <= 0) & (self.tops <= self.bottom(name) + CONTACT)
        return next(reversed(self.select(below, without=[name])), None)

    def rests_on(self, name: str, support: str) -> bool:
        return self.support(name) == support and self.bottom(name) - self.top(support) <= CONTACT

    def lying_on(self, name: str) -> list[str]:
        """The objects anywhere above this one that would be disturbed if it were lifted, lowest first."""
        higher = self.is_object & (self.bottoms > self.pose(name)[2, 3])
        inner = np.minimum(self.radius(name), self._half[self.index[name]].min())
        over = self.distances(self.xy(name)) < inner - CONTACT
        over |= self.distances(self.poses[:, :2, 3])[:, self.index[name]] < 0
        return self.select(higher & over, without=[name])
