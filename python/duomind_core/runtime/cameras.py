"""The cell's cameras, and what one arm may see: the whole cell, and the view from its own wrist."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any, cast
from weakref import finalize

import numpy as np
from numpy.typing import NDArray

from duomind_core._core import TransformCache
from duomind_core.arrays import Array, Image
from duomind_core.backends.protocol import (
    Backend,
    CameraBackend,
    DepthBackend,
    NetworkBackend,
    RenderingBackend,
    traits_of,
)
from duomind_core.cameras.clock import CameraClock
from duomind_core.cameras.feeds import Feed, OnDemandFeed, ThreadedFeed
from duomind_core.cameras.frames import DEFAULT_FOVY_DEG, Frame, Intrinsics
from duomind_core.cameras.protocol import CameraSource, Capture, DepthSource, close_source
from duomind_core.cameras.sources import open_source, open_topic
from duomind_core.cell.cameras import CameraSpec
from duomind_core.cell.cell import Cell
from duomind_core.cell.ros2 import Ros2Spec
from duomind_core.cell.values import unknown
from duomind_core.errors import BackendError, CameraError, InputError
from duomind_core.runtime.state import MAX_AGE

Size = tuple[int, int]  # width, height


class Rig:
    """The cameras of the cell file. `sources` replaces where some of them get their pictures.

    On a real clock it waits for each camera's first picture, and raises CameraError if one cannot be had.
    """

    def __init__(
        self, cell: Cell, backend: Backend, tf: TransformCache, sources: Mapping[str, CameraSource] | None = None
    ) -> None:
        self._cell, self._backend, self._tf = cell, backend, tf
        self.specs, self.clock = cell.spec.cameras, CameraClock()
        self._feeds: dict[str, Feed] = {}
        self._depth_feeds: dict[str, Feed] = {}
        self._network = backend.network if self.specs and isinstance(backend, NetworkBackend) else None
        self._timeout = (cell.spec.ros2 or Ros2Spec()).timeout if self.specs else 0.0
        self._sources = dict(sources or {})
        for name in self._sources:
            self.spec(name)
        # Also at exit, where a thread that is still inside a driver would abort the process.
        self._finalizer = finalize(self, _close, self._depth_feeds, self._feeds)
        try:
            for name, spec in self.specs.items():
                if feed := self._open(name, self._sources.get(name)):
                    self._feeds[name] = feed
                if spec.sees_obstacles:
                    self._depth_feeds[name] = self._open_depth(name)
            self._await_pictures(self._all_feeds())
        except BaseException:
            self.close()
            raise

    def spec(self, camera: str) -> CameraSpec:
        """Its entry in the cell file. Raises InputError for an unknown name."""
        if not isinstance(camera, str) or camera not in self.specs:
            raise InputError(unknown("camera", str(camera), self.specs))
        return self.specs[camera]

    def newest(self, camera: str) -> Frame | None:
        """The last frame, however old, or None before the first. It never waits for a real camera.

        A simulation draws one, if the last is older than the camera's frame period.
        """
        self.spec(camera)
        return self._feeds[camera].newest() if camera in self._feeds else None

    def fresh(self, camera: str) -> Frame:
        """As `newest`, but raises CameraError for a camera that has failed or whose frame is past its `max_age`."""
        return self._feed(camera).fresh()

    def depth(self, camera: str) -> Frame:
        """As `fresh`, for a camera that has `obstacles`: depths along z, as floats [m] or uint16 [mm]."""
        if not self.spec(camera).sees_obstacles:
            raise CameraError(f"camera {camera} has no depth images: it lacks `obstacles: true`")
        return self._depth_feeds[camera].fresh()

    def check(self, camera: str) -> None:
        """Raises as `fresh` does, but never has a simulation draw, so it can be called on every tick."""
        self._feed(camera).check()

    def X_world_camera(self, frame: Frame) -> Array:
        """Where the camera was when it took the frame. Raises TransformError if /tf does not cover that time."""
        return self.pose_at(frame.camera, frame.stamp)

    def pose_at(self, camera: str, stamp: int) -> Array:
        """As `X_world_camera`, for any `stamp` [ns]."""
        spec = self.spec(camera)
        if spec.arm is None:
            return spec.pose
        X_world_tool = self._tf.lookup("world", f"{spec.arm}/tool", stamp, max_age=MAX_AGE)
        return X_world_tool @ np.linalg.solve(self._cell.tools[spec.arm], spec.pose)

    @property
    def has_failed(self) -> bool:
        return any(feed.has_failed for feed in self._all_feeds())

    def recover(self) -> None:
        """Opens the cameras that have failed again. That may hold up the tick, so the arms must be at rest."""
        failed = [feed for feed in self._all_feeds() if feed.has_failed]
        for feed in failed:
            feed.recover()
        self._await_pictures(failed)

    def close(self) -> None:
        self._finalizer()

    def _open(self, name: str, given: CameraSource | None) -> Feed | None:
        spec, backend, traits = self.specs[name], self._backend, traits_of(self._backend)
        source = given
        if source is None and isinstance(backend, RenderingBackend):
            source = _Reader(lambda: Capture(backend.render(name), Intrinsics.declared(spec)))
        if source is not None and traits.simulated:
            return OnDemandFeed(name, spec, self.clock, source)
        if source is not None:
            return ThreadedFeed(name, spec, self.clock, lambda _: source, paced=True)
        if spec.source is None or not spec.source.has_colour or traits.simulated:
            return None

        opened, network = self._sources, self._network  # A feed that held the rig would keep it from being freed.

        def open_again(failed: CameraSource | None) -> CameraSource:
            close_source(failed)
            opened[name] = open_source(spec, network=network, ros_clock=traits.ros_clock)
            return opened[name]

        return ThreadedFeed(name, spec, self.clock, open_again, paced=spec.source.topic is not None)

    def _open_depth(self, name: str) -> Feed:
        spec, backend, traits = self.specs[name], self._backend, traits_of(self._backend)
        opened, network, topic = self._sources, self._network, spec.source and spec.source.depth_topic
        if isinstance(opened.get(name), DepthSource):
            source = _Reader(lambda: cast(DepthSource, opened[name]).read_depth())
        elif isinstance(backend, DepthBackend):
            source = _Reader(lambda: Capture(backend.render_depth(name), Intrinsics.declared(spec)))
        elif topic and not traits.simulated:

            def open_again(failed: CameraSource | None) -> CameraSource:
                close_source(failed)
                return open_topic(spec, topic, network=network, ros_clock=traits.ros_clock)

            return ThreadedFeed(name, spec, self.clock, open_again, paced=True, depth=True)
        else:
            lack = "the back end draws none" if traits.simulated else "its `source` needs `realsense` or `depth_topic`"
            raise CameraError(f"camera {name} has `obstacles`, but no depth images: {lack}")
        if traits.simulated:
            return OnDemandFeed(name, spec, self.clock, source, depth=True)
        return ThreadedFeed(name, spec, self.clock, lambda _: source, paced=True, depth=True)

    def _all_feeds(self) -> list[Feed]:
        return [*self._feeds.values(), *self._depth_feeds.values()]

    def _await_pictures(self, feeds: Collection[Feed]) -> None:
        for feed in feeds:
            if isinstance(feed, ThreadedFeed):
                feed.await_first(self._timeout)

    def _feed(self, camera: str) -> Feed:
        source = self.spec(camera).source
        if camera not in self._feeds:
            lack = "the back end is simulated" if source and source.has_colour else "it has no `source`"
            lack += " of colour" if source and not source.has_colour else ""
            raise CameraError(f"camera {camera} has no frames: {lack}, and the back end does not draw it")
        return self._feeds[camera]


def _close(*kinds: Mapping[str, Feed]) -> None:
    for feeds in kinds:
        for feed in feeds.values():
            feed.close()


class _Reader:
    """A function as a source, with nothing of its own to close."""

    def __init__(self, read: Callable[[], Capture | NDArray[Any] | None]) -> None:
        self._read = read

    def read(self) -> Capture | NDArray[Any] | None:
        return self._read()


class Cameras:
    """What an arm's model or policy is shown: the global camera and its own wrist's, never another's.

    Call it between ticks, so that both frames show one instant.

    Args:
        cell, rig: With a `cameras` section in the cell, frames come from the rig, at their own sizes.
        backend: Without that section, it draws default views.
        global_size, wrist_size: The width and height of those [pixels].
    """

    def __init__(
        self,
        cell: Cell,
        backend: Backend,
        rig: Rig | None = None,
        *,
        global_size: Size = (512, 384),
        wrist_size: Size = (128, 128),
    ) -> None:
        if cell.spec.cameras and rig is None:
            raise InputError("the cell declares its cameras, so their rig is needed: `team.live.cameras`")
        if not cell.spec.cameras and not isinstance(backend, CameraBackend):
            raise CameraError(f"{type(backend).__name__} has no cameras: give the cell file a `cameras` section")
        for size in (global_size, wrist_size):
            if len(size) != 2 or not all(isinstance(side, int) and side > 0 for side in size):
                raise InputError(f"a camera's size must be (width, height) in whole pixels, got {size}")
        self._cell, self._backend, self._rig = cell, backend, rig if cell.spec.cameras else None
        self._clock = rig.clock if rig else CameraClock()
        self._sizes = {"global": global_size, "wrist": wrist_size}

    def views(self, arm: str, wanted: Collection[str] | None = None) -> dict[str, str | None]:
        """The camera of each view of `arm`, "global" and "wrist", or None for a default view.

        A view that is lacking is left out. Raises InputError if that leaves none, or one of `wanted` is lacking.
        """
        self._cell.index(arm)
        names = {"global": self._cell.spec.camera_of(None), "wrist": self._cell.spec.camera_of(arm)}
        views = {view: name for view, name in names.items() if name or not self._rig}
        for view in wanted or (() if views else names):
            if view not in views:
                lack = "is fixed" if view == "global" else f"has `arm: {arm}`"
                raise InputError(f"{arm} needs a {view} camera, and none in the cell's `cameras` {lack}")
        return {view: name for view, name in views.items() if wanted is None or view in wanted}

    def frames(self, arm: str, wanted: Collection[str] | None = None) -> dict[str, Frame]:
        """The frames of `arm` by view, all or those `wanted`. Raises CameraError for one that is stale."""
        return {
            view: self._rig.fresh(name) if self._rig and name else self._default(arm, view)
            for view, name in self.views(arm, wanted).items()
        }

    def capture(self, arm: str, wanted: Collection[str] | None = None) -> dict[str, Image]:
        """The RGB images of `frames`, for `arm` and the views `wanted`. They are shared, and so read-only."""
        return {view: frame.image for view, frame in self.frames(arm, wanted).items()}

    def check(self, arm: str, wanted: Collection[str] | None = None) -> None:
        """Checks, without drawing, that `capture` would work for `arm` and the views `wanted`."""
        for name in self.views(arm, wanted).values():
            if self._rig and name:
                self._rig.check(name)

    def _default(self, arm: str, view: str) -> Frame:
        assert isinstance(self._backend, CameraBackend)
        width, height = self._sizes[view]
        frame = self._backend.image(arm if view == "wrist" else None, width, height)
        if frame.shape != (height, width, 3) or frame.dtype != "uint8":
            raise BackendError(f"expected a uint8 frame of {(height, width, 3)}, got {frame.dtype} {frame.shape}")
        lens = replace(Intrinsics.from_fov(width, height, DEFAULT_FOVY_DEG), guessed=True)
        return Frame(view, self._clock.stamp, frame, lens)
