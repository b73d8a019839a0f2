"""What a newcomer meets first: the examples, `duomind init`, the JSON Schema and the drawing of reach."""

import json
import re
import subprocess
import sys
from pathlib import Path

import jsonschema
import numpy as np
import pytest
from PIL import Image, ImageColor
from ruamel.yaml import YAML

import duomind_core as dm
from duomind_core.cell.json_schema import json_schema
from duomind_core.cell.scene_state import SceneState
from duomind_core.cell.starter import starter_cell
from duomind_core.planning.check import check_cell
from duomind_core.report.charts import arm_color
from duomind_core.report.reach_map import draw_reach, reach_of
from support.small_cells import TWO_ARMS, small_cell
from validation.judge import run_and_judge

ROOT = Path(__file__).parents[2]
PRINTS = {
    "drive_by_hand": r"B4 stands 45 mm above B1",
    "own_backend": r"The tool went down by 100 mm",
    "own_loop": r"The arms kept [2-9]\d mm apart: .*waiting for",
    "own_orchestrator": r"Success: True",
    "own_policy": r"The wrist is at 1\.2 rad",
    "suction": r"The block is 124 mm up",
}


def duomind(*arguments, cwd):
    return subprocess.run([sys.executable, "-m", "duomind_core", *arguments], cwd=cwd, capture_output=True, text=True)


def plain(text):
    return YAML(typ="safe").load(text)


@pytest.mark.parametrize("name", PRINTS)
def test_the_example_runs(name, tmp_path):
    printed = subprocess.check_output([sys.executable, ROOT / f"examples/{name}.py"], cwd=tmp_path, text=True)
    assert re.search(PRINTS[name], printed)


def test_the_bare_command_says_where_to_start_and_a_slip_gets_one_line(tmp_path):
    bare, slip = duomind(cwd=tmp_path), duomind("run", cwd=tmp_path)
    assert (bare.returncode, "duomind init" in bare.stdout) == (0, True)
    (line,) = slip.stderr.splitlines()
    assert (slip.returncode, line.endswith("CELL; see `duomind run --help`")) == (2, True)


def test_init_writes_a_cell_that_runs_and_never_overwrites(tmp_path):
    assert duomind("init", "--arms", "4", cwd=tmp_path).returncode == 0
    text = (tmp_path / "cell.yaml").read_text()
    schema = json.loads((tmp_path / re.match(r"# yaml-language-server: \$schema=(.*)", text)[1]).read_text())
    jsonschema.validate(plain(text), schema)
    result, faults = run_and_judge(tmp_path / "cell.yaml")
    assert (result.success, faults) == (True, [])
    assert list(result.teamwork.accepted.values()) == [2] * 4

    (tmp_path / "cell.yaml").write_text("mine")
    again = duomind("init", cwd=tmp_path)
    assert (again.returncode, (tmp_path / "cell.yaml").read_text()) == (2, "mine")
    assert "never overwritten" in again.stderr


@pytest.mark.parametrize("arms", range(1, 7))
def test_the_first_cell_is_possible_and_so_is_what_its_comments_suggest(arms):
    text = starter_cell(arms, "schema.json")
    steps = check_cell(dm.Cell.load(plain(text))).steps
    assert sorted(step.arm for step in steps) == sorted([f"arm_{number + 1}" for number in range(arms)] * 2)
    uncommented = re.sub(r"^( *)# (zones:|  middle|bin:|- inside)", r"\1\2", text, flags=re.MULTILINE)
    assert check_cell(dm.Cell.load(plain(re.sub(r"  - stack.*\n", "", uncommented)))).steps


def test_the_schema_accepts_our_cell_files():
    validator = jsonschema.Draft7Validator(json_schema())
    validator.check_schema(validator.schema)
    files = [*ROOT.glob("python/duomind_core/cell/builtin/**/*.yaml"), ROOT / "examples/tidy_up.yaml"]
    files.append(ROOT / "examples/two_pandas.yaml")
    assert len(files) > 12
    assert {file.name: error.message for file in files for error in validator.iter_errors(plain(file))} == {}
    validator.validate({"extends": "tower", "objects": {"B9": None, "B1": {"mass": None}}})


@pytest.mark.parametrize(
    "keys",
    [
        {"armz": {}},
        {"arms": {"a": {"xyz": [0, 0]}}},
        {"objects": {"a": {"colour": "red"}}},
        {"goal": ["than"]},
        {"version": 2},
    ],
)
def test_the_schema_flags_a_slip(keys):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(keys, json_schema())


def test_reach_ends_where_the_arm_s_does():
    distances = np.array([0.35, 0.6, 0.75, 0.9])
    points = np.column_stack((distances, np.zeros(4)))
    assert reach_of(SceneState.of_file(small_cell({})), "left", points).tolist() == [True, True, True, False]


def test_the_drawing_has_a_rail_s_travel_and_the_reach_at_both_its_ends():
    arm = {"xyz": [0, 0, 0], "yaw_deg": -90, "rail": {"axis": [0, 1, 0], "travel": 2}}
    picture = np.asarray(draw_reach(dm.Cell.load({"version": 1, "arms": {"a": arm}})))[:-30]
    tinted, drawn = (picture != 255).any(axis=2), (picture == ImageColor.getrgb(arm_color(0))).all(axis=2)
    assert not tinted[:, [0, -1]].any()
    rows, columns = np.nonzero(tinted)
    metre = (np.ptp(np.nonzero(drawn)[1])) / 2.16  # from the base's circle to that at the rail's end
    assert (np.ptp(columns) - np.ptp(rows)) / metre == pytest.approx(2, abs=0.1)


def test_check_draws_the_shared_region_even_of_an_impossible_cell(tmp_path):
    cell = {"version": 1, "arms": TWO_ARMS, "objects": {"far": {"sphere": 0.02, "xyz": [0.55, 0.9, 0.02]}}}
    (tmp_path / "cell.json").write_text(json.dumps(cell | {"goal": [{"stack": {"objects": ["far"], "xy": [0, 0]}}]}))
    assert duomind("check", "cell.json", "--draw", "reach.png", cwd=tmp_path).returncode == 2
    picture = Image.open(tmp_path / "reach.png")
    middle, left, outside = (
        picture.getpixel((round(picture.width * x), picture.height // 2)) for x in (0.5, 0.2, 0.02)
    )
    assert middle[0] > middle[2] + 80
    assert left[2] > left[0] + 30
    assert outside == (255, 255, 255)
