"""Arms from URDFs in a cell, judged by coal on the files' own shapes."""

import json

import numpy as np
import pytest
from mcap.reader import make_reader
from mcap_ros2.decoder import DecoderFactory
from scipy.spatial.distance import cdist

import duomind_core as dm
from duomind_core.cell.loading import parse_spec
from duomind_core.cell.robots.robot_model import placed
from duomind_core.cli.options.cell import cell_source
from duomind_core.report.record import Record
from support.urdf_arms import BENT, JointBackend, Shapes, distance, facing, surface_points, write_six

pytestmark = pytest.mark.xdist_group("urdf")  # One process then fits the shapes, once.
OPEN = {"left_slide": 0.03, "right_slide": -0.03}


@pytest.fixture(scope="module")
def six(tmp_path_factory):
    return write_six(tmp_path_factory.mktemp("urdf"))


def named(cell, arm, q):
    return dict(zip(cell.robots[arm].joint_names, q, strict=False))


def worst_gap(cell, shapes, q, others, width, rng):
    """How far any point of the shapes lies outside all of arm a's spheres."""
    build = cell.builds["a"]
    frames = [np.eye(4), *build.robot.joint_poses(q)]
    stroke = np.append(build.X_last_fingers[:3, 1] * width / 2, 0)
    on_hand = np.vstack([build.hand, build.fingers[0] + stroke, build.fingers[1] - stroke])
    spheres = np.vstack([*map(placed, build.links, frames), placed(on_hand, frames[-1])])
    points = np.vstack([surface_points(*shape, rng) for shape in shapes.at(named(cell, "a", q) | others)])
    return (cdist(points, spheres[:, :3]) - spheres[:, 3]).min(axis=1).max()


def test_spheres_enclose_primitives_and_a_scaled_mesh(six):
    cell, shapes, rng = dm.Cell.load(facing(six, None)), Shapes(six["urdf"]), np.random.default_rng(0)
    for width in (0, 0.025, 0.06):
        fingers = {"left_slide": width / 2, "right_slide": -width / 2}
        assert worst_gap(cell, shapes, rng.uniform(-2, 2, 6), fingers, width, rng) <= 0


@pytest.mark.slow
def test_spheres_enclose_a_vendor_s_meshes():
    gripper = {"fingers": ["fr3_finger_joint1", "fr3_finger_joint2"]}
    robot = {"package": "franky_sim", "urdf": "assets/fr3.urdf", "tip": "fr3_hand_tcp", "gripper": gripper}
    cell = dm.Cell.load({"version": 1, "arms": {"a": {"xyz": [0, 0, 0], "robot": robot | {"max_acceleration": 10}}}})
    shapes, q = Shapes(cell.spec.arms["a"].robot.path()), dm.Robot.fr3().ready
    assert worst_gap(cell, shapes, q, dict.fromkeys(gripper["fingers"], 0.04), 0.08, np.random.default_rng(0)) <= 0
    assert cell.builds["a"].X_last_fingers == pytest.approx(dm.Cell.load("tower").builds["FR3_1"].X_last_fingers)


def test_fingers_that_swing_count_as_hand_wherever_they_can_go(tmp_path):
    def hinged(text):
        text = text.replace("prismatic", "revolute").replace('<axis xyz="1 0 0" />', '<axis xyz="0 0 1" />')
        return text.replace('upper="0.03"', 'upper="1.4"').replace('lower="-0.03"', 'lower="-1.4"')

    robot = write_six(tmp_path, hinged)
    with pytest.raises(dm.CellError, match="left_slide does not slide"):
        dm.Cell.load(facing(robot, None))
    cell, rng = dm.Cell.load(facing(robot | {"gripper": None}, None)), np.random.default_rng(0)
    for angle in np.linspace(0, 1.4, 6):
        assert worst_gap(cell, Shapes(robot["urdf"]), BENT, {"left_slide": angle, "right_slide": -angle}, 0, rng) <= 0
    with dm.Workcell(cell, backend=JointBackend(cell)) as team:
        team["a"].move_joints(np.add(BENT, 0.3)).wait()
        assert team["a"].state.q == pytest.approx(np.add(BENT, 0.3))
        with pytest.raises(dm.InputError, match="from 0 to 0 m"):
            team["a"].open(0.01)


