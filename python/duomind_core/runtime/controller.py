"""The controller, for those who bring their own loop."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Literal

from numpy.typing import ArrayLike

from duomind_core import _core
from duomind_core.arrays import Array
from duomind_core.cell.cell import Cell
from duomind_core.cell.scene_state import SceneState, once_per_cell
from duomind_core.errors import InputError
from duomind_core.runtime.status import Blocker, Fault, Status

Part = Literal["load", "fingers", "gripper"]
# About how far the guard's shapes, with their tracking allowance, stick out from a finger and from a large load [m].
_FINGER_BULGE, _LOAD_BULGE = 0.01, 0.08


class Controller(_core.Controller):
    """Decides, 50 times a second, what may move. Every command for the arms of `cell` passes through `tick`."""

    def __init__(self, cell: Cell) -> None:
        self.cell = Cell.load(cell)
        super().__init__(self.cell, [self.cell.row(arm, self.cell.start) for arm in self.cell.arms])
        self._report: tuple[str, str] | None = None
        self._cups = self.cell.spec.arms_with_cups

    def status(self, arm: str) -> Status:
        """Whether `arm` is moving, idle, waiting and for whom, or in a fault, as of the last tick."""
        state, blocker, blocked_seconds, residual = self._status(arm)
        found = self._fault(arm) if state == "fault" else None
        fault = found and Fault(*found)
        if fault and self._report:
            source, report = self._report
            if source in self.cell.arms:
                fault = replace(fault, kind="robot", arm=source, report=report)
            else:  # A sensor's entry is under what cannot be done without it.
                fault = replace(fault, kind="camera", arm=None, report=f"{source}: {report}")
        actions_played, chunk_state = self._chunk_state(arm)
        blocking = blocker and Blocker(*blocker)
        return Status(state, blocking, blocked_seconds, residual, actions_played, fault, chunk_state)

    def first_fault(self) -> Fault | None:
        """That of the first arm which is in one, or None."""
        return next((status.fault for status in map(self.status, self.cell.arms) if status.fault), None)

    def report_faults(self, faults: Mapping[str, str]) -> None:
        """Takes in the robots' own `faults`, by arm. Call it before each tick. Any entry stops the cell."""
        if faults:
            self._report = self._report or next(iter(faults.items()))
            self.stop()
        elif self._report and not self.faulted:
            self._report = None

    def blocked_seconds(self, arm: str) -> float:
        """How long `arm` has been blocked [s], as in `status` but at less cost."""
        return self._status(arm)[2]

    def set_gripper(self, arm: str, width: float) -> None:
        """Moves the fingers of `arm` to the opening `width` [m]. Unlike a target, it does not lapse.

        Raises InputError if they cannot have that opening, or the arm has a suction cup or planned moves to make.
        """
        self._check_no_cup(arm)
        super().set_gripper(arm, width)

    def set_joint_chunk(self, arm: str, Q: ArrayLike, *, period: float, widths: ArrayLike | None = None) -> None:
        """Plays a chunk of timed joint positions, in place of any earlier chunk or target.

        Args:
            arm: The arm's name.
            Q: Up to 512 joint positions [rad or m], (steps, joints).
            period: The time from each to the next [s].
            widths: The opening between the fingers at each [m], (steps,). An arm with a suction cup takes none.

        Raises:
            InputError: The chunk is malformed or outside the limits, or the arm has planned moves to make
                or shares its load with another.
        """
        if widths is not None:
            self._check_no_cup(arm)
        super().set_joint_chunk(arm, Q, period=period, widths=widths)

    def _check_no_cup(self, arm: str) -> None:
        """The core takes a streamed width for fingers, and would switch off a cup that holds a load."""
        if arm in self._cups:
            raise InputError(f"{arm} has a suction cup, which no width can switch; `hold` turns it on and off")

    def allow_contact(
        self,
        arm: str,
        *,
        gripper: Iterable[str] = (),
        fingers: Iterable[str] = (),
        load: Iterable[str] = (),
        max_force: float | None = None,
    ) -> None:
        """Declares what the streamed `arm` may touch, in place of the last call.

        Args:
            gripper: The fixtures and objects that its hand, fingers and load may touch. An object counts also while
                another arm holds it.
            fingers: Those that its fingers and load may.
            load: Those that its load alone may.
            max_force: The force [N] above which it yields, up to `force_limit`. By default that is 15 N, and only while
                it may touch something.
        """
        touches: dict[str, Part] = dict.fromkeys(_names(load), "load")
        touches |= dict.fromkeys(_names(fingers), "fingers")
        touches |= dict.fromkeys(_names(gripper), "gripper")
        self._allow_contact(arm, with_floor(self.cell, touches), max_force or 0.0)

    def assume_load(self, arm: str, *, carried: bool = True) -> None:
        """Makes the cell's `load_envelope` part of a streamed `arm` that holds no known object.

        With `carried` false it is taken off again. Raises InputError if the cell declares none.
        """
        envelope = self.cell.spec.load_envelope
        if envelope is None:
            raise InputError("the cell declares no `load_envelope`")
        self._assume_load(arm, envelope.hull(envelope.pose) if carried else None, envelope.mass)

    def _adopt_with(self, cell: Cell, name: str, X_world: Array) -> None:
        """`cell` is ours with the object `name` added. Raises InputError if an arm is in its way."""
        item = cell.spec.objects[name]
        self._add_object(name, item.shape.moved_to(X_world), item.mass)
        self.cell = cell

    def _adopt_without(self, cell: Cell, name: str) -> None:
        """`cell` is ours with the object `name` removed. Raises InputError if an arm holds it."""
        self._remove_object(name)
        self.cell = cell

    def zone_holders(self) -> dict[str, str | None]:
        """The arm that holds each zone, or None."""
        return dict(zip(self.cell.zones, self._zone_holders(), strict=True))


def with_floor(cell: Cell, touches: Mapping[str, Part]) -> dict[str, Part]:
    """The floor must not keep an arm from what lies on it, or from a thin fixture that covers it."""
    heights = _heights_over_floor(cell)
    surfaces = (name for name, part in touches.items() if part != "load" and name in cell.spec.fixtures)
    on_floor: Part = "load"
    if any(heights[name] < _FINGER_BULGE + cell.spec.margins.fixtures for name in surfaces):
        on_floor = "fingers"
    elif not any(heights.get(name, _LOAD_BULGE) < _LOAD_BULGE for name in touches):
        return dict(touches)
    return {**dict.fromkeys(cell.floor_shapes, on_floor), **touches}


@once_per_cell
def _heights_over_floor(cell: Cell) -> dict[str, float]:
    """Of each object's underside, and of the surface that each fixture offers, as the file has them."""
    scene = SceneState.of_file(cell)
    solid_fixtures = {name for name, fixture in cell.spec.fixtures.items() if not (fixture.wall or fixture.mesh)}
    return {
        name: (scene.top(name) if name in solid_fixtures else scene.bottom(name)) - cell.floor.height
        for name in cell.solids
    }


def _names(names: Iterable[str]) -> Iterable[str]:
    return [names] if isinstance(names, str) else names
