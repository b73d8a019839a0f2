"""Object poses that a user's own perception hands in. docs/object-poses.md is the manual."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from duomind_core._core import TransformCache, checked_pose
from duomind_core.arrays import Array
from duomind_core.backends.protocol import Backend, DisturbableBackend
from duomind_core.cell.cell import Cell
from duomind_core.cell.values import unknown
from duomind_core.errors import InputError, TransformError, require_between
from duomind_core.poses import has_moved, pose_keys
from duomind_core.runtime.controller import Controller
from duomind_core.runtime.perception import OLDEST_SIGHTING, Perception
from duomind_core.runtime.pose_filter import PoseFilter
from duomind_core.runtime.state import WorkspaceState

_UNSTAMPED = 200_000_000  # ns; a pose of unknown age is taken to be no older
_FARTHEST = 40.0  # from the world's origin, along any axis [m]


class _GivenPose(NamedTuple):
    name: str
    X_world: Array
    stamp: int
    lateness: int  # how much earlier still it may have been seen [ns]


def checked_object_pose(cell: Cell, name: str, X_world: ArrayLike, age: float | None) -> Array:
    """A copy of the pose. Raises InputError for any argument of `set_object_pose` that is bad."""
    if not (isinstance(name, str) and name in cell.objects):
        is_fixture = isinstance(name, str) and name in cell.spec.fixtures
        raise InputError(
            f"{name} is a fixture, and cannot move" if is_fixture else unknown("object", str(name), cell.objects)
        )
    if age is not None:
        require_between("age", age, 0, OLDEST_SIGHTING * 1e-9)
    X_world_object = np.array(checked_pose(X_world, "X_world"))
    if (farthest := np.abs(cell.solids[name].centre_at(X_world_object)).max()) > _FARTHEST:
        raise InputError(f"X_world puts {name} {farthest:.0f} m from the origin; positions are in metres")
    return X_world_object


class GivenPoses:
    """Each is a sighting. Where /tf shows everything, a simulator moves the object; on other back ends it overrides."""

    def __init__(
        self, controller: Controller, backend: Backend, tf: TransformCache, perception: Perception | None
    ) -> None:
        self.waiting: deque[_GivenPose] = deque()
        self._controller, self._backend, self._tf, self._perception = controller, backend, tf, perception
        self._filters: dict[str, PoseFilter] = {}
        self._overrides: dict[str, tuple[Array, Array]] = {}  # each pose, and that on /tf when it was given

    def add(self, name: str, X_world: ArrayLike, age: float | None, now: int) -> None:
        """Any thread may call it. Raises InputError for a bad argument."""
        X_world_object = checked_object_pose(self._controller.cell, name, X_world, age)
        stamp = now - round((age or 0) * 1e9)
        self.waiting.append(_GivenPose(name, X_world_object, stamp, _UNSTAMPED if age is None else 0))

    def take(self, state: WorkspaceState, record: Callable[..., None]) -> dict[str, Array]:
        """Uses the waiting poses, and returns those of the objects that are not where /tf has them."""
        poses = {}
        while self.waiting:
            name, X_world, stamp, lateness = self.waiting.popleft()
            if name not in state.cell.objects:
                continue
            stamp = min(stamp, state.stamp)
            record("poses", object=name, **pose_keys(X_world), age=round((state.stamp - stamp) * 1e-9, 6))
            if self._perception:
                poses[name] = self._perception.give(name, X_world, stamp, state.stamp, lateness=lateness)
            elif not (self._is_carried(name) or self._is_as_shown(name, X_world, stamp)):
                if isinstance(self._backend, DisturbableBackend):
                    self._backend.move_object(name, X_world)
                    poses[name] = X_world
                else:
                    self._overrides[name] = X_world, self._tf.lookup("world", name)
        for name, (X_world, X_world_shown) in tuple(self._overrides.items()):
            if name in state.cell.objects and not has_moved(self._tf.lookup("world", name), X_world_shown):
                poses[name] = X_world
            else:
                del self._overrides[name]
        return poses

    def forget(self, name: str) -> None:
        """For an object that has been removed."""
        self._filters.pop(name, None)
        self._overrides.pop(name, None)

    def _is_carried(self, name: str) -> bool:
        return any(load and load[0] == name for load in map(self._controller.load, self._controller.cell.arms))

    def _is_as_shown(self, name: str, X_world: Array, stamp: int) -> bool:
        """Within the noise of the given poses, which must not shake a simulator's object about."""
        if name not in self._filters:
            self._filters[name] = PoseFilter(self._controller.cell.spec.objects[name])
        self._filters[name].add(stamp, X_world)
        self._overrides.pop(name, None)
        try:
            return self._filters[name].agrees(X_world, self._tf.lookup("world", name, stamp))
        except TransformError:  # It is from before the cell's start.
            return False
