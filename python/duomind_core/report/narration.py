"""Puts events into words, for the terminal and the report."""

from collections.abc import Mapping
from typing import Any

_NOTES = {
    "ended": "{reason}",
    "scheduled": "{by} wrote the schedule",
    "yielded": "leaves {object} to {to}",
    "forced": "forced to {instruction}: {reason}",
    "escalated": "escalated to {to}: {reason}",
    "serving": "serving in {network}, with the key {key}",
    "joined": "its agent has joined",
    "left": "its agent has left",
    "lost": "its agent is lost: {reason}",
    "script lost": "a script is lost, and its actions are cancelled: {reason}",
    "refused datagrams": "refused datagrams: {counts}",
}
_OPERATOR = {
    "stopped": "stopped the arms",
    "resumed": "resumed",
    "speed": "set the speed to {percent}%",
    "asking": "approves each instruction",
    "not asking": "no longer approves instructions",
    "approved": "approved for {arm}: {instruction}",
    "revised": "told {arm} to {instruction}, and not to {proposed}",
    "message": '"{text}"',
    "refused": "refused, as {reason}",
}


def narrate(topic: str, event: Mapping[str, Any]) -> str | None:
    """None for an event that is not worth a line."""
    match topic, event.get("outcome"):
        case "plans", "made":
            return "; ".join([f"planned {count(len(event['steps']), 'step')}", *event.get("choices", ())])
        case "plans", _:
            return f"plan abandoned: {event['reason']}"
        case "jobs", "done":
            return f"{event['arm']}: {step(event)}"
        case "jobs", outcome if "reason" in event:
            return f"{event['arm']}: {step(event)} [{outcome}: {event['reason']}]"
        case "decisions", _ if "refused" in event:
            return f"{event['arm']}: {step(event)} [refused: {event['refused']}]"
        case "disturbances", _:
            return "disturbance: " + ", ".join(f"{verb} {', '.join(names)}" for verb, names in event.items())
        case "objects", _:
            return f"{event['name']} was {event['change']}"
        case "goals", _:
            return f"goal: {'; '.join(event['goals'])}"
        case "models", _ if event["error"]:
            return f"{event['model']}, attempt {event['attempt']}: {event['error']}"
        case "agents", _ if event["kind"] in _NOTES:
            words = _NOTES[event["kind"]].format_map(event)
            return f"{event['arm']}: {words}" if event["arm"] else words
        case "chunks", _ if "refused" in event:
            return f"{', '.join(event['arms'])}: no usable chunk [{event['refused']}]"
        case "operator", _ if event["kind"] in _OPERATOR:
            return f"operator: {_OPERATOR[event['kind']].format_map(event)}"
        case "faults", _:
            return f"fault: {event['message']}"
    return None


def step(event: Mapping[str, Any]) -> str:
    """A job's instruction, with its object named."""
    return str(event["instruction"]).replace("place it ", f"place {event.get('object') or 'it'} ", 1)


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
