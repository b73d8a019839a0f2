"""The core's distance between two solids, beside coal's."""

import coal
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import duomind_core as dm
from duomind_core import _core
from validation.fr3_hulls import convex


def random_solid(random, *, upright):
    """Upright ones lie on a grid, so that faces are parallel and often touch."""
    X_world = np.eye(4)
    half = random.integers(1, 5, 3) * 0.025
    X_world[:3, 3] = random.integers(-4, 5, 3) * 0.025 if upright else random.uniform(-0.12, 0.12, 3)
    if not upright:
        X_world[:3, :3] = Rotation.random(rng=random).as_matrix()
    pose, (x, _, z) = coal.Transform3s(X_world[:3, :3], X_world[:3, 3]), half
    match random.integers(4):
        case 0:
            return _core.Solid("box", half, X_world), coal.Box(*(2 * half)), pose
        case 1:
            return _core.Solid("cylinder", (x, x, z), X_world), coal.Cylinder(x, 2 * z), pose
        case 2:
            return _core.Solid("sphere", (x, x, x), X_world), coal.Sphere(x), pose
    vertices = random.uniform(-half, half, (random.integers(4, 30), 3)) + random.uniform(-0.05, 0.05, 3)
    return _core.Solid.hull(vertices, X_world), convex(vertices), pose


@pytest.mark.parametrize("upright", [False, True])
def test_distances_and_depths_agree_with_coal(upright):
    random, request, expected = np.random.default_rng(0), coal.DistanceRequest(), []
    request.gjk_tolerance = request.epa_tolerance = 1e-8
    request.epa_max_iterations = 500
    for _ in range(1000):
        (a, *coal_a), (b, *coal_b) = (random_solid(random, upright=upright) for _ in range(2))
        expected.append(coal.distance(*coal_a, *coal_b, request, coal.DistanceResult()))
        distance, on_a, on_b = a.proximity(b)
        # coal overstates some deep overlaps with a cylinder, and many directions tie where two share an axis.
        rough = distance < 0 and coal.Cylinder in (type(coal_a[0]), type(coal_b[0]))
        assert distance > expected[-1] - 1e-4 if rough else distance == pytest.approx(expected[-1], abs=1e-6)
        assert np.linalg.norm(on_a - on_b) == pytest.approx(abs(distance), abs=1e-3 if rough else 1e-5)
        for solid, point in (a, on_a), (b, on_b):
            assert _core.Solid.hull(point, np.eye(4)).proximity(solid)[0] < 1e-5
    assert 0.2 < np.mean(np.array(expected) > 0) < 0.8


@pytest.mark.parametrize("vertices", [np.empty((0, 3)), [[0, 0, np.nan]], [[0, 0]]])
def test_a_hull_needs_finite_vertices(vertices):
    with pytest.raises(dm.InputError, match="vert"):
        _core.Solid.hull(vertices, np.eye(4))
