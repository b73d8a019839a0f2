"""A running cell, whose arms move at the same time from plain Python."""

import atexit
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from numbers import Integral
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from duomind_core.backends.protocol import Backend, Traits, traits_of
from duomind_core.cell.cell import Cell
from duomind_core.cell.goals import stages
from duomind_core.cell.loading import parse_spec
from duomind_core.errors import CancelledError, DuoMindError, FaultError, InputError, MotionError, StepRefusedError
from duomind_core.execution.dispatcher import Dispatcher
from duomind_core.execution.jobs import Job
from duomind_core.planning.check import check_start
from duomind_core.planning.instructions import Instruction, Pick, PlaceRelative, TakeHold
from duomind_core.planning.stages import Hands, plan_routines
from duomind_core.policies.inference import Inference
from duomind_core.poses import relative
from duomind_core.report.optional import try_report
from duomind_core.runtime.backend_limits import dump_spec, fit_cell
from duomind_core.runtime.frame_recorder import check_record_fps
from duomind_core.runtime.live_cell import TICK, LiveCell
from duomind_core.runtime.recorder import Recorder, RunFolder
from duomind_core.runtime.signals import signals_held
from duomind_core.runtime.state import WorkspaceState
from duomind_core.runtime.ticker import Ticker, TurnLock
from duomind_core.workcell.arm import Action, Arm
from duomind_core.workcell.parts import (
    BACKENDS,
    BackendFactory,
    CameraSources,
    Configured,
    load_factory,
    make_backend,
    make_camera_sources,
    part_name,
)
from duomind_core.workcell.policy_assignment import Policies, Profiles, assign_policies

if TYPE_CHECKING:
    from duomind_core.transport.keys import KeyFile
    from duomind_core.workcell.remote.connection import Connection

CellSource = Cell | str | PathLike[str] | Mapping[str, Any]
# A new or empty folder, or True for a new one under `runs/`.
Destination = str | PathLike[str] | RunFolder | bool | None

_STOPPING_SECONDS = 3.0
_PRUNING_PERIOD = 64


