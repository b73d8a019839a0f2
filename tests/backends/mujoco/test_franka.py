"""The rehearsal of real FR3s, and with it what the controller asks of a Franka Hand."""

import subprocess
import sys

import numpy as np
import pytest

import duomind_core as dm
from duomind_core.backends.hand_driver import DEAD_TIME, HandCommand, HandDriver, check_force
from duomind_core.backends.mujoco.franka import MujocoFrankaBackend, SimulatedHand
from duomind_core.backends.protocol import TICK
from support.policy_rig import POSITIONS, Scripted
from support.small_cells import TWO_ARMS, cube, pose, small_cell, stack

CUBE = small_cell({"a": cube(0.5, 0)})
AROUND_THE_CUBE = pose(0.5, 0, 0.025, roll=180)


class Logged(MujocoFrankaBackend):
    """It keeps the commands to the first hand, and how far its arm has moved while the fingers did."""

    def __init__(self, spec, *, seed=0):
        super().__init__(spec, seed=seed)
        self.commands, self.strayed, self.narrowest = [], 0.0, 1.0
        accept = self._hands[0]._accept
        self._hands[0]._accept = lambda command: self.commands.append(str(command)) or accept(command)

    def advance(self, trajectories):
        before = self.data.qpos[:9].copy()
        super().advance(trajectories)
        change = np.abs(self.data.qpos[:9] - before)
        self.narrowest = min(self.narrowest, self.data.qpos[7:9].sum())
        if change[7] > 5e-4:
            self.strayed = max(self.strayed, change[:7].max())


def around_the_cube(team):
    team["left"].move_to(pose(0.5, 0, 0.1, roll=180)).wait()
    team["left"].move_to(AROUND_THE_CUBE).wait()
    return team.live.controller


def test_a_pick_and_a_place_take_one_command_each_while_the_arm_stands():
    with dm.Workcell(small_cell({"a": cube(0.5, 0), "b": cube(0.4, 0.15)}), backend=Logged) as team:
        arm = team["left"]
        team.wait(arm.pick("a"), arm.place((0.4, 0)), arm.pick("b"))
        assert [command.split()[0] for command in team.backend.commands] == ["grasp", "move", "grasp"]
        assert (arm.state.holding, team.backend.contacts) == ("b", {})
        assert team.backend.strayed < 2e-4


def test_the_dead_time_of_an_empty_hand_is_not_taken_for_a_grip():
    with dm.Workcell(CUBE, backend=Logged) as team:
        team.live.controller.set_gripper("left", 0.04)
        team.sleep(DEAD_TIME * 1e-9)
        assert team.backend.narrowest > 0.079
        team.sleep(2.5)
        assert team.backend.commands == ["move to 40 mm"]
        assert team.backend.narrowest == pytest.approx(0.04, abs=1e-3)


@pytest.mark.parametrize("width", [0.0, 0.03])
def test_a_streamed_close_on_an_object_is_one_grasp_and_the_claim_follows_it(width):
    with dm.Workcell(CUBE, backend=Logged) as team:
        controller = around_the_cube(team)
        controller.allow_contact("left", gripper=["a"])
        controller.set_gripper("left", width)
        team.sleep(2.2)
        assert team.backend.commands == ["grasp"]
        assert controller.commanded_widths[0] == pytest.approx(0.04, abs=1e-3)
        controller.set_gripper("left", 0.07)
        team.sleep(1.6)
        assert team.backend.commands == ["grasp", "move to 70 mm"]
        assert controller.status("left").state == "idle"


def test_a_stroke_that_cannot_be_claimed_is_not_sent():
    with dm.Workcell(CUBE, backend=Logged) as team:
        controller = around_the_cube(team)
        controller.allow_contact("left")
        controller.set_gripper("left", 0.0)
        team.sleep(0.5)
        assert (team.backend.commands, str(controller.status("left"))) == ([], "waiting for a")


def test_a_streamed_arm_stands_for_a_stroke_and_goes_on():
    with dm.Workcell(CUBE, backend=Logged) as team:
        controller, goal = team.live.controller, CUBE.start[0] + [0.7, 0, 0, 0, 0, 0, 0]
        for tick in range(200):
            controller.set_joint_target("left", goal)
            controller.set_gripper("left", 0.08 if tick < 25 else 0.05)
            team.tick()
        assert team.backend.commands == ["move to 50 mm"]
        assert team.backend.strayed < 2e-4
        np.testing.assert_allclose(team["left"].state.q, goal, atol=1e-3)


