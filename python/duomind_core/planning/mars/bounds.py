"""Proves that a partial plan cannot end by some step: its jobs do not fit, even if no robot hinders another.

A site is a mask with a bit for each place that a thing is or will be at. Two sites that overlap need no move.
"""

from functools import cache
from itertools import combinations
from typing import NamedTuple

from duomind_core.planning.mars.macro_actions import ActiveRobots
from duomind_core.planning.mars.open_goals import OpenGoals
from duomind_core.planning.mars.rules import State, World
from duomind_core.planning.mars.tasks import Condition, TaskGoal
from duomind_core.planning.mars.timetable import Timetable

_NEVER = 10**6
_ANYWHERE = -1
_OPEN, _CARRY, _SWITCH, _CLOSE = range(4)
_NOTHING, _GRASPED, _ON_DOOR = range(3)  # what the hands have just done


class _Subtask(NamedTuple):
    kind: int
    site: int
    doors: int = 0  # the door or device that it works, or the doors that must be open at its site
    late: bool = False  # behind a door that is not open yet
    end: int = 0  # the site that it is carried to
    place: int = 0  # tells apart the places at one site
    end_doors: int = 0
    put_down: bool = True
    before: int = 0  # the doors to shut and the devices to start once it is done


class _Worker(NamedTuple):
    hands: int
    mobile: bool
    site: int
    load: tuple[_Subtask, ...]
    last: int
    wait: int  # steps until a door can be open


class TooHardError(Exception):
    """The cases grow exponentially with the jobs, and those allowed have been used up."""


