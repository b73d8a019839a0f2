"""The handles through which a script drives one arm of a `Workcell`."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from duomind_core import _core
from duomind_core.arrays import Array
from duomind_core.errors import DuoMindError, InputError, StepRefusedError
from duomind_core.execution.jobs import Job
from duomind_core.execution.policy_jobs import PolicyStatus
from duomind_core.planning import instructions as told
from duomind_core.runtime.status import Status

if TYPE_CHECKING:
    from duomind_core.workcell.local import Workcell


@dataclass(frozen=True, slots=True, eq=False)
class ArmState:
    """As measured."""

    q: Array
    X_world_tool: Array
    width: float
    holding: str | None
    status: Status
    policy: PolicyStatus | None  # None for an arm without a learned policy


class Action:
    """An instruction that an arm has accepted. It runs while anyone waits."""

    def __init__(self, team: "Workcell", *jobs: Job) -> None:
        self._team, self._jobs = team, jobs

    @property
    def done(self) -> bool:
        """Whether it has ended, well or not. A move is not done while its arm is off its goal to make room."""
        controller, queue = self._team.live.controller, self._team.dispatcher.jobs
        still_stopping = any(controller.moving(job.arm) and not queue.first(job.arm) for job in self._jobs)
        return all(job.settled for job in self._jobs) and not still_stopping

    @property
    def is_final(self) -> bool:
        """Whether it is done for good. An arm's last move is not, since the arm may yet be moved off its goal."""
        goals = self._team.dispatcher.jobs.goals
        return self.done and not any(goals.get(job.arm) is job for job in self._jobs)

    @property
    def error(self) -> DuoMindError | None:
        return next((job.failure for job in self._jobs if job.failure), None)

    @property
    def steps(self) -> str:
        """What it does, in words."""
        return ", ".join(f"{job.arm}: {job.instruction}" for job in self._jobs)

    def wait(self, *, timeout: float | None = None) -> None:
        self._team.wait(self, timeout=timeout)

    def cancel(self) -> None:
        """Also cancels what was queued behind it. The arm brakes on its path, and keeps hold of any load."""
        with self._team.lock:
            for job in self._jobs:
                self._team.dispatcher.cancel(job)

    def __repr__(self) -> str:
        return f"<Action {self.steps}; {self.error or 'done' if self.done else 'pending'}>"


