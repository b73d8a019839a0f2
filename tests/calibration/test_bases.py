"""Base poses from touches: against known poses with noise, SciPy's solvers, and the real client on franky-sim."""

import subprocess
import sys

import numpy as np
import pytest
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation
from scipy.stats import f as fisher

import duomind_core as dm
from duomind_core.calibration.bases import fit_bases
from duomind_core.calibration.cell_writer import write_extension
from duomind_core.calibration.touch_capture import nearest_links
from duomind_core.calibration.touches import append_point, read_touches, start_touches
from duomind_core.calibration.uncertainty import confidence_radius, errors_between_arms
from duomind_core.poses import pose_keys
from support.franka_rig import Robots

ROUGH = """\
version: 1
arms:
  left: {xyz: [0, 0.5, 0], yaw_deg: -90}
  007: {xyz: [0, -0.5, 0], yaw_deg: 90}
"""
PAIR = dm.Cell.load(
    {"version": 1, "arms": {"left": {"xyz": [0, 0.5, 0], "yaw_deg": -90}, "007": {"xyz": [0, -0.5, 0], "yaw_deg": 90}}}
)
TIP = [0.0, 0.0, 0.009]


def pose(xyz, rotation_vector):
    X = np.eye(4)
    X[:3, :3], X[:3, 3] = Rotation.from_rotvec(rotation_vector).as_matrix(), xyz
    return X


TRUE = {"left": PAIR.bases["left"], "007": PAIR.bases["007"] @ pose([0.03, -0.02, 0.004], [0.01, -0.005, 0.06])}


def apply(X, points):
    return points @ X[:3, :3].T + X[:3, 3]


def seen(bases, arms, places, rng, noise=0.0005):
    return [{arm: apply(np.linalg.inv(bases[arm]), p + rng.normal(0, noise, 3)) for arm in arms} for p in places]


def marks(rng, count=8, size=1.0):
    return size * rng.uniform([-0.35, -0.12, 0.05], [0.35, 0.12, 0.35], (count, 3))


def joints_at(arm, place, rng):
    """A tilted hand, so that a wrong tip would show."""
    X_world_tip = pose(place, [np.pi, 0, 0]) @ pose([0, 0, 0], rng.uniform(-0.4, 0.4, 3))
    solution = PAIR.robots[arm].ik(
        np.linalg.inv(TRUE[arm]) @ X_world_tip @ pose(np.negative(TIP), [0, 0, 0]), PAIR.start[0]
    )
    assert solution.solved
    return solution.q


def lay_out(folder, places, noise):
    rng = np.random.default_rng(1)
    (folder / "rough.yaml").write_text(ROUGH)
    start_touches(folder / "touches.yaml", dict.fromkeys(TRUE, TIP))
    for place in places:
        touch = {arm: joints_at(arm, place + rng.normal(0, noise, 3), rng) for arm in TRUE}
        append_point(folder / "touches.yaml", PAIR, touch)


def command(*options):
    return [sys.executable, "-m", "duomind_core", "calibrate", "bases", "rough.yaml", "touches.yaml", *options]


def calibrate(folder, *options):
    return subprocess.run(command(*options), cwd=folder, capture_output=True, text=True, input="")


def test_a_ring_of_arms_at_any_attitude_gets_the_least_squares_answer():
    rng = np.random.default_rng(0)
    arms = list("abcde")
    true = {arm: pose(rng.uniform(-1, 1, 3), Rotation.random(rng=rng).as_rotvec()) for arm in arms}
    points = [point for link in ["cd", "ab", "de", "bc", "ea", "ace"] for point in seen(true, link, marks(rng, 5), rng)]
    fit = fit_bases(points, arms, "c", true["c"])

    def moved(x):
        return true | {arm: true[arm] @ pose(*own) for arm, own in zip("abde", x.reshape(4, 2, 3), strict=True)}

    def errors(x):
        bases = moved(x)
        readings = [np.array([apply(bases[arm], p) for arm, p in point.items()]) for point in points]
        return np.concatenate([reading - reading.mean(axis=0) for reading in readings]).ravel()

    best = moved(least_squares(errors, np.zeros(24), gtol=1e-14).x)
    for arm in arms:
        np.testing.assert_allclose(fit.bases[arm], best[arm], atol=1e-6)
        np.testing.assert_allclose(fit.bases[arm], true[arm], atol=0.02)


@pytest.mark.parametrize("freedom", [3, 6, 18, 300])
def test_the_confidence_radius_is_fishers(freedom):
    assert confidence_radius(freedom) ** 2 == pytest.approx(6 * fisher.ppf(0.99, 6, freedom))


