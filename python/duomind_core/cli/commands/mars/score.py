"""Give the challenge's composite score for each task, and the mean."""

import argparse
import json
from typing import TYPE_CHECKING

from duomind_core.cli.terminal import columns, complain, count, say
from duomind_core.errors import InputError

if TYPE_CHECKING:
    from duomind_core.planning.mars.tasks import Task

_NAMED = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("plans", metavar="PLANS", help="a submission, as JSON or CSV")
    parser.add_argument("reference", metavar="REFERENCE", help="the reference plans")
    parser.add_argument("--json", action="store_true", help="prints the result as JSON")


def execute(arguments: argparse.Namespace) -> int:
    from duomind_core.planning.mars.score import Score, score_all, why_no_plan
    from duomind_core.planning.mars.vocabulary import VERBS

    plans, references = read_plans(arguments.plans), read_plans(arguments.reference)
    warn_of_mismatch(plans, references, arguments.reference)
    unread = [
        (f"{path}: task {task.id}: {why_no_plan(task)}", outcome)
        for path, tasks, outcome in (
            (arguments.reference, references, "the task is left out"),
            (arguments.plans, plans, "it scores 0"),
        )
        for task in tasks
        if task.plan is None
    ]
    if not (references := [task for task in references if task.plan]):
        raise InputError(unread[0][0])
    complain(*(f"{cause} ({outcome})" for cause, outcome in unread))
    verbs = {action.verb for task in plans if task.plan for step in task.plan.steps for action in step.values()}
    if unknown := sorted(verbs - set(VERBS)):
        complain(f"unknown verbs match nothing: {_some(unknown)}; the verbs are {', '.join(VERBS)}")
    scores = score_all(plans, references)
    totals = {name: score.total for name, score in scores.items()}
    mean = sum(totals.values()) / len(totals)
    if arguments.json:
        parts = {name: score._asdict() for name, score in scores.items()}
        say(json.dumps({"mean": mean, "tasks": totals, "parts": parts}))
    else:
        rows = [[name, *(f"{part:.4f}" for part in (score.total, *score))] for name, score in scores.items()]
        say(*columns([["task", "score", *Score._fields], *rows]), f"mean of {count(len(rows), 'task')}: {mean:.4f}")
    return 0


def read_plans(path: str) -> list["Task"]:
    from duomind_core.planning.mars.reading import read_tasks
    from duomind_core.planning.mars.score import why_no_plan

    tasks = read_tasks(path)
    if not any(task.plan or task.malformed for task in tasks):
        raise InputError(f"{path}: task {tasks[0].id}: {why_no_plan(tasks[0])}")
    return tasks


def warn_of_mismatch(plans: list["Task"], tasks: list["Task"], path: str) -> None:
    submitted, known = ({task.id.lower() for task in each} for each in (plans, tasks))
    if submitted.isdisjoint(known):
        raise InputError(f"task {plans[0].id}: task_id: not in {path}, nor is any other; it has {_some(sorted(known))}")
    if missing := [task.id for task in tasks if task.id.lower() not in submitted]:
        complain(f"no plan for {count(len(missing), 'task')}: {_some(missing)}")
    if extra := [task.id for task in plans if task.id.lower() not in known]:
        complain(f"passed over {count(len(extra), 'task')} not in {path}: {_some(extra)}")


def _some(names: list[str]) -> str:
    return ", ".join(names[:_NAMED]) + (", ..." if len(names) > _NAMED else "")
