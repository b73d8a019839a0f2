"""Streamed arms that share a cell, judged on the vendor's meshes."""

import numpy as np
import pytest

import duomind_core as dm
from validation.loop import READY, Loop, down, oracle, ring, solve

CENTRE = {"centre": {"box": [0.3, 0.3, 0.6], "xyz": [0, 0, 0.3]}}


def test_in_free_space_the_guard_changes_nothing():
    target = READY + [1.2, 0.3, 0.2, 0.4, 0.3, 0.3, 1.0]
    alone, among = (
        Loop(ring(1, 0.9)),
        Loop(ring(4, 0.9, fixtures={"bench": {"box": [3, 3, 0.1], "xyz": [0, 0, -0.05]}})),
    )
    alone.stream(1.5, A=target)
    among.stream(1.5, **dict.fromkeys("ABCD", target))
    for arm in range(4):
        np.testing.assert_allclose(among.motion[:, :, arm], alone.motion[:, :, 0], atol=1e-4)


def test_a_commanded_arm_arrives_and_the_others_hold_still():
    loop = Loop(ring(4, 0.8))
    loop.stream(2, C=down(0.35, 0.1, 0.2, np.pi))
    np.testing.assert_allclose(loop.cell.tool_pose("C", loop.Q[2])[:3, 3], [0.35, 0.1, 0.2], atol=1e-5)
    assert np.ptp(loop.motion[0][:, [0, 1, 3]], axis=0).max() == 0


def test_a_blocked_arm_stops_at_the_margin_and_says_who_is_in_its_way():
    loop = Loop(ring(2, 0.5))
    loop.stream(2, A=loop.cell.tool_pose("B", READY) @ np.diag([-1, -1, 1, 1]))
    assert str(loop.ctl.status("A")) == "waiting for B"
    assert 0.02 <= loop.cell.clearance(loop.Q) < 0.03
    loop.stream(10, A=loop.cell.tool_pose("B", READY) @ np.diag([-1, -1, 1, 1]))
    assert str(loop.ctl.status("A")) == "stuck, waiting for B"
    assert np.ptp(loop.motion[0][:, 1], axis=0).max() == 0
    loop.assert_safe()


@pytest.mark.parametrize("gap", [0.015, 0.005, -0.0002])
@pytest.mark.parametrize("both", [False, True])
def test_inside_the_margin_an_arm_can_back_away_but_not_come_closer(gap, both):
    cell = dm.Cell.load(ring(2))
    postures = np.array(
        [
            [solve(cell, "A", down(-x, 0, 0.3)), solve(cell, "B", down(x, 0, 0.3, np.pi))]
            for x in np.linspace(0.12, 0.02, 400)
        ]
    )
    index = np.argmax(cell.clearance(postures) < gap)
    loop = Loop(cell, postures[index])
    loop.stream(1, A=postures[-1, 0])
    assert loop.ctl.status("A").waiting_for == "B"
    np.testing.assert_array_equal(loop.Q, postures[index])
    assert loop.reach(2, A=postures[0, 0], **({"B": postures[0, 1]} if both else {}))
    assert cell.clearance(loop.motion[0]).min() >= cell.clearance(postures[index]) - 1e-6
    assert not loop.breaches()


def test_an_arm_backs_away_from_a_fixture_that_it_all_but_touches():
    cell = dm.Cell.load(ring(1, fixtures={"table": {"box": [0.5, 0.5, 0.1], "xyz": [-0.1, 0, 0.05]}}))
    loop = Loop(cell, [solve(cell, "A", down(-0.1, 0, 0.1125))])
    loop.stream(0.5, A=down(-0.1, 0, 0.05))
    assert loop.ctl.status("A").waiting_for == "table"
    assert loop.reach(2, A=READY)
    loop.assert_safe()


