"""Self-correction: sample several plans, have them judged, vote, and keep the winner for fine-tuning."""

from collections import Counter
from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

from duomind_core.errors import InputError, ModelError
from duomind_core.planning.mars.drafts import Draft, read_draft
from duomind_core.planning.mars.fields import Field
from duomind_core.planning.mars.panel import Panel, is_outage
from duomind_core.planning.mars.prompts import as_text, offered, to_judge, to_plan
from duomind_core.planning.mars.tasks import Plan, Task

MAX_SAMPLES = 64
_PASS = 3  # of the judge's grades, 0 to 5


def vote(task: Task, panel: Panel, *, samples: int = 5, seed: int = 0, examples: Sequence[Task] = ()) -> Draft:
    """Of the plans that the checker and the judge pass: the most votes, then the best grade, then the fewest steps."""
    if not 1 <= samples <= MAX_SAMPLES:
        raise InputError(f"samples must be 1 to {MAX_SAMPLES}, got {samples}")
    question = to_plan(task, offered(task), examples=[other for other in examples if other.id != task.id])
    votes: Counter[Hashable] = Counter()
    drafts: dict[Hashable, Draft] = {}
    for sample in range(samples):
        try:
            plan = panel.ask(question, partial(read_draft, robots=offered(task)), seed=seed + sample)
        except ModelError as error:
            if is_outage(error) or (sample == samples - 1 and not drafts):
                raise
            continue
        key = _ballot(plan)
        votes[key] += 1
        if key not in drafts:
            drafts[key] = Draft.checked(plan, task)
    valid = [key for key, draft in drafts.items() if draft.fault is None]
    if not valid:
        return drafts[max(drafts, key=lambda key: (votes[key], drafts[key].progress))]
    grades = {key: panel.ask(to_judge(task, drafts[key].plan), _read_grade, hard=True) for key in valid}
    best = max(valid, key=lambda key: (grades[key] >= _PASS, votes[key], grades[key], -len(drafts[key].plan.steps)))
    # A goal that the checker saw met outweighs the judge's opinion.
    doubted = grades[best] < _PASS and task.goal is None
    return Draft(drafts[best].plan, f"the judge graded it {grades[best]} of 5") if doubted else drafts[best]


def training_example(task: Task, plan: Plan) -> dict[str, Any]:
    """The planner's own prompt and the winner, as a conversation with images, like VIKI's."""
    question = to_plan(task, offered(task))
    turns = {
        "system": question.system,
        "user": f"<image>{question.text}" if task.image else question.text,
        "assistant": as_text(plan),
    }
    messages = [{"role": role, "content": content} for role, content in turns.items()]
    return {"messages": messages, "images": [str(task.image.resolve())] if task.image else []}


def _ballot(plan: Plan) -> Hashable:
    return frozenset(plan.robots), tuple(frozenset(step.items()) for step in plan.steps)


def _read_grade(field: Field) -> int:
    grade = field.entries()["grade"]
    return grade.value if type(grade.value) is int and 0 <= grade.value <= 5 else grade.expected("a grade from 0 to 5")
