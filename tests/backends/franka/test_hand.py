"""The Franka Hand behind the real franky client."""

import numpy as np
import pytest

from duomind_core.backends.franka.clock import RobotClock
from duomind_core.backends.franka.hand import FrankaHand
from duomind_core.backends.franka.preflight import franky
from duomind_core.backends.hand_driver import HandCommand
from duomind_core.backends.protocol import MILLISECOND
from support.franka_rig import Rig, Robots
from validation.fr3_limits import READY


def kinds(rig):
    return [kind for _, kind, _ in rig.record().hand_commands]


def test_opening_fingers_are_never_ahead_of_the_claim():
    with Rig([READY]) as rig:
        rig.robots.set("robot", between_fingers=0.01)
        rig.controller.set_gripper("A", 0.0)
        rig.until(lambda: rig.measured.widths[0] == pytest.approx(0.01))
        rig.run(1.0)  # fingers count as gripping once they have stood for 0.6 s
        assert kinds(rig)[-1] == "grasp"
        since = rig.clock.now()
        rig.controller.set_gripper("A", 0.06)
        rig.until(lambda: rig.measured.widths[0] == pytest.approx(0.06))
        record = rig.record()
    later = record.stamps > since
    assert (record.widths[later] <= record.claimed_widths[later] + 1e-3).all()


@pytest.mark.slow
def test_a_hand_that_never_answers_is_reported_and_the_arm_keeps_time():
    with Rig([READY]) as rig:
        rig.robots.set("hand", answers=False)
        rig.controller.set_gripper("A", 0.075)
        rig.until(lambda: rig.measured.faults, A=READY + [2.4, 0, 0, 0, 0, 0, 0])
        assert "stalled" in rig.measured.faults["A"]
        assert rig.measured.widths[0] == 0.08
        record = rig.record()
        assert record.commanded[1:].all()
        assert record.errors()[1].max() < 0.25
        rig.robots.ask(hang_up=True)
        rig.robots.set("hand", answers=True)
        rig.recover()
        rig.run(0.3)
        assert (rig.record().widths == 0.08).all()  # The command that failed is not sent again.
        rig.controller.set_gripper("A", 0.073)
        rig.until(lambda: rig.measured.widths[0] == pytest.approx(0.073))


@pytest.fixture
def play():
    """Feeds a hand a goal a tick, then the last until it gets there. Returns the commands that it sent."""
    with Robots([READY]) as robots:
        hand, now = FrankaHand(franky.Gripper(robots.addresses[0]), robots.addresses[0], force=40), RobotClock().now()
        hand.start()

        def feed(goals):
            for tick, goal in enumerate([HandCommand(0.08, False), *goals, *goals[-1:] * 1000]):
                hand.follow(goal, now + tick * 20 * MILLISECOND)
                robots.ask(step=20)
                if tick > len(goals) and hand.width == pytest.approx(goal.width):
                    assert hand.fault is None
                    return robots.ask(log=True)["hand"]
            raise AssertionError(f"the fingers stayed at {hand.width}")

        yield feed
        robots.ask(step=200)
        hand.close()


def test_a_hovering_width_is_sent_only_once_it_settles(play):
    hovering = [HandCommand(width, False) for width in np.random.default_rng(0).uniform(0.07, 0.08, 50)]
    assert [command[1:] for command in play([*hovering, HandCommand(0.071, False)])] == [["move", 0.071]]


def test_a_hovering_grip_is_debounced_and_the_newest_wins(play):
    commands = play([*[HandCommand(0.08, True), HandCommand(0.08, False)] * 25, HandCommand(0.05, False)])
    assert 1 <= sum(kind == "grasp" for _, kind, _ in commands) <= 3
    assert commands[-1][1:] == ["move", 0.05]


def test_a_command_that_leads_the_wrong_way_is_stopped(play):
    commands = play([*[HandCommand(0.0, False)] * 15, HandCommand(0.08, False)])
    assert [kind for _, kind, _ in commands] == ["move", "stop", "move"]
