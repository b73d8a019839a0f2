"""The RoboPoly and MARS tasks: each is done, by contact alone, and its test tells a near miss from a success."""

import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import duomind_core as dm
from duomind_core.cell.scene_state import SceneState
from duomind_core.planning.goals import failing
from duomind_core.planning.goals.monitor import GoalMonitor
from duomind_core.planning.grips import can_pick
from validation.task_judge import ROBOPOLY, TASKS, witnessed_run

pytestmark = pytest.mark.xdist_group("tasks")  # they share their runs
BOTH = {("left", "left_finger"), ("left", "right_finger"), ("right", "left_finger"), ("right", "right_finger")}
# What must touch each object at the end, and what two arms must have held in the air.
ENDS = {
    "clean_table": ({"red_cube": {"bin"}, "green_cube": {"bin"}}, set()),
    "cook_pot": ({"carrot": {"pot"}, "lid": {"pot"}, "pot": {"carrot", "lid", *BOTH}}, {"pot"}),
    "exchange_bread": ({"left_bread": {"right_box"}, "right_bread": {"left_box"}}, set()),
    "food_serve": ({"bread_1": {"tray"}, "bread_2": {"tray"}}, set()),
    "hang_bag": ({"bag": {"stand"}}, set()),
    "prepare_snack": ({"plate_1": {"table", "bread_1", "bread_3"}, "plate_2": {"table", "bread_2", "bread_4"}}, set()),
    "put_object_cabinet": ({"cube": {"drawer"}}, set()),
    "four_robots_stack_cube": ({"red_cube": {"blue_cube"}, "blue_cube": {"red_cube", "target"}}, set()),
    "place_cube_in_cup": ({"cube": {"cup"}}, set()),
    "strike_cube": ({"cube": {"target", "hammer"}}, set()),
    "three_robots_place_shoes": ({"left_shoe": {"box"}, "right_shoe": {"box"}}, set()),
}
# What goes from one arm to the other.
PASSED = {
    "clean_table": {"red_cube"},
    "exchange_bread": {"left_bread", "right_bread"},
    "food_serve": {"bread_1"},
    "hang_bag": {"bag"},
}


@cache
def finished(task):
    return witnessed_run(task, seed=1)


def final_state(task):
    cell, (_, witness) = dm.Cell.load(task), finished(task)
    poses = np.tile(np.eye(4), (len(cell.objects), 1, 1))
    bodies = [witness.bodies[name] for name in cell.objects]
    poses[:, :3, 3], poses[:, :3, :3] = witness.data.xpos[bodies], witness.data.xmat[bodies].reshape(-1, 3, 3)
    holding = {
        part[0]: name for name, others in witness.touching().items() for part in others if isinstance(part, tuple)
    }
    return SceneState.of_objects(cell, poses), holding


def judge(scene, holding):
    """As if all but the last stage had been seen."""
    goal_monitor = GoalMonitor(scene.cell.spec.success or scene.cell.spec.goal)
    goal_monitor.reached = len(goal_monitor.stages) - 1
    return goal_monitor.missing(scene, holding)


@pytest.mark.parametrize("task", TASKS)
def test_the_task_is_done_with_no_undeclared_contact(task):
    result, witness = finished(task)
    assert (result.success, result.failure, result.contacts) == (True, None, [])
    touches, shared = ENDS[task]
    assert {name: witness.touching()[name] for name in touches} == touches
    assert witness.shared_in_air == shared
    assert all(result.teamwork.accepted.values())
    assert judge(*final_state(task)) == []


@pytest.mark.parametrize("task", PASSED)
def test_across_a_gap_in_the_table_objects_change_hands_in_the_air(task):
    halves = {side: {"box": [1.5, 0.85, 0.1], "xyz": [0, y, -0.05]} for side, y in (("table", -0.625), ("far", 0.625))}
    result, witness = witnessed_run({"extends": task, "fixtures": halves}, seed=1)
    assert (result.success, result.failure, result.contacts) == (True, None, [])
    touches, _ = ENDS[task]
    assert {name: witness.touching()[name] for name in touches} == touches
    assert witness.shared_in_air == PASSED[task]


@pytest.mark.parametrize("task", TASKS)
def test_doing_nothing_scores_zero(task):
    for seed in range(3):
        with dm.Workcell(task, seed=seed) as team:
            team.sleep(0.2)
            spec = team.cell.spec
            assert GoalMonitor(spec.success or spec.goal).missing(team.state.scene(), team.state.held)


def shifted(name, by):
    return lambda scene, holding: scene.move(name, np.c_[np.eye(4)[:, :3], [*by, 1]] @ scene.pose(name))


def beside(name, other, by, *, also=()):
    """Puts it at that offset from another, seen from above, with what goes along."""

    def change(scene, holding):
        shift = [*(scene.xy(other) + by - scene.xy(name)), 0]
        for moved in (name, *also):
            shifted(moved, shift)(scene, holding)

    return change


def jointed(name, position):
    def change(scene, holding):
        contents, before = scene.contents(name), scene.pose(name).copy()
        scene.move(name, scene.closed_pose(name) @ scene.cell.spec.objects[name].joint.motion(position))
        for moved in contents:
            scene.move(moved, scene.pose(name) @ np.linalg.solve(before, scene.pose(moved)))

    return change


def tipped(name, degrees):
    def change(scene, holding):
        X_world = scene.pose(name).copy()
        X_world[:3, :3] = Rotation.from_euler("x", degrees, degrees=True).as_matrix() @ X_world[:3, :3]
        scene.move(name, X_world)

    return change


