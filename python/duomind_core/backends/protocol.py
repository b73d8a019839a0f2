"""What a simulator or a set of robots must offer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from duomind_core.arrays import Array, Image


class Trajectory(Protocol):
    """One arm's committed motion, from now through to rest. Later stamps give the resting state."""

    @property
    def squeezing(self) -> bool:
        """Whether the fingers should close past their commanded width until they hold what is between them."""

    def sample(self, stamps: NDArray[np.int64]) -> tuple[Array, Array, Array]:
        """Positions, velocities and accelerations, each (stamps, joints)."""

    def widths(self, stamps: NDArray[np.int64]) -> Array:
        """The opening between the fingers [m]."""


@dataclass(frozen=True, slots=True)
class Measurement:
    """The cell at one instant. Arrays follow the cell file's order of arms."""

    stamp: int
    positions: Array  # (arms, joints)
    velocities: Array  # (arms, joints)
    widths: Array  # (arms,)
    # The bytes of one tf2_msgs/TFMessage: each object, `<arm>/tool`, `<arm>/left_finger` and `<arm>/right_finger`.
    tf: bytes


class Backend(Protocol):
    """Moves the arms and measures the cell. It is built from a `Cell` and a seed.

    One whose time stands still between ticks says so with the attribute `simulated = True`.
    """

    def measure(self) -> Measurement:
        """The newest state."""

    def advance(self, trajectories: Sequence[Trajectory]) -> None:
        """Follows one trajectory per arm, and returns when 20 ms have passed."""

    def close(self) -> None:
        """Releases the simulator or the robots."""


@runtime_checkable
class CameraBackend(Protocol):
    """What a back end with cameras offers as well."""

    def image(self, arm: str | None, width: int, height: int) -> Image:
        """The newest RGB frame from an arm's wrist camera or, for None, from the camera over the whole cell."""