def test_clearance_never_overstates_and_understates_by_at_most_30_mm(six):
    cell, rng = dm.Cell.load(facing(six, six, 1.0)), np.random.default_rng(0)
    arms = {arm: Shapes(six["urdf"], cell.bases[arm]) for arm in cell.arms}
    Q = cell.start + rng.uniform(-0.6, 0.6, (60, 2, 6))
    true = np.array(
        [distance(*(arms[a].at(named(cell, a, q) | OPEN) for a, q in zip(arms, pair, strict=True))) for pair in Q]
    )
    shortfall = (true - cell.clearance(Q))[true > 0]
    assert true.min() < 0.03
    assert shortfall.min() >= 0
    assert shortfall.max() <= 0.03


def test_the_guard_parts_a_six_joint_arm_and_an_fr3(six):
    cell = dm.Cell.load(facing(six, None))
    assert cell.start[0].tolist() == [*BENT, 0]
    fr3 = cell.spec.arms["a"].robot.model_copy(update={"package": "franky_sim", "urdf": "assets/fr3.urdf"}).path()
    ours, theirs = Shapes(six["urdf"]), Shapes(fr3, cell.bases["b"])

    def gap(Q):
        return distance(ours.at(named(cell, "a", Q[0]) | OPEN), theirs.at(named(cell, "b", Q[1])))

    targets = cell.padded([[-0.1, 0.8, 0.7, 0, 0, 0], [0, 0.3, 0, -1.4, 0, 1.8, 0.8]])
    assert gap(targets) <= 0
    controller, Q, history = dm.Controller(cell), cell.start, []
    for tick in range(100):
        for arm in cell.arms:
            controller.set_joint_target(arm, cell.row(arm, targets))
        history.append(Q := controller.tick(tick * 20_000_000, Q))
    assert Q.shape == (2, 7)
    assert Q[0, 6] == 0
    assert 0.02 <= min(map(gap, history[::3])) < 0.08


def test_a_workcell_moves_streams_and_records_mixed_arms(six, tmp_path, monkeypatch):
    write_six(tmp_path)
    (tmp_path / "base.json").write_text(json.dumps(facing(six | {"urdf": "six/urdf/six.urdf"}, None, 1.5)))
    (tmp_path / "tasks").mkdir()
    (tmp_path / "tasks/cell.yaml").write_text("extends: ../base.json\narms: {a: {robot: {max_acceleration: 4}}}")
    cell, goal = dm.Cell.load(tmp_path / "tasks/cell.yaml"), [1, 0.1, 1, 0.4, 0.5, -1]
    with dm.Workcell(cell, backend=(backend := JointBackend(cell)), out=tmp_path / "run") as team:
        team.wait(team["a"].move_joints(goal), team["b"].move_joints(cell.start[1] + 0.2), team["a"].open(0.02))
        assert team["a"].state.q == pytest.approx(goal)
        assert team["a"].state.width == pytest.approx(0.02)
        X_world_tool = team["a"].state.X_world_tool
        X_world_tool[2, 3] -= 0.1
        team.wait(team["a"].move_linear(X_world_tool), team["a"].open())
        assert team["a"].state.X_world_tool == pytest.approx(X_world_tool, abs=1e-4)
        team["a"].go_home().wait()
        for _ in range(60):
            team.live.controller.set_joint_target("a", np.add(BENT, 0.2))
            team.tick()
    accelerations = np.abs(np.diff(backend.history, 2, axis=0)[:, 0]) / 0.02**2
    assert 3 < accelerations.max() <= 4 + 1e-6

    with (tmp_path / "run/run.mcap").open("rb") as file:
        messages = make_reader(file, decoder_factories=[DecoderFactory()]).iter_decoded_messages
        last = {channel.topic: state for _, channel, _, state in messages(["/a/joint_states", "/b/joint_commands"])}
    assert last["/a/joint_states"].name[-3:] == ["wrist_roll", "left_slide", "right_slide"]
    assert last["/a/joint_states"].position == pytest.approx([*np.add(BENT, 0.2), 0.03, 0.03], abs=1e-4)
    assert last["/b/joint_commands"].position[:7] == pytest.approx(cell.start[1] + 0.2)

    record = Record.read(tmp_path / "run")
    assert record.joints[-1] == pytest.approx(backend.history[len(record) - 1])
    assert record.widths[-1] == pytest.approx([0.06, 0.08])
    assert (tmp_path / "run/report.html").exists()

    monkeypatch.chdir(tmp_path / "tasks")
    with cell_source(str(tmp_path / "run/summary.json")) as (stored, _):
        again = dm.Cell.load(stored)
    copy = again.spec.arms["a"].robot
    assert copy.path().is_relative_to(tmp_path / "run")
    assert copy.model_copy(update={"urdf": cell.spec.arms["a"].robot.urdf}) == cell.spec.arms["a"].robot
    assert again.tool_pose("a", goal) == pytest.approx(cell.tool_pose("a", goal))


