"""What a source of pictures must offer."""

from dataclasses import dataclass
from math import isfinite
from numbers import Integral
from typing import Any, Protocol, runtime_checkable

from numpy.typing import NDArray

from duomind_core.arrays import Image
from duomind_core.cameras.frames import Intrinsics
from duomind_core.errors import InputError


@dataclass(frozen=True, slots=True, eq=False)
class Capture:
    """A picture, with whatever else its source knows."""

    image: NDArray[Any]  # RGB or, from `read_depth`, depths
    intrinsics: Intrinsics | None = None
    age: float = 0.0  # s from the exposure until now
    stamp: int | None = None  # of the exposure, from a source that is on the back end's clock

    def __post_init__(self) -> None:
        if not isfinite(self.age) or not isinstance(self.stamp, Integral | None):
            raise InputError(f"an age must be finite and a stamp whole nanoseconds, got {self.age} and {self.stamp}")


class CameraSource(Protocol):
    """Where one camera's pictures come from. It may be a `ClosableSource` too."""

    def read(self) -> Capture | Image | None:
        """Waits for the next picture. None says that none came in a while; an exception, that the camera has failed.

        On a real clock a thread of its own calls this again and again. A simulation calls it when it needs a frame.
        """


@runtime_checkable
class DepthSource(Protocol):
    """A source that also measures depth, through the same pose and lens."""

    def read_depth(self) -> Capture | NDArray[Any] | None:
        """As `read`, on another thread, for (height, width) depths along z: floats in metres, or uint16 millimetres."""


@runtime_checkable
class ClosableSource(Protocol):
    """A source that holds a device or a connection."""

    def close(self) -> None:
        """Releases it, when the cell closes or the camera is opened again."""


@runtime_checkable
class DiagnosticSource(Protocol):
    """A source that can explain a lack of pictures."""

    @property
    def silence(self) -> str | None:
        """Why no frame comes, as far as is known."""


def close_source(source: CameraSource | None) -> None:
    """Closes `source`, if it has anything to release."""
    if isinstance(source, ClosableSource):
        source.close()
