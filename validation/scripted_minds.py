"""Scripts for `ModelServer` that stand in for language models. They read the schema, and understand nothing."""

import duomind_core as dm
from validation.judge import run_and_judge
from validation.model_server import ModelServer


def purpose(call):
    keys = call.schema["properties"]
    return "step" if "instruction" in keys else "goal" if "goals" in keys else "schedule"


def offered(call):
    return call.schema["properties"]["instruction"]["enum"]


def arm_of(call):
    return next(line for line in call.text.splitlines() if line.startswith("You are "))[len("You are ") : -1]


def choose(instruction, **more):
    """The free text is as long as the schema allows, so token counts err on the high side."""
    subgoal = "the object that I chose will be in place at last"
    belief = "the other arms are at work on their own objects, as they said so"
    return {"instruction": instruction, "subgoal": subgoal, "belief": belief} | more


def first_option(call):
    """As very small models do."""
    if purpose(call) == "step":
        return choose(offered(call)[0])
    return {position: entry["enum"][0] for position, entry in call.schema["properties"].items()}


def order(*names):
    return {str(position): name for position, name in enumerate(names, start=1)}


class Heard:
    """Listens to a run."""

    def __init__(self):
        self.events = []

    def __call__(self, topic, time, event):
        self.events.append((topic, time, event))

    def of(self, topic):
        return [event for name, _, event in self.events if name == topic]

    def first_time(self, topic):
        return next(time for name, time, _ in self.events if name == topic)

    def last_time(self, topic):
        return next(time for name, time, _ in reversed(self.events) if name == topic)

    def picks(self):
        return [
            event["object"] for event in self.of("decisions") if "pick" in event["instruction"] and "object" in event
        ]


def run_scripted(cell, script, *, run=None, **minds):
    """The result, the server and the events. A success is checked against the simulator's own poses and contacts."""
    heard = Heard()
    with ModelServer(script) as server:
        settings = dm.Minds(**{"model": "cheap", "url": server.url, "latency": 0} | minds)
        result, wrong = run_and_judge(cell, minds=settings, on_event=heard, **(run or {}))
    assert not (result.success and wrong), wrong
    return result, server, heard