@pytest.mark.parametrize("delay", [0, 5])
def test_fast_hands_do_not_slip_through_a_thin_plate(delay):
    loop = Loop(
        ring(2, 0.75, fixtures={"plate": {"box": [0.005, 0.6, 0.9], "xyz": [0, 0, 0.45]}}),
        [READY + [1.2, 0.5, 0, 0, 0, 0, 0]] * 2,
        samples=20,
    )
    history, beyond = [loop.Q] * (delay + 1), solve(loop.cell, "A", down(0.03, 0, 0.3))
    for _ in range(100):
        loop.ctl.set_joint_target("A", beyond)
        loop.ctl.set_joint_target("B", beyond)
        history.append(loop.tick(history[-1 - delay]))
    tools = loop.cell.robots["A"].fk(loop.motion[0][:, 0])[:, :3, 3]
    assert np.linalg.norm(np.diff(tools, axis=0), axis=1).max() > 0.001
    assert loop.ctl.status("A").blocker
    loop.assert_safe()


@pytest.mark.parametrize("declared", [True, False])
def test_a_held_rod_counts_as_body(declared):
    cell = dm.Cell.load(ring(2, 0.34))
    start = np.array([READY - [1.5, *[0] * 6], READY + [2.7, *[0] * 6]])
    X_tool_rod = np.eye(4) + np.outer([0.17, 0, 0, 0], [0, 0, 0, 1])
    content = ring(2, 0.34, objects={"rod": {"box": [0.4, 0.03, 0.03], "xyz": [0, 3, 0]}})
    loop = Loop(content, start)
    if declared:
        loop.ctl.set_object_pose("rod", cell.tool_pose("A", start[0]) @ X_tool_rod)
        loop.ctl.hold("A", "rod")
    loop.stream(2.5, A=READY + [1.5, *[0] * 6])
    contact = oracle(cell, {"A": ([0.4, 0.03, 0.03], X_tool_rod)}).first_contact(loop.motion[0], between_rows=True)
    assert (contact is None) == declared
    assert (loop.ctl.status("A").blocker is not None) == declared


def test_an_object_is_an_obstacle_unless_contact_is_declared():
    loop = Loop(ring(1, objects={"block": {"box": [0.1, 0.1, 0.1], "xyz": [-0.2, 0, 0.2]}}))
    loop.stream(1.5, A=down(-0.2, 0, 0.24))
    assert loop.ctl.status("A").waiting_for == "block"
    loop.ctl.allow_contact("A", gripper=["block"])
    loop.stream(1, A=down(-0.2, 0, 0.24))
    assert loop.cell.tool_pose("A", loop.Q[0])[2, 3] == pytest.approx(0.24, abs=1e-4)


def test_two_hands_work_6_cm_apart():
    cell = dm.Cell.load(ring(2))
    loop, judge = Loop(cell), oracle(cell)

    def targets(tick):
        y, z = 0.05 * np.sin(tick / 20), 0.3 + 0.05 * np.cos(tick / 20)
        return {"A": down(-0.073, y, z), "B": down(0.073, y, z, np.pi)}

    loop.stream(2, **targets(0))
    for tick in range(250):
        loop.stream(0.02, **targets(tick))
        assert loop.ctl.status("A").blocker is None
        assert loop.ctl.status("B").blocker is None
    assert judge.arm_distance(loop.motion[0][-1000::50]).max() < 0.06
    loop.assert_safe(judge)


@pytest.mark.parametrize("failure", ["lapse", "new target", "stop", "stale state", "restart"])
def test_a_zone_is_freed_only_by_leaving_it(failure):
    cell = dm.Cell.load(ring(2, 0.7, zones=CENTRE))
    inside, entering = down(-0.12, 0.1, 0.3), down(0.12, -0.1, 0.3, np.pi)
    loop = Loop(cell)
    loop.stream(1.5, A=inside)
    if failure == "restart":
        loop = Loop(cell, loop.Q)
    elif failure == "new target":
        loop.stream(1, A=down(-0.12, 0.1, 0.2))
    elif failure == "stop":
        loop.ctl.stop()
        loop.ctl.recover()
    elif failure == "stale state":
        loop.tick(measured_at=[0, loop.stamp])
    loop.stream(0.4)
    loop.stream(2, B=entering)
    assert str(loop.ctl.status("B")) == "waiting for zone centre"
    assert loop.ctl.zone_holders() == {"centre": "A"}
    loop.ctl.recover()
    loop.stream(3, A=READY, B=entering)
    assert loop.ctl.zone_holders() == {"centre": "B"}
    np.testing.assert_allclose(cell.tool_pose("B", loop.Q[1]), entering, atol=1e-4)


