"""The steps of a job so far, each rehearsed with the motion planner, and the cell as it will stand after them."""

from collections.abc import Collection, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np

from duomind_core import _core
from duomind_core.arrays import Array
from duomind_core.cell.cell import Cell
from duomind_core.cell.scene_state import CONTACT, UPRIGHT, SceneState
from duomind_core.errors import MotionError
from duomind_core.planning.actions import Action, Attach, Detach, Follow
from duomind_core.planning.arm_reach import reaches
from duomind_core.planning.gripper import FINGER_SPACE, HAND_SPACE, hands
from duomind_core.planning.grips import Grip
from duomind_core.planning.instructions import Carry, GoHome, Instruction, Open, Pick, Place, Withdraw
from duomind_core.planning.motion import plan_move, plan_together
from duomind_core.planning.resting import is_same_side, side_up, sides_to_keep
from duomind_core.planning.skills import Skills
from duomind_core.planning.task_plan import Outcome, PlanStep, Words
from duomind_core.poses import relative

_CONTESTED = 0.26  # two hands that work this near to each other take turns [m]
_PASSING = 0.55  # for a hand to leave a place and another to arrive there, at full speed [s]
_MAX_SITES = 8  # along a path


@dataclass(slots=True)
class Circumstances:
    """What holds for a whole plan."""

    busy: Collection[str] = ()  # arms that have other work
    picks_only: bool = False  # for a barrier protocol, or a learned policy
    tight: bool = False  # surfaces are packed as closely as can be
    barred_holders: Collection[str] = ()  # arms that must not be left holding something
    failed_grips: Sequence[tuple[str, str, Grip]] = ()  # with the arm and the object
    failures: Mapping[tuple[str, str | None], int] = field(default_factory=dict)  # by arm and object
    sides_up: dict[str, list[Array]] = field(default_factory=dict)  # that each object is to keep
    keep_out: Array = field(default_factory=lambda: np.empty((0, 3)))  # circles that goals need: x, y and radius
    reserved: Collection[str] = ()  # surfaces that goals need
    loose: Collection[str] = ()  # objects that are not to stay in a hand, unless a goal asks for that
    shared: Collection[str] = ()  # objects that a goal has two arms hold
    destinations: Mapping[str, str | None] = field(default_factory=dict)  # of each object's latest goal
    stage: Sequence[Any] = ()  # the conditions that are being worked toward
    coming: Sequence[Any] = ()  # and those of all later stages too
    yaws: Mapping[str, Array] = field(default_factory=dict)  # as in an `Assembly`
    before: Mapping[str, Collection[str]] = field(default_factory=dict)
    refusals: list[tuple[str | None, str]] = field(default_factory=list)  # the motion planner's, by object


