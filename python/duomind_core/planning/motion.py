"""The one query that says whether a move can be made. A task plan rehearses with it, and execution plans with it."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from duomind_core._core import Move, MovePlan, PlanFailure, PlanningScene
from duomind_core.cell.cell import Cell
from duomind_core.errors import MotionError
from duomind_core.planning.load_pace import bearable_pace
from duomind_core.planning.move_request import MoveRequest
from duomind_core.planning.plan_failures import explain
from duomind_core.runtime.status import RawBlocker

_MAX_SLOWINGS = 5


class ArmInTheWayError(MotionError):
    """A move that may succeed once other arms stand elsewhere."""


class CloudInTheWayError(MotionError):
    """A move that may succeed once something that a sensor sees has gone."""


def plan_move(
    cell: Cell,
    planning_scene: PlanningScene,
    arm: str,
    requests: Sequence[MoveRequest],
    search: Callable[[MoveRequest], MovePlan],
) -> tuple[MoveRequest, Move]:
    """The first request that `search` finds a move for, at a pace that the grip bears. Raises the first one's error."""
    failures = []
    for request in requests:
        move = (found := search(request)).move
        for _ in range(_MAX_SLOWINGS):
            if move is None or (pace := bearable_pace(cell, planning_scene, arm, move)) == 0:
                break
            if pace == 1:
                return request, move
            request = replace(request, pace=request.pace * pace)
            move = (found := search(request)).move
        if move is None:
            failures.append(_refusal(found.failure, found.blocker, arm, found.pose))
        else:
            failures.append(MotionError(f"its gripper would lose {planning_scene.load(arm)} on the way"))
    raise failures[0]


def plan_together(planning_scene: PlanningScene, arms: Sequence[str], requests: Sequence[MoveRequest]) -> list[Move]:
    """For two arms that hold one load. Raises MotionError."""
    moves, failure, blocker, culprit = planning_scene.plan_together(arms, requests)
    if not moves:
        raise _refusal(failure, blocker, culprit)
    return moves


def _refusal(failure: PlanFailure, blocker: RawBlocker | None, arm: str, pose: int | None = None) -> MotionError:
    kinds = {"arm": ArmInTheWayError, "cloud": CloudInTheWayError}
    return kinds.get(blocker[0] if blocker else "", MotionError)(explain(failure, blocker, arm, pose))
