"""A cell file's contents with some objects removed and others added."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from duomind_core.cell.goals import Goal
from duomind_core.cell.loading import validate, with_paths_in
from duomind_core.cell.schema import CellSpec
from duomind_core.cell.section import Section
from duomind_core.cell.solids import ObjectSpec
from duomind_core.cell.values import Name, describe
from duomind_core.errors import CellError

ObjectEntry = Mapping[str, Any] | ObjectSpec


class _Objects(Section):
    objects: dict[Name, ObjectSpec]


def parse_object(name: str, entry: ObjectEntry, folder: Path = Path()) -> ObjectSpec:
    """Checks an entry under `objects`, and reads its meshes, whose paths start from `folder`. Raises CellError."""
    if not isinstance(name, str):
        raise CellError("objects", f"an object's name must be text, got {describe(name)}")
    (item,) = validate(_Objects, with_paths_in(folder, {"objects": {name: entry}})).objects.values()
    return item


def changed_spec(spec: CellSpec, removed: Collection[str], added: Mapping[str, ObjectSpec]) -> CellSpec:
    """The `added` come last. No goal names the `removed` any more. Raises CellError as a file would."""
    objects = {name: item for name, item in spec.objects.items() if name not in removed}
    if taken := next((name for name in added if name in objects), None):
        raise CellError(f"objects.{taken}", "the name is already used in `objects`")
    keys = {key: getattr(spec, key) for key in spec.model_fields_set}
    keys["objects"] = objects | dict(added)
    if removed:
        keys |= {key: goals_without(keys[key], removed) for key in ("goal", "success") if key in keys}
        if spec.ros2:
            frames = {name: frame for name, frame in spec.ros2.frames.items() if name not in removed}
            keys["ros2"] = spec.ros2.model_copy(update={"frames": frames})
    return validate(CellSpec, keys)


def with_goals(spec: CellSpec, goals: Iterable[Any]) -> CellSpec:
    """Those in place of its own, written as in a file. Raises CellError as a file would."""
    keys = {key: getattr(spec, key) for key in spec.model_fields_set}
    return validate(CellSpec, keys | {"goal": list(goals), "success": []})


def changes_between(before: CellSpec, after: CellSpec) -> tuple[list[str], dict[str, ObjectSpec]]:
    """What `changed_spec` has removed and added on the way. A name that was used again is in both."""
    removed = [name for name, item in before.objects.items() if after.objects.get(name) is not item]
    return removed, {name: item for name, item in after.objects.items() if before.objects.get(name) is not item}


def goals_without(goals: Iterable[Goal], removed: Collection[str]) -> tuple[Goal, ...]:
    kept: list[Goal] = []
    begins_stage = False
    for goal in goals:
        begins_stage |= goal.then
        if rest := _without(goal, removed):
            kept.append(rest.model_copy(update={"then": begins_stage and bool(kept)}))
            begins_stage = False
    return tuple(kept)


def _without(goal: Goal, removed: Collection[str]) -> Goal | None:
    if goal.trace:
        touch = tuple(name for name in goal.trace.touch if name not in removed)
        return goal.model_copy(update={"trace": goal.trace.model_copy(update={"touch": touch})})
    objects = tuple(name for name in goal.objects if name not in removed)
    if goal.destination in removed or (goal.objects and not objects):
        return None
    if len(objects) == len(goal.objects):
        return goal
    content = getattr(goal, goal.kind)
    fewer: dict[str, Any] = {"objects": objects}
    if count := getattr(content, "count", None):
        fewer["count"] = min(count, len(objects))
    return goal.model_copy(update={goal.kind: content.model_copy(update=fewer)})
