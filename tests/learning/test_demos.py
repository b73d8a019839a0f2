"""Demonstrations, with a stand-in for LeRobot's process. tests/learning/test_lerobot.py has the real library."""

import json
import os
import shutil
import subprocess
import sys
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest

import duomind_core as dm
from duomind_core.execution.sentence_work import admissible_sentences
from duomind_core.learning import demos
from duomind_core.learning.columns import ACTION, GLOBAL, POSES, STATE, WRIST, Columns
from duomind_core.learning.dataset import open_dataset
from duomind_core.learning.demos import demonstrate, export_runs, make_demos
from duomind_core.learning.replay import replay
from support import lerobot_stand_in
from support.evaluated import QUICK
from support.lerobot_stand_in import episodes

RELAY = dm.Cell.load(Path(__file__).parents[2] / "examples/relay.yaml")


@pytest.fixture
def options(tmp_path):
    return {"out": tmp_path / "data", "lerobot": lerobot_stand_in.install(tmp_path), "observe": "symbolic"}


@pytest.fixture(scope="module")
def relay():
    return demonstrate(RELAY, 3, fps=25, noise=0, schedule="turns")[0]


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    return dm.run(QUICK, seed=5, out=tmp_path_factory.mktemp("run"), report=False).folder


def edited(recorded, folder, **changes):
    shutil.copytree(recorded, folder)
    (folder / "summary.json").write_text(json.dumps(json.loads((folder / "summary.json").read_text()) | changes))
    return folder


def test_each_arm_gets_its_own_sentences_and_waits_between(relay):
    stretches = {arm: [sentence for sentence, _ in groupby(own[1:])] for arm, own in relay.sentences.items()}
    assert stretches["left"] == ["pick up block", "place it at (0.00, 0.00)", "wait"]
    assert stretches["right"] == ["wait", "pick up block", "place it at (0.35, 0.45)", "wait"]
    # As under a policy, the pick lasts until the block has risen 3 cm.
    first = relay.sentences["left"].index("place it at (0.00, 0.00)")
    assert relay.objects[first - 1, 0, 2, 3] - 0.02 < 0.03 < relay.objects[first + 1, 0, 2, 3] - 0.02


def test_a_routine_is_labelled_with_what_its_policy_would_be_sent():
    cell = dm.Cell.load("place_cube_in_cup")
    sentences = demonstrate(cell, 0, fps=25, noise=0, schedule="async")[0].sentences
    for arm, admissible in admissible_sentences(cell, dm.Minds(), cell.arms).items():
        assert set(sentences[arm]) - {"wait"} == set(admissible)


def test_a_put_that_needs_a_handover_is_demonstrated_by_default(options):
    gap = Path(__file__).parents[1] / "support/own_tasks/across_a_gap.yaml"
    make_demos({"extends": str(gap), "goal": [{"put": {"objects": ["red"], "onto": "far"}}]}, episodes=1, **options)
    assert {"hand red to b", "put red on far"} <= {task for own in episodes(options["out"]) for task in own["task"]}


def test_an_action_is_the_next_frames_state(relay):
    assert np.abs(relay.actions[:-1, :, :7] - relay.states[1:, :, :7]).max() < 1e-3
    assert np.abs(relay.actions[:, :, :7] - relay.states[:, :, :7]).max() > 0.02


def test_a_replay_fails_if_the_fingers_never_close_or_an_arm_hits_the_table(relay):
    actions = relay.actions[:60].copy()
    actions[..., 7] = 0.08
    assert replay(RELAY, actions, seed=3, fps=25).failure == "block did not end up in place"
    actions[:, 0, 1] += np.linspace(0, 0.3, len(actions))
    assert replay(RELAY, actions, seed=3, fps=25).failure == "left touched table"


def test_noise_moves_the_states_and_leaves_the_actions_leading_back():
    cell = dm.Cell.load(QUICK)
    (clean, _), (noisy, sigma) = (demonstrate(cell, 0, fps=25, noise=n, schedule="turns") for n in (0, 0.04))
    assert sigma > 0
    assert np.array_equal(noisy.actions, clean.actions)
    offsets = np.abs(noisy.states - clean.states)[:, 0, :7].max(axis=1)
    assert offsets.max() > sigma / 2
    assert offsets[np.flatnonzero(clean.actions[:, 0, 7] == 0)[0]] < 0.001


def test_under_its_profile_a_policy_is_shown_what_the_dataset_holds(options):
    make_demos(QUICK, episodes=1, seed=2, **options | {"observe": "both"}, fps=10, global_size=(96, 64))
    (episode,), shown = episodes(options["out"]), []

    class Watcher:
        def infer(self, observation):
            shown.append(observation)
            return {"actions": episode[ACTION][:1]}

    with dm.Workcell(QUICK, seed=2, policy=Watcher(), policy_profile=options["out"] / "profile.yaml") as team:
        team["left"].pick("cube")
        team.run_until(lambda: shown, 5)
    assert shown[0]["prompt"] == episode["task"][1] == episode["low_level_instruction"][1]
    assert set(episode["high_level_instruction"]) == {"stack cube at (0.45, -0.10)"}
    for key in (STATE, POSES):
        assert shown[0][key] == pytest.approx(episode[key][0], abs=1e-3)
    for key in (GLOBAL, WRIST):
        first, later = (np.abs(episode[key][frame] - shown[0][key].astype(int)).mean() for frame in (0, 6))
        assert first < later / 5


