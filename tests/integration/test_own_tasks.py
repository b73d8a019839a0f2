"""Tasks as a user would write them, each of which needs something that no built-in one does."""

from pathlib import Path

import pytest

import duomind_core as dm
from duomind_core.cell.scene_state import SceneState
from duomind_core.execution.sentence_work import admissible_sentences
from duomind_core.planning.actions import Attach
from duomind_core.planning.check import at_rest, check_cell, takes_only_picks
from duomind_core.planning.goals import conditions
from duomind_core.planning.planner import plan_job
from validation.task_judge import witnessed_run

FOLDER = Path(__file__).parents[1] / "support" / "own_tasks"


def own(name, **changes):
    return {"extends": str(FOLDER / f"{name}.yaml")} | changes


def done_at_once(source, seed=0):
    result, witness = witnessed_run(source, seed=seed)
    assert (result.success, result.failure, result.plans, result.contacts) == (True, None, 1, [])
    return witness


def plan(source):
    return [f"{step.arm}: {step.words.sentence}" for step in check_cell(dm.Cell.load(source)).steps]


def test_a_stack_is_fed_by_a_handover_where_no_spot_is_shared():
    goal = [{"stack": {"objects": ["green", "can"], "xy": [0.4, 0.6], "ordered": True}}]
    witness = done_at_once(own("across_a_gap", goal=goal))
    assert witness.shared_in_air == {"can"}
    assert witness.touching()["green"] == {"far", "can"}
    assert abs(witness.data.xmat[witness.bodies["can"], 8]) > 0.999


def test_a_put_is_fed_by_handovers_but_not_under_a_schedule_of_picks_and_places():
    source = own("across_a_gap", goal=[{"put": {"objects": ["red", "blue"], "onto": "far"}}])
    assert {"b: take red from a", "b: put red on far", "b: put blue on far"} <= set(plan(source))
    with pytest.raises(dm.CellError, match=r"no relay.*'turns' has only picks and places"):
        check_cell(dm.Cell.load(source), schedule="turns")
    assert not takes_only_picks(dm.Cell.load(source))
    assert takes_only_picks(dm.Cell.load("tower"))


def test_the_schedule_is_not_blamed_for_what_no_plan_could_do():
    cell = dm.Cell.load(own("across_a_gap", objects={"green": {"mass": 5}}))
    with pytest.raises(dm.CellError, match="too heavy") as caught:
        check_cell(cell, schedule="turns")
    assert "schedule" not in str(caught.value)


@pytest.mark.parametrize(
    ("arms", "cause"), [({}, "unreachable"), ({"c": {"xyz": [0, 3.5, 0], "yaw_deg": -90}}, "no relay is possible")]
)
def test_a_goal_that_no_relay_leads_to_is_refused(arms, cause):
    island = {"island": {"box": [0.3, 0.3, 0.1], "xyz": [0, 3, -0.05]}}
    with pytest.raises(dm.CellError, match=cause):
        plan(own("across_a_gap", arms=arms, fixtures=island, goal=[{"put": {"objects": ["red"], "onto": "island"}}]))


def test_a_small_die_is_relayed_on_the_table():
    die = {"box": [0.022] * 3, "xyz": [-0.33, -0.4, 0.011]}
    source = {"extends": "clean_table", "objects": {"red_cube": die}}
    assert "left: set red_cube down for right" in plan(source)
    witness = done_at_once(source)
    assert witness.touching()["red_cube"] == {"bin"}
    assert not witness.shared_in_air


def test_a_grip_that_has_failed_is_not_tried_again():
    cell = dm.Cell.load("put_object_cabinet")
    start = at_rest(SceneState.of_file(cell))

    def taking():
        steps = plan_job(start, conditions(cell.spec.goal)).steps
        return next(step for step in steps if step.object == "cube" and isinstance(step.action, Attach))

    first = taking()
    start.given.failed_grips = [(first.arm, "cube", first.action.grips[0])]
    assert not taking().action.grips[0].is_like(first.action.grips[0].X_object_tcp)


def test_a_level_hand_follows_a_full_drawer_in():
    touching = done_at_once(own("side_drawer")).touching()
    assert (touching["pen"], touching["key"]) == ({"drawer"}, {"table"})


def wall_behind_the_hand(y):
    wall = {"box": [0.3, 0.02, 0.3], "xyz": [0.55, y, 0.15]}
    return own("side_drawer", fixtures={"wall": wall}, goal=[{"open": "drawer"}])


def test_a_drawer_is_opened_only_so_far_that_the_hand_can_back_off():
    assert done_at_once(wall_behind_the_hand(-0.29)).touching()["drawer"] == {"key"}


def test_a_hand_leaves_a_crate_before_another_takes_hold_of_it():
    witness = done_at_once(own("crate"), seed=1)
    assert witness.touching()["crate"] == {"shelf", "apple", "milk"}
    assert witness.shared_in_air == {"crate"}


def test_a_pot_that_one_hand_cannot_bear_is_put_by_two_with_its_lid():
    witness = done_at_once({"extends": "cook_pot", "goal": [{"put": {"objects": ["pot"], "onto": "oven"}}]})
    assert witness.touching()["pot"] == {"oven", "lid"}
    assert witness.shared_in_air == {"pot"}


def test_what_an_earlier_stage_put_on_a_tray_goes_along():
    touching = done_at_once(own("laden_tray")).touching()
    assert (touching["tray"], touching["vase"]) == ({"counter", "cup"}, {"table"})


def test_a_full_container_goes_into_another():
    assert done_at_once(own("mug_in_basin")).touching()["mug"] == {"basin", "pea"}


