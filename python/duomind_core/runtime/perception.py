"""Completes what a real cell shows on /tf: the arms from their joints, and objects from sightings and memory."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from duomind_core._core import TransformCache
from duomind_core.arrays import Array
from duomind_core.backends.protocol import Measurement
from duomind_core.cell.scene_state import SceneState
from duomind_core.errors import InputError, StaleTransformError, TransformError
from duomind_core.poses import has_moved, relative, xyz_xyzw
from duomind_core.runtime.controller import Controller
from duomind_core.transport.cdr import TfEncoder

# A sighting further than this from our clock [ns] is on another one, or of no use any more.
OLDEST_SIGHTING, EARLIEST_SIGHTING = 5_000_000_000, 1_000_000_000
STATIC_STAMP = 2**63 - 1  # the stamp of a frame that only fixed edges lead to
_SMOOTHING = 4  # sightings of an object at rest that are averaged
_UNCONFIRMED = 500_000_000  # ns for which an object seen to move counts as moving, unless it is seen at rest
# An object that only sightings may place is kept here until the first, clear of any cell.
NOWHERE = (45.0, 45.0, -45.0)


@dataclass(slots=True)
class _Belief:
    X_world: Array  # where it lies, or lay before it was taken
    seen_at: int | None = None
    handled_at: int | None = None  # when an arm last took it or let it go
    holder: str | None = None
    X_tool_object: Array | None = None  # in the holder's hand, where a sighting contradicts the grasp
    last_sighting: int | None = None  # its stamp, whether or not it was of use
    located: bool = True
    agreeing: int = 0  # sightings in a row that have shown it here
    X_world_rest: Array | None = None  # where it was when it last moved
    moved_at: int | None = None  # when it was seen to, if no sighting has agreed since


class Perception:
    """An object stays where it was last seen or left, and a held one follows the hand."""

    def __init__(self, controller: Controller, frames: Mapping[str, str], *, unplaced: Collection[str] = ()) -> None:
        """`frames` has the names on /tf that differ from the cell's. The file's pose is not used for the `unplaced`."""
        self.unplaced = unplaced
        self._controller = controller
        self._cell = cell = controller.cell
        self._world = frames.get("world", "world")
        self._frames = [frames.get(name, name) for name in cell.objects]
        self._seen, self._arm_history = TransformCache(), TransformCache()
        self._encoder = TfEncoder([("world", frame) for frame in cell.frames])
        self._X_tool_fingers = np.array(
            [np.linalg.solve(cell.robots[arm].X_last_tool, cell.builds[arm].X_last_fingers) for arm in cell.arms]
        )
        self._warned: set[str] = set()
        self.reset()

    def reset(self) -> None:
        """For a clock that has gone back: the cell has been set up afresh."""
        self._seen.reset()
        self._arm_history.reset()
        scene = SceneState.of_file(self._cell).settled()
        self._beliefs = {name: _Belief(scene.pose(name)) for name in self._cell.objects}
        for name in self.unplaced:
            self._beliefs[name] = _Belief(np.eye(4), located=False)
            self._beliefs[name].X_world[:3, 3] = NOWHERE
        self._objects = np.array([belief.X_world for belief in self._beliefs.values()]).reshape(-1, 4, 4)
        self.stirred = False  # whether an object that no arm holds may be moving

    def is_located(self, name: str) -> bool:
        """False while it has no pose at all."""
        return self._beliefs[name].located

    def is_moving(self, name: str) -> bool:
        """Whether its last sighting, a moment ago, showed it somewhere new."""
        return self._beliefs[name].moved_at is not None

    def scene(self) -> SceneState:
        return SceneState.of_objects(self._cell, self._objects)

    def tool_pose(self, arm: str, stamp: int) -> Array:
        """As it was measured then. Raises TransformError outside the last seconds."""
        return self._arm_history.lookup("world", f"{arm}/tool", stamp)

    def seen_at(self, name: str) -> int | None:
        """The stamp of the object's last sighting, or None if there has been none since an arm took or left it."""
        belief = self._beliefs[name]
        return None if belief.seen_at is None or belief.seen_at < (belief.handled_at or 0) else belief.seen_at

    def require_fixed(self, name: str, max_age: float, now: int) -> None:
        """For an object with no recent sighting: unless fixed frames place it, raises with the edge that is stale."""
        belief, frame = self._beliefs[name], self._frames[self._cell.objects.index(name)]
        if belief.last_sighting == STATIC_STAMP and belief.handled_at is None:
            return
        if self.seen_at(name) is not None:
            self._seen.lookup(self._world, frame, max_age=max_age, now=now)
        raise StaleTransformError(f"{name} has not been seen where it now is within the last {max_age:g} s")

    def complete(self, measurement: Measurement) -> bytes:
        """A TFMessage with every frame of the cell."""
        self.stirred = False
        arms = self._arm_frames(measurement)
        for arm, tool in zip(self._cell.arms, xyz_xyzw(arms[:, 0]), strict=True):
            self._arm_history.set("world", f"{arm}/tool", measurement.stamp, tool[:3], tool[3:])
        loads = {load[0]: (arm, load[1]) for arm in self._cell.arms if (load := self._controller.load(arm))}
        for name, belief in self._beliefs.items():
            if (holder := loads[name][0] if name in loads else None) != belief.holder:
                self._change_hands(name, holder, measurement.stamp)
        if measurement.tf or measurement.tf_static:
            self._take_sightings(measurement, loads)
        for belief in self._beliefs.values():
            if belief.moved_at is not None and measurement.stamp - belief.moved_at > _UNCONFIRMED:
                belief.moved_at = None
            self.stirred |= belief.moved_at is not None
        objects = np.array([belief.X_world for belief in self._beliefs.values()]).reshape(-1, 4, 4)
        for name, (arm, X_tool_object) in loads.items():
            X_world_tool, width = arms[row := self._cell.index(arm), 0], float(np.nan_to_num(measurement.widths[row]))
            seen = self._beliefs[name].X_tool_object
            carried = X_world_tool @ (X_tool_object if seen is None else seen)
            # Fingers that have closed through where it should be have missed it.
            fingers = self._cell.builds[arm].gripper if self._cell.grippers[arm].stroke else None
            X_tip_object = self._cell.tools[arm] @ relative(X_world_tool, carried)
            item = self._cell.spec.objects[name]
            if not (fingers and fingers.have_missed(item, relative(fingers.X_tip_tcp, X_tip_object), width)):
                objects[self._cell.objects.index(name)] = carried
        self._objects = objects
        return self._encoder.encode(measurement.stamp, xyz_xyzw(np.concatenate((objects, arms.reshape(-1, 4, 4)))))

    def _arm_frames(self, measurement: Measurement) -> Array:
        """(arms, 3, 4, 4): the tool and the two fingers. The controller judges a state that is not finite."""
        cell, frames = self._cell, np.empty((len(self._cell.arms), 3, 4, 4))
        Q = np.nan_to_num(measurement.positions)
        frames[:, 0] = [cell.tool_pose(arm, cell.row(arm, Q)) for arm in cell.arms]
        frames[:, 1:] = (frames[:, 0] @ self._X_tool_fingers)[:, None]
        stroke = frames[:, 1, :3, 1] * np.nan_to_num(measurement.widths)[:, None] / 2
        frames[:, 1, :3, 3] += stroke
        frames[:, 2, :3, 3] -= stroke
        return frames

    def _change_hands(self, name: str, holder: str | None, stamp: int) -> None:
        belief = self._beliefs[name]
        if belief.holder is not None and holder is None:
            belief.X_world = self.scene().settled().pose(name)
            self.stirred = True
        belief.agreeing, belief.X_world_rest, belief.moved_at = 0, None, None
        belief.holder, belief.handled_at, belief.X_tool_object = holder, stamp, None

    def _take_sightings(self, measurement: Measurement, loads: Mapping[str, tuple[str, Array]]) -> None:
        for static, messages in ((True, measurement.tf_static), (False, measurement.tf)):
            for message in messages:
                try:
                    self._seen.ingest(message, static=static)
                except InputError as error:
                    self._warn_once("message", f"left out of /tf: {error}")
        now = measurement.stamp
        for name, frame, stamp in zip(
            self._cell.objects, self._frames, self._seen.stamps(self._world, self._frames, now=now), strict=True
        ):
            belief = self._beliefs[name]
            if stamp is None or stamp == belief.last_sighting:
                continue
            belief.last_sighting = stamp
            if stamp == STATIC_STAMP:
                # A fixed frame says where the object starts, and nothing of what has happened since.
                if belief.handled_at is None:
                    belief.X_world, belief.located = self._seen.lookup(self._world, frame), True
            elif not now - OLDEST_SIGHTING <= stamp <= now + EARLIEST_SIGHTING:
                self._warn_once(
                    "clock", f"{frame} on /tf is ignored: its stamp is {(stamp - now) * 1e-9:+.3g} s from ours"
                )
            elif stamp >= (belief.handled_at or 0):
                try:
                    X_world = self._seen.lookup(self._world, frame, stamp)
                    centre = self._cell.solids[name].centre
                    if name in loads:
                        self._see_held(belief, X_world, centre, min(stamp, now), *loads[name])
                    else:
                        # Our own tracker's poses are steady already.
                        _see_lying(belief, X_world, centre, now, 1 if name in self.unplaced else _SMOOTHING)
                    belief.seen_at, belief.located = min(stamp, now), True
                except TransformError as error:
                    self._warn_once("history", f"a sighting of {name} was left out: {error}")

    def _see_held(
        self, belief: _Belief, X_world: Array, centre: Array, stamp: int, arm: str, X_tool_object: Array
    ) -> None:
        """The hand has moved on since the sighting, so the two are compared as they were then."""
        X_world_tool = self.tool_pose(arm, stamp)
        moved = has_moved(X_world, X_world_tool @ X_tool_object, centre)
        belief.X_tool_object = np.asarray(np.linalg.solve(X_world_tool, X_world), float) if moved else None

    def _warn_once(self, kind: str, text: str) -> None:
        if kind not in self._warned:
            self._warned.add(kind)
            logging.getLogger(__name__).warning(text)


def _see_lying(belief: _Belief, X_world: Array, centre: Array, now: int, smoothing: int) -> None:
    """A sighting near the last ones is averaged with them, so that noise is not taken for motion."""
    if belief.X_world_rest is None:
        belief.X_world_rest = belief.X_world if belief.located else X_world
    belief.agreeing = 1 if has_moved(X_world, belief.X_world, centre) else min(belief.agreeing + 1, smoothing)
    belief.X_world = belief.X_world + (X_world - belief.X_world) / belief.agreeing
    left, _, right = np.linalg.svd(belief.X_world[:3, :3])
    belief.X_world[:3, :3] = left @ right
    belief.moved_at = now if has_moved(belief.X_world, belief.X_world_rest, centre) else None
    if belief.moved_at is not None:
        belief.X_world_rest = belief.X_world
