"""Cells that nobody tuned on work from their file alone. scripts/campaign.py runs many more."""

from math import dist

import pytest

import duomind_core as dm
from duomind_core.backends.mujoco import MujocoBackend
from duomind_core.planning.check import check_cell
from validation.cell_generator import KINDS, generate
from validation.judge import faults, run_and_judge


@pytest.mark.parametrize("kind", KINDS)
def test_a_generated_cell_reaches_its_goal(kind):
    cell, schedule = generate(kind, 0)
    result, wrong = run_and_judge(cell, schedule=schedule)
    assert (result.failure, wrong) == (None, [])
    assert result.success


@pytest.mark.parametrize("kind", KINDS)
def test_a_possible_cell_is_never_refused(kind):
    for seed in range(1, 6):
        mapping, schedule = generate(kind, seed)
        cell = dm.Cell.load(mapping)
        moved = {step.object for step in check_cell(cell, schedule=schedule).steps}
        assert moved >= {name for goal in cell.spec.goal for name in goal.objects} - _at_their_site(cell)


def _at_their_site(cell):
    stacks = [goal.stack for goal in cell.spec.goal if goal.stack]
    return {name for stack in stacks for name in stack.objects if dist(cell.solids[name].xyz[:2], stack.xy) < 0.015}


def test_the_cells_that_run_cover_each_count_of_arms_and_each_schedule():
    cells, schedules = zip(*(generate(kind, 0) for kind in KINDS), strict=True)
    assert {len(cell["arms"]) for cell in cells} == {1, 2, 3, 4, 5, 6}
    assert set(schedules) == {"async", "turns", "waves"}
    assert {bool(cell["zones"]) for cell in cells} == {False, True}


@pytest.mark.parametrize("kind", ["ordered", "put_on_fixture", "put_on_object"])
def test_the_judge_fails_a_cell_in_which_nothing_was_done(kind):
    spec = dm.Cell.load(generate(kind, 0)[0]).spec
    assert faults(spec, MujocoBackend(spec))


def test_a_tall_heavy_object_is_carried_gently_enough_not_to_swivel():
    events = []
    cell = {
        "version": 1,
        "arms": {"arm": {"xyz": [0, 0, 0]}},
        "fixtures": {"bench": {"box": [2, 2, 0.1], "xyz": [0, 0, -0.05]}},
        "objects": {"bottle": {"box": [0.05, 0.05, 0.12], "xyz": [0.3, -0.55, 0.06], "mass": 2.0}},
        "goal": [{"stack": {"objects": ["bottle"], "xy": [0, 0.65]}}],
    }
    result, wrong = run_and_judge(cell, on_event=lambda topic, time, event: events.append(event.get("outcome")))
    assert (result.failure, wrong) == (None, [])
    assert "retry" not in events


@pytest.mark.parametrize(("kind", "number", "seed"), [("several_goals", 2, 1), ("twin_stacks", 5009, 0)])
def test_a_way_is_found_round_an_arm_that_cannot_make_room(kind, number, seed):
    result, faults = run_and_judge(generate(kind, number)[0], seed=seed)
    assert (result.failure, faults) == (None, [])
