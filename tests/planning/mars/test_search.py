"""The search, against the checker and against brute force."""

from contextlib import suppress
from dataclasses import replace
from random import Random

import pytest

from duomind_core.errors import InputError, NoPlanError
from duomind_core.planning.mars.checker import check
from duomind_core.planning.mars.grounding import solve
from duomind_core.planning.mars.redundancy import review
from duomind_core.planning.mars.search import search
from duomind_core.planning.mars.tasks import Condition, Plan, Task, TaskGoal, TaskScene
from support.mars_scenes import FOODS, SHAPES, chores, fewest_steps

TEAMS = [["stompy"], ["fetch"], ["fetch", "stompy"], ["fetch", "fetch_2"], ["stompy", "anymal_c"]]


def solved(scene, goal, robots):
    found = search(scene, goal, robots)
    assert check(found.plan, scene, goal, robots=robots) is None
    assert review(found.plan, scene, goal, robots=robots).redundancies == ()
    assert found.lower_bound == len(found.plan.steps)
    return found.plan


@pytest.mark.parametrize("shape", SHAPES)
def test_five_objects_and_three_robots(shape):
    for seed in range(3):
        # Five hands take five things in one trip, which is eight steps at most; shutting the fridge adds up to two.
        assert len(solved(*chores(Random(seed), shape, 5)).steps) <= (10 if "shut" in shape else 8)


@pytest.mark.parametrize(
    ("shape", "count", "robots"),
    [("one place", 2, TEAMS[0]), ("several places", 1, TEAMS[1]), ("fridge", 1, TEAMS[0]), ("ordered", 1, TEAMS[4])],
)
def test_brute_force_finds_the_same_length(shape, count, robots):
    for seed in range(2):
        task = chores(Random(seed), shape, count, robots)
        assert fewest_steps(*task, 12) == len(solved(*task).steps)


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES)
def test_brute_force_finds_nothing_shorter(shape):
    shorter = []
    for seed in range(12):
        random = Random(f"{seed}{shape}")
        robots = random.choice(TEAMS)
        task = chores(random, shape, random.choice([1, 2] if len(robots) > 1 else [2, 3]), robots)
        with suppress(OverflowError):
            shorter.append(fewest_steps(*task, len(solved(*task).steps) - 1, budget=120_000))
    assert len(shorter) >= 4
    assert set(shorter) == {None}


def test_it_selects_the_fewest_robots_that_keep_the_plan_shortest():
    robots = ["panda", "anymal_c", "fetch", "stompy", "unitree_h1"]
    scene = TaskScene(things={"a": "left", "b": "right", "c": "right", "oven": "wall"})
    a, b, c = (Condition(thing, "at", "rack") for thing in "abc")
    assert solved(scene, TaskGoal((a,)), robots).robots == ("fetch",)
    assert solved(scene, TaskGoal((Condition("oven", "active"),)), robots).robots == ("anymal_c",)
    assert solved(scene, TaskGoal((a, b, c)), robots).robots == ("fetch", "stompy", "unitree_h1")
    pair = solved(scene, TaskGoal((a, b, c)), ["fetch", "stompy"])
    assert len(pair.steps) == 6  # both things on the right go in one grasp
    assert solved(scene, TaskGoal((Condition("a", "at", "left"),)), robots) == Plan()


def test_fixed_arms_relay_in_a_box_only_if_nobody_can_carry():
    things = {"lime": "panda", "bin": "panda_2", "box": "hall"}
    scene = TaskScene(things=things, doors={"bin": True}, boxes=frozenset({"box"}))
    goal, robots = TaskGoal((Condition("lime", "at", "bin"),)), ["panda", "panda_2", "anymal_c"]
    assert len(solved(scene, goal, robots).steps) == fewest_steps(scene, goal, robots, 7) == 7
    assert solved(scene, goal, [*robots, "fetch"]).robots == ("fetch",)
    # A bin that is not built in could be sent to the lime. The search moves only what the goal asks it to.
    loose = replace(scene, doors={})
    assert (len(solved(loose, goal, robots).steps), fewest_steps(loose, goal, robots, 7)) == (7, 5)


