"""Short, seeded versions of the campaigns in soak.py."""

import pytest

from validation.crossings import problem, solve_planned, solve_streamed
from validation.cut_links import attack_with_cuts
from validation.hostile import attack, attack_in_physics
from validation.mixed_cells import attack_mixed


def assert_harmless_but_lively(outcome, *, held_up=0.1):
    assert outcome.contact is None
    assert not outcome.breaches
    assert not outcome.faults
    assert outcome.travel > 1
    assert outcome.held_up > held_up


@pytest.mark.parametrize("seed", range(14))
def test_hostile_commands_cause_no_contact(seed):
    assert_harmless_but_lively(attack(seed, 1500))


@pytest.mark.xdist_group("mixed_cells")
@pytest.mark.parametrize("guarded", [True, False])
def test_vendors_arms_on_a_rail_among_meshes_collide_only_without_the_guard(guarded):
    outcome = attack_mixed(0, 1000, guarded=guarded)
    if guarded:
        assert_harmless_but_lively(outcome, held_up=0.02)  # They are fewer, and further apart.
    else:
        assert outcome.contact


@pytest.mark.parametrize("seed", range(4))
def test_the_same_streams_collide_without_the_guard(seed):
    assert attack(seed, 1500, guarded=False).contact


@pytest.mark.parametrize("seed", range(4))
def test_hostile_commands_cause_no_contact_in_physics(seed):
    assert_harmless_but_lively(attack_in_physics(seed, 600))


@pytest.mark.parametrize("seed", range(4))
def test_robots_that_are_cut_off_stop_without_contact(seed):
    outcome = attack_with_cuts(seed, 600)
    assert (outcome.contact, outcome.breaches, outcome.faults) == (None, [], [])
    assert outcome.cuts >= 3
    assert (outcome.planned_cuts > 0) == (seed % 3 > 0)


@pytest.mark.parametrize("seed", [0, 6])
def test_the_same_cuts_end_in_contact_if_the_stop_is_not_covered(seed):
    assert attack_with_cuts(seed, 2000, covered=False).contact


@pytest.mark.parametrize("seed", range(24))
def test_swaps_cycles_and_crowds_finish(seed):
    task = problem(seed)
    assert solve_streamed(task, known_path=seed % 2) is not None
    assert solve_planned(task) < 20
