import codecs
import json
import unicodedata
from importlib.resources import files

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError
from scipy.spatial.transform import Rotation

from duomind_core import Cell, CellError
from duomind_core.cell.loading import load_spec, parse_spec

TOWER = (files("duomind_core.cell") / "builtin/tower.yaml").read_text()
TOWER_DUMP = load_spec("tower").model_dump_json()
SMALL = """\
version: 1
arms:
  left: {xyz: [0, 0, 0]}
fixtures:
  table: {box: [1, 1, 0.1], xyz: [0, 0, -0.05], yaw_deg: 10}
objects:
  cube: {box: [0.04, 0.04, 0.04], xyz: [0.5, 0, 0.02]}
  ball: {sphere: 0.02, xyz: [0.5, 0.2, 0.02]}
"""


@pytest.fixture
def load(tmp_path):
    def write_and_load(content, name="cell.yaml"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return load_spec(tmp_path / name)

    return write_and_load


def test_defaults(load):
    spec = load(SMALL, "my cell.yaml")
    assert (spec.name, spec.speed, spec.goal, spec.zones) == ("my cell", 1.0, (), {})
    assert (spec.margins.arms, spec.margins.fixtures, spec.tracking.at_rest) == (0.02, 0.003, 0.002)
    assert (spec.arms["left"].robot, spec.arms["left"].joints, spec.objects["cube"].mass) == ("fr3", None, 0.1)
    with pytest.raises(ValidationError):
        spec.speed = 0.5


def test_solids_and_poses():
    spec = load_spec("tower")
    assert list(spec.arms) == ["FR3_1", "FR3_2", "FR3_3"]
    assert (spec.objects["B2"].kind, spec.objects["B2"].half_extents) == ("cylinder", (0.0225, 0.0225, 0.0225))
    assert (spec.zones["center"].kind, spec.zones["center"].half_extents) == ("box", (0.06, 0.06, 0.25))
    assert spec.objects["B7"].rgb == (1.0, 165 / 255, 0.0)
    assert spec.arms["FR3_2"].pose[:3, :3] == pytest.approx(Rotation.from_euler("z", -64, degrees=True).as_matrix())
    xyzw = [0.1, -0.7, 0.5, 0.51]
    X = parse_spec({"version": 1, "arms": {"a": {"xyz": np.array([1, 2, 3]), "xyzw": xyzw}}}).arms["a"].pose
    assert X[:3, :3] == pytest.approx(Rotation.from_quat(xyzw).as_matrix())
    assert X[:, 3].tolist() == [1, 2, 3, 1]


def test_a_dump_reads_back_as_a_mapping_and_as_a_file(load):
    spec = load(
        """
        extends: tower
        arms:
          007: {xyz: [2, 0, 0], xyzw: [0, 0, 0.71, 0.71], joints: [0, 0, 0, -1, 0, 1, 0],
                tool: {xyz: [0, 0, 0.1], mass: 0.2, shapes: [{sphere: 0.02, xyz: [0.05, 0, 0]}]}}
        objects: {B1: {color: [1, 0.5, 0]}, B2: {color: "#00FF80"}}
        goal: [{put: {objects: [B1], onto: B2}}, {stack: {objects: [B3, B4], xy: [0, 0], ordered: true}}]
        """
    )
    dump = spec.model_dump(mode="json")
    assert parse_spec(dump) == spec == load(json.dumps(dump), "dump.json")


@pytest.mark.parametrize(
    "content",
    [
        codecs.BOM_UTF8 + TOWER.encode(),
        TOWER.encode("utf-16"),
        TOWER.replace("\n", "\r\n"),
        TOWER.replace("0.045", "45e-3").replace("0.15", "1.5E-1").replace("0.03", ".03").replace(" 42", " +042"),
        TOWER.replace("color: red", "color: Red"),
        f"%YAML 1.2\n---\n{TOWER}...\n",
    ],
    ids=["bom", "utf-16", "crlf", "numbers", "case", "markers"],
)
def test_other_ways_of_saving_read_the_same(load, content):
    assert load(content) == load_spec("tower")


@pytest.mark.parametrize("name", ["Würfel 1", "積み木", "7", "007", "1.10", "1e3", "no", "true", "2024-01-01", "box"])
def test_names_stay_as_typed(load, name):
    text = SMALL.replace("cube", unicodedata.normalize("NFD", name))
    spec = load(f"{text}goal:\n- put: {{objects: [{name}], onto: table}}")
    assert list(spec.objects) == [name, "ball"]
    assert spec.goal[0].objects == (name,)
    assert {type(text) for text in (*spec.objects, *spec.goal[0].objects)} == {str}


def test_anchors_and_empty_sections(load):
    spec = load(SMALL.replace("cube:", "cube: &cube") + "  twin: {<<: *cube, xyz: [0.4, 0, 0.02]}\nzones:\ngoal:\n")
    assert (spec.objects["twin"].box, spec.objects["twin"].xyz) == ((0.04, 0.04, 0.04), (0.4, 0, 0.02))
    assert (spec.zones, spec.goal) == ({}, ())


@pytest.mark.parametrize(
    ("old", "new", "key", "cause"),
    [
        ("version: 1", "version: 2\nlasers: 3", "version", "format version 1, got 2"),
        ("version: 1", "version: true", "version", "boolean"),
        ("version: 1", "", "version", "required"),
        ("fixtures:", "fixture:", "fixture", "did you mean 'fixtures'"),
        ("yaw_deg", "yaw", "fixtures.table.yaw", "did you mean 'yaw_deg'"),
        ("ball:", "cube:", "objects.cube", "duplicate key, on lines 7 and 8"),
        ("ball:", "table:", "objects.table", "already used in `fixtures`"),
        ("ball:", "world:", "objects.world", "reserved"),
        ("left:", "left/arm:", "arms.left/arm", "'/'"),
        ("left:", '"a\\0":', "arms.a\0", "cannot be part of"),
        ("left:", '"":', "arms.", "1 to 64 characters"),
        ("left:", "[a]:", "arms", "plain text"),
        ("  left: {xyz: [0, 0, 0]}", "  {}", "arms", "at least one"),
        ("  left: {xyz", "  - {xyz", "arms", "mapping from names"),
        ("{xyz: [0, 0, 0]}", "", "arms.left", "got nothing"),
        ("[0, 0, 0]", "[0, .nan, 0]", "arms.left.xyz.1", "finite"),
        ("[0, 0, 0]", "[0, 0, -.inf]", "arms.left.xyz.2", "finite"),
        ("[0, 0, 0]", "[1e999, 0, 0]", "arms.left.xyz.0", "finite"),
        ("[0, 0, 0]", "[NaN, 0, 0]", "arms.left.xyz.0", "the text 'NaN'"),
        ("[0, 0, 0]", "[true, 0, 0]", "arms.left.xyz.0", "the boolean true"),
        ("[0, 0, 0]", "['1', 0, 0]", "arms.left.xyz.0", "the text '1'"),
        ("[0, 0, 0]", "[0,5, 0, 0]", "arms.left.xyz", "list of 3 numbers, got [0, 5, 0, 0]"),
        ("[0, 0, 0]", "[0, 0, 0], robot: ur5", "arms.left.robot", "choices: fr3"),
        ("[0, 0, 0]", "[0, 0, 0], joints: [0, 0, 0, 0, 0, 1, 0]", "arms.left.joints.3", "-3.0421 to -0.1518"),
        ("[0, 0, 0]", "[0, 0, 0], xyzw: [0, 0, 1, 1]", "arms.left.xyzw", "length 1.414"),
        ("[0, 0, 0]", "[0, 0, 0], tool: {mass: -1}", "arms.left.tool.mass", "zero or more"),
        ("[0, 0, 0]", "!!python/name:os.getcwd ''", "arms.left.xyz", "not supported"),
        ("yaw_deg: 10", "yaw_deg: 10, xyzw: [0, 0, 0, 1]", "fixtures.table", "not both"),
        ("[1, 1, 0.1]", "[1, 0, 0.1]", "fixtures.table.box.1", "positive"),
        ("sphere: 0.02", "mass: 1", "objects.ball", "got none"),
        ("sphere: 0.02", "sphere: 1, box: [1, 1, 1]", "objects.ball", "got box and sphere"),
        ("sphere: 0.02", "cylinder: {radius: 1}", "objects.ball.cylinder.height", "required"),
        ("sphere: 0.02", "sphere: 1, color: gren", "objects.ball.color", "did you mean 'green'"),
        ("sphere: 0.02", "sphere: 1, color: [255, 0, 0]", "objects.ball.color", "0 to 1"),
        ("$", "speed: 1.5", "speed", "at most 1"),
        ("$", "margins: {arms: 0}", "margins.arms", "positive"),
        ("$", "goal: {stack: {}}", "goal", "expected a list"),
        ("$", "goal: [{}]", "goal.0", "exactly one"),
        ("$", "goal: [stack: {objects: [Cube], xy: [0, 0]}]", "goal.0.stack.objects.0", "did you mean 'cube'"),
        ("$", "goal: [stack: {objects: [cube, cube], xy: [0, 0]}]", "goal.0.stack.objects.1", "already named"),
        ("$", "goal: [stack: {objects: [cube], xy: [0, 0], ordered: yes}]", "goal.0.stack.ordered", "true or false"),
        ("$", "goal: [put: {objects: [cube], onto: tabel}]", "goal.0.put.onto", "did you mean 'table'"),
        ("$", "goal: [put: {objects: [cube], onto: cube}]", "goal.0.put.onto", "rest on itself"),
        (
            "$",
            "goal: [put: {objects: [cube], onto: ball}, put: {objects: [ball], onto: cube}]",
            "goal.1.put.onto",
            "ball onto cube onto ball",
        ),
        (
            "$",
            "goal: [put: {objects: [cube], onto: table}, stack: {objects: [cube], xy: [0, 0]}]",
            "goal.1.stack.objects.0",
            "already named in goal.0.put",
        ),
        ("$", "extends: nowhere.yaml", "extends", "neither a file nor a built-in cell (tower"),
        ("$", "extends: cell.yaml", "extends", "cycle"),
        ("$", "extends: [tower]", "extends", "one path"),
        ("[0, 0, 0]}", "[0, 0, 0}", "", "line 3"),
        ("version: 1", "version:\u00a01", "", "line 1 holds a no-break space"),
        ("  left", "\tleft", "", "line 3"),
        ("$", "---\nversion: 1", "", "line 9"),
    ],
)
def test_a_mistake_is_named_with_its_key(load, old, new, key, cause):
    with pytest.raises(CellError) as caught:
        load((SMALL + "$").replace(old, new).replace("$", ""))
    assert caught.value.key == key
    assert cause in caught.value.cause


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("# nothing\n", "empty"),
        ("- 1", "mapping"),
        ("name: café".encode("latin-1"), "UTF-8"),
        ("%YAML 1.9\n---\na: 1", "not YAML 1.2"),
        ("#" * 600_000, "512 KiB"),
        ("a: " + "[" * 5000, "16 levels"),
        ("a: &a [*a]", "16 levels"),
        ("0: &0 [x]\n" + "".join(f"{i + 1}: &{i + 1} [{f'*{i}, ' * 10}]\n" for i in range(9)), "100,000 values"),
    ],
    ids=range(9),
)
def test_an_unusable_file_is_refused(load, content, cause):
    with pytest.raises(CellError, match=cause):
        load(content)


