"""It makes no difference where a mesh's file has its origin, or how its axes lie."""

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

import duomind_core as dm
from duomind_core.poses import has_moved
from duomind_core.report.record import Record
from support import mesh_shapes
from support.small_cells import BENCH, ONE_ARM, cube, put, slab
from support.vendor_arms import ur5e_with
from validation.pick_trials import CUP, lying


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


def finish(cell, tmp_path):
    """The simulator's poses after a run whose first plan succeeds, without a retry or a contact."""
    result = dm.run(cell, out=tmp_path / "run")
    assert (result.failure, result.contacts) == (None, [])
    record = Record.read(tmp_path / "run")
    assert [found for event in record.events_on("jobs", "plans") if (found := event.content.get("reason"))] == []
    return record.state(-1).objects


def corners(part, X_world):
    return trimesh.load(part["mesh"]).apply_transform(X_world).vertices


@pytest.mark.parametrize(
    ("arm", "kind"),
    [
        ({"tool": CUP}, "square"),
        ({}, "tilted"),
        pytest.param({"tool": CUP}, "tilted", marks=pytest.mark.slow),
        pytest.param({}, "square", marks=pytest.mark.slow),
    ],
)
def test_two_parts_go_inside_a_bin(parts, tmp_path, arm, kind):
    objects = {"a": lying(parts[kind], (0.45, 0.2), 0.5), "b": lying(parts[kind], (0.3, 0.4), 1.7)}
    shape = {"box": [0.4, 0.35, 0.08], "wall": 0.005, "xyz": [0.45, -0.3, 0.04]}
    goal = {"inside": {"objects": ["a", "b"], "of": "bin"}}
    for X_world in finish(content(objects, goal, arms={"left": ONE_ARM["left"] | arm}, bin=shape), tmp_path).values():
        points = corners(parts[kind], X_world)
        assert (np.abs(points[:, :2] - (0.45, -0.3)) < (0.195, 0.17)).all()
        assert (points[:, 2].min(), points[:, 2].max()) == pytest.approx((0.005, 0.03), abs=0.001)


def test_a_linkage_takes_hold_of_a_channel_with_its_first_plan(tmp_path):
    """As they close, its fingertips come within the margin of the bench."""
    channel = mesh_shapes.blocks([0, 0.01, 0.05, 0.06], [0, 0.05], [0, 0.008, 0.04], lambda i, _, k: i != 1 or not k)
    part = mesh_shapes.saved(channel, tmp_path / "channel.stl")
    arms = {"left": ONE_ARM["left"] | {"robot": ur5e_with(tmp_path)}}
    cell = content({"a": lying(part, (0.45, 0.3))}, {"held": {"object": "a", "raised": 0.1}}, arms=arms)
    assert corners(part, finish(cell, tmp_path)["a"])[:, 2].min() > 0.1


def test_a_part_is_held_over_a_slab(parts, tmp_path):
    goal = {"held": {"object": "a", "raised": 0.1, "over": "slab", "within": 0.01}}
    cell = content({"a": lying(parts["square"], (0.45, 0.3))}, goal, slab=slab(0.45, -0.3, 0.2))
    points = corners(parts["square"], finish(cell, tmp_path)["a"])
    assert (points.min(0) + points.max(0)) / 2 == pytest.approx([0.45, -0.3, 0.1325], abs=0.005)


def test_a_cube_is_put_onto_a_part_that_is_nowhere_as_wide(parts, tmp_path):
    objects = {"a": cube(0.45, 0.3), "b": lying(parts["square"], (0.45, -0.2))}
    x, y, z = finish(content(objects, put("a", onto="b")), tmp_path)["a"][:3, 3]
    assert (x, y) == pytest.approx((0.45, -0.176), abs=0.008)  # where the stem meets the bar
    assert z == pytest.approx(0.045, abs=0.001)


def test_an_arm_takes_hold_of_a_part_at_its_centre(parts):
    with dm.Workcell(content({"a": lying(parts["square"], (0.45, 0.3))})) as team:
        team["left"].take_hold("a").wait()
        assert team["left"].state.holding == "a"
