"""One whole run of a cell's goal."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any

from duomind_core.agents.agent_group import AgentGroup, Teamwork
from duomind_core.agents.minds import Minds
from duomind_core.agents.prices import Prices, check_prices, cost_of
from duomind_core.agents.usage import Usage
from duomind_core.backends.protocol import Backend
from duomind_core.cell.cell import Cell
from duomind_core.cell.scene_state import SceneState
from duomind_core.errors import CellError, DuoMindError, InputError
from duomind_core.execution.disturbances import Disturber
from duomind_core.execution.executive import Executive
from duomind_core.execution.policy_executive import DEFAULT_TIME_LIMIT, PolicyExecutive, admissible_sentences
from duomind_core.planning.check import check_cell
from duomind_core.planning.task_plan import ScheduleKind, TaskPlan
from duomind_core.runtime.live_cell import TICK, Listener
from duomind_core.workcell.local import CellSource, Destination, Workcell, is_known_to_be_real
from duomind_core.workcell.parts import (
    BackendFactory,
    CameraSources,
    OrchestratorFactory,
    describe_minds,
    make_cast,
    make_orchestrator,
    part_name,
)
from duomind_core.workcell.policy_assignment import Policies, Profiles

if TYPE_CHECKING:
    from duomind_core.agents.agent_factory import AgentFactory
    from duomind_core.transport.keys import KeyFile
    from duomind_core.transport.network import Network
    from duomind_core.workcell.watch import Watch


@dataclass(frozen=True, slots=True)
class RunResult:
    success: bool | None  # None where nothing observed it
    makespan_s: float
    failure: str | None
    steps: int
    turns: int  # that the first task plan takes when each pick and place is one turn
    turns_lower_bound: int | None  # None for a plan of routines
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
    """Works until the goal holds or cannot be reached. With `out`, the run is recorded in that new folder.

    `minds` gives the arms models, one of which reads `instruction` as the goal. `time_limit` is in the cell's seconds.
    `prices` gives a model's name what a million tokens in and out cost. `report` adds report.html to the record.
    That keeps `record_fps` frames a second of each camera: by default all on a real clock, and none in simulation.
    With `disturb`, a simulated run has one waiting object moved, and later its stack knocked over.
    With `distributed`, each agent is a process of its own. With `serve`, the path of a key file, the agents and any
    scripts are started by others. Both use DDS on `network`, and keep a simulation to the wall clock.
    With `watch`, a page in the browser shows the run, and lets a person steer it.
    A task that fails is a result. Bad input raises InputError before anything moves.
    """
    started = perf_counter()
    cell, minds = Cell.load(cell), minds or Minds()
    if time_limit is not None and not time_limit > 0:
        raise InputError(f"the time limit must be above 0 s, got {time_limit}")
    if serve is not None:
        if distributed or orchestrator != "rules" or minds.model or minds.arm_models:
            raise InputError("the agents of a served cell are started by others, each with its orchestrator or model")
        minds = replace(minds, arm_models=dict.fromkeys(cell.arms, "rules"))
    cast = make_cast(cell, minds, schedule)
    check_prices(prices or {}, None if serve else cast.model_names if cast else [])
    driven = [arm for arm in cell.arms if policy is not None and (not isinstance(policy, Mapping) or arm in policy)]
    # A policy's own sentences may serve a task that no `goal` could express, such as wiping a table.
    scripted = minds.instructions or any((agent := cell.spec.arms[arm].agent) and agent.instructions for arm in driven)
    cell = _instructed(cell, instruction, None if driven and scripted else cast, bool(driven))
    sentences = admissible_sentences(cell, minds, driven)
    if sentences and cast and not any(arm in cast.model_roles for arm in sentences):
        raise InputError("no arm that follows sentences has a model, and a strong model has no schedule to write here")
    if orchestrator != "rules" and cast and all(arm in cast.model_roles for arm in cell.arms):
        raise InputError(f"every arm has a model, so the orchestrator {part_name(orchestrator)} would direct none")
    task_plan = TaskPlan((), 0, 0) if sentences else check_cell(cell, schedule=schedule)
    if is_known_to_be_real(backend):  # These must show before robots are connected and confirmed.
        if disturb:
            raise InputError(f"`disturb` needs a simulation that can move and push objects, not {part_name(backend)}")
        if cast and not (distributed or serve):
            cast.check_movable()
    remote = None
    if distributed or serve is not None:
        from duomind_core.workcell.remote.launcher import Launcher

        modelled = list(cast.model_roles) if cast else []
        remote = Launcher(cell.arms, orchestrator, minds, modelled, key_file=serve, network=network)
    orchestrators = {} if remote else {arm: make_orchestrator(orchestrator, arm) for arm in cell.arms}
    options: dict[str, Any] = {"schedule": schedule, "orchestrator": part_name(orchestrator), "disturb": disturb}
    options |= {key: value for key, value in (("minds", describe_minds(minds)), ("time_limit", time_limit)) if value}
    options |= {"prices": prices} if prices else {}
    options |= {"watched": True} if watch else {}
    options |= {"agents": "distributed" if distributed else "served"} if remote else {}
    unfinished = {"success": False, "failure": "interrupted", "options": options}
    with (
        remote or ExitStack(),
        (watch.open if watch else Workcell)(
            cell,
            backend=backend,
            seed=seed,
            out=out,
            summary=unfinished,
            report=report,
            cameras=cameras,
            record_fps=record_fps,
            policy=policy,
            policy_profile=policy_profile,
            policy_execute=policy_execute,
            policy_latency=policy_latency,
        ) as team,
        ExitStack() as cleanup,
    ):
        if on_event:
            team.live.listeners.append(on_event)
        agent_group = AgentGroup(team, minds, time_limit or (DEFAULT_TIME_LIMIT if sentences else None))
        agent_group.steering = getattr(team, "steering", None)
        if remote:
            agent_group.host = cleanup.enter_context(
                remote.hosting(team, agent_group, has_work=bool(sentences or cell.spec.goal))
            )
        scheduler = cast.schedule if cast else None
        executive = (
            PolicyExecutive(team, agent_group, minds, sentences)
            if sentences
            else Executive(team, agent_group, schedule, scheduler)
        )
        agent_group.enlist(executive, orchestrators | (cast.join(team, agent_group, cleanup) if cast else {}))
        if disturb:
            agent_group.after_tick = Disturber(team, seed).update
        cleanup.callback(team.come_to_rest)  # first, as other processes may take seconds to end
        # On a real clock, the cell would otherwise tick by itself under the executive's feet.
        with team.lock:
            success, failure = _attempt(executive, team, agent_group)
        cleanup.close()
        models = dict(agent_group.thinking.usage)
        contacts = getattr(team.backend, "contacts", None)
        result = RunResult(
            success=success,
            makespan_s=round(max(0.0, team.live.last_motion - agent_group.started_at), 3),
            failure=failure,
            steps=len(task_plan.steps),
            turns=task_plan.turns,
            turns_lower_bound=task_plan.lower_bound,
            turns_taken=executive.turns,
            plans=executive.plan,
            contacts=None if contacts is None else sorted(contacts),
            guard_interventions=team.live.interventions.count,
            guard_held_s=round(team.live.interventions.ticks * TICK, 3),
            teamwork=agent_group.teamwork(),
            usage=Usage.total(models.values()),
            models=models,
            cost=cost_of(models, prices or {}),
            wall_s=round(perf_counter() - started, 3),
            folder=team.folder.path if team.folder else None,
            fallen=_fallen(team.state.scene()),
        )
        team.summary |= {key: value for key, value in asdict(result).items() if key != "folder"}
    return result


def _fallen(scene: SceneState) -> tuple[str, ...]:
    start = SceneState.of_file(scene.cell)
    return tuple(name for name in scene.cell.objects if scene.is_down(name) and not start.is_down(name))


def _instructed(cell: Cell, instruction: str | None, cast: "AgentFactory | None", has_policy: bool) -> Cell:
    """The cell with the task that the run is to do."""
    if instruction is None:
        if cast is None or cell.spec.goal or has_policy:
            return cell
        instruction = cell.spec.instruction
    if not instruction.strip():
        raise InputError("there is nothing to do: give an instruction, or a `goal` in the cell file")
    # The file's test is for the file's instruction. For any other, it belongs to another task.
    success = cell.spec.success if instruction == cell.spec.instruction else ()
    if cast and cell.objects:
        return Cell(cast.interpret(cell, instruction).spec.model_copy(update={"success": success}))
    if has_policy:
        return Cell(cell.spec.model_copy(update={"instruction": instruction, "goal": (), "success": success}))
    if cast:
        raise InputError("the cell has no `objects`, so only a policy can carry out an instruction")
    raise InputError("it takes a model to read an instruction; give one, or write a `goal` in the cell file")


def _attempt(
    executive: Executive | PolicyExecutive, team: Workcell, agent_group: AgentGroup
) -> tuple[bool | None, str | None]:
    """Whether the executive succeeded, and why it failed if it did."""
    try:
        if agent_group.host and not agent_group.host.idle():
            return None, None
        agent_group.await_operator()
        return executive.run(), None
    except DuoMindError as error:
        team.come_to_rest()
        return False, f"as the objects lie now, {error}" if isinstance(error, CellError) else str(error)
    except BaseException as error:
        if isinstance(error, Exception):
            team.summary["failure"] = f"{type(error).__name__}: {error}"
        if team.folder:
            error.add_note(f"the record so far is in {team.folder.path}")
        raise
    finally:
        if agent_group.model_caller:
            agent_group.model_caller.close()
