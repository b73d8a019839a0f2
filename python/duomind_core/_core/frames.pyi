from collections.abc import Iterable, Sequence

from numpy.typing import ArrayLike
from typing_extensions import Buffer

from duomind_core.arrays import Array

class TransformCache:
    """The recent history of a tree of frames, as on /tf. Stamps are nanoseconds; ages and spans are seconds."""

    def __init__(
        self, *, history: float = 10.0, max_delay: float = 1.0, max_samples: int = 16384, max_frames: int = 10000
    ) -> None: ...
    def set(
        self, parent: str, child: str, stamp: int, xyz: ArrayLike, xyzw: ArrayLike, *, static: bool = False
    ) -> None:
        """Stores the child's pose in the parent."""

    def ingest(self, cdr: Buffer, *, static: bool = False) -> None:
        """Stores the good transforms of a CDR-encoded tf2_msgs/TFMessage, and then raises for any bad one."""

    def lookup(
        self, parent: str, child: str, stamp: int | None = None, *, max_age: float | None = None, now: int | None = None
    ) -> Array:
        """The child's 4x4 pose in the parent, interpolated at the stamp, or else the latest.

        `max_age` is measured from `stamp`, or else from `now`, or else from the cache's own present.
        """

    def lookup_many(
        self,
        parent: str,
        children: Iterable[str],
        stamp: int | None = None,
        *,
        max_age: float | None = None,
        now: int | None = None,
    ) -> Array:
        """As `lookup`, for N children at once: (N, 4, 4), with no write in between."""

    def stamps(self, parent: str, children: Sequence[str], *, now: int | None = None) -> list[int | None]:
        """For each child, the latest time at which it can be looked up: 2**63 - 1 if fixed, None if not connected."""

    def frames(self) -> list[str]:
        """The names of all frames, sorted."""

    def forget(self, frame: str) -> None:
        """Drops all that is known of where `frame` is."""

    def reset(self) -> None:
        """Starts a new epoch, keeping only the static edges."""

    def clear(self) -> None:
        """Starts a new epoch, keeping nothing."""

    @property
    def epoch(self) -> int:
        """Rises each time the whole tree starts over."""

    @property
    def newest_stamp(self) -> int | None:
        """Of any moving edge in this epoch."""

def xyz_xyzw(poses: ArrayLike) -> Array: ...
