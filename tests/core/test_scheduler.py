import math
from random import Random

import pytest

import duomind_core as dm
from support.schedules import blocks, brute_force_makespan, check_schedule, tangle, tower


def solve(steps):
    found = dm.schedule(steps)
    check_schedule(steps, found)
    return found


def pairs(arms, after):
    """Steps 2k and 2k + 1 are a pick and its place, on arms[k]. `after` maps a step to those it waits for."""
    return [
        dm.Step(arms[index // 2], 1, after=after.get(index, ()), follows=index - 1 if index % 2 else None)
        for index in range(2 * len(arms))
    ]


def test_the_tower_takes_ten_turns_and_no_fewer_can_do():
    found = solve(tower())
    assert (found.makespan, found.lower_bound, found.optimal) == (10, 10, True)


def test_no_steps_take_no_time():
    found = solve([])
    assert (found.makespan, found.optimal, list(found.order)) == (0, True, [])


def test_small_tangles_match_brute_force_and_are_refused_only_if_impossible():
    refused = 0
    for seed in range(400):
        rng = Random(seed)
        steps = tangle(rng, rng.randint(2, 9), rng.randint(1, 3))
        shortest = brute_force_makespan(steps)
        if shortest == math.inf:
            refused += 1
            with pytest.raises(dm.InputError, match="deadlock in every order"):
                dm.schedule(steps)
        else:
            found = solve(steps)
            assert (found.makespan, found.optimal) == (shortest, True), seed
    assert 5 < refused < 200


@pytest.mark.parametrize("seed", range(12))
def test_small_cells_match_brute_force(seed):
    steps = blocks(Random(seed), 4, 3, 2, stacked=0.5, piled=0.5, relayed=0.2)
    assert solve(steps).makespan == brute_force_makespan(steps)


def test_stacks_piles_and_relays_never_dead_end():
    for seed in range(60):
        rng = Random(seed)
        shares = {kind: rng.choice([0, 0.3, 1]) for kind in ("stacked", "piled", "relayed")}
        solve(blocks(rng, rng.randint(5, 40), rng.randint(1, 8), rng.randint(1, 3), **shares))


def test_precedence_taken_from_any_working_order_never_dead_ends():
    """Arms pick and place in a random interleaving, and waits between any nearby steps are then written down."""
    for seed in range(150):
        rng = Random(seed)
        arms, count = rng.randint(2, 6), rng.choice([30, 60, 120])
        labels = rng.sample(range(count), count)
        steps, in_hand = [None] * count, {}
        for time, label in enumerate(labels):
            arm = rng.randrange(arms)
            follows = in_hand.pop(arm, None)
            if follows is None:
                in_hand[arm] = label
            after = [earlier for earlier in labels[max(0, time - 8) : time] if rng.random() < 0.2]
            steps[label] = dm.Step(arm, rng.randint(1, 5), zones=[rng.randrange(4)], after=after, follows=follows)
        solve(steps)


def test_two_arms_swap_two_objects():
    assert solve(pairs([0, 1], {1: [2], 3: [0]})).makespan == 2


def test_one_arm_cannot_swap_two_objects():
    with pytest.raises(dm.InputError, match="steps 2, 3, 4, 5 deadlock"):
        dm.schedule(pairs([1, 0, 0], {3: [4], 5: [2]}))


def test_an_arm_does_not_pick_what_it_cannot_yet_place():
    assert list(solve(pairs([0, 0, 0], {1: [3], 3: [5]})).order) == [4, 5, 2, 3, 0, 1]


def test_a_thousand_steps_come_within_a_percent_of_the_bound():
    found = solve(blocks(Random(0), 500, 8, 3))
    assert found.makespan <= 1.01 * found.lower_bound


def test_the_same_steps_give_the_same_schedule():
    steps = blocks(Random(3), 30, 4, 2, stacked=0.7, relayed=0.2)
    assert dm.schedule(steps).starts == dm.schedule(steps).starts


def test_arms_and_zones_are_only_labels():
    steps = [dm.Step(2_000_000_000, 2, zones=[1_000_000, 1_000_000]), dm.Step(7, 3, zones=[1_000_000]), dm.Step(0, 4)]
    assert solve(steps).makespan == 5


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([dm.Step(0, 1, after=[2]), dm.Step(1, 1, follows=2), dm.Step(1, 1, after=[1])], "cycle: 1 after 2 after 1"),
        ([dm.Step(0, 1, after=[0])], "cycle: 0 after 0"),
        ([dm.Step(0, 1), dm.Step(0, 1, after=[2])], "step 1: after names step 2, but the steps are 0 to 1"),
        ([dm.Step(0, 1, follows=-1)], "step 0: follows names step -1"),
        ([dm.Step(0, 1), dm.Step(1, 1, follows=0)], "step 1: it follows step 0, which is on another arm"),
        ([dm.Step(0, 1), dm.Step(0, 1, follows=0), dm.Step(0, 1, follows=0)], "step 2: .* so does step 1"),
        ([dm.Step(0, math.nan)], "step 0: duration"),
        ([dm.Step(0, math.inf)], "step 0: duration"),
        ([dm.Step(0, -1)], "step 0: duration"),
        ([dm.Step(-1, 1)], "step 0: arm"),
        ([dm.Step(0, 1, zones=[-1])], "step 0: zones"),
        ([dm.Step(0, 1)] * 10_001, "at most 10000 steps"),
        ([dm.Step(arm, 1) for arm in range(257)], "at most 256 arms"),
        ([dm.Step(0, 1, zones=range(1025))], "at most 1024 zones"),
        ([dm.Step(0, 1, zones=range(1000))] * 201, "at most 200000 entries"),
    ],
)
def test_bad_steps_are_named(steps, message):
    with pytest.raises(dm.InputError, match=message):
        dm.schedule(steps)
