"""Goals that come while arms work, parts that are hard to get at, and the time that `check` predicts."""

import numpy as np
import pytest

import duomind_core as dm
from duomind_core.backends.mujoco import MujocoBackend
from duomind_core.backends.mujoco.franka import MujocoFrankaBackend
from duomind_core.execution.dry_run import dry_run
from duomind_core.planning.check import check_cell
from support.small_cells import TWO_ARMS, can, cube, pose, put, slab, small_cell, stack


def at(name, x, y, z=0.02, **more):
    return {"at": {"object": name, "xyz": [x, y, z], **more}}


def test_a_goal_that_comes_later_builds_on_work_that_is_under_way():
    cell = small_cell({"a": cube(0.4, 0.3), "b": cube(0.7, -0.3)}, arms=TWO_ARMS)
    with dm.Workcell(cell) as team:
        first = team.achieve(at("a", 0.55, 0))
        team.sleep(0.3)
        second = team.achieve(at("b", 0.55, 0, 0.06))
        team.sleep(0.3)
        assert not first.done
        assert [arm.state.status.state for arm in team] == ["moving", "moving"]
        team.wait(first, second)
        assert team.state.objects["b"][:3, 3] == pytest.approx([0.55, 0, 0.06], abs=0.002)
        assert not team.backend.contacts


def test_a_cancelled_goal_leaves_the_others_to_be_done():
    cell = small_cell({"a": cube(0.2, 0.4), "b": cube(0.9, -0.4)}, arms=TWO_ARMS)
    with dm.Workcell(cell) as team:
        first, second = team.achieve(at("a", 0.2, -0.4)), team.achieve(at("b", 0.9, 0.4))
        team.sleep(0.2)
        first.cancel()
        second.wait()
        assert isinstance(first.error, dm.CancelledError)
        assert team.state.objects["a"][:2, 3] == pytest.approx([0.2, 0.4], abs=0.002)
        assert team.state.objects["b"][:2, 3] == pytest.approx([0.9, 0.4], abs=0.002)


def test_a_cube_in_a_tight_block_is_pushed_free():
    cell = small_cell(
        {"a": cube(0.5, 0.2), "b": cube(0.459, 0.2), "c": cube(0.5, 0.241), "d": cube(0.459, 0.241)},
        put("a", onto="pad"),
        fixtures={"pad": slab(0.4, -0.3, 0.12)},
    )
    assert any(step.words.sentence.startswith("push") for step in check_cell(cell).steps)
    result = dm.run(cell)
    assert (result.success, result.contacts) == (True, [])


def test_a_part_that_cannot_be_had_is_named_and_the_rest_are_done():
    well = {"box": [0.06, 0.06, 0.15], "xyz": [0.5, 0.3, 0.075], "wall": 0.005}
    objects = {"sunk": cube(0.5, 0.3, 0.005), "free": cube(0.4, 0)}
    cell = small_cell(objects, put("sunk", "free", onto="pad"), fixtures={"well": well, "pad": slab(0.4, -0.3, 0.2)})
    with dm.Workcell(cell) as team:
        with pytest.raises(dm.DuoMindError, match=r"sunk.*no room for a hand.*well"):
            team.achieve(put("sunk", "free", onto="pad")).wait()
        assert team.state.objects["free"][2, 3] == pytest.approx(0.04, abs=0.002)


def test_a_plank_that_bridges_the_object_is_set_aside_with_what_is_on_it():
    objects = {
        "pier": cube(0.45, 0.2),
        "plank": {"box": [0.05, 0.3, 0.016], "xyz": [0.45, 0.33, 0.048]},
        "vase": can(0.45, 0.33, 0.056),
    }
    fixtures = {"ledge": slab(0.45, 0.48, 0.1, top=0.04), "pad": slab(0.4, -0.3, 0.12)}
    steps = check_cell(small_cell(objects, put("pier", onto="pad"), fixtures=fixtures)).steps
    assert list(dict.fromkeys(step.object for step in steps)) == ["vase", "plank", "pier"]


