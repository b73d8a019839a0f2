"""Outlines, heights and what rests on what."""

import numpy as np
import pytest
from scipy.spatial import ConvexHull

from duomind_core.cell.scene_state import SceneState
from support.small_cells import ball, can, cube, pose, slab, small_cell

RING = np.array([[np.cos(angle), np.sin(angle)] for angle in np.linspace(0, 2 * np.pi, 360)])
SURFACES = {
    "bar": np.array([[x, y, z] for x in (-0.05, 0.05) for y in (-0.02, 0.02) for z in (-0.015, 0.015)]),
    "can": np.array([[x, y, z] for x, y in 0.02 * RING for z in (-0.025, 0.025)]),
}
SHAPES = {"bar": {"box": [0.1, 0.04, 0.03], "xyz": [0.4, 0.3, 0.015]}, "can": can(0.4, -0.3), "ball": ball(0.6, 0)}


def placed(name, X_world):
    scene = SceneState.of_file(small_cell(SHAPES))
    scene.move(name, X_world)
    return scene, SURFACES[name] @ X_world[:3, :3].T + X_world[:3, 3]


@pytest.mark.parametrize("name", SURFACES)
@pytest.mark.parametrize("roll", [0, 25, 90, 130, 180])
def test_heights_agree_with_the_surface_points(name, roll):
    scene, points = placed(name, pose(0.2, 0.1, 0.3, roll=roll, yaw=40))
    assert (scene.bottom(name), scene.top(name)) == pytest.approx((points[:, 2].min(), points[:, 2].max()), abs=1e-5)


@pytest.mark.parametrize("name", SURFACES)
@pytest.mark.parametrize(("roll", "spin"), [(0, 0), (90, 0), (180, 30), (90, 90)])
def test_outlines_agree_with_the_hull_seen_from_above(name, roll, spin):
    spin += 37 * (name == "can")
    scene, points = placed(name, pose(0.2, 0.1, 0.3, roll=roll, yaw=40) @ pose(0, 0, 0, yaw=spin))
    hull = ConvexHull(points[:, :2])
    xy = np.random.default_rng(0).uniform(-0.08, 0.08, (200, 2)) + np.array([0.2, 0.1])
    edge = np.concatenate([np.linspace(*hull.points[ends], 200) for ends in hull.simplices])
    inside = (xy @ hull.equations[:, :2].T + hull.equations[:, 2]).max(1) < 0
    expected = np.array([np.linalg.norm(edge - point, axis=1).min() for point in xy]) * np.where(inside, -1, 1)
    assert scene.distances_to(name, xy) == pytest.approx(expected, abs=3e-4)
    assert scene.radius(name) == pytest.approx(np.linalg.norm(edge - [0.2, 0.1], axis=1).max(), abs=1e-5)


def test_what_rests_on_what():
    objects = {"a": cube(0.5, 0, 0.02), "b": can(0.505, 0, 0.06), "c": cube(0.5, 0, 0.11), "next": cube(0.459, 0, 0.02)}
    fixtures = {"tray": slab(0.5, 0, 0.2), "ceiling": {"box": [2, 2, 0.1], "xyz": [0, 0, 2]}}
    scene = SceneState.of_file(small_cell(objects, fixtures=fixtures))
    assert scene.column((0.5, 0)) == ["bench", "tray", "a", "b", "c", "ceiling"]
    assert [scene.support(name) for name in objects] == ["tray", "a", "b", "tray"]
    assert [scene.lying_on(name) for name in objects] == [["b", "c"], ["c"], [], []]
    assert scene.rests_on("a", "tray")
    assert not scene.rests_on("a", "bench")
    scene.move("next", pose(0.541, 0, 0.04))  # under the rim of the can
    assert scene.lying_on("next") == ["b"]


def test_hovering_objects_settle_from_the_bottom_up():
    scene = SceneState.of_file(small_cell({"upper": cube(0.5, 0, 0.055), "lower": cube(0.5, 0, 0.006)}))
    settled = scene.settled()
    assert (settled.bottom("lower"), settled.bottom("upper")) == pytest.approx((0, 0.04))
    assert scene.bottom("lower") == pytest.approx(0.006)


def test_layouts_of_one_cell_do_not_share_poses():
    cell = small_cell(SHAPES)
    SceneState.of_file(cell).move("ball", pose(0, 1, 2))
    assert SceneState.of_file(cell).top("ball") == pytest.approx(0.04)
