"""Follows the object of a pick, to tell a drift that a grasp forgives from motion that it does not."""

from collections import deque
from itertools import pairwise
from math import sqrt

import numpy as np

from duomind_core.arrays import Array
from duomind_core.errors import MotionError
from duomind_core.runtime.live_cell import TICK, LiveCell

# The last stretch of a pick takes some 0.7 s at full speed, in which an object must move less than a grasp forgives.
_PICKABLE_SPEED = 0.006  # m/s
_SLOWED = 0.7  # of that, to which an object that has once been too fast must slow down
_GLANCE = 0.2  # s, of which two show whether a motion is steady
_STEADY = 1.3  # the most by which the speeds in those differ, as a ratio
_STRETCH, _STRETCHES = 0.6, 3  # s, and how many of them an object may keep moving for
_CREEPING = 0.0005  # m/s
_LONGEST_CHASE = 10.0  # s at full speed


class KeepsMovingError(MotionError):
    """An object moves too fast to be taken, which no other plan would change."""


class ObjectTrail:
    """Where an object has been since its pick's turn came. Call `extend` on every tick."""

    def __init__(self, live: LiveCell, name: str) -> None:
        self.name = name
        self._live, self._began = live, live.time
        self._poses: deque[tuple[float, Array]] = deque()
        self._trend = 0.0  # the speed that noisy sightings show, which their mean is slow to follow
        self._trending_since = live.time
        # A short move is bound by acceleration, so its time grows as the root of a lower `speed`.
        self._pickable_speed = _PICKABLE_SPEED * sqrt(live.cell.spec.speed)
        self._was_too_fast = False

    def extend(self) -> None:
        self._poses.append((self._live.time, self._live.state.objects[self.name]))
        while self._live.time - self._poses[0][0] > _STRETCH * _STRETCHES + 2 * TICK:
            self._poses.popleft()
        if self._live.perception:
            self._trend = self._live.perception.trend(self.name, self._live.measurement.stamp)
        if self._trend <= self._pickable_speed:
            self._trending_since = self._live.time

    def escaping_speed(self) -> float | None:
        """Its speed [m/s], once it has kept moving too fast for so long that the pick should fail."""
        if self._live.time - self._trending_since >= _STRETCH * _STRETCHES:
            return self._trend
        speeds = self._speeds(_STRETCH, _STRETCHES, self._pickable_speed)
        return speeds[-1] if speeds else None

    def is_too_fast(self) -> bool:
        """Whether it moves steadily, and faster than a grasp forgives."""
        speeds = self._speeds(_GLANCE, 2, self._pickable_speed)
        too_fast = self._trend > self._pickable_speed or (bool(speeds) and max(speeds) < _STEADY * min(speeds))
        if too_fast and not self._was_too_fast:  # Or one at just that speed would stop and start the arm for ever.
            self._was_too_fast, self._pickable_speed = True, self._pickable_speed * _SLOWED
        return too_fast

    def is_drifting(self) -> bool:
        """Whether it moves steadily, and an arm that follows it may still get it."""
        in_time = self._live.time - self._began < _LONGEST_CHASE / self._live.cell.spec.speed
        return in_time and bool(self._trend or self._speeds(_GLANCE, 2, _CREEPING))

    def _speeds(self, seconds: float, count: int, least: float) -> list[float]:
        """Over each of the last `count` spans, oldest first. It is empty unless all are above `least`, beyond noise."""
        live = self._live
        if live.time - self._poses[0][0] < seconds * count - TICK / 2:
            return []
        noise = live.perception.standard_error(self.name) if live.perception else 0.0
        item = live.cell.spec.objects[self.name]
        speeds: list[float] = []
        for newer, older in pairwise(self._pose_at(live.time - back * seconds) for back in range(count + 1)):
            shift = np.linalg.norm(item.centre_at(newer) - item.centre_at(older))
            swing = np.abs(newer[:3, :3] - older[:3, :3]).max() * min(item.half_extents)
            if (way := float(max(shift, swing))) <= least * seconds + noise:
                return []
            speeds.insert(0, way / seconds)
        return speeds

    def _pose_at(self, time: float) -> Array:
        return next((X_world for at, X_world in reversed(self._poses) if at < time + TICK / 2), self._poses[0][1])
