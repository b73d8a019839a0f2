"""The loop that turns instructions into ticks: a live cell, its dispatcher, and who may run them when."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from duomind_core.backends.protocol import RecoverableBackend
from duomind_core.cell.cell import Cell
from duomind_core.errors import DuoMindError, FaultError, InputError, StepRefusedError
from duomind_core.execution.dispatcher import Dispatcher
from duomind_core.execution.jobs import Job
from duomind_core.planning.instructions import Instruction, Pick, PlaceRelative, TakeHold
from duomind_core.planning.task_plan import PlanStep
from duomind_core.policies.inference import Inference
from duomind_core.runtime.background import is_simulated
from duomind_core.runtime.live_cell import TICK, LiveCell
from duomind_core.runtime.perception import JUDGING_ERROR
from duomind_core.runtime.signals import signals_held
from duomind_core.runtime.state import WorkspaceState
from duomind_core.runtime.steppable import Steppable
from duomind_core.runtime.ticker import Ticker, TurnLock

_STOPPING_SECONDS = 3.0
_AVERAGING = 4.0  # s, at most


class ControlLoop(Steppable):
    """Ticks a cell and its arms' jobs. On a real clock, a thread goes on ticking while nobody else does.

    Any thread may use it, and no job or state changes while another holds its `lock`.
    """

    def __init__(self, live: LiveCell, inferences: Sequence[Inference]) -> None:
        self.live: LiveCell = live
        self.dispatcher: Dispatcher = Dispatcher(live, inferences)
        self.lock: TurnLock = TurnLock()
        self._tick_lock = self.lock
        self._closed: bool = False
        with self.lock:  # Its thread must not tick before it has been assigned.
            self._ticker: Ticker | None = None if is_simulated(live) else Ticker(live, self.lock, self.tick)

    @property
    def cell(self) -> Cell:
        """The cell with the objects that it has now. It is another object after each one is added or removed."""
        return self.live.cell

    @property
    def state(self) -> WorkspaceState:
        """The objects' and tools' poses, the fingers' openings and the loads, as last measured."""
        self._take_given_poses()
        return self.live.state

    @property
    def time(self) -> float:
        """Seconds since the cell's start."""
        return self.live.time

    def tick(self) -> None:
        """Runs the cell for 20 ms. Raises BackendError if the back end fails, and InputError once it is closed."""
        with self.lock, signals_held():
            self._require_open()
            if self._ticker:
                self._ticker.raise_failure()
            self.live.catch_up()
            self._update_jobs()
            self.live.tick()

    def submit(
        self,
        arm: str,
        instruction: Instruction,
        *,
        step: PlanStep | None = None,
        jobs: Mapping[int, Job] | None = None,
    ) -> Job:
        """Queues `instruction` for `arm`, as `Dispatcher.submit` does with `step` and `jobs`."""
        with self.lock, signals_held():
            self._require_open()
            self._require_located(arm, instruction)
            job = self.dispatcher.submit(arm, instruction, step, jobs)
            self.live.event("decisions", arm=arm, instruction=str(instruction), object=job.object)
            return job

    def are_done(self, jobs: Collection[Job]) -> bool:
        """Whether the `jobs` have ended, well or not, and their arms are neither braking nor off their goals."""
        controller, queue = self.live.controller, self.dispatcher.jobs
        still_stopping = any(controller.moving(job.arm) and not queue.first(job.arm) for job in jobs)
        return all(job.settled for job in jobs) and not still_stopping

    def cancel_jobs(self, *arms: str) -> None:
        """Cancels everything that is queued for the `arms`."""
        with self.lock:
            for arm in arms:
                if jobs := self.dispatcher.jobs.of(arm):
                    self.dispatcher.cancel(jobs[0])

    def find(self, *names: str) -> None:
        """Runs the cell until the cameras see some objects at rest. Arms may move for a better view.

        Noisy sightings of the named objects are averaged until their poses are good to about half a millimetre.

        Args:
            names: The objects. By default, all that the cameras have never seen.

        Raises:
            InputError: A name is unknown.
            MotionError: An object stays hidden.
        """
        for name in names or self.live.unlocated:
            self.live.seen_at(name)  # refuses an unknown name
            while not self.sees(name):
                self.tick()
        self.run_until(lambda: not any(self.live.is_converging(name, JUDGING_ERROR) for name in names), _AVERAGING)

    def stop(self) -> None:
        """Brakes every arm and fails its actions with FaultError, until `recover()`. It never waits."""
        self.live.controller.stop()

    def recover(self) -> None:
        """Clears the faults of robots, cameras and controller. Raises FaultError if one remains."""
        controller = self.live.controller
        self.sleep(2 * TICK)  # so that a stop just asked for has ended its jobs
        if isinstance(self.live.backend, RecoverableBackend):
            with self.lock:
                self.live.backend.recover()
        if self.live.cameras.has_failed:
            self._await_rest()
            self.live.cameras.recover()
        self.run_until(lambda: not self.live.measurement.faults, _STOPPING_SECONDS)
        controller.recover()
        if not self.run_until(lambda: not controller.faulted, _STOPPING_SECONDS):
            raise FaultError(f"cannot recover: {controller.first_fault()}")

    def come_to_rest(self) -> None:
        """Cancels every action, and waits for the arms to brake."""
        self.cancel_jobs(*self.cell.arms)
        with suppress(DuoMindError):  # The back end has failed, but it already holds a trajectory that ends at rest.
            self._await_rest()

    def _take_given_poses(self) -> None:
        if self.live.given_poses.waiting:
            with self.lock:
                if not self._closed:
                    self.live.take_given_poses()

    def _update_jobs(self) -> None:
        self.dispatcher.update()

    def _await_rest(self) -> None:
        self.run_until(lambda: not any(map(self.live.controller.moving, self.cell.arms)), _STOPPING_SECONDS)

    def sees(self, name: str) -> bool:
        """Whether the object `name` has just been seen at rest. If not, the search for it takes its next step."""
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