class Bounds:
    def __init__(self, world: World, goal: TaskGoal, team: ActiveRobots, cases: int) -> None:
        """`fits` raises TooHardError once it has worked out that many cases, over all calls."""
        self._world, self._team, self.cases_left = world, team, cases
        self._finals = {c.thing: c for c in goal.final if c.test == "at" and c.wanted}
        self._end_shut = {c.thing for c in goal.final if c.test == "open" and not c.wanted}
        self._bits: dict[str, int] = {}
        self._steps, self._share = cache(self._count_steps), cache(self._can_share)

    def fits(self, table: Timetable, open_goals: OpenGoals, deadline: int) -> bool:
        state, now = table.state, max(table.clocks.values())
        jobs, loads, opened = self._jobs(table, open_goals)
        workers = []
        for robot, kind in self._team.kinds.items():
            # Macro-actions are added in the order of their ends, so a robot's next ends no sooner than the last.
            clock = max(table.clocks[robot], now - 2 - kind.hands)
            site = sum(map(self._bit, state.around(robot)))
            last = _NOTHING if self._world.scene.doors.keys().isdisjoint(state.reached[robot]) else _ON_DOOR
            load = tuple(sorted(loads.get(robot, ())))
            workers.append(
                (_Worker(kind.hands, kind.mobile, site, load, last, max(0, opened - clock)), deadline - clock)
            )
        # Bits that match nothing are dropped, so that like jobs are equal and their subsets are worked out once.
        once = twice = 0
        ends = {job.end for job in (*jobs, *(job for load in loads.values() for job in load))}
        for site in (*(job.site for job in jobs), *ends):
            once, twice = once | site, twice | once & site
        for worker, _ in workers:
            twice |= worker.site & once
        jobs = [job._replace(site=job.site & twice) if job.kind == _CARRY else job for job in jobs]
        team = sorted((worker._replace(site=worker.site & once), room, ()) for worker, room in workers)
        if any(self._steps(worker, ()) > room for worker, room, _ in team):
            return False
        return self._share(tuple(team), tuple(sorted(jobs)))

    def _spend(self, cases: int) -> None:
        self.cases_left -= cases
        if self.cases_left < 0:
            raise TooHardError

    def _can_share(
        self, team: tuple[tuple[_Worker, int, tuple[_Subtask, ...]], ...], jobs: tuple[_Subtask, ...]
    ) -> bool:
        if not jobs:
            return True
        self._spend(1)
        for at, (worker, room, own) in enumerate(team):
            more = (*own, jobs[0])
            if self._steps(worker, more) <= room:
                others = (*team[:at], *team[at + 1 :])
                if self._share(tuple(sorted((*others, (worker, room, more)))), jobs[1:]):
                    return True
        return False

    def _count_steps(self, worker: _Worker, jobs: tuple[_Subtask, ...]) -> int:
        """The least that one robot needs for these jobs and for what it holds."""
        hands, mobile, site, load, last, wait = worker
        if not jobs and not load:
            return 0
        self._spend(1 + len(jobs))
        move = 1 if mobile else _NEVER
        shut = sum(job.doors for job in jobs if job.kind == _OPEN)
        options: list[tuple[int, int, tuple[_Subtask, ...], int, tuple[_Subtask, ...]]] = []
        if load and not load[0].end_doors & shut:
            near = site & load[0].end
            steps = (0 if near else move) + any(job.put_down for job in load)
            # Whoever then shuts or starts the very thing that took the load needs a step of their own.
            steps += not jobs and any(job.before & job.place for job in load)
            options.append((steps, site if near else load[0].end, (), last if near and last == _ON_DOOR else 0, jobs))
        for at, job in enumerate(jobs):
            if at and job == jobs[at - 1]:
                continue
            near, rest = site & job.site, jobs[:at] + jobs[at + 1 :]
            steps, there = (0, site) if near else (move, job.site)
            if job.kind in (_SWITCH, _CLOSE) and any(other.before & job.doors for other in (*rest, *load)):
                continue
            if job.kind == _SWITCH and (len(load) < hands or not hands or job.site == _ANYWHERE):
                options.append((steps + 1, there, load, last if near else _NOTHING, rest))
            elif len(load) >= hands:
                continue
            elif job.kind != _CARRY:
                options.append((steps + (1 if near and last == _ON_DOOR else 2), there, load, _ON_DOOR, rest))
            elif not job.doors & shut and (not load or load[0].place == job.place):
                steps = max(steps, wait if job.late else 0) + (1 if near and last == _GRASPED else 2)
                taken = job._replace(site=0, doors=0, late=False)
                options.append((steps, there, tuple(sorted((*load, taken))), _GRASPED, rest))
        least = _NEVER
        for steps, there, held, done, rest in options:
            if steps < least:
                after = _Worker(hands, mobile, there, held, done, wait - steps if wait > steps else 0)
                least = min(least, steps + self._steps(after, rest))
        return least

    def _jobs(self, table: Timetable, open_goals: OpenGoals) -> tuple[list[_Subtask], dict[str, list[_Subtask]], int]:
        """The jobs that are free, those in each robot's hands, and the first step in which a door to one is open."""
        state, jobs = table.state, []
        loads: dict[str, list[_Subtask]] = {}
        opened = _NEVER
        closing = dict.fromkeys([*open_goals.closing, *(door for door in open_goals.opening if door in self._end_shut)])
        for kind, doors in (_OPEN, open_goals.opening), (_CLOSE, closing):
            jobs += [_Subtask(kind, self._site(state, open_goals, door), self._bit(door)) for door in doors]
        for device in open_goals.switching:
            in_hand = device in open_goals.loads or device in open_goals.leaving or state.holder(device)
            site = _ANYWHERE if in_hand else self._site(state, open_goals, device)
            jobs.append(_Subtask(_SWITCH, site, self._bit(device)))
        for thing, conditions in open_goals.loads.items():
            nest = self._world.nest(state, thing)
            legs = self._legs(table, open_goals, nest, conditions)
            if legs and (holder := state.holder(thing)):
                loads.setdefault(holder, []).append(legs.pop(0)._replace(site=0))
            elif legs and legs[0].doors:
                ready = max(self._opening(table, door) for door in nest if door in self._world.scene.doors)
                opened = min(opened, ready)
                legs[0] = legs[0]._replace(late=True)
            jobs += legs
        return jobs, loads, 0 if opened == _NEVER else opened

    def _opening(self, table: Timetable, door: str) -> int:
        state = table.state
        if door not in state.shut:
            return table.changed(door)
        robots = [robot for robot, kind in self._team.kinds.items() if kind.hands]
        steps = (
            table.clocks[r] + (1 if door in state.reached[r] else 2 if state.is_at(r, door) else 3) for r in robots
        )
        return min(steps, default=0)

    def _legs(
        self, table: Timetable, open_goals: OpenGoals, nest: list[str], conditions: list[Condition]
    ) -> list[_Subtask]:
        """The carries that a thing is sure to need."""
        state, thing, final = table.state, nest[0], self._finals.get(nest[0])
        stops = list(dict.fromkeys(c.place for c in conditions if c.test == "at" and c != final))
        if final and (stops or final in conditions):
            stops.append(final.place)
        rides = any(name in open_goals.loads or name in self._world.scene.boxes for name in nest[1:])
        pushed = thing in self._world.scene.boxes and not all(kind.hands for kind in self._team.kinds.values())
        if pushed or (rides and not stops):
            return []
        site, doors = self._site(state, open_goals, thing, moves=False), self._doors(state, thing)
        legs = []
        for count, place in enumerate(stops or [conditions[0].place]):
            end, end_doors = self._site(state, open_goals, place), self._doors(state, place) if stops else 0
            if count == 0 and len(stops) > 1 + bool(final) and state.holder(thing):
                end, end_doors = _ANYWHERE, 0
            if self._team.relays and not site & end:
                legs.append(_Subtask(_CARRY, site, doors, end=_ANYWHERE))
                site, doors = _ANYWHERE, 0
            before = self._followers(table, Condition(thing, "at" if stops else "near", place))
            legs.append(_Subtask(_CARRY, site, doors, False, end, self._bit(place), end_doors, bool(stops), before))
            # Stops before the last may come in any order.
            site, doors = end if len(stops) <= 1 + bool(final) else _ANYWHERE, 0
        return legs

    def _followers(self, table: Timetable, condition: Condition) -> int:
        names = {condition.place} & self._end_shut
        for order in table.orders:
            for earlier, later in combinations(order, 2):
                if condition in earlier:
                    names |= {other.thing for other in later if other.test == "active" and other.wanted}
        return sum(map(self._bit, names))

    def _site(self, state: State, open_goals: OpenGoals, name: str, *, moves: bool = True) -> int:
        site, names = 0, [name, *state.around(name)]
        for at, spot in enumerate(names):
            site |= self._bit(spot)
            if at or moves:
                if spot in self._team.boxes:
                    return _ANYWHERE
                for leg in open_goals.loads.get(spot, ()):
                    names += [other for other in (leg.place, *state.around(leg.place)) if other not in names]
        return site

    def _doors(self, state: State, name: str) -> int:
        doors = self._world.scene.doors
        return sum(self._bit(door) for door in self._world.nest(state, name) if door in doors) if doors else 0

    def _bit(self, name: str) -> int:
        return self._bits.setdefault(name, 1 << len(self._bits))
