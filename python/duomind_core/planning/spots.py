"""Free places to set an object down."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.layout import CONTACT, Layout
from duomind_core.planning.instructions import Relation

# Between outlines [m]: room for an open finger, less where space is short, and room for the hand beside tall things.
_GAPS = (0.055, 0.022)
_HAND_GAP = 0.11
_BASE_GAP = 0.28
_HAND_HEIGHT = 0.25
_SPACING = 0.02
_MAX_GRID = 100
# Where an arm works best, as a distance from its base [m].
_EASY_REACH = 0.5
_MAX_REACH = 0.9
_MAX_TRIED = 40


def free_spots(
    layout: Layout,
    name: str,
    *,
    surfaces: Iterable[str],
    arms: Sequence[str],
    near: Array | None = None,
    columns: Sequence[Sequence[float]] = (),
    packed: bool = False,
) -> Iterator[Array]:
    """Points on the surfaces with room for the object and a hand, likeliest to suit all the arms first.

    `columns` are points of the plane where something tall will stand. With `packed`, being close to `near` counts
    for more than being easy to reach. Whether the arms do reach a point is left to the caller.
    """
    bases = np.array([base[:2, 3] for base in layout.cell.bases.values()])
    users = bases[[layout.cell.index(arm) for arm in arms]]
    grids = {surface: _grid(layout, surface, users[0]) for surface in surfaces}
    for gap in _GAPS:
        points = np.concatenate([np.empty((0, 3))] + [_roomy(layout, name, *entry, gap) for entry in grids.items()])
        xy = points[:, None, :2]
        reaches = np.linalg.norm(xy - users, axis=-1)
        usable = (reaches.max(1) < _MAX_REACH) & (np.linalg.norm(xy - bases, axis=-1).min(1) > _BASE_GAP)
        if len(columns):
            usable &= np.linalg.norm(xy - np.array(columns), axis=-1).min(1) > _HAND_GAP + 2 * layout.radius(name)
        awkwardness = np.abs(reaches - _EASY_REACH).max(1)
        if near is not None:
            awkwardness += (10 if packed else 0.3) * np.linalg.norm(points[:, :2] - near, axis=-1)
        points = points[usable][np.argsort(awkwardness[usable], kind="stable")]
        for _ in range(_MAX_TRIED):
            if not len(points):
                break
            yield points[0]
            # Its neighbours would fail for the same reason.
            points = points[np.linalg.norm(points - points[0], axis=1) > 2 * _SPACING]


def _grid(layout: Layout, surface: str, base_xy: Array) -> Array:
    """Points of the plane over the surface, its centre among them, that an arm at `base_xy` might reach."""
    centre, radius = layout.xy(surface), layout.radius(surface)
    low, high = np.maximum(centre - radius, base_xy - _MAX_REACH), np.minimum(centre + radius, base_xy + _MAX_REACH)
    spacing = max(_SPACING / 2 if radius < 0.2 else _SPACING, float((high - low).max()) / _MAX_GRID)
    first, last = np.ceil((low - centre) / spacing), np.floor((high - centre) / spacing)
    steps = np.meshgrid(np.arange(first[0], last[0] + 1), np.arange(first[1], last[1] + 1))
    grid: Array = centre + spacing * np.stack(steps, axis=-1).reshape(-1, 2)
    return grid


def _roomy(layout: Layout, name: str, surface: str, grid: Array, gap: float) -> Array:
    level, radius = layout.top(surface), layout.radius(name)
    height = layout.top(name) - layout.bottom(name)
    distances = layout.distances(grid)
    inside = -distances[:, layout.index[surface]]
    # On a surface smaller than itself, an object goes in the middle.
    middle = -layout.distances(layout.xy(surface))[layout.index[surface]]
    supported = inside >= min(radius + (gap / 4 if gap == _GAPS[0] else 0), middle - 1e-6)
    standing = (layout.tops > level + CONTACT) & (layout.bottoms < level + height + _HAND_HEIGHT)
    standing[layout.index[name]] = False
    needed = np.where(layout.tops > level + height + 0.005, max(_HAND_GAP + gap / 2, radius + gap), radius + gap)
    chosen = grid[supported & (distances[:, standing] >= needed[standing]).all(1)]
    return np.column_stack((chosen, np.full(len(chosen), level)))


def beside(layout: Layout, name: str, anchor: str, relation: Relation) -> tuple[float, float]:
    """The point of the plane at which an object stands in that relation to the anchor."""
    heading = {"on_top_of": (0, 0), "front_of": (1, 0), "back_of": (-1, 0), "left_of": (0, 1), "right_of": (0, -1)}
    offset = np.array(heading[relation]) * (layout.radius(anchor) + layout.radius(name) + _GAPS[-1])
    x, y = (layout.xy(anchor) + offset).tolist()
    return x, y
