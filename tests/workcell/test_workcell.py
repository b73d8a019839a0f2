"""Scripts that drive several arms at once."""

import threading

import numpy as np
import pytest

import duomind_core as dm
from validation.fr3_limits import violations_of_positions
from validation.ideal_backend import IdealBackend
from validation.loop import READY, down, oracle, ring, solve

BENCH = {"bench": {"box": [3, 3, 0.1], "xyz": [0, 0, -0.05]}}
CUBE = {"box": [0.04, 0.04, 0.04]}
BLOCKS = {"red": {**CUBE, "xyz": [-0.15, 0.2, 0.02]}, "blue": {**CUBE, "xyz": [0.15, -0.2, 0.02], "yaw_deg": 30}}


@pytest.fixture
def team():
    with dm.Workcell(ring(2, fixtures=BENCH, objects=BLOCKS)) as team:
        yield team
        assert not team.backend.contacts


def ideal(content, start=None):
    cell = dm.Cell.load(content)
    return dm.Workcell(cell, backend=IdealBackend(cell, start=start))


def assert_safe(team):
    assert not violations_of_positions(team.backend.history, 0.02)
    assert oracle(team.cell).first_contact(np.array(team.backend.history), between_rows=True) is None


def position(team, name):
    return team.state.objects[name][:3, 3]


def test_one_arm_picks_while_another_moves(team):
    target = down(0.3, 0.3, 0.4, np.pi)
    team.wait(team["A"].pick("red"), team["B"].move_to(target))
    assert team["A"].state.holding == "red"
    assert position(team, "red")[2] > 0.09
    np.testing.assert_allclose(team["B"].state.X_world_tool, target, atol=1e-3)
    assert team["B"].state.status.state == "idle"


@pytest.mark.parametrize(
    ("relation", "offset"), [("on_top_of", [0, 0, 1]), ("left_of", [0, 1, 0]), ("back_of", [-1, 0, 0])]
)
def test_queued_actions_of_two_arms_keep_their_order(team, relation, offset):
    team["A"].pick("red")
    team["A"].place((0, 0), yaw_deg=0)
    team["B"].pick("blue")
    team["B"].place_relative("red", relation)
    team.wait()
    np.testing.assert_allclose(
        team.state.objects["red"], np.eye(4) + np.outer([0, 0, 0.02, 0], [0, 0, 0, 1]), atol=3e-3
    )
    apart = position(team, "blue") - position(team, "red")
    np.testing.assert_allclose(apart / np.linalg.norm(apart), offset, atol=0.03)
    assert 0.039 < np.linalg.norm(apart) < 0.1


def test_a_grasp_can_be_made_by_hand(team):
    arm = team["A"]
    arm.move_to(down(-0.15, 0.2, 0.15))
    arm.move_linear(down(-0.15, 0.2, 0.022))
    arm.grasp()
    arm.move_linear(down(-0.15, 0.2, 0.2)).wait()
    assert (arm.state.holding, round(arm.state.width, 3)) == ("red", 0.04)
    arm.move_to(down(-0.15, 0, 0.0225))
    arm.open()
    arm.go_home().wait()
    np.testing.assert_allclose(position(team, "red"), [-0.15, 0, 0.02], atol=2e-3)
    np.testing.assert_allclose(arm.state.q, READY, atol=1e-3)


def test_move_linear_keeps_to_its_line_or_does_not_start():
    post = {"post": {"box": [0.02, 0.02, 1], "xyz": [-0.1, 0.25, 0.5]}}
    with ideal(ring(1, fixtures=post)) as team:
        start = team["A"].state.X_world_tool[:3, 3]
        team["A"].move_linear(down(-0.1, 0, 0.2, 0.5)).wait()
        path = np.array([team.cell.tool_pose("A", Q[0])[:3, 3] for Q in team.backend.history])
        assert np.linalg.norm(np.cross(path - start, path[-1] - start), axis=1).max() < 2e-4 * 0.35
        with pytest.raises(dm.MotionError, match=r"straight line is not free: its .* would come too near post"):
            team["A"].move_linear(down(-0.1, 0.45, 0.2, 0.5)).wait()
        team["A"].move_to(down(-0.2, 0.45, 0.2, 0.5)).wait()
        assert_safe(team)


