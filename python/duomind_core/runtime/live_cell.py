"""The one loop: measure, decide, move."""

import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, replace
from math import inf
from time import perf_counter
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from duomind_core._core import TickThread, TransformCache
from duomind_core.arrays import Array
from duomind_core.backends.protocol import (
    Backend,
    Measurement,
    RealTimeBackend,
    RenderingBackend,
    SpawningBackend,
    traits_of,
)
from duomind_core.cameras.protocol import CameraSource
from duomind_core.cell.bundle import bundle_objects
from duomind_core.cell.cell import Cell
from duomind_core.cell.solids import ObjectSpec
from duomind_core.cell.values import unknown
from duomind_core.errors import BackendError, CameraError, InputError, TransformError
from duomind_core.runtime.cameras import Rig
from duomind_core.runtime.controller import Controller
from duomind_core.runtime.depth_cameras import DepthCameras
from duomind_core.runtime.frame_recorder import FrameRecorder
from duomind_core.runtime.given_poses import GivenPoses
from duomind_core.runtime.interventions import Interventions
from duomind_core.runtime.object_checks import beside_its_parent, check_removable, check_room
from duomind_core.runtime.perception import GRASPING_ERROR, Perception
from duomind_core.runtime.point_clouds import PointClouds
from duomind_core.runtime.recorder import Recorder
from duomind_core.runtime.state import MAX_AGE, WorkspaceState
from duomind_core.runtime.tick_periods import PeriodMeter
from duomind_core.runtime.tick_record import ArmStatus, TickRecord
from duomind_core.runtime.unshown_objects import UnshownObjects, pose_message

if TYPE_CHECKING:
    from duomind_core.runtime.tag_sightings import TagSightings

TICK = 0.02  # s
# Objects that move less than this in a tick are at rest [m, or about as many radians].
_STILL = 2e-4
_LONGEST_STEP = 1_000_000_000  # ns; a longer one is a jump of the clock

_FRESH = 0.008  # s of wall time, after which a real clock is read again before a tick
_CATCHING_UP = 0.02  # s of wall time, for which poses are worked out for ticks that are not the newest

_FIRST_SIGHTINGS = 2.0  # s for which noisy poses are averaged at the start, at most

_UNSEEN = "obstacles cannot be seen"

Listener = Callable[[str, float, Mapping[str, Any]], None]


def elapsed(before: int, after: int) -> int:
    """The nanoseconds between two stamps. A jump of the clock counts as one tick."""
    return after - before if 0 <= after - before <= _LONGEST_STEP else round(TICK * 1e9)


