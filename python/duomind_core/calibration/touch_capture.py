"""Collects touches from arms that a person guides by hand. Nothing here commands a motion."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from duomind_core.arrays import Array
from duomind_core.calibration.joint_reading import JointSource, joint_sources
from duomind_core.calibration.touches import append_point, read_touches, start_touches
from duomind_core.cell.cell import Cell
from duomind_core.errors import BackendError, InputError
from duomind_core.transport.network import Network

_MIN_CHANGE = 0.005  # rad; an arm that has moved less is still on the last point


def nearest_links(cell: Cell) -> list[tuple[str, str]]:
    """The pairs of neighbours, by the cell's rough base positions, that link all arms over the least distance."""
    linked, links = [cell.arms[0]], []
    while pairs := [(first, second) for first in linked for second in cell.arms if second not in linked]:
        links.append(min(pairs, key=lambda pair: np.linalg.norm((cell.bases[pair[0]] - cell.bases[pair[1]])[:3, 3])))
        linked.append(links[-1][1])
    return links


def collect_touches(
    cell: Cell,
    path: Path,
    pairs: Sequence[tuple[str, str]],
    *,
    points: int,
    tip: Sequence[float] | None,
    wait: Callable[[str], object],
    network: Network | None = None,
) -> None:
    """Adds to the file until each pair shares `points`. `wait` shows a request, and returns once it has been met."""
    with joint_sources(cell, [arm for pair in pairs for arm in pair], network) as robots:
        for first, second in pairs:
            if robots[first].place == robots[second].place:
                raise InputError(f"a pair needs two robots, but {first} and {second} are both at {robots[first].place}")
        tips = {arm: tuple(tip or _usual_tip(cell, arm)) for arm in cell.arms}
        if not path.exists():
            start_touches(path, tips)
        elif tip and read_touches(path, cell).tips != tips:
            raise InputError(f"{path} was begun with another tip; leave out --tip, or begin a new file")

        for pair in pairs:
            while True:
                saved = read_touches(path, cell).points
                shared = [point for point in saved if point.keys() >= set(pair)]
                if len(shared) >= points:
                    break
                title = f"{' and '.join(pair)}, point {len(shared) + 1} of {points}"
                touch = {
                    arm: _touch(f"{title}: guide {arm} onto it", robots[arm], shared[-1][arm] if shared else None, wait)
                    for arm in pair
                }
                append_point(path, cell, touch)


def _usual_tip(cell: Cell, arm: str) -> list[float]:
    """The tool point if the cell moves it, and otherwise the end of the closed fingers."""
    xyz: list[float] = cell.tools[arm][:3, 3].tolist()
    if any(xyz) or (fingers := cell.builds[arm].gripper) is None:
        return xyz
    return list(map(float, (fingers.X_tip_tcp @ (0.0, 0.0, fingers.length, 1.0))[:3].round(9)))


def _touch(request: str, source: JointSource, last: Sequence[float] | None, wait: Callable[[str], object]) -> Array:
    trouble = ""
    while True:
        wait(f"{trouble}{request}, let go, and press Enter.")
        try:
            q = source.read()
        except BackendError as error:
            trouble = f"Not saved: {str(error).rstrip('.!')}. "
            continue
        if last is None or np.abs(q - last).max() > _MIN_CHANGE:
            return q
        trouble = "Not saved: the arm has not moved since its last point. "
