"""Turns an action into requests for the motion planner, and an instruction that has none into an action."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import takewhile
from math import cos, dist, hypot, pi, radians, sin, sqrt
from typing import Any

import numpy as np

from duomind_core._core import PlanningScene
from duomind_core.arrays import Array
from duomind_core.cell.cell import Cell
from duomind_core.cell.scene_state import CONTACT, UP, UPRIGHT, SceneState
from duomind_core.errors import MotionError
from duomind_core.planning import corridors
from duomind_core.planning import instructions as told
from duomind_core.planning.actions import RELEASE_HEIGHT, Action, Attach, Detach, Follow, Move
from duomind_core.planning.arm_reach import reaches
from duomind_core.planning.corridors import corridor
from duomind_core.planning.grasps import half_extent, load_clearance, why_too_heavy, why_ungraspable
from duomind_core.planning.gripper import hands
from duomind_core.planning.grips import STEEP, from_above, takeable, ways_out
from duomind_core.planning.move_request import Corridor, MoveRequest, Touches
from duomind_core.planning.resting import (
    ALL_ROUND,
    lowered,
    own_yaw,
    shifted,
    side_up,
    standing_poses,
    turns_with,
    would_tip,
)
from duomind_core.planning.surfaces import destination, open_column
from duomind_core.poses import relative
from duomind_core.runtime.controller import with_floor

# Between each finger and the object [m]: when the hand arrives to grasp, and when it starts to leave.
_GAP_ON_ARRIVAL, _GAP_ON_LEAVING = 0.003, 0.002
_FINGER_ROOM, _ROOM_BESIDE_PARTS = 0.01, 0.008  # and on the way in, where there is room
_LIFT = 0.08
HURDLES = (0.0, 0.05, 0.1, 0.15, 0.2, 0.3)  # further rises of a level carry, to pass over what is on the way [m]
_LEEWAY = 0.01  # by which what a load is set on may be higher or lower than planned [m]
_SWING = 30.0  # about the hand's greatest acceleration [m/s²]
_DOWN = np.diag([1.0, -1.0, -1.0])
_NEAR_BASE = 0.25
_PINCH, _BESIDE = 0.003, 0.05  # a point this near a piece is in it, or beside it [m]
_SAME_POSTURE = 0.3  # rad
_REGRASP = 0.04  # m
_LEAD_IN = 0.02  # to a path that touches something [m]
_REFUGES = 150
_LONGEST_LINE = 500.0  # s, within what the planner can time
_LEANING = (0.72, 0.2)  # of the tool from the shoulder, ahead and above, as shares of the arm's radius


class Skills:
    """For one arm, in the cell as it will stand when that arm's turn comes."""

    def __init__(self, cell: Cell, planning_scene: PlanningScene, arm: str) -> None:
        self._cell, self._arm = cell, arm
        self._scene = SceneState.of_obstacles(cell, planning_scene.poses())
        self._q, self._width, self._load = (
            planning_scene.joints(arm),
            planning_scene.width(arm),
            planning_scene.load(arm),
        )
        self._carried = {name for name in map(planning_scene.load, cell.arms) if name}
        self._hand, self._reach = hands(cell)[arm], reaches(cell)[arm]
        self._X_tcp_tool = self._hand.X_tcp_tool
        self._X_world_tool = cell.tool_pose(arm, self._q)
        self._X_world_tcp = self._X_world_tool @ np.linalg.inv(self._X_tcp_tool)
        # What a shape must keep from an obstacle, with a little to spare.
        self._clearance = cell.spec.margins.fixtures + cell.spec.tracking.at_rest + 0.003

    def requests(
        self, instruction: told.Instruction, action: Action | None = None, *, off_contact: Corridor | None = None
    ) -> list[MoveRequest]:
        """Ways to carry out the action, or else the instruction, best first. Raises MotionError if there is none.

        `off_contact` leads off what the arm presses on.
        """
        requests = list(map(self._for_gripper, self._act(action) if action else self._obey(instruction)))
        if off_contact and isinstance(instruction, told.Open):  # The fingers open along what the arm presses on.
            (request,) = requests
            touches = off_contact.touches | (request.approach.touches if request.approach else {})
            return [replace(request, approach=Corridor(0, touches))]
        if off_contact:
            free = [one for one in requests if not one.straight and (one.poses is not None or one.joints is not None)]
            requests = [replace(request, departure=off_contact) for request in free] + requests
        return self.completed(requests)

    def completed(self, requests: Sequence[MoveRequest]) -> list[MoveRequest]:
        """Followed by their variants with each other way out, and all at a pace that the load bears."""
        leaving = [request for request in requests if request.departure]
        requests = [
            *requests,
            *(replace(request, departure=way) for way in self._departures[1:] for request in leaving),
        ]
        return [replace(self._for_gripper(request), pace=min(request.pace, self._pace())) for request in requests]

    def _act(self, action: Action) -> list[MoveRequest]:
        if isinstance(action, Attach):
            return self._attach(action)
        X_world_anchor = self._scene.pose(action.anchor) if action.anchor else np.eye(4)
        poses = X_world_anchor @ action.poses
        if isinstance(action, Follow):
            return [self._follow(action, self._X_world_tool @ poses if action.from_tool else poses)]
        if self._load is None and not isinstance(action, Detach):
            goal = self._near_posture(poses, action.postures)
            return [MoveRequest(**goal, departure=self._departure, width=action.width, dwell=action.dwell)]
        return [self._bring(action, poses, X_world_anchor)]

    def _obey(self, instruction: told.Instruction) -> list[MoveRequest]:
        match instruction:
            case told.MoveTo(X_world, position_only=True):
                # The present rotation is the best guess at where a load will lie.
                X_world_tool = np.column_stack((self._X_world_tool[:, :3], np.array(X_world)[:, 3]))
                posed = replace(instruction, X_world=tuple(map(tuple, X_world_tool)), position_only=False)
                return [replace(request, position_only=True) for request in self._obey(posed)]
            case told.Pick(name):
                return [request for action in self._picks(name) for request in self._act(action)]
            case told.TakeHold(name, at):
                picks = self._picks(name, at - self._cell.solids[name].centre)
                return [request for action in picks for request in self._act(action)]
            case told.Place() | told.PlaceRelative():
                requests = [request for action in self._places(instruction) for request in self._act(action)]
                return [way for one in requests for way in self._level(one)] if self._is_filled() else requests
            case told.Carry(_, X_world):
                return self._act(Follow(np.array([X_world])))
            case told.Trace(poses, speed, touch):
                touches: Touches = dict.fromkeys(touch, "gripper")
                return self._act(Follow(np.array(poses), touches=touches, speed=speed, traced=True))
            case told.MoveTo(straight=True):
                return [self._move_linear(instruction)]
            case told.MoveTo(X_world):
                return [self._move_to(np.array(X_world), straight=False)]
            case told.MoveJoints(q):
                return [MoveRequest(joints=np.array(q), departure=self._departure)]
            case told.GoHome():
                return [MoveRequest(joints=self._cell.row(self._arm, self._cell.start), departure=self._departure)]
            case told.Withdraw() if self._is_filled():
                rise = max(self._departure.length + _LEEWAY, _LIFT) if self._departure else 0.0
                return [self._move_to(shifted(self._X_world_tool, rise * UP), straight=True)]
            case told.Withdraw():
                return self._withdraw()
            case told.Open(width):
                width = self._hand.opening(width)
                if self._load and width < self._hand.opening(self._width + 2 * _GAP_ON_LEAVING):
                    raise MotionError(f"an opening of {width * 1e3:.0f} mm would not let go of {self._load}")
                inside = self._load or self._between_fingers()
                opens = width >= self._width or not self._hand.gripper.stroke
                contact = Corridor(0, self._grazed() | {inside: "gripper"}) if inside and opens else None
                return [MoveRequest(final_width=width, grip="release", approach=contact)]
            case told.Grasp():
                return [self._grasp()]
            case told.Act() | told.Perform():
                raise MotionError("no built-in skill follows a sentence")

    def _for_gripper(self, request: MoveRequest) -> MoveRequest:
        """One without a stroke leaves the arm's fingers, if it has any, where they are."""
        if self._hand.gripper.stroke:
            return request
        departure, approach = (way and replace(way, width=None) for way in (request.departure, request.approach))
        return replace(request, departure=departure, approach=approach, width=None, final_width=None)

    def refuge(self) -> MoveRequest:
        """Any of many postures, nearby ones first, for an arm that must get out of the way."""
        robot = self._cell.robots[self._arm]
        random, kept = np.random.default_rng(0), self._reach.swing + 1
        anchors = np.where(np.arange(_REFUGES)[:, None] % 2, self._q, [*self._q[:kept], *robot.ready[kept:]])
        scattered = anchors + random.normal(size=anchors.shape) * np.linspace(0.1, 1.2, _REFUGES)[:, None]
        inside = np.clip(scattered, robot.lower + 0.1, robot.upper - 0.1)
        home = self._cell.row(self._arm, self._cell.start)
        joints = np.vstack((self._nearby(), home, inside))
        return MoveRequest(joints=joints, outside_zones=True, departure=self._departure, pace=self._pace())

    def retreat(self) -> MoveRequest:
        """Postures on the way home. They leave the arm on its own side, and well placed for its next job."""
        raised, *_, home = np.vstack((self._nearby(), self._cell.row(self._arm, self._cell.start)))
        return replace(self.refuge(), joints=np.linspace(raised, home, 9))

    def standing_by(self, point: Array) -> MoveRequest:
        """At a point of a move that is to come: its joints, and for an empty hand its opening, which comes last."""
        width = None if self._load else float(point[-1])
        request = MoveRequest(joints=point[: len(self._q)], width=width, outside_zones=True, departure=self._departure)
        return self.completed([request])[0]

    def turn_from(self, other: str) -> MoveRequest:
        """Postures in which the whole arm leans away from another's base."""
        cell, swing = self._cell, self._reach.swing
        robot, X_world_base = cell.robots[self._arm], cell.bases[self._arm]
        drawn_in = np.array([*self._q[:swing], *robot.ready[swing:]])
        X_base_shoulder, X_base_tool = robot.joint_poses(drawn_in)[swing], robot.fk(drawn_in)
        # The elbow goes ahead of the base, and the hand stays high.
        heading = np.arctan2(*(X_base_tool - X_base_shoulder)[1::-1, 3])
        ahead, above = self._reach.radius * np.array(_LEANING)
        X_base_tool[:3, 3] = X_base_shoulder[:3, 3] + (ahead * cos(heading), ahead * sin(heading), above)
        leaning = solution.q if (solution := robot.ik(X_base_tool, drawn_in)).solved else drawn_in
        x, y, _, _ = X_base_shoulder[:, 3] - np.linalg.solve(X_world_base, cell.bases[other][:, 3])
        turns = (np.arctan2(y, x) - heading + np.array([0.0, 0.5, -0.5, 1.0, -1.0])) * np.sign(X_base_shoulder[2, 2])
        joints = np.tile(leaning, (len(turns), 1))
        swung = (leaning[swing] + turns + pi) % (2 * pi) - pi
        joints[:, swing] = swung.clip(robot.lower[swing] + 0.1, robot.upper[swing] - 0.1)
        return replace(self.refuge(), joints=joints)

    def _pace(self) -> float:
        """Slow enough that a load whose centre is off the line between the fingertips does not swivel about it."""
        if self._load is None or (fingers := self._hand.fingers) is None:
            return 1.0  # Other grippers' moves are slowed once they are planned.
        if (item := self._cell.spec.objects[self._load]).joint:
            return 1.0  # Its joint keeps it from turning.
        x, _, z, _ = relative(self._X_world_tcp, self._scene.pose(self._load)) @ (*item.centroid, 1.0)
        torque = item.mass * hypot(x, z + fingers.retreat(self._width)) * _SWING * self._cell.spec.speed
        return sqrt(fingers.swivel_moment / max(torque, fingers.swivel_moment))

    def _is_filled(self) -> bool:
        return bool(self._load and self._scene.filling(self._load))

    def _level(self, request: MoveRequest) -> list[MoveRequest]:
        """The same set-down on straight lines, up, across and down, so that what is in the load stays there."""
        assert request.poses is not None
        start = self._X_world_tool
        end = request.poses[(request.poses[:, :3, :3] * start[:3, :3]).sum((1, 2)).argmax()]  # the least turned
        touches = {
            name: part for way in (request.departure, request.approach) if way for name, part in way.touches.items()
        }
        touches |= dict.fromkeys(self._scene.contents(self._held()), "gripper")
        line = replace(request, straight=True, departure=None, approach=Corridor(0, touches))
        heights = max(start[2, 3] + _LIFT * bool(request.departure), end[2, 3] + _LIFT) + np.array(HURDLES)
        corners = ([shifted(X, (height - X[2, 3]) * UP) for X in (start, end)] for height in heights)
        return [replace(line, poses=np.array([*above, end])) for above in corners]

    def _held(self) -> str:
        if self._load is None:
            raise MotionError("it holds nothing")
        return self._load

    def _picks(self, name: str, offset: Array | None = None) -> list[Attach]:
        """From above, with the plainest grips that have room. `offset` moves them, in the object's frame."""
        if reason := why_ungraspable(self._scene, name, self._arm):
            raise MotionError(reason)
        scene = self._scene.without(self._carried - {name})
        roomy = takeable(scene, self._arm, name, from_above(scene, self._arm, name)) if offset is None else iter(())
        if (best := next(roomy, None) or next(from_above(scene, self._arm, name), None)) is None:
            raise MotionError(why_too_heavy(scene, self._arm, name) or "no grasp of it bears its weight")
        rank, shift = best[0].rank, np.zeros(3) if offset is None else offset
        return [
            Attach(name, tuple(replace(grip, X_object_tcp=shifted(grip.X_object_tcp, shift)) for grip in grips))
            for grips in takewhile(lambda grips: grips[0].rank <= rank, from_above(scene, self._arm, name))
            if grips[0].rank == rank
        ]

    def _places(self, place: told.Place | told.PlaceRelative) -> list[Detach]:
        """In a container that the hand does not fit into, the load may have to fall the last bit."""
        scene, name = self._scene, self._held()
        item, R_world_object = self._cell.solids[name], scene.pose(name)[:3, :3]
        xy, support = destination(scene, self._arm, name, place, self._carried)
        R_object_tcp = R_world_object.T @ self._X_world_tcp[:3, :3]
        if -(up := side_up(item, R_world_object)) @ R_object_tcp[:, 2] < STEEP:
            up = side_up(item, _DOWN @ R_object_tcp.T)  # It has stopped in mid-swing.
        yaws = ALL_ROUND + own_yaw(scene, support) * scene.involves_mesh(support)
        if isinstance(place, told.Place) and place.yaw_deg is not None:
            yaws = np.array([radians(place.yaw_deg)])
        poses = standing_poses(item, turns_with(item, up, yaws), np.array([*xy, scene.top(support)]))
        if isinstance(place, told.Place) and place.onto:
            poses = self._lowered(poses, _LEEWAY, onto=support)
        else:
            poses = self._lowered(poses, self._lift_over(poses, top=support), onto=support)
        most = (place.drop if isinstance(place, told.Place) else told.MAX_DROP) * bool(scene.solids[support].wall)
        return [Detach(poses, drop=drop) for drop in np.unique([RELEASE_HEIGHT, *np.arange(most, 0, -0.01)]).tolist()]

    def _lift_over(self, X_world_object: Array, top: str) -> float:
        """What takes the load from there to above that solid, and above any other that it may come to bridge."""
        scene, name = self._scene, self._held()
        item, level = scene.solids[name], scene.top(top)
        xy = item.centre_at(X_world_object[0])[:2]
        piers = scene.select((scene.distances(xy) < item.radius) & scene.is_object, without=self._carried)
        tops = [scene.top(other) for other in piers if scene.bottom(other) < level + CONTACT] * (
            not scene.solids[top].wall
        )
        return max([level, *tops]) - item.lowest(X_world_object[0]) + _LEEWAY

    def _lowered(self, X_world_object: Array, lift: float, *, onto: str | None, anchor: str | None = None) -> Array:
        """The load may come to rest on something other than `onto` only if it stays there."""
        scene, name = self._scene, self._held()
        poses, under = lowered(scene, name, X_world_object, lift, self._carried - {anchor})
        if len(poses) and onto not in (None, under):
            poses = poses[[not would_tip(scene.having({name: X_world}), [name]) for X_world in poses]]
        if not len(poses):
            raise MotionError(f"{under} is in the way" if under else "there is no surface at that point")
        return poses

    def _attach(self, attach: Attach) -> list[MoveRequest]:
        if self._load is not None:
            raise MotionError(f"it already holds {self._load}")
        name, hand, first = attach.object, self._hand, attach.grips[0]
        item, X_world_object = self._cell.solids[name], self._scene.pose(name)
        ways: dict[tuple[int, bytes], tuple[Array, list[Array]]] = {}  # grips that share a way in go together
        for grip in attach.grips:
            poses = grip.hands(X_world_object)[: 2 - attach.exact]
            backs = ways_out(self._cell, hand, name, X_world_object, poses[0], shared=name in self._carried)
            for rank, back in enumerate(backs):
                ways.setdefault((rank, (back.round(4) + 0.0).tobytes()), (back, []))[1].extend(poses)
        # Beside a mesh there is only the room that its grasps were chosen for.
        wide = [_FINGER_ROOM if item.is_plain else _ROOM_BESIDE_PARTS] * bool(hand.gripper.stroke and not item.mesh)
        requests = [
            MoveRequest(
                **self._near_posture(np.array(poses) @ self._X_tcp_tool, attach.postures),
                departure=self._departure,
                approach=corridor(
                    back, self._grazed(poses[0], first.width) | {name: "gripper"}, hand.opening(first.span + 2 * room)
                ),
                width=hand.opening(first.span + 2 * _GAP_ON_ARRIVAL),
                final_width=first.width,
                grip="grasp",
                object=None if attach.swivels else name,
                relies_on={name: X_world_object},
            )
            for back, poses in (ways[key] for key in sorted(ways, key=lambda key: key[0]))
            for room in (*wide, _GAP_ON_ARRIVAL)
        ]
        return requests + (self._regrasp(requests[0]) if self._between_fingers() == name else [])

    def _near_posture(self, X_world_tool: Array, postures: Array | None) -> dict[str, Any]:
        """The goal of a request: joints near those postures if there are any, or else the poses."""
        if postures is not None:
            seeds, X_base_tool = (
                np.repeat(postures, len(X_world_tool), 0),
                relative(self._cell.bases[self._arm], X_world_tool),
            )
            solution = self._cell.robots[self._arm].ik(np.tile(X_base_tool, (len(postures), 1, 1)), seeds)
            if (near := solution.solved & (np.abs(solution.q - seeds).max(1) < _SAME_POSTURE)).any():
                return {"joints": solution.q[near]}
        return {"poses": X_world_tool}

    def _regrasp(self, request: MoveRequest) -> list[MoveRequest]:
        """For fingers that are still around the object, and have no room to back off: straight to a grip close by."""
        if request.poses is None or request.approach is None:
            return []
        offsets = relative(self._X_world_tool, request.poses)
        near = (np.linalg.norm(offsets[:, :3, 3], axis=1) < _REGRASP) & (offsets[:, [0, 1], [0, 1]] > UPRIGHT).all(1)
        contact = Corridor(0, request.approach.touches)
        return [replace(request, poses=X, straight=True, departure=None, approach=contact) for X in request.poses[near]]

    def _bring(self, move: Move, poses: Array, X_world_anchor: Array) -> MoveRequest:
        scene, name, anchor = self._scene, self._held(), move.anchor
        relied_on = [anchor]
        if isinstance(move, Detach) and move.back is None:
            column = open_column(scene, scene.solids[name].centre_at(poses[0])[:2], [self._arm], self._carried)
            top = column[-1] if move.on_top and column else None
            lift = scene.top(top) - scene.solids[name].lowest(poses[0]) + _LEEWAY if top else _LEEWAY
            planned, poses = poses[0, 2, 3], self._lowered(poses, lift, onto=top, anchor=anchor)
            if not top and poses[0, 2, 3] < planned - _LEEWAY:
                raise MotionError(f"what {name} was to rest on has gone")
            relied_on.append(scene.having({name: poses[0]}).support(name))
        approach = self._landing(name, poses)
        if isinstance(move, Detach):
            poses, approach = (
                shifted(poses, move.drop * UP),
                replace(approach, length=max(approach.length - move.drop, load_clearance(self._cell))),
            )
        touches: Touches = approach.touches | ({anchor: "load"} if anchor else {})
        if move.back is not None:
            approach = corridor(X_world_anchor[:3, :3] @ move.back, {})
        if anchor in self._carried:
            # It is part of another arm, which fills its hollow. The plan tried the hand on its true shape.
            touches[anchor] = "gripper"
            over = scene.top(anchor) - scene.solids[name].lowest(poses[0]) + load_clearance(self._cell)
            further = self._cell.spec.margins.arms + 2 * load_clearance(self._cell)
            approach = replace(approach, length=max(approach.length, over) + further)
        request = MoveRequest(
            **self._near_posture(poses @ relative(scene.pose(name), self._X_world_tool), move.postures),
            departure=self._departure,
            approach=replace(approach, touches=touches) if touches or move.back is not None else None,
            relies_on={other: scene.pose(other) for other in relied_on if other in self._cell.spec.objects},
        )
        if not isinstance(move, Detach):
            return request
        span = self._span(name) if scene.solids[name].is_plain else 0.0
        width = self._hand.opening(max(self._width, span) + 2 * _GAP_ON_LEAVING)
        return replace(request, final_width=width, grip="release", drop=move.drop)

    def _follow(self, follow: Follow, poses: Array) -> MoveRequest:
        touches = with_floor(self._cell, follow.touches)
        if follow.traced:
            return MoveRequest(
                path=poses,
                any_heading=follow.any_heading,
                speed=follow.speed,
                departure=self._departure,
                approach=Corridor(_LEAD_IN, touches) if touches else None,
            )
        if self._load:
            poses = poses @ relative(self._scene.pose(self._load), self._X_world_tool)
        line = self._move_to(poses[-1], straight=True)
        assert line.approach
        contact = Corridor(0, line.approach.touches | touches)
        return replace(
            line, poses=poses, approach=contact, pace=follow.pace, speed=follow.speed, max_force=follow.max_force
        )

    def _move_to(self, X_world_tool: Array, *, straight: bool) -> MoveRequest:
        departure, landing = self._departure, None
        if self._load:
            X_tool_object = np.linalg.solve(self._X_world_tool, self._scene.pose(self._load))
            landing = self._landing(self._load, (X_world_tool @ X_tool_object)[None])
            landing = landing if landing.touches else None
        if not straight:
            return MoveRequest(poses=X_world_tool, departure=departure, approach=landing)
        touches = dict(landing.touches) if landing else {}
        shift = X_world_tool[:3, 3] - self._X_world_tool[:3, 3]
        if departure and shift[2] > 10 * np.linalg.norm(shift[:2]):
            touches |= departure.touches
        if self._load:  # They go along, so no plan can keep clear of where they are now.
            touches |= dict.fromkeys(self._scene.contents(self._load), "gripper")
        return MoveRequest(poses=X_world_tool, straight=True, approach=Corridor(0, touches))

    def _move_linear(self, line: told.MoveTo) -> MoveRequest:
        X_world_tool = np.array(line.X_world)
        if line.speed and dist(X_world_tool[:3, 3], self._X_world_tool[:3, 3]) > line.speed * _LONGEST_LINE:
            raise MotionError(f"at {line.speed:g} m/s it would take over {_LONGEST_LINE:g} s")
        request = self._move_to(X_world_tool, straight=True)
        assert request.approach
        touches = request.approach.touches | with_floor(self._cell, dict.fromkeys(line.touch, "gripper"))
        return replace(
            request,
            approach=Corridor(0, touches),
            speed=line.speed,
            max_force=line.max_force,
            until_force=line.until_force,
        )

    def _grasp(self) -> MoveRequest:
        name = self._between_fingers()
        if name is None:
            return MoveRequest(final_width=0.0, grip="grasp")
        width = min(self._span(name), self._width)
        contact = Corridor(0, self._grazed(width=width) | {name: "gripper"})
        return MoveRequest(final_width=width, grip="grasp", object=name, approach=contact)

    def _withdraw(self) -> list[MoveRequest]:
        near = MoveRequest(joints=self._nearby(), outside_zones=True, departure=self._departure)
        ways = [near, self.refuge(), replace(near, outside_zones=False)]
        if near.departure or self._load or not (beside := self._pinched_piece(self._X_world_tcp, _BESIDE)):
            return ways
        # What it let go of has fallen or swung out from between the fingers, and may still lie against one.
        back = ways_out(self._cell, self._hand, beside, self._scene.pose(beside), self._X_world_tcp)[-1]
        return ways + [replace(way, departure=corridor(back, {beside: "gripper"})) for way in ways]

    def _nearby(self) -> Array:
        """Postures with the hand raised, and then ever further off to each side."""
        departure = self._departure
        rise = max(_LIFT if self._load else 0.0, departure.length + 0.025) if departure else 0.0
        angles = np.arange(8) * np.pi / 4
        ring = np.column_stack((np.cos(angles), np.sin(angles), np.zeros(8)))
        shifts = np.concatenate([np.zeros((1, 3)), *(ring * distance for distance in (0.08, 0.14, 0.2, 0.3))])
        targets = np.tile(self._X_world_tool, (len(shifts), 1, 1))
        targets[:, :3, 3] += shifts + rise * np.array(departure.direction if departure else UP)
        solution = self._cell.robots[self._arm].ik(np.linalg.inv(self._cell.bases[self._arm]) @ targets, self._q)
        return np.vstack((solution.q[solution.solved], self._cell.row(self._arm, self._cell.start)))

    def _span(self, name: str) -> float:
        """The opening at which the fingers meet the object."""
        item, X_world_object = self._cell.solids[name], self._scene.pose(name)
        if (fingers := self._cell.builds[self._arm].gripper) is None:
            return 0.0
        if item.mesh:
            met = fingers.closing_width(item, relative(X_world_object, self._X_world_tcp), self._width)
            return self._width if met is None else met
        return max(2 * half_extent(item, X_world_object, self._X_world_tcp[:3, 1]) - fingers.gap, 0.0)

    def _grazed(self, X_world_tcp: Array | None = None, width: float | None = None) -> Touches:
        """By default, now."""
        X_world_tcp = self._X_world_tcp if X_world_tcp is None else X_world_tcp
        width = self._width if width is None else width
        return corridors.grazed(self._scene, self._hand, X_world_tcp, width, self._carried)

    def _between_fingers(self) -> str | None:
        """Or under a cup."""
        scene, X_world_pads = self._scene, self._X_world_tcp.copy()
        X_world_pads[:3, 3] += (self._hand.reach(self._width) - self._hand.gripper.length) * X_world_pads[:3, 2]
        x, y, z = X_world_pads[:3, 3]
        around = scene.is_object & (scene.distances((x, y)) < CONTACT) & scene.plain
        around &= (scene.tops > z - self._hand.length - self._clearance) & (scene.bottoms < z)
        name = next(reversed(scene.select(around)), None)
        if name and (cup := scene.support(name)) and name in scene.filling(cup) and self._span(cup) < self._width:
            return cup  # The fingers are around its container.
        return name or self._pinched_piece(X_world_pads, _PINCH) or self._pinched_hollow(X_world_pads)

    def _pinched_hollow(self, X_world_pads: Array) -> str | None:
        """Between the pads it may be hollow, so points all across the opening are tried."""
        scene, half = self._scene, self._width / 2 * bool(self._hand.gripper.stroke)
        points = (
            X_world_pads[:3]
            @ np.linspace((0, -half, self._hand.length / 2, 1), (0, half, self._hand.length / 2, 1), 15).T
        )
        for name in scene.select(
            scene.is_object & ~scene.plain & (scene.distances(X_world_pads[:2, 3]) < half + self._clearance)
        ):
            X_world = scene.pose(name)
            if self._cell.solids[name].gaps((points.T - X_world[:3, 3]) @ X_world[:3, :3]).min() < self._clearance:
                return name
        return None

    def _pinched_piece(self, X_world_tcp: Array, within: float) -> str | None:
        """The object that the point between the fingertips lies in, or that near to."""
        scene, point = self._scene, X_world_tcp[:3, 3]
        near = np.linalg.norm(scene.centres[:, :2] - point[:2], axis=1) < scene.radii + within
        for name in scene.select(near & scene.is_object):
            X_world = scene.pose(name)
            if self._cell.spec.objects[name].piece_at((point - X_world[:3, 3]) @ X_world[:3, :3], within=within):
                return name
        return None

    @property
    def _departure(self) -> Corridor | None:
        return next(iter(self._departures), None)

    @cached_property
    def _departures(self) -> list[Corridor]:
        """The ways on which the load clears what it stands on, or the fingers what they held, best first."""
        scene, name = self._scene, self._load
        if name is None:
            if (inside := self._between_fingers()) is None:
                return []
            opened = self._hand.opening(self._width + 2 * _GAP_ON_LEAVING) if self._hand.gripper.stroke else None
            X_world_object, shared = scene.pose(inside), inside in self._carried
            ways = ways_out(self._cell, self._hand, inside, X_world_object, self._X_world_tcp, shared=shared)
            return [corridor(way, self._grazed() | {inside: "gripper"}, opened) for way in ways]
        if not (up := corridors.lifting(scene, name, self._carried)).touches:
            return []
        # Where there is no room straight up: back the way a slanted hand came in, or off from the arm's own base.
        back, outward = -self._X_world_tcp[:3, 2], scene.xy(name) - self._reach.shoulder(scene.xy(name))
        ways = [UP, back] if 0.3 < back[2] < UPRIGHT else [UP]
        if 0 < (distance := float(np.linalg.norm(outward))) < _NEAR_BASE:
            ways += [np.array([*outward / distance * cos(rise), sin(rise)]) for rise in (pi / 4, pi / 10)]
        return [corridor(way * up.length / way[2], up.touches | self._grazed()) for way in ways]

    def _landing(self, name: str, X_world_object: Array) -> Corridor:
        way = corridors.landing(self._scene, name, X_world_object, self._carried)
        X_world_tcp = X_world_object[0] @ relative(self._scene.pose(name), self._X_world_tcp)
        return replace(way, touches=way.touches | self._grazed(X_world_tcp))
