"""What an arm's model is told, and how its reply is read. Every part has a bound, so context never grows."""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from duomind_core.agents.agent import Decision
from duomind_core.agents.messages import Message, one_line, operator_line
from duomind_core.agents.observation import WAIT, Observation, Option
from duomind_core.models import Request
from duomind_core.planning.instructions import Pick

SYSTEM_PROMPT = (
    "You direct one robot arm in a team. Choose its next instruction from the list, to advance the task without "
    "taking what a peer intends to take. Reply in JSON: instruction; subgoal, the state once it is done; belief, "
    "a short fact that peers should know; and, if you are unsure, uncertainty."
)
MAX_OBJECTS, MAX_PEERS, MAX_TRANSFERS = 12, 4, 8

_LENGTHS = {"subgoal": 48, "belief": 64}  # characters
_VIEWS = {"global": "the whole cell", "wrist": "the view from your wrist"}
_UNCERTAINTIES = ["low", "medium", "high"]


def step_request(
    observation: Observation, system: str, looks: Mapping[str, str] | None, views: Collection[str]
) -> Request:
    """`looks` describes each object. Without it, the model is told no positions. `views` names its images."""
    sentences = [*_options(observation), WAIT]
    lines = [f"Task: {observation.task}", f"You are {observation.arm}."]
    if views:
        shown = ", then ".join(_VIEWS[view] for view in views)
        lines.append(f"The {'images show' if len(views) > 1 else 'image shows'} {shown}.")
    if looks is not None:
        lines += [observation.status, *_objects(observation, looks)]
    lines += map(_peer, observation.peers[-MAX_PEERS:])
    lines += map(operator_line, observation.operator)
    if observation.failure:
        lines.append(f"Earlier fault: {one_line(observation.failure)}")
    if observation.refusal:
        lines.append(f"Your last choice was refused: {one_line(observation.refusal)}")
    lines += ["Instructions, the scheduled one first:", *(f"- {sentence}" for sentence in sentences)]
    properties = {
        "instruction": {"type": "string", "enum": sentences},
        **{key: {"type": "string", "maxLength": length} for key, length in _LENGTHS.items()},
        "uncertainty": {"type": "string", "enum": _UNCERTAINTIES},
    }
    schema = object_schema(properties, optional=["uncertainty"])
    return Request(system, "\n".join(filter(None, lines)), schema=schema, max_tokens=256)


def read_step(text: str, observation: Observation) -> Decision:
    """Raises ValueError with a reason for the model."""
    reply, options = read_object(text), _options(observation)
    sentence, uncertainty = reply["instruction"], reply.get("uncertainty")
    if sentence not in (*options, WAIT):
        raise ValueError("instruction must be one of those listed, word for word")
    if not all(isinstance(reply[key], str) for key in _LENGTHS):
        raise ValueError("subgoal and belief must be text")
    if uncertainty not in (None, *_UNCERTAINTIES):
        raise ValueError(f"uncertainty must be one of {', '.join(_UNCERTAINTIES)}")
    # Not every server holds a model to a length.
    subgoal, belief = (one_line(reply[key], length) for key, length in _LENGTHS.items())
    instruction = options[sentence].instruction if sentence in options else None
    return Decision(instruction, subgoal, belief, uncertainty, basis=observation)


def object_schema(properties: Mapping[str, Any], *, optional: Sequence[str] = ()) -> dict[str, Any]:
    required = [key for key in properties if key not in optional]
    return {"type": "object", "properties": dict(properties), "required": required, "additionalProperties": False}


def read_object(text: str) -> dict[str, Any]:
    if not isinstance(reply := json.loads(text), dict):
        raise ValueError("the reply must be a JSON object")
    return reply


def _options(observation: Observation) -> dict[str, Option]:
    options = observation.options
    shown = options[:MAX_TRANSFERS] if isinstance(options[0].instruction, Pick) else options
    return {option.sentence: option for option in shown}


def _objects(observation: Observation, looks: Mapping[str, str]) -> list[str]:
    """Those that the arm may take or, where a policy does the taking, the first few."""
    picks = (option.instruction for option in _options(observation).values())
    names = [pick.object for pick in picks if isinstance(pick, Pick)] or list(observation.objects)[:MAX_OBJECTS]
    return [
        f"{name}: {looks.get(name, 'added later')} "
        f"at ({', '.join(f'{round(part, 2) + 0:g}' for part in observation.objects[name])})"
        for name in names
    ]


def _peer(message: Message) -> str:
    fields = {
        "intention": message.intention,
        "subgoal": message.subgoal,
        "belief": message.belief,
        "uncertainty": message.uncertainty,
    }
    said = (f"{key} {json.dumps(one_line(text), ensure_ascii=False)}" for key, text in fields.items() if text)
    return f"{message.arm} says: {', '.join(said)}"
