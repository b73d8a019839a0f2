"""What an arm can be told to do. Instructions are plain data, and read as plain language."""

from dataclasses import dataclass
from typing import Literal

from duomind_core.arrays import Array

Relation = Literal["on_top_of", "left_of", "right_of", "front_of", "back_of"]
Matrix = tuple[tuple[float, ...], ...]

PLANNING_INTERVAL = 2.0  # s
MAX_DROP = 0.02  # that a load may fall, unless it is allowed more [m]


@dataclass(frozen=True, slots=True)
class Pick:
    object: str

    def __str__(self) -> str:
        return f"pick up {self.object}"


@dataclass(frozen=True, slots=True)
class Place:
    """Sets the held object down at a point of the plane."""

    xy: tuple[float, float]
    yaw_deg: float | None = None  # None for whichever is quickest
    onto: str | None = None  # None for whatever is highest there, and not overhead
    drop: float = MAX_DROP  # how far it may fall into a container that the hand does not fit into [m]

    def __str__(self) -> str:
        return f"place it at ({self.xy[0] + 0:.2f}, {self.xy[1] + 0:.2f})" + (f" on {self.onto}" if self.onto else "")


@dataclass(frozen=True, slots=True)
class PlaceRelative:
    """Sets the held object down by another. Front is the world's +x, and left its +y."""

    anchor: str
    relation: Relation = "on_top_of"

    def __str__(self) -> str:
        words = {"on_top_of": "on top of", "front_of": "in front of", "back_of": "behind"}
        return f"place it {words.get(self.relation, self.relation.replace('_', ' '))} {self.anchor}"


@dataclass(frozen=True, slots=True)
class MoveTo:
    X_world: Matrix
    straight: bool = False
    speed: float | None = None  # of the tool, on a straight move [m/s]
    touch: tuple[str, ...] = ()  # fixtures and objects that the hand, fingers and load may touch all the way
    max_force: float = 0.0  # above which the arm yields [N]; zero for the default, which holds only in declared contact
    until_force: float = 0.0  # at which the move ends [N]; zero for none
    position_only: bool = False  # the pose's rotation then does not count

    @property
    def in_contact(self) -> bool:
        """Whether it may end with the arm pressing on something, and so short of its pose."""
        return bool(self.touch or self.max_force)

    def __str__(self) -> str:
        x, y, z = (row[3] for row in self.X_world[:3])
        return f"move {'straight ' if self.straight else ''}to ({x:.2f}, {y:.2f}, {z:.2f})"


@dataclass(frozen=True, slots=True)
class MoveJoints:
    q: tuple[float, ...]

    def __str__(self) -> str:
        return f"move the joints to ({', '.join(f'{position:.2f}' for position in self.q)})"


@dataclass(frozen=True, slots=True)
class GoHome:
    def __str__(self) -> str:
        return "go home"


@dataclass(frozen=True, slots=True)
class Withdraw:
    """Lifts clear of what the hand has just touched, and leaves every zone."""

    def __str__(self) -> str:
        return "withdraw"


@dataclass(frozen=True, slots=True)
class Open:
    width: float

    def __str__(self) -> str:
        return "open the gripper"


@dataclass(frozen=True, slots=True)
class Grasp:
    """Closes the fingers where they are, on whatever is between them."""

    def __str__(self) -> str:
        return "close the gripper"


@dataclass(frozen=True, slots=True)
class TakeHold:
    """Grasps an object off its centre and stays there. Another arm may be holding it."""

    object: str
    at: tuple[float, float, float]  # from its centre, along its own axes

    def __str__(self) -> str:
        return f"take hold of {self.object}"


@dataclass(frozen=True, slots=True)
class Carry:
    """With the other arm that holds it, takes an object to a pose along a straight line."""

    object: str
    X_world: Matrix

    def __str__(self) -> str:
        x, y, z = (row[3] for row in self.X_world[:3])
        return f"carry {self.object} to ({x:.2f}, {y:.2f}, {z:.2f})"


@dataclass(frozen=True, slots=True)
class Trace:
    """Goes to the first pose, and then through the others at a steady speed [m/s]."""

    poses: tuple[Matrix, ...]
    speed: float
    touch: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"trace a path through {len(self.poses)} poses"


@dataclass(frozen=True, slots=True)
class Perform:
    """A step of a task plan that no other instruction names. The step's action says how it is done."""

    words: str

    def __str__(self) -> str:
        return self.words


@dataclass(frozen=True, slots=True)
class Act:
    """A sentence for the arm's learned policy, which follows it for a time or until a newer one replaces it."""

    text: str
    seconds: float = PLANNING_INTERVAL
    touch: tuple[str, ...] = ()  # fixtures and objects that it may touch, besides those that the text names

    def __str__(self) -> str:
        return self.text


Instruction = (
    Act
    | TakeHold
    | Carry
    | Trace
    | Perform
    | Pick
    | Place
    | PlaceRelative
    | MoveTo
    | MoveJoints
    | GoHome
    | Withdraw
    | Open
    | Grasp
)


def matrix(array: Array) -> Matrix:
    return tuple(map(tuple, array.tolist()))
