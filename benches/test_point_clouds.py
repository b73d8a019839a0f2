"""What a cloud costs to take in, at the usual size and at ten times that, and what it adds to a tick."""

from time import thread_time

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import duomind_core as dm
from duomind_core import _core
from duomind_core.cameras.frames import Intrinsics
from duomind_core.cell.cameras import CameraSpec
from duomind_core.runtime.point_clouds import PointClouds
from support.clouds import box_depths
from support.small_cells import BENCH, ONE_ARM, pose
from timing import Timing
from validation.loop import TICK, Loop

NOISE = 0.003  # m


def timed(function, *arguments):
    start = thread_time()
    answer = function(*arguments)
    return thread_time() - start, answer


def tower_view(cell, size):
    """A noisy depth image of the tower's fixtures and of two crates that its file lacks, and the same as points."""
    camera = CameraSpec(xyz=(1.3, 0, 1.5), look_at=(0, 0, 0.3), fovy_deg=58, size=size)
    boxes = [(solid.xyz, solid.box) for solid in cell.spec.fixtures.values()]
    boxes += [((0.6, -0.4, 0.35), (0.3, 0.3, 0.3)), ((0, 0.7, 0.45), (0.2, 0.3, 0.5))]
    boxes += [((0, 0, -0.05), (20, 20, 0.1))]
    depths = box_depths(camera, boxes) + np.random.default_rng(0).normal(0, NOISE, size[::-1]).astype(np.float32)
    lens, (v, u) = Intrinsics.declared(camera), np.indices(depths.shape)
    rays = np.dstack(((u - lens.cx) / lens.fx, (v - lens.cy) / lens.fy, np.ones_like(depths)))
    points = (rays * depths[..., None]).reshape(-1, 3) @ camera.pose[:3, :3].T + camera.xyz
    return camera, depths, points.astype(np.float32)


@pytest.mark.parametrize("size", [(640, 480), (2024, 1518)])
def test_taking_in_a_view(compare, size):
    cell = dm.Cell.load("tower")
    camera, depths, points = tower_view(cell, size)
    clouds = PointClouds(dm.Controller(cell))
    ways = {
        "points": lambda: clouds.set_points(points),
        "depths": lambda: clouds.set_depth("front", depths, Intrinsics.declared(camera), camera.pose, clouds.span(0)),
    }
    for name, way in ways.items():
        seconds, summaries = zip(*(timed(way) for _ in range(7)), strict=True)
        assert 2000 < summaries[-1].voxels < 30_000
        quality = f"CPU time; {summaries[-1].voxels:,} voxels are left"
        compare(f"{depths.size:,} {name} into the guard", Timing.of(seconds), statistic="median", quality=quality)


def test_taking_in_points_that_share_no_voxel(compare):
    clouds = PointClouds(dm.Controller(dm.Cell.load("tower")))
    points = np.random.default_rng(0).uniform([-1, -1, 0.2], [1, 1, 1.4], (300_000, 3))
    seconds, summaries = zip(*(timed(clouds.set_points, points) for _ in range(3)), strict=True)
    quality = f"CPU time; {summaries[-1].voxels:,} voxels are left"
    compare("300,000 points that fill the cell", Timing.of(seconds), statistic="median", quality=quality)


def test_what_a_tick_could_wait_for(compare):
    """The only two steps that take the controller's lock."""
    loop = Loop("tower")
    loop.stream(1)
    known = [timed(_core.KnownGeometry, loop.ctl, 0, loop.stamp, []) for _ in range(200)]
    settings = _core.CloudSettings(voxel=0.01, padding=0.02, min_points=4)
    cloud = _core.filter_points(fog(np.random.default_rng(0), 300_000), known[0][1], settings).cloud
    swaps = [timed(_core.set_clouds, loop.ctl, [cloud])[0] for _ in range(200)]
    for job, seconds in (("copying the tower's arms and solids", [one[0] for one in known]), ("swapping", swaps)):
        compare(f"{job} for a cloud", Timing.of(seconds), statistic="median", quality="CPU time")


def slope(random, count):
    """A noisy ramp in front of the arm, which no box along the axes fits."""
    flat = np.column_stack((random.uniform(-0.3, 0.3, count), random.uniform(-0.5, 0.5, count), np.zeros(count)))
    return (
        Rotation.from_euler("xy", [8, -20], degrees=True).apply(flat)
        + [0.55, 0, 0.2]
        + random.normal(0, NOISE, (count, 3))
    )


def fog(random, count):
    """The worst case: voxels all round the arm, as near as they can be."""
    return random.uniform([-0.3, -0.5, 0], [0.7, 0.5, 1], (count, 3))


@pytest.mark.parametrize(
    ("job", "make", "count", "height"),
    [
        ("no cloud", slope, 0, 0.45),
        ("the hand over 300,000 points", slope, 300_000, 0.45),
        ("the hand sliding on 300,000 points", slope, 300_000, 0.1),
        ("the hand sliding on 3,000,000 points", slope, 3_000_000, 0.1),
        ("the arm inside 300,000 points", fog, 300_000, 0.1),
    ],
)
def test_tick_beside_a_cloud(compare, job, make, count, height):
    loop = Loop({"version": 1, "arms": ONE_ARM, "fixtures": BENCH})
    PointClouds(ctl := loop.ctl).set_points(make(np.random.default_rng(0), count))
    Q, seconds, held_up = loop.Q, [], 0
    for tick in range(1, 1001):
        ctl.set_pose_target("left", pose(0.5, 0.3 * np.sin(tick / 40), height, roll=180))
        spent, Q = timed(ctl.tick, tick * TICK, Q)
        seconds.append(spent)
        held_up += ctl.status("left").waiting_for == "point cloud"
    assert (held_up > 500) == (height < 0.2)
    timing = Timing.of(seconds)
    compare(
        f"tick of one arm, {job}", timing, statistic="median", quality=f"CPU time; worst {timing.worst * 1e6:.0f} µs"
    )
