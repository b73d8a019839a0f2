"""The file of touches: for each point, the joint positions of the arms that touched it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, Field

from duomind_core.arrays import Array
from duomind_core.calibration.cell_writer import append_entry, write_new, yaml_text
from duomind_core.cell.cell import Cell
from duomind_core.cell.document import read_document
from duomind_core.cell.loading import validate
from duomind_core.cell.robots.robot import Robot
from duomind_core.cell.section import Section
from duomind_core.cell.values import Name, Number, Xyz, unknown
from duomind_core.errors import CellError, InputError

TOUCHES_VERSION = 1
MAX_POINTS = 1000
_LIMIT_SLACK = 0.2  # later revisions of the FR3 turn up to 0.16 rad further than our limits


def only_version(readable: int, content: str) -> AfterValidator:
    def check(version: float) -> float:
        if version != readable:
            raise ValueError(f"this release reads {content} of version {readable}, got {version:g}")
        return version

    return AfterValidator(check)


class Touches(Section):
    version: Annotated[Number, only_version(TOUCHES_VERSION, "touches")]
    tips: dict[Name, Xyz] = Field(default={})  # the point that touches, from the arm's tip; by default the tool point
    points: tuple[dict[Name, tuple[Number, ...]], ...] = Field(default=(), max_length=MAX_POINTS)

    def in_bases(self, cell: Cell) -> list[dict[str, Array]]:
        """Each point as each of its arms saw it, in that arm's base frame."""
        robots = {arm: model.robot for arm, model in cell.builds.items()}
        tips = {arm: np.append(self.tips.get(arm, cell.tools[arm][:3, 3]), 1.0) for arm in cell.arms}
        return [{arm: robots[arm].fk(q)[:3] @ tips[arm] for arm, q in point.items()} for point in self.points]


def read_touches(path: Path, cell: Cell) -> Touches:
    try:
        document = read_document(path, required="`version` and `points`")
        touches = validate(Touches, {key: value for key, value in document.items() if value is not None})
        _check(touches, cell)
    except CellError as error:
        raise InputError(f"{path}: {error}" if error.key else error.cause) from None
    return touches


def _check(touches: Touches, cell: Cell) -> None:
    sections: dict[str, Mapping[str, Any]] = {f"points.{index}": point for index, point in enumerate(touches.points)}
    for key, section in ({"tips": touches.tips} | sections).items():
        for arm in section:
            if arm not in cell.arms:
                raise CellError(f"{key}.{arm}", unknown("arm", arm, cell.arms))
    for key, point in sections.items():
        if len(point) < 2:
            raise CellError(key, "a point must be touched by at least two arms")
        for arm, q in point.items():
            check_joints(f"{key}.{arm}", q, cell.robots[arm])


def check_joints(key: str, q: Sequence[float], robot: Robot) -> None:
    if len(q) != len(robot.joints):
        raise CellError(key, f"expected a list of {len(robot.joints)} numbers, got {len(q)}")
    for index, (angle, joint) in enumerate(zip(q, robot.joints, strict=True)):
        if not joint.lower - _LIMIT_SLACK <= angle <= joint.upper + _LIMIT_SLACK:
            unit = "lengths are in metres" if joint.prismatic else "angles are in radians"
            raise CellError(f"{key}.{index}", f"{angle:g} is outside the range of {joint.name}; {unit}")


def start_touches(path: Path, tips: Mapping[str, Sequence[float]]) -> None:
    header = yaml_text({"version": TOUCHES_VERSION, "tips": {arm: list(tip) for arm, tip in tips.items()}})
    write_new(path, f"{header}points:\n")


def append_point(path: Path, cell: Cell, point: Mapping[str, Array]) -> None:
    entry = {arm: q.round(6).tolist() for arm, q in point.items()}
    append_entry(path, "point", entry, lambda file: len(read_touches(file, cell).points))
