"""What is in a task's way, and why an object cannot be taken."""

from collections.abc import Callable, Collection, Sequence

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.scene_state import CONTACT, SceneState
from duomind_core.errors import CellError
from duomind_core.planning.arm_reach import reaches
from duomind_core.planning.grasps import why_too_heavy, why_ungraspable
from duomind_core.planning.gripper import FINGER_GAP, hands
from duomind_core.planning.grips import can_take
from duomind_core.planning.lids import lid_over, not_open
from duomind_core.planning.plan_state import PlanState

_NEARBY = 0.3  # from a point to an outline, about what a hand and wrist need [m]
_MAX_SUSPECTS = 10


class HemmedInError(CellError):
    """No hand has room to take an object, for others that lie around it."""


def suspects(scene: SceneState, points: Sequence[Array], without: Collection[str]) -> list[str]:
    """The solids nearest to some points, but for those that lie under them."""
    gaps = np.min(
        [np.where(scene.tops > xyz[2] - 0.02 + CONTACT, scene.distances(xyz[:2]), np.inf) for xyz in points], 0
    )
    near = scene.select((gaps < _NEARBY) | (~scene.plain & np.isfinite(gaps) & (gaps < 2 * _NEARBY)), without=without)
    return sorted(near, key=lambda name: gaps[scene.index[name]])[:_MAX_SUSPECTS]


def in_the_way(scene: SceneState, works: Callable[[SceneState], bool], suspected: Sequence[str]) -> list[str] | None:
    """Those that must go for something to work, sparing the earlier ones. None if all of them is not enough."""
    gone = list(suspected)
    if not works(scene.without(gone)):
        return None
    for name in suspected:
        if works(scene.without(other for other in gone if other != name)):
            gone.remove(name)
    return gone


def beside(scene: SceneState, works: Callable[[SceneState], bool], xyz: Array, without: Collection[str]) -> str | None:
    """In words, what leaves a hand no room at a point. It blames what cannot be moved only if it must."""
    suspected = sorted(suspects(scene, [xyz], without), key=lambda name: name in scene.cell.spec.objects)
    if not (names := in_the_way(scene, works, suspected)):
        return None
    spec, fingers = scene.cell.spec, hands(scene.cell)[nearest_first(scene, xyz)[0]].fingers
    words = f"beside {' and '.join(names)}"
    if fingers and any(name in spec.objects for name in names):
        gap = fingers.thickness + FINGER_GAP + spec.margins.fixtures + spec.tracking.at_rest + 0.003
        words += f"; the fingers need a gap of about {gap * 1e3:.0f} mm on two opposite sides"
    return words


def cannot_take(state: PlanState, name: str, key: str) -> CellError:
    scene, centre = state.scene, state.scene.centre(name)
    near = [arm for arm in nearest_first(scene, centre) if reaches(scene.cell)[arm].is_near(centre)]
    for arm, (held, _) in state.hands.items():
        if can_take(scene, arm, name):
            return CellError(key, f"no free arm can take {name}: {arm} could, but has to go on holding {held}")
    if shut := lid_over(scene, name):
        return CellError(goal_key(key), f"{name} lies in {shut[0]}, and {not_open(shut[1])}")
    if reason := why_ungraspable(scene, name):
        return CellError(f"objects.{name}", f"cannot be grasped: {reason}")
    able = [arm for arm in near or scene.cell.arms if not why_ungraspable(scene, name, arm)]
    if not able:
        return CellError(
            f"objects.{name}", f"{near[0]} reaches it, and cannot grasp it: {why_ungraspable(scene, name, near[0])}"
        )
    if all(reasons := [why_too_heavy(scene, arm, name) for arm in able]):
        return CellError(f"objects.{name}.mass", str(reasons[0]))

    def works(cleared: SceneState) -> bool:
        return any(can_take(cleared, arm, name) for arm, heavy in zip(able, reasons, strict=True) if not heavy)

    if words := beside(scene, works, centre, [name]):
        return HemmedInError(f"objects.{name}.xyz", f"no room for a hand to take it, {words}")
    return CellError(f"objects.{name}.xyz", f"unreachable: no arm can grasp it; {nearest(scene, centre)}")


def cannot_hold(scene: SceneState, name: str, key: str, otherwise: str) -> CellError:
    """Blames the grippers if none of the arms that reach the object has a grasp for it, from any side."""
    cell, centre = scene.cell, scene.centre(name)
    near = [arm for arm in nearest_first(scene, centre) if reaches(cell)[arm].is_near(centre, cell.solids[name].radius)]
    if near and all(reasons := [hands(cell)[arm].refusal(name) for arm in near]):
        return CellError(key, f"{near[0]} reaches {name}, and cannot grasp it: {reasons[0]}")
    return CellError(key, f"unreachable: {otherwise}")


def rehearsal_refusal(state: PlanState, name: str | None, key: str) -> CellError | None:
    """The motion planner's own reason, where the quick tests found a way and it did not."""
    return next((CellError(key, why) for other, why in state.given.refusals if other == name), None)


def goal_key(key: str) -> str:
    """That of the whole goal, where its destination is not to blame."""
    return key.removesuffix(".onto").removesuffix(".xy")


def nearest_first(scene: SceneState, xyz: Array) -> list[str]:
    return sorted(scene.cell.arms, key=lambda arm: float(np.linalg.norm(scene.cell.bases[arm][:2, 3] - xyz[:2])))


def nearest(scene: SceneState, xyz: Array, among: Collection[str] = ()) -> str:
    arm = next(arm for arm in nearest_first(scene, xyz) if arm in (among or scene.cell.arms))
    x, y, z = xyz - scene.cell.bases[arm][:3, 3]
    side = "above" if z > 0 else "below"
    return f"it is {np.hypot(x, y):.2f} m from the nearest, {arm}, and {abs(z):.2f} m {side} its base"
