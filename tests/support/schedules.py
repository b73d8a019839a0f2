"""Scheduling problems, and checks that share nothing with the scheduler."""

import math
from collections import defaultdict
from itertools import pairwise

import duomind_core as dm


def tower():
    """Nine blocks, three to an arm, each picked and then placed in the one shared zone; every step takes one turn."""
    steps = []
    for block in range(9):
        steps += [dm.Step(block // 3, 1), dm.Step(block // 3, 1, zones=[0], follows=2 * block)]
    return steps


def blocks(rng, count, arms, zones, *, durations=(10, 40), stacked=0.0, piled=0.0, relayed=0.0):
    """Pick and place pairs on random arms and zones, with whole durations. Doing the blocks in turn always works.

    The shares are of blocks that go on the one before in their zone, that lie under their arm's last block, and that
    another arm first brings to a shared spot.
    """
    steps, last_place, last_pick, spot_emptied = [], {}, {}, []

    def add(arm, **links):
        steps.append(dm.Step(arm, rng.randint(*durations), **links))
        return len(steps) - 1

    def maybe(share, earlier):
        return [earlier] if earlier is not None and rng.random() < share else []

    for _ in range(count):
        arm, zone = rng.randrange(arms), rng.randrange(zones)
        if rng.random() < relayed:
            giver = rng.randrange(arms)
            given = add(giver, zones=[zones], follows=add(giver), after=spot_emptied)
            pick = add(arm, zones=[zones], after=[given])
            spot_emptied = [pick]
        else:
            pick = last_pick[arm] = add(arm, after=maybe(piled, last_pick.get(arm)))
        last_place[zone] = add(arm, zones=[zone], follows=pick, after=maybe(stacked, last_place.get(zone)))
    return steps


def tangle(rng, count, arms):
    """Steps with any precedence that has no cycle, and jobs of any length. Some of these deadlock in every order."""
    steps, unfollowed = [], defaultdict(list)
    for index in range(count):
        arm = rng.randrange(arms)
        leaders = unfollowed[arm]
        follows = leaders.pop(rng.randrange(len(leaders))) if leaders and rng.random() < 0.6 else None
        leaders.append(index)
        after = [earlier for earlier in range(index) if rng.random() < 1.5 / count]
        zones = [zone for zone in range(2) if rng.random() < 0.35]
        steps.append(dm.Step(arm, rng.choice([0, 1, 1, 2, 3, 5, 7.5]), zones=zones, after=after, follows=follows))
    return steps


def waits_for(step):
    return step.after if step.follows is None else [*step.after, step.follows]


def resources(step):
    return {("arm", step.arm), *(("zone", zone) for zone in step.zones)}


def check_schedule(steps, found):
    """Asserts every promise that a schedule makes, but for optimality."""
    starts, order = found.starts, found.order
    ends = [start + step.duration for start, step in zip(starts, steps, strict=True)]
    assert sorted(order) == list(range(len(steps)))
    assert all(0 <= starts[one] <= starts[other] for one, other in pairwise(order))
    assert found.makespan == max(ends, default=0)
    assert found.lower_bound <= found.makespan
    assert found.optimal == (found.lower_bound == found.makespan)

    done, last_user = set(), {}
    for index in order:
        step = steps[index]
        assert step.follows is None or last_user["arm", step.arm] == step.follows
        for earlier in waits_for(step) + [last_user[held] for held in resources(step) if held in last_user]:
            assert earlier in done
            assert ends[earlier] <= starts[index]
        done.add(index)
        last_user.update(dict.fromkeys(resources(step), index))


def brute_force_makespan(steps):
    """The best of all orders, each step as early as its order allows. Infinite if every order deadlocks."""
    follower = {step.follows: index for index, step in enumerate(steps)}
    waits, holds = [waits_for(step) for step in steps], [resources(step) for step in steps]
    seen = set()

    def best(ends, free, due):
        if len(ends) == len(steps):
            return max(ends.values())
        state = frozenset(ends.items()), frozenset(free.items()), frozenset(due.items())
        if state in seen:
            return math.inf
        seen.add(state)
        least = math.inf
        for index, step in enumerate(steps):
            if index in ends or due.get(step.arm) not in (None, index) or not all(w in ends for w in waits[index]):
                continue
            end = step.duration + max([ends[w] for w in waits[index]] + [free.get(held, 0) for held in holds[index]])
            after = ends | {index: end}, free | dict.fromkeys(holds[index], end), due | {step.arm: follower.get(index)}
            least = min(least, best(*after))
        return least

    return best({}, {}, {})
