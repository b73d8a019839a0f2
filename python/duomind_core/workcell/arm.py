"""The handle through which a script drives one arm of a workcell."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import wraps
from math import inf
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from duomind_core import _core
from duomind_core.arrays import Array
from duomind_core.cell.goals import MAX_TOOL_POSES
from duomind_core.errors import InputError, StepRefusedError, require_between
from duomind_core.execution.control_loop import ControlLoop
from duomind_core.execution.jobs import Job
from duomind_core.execution.policy_jobs import PolicyStatus
from duomind_core.planning import instructions
from duomind_core.planning.instructions import MAX_DROP, PLANNING_INTERVAL, Instruction, Matrix, Relation
from duomind_core.runtime.status import Status
from duomind_core.workcell.action import Action

ARM_METHODS: list[str] = []  # what a script in another process may ask of an arm
_Method = TypeVar("_Method", bound=Callable[..., Any])

_LEAST_SPEED, _CONTACT_SPEED = 0.001, 0.02  # m/s; faster, the first impact nears an FR3's reflex
_LEAST_FORCE = 2.0  # N, about what an FR3's estimate is off by
_HEADROOM = 1.25  # A guarded move's force lies under its bound, or the arm might yield and never reach it.


@dataclass(frozen=True, slots=True, eq=False)
class ArmState:
    """One arm, as last measured."""

    q: Array  # the joints' positions [rad]
    X_world_tool: Array
    width: float  # between the fingers [m]
    holding: str | None
    force: Array | None  # the estimated external force on the tool, in the world [N]; None if the back end has none
    status: Status
    policy: PolicyStatus | None  # None for an arm without a learned policy


def _command(method: _Method) -> _Method:
    """Has a method of `Arm` run in the cell's process, between two ticks."""
    ARM_METHODS.append(method.__name__)

    @wraps(method)
    def call(arm: "Arm", /, *given: Any, **named: Any) -> Any:
        return arm._execute(method, *given, **named)

    return cast(_Method, call)


