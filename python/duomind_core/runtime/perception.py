"""Completes what a real cell shows on /tf: the arms from their joints, and objects from sightings and memory."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from math import hypot

import numpy as np

from duomind_core._core import TransformCache
from duomind_core.arrays import Array
from duomind_core.backends.protocol import Measurement
from duomind_core.cell.cell import Cell
from duomind_core.cell.scene_state import CONTACT, SceneState
from duomind_core.errors import InputError, StaleTransformError, TransformError
from duomind_core.poses import FORGIVEN_TURN, has_moved, relative, xyz_xyzw
from duomind_core.runtime.controller import Controller
from duomind_core.runtime.pose_constraints import in_grip, on_support
from duomind_core.runtime.pose_filter import PoseFilter
from duomind_core.transport.cdr import TfEncoder

# A sighting further than this from our clock [ns] is on another one, or of no use any more.
OLDEST_SIGHTING, EARLIEST_SIGHTING = 5_000_000_000, 1_000_000_000
STATIC_STAMP = 2**63 - 1  # the stamp of a frame that only fixed edges lead to
# The standard errors to which a noisy pose is averaged before it is grasped, and before a goal is judged by it [m].
GRASPING_ERROR, JUDGING_ERROR = 0.001, 0.0005
_PATIENCE = 2_000_000_000  # ns for which sightings are awaited for the first, and twice that for the second
_HANDLING_ERROR = 0.0005  # by which closing or opening fingers shift an object [m]
_TELLTALE = 0.0003  # a first sighting that is this near to its support is taken to be exact [m]
_LEVEL = 0.01  # an object that tilts by no more than this is level, however well it is seen [rad]
_PLAINLY_GONE = 0.03  # from the path of a moving hand, for a sighting whose stamp is in doubt [m]
_UNCONFIRMED = 500_000_000  # ns for which an object seen to move counts as moving, unless it is seen at rest
# An object that only sightings may place is kept here until the first, clear of any cell.
NOWHERE = (45.0, 45.0, -45.0)


@dataclass(slots=True)
class _Belief:
    X_world: Array  # where it lies, or lay before it was taken
    filter: PoseFilter  # of its sightings in the world or, while it is held, in the hand
    seen_at: int | None = None
    heard_at: int = 0  # when that sighting arrived
    handled_at: int | None = None  # when an arm last took it or let it go
    holder: str | None = None
    X_tool_object: Array | None = None  # in the holder's hand, where a sighting contradicts the grasp
    X_grasped_object: Array | None = None  # how far noisy sightings put it from a grasp that they do not contradict
    last_sighting: int | None = None  # its stamp, whether or not it was of use
    located: bool = True
    seems_exact: bool = True  # by its last sighting, while there have been too few to tell their noise
    X_world_rest: Array | None = None  # where it was when it last moved
    moved_at: int | None = None  # when it was seen to, if sightings have yet to show it at rest


class Perception:
    """An object stays where it was last seen or left, and a held one follows the hand."""

    def __init__(self, controller: Controller, frames: Mapping[str, str], *, unplaced: Collection[str] = ()) -> None:
        """`frames` has the names on /tf that differ from the cell's. The file's pose is not used for the `unplaced`."""
        self.unplaced = unplaced
        self._controller = controller
        self._world, self._frame_names = frames.get("world", "world"), frames
        cell = self._read_cell()
        self._seen, self._arm_history = TransformCache(), TransformCache()
        self._X_tool_fingers = np.array(
            [np.linalg.solve(cell.robots[arm].X_last_tool, cell.builds[arm].X_last_fingers) for arm in cell.arms]
        )
        self._warned: set[str] = set()
        self.reset()

    def _read_cell(self) -> Cell:
        self._cell = cell = self._controller.cell
        self._frames = [self._frame_names.get(name, name) for name in cell.objects]
        self._encoder = TfEncoder([("world", frame) for frame in cell.frames])
        return cell

    def reset(self) -> None:
        """For a clock that has gone back: the cell has been set up afresh."""
        self._seen.reset()
        self._arm_history.reset()
        scene = SceneState.of_file(self._cell).settled()
        self._beliefs = {
            name: _Belief(scene.pose(name), PoseFilter(item)) for name, item in self._cell.spec.objects.items()
        }
        for name in self.unplaced:
            self._beliefs[name].X_world, self._beliefs[name].located = np.eye(4), False
            self._beliefs[name].X_world[:3, 3] = NOWHERE
        self._objects = np.array([belief.X_world for belief in self._beliefs.values()]).reshape(-1, 4, 4)
        self._scene: SceneState | None = None
        self.stirred = False  # whether an object that no arm holds may be moving

    def change_objects(self, added: Mapping[str, Array], *, unplaced: Collection[str]) -> None:
        """Follows the controller's cell. The `added` are believed at these poses until they are next seen."""
        self.unplaced, cell = unplaced, self._read_cell()
        for name in self._beliefs.keys() - cell.objects:
            self._seen.forget(self._frame_names.get(name, name))
        poses = dict(zip(self._beliefs, self._objects, strict=True)) | dict(added)
        for name, X_world in added.items():
            (stamp,) = self._seen.stamps(self._world, [self._frame_names.get(name, name)])
            self._beliefs[name] = belief = _Belief(X_world.copy(), PoseFilter(cell.spec.objects[name]))
            belief.last_sighting = None if stamp == STATIC_STAMP else stamp  # That one is older than the caller's word.
        self._beliefs = {name: self._beliefs[name] for name in cell.objects}
        self._objects = np.array([poses[name] for name in cell.objects]).reshape(-1, 4, 4)
        self._scene = None

    def is_located(self, name: str) -> bool:
        """False while it has no pose at all."""
        return self._beliefs[name].located

    def is_moving(self, name: str) -> bool:
        """Whether it has just been seen somewhere new, and not yet well enough to be grasped there."""
        return self._beliefs[name].moved_at is not None

    def is_converging(self, name: str, error: float, now: int) -> bool:
        """Whether it lies in sight, and more sightings would soon bring its standard error down to `error` [m]."""
        belief = self._beliefs[name]
        if belief.holder or belief.seen_at is None or now - belief.heard_at > _UNCONFIRMED:
            return False
        rough = belief.filter.shift_error > error if belief.filter.noise.is_known else not belief.seems_exact
        return rough and belief.filter.span < _PATIENCE * GRASPING_ERROR / error

    def standard_error(self, name: str) -> float:
        """Of its position [m]. It is 0 for exact sightings, and until their noise is known."""
        return self._beliefs[name].filter.shift_error

    def trend(self, name: str, now: int) -> float:
        """The speed at which noisy sightings show it to move steadily [m/s], or else 0."""
        belief = self._beliefs[name]
        return belief.filter.trend() if now - belief.heard_at <= _UNCONFIRMED else 0.0

    def give(self, name: str, X_world: Array, stamp: int, now: int, *, lateness: int = 0) -> Array:
        """Takes a sighting from outside /tf, which may be up to `lateness` [ns] older. Returns the object's pose."""
        self._see(name, X_world, stamp, now, lateness)
        belief, row = self._beliefs[name], self._cell.objects.index(name)
        if belief.holder is None:
            self._objects[row] = belief.X_world
        return np.array(self._objects[row])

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
        if self.seen_at(name) is not None and belief.last_sighting is not None:
            self._seen.lookup(self._world, frame, max_age=max_age, now=now)
        raise StaleTransformError(f"{name} has not been seen where it now is within the last {max_age:g} s")

    def complete(self, measurement: Measurement) -> bytes:
        """A TFMessage with every frame of the cell."""
        self.stirred, self._scene = False, None
        arms = self._arm_frames(measurement)
        for arm, tool in zip(self._cell.arms, xyz_xyzw(arms[:, 0]), strict=True):
            self._arm_history.set("world", f"{arm}/tool", measurement.stamp, tool[:3], tool[3:])
        loads = {load[0]: (arm, load[1]) for arm in self._cell.arms if (load := self._controller.load(arm))}
        for name, belief in self._beliefs.items():
            if (holder := loads[name][0] if name in loads else None) != belief.holder:
                self._change_hands(name, holder, loads[name][1] if holder else None, measurement.stamp)
        if measurement.tf or measurement.tf_static:
            self._take_sightings(measurement)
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

    def _change_hands(self, name: str, holder: str | None, X_tool_grasped: Array | None, stamp: int) -> None:
        """What the sightings have shown so far goes along, into the hand or out of it."""
        belief = self._beliefs[name]
        if holder is None:
            scene = self.scene()
            if belief.X_grasped_object is not None:
                scene.move(name, scene.pose(name) @ belief.X_grasped_object)
            belief.X_world = scene.settled(name).pose(name)
            self.stirred = True
        error = hypot(belief.filter.shift_error, _HANDLING_ERROR)
        belief.filter.restart(belief.X_world if X_tool_grasped is None else X_tool_grasped, error)
        belief.X_world_rest, belief.moved_at, belief.X_grasped_object = None, None, None
        belief.holder, belief.handled_at, belief.X_tool_object = holder, stamp, None

    def _take_sightings(self, measurement: Measurement) -> None:
        for static, messages in ((True, measurement.tf_static), (False, measurement.tf)):
            for message in messages:
                try:
                    self._seen.ingest(message, static=static)
                except InputError as error:
                    self._warn_once("message", f"left out of /tf: {error}")
        now, sighted = measurement.stamp, []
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
            else:
                try:
                    sighted.append((name, self._seen.lookup(self._world, frame, stamp), min(stamp, now)))
                except TransformError as error:
                    self._warn_once("history", f"a sighting of {name} was left out: {error}")
        # What lies lower comes first, since it may be what another rests on.
        for name, X_world, stamp in sorted(sighted, key=lambda sighting: float(sighting[1][2, 3])):
            self._see(name, X_world, stamp, now)

    def _see(self, name: str, X_world: Array, stamp: int, now: int, lateness: int = 0) -> None:
        belief = self._beliefs[name]
        if belief.handled_at is not None and stamp - lateness < belief.handled_at:
            return
        try:
            if belief.holder is None:
                self._see_lying(name, X_world, stamp, now)
            elif load := self._controller.load(belief.holder):
                self._see_held(name, X_world, stamp, lateness, belief.holder, load[1])
        except TransformError as error:
            self._warn_once("history", f"a sighting of {name} was left out: {error}")
        else:
            belief.seen_at, belief.heard_at, belief.located = stamp, now, True

    def _see_lying(self, name: str, X_world: Array, stamp: int, now: int) -> None:
        belief, centre = self._beliefs[name], self._cell.solids[name].centre
        if belief.X_world_rest is None:
            belief.X_world_rest = belief.X_world if belief.located else X_world
        pose_filter = belief.filter
        belief.X_world = pose_filter.add(stamp, X_world)
        if pose_filter.is_noisy:
            X_world_lying = on_support(self._lying_scene(), name, belief.X_world, **_allowance(pose_filter))
            belief.X_world = belief.X_world if X_world_lying is None else X_world_lying
        elif not pose_filter.noise.is_known:
            # Noise would not leave it just on its support, or just where it was.
            X_world_lying = on_support(self._lying_scene(), name, X_world, shift=_TELLTALE, turn=FORGIVEN_TURN)
            belief.seems_exact = any(
                other is not None and not has_moved(X_world, other, centre, shift=_TELLTALE, turn=10 * _TELLTALE)
                for other in (X_world_lying, belief.X_world_rest)
            )
        if self._scene:
            self._scene.move(name, belief.X_world)
        if has_moved(belief.X_world, belief.X_world_rest, centre):
            belief.X_world_rest, belief.moved_at = belief.X_world, now
        elif belief.moved_at is not None:
            belief.moved_at = now if self.is_converging(name, GRASPING_ERROR, now) else None

    def _see_held(self, name: str, X_world: Array, stamp: int, lateness: int, arm: str, X_tool_grasped: Array) -> None:
        """The hand has moved on since the sighting, so the two are compared as they were then."""
        belief, item = self._beliefs[name], self._cell.spec.objects[name]
        X_world_tool = self.tool_pose(arm, stamp)
        X_world_earlier = self.tool_pose(arm, stamp - lateness)
        blur = np.abs(item.centre_at(X_world_tool @ X_tool_grasped) - item.centre_at(X_world_earlier @ X_tool_grasped))
        if blur.max() > GRASPING_ERROR and not has_moved(
            X_world, X_world_tool @ X_tool_grasped, item.centre, shift=blur.max() + _PLAINLY_GONE, turn=np.inf
        ):
            return
        pose_filter = belief.filter
        X_tool_object = pose_filter.add(stamp, relative(X_world_tool, X_world), learn=False)
        allowance = _allowance(pose_filter)
        if pose_filter.is_noisy:
            gripper = self._cell.grippers[arm]
            pressing = relative(self._cell.tools[arm], gripper.X_tip_tcp)[:3, 1 if gripper.stroke else 2]
            X_tool_object = in_grip(item, X_tool_object, X_tool_grasped, pressing, **allowance)
        slipped = has_moved(
            X_tool_object,
            X_tool_grasped,
            item.centre,
            shift=allowance["shift"],
            turn=max(allowance["turn"], FORGIVEN_TURN),
        )
        belief.X_tool_object = X_tool_object if slipped else None
        refines = pose_filter.is_noisy and not slipped
        belief.X_grasped_object = relative(X_tool_grasped, X_tool_object) if refines else None

    def _lying_scene(self) -> SceneState:
        """Made at most once a tick."""
        self._scene = self._scene or self.scene()
        return self._scene

    def _warn_once(self, kind: str, text: str) -> None:
        if kind not in self._warned:
            self._warned.add(kind)
            logging.getLogger(__name__).warning(text)


def _allowance(pose_filter: PoseFilter) -> dict[str, float]:
    """How far a filtered pose may be from the true one [m and rad], by noise and by a camera's calibration."""
    return {"shift": CONTACT + 4 * pose_filter.shift_error, "turn": _LEVEL + 4 * pose_filter.turn_error}
