"""Averages an object's sightings for as long as they differ by no more than their noise."""

from collections import deque

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.solids import ObjectSpec

_WINDOW = 128  # sightings that are averaged, and from which their noise is estimated
_LEAST_RESIDUALS = 3  # from which the noise counts as known
_LONGEST_GAP = 1_000_000_000  # ns; sightings further apart say nothing of noise
_REPEATING = 250_000_000  # ns for which the very same pose is the same sighting, sent again
# The rows that are filtered hold the centre [m], and then the entries of the rotation [about rad].
_SHIFT, _TURN = slice(0, 3), slice(3, 12)
_EXACT = np.repeat([1e-4, 2e-3], [3, 9])  # less noise is not filtered
_IMPLAUSIBLE = np.repeat([0.03, 0.3], [3, 9])  # a larger residual is motion
# The median length of Gaussian noise in one and in three dimensions, in standard deviations.
_MEDIAN_1D, _MEDIAN_3D = 0.6745, 1.538
_TREND = 2_000_000_000  # ns of sightings to which a steady motion is fitted
_MISFIT = 1.5  # standard deviations; sightings that lie further from that line show a jump instead
_SIGNIFICANT = 5.5  # standard deviations, which noise alone hardly ever passes


class SightingNoise:
    """The standard deviation of sightings, from how far each lies off the line between its neighbours.

    Steady motion leaves no such residual, and the median passes over jumps.
    """

    def __init__(self) -> None:
        self.deviations = np.zeros(12)  # of a row's entries; all zero while the sightings are exact, or too few
        self._latest: deque[tuple[int, Array]] = deque(maxlen=3)
        self._residuals = np.empty((_WINDOW, 12))
        self._count = 0

    @property
    def is_known(self) -> bool:
        return self._count >= _LEAST_RESIDUALS

    @property
    def limits(self) -> Array:
        """The changes in a row that noise does not explain. They are wider while it is known only roughly."""
        limits: Array = np.maximum(self.deviations, _EXACT) * _SIGNIFICANT * (1 + 3 / max(self._count, 1))
        return limits

    def is_repeat(self, stamp: int, row: Array) -> bool:
        return bool(self._latest and stamp - self._latest[-1][0] < _REPEATING and (row == self._latest[-1][1]).all())

    def add(self, stamp: int, row: Array) -> None:
        if self._latest and not 0 < stamp - self._latest[-1][0] <= _LONGEST_GAP:
            self._latest.clear()
        self._latest.append((stamp, row))
        if len(self._latest) < 3:
            return
        (start, first), (middle, second), (end, third) = self._latest
        share = (middle - start) / (end - start)
        residual = np.abs(first + share * (third - first) - second) / (1 + share**2 + (1 - share) ** 2) ** 0.5
        if (residual < _IMPLAUSIBLE).all():
            self._residuals[self._count % _WINDOW] = residual
            self._count += 1
            if self.is_known and (self._count < 24 or self._count % 8 == 0):
                self._estimate()

    def _estimate(self) -> None:
        """A depth camera is worst along one axis, so each entry has its own. A few sightings tell their mean better."""
        residuals = self._residuals[: self._count]
        shifts, turns = (np.linalg.norm(residuals[:, part], axis=1) for part in (_SHIFT, _TURN))
        means = np.repeat([np.median(shifts), np.median(turns) / 2**0.5], [3, 9]) / _MEDIAN_3D
        deviations = np.maximum(np.median(residuals, axis=0) / _MEDIAN_1D, means)
        self.deviations = deviations * (deviations > _EXACT).any()


