"""The time by which real arms are driven."""

import time


class RobotClock:
    """Reads like the wall clock, as the stamps on /tf do, but runs on the monotonic one and so never steps."""

    def __init__(self) -> None:
        self.epoch = time.time_ns() - time.monotonic_ns()  # what it adds to the monotonic clock

    def now(self) -> int:
        return time.monotonic_ns() + self.epoch

    def sleep_until(self, stamp: int) -> None:
        time.sleep(max(stamp - self.now(), 0) * 1e-9)

    def skew(self) -> int:
        """How far the wall clock has been stepped ahead of this one [ns]."""
        return time.time_ns() - self.now()

    def shift(self, nanoseconds: int) -> None:
        self.epoch += nanoseconds
