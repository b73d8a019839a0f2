"""The built-in skills: each turns an instruction into requests for the motion planner."""

from dataclasses import replace
from itertools import takewhile
from math import cos, dist, hypot, pi, radians, sin, sqrt

import numpy as np

from duomind_core._core import PlanningScene
from duomind_core.arrays import Array
from duomind_core.cell.cell import Cell
from duomind_core.cell.scene_state import CONTACT, UPRIGHT, SceneState
from duomind_core.errors import MotionError
from duomind_core.execution import contact_skills
from duomind_core.execution.move_request import Corridor, MoveRequest, Touches
from duomind_core.planning import instructions as told
from duomind_core.planning.arm_reach import reaches
from duomind_core.planning.grasps import (
    ends_upright,
    grasps,
    half_extent,
    load_clearance,
    set_down_poses,
    why_too_heavy,
    why_ungraspable,
)
from duomind_core.planning.gripper import hands
from duomind_core.planning.level_areas import own_yaw
from duomind_core.planning.reach import find_grasp, grazed
from duomind_core.planning.routines.grips import backs_off_along_itself, rise_to_clear, way_out
from duomind_core.planning.surfaces import destination
from duomind_core.poses import relative
from duomind_core.runtime.controller import with_floor

# Between each finger and the object [m]: when the hand arrives to grasp, and when it starts to leave.
_GAP_ON_ARRIVAL, _GAP_ON_LEAVING = 0.003, 0.002
_FINGER_ROOM = 0.01  # and on the way down, where there is room
_POCKET_YAWS = np.radians(np.arange(0, 360, 30))  # from the axes of the mesh that an object is set down on
_DROP = 0.0005  # an object is let go this far above its support [m]
_LIFT = 0.08
_MAX_RISE = 0.12  # a load is lifted over lower neighbours, and moves away from taller ones [m]
_SWING = 30.0  # about the hand's greatest acceleration [m/s²]
_UP = (0.0, 0.0, 1.0)
_NEAR_BASE = 0.25
_BESIDE = 0.05  # from the point between the fingertips [m]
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

    def requests(self, instruction: told.Instruction, *, off_contact: Corridor | None = None) -> list[MoveRequest]:
        """Ways to carry out the instruction, best first. Raises MotionError if the cell does not allow it.

        `off_contact` leads off what the arm presses on.
        """
        requests = [self._for_gripper(request) for request in self._requests(instruction)]
        if off_contact and isinstance(instruction, told.Open):  # The fingers open along what the arm presses on.
            (request,) = requests
            touches = off_contact.touches | (request.approach.touches if request.approach else {})
            return [replace(request, approach=Corridor(0, touches))]
        if off_contact:
            free = [one for one in requests if not one.straight and (one.poses is not None or one.joints is not None)]
            requests = [replace(request, departure=off_contact) for request in free] + requests
        if self._load is None:
            return requests
        leaving = [request for request in requests if request.departure]
        requests += [_leaving_along(request, way) for way in self._other_ways_out(self._load) for request in leaving]
        return [replace(request, pace=min(request.pace, self._pace())) for request in requests]

    def _requests(self, instruction: told.Instruction) -> list[MoveRequest]:
        match instruction:
            case told.MoveTo(X_world, position_only=True):
                # The present rotation is the best guess at where a load will lie.
                X_world_tool = np.column_stack((self._X_world_tool[:, :3], np.array(X_world)[:, 3]))
                posed = replace(instruction, X_world=tuple(map(tuple, X_world_tool)), position_only=False)
                return [replace(request, position_only=True) for request in self._requests(posed)]
            case told.Pick(name):
                return self._pick(name)
            case told.TakeHold(R_object_tcp=rotation) if rotation is not None:
                ways = contact_skills.take_hold(
                    self._scene, self._arm, instruction, self._grazed, shared=instruction.object in self._carried
                )
                ways = [replace(request, departure=self._departure()) for request in ways]
                if self._load is None and self._between_fingers() == instruction.object:
                    ways += contact_skills.regrasp(ways[0], self._X_world_tool)
                return ways
            case told.Bring():
                return [self._bring(instruction)]
            case told.Swing():
                return [contact_skills.swing(self._scene, self._arm, self._X_world_tcp, instruction)]
            case told.TakeHold(name, at):
                return self._pick(name, self._scene.pose(name)[:3, :3] @ (at - self._cell.solids[name].centre))
            case told.Carry(name, X_world):
                X_object_tool = np.linalg.solve(self._scene.pose(name), self._X_world_tool)
                return [self._move_to(np.array(X_world) @ X_object_tool, straight=True)]
            case told.Place() | told.PlaceRelative():
                return [self._place(instruction)]
            case told.MoveTo(straight=True):
                return [self._move_linear(instruction)]
            case told.MoveTo(X_world):
                return [self._move_to(np.array(X_world), straight=False)]
            case told.MoveJoints(q):
                return [MoveRequest(joints=np.array(q), departure=self._departure())]
            case told.GoHome():
                return [MoveRequest(joints=self._cell.row(self._arm, self._cell.start), departure=self._departure())]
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
            case told.Act():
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
        return MoveRequest(joints=joints, outside_zones=True, departure=self._departure(), pace=self._pace())

    def retreat(self) -> MoveRequest:
        """Postures on the way home. They leave the arm on its own side, and well placed for its next job."""
        raised, *_, home = np.vstack((self._nearby(), self._cell.row(self._arm, self._cell.start)))
        return replace(self.refuge(), joints=np.linspace(raised, home, 9))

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

    def _other_ways_out(self, load: str) -> list[Array]:
        """Where there is no room straight up: back the way a slanted hand came in, or off from the arm's own base."""
        back = -self._X_world_tcp[:3, 2]
        outward = self._scene.xy(load) - self._reach.shoulder(self._scene.xy(load))
        distance = float(np.linalg.norm(outward))
        ways = [back] if 0.3 < back[2] < UPRIGHT else []
        if 0 < distance < _NEAR_BASE:
            ways += [np.array([*outward / distance * cos(rise), sin(rise)]) for rise in (pi / 4, pi / 10)]
        return ways

    def _pace(self) -> float:
        """Slow enough that a load whose centre is off the line between the fingertips does not swivel about it."""
        if self._load is None or (fingers := self._hand.fingers) is None:
            return 1.0  # Other grippers' moves are slowed once they are planned.
        item = self._cell.spec.objects[self._load]
        x, _, z, _ = relative(self._X_world_tcp, self._scene.pose(self._load)) @ (*item.centroid, 1.0)
        torque = item.mass * hypot(x, z + fingers.retreat(self._width)) * _SWING * self._cell.spec.speed
        return sqrt(fingers.swivel_moment / max(torque, fingers.swivel_moment))

    def _held(self) -> str:
        if self._load is None:
            raise MotionError("it holds nothing")
        return self._load

    def _pick(self, name: str, offset: Array | None = None) -> list[MoveRequest]:
        """`offset` moves the grasp from the object's centre, in the world."""
        if self._load is not None:
            raise MotionError(f"it already holds {self._load}")
        if reason := why_ungraspable(self._scene, name, self._arm):
            raise MotionError(reason)
        departure = self._departure()
        # The same choice as the task plan's, which has checked that the object can be set down from it.
        grasp = find_grasp(self._scene, self._arm, name, ignoring=self._carried) if offset is None else None
        shift = np.eye(4)
        shift[:3, 3] = 0 if offset is None else offset
        if (usual := grasp or next(grasps(self._scene, self._hand, name), None)) is None:
            raise MotionError(why_too_heavy(self._scene, self._arm, name) or "no grasp of it bears its weight")
        rank = usual.rank
        options = takewhile(lambda option: option.rank <= rank, grasps(self._scene, self._hand, name))
        # Beside a mesh there is only the room that its grasps were chosen for.
        roomy = self._hand.gripper.stroke and not self._cell.solids[name].mesh
        return [
            MoveRequest(
                poses=shift @ option.X_world_tcp @ self._X_tcp_tool,
                departure=departure,
                approach=Corridor(
                    rise_to_clear(self._scene, self._hand, name, shift @ option.X_world_tcp[0]),
                    self._grazed(shift @ option.X_world_tcp[0], option.width) | {name: "gripper"},
                    self._hand.opening(option.span + 2 * room),
                    up,
                ),
                width=option.span + 2 * _GAP_ON_ARRIVAL,
                final_width=option.width,
                grip="grasp",
                object=name,
                relies_on={name: self._scene.pose(name)},
            )
            for option in options
            if option.rank == rank
            for up in ((tuple(option.up.tolist()), _UP) if option.up[2] < UPRIGHT else (_UP,))
            for room in ((_FINGER_ROOM, _GAP_ON_ARRIVAL) if roomy else (_GAP_ON_ARRIVAL,))
        ]

    def _place(self, place: told.Place | told.PlaceRelative) -> MoveRequest:
        scene, name = self._scene, self._held()
        xy, support = destination(scene, self._arm, name, place, self._carried)
        yaw_deg = place.yaw_deg if isinstance(place, told.Place) else None
        if support in self._cell.objects and not ends_upright(scene, name, self._X_world_tcp[:3, :3]):
            raise MotionError(f"as it is held, {name} would lie on its side on {support}")
        surface = np.array([*xy, scene.top(support) + _DROP])
        yaws = None if yaw_deg is None else np.array([radians(yaw_deg)])
        if yaws is None and scene.involves_mesh(support):
            yaws = own_yaw(scene, support) + _POCKET_YAWS
        targets = set_down_poses(scene, name, self._X_world_tcp[:3, :3], surface, yaws=yaws)
        if scene.involves_mesh(support):  # Only the headings at which it sinks furthest will do, as into a pocket.
            levels = np.array([scene.level_at(support, name, xy, X[:3, :3]) for X in targets])
            targets[:, 2, 3] += levels - scene.top(support)
            targets = targets[levels < levels.min() + CONTACT / 4]
        return MoveRequest(
            poses=targets @ np.linalg.solve(scene.pose(name), self._X_world_tool),
            departure=self._departure(),
            approach=self._landing(name, targets[0]),
            final_width=self._hand.opening(max(self._width, self._span(name)) + 2 * _GAP_ON_LEAVING),
            grip="release",
            drop=_DROP,
            relies_on={support: scene.pose(support)} if support in self._cell.objects else {},
        )

    def _bring(self, told: told.Bring) -> MoveRequest:
        scene, name = self._scene, self._held()
        X_world_anchor = scene.pose(told.anchor) if told.anchor else np.eye(4)
        targets = X_world_anchor @ np.array(told.poses)
        landing = self._landing(name, targets[0])
        touches: Touches = {told.anchor: "load"} if told.anchor else {}
        touches |= landing.touches if landing else {}
        tools = targets @ np.linalg.solve(scene.pose(name), self._X_world_tool)
        if told.straight:
            return MoveRequest(poses=tools, straight=True, approach=Corridor(0, touches))
        approach = contact_skills.corridor(X_world_anchor[:3, :3] @ told.back, touches)
        if told.anchor and told.anchor in self._carried:
            # It is part of another arm, which fills its hollow. The routine tried the hand on its true shape.
            touches[told.anchor] = "gripper"
            further = self._cell.spec.margins.arms + 2 * load_clearance(self._cell)
            approach = replace(approach, length=approach.length + further)
        return MoveRequest(
            poses=tools,
            departure=self._departure(),
            approach=approach,
            final_width=self._hand.opening(self._width + 2 * _GAP_ON_ARRIVAL) if told.release else None,
            grip="release" if told.release else "keep",
            drop=told.drop,
            relies_on={told.anchor: X_world_anchor} if told.anchor in self._cell.objects else {},
        )

    def _move_to(self, X_world_tool: Array, *, straight: bool) -> MoveRequest:
        departure, landing = self._departure(), None
        if self._load:
            X_tool_object = np.linalg.solve(self._X_world_tool, self._scene.pose(self._load))
            landing = self._landing(self._load, X_world_tool @ X_tool_object)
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
        near = MoveRequest(joints=self._nearby(), outside_zones=True, departure=self._departure())
        ways = [near, self.refuge(), replace(near, outside_zones=False)]
        if (
            near.departure
            or self._load
            or not (beside := contact_skills.pinched_piece(self._scene, self._X_world_tcp, _BESIDE))
        ):
            return ways
        # What it let go of has fallen or swung out from between the fingers, and may still lie against one.
        back = contact_skills.corridor(way_out(self._scene, self._hand, beside, self._X_world_tcp), {beside: "gripper"})
        return ways + [replace(way, departure=back) for way in ways]

    def _nearby(self) -> Array:
        """Postures with the hand raised, and then ever further off to each side."""
        departure = self._departure()
        rise = max(_LIFT if self._load else 0.0, departure.length + 0.025) if departure else 0.0
        angles = np.arange(8) * np.pi / 4
        ring = np.column_stack((np.cos(angles), np.sin(angles), np.zeros(8)))
        shifts = np.concatenate([np.zeros((1, 3)), *(ring * distance for distance in (0.08, 0.14, 0.2, 0.3))])
        targets = np.tile(self._X_world_tool, (len(shifts), 1, 1))
        targets[:, :3, 3] += shifts + rise * np.array(departure.direction if departure else _UP)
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
        """The surfaces that the gripper comes within the margin of as it holds a thin object; by default, now."""
        scene, hand = self._scene, self._hand
        X_world_tcp = self._X_world_tcp if X_world_tcp is None else X_world_tcp
        width = self._width if width is None else width
        names = grazed(scene, hand, X_world_tcp, width, without=self._carried)
        return dict.fromkeys(names, "fingers" if hand.gripper.stroke else "gripper")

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
        return name or contact_skills.pinched_piece(scene, X_world_pads) or self._pinched_mesh(X_world_pads)

    def _pinched_mesh(self, X_world_pads: Array) -> str | None:
        """Between the pads it may be hollow, so points all across the opening are tried."""
        scene, half = self._scene, self._width / 2 * bool(self._hand.gripper.stroke)
        points = (
            X_world_pads[:3]
            @ np.linspace((0, -half, self._hand.length / 2, 1), (0, half, self._hand.length / 2, 1), 15).T
        )
        for name in scene.select(scene.is_object & scene.is_mesh):
            X_world = scene.pose(name)
            if self._cell.solids[name].gaps((points.T - X_world[:3, 3]) @ X_world[:3, :3]).min() < self._clearance:
                return name
        return None

    def _departure(self) -> Corridor | None:
        """Straight up, until the load is clear of all that it stood on or beside, or the fingers of what they held."""
        scene, name = self._scene, self._load
        if name is None:
            inside = self._between_fingers()
            if inside is None:
                return None
            opened = self._hand.opening(self._width + 0.004) if self._hand.gripper.stroke else None
            touches: Touches = self._grazed() | {inside: "gripper"}
            if inside in self._carried or backs_off_along_itself(scene, inside, self._X_world_tcp):
                back = way_out(scene, self._hand, inside, self._X_world_tcp, shared=inside in self._carried)
                return contact_skills.corridor(back, touches, opened)
            return Corridor(rise_to_clear(scene, self._hand, inside, self._X_world_tcp), touches, opened)
        clearance = load_clearance(self._cell)
        near = scene.distances(scene.xy(name)) < scene.radius(name) + clearance
        near &= (scene.tops > scene.bottom(name) - clearance) & (scene.bottoms < scene.top(name) - CONTACT)
        touched = scene.select(near, without=self._carried)
        rises = [scene.top(other) + clearance - scene.bottom(name) for other in touched]
        touched += scene.floor_near(name, clearance)
        if not touched:
            return None
        touches = dict.fromkeys(touched, "load")
        return Corridor(max((rise for rise in rises if rise < _MAX_RISE), default=clearance), touches | self._grazed())

    def _landing(self, name: str, X_world_object: Array) -> Corridor | None:
        """Straight down onto whatever will be just under the load."""
        scene = self._scene.copy()
        scene.move(name, X_world_object)
        clearance, bottom = load_clearance(self._cell), scene.bottom(name)
        under = scene.distances(scene.xy(name)) < scene.radius(name) + clearance
        under &= (scene.tops > bottom - clearance) & (scene.tops < bottom + CONTACT / 2)
        if (support := scene.support(name)) and scene.rests_on(name, support):
            under[scene.index[support]] = True  # also the floor of a container
            if scene.involves_mesh(support) and 0 < (depth := scene.top(support) - bottom) < _MAX_RISE:
                clearance += depth  # The walls of a pocket are near all the way down.
        touches: Touches = dict.fromkeys(
            scene.select(under, without=self._carried) + scene.floor_near(name, clearance), "load"
        )
        touches |= self._grazed(X_world_object @ relative(self._scene.pose(name), self._X_world_tcp))
        return Corridor(clearance, touches) if touches else None


def _leaving_along(request: MoveRequest, direction: Array) -> MoveRequest:
    assert request.departure
    length = request.departure.length / float(direction[2])
    return replace(request, departure=replace(request.departure, length=length, direction=tuple(direction.tolist())))
