"""Reads tasks and submissions: the challenge's JSON and CSV, VIKI's records and its conversations."""

import csv
import io
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import dropwhile
from pathlib import Path, PurePosixPath
from typing import Any

from duomind_core.errors import InputError
from duomind_core.planning.mars import parser
from duomind_core.planning.mars.fields import Entries, Field, Pairs
from duomind_core.planning.mars.submission import unguarded
from duomind_core.planning.mars.tasks import Plan, Task, TaskGoal, TaskScene
from duomind_core.planning.mars.vocabulary import plain

VERSION = 1
MAX_BYTES = 64 * 2**20
MAX_TASKS = 100_000

_ANSWER_COLUMNS = ("answer.selected_robots", "answer.action_plan")


def read_tasks(path: str | Path) -> list[Task]:
    """The tasks in the file `path`: CSV if its name ends in `.csv`, and otherwise JSON. Raises InputError."""
    path = Path(path)
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise InputError(f"a file may have up to {MAX_BYTES // 2**20} MiB")
        if path.suffix.lower() == ".csv":
            return parse_tasks(_rows(data.decode("utf-8-sig")), path.parent)
        return parse_tasks(json.loads(data, object_pairs_hook=Pairs), path.parent)
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except json.JSONDecodeError as error:
        hint = "; the name of a CSV file must end in .csv" if _is_header(error.doc.partition("\n")[0]) else ""
        raise InputError(f"{path}: not JSON ({error}){hint}") from None
    except (OSError, ValueError, RecursionError, csv.Error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', error)}") from None


def parse_tasks(document: Any, folder: Path = Path()) -> list[Task]:
    """Of a task, a list of them, or `{"version": 1, "tasks": [...]}`. Images are named relative to `folder`."""
    field = Field(document)
    if field.is_object and (entries := field.entries())["tasks"]:
        if entries["version"].value != VERSION:
            entries["version"].expected(str(VERSION))
        field = entries["tasks"]
    tasks: dict[str, Task] = {}
    for number, item in enumerate([field] if field.is_object else field.items(MAX_TASKS), 1):
        task = _task(Field(item.value, of=f"entry {number}"), number, folder)
        if tasks.setdefault(task.id.lower(), task) is not task:
            raise InputError(f"task {task.id}: task_id: given twice")
    if not tasks:
        raise InputError("it has no tasks")
    return list(tasks.values())


def _rows(text: str) -> list[Pairs]:
    # A spreadsheet may have a title, or `sep=;`, above its header.
    lines = list(dropwhile(lambda line: not _is_header(line), io.StringIO(text, newline="")))
    if not lines:
        raise InputError(f"a row must name the columns: task_id, {', '.join(_ANSWER_COLUMNS)}")
    reader = csv.reader(lines, delimiter=max(",;\t", key=lines[0].count), strict=True)
    names, *rows = [row for row in reader if any(map(str.strip, row))]
    names = [plain(name) for name in names]
    records = []
    for row in rows:
        cells = Pairs((name, unguarded(cell)) for name, cell in zip(names, row, strict=False) if name and cell.strip())
        if any(map(str.strip, row[len(names) :])):
            raise InputError(f"task {dict(cells).get('task_id')}: its row has more cells than there are columns")
        records.append(cells)
    return records


def _is_header(line: str) -> bool:
    return "task_id" in (plain(cell.replace('"', "")) for cell in re.split("[,;\t]", line))


def _task(field: Field, number: int, folder: Path) -> Task:
    entries = field.entries()
    if "messages" in entries:
        return _conversation(entries, number, folder)
    given = entries["task_id"]
    name = str(given.value) if type(given.value) is int else given.text().strip() or given.expected("a name")
    entries = Field(field.value, of=f"task {name}").entries()
    active = entries.first("robots", "robots_set")
    robots, aliases = parser.read_robots(_cell(active), entries["idle_robots"]) if active else ((), {})
    scene, goal = _scene_and_goal(entries, robots, aliases)
    instruction, image = entries.first("task_description", "description"), entries["image"]
    task = Task(
        id=name,
        instruction=instruction.text() if instruction else "",
        image=folder / image.text() if image else None,
        robots=robots,
        aliases=aliases,
        scene=scene,
        goal=goal,
        family=entries["task_name"].text() if entries["task_name"] else "",
    )
    return _with_plan(task, lambda: _plan(entries, aliases))


def _with_plan(task: Task, read: Callable[[], Plan | None]) -> Task:
    """Models write plans, and one that is malformed must not cost the others their verdicts."""
    try:
        return replace(task, plan=read())
    except InputError as error:
        return replace(task, malformed=str(error).removeprefix(f"task {task.id}: "))


def _cell(field: Field) -> Field:
    """A CSV cell spells out its list, and so do some of VIKI's scripts."""
    return field.parsed() if isinstance(field.value, str) else field


def _scene_and_goal(
    entries: Entries, robots: tuple[str, ...], aliases: Mapping[str, str]
) -> tuple[TaskScene | None, TaskGoal | None]:
    if entries["init_pos"]:
        scene = parser.read_viki_scene(entries["init_pos"], aliases)
        goal = parser.read_viki_goal(entries, scene, aliases)
    elif entries.first("scene", "goal", "orders"):
        scene = parser.read_scene(_cell(entries["scene"]))
        goal = parser.read_goal(_cell(entries["goal"]), _cell(entries["orders"]), scene, robots)
    else:
        return None, None
    return scene, goal if any(goal.conditions()) else None


def _plan(entries: Entries, aliases: Mapping[str, str]) -> Plan | None:
    if entries.first(*_ANSWER_COLUMNS):
        answer = {column.partition(".")[2]: _cell(entries[column]).value for column in _ANSWER_COLUMNS}
        return parser.read_answer(entries.owner.child("answer", answer)).renamed(aliases)
    if entries["answer"]:
        return parser.read_answer(_cell(entries["answer"])).renamed(aliases)
    steps = entries.first("ground_truth", "time_steps", "plan_answer")
    return _viki_plan(steps, aliases) if steps else None


def _viki_plan(field: Field, aliases: Mapping[str, str]) -> Plan:
    steps = parser.read_steps(_cell(field))
    return Plan(tuple(aliases or dict.fromkeys(robot for step in steps for robot in step)), steps).renamed(aliases)


def _conversation(entries: Entries, number: int, folder: Path) -> Task:
    """It has no id but its image's name."""
    image = next((item.text() for item in entries["images"].items(1, optional=True)), None)
    name = PurePosixPath(image).stem if image else str(number)
    messages = Field(entries["messages"].value, "messages", of=f"task {name}")
    said = {turn["role"].name(): turn["content"] for turn in map(Field.entries, messages.items(3))}

    def part(role: str, pattern: str, what: str) -> Field:
        found = re.search(pattern, said[role].text()) if role in said else None
        return messages.child(role, found[1] if found else messages.fail(f"the {role}'s message lacks {what}"))

    labels = part("system", r"Available robot set: (.*)", "`Available robot set`").parsed()
    robots, aliases = parser.read_robots(labels, Field(None))
    instruction = part("user", r"(?s)(?:<image>)?(.*)", "an instruction").text()
    task = Task(
        id=name, instruction=instruction, image=folder / image if image else None, robots=robots, aliases=aliases
    )
    answer = r"(?s)^(?>.*<answer>)(.*)</answer>"
    return _with_plan(task, lambda: _viki_plan(part("assistant", answer, "an <answer>"), aliases))
