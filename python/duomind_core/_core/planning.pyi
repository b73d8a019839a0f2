from collections.abc import Iterable, Sequence
from enum import Enum
from typing import Literal

from duomind_core.arrays import Array
from duomind_core.planning.move_request import MoveRequest
from duomind_core.runtime.status import RawBlocker

# The kind and name of what is in the way, and the body that it holds up.
_Blocker = RawBlocker

class PlanFailure(Enum):
    """Why no move was planned."""

    NONE = 0
    CANNOT_DEPART = 1
    GOAL_NOT_FREE = 2
    GOAL_OUT_OF_REACH = 3
    NO_PATH = 4
    LINE_OUT_OF_REACH = 5
    LINE_NOT_FREE = 6
    JOINT_LIMIT = 7
    FINGERS_BLOCKED = 8
    LOAD_NOT_SHARED = 9
    CARRY_GOAL_OUT_OF_REACH = 10
    CARRY_OUT_OF_REACH = 11
    CARRY_NOT_FREE = 12
    CARRIERS_MEET = 13
    CARRY_CROSSES_ZONE = 14
    PATH_OUT_OF_REACH = 15
    PATH_NEEDS_NEW_POSTURE = 16
    PATH_NOT_FREE = 17
    PATH_TOO_FAST = 18
    PATH_TOO_NEAR = 19

class Move:
    @property
    def seconds(self) -> float: ...
    @property
    def points(self) -> Array:
        """Its control points, (N, 12): the joints, then zeros, and last the fingers' opening."""
    @property
    def reserved(self) -> tuple[int, int]:
        """The progress at which it rests before its tool path, and at which that ends. They are equal without one."""
    @property
    def grip_point(self) -> int:
        """The progress at which the fingers begin to close or open."""

class MoveGroup:
    """Moves of several arms that were planned on one clock, and who goes first where they cross."""

    @property
    def moves(self) -> list[Move]: ...

class MovePlan(tuple[Move | None, PlanFailure, _Blocker | None]):
    """A move, or why there is none and what is in the way."""

    @property
    def move(self) -> Move | None: ...
    @property
    def failure(self) -> PlanFailure: ...
    @property
    def blocker(self) -> _Blocker | None: ...
    @property
    def pose(self) -> int | None:
        """The index of the path's pose at or before which it failed. It is no item of the tuple."""

class Ticket:
    @property
    def state(self) -> Literal["open", "done", "cancelled"]: ...
    @property
    def progress(self) -> float:
        """In ticks of the move as it was planned."""

    @property
    def met(self) -> tuple[Array, Array] | None:
        """The tool's pose and the force on it, if it was cancelled because the arm met something."""

class PlanningScene:
    """The cell as it will stand once all open tickets are done."""

    def joints(self, arm: str) -> Array: ...
    def width(self, arm: str) -> float: ...
    def load(self, arm: str) -> str | None: ...
    def poses(self) -> Array:
        """Of the fixtures, then the objects."""

    def after(self, moves: Sequence[Move], poses: dict[str, Array] = ...) -> PlanningScene:
        """A copy without point clouds, in which these moves are done too and these objects then lie at these poses."""

    def crowding(self, arm: str, *, slack: float) -> _Blocker | None:
        """What the arm is nearer to than the margins plus `slack` [m]."""

    def plan(
        self,
        arm: str,
        request: MoveRequest,
        *,
        seed: int = 0,
        through_arms: bool = False,
        except_arms: Iterable[str] = (),
        make_room_for: Sequence[Move] = (),
    ) -> MovePlan: ...
    def plan_together(
        self, arms: Sequence[str], requests: Sequence[MoveRequest]
    ) -> tuple[list[Move], PlanFailure, _Blocker | None, str]:
        """Two moves that keep in step, for the two arms that hold one object; or none, why, and for which arm."""

    def plan_group(self, requests: dict[str, MoveRequest]) -> MoveGroup | None:
        """Moves on one clock for arms that set off at once, in the same order, or None."""

    def arms_in_the_way(self, move: Move) -> list[str]: ...

def plan_tours(
    planning_scene: PlanningScene,
    starts: Sequence[tuple[str, float, float]],
    visits: Sequence[tuple[Array, float, Sequence[str]]],
) -> list[tuple[int, str, int, Array, list[int]]]:
    """Chooses arms, postures and order together, so that the arms end soon and seldom meet.

    A start is an arm, when it is free, and the seconds of work that it has afterwards. A visit is the poses that would
    do, its dwell, and the arms that may make it. Each step that is returned is a visit's index, its arm, the index of
    its pose, the joints there, and the earlier steps that take other arms out of its way.
    """
