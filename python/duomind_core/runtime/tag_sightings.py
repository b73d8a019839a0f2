"""Runs the tag tracker beside the tick, and hands its sightings on as /tf messages."""

import logging
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

import numpy as np

from duomind_core.arrays import Array
from duomind_core.backends.protocol import Backend, Measurement, TfPublishingBackend, traits_of
from duomind_core.cameras.frames import Frame
from duomind_core.errors import CameraError, TransformError
from duomind_core.poses import xyz_xyzw
from duomind_core.runtime.cameras import Rig
from duomind_core.runtime.controller import Controller
from duomind_core.runtime.perception import Perception
from duomind_core.tracking.tracker import Shot, Sighting, Tracker
from duomind_core.transport.cdr import TfEncoder

# Between looks [ns]. A simulation has to draw each frame, which costs far more than finding the tags in it.
_REAL_PERIOD, _SIMULATED_PERIOD = 100_000_000, 300_000_000
_STAMP_DOUBT = 30_000_000  # by which a frame's stamp may be off [ns]
_STARTING = 5_000_000_000  # ns that a camera has for its first frame
# A wrist camera's frames are left out while the doubt in their stamps moves the view by more than this [m, or rad].
_STEADY = 0.003


class TagSightings:
    def __init__(
        self, controller: Controller, backend: Backend, rig: Rig, cameras: Sequence[str], perception: Perception
    ) -> None:
        self._cameras = list(cameras)
        self._controller, self._rig, self._perception = controller, rig, perception
        traits = traits_of(backend)
        self._frames = traits.frames
        self._publish = backend.publish_tf if isinstance(backend, TfPublishingBackend) else None
        self._period = _SIMULATED_PERIOD if traits.simulated else _REAL_PERIOD
        self._thread = None if traits.simulated else ThreadPoolExecutor(1, "tracking")
        self._started_at: int | None = None
        self._looked_at: int | None = None
        self._used: dict[str, int] = {}  # the stamp of each camera's last frame
        self.failure: str | None = None  # of a camera, as of the last look
        self.has_looked = False  # through every camera
        self.read_tags()

    def read_tags(self) -> None:
        """Takes the tags of the objects that the cell has now, and drops the sightings that are under way."""
        self._tracker = Tracker(self._controller.cell)
        self._encoders = {
            name: TfEncoder([(self._frames.get("world", "world"), self._frames.get(name, name))])
            for name, item in self._controller.cell.spec.objects.items()
            if item.tag
        }
        self._pending: Future[list[Sighting]] | None = None

    def add_to(self, measurement: Measurement) -> Measurement:
        """With the sightings that are ready, and a fault if a camera is dead. It never waits."""
        messages = []
        if self._pending and self._pending.done():
            done, self._pending = self._pending, None
            for sighting in done.result():
                messages.append(self._encoders[sighting.name].encode(sighting.stamp, xyz_xyzw(sighting.X_world[None])))
                if self._publish:
                    self._publish(messages[-1])
            self.has_looked = all(camera in self._used for camera in self._cameras)
        if self.failure:
            measurement = replace(measurement, faults={**measurement.faults, "tags cannot be tracked": self.failure})
        return replace(measurement, tf=(*measurement.tf, *messages)) if messages else measurement

    def look_often(self) -> None:
        """As on a real clock."""
        self._period = _REAL_PERIOD

    def look(self, now: int) -> None:
        """Starts on the newest frames, if it is time. Call it once the arms' poses at `now` are known."""
        if self._looked_at is not None and 0 <= now - self._looked_at < self._period:
            return
        if self._started_at is None or now < self._started_at:
            self._started_at = now
        self._looked_at, self.failure, frames = now, None, []
        for camera in tuple(self._cameras):
            try:
                frames += self._measurable(self._rig.fresh(camera))
            except CameraError as error:
                if self.has_looked or now - self._started_at > _STARTING:
                    self.failure = self.failure or str(error)
        if self._pending:
            return
        shots = [shot for frame in frames if (shot := self._shot(frame))]
        if self._thread:
            scene = self._perception.scene()
            with suppress(RuntimeError):  # It takes no work once Python is exiting, when the arms must still brake.
                self._pending = self._thread.submit(self._tracker.update, shots, scene)
        else:
            self._pending = Future()
            self._pending.set_result(self._tracker.update(shots, self._perception.scene()))

    def _measurable(self, frame: Frame) -> list[Frame]:
        """A camera of unknown intrinsics may serve a policy, and is left out from now on unless it is the last."""
        if not frame.intrinsics.guessed:
            return [frame]
        cause = f"camera {frame.camera} has no `intrinsics`, in the cell file or from its source"
        if self._cameras == [frame.camera]:
            self.failure = cause
        else:
            logging.getLogger(__name__).warning("%s, so it is not used for tracking", cause)
            self._cameras.remove(frame.camera)
        return []

    def _shot(self, frame: Frame) -> Shot | None:
        """None for a frame that is of no use, such as one from before the arms were first measured."""
        if self._used.get(frame.camera) == frame.stamp:
            return None
        self._used[frame.camera] = frame.stamp
        with suppress(TransformError):
            X_world_camera, carried = self._rig.X_world_camera(frame), {}
            for arm in self._controller.cell.arms:
                if load := self._controller.load(arm):
                    carried[load[0]] = self._perception.tool_pose(arm, frame.stamp) @ load[1], self._doubt(arm, frame)
            wrist = self._rig.specs[frame.camera].arm
            if wrist is None or self._doubt(wrist, frame) < _STEADY:
                return Shot(frame, X_world_camera, carried)
        return None

    def _doubt(self, arm: str, frame: Frame) -> float:
        """How far the hand moves in the time by which the stamp may be off."""
        with suppress(TransformError):
            poses: list[Array] = [self._perception.tool_pose(arm, frame.stamp - back) for back in (0, _STAMP_DOUBT)]
            return float(np.abs(poses[0] - poses[1]).max())
        return 0.0  # The run has only just begun.