def test_a_full_cup_is_carried_round_the_base_and_crowns_a_stack():
    assert done_at_once(own("full_cup")).touching()["cup"] == {"plinth", "die"}


def test_a_full_cup_that_is_in_the_hand_after_a_failure_stays_level():
    cell = dm.Cell.load(own("full_cup"))
    steps = []
    with dm.Workcell(cell) as team:
        team.live.listeners.append(lambda topic, time, content: steps.extend(content.get("steps", ())))
        team.achieve({"held": {"object": "cup"}}).wait()
        steps.clear()
        team.achieve(*cell.spec.model_dump(exclude_defaults=True)["goal"]).wait()
    assert any("carry cup" in step for step in steps)
    assert not any("place" in step for step in steps)


def test_a_policy_has_words_for_an_arm_that_the_plan_leaves_idle():
    sentences = admissible_sentences(dm.Cell.load(own("full_cup")), dm.Minds(), ["busy", "idle"])
    assert "put cup on the stack" in sentences["busy"]
    assert sentences["idle"] == ("stack plinth, cup at (0.10, -0.45), in that order",)


def test_a_loaded_block_goes_into_a_bin():
    goal = [{"put": {"objects": ["die"], "onto": "plinth"}}, "then", {"inside": {"objects": ["plinth"], "of": "bin"}}]
    fixtures = {"bin": {"box": [0.25, 0.25, 0.04], "xyz": [0.4, 0.3, 0.02], "wall": 0.005}}
    source = own("full_cup", objects={"cup": None, "die": {"xyz": [0.4, -0.2, 0.01]}}, fixtures=fixtures, goal=goal)
    source["objects"]["plinth"] = {"xyz": [0.55, 0.05, 0.02]}
    assert done_at_once(source).touching()["plinth"] == {"bin", "die"}


def test_a_raised_cup_stays_up_until_it_is_filled():
    goal = [{"held": {"object": "cup", "raised": 0.1}}, "then"]
    goal += [{"inside": {"objects": ["cube"], "of": "cup", "drop": 0.1}}]
    goal += ["then", {"put": {"objects": ["cup"], "onto": "table"}}]
    source = {"extends": "place_cube_in_cup", "objects": {"cup": {"mass": 0.3}}, "goal": goal}
    assert done_at_once(source).touching()["cup"] == {"table", "cube"}


def test_a_lid_on_a_fixture_is_closed_again():
    witness = done_at_once(own("toy_chest"))
    assert witness.touching()["toy"] == witness.touching()["toy2"] == {"chest"}
    assert witness.data.xmat[witness.bodies["lid"], 8] > 0.9999


def test_a_jar_goes_under_a_roof():
    assert done_at_once(own("cupboard")).touching()["jar"] == {"cupboard"}


@pytest.mark.slow
def test_a_mug_is_passed_down_a_line_and_hung():
    assert done_at_once(own("mug_rack")).touching()["mug"] == {"rack"}


def test_what_is_too_tall_for_a_drawer_is_laid_down():
    bar = {"box": [0.04, 0.04, 0.12], "xyz": [0.3, 0.36, 0.06]}
    witness = done_at_once({"extends": "put_object_cabinet", "objects": {"cube": bar}})
    assert abs(witness.data.xmat[witness.bodies["cube"], 8]) < 0.01


BOTTLE = {"cylinder": {"radius": 0.03, "height": 0.2}, "xyz": [-0.25, 0.1, 0.1]}


def test_what_stands_before_a_drawer_or_lies_on_a_cube_is_set_aside_first():
    assert plan({"extends": "put_object_cabinet", "objects": {"bottle": BOTTLE}})[1].endswith("set bottle aside")
    book = {"box": [0.06, 0.06, 0.02], "xyz": [0.33, 0.36, 0.0612]}
    assert "right: set book aside" in plan({"extends": "clean_table", "objects": {"book": book}})


def test_a_flap_that_falls_against_a_finger_does_not_keep_the_hand_there():
    done_at_once("three_robots_place_shoes", seed=3060)


KNOB = {
    "parts": [{"box": [0.02, 0.02, 0.04], "xyz": [0, 0, 0.055]}],
    "grasps": [{"xyz": [0, 0, 0.06], "across": [0, 1, 0]}],
}
REFUSALS = {
    "goal.0.open: .* and back off; wall would be in the way": wall_behind_the_hand(-0.25),
    "goal.0.open: bottle would be struck as drawer opens": {
        "extends": "put_object_cabinet",
        "fixtures": {"bottle": BOTTLE},
    },
    "goal.3.closed: pen would run into chest as drawer closes": own(
        "side_drawer", objects={"pen": {"box": [0.08, 0.08, 0.07], "xyz": [0.35, -0.4, 0.035]} | KNOB}
    ),
    "goal.2.closed: carrot sticks out of pot": {
        "extends": "cook_pot",
        "objects": {"carrot": {"box": [0.06, 0.06, 0.07], "xyz": [0.34, 0.3, 0.035], "xyzw": None} | KNOB},
    },
    "objects.pot.grasps: .* twist it out of one hand": {
        "extends": "cook_pot",
        "goal": [{"held": {"object": "pot", "raised": 0.05}}],
    },
    "goal.0.put: key lies in drawer, and drawer is not open": own(
        "side_drawer", goal=[{"put": {"objects": ["key"], "onto": "table"}}]
    ),
    "goal.0.inside: lid is not open": own("toy_chest", goal=[{"inside": {"objects": ["toy"], "of": "chest"}}]),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_the_cause_is_named(message):
    with pytest.raises(dm.CellError, match=message):
        plan(REFUSALS[message])
