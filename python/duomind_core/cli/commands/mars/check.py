"""Run each plan symbolically, say which step fails and why, and flag what is lazy."""

import argparse
import json

from duomind_core.cli.commands.mars.score import read_plans, warn_of_mismatch
from duomind_core.cli.terminal import count, say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("plans", metavar="PLANS", help="a submission, or tasks with their reference plans")
    parser.add_argument("tasks", metavar="TASKS", nargs="?", help="has the scenes and goals (default: PLANS)")
    parser.add_argument("--strict", action="store_true", help="a lazy plan also fails")
    parser.add_argument("--json", action="store_true", help="prints the result as JSON")


def execute(arguments: argparse.Namespace) -> int:
    from duomind_core.planning.mars.assumptions import Verdict, judge
    from duomind_core.planning.mars.checker import Diagnostic
    from duomind_core.planning.mars.reading import read_tasks
    from duomind_core.planning.mars.score import paired

    plans = tasks = read_plans(arguments.plans)
    if arguments.tasks:
        tasks = read_tasks(arguments.tasks)
        warn_of_mismatch(plans, tasks, arguments.tasks)
    results = {}
    malformed = {entry.id.lower(): Diagnostic(None, "malformed", entry.malformed) for entry in plans if entry.malformed}
    for task, plan in paired(plans, tasks):
        absent = malformed.get(task.id.lower(), Diagnostic(None, "missing", "there is no plan"))
        verdict = Verdict(absent) if plan is None else judge(plan, task)
        assumed = [name for name, given in (("scene", task.scene), ("goal", task.goal)) if given is None]
        results[task.id] = {
            "valid": verdict.fault is None,
            "fault": verdict.fault and verdict.fault._asdict(),
            "lazy": [redundancy._asdict() for redundancy in verdict.redundancies],
            "steps": plan and len(plan.steps),
            "steps_needed": verdict.steps_needed,
            "assumed": assumed,
        }
        if not arguments.json:
            outcome = f"invalid ({verdict.fault.reason}): {verdict.fault}" if verdict.fault else "valid"
            if plan and verdict.redundancies:
                outcome += f" but lazy: {verdict.steps_needed} of {count(len(plan.steps), 'step')} would do"
            note = f" [no {' or '.join(assumed)} given]" if assumed else ""
            say(f"{task.id}: {outcome}{note}", *(f"  {redundancy}" for redundancy in verdict.redundancies))
    valid, lazy = (sum(bool(result[key]) for result in results.values()) for key in ("valid", "lazy"))
    if arguments.json:
        say(json.dumps({"valid": valid, "lazy": lazy, "tasks": results}))
    else:
        say(f"{valid} of {count(len(results), 'plan')} valid, {lazy} of them lazy")
    return int(valid < len(results) or (arguments.strict and lazy > 0))
