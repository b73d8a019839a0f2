"""Where several surfaces lie over one point, a load ends on the one that was named, or else on the documented one."""

from itertools import permutations

import numpy as np
import pytest
import trimesh

import duomind_core as dm
from duomind_core.cell.scene_state import SceneState
from duomind_core.planning.check import check_cell
from duomind_core.planning.grips import can_pick
from duomind_core.planning.instructions import Pick, Place, PlaceRelative
from duomind_core.planning.surfaces import destination, open_surfaces
from duomind_core.planning.verifier import Intentions, verify
from support.small_cells import BENCH, ONE_ARM, cube, put, slab, small_cell, stack

XY = (0.5, -0.3)
LOAD = {"c": cube(0.4, 0.3)}
PAD = {"pad": slab(*XY, 0.15, 0.01)}
HUNG = {"left": {"xyz": [0, 0, 0.85], "xyzw": [1, 0, 0, 0]}}
LIFT = {"left": {"xyz": [0, 0, 0.05], "rail": {"axis": [0, 0, 1], "travel": 1}}}
GANTRY = {"left": HUNG["left"] | {"rail": {"axis": [1, 0, 0], "travel": 1}}}
ROOF = {"roof": {"box": [1.5, 1.5, 0.05], "xyz": [0, 0, 0.875]}}


def shelf(underside, x=XY[0], y=XY[1]):
    return {"shelf": {"box": [0.2, 0.2, 0.02], "xyz": [x, y, underside + 0.01]}}


def scene_of(objects=None, **more):
    return SceneState.of_file(small_cell(LOAD | (objects or {}), **more))


def check(scene, instruction):
    verify(scene, Intentions({"left": "c"}, {"c"}), "left", instruction)


@pytest.mark.parametrize(
    ("arms", "fixtures", "expected"),
    [
        (ONE_ARM, shelf(0.4), "shelf"),
        (ONE_ARM, shelf(1.2), "pad"),
        (LIFT, shelf(1.2), "shelf"),
        (LIFT, {"roof": {"box": [1.5, 1.5, 0.05], "xyz": [0, 0, 1.5]}}, "pad"),
        (HUNG, ROOF, "pad"),
        (GANTRY, shelf(0.85), "pad"),
    ],
)
def test_a_place_takes_the_highest_surface_that_is_not_overhead(arms, fixtures, expected):
    scene = scene_of(arms=arms, fixtures=PAD | fixtures)
    assert destination(scene, "left", "c", Place(XY), ["c"]) == (XY, expected)
    assert set(open_surfaces(scene.cell)) == {"bench", "pad", expected}


def test_the_beam_of_a_mesh_is_overhead_although_its_post_stands_on_the_bench(tmp_path):
    post = trimesh.creation.box(bounds=[[0.9, -0.35, 0], [1.0, -0.25, 1.1]])
    beam = trimesh.creation.box(bounds=[[0.3, -0.35, 1.0], [0.9, -0.25, 1.1]])
    (post + beam).export(tmp_path / "frame.stl")
    scene = scene_of(fixtures={"frame": {"mesh": str(tmp_path / "frame.stl"), "xyz": [0, 0, 0]}})
    assert destination(scene, "left", "c", Place(XY), ["c"])[1] == "bench"


@pytest.mark.parametrize(
    ("arms", "fixtures", "goal", "bottom"),
    [
        (HUNG, ROOF, put("c", onto="pad"), 0.01),
        (HUNG, ROOF, stack("c", xy=XY), 0.01),
        (HUNG, ROOF | {"mat": slab(0.15, 0, 0.1)}, put("c", onto="mat"), 0.02),
        (ONE_ARM, shelf(0.65), put("c", onto="pad"), 0.01),
        (LIFT, shelf(1.2), put("c", onto="shelf"), 1.22),
    ],
)
def test_a_goal_ends_on_its_own_support(arms, fixtures, goal, bottom):
    with dm.Workcell(small_cell(LOAD, arms=arms, fixtures=fixtures | PAD)) as team:
        team.achieve(goal).wait()
        assert team.state.objects["c"][2, 3] - 0.02 == pytest.approx(bottom, abs=0.002)


def test_a_script_names_the_surface_under_a_shelf_and_the_yaw():
    with dm.Workcell(small_cell(LOAD, fixtures=PAD | shelf(0.75))) as team:
        team["left"].pick("c")
        with pytest.raises(dm.StepRefusedError, match=r"unreachable on shelf; .* onto='pad'"):
            team["left"].place(XY)
        with pytest.raises(dm.InputError, match="onto must be"):
            team["left"].place(XY, onto=["pad"])
        team["left"].place(XY, 20, onto="pad").wait()
        X_world = team.state.objects["c"]
    assert X_world[:3, 3] == pytest.approx([*XY, 0.03], abs=0.002)
    assert np.degrees(np.arctan2(X_world[1, 0], X_world[0, 0])) == pytest.approx(20, abs=1)


@pytest.mark.parametrize(
    ("place", "reason"),
    [
        (Place(XY, onto="pda"), "did you mean 'pad'"),
        (Place((0.5, 0.0), onto="pad"), "not over pad"),
        (Place(XY, onto="bench"), "pad is in the way on bench"),
        (Place(XY, onto="c"), "held by left"),
        (Place((0.5, 0.04)), "no room on bench there, beside block"),
    ],
)
def test_a_refusal_names_its_cause(place, reason):
    with pytest.raises(dm.StepRefusedError, match=reason):
        check(scene_of(fixtures=PAD | {"block": slab(0.5, 0.1, 0.1, 0.1)}), place)


def test_a_shelf_parts_what_lies_on_it_from_what_lies_under_it():
    scene = scene_of({"low": cube(*XY), "high": cube(*XY, 0.67)}, fixtures=shelf(0.65))
    verify(scene, Intentions({"left": None}, ()), "left", Pick("low"))
    cases = {("low", "on_top_of"): "low", ("low", "left_of"): "bench", ("high", "left_of"): "shelf"}
    assert {case: destination(scene, "left", "c", PlaceRelative(*case), ["c"])[1] for case in cases} == cases


def test_a_put_onto_a_flush_inlay_holds_in_any_order_of_the_fixtures():
    inlay = {"inlay": {"box": [0.2, 0.2, 0.02], "xyz": [0.4, 0.3, -0.01]}}
    for fixtures in (inlay | BENCH, BENCH | inlay):
        assert not check_cell(small_cell(LOAD, put("c", onto="inlay"), bench=fixtures)).steps


def test_a_carriage_rides_on_its_track_in_any_order_of_the_fixtures():
    arms = {"left": {"xyz": [0, 0, 0.05], "rail": {"axis": [0, 1, 0], "travel": 0.5}}}
    fixtures = BENCH | {"track": {"box": [0.3, 1, 0.05], "xyz": [0, 0.25, 0.025]}, "post": slab(-0.6, -0.6, 0.1, 0.3)}
    for order in permutations(fixtures):
        assert can_pick(scene_of(arms=arms, bench={name: fixtures[name] for name in order}), "left", "c"), order


@pytest.mark.parametrize("tool", [{"xyz": [0, 0, 100]}, {"shapes": [{"box": [30, 90, 30], "xyz": [0, 0, 0]}]}])
def test_a_tool_in_millimetres_is_told_so(tool):
    with pytest.raises(dm.CellError, match=r"arms\.left\.tool\..*not millimetres"):
        small_cell(LOAD, arms={"left": {"xyz": [0, 0, 0], "tool": tool}})
