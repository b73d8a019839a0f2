"""What a thing runs into on its way."""

from collections.abc import Iterable

from duomind_core.arrays import Array
from duomind_core.cell.scene_state import CONTACT, SceneState

_GRAZE = -CONTACT / 2  # as a gap, it lets things slide along what they rest on


def first_met(scene: SceneState, name: str, path: Array, others: Iterable[str], *, gap: float = _GRAZE) -> str | None:
    """The first of the others that comes within `gap` [m] of the object at any of these poses."""
    return next(
        (other for other in others if (scene.distance(name, other, path, within=gap).distance < gap).any()), None
    )
