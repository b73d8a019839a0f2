"""From goals to steps, and the refusal of cells that cannot be done."""

from collections import Counter

import pytest

import duomind_core as dm
from duomind_core.cell.scene_state import SceneState
from duomind_core.planning.check import at_rest, check_cell
from duomind_core.planning.goals import conditions
from duomind_core.planning.instructions import Pick, Place
from duomind_core.planning.planner import plan_job
from support.small_cells import ONE_ARM, TWO_ARMS, ball, can, cube, put, slab, small_cell, stack

TOWER = dm.Cell.load("tower")


def picks(task_plan):
    return [(step.arm, step.object) for step in task_plan.steps if isinstance(step.instruction, Pick)]


def test_the_tower_takes_ten_turns_and_no_fewer_will_do():
    task_plan = check_cell(TOWER)
    assert (task_plan.turns, task_plan.lower_bound, len(task_plan.steps)) == (10, 10, 18)
    assert sorted(picks(task_plan)) == [(f"FR3_{block // 3 + 1}", f"B{block + 1}") for block in range(9)]


@pytest.mark.parametrize(("schedule", "turns"), [("turns", 10), ("waves", 12)])
def test_a_barrier_protocol_has_one_arm_at_the_tower_in_each_turn(schedule, turns):
    steps = check_cell(TOWER, schedule=schedule).steps
    assert {step.turn for step in steps} == set(range(turns))
    assert max(Counter(step.turn for step in steps if isinstance(step.instruction, Place)).values()) == 1


def test_a_step_waits_only_for_earlier_ones():
    for index, step in enumerate(check_cell(TOWER).steps):
        assert all(earlier < index for earlier in (*step.after, *step.behind))


def test_an_unknown_schedule_lists_the_choices():
    with pytest.raises(dm.InputError, match="async, turns, waves"):
        check_cell(TOWER, schedule="wave")


def test_a_goal_that_holds_already_needs_no_steps():
    assert not check_cell(small_cell({"a": cube(0.5, 0), "b": can(0.5, 0, 0.04)}, stack("a", "b"))).steps


def test_an_object_out_of_one_arms_reach_is_relayed():
    cell = small_cell({"a": cube(-0.3, 0.4)}, stack("a", xy=(1.4, 0.4)), arms=TWO_ARMS)
    assert picks(check_cell(cell)) == [("left", "a"), ("right", "a")]


def test_what_lies_on_an_object_or_hems_it_in_is_moved_first():
    tall = {"box": [0.04, 0.04, 0.12], "xyz": [0.4, 0.345, 0.06]}
    objects = {"a": cube(0.4, 0.3), "lid": cube(0.4, 0.3, 0.04), "tall": tall, "bystander": cube(0.4, 0.1)}
    order = [name for _, name in picks(check_cell(small_cell(objects, stack("a", xy=(0.4, -0.3)))))]
    assert order[-1] == "a"
    assert "lid" in order
    assert "bystander" not in order


def test_wide_objects_go_under_narrow_ones_and_a_ball_on_top():
    objects = {"ball": ball(0.3, 0.3), "small": cube(0.3, 0.45, side=0.03), "big": cube(0.3, -0.3, side=0.06)}
    assert [name for _, name in picks(check_cell(small_cell(objects, stack(*objects))))] == ["big", "small", "ball"]


def test_a_stranger_is_taken_off_a_full_tray():
    objects = {"a": cube(0.3, 0.4), "stranger": cube(0.5, 0, 0.02)}
    cell = small_cell(objects, put("a", onto="tray"), fixtures={"tray": slab(0.5, 0, 0.08)})
    assert [name for _, name in picks(check_cell(cell))] == ["stranger", "a"]


def test_an_arm_that_has_failed_with_an_object_leaves_it_to_another():
    scene = SceneState.of_file(small_cell({"a": cube(0.5, 0.2)}, stack("a", xy=(0.55, -0.2)), arms=TWO_ARMS))
    start, stages = at_rest(scene), conditions(scene.cell.spec.goal)
    assert picks(plan_job(start, stages)) == [("left", "a")]
    start.given.failures = {("left", "a"): 1}
    assert picks(plan_job(start, stages)) == [("right", "a")]


