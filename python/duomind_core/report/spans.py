"""Turns a record's events into stretches of time: what each arm did, and who held each zone."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from duomind_core.report.narration import step
from duomind_core.report.record import Event, Record

WAITS = {"waiting": "waits for", "yielding": "yields to", "stuck": "stuck at"}


class Span(NamedTuple):
    start: float
    end: float
    kind: str
    label: str
    arm: str | None = None  # that moves, holds, or is waited for
    detail: str = ""


def states(record: Record) -> dict[str, list[Span]]:
    """For each arm, all but its idle time. The detail of a wait is what it is for."""
    changes: dict[str, list[Span]] = {arm: [] for arm in record.cell.arms}
    for _, time, status, _ in record.events_on("status"):
        arm, state, blocker = status["arm"], status["state"], _blocker(status)
        if state in WAITS:
            other = blocker if status["kind"] == "arm" else None
            label = f"{WAITS[state]} {blocker}" if blocker else state
            changes[arm].append(Span(time, time, "waiting", label, other, blocker or "its target"))
        elif state == "moving":
            changes[arm].append(Span(time, time, "moving", "moving", arm))
        else:
            changes[arm].append(Span(time, time, "fault" if state == "fault" else "idle", state))
    return {arm: _until_the_next(spans, record.duration) for arm, spans in changes.items()}


def holders(record: Record) -> dict[str, list[Span]]:
    changes: dict[str, list[Span]] = {zone: [] for zone in record.cell.zones}
    for _, time, lock, _ in record.events_on("locks"):
        arm = lock["holder"]
        changes[lock["zone"]].append(Span(time, time, "held" if arm else "idle", arm or "", arm))
    return {zone: _until_the_next(spans, record.duration) for zone, spans in changes.items()}


def steps(record: Record) -> dict[str, list[Span]]:
    """An arm's step lasts from when it was given, or the one before it ended, until its own end."""
    found: dict[str, list[Span]] = {arm: [] for arm in record.cell.arms}
    queues: dict[str, list[Event]] = {arm: [] for arm in record.cell.arms}

    def end(given: Event, time: float, kind: str, job: Mapping[str, Any]) -> None:
        earlier = found[job["arm"]]
        start = max(given.time, earlier[-1].end if earlier else 0.0)
        if time > start or kind == "step":  # What fails together with the step before it had not begun.
            earlier.append(Span(start, max(start, time), kind, step(job), None, job.get("reason", "")))

    for event in record.events_on("decisions", "jobs"):
        job, queue = event.content, queues[event.content["arm"]]
        if event.topic == "decisions" and "refused" not in job:
            queue.append(event)
        elif job.get("outcome") in ("done", "failed") and (place := _place_in(queue, job)) is not None:
            given, is_done = queue.pop(place), job["outcome"] == "done"
            if is_done or place == 0:  # One that fails behind another had not begun.
                end(given, event.time, "step" if is_done else "failed", job)
            if is_done:
                del queue[:place]
    for queue in filter(None, queues.values()):
        end(queue[0], record.duration, "failed", queue[0].content | {"reason": "unfinished"})
    return found


def _place_in(queue: list[Event], job: Mapping[str, Any]) -> int | None:
    """A load may have been unknown when its step was given."""
    for place, given in enumerate(queue):
        if given.content["instruction"] == job["instruction"] and given.content["object"] in (None, job["object"]):
            return place
    return None


def thoughts(record: Record) -> dict[str | None, list[Span]]:
    """While a model or a policy was working out an answer; under None, for the whole team."""
    found: defaultdict[str | None, dict[float, Span]] = defaultdict(dict)  # The attempts at a question share a start.
    for topic, time, call, _ in record.events_on("models", "chunks"):
        is_model = topic == "models"
        start = call["asked_at"] if is_model else time - call["latency_s"]
        label = f"{call['model']}: {call['purpose']}" if is_model else "policy"
        for arm in [call["arm"]] if is_model else call["arms"]:
            found[arm][start] = Span(start, time, "thinking", label)
    return {arm: sorted(spans.values()) for arm, spans in found.items()}


def seconds(spans: Iterable[Span]) -> float:
    """Of spans in order. Time in which they overlap counts once."""
    total = reached = 0.0
    for span in spans:
        total += max(0.0, span.end - max(span.start, reached))
        reached = max(reached, span.end)
    return total


def _blocker(status: Mapping[str, Any]) -> str | None:
    name: str | None = status["waiting_for"]
    return {"zone": f"zone {name}", "itself": "its own body"}.get(status["kind"], name)


def _until_the_next(changes: list[Span], end: float) -> list[Span]:
    ends = [*(change.start for change in changes[1:]), end]
    return [
        span._replace(end=max(span.start, until))
        for span, until in zip(changes, ends, strict=False)
        if span.kind != "idle"
    ]
