"""Noisy sightings against the poses that they were drawn from."""

from functools import partial

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import duomind_core as dm
from duomind_core.cell.scene_state import SceneState
from duomind_core.runtime.pose_constraints import in_grip, on_support
from duomind_core.runtime.pose_filter import PoseFilter
from support.small_cells import cube, small_cell
from validation.judge import run_and_judge
from validation.noisy_backend import NoisyBackend
from validation.tagged import pose

CELL = small_cell({"a": cube(0.5, -0.2), "b": cube(0.5, 0.1)})
PERIOD = 100_000_000
HERE = pose((0.5, 0.1, 0.02), (0.3, -0.2, 2.0))


def noisy(random, X_world, mm=3.0, deg=1.0):
    error = pose(random.normal(size=3) * mm * 1e-3, random.normal(size=3) * np.radians(deg))
    return np.vstack((np.column_stack((error[:3, :3] @ X_world[:3, :3], X_world[:3, 3] + error[:3, 3])), X_world[3]))


def errors(X_world, truth):
    """In millimetres and degrees."""
    turn = Rotation.from_matrix(X_world[:3, :3] @ truth[:3, :3].T).magnitude()
    return np.linalg.norm(X_world[:3, 3] - truth[:3, 3]) * 1e3, np.degrees(turn)


def filtered(poses, period=PERIOD):
    pose_filter = PoseFilter(CELL.spec.objects["a"])
    return pose_filter, [pose_filter.add(step * period, X_world) for step, X_world in enumerate(poses)]


def reasons_of(team):
    reasons = []
    team.live.listeners.append(lambda _, __, content: "reason" in content and reasons.append(content["reason"]))
    return reasons


@pytest.mark.parametrize("mm", [0.5, 3.0, np.array([0.5, 0.5, 6.0])])
def test_the_noise_is_found_and_never_taken_for_a_jump(mm):
    random = np.random.default_rng(0)
    pose_filter, poses = filtered(noisy(random, HERE, mm) for _ in range(1500))
    assert pose_filter.noise.deviations[2] * 1e3 == pytest.approx(np.max(mm), rel=0.3)
    assert pose_filter.span == 1499 * PERIOD
    assert pose_filter.trend() == 0
    shift, turn = np.max([errors(X_world, HERE) for X_world in poses[130::10]], axis=0)
    assert shift < 0.4 * np.max(mm)
    assert turn < 0.4


@pytest.mark.parametrize(
    ("change", "sightings"), [(pose((0.03, 0, 0)), 1), (pose((0, 0, 0), (0, 0, np.pi)), 1), (pose((0.01, 0, 0)), 8)]
)
def test_a_jump_is_followed_at_once_and_a_nudge_soon(change, sightings):
    for seed in range(10):
        random, there = np.random.default_rng(seed), HERE @ change
        pose_filter, poses = filtered(noisy(random, X_world) for X_world in [HERE] * 50 + [there] * sightings)
        assert pose_filter.count <= sightings + 2
        assert sum(errors(poses[-1], there)) < sum(errors(poses[-1], HERE))


def test_exact_poses_pass_unchanged_however_they_move():
    path = [HERE] * 3 + [pose((0.002 * step, 0, 0), (0, 0, 0.01 * step)) @ HERE for step in range(40)] + [HERE] * 20
    np.testing.assert_array_equal(filtered(path)[1], path)


def test_poses_far_apart_in_time_are_not_noise():
    random = np.random.default_rng(0)
    path = [noisy(random, HERE) for _ in range(20)]
    np.testing.assert_array_equal(filtered(path, 20 * PERIOD)[1], path)


