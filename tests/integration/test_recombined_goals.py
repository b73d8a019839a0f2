"""The tasks' pieces in other combinations: what must be done, what must be refused, and what is no success."""

import numpy as np
import pytest

import duomind_core as dm
from duomind_core.cell.scene_state import SceneState
from duomind_core.planning.check import check_cell
from duomind_core.planning.goals import failing
from duomind_core.planning.goals.monitor import GoalMonitor
from support.small_cells import BENCH, ONE_ARM, cube, pose
from validation.task_judge import witnessed_run

HOLLOW = {"box": [0.2, 0.2, 0.06], "xyz": [0.5, 0.2, 0.03], "wall": 0.006}
BIN = HOLLOW | {"mass": 1}
TIN = BIN | {"box": [0.3, 0.14, 0.06]}
LID = {
    "box": [0.3, 0.14, 0.008],
    "xyz": [0.5, 0.2, 0.064],
    "covers": "tin",
    "parts": [{"box": [0.03, 0.03, 0.035], "xyz": [0, 0, 0.0215]}],
    "grasps": [{"xyz": [0, 0, 0.026], "across": [0, 1, 0]}],
}
A, B = cube(0.4, -0.2), cube(0.55, -0.2)
HUNG = {"hung": {"object": "bag", "on": "stand"}}
BLOW = {"struck": {"object": "cube", "tool": "hammer"}}


def cell(objects, *goal, **more):
    return {"version": 1, "arms": ONE_ARM, "fixtures": BENCH, "objects": objects, "goal": list(goal)} | more


def after(task, *goal, **more):
    return {"extends": task, "goal": list(goal), "success": None} | more


def inside(container, *names, **how):
    return {"inside": {"objects": list(names), "of": container, **how}}


def put(name, onto):
    return {"put": {"objects": [name], "onto": onto}}


def held(name, **how):
    return {"held": {"object": name, **how}}


def done_at_once(source, seed=0):
    result, witness = witnessed_run(source, seed=seed)
    assert (result.success, result.failure, result.plans, result.contacts) == (True, None, 1, [])
    return witness


def laid_out(source, **poses):
    scene = SceneState.of_file(dm.Cell.load(source))
    for name, X_world in poses.items():
        scene.move(name, X_world)
    return scene


def missing_at_the_end(scene, goals):
    goal_monitor = GoalMonitor(goals)
    goal_monitor.reached = len(goal_monitor.stages) - 1
    return goal_monitor.missing(scene, {})


def test_an_oblong_lid_that_lies_crosswise_is_turned():
    witness = done_at_once(cell({"tin": TIN, "lid": LID | {"yaw_deg": 90}}, {"closed": "lid"}))
    assert abs(witness.data.xmat[witness.bodies["lid"], 0]) > 0.99


@pytest.mark.parametrize(
    ("along", "aside", "up", "hangs"),
    [(0, 0, -0.02, True), (0, 0.025, -0.02, True), (0, 0.055, 0, False), (0, 0, -0.05, False), (0, 0, 0.04, False)],
)
def test_only_a_loop_with_the_hook_through_it_hangs(along, aside, up, hangs):
    scene = laid_out("hang_bag")
    X_loop_bag = np.linalg.inv(scene.cell.solids["bag"].points["loop"].pose)
    scene.move("bag", scene.point("stand", "hook") @ pose(along, aside, up) @ X_loop_bag)
    assert (not failing(scene, scene.cell.spec.goal[0], {})) == hangs


def test_what_lies_under_an_overturned_bin_is_not_inside():
    scene = laid_out(cell({"a": A, "bin": BIN}, inside("bin", "a")), bin=pose(0.4, -0.2, 0.03, roll=180))
    assert failing(scene, scene.cell.spec.goal[0], {}) == ["a"]


def test_a_later_stage_frees_only_what_it_moves():
    objects, in_bin = {"a": A, "b": B, "bin": BIN}, pose(0.5, 0.2, 0.026)
    source = cell(objects, inside("bin", "a", "b"), "then", put("a", "bench"))
    goals = dm.Cell.load(source).spec.goal
    assert missing_at_the_end(laid_out(source), goals) == ["b"]
    assert missing_at_the_end(laid_out(source, b=in_bin), goals) == []
    source = cell(objects, {"stack": {"objects": ["b", "a"], "xy": [0.4, 0], "ordered": True}}, "then", held("a"))
    assert missing_at_the_end(laid_out(source), dm.Cell.load(source).spec.goal) == ["b", "a"]
    source = cell(objects, success=[inside("bin", "a"), "then", {"released": "a"}])
    assert missing_at_the_end(laid_out(source), dm.Cell.load(source).spec.success) == ["a"]


