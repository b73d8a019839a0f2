"""The task plan: every arm's steps, what each waits for, and a schedule."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self, get_args

import numpy as np

from duomind_core import _core
from duomind_core.arrays import Array
from duomind_core.cell.goals import Goal
from duomind_core.cell.scene_state import CONTACT, SceneState
from duomind_core.cell.values import unknown
from duomind_core.errors import InputError
from duomind_core.planning.instructions import GoHome, Instruction, Pick, Place
from duomind_core.planning.routes import FailureCounts, Transfer
from duomind_core.planning.transfers import Impasse, plan_transfers

ScheduleKind = Literal["async", "turns", "waves"]

# Work at two places this near, outline to outline, keeps the order in which it was planned [m]: room for a finger,
# or for the hand where one object stands taller than the other.
_NEARBY, _HAND_NEARBY = 0.05, 0.13
# Rough seconds, which only rank one order against another.
_HANDLING, _SWING_PER_METRE = 1.0, 0.6


@dataclass(frozen=True, slots=True)
class PlanStep:
    arm: str
    instruction: Instruction
    object: str
    after: tuple[int, ...] = ()  # steps that must come first
    behind: tuple[int, ...] = ()  # steps that the schedule puts first in a place that only one arm can use
    turn: int | None = None  # under a barrier protocol, it waits until all earlier turns are done
    words: tuple[str, str] | None = None  # the sentence and subgoal of a routine that it is part of

    def __str__(self) -> str:
        return f"{self.arm}: {self.instruction}".replace(" it ", f" {self.object} ", 1)


@dataclass(frozen=True, slots=True)
class TaskPlan:
    steps: tuple[PlanStep, ...]  # in the schedule's order, which `after` and `behind` refer to
    turns: int  # that the job takes when each pick and place is one turn
    lower_bound: int | None  # on those turns, for any order of these steps; None for routines, whose order is fixed
    poses: Mapping[str, Array] = field(default_factory=dict, compare=False)  # where its transfers leave their objects
    fixed: bool = False  # each arm must take its own steps, in their order

    @classmethod
    def of_routines(cls, steps: Sequence[PlanStep]) -> Self:
        turns: list[int] = []
        latest: dict[str, int] = {}
        for step in steps:
            latest[step.arm] = 1 + max([latest.get(step.arm, 0), *(turns[earlier] for earlier in step.after)])
            turns.append(latest[step.arm])
        return cls(tuple(steps), max(turns, default=0), None, fixed=True)


def make_task_plan(
    scene: SceneState,
    held: Mapping[str, str | None] | None = None,
    *,
    schedule: ScheduleKind = "async",
    failure_counts: FailureCounts | None = None,
) -> TaskPlan:
    """For a cell whose goals stack and put. Raises CellError, naming the cause, if picks and places cannot do it."""
    if schedule not in get_args(ScheduleKind):
        raise InputError(unknown("schedule", str(schedule), get_args(ScheduleKind)))
    transfers, impasse = plan_transfers(
        scene, dict(enumerate(scene.cell.spec.goal)), held or {}, (), failure_counts or {}
    )
    if impasse:
        raise impasse.error
    return _scheduled(scene, transfers, schedule)


def task_plan_until_stuck(
    scene: SceneState, goals: Mapping[int, Goal], busy: Collection[str], failure_counts: FailureCounts
) -> tuple[TaskPlan, Impasse | None]:
    """As far as picks and places get with these goals, without the `busy` arms."""
    transfers, impasse = plan_transfers(scene, goals, {}, busy, failure_counts)
    return _scheduled(scene, transfers, "async"), impasse


def _scheduled(scene: SceneState, transfers: Sequence[Transfer], schedule: ScheduleKind) -> TaskPlan:
    steps, sites = _steps(transfers)
    zones = _zones_at(scene, sites)
    in_turns = _schedule(scene, steps, zones, [1.0] * len(steps))
    if schedule == "async":
        order = _schedule(scene, steps, zones, _durations(steps, sites)).order
    else:
        turns = _waves(scene, steps, zones) if schedule == "waves" else [round(start) for start in in_turns.starts]
        steps = [replace(step, turn=turn) for step, turn in zip(steps, turns, strict=True)]
        order = sorted(range(len(steps)), key=turns.__getitem__)
    poses = {transfer.object: transfer.X_world_object for transfer in transfers}
    return TaskPlan(_in_order(steps, zones, order), round(in_turns.makespan), round(in_turns.lower_bound), poses)


def _steps(transfers: Sequence[Transfer]) -> tuple[list[PlanStep], list[Array]]:
    """A pick and a place for each transfer, and the point at which each happens."""
    steps: list[PlanStep] = []
    sites: list[Array] = []
    outlines = np.empty((2 * len(transfers), 4))  # x, y, radius, top
    layers: list[tuple[int, int] | None] = []
    unloading: dict[str, int] = {}

    def add(transfer: Transfer, instruction: Instruction, site: Array, layer: tuple[int, int] | None) -> None:
        earlier = outlines[: len(steps)]
        top = site[2] + transfer.height * (0.5 if isinstance(instruction, Pick) else 1.0)
        room = np.where((np.abs(earlier[:, 3] - top) < CONTACT) & (layer is None), _NEARBY, _HAND_NEARBY)
        near = np.linalg.norm(earlier[:, :2] - site[:2], axis=1) < earlier[:, 2] + transfer.radius + room
        after = {int(index) for index in np.flatnonzero(near) if layer is None or layers[index] != layer}
        if isinstance(instruction, Place) and transfer.source is not None:
            after.add(len(steps) - 1)
        elif transfer.arm in unloading:
            after.add(unloading[transfer.arm])
        outlines[len(steps)] = (*site[:2], transfer.radius, top)
        steps.append(PlanStep(transfer.arm, instruction, transfer.object, tuple(sorted(after))))
        sites.append(site)
        layers.append(layer)

    for transfer in transfers:
        if transfer.source is not None:
            add(transfer, Pick(transfer.object), transfer.source, None)
        x, y, _ = transfer.target.tolist()
        add(transfer, Place((x, y), transfer.yaw_deg, transfer.onto), transfer.target, transfer.layer)
        if transfer.source is None:
            unloading[transfer.arm] = len(steps) - 1
    return steps, sites


def _zones_at(scene: SceneState, sites: Sequence[Array]) -> list[list[object]]:
    """What a hand at each point has to itself: the named zones around it, and the point."""
    points = np.reshape(sites, (-1, 3)) + np.array([0, 0, _NEARBY])
    zones: list[list[object]] = [[(x, y)] for x, y, _ in points.round(3).tolist()]
    for name, zone in scene.cell.spec.zones.items():
        local = (points - zone.xyz) @ zone.pose[:3, :3] - zone.centre
        for index in np.flatnonzero((np.abs(local) < np.array(zone.half_extents) + _NEARBY).all(1)):
            zones[index].append(name)
    return zones


def _durations(steps: Sequence[PlanStep], sites: Sequence[Array]) -> list[float]:
    """A place counts only its time in the zone. The swing to it, and back, is charged to the pick."""
    durations = [_HANDLING] * len(steps)
    for index, step in enumerate(steps):
        if isinstance(step.instruction, Pick):
            durations[index] += 2 * _SWING_PER_METRE * float(np.linalg.norm(sites[index + 1] - sites[index]))
    return durations


def _schedule(
    scene: SceneState, steps: Sequence[PlanStep], zones: Sequence[list[object]], durations: Sequence[float]
) -> _core.Schedule:
    users: dict[object, set[str]] = {}
    for step, own in zip(steps, zones, strict=True):
        for zone in own:
            users.setdefault(zone, set()).add(step.arm)
    shared = {zone: number for number, zone in enumerate(zone for zone, arms in users.items() if len(arms) > 1)}
    return _core.schedule(
        [
            _core.Step(
                scene.cell.index(step.arm),
                durations[index],
                zones=[shared[zone] for zone in zones[index] if zone in shared],
                after=step.after,
                follows=index - 1 if index and isinstance(steps[index - 1].instruction, Pick) else None,
            )
            for index, step in enumerate(steps)
        ]
    )


def _waves(scene: SceneState, steps: Sequence[PlanStep], zones: Sequence[list[object]]) -> list[int]:
    """Turns in which the arms all pick at once, and then place one after another."""

    def whole_transfer(earlier: int, index: int) -> int:
        return earlier + 1 if isinstance(steps[earlier].instruction, Pick) and earlier + 1 != index else earlier

    steps = [
        replace(step, after=tuple(whole_transfer(earlier, index) for earlier in step.after))
        for index, step in enumerate(steps)
    ]
    order = _schedule(scene, steps, zones, [1.0] * len(steps)).order
    turns = [-1] * len(steps)
    picking_turn, last_turn = -1, -1
    busy: set[str] = set()
    for place in (index for index in order if isinstance(steps[index].instruction, Place)):
        pick = place - 1
        if place and isinstance(steps[pick].instruction, Pick):
            waits = any(turns[earlier] >= picking_turn for earlier in steps[pick].after)
            if picking_turn < 0 or waits or steps[pick].arm in busy:
                picking_turn = last_turn = last_turn + 1
                busy.clear()
            turns[pick] = picking_turn
        busy.add(steps[place].arm)
        turns[place] = last_turn = last_turn + 1
    return turns


def _in_order(steps: Sequence[PlanStep], zones: Sequence[list[object]], order: Sequence[int]) -> tuple[PlanStep, ...]:
    ordered: list[PlanStep] = []
    position: dict[int, int] = {}
    last_in: dict[object, int] = {}
    for index in order:
        step = steps[index]
        position[index] = len(ordered)
        behind = tuple(sorted({last_in[zone] for zone in zones[index] if zone in last_in}))
        ordered.append(replace(step, after=tuple(position[earlier] for earlier in step.after), behind=behind))
        last_in |= dict.fromkeys(zones[index], position[index])
        if step.turn is not None and isinstance(step.instruction, Place):
            # In the published protocols, an arm keeps its turn until it is home again.
            ordered.append(PlanStep(step.arm, GoHome(), step.object, (position[index],), turn=step.turn))
    return tuple(ordered)
