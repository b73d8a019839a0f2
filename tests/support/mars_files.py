"""Plans in a short notation, the command in this process, and the published data where it is at hand."""

import json
from pathlib import Path

import pytest

from duomind_core.cli import main
from duomind_core.errors import InputError
from duomind_core.planning.mars.tasks import Plan, RobotAction

ROOT = Path(__file__).resolve().parents[2]
KITCHEN = ROOT / "examples/mars/kitchen.json"


def published(name):
    path = ROOT.parent / "shared/data" / name
    if not path.exists():
        pytest.skip(f"the published file {name} is not part of this project, and is not at {path}")
    return path


def plan(**lines):
    """`fetch="move cup, -, reach cup"`: a dash is a step without an action."""
    actions = {robot: [text.split() for text in line.split(",")] for robot, line in lines.items()}
    steps = [
        {robot: RobotAction(*own[at]) for robot, own in actions.items() if at < len(own) and own[at] != ["-"]}
        for at in range(max(map(len, actions.values())))
    ]
    return Plan(tuple(lines), tuple(steps))


def carry(thing, place):
    return f"move {thing}, reach {thing}, grasp {thing}, move {place}, place {place}"


def saved(path, document):
    path.write_text(json.dumps(document))
    return path


def mars(*arguments):
    """The exit status."""
    parsed = main._parser().parse_args(["mars", *map(str, arguments)])
    return parsed.execute(parsed)


def refusal(*arguments):
    with pytest.raises(InputError) as caught:
        mars(*arguments)
    return str(caught.value)
