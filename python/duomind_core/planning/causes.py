"""Why an object cannot be taken, or cannot be brought to its goal."""

from collections.abc import Callable, Collection, Sequence
from functools import partial

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.scene_state import SceneState
from duomind_core.errors import CellError
from duomind_core.planning.arm_reach import reaches
from duomind_core.planning.grasps import why_too_heavy, why_ungraspable
from duomind_core.planning.gripper import hands
from duomind_core.planning.reach import (
    can_place,
    find_grasp,
    find_placement,
    in_the_way,
    is_near,
    neighbours,
    usual_grasp,
)


class NoRoomError(CellError):
    """A surface is full, which closer packing might cure."""


class NoRelayError(CellError):
    """The arms that can get an object share no spot with those that reach its goal."""


class HemmedInError(CellError):
    """No usual grasp has room."""


def check_movable(scene: SceneState, name: str) -> None:
    """Raises CellError for an object that no arm could take, wherever it stood."""
    if reason := why_ungraspable(scene, name):
        raise CellError(f"objects.{name}", f"cannot be grasped: {reason}")
    reasons = [why_too_heavy(scene, arm, name) for arm in scene.cell.arms if not why_ungraspable(scene, name, arm)]
    if all(reasons):
        raise CellError(f"objects.{name}.mass", str(reasons[0]))
    under = (scene.tops_at(scene.xy(name)) < scene.centre(name)[2]) & (
        scene.distances(scene.xy(name)) < scene.radius(name)
    )
    if not under.any():
        raise CellError(f"objects.{name}.xyz", "no fixture lies under it")


def cannot_carry(name: str, contents: Sequence[str], key: str) -> CellError:
    return CellError(key, f"{name} cannot be carried by one hand while {contents[-1]} is in or on it")


def unwieldy(name: str) -> CellError:
    cause = f"each lies so far from the middle of {name} that its weight would twist it out of one hand"
    return CellError(f"objects.{name}.grasps", cause)


def cannot_take(scene: SceneState, name: str) -> CellError:
    cell, centre = scene.cell, scene.centre(name)
    suspects = [*neighbours(scene, centre), *cell.arms]
    for arm in _nearest_first(scene, centre):
        blockers = _blockers(scene, partial(find_grasp, scene, arm, name), suspects)
        if blockers is not None and (reason := why_too_heavy(scene, arm, name)):
            return CellError(f"objects.{name}.mass", reason)
        if blockers:
            return HemmedInError(f"objects.{name}.xyz", f"no room for a hand to take it, beside {blockers}")
    for arm in _nearest_first(scene, centre):
        reason = why_ungraspable(scene, name, arm) or why_too_heavy(scene, arm, name)
        if reason and is_near(cell, arm, centre) and not why_ungraspable(scene, name):
            return CellError(f"objects.{name}", f"{arm} reaches it, and cannot grasp it: {reason}")
    return CellError(f"objects.{name}.xyz", f"unreachable: no arm can grasp it; {_nearest(scene, centre)}")


def cannot_hold(scene: SceneState, name: str, key: str, otherwise: str) -> CellError:
    """Blames the grippers if none of the arms that reach the object has a grasp for it, from any side."""
    cell, centre = scene.cell, scene.centre(name)
    near = [arm for arm in _nearest_first(scene, centre) if is_near(cell, arm, centre, cell.solids[name].radius)]
    if near and all(reasons := [hands(cell)[arm].refusal(name) for arm in near]):
        return CellError(key, f"{near[0]} reaches {name}, and cannot grasp it: {reasons[0]}")
    return CellError(key, f"unreachable: {otherwise}")


