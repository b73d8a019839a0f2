"""Many visits are shared out and ordered together."""

import numpy as np

import duomind_core as dm
from duomind_core.planning.check import check_cell
from support.small_cells import TWO_ARMS, cube, put, slab, small_cell


def visit(points, **more):
    return {"visit": {"poses": [{"xyz": list(point), "xyzw": [1, 0, 0, 0]} for point in points], **more}}


def visited(cell):
    """By arm, in order."""
    points = {arm: [] for arm in cell.arms}
    for step in check_cell(cell).steps:
        if step.object is None:
            points[step.arm].append(step.action.poses[0, :3, 3])
    return points


def test_poses_on_a_line_are_visited_from_one_end_to_the_other():
    ys = np.random.default_rng(0).permutation(np.linspace(0, 0.5, 8))
    order = [y for _, y, _ in visited(small_cell({}, visit((0.4, y, 0.2) for y in ys)))["left"]]
    assert order == sorted(order)


def test_two_arms_share_poses_that_both_reach_and_finish_sooner_than_one():
    points = np.random.default_rng(0).uniform((0.4, -0.4, 0.2), (0.7, 0.4, 0.2), (16, 3)).tolist()
    poses = [{"xyz": point} for point in points]
    both, one = (
        dm.run(small_cell({}, {"visit": {"poses": poses} | only}, arms=TWO_ARMS)) for only in ({}, {"arm": "left"})
    )
    assert (both.success, both.plans, both.contacts, one.success) == (True, 1, [], True)
    assert both.makespan_s < 0.7 * one.makespan_s


def test_more_poses_than_are_planned_at_once_are_each_visited_once():
    points = np.random.default_rng(0).uniform((0.3, -0.3, 0.1), (0.6, 0.3, 0.4), (30, 3))
    found = visited(small_cell({}, visit(points.tolist())))["left"]
    assert sorted(map(tuple, found)) == sorted(map(tuple, points))


def test_a_pose_that_an_object_fills_is_visited_once_that_has_gone():
    goals = visit([(0.4, 0.3, 0.03), (0.4, 0, 0.2)]), put("a", onto="pad")
    result = dm.run(small_cell({"a": cube(0.4, 0.3, side=0.07)}, *goals, fixtures={"pad": slab(0.4, -0.3, 0.15)}))
    assert (result.success, result.contacts) == (True, [])
