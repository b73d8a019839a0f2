"""Which surface a load is set down on, where several lie over one point."""

from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import ArrayLike

from duomind_core.cell.cell import Cell
from duomind_core.cell.scene_state import CONTACT, SceneState, once_per_cell
from duomind_core.errors import CellError, MotionError
from duomind_core.planning.arm_reach import reaches
from duomind_core.planning.instructions import Place, PlaceRelative, Relation

NEIGHBOUR_GAP = 0.022  # the least between two outlines that leaves room for a finger [m]
_OVER_BASE = 0.05  # what starts this far above a base cannot be its mounting plate [m]


def destination(
    scene: SceneState, arm: str, load: str, place: Place | PlaceRelative, without: Collection[str]
) -> tuple[tuple[float, float], str]:
    """The point at which the arm sets its load down, and on what. Raises MotionError if there is no such surface."""
    if isinstance(place, PlaceRelative):
        xy = beside(scene, load, place.anchor, place.relation)
        column = _column_by(scene, xy, arm, place.anchor, without)
    elif place.onto is None:
        xy, column = place.xy, open_column(scene, place.xy, [arm], without)
    else:
        _check_named(scene, load, place.xy, place.onto, without)
        xy, column = place.xy, [place.onto]
    if not column:
        raise MotionError("there is no surface at that point")
    return xy, column[-1]


def open_column(
    scene: SceneState, xy: ArrayLike, arms: Sequence[str] | None = None, without: Collection[str] = ()
) -> list[str]:
    """What lies at the point, lowest first, under any fixture that is overhead for all `arms`: by default, the near."""
    column, arms = scene.column(xy, without=without), arms or _arms_near(scene.cell, xy)
    for index, name in enumerate(column):
        if name in scene.cell.spec.fixtures and _is_overhead(scene, name, scene.bottom_at(name, xy), arms):
            return column[:index]
    return column


def is_open_to_all(scene: SceneState, xy: ArrayLike, support: str, without: Collection[str]) -> bool:
    """Whether each arm that was told only the point would set its load down at the height of that support."""
    tops = dict(zip(scene.names, scene.tops_at(xy), strict=True))
    columns = (open_column(scene, xy, [arm], without) for arm in _arms_near(scene.cell, xy))
    return all(column and abs(tops[column[-1]] - tops[support]) < CONTACT for column in columns)


@once_per_cell
def open_surfaces(cell: Cell) -> list[str]:
    """The fixtures that things may be set aside on."""
    scene = SceneState.of_file(cell)
    solid = (name for name, fixture in cell.spec.fixtures.items() if not fixture.wall)
    return [name for name in solid if not _is_overhead(scene, name, scene.bottom(name), cell.arms)]


def beside(scene: SceneState, name: str, anchor: str, relation: Relation) -> tuple[float, float]:
    """The point of the plane at which an object stands in that relation to the anchor."""
    heading = {"on_top_of": (0, 0), "front_of": (1, 0), "back_of": (-1, 0), "left_of": (0, 1), "right_of": (0, -1)}
    distance = scene.radius(anchor) + scene.radius(name) + NEIGHBOUR_GAP
    (x, y), (along_x, along_y) = scene.xy(anchor).tolist(), heading[relation]
    return x + along_x * distance, y + along_y * distance


def check_level(scene: SceneState, fixture: str, xy: ArrayLike, where: str) -> None:
    """Grasps and goals take the top of a flat solid to be at one height, unless it is a mesh."""
    if scene.involves_mesh(fixture):
        return
    if (rise := scene.top(fixture) - scene.top_at(fixture, xy)) > CONTACT:
        cause = (
            f"{fixture} is tilted by {_tilt_deg(scene, fixture):.2g} degrees, so its top rises {rise * 1e3:.1f} mm "
            f"above {where}; a surface for objects must be level to within {CONTACT * 1e3:g} mm"
        )
        raise CellError(f"fixtures.{fixture}.xyzw", cause)


def _tilt_deg(scene: SceneState, name: str) -> float:
    return float(np.degrees(np.arccos(min(np.abs(scene.pose(name)[2, :3]).max(), 1.0))))


def _is_overhead(scene: SceneState, fixture: str, underside: float, arms: Sequence[str]) -> bool:
    """Whether, for each arm, it starts above where that can lift a load, or is a roof over its base."""
    cell = scene.cell
    return all(
        underside >= reaches(cell)[arm].ceiling
        or (underside > cell.bases[arm][2, 3] + _OVER_BASE and scene.distances_to(fixture, cell.bases[arm][:2, 3]) <= 0)
        for arm in arms
    )


def _arms_near(cell: Cell, xy: ArrayLike) -> Sequence[str]:
    """All of them, if none is."""
    return [arm for arm, reach in reaches(cell).items() if reach.distances(xy) <= reach.radius] or cell.arms


def _column_by(scene: SceneState, xy: ArrayLike, arm: str, anchor: str, without: Collection[str]) -> list[str]:
    """As `open_column`, on the anchor's own level: under any shelf that is over it, and over any that it lies on."""
    column, level = scene.column(xy, without=without), scene.top(anchor)
    for index, name in enumerate(column):
        is_above = name in scene.cell.spec.fixtures and (underside := scene.bottom_at(name, xy)) > level + CONTACT
        if is_above and (
            scene.distances_to(name, scene.xy(anchor)) <= 0 or _is_overhead(scene, name, underside, [arm])
        ):
            return column[:index]
        level = max(level, scene.top(name))
    return column


def _check_named(scene: SceneState, load: str, xy: ArrayLike, onto: str, without: Collection[str]) -> None:
    # A load may bridge a mesh's hole.
    if scene.distances(xy, [scene.index[onto]], convex=True)[0] > 0:
        raise MotionError(f"that point is not over {onto}")
    level, tops = scene.level_at(onto, load, xy), scene.tops_at(xy)
    for other in scene.column(xy, without={onto, load, *without}):
        if tops[scene.index[other]] > level + CONTACT / 4 and scene.bottom_at(other, xy) < level + scene.height(load):
            raise MotionError(f"{other} is in the way on {onto} at that point")
