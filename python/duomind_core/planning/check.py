"""Finds what makes a cell impossible, before anything moves."""

import numpy as np

from duomind_core.cell.cell import Cell
from duomind_core.cell.layout import CONTACT, Layout
from duomind_core.errors import CellError
from duomind_core.planning.blueprint import Blueprint, ScheduleKind, make_blueprint
from duomind_core.runtime.controller import Controller


def check_start(cell: Cell) -> None:
    """Raises CellError if an arm starts in contact, or an object inside something."""
    forecast = Controller(cell).forecast()
    spec = cell.spec
    for arm in cell.arms:
        # Arms may start inside each other's margin, since they can always back away.
        crowding = forecast.crowding(arm, slack=-min(spec.margins.fixtures, spec.margins.arms) - spec.tracking.at_rest)
        if crowding is None:
            continue
        kind, name, body = crowding
        if kind == "arm" and cell.clearance(cell.start) > 0:
            continue
        what = {"zone": f"zone {name}, as does another arm", "itself": "its own body"}.get(kind, name)
        raise CellError(f"arms.{arm}", f"at the start its {body} meets {what}; move it, or give it other `joints`")

    layout = Layout.of_file(cell)
    for name in cell.objects:
        depth = min(cell.solids[name].half_extents)
        inside = layout.distances(layout.xy(name)) < depth - CONTACT
        inside &= (layout.tops > layout.bottom(name) + CONTACT) & (layout.bottoms < layout.top(name) - CONTACT)
        inside &= np.abs(layout.poses[:, 2, :3]).max(1) > 0.99  # A tilted solid does not fill its outline.
        if others := layout.select(inside, without=[name]):
            raise CellError(f"objects.{name}.xyz", f"it overlaps {others[0]}; `xyz` is a shape's centre")


def check_cell(cell: Cell, *, schedule: ScheduleKind = "async") -> Blueprint:
    """The blueprint for the cell as its file has it. Raises CellError, naming the key and the cause."""
    check_start(cell)
    return make_blueprint(Layout.of_file(cell), schedule=schedule)
