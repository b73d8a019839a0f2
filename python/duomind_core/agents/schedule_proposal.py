"""Has a strong model say in which order a task plan's transfers end, and verifies that order."""

from collections import Counter

from duomind_core.agents.messages import one_line
from duomind_core.agents.model_calls import ModelRole, Question
from duomind_core.agents.prompts import object_schema, read_object
from duomind_core.models import Request
from duomind_core.planning.progress import PlanProgress

MAX_ORDERED = 32  # later transfers keep the task plan's order

_SYSTEM_PROMPT = (
    "You schedule a team of robot arms. Each arm carries one object at a time, and only one arm can set down at a "
    "site at a time, so let the arms take turns there. Order the transfers so that the task ends soonest. Reply in "
    "JSON that maps each position, from 1, to the name of a transfer. Use every name once."
)


def schedule_question(
    model_role: ModelRole, task: str, progress: PlanProgress, failure: str | None
) -> Question[list[int]]:
    """Its answer is for `PlanProgress.reorder`."""
    steps, places = progress.steps, progress.places
    names: dict[int, str] = {}
    moves: Counter[str] = Counter()
    for place in places[:MAX_ORDERED]:
        moves[name := str(steps[place].object)] += 1
        names[place] = name if moves[name] == 1 else f"{name}/{moves[name]}"
    pick_of = {place: pick for pick, place in progress.place_of.items()}

    lines = [
        f"Task: {task}",
        *([f"Fault: {one_line(failure)}"] if failure else []),
        "Transfers, in an order that works:",
    ]
    for place, name in names.items():
        before = {*steps[place].after, *steps[pick_of.get(place, place)].after}
        needs = [names[earlier] for earlier in sorted(before) if earlier in names][-3:]
        after = f", after {', '.join(needs)}" if needs else ""
        lines.append(f"{name}: {steps[place].arm} to {steps[place].words.sentence}{after}")

    def parse(text: str) -> list[int]:
        reply = read_object(text)
        chosen = [reply[str(position)] for position in range(1, len(names) + 1)]
        if missing := [name for name in names.values() if name not in chosen]:
            raise ValueError(f"every transfer must appear once, and {', '.join(missing)} did not")
        order = [*sorted(names, key=lambda place: chosen.index(names[place])), *places[MAX_ORDERED:]]
        progress.rehearse(order)
        return order

    listed = list(names.values())
    # Each position lists the task plan's own choice first.
    positions = {str(at + 1): {"type": "string", "enum": listed[at:] + listed[:at]} for at in range(len(listed))}
    room = 64 + sum(12 + len(name) for name in listed)
    request = Request(_SYSTEM_PROMPT, "\n".join(lines), schema=object_schema(positions), max_tokens=room)
    return Question(model_role, "schedule", None, request, parse)
