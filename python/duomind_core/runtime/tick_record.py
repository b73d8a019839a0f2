"""What the tick's own thread hands to Python."""

from typing import Any, NamedTuple

from duomind_core.arrays import Array
from duomind_core.runtime.status import RawBlocker, State

# An arm's state, the kind and name of what blocks it and the body that is blocked, the seconds blocked, the residual.
ArmStatus = tuple[State, RawBlocker | None, float, float]


class TickRecord(NamedTuple):
    """What one tick measured and decided. Arrays and lists follow the cell's order of arms, or of zones."""

    number: int
    began: float  # on the monotonic clock [s]
    measured: dict[str, Any]  # those fields of a `Measurement` that the arms give
    commands: Array
    commanded_widths: Array
    statuses: list[ArmStatus]
    zone_holders: list[str | None]
    moving: bool
