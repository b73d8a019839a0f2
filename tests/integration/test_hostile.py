"""Short, seeded versions of the campaigns in soak.py."""

import pytest

from validation.crossings import problem, solve_planned, solve_streamed
from validation.hostile import attack, attack_in_physics


def assert_harmless_but_lively(outcome):
    assert outcome.contact is None
    assert not outcome.breaches
    assert not outcome.faults
    assert outcome.travel > 1
    assert outcome.held_up > 0.1


@pytest.mark.parametrize("seed", range(14))
def test_hostile_commands_cause_no_contact(seed):
    assert_harmless_but_lively(attack(seed, 1500))


@pytest.mark.parametrize("seed", range(4))
def test_the_same_streams_collide_without_the_guard(seed):
    assert attack(seed, 1500, guarded=False).contact


@pytest.mark.parametrize("seed", range(4))
def test_hostile_commands_cause_no_contact_in_physics(seed):
    assert_harmless_but_lively(attack_in_physics(seed, 600))


@pytest.mark.parametrize("seed", range(24))
def test_swaps_cycles_and_crowds_finish(seed):
    task = problem(seed)
    assert solve_streamed(task, known_path=seed % 2) is not None
    assert solve_planned(task) < 20
