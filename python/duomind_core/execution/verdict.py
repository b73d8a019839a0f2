"""The last word on a run whose goals seem to hold."""

from duomind_core.backends.protocol import GroundTruthBackend
from duomind_core.cell.scene_state import SceneState
from duomind_core.errors import MotionError
from duomind_core.planning.goals.monitor import GoalMonitor
from duomind_core.runtime.live_cell import LiveCell

JUDGING_DELAY = 1.0  # s after the last motion


def confirm(live: LiveCell, goal_monitor: GoalMonitor) -> bool | None:
    """True, or None if there are no goals or their objects were not seen after their last move.

    Raises MotionError if a simulator that has kept its poses from us disagrees.
    """
    if isinstance(live.backend, GroundTruthBackend):
        truth = SceneState.of_objects(live.cell, live.backend.true_poses())
        if missing := goal_monitor.missing(truth, live.state.held):
            raise MotionError(f"the goal seemed to hold, but the simulator has {', '.join(missing)} out of place")
    seen = all(live.seen_at(name) is not None for name in goal_monitor.objects)
    return True if goal_monitor.stages and seen else None
