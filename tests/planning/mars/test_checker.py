"""The checker's rules, and what it calls lazy."""

import json
from dataclasses import replace
from random import Random

import pytest

from duomind_core.planning.mars.assumptions import judge
from duomind_core.planning.mars.checker import check
from duomind_core.planning.mars.reading import read_tasks
from duomind_core.planning.mars.redundancy import review
from duomind_core.planning.mars.search import search
from duomind_core.planning.mars.tasks import Condition, Plan, Task, TaskGoal, TaskScene
from support.mars_files import carry, mars, plan, published, saved
from support.mars_scenes import SHAPES, chores

THINGS = {"cup": "table", "jam": "table", "egg": "table", "pot": "hob", "tin": "larder", "larder": "wall"}
SCENE = TaskScene(things=THINGS | {"box": "hall", "key": "panda"}, doors={"larder": False}, boxes=frozenset({"box"}))
CUP_IN_POT = Condition("cup", "at", "pot")
OPEN = "move larder, reach larder, open larder"


@pytest.mark.parametrize(
    ("lines", "step", "reason"),
    [
        ({"spot": "move cup"}, None, "robot"),
        ({"fetch": "pick cup"}, 1, "verb"),
        ({"anymal_c": "move box, push box"}, 2, "verb"),
        ({"panda": "move cup"}, 1, "capability"),
        ({"anymal_c": "move cup, reach cup"}, 2, "capability"),
        ({"fetch": "move box, push box cup"}, 2, "capability"),
        ({"fetch": "move mug, reach mug"}, 2, "unknown"),
        ({"fetch": "reach cup"}, 1, "position"),
        ({"panda": "reach key, grasp key, place pot"}, 3, "position"),
        ({"stompy": "move cup, reach cup, grasp cup, reach jam"}, 4, "position"),
        ({"fetch": "move cup, grasp cup"}, 2, "unreached"),
        ({"fetch": "move cup, reach cup, move cup, grasp cup"}, 4, "unreached"),
        ({"fetch": "move cup, reach cup, reach jam, grasp cup"}, 4, "unreached"),
        ({"stompy": "move larder, open larder"}, 2, "unreached"),
        ({"fetch": "move pot, place pot"}, 2, "hands"),
        ({"fetch": "move table, reach cup, grasp cup, reach jam, grasp jam"}, 5, "hands"),
        ({"stompy": "move table, reach cup, grasp cup, reach jam, reach egg, grasp egg"}, 6, "hands"),
        ({"fetch": f"move cup, reach cup, grasp cup, {OPEN}"}, 6, "hands"),
        ({"fetch": "move cup, reach cup, grasp cup, move pot, interact pot"}, 5, "hands"),
        ({"fetch": "move tin, reach tin"}, 2, "shut"),
        ({"anymal_c": "move tin, interact tin"}, 2, "shut"),
        ({"fetch": carry("cup", "larder")}, 5, "shut"),
        ({"stompy": f"{OPEN}, reach tin, close larder, grasp tin"}, 6, "shut"),
        ({"fetch": OPEN, "stompy": "move tin, -, reach tin"}, 3, "shut"),
        ({"fetch": f"{OPEN}, open larder"}, 4, "state"),
        ({"anymal_c": "move pot, interact pot, interact pot"}, 3, "state"),
        ({"fetch": "move pot, reach pot, open pot"}, 3, "target"),
        ({"fetch": "move larder, reach larder, grasp larder"}, 3, "target"),
        ({"fetch": "move cup, reach cup, grasp cup, place cup"}, 4, "target"),
        ({"anymal_c": "move pot, push pot cup"}, 2, "target"),
        ({"fetch": "move cup, reach cup, grasp cup", "stompy": "move cup, -, -, grasp cup"}, 4, "held"),
        ({"fetch": "move cup, reach cup, grasp cup", "stompy": "move cup, reach cup, grasp cup"}, 3, "conflict"),
        (
            {"fetch": "move cup, reach cup, -, grasp cup", "stompy": "move cup, reach cup, reach jam, grasp jam"},
            4,
            "conflict",
        ),
        ({"fetch": f"{OPEN}, close larder", "stompy": "move tin, -, -, reach tin"}, 4, "conflict"),
        ({"fetch": carry("cup", "pot"), "stompy": carry("pot", "cup")}, 5, "conflict"),
        ({"fetch": carry("pot", "table"), "stompy": "move pot, -, -, -, -, reach cup"}, 6, "position"),
        ({"fetch": carry("jam", "pot")}, None, "goal"),
    ],
)
def test_a_faulty_plan_fails_at_its_step_for_its_reason(lines, step, reason):
    fault = check(plan(**lines), SCENE, TaskGoal((CUP_IN_POT,)))
    assert (fault.step, fault.reason) == (step, reason)


@pytest.mark.parametrize(
    "lines",
    [
        {"fetch": carry("cup", "pot"), "stompy": carry("jam", "pot")},
        {"stompy": "move table, reach cup, reach jam, grasp jam, move hob, place pot"},
        {"stompy": f"{OPEN}, reach tin, grasp tin, {carry('cup', 'pot')}"},
        {
            "fetch": "move pot, reach pot, grasp pot, move table",
            "stompy": "move table, reach cup, grasp cup, -, place pot",
        },
    ],
)
def test_robots_may_share_a_place_and_use_both_hands(lines):
    assert check(plan(**lines), SCENE, TaskGoal((CUP_IN_POT,))) is None


