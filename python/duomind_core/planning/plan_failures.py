"""The motion planner's failures, in words."""

from duomind_core._core import PlanFailure
from duomind_core.runtime.status import Blocker, RawBlocker

_WORDS = {
    PlanFailure.CANNOT_DEPART: "it cannot move straight away from where it is",
    PlanFailure.GOAL_NOT_FREE: "the goal is not free",
    PlanFailure.GOAL_OUT_OF_REACH: "the goal is out of its reach",
    PlanFailure.NO_PATH: "no free path was found",
    PlanFailure.LINE_OUT_OF_REACH: "the straight line leaves its reach or crosses a singularity",
    PlanFailure.LINE_NOT_FREE: "the straight line is not free",
    PlanFailure.JOINT_LIMIT: "the straight line runs into a joint limit",
    PlanFailure.FINGERS_BLOCKED: "its fingers have no room",
    PlanFailure.LOAD_NOT_SHARED: "the two do not hold the same object",
    PlanFailure.CARRY_GOAL_OUT_OF_REACH: "the goal is out of the reach of {arm}",
    PlanFailure.CARRY_OUT_OF_REACH: "the way leaves the reach of {arm}",
    PlanFailure.CARRY_NOT_FREE: "the way is not free for {arm}",
    PlanFailure.CARRIERS_MEET: "the two would meet on the way",
    PlanFailure.CARRY_CROSSES_ZONE: "the way crosses a zone, which only one arm may be in",
    PlanFailure.PATH_OUT_OF_REACH: "the path is out of its reach",
    PlanFailure.PATH_NEEDS_NEW_POSTURE: "in every posture the path runs into a joint limit or a singularity",
    PlanFailure.PATH_NOT_FREE: "the path is not free",
    PlanFailure.PATH_TOO_FAST: "its joints cannot keep that speed along the path",
    PlanFailure.PATH_TOO_NEAR: "at that speed it has no room to stop along the path",
}


def explain(failure: PlanFailure, blocker: RawBlocker | None, arm: str, pose: int | None = None) -> str:
    """In words, the `failure` and the `blocker` of a plan for `arm`, at or before the `pose` of its path."""
    words = _WORDS[failure].format(arm=arm)
    if pose is not None:
        words += f", between poses {pose - 1} and {pose}" if pose else ", at pose 0"
    return f"{words}: its {blocker[2]} would come too near {Blocker(*blocker)}" if blocker else words
