"""Controls for the judge of generated jobs: it passes what was done rightly, and names each kind of wrong."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import duomind_core as dm
from validation.jobs.generator import KINDS, Job, generate
from validation.jobs.history import TICK, History, recording
from validation.jobs.judge import Judge
from validation.jobs.solids import pose_of

CELL = {
    "version": 1,
    "arms": {"arm": {"xyz": [0, 0, 0]}},
    "fixtures": {
        "table": {"box": [2, 2, 0.1], "xyz": [0, 0, -0.05]},
        "pad": {"box": [0.1, 0.1, 0.02], "xyz": [0.5, 0.2, 0.01]},
        "bin": {"box": [0.2, 0.2, 0.05], "xyz": [0.3, -0.4, 0.025], "wall": 0.005},
    },
    "objects": {
        "cube": {"box": [0.04, 0.04, 0.04], "xyz": [0.5, 0, 0.02]},
        "bottle": {"cylinder": {"radius": 0.02, "height": 0.1}, "xyz": [0.3, 0.5, 0.05]},
    },
}
ON_PAD = {"put": {"objects": ["cube"], "onto": "pad"}}
ON_TABLE = {"put": {"objects": ["cube"], "onto": "table"}}
CLAIMED = SimpleNamespace(success=True, failure=None, contacts=[])
DOWN = [1, 0, 0, 0]


def causes(history, *goal, result=CLAIMED):
    faults = Judge(Job({**CELL, "goal": list(goal)}, {}, []), history).faults(result)
    return [fault.partition(":")[0] for fault in faults]


def played(script):
    with recording(CELL) as recorder, dm.Workcell(CELL) as team:
        script(team["arm"])
        team.wait()
        team.sleep(0.5)
    return recorder.history()


def ending_with(history, name, **pose):
    X = history.poses[name].copy()
    X[-1] = pose_of(pose)
    return replace(history, poses={**history.poses, name: X})


@pytest.fixture(scope="module")
def placed():
    return played(lambda arm: (arm.pick("cube"), arm.place([0.5, 0.2], yaw_deg=30)))


def at(**keys):
    return {"at": {"object": "cube", "xyz": [0.5, 0.2, 0.04], **keys}}


@pytest.mark.parametrize(
    "goal",
    [
        [ON_PAD],
        [{"stack": {"objects": ["cube"], "xy": [0.5, 0.2]}}],
        [at()],
        [at(yaw_deg=30)],
        [at(yaw_deg=120, symmetric=True)],
        [ON_TABLE, "then", {"held": {"object": "cube", "raised": 0.02}}, "then", ON_PAD],
    ],
)
def test_what_was_done_passes(placed, goal):
    assert causes(placed, *goal) == []


@pytest.mark.parametrize(
    "goal",
    [
        [ON_TABLE],
        [{"stack": {"objects": ["cube"], "xy": [0.512, 0.2]}}],
        [{"inside": {"objects": ["cube"], "of": "bin"}}],
        [{"held": {"object": "cube"}}],
        [at(xyz=[0.503, 0.2, 0.04])],
        [at(yaw_deg=120)],
        [at(yaw_deg=35, symmetric=True)],
        [ON_PAD, "then", {"held": {"object": "cube", "raised": 0.04}}, "then", ON_PAD],
        [ON_TABLE, "then", {"put": {"objects": ["bottle"], "onto": "table"}}],
    ],
)
def test_what_was_not_done_is_a_false_success(placed, goal):
    assert causes(placed, *goal) == ["false success"]


def test_the_result_must_agree_and_have_no_contact(placed):
    result = SimpleNamespace(success=False, failure="gave up", contacts=[("arm", "table")])
    assert causes(placed, ON_PAD, result=result) == ["contact", "false failure"]
    assert causes(placed, ON_TABLE, result=result) == ["contact", "unfinished"]


def test_a_fall_counts_unless_the_goal_allows_it():
    above_bin = pose_of({"xyz": [0.3, -0.4, 0.09], "xyzw": DOWN})
    history = played(lambda arm: (arm.pick("cube"), arm.move_to(above_bin), arm.open()))
    inside = {"objects": ["cube"], "of": "bin"}
    assert causes(history, {"inside": inside}) == ["dropped"]
    assert causes(history, {"inside": {**inside, "drop": 0.1}}) == []


def test_parts_keep_their_side_up_and_bystanders_their_place(placed):
    assert causes(ending_with(placed, "cube", xyz=[0.5, 0.2, 0.04], xyzw=DOWN), ON_PAD) == ["toppled"]
    assert causes(ending_with(placed, "bottle", xyz=[0.33, 0.5, 0.05]), ON_PAD) == ["shoved"]
    assert "toppled" in causes(ending_with(placed, "bottle", xyz=[0.3, 0.5, 0.02], xyzw=[1, 0, 0, 1]), ON_PAD)


def tool_history(corners, speed, rest=0.3):
    """A tool that points down, goes through the corners, and rests at the last."""
    lengths = np.cumsum([0, *np.linalg.norm(np.diff(corners, axis=0), axis=1)])
    travelled = np.arange(0, lengths[-1] + speed * rest, speed * TICK)
    points = np.transpose([np.interp(travelled, lengths, column) for column in np.transpose(corners)])
    return History({}, {"arm": np.array([pose_of({"xyz": point, "xyzw": DOWN}) for point in points])}, {}, {})


def test_a_trace_keeps_its_lines_order_and_speed():
    square = [[0.4, 0, 0.1], [0.5, 0, 0.1], [0.5, 0.1, 0.1], [0.4, 0.1, 0.1], [0.4, 0, 0.1]]
    goal = {"trace": {"poses": [{"xyz": corner} for corner in square], "speed": 0.05}}
    assert causes(tool_history(square, 0.05), goal) == []
    bulging = [*square[:2], [0.503, 0.05, 0.1], *square[2:]]
    for corners, speed in ((square, 0.054), (square[::-1], 0.05), (square[:-1], 0.05), (bulging, 0.05)):
        assert causes(tool_history(corners, speed), goal) == ["false success"]


def test_a_visit_is_at_rest_for_its_dwell():
    corners = [[0.4, 0, 0.1], [0.45, 0, 0.1], [0.5, 0, 0.1]]
    history, passed, last = tool_history(corners, 0.05), {"xyz": corners[1]}, {"xyz": corners[2]}
    assert causes(history, {"visit": {"poses": [last], "dwell": 0.2}}) == []
    for keys in (
        {"poses": [last], "dwell": 0.5},
        {"poses": [last, passed]},
        {"poses": [{**last, "xyzw": [0, 1, 0, 0]}]},
    ):
        assert causes(history, {"visit": keys}) == ["false success"]


def untouched(job, folder, seconds):
    with recording(job.cell) as recorder:
        cell = replace(job, cell={**job.cell, "goal": []}).write(folder)
        with dm.Workcell(cell) as team:
            team.sleep(seconds)
    return recorder.history()


@pytest.mark.parametrize("kind", ["drawer", "door", "hinged_lid", "loose_lid", "hang", "hold_together", "strike"])
def test_a_job_is_not_done_by_waiting(kind, tmp_path):
    job = generate(kind, 0, ("fr3",))
    assert Judge(job, untouched(job, tmp_path, 0.1)).unmet()


def test_a_seed_gives_one_job():
    assert all(generate(kind, 3).cell == generate(kind, 3).cell != generate(kind, 4).cell for kind in KINDS)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", KINDS)
def test_a_job_starts_and_ends_at_rest(kind, seed, tmp_path):
    """Its solids do not overlap, and stay where they are: at the start, and where `at` goals would have them."""
    job = generate(kind, seed)
    goals = [entry["at"] for entry in job.cell["goal"] if "at" in entry]
    objects = dict(job.cell["objects"])
    for goal in goals:
        shape = {key: value for key, value in objects[goal["object"]].items() if key != "yaw_deg"}
        objects[goal["object"]] = shape | {key: goal[key] for key in ("xyz", "yaw_deg", "xyzw") if key in goal}
    built = replace(job, cell={**job.cell, "objects": objects, "goal": [{"at": goal} for goal in goals]})
    for X in untouched(job, tmp_path, 0.5).poses.values():
        assert np.allclose(X[-1], X[0], atol=0.003)
    if goals:
        assert Judge(built, untouched(built, tmp_path, 0.5)).unmet() is None
