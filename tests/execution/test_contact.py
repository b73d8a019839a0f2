"""Compliant and guarded moves, held against MuJoCo's own contact forces."""

from dataclasses import replace

import numpy as np
import pytest

import duomind_core as dm
from duomind_core.backends.mujoco import MujocoBackend
from duomind_core.report.record import Record
from support.policy_rig import TOOL, Scripted, steady
from support.pressing import FINGERTIP, PLATE, TOP, Weighed, plate_cell
from support.small_cells import ONE_ARM, TWO_ARMS, cube, small_cell
from validation.loop import Loop, down

ON_PLATE = TOP + FINGERTIP  # as the file has it
HIGHER = 0.02


def by_tick(forces):
    """The size of each tick's mean force. A rigid contact chatters from one physics step to the next."""
    return np.linalg.norm(forces.reshape(-1, 10, 3).mean(axis=1), axis=1)


def point(arm):
    return arm.state.X_world_tool[:3, 3]


def hover(team, y=0.0):
    team["left"].move_to(down(0.5, y, ON_PLATE + HIGHER + 0.01)).wait()
    team.backend.take()
    return team["left"]


@pytest.mark.parametrize(("options", "bound"), [({}, 15), ({"max_force": 6}, 6)])
def test_an_arm_presses_into_a_higher_table_wipes_along_it_and_leaves(options, bound):
    with plate_cell(higher=HIGHER) as team:
        arm = hover(team, -0.05)
        arm.move_linear(down(0.5, -0.05, ON_PLATE), touch="plate", **options).wait()
        team.sleep(0.3)
        forces = team.backend.take()
        assert by_tick(forces)[-30:] == pytest.approx(bound, abs=1.5)
        assert arm.state.force == pytest.approx(forces[-1], abs=0.1)
        assert point(arm)[2] == pytest.approx(ON_PLATE + HIGHER, abs=5e-4)

        arm.move_linear(down(0.5, 0.05, ON_PLATE), touch="plate", speed=0.05, **options).wait()
        wiping = by_tick(team.backend.take())
        assert np.median(wiping) == pytest.approx(bound, abs=1.5)
        assert 0 < wiping.min() < wiping.max() < bound + 10
        assert point(arm) == pytest.approx([0.5, 0.05, ON_PLATE + HIGHER], abs=0.006)

        arm.move_to(down(0.4, -0.2, 0.3)).wait()
        assert point(arm) == pytest.approx([0.4, -0.2, 0.3], abs=0.001)
        assert team.live.controller.trajectory("left").compliance.max_force == 0


def test_the_same_press_is_a_fault_on_a_back_end_that_cannot_comply():
    class Stiff(Weighed):
        traits = replace(Weighed.traits, force_limit=0)

    with plate_cell(higher=HIGHER, backend=Stiff) as team:
        arm = hover(team)
        with pytest.raises(dm.StepRefusedError, match="its back end is not compliant"):
            arm.move_linear(down(0.5, 0, ON_PLATE), until_force=5)
        with pytest.raises(dm.FaultError, match="tracking error"):
            arm.move_linear(down(0.5, 0, ON_PLATE), touch="plate").wait()


@pytest.mark.parametrize("speed", [0.01, 0.03, 0.1, 0.2])
def test_a_guarded_move_says_where_it_met_the_table_and_the_next_move_goes_on_from_there(speed):
    with plate_cell(higher=HIGHER) as team:
        arm = hover(team)
        probe = arm.move_linear(down(0.5, 0, ON_PLATE - 0.03), touch="plate", speed=speed, until_force=8)
        probe.wait()
        team.sleep(0.6)
        assert probe.contact.X_world_tool[:3, 3] == pytest.approx([0.5, 0, ON_PLATE + HIGHER], abs=5e-4)
        assert probe.contact.force[2] > 0
        assert np.linalg.norm(probe.contact.force) >= 8
        assert 7 < by_tick(team.backend.take())[-1] < 10.5

        # The force that it starts with does not end a move away from the table.
        away = arm.move_linear(down(0.5, 0, 0.15), touch="plate", speed=0.1, until_force=4)
        again = arm.move_linear(down(0.5, 0, ON_PLATE), touch="plate", speed=0.1, until_force=8)
        home = arm.go_home()
        team.wait()
        assert (away.contact, home.contact) == (None, None)
        assert again.contact.X_world_tool[2, 3] == pytest.approx(ON_PLATE + HIGHER, abs=5e-4)