@pytest.mark.parametrize("size", [1.2, 0.8])
def test_the_bound_covers_the_true_error_wherever_the_arms_meet_and_the_residual_does_not(size):
    rng = np.random.default_rng(2)
    places = rng.uniform(-1.3, 1.3, (20_000, 3))
    for X in TRUE.values():
        places = places[np.linalg.norm(places - X[:3, 3] - [0, 0, 0.333], axis=1) < 1.05]
    bounds, residuals, errors = [], [], []
    for _ in range(100):
        fit = fit_bases(seen(TRUE, TRUE, marks(rng, size=size) * [1, 1, 0], rng), PAIR.arms, "left", TRUE["left"])
        errors.append(
            np.linalg.norm(apply(fit.bases["007"] @ np.linalg.inv(TRUE["007"]), places) - places, axis=1).max()
        )
        bounds.append(errors_between_arms(PAIR, fit)["left", "007"])
        residuals.append(fit.residual)
    assert np.greater(errors, bounds).sum() <= 1
    assert np.median(np.divide(bounds, errors)) < 8
    assert np.greater(errors, residuals).sum() > 80


def test_only_arms_that_can_meet_need_a_margin_and_neighbours_are_paired():
    row = dm.Cell.load(
        {"version": 1, "arms": {name: {"xyz": [1.3 * x, 0, 0]} for name, x in zip("acb", [0, 2, 1], strict=True)}}
    )
    assert nearest_links(row) == [("a", "b"), ("b", "c")]
    rng = np.random.default_rng(3)
    points = seen(row.bases, "ab", marks(rng) + [0.65, 0, 0], rng) + seen(
        row.bases, "bc", marks(rng) + [1.95, 0, 0], rng
    )
    assert set(errors_between_arms(row, fit_bases(points, row.arms, "a", row.bases["a"]))) == {("a", "b"), ("c", "b")}


@pytest.mark.parametrize(
    ("places", "fault"),
    [
        ([], "not linked"),
        ([[0, 0, 0], [0.3, 0, 0]], "too few points"),
        ([[0, 0, 0], [0.01, 0, 0], [0, 0.01, 0], [0, 0, 0.01]], "coincident points"),
        ([[0, 0, 0], [0.2, 0.2, 0], [0.4, 0.41, 0], [-0.2, -0.2, 0.01]], "collinear points"),
    ],
)
def test_degenerate_points_are_refused_by_name(places, fault):
    rng = np.random.default_rng(4)
    bases = dict.fromkeys("abc", np.eye(4))
    points = seen(bases, "ab", marks(rng), rng) + seen(bases, "bc", np.array(places), rng)
    with pytest.raises(dm.InputError, match=f"to a, b. c: {fault}"):
        fit_bases(points, "abc", "a", np.eye(4))


def test_poses_are_written_as_scipy_would():
    rotations = [*Rotation.random(50, rng=5), *Rotation.from_rotvec(np.pi * np.eye(3)), Rotation.identity()]
    for rotation in rotations:
        written = Rotation.from_quat(pose_keys(pose([1, 2, 3], rotation.as_rotvec()))["xyzw"])
        assert (written * rotation.inv()).magnitude() < 1e-6


def test_the_command_writes_a_cell_that_tasks_extend_and_never_overwrites_it(tmp_path):
    lay_out(tmp_path, marks(np.random.default_rng(6), 10), noise=0.0003)
    (tmp_path / "lab").mkdir()
    done = calibrate(tmp_path, "--out", "lab/calibrated.yaml")
    assert done.returncode == 0, done.stderr
    assert "Residual over 10 points: 0." in done.stdout
    (tmp_path / "task.yaml").write_text("extends: lab/calibrated.yaml\nspeed: 0.5\n")
    for arm, X_world_base in dm.Cell.load(tmp_path / "task.yaml").bases.items():
        np.testing.assert_allclose(X_world_base, TRUE[arm], atol=0.003)

    before = (tmp_path / "lab/calibrated.yaml").read_bytes()
    again = calibrate(tmp_path, "--out", "lab/calibrated.yaml")
    assert (again.returncode, "never overwritten" in again.stderr) == (2, True)
    assert (tmp_path / "lab/calibrated.yaml").read_bytes() == before


def test_a_slip_that_the_margin_does_not_cover_is_named_and_nothing_is_written(tmp_path):
    rng = np.random.default_rng(7)
    lay_out(tmp_path, marks(rng), noise=0.0003)
    slip = {"left": joints_at("left", [0, 0, 0.1], rng), "007": joints_at("007", [0.025, 0, 0.1], rng)}
    append_point(tmp_path / "touches.yaml", PAIR, slip)
    done = calibrate(tmp_path, "--out", "calibrated.yaml")
    assert (done.returncode, "NOT covered" in done.stdout, "remove points.8" in done.stderr) == (1, True, True)
    assert not (tmp_path / "calibrated.yaml").exists()