class Workcell:
    """In simulation, time advances only while someone waits; on a real clock the arms go on regardless.

    Any thread may use it, and nothing ticks while another holds its `lock`.
    """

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
        """With `out`, everything is recorded in that new folder, and `summary` goes into its summary.json.

        Closing then writes its report.html, unless `report` is false.
        An arm with a `policy` does its picks, places and sentences through it; docs/policies.md has the options.
        `cameras` gives some of the cell file's cameras another source, and `record_fps` says how many of their frames a
        second the record keeps, as in docs/cameras.md.
        """
        if isinstance(seed, bool) or not isinstance(seed, Integral) or seed < 0:
            raise InputError(f"the seed must be a whole number, zero or more, got {seed!r}")
        self.cell: Cell = Cell.load(cell)
        check_start(self.cell)
        check_record_fps(self.cell, record_fps)
        self._has_own_tracking: bool = "tracking" in self.cell.spec.model_fields_set
        self.lock: TurnLock = TurnLock()
        self.summary: dict[str, Any] = {"success": None, **(summary or {})}  # written again on closing
        self._options: dict[str, Any] = {"backend": part_name(backend), "seed": int(seed)}
        self._options |= {} if record_fps is None else {"record_fps": record_fps}
        self._closed: bool = False
        self._writes_report: bool = report
        self._unseen: list[Action] = []
        with ExitStack() as stack:
            if sources := make_camera_sources(self.cell, cameras):
                self._options["cameras"] = {name: part_name(source) for name, source in (cameras or {}).items()}
            assign = partial(
                assign_policies,
                self.cell,
                policy,
                policy_profile,
                stack,
                execute=policy_execute,
                latency=policy_latency,
            )
            assignments = None
            if is_known_to_be_real(backend):  # A bad option must show before robots are connected and confirmed.
                assignments = assign(simulated=False)
                _try_claim(out)
            self.backend: Backend = make_backend(backend, self.cell, seed)
            stack.callback(self.backend.close)
            self.cell = fit_cell(self.cell, traits := traits_of(self.backend))
            if assignments is None:
                assignments = assign(simulated=traits.simulated)
            if assignments:
                self._options["policies"] = [assignment.describe() for assignment in assignments]
            with signals_held():
                self.folder: RunFolder | None = _claim(out)
                recorder = self.folder and stack.enter_context(Recorder(self.folder, self.cell.arms, self.cell.builds))
                self._write_summary(makespan=0.0)  # for a process that is killed before it can close
            self.live: LiveCell = LiveCell(
                self.cell, self.backend, recorder=recorder, cameras=sources, record_fps=record_fps
            )
            stack.callback(self.live.close_cameras)
            inferences = [Inference(self.live, one.policy, one.profile, one.arms) for one in assignments]
            self._cleanup: ExitStack = stack.pop_all()
        self.dispatcher: Dispatcher = Dispatcher(self.live, inferences)
        self._arms: dict[str, Arm] = {name: Arm(self, name) for name in self.cell.arms}
        with self.lock:  # Its thread must not tick before it has been assigned.
            self._ticker: Ticker | None = None if traits.simulated else Ticker(self.live, self.lock, self.tick)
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
        """Attaches to a cell that `duomind serve` runs. Its name or key file is needed if the user has several keys.

        `peers` names the cell's host, if that is another. Raises LinkError if nothing answers within `timeout` seconds.
        """
        from duomind_core.workcell.remote.connection import connect

        return connect(cell, key, domain, peers, timeout)

    def __getitem__(self, name: str) -> Arm:
        self.cell.index(name)
        return self._arms[name]

    def __iter__(self) -> Iterator[Arm]:
        return iter(self._arms.values())

    @property
    def state(self) -> WorkspaceState:
        return self.live.state

    @property
    def time(self) -> float:
        """Seconds since the start."""
        return self.live.time

    def submit(self, arm: str, instruction: Instruction, *, after: Iterable[Job] = ()) -> Job:
        with self.lock, signals_held():
            self._require_open()
            self._require_located(arm, instruction)
            job = self.dispatcher.submit(arm, instruction, after=list(after))
            self.live.event("decisions", arm=arm, instruction=str(instruction), object=job.object)
            return job

    def track(self, action: Action) -> Action:
        """Keeps the action until it has succeeded or been waited for, so that no failure goes unseen."""
        if len(self._unseen) % _PRUNING_PERIOD == 0:
            self._unseen = [other for other in self._unseen if other.error or not other.is_final]
        self._unseen.append(action)
        return action

    def tick(self) -> None:
        """Runs the cell for 20 ms."""
        with self.lock, signals_held():
            self._require_open()
            if self._ticker:
                self._ticker.raise_failure()
            self.dispatcher.update()
            self.live.tick()

    def wait(self, *actions: Action, timeout: float | None = None) -> None:
        """Runs the cell until these actions, or else all, have ended, and raises the first one's error.

        An arm's last move fails if the arm has been moved off its goal and cannot go back.
        After `timeout` seconds of the cell's time it raises MotionError, and the actions stay pending.
        """
        for action in actions:
            if not isinstance(action, Action):
                raise InputError(f"wait takes what an arm's methods return, one to an argument, not {action!r}")
        with self.lock:
            cancelled_on_purpose = [] if actions else [a for a in self._unseen if isinstance(a.error, CancelledError)]
            everything = (*self._unseen, *(Action(self, job) for job in self.dispatcher.jobs))
            actions = actions or tuple(action for action in everything if action not in cancelled_on_purpose)
        errors: list[DuoMindError] = []

        def have_ended() -> bool:
            if not all(action.done for action in actions):
                return False
            errors.extend(action.error for action in actions if action.error)  # before another thread ticks
            return True

        if not self.run_until(have_ended, timeout):
            pending = [action for action in actions if not action.done]
            raise MotionError(f"still not done after {timeout:g} s: {', '.join(map(repr, pending))}")
        with self.lock:
            self._unseen = [action for action in self._unseen if action not in (*actions, *cancelled_on_purpose)]
        if errors:
            raise errors[0]

    def sleep(self, seconds: float) -> None:
        """Runs the cell for that long."""
        self.run_until(lambda: False, seconds)

    def run_until(self, condition: Callable[[], bool], timeout: float | None = None) -> bool:
        """Whether the condition came to hold in time."""
        if timeout is not None and not timeout >= 0:
            raise InputError(f"a time must be zero or more seconds, not {timeout!r}")
        started = self.time
        while True:
            with self.lock:
                if condition():
                    return True
                if timeout is not None and self.time - started >= timeout - TICK / 2:
                    return False
                self.tick()

    def achieve(self, *goals: Mapping[str, Any] | str) -> Action:
        """Plans goals, written as in a cell file, from the present state, and gives their steps to the arms."""
        with self.lock:
            if self.dispatcher.jobs:
                raise StepRefusedError("goals are planned from a cell at rest; wait for the arms' actions first")
            wanted = parse_spec(dump_spec(self.cell.spec) | {"goal": list(goals), "success": []}).goal
            jobs: list[Job] = []
            try:
                for step in plan_routines(self.state.scene(), stages(wanted), self.hands(), {}).steps:
                    jobs.append(self.submit(step.arm, step.instruction, after=[jobs[index] for index in step.after]))
            except DuoMindError:
                Action(self, *jobs).cancel()
                raise
            return self.track(Action(self, *jobs))

    def hands(self) -> Hands:
        """For each arm with a load: that, the pose of the point between its fingertips, and their opening."""
        state, loads = self.state, self.dispatcher.intentions().holding
        return {
            arm: (name, state.tools[arm] @ relative(self.cell.tools[arm], np.eye(4)), state.widths[arm])
            for arm, name in loads.items()
            if name
        }

    def find(self, *names: str) -> None:
        """Runs the cell until the cameras see these objects at rest, or else all that they have never seen.

        Arms may move for a better view. Raises MotionError for an object that stays hidden.
        """
        for name in names or self.live.unlocated:
            self.live.seen_at(name)  # refuses an unknown name
            while not self._sees(name):
                self.tick()

    def stop(self) -> None:
        """Brakes every arm and fails its actions, until `recover()`. It never waits."""
        self.live.controller.stop()

    def recover(self) -> None:
        """Clears faults, and opens failed cameras again. The arms hold their measured poses, with nothing queued."""
        controller = self.live.controller
        self.sleep(2 * TICK)  # so that a stop just asked for has ended its actions
        if recover_robots := getattr(self.backend, "recover", None):
            with self.lock:
                recover_robots()
        if self.live.cameras.has_failed:
            self.run_until(lambda: not any(map(controller.moving, self.cell.arms)), _STOPPING_SECONDS)
            self.live.cameras.recover()
        self.run_until(lambda: not self.live.measurement.faults, _STOPPING_SECONDS)
        controller.recover()
        if not self.run_until(lambda: not controller.faulted, _STOPPING_SECONDS):
            fault = next(arm.state.status.fault for arm in self if arm.state.status.fault)
            raise FaultError(f"cannot recover: {fault}")
        with self.lock:
            self._unseen = [action for action in self._unseen if not isinstance(action.error, FaultError)]

    def come_to_rest(self) -> None:
        """Cancels every action, and waits for the arms to brake."""
        controller = self.live.controller
        for arm in self:
            arm.cancel()
        try:
            self.run_until(lambda: not any(map(controller.moving, self.cell.arms)), _STOPPING_SECONDS)
        except DuoMindError:
            return  # The back end has failed, but it already holds a trajectory that ends at rest.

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
            try_report(self.folder.path, cell=self.cell)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _sees(self, name: str) -> bool:
        """If not, the search for it takes its next step."""
        with self.lock:
            if self.dispatcher.active_perception.is_fresh(name):
                return True
            if fault := self.live.controller.status(self.cell.arms[0]).fault:
                raise FaultError(f"cannot look for {name}: {fault}")
            self.dispatcher.active_perception.seek(name)
            return False

    def _require_located(self, arm: str, instruction: Instruction) -> None:
        """An object with no pose is no obstacle. An instruction that names it looks for it before the arm moves."""
        if not (unlocated := self.live.unlocated):
            return
        queued = [job.instruction for job in self.dispatcher.jobs.of(arm) if not job.auxiliary]
        match (*queued, instruction)[0]:
            case Pick(name) | TakeHold(name) | PlaceRelative(name) if name in unlocated:
                unlocated.remove(name)
        if unlocated:
            raise StepRefusedError(
                f"{arm} cannot {instruction}: no camera has seen {', '.join(unlocated)}, so the arms could hit "
                "it; put it in view, call `find()`, or take it out of the cell file"
            )

    def _require_open(self) -> None:
        if self._closed:
            raise InputError("the workcell is closed")

    def _write_summary(self, *, makespan: float) -> None:
        if self.folder:
            options = self._options | self.summary.get("options", {})
            cell = dump_spec(self.cell.spec)
            if not self._has_own_tracking:  # This back end's bound must not become another's when the run is repeated.
                cell.pop("tracking", None)
            measured = {"makespan_s": round(makespan, 3)}
            self.folder.write_summary(measured | self.summary | {"options": options, "cell": cell})


def is_known_to_be_real(backend: object) -> bool:
    """Whether the back end's class says, before one is made, that it is not simulated."""
    if isinstance(backend, partial):
        return is_known_to_be_real(backend.func)
    if isinstance(backend, str | Configured):
        backend = load_factory("back end", part_name(backend), BACKENDS)
    return isinstance(traits := getattr(backend, "traits", None), Traits) and not traits.simulated


def _try_claim(out: Destination) -> None:
    """Leaves the folder free, so that a start that is refused can be repeated."""
    if (folder := _claim(out)) and folder is not out:
        folder.record.unlink()
        if out is True:
            folder.path.rmdir()


def _claim(out: Destination) -> RunFolder | None:
    if isinstance(out, bool):
        return RunFolder.create() if out else None
    return out if out is None or isinstance(out, RunFolder) else RunFolder.create(out)