class PoseFilter:
    """The mean of an object's sightings since it last moved, in one frame: the world's, or that of a hand.

    Exact sightings pass unchanged, as do the first few, until their noise is known.
    """

    def __init__(self, item: ObjectSpec) -> None:
        self.noise = SightingNoise()
        self.span = 0  # ns for which the sightings have agreed
        self._since: int | None = None
        self._centre = item.centre
        self._recent: deque[tuple[int, Array]] = deque()  # stamps and centres, whether or not they agree
        self._rows = np.empty((0, 12))

    @property
    def is_noisy(self) -> bool:
        return bool(self.noise.deviations.any())

    @property
    def count(self) -> int:
        """How many sightings the mean is worth."""
        return len(self._rows)

    @property
    def shift_error(self) -> float:
        """The standard error of the mean's centre, along its worst axis [m]."""
        return float(self.noise.deviations[_SHIFT].max() / max(self.count, 1) ** 0.5)

    @property
    def turn_error(self) -> float:
        """The standard error of the mean's rotation [rad]."""
        return float(self.noise.deviations[_TURN].max() / max(self.count, 1) ** 0.5)

    def restart(self, X_frame_object: Array, error: float) -> None:
        """Forgets the sightings for a pose that is known otherwise, with that standard error [m]."""
        worth = min(int((self.noise.deviations[_SHIFT].max() / error) ** 2), _WINDOW)
        self._rows = np.tile(self._row(X_frame_object), (worth, 1))
        self.span, self._since = 0, None
        self._recent.clear()

    def trend(self) -> float:
        """The speed of a steady motion that noise hides from one sighting to the next [m/s], or 0 if none is plain."""
        if not self.is_noisy or len(self._recent) < 2 * _LEAST_RESIDUALS:
            return 0.0
        stamps, centres = zip(*self._recent, strict=True)
        times, offsets = np.subtract(stamps, stamps[0]) * 1e-9, centres - np.mean(centres, axis=0)
        times -= times.mean()
        velocity = times @ offsets / max(times @ times, 1e-9)
        deviations = np.maximum(self.noise.deviations, _EXACT)[_SHIFT]
        fits = ((offsets - times[:, None] * velocity).std(axis=0) < _MISFIT * deviations).all()
        is_plain = np.linalg.norm(velocity / deviations) * (times @ times) ** 0.5 > _SIGNIFICANT
        return float(np.linalg.norm(velocity)) if fits and is_plain else 0.0

    def agrees(self, X_frame_object: Array, other: Array) -> bool:
        """Whether the noise of one sighting explains the difference between two poses."""
        difference = np.abs(self._row(X_frame_object) - self._row(other))
        return self.is_noisy and bool((difference < self.noise.limits).all())

    def add(self, stamp: int, X_frame_object: Array, *, learn: bool = True) -> Array:
        """The best pose, given this sighting too. Without `learn`, it does not count toward the noise."""
        row = self._row(X_frame_object)
        if not (self.count and self.noise.is_repeat(stamp, row)):
            if learn:
                self.noise.add(stamp, row)
            self._rows = np.vstack((self._rows[1 - _WINDOW :], row))
            self._recent.append((stamp, row[_SHIFT]))
            while stamp - self._recent[0][0] > _TREND or len(self._recent) > _WINDOW:
                self._recent.popleft()
        self._since = stamp if self._since is None else self._since
        self.span = stamp - self._since
        if not self.is_noisy:
            self._rows = self._rows[-1 if self.noise.is_known else -_LEAST_RESIDUALS - 1 :]
            return X_frame_object
        while moved_at := self._change_point():
            self._rows, self.span, self._since = self._rows[moved_at:], 0, stamp
        return self._pose(self._rows.mean(axis=0))

    def _change_point(self) -> int:
        """The row from which the mean differs most plainly from that before, or 0 if noise explains them all."""
        if (count := self.count) < 2:
            return 0
        before = np.arange(1, count)[:, None]
        sums = (self._rows - self._rows.mean(axis=0)).cumsum(axis=0)[:-1]
        changes = np.abs(sums) / self.noise.limits / np.sqrt(before * (count - before) / count)
        scores = np.maximum(np.linalg.norm(changes[:, _SHIFT], axis=1), changes[:, _TURN].max(axis=1))
        return int(scores.argmax()) + 1 if scores.max() > 1 else 0

    def _row(self, X_frame_object: Array) -> Array:
        """A slight turn would swing an origin that lies far from a mesh, so the centre stands for the position."""
        rotation = X_frame_object[:3, :3]
        return np.concatenate((rotation @ self._centre + X_frame_object[:3, 3], rotation.ravel()))

    def _pose(self, row: Array) -> Array:
        left, _, right = np.linalg.svd(row[_TURN].reshape(3, 3))
        X_frame_object = np.eye(4)
        X_frame_object[:3, :3] = left @ right
        X_frame_object[:3, 3] = row[_SHIFT] - X_frame_object[:3, :3] @ self._centre
        return X_frame_object
