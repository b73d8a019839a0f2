"""The MARS search, on five objects and three robots."""

from random import Random

import pytest

from duomind_core.planning.mars.checker import check
from duomind_core.planning.mars.search import search
from support.mars_scenes import SHAPES, chores
from timing import Calls


@pytest.mark.parametrize("shape", SHAPES)
def test_five_objects_and_three_robots(compare, shape):
    tasks = [chores(Random(seed), shape, 5) for seed in range(15)]
    ours = Calls(search, tasks)
    answers = ours.answers()
    for (scene, goal, robots), found in zip(tasks, answers, strict=True):
        assert check(found.plan, scene, goal, robots=robots) is None
    proved = sum(found.lower_bound == len(found.plan.steps) for found in answers)
    quality = f"all valid, {proved} of {len(tasks)} proved shortest"
    compare(f"MARS search, 5 objects, 3 robots, {shape}", ours, statistic="median", quality=quality, rounds=2)
