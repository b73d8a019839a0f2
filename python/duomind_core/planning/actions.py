"""The four things that an arm does: move, attach, detach, and follow a path with declared contact.

A task plan's steps carry them worked out. An instruction without one is turned into them when its turn comes.
"""

from dataclasses import dataclass, field

from duomind_core.arrays import Array
from duomind_core.cell.scene_state import UP
from duomind_core.planning.grips import Grip
from duomind_core.planning.move_request import Touches
from duomind_core.planning.resting import shifted

RELEASE_HEIGHT = 0.0005  # of an object over its support, as it is let go [m]


@dataclass(frozen=True, slots=True, eq=False)
class Attach:
    """Comes to an object with whichever of the grips is quickest, and closes on it."""

    object: str
    grips: tuple[Grip, ...]  # all with one opening
    postures: Array | None = None  # rows of joints near one of which to end, where what follows needs that
    exact: bool = False  # a half turn of the hand will not do
    swivels: bool = False  # the object will turn between the fingertips, and so is not carried as a load


@dataclass(frozen=True, slots=True, eq=False)
class Move:
    """Takes the load to whichever of the poses is quickest, by any free path. An empty hand's are the tool's."""

    poses: Array  # in the anchor's frame, or else the world's
    anchor: str | None = None  # the load may touch it
    back: Array | None = None  # from there to where the straight way in begins, in that frame; None for from above
    width: float | None = None  # of empty fingers on arrival
    dwell: float = 0.0  # s
    postures: Array | None = None  # as in an `Attach`

    @property
    def held_poses(self) -> Array:
        """Of the load, at the last moment in the hand."""
        return self.poses


@dataclass(frozen=True, slots=True, eq=False)
class Detach(Move):
    """Moves, and lets go. A load that comes from above goes as far down as what it then finds there allows."""

    drop: float = RELEASE_HEIGHT  # how far it will fall [m]
    on_top: bool = False  # of whatever has been stacked there by then

    @property
    def held_poses(self) -> Array:
        return shifted(self.poses, self.drop * UP)


@dataclass(frozen=True, slots=True, eq=False)
class Follow:
    """Takes the load through all the poses on straight lines, or else the tool. Two arms that share it keep in step."""

    poses: Array  # in the anchor's frame, or else the world's
    anchor: str | None = None
    touches: Touches = field(default_factory=dict)
    pace: float = 1.0  # the share of the fastest timing
    speed: float | None = None  # of the tool [m/s]
    max_force: float = 0.0  # N; zero for the default
    from_tool: bool = False  # its poses are in the frame that the tool has as it begins
    traced: bool = False  # the arm first moves to the path, and no other arm interrupts it there
    any_heading: bool = False  # of a traced path's poses


Action = Attach | Move | Detach | Follow
