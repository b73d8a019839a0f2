"""What a cell file may ask for, and in what order."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from duomind_core.arrays import Array
from duomind_core.cell import values
from duomind_core.cell.section import Posed, Section, quaternion_pose
from duomind_core.cell.solids import Compound, ObjectSpec
from duomind_core.cell.values import Flag, Name, NonNegative, Positive, Quaternion, Whole, Xy, Xyz
from duomind_core.errors import CellError

THEN = "then"
LOOP, HOOK, HEAD = "loop", "hook", "head"  # names of points
MAX_TOOL_POSES = 10_000
# Stored results are matched by the dump of their cell, so a key that version 1 lacked is left out of it unless given.
_UNSET: Any = Field(default=None, exclude_if=lambda value: value is None)


class Stack(Section):
    objects: tuple[Name, ...] = Field(min_length=1)
    xy: Xy
    ordered: Flag = False


class Put(Section):
    objects: tuple[Name, ...] = Field(min_length=1)
    onto: Name
    count: Whole | None = None  # in `success`: so many of them will do


class Inside(Section):
    objects: tuple[Name, ...] = Field(min_length=1)
    of: Name
    within: Positive | None = None  # of its centre, seen from above [m]
    drop: NonNegative | None = _UNSET  # how far an object may fall [m]


class Tolerance(Section):
    within: Positive = 0.002  # m
    within_deg: Positive = 2.0


class At(Tolerance, Posed):
    """Without a rotation, any yaw will do, with the same side up as in the file."""

    object: Name
    symmetric: Flag = False  # a rotation will do that leaves the shape looking the same


class ToolPose(Section):
    xyz: Xyz
    xyzw: Quaternion | None = None  # None points down, at any heading

    @property
    def pose(self) -> Array:
        xyzw = np.array(self.xyzw or (1.0, 0.0, 0.0, 0.0))
        return quaternion_pose(self.xyz, xyzw / np.linalg.norm(xyzw))


class Visit(Tolerance):
    poses: tuple[ToolPose, ...] = Field(min_length=1, max_length=MAX_TOOL_POSES)
    dwell: NonNegative = Field(default=0.0, le=60)  # s
    arm: Name | None = None


class Trace(Tolerance):
    poses: tuple[ToolPose, ...] = Field(min_length=2, max_length=MAX_TOOL_POSES)
    speed: Positive  # m/s
    touch: tuple[Name, ...] = ()
    arm: Name | None = None

    @model_validator(mode="after")
    def _one_kind_of_pose(self) -> Self:
        if len({pose.xyzw is None for pose in self.poses}) > 1:
            raise CellError("poses", "give `xyzw` in all of them, or in none")
        if len({pose.xyz for pose in self.poses}) == 1:
            raise CellError("poses", "they all lie at one point")
        return self


class Hung(Section):
    object: Name
    on: Name


class Held(Section):
    object: Name
    by: Whole = Field(default=1, ge=1, le=2)  # arms
    raised: NonNegative = 0.0  # above where the file has it [m]
    over: Name | None = None
    within: Positive = 0.05  # of that one's centre, seen from above [m]


class Struck(Section):
    object: Name
    tool: Name
    within: Positive = 0.025  # of the tool's head from the middle of the object's top [m]


class Near(Section):
    """From the centre of `to`, plus `offset`, to the object's centre or named point."""

    object: Name
    point: Name | None = None
    to: Name
    offset: Xyz = (0.0, 0.0, 0.0)
    within: Positive | None = None
    within_xy: Positive | None = None
    height: Xy | None = None  # the least and the most


class Upright(Section):
    object: Name
    within_deg: Positive


class Goal(Section):
    """Exactly one kind. With `then`, it and those after it count only once all before it have held together."""

    stack: Stack | None = None
    put: Put | None = None
    inside: Inside | None = None
    at: At | None = _UNSET
    visit: Visit | None = _UNSET
    trace: Trace | None = _UNSET
    open: Name | None = None
    closed: Name | None = None
    hung: Hung | None = None
    held: Held | None = None
    struck: Struck | None = None
    near: Near | None = None
    upright: Upright | None = None
    released: Name | None = None
    then: Flag = False

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(getattr(self, kind) is not None for kind in KINDS) != 1:
            raise ValueError(f"needs exactly one of {', '.join(KINDS)}; start each goal with its own `-`")
        return self

    @property
    def kind(self) -> str:
        return next(kind for kind in KINDS if getattr(self, kind) is not None)

    @property
    def objects(self) -> tuple[str, ...]:
        """Those whose place it asks for."""
        if self.struck:
            return (self.struck.tool,)
        if self.visit or self.trace:
            return ()
        content = getattr(self, self.kind)
        return (content,) if isinstance(content, str) else getattr(content, "objects", None) or (content.object,)

    @property
    def destination(self) -> str | None:
        """The fixture or object to which it brings them, if it names one."""
        return (
            (self.put and self.put.onto)
            or (self.inside and self.inside.of)
            or (self.hung and self.hung.on)
            or (self.held and self.held.over)
            or (self.struck and self.struck.object)
            or (self.near.to if self.near else None)
        )


KINDS = tuple(kind for kind in Goal.model_fields if kind != THEN)
_TESTS = ("near", "upright", "released")


