"""Two arms on one rod, in physics."""

import numpy as np
import pytest

import duomind_core as dm
from validation.loop import down, ring

ROD = {"rod": {"box": [0.4, 0.03, 0.04], "xyz": [-0.1, 0, 0.02], "mass": 0.2}}


@pytest.fixture
def team():
    with dm.Workcell(
        ring(2, 0.65, fixtures={"bench": {"box": [3, 3, 0.1], "xyz": [0, 0, -0.05]}}, objects=ROD)
    ) as team:
        yield team
        assert not team.backend.contacts


def rod_at(x, y, z, yaw=0.0):
    return down(x, y, z, yaw) @ np.diag([1, -1, -1, 1])


def both_take_hold(team):
    team.wait(team["A"].take_hold("rod", at=(-0.16, 0, 0)), team["B"].take_hold("rod", at=(0.16, 0, 0)))


def test_a_rod_is_handed_over_in_the_air_and_always_has_an_owner(team):
    team["A"].pick("rod")
    team["A"].move_to(down(-0.1, 0, 0.3))
    done = team["A"].hand_over("B", at=(0.15, 0, 0))
    team.run_until(lambda: team.live.controller.load("A"), 5)
    holders = []

    def watch():
        holders.append("".join(arm for arm, name in team.state.held.items() if name))
        assert any(team.live.controller.load(arm) for arm in "AB")
        return done.done

    assert team.run_until(watch, 10)
    assert done.error is None
    assert list(dict.fromkeys(holders)) == ["A", "AB", "B"]
    assert team.state.objects["rod"][2, 3] == pytest.approx(0.3, abs=0.01)
    team["B"].move_to(down(0.2, 0.1, 0.4, np.pi)).wait()
    assert team["B"].state.holding == "rod"


def test_two_arms_carry_one_rod_in_step(team):
    both_take_hold(team)
    spans = []
    for goal in (rod_at(-0.1, 0, 0.2), rod_at(0.05, 0.15, 0.3, 0.5), rod_at(0, 0.1, 0.0205)):
        action = team["A"].carry_together(goal)
        while not action.done:
            team.tick()
            commands = {arm: team.live.controller.trajectory(arm).sample(team.state.stamp)[0] for arm in "AB"}
            tools = [team.cell.tool_pose(arm, q)[:3, 3] for arm, q in commands.items()]
            spans.append(np.linalg.norm(tools[0] - tools[1]))
        assert action.error is None
        np.testing.assert_allclose(team.state.objects["rod"], goal, atol=5e-3)
    assert np.ptp(spans) < 3e-4
    team.wait(team["A"].let_go(), team["B"].let_go())
    np.testing.assert_allclose(team.state.objects["rod"], rod_at(0, 0.1, 0.02), atol=5e-3)


@pytest.mark.parametrize("halt", ["cancel", "invalid state"])
def test_when_one_carrier_stops_both_do(team, halt):
    both_take_hold(team)
    action = team["A"].carry_together(rod_at(-0.1, 0.2, 0.4))
    team.sleep(0.4)
    if halt == "cancel":
        team["B"].cancel()
    else:
        team.live.measurement.positions[1] = np.nan
    with pytest.raises((dm.CancelledError, dm.FaultError)):
        action.wait()
    team.sleep(0.2)
    assert 0.05 < team.state.objects["rod"][2, 3] < 0.39
    assert team.state.held == {"A": "rod", "B": "rod"}
    np.testing.assert_allclose((team.state.tools["B"] - team.state.tools["A"])[:3, 3], [0.32, 0, 0], atol=1e-3)


def test_an_arm_that_shares_a_load_cannot_move_alone(team):
    both_take_hold(team)
    with pytest.raises(dm.StepRefusedError, match="it shares rod with B"):
        team["A"].go_home()
    with pytest.raises(dm.InputError, match="A shares its load with B"):
        team.live.controller.set_pose_target("A", down(0, 0, 0.3))


def test_only_the_load_may_be_touched_in_a_handover(team):
    team["A"].pick("rod")
    with pytest.raises(dm.MotionError, match=r"A is in its way"):
        team["A"].hand_over("B", at=(0.03, 0, 0)).wait()
    assert team.state.held == {"A": "rod", "B": None}


def test_a_cancelled_handover_does_not_happen(team):
    team["A"].pick("rod").wait()
    team["A"].hand_over("B", at=(0.15, 0, 0)).cancel()
    team.sleep(2)
    assert team.state.held == {"A": "rod", "B": None}


def test_a_goal_far_out_of_reach_is_refused(team):
    both_take_hold(team)
    with pytest.raises(dm.MotionError, match="out of the reach of A"):
        team["A"].carry_together(rod_at(0, 0, 1e8)).wait()
