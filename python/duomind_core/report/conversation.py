"""What the arms told each other, what their models answered, and what that cost."""

from collections.abc import Mapping, Sequence

from duomind_core.agents.usage import Usage, cost_of
from duomind_core.report.charts import arm_name
from duomind_core.report.markup import Content, Markup, clip, ends, note, section, table, tag
from duomind_core.report.record import Event, Record

MAX_ROWS = 400
_MAX_TEXT = 6000  # characters of one prompt or reply
_PROMPTS, _REPLIES = 60_000, 120_000  # characters, which all calls share


def conversation_section(record: Record) -> Content:
    # A pick and its place are often announced at once, in the same words.
    distinct = {
        (event.time, str(event.content)): event
        for event in record.events_on("messages", "operator")
        if event.topic == "messages" or event.content["kind"] == "message"
    }
    messages, omitted = ends(list(distinct.values()), MAX_ROWS, "run.mcap")
    rows = [[f"{event.time:.2f} s", *_said(record, event)] for event in messages]
    header = [">time", "from", "says", "so that", "believes"]
    return section("Conversation", omitted, table(header, rows)) if rows else None


def _said(record: Record, event: Event) -> list[Content]:
    message = event.content
    if event.topic == "operator":
        return [tag("span.name", "operator"), clip(message["text"]), None, None]
    claim = message.get("claim") and tag("span.chip", f"claims {clip(message['claim'], 60)}")
    doubt = message.get("uncertainty") and tag("span.chip", f"uncertainty: {clip(message['uncertainty'], 60)}")
    words = [clip(message["intention"]), claim], clip(message["subgoal"]), [clip(message["belief"]), doubt]
    return [arm_name(record.cell, message["arm"]), *words]


def usage_by_model(record: Record) -> dict[str, Usage]:
    """From the calls themselves, which a run that was cut short has too."""
    calls: dict[str, list[Usage]] = {}
    for event in record.events_on("models"):
        calls.setdefault(event.content["model"], []).append(Usage.of_call(event.content))
    return {model: Usage.total(usages) for model, usages in calls.items()}


def money(cost: float | None) -> str:
    return "unknown" if cost is None else f"{cost:,.5f}" if cost < 1 else f"{cost:,.2f}"


def models_section(record: Record, models: Mapping[str, Usage]) -> Content:
    if not models:
        return None
    prices = record.summary["options"].get("prices", {})
    groups = [(clip(name, 80), {name: used}) for name, used in models.items()]
    if len(models) > 1:
        groups.append(("all", dict(models)))
    rows = []
    for name, group in groups:
        used = Usage.total(group.values())
        counts = used.calls, used.rejected, used.tokens_in, used.tokens_out, used.tokens_thinking
        latency = f"{used.latency_s / used.calls:.2f} s"
        rows.append([name, *(f"{count:,}" for count in counts), latency, money(cost_of(group, prices))])
    header = ["model", ">calls", ">rejected", ">tokens in", ">tokens out", ">thinking", ">mean latency", ">cost"]
    uncounted = sum(used.uncounted for used in models.values())
    calls, omitted = ends(record.events_on("models"), MAX_ROWS, "run.mcap")
    return section(
        "Models",
        table(header, rows),
        note(f"The server gave no counts for {uncounted} of the calls.") if uncounted else None,
        None if models.keys() <= prices.keys() else note("A cost needs the model's prices: --price NAME=IN,OUT."),
        omitted,
        tag("div.calls", _calls(record, calls)),
    )


def _calls(record: Record, calls: Sequence[Event]) -> list[Markup]:
    """The rejected calls get their prompts first, then the earliest."""
    prompted, room = set(), _PROMPTS
    for index in sorted(range(len(calls)), key=lambda index: not calls[index].content["error"]):
        if (room := room - len(clip(calls[index].content["prompt"], _MAX_TEXT))) >= 0:
            prompted.add(index)
    drawn = []
    for index, (_, time, call, _) in enumerate(calls):
        about = f"asked {clip(call['model'], 80)} for a {call['purpose']} ({call['latency_s']:.2f} s)"
        error = call["error"] and tag("span.error", clip(call["error"]))
        reply = clip(call["reply"] or "(none)", min(_MAX_TEXT, _REPLIES // len(calls)))
        prompt = tag("pre", clip(call["prompt"], _MAX_TEXT)) if index in prompted else note("It is in run.mcap.")
        line = tag("summary", tag("span.time", f"{time:.2f} s"), arm_name(record.cell, call["arm"]), about, error)
        drawn.append(tag("details", line, tag("h3", "Prompt"), prompt, tag("h3", "Reply"), tag("pre", reply)))
    return drawn
