"""Reads the ROS 2 messages that carry joints and time, as plain CDR in either byte order."""

import struct
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from duomind_core.arrays import Array
from duomind_core.errors import InputError

MAX_NAMES = 4096
MAX_POINTS = 10_000

_ORDERS = {b"\x00\x00": ">", b"\x00\x01": "<"}


@dataclass(frozen=True, slots=True)
class JointState:
    """`positions` and `velocities` have one value for each name, or are empty."""

    stamp: int
    names: tuple[str, ...]
    positions: Array
    velocities: Array


@dataclass(frozen=True, slots=True)
class JointTrajectory:
    stamp: int
    names: tuple[str, ...]
    times: NDArray[np.int64]  # of each point, in ns after the start
    points: Array  # (points, orders, joints): positions, velocities, accelerations, as far as all points have them


class Cursor:
    def __init__(self, message: bytes) -> None:
        if message[:2] not in _ORDERS:
            raise InputError(f"expected a plain CDR message, got one that starts with {message[:2].hex() or 'nothing'}")
        self._order, self._body, self._at = _ORDERS[message[:2]], memoryview(message)[4:], 0

    @property
    def offset(self) -> int:
        """How many of the message's bytes have been read."""
        return self._at + 4

    def _take(self, size: int, alignment: int) -> memoryview:
        start = self._at + -self._at % alignment
        self._at = start + size
        if self._at > len(self._body):
            raise InputError("the message ends too early")
        return self._body[start : self._at]

    def count(self, limit: int = 2**32) -> int:
        count: int = struct.unpack(f"{self._order}I", self._take(4, 4))[0]
        if count > limit:
            raise InputError(f"the message has a list of {count:,} entries; the limit is {limit:,}")
        return count

    def time(self) -> int:
        seconds, nanoseconds = struct.unpack(f"{self._order}iI", self._take(8, 4))
        return int(seconds * 1_000_000_000 + nanoseconds)

    def text(self) -> str:
        return str(self._take(self.count(), 1)[:-1], errors="replace")

    def header_and_names(self) -> tuple[int, tuple[str, ...]]:
        stamp, _ = self.time(), self.text()
        return stamp, tuple(self.text() for _ in range(self.count(MAX_NAMES)))

    def numbers(self, names: int) -> Array:
        if (count := self.count()) not in (0, names):
            raise InputError(f"the message has {names} names and {count} values")
        return self.doubles(count)

    def doubles(self, count: int) -> Array:
        return np.frombuffer(self._take(8 * count, 8 if count else 1), f"{self._order}f8")

    def octets(self, count: int) -> memoryview:
        return self._take(count, 1)


def decode_clock(message: bytes) -> int:
    return Cursor(message).time()


def decode_bool(message: bytes) -> bool:
    return bool(Cursor(message).octets(1)[0])


def decode_string(message: bytes) -> str:
    return Cursor(message).text()


def decode_joint_state(message: bytes) -> JointState:
    cursor = Cursor(message)
    stamp, names = cursor.header_and_names()
    return JointState(stamp, names, cursor.numbers(len(names)), cursor.numbers(len(names)))


def decode_joint_trajectory(message: bytes) -> JointTrajectory:
    cursor = Cursor(message)
    stamp, names = cursor.header_and_names()
    times, points, orders = [], [], 3
    for _ in range(cursor.count(MAX_POINTS)):
        point = [cursor.numbers(len(names)) for _ in range(4)]
        orders = next((order for order in range(orders) if not len(point[order])), orders)
        points.append(point)
        times.append(cursor.time())
    if not orders:
        raise InputError("a point of the trajectory has no positions")
    values = np.array([point[:orders] for point in points], np.float64).reshape(len(points), orders, len(names))
    return JointTrajectory(stamp, names, np.array(times, np.int64), values)
