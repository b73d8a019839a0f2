"""Gets a new sighting of a tagged object: by waiting, by moving an arm that hides it, or with a wrist camera."""

from collections.abc import Iterator
from dataclasses import dataclass

from duomind_core.arrays import Array
from duomind_core.errors import MotionError
from duomind_core.execution.jobs import Job, JobQueue
from duomind_core.execution.viewpoints import hides, postures_aside, postures_over
from duomind_core.planning import instructions as told
from duomind_core.runtime.live_cell import LiveCell

MAX_POSE_AGE = 1.0  # s, for planning a grasp
_WAIT = 0.8  # s for a sighting, before each remedy and after the last
_PATIENCE = 25.0  # s in all
_TRIES = 2  # of each remedy, with each arm


@dataclass(slots=True)
class _ObjectSearch:
    remedies: Iterator[tuple[str, Array] | None]  # an arm and its posture, or None to wait for a busy arm
    started_at: float
    next_at: float
    asked_at: float
    auxiliary: Job | None = None


class ActivePerception:
    def __init__(self, live: LiveCell, jobs: JobQueue) -> None:
        self._live, self._jobs = live, jobs
        self._searches: dict[str, _ObjectSearch] = {}

    def awaited(self, job: Job, max_age: float = MAX_POSE_AGE) -> str | None:
        """The object that must be seen before the job can be planned."""
        live = self._live
        match job.instruction:
            case told.Pick(name) if name in live.tracked and self._is_spoken_for(job):
                return name
            case told.Pick(name) | told.TakeHold(name) if not self.is_fresh(name, max_age):
                return None if name in live.state.held.values() else name
            case told.PlaceRelative(anchor) if anchor in live.unlocated:
                return anchor
        return None

    def _is_spoken_for(self, job: Job) -> bool:
        """Whether an earlier job has yet to move the object, so that it is too soon to look."""
        jobs = list(self._jobs)
        earlier = jobs[: jobs.index(job)]
        return any(other.object == job.object and not other.auxiliary for other in earlier)

    def is_fresh(self, name: str, max_age: float = MAX_POSE_AGE) -> bool:
        """Whether it has just been seen, at rest. An object that is not tracked always counts as that."""
        live = self._live
        if not live.perception or name not in live.tracked:
            return True
        return live.age(name) <= max_age and not live.perception.is_moving(name)

    def seek(self, name: str, asker: Job | None = None) -> None:
        """Call it once a tick until the object is seen. Raises MotionError when nothing is left to try."""
        now = self._live.time
        search = self._searches.get(name)
        if search is None or now - search.asked_at > _WAIT / 2:
            search = self._searches[name] = _ObjectSearch(self._remedies(name), now, now + _WAIT, now)
        search.asked_at = now
        if search.auxiliary and (not search.auxiliary.ended or self._live.controller.moving(search.auxiliary.arm)):
            search.next_at = now + _WAIT
        if now - search.started_at > _PATIENCE:
            raise self._failure(name)
        if now >= search.next_at or (search.auxiliary and search.auxiliary.error):
            try:
                remedy = next(search.remedies)
            except StopIteration:
                raise self._failure(name) from None
            search.auxiliary, search.next_at = remedy and self._send(*remedy, asker), now + _WAIT

    def _remedies(self, name: str) -> Iterator[tuple[str, Array] | None]:
        cell, live = self._live.cell, self._live
        # For an object that was never seen, the file's pose is no more than the first place to look.
        item = cell.solids[name]
        point = item.centre_at(item.pose if name in live.unlocated else live.state.objects[name])
        arms = sorted(cell.arms, key=lambda arm: float(((live.state.tools[arm][:3, 3] - point) ** 2).sum()))
        while live.age(name) <= MAX_POSE_AGE:
            yield None  # It is in sight, but moving.
        for remedy in ("uncover", "wrist", "anywhere"):
            for arm in arms:
                for attempt in range(1 if remedy == "anywhere" else _TRIES):
                    while (posture := self._posture(remedy, arm, point, attempt)) is not None and self._is_busy(arm):
                        yield None
                    if posture is not None and self._may_move(arm):
                        yield arm, posture

    def _posture(self, remedy: str, arm: str, point: Array, attempt: int) -> Array | None:
        cell, q = self._live.cell, self._live.cell.row(arm, self._live.measurement.positions)
        if remedy == "wrist":
            postures = postures_over(cell, arm, q, point)
        elif remedy == "anywhere" or hides(cell, arm, q, point):
            postures = postures_aside(cell, arm, q, point)
        else:
            return None
        return postures[attempt] if attempt < len(postures) else None

    def _is_busy(self, arm: str) -> bool:
        first = self._jobs.first(arm)
        driven = first is not None and first.by_policy and not self.awaited(first)
        return driven or bool(self._jobs.reserved_count(arm)) or self._live.controller.moving(arm)

    def _may_move(self, arm: str) -> bool:
        """Not one that has hold of something where it lies, or shares it."""
        loads = [load[0] for other in self._live.cell.arms if (load := self._live.controller.load(other))]
        load = self._live.controller.load(arm)
        return not load or (loads.count(load[0]) == 1 and not isinstance(self._jobs.last_told.get(arm), told.TakeHold))

    def _send(self, arm: str, posture: Array, asker: Job | None) -> Job:
        jobs, upcoming = self._jobs, self._jobs.next_unreserved(arm)
        back = told.MoveJoints(tuple(self._live.cell.row(arm, self._live.measurement.positions).tolist()))
        jobs.vacated.setdefault(arm, back)
        auxiliary = Job(arm, told.MoveJoints(tuple(posture.tolist())), auxiliary="make room")
        jobs.add(auxiliary, before=upcoming)
        self._live.event("jobs", arm=arm, instruction="move for a better view", outcome="booked")
        if asker:
            jobs.send_back(arm, asker)
        elif upcoming is None:
            jobs.set_goal(arm, None)  # The script itself has asked for a look.
        return auxiliary

    def _failure(self, name: str) -> MotionError:
        del self._searches[name]
        live = self._live
        if live.age(name) <= MAX_POSE_AGE:
            return MotionError(f"{name} does not come to rest")
        since = "since it was set down" if live.seen_at(name) is None else f"for {live.age(name):.1f} s"
        history = "has never been seen" if name in live.unlocated else f"has not been seen {since}"
        return MotionError(f"{name} {history}, and moving the arms brought none of its tags into view")
