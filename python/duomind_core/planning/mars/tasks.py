"""Plans, scenes, goals and tasks, the same whichever layout they were read from."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from duomind_core.planning.mars.vocabulary import spelled

MAX_ROBOTS = 8
MAX_STEPS = 200
MAX_THINGS = 200


class RobotAction(NamedTuple):
    verb: str
    target: str
    to: str | None = None  # where a push ends

    def words(self) -> list[str]:
        return [self.verb.capitalize(), *(spelled(name) for name in (self.target, self.to) if name is not None)]

    def __str__(self) -> str:
        return " ".join(self.words())


Step = Mapping[str, RobotAction]  # by robot


@dataclass(frozen=True, slots=True)
class Plan:
    robots: tuple[str, ...] = ()
    steps: tuple[Step, ...] = ()

    def answer(self) -> dict[str, Any]:
        """In the challenge's layout."""
        steps = [
            {"step": number, "actions": {spelled(robot): action.words() for robot, action in step.items()}}
            for number, step in enumerate(self.steps, 1)
        ]
        return {"selected_robots": [spelled(robot) for robot in self.robots], "action_plan": steps}

    def renamed(self, names: Mapping[str, str]) -> "Plan":
        def action(old: RobotAction) -> RobotAction:
            return RobotAction(old.verb, names.get(old.target, old.target), old.to and names.get(old.to, old.to))

        steps = ({names.get(robot, robot): action(old) for robot, old in step.items()} for step in self.steps)
        return Plan(tuple(names.get(robot, robot) for robot in self.robots), tuple(steps))


@dataclass(frozen=True, slots=True, kw_only=True)
class TaskScene:
    things: Mapping[str, str | None]  # each in or on a place or a thing, or beside a robot; None where unknown
    doors: Mapping[str, bool] = field(default_factory=dict)  # the things that open, and whether each is open
    boxes: frozenset[str] = frozenset()  # the things that can be pushed


class Condition(NamedTuple):
    """`at` is directly in or on `place`. `near` also holds within something there, or in the hand of a robot there."""

    thing: str
    test: Literal["at", "near", "active", "open"]
    place: str = ""
    wanted: bool = True

    def __str__(self) -> str:
        return f"{spelled(self.thing)} is {'' if self.wanted else 'not '}{self.test} {spelled(self.place)}".rstrip()


Order = tuple[tuple[Condition, ...], ...]  # stages


@dataclass(frozen=True, slots=True)
class TaskGoal:
    """No stage of an order may hold while an earlier one does not, until all of them have held at once."""

    final: tuple[Condition, ...] = ()
    orders: tuple[Order, ...] = ()

    def conditions(self) -> Iterator[Condition]:
        yield from self.final
        yield from (condition for order in self.orders for stage in order for condition in stage)


@dataclass(frozen=True, slots=True, kw_only=True)
class Task:
    """One entry of a file. A submission has little more than `plan`."""

    id: str
    instruction: str = ""
    image: Path | None = None
    robots: tuple[str, ...] = ()  # those to choose from; empty where the file does not say
    aliases: Mapping[str, str] = field(default_factory=dict)  # VIKI's `r1` to a robot's name
    scene: TaskScene | None = None
    goal: TaskGoal | None = None
    plan: Plan | None = None
    malformed: str | None = None  # why the plan that the file gives could not be read
    family: str = ""