def test_a_file_named_like_a_built_in_cell_stays_the_one_extended(tmp_path):
    (tmp_path / "tower").write_text(ROUGH)
    write_extension(tmp_path / "out.yaml", str(tmp_path / "tower"), {"speed": 0.5})
    assert dm.Cell.load(tmp_path / "out.yaml").arms == PAIR.arms
    with pytest.raises(dm.CellError, match="overlaps"):
        write_extension(tmp_path / "bad.yaml", "tower", {"arms": {"FR3_2": {"xyz": [0, -0.45, 0.2]}}})
    assert not (tmp_path / "bad.yaml").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "needs `version` and `points`"),
        ("version: 2", "touches of version 1"),
        ("version: 1\npoints: [{left: Q}]", "points.0: a point must be touched by at least two"),
        ("version: 1\npoints: [{left: Q, lefy: Q}]", "points.0.lefy: unknown arm"),
        ("version: 1\npoints: [{left: Q, 007: [0, -45, 0, -135, 0, 90, 45]}]", "points.0.007.1: .* radians"),
        ("version: 1\npoints: [{left: Q, 007: [0.4, 0, 0.1]}]", "list of 7 numbers"),
        ("version: 1\npoints: [{left: Q, 007: [.nan, 0, 0, -2, 0, 2, 0]}]", "finite"),
    ],
)
def test_mistakes_in_the_touches_are_named(tmp_path, text, message):
    (tmp_path / "touches.yaml").write_text(text.replace("Q", "[0, 0, 0, -2, 0, 2, 0]"))
    with pytest.raises(dm.InputError, match=message):
        read_touches(tmp_path / "touches.yaml", PAIR)


def test_a_file_that_cannot_take_another_line_is_left_as_it_was(tmp_path):
    (path := tmp_path / "touches.yaml").write_text("version: 1\npoints: []\n")
    with pytest.raises(dm.InputError, match=r"cannot add to .* The point was"):
        append_point(path, PAIR, dict(zip(PAIR.arms, PAIR.start, strict=True)))
    assert [file.read_text() for file in tmp_path.iterdir()] == ["version: 1\npoints: []\n"]


def test_collecting_needs_addresses(tmp_path):
    (tmp_path / "rough.yaml").write_text(ROUGH)
    done = calibrate(tmp_path, "--collect")
    assert (done.returncode, "arms.left.address" in done.stderr) == (2, True)
    assert not (tmp_path / "touches.yaml").exists()


def test_touches_are_read_through_the_driver_saved_as_they_come_and_resumed(tmp_path):
    rng = np.random.default_rng(8)
    places = [[-0.3, 0.1, 0.05], [0.3, 0.1, 0.3], [0.3, -0.1, 0.05], [-0.3, -0.1, 0.3]]
    touches = [{arm: joints_at(arm, place, rng) for arm in TRUE} for place in places]
    standing = dict(zip(PAIR.arms, PAIR.start, strict=True))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    collect = command("--collect", "--points", "4", "--out", "calibrated.yaml")

    def press_enter(process, after):
        assert after in process.stdout.readline()
        print(file=process.stdin, flush=True)

    def guide(process, number):
        for index, (arm, q) in enumerate(touches[number].items()):
            assert f"point {number + 1} of 4: guide {arm}" in process.stdout.readline()
            robots.ask(push=(q - standing[arm]).tolist(), arm=index)
            standing[arm] = q
            print(file=process.stdin, flush=True)

    with Robots(PAIR.start) as robots:
        first, second = robots.addresses
        cell = ROUGH.replace("-90}", f"-90, address: {first}}}").replace(" 90}", f" 90, address: {second}}}")
        (tmp_path / "rough.yaml").write_text(cell)
        with subprocess.Popen(collect, cwd=tmp_path, **pipes) as process:
            guide(process, 0)
            press_enter(process, "point 2 of 4")
            assert "Not saved: the arm has not moved" in process.stdout.readline()
            robots.set("arm", version=9)
            print(file=process.stdin, flush=True)
            assert "Not saved: cannot read the robot" in process.stdout.readline()
            process.kill()
        robots.set("arm", version=10)
        assert len(read_touches(tmp_path / "touches.yaml", PAIR).points) == 1
        with subprocess.Popen(collect, cwd=tmp_path, **pipes) as process:
            for number in (1, 2, 3):
                guide(process, number)
            assert process.wait() == 0, process.stderr.read()
    for arm, X_world_base in dm.Cell.load(tmp_path / "calibrated.yaml").bases.items():
        np.testing.assert_allclose(X_world_base, TRUE[arm], atol=1e-4)
