"""Runs the MARS checker and search over a file of VIKI tasks that have their initial state, goals and reference plans.

Fails if a plan that the search finds is invalid, or longer than a valid reference.
"""

import argparse
import sys
from collections import Counter
from statistics import mean, median
from time import process_time

from duomind_core.planning.mars.checker import check
from duomind_core.planning.mars.reading import read_tasks
from duomind_core.planning.mars.score import score
from duomind_core.planning.mars.search import search
from duomind_core.planning.mars.tasks import Task, TaskGoal


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", help="such as VIKI-R's RoboFactory/script_general/output.json")
    tasks = read_tasks(parser.parse_args().tasks)
    refused: Counter[tuple[str, str]] = Counter()
    for task in tasks:
        if fault := check(task.plan, task.scene, task.goal or TaskGoal(), robots=task.robots):
            refused[task.family, fault.reason] += 1
            print(f"{task.id}: {fault}")
    families = {task.family for task in tasks}
    print(f"references: {len(tasks) - refused.total()} of {len(tasks)} valid, in {len(families)} families")
    for (family, reason), count in refused.items():
        print(f"  {family}: {count} refused as {reason}")
    aimed = [task for task in tasks if task.goal]
    faults = [fault for idle_too in (False, True) for fault in measure(aimed, idle_too)]
    sys.exit("\n".join(faults) or None)


def measure(tasks: list[Task], idle_too: bool) -> list[str]:
    seconds, scores, tally, faults = [], [], Counter(), []
    for task in tasks:
        # A file lists the reference's robots first, which would give the selection away.
        robots = sorted(task.robots if idle_too else task.plan.robots)
        start = process_time()
        found = search(task.scene, task.goal, robots)
        seconds.append(process_time() - start)
        saved = len(task.plan.steps) - len(found.plan.steps)
        scores.append(score(found.plan, task.plan).total)
        tally["shorter" if saved > 0 else "equal" if saved == 0 else "longer"] += 1
        tally["not proved shortest"] += found.lower_bound < len(found.plan.steps)
        if fault := check(found.plan, task.scene, task.goal, robots=robots):
            faults.append(f"{task.id}: {fault}")
        elif saved < 0 and not check(task.plan, task.scene, task.goal, robots=robots):
            faults.append(f"{task.id}: {-saved} steps longer than the reference")
        tally["valid"] += fault is None
    print(f"search, {len(tasks)} tasks with a goal, {'with' if idle_too else 'without'} the idle robots: {dict(tally)}")
    print(f"  MARS score {mean(scores):.4f}")
    print(f"  CPU time {median(seconds) * 1e3:.1f} ms at the median, {max(seconds) * 1e3:.1f} ms at worst")
    return faults


if __name__ == "__main__":
    main()
