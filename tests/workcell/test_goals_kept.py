"""A wait that returns means that the arms are where they were sent, and a chunk says whether it was finished."""

import numpy as np
import pytest

import duomind_core as dm
from validation.ideal_backend import IdealBackend
from validation.loop import READY, Loop, down, oracle, ring, solve

MIDDLE = np.array([0, 0, 0, -2.0, 0, 2.0, 0.8])  # which two arms of ring(2, 0.5) cannot hold at once
TURN = np.eye(7)[0]


def ideal(content, start=None):
    cell = dm.Cell.load(content)
    return dm.Workcell(cell, backend=IdealBackend(cell, start=start))


def assert_no_contact(team):
    assert oracle(team.cell).first_contact(np.array(team.backend.history), between_rows=True) is None


@pytest.mark.parametrize("how", ["together", "all", "in turn", "in reverse", "later"])
@pytest.mark.parametrize("method", ["move_joints", "move_to", "go_home"])
def test_goals_that_two_arms_cannot_hold_are_an_error_however_they_are_awaited(method, how):
    content = ring(2, 0.5)
    content["arms"]["A"]["joints"] = MIDDLE.tolist()
    with ideal(content, [READY, READY]) as team:
        goal = {"move_joints": [MIDDLE], "move_to": [team.cell.tool_pose("A", MIDDLE)], "go_home": []}[method]
        first = getattr(team["A"], method)(*goal)
        if how == "later":
            team.sleep(2)
            assert (first.done, first.error, first.is_final) == (True, None, False)
        second = team["B"].move_joints(MIDDLE)
        if how == "in reverse":
            second.wait()
        with pytest.raises(dm.MotionError, match=r"A was moved aside, and cannot go back to its goal: .* too near B"):
            team.wait(*{"together": [first, second], "all": [], "later": []}.get(how, [first]))
        second.wait()
        np.testing.assert_allclose(team["B"].state.q, MIDDLE, atol=1e-9)


@pytest.mark.parametrize("ending", ["leaves", "is cancelled"])
def test_an_arm_that_made_room_ends_at_its_goal_if_the_other(ending):
    with ideal(ring(2, 0.5)) as team:
        first, second = team["A"].move_joints(MIDDLE), team["B"].move_joints(MIDDLE)
        if ending == "leaves":
            team["B"].go_home()
        else:
            team.sleep(0.1)
            second.cancel()
        team.wait()
        assert first.error is None
        np.testing.assert_allclose(team["A"].state.q, MIDDLE, atol=1e-9)
        assert_no_contact(team)


def test_a_new_instruction_frees_an_arm_of_its_goal():
    with ideal(ring(2, 0.5)) as team:
        first = team["A"].move_joints(MIDDLE)
        team["B"].move_joints(MIDDLE).wait()
        team["A"].go_home()
        team.wait()
        assert first.is_final


@pytest.mark.parametrize("seed", range(12))
def test_crowded_arms_end_at_their_goals_or_say_why_not(seed):
    random = np.random.default_rng(seed)
    with ideal(ring(5, 0.62)) as team:
        goals = MIDDLE + random.uniform(-0.5, 0.5, (5, 7)) - [0, 0.3, 0, 0, 0, 0, 0]
        actions = [arm.move_joints(goal) for arm, goal in zip(team, goals, strict=True)]
        assert team.run_until(lambda: all(action.done for action in actions), 60)
        arrived = np.abs(team.backend.Q - goals).max(axis=1) < 1e-9
        assert arrived.tolist() == [action.error is None for action in actions]
        assert not any("another state" in str(action.error) for action in actions)
        assert arrived.all() or team.cell.clearance(goals) < 0.03


def bead(cell):
    """Three seconds of arm A's hand along a line through the middle of the cell."""
    Q = [solve(cell, "A", down(0, -0.15, 0.2))]
    for y in np.linspace(-0.15, 0.15, 150)[1:]:
        Q.append(solve(cell, "A", down(0, y, 0.2), Q[-1]))
    return np.array(Q)


@pytest.mark.parametrize("y", [-0.15, 0.0, 0.15])
def test_a_later_move_waits_for_a_chunk_that_is_playing(y):
    cell = dm.Cell.load(ring(2, 0.55))
    Q = bead(cell)
    with ideal(cell, [Q[0], READY]) as team:
        team.live.controller.set_joint_chunk("A", Q, period=0.02)
        since = len(team.backend.history)
        team["B"].move_to(down(0, y, 0.2, np.pi)).wait(timeout=10)
        team.sleep(3)
        assert team["A"].state.status.chunk == "finished"
        np.testing.assert_allclose(np.array(team.backend.history)[since + 1 : since + 150, 0], Q[:-1], atol=5e-3)
        np.testing.assert_allclose(team["B"].state.X_world_tool, down(0, y, 0.2, np.pi), atol=1e-4)
        assert_no_contact(team)


def test_a_move_clear_of_a_chunk_does_not_wait_and_endless_chunks_hold_up_none():
    cell = dm.Cell.load(ring(2, 0.55))
    Q = bead(cell)
    with ideal(cell, [Q[0], READY]) as team:
        controller = team.live.controller
        controller.set_joint_chunk("A", Q, period=0.02)
        team["B"].move_joints(READY + 0.5 * TURN).wait(timeout=1)
        move = team["B"].move_to(down(0, 0.1, 0.2, np.pi))
        team.sleep(0.5)
        assert team["B"].state.status.state == "idle"
        controller.set_joint_chunk("A", Q[::-1], period=0.1)
        move.wait(timeout=5)
        assert str(team["A"].state.status) == "idle, with its last chunk cut short"


WALL = {"wall": {"box": [1.2, 0.01, 1], "xyz": [-0.5, 0.25, 0.5]}}


@pytest.mark.parametrize("cause", ["nothing", "a pause", "a wall", "a target", "a stop", "its own haste"])
def test_a_chunk_says_whether_it_was_cut_short_by(cause):
    loop = Loop(ring(1, fixtures=WALL if cause == "a wall" else {}))
    assert loop.ctl.status("A").chunk is None
    chunk = READY + np.outer(np.linspace(0.04, 2, 50), TURN)
    loop.ctl.set_joint_chunk("A", chunk, period=0.002 if cause == "its own haste" else 0.04)
    loop.stream(0.1)
    assert loop.ctl.status("A").chunk == "playing"
    match cause:
        case "a pause":
            loop.ctl.speed = 0
            loop.stream(1)
            loop.ctl.speed = 1
        case "a target":
            loop.ctl.set_joint_target("A", READY)
        case "a stop":
            loop.ctl.stop()
    loop.stream(3)
    finished = cause in ("nothing", "a pause")
    assert np.allclose(loop.Q[0], chunk[-1], atol=1e-3) == finished
    assert loop.ctl.status("A").chunk == ("finished" if finished else "cut_short")
    assert (str(loop.ctl.status("A")) == "idle") == finished


def test_opening_an_empty_hand_does_not_free_an_arm_of_its_goal():
    with ideal(ring(2, 0.5)) as team, pytest.raises(dm.MotionError, match="cannot go back to its goal"):
        team.wait(*(action for arm in team for action in (arm.move_joints(MIDDLE), arm.open())))