def test_of_four_identical_requests_one_wins_and_each_is_served_in_the_end():
    cell = dm.Cell.load(ring(4, 0.65, zones=CENTRE))
    inward = solve(cell, "A", down(-0.05, 0, 0.3))
    orders = []
    for _ in range(2):
        loop, order = Loop(cell), []
        for _ in range(1000):
            loop.stream(0.02, **{arm: READY if arm in order else inward for arm in cell.arms})
            order += [
                arm for arm, q in zip(cell.arms, loop.Q, strict=True) if arm not in order and np.allclose(q, inward)
            ]
        orders.append(order)
    assert sorted(orders[0]) == list("ABCD")
    assert orders[0] == orders[1]
    loop.assert_safe()


def test_an_arm_that_never_stops_does_not_starve_another():
    cell = dm.Cell.load(ring(2))
    goal = solve(cell, "B", down(-0.05, -0.3, 0.3, np.pi))
    loop = Loop(cell, [solve(cell, "A", down(0, 0, 0.3)), solve(cell, "B", down(0.1, 0.35, 0.3, np.pi))])
    for tick in range(500):
        loop.stream(0.02, A=down(0.03 * np.sin(tick / 5), 0.03 * np.cos(tick / 5), 0.3), B=goal)
    np.testing.assert_allclose(loop.Q[1], goal, atol=1e-6)
    assert np.linalg.norm(cell.tool_pose("A", loop.Q[0])[:2, 3]) < 0.04
    loop.assert_safe()


def test_a_target_that_two_cannot_share_ends_with_one_there_and_the_other_told_why():
    loop = Loop(ring(2))
    loop.stream(20, A=down(0, 0, 0.3), B=down(0, 0, 0.3, np.pi))
    assert sorted(str(loop.ctl.status(arm))[:-1] for arm in "AB") == ["idl", "stuck, waiting for "]
    assert np.abs(loop.motion[1][-1000:]).max() < 1e-6
    loop.assert_safe()


def test_of_two_arms_that_start_in_one_zone_the_one_that_stays_gets_it():
    cell = dm.Cell.load(ring(2, 0.7, zones=CENTRE))
    loop = Loop(cell, [solve(cell, "A", down(-0.12, 0.1, 0.3)), solve(cell, "B", down(0.12, -0.1, 0.3, np.pi))])
    assert loop.ctl.zone_holders() == {"centre": "A"}
    assert loop.reach(2, A=READY)
    assert loop.ctl.zone_holders() == {"centre": "B"}


def test_a_fixture_can_be_neither_held_nor_moved():
    ctl = dm.Controller(ring(1, fixtures={"post": {"sphere": 0.1, "xyz": [0, 0, 0]}}))
    for call in (lambda: ctl.hold("A", "post"), lambda: ctl.set_object_pose("post", np.eye(4))):
        with pytest.raises(dm.InputError, match="unknown object 'post'; the cell has none"):
            call()


def test_a_hand_that_is_round_an_object_is_not_sent_aside():
    cell = dm.Cell.load(ring(2, objects={"cup": {"cylinder": {"radius": 0.03, "height": 0.1}, "xyz": [0, 0, 0.15]}}))
    start = [solve(cell, "A", down(0, 0, 0.18)), solve(cell, "B", down(0.1, 0.35, 0.2, np.pi))]
    loop = Loop(cell, start)
    loop.ctl.allow_contact("A", gripper=["cup"])
    loop.stream(3, A=start[0], B=down(-0.05, -0.3, 0.2, np.pi))
    assert loop.ctl.status("B").waiting_for == "A"
    assert np.ptp(loop.motion[0][:, 0], axis=0).max() == 0
