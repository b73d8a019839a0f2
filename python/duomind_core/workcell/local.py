"""A workcell in this process: it opens its parts, lets a script drive them, and closes them again."""

import atexit
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from numbers import Integral
from os import PathLike
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from duomind_core.backends.protocol import Backend, traits_of
from duomind_core.cell.bundle import Bundle
from duomind_core.cell.cell import Cell
from duomind_core.cell.object_changes import ObjectEntry, parse_object, with_goals
from duomind_core.errors import FaultError, InputError
from duomind_core.execution.control_loop import ControlLoop
from duomind_core.execution.executive import Executive
from duomind_core.execution.jobs import Job
from duomind_core.execution.removed_objects import release_jobs
from duomind_core.planning.check import check_start
from duomind_core.planning.instructions import Instruction, Withdraw
from duomind_core.planning.task_plan import PlanStep
from duomind_core.policies.inference import Inference
from duomind_core.report.optional import try_report
from duomind_core.runtime.backend_limits import dump_spec, fit_cell
from duomind_core.runtime.frame_recorder import check_record_fps
from duomind_core.runtime.live_cell import LiveCell
from duomind_core.runtime.point_clouds import CloudSummary
from duomind_core.runtime.recorder import Recorder, RunFolder
from duomind_core.runtime.signals import signals_held
from duomind_core.workcell.action import Action, LocalAction, OrderAction
from duomind_core.workcell.arm import Arm
from duomind_core.workcell.base import BaseWorkcell
from duomind_core.workcell.destination import Destination, check_folder, claim_folder
from duomind_core.workcell.parts import (
    BackendFactory,
    CameraSources,
    is_known_to_be_real,
    make_backend,
    make_camera_sources,
    part_name,
)
from duomind_core.workcell.policy_assignment import Policies, Profiles, assign_policies

if TYPE_CHECKING:
    from duomind_core.transport.keys import KeyFile
    from duomind_core.viewer.operator_control import OperatorControl
    from duomind_core.workcell.remote.connection import Connection

CellSource = Cell | str | PathLike[str] | Mapping[str, Any]


