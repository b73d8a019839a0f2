"""The compiled core refuses words that it does not know, and names its failures."""

import numpy as np
import pytest

import duomind_core as dm
from duomind_core import _core
from duomind_core.planning.move_request import Corridor, MoveRequest
from duomind_core.planning.plan_failures import explain
from validation.loop import READY, down, ring

CELL = ring(1, fixtures={"bench": {"box": [3, 3, 0.1], "xyz": [0, 0, -0.05]}})


def test_an_unknown_kind_of_solid_is_refused():
    with pytest.raises(dm.InputError, match="unknown kind of solid 'cone'; choices: box, cylinder, sphere"):
        _core.Solid("cone", [1, 1, 1], np.eye(4))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"grip": "grab"}, "unknown grip 'grab'; choices: keep, grasp, release"),
        ({"approach": Corridor(0, {"bench": "hand"})}, "unknown part of an arm 'hand'"),
        ({"pace": 0.0}, "pace"),
        ({"final_width": 0.2}, r"0 to 0\.08"),
        ({"straight": True}, "needs a pose"),
    ],
)
def test_a_malformed_request_is_refused(options, message):
    with pytest.raises(dm.InputError, match=message):
        dm.Controller(CELL).planning_scene().plan("A", MoveRequest(joints=READY, **options))


def test_a_failure_is_an_enum_and_each_has_its_own_words():
    move, failure, blocker = dm.Controller(CELL).planning_scene().plan("A", MoveRequest(poses=down(-0.2, 0, -0.01)))
    assert (move, failure, blocker[1]) == (None, _core.PlanFailure.GOAL_NOT_FREE, "bench")
    failures = set(_core.PlanFailure) - {_core.PlanFailure.NONE}
    assert len({explain(failure, None, "A") for failure in failures}) == len(failures)
