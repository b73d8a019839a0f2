"""One whole run of a cell's goal."""

from contextlib import ExitStack
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING

from duomind_core.agents.agent import Orchestrator
from duomind_core.agents.agent_group import AgentGroup, Teamwork
from duomind_core.agents.minds import Minds
from duomind_core.agents.usage import Prices, Usage, cost_of
from duomind_core.backends.protocol import Backend, ContactBackend
from duomind_core.cell.cell import Cell
from duomind_core.cell.scene_state import SceneState
from duomind_core.errors import CellError, DuoMindError
from duomind_core.execution.disturbances import Disturber
from duomind_core.execution.plan_work import PlanWork
from duomind_core.execution.sentence_work import DEFAULT_TIME_LIMIT, SentenceWork
from duomind_core.planning.task_plan import ScheduleKind
from duomind_core.runtime.background import is_simulated
from duomind_core.runtime.live_cell import TICK, Listener, LiveCell
from duomind_core.workcell.destination import Destination
from duomind_core.workcell.local import CellSource, Workcell
from duomind_core.workcell.parts import BackendFactory, CameraSources, OrchestratorFactory
from duomind_core.workcell.policy_assignment import Policies, Profiles
from duomind_core.workcell.run_setup import AgentOptions, RunSetup, TaskOptions

if TYPE_CHECKING:
    from duomind_core.agents.agent_factory import AgentFactory
    from duomind_core.transport.keys import KeyFile
    from duomind_core.transport.network import Network
    from duomind_core.workcell.watch import Watch


@dataclass(frozen=True, slots=True)
class RunResult:
    """What came of a run. Its summary.json has the same entries. Times are in seconds."""

    success: bool | None  # None where nothing observed it
    makespan_s: float
    failure: str | None
    steps: int
    turns: int  # that the first task plan takes when each pick and place is one turn
    turns_lower_bound: int | None  # None for a plan whose order is fixed
    turns_taken: int  # by the steps in the order that the agents took them
    plans: int
    contacts: list[tuple[str, str]] | None  # of an arm with anything but what it grasps; None if unobserved
    guard_interventions: int  # how often the guard brought an arm to a stand; waiting its turn is not that
    guard_held_s: float  # for how long, summed over the arms
    teamwork: Teamwork
    usage: Usage  # of all models together
    models: dict[str, Usage]
    cost: float | None  # None if a model has no price, or a server gave no counts
    wall_s: float
    folder: Path | None
    fallen: tuple[str, ...] = ()  # objects that have ended on the floor, and did not begin there


def run(
    cell: CellSource,
    *,
    seed: int = 0,
    out: Destination = None,
    report: bool = True,
    schedule: ScheduleKind = "async",
    backend: str | Backend | BackendFactory = "mujoco",
    orchestrator: str | OrchestratorFactory = "rules",
    minds: Minds | None = None,
    prices: Prices | None = None,
    instruction: str | None = None,
    time_limit: float | None = None,
    cameras: CameraSources = None,
    record_fps: float | None = None,
    policy: Policies = None,
    policy_profile: Profiles = None,
    policy_execute: int | None = None,
    policy_latency: float | None = None,
    disturb: bool = False,
    distributed: bool = False,
    serve: "KeyFile | None" = None,
    network: "Network | None" = None,
    watch: "Watch | None" = None,
    on_event: Listener | None = None,
) -> RunResult:
    """Works until a cell's goal holds or cannot be reached.

    Args:
        cell: A built-in name, a cell file's path, a mapping with its keys, or a `Cell`.
        seed, out, report, backend, cameras, record_fps: As for `Workcell`.
        policy, policy_profile, policy_execute, policy_latency: As for `Workcell`.
        schedule: How arms wait for each other: `async`, `turns` or `waves`.
        orchestrator: What chooses each arm's next step: `rules`, `module:factory`, or a function of the arm's name.
        minds: The arms' models, and how they are asked.
        prices: By a model's name, what a million tokens in and out cost.
        instruction: The task in plain words, which a model reads as the goal or a policy follows.
        time_limit: In seconds of the cell's time.
        disturb: In simulation, moves one waiting object, and later knocks the stack over.
        distributed: Runs each agent in a process of its own. A simulation then keeps to the wall clock.
        serve: The path of a key file. Others then start the agents and any scripts, which is otherwise the same.
        network: Where those processes may be. By default, on this host.
        watch: Shows the run in a browser, where a person can stop and direct it.
        on_event: Hears each event's topic, time [s] and content.

    Returns:
        What came of it. A task that fails is a result.

    Raises:
        InputError: The cell or an option is bad. Nothing has moved.
        BackendError: The simulator, a robot or a camera cannot be opened.
    """
    started = perf_counter()
    task = TaskOptions(instruction, schedule, time_limit, disturb)
    agents = AgentOptions(orchestrator, minds or Minds(), prices or {}, distributed, serve, network)
    setup = RunSetup(Cell.load(cell), task, agents, backend, policy)
    with (
        setup.launcher or ExitStack(),
        (watch.open if watch else Workcell)(
            setup.cell,
            backend=backend,
            seed=seed,
            out=out,
            summary={"success": False, "failure": "interrupted", "options": setup.describe(watched=bool(watch))},
            report=report,
            cameras=cameras,
            record_fps=record_fps,
            policy=policy,
            policy_profile=policy_profile,
            policy_execute=policy_execute,
            policy_latency=policy_latency,
        ) as workcell,
    ):
        if on_event:
            workcell.live.listeners.append(on_event)
        with ExitStack() as cleanup:
            attempt = _Attempt(setup, workcell, seed, cleanup)
            success, failure = attempt.carry_out()
        result = attempt.result(success, failure, wall_s=perf_counter() - started)
        workcell.summary |= {key: value for key, value in asdict(result).items() if key != "folder"}
    return result


