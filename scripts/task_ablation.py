"""Evaluates the RoboPoly and MARS tasks with messages, without, and without the guard, and prints the table.

It resumes where it was stopped.
"""

import argparse
from pathlib import Path

import duomind_core as dm
from duomind_core.cell.schema import CellSpec, Margins
from duomind_core.evaluation.statistics import Statistics
from validation.task_judge import TASKS, Witness


class Unguarded(dm.Cell):
    """To its controller, no two arms are ever too near: neither paths nor commands are kept apart."""

    def __init__(self, spec: CellSpec) -> None:
        blind = Margins.model_construct(arms=-10.0, fixtures=spec.margins.fixtures)
        super().__init__(spec.model_copy(update={"margins": blind}))
        self.spec = spec


def _entry(found: Statistics) -> str:
    makespan = f", {found.makespan_s.mean:.1f} s" if found.makespan_s else ""
    return f"{found.successes} of {found.episodes}{makespan}" + f", **{found.contacts} in contact**" * bool(
        found.contacts
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--episodes", type=int, default=100, help="with messages")
    parser.add_argument("--ablated", type=int, default=20, help="episodes without messages, and without the guard")
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    cells = [dm.Cell.load(task) for task in TASKS]
    variants = {
        "with messages": (cells, options.episodes, dm.Minds()),
        "without messages": (cells, options.ablated, dm.Minds(messages=False)),
        "without the guard": ([Unguarded(cell.spec) for cell in cells], options.ablated, dm.Minds()),
    }
    common = {"seed": options.seed, "workers": options.workers, "backend": Witness, "keep": "none", "time_limit": 60}
    found = {
        name: dm.evaluate(own, episodes=episodes, out=options.out / name, minds=minds, **common)
        for name, (own, episodes, minds) in variants.items()
    }
    print(f"| task | {' | '.join(found)} |\n|{' --- |' * (1 + len(found))}")
    for task in TASKS:
        print(f"| `{task}` | {' | '.join(_entry(one.cells[task]) for one in found.values())} |")


if __name__ == "__main__":
    main()
