"""Two arms move cubes to and fro, while posts are added and removed at random about them. MuJoCo judges the contacts.

python scripts/object_campaign.py mujoco 100
"""

import sys
from collections import Counter

import numpy as np

import duomind_core as dm

SIDES = {"left": 0.35, "right": 0.75}  # the x of each arm's cube
CELL = {
    "version": 1,
    "arms": {"left": {"xyz": [0, 0, 0]}, "right": {"xyz": [1.1, 0, 0], "yaw_deg": 180}},
    "fixtures": {"bench": {"box": [3, 2, 0.1], "xyz": [0.5, 0, -0.05]}},
    "objects": {f"{arm}_cube": {"box": [0.04] * 3, "xyz": [x, 0.35, 0.02]} for arm, x in SIDES.items()},
}
MOST_POSTS = 3


def episode(backend, seed, counts):
    random, posts = np.random.default_rng(seed), []
    with dm.Workcell(CELL, backend=backend, seed=seed) as team:
        team.live.listeners.append(lambda _, __, event: counts.update(["retries"] * (event.get("outcome") == "retry")))
        actions = []
        for arm, x in SIDES.items():
            for y in (-0.35, 0.35):
                actions += [team[arm].pick(f"{arm}_cube"), team[arm].place([x, y])]
        while not all(action.done for action in actions) and team.time < 300:
            team.sleep(random.uniform(0, 0.6))
            if len(posts) == MOST_POSTS:
                team.remove_object(posts.pop(random.integers(MOST_POSTS)))
            x, y, height = random.uniform([0.25, -0.12, 0.05], [0.85, 0.12, 0.3])
            name = f"post{counts['added']}"
            try:
                team.add_object(name, {"box": [0.05, 0.05, height], "xyz": [x, y, height / 2], "mass": 1})
            except dm.InputError as error:
                counts["refused for an arm" if "too near" in str(error) else "refused for an object"] += 1
            else:
                posts.append(name)
                counts["added"] += 1
        failure = next((action.error or "not done" for action in actions if action.error or not action.done), None)
        counts.update(finished=not failure, contacts=len(team.backend.contacts))
        if failure or team.backend.contacts:
            print(f"seed {seed}: {failure}; contacts: {list(team.backend.contacts)}")


if __name__ == "__main__":
    counts = Counter()
    for seed in range(int(sys.argv[2])):
        episode(sys.argv[1], seed, counts)
    print(dict(counts))