class _Attempt:
    """The agents and their work, in an open workcell. `cleanup` ends what they start."""

    def __init__(self, setup: RunSetup, workcell: Workcell, seed: int, cleanup: ExitStack) -> None:
        self._setup, self._workcell = setup, workcell
        task, minds, factory, sentences = setup.task, setup.agents.minds, setup.factory, setup.sentences
        time_limit = task.time_limit or (DEFAULT_TIME_LIMIT if sentences else None)
        self._agent_group = group = AgentGroup(workcell.live, workcell.tick, minds, time_limit)
        group.operator_control = workcell.operator_control
        self._server = None
        if setup.launcher:
            has_work = bool(sentences or setup.cell.spec.goal)
            self._server = cleanup.enter_context(setup.launcher.hosting(workcell, group, has_work=has_work))
            group.server = self._server
        self._work = (
            SentenceWork(workcell, group, minds, sentences)
            if sentences
            else PlanWork(workcell, group, task.schedule, factory.schedule if factory else None)
        )
        of_models = _start_models(factory, workcell.live, group, cleanup) if factory else {}
        group.start(self._work, setup.orchestrators | of_models)
        if task.disturb:
            group.after_tick = Disturber(workcell.live, seed).update
        cleanup.callback(workcell.come_to_rest)  # first, as other processes may take seconds to end

    def carry_out(self) -> tuple[bool | None, str | None]:
        """Whether the work succeeded, and why it failed if it did."""
        workcell = self._workcell
        with workcell.lock:  # On a real clock, the cell would otherwise tick by itself under the executive's feet.
            try:
                if self._server and not self._server.idle():
                    return None, None
                self._agent_group.await_operator()
                return self._work.run(), None
            except DuoMindError as error:
                workcell.come_to_rest()
                return False, f"as the objects lie now, {error}" if isinstance(error, CellError) else str(error)
            except BaseException as error:
                if isinstance(error, Exception):
                    workcell.summary["failure"] = f"{type(error).__name__}: {error}"
                if workcell.folder:
                    error.add_note(f"the record so far is in {workcell.folder.path}")
                raise
            finally:
                if self._agent_group.model_caller:
                    self._agent_group.model_caller.close()

    def result(self, success: bool | None, failure: str | None, *, wall_s: float) -> RunResult:
        live, folder, task_plan = self._workcell.live, self._workcell.folder, self._setup.task_plan
        models = dict(self._agent_group.call_status.usage)
        contacts = live.backend.contacts if isinstance(live.backend, ContactBackend) else None
        return RunResult(
            success=success,
            makespan_s=round(max(0.0, live.last_motion - self._agent_group.started_at), 3),
            failure=failure,
            steps=len(task_plan.steps),
            turns=task_plan.turns,
            turns_lower_bound=task_plan.lower_bound,
            turns_taken=self._work.turns,
            plans=self._work.plan,
            contacts=None if contacts is None else sorted(contacts),
            guard_interventions=live.interventions.count,
            guard_held_s=round(live.interventions.ticks * TICK, 3),
            teamwork=self._agent_group.teamwork(),
            usage=Usage.total(models.values()),
            models=models,
            cost=cost_of(models, self._setup.agents.prices),
            wall_s=round(wall_s, 3),
            folder=folder.path if folder else None,
            fallen=_fallen(live.state.scene()),
        )


def _start_models(
    factory: "AgentFactory", live: LiveCell, agent_group: AgentGroup, cleanup: ExitStack
) -> dict[str, Orchestrator]:
    """An orchestrator for each arm that has a model, unless the agents are elsewhere."""
    factory.attach(live, agent_group)
    if factory.model_names and not is_simulated(live):
        from duomind_core.workcell.inference_process import InferenceProcess, OutOfProcessModel

        process = cleanup.enter_context(InferenceProcess())
        factory.move_models(partial(OutOfProcessModel, process), process.encode_image)
    return factory.orchestrators(live)


def _fallen(scene: SceneState) -> tuple[str, ...]:
    start = SceneState.of_file(scene.cell)
    return tuple(name for name in scene.cell.objects if scene.is_down(name) and not start.is_down(name))
