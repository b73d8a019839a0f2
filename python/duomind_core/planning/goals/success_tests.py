"""`near`, `upright` and `released`, which can be judged but not worked toward."""

from math import cos, radians

import numpy as np

from duomind_core.cell.scene_state import SceneState
from duomind_core.planning.goals.condition import Condition, Holding


class Near(Condition, kind="near"):
    def holds_for(self, scene: SceneState, name: str, holding: Holding) -> bool:
        near = self.goal.near
        assert near
        point = scene.point(name, near.point)[:3, 3] if near.point else scene.centre(name)
        offset = point - scene.centre(near.to) - near.offset
        least, most = near.height or (-np.inf, np.inf)
        within = np.linalg.norm(offset) <= (near.within or np.inf)
        return bool(within and np.linalg.norm(offset[:2]) <= (near.within_xy or np.inf) and least <= offset[2] <= most)


class Upright(Condition, kind="upright"):
    def holds_for(self, scene: SceneState, name: str, holding: Holding) -> bool:
        upright = self.goal.upright
        assert upright
        return bool(scene.pose(name)[2, :3] @ scene.solids[name].pose[2, :3] > cos(radians(upright.within_deg)))


class Released(Condition, kind="released"):
    def holds_for(self, scene: SceneState, name: str, holding: Holding) -> bool:
        return name not in holding.values()
