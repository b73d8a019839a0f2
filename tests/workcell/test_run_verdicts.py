"""A run reports what happened: each contact, a blow only if there was one, and a lower bound only if it has one."""

import json
from argparse import Namespace

import numpy as np
import pytest

import duomind_core as dm
from duomind_core.cell.scene_state import SceneState
from duomind_core.cli.commands import check
from duomind_core.planning.goals import failing
from support.small_cells import BENCH, ONE_ARM, cube, pose, small_cell, stack
from validation.task_judge import Witness

NAIL = {"box": [0.015, 0.015, 0.02], "xyz": [0.5, 0.024, 0.01]}
# Its head's point lies inside it, 10 mm over its underside.
HAMMER = {"box": [0.2, 0.02, 0.02], "xyz": [0.41, 0, 0.01], "points": {"head": {"xyz": [0.09, 0.005, 0]}}}
BLOW = {"struck": {"object": "nail", "tool": "hammer"}}


def test_a_ball_that_strikes_a_link_and_leaves_the_table_is_reported():
    ball = {"sphere": 0.04, "xyz": [0.2, 0, 1.0], "mass": 0.2}
    table = {"table": {"box": [0.8, 0.7, 0.1], "xyz": [0.2, 0, -0.05]}}
    result = dm.run(small_cell({"a": cube(0.45, 0.25), "ball": ball}, stack("a", xy=(0.45, -0.25)), bench=table))
    assert (result.contacts, result.fallen) == ([("ball", "left")], ("ball",))


@pytest.mark.parametrize("floor", [True, False])
def test_a_compound_that_topples_off_the_table_has_fallen(floor):
    lopsided = cube(0.995, 0) | {"parts": [{"box": [0.06] * 3, "xyz": [0.05, 0, 0.01]}]}
    table = {"table": {"box": [2, 2, 0.6], "xyz": [0, 0, -0.3]}}
    cell = small_cell({"a": cube(0.45, 0.25), "lopsided": lopsided}, stack("a", xy=(0.45, -0.25)), bench=table)
    assert dm.run(dm.Cell(dm.Cell.load(cell).spec.model_copy(update={"floor": floor}))).fallen == ("lopsided",)


@pytest.mark.parametrize("xyz", [(-0.1, 0, 0.16), (0.307, 0.09, 0.64)], ids=["the base", "the hand"])
def test_an_object_that_falls_on_an_arm_is_a_contact(xyz):
    with dm.Workcell(small_cell({"a": cube(0.5, 0.3)})) as team:
        team.backend.move_object("a", pose(*xyz))
        team.sleep(0.3)
        assert list(team.backend.contacts) == [("a", "left")]


def test_a_hammer_beside_the_nail_is_picked_up_and_strikes_it():
    cell, met = small_cell({"nail": NAIL, "hammer": HAMMER}, BLOW), set()

    class Watcher(Witness):
        def advance(self, trajectories):
            super().advance(trajectories)
            met.update(self.touching()["nail"])

    result = dm.run(cell, backend=(witness := Watcher(cell.spec)))
    assert (result.success, result.plans, result.contacts, result.fallen) == (True, 1, [], ())
    assert met == {"bench", "hammer"}
    assert "bench" not in witness.touching()["hammer"]


@pytest.mark.parametrize(
    ("shift", "held", "struck"),
    [
        ((0, 0.019, 0.02), True, True),
        ((-0.01, 0.019, 0.02), True, True),  # The face overhangs the nail.
        ((0, 0.019, 0.02), False, False),  # It only lies on it.
        ((0, 0, 0), True, False),  # beside it
        ((0, 0, 0.02), True, False),  # passing its top
        ((0, 0.019, 0.03), True, False),  # over it
    ],
)
def test_a_blow_needs_the_face_of_a_held_tool_on_the_top(shift, held, struck):
    cell = small_cell({"nail": NAIL, "hammer": HAMMER}, BLOW)
    scene = SceneState.of_file(cell)
    scene.move("hammer", pose(*np.add(HAMMER["xyz"], shift)))
    assert (not failing(scene, cell.spec.goal[0], {"left": "hammer" if held else None})) == struck


def test_a_plan_in_a_fixed_order_claims_no_lower_bound(tmp_path, capsys):
    cell = {"version": 1, "arms": ONE_ARM, "fixtures": BENCH, "objects": {"nail": NAIL, "hammer": HAMMER}}
    (path := tmp_path / "cell.json").write_text(json.dumps(cell | {"goal": [BLOW]}))
    assert check.execute(Namespace(cell=str(path), draw=None, backend="mujoco")) == 0
    assert capsys.readouterr().out.splitlines()[-1].startswith("2 steps in 2 turns, in about ")
    folder = dm.run(path, out=tmp_path / "run").folder
    assert json.loads((folder / "summary.json").read_text())["turns_lower_bound"] is None
    assert "lower bound" not in (folder / "report.html").read_text()