class LiveCell:
    """A back end under a controller. Nothing reaches the back end except through `Controller.tick`.

    The arms of a `RealTimeBackend` are ticked by a C++ thread, which this follows. `cell` is another object after each
    object that is added or removed, so read it afresh.
    """

    def __init__(
        self,
        cell: Cell,
        backend: Backend,
        *,
        recorder: Recorder | None = None,
        cameras: Mapping[str, CameraSource] | None = None,
        record_fps: float | None = None,
    ) -> None:
        """Without `record_fps`, the record keeps every camera frame on a real clock, and none in a simulation."""
        self.cell = cell
        self.object_changes = 0  # how many have been added or removed
        self.backend = backend
        self.controller = Controller(cell)
        self.interventions = Interventions()
        self.tf = TransformCache()
        self.cameras = Rig(cell, backend, self.tf, cameras)
        self.listeners: list[Listener] = []  # each hears every event's topic, time and content
        self._recorder = recorder
        self._holders = self.controller._zone_holders()
        self._faulted = False
        self._statuses: dict[str, tuple[str, str | None, str | None]] = dict.fromkeys(cell.arms, ("idle", None, None))
        self._elapsed = self._last_motion = self._last_stir = 0  # ns; unlike stamps, these never jump
        self._repeats = self._ticks_taken = 0
        self._thread: TickThread | None = None
        self.measurement: Measurement
        self.state: WorkspaceState
        self._traits = traits = traits_of(backend)
        self.controller.force_limit = traits.force_limit
        self.periods = PeriodMeter(TICK)
        self.clouds = PointClouds(self.controller)
        padding = cell.spec.point_clouds.padding
        self.depth_cameras = DepthCameras(self.cameras, self.clouds, padding=padding, simulated=traits.simulated)
        drawn = isinstance(backend, RenderingBackend)
        sources = {name: spec.source for name, spec in cell.spec.cameras.items() if not traits.simulated}
        sourced = [name for name, source in sources.items() if source and source.has_colour]
        self._eyes = eyes = [name for name in cell.spec.cameras if drawn or name in (*sourced, *(cameras or ()))]
        self.tracked = self._tracked_in(cell)  # the objects that only the cameras place
        self._unshown = UnshownObjects(self.controller)
        self.perception: Perception | None = None
        self._tracking: TagSightings | None = None
        if not traits.shows_everything:
            self.perception = Perception(self.controller, traits.frames, unplaced=self.tracked)
        self.given_poses = GivenPoses(self.controller, backend, self.tf, self.perception)
        self.frame_recorder: FrameRecorder | None = None
        try:
            if recorder and eyes and (not traits.simulated if record_fps is None else record_fps):
                self.frame_recorder = FrameRecorder(
                    self.cameras, eyes, recorder, fps=record_fps, simulated=traits.simulated
                )
            self._start()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Ends the tick's thread and the cameras. Call it before the recorder and the back end close."""
        if self._thread:
            self._thread.stop()
        if self.frame_recorder:
            self.frame_recorder.close()
        self.depth_cameras.close()
        self.cameras.close()

    def _tracked_in(self, cell: Cell) -> tuple[str, ...]:
        tracks = self._eyes and not self._traits.shows_everything
        return tuple(name for name, item in cell.spec.objects.items() if item.tag) if tracks else ()

    def _track_tags(self) -> None:
        if self._tracking:
            self._tracking.read_tags()
        elif self.perception and self.tracked:
            from duomind_core.runtime.tag_sightings import TagSightings  # It needs OpenCV.

            self._tracking = TagSightings(self.controller, self.backend, self.cameras, self._eyes, self.perception)

    def _start(self) -> None:
        self._track_tags()
        self._take_in(self._measure())
        if isinstance(self.backend, RealTimeBackend):
            self._thread = TickThread(self.controller, self.backend.real_time_arms, self.measurement.stamp)
        self.tick()
        while self._tracking and not self._tracking.has_looked:
            if self._tracking.failure:
                raise CameraError(f"the tags cannot be tracked: {self._tracking.failure}")
            self.tick()
        while not (self.depth_cameras.has_looked or self.depth_cameras.failure):
            self.tick()
        if self.depth_cameras.failure:
            raise CameraError(f"{_UNSEEN}: {self.depth_cameras.failure}")
        while self.time < _FIRST_SIGHTINGS and any(map(self.is_converging, self.cell.objects)):
            self.tick()

    @property
    def time(self) -> float:
        """Seconds since the start."""
        return self._elapsed * 1e-9

    @property
    def last_motion(self) -> float:
        """The time at which an arm last moved."""
        return self._last_motion * 1e-9

    @property
    def objects_still_for(self) -> float:
        """Seconds since an object that no arm carries last moved."""
        return (self._elapsed - self._last_stir) * 1e-9

    @property
    def idle_for(self) -> float:
        """Seconds of wall time since the last measurement."""
        return perf_counter() - self._measured_at

    @property
    def unlocated(self) -> list[str]:
        """The tracked objects that have never been seen. Their poses in `state` lie far outside the cell."""
        return [name for name in self.tracked if self.perception and not self.perception.is_located(name)]

    def age(self, name: str) -> float:
        """Seconds since `seen_at`, or infinity."""
        return inf if (stamp := self.seen_at(name)) is None else (self.measurement.stamp - stamp) * 1e-9

    def pose(self, name: str, *, max_age: float) -> Array:
        """The object in the world. Raises StaleTransformError unless it was seen within `max_age` seconds."""
        if not max_age >= 0:
            raise InputError(f"an age limit must be zero or more seconds, not {max_age!r}")
        if self.age(name) > max_age and self.perception:
            self.perception.require_fixed(name, max_age, self.measurement.stamp)
        return self.state.objects[name]

    def seen_at(self, name: str) -> int | None:
        """The stamp at which the object was last seen, or None if its pose is only the file's or remembered."""
        if name not in self.cell.objects:
            raise InputError(unknown("object", str(name), self.cell.objects))
        return self.perception.seen_at(name) if self.perception else self.measurement.stamp

    def is_converging(self, name: str, error: float = GRASPING_ERROR) -> bool:
        """Whether more of its noisy sightings would soon bring the object's standard error down to `error` [m]."""
        return bool(self.perception and self.perception.is_converging(name, error, self.measurement.stamp))

    def note_motion(self) -> None:
        """Counts the present as a moment in which an arm moves."""
        self._last_motion = self._elapsed

    def note_stir(self) -> None:
        """For an object that creeps too slowly for one tick to show it."""
        self._last_stir = self._elapsed

    def take_given_poses(self) -> None:
        """Brings `state` and the guard up to date with `given_poses`. Every tick does so too."""
        if poses := self.given_poses.take(self.state, self.event):
            self.state = self.state.with_poses(poses)
        self.controller._set_object_poses(self.state.object_poses)

    def expect_disturbances(self) -> None:
        """A simulation saves time by looking for tags less often, which is too slow for what moves by itself."""
        if self._tracking:
            self._tracking.look_often()

    def add_object(self, name: str, item: ObjectSpec) -> None:
        """Call it between ticks. Raises InputError if there is no room for the object, and then nothing has changed."""
        self.catch_up()
        self.take_given_poses()
        scene, X_world = self.state.scene(), item.start_pose
        stored = {name: beside_its_parent(scene, item)}
        cell = self.cell.with_objects(added=stored)
        check_room(scene, name, item, X_world)
        entries, files = bundle_objects(stored)
        if self._recorder:
            self._recorder.files(files)
        with self.clouds.changing_objects():
            self.controller._adopt_with(cell, name, X_world)
        try:
            self._show_added(name, X_world)
            if isinstance(self.backend, SpawningBackend):
                self.backend.add_object(name, cell.spec)
        except Exception:
            self._drop(name)
            raise
        self.event("objects", change="added", name=name, entry=entries[name])

    def remove_object(self, name: str) -> None:
        """Call it between ticks. Raises InputError if the object cannot be spared, and then nothing has changed."""
        self.catch_up()
        self.take_given_poses()
        check_removable(self.state.scene(), name)
        self._drop(name)
        self.event("objects", change="removed", name=name)
        try:
            if isinstance(self.backend, SpawningBackend):
                self.backend.remove_object(name)
        except Exception:
            self.controller.stop()  # It may still be there, and the guard no longer knows.
            raise

    def _show_added(self, name: str, X_world: Array) -> None:
        self.tf.forget(name)  # /tf may have shown something of that name long ago.
        self.tf.ingest(message := pose_message(name, self.measurement.stamp, X_world))
        self.measurement = replace(self.measurement, tf=(*self.measurement.tf, message))
        if not self.perception:
            self._unshown.add(name, X_world)
        self._adopt_cell({name: X_world})

    def _drop(self, name: str) -> None:
        cell = self.cell.with_objects(removed=[name])
        with self.clouds.changing_objects():
            self.controller._adopt_without(cell, name)
        self._unshown.remove(name)
        self.given_poses.forget(name)
        self.tf.forget(name)
        self._adopt_cell({})

    def _adopt_cell(self, added: Mapping[str, Array]) -> None:
        """Follows the controller to its new cell, in which these objects are new."""
        self.cell = cell = self.controller.cell
        self.object_changes += 1
        self.state = self.state.in_cell(cell, added)
        tracked, self.tracked = self.tracked, self._tracked_in(cell)
        if self.perception:
            self.perception.change_objects(added, unplaced=self.tracked)
        if self.tracked != tracked:
            self._track_tags()

    def tick(self) -> None:
        if self._thread:
            self._thread.wait()
            self.catch_up()
        else:
            self._tick_backend()

    def catch_up(self) -> None:
        """Takes in the ticks that the C++ thread has made meanwhile, if there is one. It never waits."""
        if not (self._thread and (ticks := list(map(TickRecord._make, self._thread.take())))):
            return
        # Measured after the ticks were taken, it has the cause of any fault that they show.
        latest, deadline = self._measure(), perf_counter() + _CATCHING_UP
        for tick in ticks:
            before = self.measurement
            if tick is ticks[-1]:
                self._move_on(replace(latest, **tick.measured))
            elif perf_counter() < deadline or tick.measured["stamp"] < before.stamp:
                self._move_on(replace(latest, **tick.measured, tf=(), tf_static=()))
            else:  # Python may be too busy ever to catch up, so this one is recorded with the last known poses.
                self.measurement = replace(before, **tick.measured, faults=latest.faults)
                self._elapsed += elapsed(before.stamp, self.measurement.stamp)
            self._note(tick)
            self._require_new_stamps(before.stamp)
        trajectories = [self.controller.trajectory(arm) for arm in self.cell.arms]
        cast(RealTimeBackend, self.backend).advance_hands(trajectories)
        self._thread.renew_lease(ticks[-1].number)
        if self.frame_recorder:
            self.frame_recorder.take(self.measurement.stamp)

    def _note(self, tick: TickRecord) -> None:
        if lost := tick.number - self._ticks_taken:
            logging.getLogger(__name__).warning(f"Python stalled for so long that the record lacks {lost:,} ticks")
        self._ticks_taken = tick.number + 1
        self.periods.mark(tick.began)
        self.controller.report_faults(self.measurement.faults)
        if self._recorder:
            self._recorder.tick(self.measurement, tick.commands, tick.commanded_widths)
        self._announce_changes(tick.statuses, tick.zone_holders)
        if tick.moving:
            self._last_motion = self._elapsed

    def _tick_backend(self) -> None:
        controller = self.controller
        if not self._traits.simulated:
            # The robots have gone on while our caller worked, and a trajectory must start from where they are now.
            if self.idle_for > _FRESH:
                self._move_on(self._measure())
            self.periods.mark(perf_counter())
        measurement = self.measurement
        controller.report_faults(measurement.faults)
        commands = controller.tick(
            measurement.stamp,
            measurement.positions,
            measured_at=measurement.measured_at,
            widths=measurement.widths,
            forces=measurement.forces,
        )
        if self._recorder:
            self._recorder.tick(measurement, commands, controller.commanded_widths)
        self._announce_changes(map(controller._status, self.cell.arms), controller._zone_holders())
        trajectories = [controller.trajectory(arm) for arm in self.cell.arms]
        if self.frame_recorder:
            self.frame_recorder.take(measurement.stamp)
        self.backend.advance(trajectories)
        self._move_on(self._measure())
        self._require_new_stamps(measurement.stamp)
        if any(trajectory.end > trajectory.start for trajectory in trajectories):
            self._last_motion = self._elapsed

    def event(self, topic: str, **content: Any) -> None:
        if self._recorder:
            self._recorder.event(topic, self.measurement.stamp, content)
        for listener in self.listeners:
            listener(topic, self.time, content)

    def image(self, topic: str, encoded: bytes, taken_at: int) -> None:
        if self._recorder:
            self._recorder.image(topic, self.measurement.stamp, encoded, taken_at=taken_at)

    def _carries_one_of(self, arm: str, objects: Any) -> bool:
        load = self.controller.load(arm)
        return load is not None and bool(objects[self.cell.objects.index(load[0])])

    def _require_new_stamps(self, before: int) -> None:
        self._repeats = self._repeats + 1 if self.measurement.stamp == before else 0
        if self._repeats > MAX_AGE / TICK:
            self.controller.stop()
            raise BackendError(f"the back end's state is stale: its stamp has not changed for {self._repeats} ticks")

    def _measure(self) -> Measurement:
        measurement = self.backend.measure()
        self.cameras.clock.set(measurement.stamp)
        return measurement

    def _move_on(self, latest: Measurement) -> None:
        before = self.state
        if latest.stamp < self.measurement.stamp:
            self.tf.reset()
            if self.perception:
                self.perception.reset()
        self._elapsed += elapsed(self.measurement.stamp, latest.stamp)
        self._take_in(latest)
        if self.perception.stirred if self.perception else self._has_stirred(before):
            self._last_stir = self._elapsed
        self._watch_obstacles()

    def _watch_obstacles(self) -> None:
        self.clouds.note_objects(self.measurement.stamp, self.state.object_poses)
        self.depth_cameras.look(self.measurement.stamp)
        for summary in self.clouds.take_news(self.time):
            self.event("clouds", **asdict(summary))
        if failure := self.depth_cameras.failure or self.clouds.overdue(self.time):
            self.measurement = replace(self.measurement, faults={**self.measurement.faults, _UNSEEN: failure})

    def _has_stirred(self, before: WorkspaceState) -> bool:
        stirred = np.abs(self.state.object_poses - before.object_poses).max(axis=(1, 2), initial=0) > _STILL
        return bool(np.count_nonzero(stirred) > sum(self._carries_one_of(arm, stirred) for arm in self.cell.arms))

    def _gripping(self, measurement: Measurement) -> dict[str, bool]:
        """A cup without a sensor is taken to seal while it is on."""
        cups = self.cell.spec.arms_with_cups
        unsensed = {arm: self.controller.trajectory(arm).squeezing for arm in cups if arm not in measurement.gripping}
        return {**unsensed, **measurement.gripping}

    def _take_in(self, measurement: Measurement) -> None:
        self._measured_at = perf_counter()
        if self._tracking:
            measurement = self._tracking.add_to(measurement)
        if self.perception:
            measurement = replace(measurement, tf=(self.perception.complete(measurement),), tf_static=())
        elif (messages := self._unshown.complete(measurement)) is not measurement.tf:
            measurement = replace(measurement, tf=messages)
        self.measurement = measurement
        for message in measurement.tf:
            self.tf.ingest(message)
        try:
            self.state = WorkspaceState(self.cell, self.tf, measurement.stamp, self._gripping(measurement))
        except TransformError:
            self.controller.stop()
            raise
        self.take_given_poses()
        if self._tracking:
            self._tracking.look(measurement.stamp)

    def _announce_changes(self, statuses: Iterable[ArmStatus], holders: list[str | None]) -> None:
        if holders != self._holders:
            for zone, holder, earlier in zip(self.cell.zones, holders, self._holders, strict=True):
                if holder != earlier:
                    self.event("locks", zone=zone, holder=holder)
            self._holders = holders
        faulted = False
        for (arm, before), (state, blocker, blocked_seconds, _) in zip(self._statuses.items(), statuses, strict=True):
            faulted |= state == "fault"
            if blocked_seconds:
                self.interventions.add(arm, self.time)
            kind, name = blocker[:2] if blocker else (None, None)
            if (state, kind, name) != before:
                self._statuses[arm] = state, kind, name
                place = {"xyz": blocker[3]} if blocker and len(blocker) == 4 else {}
                self.event("status", arm=arm, state=state, waiting_for=name, kind=kind, **place)
        if faulted and not self._faulted and (fault := self.controller.first_fault()):
            lead_up = {name: getattr(fault, name).tolist() for name in ("stamps", "measured", "commanded")}
            self.event("faults", kind=fault.kind, arm=fault.arm, message=str(fault), **lead_up)
        self._faulted = faulted
