"""Takes the depth images of the cell's cameras to its point clouds."""

from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from duomind_core.cameras.frames import Frame, Intrinsics
from duomind_core.errors import CameraError, InputError, TransformError
from duomind_core.runtime.cameras import Rig
from duomind_core.runtime.point_clouds import OLDEST, STAMP_DOUBT, CloudSummary, PointClouds

_SIMULATED_PERIOD = 0.1  # s between looks, since a simulation has to draw each frame
_STARTING = 5_000_000_000  # ns that a camera has for its first frame


class DepthCameras:
    """Follows the cameras of `rig` that have `obstacles`. On a real clock, a thread of its own does the work.

    A wrist camera's frames are left out while the doubt in their stamps moves the view by more than `padding` [m].
    """

    def __init__(self, rig: Rig, clouds: PointClouds, *, padding: float, simulated: bool) -> None:
        self._rig, self._clouds, self._padding, self._simulated = rig, clouds, padding, simulated
        self._cameras = [name for name, spec in rig.specs.items() if spec.sees_obstacles]
        self._thread = ThreadPoolExecutor(1, "depth images")
        self._pending: dict[str, Future[None]] = {}
        self._tried: dict[str, int] = {}  # the stamp of each camera's last frame
        self._blind_since: dict[str, int] = {}
        self._failures: dict[str, str | None] = {}  # for each camera that has been looked through
        self._started_at: int | None = None
        self.failure: str | None = None  # as of the last look

    @property
    def has_looked(self) -> bool:
        """Through every camera."""
        return len(self._failures) == len(self._cameras)

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def look(self, now: int) -> None:
        """Starts on the newest frames. Call it once the arms' poses at `now` are known. It never waits for a camera."""
        if self._started_at is None or now < self._started_at:
            self._started_at = now
        failures = []
        for camera in self._cameras:
            try:
                self._look_through(camera, now)
            except CameraError as error:
                if self._simulated or self.has_looked or now - self._started_at > _STARTING:
                    failures.append(str(error))
        self.failure = next(filter(None, (*failures, *self._failures.values())), None)

    def set_image(self, camera: str, image: ArrayLike, *, age: float | None, max_age: float | None) -> CloudSummary:
        """For an image that the user has read, as in `Workcell.set_obstacle_depth`."""
        spec, span = self._rig.spec(camera), self._clouds.span(age)
        if not (spec.intrinsics or spec.fovy_deg or self._simulated):
            raise InputError(f"camera {camera} needs `intrinsics` or `fovy_deg` in the cell file, to place its depths")
        stamp = min(self._rig.clock.stamp, span[1] if age is None else span[1] - STAMP_DOUBT)
        X_world_camera = self._rig.pose_at(camera, stamp)
        return self._clouds.set_depth(camera, image, Intrinsics.declared(spec), X_world_camera, span, max_age=max_age)

    def _look_through(self, camera: str, now: int) -> None:
        tried = self._tried.get(camera)
        if self._simulated and tried is not None and 0 <= now - tried < _SIMULATED_PERIOD * 1e9:
            return
        frame = self._rig.depth(camera)
        if frame.intrinsics.guessed:
            self._failures[camera] = f"camera {camera} has no `intrinsics`, in the cell file or from its source"
            return
        if now - frame.stamp > OLDEST * 1e9:
            raise CameraError(f"camera {camera} is stale: depth images must come within {OLDEST:g} s")
        if pending := self._pending.get(camera):
            if not pending.done():
                return
            self._pending.pop(camera).result()
        if frame.stamp == tried or frame.stamp > now:  # Ticks that Python takes in late know no pose for it yet.
            return
        try:
            if not self._is_steady(frame):
                return
            work = partial(self._take_in, frame, self._rig.X_world_camera(frame))
        except TransformError:
            raise CameraError(f"camera {camera} took its frame at a time for which its pose is not known") from None
        self._tried[camera] = frame.stamp
        if self._simulated:
            work()
        else:
            with suppress(RuntimeError):  # It takes no work once Python is exiting, when the arms must still brake.
                self._pending[camera] = self._thread.submit(work)

    def _is_steady(self, frame: Frame) -> bool:
        """For a point a metre away, a radian counts as a metre."""
        if self._simulated:
            return True
        now, before = (self._rig.pose_at(frame.camera, frame.stamp - back) for back in (0, STAMP_DOUBT))
        return bool(np.abs(now - before).max() <= self._padding)

    def _take_in(self, frame: Frame, X_world_camera: ArrayLike) -> None:
        camera, spec, doubt = frame.camera, self._rig.specs[frame.camera], 0 if self._simulated else STAMP_DOUBT
        span = frame.stamp - doubt, frame.stamp + doubt
        try:
            summary = self._clouds.set_depth(camera, frame.image, frame.intrinsics, X_world_camera, span)
        except InputError as error:
            self._failures[camera] = f"camera {camera}: {error}"
            return
        # A wrist camera may be too near to measure anything, or face the open room.
        if summary.points or spec.arm:
            self._blind_since.pop(camera, None)
        elif frame.stamp - self._blind_since.setdefault(camera, frame.stamp) > spec.max_age * 1e9:
            self._failures[camera] = f"camera {camera} is blind: no pixel has had a depth for {spec.max_age:g} s"
            return
        self._failures[camera] = None
