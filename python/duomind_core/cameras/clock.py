"""Carries a moment on this machine's monotonic clock over to the back end's."""

from collections import deque
from time import monotonic_ns

_STEP = 20_000_000  # ns; a measurement's stamp is the start of the step in which it was taken
_KEPT = 25


class CameraClock:
    """The tick's thread sets it, and any thread may read it."""

    def __init__(self) -> None:
        self.stamp = 0  # of the last measurement
        self.restarted_at = 0  # when it last went back, on the monotonic clock
        self._offsets: deque[int] = deque([0], maxlen=_KEPT)
        self._is_set = False

    def set(self, stamp: int) -> None:
        now = monotonic_ns()
        if stamp < self.stamp:
            self.restarted_at = now
        if stamp < self.stamp or not self._is_set:
            self._offsets = deque([stamp - now], maxlen=_KEPT)
        self._offsets.append(stamp - now)
        self.stamp, self._is_set = stamp, True

    def stamp_of(self, monotonic: int) -> int:
        """The measurement that was taken soonest after its stamp relates the two clocks best."""
        offsets = tuple(self._offsets)
        return monotonic + min(max(offsets), offsets[-1] + _STEP)
