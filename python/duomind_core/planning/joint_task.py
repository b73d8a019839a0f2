"""The task of opening or closing what has a joint: a drawer, a door or a hinged lid."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product, takewhile

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.scene_state import CONTACT, UPRIGHT, SceneState
from duomind_core.cell.solids import JointSpec
from duomind_core.errors import CellError
from duomind_core.planning import causes
from duomind_core.planning.actions import Attach, Follow
from duomind_core.planning.grasps import HALF_TURN, load_clearance
from duomind_core.planning.gripper import hands
from duomind_core.planning.grips import Grip, Grips, first_with_room, offered_grips, takeable
from duomind_core.planning.hand_room import HandRoom
from duomind_core.planning.instructions import Perform
from duomind_core.planning.level_carry import take_hold
from duomind_core.planning.lids import joint_position
from duomind_core.planning.move_request import Touches
from duomind_core.planning.plan_state import PlanState
from duomind_core.planning.postures import ROOMS, postures_along
from duomind_core.planning.resting import first_met
from duomind_core.planning.task_plan import Words
from duomind_core.planning.tasks import Effort, Task, Way
from duomind_core.poses import about_axis, relative

# Fingers that close along a hinge's axis let the object turn between them, so the hand need not follow all of it.
_TURNS = (1.0, 0.5, 0.0, -0.25)
_STEPS = 32
_MOVES = (1, 2, 6)  # Each is planned around the contents as they lie when it begins, and a wrist may follow them in.
_ARC_STEP = 0.04  # rad
_PACE = 0.55  # a joint does not give way to an arm that strays at speed
_FORCE = 50.0  # N, or the back end's limit: a joint's friction and inertia are no obstacle to yield to
_ROUND_THE_HINGE = np.radians([25, -25, 50, -50, 75, -75, 100, -100, 125, -125]).tolist()
_FURNITURE = 0.02  # a fixture this near the closed object belongs to it [m]
_STOP_GAP = {"slide": 0.001, "hinge": 0.004}  # the hand ends this short of an end stop [m, rad]
_TIPPED = 0.15  # A lid is left to fall only where gravity has this share of its greatest leverage.
_NEARLY_OPEN = (0.92, 0.84)  # shares of the travel that still count as open
_GRAZE = -CONTACT / 2  # as a gap, it lets things slide along what they rest on


@dataclass(eq=False)
class JointAt(Task):
    key: str
    name: str
    joint: JointSpec
    opens: bool
    words: Words
    needs: Collection[str] = ()

    def __post_init__(self) -> None:
        self.object = self.name

    def ends(self, state: PlanState, arm: str | None = None) -> tuple[Array, Array]:
        scene, item = state.scene, state.cell.spec.objects[self.name]
        handle = (*item.grasps[0].xyz, 1.0)
        return scene.pose(self.name)[:3] @ handle, self._poses(scene, self._ends(scene)[:1])[0, :3] @ handle

    def blockers(self, state: PlanState) -> list[str]:
        return [met[1]] if (met := self._collision(state.scene)) and met[0] == self.name else []

    def ways(self, state: PlanState, arm: str | None, effort: Effort) -> Iterator[Way]:
        scene, name = state.scene, self.name
        if effort != Effort.RELAYED or self._collision(scene):
            return
        arms, moving = state.nearest_free_arms(self.ends(state)[0]), [name, *scene.contents(name)]
        for end, room, as_declared, arm in product(self._ends(scene), ROOMS, (True, False), arms):
            positions, hand_room = (
                np.linspace(joint_position(scene, name), end, _STEPS + 1),
                HandRoom(scene, arm, moving),
            )
            for (grip,), turn in product(takeable(scene, arm, name, self._grips(state, arm, as_declared)), _TURNS):
                if turn != 1 and not self._swivels(grip):
                    continue
                path = self._hand_path(scene, scene.pose(name) @ grip.X_object_tcp, positions, turn)
                if not (last := self._last_needed(scene, hand_room, grip, path, positions)):
                    continue
                X_world = self._poses(scene, positions[last : last + 1])[0]
                if (
                    first_with_room(hand_room, name, replace(grip, X_object_tcp=relative(X_world, path[last])), X_world)
                    is None
                ):
                    continue  # It could not back off.
                if len(postures := postures_along(scene, arm, grip, path[: last + 1], moving, room)):
                    attach = Attach(name, (grip,), postures, swivels=turn != 1)
                    for count in _MOVES if moving[1:] else _MOVES[:1]:
                        stops = np.linspace(positions[0], positions[last], count + 1)[1:]
                        yield partial(self._work, arm=arm, attach=attach, stops=stops, end=end, turn=turn)

    def refusal(self, state: PlanState) -> CellError:
        scene, name, when = state.scene, self.name, f"as {self.name} {'opens' if self.opens else 'closes'}"
        if met := self._collision(scene):
            what = f"{met[1]} would be struck" if met[0] == name else f"{met[0]} would run into {met[1]}"
            return CellError(self.key, f"{what} {when}")
        if error := causes.rehearsal_refusal(state, name, self.key):
            return error
        cause = f"no free arm can take hold of {name}, follow its joint far enough and back off"
        suspects = causes.suspects(scene, self.ends(state), [name, *scene.contents(name)])
        if names := causes.in_the_way(scene, lambda cleared: self.seems_feasible(state.having(cleared)), suspects):
            return CellError(self.key, f"{cause}; {' and '.join(names)} would be in the way")
        return causes.cannot_hold(scene, name, self.key, cause)

    def _work(self, state: PlanState, *, arm: str, attach: Attach, stops: Array, end: float, turn: float) -> None:
        name, joint, words = self.name, self.joint, self.words
        if joint.hinge:
            state.send_hands_away(state.scene.xy(name), 3 * state.scene.radius(name), words, but=[arm])
        take_hold(state, arm, attach, words)
        X_tcp_tool = hands(state.cell)[arm].X_tcp_tool
        for stop in stops:
            scene, now = state.scene, joint_position(state.scene, name)
            positions = np.linspace(now, stop, 2 + int(abs(stop - now) / _ARC_STEP) * bool(joint.hinge))[1:]
            poses = self._poses(scene, positions)
            if attach.swivels:
                poses = (
                    self._hand_path(scene, state.tool(arm) @ np.linalg.inv(X_tcp_tool), positions, turn) @ X_tcp_tool
                )
            poses = relative(scene.pose(joint.to), poses) if joint.to else poses
            follow = Follow(poses, joint.to, self._touches(scene, stop - now), pace=_PACE, max_force=_FORCE)
            moved = self._moved(scene, stop)
            state.do(arm, Perform(words.sentence), follow, name, words, fulfils=stop == stops[-1], poses=moved)
        state.let_go([arm], words, self._moved(state.scene, end))

    def _moved(self, scene: SceneState, position: float) -> dict[str, Array]:
        change = self._poses(scene, [position])[0] @ np.linalg.inv(scene.pose(self.name))
        return {each: change @ scene.pose(each) for each in (self.name, *scene.contents(self.name))}

    def _touches(self, scene: SceneState, travel: float) -> Touches:
        """Its joint, not the guard, keeps it clear of the furniture that it belongs to."""
        name, clearance = self.name, load_clearance(scene.cell)
        radius = scene.solids[name].radius
        reach = radius + clearance + abs(travel) * (1 if self.joint.slide else 2 * radius)
        around = scene.select(~scene.is_object & (scene.distances(scene.xy(name)) < reach))
        touches: Touches = dict.fromkeys(
            [*around, *scene.floor_near(name, clearance), *filter(None, [self.joint.to])], "load"
        )
        return touches | dict.fromkeys([name, *scene.contents(name)], "gripper")

    def _ends(self, scene: SceneState) -> list[float]:
        gap = _STOP_GAP["slide" if self.joint.slide else "hinge"]
        ends = [self.joint.open - gap if self.opens else gap]
        if self.opens and abs(self._leverage(scene, np.array(ends))[0]) < _TIPPED / 10:
            ends += [share * self.joint.open for share in _NEARLY_OPEN]  # It stays where it is left.
        return ends

    def _poses(self, scene: SceneState, positions: Collection[float]) -> Array:
        poses: Array = scene.closed_pose(self.name) @ np.array(list(map(self.joint.motion, positions)))
        return poses

    def _swivels(self, grip: Grip) -> bool:
        return bool(self.joint.hinge and abs(grip.X_object_tcp[:3, 1] @ self.joint.axis) > UPRIGHT)

    def _grips(self, state: PlanState, arm: str, as_declared: bool) -> Iterator[Grips]:
        """Fingers that close along the hinge pinch the same two faces from whichever side the hand comes."""
        for angle, grip in product(
            [0.0] if as_declared else _ROUND_THE_HINGE, offered_grips(hands(state.cell)[arm], self.name)
        ):
            turned = replace(grip, X_object_tcp=grip.X_object_tcp.copy())
            turned.X_object_tcp[:3, :3] = about_axis(self.joint.axis, angle) @ grip.X_object_tcp[:3, :3]
            fits = as_declared or (
                self._swivels(grip) and not grip.hand.runs_into(self.name, turned.X_object_tcp, grip.width)
            )
            if fits and not state.has_failed(arm, self.name, turned):
                yield (turned,)

    def _collision(self, scene: SceneState) -> tuple[str, str] | None:
        """What would run into what. The object's own furniture is for its joint to keep it clear of."""
        name, contents = self.name, scene.contents(self.name)
        path = self._poses(scene, np.linspace(joint_position(scene, name), self._ends(scene)[0], 4 * _STEPS))
        others = [other for other in scene.names if other != name and other not in contents]
        for each in contents:
            if met := first_met(scene, each, path @ relative(scene.pose(name), scene.pose(each)), others, gap=_GRAZE):
                return each, met
        furniture = (other for other in others if other in scene.cell.spec.fixtures)
        own = {
            other
            for other in furniture
            if first_met(scene, name, scene.closed_pose(name)[None], [other], gap=_FURNITURE)
        }
        met = first_met(
            scene, name, path, (other for other in others if other not in (self.joint.to, *own)), gap=_GRAZE
        )
        return (name, met) if met else None

    def _hand_path(self, scene: SceneState, X_world_tcp: Array, positions: Array, turn: float) -> Array:
        """The poses of a hand that holds the object now, as the joint goes through these positions."""
        now = joint_position(scene, self.name)
        path: Array = self._poses(scene, positions) @ relative(self._poses(scene, [now])[0], X_world_tcp)
        if self.joint.hinge:
            axis = scene.closed_pose(self.name)[:3, :3] @ self.joint.axis
            path[:, :3, :3] = [
                about_axis(axis, turn * (position - now)) @ X_world_tcp[:3, :3] for position in positions
            ]
        return path

    def _last_needed(self, scene: SceneState, room: HandRoom, grip: Grip, path: Array, positions: Array) -> int | None:
        """The path's end if the hand has room all the way, or else the first point from which it falls the rest."""

        def has_room(X_world: Array) -> bool:
            both = np.array([X_world, X_world @ HALF_TURN])
            return any(room.has(X_world_tcp, grip.opened, np.zeros(3)) for X_world_tcp in both[room.may_reach(both)])

        if (reached := len(list(takewhile(has_room, path)))) == len(path):
            return reached - 1
        falling = self._leverage(scene, positions) * np.sign(positions[-1] - positions[0]) > _TIPPED
        return next((index for index in range(1, reached) if falling[index:].all()), None)

    def _leverage(self, scene: SceneState, positions: Array) -> Array:
        """How hard gravity turns a hinged object toward larger positions, from -1 to 1."""
        joint, offset = self.joint, scene.solids[self.name].centroid - self.joint.at
        if not joint.hinge or not offset.any():
            return np.zeros(len(positions))
        R_world, lever = scene.closed_pose(self.name)[:3, :3], offset / np.linalg.norm(offset)
        levers = np.array([R_world @ about_axis(joint.axis, position) @ lever for position in positions])
        leverage: Array = np.cross(levers, [0, 0, -1]) @ (R_world @ joint.axis)
        return leverage
