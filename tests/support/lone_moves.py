"""Planned moves of one FR3 that nothing holds up, and how they are played."""

from dataclasses import dataclass

import numpy as np

from duomind_core.planning.move_request import Corridor, MoveRequest
from support import clutter
from support.clutter import ARM
from validation.loop import Loop, down, solve

CORRIDOR = Corridor(0.05, {})


@dataclass
class Played:
    points: np.ndarray  # the plan's control points
    seconds: float  # from the tick that begins the move to the one that ends its ticket
    loop: Loop


def play(cell, start, request):
    """None if there is no plan."""
    loop = Loop(cell, [start])
    move = loop.ctl.planning_scene().plan(ARM, request).move
    if move is None:
        return None
    (ticket,) = loop.ctl.submit([move])
    loop.tick()
    ticks = 0
    while ticket.state == "open":
        loop.tick()
        ticks += 1
    loop.stream(0.1)
    return Played(move.points[:, :7], ticks / 50, loop)


def straight_in_the_joints(random):
    cell = clutter.one_arm_among({})
    while True:
        start, goal = clutter.free_posture(cell, random), clutter.free_posture(cell, random)
        yield cell, start, MoveRequest(joints=start + random.uniform(0.1, 1) * (goal - start))


def round_boxes(random):
    while True:
        cell = clutter.cluttered_cell(random)
        for start, goal in clutter.blocked_pairs(cell, random, 4):
            yield cell, start, MoveRequest(joints=goal)


def _over_the_table(random):
    return down(*random.uniform([0.3, -0.45, 0.03, -1], [0.6, 0.45, 0.3, 1]))


def pick_to_place(random):
    cell = clutter.one_arm_among({})
    while True:
        start = solve(cell, ARM, _over_the_table(random))
        yield cell, start, MoveRequest(poses=_over_the_table(random), departure=CORRIDOR, approach=CORRIDOR)


def straight_for_the_tool(random):
    cell = clutter.one_arm_among({})
    while True:
        yield cell, solve(cell, ARM, _over_the_table(random)), MoveRequest(poses=_over_the_table(random), straight=True)


KINDS = straight_in_the_joints, round_boxes, pick_to_place, straight_for_the_tool


def played_moves(kind, count, *, seed=0):
    moves = filter(None, (play(*problem) for problem in kind(np.random.default_rng(seed))))
    return [next(moves) for _ in range(count)]
