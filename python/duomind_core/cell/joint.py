"""One joint of a serial arm. Units are rad, or m for a prismatic joint, and seconds."""

from typing import NamedTuple

from duomind_core.arrays import Array


class Envelope(NamedTuple):
    """A vendor's speed limit toward either end: sqrt(2 x deceleration x distance to that end) - offset."""

    lower: float
    upper: float
    deceleration: float
    offset: float


class Mimic(NamedTuple):
    """A joint that is at `multiplier` times the position of the free joint `leader`, plus `offset`."""

    leader: str
    multiplier: float = 1.0
    offset: float = 0.0


class Joint(NamedTuple):
    """Turns about, or slides along, the z axis of its own frame. Its parent is the joint before it, or the base."""

    name: str
    X_parent_joint: Array
    lower: float
    upper: float
    max_speed: float
    max_acceleration: float
    max_jerk: float
    prismatic: bool = False
    envelope: Envelope | None = None
    mimic: Mimic | None = None  # its own limits then do not count
