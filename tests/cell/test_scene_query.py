"""The scene API against coal and MuJoCo, and what rests on what among meshes."""

import coal
import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import duomind_core as dm
from duomind_core.cell.scene_state import SceneState
from duomind_core.planning.check import check_cell, check_start
from duomind_core.planning.goals import failing
from support import mesh_shapes
from support.mesh_shapes import saved
from support.small_cells import cube, pose, put, small_cell, stack

JIG_AT = [0.4, -0.06, 0]
POCKET = (0.46, 0.0)
# Each with the boxes, by their corners, that make it up.
ANGLE_BOXES = [((0, 0, 0), (0.12, 0.03, 0.03)), ((0, 0, 0), (0.03, 0.12, 0.03))]
PRIMITIVES = {
    "box": ({"box": [0.04, 0.06, 0.1]}, coal.Box(0.04, 0.06, 0.1)),
    "cylinder": ({"cylinder": {"radius": 0.03, "height": 0.08}}, coal.Cylinder(0.03, 0.08)),
    "sphere": ({"sphere": 0.035}, coal.Sphere(0.035)),
}


@pytest.fixture(scope="module")
def meshes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("meshes")
    return {
        name: saved(getattr(mesh_shapes, name)(), folder / f"{name}.stl")
        for name in ("jig", "tray", "angle", "bushing")
    }


@pytest.fixture(scope="module")
def cell(meshes):
    shapes = {name: keys for name, (keys, _) in PRIMITIVES.items()} | {"angle": meshes["angle"]}
    return small_cell({name: keys | {"xyz": [0.5, 0, 0.3]} for name, keys in shapes.items()}, bench={})


def random_poses(random, count):
    poses = np.tile(np.eye(4), (count, 1, 1))
    poses[:, :3, :3], poses[:, :3, 3] = (
        Rotation.random(count, rng=random).as_matrix(),
        random.normal(0, 0.04, (count, 3)),
    )
    return poses


def for_coal(name, X_world):
    if name in PRIMITIVES:
        return [(PRIMITIVES[name][1], coal.Transform3s(X_world[:3, :3].copy(), X_world[:3, 3].copy()))]
    return [
        (
            coal.Box(*np.subtract(high, low)),
            coal.Transform3s(X_world[:3, :3].copy(), X_world[:3] @ (*np.add(high, low) / 2, 1)),
        )
        for low, high in ANGLE_BOXES
    ]


def coal_distance(first, second):
    return min(coal.distance(*a, *b, coal.DistanceRequest(), coal.DistanceResult()) for a in first for b in second)


@pytest.mark.parametrize("pair", [("box", "cylinder"), ("cylinder", "sphere"), ("angle", "box"), ("sphere", "angle")])
def test_distances_depths_overlaps_and_casts_agree_with_coal(cell, pair):
    (name, other), random = pair, np.random.default_rng(0)
    poses, (X_world_other,) = random_poses(random, 60), random_poses(random, 1)
    scene = cell.query({other: X_world_other})
    obstacle = for_coal(other, X_world_other)
    found = scene.distance(name, other, poses)
    expected = np.array([coal_distance(for_coal(name, X), obstacle) for X in poses])
    exact = expected > 0 if "angle" in pair else np.ones(len(poses), bool)  # Its depth depends on how it is cut.
    assert 5 < (expected < 0).sum() < 55
    assert found.distance[exact] == pytest.approx(expected[exact], abs=2e-5)
    assert ((found.distance < 0) == (expected < 0)).all()
    assert found.point - found.other_point == pytest.approx(found.distance[:, None] * found.normal, abs=2e-4)

    hits = 0
    for X_world, distance in zip(poses, expected, strict=True):
        scene.move(name, X_world)
        assert any({name, other} == {*overlap[:2]} for overlap in scene.overlaps()) == (distance < 0)
        direction = X_world_other[:3, 3] - X_world[:3, 3] + random.normal(0, 0.02, 3)
        if distance > 0:
            (travel,), moved = scene.cast(name, direction, [other]), np.tile(X_world, (20, 1, 1))
            moved[:, :3, 3] += np.linspace(0, min(travel, 0.3), 20)[:, None] * direction / np.linalg.norm(direction)
            on_the_way = [coal_distance(for_coal(name, X), obstacle) for X in moved]
            assert min(on_the_way) > -6e-4
            assert travel == np.inf or abs(on_the_way[-1]) < 6e-4
            hits += travel < np.inf
    assert hits > 3


