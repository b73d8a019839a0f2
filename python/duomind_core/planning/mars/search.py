"""From a scene and a goal to the shortest valid plan, with the fewest robots that make it."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations

from duomind_core.errors import InputError, NoPlanError
from duomind_core.planning.mars.bounds import Bounds, TooHardError
from duomind_core.planning.mars.checker import first_fault, unmet
from duomind_core.planning.mars.macro_actions import ActiveRobots, MacroActions
from duomind_core.planning.mars.open_goals import OpenGoals
from duomind_core.planning.mars.redundancy import review
from duomind_core.planning.mars.rules import World
from duomind_core.planning.mars.tasks import MAX_ROBOTS, MAX_STEPS, Plan, Step, TaskGoal, TaskScene
from duomind_core.planning.mars.timetable import Timetable
from duomind_core.planning.mars.vocabulary import KNOWN_ROBOTS, kind_of, plain, spelled

MAX_CHANGES = 10  # conditions of the goal that do not hold at the start
MAX_DOORS = 20  # that are in the way
_LONGEST = 100  # steps
_EFFORT = 3000  # partial plans tried for one length, so that the answer is the same on any machine
_TOTAL_EFFORT = 12 * _EFFORT
_CASES = 1_000_000  # that the bounds may work out, first for the length and again for the team


@dataclass(frozen=True, slots=True)
class Found:
    plan: Plan
    lower_bound: int  # on the steps; below the plan's only if the search gave up on some length


def search(scene: TaskScene, goal: TaskGoal, robots: Sequence[str]) -> Found:
    """A plan that reaches `goal` from `scene` with some of `robots`, and a lower bound on its steps.

    Of equal robots, the first are selected. docs/mars.md says which plans are considered. Raises NoPlanError if there
    is none, and InputError for a goal that is too large.
    """
    world = _world(scene, goal, [plain(robot) for robot in robots])
    whole = _PlanSearch(world, goal, list(world.kinds), _CASES)
    if not whole.open_goals.pending:
        return Found(Plan(), 0)
    if (changes := len(set(whole.open_goals.pending))) > MAX_CHANGES:
        raise InputError(f"the search takes goals of up to {MAX_CHANGES} changes, got {changes}")
    if (doors := len(whole.open_goals.opening)) > MAX_DOORS:
        raise InputError(f"the search opens up to {MAX_DOORS} doors, and this goal needs {doors}")
    steps, bound = _shortest(whole)
    plan = _tidied(world, goal, steps)
    if whole.bounds.cases_left >= 0 and (fewer := _with_fewer_robots(world, goal, plan)):
        plan = _tidied(world, goal, fewer)
    return Found(plan, min(bound, len(plan.steps)))


def _with_fewer_robots(world: World, goal: TaskGoal, plan: Plan) -> list[Step] | None:
    cases, effort = _CASES, _TOTAL_EFFORT
    with suppress(TooHardError):
        for team in _smaller_teams(world, len(plan.robots)):
            smaller = _PlanSearch(world, goal, team, cases)
            if steps := smaller.within(len(plan.steps), min(effort, _EFFORT // 4)):
                return steps
            cases, effort = smaller.bounds.cases_left, effort - smaller.tried
    return None


def _tidied(world: World, goal: TaskGoal, steps: list[Step]) -> Plan:
    acting = tuple(robot for robot in world.kinds if any(robot in step for step in steps))
    return review(Plan(acting, tuple(steps)), world.scene, goal, robots=world.kinds).tightened


def _world(scene: TaskScene, goal: TaskGoal, robots: Sequence[str]) -> World:
    if not 0 < len(robots) <= MAX_ROBOTS or len(set(robots)) < len(robots):
        raise InputError(f"the search needs 1 to {MAX_ROBOTS} robots with different names, got {list(robots)}")
    for robot in robots:
        if kind_of(robot) is None:
            raise InputError(f"unknown robot {robot!r}; choose from {KNOWN_ROBOTS}")
    ends: dict[str, str] = {}
    for condition in goal.conditions():
        if condition.thing not in scene.things and condition.thing not in robots:
            raise InputError(f"the goal names {condition.thing!r}, but the scene has {', '.join(scene.things)}")
    for thing, test, place, wanted in goal.final:
        if test == "at" and wanted and ends.setdefault(thing, place) != place:
            raise NoPlanError(f"the {thing} cannot end both at the {ends[thing]} and at the {place}")
    return World(scene, robots)


def _shortest(whole: "_PlanSearch") -> tuple[list[Step], int]:
    """Tries each length in turn, and takes longer strides once one has proved too hard to settle.

    If the effort runs out, the first plan of any length will do.
    """
    length, stride, bound = 1, 1, 0
    with suppress(TooHardError):
        while length <= _LONGEST and whole.tried < _TOTAL_EFFORT:
            if steps := whole.within(length, _EFFORT):
                return steps, bound or length
            if whole.gave_up:
                bound, stride = bound or length, stride + bool(bound)
            elif not whole.cut_short:
                break
            length += stride
    if steps := whole.within(MAX_STEPS, _EFFORT, bounded=False):
        return steps, bound or length
    robots, lacking = ", ".join(map(spelled, whole.world.kinds)), dict.fromkeys(map(str, whole.open_goals.pending))
    outcome = "gave up on finding a" if whole.gave_up else "found no"
    raise NoPlanError(f"{outcome} plan by which {robots} can see to it that {' and '.join(lacking)}")


def _smaller_teams(world: World, size: int) -> list[tuple[str, ...]]:
    """Smallest first. Robots that differ only in name count as one."""
    teams: dict[Hashable, tuple[str, ...]] = {}
    for count in range(1, size):
        for team in combinations(world.kinds, count):
            teams.setdefault(tuple(sorted(_likeness(world, robot) for robot in team)), team)
    return list(teams.values())


def _likeness(world: World, robot: str) -> tuple[int, bool, str]:
    kind = world.kinds[robot]
    return kind.hands, kind.mobile, robot if not kind.mobile or robot in world.scene.things.values() else ""


class _PlanSearch:
    """Depth first over macro-actions, in the order of their last steps."""

    def __init__(self, world: World, goal: TaskGoal, robots: Sequence[str], cases: int) -> None:
        self.world, self._goal, self._team = world, goal, ActiveRobots(world, robots)
        self.bounds, self._bounded = Bounds(world, goal, self._team, cases), True
        self._start = Timetable(world.start, unmet(world.start, goal.orders), dict.fromkeys(robots, 0), {})
        self.open_goals = OpenGoals(world, goal, world.start, self._start.orders)
        self._named = {name for condition in goal.conditions() for name in (condition.thing, condition.place)}
        self._awaited = [*world.scene.doors, *self.open_goals.places()]
        self._seen: set[Hashable] = set()
        self.tried = self._limit = self._deadline = 0
        self.gave_up = self.cut_short = False  # in the last call: for effort, and whether more steps could help

    def within(self, deadline: int, effort: int, *, bounded: bool = True) -> list[Step] | None:
        self._deadline, self._limit, self._seen, self._bounded = deadline, self.tried + effort, set(), bounded
        self.gave_up = self.cut_short = False
        return self._finish(self._start)

    def _finish(self, table: Timetable) -> list[Step] | None:
        open_goals = OpenGoals(self.world, self._goal, table.state, table.orders)
        if not open_goals.pending:
            steps = table.steps()
            return None if first_fault(self.world, self._goal, steps) else steps
        if self._bounded and not self.bounds.fits(table, open_goals, self._deadline):
            self.cut_short = True
            return None
        macro_actions = MacroActions(self.world, self._team, table.state, open_goals)
        now = max(table.clocks.values())
        options = [(robot, macro_action) for robot in self._unlike(table) for macro_action in macro_actions.of(robot)]
        options.sort(key=lambda option: table.clocks[option[0]] + len(option[1]))
        for robot, macro_action in options:
            if self.tried >= self._limit:
                self.gave_up = True
                return None
            self.tried += 1
            after = table.then(self.world, self._goal.orders, robot, macro_action)
            if after is None or after.clocks[robot] < now:
                continue
            if after.clocks[robot] > self._deadline:
                self.cut_short = True
            elif self._is_new(after) and (steps_found := self._finish(after)):
                return steps_found
        return None

    def _unlike(self, table: Timetable) -> list[str]:
        """The robots, but only the first of those that are alike and have not acted."""
        robots: dict[Hashable, str] = {}
        for robot, clock in table.clocks.items():
            robots.setdefault(robot if clock or robot in self._named else _likeness(self.world, robot), robot)
        return list(robots.values())

    def _is_new(self, table: Timetable) -> bool:
        state, count = table.state, len(self._seen)
        marks = (*map(table.changed, self._awaited), *(table.marks.get(order) for order in self._goal.orders))
        hands = (*state.held.values(), *state.reached.values())
        where = frozenset(state.where.items())
        self._seen.add((where, hands, state.shut, state.active, table.orders, tuple(table.clocks.values()), marks))
        return len(self._seen) > count
