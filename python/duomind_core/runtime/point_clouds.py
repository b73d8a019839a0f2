"""Points and depth images as a controller's obstacles. docs/point-clouds.md is the manual."""

import logging
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import inf
from numbers import Real
from threading import Lock

import numpy as np
from numpy.typing import ArrayLike, NDArray

from duomind_core import _core
from duomind_core.arrays import Array
from duomind_core.backends.protocol import TICK
from duomind_core.cameras.depth import pinhole_depths
from duomind_core.cameras.frames import Intrinsics
from duomind_core.errors import InputError
from duomind_core.runtime.controller import Controller

MAX_SOURCES = 128
MAX_POINTS = 1 << 24
OLDEST = 0.9  # s; the controller remembers where the arms were for a second
STAMP_DOUBT = 40_000_000  # ns by which a real sensor's stamp may be off
_UNSTAMPED = 200_000_000  # ns; a cloud of unknown age is taken to be no older
_KEPT_TICKS = 50
_KEPT_NEWS = 256

Span = tuple[int, int]  # two stamps between which a cloud was taken


@dataclass(frozen=True, slots=True)
class CloudSummary:
    """What has become of one source's points."""

    source: str
    points: int  # that were finite, or pixels with a depth
    far: int  # out of the arms' reach
    known: int  # on an arm, a load, a fixture, an object or the floor
    strays: int
    voxels: int  # that are now obstacles


def checked_points(points: ArrayLike) -> NDArray[np.float32]:
    """The `points` as (N, 3). An organized cloud, (height, width, 3), will do too. Else raises InputError."""
    try:
        given = np.asarray(points)
    except ValueError:
        raise InputError("points must be an array (N, 3), but their rows differ in length") from None
    if given.shape == (0,):
        given = given.reshape(0, 3)
    if given.dtype.kind not in "fiu" or given.ndim not in (2, 3) or given.shape[-1] != 3:
        raise InputError(f"points must be numbers of shape (N, 3), in the world; got {given.dtype} {given.shape}")
    if given.size > 3 * MAX_POINTS:
        raise InputError(f"a cloud of {given.size // 3:,} points; the limit is {MAX_POINTS:,}")
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(given, np.float32).reshape(-1, 3)


