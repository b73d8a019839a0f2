"""Checks a run's options, and settles what it is to do and with which agents, before anything is opened."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from duomind_core.agents.agent import Orchestrator
from duomind_core.agents.minds import Minds
from duomind_core.agents.usage import Prices, check_prices
from duomind_core.cell.cell import Cell
from duomind_core.errors import InputError
from duomind_core.execution.sentence_work import admissible_sentences
from duomind_core.planning.check import check_cell
from duomind_core.planning.task_plan import ScheduleKind, TaskPlan
from duomind_core.workcell.parts import (
    OrchestratorFactory,
    describe_minds,
    is_known_to_be_real,
    make_agent_factory,
    make_orchestrator,
    part_name,
)
from duomind_core.workcell.policy_assignment import Policies

if TYPE_CHECKING:
    from duomind_core.agents.agent_factory import AgentFactory
    from duomind_core.transport.keys import KeyFile
    from duomind_core.transport.network import Network
    from duomind_core.workcell.remote.launcher import Launcher


@dataclass(frozen=True, slots=True)
class TaskOptions:
    """The keywords of `run` that say what is done."""

    instruction: str | None
    schedule: ScheduleKind
    time_limit: float | None
    disturb: bool


@dataclass(frozen=True, slots=True)
class AgentOptions:
    """The keywords of `run` that say who decides, and in which process."""

    orchestrator: str | OrchestratorFactory
    minds: Minds
    prices: Prices
    distributed: bool
    serve: "KeyFile | None"
    network: "Network | None"


class RunSetup:
    """A run that is ready to start. Raises InputError for options that are bad, or do not go together."""

    def __init__(self, cell: Cell, task: TaskOptions, agents: AgentOptions, backend: object, policy: Policies) -> None:
        if task.time_limit is not None and not task.time_limit > 0:
            raise InputError(f"the time limit must be above 0 s, got {task.time_limit}")
        self.task, self.agents = task, agents if agents.serve is None else _without_arm_models(agents, cell)
        self.factory: AgentFactory | None = make_agent_factory(cell, self.agents.minds, task.schedule)
        check_prices(agents.prices, None if agents.serve else self.factory.model_names if self.factory else [])
        driven = [arm for arm in cell.arms if policy is not None and (not isinstance(policy, Mapping) or arm in policy)]
        self.cell = self._with_task(cell, driven)
        self.sentences = admissible_sentences(self.cell, self.agents.minds, driven)  # empty if there is a task plan
        modelled = list(self.factory.model_roles) if self.factory else []
        self._check_models_have_work(modelled)
        self.task_plan = TaskPlan() if self.sentences else check_cell(self.cell, schedule=task.schedule)
        if is_known_to_be_real(backend):
            self._check_for_real_arms(backend)
        self.launcher: Launcher | None = None
        self.orchestrators: dict[str, Orchestrator] = {}
        if agents.distributed or agents.serve is not None:
            self.launcher = self._make_launcher(modelled)
        else:
            self.orchestrators = {arm: make_orchestrator(agents.orchestrator, arm) for arm in cell.arms}

    def describe(self, *, watched: bool) -> dict[str, Any]:
        """The options, as summary.json has them."""
        task, agents = self.task, self.agents
        always = {"schedule": task.schedule, "orchestrator": part_name(agents.orchestrator), "disturb": task.disturb}
        if_given = {
            "minds": describe_minds(agents.minds),
            "time_limit": task.time_limit,
            "prices": agents.prices,
            "watched": watched,
            "agents": self.launcher and ("distributed" if agents.distributed else "served"),
        }
        return always | {key: value for key, value in if_given.items() if value}

    def _with_task(self, cell: Cell, driven: list[str]) -> Cell:
        """The cell with the goal or instruction that the run is to carry out. Policies drive the arms `driven`."""
        # A policy's own sentences may serve a task that no `goal` could express, such as wiping a table.
        own_sentences = any((agent := cell.spec.arms[arm].agent) and agent.instructions for arm in driven)
        interpreter = None if driven and (self.agents.minds.instructions or own_sentences) else self.factory
        instruction = self.task.instruction
        if instruction is None:
            if interpreter is None or cell.spec.goal or driven:
                return cell
            instruction = cell.spec.instruction
        if not instruction.strip():
            raise InputError("there is nothing to do: give an instruction, or a `goal` in the cell file")
        # The file's test is for the file's instruction. For any other, it belongs to another task.
        success = cell.spec.success if instruction == cell.spec.instruction else ()
        if interpreter and cell.objects:
            return Cell(
                interpreter.interpret(cell, instruction).spec.model_copy(update={"success": success}),
                grippers=cell.own_grippers,
            )
        if driven:
            return Cell(
                cell.spec.model_copy(update={"instruction": instruction, "goal": (), "success": success}),
                grippers=cell.own_grippers,
            )
        if interpreter:
            raise InputError("the cell has no `objects`, so only a policy can carry out an instruction")
        raise InputError("it takes a model to read an instruction; give one, or write a `goal` in the cell file")

    def _check_models_have_work(self, modelled: list[str]) -> None:
        if self.factory and self.sentences and not any(arm in modelled for arm in self.sentences):
            raise InputError(
                "no arm that follows sentences has a model, and a strong model has no schedule to write here"
            )
        if (orchestrator := self.agents.orchestrator) != "rules" and all(arm in modelled for arm in self.cell.arms):
            raise InputError(f"every arm has a model, so the orchestrator {part_name(orchestrator)} would direct none")

    def _check_for_real_arms(self, backend: object) -> None:
        """These must show before robots are connected and confirmed."""
        if self.task.disturb:
            raise InputError(f"`disturb` needs a simulation that can move and push objects, not {part_name(backend)}")
        if self.factory and not (self.agents.distributed or self.agents.serve):
            self.factory.check_movable()

    def _make_launcher(self, modelled: list[str]) -> "Launcher":
        from duomind_core.workcell.remote.launcher import Launcher

        agents = self.agents
        return Launcher(
            self.cell.arms, agents.orchestrator, agents.minds, modelled, key_file=agents.serve, network=agents.network
        )


def _without_arm_models(agents: AgentOptions, cell: Cell) -> AgentOptions:
    """A served cell leaves even its file's models to the agents."""
    if agents.distributed or agents.orchestrator != "rules" or agents.minds.model or agents.minds.arm_models:
        raise InputError("the agents of a served cell are started by others, each with its orchestrator or model")
    return replace(agents, minds=replace(agents.minds, arm_models=dict.fromkeys(cell.arms, "rules")))
