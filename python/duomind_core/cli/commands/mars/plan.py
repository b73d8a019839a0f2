"""Make a submission, by search or with a model."""

import argparse
import json
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from duomind_core.cli.commands.mars.score import read_plans
from duomind_core.cli.terminal import complain, count, write
from duomind_core.errors import InputError, ModelError, NoPlanError

if TYPE_CHECKING:
    from duomind_core.planning.mars.drafts import Draft
    from duomind_core.planning.mars.panel import Panel
    from duomind_core.planning.mars.tasks import Task

_MAX_EXAMPLES = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    option = parser.add_argument
    option("tasks", metavar="TASKS", nargs="?", help="a file of tasks")
    option("--instruction", metavar="TEXT", help="one task, in place of TASKS")
    option("--image", type=Path, metavar="FILE", help="the scene of that task")
    option("--images", type=Path, metavar="DIR", help="where the images of TASKS are (default: beside it)")
    option("--no-images", action="store_true", help="shows the model only text")
    option("--robots", metavar="A,B", help="to choose from, where a task does not say (default: one of each kind)")
    option("--method", choices=["search", "vote", "loop"], default="search", help="(default: search)")
    option("--out", type=Path, metavar="FILE", help="CSV if its name ends in .csv, else JSON (default: printed)")
    option = parser.add_argument_group("models").add_argument
    option("--model", metavar="NAME", help="plans, or names the scene and the goal for the search")
    option("--model-url", metavar="URL", help="its server, such as http://127.0.0.1:8000/v1")
    option("--strong-model", metavar="NAME", help="judges, monitors, corrects, and takes over where --model fails")
    option("--strong-model-url", metavar="URL", help="its server (default: --model-url)")
    option("--model-deadline", type=float, default=120, metavar="S", help="for one answer (default: 120)")
    option("--thinking-budget", type=int, metavar="N", help="in tokens (default: the model's own)")
    option("--attempts", type=int, default=3, metavar="N", help="at a usable answer to each question (default: 3)")
    option("--samples", type=int, default=5, metavar="N", help="of vote (default: 5)")
    option("--seed", type=int, default=0, metavar="N", help="of vote's first sample (default: 0)")
    option("--examples", metavar="FILE", help="solved tasks, which vote shows the model")
    option("--export", type=Path, metavar="FILE", help="gets the winners of vote, as JSON lines for fine-tuning")
    option("--rounds", type=int, default=3, metavar="N", help="of loop (default: 3)")


def execute(arguments: argparse.Namespace) -> int:
    from duomind_core.planning.mars.drafts import Draft
    from duomind_core.planning.mars.panel import is_outage, load_image
    from duomind_core.planning.mars.tasks import Plan

    tasks, panel = _tasks(arguments), _panel(arguments)
    method = _method(arguments, panel)
    asked = {task.id for task in tasks if arguments.method != "search" or task.goal is None}
    _check_ahead(arguments, [task for task in tasks if task.id in asked])
    done: list[tuple[Task, Draft]] = []
    try:
        for task in tasks:
            if panel and task.id in asked:
                panel.images = (load_image(task.image),) if task.image else ()
            try:
                draft = method(task)
            except (ModelError, NoPlanError) as error:
                if isinstance(error, ModelError) and is_outage(error):
                    raise
                draft = Draft(Plan(), str(error))
            done.append((task, draft))
            complain(*(f"task {task.id}: {note}" for note in ([draft.fault] if draft.fault else draft.redundancies)))
    finally:  # so that an interrupt or an outage does not lose the answers so far
        if done:
            _write(arguments, done)
    valid = sum(draft.fault is None for _, draft in done)
    cost = f"; {count(panel.calls, 'call')}, {panel.tokens_in:,} tokens in, {panel.tokens_out:,} out" if panel else ""
    complain(f"a valid plan for {valid} of {count(len(tasks), 'task')}{cost}")
    return int(valid < len(tasks))


