"""A quick test of whether an arm can have its hand at a pose. It spares the motion planner what cannot work."""

from collections.abc import Collection
from itertools import product

import numpy as np
from numpy.typing import NDArray

from duomind_core import _core
from duomind_core.arrays import Array
from duomind_core.cell.cell import Cell
from duomind_core.cell.robots.link_hulls import frame_hulls
from duomind_core.cell.scene_state import UPRIGHT, SceneState, once_per_cell
from duomind_core.planning.arm_reach import reaches
from duomind_core.planning.grasps import surface_clearance
from duomind_core.planning.gripper import EXCESS, hands

_ARM_SPACE = 0.3  # beyond an arm's radius, within which it may meet something [m]
_AROUND = np.array([np.divide(way, np.linalg.norm(way)) for way in product((-1.0, 0.0, 1.0), repeat=3) if any(way)])


class HandRoom:
    """Among a scene's solids, the floor and the other arms' bases, with the controller's own shapes and margins."""

    def __init__(self, scene: SceneState, arm: str, ignoring: Collection[str] = (), spare: float = 0.0) -> None:
        """It keeps `spare` more than the margins [m]."""
        self.cell = cell = scene.cell
        self._spare = spare
        self._arm, self._hand, self._reach = arm, hands(cell)[arm], reaches(cell)[arm]
        near = self._reach.distances(scene.centres) - scene.radii < self._reach.radius + _ARM_SPACE
        objects = scene.select(near & scene.is_object, without=ignoring)
        # The core knows what a rail rides on by its index, so each fixture keeps its own.
        self._obstacles = [*map(scene.shape, cell.spec.fixtures), *cell.floor_shapes.values()]
        self._obstacles += map(scene.shape, objects)
        self._obstacles += (shape for other, base in _bases(cell).items() if other != arm for shape in base)

    def may_reach(self, X_world_tcp: Array) -> NDArray[np.bool_]:
        """False for each pose that the outstretched arm falls short of. The solver takes long to find that out."""
        return self._reach.may_reach(X_world_tcp, np.zeros(3))

    def first(self, X_world_tcp: Array, width: float, back: Array, level: float = -np.inf) -> int | None:
        """The first of the poses at which the hand can be at that opening, and from which it can go straight `back`.

        A hand that holds a thin object may touch the surface at `level`, so it is tried where it just clears that.
        """
        hand = self._hand
        X_world_tool = X_world_tcp @ hand.X_tcp_tool
        lowest = level + surface_clearance(self.cell) + hand.reach(width) + EXCESS + self._spare
        X_world_tool[:, 2, 3] += np.maximum(lowest - X_world_tcp[:, 2, 3], 0.0) * (X_world_tcp[:, 2, 2] < -UPRIGHT)
        return self.cell._first_reachable(
            self._arm,
            X_world_tool,
            width=hand.opening(width),
            lift=back.tolist(),
            obstacles=self._obstacles,
            spare=self._spare,
        )

    def has(self, X_world_tcp: Array, width: float, back: Array, level: float = -np.inf) -> bool:
        return self.first(X_world_tcp[None], width, back, level) is not None

    def free_postures(self, q: Array, width: float) -> list[bool]:
        return self.cell._free_postures(self._arm, q, width=self._hand.opening(width), obstacles=self._obstacles)


@once_per_cell
def _bases(cell: Cell) -> dict[str, list[_core.Shape]]:
    """What cannot get out of the way: each arm's base, and a post as thick as the link that turns on it.

    They are grown so that a fixture's margin from them is an arm's margin.
    """
    growth = max(cell.spec.margins.arms + cell.spec.tracking.at_rest - cell.spec.margins.fixtures, 0.0)
    found = {}
    for arm, base in cell.bases.items():
        model, first = cell.builds[arm], cell.robots[arm].chain[0]
        if first.prismatic or model.mount:  # It rides on a rail, or shares its base.
            continue
        foot, turret = (frame_hulls(model.description, frame) for frame in (0, 1))
        solids = [_core.Solid.hull(hull[(_AROUND @ hull.T).argmax(1)] + growth * _AROUND, base) for hull in foot]
        if turret:
            points, X_world_post = np.vstack(turret), base @ first.X_parent_joint
            radius = (_AROUND[_AROUND[:, 2] == 0] @ points.T).max(1).mean() + growth
            X_world_post[:3, 3] += X_world_post[:3, 2] * (points[:, 2].min() + points[:, 2].max()) / 2
            solids.append(_core.Solid("cylinder", (radius, radius, np.ptp(points[:, 2]) / 2 + growth), X_world_post))
        found[arm] = list(map(_core.Shape, solids))
    return found