def test_a_sighting_that_is_sent_again_counts_once():
    random = np.random.default_rng(0)
    pose_filter, _ = filtered(np.repeat([noisy(random, HERE) for _ in range(60)], 5, axis=0), PERIOD // 5)
    assert pose_filter.count == 60


def test_a_steady_motion_under_the_noise_is_a_trend_and_a_jump_is_none():
    random = np.random.default_rng(0)
    moving, _ = filtered(noisy(random, pose((0.0015 * step, 0, 0)) @ HERE) for step in range(60))
    assert moving.trend() == pytest.approx(0.015, abs=0.004)
    jumped, _ = filtered(noisy(random, pose((0.05 * (step > 50), 0, 0)) @ HERE) for step in range(60))
    assert jumped.trend() == 0


@pytest.mark.parametrize(
    ("name", "truth"),
    [
        ("box", pose((0.3, 0.3, 0.02), (0, 0, 1))),
        ("box", pose((0.5, 0.0, 0.06), (np.pi / 2, 0, 0))),  # on the other
        ("box", pose((0.5, 0.04, 0.02))),  # against it
        ("can", pose((0.3, 0.3, 0.015), (0, np.pi / 2, 0))),
    ],
)
def test_an_object_is_put_on_what_it_lies_on(name, truth):
    can = {"cylinder": {"radius": 0.015, "height": 0.08}, "xyz": [0.7, 0.2, 0.04]}
    scene = SceneState.of_file(small_cell({"box": cube(0.7, -0.2), "other": cube(0.5, 0), "can": can}))
    random = np.random.default_rng(0)
    for _ in range(20):
        X_world = on_support(scene, name, noisy(random, truth, mm=2), shift=0.01, turn=0.1)
        assert X_world[2, 3] == pytest.approx(truth[2, 3], abs=1e-4)
        assert X_world[2, 2] == pytest.approx(truth[2, 2], abs=1e-9)
    assert on_support(scene, name, pose((0, 0, 0.02)) @ truth, shift=0.01, turn=0.1) is None


def test_a_drawer_stays_on_its_slide():
    drawer = {"box": [0.1, 0.1, 0.04], "xyz": [0.5, 0, 0.1], "joint": {"slide": [1, 0, 0], "open": 0.1}}
    scene = SceneState.of_file(small_cell({"drawer": drawer}))
    X_world = on_support(scene, "drawer", pose((0.55, 0.003, 0.098), (0.01, 0, 0.02)), shift=0.01, turn=0.1)
    np.testing.assert_allclose(X_world, pose((0.55, 0, 0.1)), atol=1e-12)


def test_a_load_slides_and_turns_only_along_the_pads():
    grip = partial(in_grip, CELL.spec.objects["a"], X_tool_grasped=np.eye(4), axis=np.array([0, 1, 0]))
    seen = pose((0.006, 0.003, 0.002), (0.02, 0.3, 0.0))
    np.testing.assert_allclose(grip(seen, shift=0.005, turn=0.05), pose((0.006, 0, 0.002), (0, 0.3, 0)), atol=1e-4)
    np.testing.assert_array_equal(grip(seen, shift=0.002, turn=0.05), seen)


def test_a_knock_is_motion_at_once_and_until_the_new_pose_is_good():
    with dm.Workcell(CELL, backend=NoisyBackend) as team:
        assert 0.5 < team.time <= 2
        team.sleep(3)
        assert team.live.objects_still_for >= 3
        team.backend.move_object("a", there := pose((0.45, -0.2, 0.02), (0, 0, 0.5)))
        team.sleep(0.1)
        assert team.state.centres["a"][0] == pytest.approx(0.45, abs=0.012)
        team.sleep(0.4)
        assert team.live.objects_still_for == 0
        assert team.run_until(lambda: team.live.objects_still_for > 0, 2)
        team.find("a")
        np.testing.assert_array_less(errors(team.state.objects["a"], there), (1.5, 0.5))
        assert team.state.objects["a"][2] == pytest.approx(there[2], abs=1e-4)


@pytest.mark.parametrize("cell", [CELL, "three_robots_place_shoes"])
def test_exact_sightings_are_never_waited_for(cell):
    with dm.Workcell(cell, seed=1, backend=partial(NoisyBackend, mm=0, deg=0)) as team:
        team.find(*team.cell.objects)
        assert team.time == pytest.approx(0.02)


def test_late_noisy_sightings_are_no_slip_but_a_load_that_is_taken_away_is_dropped():
    with dm.Workcell(CELL, backend=partial(NoisyBackend, delay=0.1)) as team:
        reasons, arm = reasons_of(team), team[CELL.arms[0]]
        team.sleep(2)
        arm.pick("a").wait()
        lifted = team.backend.true_pose("a")
        assert not team.run_until(lambda: team.state.held[arm.name] != "a", 3)
        assert errors(team.state.objects["a"], lifted)[0] < 3
        assert reasons == []
        team.backend.move_object("a", pose((0.4, 0.3, 0.02)))
        team.sleep(0.26)
        assert reasons == ["a was dropped"]


def test_the_tower_is_built_from_noisy_poses():
    result, faults = run_and_judge("tower", seed=0, backend=NoisyBackend)
    assert (result.success, result.plans, faults) == (True, 1, [])