def test_arms_with_disjoint_goals_take_as_long_as_the_slowest_alone():
    goals = [READY + [0.5 + 0.3 * index, 0.3, 0, 0.2, 0, 0, 0] for index in range(4)]
    with ideal(ring(1)) as alone:
        alone["A"].move_joints(goals[3]).wait()
    with ideal(ring(4, 0.8)) as team:
        team.wait(*(arm.move_joints(goal) for arm, goal in zip(team, goals, strict=True)))
        assert team.time <= 1.02 * alone.time
    with ideal(ring(4, 0.8)) as team:
        for arm, goal in zip(team, goals, strict=True):
            last = arm.move_joints(goal)
            team.sleep(0.1)
        last.wait()
        assert team.time - 0.3 <= 1.02 * alone.time


def test_where_paths_cross_the_later_arm_waits_and_both_finish():
    cell = dm.Cell.load(ring(2, 0.5))
    ends = [[solve(cell, "A", down(-0.25, y, 0.3)), solve(cell, "B", down(0.25, -y, 0.3, np.pi))] for y in (-0.5, 0.5)]
    with ideal(cell, ends[0]) as team:
        actions = [team["A"].move_joints(ends[1][0])]
        team.tick()  # Moves that are given at once would be planned round each other.
        actions.append(team["B"].move_joints(ends[1][1]))
        seen = set()
        team.run_until(lambda: seen.update(str(arm.state.status) for arm in team) or all(a.done for a in actions), 10)
        assert "waiting for A" in seen
        assert "waiting for B" not in seen
        np.testing.assert_allclose(team.backend.Q, ends[1], atol=1e-9)
        assert cell.clearance(team.backend.history).min() >= 0.02
        assert_safe(team)


def test_a_parked_arm_is_moved_off_anothers_goal():
    with ideal(ring(2, zones={"centre": {"box": [0.2, 0.2, 0.6], "xyz": [0, 0, 0.3]}})) as team:
        team["A"].move_to(down(0, 0, 0.3)).wait()
        team["B"].move_to(down(0, 0, 0.3, np.pi)).wait()
        np.testing.assert_allclose(team["B"].state.X_world_tool, down(0, 0, 0.3, np.pi), atol=1e-4)
        assert team.live.controller.zone_holders() == {"centre": "B"}
        assert_safe(team)


def test_a_goal_inside_another_arms_base_ends_in_an_error_that_names_it():
    arms = {"A": {"xyz": [-0.35, 0, 0]}, "B": {"xyz": [0.35, 0, 0]}}
    with ideal({"version": 1, "arms": arms}) as team:
        with pytest.raises(dm.MotionError, match=r"A cannot move to .*: the goal is not free: .* too near B"):
            team["A"].move_to(down(0.33, 0, 0.2)).wait()
        assert team.time < 1


def test_a_cancelled_arm_brakes_on_its_path_and_later_arms_go_round_it():
    cell = dm.Cell.load(ring(2, 0.5))
    ends = np.array(
        [[solve(cell, "A", down(-0.25, y, 0.3)), solve(cell, "B", down(0.25, -y, 0.3, np.pi))] for y in (-0.5, 0.5)]
    )
    with ideal(cell, ends[0]) as team:
        first, queued = team["A"].move_joints(ends[1, 0]), team["A"].go_home()
        team.tick()  # so that its path is a straight line, and not one of a group
        other = team["B"].move_joints(ends[1, 1])
        team.sleep(0.24)
        first.cancel()
        with pytest.raises(dm.CancelledError, match="A was told not to move"):
            first.wait()
        share = (team["A"].state.q - ends[0, 0])[[0, 6]] / (ends[1, 0] - ends[0, 0])[[0, 6]]
        assert 0.2 < share[0] < 0.8
        assert share[0] == pytest.approx(share[1], abs=1e-6)
        assert isinstance(queued.error, dm.CancelledError)
        other.wait()
        np.testing.assert_allclose(team["B"].state.q, ends[1, 1], atol=1e-9)
        assert_safe(team)


