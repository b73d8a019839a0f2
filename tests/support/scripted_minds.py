"""Scripts for `ModelServer` that stand in for language models. They read the schema, and understand nothing."""


def purpose(call):
    keys = call.schema["properties"]
    return "step" if "instruction" in keys else "goal" if "goals" in keys else "schedule"


def offered(call):
    return call.schema["properties"]["instruction"]["enum"]


def arm_of(call):
    return next(line for line in call.text.splitlines() if line.startswith("You are "))[len("You are ") : -1]


def choose(instruction, **more):
    """The free text is as long as the schema allows, so token counts err on the high side."""
    subgoal = "the object that I chose will be in place."[:48].ljust(48, "!")
    belief = "the other arms are at work on their own objects, as they said so."[:64]
    return {"instruction": instruction, "subgoal": subgoal, "belief": belief} | more


def first_option(call):
    """As very small models do."""
    if purpose(call) == "step":
        return choose(offered(call)[0])
    return {position: entry["enum"][0] for position, entry in call.schema["properties"].items()}


def order(*names):
    return {str(position): name for position, name in enumerate(names, start=1)}
