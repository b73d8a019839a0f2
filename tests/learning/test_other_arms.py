"""A UR with a cup and an FR3 share a dataset."""

import numpy as np
import pytest

import duomind_core as dm
from duomind_core.learning.columns import ACTION, STATE, WRIST
from duomind_core.learning.demos import export_runs, make_demos
from duomind_core.learning.replay import replay
from duomind_core.policies.actions import read_chunk
from duomind_core.policies.profile import load_profile
from support import lerobot_stand_in
from support.evaluated import QUICK
from support.vendor_arms import UR5

CELL = {
    "version": 1,
    "arms": {
        "ur": {"xyz": [0, 0, 0], "robot": UR5, "tool": {"xyz": [0, 0, 0.1], "suction": {"radius": 0.012}}},
        "fr3": {"xyz": [1.4, 0, 0], "yaw_deg": 180},
    },
    "fixtures": {"table": {"box": [3, 3, 0.1], "xyz": [0.5, 0, -0.05]}},
    "objects": {
        "sheet": {"box": [0.1, 0.1, 0.004], "xyz": [0.45, 0.1, 0.002]},
        "cube": {"box": [0.04] * 3, "xyz": [1, 0, 0.02]},
    },
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with dm.Workcell(CELL, out=(folder := tmp_path_factory.mktemp("run"))) as team:
        ur, fr3 = team["ur"], team["fr3"]
        team.wait(ur.pick("sheet"), ur.place((0.45, -0.15)), fr3.pick("cube"), fr3.place((1, 0.2)))
    return folder


def test_a_scripted_run_is_exported_and_its_actions_repeat_it(run, tmp_path):
    cell, data = dm.Cell.load(CELL), tmp_path / "data"
    options = {"out": data, "lerobot": lerobot_stand_in.install(tmp_path), "observe": "symbolic"}
    contents = export_runs([run], unjudged=True, **options)
    assert contents.arms.joints == tuple(f"joint{number}" for number in range(1, 8))
    ur, fr3 = lerobot_stand_in.episodes(data)
    assert ur[STATE].shape == fr3[STATE].shape
    assert not ur[STATE][:, 6].any()
    assert set(ur[ACTION][:, -1].tolist()) == {0, np.float32(0.08)}
    assert "pick up sheet" in ur["task"]

    played = replay(cell, np.stack((ur[ACTION], fr3[ACTION]), axis=1), seed=0, fps=25)
    assert played.failure is None
    np.testing.assert_allclose(played.objects[-1, :, :3, 3], [[0.45, -0.15, 0.002], [1, 0.2, 0.02]], atol=0.005)

    chunk = read_chunk({"actions": ur[ACTION][:5]}, load_profile(data / "profile.yaml"), {"ur": cell.robots["ur"]})
    np.testing.assert_array_equal(chunk["ur"], ur[ACTION][:5, [0, 1, 2, 3, 4, 5, 7]])
    with pytest.raises(dm.InputError, match="other joints or grippers"):
        make_demos(QUICK, episodes=1, **options)


@pytest.mark.slow
def test_its_wrist_views_are_drawn(run, tmp_path):
    options = {"lerobot": lerobot_stand_in.install(tmp_path), "views": "wrist", "wrist_size": (64, 64), "fps": 10}
    export_runs([run], unjudged=True, out=tmp_path / "data", **options)
    for episode in lerobot_stand_in.episodes(tmp_path / "data"):
        assert (np.ptp(episode[WRIST], axis=0) > 20).mean() > 0.05
