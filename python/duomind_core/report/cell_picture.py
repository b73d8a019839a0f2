"""The cell from above, with where its objects began and ended, and the track of each tool."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from duomind_core import _core
from duomind_core.arrays import Array
from duomind_core.cell.cell import Cell
from duomind_core.cell.solids import Compound, Solid
from duomind_core.errors import TransformError
from duomind_core.report.charts import color_class, round_step
from duomind_core.report.markup import Content, Markup, clip, note, section, tag
from duomind_core.report.record import Record
from duomind_core.report.timeline import sane_ticks

MAX_SOLIDS = 200  # of the fixtures, and of the objects
MAX_TRACK = 1500  # points of one tool's track
_MAX_PIECES = 8  # a solid with more is drawn by its convex outline
_MAX_LABELS = 16  # more objects than this are named only when pointed at
_SPACING = 0.01  # of a track's points [m]
_BORDER, _BASE_RADIUS = 0.2, 0.08  # m
_WIDTH, _HEIGHT = 1100, 520  # px, at most
_LABEL_SIZE = 60, 14  # px
_AROUND = np.array([(np.cos(angle), np.sin(angle), 0) for angle in (np.arange(32) + 0.5) * np.pi / 16])


class _Placed(NamedTuple):
    solid: Solid
    X_world: Array
    color: str | None = None

    @property
    def centre(self) -> Array:
        return self.solid.centre_at(self.X_world)


class _View:
    """From the world's x and y to the picture's pixels."""

    def __init__(self, spots: Array) -> None:
        low, high = spots.min(0) - _BORDER, spots.max(0) + _BORDER
        self.scale = float(min((_WIDTH, _HEIGHT) / (high - low)))
        self._middle = (low + high) / 2
        self.width = float(np.clip((high - low)[0] * self.scale, _HEIGHT, _WIDTH))

    def pixels(self, points: Array) -> Array:
        pixels: Array = (points[..., :2] - self._middle) * (self.scale, -self.scale) + (self.width / 2, _HEIGHT / 2)
        return pixels.round(1)

    def text(self, points: Array) -> str:
        return " ".join(f"{x:g},{y:g}" for x, y in self.pixels(points).tolist())

    def label(self, name: str, point: Array, below: float) -> Markup:
        x, y = self.pixels(point).tolist()
        return tag("text", clip(name, 30), x=x, y=round(y + below * self.scale + 13, 1))


def cell_section(record: Record) -> Markup:
    cell = record.cell
    first, last = _objects(record)
    tracks = {arm: _track(record, arm) for arm in cell.arms}
    spots = [*(_rail_ends(cell, arm) for arm in cell.arms), *(track[:MAX_TRACK] for track in tracks.values())]
    spots += [item.centre for item in (*first.values(), *last.values())]
    view = _View(np.vstack(spots)[:, :2])

    fixtures = {name: _Placed(fixture, fixture.pose) for name, fixture in cell.spec.fixtures.items()}
    zones = {f"zone {name}": _Placed(zone, zone.pose) for name, zone in cell.spec.zones.items()}
    moved = {
        name: item._replace(color=None)
        for name, item in first.items()
        if name not in last or not np.allclose(item.X_world, last[name].X_world, atol=0.005)
    }
    drawing = tag(
        "svg.cell",
        _solids(view, fixtures, "fixture"),
        _solids(view, zones, "zone"),
        (
            tag(f"polyline{color_class(cell, arm)}", points=view.text(track[:MAX_TRACK]))
            for arm, track in tracks.items()
        ),
        _solids(view, moved, "before"),
        _solids(view, last, "object"),
        _object_labels(view, last) if len(last) <= _MAX_LABELS else None,
        (_base(view, cell, arm) for arm in cell.arms),
        _ruler(view),
        viewBox=f"0 0 {view.width:.0f} {_HEIGHT}",
        width=round(view.width),
        role="img",
        aria_label="The cell from above",
    )
    caption = "From above, with x to the right and y up. Lines are the tools' tracks. "
    if last is first:
        caption += "Objects are where the cell file puts them."
    else:
        caption += "Objects are where they ended, and dashed where they began."
    return section(
        "Cell",
        drawing,
        note(caption),
        note(f"A track ends after {MAX_TRACK:,} points.") if max(map(len, tracks.values())) > MAX_TRACK else None,
        note(f"At most {MAX_SOLIDS} fixtures and as many objects are drawn.")
        if max(len(fixtures), len(last)) > MAX_SOLIDS
        else None,
    )


def _objects(record: Record) -> tuple[dict[str, _Placed], dict[str, _Placed]]:
    """On the first and last ticks. If the record does not have them all, both are the cell file's."""

    def placed(cell: Cell, poses: Mapping[str, Array]) -> dict[str, _Placed]:
        return {
            name: _Placed(item, poses[name], "#" + bytes(round(255 * level) for level in item.rgb).hex())
            for name, item in cell.spec.objects.items()
        }

    with suppress(TransformError):
        if len(record):
            first, last = record.state(0), record.state(-1)
            return placed(first.cell, first.objects), placed(last.cell, last.objects)
    in_file = placed(record.cell, {name: item.start_pose for name, item in record.cell.spec.objects.items()})
    return in_file, in_file