def test_three_hundred_objects_are_each_moved_once():
    arms, fixtures, objects, goals = {}, {}, {}, []
    for index, x in enumerate(1.4 * number for number in range(10)):
        own = {f"{index} {n}": cube(x - 0.35 + n % 10 * 0.08, -0.4 - n // 10 * 0.08, side=0.03) for n in range(30)}
        arms[f"arm {index}"], objects = {"xyz": [x, 0, 0]}, objects | own
        fixtures[f"tray {index}"] = {"box": [0.7, 0.35, 0.02], "xyz": [x, 0.5, 0.01]}
        goals.append(put(*own, onto=f"tray {index}"))
    bench = {"bench": {"box": [15, 2, 0.1], "xyz": [6.5, 0, -0.05]}}
    task_plan = check_cell(small_cell(objects, *goals, arms=arms, fixtures=fixtures, bench=bench))
    assert sorted(name for _, name in picks(task_plan)) == sorted(objects)


A = {"a": cube(0.4, 0.3)}
ISLANDS = {
    "near": {"box": [0.5, 0.4, 0.1], "xyz": [-0.3, 0.4, -0.05]},
    "far": {"box": [0.5, 0.4, 0.1], "xyz": [1.4, 0.4, -0.05]},
}
PILLARS = {
    f"p{n}": {"box": [0.05, 0.05, 0.2], "xyz": [0.2 + 0.15 * (n % 3), 0.3 + 0.15 * (n // 3), 0.1]} for n in range(7)
}
WELL = {
    f"wall {n}": {"box": [0.2, 0.02, 0.2], "xyz": [0.4 + x, 0.3 + y, 0.1], "yaw_deg": 90 * bool(x)}
    for n, (x, y) in enumerate([(0, 0.06), (0, -0.06), (0.06, 0), (-0.06, 0)])
}
FIVE = {name: cube(0.1 + 0.1 * n, 0.45) for n, name in enumerate("abcde")}
IMPOSSIBLE = {
    "far object": (small_cell({"a": cube(1.5, 0)}, stack("a")), "objects.a.xyz", "unreachable.*1.50 m"),
    "far stack": (small_cell(A, stack("a", xy=(1.5, 0))), "goal.0.stack.xy", "unreachable.*1.50 m"),
    "far tray": (
        small_cell(A, put("a", onto="t"), fixtures={"t": slab(1.5, 0, 0.2)}),
        "goal.0.put.onto",
        "unreachable",
    ),
    "wide": (small_cell({"a": cube(0.4, 0.3, side=0.09)}, stack("a")), "objects.a", "too wide"),
    "thin": (small_cell({"a": slab(0.4, 0.3, 0.04, top=0.004)}, stack("a")), "objects.a", "4 mm tall.*suction"),
    "heavy": (small_cell({"a": cube(0.4, 0.3, mass=2.5)}, stack("a")), "objects.a.mass", "too heavy.*3 kg"),
    "heavy with the tool": (
        small_cell({"a": cube(0.4, 0.3, mass=1.5)}, stack("a"), arms={"left": {"xyz": [0, 0, 0], "tool": {"mass": 1}}}),
        "objects.a.mass",
        "too heavy.*tool",
    ),
    "heavy tool": (
        small_cell(A, arms={"left": {"xyz": [0, 0, 0], "tool": {"mass": 3}}}),
        "arms.left.tool.mass",
        "heavy",
    ),
    "object over nothing": (
        small_cell({"a": cube(0, -0.5)}, stack("a", xy=(-0.3, 0.4)), bench=ISLANDS),
        "objects.a.xyz",
        "no fixture lies under",
    ),
    "stack over nothing": (
        small_cell({"a": cube(-0.3, 0.4)}, stack("a"), bench=ISLANDS),
        "goal.0.stack.xy",
        "no fixture lies under",
    ),
    "full tray": (
        small_cell(FIVE, put(*FIVE, onto="t"), fixtures={"t": slab(0.5, 0, 0.1)}),
        "goal.0.put.onto",
        "no room",
    ),
    "object in a well": (
        small_cell(A, stack("a", xy=(0.4, -0.3)), fixtures=WELL),
        "objects.a.xyz",
        "no room for a hand.*wall",
    ),
    "stack in a well": (
        small_cell({"a": cube(0.4, -0.3)}, stack("a", xy=(0.4, 0.3)), fixtures=WELL),
        "goal.0.stack.xy",
        "no room for a hand.*wall",
    ),
    "stacks in one place": (
        small_cell(FIVE, stack("a"), stack("b", xy=(0.51, 0))),
        "goal.1.stack.xy",
        "no room.*goal.0",
    ),
    "no relay to a stack": (
        small_cell({"a": cube(-0.3, 0.4, side=0.02)}, stack("a", xy=(1.4, 0.4)), arms=TWO_ARMS, bench=ISLANDS),
        "goal.0.stack.xy",
        "no relay.*left.*right.*handover",
    ),
    "no relay to a table": (
        small_cell({"a": cube(-0.3, 0.4, side=0.02)}, put("a", onto="far"), arms=TWO_ARMS, bench=ISLANDS),
        "goal.0.put.onto",
        "no relay.*left.*right",
    ),
    "tall stack": (small_cell(PILLARS, stack(*PILLARS, xy=(0.4, -0.3))), "goal.0.stack.objects", "too tall"),
    "stack on a ball": (
        small_cell(A | {"b": ball(0.4, -0.3)}, stack("b", "a", ordered=True)),
        "goal.0.stack.objects.0",
        "round",
    ),
    "two balls": (
        small_cell({"a": ball(0.4, 0.3), "b": ball(0.4, -0.3)}, stack("a", "b")),
        "goal.0.stack.objects.0",
        "round",
    ),
    "put on a ball": (small_cell(A | {"b": ball(0.4, -0.3)}, put("a", onto="b")), "goal.0.put.onto", "no level top"),
    "stack on a dome": (small_cell(A, stack("a"), fixtures={"dome": ball(0.5, 0)}), "goal.0.stack.xy", "no level top"),
    "put under a stack": (
        small_cell(FIVE, stack("a", "b", ordered=True), put("c", onto="a")),
        "goal.0.stack.objects.0",
        "another goal",
    ),
    "arm in a fixture": (
        small_cell(A, fixtures={"post": slab(0.3, 0, 0.1, top=0.6)}),
        "arms.left",
        "at the start.*post",
    ),
    "arm in an arm": (
        small_cell(A, arms=ONE_ARM | {"right": {"xyz": [0.62, 0, 0], "yaw_deg": 180}}),
        "arms.left",
        "at the start.*right",
    ),
    "object in the bench": (small_cell({"a": cube(0.4, 0.3, -0.02)}, stack("a")), "objects.a.xyz", "overlaps bench"),
}


@pytest.mark.parametrize("case", IMPOSSIBLE)
def test_an_impossible_cell_is_refused_with_its_key_and_cause(case):
    cell, key, cause = IMPOSSIBLE[case]

    def backend(spec, seed):
        pytest.fail("the back end was started")

    with pytest.raises(dm.CellError, match=cause) as refusal:
        dm.run(cell, backend=backend)
    assert refusal.value.key == key
