"""Gives each tick of a record the sentence that a policy would have been sent."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from duomind_core.agents.minds import Minds
from duomind_core.agents.observation import WAIT
from duomind_core.arrays import Array
from duomind_core.cell.cell import Cell
from duomind_core.cell.scene_state import once_per_cell
from duomind_core.execution.policy_tasks import LIFTED
from duomind_core.execution.sentence_work import admissible_sentences
from duomind_core.learning.demonstration import UnusableRunError
from duomind_core.planning.instructions import GoHome, Withdraw
from duomind_core.report.record import Event

_CLEARED = 0.05  # how far a hand goes before its fingers are clear of what they have set down [m]
_NUMBER = re.compile(r"-?\d+\.\d+")


@dataclass(frozen=True, slots=True)
class _Job:
    accepted: int
    ended: int
    instruction: str
    announced: str | None  # the words in which its agent told the others of it


def label(
    cell: Cell, arm: str, events: Sequence[Event], moving: NDArray[np.bool_], points: Array, *, planned: bool
) -> list[str]:
    """`events` are the messages, decisions and jobs. `moving` and the tool's `points` have an entry for each tick.

    A `planned` run followed a task plan. Moves that no policy is asked for, such as withdrawing, keep the sentence
    before them. Standing idle is `wait`.
    """
    admissible = _admissible(cell) if planned else set()
    labels, last, free_from = np.full(len(moving), WAIT, object), WAIT, 0
    for job in _jobs([event for event in events if event.content["arm"] == arm]):
        if planned and job.instruction in (str(Withdraw()), *([] if admissible else [str(GoHome())])):
            continue
        sentence = _among(admissible, job.announced, arm) if admissible else job.instruction
        start = max(job.accepted, free_from)
        start += int(moving[start : job.ended].argmax()) if start < job.ended else 0
        labels[free_from:start][moving[free_from:start] | (sentence == last)] = last
        # A skill ends in the grasp or the release. A policy's pick ends with the lift, and its place once it is clear.
        way = {"pick up": LIFTED, "place it": _CLEARED}.get(" ".join(job.instruction.split()[:2]), 0.0)
        rest = points[job.ended :]
        gone = np.linalg.norm(rest - rest[:1], axis=1) >= way
        end = job.ended + (int(gone.argmax()) if gone.any() and not admissible else 0)
        labels[start:end], last, free_from = sentence, sentence, max(end, free_from)
    labels[free_from:][moving[free_from:]] = last
    return list(labels)


@once_per_cell
def _admissible(cell: Cell) -> set[str]:
    """Of all arms together, since a seed may give a step to another arm, and the arms share one policy."""
    return {sentence for own in admissible_sentences(cell, Minds(), cell.arms).values() for sentence in own}


def _among(admissible: set[str], announced: str | None, arm: str) -> str:
    if announced is None:
        raise UnusableRunError("its agents sent no messages, so the record lacks their sentences")
    if announced in admissible:
        return announced
    # A policy is told the spots of the cell file's layout, and a seed may have moved them.
    alike = [sentence for sentence in admissible if _NUMBER.sub("", sentence) == _NUMBER.sub("", announced)]
    if len(alike) != 1:
        raise UnusableRunError(f"{arm} did '{announced}', which is not among the admissible instructions")
    return alike[0]


def _jobs(events: Sequence[Event]) -> Iterator[_Job]:
    """In the order in which they ended."""
    said: defaultdict[int, deque[str]] = defaultdict(deque)
    for topic, _, content, tick in events:
        if topic == "messages" and content["intention"] != WAIT:
            said[tick].append(str(content["intention"]))
    waiting: defaultdict[str, deque[tuple[int, str | None]]] = defaultdict(deque)
    latest = announced = None
    for topic, _, content, tick in events:
        if topic == "messages" and content["intention"] != WAIT:
            latest = str(content["intention"])
        elif topic == "decisions":
            # Messages are recorded after the decisions of their tick, and a claim is made a tick before its decision.
            words = said[tick].popleft() if said[tick] else latest
            if "refused" not in content:
                waiting[str(content["instruction"])].append((tick, words))
        elif topic == "jobs" and content["outcome"] in ("done", "failed"):
            text = str(content["instruction"])
            # Nobody decided on the other half of a shared carry, or on taking a dropped load again.
            accepted, announced = waiting[text].popleft() if waiting[text] else (0, announced)
            yield _Job(accepted, tick, text, announced)
