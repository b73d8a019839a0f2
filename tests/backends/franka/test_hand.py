"""The Franka Hand behind the real driver. tests/backends/mujoco/test_franka.py has more of what it is asked to do."""

import pytest

import duomind_core as dm
from support.franka_rig import Rig
from validation.fr3_limits import READY


def commands(rig):
    return [(kind, pytest.approx(width)) for _, kind, width in rig.record().hand_commands]


def set_gripper(rig, width):
    rig.controller.set_gripper("A", width)
    rig.run(0.2)
    rig.until(lambda: rig.controller.status("A").state != "moving")


def test_a_close_on_an_unknown_object_is_one_grasp_and_a_release_one_move():
    with Rig([READY]) as rig:
        rig.robots.set("robot", between_fingers=0.06)
        set_gripper(rig, 0.0)
        assert rig.controller.commanded_widths[0] == pytest.approx(0.06)
        set_gripper(rig, 0.07)
        assert rig.measured.widths[0] == pytest.approx(0.07, abs=3e-3)
        assert commands(rig) == [("grasp", 0.0), ("move", 0.07)]
        assert not rig.controller.faulted


@pytest.mark.slow
def test_a_blocked_move_is_a_fault_until_the_fingers_are_freed():
    with Rig([READY]) as rig:
        rig.robots.set("robot", between_fingers=0.075)
        set_gripper(rig, 0.06)
        assert "did not move to 60 mm in 4 s, and the fingers are at 75 mm" in rig.measured.faults["A"]
        assert rig.record().commanded[1:].all()
        with pytest.raises(dm.BackendError, match="still trying"):
            rig.backend.recover()
        rig.robots.set("robot", between_fingers=0.0)
        rig.run(0.5)
        rig.recover()
        set_gripper(rig, 0.07)
        assert commands(rig) == [("move", 0.06), ("move", 0.07)]


@pytest.mark.slow
def test_a_hand_that_never_answers_is_reconnected_and_its_command_is_not_repeated():
    with Rig([READY]) as rig:
        rig.robots.set("hand", answers=False)
        set_gripper(rig, 0.075)
        assert "stalled" in rig.measured.faults["A"]
        rig.robots.ask(hang_up=True)
        rig.robots.set("hand", answers=True)
        rig.recover()
        set_gripper(rig, 0.073)
        assert commands(rig) == [("move", 0.075), ("move", 0.073)]
