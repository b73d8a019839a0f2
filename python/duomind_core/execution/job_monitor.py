"""Checks running jobs against the measured state: faults, missed grasps, dropped loads and things that have moved."""

from collections.abc import Iterator
from math import dist, inf

from duomind_core.errors import FaultError, MotionError
from duomind_core.execution.active_perception import MAX_POSE_AGE, ActivePerception
from duomind_core.execution.jobs import Contact, Job, JobQueue, Reservation
from duomind_core.execution.moving_objects import KeepsMovingError, ObjectTrail
from duomind_core.execution.recovery import Recovery
from duomind_core.planning.instructions import MoveTo, Pick, TakeHold
from duomind_core.poses import has_moved
from duomind_core.runtime.live_cell import TICK, LiveCell

_BLOCKED_SECONDS = 1.0
_ONE_SLIP = 0.2  # a load that shifts again this soon is still in the same slip [s]


class JobMonitor:
    def __init__(self, live: LiveCell, jobs: JobQueue, recovery: Recovery, active_perception: ActivePerception) -> None:
        self._active_perception = active_perception
        self._live, self._controller, self._jobs, self._recovery = live, live.controller, jobs, recovery
        self._trails: dict[Job, ObjectTrail] = {}
        self._slipped_at = dict.fromkeys(live.cell.arms, -inf)

    def update(self) -> None:
        """Starts over, or fails, whatever has gone wrong since the last tick."""
        if self._controller.faulted:
            self._live.catch_up()  # to the tick that tells its cause
            self._fail_faulted()
        self._trails = {job: trail for job, trail in self._trails.items() if not job.ended}
        for arm in self._live.cell.arms:
            job = self._jobs.first(arm)
            if job and job.by_policy:
                continue  # A policy may take and let go of things as it likes.
            reservation = job.reservation if job else None
            if job and reservation and (met := reservation.ticket.met):
                self._stop_short(job, Contact(*met))
                continue
            if reservation and reservation.request.dwell > TICK and reservation.ticket.progress:
                self._live.note_motion()  # A dwell is part of the work.
            if reservation and (
                reservation.ticket.state == "done" or reservation.ticket.progress >= reservation.move.grip_point - 1
            ):
                continue
            if self._load_is_secure(arm, job) and job and self._can_catch(job) and reservation:
                self._watch_move(job, reservation)
        for job in self._jobs:
            if job.reservation and job.reservation.ticket.state == "cancelled":
                self._recovery.start_over(job, None)

    def finished(self) -> Iterator[Job]:
        """The jobs whose moves are done and have had their effect."""
        for arm in self._live.cell.arms:
            job = self._jobs.first(arm)
            if job is None or job.reservation is None or job.reservation.ticket.state != "done":
                continue
            self._live.catch_up()  # to the tick in which it ended
            taken = job.reservation.request.object
            if taken and self._live.state.held[arm] != taken:
                self._controller.hold(arm, None)
                fingers = self._live.cell.grippers[arm].stroke
                self._recovery.grasp_again(job, f"the {'fingers missed' if fingers else 'cup did not seal on'} {taken}")
            else:
                self._note_shortfall(job)
                yield job

    def _note_shortfall(self, job: Job) -> None:
        """A compliant move that something holds off its goal says where it has ended."""
        live, move = self._live, job.instruction
        if not isinstance(move, MoveTo) or move.until_force or not (move.touch or move.max_force):
            return
        X_world_tool, forces = live.state.tools[job.arm], live.measurement.forces
        shortfall = dist(X_world_tool[:3, 3], [row[3] for row in move.X_world[:3]])
        if forces is not None and shortfall > live.cell.spec.tracking.at_rest:
            job.contact = Contact(X_world_tool.copy(), forces[live.cell.index(job.arm)].copy())

    def _fail_faulted(self) -> None:
        for arm in self._live.cell.arms:
            if (job := self._jobs.first(arm)) and (fault := self._controller.status(arm).fault):
                self._recovery.cancel(job, FaultError(f"{arm} did not {job.instruction}: {fault}"))

    def _stop_short(self, job: Job, contact: Contact) -> None:
        """A guarded move has done its work. Any other cannot be finished."""
        if not (isinstance(job.instruction, MoveTo) and job.instruction.until_force):
            x, y, z = contact.X_world_tool[:3, 3]
            self._recovery.give_up(job, f"something at ({x:.3f}, {y:.3f}, {z:.3f}) has held it 4 cm off its path")
            return
        job.contact = contact
        self._live.event(
            "contacts", arm=job.arm, xyz=contact.X_world_tool[:3, 3].tolist(), force=contact.force.tolist()
        )
        self._recovery.end(job)

    def _watch_move(self, job: Job, reservation: Reservation) -> None:
        if self._controller.blocked_seconds(job.arm) > _BLOCKED_SECONDS:
            self._recovery.start_over(job, f"it was blocked by {self._controller.status(job.arm).blocker}")
        elif not reservation.ticket.progress and self._active_perception.awaited(job, 2 * MAX_POSE_AGE):
            self._recovery.start_over(job, None)  # It has waited so long for its turn that the pose has grown old.
        elif all(earlier.ended for earlier in job.after):
            for name, expected in reservation.request.relies_on.items():
                if has_moved(self._live.state.objects[name], expected, self._live.cell.solids[name].centre):
                    # Each new plan is shorter than the last, until one ends before the object has drifted off.
                    drifts = job in self._trails and self._trails[job].is_drifting()
                    self._recovery.start_over(job, None if drifts else f"{name} has moved")

    def _can_catch(self, job: Job) -> bool:
        """The hand keeps away from an object that moves too fast to be taken, and the job fails if that goes on."""
        live, name = self._live, job.object
        if not (isinstance(job.instruction, Pick | TakeHold) and name in live.cell.objects):
            return True
        if not all(earlier.ended for earlier in job.after):
            self._trails.pop(job, None)
            return True
        trail = self._trails.get(job) or self._trails.setdefault(job, ObjectTrail(live, name))
        trail.extend()
        if not ((speed := trail.escaping_speed()) or trail.is_too_fast()):
            return True
        if self._is_carried(name):
            del self._trails[job]
            return True
        if speed:
            self._recovery.give_up(job, f"{name} keeps moving, at {speed * 1e3:.0f} mm/s", KeepsMovingError)
        else:
            live.note_stir()
            self._recovery.start_over(job, None)
        return False

    def _is_carried(self, name: str) -> bool:
        """By an arm, or in or on what an arm carries. That motion will end."""
        loads = [load[0] for load in map(self._controller.load, self._live.cell.arms) if load]
        return any(name == load or name in self._live.state.scene().contents(load) for load in loads)

    def _load_is_secure(self, arm: str, job: Job | None) -> bool:
        if (load := self._controller.load(arm)) is None:
            return True
        name, X_tool_object = load
        state = self._live.state
        expected, centre = state.tools[arm] @ X_tool_object, state.cell.solids[name].centre
        if state.gripping.get(arm, True) and not has_moved(state.objects[name], expected, centre):
            return True
        slipped = state.held[arm] == name
        self._controller.hold(arm, name if slipped else None)
        goes_on, self._slipped_at[arm] = self._live.time < self._slipped_at[arm] + _ONE_SLIP, self._live.time
        if slipped and goes_on and not (job and job.reservation):
            return False
        reason = f"{name} slipped" if slipped else f"{name} was dropped"
        if job is None:
            self._live.event("jobs", arm=arm, instruction=f"hold {name}", object=name, outcome="failed", reason=reason)
        elif job.partner and not slipped:
            self._recovery.cancel(job, MotionError(f"{arm} cannot {job.instruction}: {reason}"))
        else:
            self._recovery.start_over(job, reason)
            if not slipped and not job.ended:
                self._jobs.add(Job(arm, Pick(name), name, not_before=job.not_before), before=job)
        return False