def test_poses_are_in_the_arms_own_frame(relay):
    left, right = (next(pieces) for pieces in Columns(observe="symbolic", task="high").trajectories(relay))
    x, y, z = relay.objects[0, 0, :3, 3]
    assert left[POSES][0, 9:12] == pytest.approx([x + 0.55, y, z], abs=1e-6)
    assert right[POSES][0, 9:12] == pytest.approx([0.55 - x, -y, z], abs=1e-6)
    assert right[POSES][0, :9] == pytest.approx(dm.Robot.fr3().fk(RELAY.start[1])[:3, [3, 0, 1]].T.ravel(), abs=1e-4)
    assert set(left["task"]) == {RELAY.spec.instruction}


def test_after_a_kill_it_resumes_from_the_last_whole_state(options, tmp_path):
    make_demos(QUICK, episodes=1, **options)
    (tmp_path / "quick.yaml").write_text(json.dumps(QUICK))
    flags = [f"--{key}={value}" for key, value in options.items()]
    command = [sys.executable, "-m", "duomind_core", "demos", tmp_path / "quick.yaml", "--episodes=3", *flags]
    assert subprocess.run(command, env=os.environ | {"KILL_AFTER_EPISODE": "1"}).returncode == -9
    torn = episodes(options["out"])
    subprocess.run(["flock", options["out"], "true"], check=True)  # The writer holds the lock until it has gone too.
    contents = make_demos(QUICK, episodes=2, **options)
    assert [(source.seed, source.episodes) for source in contents.sources] == [(0, {"left": 0}), (1, {"left": 1})]
    assert all(np.array_equal(a[ACTION], b[ACTION]) for a, b in zip(torn, episodes(options["out"]), strict=True))
    for change, complaint in [({"fps": 10}, "fps was 25 and is now 10"), ({"noise": 0.01}, "another noise")]:
        with pytest.raises(dm.InputError, match=complaint):
            make_demos(QUICK, episodes=3, **options, **change)


def test_failures_are_left_out_and_end_it_at_last(options, monkeypatch):
    monkeypatch.setattr(demos, "_TIME_LIMIT", 0.1)
    monkeypatch.setattr(demos, "MAX_FAILURES", 2)
    with pytest.raises(dm.DuoMindError, match=r"2 runs in a row were left out.*time limit"):
        make_demos(QUICK, episodes=1, **options)
    assert not options["out"].exists()


def test_recorded_runs_are_exported_once_and_only_if_they_succeeded(options, recorded, tmp_path):
    outcomes = {"failed": {"success": False}, "unseen": {"success": None}, "hit": {"contacts": [["left", "table"]]}}
    runs, heard = [edited(recorded, tmp_path / name, **changes) for name, changes in outcomes.items()], []
    export_runs([*runs, recorded, recorded], on_run=lambda source, *_: heard.append(source.left_out), **options)
    assert heard == ["it failed", "nothing observed its outcome", "left touched table", None]
    assert len(export_runs([recorded], **options).sources) == len(episodes(options["out"])) == 1


def test_a_real_run_counts_on_its_operators_word_and_needs_its_frames(options, recorded, tmp_path):
    run = edited(recorded, tmp_path / "eval/runs/a", success=None, options={"backend": "franka"})
    line = {"version": 1, "cell": "quick", "seed": 0, "success": True, "judge": "operator", "record": "runs/a"}
    (tmp_path / "eval/episodes.jsonl").write_text(json.dumps(line) + "\n")
    with pytest.raises(dm.InputError, match="kept no camera frames"):
        export_runs([tmp_path / "eval"], **options | {"observe": "camera"})
    assert export_runs([tmp_path / "eval"], **options).sources[0].frames > 25
    assert export_runs([run], unjudged=True, **options | {"out": tmp_path / "other"}).sources


@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2], lambda data: data[:999] + data[1001:]])
def test_a_damaged_record_is_left_out(options, recorded, tmp_path, damage):
    record = edited(recorded, tmp_path / "run") / "run.mcap"
    record.write_bytes(damage(record.read_bytes()))
    heard = []
    export_runs([record.parent], on_run=lambda source, *_: heard.append(source.left_out), **options)
    assert heard == ["its record is cut short or damaged"]


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"noise": float("nan")}, "noise must be"),
        ({"episodes": 0}, "number of episodes"),
        ({"fps": 30}, "10, 25 or 50"),
        ({"wrist_size": (65, 64)}, "multiple of 2"),
        ({"lerobot": "/nowhere/python"}, "cannot start"),
        ({"lerobot": "false"}, r"duomind-core\[learn\]"),
    ],
)
def test_bad_options_leave_no_folder(options, change, complaint):
    with pytest.raises(dm.InputError, match=complaint):
        make_demos(QUICK, **options | {"episodes": 1} | change)
    assert not options["out"].exists()


def test_a_folder_in_use_or_with_other_content_is_refused(options, tmp_path):
    with open_dataset(options["out"], Columns(), None), pytest.raises(dm.InputError, match="another command"):
        make_demos(QUICK, episodes=1, **options)
    with pytest.raises(dm.InputError, match="neither an empty folder"):
        make_demos(QUICK, episodes=1, **options | {"out": tmp_path})
