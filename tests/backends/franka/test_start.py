"""What stands between a cell file and the first motion of a real arm, and the whole runtime on top of it."""

import io
import os
from functools import partial

import numpy as np
import pytest

import duomind_core as dm
from duomind_core.backends.franka import FrankaBackend, driver
from duomind_core.backends.franka.clock import RobotClock
from duomind_core.backends.franka.preflight import advice, inspect_robot
from duomind_core.cell.schema import ToolSpec
from duomind_core.errors import BackendError, CellError, InputError
from duomind_core.runtime.backend_limits import fit_cell
from duomind_core.transport.cdr import TF_MESSAGE, TfEncoder
from duomind_core.transport.dds import Participant
from duomind_core.transport.network import Network
from support.franka_rig import NETWORK, LockstepClock, Rig, Robots
from support.small_cells import cube
from validation.fr3_limits import READY

ELSEWHERE = READY + 0.2


@pytest.fixture
def robots():
    with Robots([ELSEWHERE]) as robots:
        yield robots


def backend_for(robots, **options):
    defaults = {"confirm": lambda _: True, "realtime": False, "network": NETWORK, "clock": LockstepClock(robots)}
    return partial(FrankaBackend, **defaults | options)


@pytest.mark.parametrize(
    ("addresses", "message"),
    [
        (["127.0.0.1", None], r"arms\.B\.address: a real arm needs"),
        (["127.0.0.1", "127.0.0.1"], r"arms\.B\.address: another arm"),
        (["127.0.0.1", "https://127.0.0.2/desk/"], r"arms\.B\.address: give only .* as in '127\.0\.0\.2'$"),
        (["127.0.0.1:1337", "localhost"], r"arms\.A\.address: give only .* as in '127\.0\.0\.1'$"),
        (["127.0.0.1", "https://me:word@localhost"], r"as in 'localhost'$"),
    ],
)
def test_a_cell_unfit_for_real_arms_is_refused_before_connecting(addresses, message, monkeypatch):
    monkeypatch.delattr("duomind_core.backends.franka.backend.Driver")
    arms = {"A": {"xyz": [0, 0, 0], "address": addresses[0]}, "B": {"xyz": [2, 0, 0], "address": addresses[1]}}
    with pytest.raises(CellError, match=message):
        FrankaBackend(dm.Cell.load({"version": 1, "arms": arms}).spec, network=NETWORK)


@pytest.mark.parametrize("backend", ["franka", "ros2", partial(FrankaBackend, realtime=False)])
def test_a_bad_option_is_refused_before_any_robot_is_connected(backend, tmp_path, monkeypatch):
    monkeypatch.delattr("duomind_core.backends.franka.backend.Driver")
    monkeypatch.delattr("duomind_core.backends.ros2.backend.Participant")
    (tmp_path / "earlier").touch()
    cell = {"version": 1, "arms": {"A": {"xyz": [0, 0, 0], "address": "127.0.0.1"}}}
    for options, message in (
        ({"out": tmp_path}, "never overwritten"),
        ({"out": tmp_path / "earlier/run"}, "cannot make the run folder"),
        ({"policy": "mine:make"}, "needs a profile"),
        ({"policy": "mine:make", "policy_profile": "droid", "policy_latency": 0.1}, "latency"),
        ({"cameras": {"top": "mine:make"}}, "camera 'top'"),
    ):
        with pytest.raises(InputError, match=message):
            dm.Workcell(cell, backend=backend, **options)


