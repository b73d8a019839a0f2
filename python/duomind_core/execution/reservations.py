"""Plans a job's move and takes a ticket for it, first clearing its way of resting arms."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from math import inf

from duomind_core._core import Move, MoveGroup, PlanFailure, PlanningScene, Ticket
from duomind_core.arrays import Array
from duomind_core.errors import DuoMindError, InputError, MotionError
from duomind_core.execution.jobs import Job, JobQueue, Reservation
from duomind_core.execution.standby import standby
from duomind_core.planning import corridors
from duomind_core.planning.instructions import (
    GoHome,
    Grasp,
    Instruction,
    MoveJoints,
    MoveTo,
    Open,
    Perform,
    TakeHold,
    Trace,
    Withdraw,
)
from duomind_core.planning.motion import ArmInTheWayError, CloudInTheWayError, plan_move, plan_together
from duomind_core.planning.move_request import MoveRequest
from duomind_core.planning.skills import Skills
from duomind_core.runtime.background import while_ticking
from duomind_core.runtime.live_cell import LiveCell

# A detour that costs more than this [s] loses to waiting for a busy arm to move on.
_WORTHWHILE_DETOUR = 0.5
_MAX_ROUNDS = 4
# Going back may displace another arm, which then goes back too, but only so many times over.
_MAX_RETURN_DEPTH = 6
_RETRY_SECONDS = 0.2


class _NotNowError(Exception):
    """A streamed arm's motion rules the move out for the moment."""