def test_a_missing_file_or_a_folder_is_refused(tmp_path):
    for path in ("towr", tmp_path):
        with pytest.raises(CellError, match=r"built-in cell \(tower"):
            load_spec(path)


@pytest.mark.parametrize(("section", "limit"), [("arms", 64), ("zones", 64), ("objects", 1023)])
def test_counts_are_limited(section, limit):
    ball = {"sphere": 1, "xyz": [0, 0, 0]}
    entry = {"xyz": [0, 0, 0]} if section == "arms" else ball
    base = {"version": 1, "arms": {"a": {"xyz": [0, 0, 0]}}, "fixtures": {"f": ball}}
    assert len(getattr(parse_spec(base | {section: dict.fromkeys(range(limit), entry)}), section)) == limit
    with pytest.raises(CellError, match=f"{section}: .*the limit is"):
        parse_spec(base | {section: dict.fromkeys(range(limit + 1), entry)})


def test_extends_merges_mappings_and_replaces_the_rest(load, tmp_path):
    (tmp_path / "lab").mkdir()
    (tmp_path / "lab/base.yaml").write_text(SMALL + "name: base\ngoal: [put: {objects: [ball], onto: table}]")
    (tmp_path / "lab/slow.yaml").write_text(
        "extends: base.yaml\nspeed: 0.5\nfixtures: {box: {sphere: 1, xyz: [5, 0, 0]}}"
    )
    spec = load(
        """
        extends: lab/slow.yaml
        fixtures: {table: {xyzw: [0, 0, 1, 0]}, sphere: {sphere: 1, xyz: [9, 0, 0]}}
        objects: {ball: null, cube: {sphere: 0.03}}
        goal: [put: {objects: [cube], onto: table}]
        """
    )
    assert (spec.name, spec.speed, list(spec.fixtures)) == ("cell", 0.5, ["table", "box", "sphere"])
    assert (spec.fixtures["table"].yaw_deg, spec.fixtures["table"].box) == (None, (1, 1, 0.1))
    assert [(name, item.kind, item.xyz) for name, item in spec.objects.items()] == [("cube", "sphere", (0.5, 0, 0.02))]
    assert [goal.objects for goal in spec.goal] == [("cube",)]