def test_a_move_that_is_held_far_off_its_path_fails_without_a_fault():
    with plate_cell(higher=HIGHER) as team:
        arm = hover(team)
        with pytest.raises(dm.MotionError, match=r"something at \(0\.\d+, -?0\.00\d, 0\.129\) has held it 4 cm off"):
            arm.move_linear(down(0.5, 0, 0.05), touch="plate", speed=0.1).wait()
        arm.go_home().wait()


def test_recovery_holds_the_measured_pose_of_an_arm_that_had_yielded():
    with plate_cell(higher=HIGHER) as team:
        arm = hover(team)
        arm.move_linear(down(0.5, 0, ON_PLATE), touch="plate", speed=0.05).wait()
        team.stop()
        team.recover()
        team.backend.take()
        team.sleep(0.5)
        assert by_tick(team.backend.take()).max() < 16
        assert point(arm)[2] == pytest.approx(ON_PLATE + HIGHER, abs=5e-4)
        arm.go_home().wait()


@pytest.mark.parametrize("speed", [0.02, 0.25])
def test_the_tool_keeps_its_speed(speed):
    with plate_cell(backend=MujocoBackend) as team:
        arm = team["left"]
        arm.move_to(down(0.35, -0.1, 0.3)).wait()
        move, points = arm.move_linear(down(0.35 + 0.6 * speed, -0.1 + 0.8 * speed, 0.3), speed=speed), []
        team.run_until(lambda: points.append(point(arm)) or move.done)
        speeds = np.linalg.norm(np.diff(points, axis=0), axis=1) / 0.02
        assert speeds[12:-12] == pytest.approx(speed, rel=0.03)
        assert speeds.max() < 1.03 * speed


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"speed": 0}, dm.InputError, "speed must be a number from 0.001"),
        ({"speed": "fast"}, dm.InputError, "speed must be 1 finite number"),
        ({"max_force": 80}, dm.InputError, "max_force must be a number from 2 to 50"),
        ({"until_force": np.nan}, dm.InputError, "until_force must be 1 finite number"),
        ({"until_force": 8, "max_force": 8}, dm.InputError, "max_force must be a number from 10 to 50"),
        ({"touch": "plait"}, dm.StepRefusedError, "did you mean 'plate'"),
        ({}, dm.MotionError, "would come too near plate"),
    ],
)
def test_bad_options_are_refused(options, error, words):
    with plate_cell(backend=MujocoBackend) as team, pytest.raises(error, match=words):
        team["left"].move_linear(down(0.5, 0, ON_PLATE), **options).wait()


@pytest.mark.parametrize("rate", [0.05, 0.3])
def test_a_policy_that_drives_into_an_object_presses_with_a_bounded_force(rate):
    cell = small_cell({"block": cube(0.45, 0, side=0.12, mass=1)})
    policy = Scripted(steady(0, 0, -rate, columns=7, gripper=1))
    with dm.Workcell(cell, backend=Weighed, policy=policy, policy_profile=TOOL, policy_latency=0.1) as team:
        arm = team["left"]
        arm.move_to(down(0.45, 0, 0.16)).wait()
        arm.act("press the block", seconds=2).wait()
        assert point(arm)[2] == pytest.approx(0.12 + FINGERTIP, abs=0.001)
        on_bench = team.backend.take() - [0, 0, 9.81]
        assert by_tick(on_bench)[-25:] == pytest.approx(15, abs=1.5)
        arm.go_home().wait()


def test_a_heavy_load_is_no_force_and_can_be_set_down_by_touch():
    cell = small_cell({"weight": cube(0.45, 0, mass=2.0)})
    with dm.Workcell(cell) as team:
        arm = team["left"]
        arm.pick("weight").wait()
        X_world = arm.state.X_world_tool
        X_world[1, 3] += 0.1
        carry, forces = arm.move_linear(X_world, speed=0.2, until_force=3), []
        team.run_until(lambda: forces.append(arm.state.force) or carry.done)
        assert carry.contact is None
        assert np.abs(forces).max() < 1

        X_world[2, 3] = 0.015
        lowering = arm.move_linear(X_world, touch="bench", until_force=5)
        lowering.wait()
        assert lowering.contact
        assert team.state.objects["weight"][2, 3] == pytest.approx(0.02, abs=5e-4)
        arm.let_go().wait()


