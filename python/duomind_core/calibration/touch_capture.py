"""Collects touches from arms that a person guides by hand. Nothing here commands a motion."""

from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from duomind_core.arrays import Array
from duomind_core.backends.franka.driver import Driver, DriverError
from duomind_core.backends.franka.preflight import read_state
from duomind_core.calibration.touches import append_point, read_touches, start_touches
from duomind_core.cell import fr3
from duomind_core.cell.cell import Cell
from duomind_core.errors import BackendError, CellError, InputError

MAX_RESTING_SPEED = 0.05  # rad/s
_MIN_CHANGE = 0.005  # rad; an arm that has moved less is still on the last point


def addresses(cell: Cell, arms: Sequence[str]) -> dict[str, str]:
    """Raises InputError unless the robots of `arms` can be read."""
    found: dict[str, str] = {}
    for arm in arms:
        cell.index(arm)
        if (address := cell.spec.arms[arm].address) is None:
            raise CellError(f"arms.{arm}.address", "is needed to read the arm's joints; there is no default")
        found[arm] = address
    Driver().close()  # Nobody should guide an arm only to learn that the driver is missing.
    return found


def read_joints(address: str) -> Array:
    """The joint positions of an arm at rest.

    Each reading has its own connection, since an FR3 in Programming mode, where it is guided, pauses FCI.
    """
    try:
        with closing(Driver()) as driver:
            state = read_state(driver, address)
    except DriverError as error:
        raise BackendError(f"cannot read the robot at {address}: {error}") from None
    if np.abs(state.velocities).max() > MAX_RESTING_SPEED:
        raise BackendError(f"the arm at {address} is still moving")
    return np.array(state.positions)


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
) -> None:
    """Adds to the file until each pair shares `points`. `wait` shows a request, and returns once it has been met."""
    robots = addresses(cell, [arm for pair in pairs for arm in pair])
    for first, second in pairs:
        if robots[first] == robots[second]:
            raise InputError(f"a pair needs two robots, but {first} and {second} are both at {robots[first]}")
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
    return xyz if any(xyz) else [0.0, 0.0, fr3.PAD_REACH]


def _touch(request: str, address: str, last: Sequence[float] | None, wait: Callable[[str], object]) -> Array:
    trouble = ""
    while True:
        wait(f"{trouble}{request}, let go, and press Enter.")
        try:
            q = read_joints(address)
        except BackendError as error:
            trouble = f"Not saved: {str(error).rstrip('.!')}. "
            continue
        if last is None or np.abs(q - last).max() > _MIN_CHANGE:
            return q
        trouble = "Not saved: the arm has not moved since its last point. "
