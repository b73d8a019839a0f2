"""The orchestrator that asks a model. One decision is a whole transfer, or one instruction for a policy."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

from duomind_core.agents.agent import Decision
from duomind_core.agents.minds import Minds
from duomind_core.agents.model_calls import ModelCaller, ModelRole, Question
from duomind_core.agents.observation import ArmPort, Choice, Finish, Observation
from duomind_core.agents.prompts import read_step, step_request
from duomind_core.errors import ModelError
from duomind_core.planning.instructions import Act, GoHome, Pick, Place

_ROUNDING = 1e-9
# A model that takes this long [s] is asked one transfer ahead. An arm that sets a load down without knowing where it
# goes next has to be moved aside, which costs a detour.
_SLOW = 0.5


@dataclass(frozen=True, slots=True)
class _Asked:
    question: Question[Decision]
    basis: Observation
    after: Choice | None  # if it was asked ahead, the choice that it takes for made


class ModelOrchestrator:
    def __init__(
        self,
        port: ArmPort,
        model_caller: ModelCaller,
        minds: Minds,
        *,
        model_role: ModelRole,
        strong: ModelRole | None,
        system_prompt: str,
        looks: Mapping[str, str] | None,
        sees: bool,
    ) -> None:
        """`looks` has a few words on each object, and None withholds the symbolic state. `sees` shows it frames."""
        self._model_caller, self._minds, self._model_role, self._strong = model_caller, minds, model_role, strong
        self._port, self._system_prompt, self._looks, self._sees = port, system_prompt, looks, sees
        self._asked: _Asked | None = None
        self._ahead: _Asked | None = None  # in flight beside it, in case it takes the scheduled transfer
        self._last: Decision | None = None  # in this plan
        self._stalls = 0  # waits and refusals in a row
        self._not_before = 0.0
        self._plan = -1
        self._told: tuple[str, ...] = ()
        self._declined: tuple[Choice, ...] = ()  # other arms' transfers, all of which it has left to them

    def decide(self, observation: Observation) -> Decision | Choice | None:
        if self._plan != observation.plan:
            self._last = None
        # An answer that was asked for before the operator spoke is void too.
        if (self._plan, self._told) != (observation.plan, observation.operator):
            self._plan, self._told, self._declined = observation.plan, observation.operator, ()
            self._asked = self._ahead = None
        first = observation.options[0]
        begun = first.continues or isinstance(first.instruction, Place)
        if begun and self._last and observation.scheduled:
            # The rest of what the model chose, so its words still stand.
            return replace(self._last, instruction=observation.scheduled, basis=None)
        if observation.forced or begun or isinstance(first.instruction, GoHome):
            return observation.scheduled
        if self._asked and not (self._asked.after and observation.refusal):
            return self._collect(observation)
        self._asked = None
        if observation.time + _ROUNDING < self._not_before:
            return None
        if not first.own and set(observation.admissible) <= set(self._declined):
            return None
        waited = self._last is not None and self._last.instruction is None
        stalls = self._stalls + 1 if waited or observation.refusal else 0
        self._stalls = stalls
        if stalls >= self._minds.patience:
            if not first.own:
                self._declined = observation.admissible
                return None
            self._port.note("forced", instruction=first.sentence, reason=f"{stalls} decisions in a row led to nothing")
            return self._chosen(Decision(first.instruction), observation)
        if not self._minds.asks_always and not stalls and self._is_settled(observation):
            if observation.scheduled is None:
                return None
            self._port.note("unasked", instruction=first.sentence)
            return self._chosen(Decision(observation.scheduled), observation)
        self._asked = self._ask(observation, trouble=observation.refusal)
        return self._collect(observation)

    def _is_settled(self, observation: Observation) -> bool:
        """Whether there is no real choice: one transfer is open, or the strong model has only just chosen this one."""
        first, *others = observation.options
        fresh = self._strong is not None and self._last is None
        return first.own and not isinstance(first.instruction, Act | Finish) and (fresh or not others)

    def _ask(self, observation: Observation, *, trouble: str | None = None, after: Choice | None = None) -> _Asked:
        model_role = self._model_role
        if trouble and self._strong and self._strong is not model_role:
            model_role = self._strong
            self._port.note("escalated", to=model_role.name, reason=trouble)
        frames = self._port.look() if self._sees else {}
        request = step_request(observation, self._system_prompt, self._looks, frames.keys())
        parse = partial(read_step, observation=observation)
        question = Question(model_role, "step", observation.arm, request, parse, frames)
        return _Asked(self._model_caller.start(question), observation, after)

    def _ask_ahead(self, observation: Observation, chosen: Choice) -> _Asked | None:
        """For the transfer after this one, if one of its own is open already."""
        before = next((option for option in observation.options if option.instruction == chosen), None)
        rest = tuple(option for option in observation.options if option is not before)
        if before is None or not isinstance(chosen, Pick) or not rest or not rest[0].own:
            return None
        if len(rest) == 1 and not self._minds.asks_always:
            return None
        status = f"{observation.status} First you will {before.sentence}."
        return self._ask(replace(observation, options=rest, status=status, refusal=None), after=chosen)

    def _collect(self, observation: Observation) -> Decision | None:
        asked = self._asked
        assert asked is not None
        if not asked.question.answered:
            if self._ahead is None and observation.time - asked.basis.time + _ROUNDING >= _SLOW:
                self._ahead = self._ask_ahead(observation, asked.basis.options[0].instruction)
            return None
        self._asked = None
        try:
            decision = asked.question.answer()
        except ModelError as error:
            if self._strong in (None, asked.question.model_role):
                raise
            self._asked = self._ask(observation, trouble=str(error))
            return self._collect(observation)
        if decision.instruction is None:
            self._not_before = observation.time + self._minds.interval
            self._declined = () if asked.basis.options[0].own else asked.basis.admissible
        return self._chosen(decision, observation)

    def _chosen(self, decision: Decision, observation: Observation) -> Decision:
        self._last, ahead, self._ahead = decision, self._ahead, None
        if ahead and ahead.after == decision.instruction:
            self._asked = ahead
        elif decision.instruction and self._model_caller.last_delay >= _SLOW:
            self._asked = self._ask_ahead(observation, decision.instruction)
        return decision