def test_a_start_that_is_refused_leaves_its_folder_free(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for out in (True, "run"):
        with pytest.raises(CellError, match="address"):
            dm.Workcell({"version": 1, "arms": {"A": {"xyz": [0, 0, 0]}}}, backend="franka", out=out)
    assert [path for folder in tmp_path.iterdir() for path in folder.iterdir()] == []


def test_half_a_tracking_bound_is_completed_by_the_back_end():
    cell = dm.Cell.load({"version": 1, "arms": {"A": {"xyz": [0, 0, 0]}}, "tracking": {"at_rest": 0.005}})
    assert fit_cell(cell, FrankaBackend.traits).spec.tracking.model_dump() == {"at_rest": 0.005, "per_speed": 0.01}


def test_a_dds_domain_whose_discovery_would_reach_libfranka_is_refused(robots):
    with pytest.raises(InputError, match="domain below 101"):
        backend_for(robots, network=Network(domain=150))(dm.Cell.load(robots.cell()).spec)


def test_the_preflight_reports_the_state_and_each_problem(robots):
    (address,) = robots.addresses
    report = inspect_robot(address)
    assert (report.problems, report.compatible, report.mode, report.width) == ((), True, "Idle", 0.08)
    assert report.joints == pytest.approx(ELSEWHERE, abs=1e-6)

    robots.ask(interrupt="kReflex")
    report = inspect_robot(address)
    assert (report.problems, report.mode, report.errors) == ((), "Reflex", ("cartesian_reflex",))

    robots.ask(interrupt="kUserStopped")
    robots.set("hand", _max_width=0.0)
    user_stop, hand = inspect_robot(address).problems
    assert all(cause in user_stop for cause in ("user stop", "unlock", "Watchman"))
    assert "home it" in hand

    robots.set("arm", version=7)
    report = inspect_robot(address)
    assert (report.compatible, report.server_version) == (False, 7)
    with pytest.raises(BackendError, match=r"A \(127.*protocol 7.*--libfranka"):
        backend_for(robots)(dm.Cell.load(robots.cell()).spec)


def test_a_robot_that_is_off_is_a_problem():
    with Robots([READY]) as robots:
        pass
    report = inspect_robot(robots.addresses[0])
    assert report.compatible is None
    assert "FCI" in report.problems[0]


@pytest.mark.skipif("PREEMPT_RT" in os.uname().version, reason="this kernel is a real-time one")
def test_a_real_time_kernel_is_required_by_default(robots):
    with pytest.raises(BackendError, match="PREEMPT_RT"):
        FrankaBackend(dm.Cell.load(robots.cell()).spec, network=NETWORK)


def test_a_joint_out_of_range_and_a_tool_that_desk_lacks_are_named():
    with Robots([[2.85, *READY[1:]]]) as robots:
        joint, mass = inspect_robot(robots.addresses[0], ToolSpec(mass=0.5)).problems
        assert "joint 1 is at 2.85" in joint
        assert "0.73 kg" in mass
        assert "1.23 kg" in mass
        robots.ask(push=[-0.05, 0, 0, 0, 0, 0, 0])
        robots.set("robot", hand_mass=1.2)
        assert inspect_robot(robots.addresses[0], ToolSpec(mass=0.5)).problems == ()
        assert robots.ask(log=True)["settings"] == {}


def test_a_robot_in_a_reflex_is_cleared_before_it_is_given_settings(robots):
    robots.ask(interrupt="kReflex")
    backend = backend_for(robots, reflex_force=15)(dm.Cell.load(robots.cell()).spec)
    assert (backend.measure().faults, backend.traits.force_limit) == ({}, pytest.approx(10))
    backend.close()
    assert robots.ask(log=True)["settings"]["force"] == [15] * 6


@pytest.mark.parametrize(
    ("cause", "words"),
    [
        ("Get Robot Model command rejected due to activated safety function!", "Watchman"),
        (
            'Set Load command rejected: command not possible in the current mode ("Reflex")!',
            "clear that in Desk",
        ),
        ('Move command rejected: command not possible in the current mode ("User stopped")!', "user stop"),
    ],
)
def test_a_refusal_is_explained_by_its_cause(cause, words):
    assert words in advice(cause)


def test_a_missing_or_outdated_driver_names_the_install_command(tmp_path, monkeypatch):
    monkeypatch.setattr(driver, "PROGRAM", tmp_path / "driver")
    spec = dm.Cell.load({"version": 1, "arms": {"A": {"xyz": [0, 0, 0], "address": "127.0.0.1"}}}).spec
    with pytest.raises(InputError, match=r"not installed.*install_franka_driver"):
        FrankaBackend(spec, network=NETWORK)
    driver.PROGRAM.symlink_to("/bin/false")
    with pytest.raises(InputError, match=r"does not start.*install_franka_driver"):
        FrankaBackend(spec, network=NETWORK)


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_nothing_moves_without_a_yes(robots, monkeypatch, capsys):
    spec = dm.Cell.load(robots.cell()).spec
    start = partial(FrankaBackend, spec, realtime=False, network=NETWORK, clock=LockstepClock(robots))
    monkeypatch.setattr("sys.stdin", io.StringIO("yes\n"))
    with pytest.raises(InputError, match="terminal"):
        start()
    monkeypatch.setattr("sys.stdin", Terminal("\n"))
    with pytest.raises(BackendError, match="not confirmed"):
        start()
    assert f"25% of full speed, from where they stand:\n  A at {robots.addresses[0]}" in capsys.readouterr().err
    assert inspect_robot(robots.addresses[0]).mode == "Idle"
    assert robots.ask(log=True)["motions"] == 0
    monkeypatch.setattr("sys.stdin", Terminal("yes\n"))
    start().close()
    assert robots.ask(log=True)["motions"] == 1


def test_the_clock_does_not_follow_a_step_of_the_wall_clock(monkeypatch):
    clock = RobotClock()
    before = clock.now()
    monkeypatch.setattr("time.time_ns", lambda: before - 3600 * 10**9)
    assert clock.now() >= before
    assert clock.skew() <= -3600 * 10**9


def test_poses_come_from_tf_and_a_step_of_the_wall_clock_stops_the_cell():
    with Rig([READY]) as rig, Participant(NETWORK) as perception:
        writer = perception.ros_writer("/tf", TF_MESSAGE)
        message = TfEncoder([("world", "block")]).encode(rig.clock.now(), np.array([[0.5, 0, 0, 0, 0, 0, 1]]))
        rig.until(lambda: writer.write(message) or rig.measured.tf)
        assert rig.measured.tf[0].startswith(message)
        rig.clock.wall_step = -3600 * 10**9
        writer.write(message)
        before = rig.measured.stamp
        rig.tick()
        assert rig.measured.stamp == before + 20_000_000
        assert not rig.measured.tf
        assert "wall clock" in rig.measured.faults["A"]
        rig.recover()
        assert rig.measured.stamp < before - 3500 * 10**9
        rig.reach(A=READY + 0.02)


def test_a_workcell_starts_where_the_arm_is_picks_and_recovers(robots):
    robots.set("robot", between_fingers=0.04)
    with dm.Workcell(robots.cell(objects={"block": cube(0.45, 0.1)}), backend=backend_for(robots)) as team:
        assert team.cell.spec.speed == 0.25
        assert team.live.measurement.positions[0] == pytest.approx(ELSEWHERE, abs=1e-5)
        team.wait(team["A"].pick("block"))
        with team.lock:
            assert team.live.measurement.widths[0] == pytest.approx(0.04)
            robots.ask(interrupt="kReflex")
        team.run_until(lambda: team.live.controller.faulted, 5)
        team.recover()
        with team.lock:
            assert not team.live.controller.faulted
            assert robots.ask(log=True)["hand"][-1][1] == "grasp"