def test_a_policy_that_closes_and_lifts_at_once_still_lifts_the_object():
    def close_and_lift(observation):
        closed = observation["width"][0] < 0.045
        steps = np.arange(1, 21)[:, None] - (0 if closed else 4)
        joints = observation["q"] - np.eye(7)[1] * 0.01 * steps.clip(0)
        return np.column_stack((joints, -np.ones(20)))

    profile = POSITIONS | {"state": {"q": ["joints"], "width": ["width"]}}
    with dm.Workcell(CUBE, backend=Logged) as team:
        around_the_cube(team)
        start = team["left"].state.q.tolist()
    cell = dm.Cell.load(
        CUBE.spec.model_dump(exclude_unset=True) | {"arms": {"left": {"xyz": [0, 0, 0], "joints": start}}}
    )
    with dm.Workcell(
        cell, backend=Logged, policy=Scripted(close_and_lift), policy_profile=profile, policy_latency=0
    ) as team:
        team["left"].pick("a").wait()
        assert team.backend.commands == ["grasp"]
        assert team.state.centres["a"][2] > 0.045


def test_a_stop_in_the_dead_time_is_recovered_from_only_once_the_fingers_have_moved():
    with dm.Workcell(CUBE, backend=Logged) as team:
        team.live.controller.set_gripper("left", 0.05)
        team.sleep(0.3)
        team.stop()
        team.recover()
        assert team.state.widths["left"] == pytest.approx(0.05, abs=3e-3)
        team.sleep(1.5)
        assert team.backend.commands == ["move to 50 mm"]


def test_a_move_into_something_unknown_is_a_fault_until_that_is_taken_away(monkeypatch):
    monkeypatch.setattr(HandDriver, "wait", lambda _: None)
    hand, faults = SimulatedHand(0.08), []
    driver = HandDriver(hand, force=40, launch=lambda call: call())

    def run(ticks, goal, width):
        for tick in ticks:
            hand.update(tick * TICK, width)
            driver.width = hand.width
            driver.follow(goal, tick * TICK)
            faults.append(driver.fault)

    run([0], HandCommand(0.08, False), 0.08)
    run(range(1, 250), HandCommand(0.02, False), 0.04)
    assert (faults[200], faults[-1]) == (
        None,
        "its hand has stalled: it did not move to 20 mm in 4 s, and the fingers are at 40 mm",
    )
    with pytest.raises(dm.BackendError, match="still trying to move to 20 mm"):
        driver.recover()
    run(range(250, 260), HandCommand(0.02, False), 0.02)
    driver.recover()
    assert driver.fault is None


def test_a_grip_is_kept_through_a_recovery_without_a_second_grasp():
    with dm.Workcell(CUBE, backend=Logged) as team:
        team["left"].pick("a").wait()
        team.stop()
        team.recover()
        team["left"].place((0.5, 0.1)).wait()
        assert [command.split()[0] for command in team.backend.commands] == ["grasp", "move"]


def test_a_missed_grasp_is_tried_again():
    class Thief(Logged):
        def advance(self, trajectories):
            if self.commands == ["grasp"] and self.narrowest > 0.079:
                self.move_object("a", pose(0.5, 0.15, 0.02))
            super().advance(trajectories)

    with dm.Workcell(CUBE, backend=Thief) as team:
        team["left"].pick("a").wait()
        assert team.backend.narrowest < 0.001
        assert team["left"].state.holding == "a"


def test_a_force_that_the_hand_cannot_give_is_refused():
    with pytest.raises(dm.InputError, match="grip_force"):
        check_force(29)


def test_it_needs_neither_a_driver_nor_dds():
    hidden = "import sys; sys.modules.update(cyclonedds=None)"
    script = f"{hidden}; import duomind_core as dm; dm.Workcell('strike_cube', backend='mujoco-franka').close()"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.slow
def test_a_job_repeats_exactly():
    cell = small_cell({"a": cube(0.4, 0.2), "b": cube(0.7, -0.2)}, stack("a", "b", xy=(0.55, 0)), arms=TWO_ARMS)
    first, second = (dm.run(cell, backend="mujoco-franka", seed=1) for _ in range(2))
    assert first.success
    assert first.makespan_s == second.makespan_s


@pytest.mark.slow
@pytest.mark.parametrize("task", ["cook_pot", "exchange_bread"])
def test_tasks_with_a_shared_lift_or_a_handover_succeed(task):
    result = dm.run(task, backend="mujoco-franka", seed=5, time_limit=120)
    assert (result.success, result.contacts) == (True, [])