def test_a_hung_bag_is_taken_down():
    """With this seed the hand has no room to back off the bag between the two."""
    assert done_at_once(after("hang_bag", HUNG, "then", put("bag", "table")), seed=2).touching()["bag"] == {"table"}


def test_two_arms_keep_hold_from_one_stage_to_the_next():
    source = after("cook_pot", held("pot", by=2, raised=0.05), "then", held("pot", by=2, over="oven"))
    steps = [str(step) for step in check_cell(dm.Cell.load(source)).steps]
    assert [step.split()[1] for step in steps] == ["take", "take", "carry", "carry", "carry"]


def test_a_tool_is_set_aside_after_its_blow():
    witness = done_at_once(after("strike_cube", put("cube", "target"), "then", BLOW, "then", put("cube", "table")))
    assert witness.touching()["hammer"] == witness.touching()["cube"] == {"table"}


def test_a_pile_goes_into_a_bin_from_the_top_and_what_is_held_there_is_let_go():
    objects = {
        "a": A,
        "b": A | {"xyz": [0.4, -0.2, 0.06]},
        "bin": BIN | {"box": [0.3, 0.3, 0.04], "xyz": [0.5, 0.2, 0.02]},
    }
    witness = done_at_once(cell(objects, inside("bin", "a", "b"), "then", held("a"), "then", inside("bin", "a")))
    assert witness.touching()["a"] == witness.touching()["b"] == {"bin"}


def test_a_drawer_is_opened_before_what_is_in_it_is_asked_for():
    objects = {"cube": {"xyz": [-0.42, 0, 0.103]}}
    source = after("put_object_cabinet", {"open": "drawer"}, put("cube", "table"), objects=objects)
    assert done_at_once(source).touching()["cube"] == {"table"}


def test_what_lies_between_walls_gets_to_a_far_bin():
    bins = {"near": BIN | {"xyz": [0.3, -0.3, 0.03]}, "far": BIN | {"xyz": [0.3, 0.35, 0.03]}}
    objects = bins | {"a": cube(-0.3, -0.3), "b": cube(-0.3, -0.5)}
    source = after("robopoly_table", inside("near", "a", "b"), "then", inside("far", "a"), objects=objects)
    assert done_at_once(source).touching()["a"] == {"far"}


CUP = {"cylinder": {"radius": 0.035, "height": 0.05}, "xyz": [0.5, 0.2, 0.025], "wall": 0.003}
BALL = {"sphere": 0.012, "xyz": [0.4, -0.2, 0.012]}
REFUSALS = {
    "goal.0.closed: lid does not cover the opening of tin": cell(
        {"tin": TIN, "lid": LID | {"box": [0.1, 0.14, 0.008]}}, {"closed": "lid"}
    ),
    "goal.1.put: too heavy: cup and all in it weigh 2.6 kg": cell(
        {"cup": CUP | {"mass": 2}, "ball": BALL | {"mass": 0.6}, "b": B},
        inside("cup", "ball", drop=0.1),
        "then",
        put("cup", "b"),
    ),
    "goal.1.struck: one blow would count for both stages": after("strike_cube", BLOW, "then", BLOW),
    "goal.0.held: it names a twice": cell({"a": A}, held("a", over="a")),
    "goal.1.inside: no free arm can take b: left could, but has to go on holding a": cell(
        {"a": A, "b": B, "bin": BIN}, held("a"), "then", inside("bin", "b")
    ),
}


def test_a_stack_may_stand_in_a_hollow_fixture():
    source = cell({"a": A}, {"stack": {"objects": ["a"], "xy": [0.5, 0.2]}}, fixtures=BENCH | {"bin": HOLLOW})
    assert done_at_once(source).touching()["a"] == {"bin"}


def test_one_arm_takes_hold_last_whatever_the_order_of_writing():
    touching = done_at_once(cell({"a": A, "b": B, "bin": BIN}, held("a"), inside("bin", "b"))).touching()
    assert touching["b"] == {"bin"}
    assert ("left", "left_finger") in touching["a"]


@pytest.mark.parametrize("message", REFUSALS)
def test_the_cause_is_named(message):
    with pytest.raises(dm.CellError, match=message):
        check_cell(dm.Cell.load(REFUSALS[message]))