def cannot_stack(
    scene: SceneState, name: str, point: Array, floor: float, holders: Collection[str], key: str
) -> CellError:
    """`floor` is the height of the stack's foot, and `holders` are the arms that can get the object."""
    if reachers := [arm for arm in scene.cell.arms if can_place(scene, arm, name, point)]:
        if set(reachers).isdisjoint(holders):
            return _no_relay(name, holders, reachers, f"{key}.xy")
        return CellError(f"{key}.xy", f"no arm can take {name} in a way that lets it set it down there")
    for arm in _nearest_first(scene, point):
        if blockers := blocking_place(scene, arm, name, point):
            return CellError(f"{key}.xy", f"no room for a hand to set {name} down there, beside {blockers}")
    if any(can_place(scene, arm, name, np.array([*point[:2], floor])) for arm in scene.cell.arms):
        cause = f"too tall: no arm reaches high enough to set {name} on the first {point[2] - floor:.2f} m of the stack"
        return CellError(f"{key}.objects", cause)
    return CellError(f"{key}.xy", f"unreachable: no arm can set {name} down there; {_nearest(scene, point)}")


def blocking_place(scene: SceneState, arm: str, name: str, point: Array, gone: Collection[str] = ()) -> str | None:
    """In words, what keeps the arm from setting the object down on a surface point that it would otherwise reach."""
    if (grasp := usual_grasp(scene, arm, name)) is None:
        return None

    def attempt(ignoring: Collection[str]) -> Array | None:
        return find_placement(scene, arm, name, grasp, point, ignoring={*ignoring, *gone})

    return _blockers(scene, attempt, [*neighbours(scene, point), *scene.cell.arms])


def cannot_put(scene: SceneState, name: str, onto: str, holders: Collection[str], key: str) -> CellError:
    reachers = []
    for arm, base in scene.cell.bases.items():
        # Points of the surface on the way from its centre to the arm, and all round the arm.
        angles = np.arange(12) * np.pi / 6
        ring = base[:2, 3] + reaches(scene.cell)[arm].easy * np.column_stack((np.cos(angles), np.sin(angles)))
        xy = np.vstack((np.linspace(scene.xy(onto), base[:2, 3], 40), ring))
        inside = -scene.distances_to(onto, xy)
        xy = xy[inside >= min(scene.inner_radius(name), inside.max() - 1e-6)]
        if any(can_place(scene, arm, name, np.array([x, y, scene.level_at(onto, name, (x, y))])) for x, y in xy):
            reachers.append(arm)
    if not reachers:
        where = np.array([*scene.xy(onto), scene.top(onto)])
        return CellError(key, f"unreachable: no arm can set {name} down on {onto}; {_nearest(scene, where)}")
    if set(reachers).isdisjoint(holders):
        return _no_relay(name, holders, reachers, key)
    return NoRoomError(key, f"no room for {name} on {onto}, with space for the fingers between objects")


def _no_relay(name: str, holders: Collection[str], reachers: Sequence[str], key: str) -> CellError:
    return NoRelayError(
        key,
        f"no relay is possible: {name} can get to {', '.join(sorted(holders))}, only {', '.join(reachers)} can reach "
        "its goal, and they share no free spot on a fixture",
    )


def _blockers(scene: SceneState, attempt: Callable[..., object], suspects: Sequence[str]) -> str | None:
    """Blames what cannot be moved only if it must."""
    names = in_the_way(attempt, sorted(suspects, key=lambda name: name in scene.cell.spec.objects))
    if names is None:
        return None
    return " and ".join(f"the base of {name}" if name in scene.cell.arms else name for name in names)


def _nearest_first(scene: SceneState, xyz: Array) -> list[str]:
    return sorted(scene.cell.arms, key=lambda arm: float(np.linalg.norm(scene.cell.bases[arm][:2, 3] - xyz[:2])))


def _nearest(scene: SceneState, xyz: Array) -> str:
    arm = _nearest_first(scene, xyz)[0]
    x, y, z = xyz - scene.cell.bases[arm][:3, 3]
    side = "above" if z > 0 else "below"
    return f"it is {np.hypot(x, y):.2f} m from the nearest, {arm}, and {abs(z):.2f} m {side} its base"
