"""Fits a cell to what its back end can do."""

from typing import Any

from duomind_core.backends.protocol import Traits
from duomind_core.cell.cell import Cell
from duomind_core.cell.schema import CellSpec

# The keys that take the back end's value where the file leaves them out.
BACKEND_KEYS = frozenset({"speed", "tracking"})


def dump_spec(spec: CellSpec) -> dict[str, Any]:
    """As a cell file would hold it. A simulation's default speed must not become a real robot's when it is read."""
    return spec.model_dump(mode="json", exclude=set(BACKEND_KEYS - spec.model_fields_set))


def fit_cell(cell: Cell, traits: Traits) -> Cell:
    """The cell in which to plan for that back end. Raises CellError if the file asks for more than it can follow."""
    spec = cell.spec
    # A file that raises one half of the tracking bound must not get a simulation's value for the other.
    tracking = traits.tracking.model_copy(update=spec.tracking.model_dump(exclude_unset=True))
    changes: dict[str, object] = {}
    if (speed := traits.speed_for(spec)) != spec.speed:
        changes["speed"] = speed
    if tracking.model_dump() != spec.tracking.model_dump():
        changes["tracking"] = tracking
    spec = spec.model_copy(update=changes)
    reaction, braking, stepwise = traits.stop_reaction, traits.stop_braking, traits.stepwise_fingers
    if not (changes or reaction or braking or stepwise):
        return cell
    return Cell(
        spec,
        grippers=cell.own_grippers,
        stop_reaction=reaction,
        stop_braking=braking,
        stop_extrapolation=traits.stop_extrapolation,
        stepwise_fingers=stepwise,
    )