def held(arm, name):
    return lambda scene, holding: holding.update({arm: name})


def lowered_pot(scene, holding):
    drop = 0.05 + 0.035 - scene.pose("pot")[2, 3]
    for name in ("pot", "lid", "carrot"):
        shifted(name, (0, 0, drop))(scene, holding)


NEAR_MISSES = {
    "clean_table: just outside the wall": (beside("red_cube", "bin", (0.18, 0)), "red_cube"),
    "clean_table: above the rim": (shifted("green_cube", (0, 0, 0.06)), "green_cube"),
    "clean_table: still in the fingers": (held("right", "red_cube"), "red_cube"),
    "cook_pot: one arm has let go": (held("left", None), "pot"),
    "cook_pot: not high enough": (lowered_pot, "pot"),
    "cook_pot: short of the oven": (beside("pot", "oven", (0.185, 0), also=("lid", "carrot")), "pot"),
    "cook_pot: the lid is askew": (beside("lid", "pot", (0.02, 0)), "lid"),
    "cook_pot: the carrot lies on the lid": (shifted("carrot", (0, 0, 0.102)), "carrot"),
    "exchange_bread: in its own side's box": (beside("left_bread", "left_box", (0, 0)), "left_bread"),
    "exchange_bread: on the rim": (shifted("right_bread", (0.1, 0, 0.045)), "right_bread"),
    "food_serve: beside the tray": (beside("bread_1", "tray", (0, -0.17)), "bread_1"),
    "food_serve: on the other bread": (shifted("bread_2", (0, 0, 0.04)), "bread_2"),
    "hang_bag: held at the hook": (held("right", "bag"), "bag"),
    "hang_bag: fallen under the hook": (shifted("bag", (0, 0, -0.2)), "bag"),
    "prepare_snack: three and one": (beside("bread_2", "plate_1", (0, 0)), "bread_2"),
    "prepare_snack: beside the plate": (beside("bread_4", "plate_2", (0.125, 0)), "bread_4"),
    "put_object_cabinet: ajar": (jointed("drawer", 0.007), "drawer"),
    "put_object_cabinet: on the cabinet": (shifted("cube", (0, 0, 0.207)), "cube"),
    "four_robots_stack_cube: off centre": (beside("red_cube", "blue_cube", (0.034, 0)), "red_cube"),
    "four_robots_stack_cube: hovering": (shifted("red_cube", (0, 0, 0.006)), "red_cube"),
    "four_robots_stack_cube: off the target": (
        beside("red_cube", "target", (0.152, 0), also=("blue_cube",)),
        "red_cube",
    ),
    "four_robots_stack_cube: not let go": (held("arm_2", "red_cube"), "red_cube"),
    "place_cube_in_cup: against the outside": (beside("cube", "cup", (0.062, 0)), "cube"),
    "place_cube_in_cup: above the rim": (shifted("cube", (0, 0, 0.08)), "cube"),
    "place_cube_in_cup: knocked over": (tipped("cup", 72), "cup"),
    "strike_cube: stopped short": (shifted("hammer", (0, 0, 0.027)), "hammer"),
    "strike_cube: off the target": (beside("cube", "target", (0.122, 0), also=("hammer",)), "cube"),
    "three_robots_place_shoes: ajar": (jointed("flap", 0.012), "flap"),
    "three_robots_place_shoes: too far out": (beside("left_shoe", "box", (-0.142, 0)), "left_shoe"),
    "three_robots_place_shoes: on the other shoe": (shifted("right_shoe", (0, 0, 0.06)), "right_shoe"),
}


@pytest.mark.parametrize("case", NEAR_MISSES)
def test_a_near_miss_fails(case):
    (change, culprit), (scene, holding) = NEAR_MISSES[case], final_state(case.partition(":")[0])
    change(scene, holding)
    assert culprit in judge(scene, holding)


def test_the_right_end_reached_in_the_wrong_order_fails():
    """The carrot cannot have got into a pot that was never open."""
    scene, holding = final_state("cook_pot")
    assert not any(failing(scene, goal, holding) for goal in scene.cell.spec.goal[1:])
    assert GoalMonitor(scene.cell.spec.goal).missing(scene, holding) == ["lid"]


@pytest.mark.parametrize(
    ("task", "name"), [("clean_table", "red_cube"), ("food_serve", "bread_1"), ("hang_bag", "bag")]
)
def test_reach_forces_both_arms_to_take_part(task, name):
    cell = dm.Cell.load(task)
    assert [arm for arm in cell.arms if can_pick(SceneState.of_file(cell), arm, name)] == ["left"]
    with pytest.raises(dm.CellError, match="unreachable"):
        dm.run({"extends": task, "arms": {"right": {"xyz": [0, 3, 0]}}})


@pytest.mark.parametrize("task", ROBOPOLY)
def test_robopoly_s_cameras(task):
    sizes = {camera.arm: camera.size for camera in dm.Cell.load(task).spec.cameras.values()}
    assert sizes == {None: (512, 384), "left": (128, 128), "right": (128, 128)}


def test_the_command_lists_them():
    def listed(*options):
        return subprocess.check_output([sys.executable, "-m", "duomind_core", "tasks", *options], text=True)

    assert listed("--names", "--suite", "robopoly").split() == ROBOPOLY
    rows = {line.split()[0]: line for line in listed().splitlines()}
    assert {*TASKS, "tower"} < set(rows)
    assert "robopoly_table" not in rows
    assert rows["four_robots_stack_cube"].split()[1:4] == ["mars", "4", "Stack"]
