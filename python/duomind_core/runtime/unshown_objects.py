"""Stands in for a back end that shows everything on /tf, but has not heard of an object that was added."""

from collections.abc import Sequence

from duomind_core._core import TransformCache
from duomind_core.arrays import Array
from duomind_core.backends.protocol import Measurement
from duomind_core.poses import xyz_xyzw
from duomind_core.runtime.controller import Controller
from duomind_core.transport.cdr import TfEncoder


def pose_message(name: str, stamp: int, X_world: Array) -> bytes:
    return TfEncoder([("world", name)]).encode(stamp, xyz_xyzw(X_world[None]))


class UnshownObjects:
    """Each lies where it was added or left, and follows a hand that holds it, until /tf first shows it."""

    def __init__(self, controller: Controller) -> None:
        self._controller = controller
        self._poses: dict[str, Array] = {}
        self._shown = TransformCache()

    def add(self, name: str, X_world: Array) -> None:
        self._poses[name] = X_world
        self._shown.forget(name)

    def remove(self, name: str) -> None:
        self._poses.pop(name, None)
        self._shown.forget(name)

    def complete(self, measurement: Measurement) -> Sequence[bytes]:
        """Its messages on /tf, and ours."""
        if not self._poses:
            return measurement.tf
        for message in measurement.tf:
            self._shown.ingest(message)
        stamps = self._shown.stamps("world", list(self._poses))
        self._poses = {name: X for (name, X), stamp in zip(self._poses.items(), stamps, strict=True) if stamp is None}
        for arm in self._controller.cell.arms:
            if (load := self._controller.load(arm)) and load[0] in self._poses:
                self._poses[load[0]] = self._shown.lookup("world", f"{arm}/tool") @ load[1]
        return [*measurement.tf, *(pose_message(name, measurement.stamp, X) for name, X in self._poses.items())]