class Arm:
    """One arm of a workcell, as `team[name]` gives it. It does its actions in the order given.

    Each command returns an `Action` at once. It raises InputError for a malformed argument, and StepRefusedError with
    the verifier's reason for what cannot be done. Poses are 4x4 arrays in the world frame, and lengths are in metres.
    """

    def __init__(self, name: str, loop: ControlLoop, make_action: Callable[[Sequence[Job]], Action]) -> None:
        """The arm `name` queues its jobs on `loop`, and `make_action` gives the script its handle on them."""
        self.name = name
        self._loop, self._make_action = loop, make_action
        self._max_width = loop.cell.builds[name].max_width

    @property
    def state(self) -> ArmState:
        """The arm's joints, tool pose, fingers, load and status, as last measured."""
        with self._loop.lock:
            live, state, name = self._loop.live, self._loop.state, self.name
            forces = live.measurement.forces
            return ArmState(
                q=live.cell.row(name, live.measurement.positions).copy(),
                X_world_tool=state.tools[name].copy(),
                width=state.widths[name],
                holding=state.held[name],
                force=None if forces is None else forces[live.cell.index(name)].copy(),
                status=live.controller.status(name),
                policy=self._loop.dispatcher.policy_jobs.status(name),
            )

    @_command
    def act(self, text: str, *, seconds: float = PLANNING_INTERVAL, touch: Iterable[str] = ()) -> Action:
        """Lets the arm's policy follow a sentence, in place of one that it is following now.

        Args:
            text: The sentence. The arm may touch the objects that it names.
            seconds: For how long.
            touch: Further objects that the arm may touch.
        """
        if not isinstance(text, str) or not text.strip():
            raise InputError(f"a policy needs a sentence to follow, not {text!r}")
        if not _numbers("seconds", [seconds], (1,))[0] > 0:
            raise InputError(f"seconds must be positive, not {seconds:g}")
        return self._do(instructions.Act(text, float(seconds), _names(touch)))

    @_command
    def pick(self, name: str) -> Action:
        """Grasps the object `name` from above, and lifts it."""
        return self._do(instructions.Pick(name))

    @_command
    def take_hold(self, name: str, *, at: ArrayLike | None = None) -> Action:
        """Grasps the object `name` at the point `at` [m] of its own frame, or else at its centre, and stays.

        Another arm may hold it too.
        """
        if at is None:
            item = self._loop.cell.solids.get(name) if isinstance(name, str) else None
            at = item.centre if item else np.zeros(3)  # The verifier refuses an unknown name.
        x, y, z = _numbers("at", at, (3,))
        return self._do(instructions.TakeHold(name, (x, y, z)))

    @_command
    def let_go(self) -> Action:
        """Opens the fingers and withdraws."""
        return self._do(instructions.Open(self._max_width), instructions.Withdraw())

    @_command
    def hand_over(self, taker: str, *, at: ArrayLike) -> Action:
        """Has the arm `taker` grasp the load at the point `at` [m] of the load's own frame, and then lets go."""
        x, y, z = _numbers("at", at, (3,))
        self._loop.cell.index(taker)
        taking = self._loop.submit(taker, instructions.TakeHold(self._load("hand over"), (x, y, z)))
        opening = self._loop.submit(self.name, instructions.Open(self._max_width))
        return self._make_action([taking, opening, self._loop.submit(self.name, instructions.Withdraw())])

    @_command
    def carry_together(self, X_world_object: ArrayLike) -> Action:
        """With the other arm that holds the load, takes it to the pose `X_world_object` along a straight line."""
        return self._do(instructions.Carry(self._load("carry"), _matrix(X_world_object)))

    @_command
    def place(
        self, xy: ArrayLike, yaw_deg: float | None = None, *, onto: str | None = None, drop: float = MAX_DROP
    ) -> Action:
        """Sets the load down with its centre over a point, and withdraws.

        Args:
            xy: The point, in the world [m].
            yaw_deg: The load's heading about the vertical [deg]. With None, it may end at any: the quickest is taken.
            onto: The fixture or object to set it on. By default whatever is highest at the point, short of a fixture
                that is overhead: over the arm's base, above the mount that it hangs from, or higher than it reaches.
            drop: How far the load may fall into a container that the hand does not fit into [m].
        """
        if not isinstance(onto, str | None):
            raise InputError(f"onto must be the name of a fixture or an object, not {onto!r}")
        x, y = _numbers("xy", xy, (2,))
        yaw_deg = None if yaw_deg is None else _numbers("yaw_deg", [yaw_deg], (1,))[0]
        return self._do(instructions.Place((x, y), yaw_deg, onto, _between("drop", drop, 0, 1)))

    @_command
    def place_relative(self, anchor: str, relation: Relation = "on_top_of") -> Action:
        """Sets the load down on or beside another object, and withdraws.

        Args:
            anchor: The other object.
            relation: `on_top_of`, `left_of` (+y), `right_of`, `front_of` (+x) or `back_of`.
        """
        return self._do(instructions.PlaceRelative(anchor, relation))

    @_command
    def move_to(self, X_world: ArrayLike) -> Action:
        """Takes the tool point to the pose `X_world`, by any free path. A point (x, y, z) leaves the rotation free."""
        return self._do(_move_to(X_world))

    @_command
    def move_linear(
        self,
        X_world: ArrayLike,
        *,
        speed: float | None = None,
        touch: Iterable[str] = (),
        max_force: float | None = None,
        until_force: float | None = None,
    ) -> Action:
        """Takes the tool point to the pose `X_world` along a straight line, or fails without moving.

        With `touch` or a force the arm is compliant, if its back end can be, and may end short of the pose.

        Args:
            X_world: The pose, or a point (x, y, z), which leaves the rotation free.
            speed: Of the tool [m/s], as far as the joints allow; a radian counts as 0.1 m. By default the fastest, or
                0.02 with `touch` or a force.
            touch: Fixtures and objects that the hand, fingers and load may touch all the way.
            max_force: The arm yields to more than this [N]. By default 15, or a quarter more than `until_force`.
            until_force: The move ends once this force opposes it [N]. The action's `contact` then says where.
        """
        touch, limit = _names(touch), self._loop.live.controller.force_limit
        if not limit and (max_force, until_force) != (None, None):
            raise StepRefusedError(f"{self.name} cannot keep to a force: its back end is not compliant")
        until = 0.0 if until_force is None else _between("until_force", until_force, _LEAST_FORCE, limit / _HEADROOM)
        bound = until * _HEADROOM
        if max_force is not None:
            bound = _between("max_force", max_force, max(bound, _LEAST_FORCE), limit)
        if speed is not None:
            speed = _between("speed", speed, _LEAST_SPEED, inf)
        elif touch or bound:
            speed = _CONTACT_SPEED
        move = _move_to(X_world)
        return self._do(replace(move, straight=True, speed=speed, touch=touch, max_force=bound, until_force=until))

    @_command
    def trace(self, poses: ArrayLike, *, speed: float, touch: Iterable[str] = ()) -> Action:
        """Goes to the first pose by any free path, and through the others on straight lines, or fails without moving.

        No other arm interrupts it on those lines.

        Args:
            poses: 2 to 10,000 poses of the tool point, (N, 4, 4).
            speed: Of the tool [m/s], which it keeps within 5%.
            touch: Fixtures and objects that the hand, fingers and load may touch along the lines.
        """
        if not isinstance(poses, Sequence | np.ndarray) or not 2 <= len(poses) <= MAX_TOOL_POSES:
            raise InputError(f"poses must be a list of 2 to {MAX_TOOL_POSES:,} poses")
        speed = _between("speed", speed, _LEAST_SPEED, inf)
        return self._do(instructions.Trace(tuple(map(_matrix, poses)), speed, _names(touch)))

    @_command
    def move_joints(self, q: ArrayLike) -> Action:
        """Takes the joints to the positions `q` [rad], by any free path. Raises InputError for one out of range."""
        robot = self._loop.cell.robots[self.name]
        positions = _numbers("q", q, robot.lower.shape)
        for name, position, lower, upper in zip(robot.joint_names, positions, robot.lower, robot.upper, strict=True):
            if not lower <= position <= upper:
                raise InputError(f"{self.name}: {name} cannot go to {position:g}; its range is {lower:g} to {upper:g}")
        return self._do(instructions.MoveJoints(positions))

    @_command
    def go_home(self) -> Action:
        """Goes back to the pose in which the cell file starts it."""
        job = self._loop.submit(self.name, instructions.GoHome())
        self._loop.dispatcher.jobs.set_goal(self.name, job)  # unlike a plan's step, which only clears the way
        return self._make_action([job])

    @_command
    def open(self, width: float | None = None) -> Action:
        """Lets go, and moves the fingers to the opening `width` [m], by default their widest."""
        width = self._max_width if width is None else width
        if not 0 <= _numbers("width", [width], (1,))[0] <= self._max_width:
            raise InputError(f"{self.name}: the fingers open from 0 to {self._max_width:g} m, not {width:g}")
        return self._do(instructions.Open(float(width)))

    @_command
    def grasp(self) -> Action:
        """Closes the fingers where they are. An object between them becomes the arm's load."""
        return self._do(instructions.Grasp())

    @_command
    def cancel(self) -> None:
        """Cancels all of the arm's actions."""
        self._loop.cancel_jobs(self.name)

    def _execute(self, method: Callable[..., Any], /, *given: Any, **named: Any) -> Any:
        with self._loop.lock:
            return method(self, *given, **named)

    def _load(self, verb: str) -> str:
        if (name := self._loop.dispatcher.intentions().holding[self.name]) is None:
            raise StepRefusedError(f"{self.name} has nothing to {verb}")
        return name

    def _do(self, *steps: Instruction) -> Action:
        return self._make_action([self._loop.submit(self.name, step) for step in steps])