def test_an_arm_in_contact_is_not_moved_aside():
    cell = {"version": 1, "arms": TWO_ARMS, "fixtures": {"plate": PLATE}}
    with dm.Workcell(cell) as team:
        team["left"].move_to(down(0.55, 0, ON_PLATE + 0.02))
        team["left"].move_linear(down(0.55, 0, ON_PLATE - 0.005), touch="plate").wait()
        with pytest.raises(dm.MotionError, match="left is in its way, and must stay where it is in contact"):
            team["right"].move_to(down(0.55, 0, 0.2)).wait()


def test_the_record_has_the_force_and_the_contact(tmp_path):
    with dm.Workcell({"version": 1, "arms": ONE_ARM, "fixtures": {"plate": PLATE}}, out=tmp_path / "run") as team:
        team["left"].move_to(down(0.5, 0, ON_PLATE + 0.02))
        team["left"].move_linear(down(0.5, 0, ON_PLATE - 0.01), touch="plate", until_force=8).wait()
        team.sleep(0.5)
        force = team["left"].state.force
    record = Record.read(tmp_path / "run")
    assert record.forces[0, 0].tolist() == [0, 0, 0]
    assert record.forces[-1, 0] == pytest.approx(force, abs=0.1)
    assert force[2] > 7
    (event,) = record.events_on("contacts")
    assert event.content["xyz"] == pytest.approx([0.5, 0, ON_PLATE], abs=5e-4)


def on_the_twin(objects=None):
    team = dm.Workcell(small_cell(objects or {}), backend="mujoco-franka")
    team["left"].move_to(down(0.45, 0, 0.04)).wait()
    return team


def test_a_move_that_ends_short_says_where_and_a_recovery_there_does_not_press_in():
    with on_the_twin() as team:
        press = team["left"].move_linear(down(0.45, 0, -0.02), touch="bench")
        press.wait()
        assert press.contact.X_world_tool[2, 3] == pytest.approx(FINGERTIP, abs=1e-3)
        team.stop()
        team.sleep(0.3)
        team.recover()
        for _ in range(10):
            assert np.linalg.norm(team["left"].state.force) < 30
            team.tick()


def test_a_guarded_move_along_what_the_arm_presses_on_stops_only_for_friction_of_that_force():
    with plate_cell() as team:
        arm = hover(team)
        arm.move_linear(down(0.5, 0, ON_PLATE - 0.005), touch="plate", max_force=10).wait()
        along = arm.move_linear(down(0.5, 0.03, ON_PLATE - 0.005), touch="plate", until_force=9)
        along.wait()
        assert along.contact.force[1] == pytest.approx(-9.5, abs=1)


def test_a_real_hand_lets_go_after_a_guarded_set_down():
    with on_the_twin({"a": cube(0.45, 0.25)}) as team:
        arm = team["left"]
        arm.pick("a").wait()
        X_world_tool = arm.state.X_world_tool.copy()
        X_world_tool[2, 3] = 0
        team.wait(arm.move_linear(X_world_tool, touch="bench", until_force=8), arm.let_go())
        assert arm.state.holding is None
        assert team.state.centres["a"][2] == pytest.approx(0.02, abs=1e-3)


def test_a_compliant_arm_that_drifts_with_no_force_faults_as_a_stiff_one_does():
    cell = dm.Cell.load(small_cell({}))
    controller, Q = dm.Controller(cell), cell.start.copy()
    controller.force_limit = 20
    controller.allow_contact("left", max_force=15)
    for tick in range(8):
        Q[0, 3] -= 0.002 * (tick > 1)
        controller.tick(tick * 20_000_000, Q, forces=np.zeros((1, 3)))
    assert controller.status("left").fault.kind == "tracking"


def test_a_stream_that_dives_at_a_fixture_it_may_touch_slows_down_before_it_meets_it():
    loop = Loop(dm.Cell.load(small_cell({})))
    loop.ctl.allow_contact("left", gripper=["bench"])
    heights = []
    for _ in range(150):
        loop.ctl.set_pose_target("left", down(0.45, 0, -0.02))
        loop.stream(0.02)
        heights.append(loop.cell.tool_pose("left", loop.Q[0])[2, 3] - FINGERTIP)
    speeds = -np.diff(heights) / 0.02
    assert speeds.max() > 0.6
    assert speeds[np.array(heights[:-1]) < 0.003].max() < 0.26
    assert heights[-1] < -0.02