@pytest.mark.parametrize("delay", np.arange(0.5, 1.0, 0.04))
def test_a_place_may_be_cancelled_at_any_moment(team, delay):
    team["A"].pick("red").wait()
    action = team["A"].place((-0.15, -0.1))
    team.sleep(delay)
    action.cancel()
    team.sleep(0.6)
    if team["A"].state.holding is None:
        team["A"].pick("red")
    team["A"].place((-0.1, 0.1)).wait()
    np.testing.assert_allclose(position(team, "red"), [-0.1, 0.1, 0.02], atol=3e-3)


def test_stop_from_another_thread_fails_the_actions_until_recovery(team):
    action = team["A"].pick("red")
    team.sleep(0.3)
    stopper = threading.Thread(target=team.stop)
    stopper.start()
    stopper.join()
    with pytest.raises(dm.FaultError, match=r"stop\(\) was called"):
        action.wait()
    with pytest.raises(dm.FaultError, match="until recover"):
        team["A"].pick("red")
    team.recover()
    halted = team["A"].state.q
    team.sleep(0.5)
    np.testing.assert_allclose(team["A"].state.q, halted, atol=1e-3)
    team["A"].pick("red").wait()
    assert team["A"].state.holding == "red"


def test_each_arm_may_have_a_thread_of_its_own(team):
    def work(arm, name, xy):
        team[arm].pick(name).wait()
        team[arm].place(xy).wait()

    threads = [
        threading.Thread(target=work, args=job) for job in (("A", "red", (0.05, -0.05)), ("B", "blue", (-0.05, 0.05)))
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    np.testing.assert_allclose(
        [position(team, "red")[:2], position(team, "blue")[:2]], [[0.05, -0.05], [-0.05, 0.05]], atol=3e-3
    )


def test_a_timeout_leaves_the_action_pending(team):
    action = team["A"].pick("red")
    with pytest.raises(dm.MotionError, match=r"still not done after 0\.1 s"):
        action.wait(timeout=0.1)
    action.wait()
    assert team["A"].state.holding == "red"


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda team: team["C"], dm.InputError, "unknown arm 'C'"),
        (lambda team: team["A"].pick("rde"), dm.StepRefusedError, "red"),
        (lambda team: team["A"].place((0, 0)), dm.StepRefusedError, "holds nothing"),
        (lambda team: team["A"].place((0, np.nan)), dm.InputError, "xy must be 2 finite numbers"),
        (lambda team: team["A"].move_to(down(2, 0, 0.3)), dm.StepRefusedError, "unreachable"),
        (lambda team: team["A"].move_to(down(-0.2, 0, -0.01)).wait(), dm.MotionError, "too near bench"),
        (lambda team: team["A"].move_joints([0] * 7), dm.InputError, "fr3_joint4 cannot go to 0"),
        (lambda team: team["A"].open(0.1), dm.InputError, r"0 to 0\.08"),
        (lambda team: team.wait([team["A"].go_home()]), dm.InputError, "one to an argument"),
    ],
)
def test_what_cannot_be_done_is_refused_with_the_reason(team, call, error, message):
    with pytest.raises(error, match=message):
        call(team)
    np.testing.assert_allclose(team["A"].state.q, READY, atol=1e-3)


