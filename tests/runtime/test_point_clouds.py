"""Points as obstacles. Coal judges the arms' meshes against the boxes that the points were taken from."""

import numpy as np
import pytest

import duomind_core as dm
from duomind_core.runtime.point_clouds import PointClouds
from support.clouds import arm_points, box_gaps, box_points, hits
from support.hardware_like import HardwareLike
from support.served import events
from support.small_cells import BENCH, ONE_ARM, cube, pose, small_cell
from validation.ideal_backend import IdealBackend
from validation.loop import Loop

WALL = (0.5, 0, 0.15), (0.3, 0.1, 0.3)
LEFT, RIGHT = pose(0.45, 0.45, 0.15, roll=180), pose(0.45, -0.45, 0.15, roll=180)
BARE = {"version": 1, "arms": ONE_ARM, "fixtures": BENCH}
TABLE = box_points((0.4, 0, 0), (0.8, 1.2, 0))
PADDING, DIAGONAL = 0.02, 0.01 * 3**0.5


@pytest.fixture
def team():
    with dm.Workcell(BARE, backend=IdealBackend) as team:
        team["left"].move_to(LEFT).wait()
        del team.backend.history[:-1]
        yield team


def noisy(points, sigma=0.004):
    return points + np.random.default_rng(0).normal(0, sigma, points.shape)


def test_what_is_left_of_a_noisy_view_is_the_unknown_box_and_all_of_it(team):
    wall, strays = box_points(*WALL), np.random.default_rng(1).uniform([-0.8, -0.8, 0.5], [-0.2, 0.8, 1], (60, 3))
    useless = [[np.nan, 0, 0], [0.5, np.inf, 0.2], [30, 0, 0], [1e300, 0, 0]]
    seen = noisy(np.vstack((TABLE, arm_points(team["left"].state.q), wall)))
    summary = team.set_obstacle_points(np.vstack((seen, strays, useless)))
    voxels = team.live.clouds.voxels()
    assert (summary.points, summary.far, summary.voxels) == (len(seen) + 61, 1, len(voxels))
    assert summary.strays >= 55
    assert box_gaps(voxels, *WALL).max() < PADDING + DIAGONAL / 2
    above_the_bench = wall[wall[:, 2] > PADDING + 0.01][::20]
    assert np.abs(above_the_bench[:, None] - voxels).max(axis=2).min(axis=1).max() <= 0.01 + 1e-6


def test_a_sparse_cloud_is_not_taken_for_strays(team):
    sparse = box_points((0.5, 0, 0.3), (0.2, 0.2, 0.2), spacing=0.1)
    assert team.set_obstacle_points(sparse).voxels == len(sparse)
    assert team.set_obstacle_points([[0.5, 0, 0.3]]).voxels == 1


def test_an_arm_is_taken_out_where_it_was_when_the_cloud_was_taken(team):
    team["left"].move_to(RIGHT)
    team.sleep(0.3)
    then = arm_points(team["left"].state.q)
    team.sleep(0.14)
    assert team.set_obstacle_points(then, age=0).voxels > 100
    assert team.set_obstacle_points(then).voxels == 0
    team.sleep(0.3)
    assert team.set_obstacle_points(then).voxels > 100
    assert team.set_obstacle_points(then, age=0.44).voxels == 0


def test_an_object_is_taken_out_where_it_was_when_the_cloud_was_taken():
    with dm.Workcell(small_cell({"a": cube(0.5, 0.2, side=0.08)})) as team:
        team.sleep(0.1)
        team.backend.move_object("a", pose(0.5, -0.2, 0.04))
        team.sleep(0.1)
        then = box_points((0.5, 0.2, 0.04), [0.08] * 3)
        assert team.set_obstacle_points(then, age=0.14).voxels == 0
        assert team.set_obstacle_points(then, age=0).voxels > 100


def test_a_planned_move_goes_round_the_clouds_of_all_sources(team):
    roof = (0.5, 0, 0.45), (0.3, 0.1, 0.3)
    team.set_obstacle_points(box_points(*WALL))
    team.set_obstacle_points(box_points(*roof), source="other")
    team["left"].move_to(RIGHT).wait()
    assert not hits(team.backend.history, WALL, roof, grown=PADDING)
    team.set_obstacle_points([], source="other")
    assert box_gaps(team.live.clouds.voxels(), *WALL).max() < DIAGONAL
    team.set_obstacle_points(np.empty((0, 3)))
    team["left"].move_to(LEFT).wait()
    assert hits(team.backend.history, WALL)


def interrupted(interrupt, delay, **options):
    """The arm's way while it brakes, and all of its way, if it is interrupted on the way across the wall."""
    with dm.Workcell(BARE | {"point_clouds": {"patience": 0}}, backend=IdealBackend, **options) as team:
        team["left"].move_to(LEFT).wait()
        del team.backend.history[:-1]
        action = team["left"].move_to(RIGHT)
        team.sleep(delay)
        interrupt(team)
        team.sleep(0.8)
        braked, status = np.array(team.backend.history), team["left"].state.status
        team.run_until(lambda: action.done, 20)
        return braked, status, np.array(team.backend.history), action.error


