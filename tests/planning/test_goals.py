"""Goals are judged from poses, and a near miss is a miss."""

import pytest

from duomind_core.cell.scene_state import SceneState
from duomind_core.planning.goals import failing
from support.small_cells import can, cube, pose, put, slab, small_cell, stack

OBJECTS = {
    "low": cube(0.5, 0),
    "mid": cube(0.5, 0, 0.04),
    "top": can(0.5, 0, 0.08),
    "item": cube(0.3, 0.4, 0.02),
    "stranger": cube(0.3, -0.4),
}


def missing(*, ordered=True, held=(), **moves):
    goals = stack("low", "mid", "top", ordered=ordered), put("item", onto="tray")
    scene = SceneState.of_file(small_cell(OBJECTS, *goals, fixtures={"tray": slab(0.3, 0.4, 0.1)}))
    for name, X_world in moves.items():
        scene.move(name, X_world)
    return [name for goal in scene.cell.spec.goal for name in failing(scene, goal, dict(enumerate(held)))]


@pytest.mark.parametrize(
    "moves",
    [
        {},
        {"top": pose(0.508, 0, 0.105)},
        {"top": pose(0.5, 0, 0.105, roll=180)},
        {"mid": pose(0.5, 0, 0.06, roll=90, yaw=33)},
        {"item": pose(0.34, 0.44, 0.04)},
    ],
)
def test_goals_hold(moves):
    assert missing(**moves) == []


NEAR_MISSES = {
    "off the axis": ({"top": pose(0.516, 0, 0.105)}, ["top"]),
    "in the air": ({"top": pose(0.5, 0, 0.111)}, ["top"]),
    "on its side": ({"top": pose(0.5, 0, 0.1, roll=90)}, ["top"]),
    "on an edge": ({"mid": pose(0.5, 0, 0.0657, roll=20), "top": pose(0.5, 0, 0.1164)}, ["mid", "top"]),
    "beside it": ({"top": pose(0.545, 0, 0.025)}, ["top"]),
    "on a crooked foot": ({"low": pose(0.517, 0, 0.02)}, ["low", "mid", "top"]),
    "a stranger within": ({"stranger": pose(0.5, 0, 0.1), "top": pose(0.5, 0, 0.145)}, ["top"]),
    "beside the tray": ({"item": pose(0.371, 0.4, 0.02)}, ["item"]),
    "over its edge": ({"item": pose(0.353, 0.4, 0.04)}, ["item"]),
    "above the tray": ({"item": pose(0.3, 0.4, 0.046)}, ["item"]),
    "on what is on the tray": ({"stranger": pose(0.3, 0.4, 0.04), "item": pose(0.3, 0.4, 0.08)}, ["item"]),
}


@pytest.mark.parametrize("case", NEAR_MISSES)
def test_a_near_miss_fails(case):
    moves, names = NEAR_MISSES[case]
    assert missing(**moves) == names


def test_order_matters_only_in_an_ordered_stack():
    swapped = {"low": pose(0.5, 0, 0.06), "mid": pose(0.5, 0, 0.02)}
    assert missing(**swapped) == ["low", "mid", "top"]
    assert missing(ordered=False, **swapped) == []


def test_an_object_in_the_fingers_is_not_yet_in_place():
    assert missing(held=["top", "item"]) == ["top", "item"]