class Workcell(ControlLoop, BaseWorkcell):
    """A running workcell: its arms, controller and back end. Use it in a `with` block, or call `close`.

    In simulation, time advances only while someone waits; on a real clock the arms go on regardless. Any thread may
    use it, and no action or state changes while another holds its `lock`.

    Args:
        cell: A built-in name, a cell file's path, a mapping with its keys, or a `Cell`.
        backend: A built-in name, `module:factory`, a factory or a `Backend`.
        seed: Scatters the objects in simulation.
        out: A new or empty folder to record in, or True for a new one under `runs/`.
        summary: Further entries for that folder's summary.json.
        report: Whether closing writes that folder's report.html.
        cameras: Other sources for some of the cell file's cameras, by name.
        record_fps: The most frames a second to record of each camera: by default all on a real clock, and none in
            simulation.
        policy: A learned policy, or one for each of some arms: `ws://HOST:PORT`, `module:factory` or a `Policy`. Such
            an arm does its picks, places and sentences through it.
        policy_profile: What the policy's numbers mean, or that for each arm. docs/policies.md describes it.
        policy_execute: The steps of each chunk to play, in place of the profile's.
        policy_latency: In simulation, the time that each inference takes [s], in place of the profile's.

    Raises:
        InputError: The cell or an option is bad. Nothing has moved.
        BackendError: The simulator, a robot or a camera cannot be opened.
    """

    operator_control: "OperatorControl | None" = None  # of a cell with a live page

    def __init__(
        self,
        cell: CellSource,
        *,
        backend: str | Backend | BackendFactory = "mujoco",
        seed: int = 0,
        out: Destination = None,
        summary: Mapping[str, Any] | None = None,
        report: bool = True,
        cameras: CameraSources = None,
        record_fps: float | None = None,
        policy: Policies = None,
        policy_profile: Profiles = None,
        policy_execute: int | None = None,
        policy_latency: float | None = None,
    ) -> None:
        if isinstance(seed, bool) or not isinstance(seed, Integral) or seed < 0:
            raise InputError(f"the seed must be a whole number, zero or more, got {seed!r}")
        cell = Cell.load(cell)
        check_start(cell)
        check_record_fps(cell, record_fps)
        self.summary: dict[str, Any] = {"success": None, **(summary or {})}  # written again on closing
        self._has_own_tracking: bool = "tracking" in cell.spec.model_fields_set
        self._writes_report: bool = report
        self._options: dict[str, Any] = {"backend": part_name(backend), "seed": int(seed)}
        if record_fps is not None:
            self._options["record_fps"] = record_fps
        with ExitStack() as stack:
            if sources := make_camera_sources(cell, cameras):
                self._options["cameras"] = {name: part_name(source) for name, source in (cameras or {}).items()}
            assign = partial(
                assign_policies, cell, policy, policy_profile, stack, execute=policy_execute, latency=policy_latency
            )
            assignments = None
            if is_known_to_be_real(backend):  # A bad option must show before robots are connected and confirmed.
                assignments = assign(simulated=False)
                check_folder(out)
            self.backend: Backend = make_backend(backend, cell, seed)
            stack.callback(self.backend.close)
            cell = fit_cell(cell, traits := traits_of(self.backend))
            self._first_cell: Cell = cell
            if assignments is None:
                assignments = assign(simulated=traits.simulated)
            if assignments:
                self._options["policies"] = [assignment.describe() for assignment in assignments]
            with signals_held():
                self.folder: RunFolder | None = claim_folder(out)
                recorder = self.folder and stack.enter_context(Recorder(self.folder, cell.arms, cell.builds))
                if self.folder:
                    Bundle(self._stored_keys()).write(self.folder.path)
                self._write_summary(makespan=0.0)  # for a process that is killed before it can close
            live = LiveCell(cell, self.backend, recorder=recorder, cameras=sources, record_fps=record_fps)
            stack.callback(live.close)
            inferences = [Inference(live, one.policy, one.profile, one.arms) for one in assignments]
            self._cleanup: ExitStack = stack.pop_all()
        self.live = live
        self._executive: Executive = Executive(self)
        ControlLoop.__init__(self, live, inferences)
        BaseWorkcell.__init__(self, [Arm(name, self, self._make_action) for name in cell.arms])
        if self._ticker:
            atexit.register(self.close)  # A script that ends in mid-move must leave the arms to brake on their paths.

    @staticmethod
    def connect(
        cell: "KeyFile | None" = None,
        *,
        key: "KeyFile | None" = None,
        domain: int | None = None,
        peers: Sequence[str] = (),
        timeout: float = 10.0,
    ) -> "Connection":
        """Attaches to a cell that `duomind serve` runs.

        Args:
            cell: The cell's name or key file, which is needed if the user has several keys.
            key: Its key file.
            domain: The domain in which it is served.
            peers: Its host, if that is another.
            timeout: How long to wait for its answer [s].

        Raises:
            LinkError: Nothing answers in time.
        """
        from duomind_core.workcell.remote.connection import connect

        return connect(cell, key, domain, peers, timeout)

    def achieve(self, *goals: Mapping[str, Any] | str) -> Action:
        with self.lock, signals_held():
            self._require_open()
            if fault := self.live.controller.first_fault():
                raise FaultError(f"no goal can be worked toward until recover() is called: {fault}")
            self.find()
            order = self._executive.achieve(with_goals(self.cell.spec, goals).goal)
            self._executive.take_scheduled()
            return self._track(OrderAction(self, self, self._executive, order))

    def submit(
        self, arm: str, instruction: Instruction, *, step: PlanStep | None = None, jobs: Mapping[int, Job] | None = None
    ) -> Job:
        """Queues `instruction` for `arm`: a plan's `step`, with its `jobs`, or else a script's, after earlier goals."""
        with self.lock:
            if self._executive.orders and step is None and not isinstance(instruction, Withdraw):
                self._executive.put_ahead_of(arm, instruction)
            return super().submit(arm, instruction, step=step, jobs=jobs)

    def set_object_pose(self, name: str, X_world: ArrayLike, *, age: float | None = None) -> None:
        self._require_open()
        # On a real clock a tick sleeps with the lock held, so the pose waits for whoever has that next.
        now = self.live.measurement.stamp + (round(self.live.idle_for * 1e9) if self._ticker else 0)
        self.live.given_poses.add(name, X_world, age, now)
        if not self._ticker:
            self._take_given_poses()

    def add_object(self, name: str, entry: ObjectEntry) -> None:
        item = parse_object(name, entry)  # A mesh may take seconds, and must not hold up a tick.
        with self.lock, signals_held():
            self._require_open()
            self.live.add_object(name, item)

    def remove_object(self, name: str) -> None:
        with self.lock, signals_held():
            self._require_open()
            before = self.cell
            try:
                self.live.remove_object(name)
            finally:
                if self.cell is not before:
                    release_jobs(self.live, self.dispatcher.jobs, name)

    def set_obstacle_points(
        self, points: ArrayLike, *, source: str = "points", age: float | None = None, max_age: float | None = None
    ) -> CloudSummary:
        self._require_open()
        return self.live.clouds.set_points(points, source=source, age=age, max_age=max_age)

    def set_obstacle_depth(
        self, camera: str, image: ArrayLike, *, age: float | None = None, max_age: float | None = None
    ) -> CloudSummary:
        self._require_open()
        return self.live.depth_cameras.set_image(camera, image, age=age, max_age=max_age)

    def recover(self) -> None:
        """Clears faults, and opens failed cameras again. The arms hold their measured poses, with nothing queued.

        Raises:
            FaultError: A fault remains.
        """
        super().recover()
        self._forget(lambda status: isinstance(status.error, FaultError))

    def close(self) -> None:
        """Brings the arms to rest, and finishes the record. Actions that nobody waited for are cancelled."""
        with self.lock, signals_held():
            if self._closed:
                return
            try:
                self.come_to_rest()
            finally:
                self._closed = True
                if self._ticker:
                    self._ticker.stop()
                    atexit.unregister(self.close)
                    self.summary["pacing"] = (pacing := self.live.periods.pacing()) and asdict(pacing)
                with self._cleanup:
                    if self.live.frame_recorder:
                        self.summary["frames"] = self.live.frame_recorder.close()
                    self._write_summary(makespan=self.live.last_motion)
        if self.folder and self._writes_report:
            try_report(self.folder.path, cell=self._first_cell)

    def come_to_rest(self) -> None:
        with self.lock:
            for order in tuple(self._executive.orders):
                self._executive.cancel(order)
        super().come_to_rest()

    def _update_jobs(self) -> None:
        super()._update_jobs()
        if self._executive.orders:
            self._executive.update()
            self._executive.take_scheduled()

    def _make_action(self, jobs: Sequence[Job]) -> Action:
        return self._track(LocalAction(self, self, jobs))

    def _outstanding(self) -> list[Action]:
        with self.lock:
            planned = {
                each
                for order in self._executive.orders
                for job in order.jobs
                for each in (job, job.partner, *job.auxiliaries)
            }
            return [
                *super()._outstanding(),
                *(LocalAction(self, self, [job]) for job in self.dispatcher.jobs if job not in planned),
            ]

    def _write_summary(self, *, makespan: float) -> None:
        if self.folder:
            options = self._options | self.summary.get("options", {})
            measured = {"makespan_s": round(makespan, 3)}
            self.folder.write_summary(measured | self.summary | {"options": options, "cell": self._stored_keys()})

    def _stored_keys(self) -> dict[str, Any]:
        keys = dump_spec(self._first_cell.spec)  # The record has each change of its objects.
        if not self._has_own_tracking:  # This back end's bound must not become another's when the run is repeated.
            keys.pop("tracking", None)
        return keys
