"""It makes no difference where a mesh's file has its origin, or how its axes lie."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import duomind_core as dm
from duomind_core.poses import has_moved
from support import mesh_shapes
from support.small_cells import BENCH, ONE_ARM
from validation.pick_trials import lying


def tee():
    """90 x 80 x 25 mm. Its stem and its bar are narrower than a 40 mm cube."""
    xs, ys = [-0.045, -0.012, 0.012, 0.045], [-0.04, 0.015, 0.04]
    return mesh_shapes.blocks(xs, ys, [0, 0.025], lambda i, j, _: 1 in (i, j))


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    """Their origins lie over a metre away."""
    folder, found = tmp_path_factory.mktemp("origins"), {}
    for name, rotation in (("square", [0, 0, 0]), ("tilted", [0.7, -0.4, 1.1])):
        X_file_part, turn = np.eye(4), Rotation.from_rotvec(rotation)
        X_file_part[:3, :3], X_file_part[:3, 3] = turn.as_matrix(), (1.2, -0.4, 0.3)
        found[name] = mesh_shapes.saved(tee().apply_transform(X_file_part), folder / f"{name}.stl")
        found[name]["xyzw"] = turn.inv().as_quat().tolist()
    return found


def content(objects, *goal, arms=ONE_ARM, **fixtures):
    return {"version": 1, "arms": arms, "fixtures": BENCH | fixtures, "objects": objects, "goal": list(goal)}


@pytest.mark.parametrize("kind", ["square", "tilted"])
def test_randomize_turns_a_part_where_it_stands(parts, kind):
    cell = dm.Cell.load(content({"a": lying(parts[kind], (0.45, 0.3))}) | {"randomize": {"xy": 0, "yaw_deg": 90}})
    with dm.Workcell(cell, seed=1) as team:
        assert team.state.centres["a"][:2] == pytest.approx((0.45, 0.3), abs=0.001)
        assert np.abs(team.state.objects["a"] - cell.solids["a"].pose)[:3, :3].max() > 0.3


def test_a_slight_turn_is_no_move_however_far_it_swings_the_origin():
    centre, turned = np.array([1.2, 0, 0]), np.eye(4)
    turned[:3, :3] = Rotation.from_rotvec([0, 0, 0.05]).as_matrix()
    turned[:3, 3] = centre - turned[:3, :3] @ centre
    assert has_moved(turned, np.eye(4))
    assert not has_moved(turned, np.eye(4), centre)
    turned[0, 3] += 0.005
    assert has_moved(turned, np.eye(4), centre)
