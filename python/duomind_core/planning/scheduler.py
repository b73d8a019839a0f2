"""Chooses which arm does which task next, in estimated seconds, and clears the way where none can go on."""

from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field
from math import dist

import numpy as np
from numpy.typing import NDArray

from duomind_core.arrays import Array
from duomind_core.errors import CellError
from duomind_core.planning import causes
from duomind_core.planning.arm_reach import ArmReach, reaches
from duomind_core.planning.goals.condition import Condition
from duomind_core.planning.grasps import why_ungraspable
from duomind_core.planning.grips import can_take
from duomind_core.planning.lids import is_open, lid_over
from duomind_core.planning.object_tasks import ObjectIn, Release, cargo, set_aside
from duomind_core.planning.plan_state import PlanState
from duomind_core.planning.pushing import pushes
from duomind_core.planning.spots import NoRoomError, Spots
from duomind_core.planning.tasks import Effort, Task, first_rehearsed
from duomind_core.planning.territories import territories
from duomind_core.planning.tours import is_visit, next_visits, tour

# Rough seconds at full speed, which rank one choice against another until it is rehearsed.
_HANDLING, _PER_METRE, _PER_METRE_AWKWARD, _PER_METRE_TOO_FAR, _RELAY, _PER_FAILURE = 1.2, 1.0, 1.5, 20.0, 3.0, 3.0
_TRESPASS = 2.0  # for working in another arm's territory, which holds up both
_ALIKE = 0.05  # two arms that differ by this little are as good for a task
_MAX_REGRET = 0.5  # up to which it counts that no other arm could do a task as well
_NEARBY = 0.3  # a change this near to a task may have unblocked it [m]
_MAX_MOVES_EACH, _MAX_PUSHES_EACH, _MAX_TIMES_FULL = 12, 3, 2


@dataclass(slots=True, eq=False)
class _Entry:
    """A pending task, and what is known of it while nothing near it moves."""

    task: Task
    ends: Array
    seconds: Array  # by arm; infinite for one that cannot begin it
    indirect: NDArray[np.bool_]  # by arm, whether it cannot do it alone
    since: float  # when its object is there to be taken [s]
    may_tour: bool  # It is a visit that has not been tried on a tour.
    stuck: bool = False
    error: CellError | None = None
    asker: "_Entry | None" = None  # the task whose way it clears
    cleared: set[str] = field(default_factory=set)  # what has been moved for its sake