def test_one_arm_of_a_larger_robot(tmp_path):
    mount = """<link name="torso"><collision><geometry><mesh filename="absent.stl"/></geometry></collision></link>
    <joint name="rail" type="prismatic"><parent link="torso"/><child link="base_link"/><origin xyz="0 1 0"/>
    <limit lower="0" upper="1" velocity="1" effort="1"/></joint></robot>"""
    part = write_six(tmp_path / "whole", lambda text: text.replace("</robot>", mount)) | {"base": "base_link"}
    cell = dm.Cell.load(facing(part, write_six(tmp_path / "alone")))
    assert cell.robots["a"].fk(BENT) == pytest.approx(cell.robots["b"].fk(BENT))


def test_an_arm_is_kept_off_itself_unless_its_links_may_touch(tmp_path):
    robot = write_six(tmp_path, lambda text: text.replace('upper="2.8"', 'upper="3.1"').replace("0.43", "0.42"))
    folded = [0, 0, 3.09, 0, -0.3, 0]
    shapes = Shapes(robot["urdf"]).at(dict(zip(["pan", "lift", "elbow"], folded, strict=False)))
    assert distance(shapes[1:2], shapes[3:4]) < 0.003
    for may_touch in ([], [["shoulder", "forearm"]]):
        cell = dm.Cell.load(facing(robot | {"may_touch": may_touch}, None, 3))
        controller, Q = dm.Controller(cell), cell.start
        for tick in range(100):
            controller.set_joint_target("a", folded)
            Q = controller.tick(tick * 20_000_000, Q)
        assert np.allclose(Q[0, :6], folded, atol=1e-3) == bool(may_touch)


def test_the_franka_back_end_refuses_another_arm_by_name(six):
    with pytest.raises(dm.CellError, match="FR3 only, and a comes from a URDF"):
        dm.Workcell(facing(six, None), backend="franka")


@pytest.mark.parametrize(
    ("change", "edit", "key", "cause"),
    [
        ({"urdf": "absent.urdf"}, None, "urdf", "absent.urdf: cannot be read"),
        ({"package": "not_installed"}, None, "package", "no Python package"),
        ({"package": "os.path"}, None, "package", "top-level"),
        ({"tips": "tool0"}, None, "tips", "did you mean 'tip'"),
        ({"tip": "tool"}, None, "urdf", "no link 'tool'; its links are: base_link"),
        ({"max_acceleration": [1, 2]}, None, "max_acceleration", "each of the 6 joints"),
        ({"max_acceleration": -1}, None, "max_acceleration.0", "positive"),
        ({"gripper": {"fingers": ["left_slide", "elbow"]}}, None, "gripper.fingers.1", "left_slide, right_slide"),
        ({"gripper": {"fingers": ["left_slide"] * 2}}, None, "gripper.fingers", "slide apart"),
        ({"may_touch": [["forearm", "nose"]]}, None, "may_touch.0", "unknown link"),
        ({}, ('velocity="3.5"', 'velocity="0"'), "max_speed", "states none for wrist_pitch"),
        ({"gripper": None}, ("collision", "visual"), "urdf", "0 collision shapes"),
        ({}, ("wedge.obj", "absent.obj"), "urdf", "absent.obj"),
        ({}, ('scale="0.001 0.001 0.001"', ""), "urdf", "needs `scale`"),
        ({}, ("<sphere", "<cone"), "urdf", "link 'shoulder': its shape <cone> is no box"),
    ],
)
def test_a_mistake_names_its_key(tmp_path, change, edit, key, cause):
    robot = write_six(tmp_path, lambda text: text.replace(*edit) if edit else text)
    with pytest.raises(dm.CellError) as caught:
        dm.Cell.load(facing(robot | change, None))
    assert caught.value.key == f"arms.a.robot.{key}"
    assert cause in caught.value.cause


def test_start_joints_are_checked_against_the_urdf(six):
    for joints, cause in (([0] * 7, "a list of 6 numbers"), ([0, 4, 0, 0, 0, 0], "range of lift")):
        content = facing(six, None)
        content["arms"]["a"]["joints"] = joints
        with pytest.raises(dm.CellError, match=rf"arms\.a\.joints.*{cause}"):
            dm.Cell(parse_spec(content))
