"""Runs a cell's goals on arms that do exactly as told, to see whether they can be reached and how long that takes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from duomind_core.arrays import Array
from duomind_core.backends.hand_driver import DEAD_TIME, HandCommand
from duomind_core.backends.protocol import TICK, Measurement, Traits, Trajectory
from duomind_core.cell.cell import Cell
from duomind_core.cell.fr3 import FINGER_SPEED
from duomind_core.cell.scene_state import SceneState
from duomind_core.errors import CellError, MotionError
from duomind_core.execution.control_loop import ControlLoop
from duomind_core.execution.executive import Executive
from duomind_core.planning.task_plan import PlanStep, TaskPlan
from duomind_core.runtime.backend_limits import fit_cell
from duomind_core.runtime.live_cell import LiveCell

_STROKE_A_TICK = 2 * FINGER_SPEED * TICK / 1e9  # m


class _IdealArms:
    """A back end without physics. It shows no objects, so they are taken to follow the hands."""

    def __init__(self, cell: Cell, traits: Traits) -> None:
        self.traits = replace(traits, simulated=True, shows_everything=False, force_limit=0.0, frames={})
        self._cell, self._stamp, self._positions = cell, 0, np.array(cell.start)
        self._widths = np.array([cell.builds[arm].max_width for arm in cell.arms])
        self._strokes = [(HandCommand(width, False), 0) for width in self._widths]  # each with the stamp of its start

    def measure(self) -> Measurement:
        return Measurement(self._stamp, self._positions, np.zeros_like(self._positions), self._widths)

    def advance(self, trajectories: Sequence[Trajectory]) -> None:
        self._stamp += TICK
        stamps = np.array([self._stamp])
        self._positions = self._cell.padded(trajectory.sample(stamps)[0][0] for trajectory in trajectories)
        if self.traits.stepwise_fingers:
            self._widths = self._stroke_by_stroke(trajectories)
        else:
            self._widths = np.concatenate([trajectory.widths(stamps) for trajectory in trajectories])

    def close(self) -> None:
        pass

    def _stroke_by_stroke(self, trajectories: Sequence[Trajectory]) -> Array:
        """The widths of fingers that start as late as the Franka Hand's."""
        widths = self._widths.copy()
        for arm, trajectory in enumerate(trajectories):
            if (command := HandCommand.of(trajectory, self._stamp)).differs(self._strokes[arm][0]):
                self._strokes[arm] = command, self._stamp + DEAD_TIME
            if self._stamp >= self._strokes[arm][1]:
                widths[arm] += np.clip(command.width - widths[arm], -_STROKE_A_TICK, _STROKE_A_TICK)
        return widths


def dry_run(cell: Cell, traits: Traits, task_plan: TaskPlan | None = None) -> float:
    """The seconds until the last motion, under the controller and executive of a real run and a back end's limits.

    `task_plan` spares it the first search. Raises CellError if the arms do not reach the goals.
    """
    cell = fit_cell(Cell(cell.spec.model_copy(update={"cameras": {}}), grippers=cell.own_grippers), traits)
    live = LiveCell(cell, _IdealArms(cell, traits))
    executive = Executive(loop := ControlLoop(live, ()))

    def put(name: str, X_world: Array) -> None:
        live.given_poses.add(name, X_world, 0.0, live.measurement.stamp)

    def play_out(step: PlanStep) -> None:
        """What has fallen, swung or been pushed goes where the plan has it."""
        for name, X_world in step.outcome.poses.items():
            if name not in live.state.held.values():
                put(name, X_world)

    executive.on_step = play_out
    try:
        settled = SceneState.of_file(cell).settled()
        for name in cell.objects:
            put(name, settled.pose(name))
        order = executive.achieve(cell.spec.goal, task_plan=task_plan)
        while not order.done:
            executive.take_scheduled()
            loop.tick()
            executive.update()
        if isinstance(order.error, MotionError):
            raise CellError("goal", f"the plan fails as the arms carry it out: {order.error}")
        if order.error:
            raise order.error
        return live.last_motion
    finally:
        live.close()
