"""The goals `open` and `closed`."""

from collections.abc import Collection, Iterator

import numpy as np

from duomind_core.cell.scene_state import CONTACT, UP, SceneState
from duomind_core.errors import CellError
from duomind_core.planning.actions import Detach
from duomind_core.planning.goals.condition import Condition, Holding
from duomind_core.planning.joint_task import JointAt
from duomind_core.planning.lids import is_closed, is_open, lids_of
from duomind_core.planning.object_tasks import ObjectIn, set_aside
from duomind_core.planning.plan_state import PlanState
from duomind_core.planning.regions import Poses
from duomind_core.planning.resting import ALL_ROUND, SQUARE, own_yaw, side_up, standing_poses, turns_with
from duomind_core.planning.task_plan import Words
from duomind_core.planning.tasks import Task

_JOINT_POSITIONS = 5


class _Lid(Condition):
    def check(self, state: PlanState) -> None:
        item = state.cell.spec.objects[name := self.objects[0]]
        self.destination = (item.joint.to if item.joint else item.covers) if self.goal.closed or item.joint else None
        self.pins = bool(item.joint or self.goal.closed)
        if item.joint and not item.grasps and self.failing(state.scene, {}):
            raise CellError(f"objects.{name}.grasps", "an object with a `joint` needs one to be opened or closed by")

    def circles(self, state: PlanState) -> Iterator[tuple[float, float, float]]:
        scene, item = state.scene, state.cell.spec.objects[name := self.objects[0]]
        for position in np.linspace(0, item.joint.open, _JOINT_POSITIONS) if item.joint else ():
            assert item.joint
            x, y, _ = item.centre_at(scene.closed_pose(name) @ item.joint.motion(position)).tolist()
            yield x, y, scene.radius(name)


class Opened(_Lid, kind="open"):
    @property
    def words(self) -> str:
        return f"open {self.objects[0]}"

    def holds_for(self, scene: SceneState, name: str, holding: Holding) -> bool:
        return is_open(scene, name)

    def task(self, state: PlanState, name: str) -> Task:
        if joint := state.cell.spec.objects[name].joint:
            return JointAt(self.key, name, joint, True, Words(self.words, f"{name} is open"))
        task = set_aside(state, name)
        task.key, task.fulfils = self.key, True
        return task


class Closed(_Lid, kind="closed"):
    @property
    def words(self) -> str:
        return f"close {self.objects[0]}"

    def holds_for(self, scene: SceneState, name: str, holding: Holding) -> bool:
        return is_closed(scene, name)

    def task(self, state: PlanState, name: str) -> Task:
        scene, item, needs = state.scene, state.cell.spec.objects[name], self._needs(state, name)
        if item.joint:
            return JointAt(self.key, name, item.joint, False, Words(self.words, f"{name} is closed"), needs)
        container = item.covers
        assert container
        yaws = own_yaw(scene, container) + (SQUARE if scene.solids[container].box else ALL_ROUND)
        rim = np.array([*scene.xy(container), scene.top(container)])
        poses = standing_poses(item, turns_with(item, side_up(item, item.pose[:3, :3]), yaws), rim)
        if not len(poses := poses[[is_closed(scene.having({name: X_world}), name) for X_world in poses]]):
            raise CellError(self.key, f"{name} does not cover the opening of {container}")
        for other in set(scene.filling(container)) - {name, *needs}:
            if scene.reach(other, UP) > scene.top(container) + CONTACT / 2:
                raise CellError(self.key, f"{other} sticks out of {container}, so {name} cannot lie on its rim")
        words = Words(f"put {name} on {container}", f"{container} is closed")
        return ObjectIn(self.key, name, Poses(self.key, [Detach(poses, container)]), words, needs)

    @staticmethod
    def _needs(state: PlanState, lid: str) -> Collection[str]:
        """What this stage brings into its container, or takes out."""
        scene = state.scene
        containers = [name for name, solid in scene.solids.items() if solid.wall and lid in lids_of(scene, name)]
        inside = {other for container in containers for other in scene.filling(container)}
        named = ((name, goal.destination) for goal in state.given.stage for name in goal.objects if name != lid)
        return [name for name, destination in named if destination in containers or name in (*inside, *containers)]
