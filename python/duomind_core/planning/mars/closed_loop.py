"""The closed loop: one agent activates robots, one plans for them, and a monitor sends faults back to both."""

from functools import partial

from duomind_core.errors import InputError, ModelError
from duomind_core.planning.mars.drafts import Draft, read_draft, read_selection
from duomind_core.planning.mars.fields import Field
from duomind_core.planning.mars.panel import Panel, is_outage
from duomind_core.planning.mars.prompts import as_text, offered, to_activate, to_monitor, to_plan
from duomind_core.planning.mars.tasks import Task

MAX_ROUNDS = 20
_REDUNDANCIES_NAMED = 4


def close_loop(task: Task, panel: Panel, *, rounds: int = 3) -> Draft:
    """The first plan that the monitor finds neither faulty nor lazy, or else the best. Corrections go to `strong`."""
    if not 1 <= rounds <= MAX_ROUNDS:
        raise InputError(f"rounds must be 1 to {MAX_ROUNDS}, got {rounds}")
    drafts: list[Draft] = []
    feedback = ""
    for _ in range(rounds):
        try:
            draft = _round(task, panel, feedback)
        except ModelError as error:
            if is_outage(error) or not drafts:
                raise
            break
        if draft.fault is None and not draft.redundancies:
            return draft
        drafts.append(draft)
        complaint = draft.fault or "; ".join(draft.redundancies[:_REDUNDANCIES_NAMED])
        feedback = f"The last plan was {as_text(draft.plan)}\nThe monitor's objection: {complaint}\nCorrect that."
    return max(
        drafts, key=lambda draft: (True, -len(draft.plan.steps)) if draft.fault is None else (False, draft.progress)
    )


def _round(task: Task, panel: Panel, feedback: str) -> Draft:
    def activated(field: Field) -> tuple[str, ...]:
        return read_selection(field.entries()["selected_robots"], offered(task))

    robots = panel.ask(to_activate(task, feedback), activated, hard=bool(feedback))
    plan = panel.ask(to_plan(task, robots, feedback=feedback), partial(read_draft, robots=robots), hard=bool(feedback))
    draft = Draft.checked(plan, task)
    if draft.fault or task.goal:
        return draft
    # Only a model can tell whether a plan that runs is the one that the words ask for.
    objection = panel.ask(to_monitor(task, plan), _read_objection, hard=True)
    return Draft(plan, objection, (), len(plan.steps) + 1) if objection else draft


def _read_objection(field: Field) -> str | None:
    entries = field.entries()
    return None if entries["complete"].flag() else entries["feedback"].text()[:400].strip() or "the task is not done"
