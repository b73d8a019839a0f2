"""One run of a team, at a dataset's frame rate."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from duomind_core.arrays import Array, Image
from duomind_core.cell.cell import Cell
from duomind_core.errors import DuoMindError

FRAME_RATES = (10, 25, 50)  # each divides the tick's, so that no frame is interpolated
SQUEEZE = 0.0  # the opening that tells the fingers to hold what is between them, and a cup to draw


class UnusableRunError(DuoMindError):
    """A sound record that makes no demonstration, such as that of a failure."""


@dataclass(frozen=True, slots=True)
class Demonstration:
    """Arms and objects are in the cell's order, and poses in the world."""

    cell: Cell
    fps: int
    states: Array  # (frames, arms, joints + 1): the measured joints, and the opening between the fingers
    actions: Array  # the same, as commanded for one frame later; `ArmColumns` says how the opening is scaled
    tools: Array  # (frames, arms, 4, 4)
    objects: Array  # (frames, objects, 4, 4)
    sentences: dict[str, list[str]]  # by arm, each frame's low-level instruction
    # By camera, what gives each frame's recorded image at a width and height. Without these, a simulator draws them.
    images: Mapping[str, Callable[[int, int], Iterator[Image]]] = field(default_factory=dict)
