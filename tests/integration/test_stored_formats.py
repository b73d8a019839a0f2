"""What users stored with each release opens whole. That release wrote the files in stored/, so never edit them."""

import json
import shutil
import subprocess
import sys
from collections import Counter
from math import isnan
from pathlib import Path

import pytest

import duomind_core as dm
from duomind_core.backends.mujoco import MujocoBackend
from duomind_core.learning.demos import export_runs, make_demos
from duomind_core.learning.recorded_frames import RecordedFrames
from duomind_core.report.record import Record
from duomind_core.runtime.backend_limits import dump_spec
from duomind_core.transport.keys import read_key
from support import lerobot_stand_in
from support.evaluated import lines


@pytest.fixture(autouse=True)
def _copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parents[1] / "stored/version_1", tmp_path / "stored"))


def duomind(*arguments):
    done = subprocess.run([sys.executable, "-m", "duomind_core", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def read_json(path):
    return json.loads(Path(path).read_text())


def test_a_cell_file_means_what_it_meant():
    assert dump_spec(dm.Cell.load("cell.yaml").spec) == read_json("run/summary.json")["cell"]


def test_a_run_folder_gives_its_ticks_events_and_frames():
    record = Record.read("run")
    assert (record.complete, len(record), record.summary["success"]) == (True, 162, True)
    events = Counter(event.topic for event in record.events)
    assert events == {"decisions": 2, "messages": 2, "status": 2, "jobs": 2, "plans": 1}
    assert record.joints[-1, 0, 3] == pytest.approx(-2.51222382)
    assert record.forces.shape == (162, 1, 3)
    assert all(map(isnan, record.forces.flat))
    assert record.state(-1).objects["cube"][:3, 3] == pytest.approx([0.44999217, -0.1199959, 0.02499863])
    frames = RecordedFrames(Path("run/run.mcap"), "front", record.cell.spec.cameras["front"], record.stamps[::50])
    assert [image.shape for image in frames.images(64, 48)] == [(48, 64, 3)] * 4


def test_a_run_folder_is_reported_repeated_and_exported(tmp_path):
    duomind("report", "run")
    assert "Put the cube in the bin." in Path("run/report.html").read_text()
    duomind("run", "run", "--out", "again")
    assert read_json("again/summary.json")["options"]["seed"] == 3
    contents = export_runs("run", out="exported", observe="symbolic", lerobot=lerobot_stand_in.install(tmp_path))
    assert [source.episodes for source in contents.sources] == [{"left": 0}]


def test_an_evaluation_is_extended():
    before = lines(Path("evaluation"))
    found = dm.evaluate("cell.yaml", episodes=3, out="evaluation", workers=0, backend=MujocoBackend)
    assert lines(found.folder)[:2] == before
    assert [episode.model_dump(include=set(before[0])) for episode in found.episodes[:2]] == before
    assert (found.complete, found.overall.successes) == (True, 3)


def test_a_dataset_is_extended(tmp_path):
    before = read_json("dataset/meta/duomind.json")
    make_demos("cell.yaml", episodes=2, out="dataset", observe="symbolic", lerobot=lerobot_stand_in.install(tmp_path))
    after = read_json("dataset/meta/duomind.json")
    assert after["sources"].pop()["seed"] == 1
    assert after == before


def test_a_key_gives_its_secret():
    path = Path("test_only.key")
    path.chmod(0o600)  # Git keeps no such mode.
    assert read_key(path).secret.hex() == path.read_text().split()[2]


def test_mars_tasks_keep_their_scene_goal_and_order():
    assert "warm_bread: valid" in duomind("mars", "check", "mars_plans.json", "mars_tasks.json")
    duomind("mars", "plan", "mars_tasks.json", "--out", "again.json")
    assert read_json("again.json") == read_json("mars_plans.json")