def read_thens(entries: Any) -> Any:
    """An entry `then` in a list of goals stands for that key on the next one."""
    if not isinstance(entries, list | tuple) or THEN not in entries:
        return entries
    goals = []
    for before, entry, after in zip([None, *entries], entries, [*entries[1:], None], strict=False):
        if entry != THEN:
            goals.append({**entry, THEN: True} if before == THEN and isinstance(entry, Mapping) else entry)
        elif before is None or not isinstance(after, Mapping):
            raise ValueError("`then` must stand between two goals")
    return goals


def stages(goals: Sequence[Goal]) -> list[dict[int, Goal]]:
    """The goals between one `then` and the next, by their place in the list."""
    found: list[dict[int, Goal]] = []
    for index, goal in enumerate(goals):
        if goal.then or not found:
            found.append({})
        found[-1][index] = goal
    return found


def check_goals(
    section: str,
    goals: Sequence[Goal],
    objects: Mapping[str, ObjectSpec],
    fixtures: Mapping[str, Compound],
    arms: Collection[str],
) -> None:
    """`section` is `goal`, which the arms work toward, or `success`, which is only judged."""
    solids = {**fixtures, **objects}
    for before, stage in pairwise([{}, *stages(goals)]):
        named_at: dict[str, str] = {}
        supports: dict[str, str] = {}
        for index, goal in stage.items():
            key = f"{section}.{index}.{goal.kind}"
            for where, name in _subjects(key, goal):
                if name not in objects:
                    raise CellError(where, values.unknown("object", name, objects))
                if section == "goal" and name in named_at:
                    raise CellError(where, f"{name!r} is already named in {named_at[name]}")
                named_at[name] = key
            if section == "goal" and (goal.kind in _TESTS or (goal.put and goal.put.count is not None)):
                raise CellError(key, "that can be judged but not worked toward, so it belongs in `success`")
            _check_references(key, goal, objects, solids)
            if (path := goal.visit or goal.trace) and path.arm not in (None, *arms):
                raise CellError(f"{key}.arm", values.unknown("arm", str(path.arm), arms))
            if goal.struck and any(goal.struck == earlier.struck for earlier in before.values()):
                raise CellError(key, "one blow would count for both stages; raise the tool between them with `held`")
            if under := (goal.put and ("onto", goal.put.onto)) or (goal.inside and ("of", goal.inside.of)):
                _check_support(f"{key}.{under[0]}", goal.objects, under[1], supports)
                supports |= dict.fromkeys(goal.objects, under[1])


def _subjects(key: str, goal: Goal) -> Iterator[tuple[str, str]]:
    if goal.stack or goal.put or goal.inside:
        yield from ((f"{key}.objects.{place}", name) for place, name in enumerate(goal.objects))
    elif goal.objects:
        field = ".tool" if goal.struck else "" if goal.open or goal.closed or goal.released else ".object"
        yield key + field, goal.objects[0]


def _check_references(key: str, goal: Goal, objects: Mapping[str, ObjectSpec], solids: Mapping[str, Compound]) -> None:
    def solid(field: str, name: str, point: str | None = None) -> Compound:
        if name not in solids:
            raise CellError(f"{key}.{field}", values.unknown("fixture or object", name, solids))
        if point is not None and point not in solids[name].points:
            raise CellError(f"{key}.{field}", f"{name} needs an entry `{point}` in its `points`")
        return solids[name]

    other = (goal.hung and goal.hung.on) or (goal.held and goal.held.over) or (goal.struck and goal.struck.object)
    if other in goal.objects:
        raise CellError(key, f"it names {other} twice, and needs two different things")
    if goal.put and solid("onto", goal.put.onto).wall:
        raise CellError(f"{key}.onto", f"{goal.put.onto} is hollow; write `inside`")
    if goal.inside and solid("of", goal.inside.of).mesh:
        raise CellError(f"{key}.of", f"{goal.inside.of} is a mesh; write `put`, which also holds in a bowl or a pocket")
    if goal.inside and not solid("of", goal.inside.of).wall:
        raise CellError(f"{key}.of", f"{goal.inside.of} is not hollow; give it a `wall`")
    if (name := goal.open or goal.closed) and not (objects[name].joint or objects[name].covers):
        raise CellError(key, f"{name} has no `joint`, and `covers` nothing")
    if goal.hung:
        solid("object", goal.hung.object, LOOP)
        solid("on", goal.hung.on, HOOK)
    if goal.held and goal.held.over:
        solid("over", goal.held.over)
    if goal.struck:
        solid("tool", goal.struck.tool, HEAD)
        solid("object", goal.struck.object)
    for name in goal.trace.touch if goal.trace else ():
        solid("touch", name)
    if goal.at and goal.at.symmetric and not objects[goal.at.object].is_plain:
        raise CellError(f"{key}.symmetric", "that is for a box, a cylinder or a sphere, without `wall` or `parts`")
    if near := goal.near:
        solid("point", near.object, near.point)
        solid("to", near.to)
        if not (near.within or near.within_xy or near.height):
            raise CellError(key, "needs `within`, `within_xy` or `height`")
    if not (goal.open or goal.closed or goal.kind in _TESTS) and (
        fixed := [name for name in goal.objects if objects[name].joint]
    ):
        raise CellError(key, f"{fixed[0]} has a `joint`, so it can only be opened and closed")


def _check_support(key: str, names: Sequence[str], support: str, supports: Mapping[str, str]) -> None:
    column = [support]
    while column[-1] in supports:
        column.append(supports[column[-1]])
    if column[-1] in names:
        raise CellError(key, f"{column[-1]!r} would rest on itself: {' onto '.join([column[-1], *column])}")
