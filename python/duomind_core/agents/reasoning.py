"""The orchestrator that asks a model. One decision is a whole transfer, or one instruction for a policy."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

from duomind_core.agents.agent import Decision
from duomind_core.agents.observation import Choice, Observation
from duomind_core.agents.prompts import read_step, step_request
from duomind_core.agents.settings import Minds
from duomind_core.agents.thinking import Adviser, Question, Thinker
from duomind_core.arrays import Image
from duomind_core.errors import ModelError
from duomind_core.planning.instructions import GoHome, Pick, Place

_ROUNDING = 1e-9


@dataclass(frozen=True, slots=True)
class Senses:
    looks: Mapping[str, str] | None  # a few words on each object; None withholds the symbolic state
    capture: Callable[[], Mapping[str, Image]] | None  # the global camera and the arm's own


class ModelOrchestrator:
    def __init__(
        self,
        thinker: Thinker,
        minds: Minds,
        *,
        adviser: Adviser,
        strong: Adviser | None,
        system_prompt: str,
        senses: Senses,
        note: Callable[..., None],
    ) -> None:
        self._thinker, self._minds, self._adviser, self._strong = thinker, minds, adviser, strong
        self._system_prompt, self._senses, self._note = system_prompt, senses, note
        self._asked: tuple[Question[Decision], Observation] | None = None
        self._last: Decision | None = None  # in this plan
        self._stalls = 0  # waits and refusals in a row
        self._not_before = 0.0
        self._plan = -1
        self._declined: tuple[Choice, ...] = ()  # other arms' transfers, all of which it has left to them

    def decide(self, observation: Observation) -> Decision | Choice | None:
        if self._plan != observation.plan:
            self._plan, self._asked, self._last, self._declined = observation.plan, None, None, ()
        if self._asked:
            return self._collect(observation)
        first = observation.options[0]
        if isinstance(first.instruction, Place) and self._last and observation.scheduled:
            # The second half of what the model chose, so its words still stand.
            return replace(self._last, instruction=observation.scheduled, basis=None)
        if observation.forced or isinstance(first.instruction, Place | GoHome):
            return observation.scheduled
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
            self._note("forced", instruction=first.sentence, reason=f"{stalls} decisions in a row led to nothing")
            return self._chosen(Decision(first.instruction))
        if not self._minds.asks_always and not stalls and self._is_settled(observation):
            if observation.scheduled is None:
                return None
            self._note("unasked", instruction=first.sentence)
            return self._chosen(Decision(observation.scheduled))
        self._ask(observation, trouble=observation.refusal)
        return self._collect(observation)

    def _is_settled(self, observation: Observation) -> bool:
        """Whether there is no real choice: one transfer is open, or the strong model has only just chosen this one."""
        first, *others = observation.options
        fresh = self._strong is not None and self._last is None
        return first.own and isinstance(first.instruction, Pick) and (fresh or not others)

    def _ask(self, observation: Observation, *, trouble: str | None) -> None:
        adviser, senses = self._adviser, self._senses
        if trouble and self._strong and self._strong is not adviser:
            adviser = self._strong
            self._note("escalated", to=adviser.name, reason=trouble)
        frames = senses.capture() if senses.capture else {}
        request = step_request(observation, self._system_prompt, senses.looks, bool(frames))
        parse = partial(read_step, observation=observation)
        question = Question(adviser, "step", observation.arm, request, parse, frames)
        self._asked = self._thinker.start(question), observation

    def _collect(self, observation: Observation) -> Decision | None:
        assert self._asked is not None
        question, basis = self._asked
        if not question.answered:
            return None
        self._asked = None
        try:
            decision = question.answer()
        except ModelError as error:
            if self._strong in (None, question.adviser):
                raise
            self._ask(observation, trouble=str(error))
            return self._collect(observation)
        if decision.instruction is None:
            self._not_before = observation.time + self._minds.interval
            self._declined = () if basis.options[0].own else basis.admissible
        return self._chosen(decision)

    def _chosen(self, decision: Decision) -> Decision:
        self._last = decision
        return decision
