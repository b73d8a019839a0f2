"""Putting things into containers, and taking loose lids off and on."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice, product

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.goals import Goal, Inside
from duomind_core.cell.layout import CONTACT, UPRIGHT, Layout
from duomind_core.errors import CellError
from duomind_core.planning.conditions import UP, failing, is_closed, is_inside, is_open, top_centre
from duomind_core.planning.goals import cargo
from duomind_core.planning.grasps import about_z, is_unwieldy, load_berth, poses
from duomind_core.planning.instructions import Bring
from duomind_core.planning.reach import is_near, may_reach
from duomind_core.planning.routines.grips import Grip
from duomind_core.planning.routines.holding import carry_level
from duomind_core.planning.routines.rehearsal import Rehearsal
from duomind_core.planning.routines.relay import deliver
from duomind_core.planning.routines.setting import DROP, bring, resting_turns, set_aside

_WALL_GAP, _NEIGHBOUR_GAP = 0.008, 0.03
_SPACING, _MAX_GRID, _MAX_SPOTS = 0.01, 40, 60
_DROP_STEP = 0.015  # where the hand does not fit in, it lets go this much higher, and so on
_OUTLINE = np.array(list(product(np.linspace(-1, 1, 5), repeat=2)))
_DISC = _OUTLINE / np.maximum(np.linalg.norm(_OUTLINE, axis=1, keepdims=True), 1)

_KnownSpots = dict[tuple[str, bytes], list[tuple[Array, Array]]]  # by arm and turns, which many grips share


def put_inside(rehearsal: Rehearsal, goal: Inside, key: str) -> None:
    layout, container = rehearsal.layout, goal.of
    names = [name for name in goal.objects if not is_inside(layout, name, goal)]
    # What lies on another goes first, and then what needs the most room.
    names.sort(key=lambda name: (len(layout.contents(name)), -round(layout.radius(name), 2)))
    lids = _lids(layout, container)
    for lid in lids if names else ():
        if not is_open(layout, lid):
            raise CellError(key, _not_open(lid))
    if names and layout.pose(container)[2, 2] < UPRIGHT:
        raise CellError(key, f"{container} does not stand upright")
    closed_later = any(other.closed in lids for other in rehearsal.cell.spec.goal)
    for count, name in enumerate(names, start=1):
        subgoal = f"{name} is in {container}"
        turns = resting_turns(layout, name, rehearsal.cell.solids[name].pose[2, :3], _headings(layout, container))
        if next(_spots(layout, name, goal, turns, layout.xy(container), 0), None) is None:
            raise CellError(key, f"no room for {name} in {container}")
        if cargo(layout, name, goal.objects) or is_unwieldy(layout, name):
            spots = _spots(layout, name, goal, layout.pose(name)[None, :3, :3], layout.xy(name), len(names) - count)
            points = (np.array([*xy, layout.level(container, name)]) for xy, _ in spots)
            carry_level(rehearsal, name, points, (f"put {name} in {container}", subgoal), key)
            continue
        finish = partial(_into, rehearsal, name, goal, len(names) - count, {})
        if closed_later and _sticks_out(layout, name, container, turns):
            with suppress(CellError):
                deliver(rehearsal, name, partial(finish, lying=True), key, subgoal)
                continue
        deliver(rehearsal, name, partial(finish, lying=False), key, subgoal)


def check_not_shut_in(layout: Layout, goal: Goal, key: str) -> None:
    """Raises CellError if an object that the goal still needs lies in a closed container."""
    for name in failing(layout, goal, {}):
        container = layout.support(name)
        if name not in layout.cell.spec.objects or container is None or name not in layout.filling(container):
            continue
        for lid in _lids(layout, container):
            # Picks and places take a loose lid off by themselves.
            stays = layout.cell.spec.objects[lid].joint or not (goal.stack or goal.put)
            if lid != name and stays and is_closed(layout, lid):
                raise CellError(key, f"{name} lies in {container}, and {_not_open(lid)}")


def _not_open(lid: str) -> str:
    return f"{lid} is not open; put `open: {lid}` and `then` before this goal"


def _lids(layout: Layout, container: str) -> list[str]:
    return [lid for lid in layout.cell.objects if _shuts(layout, lid, container)]


def _shuts(layout: Layout, lid: str, container: str) -> bool:
    item = layout.cell.spec.objects[lid]
    if not item.joint:
        return item.covers == container
    # The lid of a fixture is joined to the world, and is known by where it lies when it is closed.
    x, y, z = layout.closed_pose(lid)[:3, 3]
    on_top = 0 < z - layout.top(container) < min(item.half_extents) + 2 * CONTACT
    return container in (lid, item.joint.to) or bool(on_top and layout.distances_to(container, (x, y)) < 0)


def _sticks_out(layout: Layout, name: str, container: str, turns: Array) -> bool:
    item = layout.cell.solids[name]
    return layout.level(container, name) + item.reach(turns[0, 2]) + item.reach(-turns[0, 2]) > layout.top(container)


def take_lid_off(rehearsal: Rehearsal, lid: str, key: str, reserved: Collection[str]) -> None:
    """`reserved` are fixtures that later goals need."""
    if not is_open(rehearsal.layout, lid):
        set_aside(rehearsal, lid, key, reserved)


def put_lid_on(rehearsal: Rehearsal, lid: str, key: str) -> None:
    layout, container = rehearsal.layout, rehearsal.cell.spec.objects[lid].covers
    assert container is not None

    if is_closed(layout, lid):
        return
    centre = top_centre(layout, container) + (rehearsal.cell.solids[lid].half_extents[2] + DROP) * UP
    trial, closing = layout.copy(), []
    for X_world in poses(_headings(layout, container), centre):
        trial.move(lid, X_world)
        closing += [X_world] * is_closed(trial, lid)
    if not closing:
        raise CellError(key, f"{lid} does not cover the opening of {container}")
    for name in layout.filling(container):
        if name != lid and layout.reach(name, UP) > layout.top(container) + CONTACT / 2:
            raise CellError(key, f"{name} sticks out of {container}, so {lid} cannot lie on its rim")

    def finish(arm: str, grip: Grip) -> Bring | None:
        back = load_berth(rehearsal.cell, lid) * UP
        targets = [X_world for X_world in closing if rehearsal.can_set(arm, lid, grip, X_world, back)]
        return bring(layout, lid, f"put {lid} on {container}", targets, container, back, drop=DROP)

    deliver(rehearsal, lid, finish, key, f"{container} is closed")


def _into(
    rehearsal: Rehearsal,
    name: str,
    goal: Inside,
    more_to_come: int,
    known: _KnownSpots,
    arm: str,
    grip: Grip,
    *,
    lying: bool,
) -> Bring | None:
    layout, container = rehearsal.layout, goal.of
    turns = resting_turns(layout, name, -grip.X_object_tcp[:3, 2], _headings(layout, container))
    if not len(turns) or not is_near(layout.cell, arm, layout.pose(container)[:3, 3], layout.radius(container)):
        return None
    if lying and _sticks_out(layout, name, container, turns):
        return None
    floor, rim = layout.level(container, name), layout.top(container)
    half_height = layout.cell.solids[name].reach(-turns[0, 2])
    base = rehearsal.cell.bases[arm][:2, 3]
    if (case := (arm, turns.tobytes())) not in known:
        known[case] = list(islice(_spots(layout, name, goal, turns, base, more_to_come), _MAX_SPOTS))
    spots = (
        (xy, fitting[near])
        for xy, fitting in known[case]
        if (
            near := may_reach(
                layout.cell, arm, poses(fitting, np.array([*xy, rim + half_height])) @ grip.X_object_tcp, 0 * UP
            )
        ).any()
    )
    for drop, (xy, fitting) in product(np.arange(DROP, rim - floor + 2 * _DROP_STEP, _DROP_STEP).tolist(), spots):
        back = (max(rim - floor - drop, 0) + load_berth(rehearsal.cell, name)) * UP
        level = poses(fitting, np.array([*xy, floor + half_height + drop]))
        if targets := [X_world for X_world in level if rehearsal.can_set(arm, name, grip, X_world, back)]:
            # Only turns that cover the same ground may stand in for the one that is rehearsed.
            same = [
                X_world
                for X_world in targets
                if not more_to_come or abs((X_world[:3, :3] @ targets[0][:3, :3].T)[0, 0]) > UPRIGHT
            ]
            return bring(layout, name, f"put {name} in {container}", same, container, back, drop=drop)
    return None


def _spots(
    layout: Layout, name: str, goal: Inside, turns: Array, base: Array, more_to_come: int
) -> Iterator[tuple[Array, Array]]:
    """Points of the container's floor, each with the turns at which the object fits there.

    The last object goes as near the middle as it can. Earlier ones keep to the side of their arm, and leave it room.
    """
    container = goal.of
    shape, item, X_world = layout.cell.solids[container], layout.cell.solids[name], layout.pose(container)
    room, axes = np.array(shape.opening), X_world[:2, :2]
    spacing = max(_SPACING, 2 * room.max() / _MAX_GRID)
    grid = np.array(list(product(*(np.arange(-(half // spacing), half // spacing + 1) * spacing for half in room))))
    grid = grid[np.linalg.norm(grid, axis=1) <= max((goal.within or np.inf) - _WALL_GAP, 0)]
    others = [
        other for other in layout.cell.objects if other not in (name, container) and layout.is_inside(other, container)
    ]
    fits = np.empty((len(turns), len(grid)), dtype=bool)
    for index, turn in enumerate(turns):
        # The object's outline is a disc, or a rectangle along its own level axes.
        level = [axis for axis in range(3) if abs(turn[2, axis]) < UPRIGHT]
        half = np.array([max(item.reach(sign * np.eye(3)[axis]) for sign in (1, -1)) for axis in level])
        sides = turn[:2, level].T @ axes
        outline = _DISC if item.is_plain and (item.sphere or (item.cylinder and 2 not in level)) else _OUTLINE
        points = grid[:, None] + (outline * (half + _WALL_GAP)) @ sides
        fits[index] = ((np.abs(points) < room).all(-1) if shape.box else np.linalg.norm(points, axis=-1) < room[0]).all(
            -1
        )
        around = X_world[:2, 3] + (grid[fits[index], None] + (outline * (half + _NEIGHBOUR_GAP)) @ sides) @ axes.T
        fits[index, fits[index].copy()] = np.all(
            [(layout.distances_to(other, around) > 0).all(-1) for other in others], 0
        )
    toward = (base - X_world[:2, 3]) @ axes
    ideal = (
        toward / max(float(np.linalg.norm(toward)), CONTACT) * more_to_come * (layout.radius(name) + _NEIGHBOUR_GAP / 2)
    )
    distances = np.where(fits.any(0), np.linalg.norm(grid - ideal, axis=1), np.inf)
    while np.isfinite(distances).any():
        best = distances.argmin()
        yield X_world[:2, 3] + axes @ grid[best], turns[fits[:, best]]
        distances[np.linalg.norm(grid - grid[best], axis=1) < 1.5 * spacing + distances[best] / 8] = np.inf


def _headings(layout: Layout, container: str) -> Array:
    """Level turns that are square to a box, or all round for a cylinder."""
    count, (x, y) = 4 if layout.cell.solids[container].box else 8, layout.pose(container)[:2, 0]
    return about_z(np.arctan2(y, x) + np.arange(count) * 2 * np.pi / count)