def show_wall(team):
    team.set_obstacle_points(box_points(*WALL))


def test_a_cloud_that_appears_ahead_stops_the_arm_which_then_goes_round_it(tmp_path):
    _, status, way, error = interrupted(show_wall, 0.1, out=tmp_path, report=False)
    assert (status.state, status.blocker.kind, error) == ("waiting", "cloud", None)
    assert str(status).startswith("waiting for the point cloud at (")
    assert not hits(way, WALL, grown=PADDING)
    assert np.array_equal(way, interrupted(show_wall, 0.1)[2])
    assert [(one["source"], one["voxels"] > 1000) for one in events(tmp_path, "clouds")] == [("points", True)]
    stops = [one["xyz"] for one in events(tmp_path, "status") if one["kind"] == "cloud"]
    assert box_gaps(np.array(stops), *WALL).max() < DIAGONAL


def test_a_cloud_inside_the_claim_brakes_the_arm_as_hard_as_a_stop_does():
    braked, status, way, error = interrupted(show_wall, 0.32)
    assert np.array_equal(braked, interrupted(lambda team: team.stop(), 0.32)[0])
    assert hits(braked, WALL)  # It was too late.
    assert status.waiting_for == "point cloud"
    assert "the point cloud at" in str(error)
    assert np.array_equal(way[-1], braked[-1])


def test_a_robot_with_a_stop_of_its_own_goes_round_a_cloud_too():
    with dm.Workcell(BARE, backend=HardwareLike) as team:
        team["left"].move_to(LEFT).wait()
        show_wall(team)
        action, way = team["left"].move_to(RIGHT), []
        team.run_until(lambda: way.append([team["left"].state.q]) or action.done, 60)
        action.wait(timeout=0)
        assert not hits(way, WALL, grown=PADDING)


def test_a_job_waits_a_while_for_a_cloud_at_its_goal_to_go(team):
    show_wall(team)
    goal, start = pose(0.5, 0, 0.2, roll=180), team.time
    with pytest.raises(dm.MotionError, match=r"the goal is not free: its .* too near the point cloud at \(0\.\d\d, "):
        team["left"].move_to(goal).wait()
    assert 3 <= team.time - start < 3.5
    action = team["left"].move_to(goal)
    team.sleep(1)
    team.set_obstacle_points([])
    action.wait()


def test_a_streamed_hand_slides_along_a_cloud_and_does_not_wear_it_away():
    loop, slab, random = Loop(BARE), ((0.45, 0, 0.15), (0.4, 0.7, 0.3)), np.random.default_rng(2)
    clouds, points = PointClouds(loop.ctl), box_points(*slab)
    for frame in range(40):
        clouds.set_points(points + random.normal(0, 0.002, points.shape))
        loop.stream(0.1, left=pose(0.4, 0.2 * (frame > 15), 0.1, roll=180))
    x, y, z = loop.cell.tool_pose("left", loop.Q[0])[:3, 3]
    assert (x, y) == pytest.approx((0.4, 0.2), abs=0.02)
    assert 0.3 + PADDING < z < 0.39
    assert loop.ctl.status("left").waiting_for == "point cloud"
    assert not hits(loop.motion[0], slab, grown=PADDING)
    assert not loop.breaches()


def test_an_arm_backs_away_from_a_cloud_that_has_come_too_near_but_goes_no_nearer():
    loop = Loop(BARE)
    start = loop.cell.tool_pose("left", loop.Q[0])
    x, y, z = start[:3, 3]
    assert PointClouds(loop.ctl).set_points(box_points((x, y, z - 0.025), (0.2, 0.2, 0))).voxels
    loop.stream(1, left=pose(0, 0, -0.1) @ start)
    assert loop.cell.tool_pose("left", loop.Q[0])[2, 3] >= z - 1e-4
    loop.stream(1.5, left=pose(0, 0, 0.1) @ start)
    assert loop.cell.tool_pose("left", loop.Q[0])[2, 3] == pytest.approx(z + 0.1, abs=1e-3)


def test_an_object_is_picked_and_placed_under_a_camera_that_sees_it_and_the_arm():
    with dm.Workcell(small_cell({"a": cube(0.45, 0.3)})) as team:
        actions, most = [team["left"].pick("a"), team["left"].place((0.45, -0.3))], 0
        while not all(action.done for action in actions):
            X, state = team.state.objects["a"], team["left"].state
            block = box_points((0, 0, 0), [0.04] * 3) @ X[:3, :3].T + X[:3, 3]
            team.set_obstacle_points(noisy(np.vstack((TABLE[::4], block, arm_points(state.q, state.width)))), age=0)
            most = max(most, len(team.live.clouds.voxels()))
            team.sleep(0.2)
        team.wait()
        assert team.state.centres["a"][:2] == pytest.approx((0.45, -0.3), abs=0.005)
        assert most == 0


