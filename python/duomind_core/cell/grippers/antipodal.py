"""Finds where two flat pads can close on a mesh: on opposite faces, with room for both fingers to slide on."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from math import cos, pi
from typing import NamedTuple

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.grippers.sides import approaches, bounds, centre_of_mass, frame_along, pose, steps
from duomind_core.cell.solids import ObjectSpec, Solid

_ROWS, _COLUMNS = 48, 160  # of a depth image, at most
_ROW_SPACING, _COLUMN_SPACING = 0.003, 0.0015  # at least [m]
_DIRECTIONS, _TRIED, _KEPT = 4, 12, 6  # for each side; for each direction and depth; for each side
_APART = 0.01  # between grasps that are kept [m]
_TOUCHING = 0.0003  # a point this much further from a pad than the nearest one touches it too [m]
_STEEP = 0.25  # the greatest part of a face's normal along the approach, if the fingers are to close on it
_PAD_GRID = np.array(list(product(np.linspace(-1, 1, 7), [0.0], np.linspace(-1, 1, 5))))
# What counts as much as that distance between the grasp and the centre of mass [m].
_POINT_CONTACT, _NEAR_THE_TABLE = 0.01, 0.03


class Pinch(NamedTuple):
    X_object_pads: Array
    span: float  # between the pads [m]
    cost: float  # about the lever of the object's weight [m]


@dataclass(frozen=True, kw_only=True)
class Pads:
    """Lengths are in metres. The frame lies in the middle of both pads."""

    half_width: float
    half_length: float
    spans: tuple[float, float]  # the least and the most
    room: float  # that an open finger needs beside the object
    depth: float  # to which they go past the object's top, at most
    clearances: tuple[float, float]  # of the fingertips from its far side: as a rule, and at least
    max_skew: float  # of a face against a pad [rad]

    def pinches(self, item: ObjectSpec) -> list[Pinch]:
        """From every side, the best first."""
        centre, kept = centre_of_mass(item), []
        for approach in approaches(item):
            frames = (frame_along(approach, across) for across in _closing_directions(item, approach))
            found = [pinch for frame in frames for pinch in self._in_frame(item, frame, centre @ frame)]
            kept += _spread(sorted(found, key=lambda pinch: pinch.cost))
        return sorted(kept, key=lambda pinch: pinch.cost)

    def touch(self, item: Solid, frame: Array, middles: Array, spans: Array) -> tuple[Array, Array, Array]:
        """Closes pads that stand `spans` apart round `middles`, which are given along the axes of `frame`.

        Returns points of a pad (P, 3), and for each middle, side and point its way to the object and the skew there.
        """
        grid = _PAD_GRID * (self.half_width - 0.002, 0.0, self.half_length - 0.002)
        inward = np.array([[0.0, -1.0, 0.0], [0.0, 1.0, 0.0]])[:, None]
        starts = middles[:, None, None] + grid - inward * spans[:, None, None, None] / 2
        directions = np.broadcast_to(inward @ frame.T, starts.shape).reshape(-1, 3)
        ways, normals = item.cast_rays(starts.reshape(-1, 3) @ frame.T, directions)
        return grid, ways.reshape(starts.shape[:-1]), np.abs(normals @ frame[:, 1]).reshape(starts.shape[:-1])

    def _in_frame(self, item: ObjectSpec, frame: Array, centre: Array) -> Iterator[Pinch]:
        """A depth image along z shows, for each depth of the fingertips, what they would have to pass."""
        low, high = bounds(item, frame)
        dx, dy = np.maximum((high - low)[:2] / (_ROWS, _COLUMNS), (_ROW_SPACING, _COLUMN_SPACING))
        xs, ys = steps(low[0], high[0], centre[0], dx), steps(low[1] - dy, high[1] + dy, centre[1], dy)
        starts = np.stack(np.meshgrid(xs, ys, [low[2] - 0.01], indexing="ij"), axis=-1).reshape(-1, 3)
        tops = (low[2] - 0.01 + item.cast_rays(starts @ frame.T, frame[:, 2])[0]).reshape(len(xs), len(ys))
        under_pad = np.abs(xs[:, None] - xs) <= self.half_width + dx
        tops = np.array([tops[rows].min(0) for rows in under_pad])
        usual, deepest = (high[2] - self.half_length - clearance for clearance in self.clearances)
        depths = np.minimum([min(centre[2], low[2] + self.depth), low[2] + self.depth / 2, centre[2], usual], usual)
        for z in dict.fromkeys([*depths.round(4).tolist(), deepest]):
            runs = [(x, *run) for x, row in zip(xs, tops < z + self.half_length, strict=True) for run in _runs(row, ys)]
            runs = [run for run in runs if run[2] <= self.spans[1] + 2 * dy and run[3] >= self.room]
            runs.sort(key=lambda run: np.hypot(run[0] - centre[0], run[1] - centre[1]))
            if chosen := runs[:_TRIED]:
                x, y, spans, _ = np.array(chosen).T
                middles, charge = np.column_stack((x, y, np.full(len(x), z))), _NEAR_THE_TABLE * (z == deepest)
                yield from self._closed(item, frame, middles, spans + 2 * dy, centre, charge)

    def _closed(
        self, item: ObjectSpec, frame: Array, middles: Array, spans: Array, centre: Array, charge: float
    ) -> Iterator[Pinch]:
        grid, all_ways, all_facing = self.touch(item, frame, middles, spans)
        for middle, opened, ways, facing in zip(middles, spans, all_ways, all_facing, strict=True):
            nearest = ways.min(1)
            span = float(opened - nearest.sum())
            # Further in than the outline, the pads would be under something that the fingers meet first.
            if not (self.spans[0] <= span <= self.spans[1] and nearest.max() < self.room / 4):
                continue
            opposed = ((ways <= nearest[:, None] + _TOUCHING) & (facing >= cos(self.max_skew))).all(0)
            if opposed.any():
                middle[1] += (nearest[1] - nearest[0]) / 2
                lever = np.linalg.norm((centre - middle) * (1.0, 1.0, 0.3)) + abs(grid[opposed, 0].mean())
                cost = lever + _POINT_CONTACT * (1 - opposed.mean()) + charge
                yield Pinch(pose(frame, frame @ middle), span, round(float(cost), 5))


def _closing_directions(item: ObjectSpec, approach: Array) -> list[Array]:
    """The normals of the faces along the approach that have the most area, and differ by 20 degrees or more."""
    assert item.geometry
    side = frame_along(approach)
    a, b, c = item.geometry.surface.triangles.transpose(1, 0, 2)
    normals = np.cross(b - a, c - a) @ side
    areas = np.linalg.norm(normals, axis=1)
    steep = np.abs(normals[:, 2]) < _STEEP * areas
    angles, areas = np.arctan2(normals[steep, 1], normals[steep, 0]) % pi, areas[steep]
    degrees = np.degrees(angles).round().astype(int) % 180
    totals, found = np.bincount(degrees, areas, 180), list[Array]()
    while totals.any() and len(found) < _DIRECTIONS:
        best = (totals / totals.max()).round(6).argmax()
        angle = angles[np.where(degrees == best, areas, -1).argmax()]
        found.append(side @ (np.cos(angle), np.sin(angle), 0.0))
        totals[(best + np.arange(-19, 20)) % 180] = 0
    return found


def _runs(filled: Array, ys: Array) -> Iterator[tuple[float, float, float]]:
    """Each stretch of a row, from one filled part to the same or a later one: its middle, span, and room outside."""
    edges = np.diff(filled.astype(int), prepend=0, append=0)
    starts, ends = ys[edges[:-1] > 0].tolist(), ys[edges[1:] < 0].tolist()
    rooms = [np.inf, *(start - end for start, end in zip(starts[1:], ends, strict=False)), np.inf]
    for first, start in enumerate(starts):
        for last, end in enumerate(ends[first:], start=first):
            yield (start + end) / 2, end - start, min(rooms[first], rooms[last + 1])


def _spread(pinches: list[Pinch]) -> list[Pinch]:
    """The first few that differ in place or direction."""
    kept: list[Pinch] = []
    for pinch in pinches:
        differences = (np.abs(pinch.X_object_pads - other.X_object_pads) for other in kept)
        if len(kept) < _KEPT and all(X[:3, 3].max() > _APART / 2 or X[:3, :3].any() for X in differences):
            kept.append(pinch)
    return kept
