"""What planning and monitoring ask of a gripper."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from duomind_core.arrays import Array
from duomind_core.cell.solids import ObjectSpec


@dataclass(frozen=True, slots=True, eq=False)
class Grasp:
    """One way to hold an object.

    Attributes:
        X_object_tcp: The 4x4 pose of the gripper's frame in the object's.
        width: The opening at which the fingers meet the object [m]; 0 for a gripper without a stroke.
    """

    X_object_tcp: Array
    width: float = 0.0


@runtime_checkable
class Gripper(Protocol):
    """How an arm takes objects. Its shapes, and how it is driven, come from the cell file.

    Its own frame, `tcp`, lies between the fingertips or on the lip of a cup. Its z axis points out of the hand, and
    fingers close along y. Half a turn about z gives the same grasp.
    """

    @property
    def X_tip_tcp(self) -> Array:
        """The 4x4 pose of its frame in that of the arm's tip, from which a cell file's `tool` is posed too."""

    @property
    def stroke(self) -> float:
        """The widest opening [m]. At 0, as for a cup, it is only switched on and off."""

    @property
    def length(self) -> float:
        """How far it reaches past its frame, along z [m]."""

    def grasps(self, item: ObjectSpec) -> Sequence[Grasp]:
        """Ways to hold the object `item` from any side, best first. Raises InputError, with the reason, for none.

        They depend on its shape alone. The caller checks reach, weight, and that the rest of the hand has room.
        """

    def load(self, force: Array, moment: Array) -> float:
        """The share of its strength that a `force` [N] and a `moment` [Nm] on a held object take up.

        Both are in its own frame, and the moment is about that frame's origin. Over 1, it loses the object.
        """

    def holds(self, item: ObjectSpec, X_tcp_object: Array, width: float) -> bool:
        """Whether it holds the object `item`, lying at the 4x4 pose `X_tcp_object`, at the opening `width` [m]."""