def _tasks(arguments: argparse.Namespace) -> list["Task"]:
    from duomind_core.planning.mars.fields import Field
    from duomind_core.planning.mars.parser import read_robots
    from duomind_core.planning.mars.reading import read_tasks
    from duomind_core.planning.mars.tasks import Task

    if (arguments.tasks is None) == (arguments.instruction is None) or (arguments.image and arguments.tasks):
        raise InputError("give either TASKS, or --instruction and its --image")
    robots = read_robots(Field(arguments.robots.split(","), "--robots"), Field(None))[0] if arguments.robots else ()
    if arguments.tasks:
        tasks = read_tasks(arguments.tasks)
    else:
        instruction = Field(arguments.instruction, "--instruction").text()
        tasks = [Task(id="task_1", instruction=instruction, image=arguments.image)]

    def image(task: Task) -> Path | None:
        if arguments.no_images or task.image is None:
            return None
        return arguments.images / task.image.name if arguments.images else task.image

    return [replace(task, robots=task.robots or robots, image=image(task), plan=None) for task in tasks]


def _panel(arguments: argparse.Namespace) -> "Panel | None":
    if arguments.model is None:
        if arguments.model_url or arguments.strong_model or arguments.strong_model_url:
            raise InputError("the options for models need --model")
        return None
    from duomind_core.agents.agent_factory import model_url
    from duomind_core.agents.minds import Minds
    from duomind_core.models.choice import make_model
    from duomind_core.planning.mars.panel import Panel

    deadline, minds = arguments.model_deadline, Minds(model=arguments.model, url=arguments.model_url)
    strong_url = model_url(minds, arguments.strong_model, arguments.strong_model_url)
    return Panel(
        model=make_model(arguments.model, arguments.model_url, deadline=deadline),
        strong=make_model(arguments.strong_model, strong_url, deadline=deadline) if arguments.strong_model else None,
        attempts=arguments.attempts,
        deadline=deadline,
        thinking_budget=arguments.thinking_budget,
    )


def _method(arguments: argparse.Namespace, panel: "Panel | None") -> Callable[["Task"], "Draft"]:
    from duomind_core.planning.mars.closed_loop import close_loop
    from duomind_core.planning.mars.grounding import solve
    from duomind_core.planning.mars.score import why_no_plan
    from duomind_core.planning.mars.self_correction import vote

    if arguments.method != "vote" and (arguments.export or arguments.examples):
        raise InputError("--export and --examples go with --method vote")
    if arguments.method == "search":
        return lambda task: solve(task, panel)
    if panel is None:
        raise InputError(f"--method {arguments.method} needs --model")
    if arguments.method == "loop":
        return lambda task: close_loop(task, panel, rounds=arguments.rounds)
    examples = read_plans(arguments.examples) if arguments.examples else []
    if unsolved := next((example for example in examples if example.plan is None), None):
        raise InputError(f"{arguments.examples}: task {unsolved.id}: {why_no_plan(unsolved)}")
    if len(examples) > _MAX_EXAMPLES:
        raise InputError(f"{arguments.examples}: a prompt takes up to {_MAX_EXAMPLES} examples, got {len(examples):,}")
    return lambda task: vote(task, panel, samples=arguments.samples, seed=arguments.seed, examples=examples)


def _check_ahead(arguments: argparse.Namespace, asked: list["Task"]) -> None:
    """What would otherwise fail only after many calls."""
    for task in asked:
        if arguments.model is None:
            raise InputError(f"task {task.id}: goal: missing; give a scene and a goal, or --model to name them")
        if not task.instruction.strip():
            raise InputError(f"task {task.id}: task_description: missing")
        if task.image and not task.image.is_file():
            raise InputError(f"task {task.id}: image: no file {task.image}; see --images and --no-images")
    sources = [Path(name).resolve() for name in (arguments.tasks, arguments.examples) if name]
    for path in filter(None, (arguments.out, arguments.export)):
        if path.is_dir() or not path.parent.is_dir() or path.resolve() in sources:
            raise InputError(f"cannot write {path}: it must be a file of its own, in a folder that exists")
        sources.append(path.resolve())


def _write(arguments: argparse.Namespace, done: list[tuple["Task", "Draft"]]) -> None:
    from duomind_core.planning.mars.self_correction import training_example
    from duomind_core.planning.mars.submission import as_csv, as_json

    submission, out = [replace(task, plan=draft.plan) for task, draft in done], arguments.out
    try:
        if out:
            out.write_bytes((as_csv if out.suffix.lower() == ".csv" else as_json)(submission).encode())
        else:
            write(sys.stdout, as_json(submission))
        if arguments.export:
            winners = [training_example(task, draft.plan) for task, draft in done if draft.fault is None]
            arguments.export.write_text("".join(f"{json.dumps(winner)}\n" for winner in winners))
    except OSError as error:
        raise InputError(f"cannot write {error.filename}: {error.strerror}") from None
