"""What each action needs and does. All actions of a step are tested on the old state, and then applied together."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations, takewhile
from typing import NamedTuple

from duomind_core.planning.mars.tasks import Condition, Order, RobotAction, Step, TaskScene
from duomind_core.planning.mars.vocabulary import KINDS, VERBS, spelled, without_number

_MAY_SHARE_A_TARGET = ("reach", "place")


class Refusal(NamedTuple):
    reason: str  # one of the words that docs/mars.md lists
    message: str


@dataclass(slots=True)
class State:
    """Never changed once `World.after` has returned it."""

    where: dict[str, str]  # of things and robots; a robot that is at nothing in particular is at its own name
    held: dict[str, tuple[str, ...]]
    reached: dict[str, tuple[str, ...]]
    shut: frozenset[str]
    active: frozenset[str]

    def around(self, name: str) -> list[str]:
        """What it is in, on or at, from the inside out."""
        chain: list[str] = []
        while (name := self.where.get(name, "")) and name not in chain:
            chain.append(name)
        return chain

    def is_at(self, robot: str, thing: str) -> bool:
        return self.where[robot] == thing or self.where.get(thing) == robot

    def holder(self, thing: str) -> str | None:
        robot = self.where.get(thing, "")
        return robot if thing in self.held.get(robot, ()) else None

    def holds(self, condition: Condition) -> bool:
        thing, test, place, wanted = condition
        if test == "at":
            return (self.where.get(thing) == place) == wanted
        if test == "near":
            return (place in self.around(thing)) == wanted
        return (thing in self.active if test == "active" else thing not in self.shut) == wanted

    def stages(self, order: Order) -> list[bool]:
        return [all(map(self.holds, stage)) for stage in order]


def out_of_turn(stages: list[bool]) -> bool:
    return stages != sorted(stages, reverse=True)


class World:
    def __init__(self, scene: TaskScene, robots: Iterable[str]) -> None:
        self.scene = scene
        self.kinds = {robot: KINDS[without_number(robot)] for robot in robots}
        where = {thing: place for thing, place in scene.things.items() if place is not None}
        self.start = State(
            where | {robot: robot for robot in self.kinds},
            dict.fromkeys(self.kinds, ()),
            dict.fromkeys(self.kinds, ()),
            frozenset(door for door, is_open in scene.doors.items() if not is_open),
            frozenset(),
        )

    def refusal(self, state: State, robot: str, action: RobotAction) -> Refusal | None:
        verb, target, to = action
        kind, things = self.kinds[robot], self.scene.things
        if verb not in kind.verbs:
            reason = "capability" if verb in VERBS else "verb"
            return Refusal(reason, f"a {kind.body} can only {', '.join(map(str.capitalize, kind.verbs))}")
        if (to is None) == (verb == "push"):
            return Refusal("verb", "Push takes an object and a destination, and every other verb one target")
        if verb == "move":
            return None
        if verb == "place":
            return self._placing(state, robot, target)
        if target not in things:
            return Refusal("unknown", f"the scene has no {spelled(target)}; it has {', '.join(things) or 'nothing'}")
        if verb == "reach":
            return self._far(state, robot, target) or _shut_in(state, self.nest(state, target)[1:])
        if verb == "grasp":
            return self._grasping(state, robot, target)
        if not state.is_at(robot, target):
            return Refusal("position", f"it is not at the {target}")
        if to is not None:
            return self._pushing(state, target, to)
        if len(state.held[robot]) == kind.hands > 0 and target not in state.held[robot]:
            return _no_hand(state, robot)
        if verb == "interact":
            if target in state.active:
                return Refusal("state", f"the {target} is already active")
            return _shut_in(state, self.nest(state, target)[1:])
        if target not in self.scene.doors:
            return Refusal("target", f"the {target} has no door")
        if (target in state.shut) != (verb == "open"):
            return Refusal("state", f"the {target} is already {'open' if verb == 'open' else 'shut'}")
        return _unreached(state, robot, target)

    def nest(self, state: State, name: str) -> list[str]:
        """The thing and the things that it lies in. Where a robot holds it, that robot's surroundings are left out."""
        return list(takewhile(self.scene.things.__contains__, [name, *state.around(name)]))

    def in_range(self, state: State, spot: str, target: str) -> bool:
        """Whether a robot that stands at `spot` can touch a thing, or put something on a place."""
        if spot == target or spot in state.around(target):
            return True
        return (state.where.get(target) if target in self.scene.things else target) in state.around(spot)

    def taken(self, state: State, robot: str) -> tuple[str, ...]:
        """By a grasp: all that the hands have reached."""
        return tuple(t for t in state.reached[robot] if t not in self.scene.doors and not state.holder(t))

    def conflict(self, state: State, step: Step) -> Refusal | None:
        """Between actions that are each possible alone."""
        touched = {
            robot: {action.target, action.to or "", *(self.taken(state, robot) if action.verb == "grasp" else ())}
            for robot, action in step.items()
            if action.verb != "move"
        }
        for one, other in combinations(touched, 2):
            shared = touched[one] & touched[other] & self.scene.things.keys()
            if step[one].verb in _MAY_SHARE_A_TARGET and step[other].verb in _MAY_SHARE_A_TARGET:
                shared = self._circle(state, one, other, step)
            for closer, user in (one, other), (other, one):
                if step[closer].verb == "close" and step[closer].target in self.nest(state, step[user].target):
                    shared = {step[closer].target}
            if shared:
                both = f"{spelled(one)} ({step[one]}) and {spelled(other)} ({step[other]})"
                return Refusal("conflict", f"{both} cannot both use the {min(shared)} in one step")
        return None

    def after(self, state: State, step: Step) -> State:
        new = State(state.where.copy(), state.held.copy(), state.reached.copy(), state.shut, state.active)
        shifted: dict[str, str] = {}  # each thing or robot that changes its place, and by whom
        for robot, (verb, target, to) in step.items():
            if verb == "move":
                new.where[robot], new.reached[robot], shifted[robot] = target, (), robot
            elif verb == "reach":
                others = tuple(thing for thing in state.reached[robot] if thing != target)
                new.reached[robot] = (*others, target)[-self.kinds[robot].hands :]
            elif verb == "grasp":
                taken = self.taken(state, robot)
                new.held[robot], new.reached[robot] = state.held[robot] + taken, ()
                new.where.update(dict.fromkeys(taken, robot))
            elif verb == "place":
                new.held[robot] = ()
                new.where.update(dict.fromkeys(state.held[robot], target))
            elif verb == "interact":
                new.active |= {target}
            elif to is not None:
                new.where[robot], new.where[target], shifted[target] = target, to, robot
            else:
                new.shut ^= {target}
        _leave_behind(state, new, step, shifted)
        return new

    def _placing(self, state: State, robot: str, target: str) -> Refusal | None:
        if not state.held[robot]:
            return Refusal("hands", "it holds nothing")
        if target in self.kinds or not set(self.nest(state, target)).isdisjoint(state.held[robot]):
            return Refusal("target", f"Place names where the load goes, and it cannot go onto the {spelled(target)}")
        return self._far(state, robot, target) or _shut_in(state, self.nest(state, target))

    def _circle(self, state: State, one: str, other: str, step: Step) -> set[str]:
        """Two loads cannot go into each other."""
        for robot, carrier in (one, other), (other, one):
            target = step[robot].target
            if step[robot].verb != "place" or set(self.nest(state, target)).isdisjoint(state.held[carrier]):
                return set()
        return {step[one].target}

    def _far(self, state: State, robot: str, target: str) -> Refusal | None:
        near = self.in_range(state, state.where[robot], target)
        return None if near else Refusal("position", f"it is not at the {target}")

    def _grasping(self, state: State, robot: str, target: str) -> Refusal | None:
        if holder := state.holder(target):
            return Refusal("held", f"{spelled(holder)} holds the {target}")
        if target in self.scene.doors:
            return Refusal("target", f"the {target} cannot be carried")
        if refusal := _unreached(state, robot, target):
            return refusal
        taken = self.taken(state, robot)
        if len(state.held[robot]) + len(taken) > self.kinds[robot].hands:
            return _no_hand(state, robot)
        return _shut_in(state, [name for thing in taken for name in self.nest(state, thing)])

    def _pushing(self, state: State, box: str, to: str) -> Refusal | None:
        if box not in self.scene.boxes or box in self.nest(state, to):
            return Refusal("target", f"the {box} cannot be pushed to the {spelled(to)}")
        if holder := state.holder(box):
            return Refusal("held", f"{spelled(holder)} holds the {box}")
        if to not in self.kinds and to not in self.scene.things:
            return Refusal("unknown", f"a push ends at a robot or an object, and the scene has no {spelled(to)}")
        return _shut_in(state, self.nest(state, to) + self.nest(state, box))


def _leave_behind(old: State, new: State, step: Step, shifted: dict[str, str]) -> None:
    """A robot does not ride along with what it stands at, nor keep its hand on what another robot moves."""
    for robot, reached in new.reached.items():
        action = step.get(robot)
        stays = shifted and not (action and action.verb == "move")
        if stays and any(shifted.get(name, robot) != robot for name in old.around(robot)):
            new.where[robot] = robot
        if reached:
            new.reached[robot] = tuple(
                thing
                for thing in reached
                if new.where.get(thing) == old.where.get(thing) and shifted.keys().isdisjoint(old.around(thing))
            )


def _shut_in(state: State, containers: list[str]) -> Refusal | None:
    door = next((name for name in containers if name in state.shut), None)
    return Refusal("shut", f"the {door} is shut") if door else None


def _unreached(state: State, robot: str, target: str) -> Refusal | None:
    return None if target in state.reached[robot] else Refusal("unreached", f"it must Reach the {target} first")


def _no_hand(state: State, robot: str) -> Refusal:
    return Refusal("hands", f"it has too few free hands, since it holds the {' and the '.join(state.held[robot])}")