@pytest.mark.parametrize(
    ("final", "stages", "length"),
    [
        ([("pear", "at", "plate")], [[("pear", "at", "sink")], [("sink", "active")]], 9),
        ([], [[("pear", "at", "board"), ("knife", "near", "board")], [("knife", "active")]], 5),
        ([("plate", "at", "table"), ("pear", "at", "plate")], [], 5),
        ([], [[("plate", "at", "table")], [("tin", "at", "plate")]], 7),
        ([("pear", "at", "sink"), ("larder", "open", "", False)], [[("tin", "at", "sink")]], 8),
        ([("pear", "at", "left", False), ("fetch", "at", "door")], [], 3),
    ],
)
def test_orders_tools_and_moving_destinations(final, stages, length):
    things = {"pear": "left", "knife": None, "plate": "right", "sink": "wall", "board": "island", "tin": "larder"}
    scene = TaskScene(things=things | {"larder": "corner"}, doors={"larder": False})
    order = tuple(tuple(Condition(*condition) for condition in stage) for stage in stages)
    goal = TaskGoal(tuple(Condition(*condition) for condition in final), (order,) if order else ())
    assert len(solved(scene, goal, ["fetch", "stompy"]).steps) == length


def test_what_cannot_be_done_or_is_too_large_is_refused():
    scene = TaskScene(things=dict.fromkeys([*FOODS, "jam"], "table"))
    shelved = Condition("apple", "at", "shelf")
    with pytest.raises(NoPlanError, match="Panda, Anymal_C can see to it that apple is at shelf"):
        search(scene, TaskGoal((shelved,)), ["Panda", "Anymal_C"])
    with pytest.raises(NoPlanError, match="cannot end both"):
        search(scene, TaskGoal((shelved, Condition("apple", "at", "sink"))), ["fetch"])
    with pytest.raises(InputError, match="up to 10 changes"):
        search(scene, TaskGoal(tuple(Condition(thing, "at", "shelf") for thing in scene.things)), ["fetch"])
    with pytest.raises(InputError, match="unknown robot 'spot'"):
        search(scene, TaskGoal((shelved,)), ["spot"])
    nested = TaskScene(
        things={f"d{at}": f"d{at + 1}" for at in range(30)}, doors={f"d{at}": False for at in range(1, 30)}
    )
    with pytest.raises(InputError, match="up to 20 doors"):
        search(nested, TaskGoal((Condition("d0", "at", "shelf"),)), ["fetch"])


def test_doors_in_the_way_of_a_device_or_another_door_are_opened():
    scene = TaskScene(
        things={"oven": "hutch", "hutch": "pantry", "pantry": None},
        doors=dict.fromkeys(["oven", "hutch", "pantry"], False),
    )
    steps = solved(scene, TaskGoal((Condition("oven", "active"),)), ["fetch"]).steps
    assert [step["fetch"].target for step in steps if step["fetch"].verb == "open"] == ["pantry", "hutch"]


def test_once_the_effort_is_used_up_any_valid_plan_will_do(monkeypatch):
    monkeypatch.setattr("duomind_core.planning.mars.search._CASES", 2000)
    doors = {f"{side} {food}": False for food in FOODS[:6] for side in ("old", "new")}
    scene = TaskScene(things={food: f"old {food}" for food in FOODS[:6]} | dict.fromkeys(doors), doors=doors)
    goal = TaskGoal(tuple(Condition(food, "at", f"new {food}") for food in FOODS[:6]))
    draft = solve(Task(id="hard", scene=scene, goal=goal, robots=("fetch", "stompy")))
    assert check(draft.plan, scene, goal) is None
    assert "may not be the fewest" in draft.redundancies[0]