def test_points_and_supports_agree_with_coal(cell):
    random = np.random.default_rng(1)
    scene = cell.query(dict(zip(cell.objects, random_poses(random, 4), strict=True)))
    points, directions = random.normal(0, 0.05, (150, 3)), Rotation.random(20, rng=random).apply([0, 0, 1])
    for name, found in zip(scene.names, scene.point_distances(points).T, strict=True):
        solid = for_coal(name, scene.pose(name))
        expected = np.array(
            [coal_distance([(coal.Box(1e-7, 1e-7, 1e-7), coal.Transform3s(np.eye(3), at))], solid) for at in points]
        )
        assert found.clip(0 if name == "angle" else -1) == pytest.approx(
            expected.clip(0 if name == "angle" else -1), abs=2e-6
        )
        assert (np.sign(found) == np.sign(expected)).all()
        beyond = [[(coal.Halfspace(-way, -1.0), coal.Transform3s())] for way in directions]
        reaches = (scene.support_points(name, directions) * directions).sum(1)
        assert reaches == pytest.approx([1 - coal_distance(solid, wall) for wall in beyond], abs=1e-6)


def test_rays_agree_with_mujoco(cell):
    random = np.random.default_rng(2)
    scene, spec = cell.query(dict(zip(cell.objects, random_poses(random, 4), strict=True))), mujoco.MjSpec()
    angle = mesh_shapes.angle()
    geoms = [
        (name, getattr(mujoco.mjtGeom, f"mjGEOM_{name.upper()}"), np.zeros(3), cell.solids[name].half_extents)
        for name in PRIMITIVES
    ]
    geoms += [("angle", mujoco.mjtGeom.mjGEOM_BOX, np.add(*box) / 2, np.ptp(box, axis=0) / 2) for box in ANGLE_BOXES]
    for name, kind, centre, (x, y, z) in geoms:
        X = scene.pose(name)
        quat = Rotation.from_matrix(X[:3, :3]).as_quat(scalar_first=True)
        spec.worldbody.add_geom(
            type=kind, size=(x, z if name == "cylinder" else y, z), pos=X[:3] @ (*centre, 1), quat=quat
        )
    mujoco.mj_kinematics(model := spec.compile(), data := mujoco.MjData(model))

    directions = Rotation.random(1500, rng=random).apply([0, 0, 1])
    origins = random.normal(0, 0.05, directions.shape) - directions
    hits, geom, normal = scene.cast_rays(origins, directions), np.zeros(1, np.int32), np.zeros(3)
    for origin, direction, distance, found_normal, index in zip(origins, directions, *hits, strict=True):
        expected = mujoco.mj_ray(model, data, origin, direction, None, 1, -1, geom, normal)
        if geom[0] < 0:
            assert (distance, index) == (np.inf, -1)
        else:
            assert (distance, scene.names[index]) == (pytest.approx(expected, abs=2e-5), geoms[geom[0]][0])
            assert found_normal @ normal > 0.999
    assert set(hits.indices) == {-1, 0, 1, 2, 3}

    local = origins + angle.centroid
    exact = cell.solids["angle"].cast_rays(local, directions)[0]
    assert exact == pytest.approx(cell.query({"angle": np.eye(4)}).cast_rays(local, directions, ["angle"])[0], abs=2e-5)


def test_bad_arguments_are_named(cell):
    scene = cell.query()
    for message, call in {
        "did you mean 'angle'": lambda: scene.distance("box", "angel"),
        "directions cannot be zero": lambda: scene.cast_rays([0, 0, 0], [0, 0, 0]),
        "must be as many": lambda: scene.cast_rays(np.zeros((2, 3)), np.ones((3, 3))),
        "must be finite": lambda: scene.point_distances([[0, np.nan, 0]]),
        "unit axes": lambda: scene.move("box", np.diag([2.0, 1, 1, 1])),
    }.items():
        with pytest.raises(dm.InputError, match=message):
            call()
    assert (scene.poses == cell.query().poses).all()