class Reservations:
    def __init__(
        self, live: LiveCell, jobs: JobQueue, is_ready: Callable[[Job], bool], has_policy: Callable[[str], bool]
    ) -> None:
        self.retry_at = inf  # when to try the waiting jobs again, even if no job has changed
        self._live, self._jobs, self._is_ready, self._has_policy = live, jobs, is_ready, has_policy
        self._controller = live.controller
        self._tickets_taken = 0
        self._last_group: set[Job] = set()

    def reserve(self, job: Job, waiting: frozenset[str] = frozenset()) -> bool:
        """False if it is better tried again later. Raises MotionError if it cannot be done.

        `waiting` are the arms whose own reservation waits for this one.
        """
        if job.by_policy:
            return False
        try:
            return self._reserve_pair(job, job.partner) if job.partner else self._reserve_alone(job, waiting)
        except CloudInTheWayError as error:
            if job.obstructed_since is None:
                job.obstructed_since = self._live.time
                self._live.event("waits", arm=job.arm, waiting_for="point cloud", reason=str(error))
            if self._live.time - job.obstructed_since >= self._live.cell.spec.point_clouds.patience:
                raise
        except _NotNowError:
            pass
        self.retry_at = self._live.time + _RETRY_SECONDS
        return False

    def reserve_group(self, ready: Sequence[Job]) -> bool:
        """Plans together those of the jobs that only send idle, empty-handed arms somewhere. False if it books none."""
        jobs = [job for job in ready if self._may_join_a_group(job)]
        if len(jobs) < 2 or self._last_group.issuperset(jobs):
            return False
        self._last_group = set(jobs)
        planning_scene = self._controller.planning_scene()
        try:
            requests = {job.arm: self._requests(planning_scene, job)[0] for job in jobs}
            requests = {arm: request for arm, request in requests.items() if not request.departure}
            jobs = [job for job in jobs if job.arm in requests]
            group = while_ticking(self._live, partial(planning_scene.plan_group, requests)) if len(jobs) > 1 else None
            if not group or any(map(self._controller.chunks_in_the_way, group.moves)):
                return False
            tickets = self._submit(planning_scene, jobs, group)
        except (DuoMindError, _NotNowError):
            return False  # Each then has its own turn, and fails for its own reason.
        for job, move, ticket in zip(jobs, group.moves, tickets, strict=True):
            self._note(job, Reservation(requests[job.arm], move, ticket))
        return True

    def _may_join_a_group(self, job: Job) -> bool:
        told = job.instruction
        return (
            (isinstance(told, MoveJoints | GoHome) or (isinstance(told, MoveTo) and not told.straight))
            and not (job.auxiliary or job.action or job.object or job.attempts or job.arm in self._jobs.touching)
            and not (self._jobs.reserved_count(job.arm) or self._controller.load(job.arm))
        )

    def _reserve_alone(self, job: Job, waiting: frozenset[str]) -> bool:
        if _acts_in_place(job) and job.arm in self._jobs.vacated and not self._go_back_for(job, waiting):
            return False
        blockers: list[str] = []
        immovable: dict[str, MotionError] = {}  # arms that could not clear an earlier path, and why
        staying: set[str] = set()  # arms whose own next job has been tried in vain
        for _ in range(_MAX_ROUNDS + 2 * len(self._live.cell.arms)):
            planning_scene = self._controller.planning_scene()
            requests = self._requests(planning_scene, job)
            try:
                request, move = self._plan(planning_scene, job, requests, through_arms=True, except_arms=immovable)
            except MotionError as error:
                raise next(iter(immovable.values()), error) from None
            if self._meets_a_chunk(job, move):
                return self._go_round_or_wait(planning_scene, job, requests)
            blockers = planning_scene.arms_in_the_way(move)
            if not blockers:
                return self._issue(planning_scene, job, request, move)
            if self._let_one_move_on(blockers, staying, waiting | {job.arm}):
                continue
            busy = all(self._jobs.reserved_count(arm) for arm in (job.arm, *blockers))
            try:
                other_request, detour = self._plan(planning_scene, job, requests)
                # A script's resting arms are not moved without need. A task plan's are there to get the job done.
                worthwhile = not (busy or job.action) or detour.seconds < move.seconds + _WORTHWHILE_DETOUR
                if worthwhile and not self._meets_a_chunk(job, detour):
                    return self._issue(planning_scene, job, other_request, detour)
            except MotionError:
                if self._goal_of(job) and any(
                    not own.auxiliary and not own.reservation for arm in blockers for own in self._jobs.of(arm)
                ):
                    return False  # An arm in its way has more to do, and may yet leave.
                if job.auxiliary == "return" and not self._may_displace(job, request, planning_scene):
                    raise
            if busy:
                return False
            for arm in blockers:
                try:
                    self._make_room(arm, [move], job, {job.arm})
                except MotionError as refusal:
                    # There may still be a way round it, and all the more once it has turned its back.
                    immovable[arm] = refusal
                    with suppress(MotionError):
                        self._make_room(arm, [], job, {job.arm}, turn_from=job.arm)
            if not self._controller.planning_scene().arms_in_the_way(move) and self._still_fits(job, planning_scene):
                return self._issue(planning_scene, job, request, move)
        raise ArmInTheWayError(f"{' and '.join(blockers)} cannot get out of its way")

    def stand_by(self, job: Job) -> None:
        """Takes an idle arm part of the way of a job that awaits others, if no arm has to make room for that."""
        is_free_move = job.rehearsed and not (job.by_policy or job.not_before or _acts_in_place(job))
        if not (is_free_move and job.awaits) or job.stands_by or job is not self._jobs.first(job.arm):
            return
        if job.arm in self._jobs.touching or self._live.tracked:  # A hand over the work would hide it from cameras.
            return
        if (load := self._controller.load(job.arm)) and any(earlier.object == load[0] for earlier in job.awaits):
            return  # Another hand is still on it.
        postures, passing = standby(self._live.state.scene(), self._jobs, job)
        if not postures:
            return
        planning_scene = self._controller.planning_scene()
        skills = Skills(self._live.cell, planning_scene, job.arm)
        auxiliary = Job(job.arm, Withdraw(), auxiliary="make room")
        with suppress(MotionError, _NotNowError):
            requests = [skills.standing_by(point) for point in postures]
            request, move = self._plan(planning_scene, auxiliary, requests, room_for=passing)
            if not self._meets_a_chunk(job, move):
                job.stands_by = self._issue(planning_scene, auxiliary, request, move)
                self._jobs.add(auxiliary, before=job)

    def clear_way(self, job: Job, other: str, path: Array) -> None:
        """Sends an arm aside for a job that a policy drives along these joint positions. Raises MotionError."""
        planning_scene = self._controller.planning_scene()
        skills = Skills(self._live.cell, planning_scene, job.arm)

        def way(instructions: Sequence[Instruction]) -> list[Move]:
            with suppress(MotionError):
                requests = [request for instruction in instructions for request in skills.requests(instruction)]
                return [self._plan(planning_scene, job, requests, through_arms=True)[1]]
            return []

        with suppress(_NotNowError):
            chunk = way([MoveJoints(tuple(q)) for q in path[::-2]])
            # A chunk shows only the next moment, so if it can be, a built-in skill's way is cleared too.
            if skill := way([job.instruction]):
                with suppress(MotionError):
                    self._make_room(other, chunk + skill, job, {job.arm})
                    return
            self._make_room(other, chunk, job, {job.arm})

    def _goal_of(self, job: Job) -> Job | None:
        """The job to whose goal this one returns."""
        goal = self._jobs.goals.get(job.arm)
        return goal if goal and goal.way_back is job else None

    def _requests(self, planning_scene: PlanningScene, job: Job) -> list[MoveRequest]:
        skills = Skills(self._live.cell, planning_scene, job.arm)
        off_contact = None
        if (touches := self._jobs.touching.get(job.arm)) is not None:
            X_world_commanded = self._live.cell.tool_pose(job.arm, planning_scene.joints(job.arm))
            off_contact = corridors.off_contact(X_world_commanded, self._live.state.tools[job.arm], touches)
        requests = skills.requests(job.instruction, job.action, off_contact=off_contact)
        goal = self._goal_of(job)
        if goal and isinstance(goal.instruction, MoveTo) and isinstance(job.instruction, MoveJoints):
            # Another posture will do.
            requests += skills.requests(MoveTo(goal.instruction.X_world, position_only=goal.instruction.position_only))
        return requests

    def _meets_a_chunk(self, job: Job, move: Move) -> bool:
        """Whether it must wait for one. It does so once for each arm, or a stream of chunks would hold it for ever.

        A policy's chunks never count: their arms give way, and ask the policy again.
        """
        for arm, chunk in self._controller.chunks_in_the_way(move):
            if self._has_policy(arm):
                continue
            if arm not in job.chunks_awaited:
                job.chunks_awaited[arm] = chunk
                self._live.event("waits", arm=job.arm, waiting_for=arm)
            if job.chunks_awaited[arm] == chunk:
                return True
        return False

    def _go_round_or_wait(self, planning_scene: PlanningScene, job: Job, requests: Sequence[MoveRequest]) -> bool:
        with suppress(MotionError):
            request, detour = self._plan(planning_scene, job, requests)
            if not self._meets_a_chunk(job, detour):
                return self._issue(planning_scene, job, request, detour)
        raise _NotNowError

    def _go_back_for(self, job: Job, waiting: frozenset[str]) -> bool:
        back = Job(
            job.arm, self._jobs.vacated[job.arm], job.object, auxiliary="return", chunks_awaited=job.chunks_awaited
        )
        try:
            reserved = self.reserve(back, waiting)
        except MotionError as error:
            raise MotionError(f"it was moved aside, and cannot go back to do so: {error}") from None
        finally:  # Arms that made room wait for the job itself, since its way back may never be queued.
            for auxiliary in back.auxiliaries:
                auxiliary.after = [job if earlier is back else earlier for earlier in auxiliary.after]
            job.auxiliaries += back.auxiliaries
        if reserved:
            self._jobs.add(back, before=job)
        return reserved

    def _reserve_pair(self, job: Job, partner: Job) -> bool:
        if partner is not self._jobs.next_unreserved(partner.arm) or not self._is_ready(partner):
            return False
        pair, planning_scene = (job, partner), self._controller.planning_scene()
        requests = [
            Skills(self._live.cell, planning_scene, one.arm).requests(one.instruction, one.action)[0] for one in pair
        ]
        moves = plan_together(planning_scene, [job.arm, partner.arm], requests)
        if any(self._meets_a_chunk(job, move) for move in moves):
            raise _NotNowError
        for arm in dict.fromkeys(arm for move in moves for arm in planning_scene.arms_in_the_way(move)):
            self._make_room(arm, moves, job, {job.arm, partner.arm})
        job.reservation, partner.reservation = map(
            Reservation, requests, moves, self._submit(planning_scene, pair, moves)
        )
        self._tickets_taken += len(moves)
        return True

    def _plan(
        self,
        planning_scene: PlanningScene,
        job: Job,
        requests: Sequence[MoveRequest],
        *,
        through_arms: bool = False,
        except_arms: Iterable[str] = (),
        room_for: Sequence[Move] = (),
    ) -> tuple[MoveRequest, Move]:
        search = partial(
            planning_scene.plan,
            job.arm,
            seed=job.attempts,
            through_arms=through_arms,
            except_arms=except_arms,
            make_room_for=room_for,
        )
        return while_ticking(self._live, partial(plan_move, self._live.cell, planning_scene, job.arm, requests, search))

    def _may_displace(self, job: Job, request: MoveRequest, planning_scene: PlanningScene) -> bool:
        """An arm on its way back does not take its place from one that has since been sent there."""
        _, failure, blocker = planning_scene.plan(job.arm, request)
        taken = failure is PlanFailure.GOAL_NOT_FREE and blocker and not self._jobs.next_unreserved(blocker[1])
        return not taken and job.depth < _MAX_RETURN_DEPTH

    def _still_fits(self, job: Job, planning_scene: PlanningScene) -> bool:
        """Whether the arm will still start where the planning scene had it."""
        arm, latest = job.arm, self._controller.planning_scene()
        return bool((latest.joints(arm) == planning_scene.joints(arm)).all()) and latest.width(
            arm
        ) == planning_scene.width(arm)

    def _submit(
        self, planning_scene: PlanningScene, jobs: Sequence[Job], moves: Sequence[Move] | MoveGroup
    ) -> list[Ticket]:
        try:
            if isinstance(moves, MoveGroup):
                return self._controller.submit_group(moves)
            return self._controller.submit(moves)
        except InputError:
            # On a real clock the cell ticks on, even during this call: an arm may be streamed, halted or in a fault.
            if any(self._controller.status(job.arm).fault or not self._still_fits(job, planning_scene) for job in jobs):
                raise _NotNowError from None
            raise

    def _issue(self, planning_scene: PlanningScene, job: Job, request: MoveRequest, move: Move) -> bool:
        (ticket,) = self._submit(planning_scene, [job], [move])
        self._note(job, Reservation(request, move, ticket))
        return True

    def _note(self, job: Job, reservation: Reservation) -> None:
        job.reservation, job.obstructed_since = reservation, None
        self._tickets_taken += 1
        in_contact = isinstance(job.instruction, Trace) or (
            isinstance(job.instruction, MoveTo) and job.instruction.in_contact
        )
        if in_contact and (approach := reservation.request.approach):
            self._jobs.touching[job.arm] = approach.touches
        elif not isinstance(job.instruction, Open | Grasp):
            self._jobs.touching.pop(job.arm, None)
        if job.auxiliary != "make room":
            self._jobs.vacated.pop(job.arm, None)

    def _let_one_move_on(self, arms: Sequence[str], staying: set[str], waiting: frozenset[str]) -> bool:
        """Whether the planning scene has changed. A failed attempt may have moved arms aside, even the asker."""
        taken = self._tickets_taken
        for arm in arms:
            if arm not in staying and not self._moves_on(arm, waiting) and self._tickets_taken != taken:
                staying.add(arm)
            if self._tickets_taken != taken:
                return True
        return False

    def _moves_on(self, arm: str, waiting: frozenset[str]) -> bool:
        """Books the arm's own next job, which takes it out of the way at no cost."""
        job = self._jobs.next_unreserved(arm)
        if job is None or arm in waiting or not self._is_ready(job):
            return False
        try:
            return self.reserve(job, waiting)
        except MotionError:
            return False  # It fails in its own turn.

    def _make_room(
        self, arm: str, moves: Sequence[Move], asker: Job, asking: set[str], *, turn_from: str | None = None
    ) -> None:
        if self._controller.status(arm).fault:
            raise MotionError(f"{arm} is in its way, and in a fault")
        auxiliary = Job(arm, Withdraw(), auxiliary="make room", asker=None if asker.by_policy else asker)
        planning_scene = self._controller.planning_scene()
        loads = [planning_scene.load(other) for other in self._live.cell.arms]
        last_told = self._jobs.last_told.get(arm)
        load = planning_scene.load(arm)
        is_wanted = load == asker.object and arm != asker.arm
        if load and (is_wanted or loads.count(load) > 1 or isinstance(last_told, TakeHold | Perform)):
            raise MotionError(f"{arm} is in its way, and must stay where it is with {load}")
        if arm in self._jobs.touching:
            raise ArmInTheWayError(f"{arm} is in its way, and must stay where it is in contact")
        skills = Skills(self._live.cell, planning_scene, arm)
        requests = skills.completed([skills.turn_from(turn_from)] if turn_from else [skills.retreat(), skills.refuge()])
        try:
            request, move = self._plan(planning_scene, auxiliary, requests, room_for=moves)
        except MotionError:
            try:
                request, move = self._plan(planning_scene, auxiliary, requests, room_for=moves, through_arms=True)
            except MotionError:
                raise ArmInTheWayError(f"{arm} is in its way, and has nowhere to go") from None
            for other in planning_scene.arms_in_the_way(move):
                if other in asking - {asker.arm} or len(asking) > len(self._live.cell.arms):
                    raise ArmInTheWayError(f"{arm} is in its way, and is itself shut in by {other}") from None
                # The asker may step back too, and then plans afresh.
                self._make_room(other, [move] if other == asker.arm else [*moves, move], asker, asking | {arm})
            if self._controller.planning_scene().arms_in_the_way(move) or not self._still_fits(
                auxiliary, planning_scene
            ):
                return
        else:
            if asker.action and moves and move.seconds > moves[0].seconds:  # The way home may lead through the asker's.
                with suppress(MotionError):
                    aside = self._plan(planning_scene, auxiliary, skills.completed([skills.refuge()]), room_for=moves)
                    request, move = aside if aside[1].seconds < move.seconds / 2 else (request, move)
        if self._meets_a_chunk(asker, move):
            raise _NotNowError
        upcoming = self._jobs.next_unreserved(arm)
        self._issue(planning_scene, auxiliary, request, move)
        q = planning_scene.joints(arm)
        # With a load it goes back to a pose, since only that move may end with the load on its support.
        back = MoveTo(tuple(map(tuple, self._live.cell.tool_pose(arm, q).tolist()))) if load else MoveJoints(tuple(q))
        self._jobs.vacated.setdefault(arm, back)
        self._jobs.add(auxiliary, before=upcoming)
        self._live.event("jobs", arm=arm, instruction=f"make room for {asker.arm}", outcome="booked")
        self._jobs.send_back(arm, asker)


def _acts_in_place(job: Job) -> bool:
    """Whether its meaning depends on where the arm stands."""
    told = job.instruction
    return job.follows_path or isinstance(told, Open | Grasp) or (isinstance(told, MoveTo) and told.straight)
