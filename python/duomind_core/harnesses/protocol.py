"""What passes between an adapter and its team."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any, Protocol

from numpy.typing import ArrayLike

from duomind_core.arrays import Array, Image

SettingsSource = str | PathLike[str] | Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Sample:
    """What a harness shows of the cell."""

    joints: Sequence[ArrayLike]  # by arm
    openings: Sequence[float]  # of the fingers, from 0 to 1
    images: Mapping[str | None, Image]  # by arm, and the global one under None
    late: Collection[str] = ()  # arms that are shown as they were one waypoint ago


@dataclass(frozen=True, slots=True)
class Waypoint:
    joints: Sequence[Array]  # by arm
    openings: Sequence[float]  # 0 is closed and 1 open. They may lie outside that, and are -inf to press.


class Team(Protocol):
    """The agents and the guard, in this process or another."""

    arms: tuple[str, ...]
    joint_counts: dict[str, int]  # by arm
    sentences: dict[str, str]  # that each arm's policy was last given
    results: list[Any]  # of the runs that have ended; each has its `failure`

    def step(self, sample: Sample, task: str | None = None) -> list[Waypoint]:
        """The harness must execute all of them before the next call. The first call after `end` starts an episode.

        Once the agents are done, or the run has failed, the arms stand still. A run that cannot start raises here.
        """

    def end(self) -> None:
        """Ends the episode, if one is running, and finishes its record."""
