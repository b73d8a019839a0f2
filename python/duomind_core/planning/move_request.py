"""What a skill asks of the motion planner."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from duomind_core.arrays import Array

# For each fixture or object, what may touch it: the load alone, the fingers too, or the hand as well.
Touches = dict[str, Literal["load", "fingers", "gripper"]]


@dataclass(frozen=True, slots=True)
class Corridor:
    """A straight stretch at one end of a move, on which contact is declared."""

    length: float
    touches: Touches
    width: float | None = None  # of the fingers at its outer end
    direction: tuple[float, float, float] = (0.0, 0.0, 1.0)  # away from the contact


@dataclass(frozen=True, slots=True)
class MoveRequest:
    """Out through one corridor, across to any one of the goals, in through another, and then the fingers."""

    poses: Array | None = None  # of the tool point, in the world
    position_only: bool = False  # their rotations then do not count
    joints: Array | None = None
    straight: bool = False
    pace: float = 1.0  # the share of the fastest timing at which it runs
    speed: float | None = None  # of the tool on a straight move or a path [m/s]
    # In place of a goal, (N, 4, 4): the tool goes to the first, then through the rest on straight lines at `speed`.
    # No other arm interrupts that. The approach runs along the tool's z, and its touches hold to the end.
    path: Array | None = None
    any_heading: bool = False  # all of the path's poses may turn by one angle about the tool's z
    dwell: float = 0.0  # how long the arm stays at rest at the end, as part of the move [s]
    max_force: float = 0.0  # makes the arm compliant all the way [N]
    until_force: float = 0.0  # at which the move stops [N]
    outside_zones: bool = False
    departure: Corridor | None = None
    approach: Corridor | None = None
    width: float | None = None  # of the fingers on arrival
    final_width: float | None = None
    grip: Literal["keep", "grasp", "release"] = "keep"
    drop: float = 0.0  # how far a released object will fall
    object: str | None = None  # what a grasp takes
    # The move is planned afresh if one of these objects is found anywhere else before the grip changes.
    relies_on: Mapping[str, Array] = field(default_factory=dict)
