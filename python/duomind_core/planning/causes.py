"""Why an object cannot be taken, or cannot be brought to its goal."""

from collections.abc import Callable, Collection, Sequence
from functools import partial

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.layout import Layout
from duomind_core.errors import CellError
from duomind_core.planning.grasps import why_too_heavy, why_ungraspable
from duomind_core.planning.reach import can_place, find_grasp, find_placement, in_the_way, neighbours, usual_grasp


class NoRoomError(CellError):
    """A surface is full, which closer packing might cure."""


class NoRelayError(CellError):
    """The arms that can get an object share no spot with those that reach its goal."""


class HemmedInError(CellError):
    """No usual grasp has room."""


def check_movable(layout: Layout, name: str) -> None:
    """Raises CellError for an object that no arm could take, wherever it stood."""
    if reason := why_ungraspable(layout, name):
        raise CellError(f"objects.{name}", f"cannot be grasped: {reason}")
    reasons = [why_too_heavy(layout.cell, arm, name) for arm in layout.cell.arms]
    if all(reasons):
        raise CellError(f"objects.{name}.mass", str(reasons[0]))
    under = (layout.tops < layout.pose(name)[2, 3]) & (layout.distances(layout.xy(name)) < layout.radius(name))
    if not under.any():
        raise CellError(f"objects.{name}.xyz", "no fixture lies under it")


def cannot_carry(name: str, contents: Sequence[str], key: str) -> CellError:
    return CellError(key, f"{name} cannot be carried by one hand while {contents[-1]} is in or on it")


def unwieldy(name: str) -> CellError:
    cause = f"each lies so far from the middle of {name} that its weight would twist it out of one hand"
    return CellError(f"objects.{name}.grasps", cause)


def cannot_take(layout: Layout, name: str) -> CellError:
    cell, centre = layout.cell, layout.pose(name)[:3, 3]
    suspects = [*neighbours(layout, centre), *cell.arms]
    for arm in _nearest_first(layout, centre):
        blockers = _blockers(layout, partial(find_grasp, layout, arm, name), suspects)
        if blockers is not None and (reason := why_too_heavy(cell, arm, name)):
            return CellError(f"objects.{name}.mass", reason)
        if blockers:
            return HemmedInError(f"objects.{name}.xyz", f"no room for a hand to take it, beside {blockers}")
    return CellError(f"objects.{name}.xyz", f"unreachable: no arm can grasp it; {_nearest(layout, centre)}")


def cannot_stack(
    layout: Layout, name: str, point: Array, floor: float, holders: Collection[str], key: str
) -> CellError:
    """`floor` is the height of the stack's foot, and `holders` are the arms that can get the object."""
    if reachers := [arm for arm in layout.cell.arms if can_place(layout, arm, name, point)]:
        if set(reachers).isdisjoint(holders):
            return _no_relay(name, holders, reachers, f"{key}.xy")
        return CellError(f"{key}.xy", f"no arm can take {name} in a way that lets it set it down there")
    grasp, suspects = usual_grasp(layout, name), [*neighbours(layout, point), *layout.cell.arms]
    for arm in _nearest_first(layout, point):
        if blockers := _blockers(layout, partial(find_placement, layout, arm, name, grasp, point), suspects):
            return CellError(f"{key}.xy", f"no room for a hand to set {name} down there, beside {blockers}")
    if any(can_place(layout, arm, name, np.array([*point[:2], floor])) for arm in layout.cell.arms):
        cause = f"too tall: no arm reaches high enough to set {name} on the first {point[2] - floor:.2f} m of the stack"
        return CellError(f"{key}.objects", cause)
    return CellError(f"{key}.xy", f"unreachable: no arm can set {name} down there; {_nearest(layout, point)}")


def cannot_put(layout: Layout, name: str, onto: str, holders: Collection[str], key: str) -> CellError:
    reachers = []
    for arm, base in layout.cell.bases.items():
        # Points of the surface on the way from its centre to the arm, and all round the arm.
        angles = np.arange(12) * np.pi / 6
        ring = base[:2, 3] + 0.5 * np.column_stack((np.cos(angles), np.sin(angles)))
        xy = np.vstack((np.linspace(layout.xy(onto), base[:2, 3], 40), ring))
        xy = xy[layout.distances_to(onto, xy) <= -min(layout.inner_radius(name), layout.inner_radius(onto) - 1e-6)]
        if any(can_place(layout, arm, name, np.array([x, y, layout.top(onto)])) for x, y in xy):
            reachers.append(arm)
    if not reachers:
        where = np.array([*layout.xy(onto), layout.top(onto)])
        return CellError(key, f"unreachable: no arm can set {name} down on {onto}; {_nearest(layout, where)}")
    if set(reachers).isdisjoint(holders):
        return _no_relay(name, holders, reachers, key)
    return NoRoomError(key, f"no room for {name} on {onto}, with space for the fingers between objects")


def _no_relay(name: str, holders: Collection[str], reachers: Sequence[str], key: str) -> CellError:
    return NoRelayError(
        key,
        f"no relay is possible: {name} can get to {', '.join(sorted(holders))}, only {', '.join(reachers)} can reach "
        "its goal, and they share no free spot on a fixture",
    )


def _blockers(layout: Layout, attempt: Callable[..., object], suspects: Sequence[str]) -> str | None:
    """Blames what cannot be moved only if it must."""
    names = in_the_way(attempt, sorted(suspects, key=lambda name: name in layout.cell.spec.objects))
    if names is None:
        return None
    return " and ".join(f"the base of {name}" if name in layout.cell.arms else name for name in names)


def _nearest_first(layout: Layout, xyz: Array) -> list[str]:
    return sorted(layout.cell.arms, key=lambda arm: float(np.linalg.norm(layout.cell.bases[arm][:2, 3] - xyz[:2])))


def _nearest(layout: Layout, xyz: Array) -> str:
    arm = _nearest_first(layout, xyz)[0]
    x, y, z = xyz - layout.cell.bases[arm][:3, 3]
    side = "above" if z > 0 else "below"
    return f"it is {np.hypot(x, y):.2f} m from the nearest, {arm}, and {abs(z):.2f} m {side} its base"