def test_a_cube_rests_in_the_pocket_of_a_jig_and_not_where_it_only_hovers_or_leans(meshes):
    cell = small_cell(
        {"a": cube(*POCKET, 0.02), "b": cube(*POCKET, 0.1)},
        put("a", onto="jig"),
        fixtures={"jig": meshes["jig"] | {"xyz": JIG_AT}},
    )
    check_start(cell)
    scene = SceneState.of_file(cell)
    assert (scene.top("jig"), scene.top_at("jig", POCKET)) == pytest.approx((0.05, 0.02), abs=1e-6)
    assert scene.column(POCKET) == ["bench", "jig", "a", "b"]
    assert (scene.support("a"), scene.support("b"), scene.lying_on("a")) == ("jig", "a", ["b"])
    assert scene.level_at("jig", "b", POCKET) == pytest.approx(0.02, abs=1e-5)
    assert scene.level_at("jig", "b", (0.49, 0)) == pytest.approx(0.05, abs=1e-5)  # with one side on the rim
    for at, holds in (
        (pose(0.48, 0, 0.04), True),  # against the wall
        (pose(0.55, 0, 0.07), True),
        (pose(*POCKET, 0.07), False),
        (pose(0.55, -0.08, 0.02), False),  # beside it, and touching
        (pose(0.55, -0.07, 0.07), False),  # with its centre past the edge
    ):
        scene.move("a", at)
        assert failing(scene, cell.spec.goal[0], {}) == ([] if holds else ["a"])


def test_an_angle_is_where_its_shape_is_and_not_where_its_origin_is(meshes):
    objects = {
        "angle": meshes["angle"] | {"xyz": [0.4, 0, 0.1]},
        "in bay": cube(0.48, 0.08),
        "on leg": cube(0.5, 0.015, 0.13, side=0.02),
    }
    scene = SceneState.of_file(small_cell(objects)).settled()
    assert scene.pose("angle")[:3, 3] == pytest.approx([0.4, 0, 0], abs=1e-5)
    assert scene.centre("angle") == pytest.approx([0.46, 0.06, 0.015], abs=1e-5)
    assert (scene.radius("angle"), scene.height("angle")) == pytest.approx((0.06 * 2**0.5, 0.03), abs=1e-6)
    assert [scene.support(name) for name in objects] == ["bench", "bench", "angle"]
    assert scene.lying_on("angle") == ["on leg"]
    points = [(0.48, 0.08), (0.5, 0.015), (0.43, 0.01), (0.39, 0.05)]  # in its bay, on a leg, on a seam, and beside it
    assert scene.distances_to("angle", points) == pytest.approx([0.05, -0.015, -0.01, 0.01], abs=1e-6)


def test_what_is_narrower_than_a_bore_falls_through_and_what_is_wider_spans_it(meshes):
    objects = {"small": cube(0.5, 0, 0.05, side=0.01), "large": cube(0.5, 0, 0.07)}
    scene = SceneState.of_file(
        small_cell(objects, fixtures={"bushing": meshes["bushing"] | {"xyz": [0.5, 0, 0]}})
    ).settled()
    assert [scene.support(name) for name in objects] == ["bench", "bushing"]
    assert [scene.bottom(name) for name in objects] == pytest.approx([0, 0.04], abs=1e-5)


def test_check_knows_the_pocket(meshes):
    tray, beside = {"tray": meshes["tray"] | {"xyz": [0.4, -0.1, 0]}}, {"a": cube(0.4, 0.3)}
    assert check_cell(small_cell(beside, stack("a", xy=(0.5, 0)), fixtures=tray)).steps
    (_, place) = check_cell(small_cell(beside, put("a", onto="tray"), fixtures=tray)).steps
    assert place.instruction.xy == pytest.approx((0.5, 0), abs=0.002)
    with pytest.raises(dm.CellError, match="no room: the stack would overlap tray"):
        check_cell(small_cell(beside, stack("a", xy=(0.56, 0)), fixtures=tray))
    with pytest.raises(dm.CellError, match=r"objects\.a\.xyz: it overlaps tray by 10 mm"):
        check_cell(small_cell({"a": cube(0.5, 0, 0.01)}, fixtures=tray))
