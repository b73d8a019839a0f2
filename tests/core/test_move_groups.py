"""Moves that several arms are given at once."""

import numpy as np
import pytest

import duomind_core as dm
from duomind_core.planning.move_request import MoveRequest
from validation.crossings import problem
from validation.fr3_limits import violations_of_positions
from validation.ideal_backend import IdealBackend
from validation.loop import READY, Loop, oracle, ring


def requests(task):
    return {arm: MoveRequest(joints=goal) for arm, goal in zip(task.cell.arms, task.goal, strict=True)}


def run(loop, tickets):
    for _ in range(500):
        loop.tick()
        if all(ticket.state != "open" for ticket in tickets) and not any(map(loop.ctl.moving, loop.cell.arms)):
            return
    pytest.fail("the group did not finish")


@pytest.mark.parametrize("seed", range(9))
def test_arms_trade_places_in_one_motion(seed):
    task = problem(seed)
    scene = Loop(task.cell, task.start).ctl.planning_scene()
    slowest = max(scene.plan(arm, one, through_arms=True).move.seconds for arm, one in requests(task).items())
    backend, events = IdealBackend(task.cell, start=task.start), []
    with dm.Workcell(task.cell, backend=backend) as team:
        team.live.listeners.append(lambda _topic, _time, content: events.append(content))
        team.wait(*(arm.move_joints(goal) for arm, goal in zip(team, task.goal, strict=True)), timeout=10)
        assert team.time < 1.6 * slowest
    assert not [event for event in events if "make room" in event.get("instruction", "")]
    np.testing.assert_allclose(backend.Q, task.goal, atol=1e-6)
    assert not violations_of_positions(backend.history, 0.02)
    assert oracle(task.cell).first_contact(np.array(backend.history), between_rows=True) is None


def test_the_same_requests_give_the_same_group():
    task = problem(2)
    scene = Loop(task.cell, task.start).ctl.planning_scene()
    for one, other in zip(*(scene.plan_group(requests(task)).moves for _ in range(2)), strict=True):
        np.testing.assert_array_equal(one.points, other.points)


@pytest.mark.parametrize("seed", range(6))
def test_a_group_finishes_however_its_pace_changes(seed):
    task, random = problem(seed), np.random.default_rng(seed)
    loop = Loop(task.cell, task.start)
    tickets = loop.ctl.submit_group(loop.ctl.planning_scene().plan_group(requests(task)))
    for tick in range(100):
        if tick % 10 == 0:
            loop.ctl.speed = random.choice([0, 0.2, 1])
        loop.tick()
    loop.ctl.speed = 1
    run(loop, tickets)
    assert {ticket.state for ticket in tickets} == {"done"}
    assert not loop.breaches()


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("seconds", [0.1, 0.5])
def test_the_others_reach_their_goals_when_the_last_move_is_cancelled(seed, seconds):
    task = problem(seed)
    backend = IdealBackend(task.cell, start=task.start)
    with dm.Workcell(task.cell, backend=backend) as team:
        *others, last = (arm.move_joints(goal) for arm, goal in zip(team, task.goal, strict=True))
        team.sleep(seconds)
        last.cancel()
        assert team.run_until(lambda: all(action.done for action in others) or blocked(team), 20)
        assert not blocked(team)
        team.wait(*others)
    np.testing.assert_allclose(backend.Q[:-1], task.goal[:-1], atol=1e-6)
    assert task.cell.clearance(backend.history).min() >= 0.0199


def blocked(team):
    """Whether the guard, and no ticket, has held an arm for long."""
    return any(team.live.controller.blocked_seconds(arm) > 0.5 for arm in team.cell.arms)


def test_an_arm_that_is_in_nobodys_way_keeps_its_own_time():
    task = problem(0)
    bases = {name: {"xyz": list(arm.xyz), "yaw_deg": arm.yaw_deg} for name, arm in task.cell.spec.arms.items()}
    cell = {"version": 1, "arms": {**bases, "far": {"xyz": [5, 0, 0]}}}
    scene = Loop(cell, np.vstack((task.start, READY))).ctl.planning_scene()
    short = MoveRequest(joints=READY + 0.1)
    *_, move = scene.plan_group({**requests(task), "far": short}).moves
    np.testing.assert_array_equal(move.points, scene.plan("far", short).move.points)


def test_no_group_is_made_of_goals_that_meet_or_of_moves_through_one_zone():
    reaching = MoveRequest(joints=np.array([0, 0.3, 0, -1.8, 0, 2.1, 0.8]))
    assert Loop(ring(2)).ctl.planning_scene().plan_group({"A": reaching, "B": reaching}) is None
    turned = MoveRequest(joints=READY + np.eye(7)[0] * 0.3)
    assert Loop(ring(2)).ctl.planning_scene().plan_group({"A": turned, "B": turned})
    zones = {"all": {"box": [2, 0.2, 2], "xyz": [0, 0, 0.5]}}
    aside = np.tile(READY + np.eye(7)[0] * 1.5, (2, 1))
    assert Loop(ring(2, zones=zones), aside).ctl.planning_scene().plan_group({"A": turned, "B": turned}) is None


def test_thin_margins_let_a_move_end_half_a_millimetre_from_a_fixture():
    thin = {"margins": {"arms": 1e-4, "fixtures": 1e-4}, "tracking": {"at_rest": 1e-4}}

    def cell(top):
        return dm.Cell.load(
            ring(1, fixtures={"block": {"box": [0.2, 0.2, 0.1], "xyz": [-0.29, 0, top - 0.05]}}, **thin)
        )

    low, high = 0.3, 0.5
    for _ in range(16):
        middle = (low + high) / 2
        low, high = (low, middle) if oracle(cell(middle)).first_contact(READY[None, None]) else (middle, high)
    tight = cell(low - 0.0006)
    backend = IdealBackend(tight, start=[READY + np.eye(7)[3] * 0.5])
    with dm.Workcell(tight, backend=backend) as team:
        team.wait(team["A"].move_joints(READY), timeout=10)
    assert oracle(tight).first_contact(np.array(backend.history), between_rows=True) is None
