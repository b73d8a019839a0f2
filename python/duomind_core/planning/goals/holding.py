"""The goals `held`, `hung` and `struck`."""

from math import dist

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.goals import HEAD, Goal
from duomind_core.cell.scene_state import CONTACT, UP, SceneState
from duomind_core.cell.solids import Compound
from duomind_core.planning.actions import Detach, Move
from duomind_core.planning.goals.condition import Condition, Holding
from duomind_core.planning.grasps import about_z, load_clearance, poses
from duomind_core.planning.hooks import is_hooked, sag, threaded
from duomind_core.planning.level_carry import EXTRA_RISE
from duomind_core.planning.object_tasks import ObjectIn
from duomind_core.planning.plan_state import PlanState
from duomind_core.planning.regions import Poses
from duomind_core.planning.resting import ALL_ROUND, shifted
from duomind_core.planning.task_plan import Words

_STROKE = 0.08  # of a blow [m]
# The blow ends this far into its mark, which the grip and the arm's tracking bound can take up [m].
_FOLLOW_THROUGH = 0.001
_FACE_STEPS = 2048
_ON_SURFACE = 1e-6  # m
_MAX_SAG = 0.014  # by which a loop falls onto its hook [m]


class HeldUp(Condition, kind="held"):
    keeps_hold = True

    def __init__(self, goal: Goal, key: str) -> None:
        super().__init__(goal, key)
        assert goal.held
        self._held, self.hands = goal.held, goal.held.by

    @property
    def words(self) -> str:
        return (
            f"hold {self._held.object}"
            + " together" * (self.hands > 1)
            + f" over {self._held.over}" * bool(self._held.over)
        )

    def holds_for(self, scene: SceneState, name: str, holding: Holding) -> bool:
        held, item = self._held, scene.solids[name]
        risen = scene.centre(name)[2] - item.centre_at(item.pose)[2]
        over = held.over is None or dist(scene.xy(name), scene.xy(held.over)) <= held.within
        return list(holding.values()).count(name) >= held.by and over and (not held.raised or risen >= held.raised)

    def task(self, state: PlanState, name: str) -> ObjectIn:
        scene, held, item, region = state.scene, self._held, state.cell.solids[name], None
        if held.raised or held.over:
            X_world, clearance = scene.pose(name).copy(), load_clearance(state.cell) + EXTRA_RISE
            rises = [
                clearance * (not state.holders(name)),
                item.centre_at(item.pose)[2] + held.raised + EXTRA_RISE - scene.centre(name)[2],
            ]
            if held.over:
                rises.append(scene.reach(held.over, UP) + clearance - scene.bottom(name))
                X_world[:2, 3] += scene.xy(held.over) - scene.xy(name)
            X_world[2, 3] += max(rises)
            region = Poses(self.key, [Move(X_world[None])])
        where = f" over {held.over}" if held.over else " up" if held.raised else ""
        words = Words(f"hold {name}{where}", f"{name} is held{where}")
        return ObjectIn(self.key, name, region, words, list(filter(None, [held.over])), hands=held.by)


class HungUp(Condition, kind="hung"):
    @property
    def words(self) -> str:
        return f"hang {self.objects[0]} on {self.destination}"

    def holds_for(self, scene: SceneState, name: str, holding: Holding) -> bool:
        """Nothing else keeps it up, and its loop is around the hook."""
        support = scene.support(name)
        stands = support is not None and scene.rests_on(name, support)
        return name not in holding.values() and not stands and is_hooked(scene, name, str(self.destination))

    def task(self, state: PlanState, name: str) -> ObjectIn:
        scene, carrier = state.scene, str(self.destination)
        ways = list(threaded(scene, name, carrier))
        slack = sag(scene.having({name: ways[0][0]}), name, carrier)
        lower, fall = -max(slack - _MAX_SAG, 0.0) * UP, -min(slack, _MAX_SAG) * UP
        moves = [Detach(shifted(X_world, lower)[None], carrier, back, drop=0.0) for X_world, back in ways]
        words = Words(self.words, f"{name} hangs on {carrier}")
        return ObjectIn(self.key, name, Poses(self.key, moves), words, [carrier], sag=fall)


class StruckWith(Condition, kind="struck"):
    keeps_hold, lasts = True, False

    @property
    def words(self) -> str:
        return f"strike {self.destination} with {self.objects[0]}"

    def holds_for(self, scene: SceneState, name: str, holding: Holding) -> bool:
        """The face is down on the top: not beside the object, and not in the air over it."""
        struck = self.goal.struck
        assert struck
        tool, X_world_tool, mark = scene.cell.spec.objects[name], scene.pose(name), self._mark(scene)
        face = (X_world_tool @ striking_face(tool))[:3, 3]
        if name not in holding.values() or dist(face, mark) > struck.within or abs(face[2] - mark[2]) > CONTACT:
            return False
        # A face that is wider than the object may cover it while its own middle is off to one side.
        covers_mark = tool.piece_at((mark - X_world_tool[:3, 3]) @ X_world_tool[:3, :3], within=CONTACT) is not None
        return covers_mark or bool(scene.distances_to(struck.object, face[:2]) <= 0)

    def task(self, state: PlanState, name: str) -> ObjectIn:
        """The head strikes along its own -z, and stays there."""
        X_world_head, mark = (
            poses(about_z(ALL_ROUND), self._mark(state.scene) - _FOLLOW_THROUGH * UP),
            str(self.destination),
        )
        blow = Move(X_world_head @ np.linalg.inv(striking_face(state.cell.solids[name])), mark, _STROKE * UP)
        return ObjectIn(self.key, name, Poses(self.key, [blow]), Words(self.words, f"{mark} has been struck"), [mark])

    def _mark(self, scene: SceneState) -> Array:
        return np.array([*scene.xy(str(self.destination)), scene.top(str(self.destination))])


def striking_face(tool: Compound) -> Array:
    """In the tool's frame: its `head`, moved along the blow to the tool's surface if the file has it inside."""
    X_tool_face = tool.points[HEAD].pose
    head, blow = X_tool_face[:3, 3], -X_tool_face[:3, 2]
    points = head + np.linspace(0, 2 * tool.radius, _FACE_STEPS)[:, None] * blow
    X_tool_face[:3, 3] = points[max(int((tool.gaps(points) > _ON_SURFACE).argmax()) - 1, 0)]
    return X_tool_face