class Arm:
    """Each call returns at once, or raises if the verifier refuses. An arm does its actions in the order given."""

    def __init__(self, team: "Workcell", name: str) -> None:
        self.name = name
        self._team = team
        self._max_width = team.cell.builds[name].max_width

    @property
    def state(self) -> ArmState:
        with self._team.lock:
            live, name = self._team.live, self.name
            q = live.cell.row(name, live.measurement.positions).copy()
            state, status, policy = (
                live.state,
                live.controller.status(name),
                self._team.dispatcher.policy_jobs.status(name),
            )
            return ArmState(q, state.tools[name].copy(), state.widths[name], state.held[name], status, policy)

    def act(self, text: str, *, seconds: float = told.PLANNING_INTERVAL, touch: Iterable[str] = ()) -> Action:
        """Lets the arm's policy follow a sentence for so long. It replaces one that is being followed now.

        The arm may touch the objects that the text names, and those in `touch`.
        """
        if not isinstance(text, str) or not text.strip():
            raise InputError(f"a policy needs a sentence to follow, not {text!r}")
        if not _numbers("seconds", [seconds], (1,))[0] > 0:
            raise InputError(f"seconds must be positive, not {seconds:g}")
        return self._do(told.Act(text, float(seconds), (touch,) if isinstance(touch, str) else tuple(touch)))

    def pick(self, name: str) -> Action:
        """Grasps the object from above and lifts it."""
        return self._do(told.Pick(name))

    def take_hold(self, name: str, *, at: ArrayLike = (0.0, 0.0, 0.0)) -> Action:
        """Grasps the object at a point in its own frame, and stays there. Another arm may be holding it."""
        x, y, z = _numbers("at", at, (3,))
        return self._do(told.TakeHold(name, (x, y, z)))

    def let_go(self) -> Action:
        """Opens the fingers and withdraws."""
        return self._do(told.Open(self._max_width), told.Withdraw())

    def hand_over(self, taker: str, *, at: ArrayLike) -> Action:
        """The taker grasps the load at a point in the load's own frame, and this arm then lets go."""
        x, y, z = _numbers("at", at, (3,))
        with self._team.lock:
            taking = self._team.submit(self._team[taker].name, told.TakeHold(self._load("hand over"), (x, y, z)))
            return self._do(told.Open(self._max_width), told.Withdraw(), after=taking)

    def carry_together(self, X_world_object: ArrayLike) -> Action:
        """With the other arm that holds the load, takes it to a pose along a straight line."""
        with self._team.lock:
            return self._do(told.Carry(self._load("carry"), _matrix(X_world_object)))

    def place(self, xy: ArrayLike, *, yaw_deg: float | None = None) -> Action:
        """Sets the held object down on whatever is highest at that point, and withdraws."""
        x, y = _numbers("xy", xy, (2,))
        return self._do(told.Place((x, y), None if yaw_deg is None else _numbers("yaw_deg", [yaw_deg], (1,))[0]))

    def place_relative(self, anchor: str, relation: told.Relation = "on_top_of") -> Action:
        return self._do(told.PlaceRelative(anchor, relation))

    def move_to(self, X_world: ArrayLike) -> Action:
        """Takes the tool point to a pose, by any free path."""
        return self._do(told.MoveTo(_matrix(X_world)))

    def move_linear(self, X_world: ArrayLike) -> Action:
        """Takes the tool point to a pose along a straight line, or fails without moving."""
        return self._do(told.MoveTo(_matrix(X_world), straight=True))

    def move_joints(self, q: ArrayLike) -> Action:
        robot = self._team.cell.robots[self.name]
        positions = _numbers("q", q, robot.lower.shape)
        for name, position, lower, upper in zip(robot.joint_names, positions, robot.lower, robot.upper, strict=True):
            if not lower <= position <= upper:
                raise InputError(f"{self.name}: {name} cannot go to {position:g}; its range is {lower:g} to {upper:g}")
        return self._do(told.MoveJoints(positions))

    def go_home(self) -> Action:
        """Goes back to the pose in which the cell file starts it."""
        with self._team.lock:
            job = self._team.submit(self.name, told.GoHome())
            self._team.dispatcher.jobs.set_goal(self.name, job)  # unlike a plan's step, which only clears the way
            return self._team.track(Action(self._team, job))

    def open(self, width: float | None = None) -> Action:
        """Lets go, and moves the fingers to this opening [m], by default their widest."""
        width = self._max_width if width is None else width
        if not 0 <= _numbers("width", [width], (1,))[0] <= self._max_width:
            raise InputError(f"{self.name}: the fingers open from 0 to {self._max_width:g} m, not {width:g}")
        return self._do(told.Open(float(width)))

    def grasp(self) -> Action:
        """Closes the fingers where they are. An object between them becomes the arm's load."""
        return self._do(told.Grasp())

    def cancel(self) -> None:
        """Cancels all of the arm's actions."""
        with self._team.lock:
            for job in self._team.dispatcher.jobs.of(self.name)[:1]:
                self._team.dispatcher.cancel(job)

    def _load(self, verb: str) -> str:
        if (name := self._team.dispatcher.intentions().holding[self.name]) is None:
            raise StepRefusedError(f"{self.name} has nothing to {verb}")
        return name

    def _do(self, *instructions: told.Instruction, after: Job | None = None) -> Action:
        with self._team.lock:
            jobs = [self._team.submit(self.name, instruction) for instruction in instructions]
            return self._team.track(Action(self._team, *([after] if after else []), *jobs))


# What a script in another process may ask of an arm.
ARM_METHODS = tuple(name for name, member in vars(Arm).items() if callable(member) and not name.startswith("_"))


def _matrix(X_world: ArrayLike) -> told.Matrix:
    return tuple(map(tuple, _core.checked_pose(X_world, "X_world").tolist()))


def _numbers(name: str, values: ArrayLike, shape: tuple[int, ...]) -> tuple[float, ...]:
    try:
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        array = np.empty(0)
    if array.shape != shape or not np.isfinite(array).all():
        raise InputError(f"{name} must be {shape[0]} finite number{'s' * (shape[0] > 1)}, not {values!r}")
    return tuple(array.tolist())