class Scheduler:
    """Works through one stage. `kept` are objects that are to stay in their hands, and `staying` where they are."""

    def __init__(
        self, state: PlanState, conditions: Sequence[Condition], kept: Collection[str], staying: Collection[str]
    ) -> None:
        self.state, self._kept, self._staying = state, kept, staying
        self.left_out: list[CellError] = []
        self._parts = {part: list[_Entry]() for condition in conditions for part in condition.parts()}
        self._todo: dict[Condition, Collection[str]] = {}
        self._errands: dict[str, _Entry] = {}  # by object: setting it aside, or letting it go
        self._waiting: dict[str, Hashable] = {}  # an object that was set aside, and the task that is to come first
        self._moves: Counter[str] = Counter()
        self._pushes: Counter[str] = Counter()
        self._times_full: Counter[str] = Counter()  # by goal
        self._owners: dict[Hashable, int] = {}  # by task, the arm in whose territory it begins
        for part in self._parts:
            self._refresh(part)
        if entries := [entry for own in self._parts.values() for entry in own if not entry.may_tour]:
            owners = territories(np.array([e.ends[0] for e in entries]), np.array([e.seconds for e in entries]))
            self._owners = {entry.task.id: row for entry, row in zip(entries, owners.tolist(), strict=True) if row >= 0}

    def run(self) -> PlanState:
        """Raises CellError, naming the cause, if a goal cannot be reached."""
        while entries := self._pending():
            ready = self._ready(entries)
            if visits := [entry for entry in ready if entry.may_tour]:
                self._tour(visits, [entry for entry in entries if not is_visit(entry.task)])
            elif open_entries := [entry for entry in ready if not entry.stuck]:
                # Paths come first, since other work may cover them.
                paths = [entry for entry in open_entries if entry.task.object is None]
                self._attempt(*self._choose(paths or open_entries))
            elif not self._get_unstuck(ready, entries):
                break
        return self.state

    def _refresh(self, part: Condition) -> None:
        self._parts[part] = [self._entry(task) for task in part.tasks(self.state) if task.id not in self.state.achieved]
        self._todo[part] = part.todo(self.state) if self._parts[part] else ()

    def _entry(self, task: Task, asker: _Entry | None = None) -> _Entry:
        state, arms = self.state, self.state.cell.arms
        seconds, indirect, ends = np.full(len(arms), np.inf), np.zeros(len(arms), dtype=bool), task.ends(state)
        holders = state.holders(str(task.object))
        for row, (arm, reach) in enumerate(reaches(state.cell).items()):
            if arm in (holders or task.arms or arms) and (holders or reach.is_near(ends[0], _NEARBY)):
                points = np.array(task.ends(state, arm))
                indirect[row] = not all(map(reach.is_near, points))
                seconds[row] = _estimate(reach, points) + _PER_FAILURE * state.given.failures.get((arm, task.object), 0)
        since = state.last_moved(task.object) if task.object else 0.0
        return _Entry(
            task, np.array(ends), seconds / state.cell.spec.speed**0.5, indirect, since, is_visit(task), asker=asker
        )

    def _pending(self) -> list[_Entry]:
        """With an errand for each object in a hand that cannot go on with it."""
        entries = [entry for own in self._parts.values() for entry in own]
        if held := [name for name in dict.fromkeys(self.state.holding.values()) if name not in self._errands]:
            ready = self._ready(entries)
            for name in held:
                own = [entry for entry in entries if entry.task.object == name]
                unwanted = name in self.state.given.loose and name not in self._kept
                if not any(entry in ready and entry.task.goes_on(self.state) for entry in own) and (own or unwanted):
                    self._errands[name] = self._entry(Release(self.state, name))
        return [*reversed(self._errands.values()), *entries]

    def _ready(self, entries: list[_Entry]) -> list[_Entry]:
        """A task that leaves an arm occupied waits for all that can be done without it."""
        todo = {name for part, names in self._todo.items() if not part.keeps_hold for name in names}
        pending = {entry.task.id for entry in entries}
        self._waiting = {name: task for name, task in self._waiting.items() if task in pending}
        ready = [
            entry
            for entry in entries
            if entry is self._errands.get(name := str(entry.task.object))
            or (name not in self._errands and name not in self._waiting and todo.isdisjoint(entry.task.needs))
        ]
        others = any(not (entry.task.keeps_hold or entry.error) for entry in ready)
        return [
            entry
            for entry in ready
            if not (others and entry.task.keeps_hold and not self.state.holders(str(entry.task.object)))
        ]

    def _choose(self, entries: list[_Entry]) -> tuple[_Entry, str | None]:
        """The arm that is free first takes what suits it better than any other, or else relieves one that is behind."""
        state, arms = self.state, self.state.cell.arms
        seconds, clocks = np.array([entry.seconds for entry in entries]), np.array(list(state.clocks.values()))
        owners = np.array([[self._owners.get(entry.task.id, -1)] for entry in entries])
        seconds += _TRESPASS / state.cell.spec.speed**0.5 * ((owners >= 0) & (owners != np.arange(len(arms))))
        for row, arm in enumerate(arms):
            if arm not in state.free_arms:
                seconds[[entry.task.object != state.holding.get(arm, arm) for entry in entries], row] = np.inf
        least, best = seconds.min(1), seconds.argmin(1)
        if np.isinf(least).any():
            return entries[least.argmax()], None
        finish = clocks + np.bincount(best, least, len(arms))
        for row in np.argsort(clocks.round(2), kind="stable"):
            own = seconds[:, row]
            if (rows := np.flatnonzero((own < least + _ALIKE) | (clocks[row] + own < finish[best] - _ALIKE))).size:
                break
        starts = np.array([entries[index].ends[0] for index in rows])
        travel = _PER_METRE * np.linalg.norm(starts - state.tool(arms[row])[:3, 3], axis=1) / state.cell.spec.speed**0.5
        arrival = np.maximum(clocks[row] + _HANDLING / 3 + travel, [entries[index].since for index in rows])
        regret = np.delete(seconds[rows], row, axis=1).min(1, initial=np.inf) - own[rows]
        urgent = [entries[index].indirect[row] or entries[index].asker is not None for index in rows]
        scores = (
            arrival
            + state.waits(arms[row], starts, arrival)
            - np.minimum(regret, _MAX_REGRET)
            - _RELAY * np.array(urgent)
        )
        return entries[rows[scores.round(6).argmin()]], arms[row]

    def _tour(self, visits: list[_Entry], others: list[_Entry]) -> None:
        """They come first, since other work may cover their poses. One that fails here is then a task like any."""
        other_work = np.zeros(len(self.state.cell.arms))
        for entry in others:
            other_work[entry.seconds.argmin()] += np.nan_to_num(entry.seconds.min(), posinf=0.0)
        batch = [visits[index] for index in next_visits(self.state, np.array([entry.ends[0] for entry in visits]))]
        for index, after in tour(self.state, [entry.task for entry in batch], other_work):
            self._adopt(after, batch[index])
        for entry in batch:
            entry.may_tour = False

    def _attempt(self, entry: _Entry, arm: str | None) -> None:
        """By that arm alone if it may do so, and with relays only once no arm can."""
        row = self.state.cell.index(arm) if arm else None
        alone = row is not None and not entry.indirect[row]
        free = [each in self.state.free_arms for each in self.state.cell.arms]
        if not alone and (others := np.isfinite(entry.seconds) & ~entry.indirect & free).any() and row is not None:
            entry.seconds[row] = max(entry.seconds[row], entry.seconds[others].max()) + _RELAY
            row = int(np.where(others, entry.seconds, np.inf).argmin())
            alone, arm = True, self.state.cell.arms[row]
        if after := entry.task.plan(self.state, arm, Effort.DIRECT if alone else Effort.RELAYED):
            self._adopt(after, entry)
        elif alone:
            entry.indirect[row] = True
            entry.seconds[row] += _RELAY
        else:
            entry.stuck = True
            self._give_up_if_full(entry)

    def _give_up_if_full(self, entry: _Entry) -> None:
        """A surface that this plan has filled is rearranged only so often, since that seldom helps and never ends."""
        task, region = entry.task, entry.task.region
        if not (isinstance(task, ObjectIn) and isinstance(region, Spots)) or region.strangers(self.state):
            return
        placed = [name for name in region.company if self._is_in_place(name)]
        if not placed or not all(map(self._moves.get, placed)) or self.state.hands or task.can_end(self.state):
            return
        self._times_full[task.key] += 1
        if self._times_full[task.key] > _MAX_TIMES_FULL:
            cause = f"no room for {task.name} {region.where}: with {len(placed)} of the {len(region.company)} there"
            raise NoRoomError(task.key, f"{cause}, no spot is left at which a hand can set it down")

    def _adopt(self, after: PlanState, entry: _Entry) -> None:
        before, task, self.state = self.state, entry.task, after
        after.given.refusals.clear()
        steps = after.steps[len(before.steps) :]
        changed = {name for step in steps for name in (*step.outcome.poses, step.object) if name}
        if task.object:
            self._moves[task.object] += 1
            if self._moves[task.object] > _MAX_MOVES_EACH:
                raise NoRoomError(
                    task.key, f"no room: {task.object} is in the way of other goals wherever it may stand"
                )
        for name in changed & self._errands.keys():
            errand = self._errands.pop(name)
            if after.holders(name):
                self._errands[name] = self._entry(Release(after, name), errand.asker)
        for part in self._parts:
            if not changed.isdisjoint(part.involves):
                self._refresh(part)
            elif entry in self._parts[part] and task.id in after.achieved:
                self._parts[part].remove(entry)
        points = np.array([scene.xy(name) for scene in (before.scene, after.scene) for name in changed]).reshape(-1, 2)
        for other in (*self._errands.values(), *(each for own in self._parts.values() for each in own)):
            if not other.stuck:
                continue
            radius = after.scene.radius(other.task.object) if other.task.object else 0.0
            near = (np.linalg.norm(other.ends[:, None, :2] - points, axis=2) < _NEARBY + radius).any()
            if near or before.hands.keys() != after.hands.keys() or other.cleared & changed:
                fresh = self._entry(other.task)
                other.seconds, other.indirect, other.stuck, other.error = fresh.seconds, fresh.indirect, False, None

    def _get_unstuck(self, ready: list[_Entry], entries: list[_Entry]) -> bool:
        """Whether something has changed. If not, all that is left are objects that cannot be had."""
        state = self.state
        for entry in ready:
            if entry.error or any(errand.asker is entry for errand in self._errands.values()):
                continue
            if self._clear_the_way(entry):
                return True
            entry.error = self._refusal(entry)
            # Work that is still to be done near its goal may yet change the answer.
            others = (other.ends[0] for other in ready if other is not entry and not other.error)
            near = any(np.linalg.norm(start - entry.ends[1]) < _NEARBY for start in others)
            if not (near or isinstance(entry.error, causes.HemmedInError)):
                raise entry.error
            if entry.task.keeps_hold or len(self._ready(entries)) > len(ready):
                return True
        errors = [entry.error for entry in ready if entry.error]
        if self._waiting and not errors:
            self._waiting.clear()
            return True
        if not errors:
            raise CellError(entries[0].task.key, "it and other goals each need another to be reached first")
        if fatal := [error for error in errors if not isinstance(error, causes.HemmedInError)]:
            raise fatal[0]
        self.left_out = list({error.key: error for error in errors}.values())
        return state is not self.state

    def _clear_the_way(self, entry: _Entry) -> bool:
        """By moving what is in the way. An awkward grip, and then a push, are for when nothing else is easy."""
        state, task, scene = self.state, entry.task, self.state.scene
        if blockers := task.blockers(state):
            return self._may_move(blockers[-1], entry, certain=True) and self._send_aside(blockers[-1], entry)
        near = causes.suspects(scene, list(entry.ends), [*scene.cell.spec.fixtures, *task.needs, str(task.object)])
        neighbour = self._neighbour_to_move(entry, near)
        if neighbour and self._is_easy_to_move(neighbour):
            return self._send_aside(neighbour, entry)
        if after := task.plan(state, None, Effort.ASKEW):
            self._adopt(after, entry)
            return True
        if unkept := [name for name in state.holding.values() if name not in self._kept and name not in self._errands]:
            self._errands[unkept[0]] = self._entry(Release(state, unkept[0]), entry)
            return True
        return self._send_aside(neighbour, entry) if neighbour else self._push_free(entry, near)

    def _is_in_place(self, name: str) -> bool:
        """Whether a goal of this stage has it where it wants it."""
        return any(name in part.objects and name not in self._todo[part] for part in self._parts)

    def _is_easy_to_move(self, name: str) -> bool:
        return not self._is_in_place(name) and any(
            can_take(self.state.scene, arm, name) for arm in self.state.free_arms
        )

    def _neighbour_to_move(self, entry: _Entry, near: Sequence[str]) -> str | None:
        """One of those without which the task would be feasible."""
        state, task, scene = self.state, entry.task, self.state.scene
        strangers = task.region.strangers(state) if task.region else []
        movable = [name for name in dict.fromkeys([*near, *strangers]) if self._may_move(name, entry)]
        if not movable or task.seems_feasible(state):
            return None
        # Those that are best left alone first: the ones in place, and then the ones that are hard to take.
        free = {name for name in movable if any(can_take(scene, arm, name, askew=True) for arm in state.free_arms)}
        movable.sort(key=lambda name: (not self._is_in_place(name), name in free))
        blockers = causes.in_the_way(scene, lambda cleared: task.seems_feasible(state.having(cleared)), movable)
        return next((name for name in reversed(blockers or []) if name in free or scene.lying_on(name)), None)

    def _push_free(self, entry: _Entry, near: Sequence[str]) -> bool:
        state, name = self.state, str(entry.task.object)
        if not isinstance(entry.task, ObjectIn) or state.given.picks_only or self._pushes[name] >= _MAX_PUSHES_EACH:
            return False
        self._pushes[name] += 1
        if state.holders(name) or entry.task.can_begin(state):
            return False
        loose = [other for other in near if self._may_move(other, entry, certain=True)]
        if after := first_rehearsed(state, pushes(state, name, loose)):
            self._adopt(after, entry)
        return after is not None

    def _may_move(self, name: str, entry: _Entry, *, certain: bool = False) -> bool:
        """What is only suspected stays if it is a closed lid, has a load, or is itself waiting for this to be done."""
        state = self.state
        item = state.cell.spec.objects.get(name)
        if item is None or item.joint or name in self._staying or state.holders(name):
            return False
        askers, asker = [], entry.asker
        while asker:
            askers.append(asker.task.object)
            asker = asker.asker
        is_bound = name in askers or name in self._errands or (item.covers and not is_open(state.scene, name))
        return certain or not (is_bound or cargo(state, name) or why_ungraspable(state.scene, name))

    def _send_aside(self, name: str, entry: _Entry) -> bool:
        if name in self._errands:
            return False
        state, region = self.state, entry.task.region
        # A stranger leaves a tray, though not a whole table.
        full = region.surfaces if region and name in region.strangers(state) else ()
        off = [surface for surface in full if state.scene.radius(surface) < 2 * _NEARBY]
        self._errands[name] = self._entry(set_aside(self.state, name, list(entry.ends), off), entry)
        entry.cleared.add(name)
        root = entry
        while root.asker:
            root = root.asker
        if root.task.object != name:
            self._waiting[name] = root.task.id
        return True

    def _refusal(self, entry: _Entry) -> CellError:
        state, task = self.state, entry.task
        state.given.refusals.clear()
        blockers = task.blockers(state)
        if blockers and isinstance(task, ObjectIn):
            if (errand := self._errands.get(blockers[-1])) and errand.error:
                return errand.error
            shut = lid_over(state.scene, task.name)
            error = causes.cannot_take(state, task.name, task.key) if shut else None
            return error or CellError(task.key, f"{blockers[-1]} is in the way of {task.name}, and has to stay")
        task.plan(state, None, Effort.RELAYED)  # for the motion planner's own words
        return task.refusal(state)


def _estimate(reach: ArmReach, ends: Array) -> float:
    """The seconds that an arm takes at full speed for work between two points, with a relay if it needs one."""
    too_far_to_begin, too_far_to_end = _PER_METRE_TOO_FAR * np.maximum(reach.distances(ends) - reach.radius, 0.0)
    awkwardness = reach.awkwardness(ends).clip(0, reach.radius / 2).sum()
    carrying = _PER_METRE * min(dist(*ends), reach.radius)
    return float(
        _HANDLING + _PER_METRE_AWKWARD * awkwardness + carrying + too_far_to_begin + min(too_far_to_end, _RELAY)
    )