def test_a_cloud_stays_unless_it_has_a_max_age_which_stops_the_cell(team):
    show_wall(team)
    team.sleep(2)
    assert len(team.live.clouds.voxels())
    team.set_obstacle_points([], source="lidar", max_age=0.3)
    with pytest.raises(dm.FaultError, match="obstacles cannot be seen: the cloud 'lidar' is stale"):
        team["left"].move_to(RIGHT).wait()
    team.set_obstacle_points([], source="lidar")
    team.recover()
    team["left"].move_to(RIGHT).wait()


@pytest.mark.parametrize(
    ("points", "options", "message"),
    [
        (np.zeros((3, 5)), {}, r"shape \(N, 3\), in the world; got float64 \(3, 5\)"),
        (None, {}, "must be numbers"),
        ([[0, 0, 0], [1]], {}, "rows differ in length"),
        (np.broadcast_to(0.0, (20_000_000, 3)), {}, "20,000,000 points; the limit is 16,777,216"),
        ([], {"age": 2}, "from 0 to 0.9 s, got 2"),
        ([], {"max_age": float("nan")}, "must be above 0 s"),
        ([], {"source": 1}, "must be a name"),
    ],
)
def test_bad_points_are_refused_and_the_last_cloud_stays(points, options, message):
    clouds = PointClouds(dm.Controller(BARE))
    clouds.set_points([[0.5, 0, 0.2]])
    with pytest.raises(dm.InputError, match=message):
        clouds.set_points(points, **options)
    assert clouds.voxels() == pytest.approx(np.array([[0.5, 0, 0.2]]), abs=0.0051)


def test_points_in_millimetres_get_a_warning(team, caplog):
    assert team.set_obstacle_points(box_points(*WALL) * 1000).voxels == 0
    assert "is it in metres, and in the world?" in caplog.text


def test_the_settings_are_checked_used_and_absent_from_a_dump_at_their_default():
    assert "point_clouds" not in dm.Cell.load(BARE).spec.model_dump()
    with pytest.raises(dm.CellError, match=r"point_clouds.padding.*at least twice `voxel`"):
        dm.Cell.load(BARE | {"point_clouds": {"voxel": 0.02}})
    low = box_points((0.5, 0, 0.015), (0.1, 0.1, 0))
    assert PointClouds(dm.Controller(BARE)).set_points(low).voxels == 0
    assert PointClouds(dm.Controller(BARE | {"point_clouds": {"voxel": 0.005, "padding": 0.01}})).set_points(low).voxels


def test_a_mesh_takes_out_its_surface_and_not_the_box_around_it(tmp_path):
    (wedge := tmp_path / "wedge.obj").write_text(
        "v 0 0 0\nv .3 0 0\nv 0 .3 0\nv 0 0 .3\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"
    )
    clouds = PointClouds(
        dm.Controller(BARE | {"fixtures": BENCH | {"wedge": {"mesh": str(wedge), "xyz": [0.4, 0, 0]}}})
    )
    slope = np.random.default_rng(0).dirichlet(np.ones(3), 2000) * 0.3 + [0.4, 0, 0]
    assert clouds.set_points(slope + 0.015 / 3**0.5).voxels == 0
    assert clouds.set_points(slope[slope[:, 2] > PADDING] + 0.025 / 3**0.5).known == 0


def test_points_count_as_far_out_as_the_longest_object_could_be_swung():
    def voxels(length):
        objects = {"bar": {"box": [length, 0.02, 0.02], "xyz": [0.3, 0.4, 0.01]}}
        return PointClouds(dm.Controller(dm.Cell.load(BARE | {"objects": objects}))).set_points([[0, 0, 2.4]]).voxels

    assert (voxels(0.1), voxels(1.5)) == (0, 1)


def test_a_fast_arm_that_lags_erases_no_more_than_the_padding_around_it():
    cell = dm.Cell.load(BARE)
    controller, commands = dm.Controller(cell), [cell.start] * 4
    for tick in range(25):
        controller.set_joint_target("left", cell.start[0] + 2.5 * np.eye(7)[0])
        commands.append(controller.tick(tick * 20_000_000, commands[-4]).copy())
    radius, _, height = cell.tool_pose("left", cell.start[0])[:3, 3]
    fingertips, angles = height - 0.0095, np.arange(0, 2 * np.pi, 0.01)

    def erased(below):
        ring = np.column_stack((np.cos(angles), np.sin(angles), 0 * angles)) * radius + (0, 0, fingertips - below)
        return PointClouds(controller).set_points(ring).known

    assert erased(PADDING - 0.002) > 0 == erased(PADDING + 0.003)