class PlanState:
    """`do` changes it, so what may fail is tried on a `copy`."""

    def __init__(
        self, cell: Cell, committed: _core.PlanningScene, steps: Sequence[PlanStep] = (), now: float = 0.0
    ) -> None:
        """`steps` are those of an earlier plan that have yet to end, in which the first has the number 0."""
        self.cell, self.steps, self.given = cell, list(steps), Circumstances()
        self.hands: dict[str, tuple[str, Grip]] = {}  # what each arm has hold of
        self.clocks = dict.fromkeys(cell.arms, now)  # when each will be free [s]
        self.achieved: frozenset[object] = frozenset()  # tasks that leave no trace in the scene
        self._stage = 0
        self._stage_steps: tuple[int, ...] = ()  # those that fulfil the goals of the present stage
        self._barrier: tuple[int, ...] = ()  # and those of the stage before
        self._settled: frozenset[str] = frozenset()  # the objects of earlier stages
        self._sites = np.empty((0, 7))  # a step's sites, with its number, its arm's and its end
        poses = {name: X_world for step in steps for name, X_world in step.outcome.poses.items()}
        self.motion = committed.after([move for step in steps for move in step.outcome.moves], poses)
        self.scene = SceneState.of_obstacles(cell, self.motion.poses())
        for arm in cell.arms:
            if name := self.motion.load(arm):
                X_object_tcp, width = relative(self.scene.pose(name), self._tcp(arm)), self.motion.width(arm)
                self.hands[arm] = name, Grip(hands(cell)[arm], X_object_tcp, width, width)
        for index, step in enumerate(steps):
            self._record(index, step)

    def copy(self) -> Self:
        other = copy(self)
        other.steps, other.hands, other.clocks = self.steps.copy(), self.hands.copy(), self.clocks.copy()
        return other

    def become(self, other: Self) -> None:
        vars(self).update(vars(other))

    def having(self, scene: SceneState) -> Self:
        """For asking what would work there. It cannot rehearse."""
        other = self.copy()
        other.scene = scene
        return other

    def tool(self, arm: str) -> Array:
        return self.cell.tool_pose(arm, self.motion.joints(arm))

    def holders(self, name: str) -> list[str]:
        return [arm for arm, (held, _) in self.hands.items() if held == name]

    @property
    def holding(self) -> dict[str, str]:
        return {arm: name for arm, (name, _) in self.hands.items()}

    @property
    def free_arms(self) -> list[str]:
        return [arm for arm in self.cell.arms if arm not in self.hands and arm not in self.given.busy]

    def nearest_free_arms(self, xyz: Array) -> list[str]:
        """The better placed and the sooner free, the earlier."""
        bounds = reaches(self.cell)
        return sorted(self.free_arms, key=lambda arm: 4 * float(bounds[arm].awkwardness(xyz)) + self.clocks[arm] / 4)

    def sides_up(self, name: str) -> list[Array]:
        """Those that the object is to keep, whichever way it is turned meanwhile."""
        if name not in self.given.sides_up:
            self.given.sides_up[name] = sides_to_keep(self.scene, name)
        return self.given.sides_up[name]

    def is_overturned(self, name: str) -> bool:
        """Whether this plan has left it with another side up than it is to keep."""
        item, kept = self.cell.solids[name], self.given.sides_up.get(name)
        up = side_up(item, self.scene.pose(name)[:3, :3])
        return bool(kept) and not any(is_same_side(item, up, side) for side in kept or ())

    def has_failed(self, arm: str, name: str, grip: Grip) -> bool:
        failed = self.given.failed_grips
        return any((arm, name) == (who, what) and grip.is_like(how.X_object_tcp) for who, what, how in failed)

    def begin_stage(self, stage: int, settled: Collection[str]) -> None:
        """From now on, what fulfils a goal or moves one of these objects waits until the stage before has held."""
        self._barrier, self._stage_steps = self._stage_steps or self._barrier, ()
        self._stage, self._settled = stage, self._settled | frozenset(settled)

    def waits(self, arm: str, xy: Array, arrival: Array | float) -> Array:
        """How long a hand that comes to each of the points at that time waits for other hands to leave [s]."""
        passing, times = _PASSING / self.cell.spec.speed**0.5, np.broadcast_to(arrival, len(xy))[:, None]
        sites = self._sites[(self._sites[:, 5] != self.cell.index(arm)) & (self._sites[:, 6] > times.min() - passing)]
        near = np.linalg.norm(xy[:, None, :2] - sites[:, :2], axis=2) < _CONTESTED
        meets = near & (np.abs(sites[:, 6] - times) < passing)
        waits: Array = np.where(meets, sites[:, 6] + passing - times, 0.0).max(1, initial=0.0)
        return waits

    def last_moved(self, name: str) -> float:
        """When the object will have come to lie where it does [s]."""
        return next((step.outcome.end for step in reversed(self.steps) if name in step.outcome.poses), 0.0)

    def do(
        self,
        arm: str,
        instruction: Instruction,
        action: Action | None,
        name: str | None,
        words: Words,
        *,
        fulfils: bool = False,
        poses: Mapping[str, Array] | None = None,
        after: Collection[int] = (),
    ) -> None:
        """Adds a step. Raises MotionError if the motion planner finds no move for it.

        `poses` are of what it moves without carrying it. A step that `fulfils` a goal keeps to the order of stages.
        It comes `after` those steps, beside the ones that it must follow.
        """
        arms = [arm, *(other for other in self.holders(str(name)) if other != arm and isinstance(instruction, Carry))]
        try:
            moves = self._rehearse(arms, instruction, action)
        except MotionError as error:
            told = str(instruction).replace(" it ", f" {name} ", 1)
            self.given.refusals.append((name, f"{arm} cannot {told}: {error}"))
            raise
        before, load = self.scene, self.motion.load(arm)
        earlier, self.motion, changes = self.motion, self.motion.after(moves), {}
        if load and not isinstance(instruction, Open):
            X_world = self.motion.poses()[before.index[load] - len(before.names)]
            riders = before.contents(load) if isinstance(action, Follow) else []
            changes = {each: X_world @ relative(before.pose(load), before.pose(each)) for each in (load, *riders)}
        if changes := changes | dict(poses or {}):
            self.scene = before.having(changes)
            self.motion = self.motion.after(self._retreats(earlier, changes), changes)
        hold = None if isinstance(action, Detach) or isinstance(instruction, Open) else self.hands.get(arm)
        if isinstance(action, Attach):
            action = self._as_taken(arm, action, before)
            hold = action.object, action.grips[0]
        elif isinstance(action, Detach) and load:
            action = self._as_set_down(arm, action, load, before)
        outcome = Outcome(self._occupied(arm, action, name, before), changes, hold, tuple(moves))
        self._add(PlanStep(arm, instruction, name, words, action, tuple(after), outcome=outcome), arms, fulfils=fulfils)

    def let_go(self, arms: Sequence[str], words: Words, poses: Mapping[str, Array] | None = None) -> None:
        """All open before any leaves. `poses` are of what then falls."""
        name = self.hands[arms[0]][0]
        for arm in arms:
            self.do(arm, Open(self.hands[arm][1].opened), None, name, words, fulfils=len(self.holders(name)) == 1)
        for arm in arms:
            self.do(arm, Withdraw(), None, name, words, poses=poses)

    def send_hands_away(self, xy: Array, radius: float, words: Words, *, but: Collection[str]) -> None:
        """No claim covers an object that falls or swivels, and a container's hollow is part of a load."""
        for arm, last in {step.arm: step for step in self.steps}.items():
            apart = np.linalg.norm(last.outcome.sites[-1, :2] - xy)
            if arm not in (*but, *self.hands) and last.instruction != GoHome() and apart < radius + HAND_SPACE:
                moves = self._rehearse([arm], GoHome(), None)
                self.motion, end = self.motion.after(moves), self.clocks[arm] + moves[0].seconds
                outcome = Outcome(np.array([(*xy, radius, 0.0)]), moves=tuple(moves), end=end)
                self.steps.append(PlanStep(arm, GoHome(), None, Words("go home", words.subgoal), outcome=outcome))
                self._record(len(self.steps) - 1, self.steps[-1])

    def allow_any_order(self, layer: tuple[str, int]) -> None:
        """The last step may change places with others onto that layer."""
        step = self.steps[-1]
        after = tuple(index for index in step.after if self.steps[index].outcome.layer != layer or index in step.awaits)
        self.steps[-1] = replace(step, after=after, outcome=replace(step.outcome, layer=layer))

    def _as_taken(self, arm: str, attach: Attach, before: SceneState) -> Attach:
        """Just as it was rehearsed, since later steps count on the grip."""
        X_object_tcp = relative(before.pose(attach.object), self._tcp(arm))
        grips = (replace(attach.grips[0], X_object_tcp=X_object_tcp),)
        keeps_posture = attach.postures is not None or self._is_slanted(arm)
        return replace(
            attach, grips=grips, postures=self.motion.joints(arm)[None] if keeps_posture else None, exact=True
        )

    def _as_set_down(self, arm: str, detach: Detach, name: str, before: SceneState) -> Detach:
        """Just as it was rehearsed, since later steps count on the pose. Raises MotionError if the hand is trapped."""
        if self._is_slanted(arm):
            self._rehearse([arm], Withdraw(), None)
            detach = replace(detach, postures=self.motion.joints(arm)[None])
        elif detach.on_top:
            return detach
        X_world_anchor = before.pose(detach.anchor) if detach.anchor else np.eye(4)
        misses = np.abs(X_world_anchor @ detach.poses - self.scene.pose(name)).max((1, 2))
        return replace(detach, poses=detach.poses[[misses.argmin()]])

    def _tcp(self, arm: str) -> Array:
        return self.tool(arm) @ np.linalg.inv(hands(self.cell)[arm].X_tcp_tool)

    def _is_slanted(self, arm: str) -> bool:
        """Such a hand is near its arm's limits, and in another posture it might not get away."""
        return bool(-self._tcp(arm)[2, 2] < UPRIGHT)

    def _rehearse(self, arms: list[str], instruction: Instruction, action: Action | None) -> list[_core.Move]:
        """Other arms can make room, unless they have hold of something."""
        requests = [Skills(self.cell, self.motion, arm).requests(instruction, action) for arm in arms]
        if len(arms) > 1:
            return plan_together(self.motion, arms, [own[0] for own in requests])
        search = partial(self.motion.plan, arms[0], through_arms=True, except_arms=self.hands.keys() - set(arms))
        return [plan_move(self.cell, self.motion, arms[0], requests[0], search)[1]]

    def _retreats(self, earlier: _core.PlanningScene, changes: Collection[str]) -> list[_core.Move]:
        """Idle arms will have left before objects come to where their hands are. For rehearsal, they go home."""
        moves: list[_core.Move] = []
        rows = [self.scene.index[name] for name in changes]
        for arm in self.free_arms:
            hand = self.cell.tool_pose(arm, earlier.joints(arm))[:3, 3]
            is_near = (
                np.linalg.norm(self.scene.centres[rows] - hand, axis=1) < self.scene.radii[rows] + _CONTESTED
            ).any()
            if is_near and (earlier.joints(arm) == self.motion.joints(arm)).all():
                request = Skills(self.cell, earlier, arm).requests(GoHome())[0]
                moves += filter(None, [earlier.plan(arm, request, through_arms=True).move])
        return moves

    def _occupied(self, arm: str, action: Action | None, name: str | None, before: SceneState) -> Array:
        """Around the object, where the step takes it or leaves it. A path occupies both its ends."""
        if name is None:
            points = self.tool(arm)[None, :3, 3]
            if isinstance(action, Follow) and action.traced:
                points = action.poses[:: -(-len(action.poses) // _MAX_SITES), :3, 3]
            return np.insert(points, 2, 0.0, axis=1)
        scenes = (before, self.scene) if isinstance(action, Follow) else (self.scene,)
        return np.array([(*scene.xy(name), scene.radius(name), scene.top(name)) for scene in scenes])

    def _add(self, step: PlanStep, arms: list[str], *, fulfils: bool) -> None:
        """It follows the steps that share its object or its sites, and its arm's own."""
        index, sites, theirs = len(self.steps), step.outcome.sites[:, None], self._sites
        room = np.where(np.abs(theirs[:, 3] - sites[..., 3]) < CONTACT, FINGER_SPACE, HAND_SPACE)
        near = np.linalg.norm(theirs[:, :2] - sites[..., :2], axis=2) < theirs[:, 2] + sites[..., 2] + room
        after = set(theirs[near.any(0), 4].astype(int).tolist())
        if step.object is None:  # An empty hand changes nothing, so among those any order will do.
            after = {earlier for earlier in after if self.steps[earlier].object}
        latest = {
            other.arm: number for number, other in enumerate(self.steps) if step.object and other.object == step.object
        }
        after |= set(latest.values())
        # Only of picks and places is it known beforehand just how they will leave things.
        awaits = {
            earlier
            for earlier in after
            if self.steps[earlier].arm != step.arm
            and not all(isinstance(one.instruction, Pick | Place) for one in (step, self.steps[earlier]))
        }
        if fulfils or (step.object in self._settled and not isinstance(step.instruction, Withdraw)):
            awaits |= {earlier for earlier in self._barrier if self.steps[earlier].arm != step.arm}
            after |= set(self._barrier)
            step = replace(step, stage=self._stage)
        after |= set(step.after)
        start = max([*(self.clocks[arm] for arm in arms), *(self.steps[earlier].outcome.end for earlier in awaits)])
        end = max([start + step.outcome.moves[0].seconds, *(self.steps[earlier].outcome.end for earlier in after)])
        end += float(self.waits(step.arm, sites[-1], end)[0])
        step = replace(
            step, after=tuple(sorted(after)), awaits=tuple(sorted(awaits)), outcome=replace(step.outcome, end=end)
        )
        self.steps.append(step)
        self._stage_steps += (index,) if fulfils else ()
        self.clocks |= dict.fromkeys(arms, end)
        self._record(index, step)

    def _record(self, index: int, step: PlanStep) -> None:
        sites, end = step.outcome.sites, step.outcome.end
        labels = np.tile((index, self.cell.index(step.arm), end), (len(sites), 1))
        self._sites = np.vstack((self._sites, np.hstack((sites, labels))))
        self.clocks[step.arm] = max(end, self.clocks[step.arm])
        self.hands.pop(step.arm, None)
        if step.outcome.hold:
            self.hands[step.arm] = step.outcome.hold