def test_an_arm_that_made_room_goes_back_before_it_opens(team):
    team["A"].pick("red")
    team["A"].move_to(down(0, 0, 0.03)).wait()
    team["B"].move_to(down(0, 0, 0.05, np.pi)).wait()
    team["B"].go_home().wait()
    team["A"].open().wait()
    np.testing.assert_allclose(position(team, "red"), [0, 0, 0.02], atol=3e-3)


def test_an_arm_that_cannot_go_back_keeps_its_load(team):
    team["A"].pick("red")
    team["A"].move_to(down(0, 0, 0.03)).wait()
    team["B"].move_to(down(0, 0, 0.05, np.pi)).wait()
    with pytest.raises(dm.MotionError, match="it was moved aside, and cannot go back"):
        team["A"].open().wait()
    assert team["A"].state.holding == "red"


def test_an_arm_that_has_taken_hold_is_not_moved(team):
    team["A"].take_hold("red").wait()
    with pytest.raises(dm.MotionError, match="A is in its way, and must stay where it is with red"):
        team["B"].move_to(down(-0.1, 0.2, 0.15, np.pi)).wait()


def test_an_opening_narrower_than_the_load_is_refused(team):
    team["A"].pick("red")
    with pytest.raises(dm.MotionError, match="20 mm would not let go of red"):
        team["A"].open(0.02).wait()
    team["A"].place((0, 0)).wait()


@pytest.mark.parametrize("failure", ["stop", "lost"])
def test_a_pick_fails_if_its_lift_does(team, failure):
    action = team["A"].pick("red")
    team.run_until(lambda: position(team, "red")[2] > 0.025, 5)
    if failure == "stop":
        team.stop()
    else:
        team.backend.move_object("red", down(1.2, 1.2, 0.02))
    with pytest.raises(dm.FaultError if failure == "stop" else dm.MotionError):
        action.wait()


def test_a_cancelled_let_go_keeps_hold_and_a_late_cancel_does_nothing(team):
    picked = team["A"].pick("red")
    picked.wait()
    team["A"].let_go().cancel()
    placed = team["A"].place((0, 0))
    taken = team["B"].pick("red")
    placed.wait()
    placed.cancel()
    team.wait()
    assert (picked.error, taken.error, team["B"].state.holding) == (None, None, "red")


def test_a_failure_during_a_sleep_is_raised_by_the_next_wait(team):
    team["A"].move_to(down(-0.2, 0, -0.01))
    team.sleep(0.2)
    with pytest.raises(dm.MotionError, match="bench"):
        team.wait()
    team.wait()


def test_a_back_end_whose_clock_stops_is_an_error():
    with ideal(ring(1)) as team:
        action = team["A"].move_joints(READY + 0.5)
        team.backend.advance = lambda trajectories: None
        with pytest.raises(dm.BackendError, match="stale"):
            action.wait()


def test_a_reset_clock_stops_the_arms_and_time_goes_on():
    with ideal(ring(1, objects=BLOCKS)) as team:
        team.sleep(3)
        action = team["A"].move_joints(READY + 0.5)
        team.sleep(0.1)
        team.backend.stamp = -20_000_000
        with pytest.raises(dm.FaultError, match="the clock jumped"):
            action.wait()
        assert 3.1 < team.time < 4
        assert team.live.tf.epoch == 1


def test_a_back_end_may_lag():
    class Lagging(IdealBackend):
        def advance(self, trajectories):
            super().advance(trajectories)
            self.Q = self.history[max(len(self.history) - 4, 0)]

    with dm.Workcell(ring(1), backend=Lagging) as team:
        team["A"].move_joints(READY + 0.5).wait()
        team.sleep(0.1)
        np.testing.assert_allclose(team["A"].state.q, READY + 0.5)


def test_a_wide_margin_from_fixtures_does_not_stiffen_the_wrist():
    with ideal(ring(1, margins={"fixtures": 0.03})) as team:
        team["A"].move_to(down(-0.1, 0.2, 0.2, 1.0)).wait()
        assert team.time < 1.2