def _track(record: Record, arm: str) -> Array:
    cell = record.cell
    joints = record.joints[sane_ticks(record), cell.index(arm), : len(cell.robots[arm].joints)]
    if not len(joints):
        return np.empty((0, 3))
    points = cell.tool_pose(arm, np.ascontiguousarray(joints))[:, :3, 3]
    travelled = np.cumsum(np.linalg.norm(np.diff(points[:, :2], axis=0, prepend=points[:1, :2]), axis=1))
    return np.vstack((points[np.unique(travelled // _SPACING, return_index=True)[1]], points[-1]))


def _rail_ends(cell: Cell, arm: str) -> Array:
    """Both are the base, for an arm that has no rail."""
    X_world_base, rail = cell.bases[arm], cell.spec.arms[arm].rail
    travel = X_world_base[:3, :3] @ rail.axis * rail.travel / np.linalg.norm(rail.axis) if rail else 0
    return np.array([X_world_base[:3, 3], X_world_base[:3, 3] + travel])


def _solids(view: _View, items: Mapping[str, _Placed], kind: str) -> Iterator[Markup]:
    """Lower ones come first, so that higher ones cover them."""
    for name in sorted(list(items)[:MAX_SOLIDS], key=lambda name: items[name].solid.lowest(items[name].X_world)):
        solid, X_world, color = items[name]
        yield tag(f"g.{kind}", tag("title", clip(name, 60)), _outlines(view, solid, X_world), fill=color)


def _outlines(view: _View, solid: Solid, X_world: Array) -> Iterator[Markup]:
    pieces = solid.pieces if isinstance(solid, Compound) else [solid]
    placed = [(piece, X_world if piece is solid else X_world @ piece.pose) for piece in pieces]
    hulls = [hull for piece, X_world_piece in placed for hull in piece.convex_pieces(X_world_piece)]
    for hull in hulls if len(hulls) <= _MAX_PIECES else [solid.hull(X_world)]:
        corners = _core.Shape(hull).support_points(_AROUND)[:, :2]
        distinct = np.abs(corners - np.roll(corners, 1, axis=0)).max(1) > 1e-6
        yield tag("polygon", points=view.text(corners[distinct]))


def _object_labels(view: _View, items: Mapping[str, _Placed]) -> Iterator[Markup]:
    """Of objects that lie together, as in a stack, only the highest is named."""
    named: list[Array] = []
    for name, item in sorted(items.items(), key=lambda entry: -entry[1].centre[2]):
        pixel = view.pixels(item.centre)
        if all((np.abs(pixel - other) > _LABEL_SIZE).any() for other in named):
            named.append(pixel)
            least_y = item.X_world[1, 3] - item.solid.reach(-item.X_world[1, :3])
            yield view.label(name, item.centre, item.centre[1] - least_y)


def _base(view: _View, cell: Cell, arm: str) -> Markup:
    X_world_base, ends = cell.bases[arm], _rail_ends(cell, arm)
    x, y = view.pixels(ends[0]).tolist()
    ahead = X_world_base[:3] @ (1.5 * _BASE_RADIUS, 0, 0, 1)
    return tag(
        f"g.base{color_class(cell, arm)}",
        tag("polyline", points=view.text(np.array([ahead, *ends]))),
        tag("circle", cx=x, cy=y, r=round(_BASE_RADIUS * view.scale, 1)),
        view.label(arm, ends[0], _BASE_RADIUS * (1.5 if X_world_base[1, 0] < -0.5 else 1)),
    )


def _ruler(view: _View) -> Content:
    length = round_step(50 / view.scale)
    end, y = round(12 + length * view.scale, 1), _HEIGHT - 12
    return tag("g.ruler", tag("polyline", points=f"12,{y} {end},{y}"), tag("text", f"{length:g} m", x=12, y=y - 6))