@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(
    st.data(),
    st.recursive(
        st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=4),
        lambda inner: (
            st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=3) | st.integers(), inner, max_size=2)
        ),
        max_leaves=5,
    ),
)
def test_any_value_anywhere_gives_a_cell_or_a_cell_error(data, junk):
    parent = dump = json.loads(TOWER_DUMP)
    while True:
        key = data.draw(st.sampled_from(list(parent) if isinstance(parent, dict) else range(len(parent))))
        if not (parent[key] and isinstance(parent[key], dict | list) and data.draw(st.integers(0, 3))):
            break
        parent = parent[key]
    parent[key] = junk
    try:
        spec = parse_spec(dump)
    except CellError as error:
        assert error.key.split(".")[0] in dump  # noqa: PT017
    else:
        assert parse_spec(json.loads(json.dumps(spec.model_dump(mode="json"), allow_nan=False))) == spec


def test_json_may_escape_an_emoji_as_a_pair_but_not_as_half_of_one(load):
    cell = {"version": 1, "instruction": "stack \N{GRINNING FACE}", "arms": {"\N{MECHANICAL ARM}": {"xyz": [0, 0, 0]}}}
    spec = load(json.dumps(cell), "cell.json")
    assert (spec.instruction, list(spec.arms)) == (cell["instruction"], ["\N{MECHANICAL ARM}"])
    with pytest.raises(CellError, match=r"instruction: holds \\ud83d, which is half"):
        load(json.dumps(cell | {"instruction": "\ud83d"}), "cell.json")


def test_a_speed_at_which_nothing_can_move_is_refused_by_its_key(load):
    Cell(load(SMALL + "speed: 0.001"))
    with pytest.raises(CellError, match=r"speed: must be above 0\.00076 for fr3_joint1 to move, got 1e-06"):
        Cell(load(SMALL + "speed: 0.000001"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"```yaml\n{SMALL}```\n", "line 1 holds a Markdown fence"),
        ('{\n  // the format\n  "version": 1\n}', "line 2 holds a comment that does not start with #"),
    ],
)
def test_what_pasted_text_brings_is_named(load, text, cause):
    with pytest.raises(CellError, match=cause):
        load(text)