class PointClouds:
    """What sensors see in the cell of `controller`. Each source has one cloud, and all of them are obstacles.

    Any thread may call it. The work is done on that thread, without the GIL and without holding up a tick.
    """

    def __init__(self, controller: Controller) -> None:
        self._controller, spec = controller, controller.cell.spec.point_clouds
        self._settings = _core.CloudSettings(voxel=spec.voxel, padding=spec.padding, min_points=spec.min_points)
        self._lock = Lock()  # The tick never takes it.
        self._objects_lock = Lock()  # keeps `_object_poses` in the order of the controller's objects
        self._clouds: dict[str, _core.PointCloud] = {}
        self._object_poses: deque[tuple[int, Array]] = deque(maxlen=_KEPT_TICKS)
        self._news: deque[tuple[CloudSummary, float]] = deque(maxlen=_KEPT_NEWS)
        self._lifetimes: dict[str, tuple[float, float]] = {}  # since when, and for how long
        self._warned: set[str] = set()

    def set_points(
        self, points: ArrayLike, *, source: str = "points", age: float | None = None, max_age: float | None = None
    ) -> CloudSummary:
        """Replaces the cloud of `source` by `points`. `age` and `max_age` are as in `Workcell.set_obstacle_points`."""
        rows, lifetime = checked_points(points), _lifetime(max_age)
        with self._lock:
            filtered = _core.filter_points(rows, self._known(source, self.span(age)), self._settings)
            return self._install(source, filtered, lifetime)

    def set_depth(
        self,
        source: str,
        image: ArrayLike,
        lens: Intrinsics,
        X_world_camera: ArrayLike,
        span: Span,
        *,
        max_age: float | None = None,
    ) -> CloudSummary:
        """Renews the cloud of `source` where the depth `image` sees it, and keeps the rest.

        It was taken through `lens` at `X_world_camera`, within `span`, and is stale after `max_age` [s].
        """
        (depths, lens), lifetime = pinhole_depths(image, lens), _lifetime(max_age)
        with self._lock:
            earlier, known = self._clouds.get(source), self._known(source, span)
            pinhole = lens.fx, lens.fy, lens.cx, lens.cy
            filtered = _core.filter_depth(depths, pinhole, X_world_camera, earlier, known, self._settings)
            return self._install(source, filtered, lifetime)

    def voxels(self) -> Array:
        """The centres of all voxels that are obstacles, (N, 3) in the world."""
        return np.vstack([np.empty((0, 3)), *(cloud.centres for cloud in self._clouds.values())])

    def span(self, age: float | None) -> Span:
        """When a cloud may have been taken that is `age` seconds old. Raises InputError if that is too old."""
        now = self._controller._stamp() + TICK
        if age is None:
            return now - _UNSTAMPED, now
        if not (isinstance(age, Real) and 0 <= age <= OLDEST):
            raise InputError(f"the age of a cloud must be from 0 to {OLDEST:g} s, got {age!r}")
        stamp = now - round(age * 1e9)
        return stamp - STAMP_DOUBT, stamp + STAMP_DOUBT

    def note_objects(self, stamp: int, object_poses: Array) -> None:
        """Keeps the `object_poses` of the tick at `stamp`, to take objects out of a late cloud where they stood."""
        self._object_poses.append((stamp, object_poses))

    @contextmanager
    def changing_objects(self) -> Iterator[None]:
        """Goes round a change in which objects the controller has."""
        with self._objects_lock:
            yield
            self._object_poses.clear()

    def take_news(self, time: float) -> list[CloudSummary]:
        """The clouds since the last call. Their `max_age` runs from this `time` [s]."""
        news = [self._news.popleft() for _ in range(len(self._news))]
        self._lifetimes.update((summary.source, (time, lifetime)) for summary, lifetime in news)
        return [summary for summary, _ in news]

    def overdue(self, time: float) -> str | None:
        """Says which cloud is past its `max_age` at `time` [s], if one is."""
        for source, (since, lifetime) in self._lifetimes.items():
            if time - since > lifetime:
                return f"the cloud {source!r} is stale: it has not been renewed within its `max_age` of {lifetime:g} s"
        return None

    def _known(self, source: str, span: Span) -> _core.KnownGeometry:
        if not isinstance(source, str):
            raise InputError(f"a cloud's source must be a name, got {source!r}")
        if source not in self._clouds and len(self._clouds) >= MAX_SOURCES:
            raise InputError(f"{MAX_SOURCES} sources have clouds already, which is the limit")
        with self._objects_lock:
            noted = tuple(self._object_poses)
            earlier = [poses for stamp, poses in noted if span[0] <= stamp <= span[1] and len(poses)]
            return _core.KnownGeometry(self._controller, *span, earlier)

    def _install(self, source: str, filtered: _core.FilteredCloud, lifetime: float) -> CloudSummary:
        clouds = {name: cloud for name, cloud in (self._clouds | {source: filtered.cloud}).items() if len(cloud)}
        _core.set_clouds(self._controller, list(clouds.values()))
        self._clouds = clouds
        counts = filtered.points, filtered.far, filtered.known, filtered.strays, len(filtered.cloud)
        self._news.append((summary := CloudSummary(source, *counts), lifetime))
        if summary.far == summary.points > 0 and source not in self._warned:
            self._warned.add(source)
            logging.getLogger(__name__).warning(
                "every point of the cloud %r is out of the arms' reach; is it in metres, and in the world?", source
            )
        return summary


def _lifetime(max_age: float | None) -> float:
    if max_age is not None and not (isinstance(max_age, Real) and max_age > 0):
        raise InputError(f"the `max_age` of a cloud must be above 0 s, got {max_age!r}")
    return inf if max_age is None else float(max_age)