def _move_to(goal: Any) -> instructions.MoveTo:
    if not (isinstance(goal, Sequence | np.ndarray) and np.array(goal, dtype=object).shape == (3,)):
        return instructions.MoveTo(_matrix(goal))
    X_world = np.eye(4)
    X_world[:3, 3] = _numbers("X_world", goal, (3,))
    return instructions.MoveTo(_matrix(X_world), position_only=True)


def _matrix(X_world: ArrayLike) -> Matrix:
    return tuple(map(tuple, _core.checked_pose(X_world, "X_world").tolist()))


def _names(names: Iterable[str]) -> tuple[str, ...]:
    if not isinstance(names, Iterable):
        raise InputError(f"touch must be names of fixtures and objects, not {names!r}")
    return (names,) if isinstance(names, str) else tuple(names)


def _between(name: str, value: float, least: float, most: float) -> float:
    (number,) = _numbers(name, [value], (1,))
    require_between(name, number, least, most)
    return number


def _numbers(name: str, values: ArrayLike, shape: tuple[int, ...]) -> tuple[float, ...]:
    try:
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        array = np.empty(0)
    if array.shape != shape or not np.isfinite(array).all():
        raise InputError(f"{name} must be {shape[0]} finite number{'s' if shape[0] > 1 else ''}, not {values!r}")
    return tuple(array.tolist())
