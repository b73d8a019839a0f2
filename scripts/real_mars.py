"""Runs the three model-driven methods of `duomind mars plan` on llama.cpp's server, and prints their scores.

Any score will do. It fails only if a submission cannot be read back, or the tokens differ from the server's log.
"""

import json
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from duomind_core.planning.mars.grounding import solve
from duomind_core.planning.mars.reading import read_tasks
from duomind_core.planning.mars.score import score_all
from duomind_core.planning.mars.tasks import Task
from duomind_core.planning.mars.vocabulary import spelled
from scripts.llama_server import logged_tokens, serve

METHODS = {"search": [], "vote": ["--samples", "3"], "loop": ["--rounds", "2"]}


def references(path: Path, count: int) -> list[Task]:
    """The first tasks of a file. Where one has no reference plan, the search makes it."""
    return [replace(task, plan=task.plan or solve(task).plan) for task in read_tasks(path)[:count]]


def try_methods(
    model: str, tasks: list[Task], methods: list[str], cache: Path, folder: Path, threads: int
) -> list[str]:
    """The model gets the instruction, the robots and any image that exists, but no scene and no goal."""
    questions, faults = folder / "tasks.json", []
    questions.write_text(json.dumps([_question(task) for task in tasks]))
    for method in methods:
        log, out = folder / f"{method}.log", folder / f"{method}.csv"
        command = [sys.executable, "-m", "duomind_core", "mars", "plan", str(questions), "--out", str(out)]
        command += ["--method", method, *METHODS[method], "--attempts", "2", "--model-deadline", "600"]
        with serve(cache, model, log, threads=threads) as url:
            ended = subprocess.run([*command, "--model", model, "--model-url", url], capture_output=True, text=True)
        print(ended.stderr, end="")
        counted = re.search(r"(\d+) calls? (\d+) tokens in (\d+) out", ended.stderr.replace(",", ""))
        if counted is None:
            faults.append(f"{method} ended with status {ended.returncode}; the server's log is {log}")
            continue
        scores = {name: score.total for name, score in score_all(read_tasks(out), tasks).items()}
        print(f"{method}: mean {sum(scores.values()) / len(scores):.4f} of {scores}", flush=True)
        calls = logged_tokens(log)
        ours, logged = tuple(map(int, counted.groups())), (len(calls), *map(sum, zip(*calls, strict=True)))
        if ours != logged:
            faults.append(f"{method}: calls, tokens in and tokens out are {ours}, but {logged} in the server's log")
    return faults


def _question(task: Task) -> dict[str, object]:
    image = str(task.image.resolve()) if task.image and task.image.exists() else None
    robots = sorted(map(spelled, task.robots)) or None
    return {"task_id": task.id, "task_description": task.instruction, "robots": robots, "image": image}
