"""What a policy's arm may touch and what it carries, as the guard is told."""

import re
from collections.abc import Iterable

from duomind_core._core import DEFAULT_MAX_FORCE
from duomind_core.cell.cell import Cell
from duomind_core.cell.scene_state import SceneState
from duomind_core.poses import has_moved
from duomind_core.runtime.live_cell import LiveCell

# A load that has shifted this far in the fingers [m, or about a tenth of as many radians] is claimed anew.
_SLIP = 0.002
_NEARLY_OPEN = 0.9  # of the widest opening
_WORD = re.compile(r"[^\W_]+")


def named_in(text: str, cell: Cell) -> list[str]:
    """The fixtures and objects whose name, or else whose colour's name, stands in the text as whole words."""
    words = _words(text)
    colours = {name: spec.color for name, spec in cell.spec.objects.items() if "color" in spec.model_fields_set}
    return [
        name
        for name in cell.solids
        if any(isinstance(label, str) and label and _words(label) in words for label in (name, colours.get(name)))
    ]


def _words(text: str) -> str:
    return f" {' '.join(_WORD.findall(text.casefold()) or [text])} "


class Contact:
    def __init__(self, live: LiveCell, arm: str) -> None:
        self._live, self._controller, self._arm = live, live.controller, arm
        self._nearly_open = _NEARLY_OPEN * live.cell.builds[arm].max_width
        self._named: list[str] = []
        self._enveloped = False

    def begin(self, named: Iterable[str]) -> None:
        """Hand and fingers may touch the named objects; a load also named fixtures, and what any of them rests on."""
        self._named = list(named)
        self._enveloped = False  # A planned move may have taken it off since.
        if self._live.cell.spec.load_envelope and not self._controller.load(self._arm):
            self._set_envelope(self._live.state.widths[self._arm] < self._nearly_open)
        self._declare()

    def update(self, least_opening: float | None) -> None:
        """Follows the grip. `least_opening` is that of the steps still to come, if there are any."""
        controller, state, arm = self._controller, self._live.state, self._arm
        load = controller.load(arm)
        squeezing = controller.trajectory(arm).squeezing
        held = state.held[arm] if load or squeezing else None
        if load and held != load[0]:
            controller.hold(arm, None)
            self._named.append(load[0])  # The fingers are still around it.
            self._declare()
        elif held and squeezing and (self._has_slipped() if load else not self._carried_by_another(held)):
            controller.hold(arm, held)
            self._enveloped = False
            self._declare()
        elif not load and self._live.cell.spec.load_envelope and least_opening is not None:
            closed = min(least_opening, state.widths[arm]) < self._nearly_open
            if closed != self._enveloped:
                self._set_envelope(closed)

    def _set_envelope(self, carried: bool) -> None:
        self._controller.assume_load(self._arm, carried=carried)
        self._enveloped = carried

    def _has_slipped(self) -> bool:
        state, load = self._live.state, self._controller.load(self._arm)
        assert load
        expected, centre = state.tools[self._arm] @ load[1], state.cell.solids[load[0]].centre
        return has_moved(state.objects[load[0]], expected, centre, shift=_SLIP, turn=10 * _SLIP)

    def _carried_by_another(self, name: str) -> bool:
        """One arm claims a load at a time: the controller would let neither of two holders stream."""
        return any(load and load[0] == name for load in map(self._controller.load, self._live.cell.arms))

    def _declare(self) -> None:
        cell, scene, load = self._live.cell, self._live.state.scene(), self._controller.load(self._arm)
        self._named = [name for name in self._named if name in cell.solids]  # An object may have been removed.
        objects = [name for name in self._named if name in cell.spec.objects]
        supports = _supports(scene, [*objects, *(load[:1] if load else ())])
        self._controller.allow_contact(
            self._arm,
            gripper=objects,
            fingers=cell.spec.work_surfaces,
            load=[*self._named, *supports],
            max_force=DEFAULT_MAX_FORCE,
        )


def _supports(scene: SceneState, names: Iterable[str]) -> list[str]:
    return [support for name in names if (support := scene.support(name))]