def test_a_tray_that_is_too_small_is_refused_without_being_rearranged_for_ever():
    objects = {f"c{index}": cube(0.3 + 0.08 * (index % 4), 0.15 + 0.1 * (index // 4)) for index in range(12)}
    cell = small_cell(objects, put(*objects, onto="tray"), fixtures={"tray": slab(0.45, -0.25, 0.13)})
    with pytest.raises(dm.CellError, match=r"no room for c\d+ on tray"):
        check_cell(cell)


def test_a_stack_says_what_it_stands_on():
    cell = small_cell({"a": cube(0.4, 0.3)}, stack("a", xy=(0.4, -0.3)), fixtures={"pad": slab(0.4, -0.3, 0.12)})
    (choice,) = check_cell(cell).choices
    assert "pad" in choice


@pytest.mark.parametrize("backend", [MujocoBackend, MujocoFrankaBackend])
def test_the_predicted_time_is_that_of_the_run(backend):
    objects = {"a": cube(0.3, 0.3), "b": cube(0.8, -0.3), "c": can(0.8, 0.3)}
    cell = small_cell(objects, stack("a", "b", "c", xy=(0.55, 0)), arms=TWO_ARMS)
    assert dry_run(cell, backend.traits) == pytest.approx(dm.run(cell, backend=backend).makespan_s, rel=0.15)


@pytest.mark.parametrize("kind", ["inside", "visit"])
def test_independent_arms_take_as_long_as_one(kind):
    def seconds(count):
        arms, objects, fixtures, goal = {}, {}, {}, []
        for index, x in enumerate(-1 + 1.5 * np.arange(count)):
            names = [f"cube{index}_{number}" for number in range(2)]
            arms[f"arm{index}"] = {"xyz": [x, 0, 0]}
            objects |= {name: cube(x + 0.35 + 0.1 * number, -0.25) for number, name in enumerate(names)}
            fixtures[f"bin{index}"] = slab(x + 0.45, 0.25, 0.26, top=0.03) | {"wall": 0.006}
            poses = [{"xyz": [x + 0.4, y, 0.2]} for y in (-0.2, 0.2)]
            goal.append({kind: {"poses": poses} if kind == "visit" else {"objects": names, "of": f"bin{index}"}})
        return dry_run(small_cell(objects, *goal, arms=arms, fixtures=fixtures), MujocoBackend.traits)

    assert seconds(3) <= 1.05 * seconds(1)


def test_an_arm_goes_part_of_its_way_while_it_awaits_an_earlier_stage():
    cell = small_cell({"a": cube(0.2, 0.4), "b": cube(0.9, -0.4)}, arms=TWO_ARMS)
    slow = {"trace": {"poses": [{"xyz": [0.3, y, 0.2]} for y in (0.3, 0.1)], "speed": 0.05, "arm": "left"}}
    with dm.Workcell(cell) as team:
        action = team.achieve(slow, "then", at("b", 0.9, 0.4))
        team.sleep(4)
        assert team.state.held["right"] == "b"
        assert 0.05 < np.linalg.norm(team.state.objects["b"][:3, 3] - [0.9, 0.4, 0.02]) < 0.2
        action.wait()
        assert not team.backend.contacts


def trace(*points, **more):
    return {"trace": {"poses": [{"xyz": list(point)} for point in points], "speed": 0.1, **more}}


def workcell(objects, **more):
    return dm.Workcell(small_cell(objects, **more))


def test_a_later_goal_for_the_same_object_waits_until_the_earlier_has_held():
    objects = {"a": cube(0.55, 0.25), "b": cube(0.2, -0.4)}
    with workcell(objects, arms=TWO_ARMS, fixtures={"pad": slab(0.55, 0.25, 0.2, top=0.001)}) as team:
        first, second = team.achieve(put("a", "b", onto="pad")), team.achieve(at("a", 0.9, -0.4))
        first.wait()
        assert team.state.objects["a"][:2, 3] == pytest.approx([0.55, 0.25], abs=0.002)
        second.wait()
        assert team.state.objects["a"][:2, 3] == pytest.approx([0.9, -0.4], abs=0.002)


def test_a_scripts_instructions_come_after_the_goals_that_it_gave_before():
    with workcell({"a": cube(0.4, 0.2), "b": cube(0.4, 0.35)}) as team:
        team.achieve(at("a", 0.4, -0.2), at("b", 0.4, -0.35))
        team["left"].pick("a")
        team["left"].place([0.55, 0])
        team.wait()
        assert team.state.objects["a"][:2, 3] == pytest.approx([0.55, 0], abs=0.002)
        assert team.state.objects["b"][:2, 3] == pytest.approx([0.4, -0.35], abs=0.002)


def test_a_stage_waits_until_the_one_before_is_seen_to_hold():
    with workcell({"a": cube(0.4, 0.2), "b": cube(0.55, 0.35)}) as team:
        path = trace((0.5, 0, 0.2), (0.6, 0, 0.2))
        action = team.achieve(at("a", 0.4, 0.1), at("b", 0.4, -0.35), "then", path)
        team.run_until(lambda: team.state.held["left"] == "b", 10)
        team.backend.move_object("a", pose(0.41, 0.1, 0.02))
        team.run_until(lambda: np.linalg.norm(team["left"].state.X_world_tool[:3, 3] - (0.55, 0, 0.2)) < 0.003, 20)
        assert team.state.objects["a"][:2, 3] == pytest.approx([0.4, 0.1], abs=0.002)
        action.wait()


def test_a_stack_can_be_built_and_then_moved():
    objects = {"a": cube(0.4, 0.2), "b": cube(0.4, -0.2)}
    cell = small_cell(objects, stack("a", "b", ordered=True), "then", stack("a", "b", xy=(0.3, 0.4), ordered=True))
    assert dm.run(cell).success


def test_removing_an_object_leaves_a_load_in_its_hand_and_a_path_its_other_contacts():
    with workcell({"a": cube(0.2, 0.4), "b": cube(0.7, 0.3)}, arms=TWO_ARMS) as team:
        team.achieve({"held": {"object": "a", "raised": 0.1}}).wait()
        action = team.achieve(trace((0.7, 0, 0.2), (0.8, 0, 0.2), touch=["b"]))
        team.remove_object("b")
        action.wait()
        assert team.state.held["left"] == "a"


def test_a_long_dwell_counts_as_work():
    cell = small_cell({}, {"visit": {"poses": [{"xyz": [0.5, 0, 0.3]}], "dwell": 31}})
    result = dm.run(cell)
    assert result.success
    assert 31 < result.makespan_s == pytest.approx(dry_run(cell, MujocoBackend.traits), abs=0.1)


@pytest.mark.parametrize(
    ("goal", "cause"),
    [
        (at("a", 0.5, 0, 0.023), "it would fall 3 mm"),
        (trace((0.4, 0, 0.2), (-1.3, 0, 0.2), arm="left"), "1.30 m from the nearest, left"),
        ({"visit": {"poses": [{"xyz": [-0.4, 0, 0.2]}], "arm": "right"}}, "1.50 m from the nearest, right"),
    ],
)
def test_a_refusal_names_the_true_cause(goal, cause):
    with pytest.raises(dm.CellError, match=cause):
        check_cell(small_cell({"a": cube(0.4, 0.2)}, goal, arms=TWO_ARMS))
