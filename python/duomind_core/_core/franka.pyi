from collections.abc import Sequence

from duomind_core.arrays import Array

from .control import RealTimeArms

FRANKA_LINK_VERSION: str
FRANKA_PLAYBACK_DELAY: int

class FrankaClient:
    """Python's link to the FR3 driver."""

    def __init__(self, X_world_bases: Sequence[Array], command_socket: int, report_file: int, /) -> None: ...
    def refresh(self) -> None:
        """Copies each arm's newest state, which the other members then use."""

    def read(self, stamp: int, now: int, /) -> tuple[Array, Array, Array, list[str]]:
        """Positions, velocities, forces and faults at `stamp`. Read the clock for `now` after `refresh`."""

    def follow(self, trajectories: Sequence[object], now: int, /) -> None: ...
    def following(self, arm: int, /) -> bool: ...
    def refused_count(self, arm: int, /) -> int: ...
    def least_success_rate(self, arm: int, /) -> float: ...
    @property
    def timing(self) -> tuple[int, int, int]:
        """Ticks, missed ticks, and the worst lateness [ns]."""

class FrankaArms(RealTimeArms):
    """The tick thread's link to the FR3 driver."""

    def __init__(self, X_world_bases: Sequence[Array], command_socket: int, report_file: int, /) -> None: ...
    def set_epoch(self, epoch: int, /) -> None: ...
    def set_width(self, arm: int, width: float, /) -> None: ...
    @property
    def timing(self) -> tuple[int, int, int]: ...