def test_stages_must_come_in_turn_and_hold_together():
    goal = TaskGoal(orders=(((CUP_IN_POT,), (Condition("pot", "active"),)),))
    assert check(plan(fetch=f"{carry('cup', 'pot')}, interact pot, reach cup, grasp cup"), SCENE, goal) is None
    early = check(plan(fetch=f"move pot, interact pot, {carry('cup', 'pot')}"), SCENE, goal)
    assert str(early) == "step 2: pot is active before cup is at pot"
    assert check(plan(fetch=carry("cup", "pot")), SCENE, goal)[:2] == (None, "order")


def test_only_selected_robots_act_and_only_offered_robots_are_selected():
    good = plan(fetch=carry("cup", "pot"))
    assert check(replace(good, robots=("stompy",)), SCENE, TaskGoal())[:2] == (1, "robot")
    assert "the robots are Stompy" in check(good, SCENE, TaskGoal(), robots=["stompy"]).message


@pytest.mark.parametrize("shape", SHAPES)
def test_a_plan_with_one_action_cut_fails_for_want_of_that_action(shape):
    # A robot that does not move may be at the wrong place, or still at what it holds.
    expected = {"move": {"position"}, "reach": {"unreached", "goal"}, "grasp": {"hands", "goal", "order"}}
    expected |= {"place": {"goal", "hands", "order"}, "open": {"shut"}, "close": {"goal"}, "interact": {"order"}}
    scene, goal, robots = chores(Random(1), shape, 3)
    good = search(scene, goal, robots).plan
    for at, step in enumerate(good.steps):
        for robot, action in step.items():
            rest = {other: step[other] for other in step if other != robot}
            fault = check(Plan(good.robots, (*good.steps[:at], rest, *good.steps[at + 1 :])), scene, goal)
            assert fault.reason in expected[action.verb]
            assert fault.step is None or fault.step > at + 1


def test_a_detour_and_a_wait_are_lazy_but_slack_is_not():
    goal = TaskGoal((CUP_IN_POT, Condition("jam", "at", "pot")))
    lazy = plan(fetch=f"{OPEN}, {carry('cup', 'pot')}", stompy=f"{'-, ' * 8}{carry('jam', 'pot')}", anymal_c="-")
    found = review(lazy, SCENE, goal)
    steps = {
        reason: [w.step for w in found.redundancies if w.reason == reason]
        for reason in ("unneeded", "parallel", "idle")
    }
    assert steps == {"unneeded": [1, 2, 3], "parallel": list(range(4, 14)), "idle": [None]}
    assert found.tightened == plan(fetch=carry("cup", "pot"), stompy=carry("jam", "pot"))
    slack = plan(fetch=carry("cup", "pot"), anymal_c="-, -, move box, interact box")
    assert review(slack, SCENE, TaskGoal((CUP_IN_POT, Condition("box", "active")))).redundancies == ()


def test_without_a_scene_or_a_goal_the_plan_itself_is_the_measure(tmp_path, capsys):
    plans = {
        "good": plan(fetch="move table, reach cup, grasp cup, move sink, place sink, interact sink"),
        "lazy": plan(fetch=f"move door, {carry('cup', 'sink')}"),
        "bad": plan(fetch=carry("cup", "cabinet")),
    }
    entries = [{"task_id": name, "answer": each.answer()} for name, each in plans.items()]
    assert mars("check", saved(tmp_path / "all.json", entries), "--json") == 1
    good, lazy, bad = json.loads(capsys.readouterr().out)["tasks"].values()
    assert (good["valid"], good["lazy"], good["assumed"]) == (True, [], ["scene", "goal"])
    assert (lazy["valid"], lazy["steps_needed"], lazy["lazy"][0]["step"]) == (True, 5, 1)
    assert (bad["fault"]["step"], bad["fault"]["reason"]) == (5, "shut")
    valid = saved(tmp_path / "valid.json", entries[:2])
    assert (mars("check", valid), mars("check", valid, "--strict")) == (0, 1)
    assert judge(plan(fetch="reach cup"), Task(id="far")).fault.reason == "position"


@pytest.mark.parametrize("then", ["grasp jam, move sink, place sink", "move jam, reach egg, grasp egg"])
def test_without_a_scene_things_may_be_reached_from_a_door(then):
    fetching = plan(stompy=f"move cabinet, reach cabinet, open cabinet, reach jam, {then}")
    assert judge(fetching, Task(id="door")).fault is None


def test_a_robot_that_the_goal_names_is_there_without_being_selected():
    task = Task(id="push", scene=SCENE, goal=TaskGoal((Condition("box", "at", "panda_2"),)))
    assert judge(plan(anymal_c="move box, push box panda_2"), task).fault is None


@pytest.mark.parametrize("name", ["mars/reference_plans.json", "viki/VIKI_L2.json"])
def test_the_published_plans_are_valid(name):
    assert [(task.id, fault) for task in read_tasks(published(name)) if (fault := judge(task.plan, task).fault)] == []
