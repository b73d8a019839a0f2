"""Follows a ray to the first of the cell's solids."""

from collections.abc import Mapping

from duomind_core.arrays import Array
from duomind_core.cell.scene_query import SceneQuery
from duomind_core.cell.schema import CellSpec


def first_hit(
    spec: CellSpec, objects: Mapping[str, Array], origin: Array, direction: Array
) -> tuple[str, Array] | None:
    """The fixture or object that a ray in the world meets first, and where. `objects` has the poses of those to try."""
    scene = SceneQuery(spec.fixtures | {name: spec.objects[name] for name in objects}, objects)
    (distance,), _, (index,) = scene.cast_rays(origin, direction)
    return None if index < 0 else (scene.names[index], origin + distance * direction / (direction @ direction) ** 0.5)
