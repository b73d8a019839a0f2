"""A submission as the challenge's JSON or CSV."""

import csv
import io
import json
import re
from collections.abc import Iterable
from typing import Any

from duomind_core.planning.mars.score import plan_of
from duomind_core.planning.mars.tasks import Task

# What a spreadsheet would run as a formula, or turn into a number, a date or a truth value.
_FORMULA = r"[=+\-@＝＋－＠]"  # noqa: RUF001
_MONTH = (
    "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(tember|t)?|oct(ober)?|(nov|dec)(ember)?"
).replace("(", "(?:")
_PART_OF_A_VALUE = rf"[\d\s.,:/%+\-()$€£¥]|true|false|[ap]m|{_MONTH}|(?<=\d)[et]"
_NOT_TEXT = re.compile(rf"'*+(?:[\t\r]|\s*+(?:{_FORMULA}|(?:{_PART_OF_A_VALUE})++$))", re.IGNORECASE)


def records(tasks: Iterable[Task]) -> list[dict[str, Any]]:
    return [
        {"task_id": task.id, "task_description": task.instruction, "answer": plan_of(task).answer()} for task in tasks
    ]


def as_json(tasks: Iterable[Task]) -> str:
    return "[\n" + ",\n".join(map(json.dumps, records(tasks))) + "\n]\n"


def as_csv(tasks: Iterable[Task]) -> str:
    """With a byte order mark, and lists as Python literals, as the challenge's own converter writes it."""
    file = io.StringIO()
    writer = csv.writer(file)
    writer.writerow(["task_id", "task_description", "answer.selected_robots", "answer.action_plan"])
    for record in records(tasks):
        writer.writerow([_guarded(record["task_id"]), _guarded(record["task_description"]), *record["answer"].values()])
    return "\ufeff" + file.getvalue()


def _guarded(text: str) -> str:
    return f"'{text}" if _NOT_TEXT.match(text) else text


def unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _NOT_TEXT.match(cell) else cell
