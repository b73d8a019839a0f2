"""Whether an object's loop is around a hook, judged from the shapes of both."""

from collections.abc import Iterator
from math import dist

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.goals import HOOK, LOOP
from duomind_core.cell.scene_state import SceneState
from duomind_core.planning.grasps import HALF_TURN, load_clearance

_ON_HOOK = 0.06  # from the loop's point to the hook's [m]
_STEP = 0.002  # along a ray [m]
_RADII = np.arange(0, _ON_HOOK, _STEP)
_FAN = np.array([(0.0, np.sin(angle), np.cos(angle)) for angle in np.arange(72) * np.pi / 36])


def is_hooked(scene: SceneState, name: str, carrier: str) -> bool:
    """Whether some upward ray from the loop's point, in the loop's plane, meets the carrier and then the object."""
    X_world_loop = scene.point(name, LOOP)
    if dist(X_world_loop[:3, 3], scene.point(carrier, HOOK)[:3, 3]) > _ON_HOOK:
        return False
    rays = _FAN @ X_world_loop[:3, :3].T
    points = X_world_loop[:3, 3] + rays[rays[:, 2] > 0, None] * _RADII[:, None]
    hook, loop = _meets(scene, carrier, points), _meets(scene, name, points)
    return bool((hook.any(1) & loop.any(1) & (hook.argmax(1) <= loop.argmax(1))).any())


def hooked_on(scene: SceneState, name: str) -> str | None:
    """The fixture or object whose hook is in this one's loop."""
    solids = scene.cell.solids if LOOP in scene.cell.solids[name].points else {}
    carriers = (other for other, solid in solids.items() if HOOK in solid.points and other != name)
    return next((other for other in carriers if is_hooked(scene, name, other)), None)


def sag(scene: SceneState, name: str, carrier: str) -> float:
    """How far the object falls until its loop lies on the hook."""
    points = scene.point(name, LOOP)[:3, 3] + np.outer(_RADII, [0, 0, 1])
    return _STEP * int((~_meets(scene, carrier, points))[: _meets(scene, name, points).argmax()].sum())


def threaded(scene: SceneState, name: str, carrier: str) -> Iterator[tuple[Array, Array]]:
    """The object's two poses with its loop's point at the hook's, each with the way from there off the hook.

    The hook's x axis runs out along it, and the loop's through the loop. Both z axes point up.
    """
    item, X_world_hook = scene.cell.solids[name], scene.point(carrier, HOOK)
    outward, X_loop_object = X_world_hook[:3, 0], np.linalg.inv(item.points[LOOP].pose)
    for X_world in (X_world_hook @ X_loop_object, X_world_hook @ HALF_TURN @ X_loop_object):
        trailing = item.reach(-outward @ X_world[:3, :3]) - X_world[:3, 3] @ outward
        yield X_world, (scene.reach(carrier, outward) + trailing + load_clearance(scene.cell)) * outward


def _meets(scene: SceneState, name: str, points: Array) -> np.ndarray:
    return scene.point_distances(points.reshape(-1, 3), [name]).reshape(points.shape[:-1]) < _STEP / 2
