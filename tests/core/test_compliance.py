"""The claim of an arm that yields."""

import numpy as np
import pytest

from validation.hostile_contact import attack_compliant
from validation.loop import Loop, down, oracle, ring, solve


def facing():
    """A is compliant, and stands 15 cm from the middle."""
    loop = Loop(ring(2))
    loop.ctl.force_limit = 20
    loop.ctl.allow_contact("A", max_force=10)
    planned = solve(loop.cell, "A", down(-0.15, 0, 0.3))
    assert loop.reach(3, A=planned)
    loop.stream(0.5)
    return loop, planned


def push(loop, planned, distance, *, seconds=1.0, force=10.0, start=0.0, **targets):
    """Shifts A's hand toward B, and returns the measured joints."""
    measured = loop.Q.copy()
    for shift in np.linspace(start, distance, round(50 * seconds)):
        for arm, target in targets.items():
            loop.ctl.set_pose_target(arm, target)
        measured = np.array([solve(loop.cell, "A", down(shift - 0.15, 0, 0.3), planned), loop.Q[1]])
        loop.tick(measured, forces=[[force, 0, 0], [0, 0, 0]])
        if loop.ctl.faulted:
            break
    return measured


def test_another_arm_keeps_its_margin_from_where_a_pushed_arm_really_is():
    loop, planned = facing()
    push(loop, planned, 0.06)
    measured = push(loop, planned, 0.06, start=0.06, seconds=3, B=down(-0.15, 0, 0.3, np.pi))
    assert loop.ctl.status("B").waiting_for == "A"
    assert not loop.ctl.faulted
    assert 0.02 < oracle(loop.cell).arm_distance(measured) < 0.05
    assert loop.ctl.trajectory("A").sample(loop.stamp)[0] == pytest.approx(planned, abs=1e-4)


@pytest.mark.parametrize(("distance", "faults"), [(0.03, True), (-0.03, False)])
def test_a_push_toward_an_arm_at_the_margin_stops_the_cell_and_one_away_does_not(distance, faults):
    loop, planned = facing()
    push(loop, planned, 0, force=0, seconds=3, B=down(-0.15, 0, 0.3, np.pi))
    measured = push(loop, planned, distance)
    assert loop.ctl.faulted == faults
    assert oracle(loop.cell).arm_distance(measured) > 0.02


def test_a_push_of_over_8_cm_stops_the_cell():
    loop, planned = facing()
    push(loop, planned, 0.075)
    assert not loop.ctl.faulted
    push(loop, planned, 0.1, start=0.075)
    assert loop.ctl.status("B").fault.kind == "tracking"


def test_an_arm_is_stiff_unless_its_robot_can_comply():
    loop, planned = facing()
    loop.ctl.force_limit = 0
    push(loop, planned, 0.01)
    assert loop.ctl.status("A").fault.kind == "tracking"


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow), pytest.param(2, marks=pytest.mark.slow)])
def test_compliant_arms_that_are_pushed_at_each_other_do_not_meet(seed):
    outcome = attack_compliant(seed, 600)
    assert outcome.contact is None
    assert not outcome.faults
    assert outcome.yielded > 0.1
