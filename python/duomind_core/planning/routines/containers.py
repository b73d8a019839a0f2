"""Putting things into containers, and taking loose lids off and on."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice, product

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.goals import Goal, Inside
from duomind_core.cell.scene_state import CONTACT, UPRIGHT, SceneState
from duomind_core.errors import CellError
from duomind_core.planning.goal_checks import UP, failing, is_closed, is_inside, is_open, top_centre
from duomind_core.planning.grasps import about_z, is_unwieldy, level_axes, load_clearance, standing_poses
from duomind_core.planning.instructions import Bring
from duomind_core.planning.placement_checks import cargo
from duomind_core.planning.reach import is_near, may_reach
from duomind_core.planning.routines.carry import carry_level
from duomind_core.planning.routines.grips import Grip
from duomind_core.planning.routines.plan_state import PlanState
from duomind_core.planning.routines.relay import deliver
from duomind_core.planning.routines.set_down import DROP, bring, resting_turns, set_aside

_WALL_GAP, _NEIGHBOUR_GAP = 0.008, 0.03
_SPACING, _MAX_GRID, _MAX_SPOTS = 0.01, 40, 60
_DROP_STEP = 0.015  # where the hand does not fit in, it lets go this much higher, and so on
_OUTLINE = np.array(list(product(np.linspace(-1, 1, 5), repeat=2)))
_DISC = _OUTLINE / np.maximum(np.linalg.norm(_OUTLINE, axis=1, keepdims=True), 1)

_KnownSpots = dict[tuple[str, bytes], list[tuple[Array, Array]]]  # by arm and turns, which many grips share


def put_inside(plan_state: PlanState, goal: Inside, key: str) -> None:
    scene, container = plan_state.scene, goal.of
    names = [name for name in goal.objects if not is_inside(scene, name, goal)]
    # What lies on another goes first, and then what needs the most room.
    names.sort(key=lambda name: (len(scene.contents(name)), -round(scene.radius(name), 2)))
    lids = _lids(scene, container)
    for lid in lids if names else ():
        if not is_open(scene, lid):
            raise CellError(key, _not_open(lid))
    if names and scene.pose(container)[2, 2] < UPRIGHT:
        raise CellError(key, f"{container} does not stand upright")
    closed_later = any(other.closed in lids for other in plan_state.cell.spec.goal)
    for count, name in enumerate(names, start=1):
        subgoal = f"{name} is in {container}"
        turns = resting_turns(scene, name, plan_state.cell.solids[name].pose[2, :3], _headings(scene, container))
        if next(_spots(scene, name, goal, turns, scene.xy(container), 0), None) is None:
            raise CellError(key, f"no room for {name} in {container}")
        if cargo(scene, name, goal.objects) or is_unwieldy(scene, name):
            spots = _spots(scene, name, goal, scene.pose(name)[None, :3, :3], scene.xy(name), len(names) - count)
            points = (np.array([*xy, scene.level(container, name)]) for xy, _ in spots)
            carry_level(plan_state, name, points, (f"put {name} in {container}", subgoal), key)
            continue
        finish = partial(_into, plan_state, name, goal, len(names) - count, {})
        if closed_later and _sticks_out(scene, name, container, turns):
            with suppress(CellError):
                deliver(plan_state, name, partial(finish, lying=True), key, subgoal)
                continue
        deliver(plan_state, name, partial(finish, lying=False), key, subgoal)


def check_not_shut_in(scene: SceneState, goal: Goal, key: str) -> None:
    """Raises CellError if an object that the goal still needs lies in a closed container."""
    for name in failing(scene, goal, {}):
        container = scene.support(name)
        if name not in scene.cell.spec.objects or container is None or name not in scene.filling(container):
            continue
        for lid in _lids(scene, container):
            # Picks and places take a loose lid off by themselves.
            stays = scene.cell.spec.objects[lid].joint or not (goal.stack or goal.put)
            if lid != name and stays and is_closed(scene, lid):
                raise CellError(key, f"{name} lies in {container}, and {_not_open(lid)}")


def _not_open(lid: str) -> str:
    return f"{lid} is not open; put `open: {lid}` and `then` before this goal"


def _lids(scene: SceneState, container: str) -> list[str]:
    return [lid for lid in scene.cell.objects if _shuts(scene, lid, container)]


def _shuts(scene: SceneState, lid: str, container: str) -> bool:
    item = scene.cell.spec.objects[lid]
    if not item.joint:
        return item.covers == container
    # The lid of a fixture is joined to the world, and is known by where it lies when it is closed.
    x, y, z = item.centre_at(scene.closed_pose(lid))
    on_top = 0 < z - scene.top(container) < min(item.half_extents) + 2 * CONTACT
    return container in (lid, item.joint.to) or bool(on_top and scene.distances_to(container, (x, y)) < 0)


def _sticks_out(scene: SceneState, name: str, container: str, turns: Array) -> bool:
    item = scene.cell.solids[name]
    return scene.level(container, name) + item.reach(turns[0, 2]) + item.reach(-turns[0, 2]) > scene.top(container)


def take_lid_off(plan_state: PlanState, lid: str, key: str, reserved: Collection[str]) -> None:
    """`reserved` are fixtures that later goals need."""
    if not is_open(plan_state.scene, lid):
        set_aside(plan_state, lid, key, reserved)


def put_lid_on(plan_state: PlanState, lid: str, key: str) -> None:
    scene, container = plan_state.scene, plan_state.cell.spec.objects[lid].covers
    assert container is not None

    if is_closed(scene, lid):
        return
    rim = top_centre(scene, container) + DROP * UP
    trial, closing = scene.copy(), []
    for X_world in standing_poses(scene.solids[lid], _headings(scene, container), rim):
        trial.move(lid, X_world)
        closing += [X_world] * is_closed(trial, lid)
    if not closing:
        raise CellError(key, f"{lid} does not cover the opening of {container}")
    for name in scene.filling(container):
        if name != lid and scene.reach(name, UP) > scene.top(container) + CONTACT / 2:
            raise CellError(key, f"{name} sticks out of {container}, so {lid} cannot lie on its rim")

    def finish(arm: str, grip: Grip) -> Bring | None:
        back = load_clearance(plan_state.cell) * UP
        targets = [X_world for X_world in closing if plan_state.can_set(arm, lid, grip, X_world, back)]
        return bring(scene, lid, f"put {lid} on {container}", targets, container, back, drop=DROP)

    deliver(plan_state, lid, finish, key, f"{container} is closed")


def _into(
    plan_state: PlanState,
    name: str,
    goal: Inside,
    more_to_come: int,
    known: _KnownSpots,
    arm: str,
    grip: Grip,
    *,
    lying: bool,
) -> Bring | None:
    scene, container = plan_state.scene, goal.of
    turns = resting_turns(scene, name, -grip.X_object_tcp[:3, 2], _headings(scene, container))
    if not len(turns) or not is_near(scene.cell, arm, scene.pose(container)[:3, 3], scene.radius(container)):
        return None
    if lying and _sticks_out(scene, name, container, turns):
        return None
    floor, rim = scene.level(container, name), scene.top(container)
    standing = partial(standing_poses, scene.solids[name])
    base = plan_state.cell.bases[arm][:2, 3]
    if (case := (arm, turns.tobytes())) not in known:
        known[case] = list(islice(_spots(scene, name, goal, turns, base, more_to_come), _MAX_SPOTS))
    spots = (
        (xy, fitting[near])
        for xy, fitting in known[case]
        if (
            near := may_reach(scene.cell, arm, standing(fitting, np.array([*xy, rim])) @ grip.X_object_tcp, 0 * UP)
        ).any()
    )
    for drop, (xy, fitting) in product(np.arange(DROP, rim - floor + 2 * _DROP_STEP, _DROP_STEP).tolist(), spots):
        back = (max(rim - floor - drop, 0) + load_clearance(plan_state.cell)) * UP
        level = standing(fitting, np.array([*xy, floor + drop]))
        if targets := [X_world for X_world in level if plan_state.can_set(arm, name, grip, X_world, back)]:
            # Only turns that cover the same ground may stand in for the one that is rehearsed.
            same = [
                X_world
                for X_world in targets
                if not more_to_come or abs((X_world[:3, :3] @ targets[0][:3, :3].T)[0, 0]) > UPRIGHT
            ]
            return bring(scene, name, f"put {name} in {container}", same, container, back, drop=drop)
    return None


def _spots(
    scene: SceneState, name: str, goal: Inside, turns: Array, base: Array, more_to_come: int
) -> Iterator[tuple[Array, Array]]:
    """Points of the container's floor, each with the turns at which the object fits there.

    The last object goes as near the middle as it can. Earlier ones keep to the side of their arm, and leave it room.
    """
    container = goal.of
    shape, item, X_world = scene.cell.solids[container], scene.cell.solids[name], scene.pose(container)
    room, axes = np.array(shape.opening), X_world[:2, :2]
    spacing = max(_SPACING, 2 * room.max() / _MAX_GRID)
    grid = np.array(list(product(*(np.arange(-(half // spacing), half // spacing + 1) * spacing for half in room))))
    grid = grid[np.linalg.norm(grid, axis=1) <= max((goal.within or np.inf) - _WALL_GAP, 0)]
    others = [scene.index[other] for other in scene.filling(container) if other != name]
    fits = np.empty((len(turns), len(grid)), dtype=bool)
    for index, turn in enumerate(turns):
        # The object's outline is a disc, or a rectangle along its own level axes.
        level = level_axes(item, turn)[:, :2].T
        half = np.array([max(item.reach(way) - way @ item.centre for way in (own, -own)) for own in level @ turn])
        sides = level[:, :2] @ axes
        outline = (
            _DISC if item.is_plain and (item.sphere or (item.cylinder and abs(turn[2, 2]) > UPRIGHT)) else _OUTLINE
        )
        points = grid[:, None] + (outline * (half + _WALL_GAP)) @ sides
        fits[index] = ((np.abs(points) < room).all(-1) if shape.box else np.linalg.norm(points, axis=-1) < room[0]).all(
            -1
        )
        around = X_world[:2, 3] + (grid[fits[index], None] + (outline * (half + _NEIGHBOUR_GAP)) @ sides) @ axes.T
        # A thin leg of a concave part could pass between the points.
        fits[index, fits[index].copy()] = (scene.distances(around, others, convex=True) > 0).all((1, 2))
    toward = (base - X_world[:2, 3]) @ axes
    ideal = (
        toward / max(float(np.linalg.norm(toward)), CONTACT) * more_to_come * (scene.radius(name) + _NEIGHBOUR_GAP / 2)
    )
    distances = np.where(fits.any(0), np.linalg.norm(grid - ideal, axis=1), np.inf)
    while np.isfinite(distances).any():
        best = distances.argmin()
        yield X_world[:2, 3] + axes @ grid[best], turns[fits[:, best]]
        distances[np.linalg.norm(grid - grid[best], axis=1) < 1.5 * spacing + distances[best] / 8] = np.inf


def _headings(scene: SceneState, container: str) -> Array:
    """Level turns that are square to a box, or all round for a cylinder."""
    count, (x, y) = 4 if scene.cell.solids[container].box else 8, scene.pose(container)[:2, 0]
    return about_z(np.arctan2(y, x) + np.arange(count) * 2 * np.pi / count)
