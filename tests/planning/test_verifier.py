"""Steps that cannot or may not run are refused, with the reason."""

import pytest

import duomind_core as dm
from duomind_core.cell.scene_state import SceneState
from duomind_core.planning.check import check_cell
from duomind_core.planning.instructions import Pick, Place, PlaceRelative
from duomind_core.planning.progress import PlanProgress
from duomind_core.planning.verifier import Intentions, verify
from support.small_cells import TWO_ARMS, cube, small_cell, stack

OBJECTS = {
    "ours": cube(-0.1, 0.5),
    "theirs": cube(1.2, 0.5),
    "shared": cube(0.55, 0.3),
    "under": cube(0.3, -0.4),
    "over": cube(0.3, -0.4, 0.04),
    "anvil": cube(0.1, -0.5, mass=4),
}
CELL = small_cell(OBJECTS, stack("ours", "theirs", xy=(0.55, 0), ordered=True), arms=TWO_ARMS)
SITE = Place((0.55, 0.0))


def check(instruction, *, left=None, right=None):
    verify(
        SceneState.of_file(CELL),
        Intentions({"left": left, "right": right}, {left, right} - {None}),
        "left",
        instruction,
    )


@pytest.mark.parametrize(
    ("allowed", "while_holding", "refused", "holding", "reason"),
    [
        (Pick("ours"), {}, Pick("theirs"), {}, "unreachable"),
        (SITE, {"left": "ours"}, Place((1.4, 0.4)), {"left": "ours"}, "unreachable"),
        (Pick("shared"), {}, Pick("shared"), {"right": "shared"}, "held by right"),
        (Pick("shared"), {}, Pick("shared"), {"left": "ours"}, "already holds ours"),
        (Pick("under"), {"right": "over"}, Pick("under"), {}, "out of order: over lies on it"),
        (SITE, {"left": "ours"}, SITE, {}, "holds nothing"),
        (SITE, {"left": "ours"}, Place((0.0, 1.2)), {"left": "ours"}, "no surface"),
        (Pick("over"), {}, Pick("anvil"), {}, "too heavy"),
        (Pick("ours"), {}, Pick("our"), {}, "did you mean 'ours'"),
        (
            PlaceRelative("shared"),
            {"left": "ours"},
            PlaceRelative("shared"),
            {"left": "ours", "right": "shared"},
            "held by",
        ),
    ],
)
def test_a_step_is_refused_where_a_like_one_is_allowed(allowed, while_holding, refused, holding, reason):
    check(allowed, **while_holding)
    with pytest.raises(dm.StepRefusedError, match=reason):
        check(refused, **holding)


def test_another_arms_step_is_unowned():
    with pytest.raises(dm.StepRefusedError, match="unowned: that step belongs to right"):
        PlanProgress(check_cell(CELL)).match("left", Pick("theirs"))


def test_a_step_outside_the_plan_is_refused():
    with pytest.raises(dm.StepRefusedError, match="not a step of the plan"):
        PlanProgress(check_cell(CELL)).match("left", Pick("shared"))


def test_the_upper_block_is_out_of_order_until_the_lower_is_placed():
    progress = PlanProgress(check_cell(CELL))
    progress.take(progress.match("right", Pick("theirs")))
    progress.take(progress.match("left", Pick("ours")))
    with pytest.raises(dm.StepRefusedError, match="out of order: 'left: place ours"):
        progress.match("right", SITE)
    progress.take(progress.match("left", SITE))
    assert progress.steps[progress.match("right", SITE)].object == "theirs"


def test_under_a_barrier_a_turn_waits_until_the_one_before_is_done():
    progress = PlanProgress(check_cell(CELL, schedule="waves"))
    first_turn = [progress.match("left", Pick("ours")), progress.match("right", Pick("theirs"))]
    for index in first_turn:
        progress.take(index)
    for index in first_turn:
        assert progress.admissible("left") == []
        progress.done.add(index)
    assert progress.admissible("left") == [progress.match("left", SITE)]
