"""What a robot could usefully do next. A macro-action is one action that changes the scene, with the steps up to it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations

from duomind_core.planning.mars.open_goals import OpenGoals
from duomind_core.planning.mars.rules import State, World
from duomind_core.planning.mars.tasks import RobotAction

MacroAction = tuple[RobotAction, ...]


class ActiveRobots:
    def __init__(self, world: World, robots: Sequence[str]) -> None:
        self.kinds = {robot: world.kinds[robot] for robot in robots}
        self.arms = [robot for robot, kind in self.kinds.items() if not kind.mobile]
        pushes = any("push" in kind.verbs for kind in self.kinds.values())
        self.boxes = sorted(world.scene.boxes & world.scene.things.keys()) if pushes and self.arms else []
        # With nobody to carry them, things travel from arm to arm in a box.
        self.relays = bool(self.boxes) and not any(kind.mobile and kind.hands for kind in self.kinds.values())


class MacroActions:
    """They are only proposed here: the rules still decide whether each is possible."""

    def __init__(self, world: World, team: ActiveRobots, state: State, open_goals: OpenGoals) -> None:
        self._world, self._team, self._state, self._open_goals = world, team, state, open_goals
        self._devices = [*open_goals.opening, *open_goals.switching, *open_goals.closing]
        self._loose = [
            thing for thing in dict.fromkeys([*open_goals.loads, *open_goals.leaving]) if not state.holder(thing)
        ]
        names = dict.fromkeys([*self._loose, *open_goals.places(), *self._devices])
        self._uses = Counter(spot for name in names for spot in (name, *state.around(name)))

    def of(self, robot: str) -> Iterator[MacroAction]:
        state, open_goals, kind = self._state, self._open_goals, self._team.kinds[robot]
        free = kind.hands - len(state.held[robot])
        if free:
            for verb, doors in ("open", open_goals.opening), ("close", open_goals.closing):
                for door in doors:
                    ready = door in state.reached[robot] and state.is_at(robot, door)
                    yield (
                        *self._to(robot, door),
                        *([] if ready else [RobotAction("reach", door)]),
                        RobotAction(verb, door),
                    )
            yield from self._grasps(robot, free)
        if state.held[robot]:
            yield from self._deliveries(robot)
        for device in open_goals.switching:
            yield *self._to(robot, device), RobotAction("interact", device)
        if "push" in kind.verbs:
            yield from self._pushes(robot)
        for _, _, place, wanted in (visit for visit in open_goals.visits if visit.thing == robot):
            yield (RobotAction("move", place if wanted else self._elsewhere(place)),)

    def _grasps(self, robot: str, free: int) -> Iterator[MacroAction]:
        state = self._state
        things = [thing for thing in self._loose if state.shut.isdisjoint(self._world.nest(state, thing))]
        for count in range(1, free + 1):
            for group in combinations(things, count):
                if self._go_together([*state.held[robot], *group]):
                    for way in self._ways(robot, group):
                        yield *way, *(RobotAction("reach", thing) for thing in group), RobotAction("grasp", group[-1])

    def _go_together(self, things: list[str]) -> bool:
        """Place puts down all that is held."""
        return len(things) == 1 or self._places_for(things) != []

    def _places_for(self, things: Sequence[str]) -> list[str] | None:
        """None if any place will do."""
        each = [
            [leg.place for leg in self._open_goals.loads[thing]] for thing in things if thing in self._open_goals.loads
        ]
        return [place for place in dict.fromkeys(each[0]) if all(place in other for other in each)] if each else None

    def _deliveries(self, robot: str) -> Iterator[MacroAction]:
        held = self._state.held[robot]
        places = self._places_for(held)
        if places is None:
            places = [self._state.where[robot], self._elsewhere(self._state.where[robot])]
        for place in [*places, *(self._team.boxes if self._team.relays else ())]:
            for way in self._ways(robot, [place]):
                yield *way, RobotAction("place", place)
        for leg in (leg for thing in held for leg in self._open_goals.loads.get(thing, ())):
            if leg.test == "near":
                yield (RobotAction("move", leg.place),)

    def _pushes(self, robot: str) -> Iterator[MacroAction]:
        state, open_goals, scene = self._state, self._open_goals, self._world.scene
        for box in sorted(scene.boxes & scene.things.keys()):
            ends = [
                leg.place
                for thing, legs in open_goals.loads.items()
                for leg in legs
                if box == thing or (leg.test == "near" and box in state.around(thing))
            ]
            if box in self._team.boxes and (self._team.relays or self._uses[box]):
                ends += self._team.arms
            for end in dict.fromkeys(ends):
                if state.where.get(box) != end:
                    yield *self._to(robot, box), RobotAction("push", box, end)

    def _to(self, robot: str, thing: str) -> MacroAction:
        return () if self._state.is_at(robot, thing) else (RobotAction("move", thing),)

    def _ways(self, robot: str, targets: Sequence[str]) -> list[MacroAction]:
        """To have the targets in range: no move if none is needed, or else one to each spot with some further use."""
        world, state = self._world, self._state

        def serves(spot: str) -> bool:
            return all(world.in_range(state, spot, target) for target in targets)

        if serves(state.where[robot]):
            return [()]
        if not self._team.kinds[robot].mobile:
            return []
        shared = [spot for spot in state.around(targets[0]) if self._uses[spot] > 1]
        spots = dict.fromkeys([targets[0], *shared, *self._devices])
        return [(RobotAction("move", spot),) for spot in spots if serves(spot)]

    def _elsewhere(self, place: str) -> str:
        scene = self._world.scene
        plain = (name for name in scene.things.values() if name and name not in (*scene.things, *self._world.kinds))
        return next(name for name in (*plain, "floor", "counter") if name != place)
