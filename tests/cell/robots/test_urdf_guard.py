"""An arm from a URDF against its own links and its own bench."""

import json
import re

import coal
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import duomind_core as dm
from duomind_core import _core
from support.urdf_arms import JointBackend
from support.urdf_writer import box_xml, joint_xml, write_urdf
from validation.mixed_cells import judge_postures
from validation.urdf_vendors import TICK, VENDORS, Judge, accepts, fold, vendor_arm

# These are left to the slow tests, for CI's time.
SLOW = {"kuka_kr16", "rethink_baxter", "unimation_puma560", "robot_studio_so101"}


def vendor(name):
    marks = [pytest.mark.xdist_group(name)] + [pytest.mark.slow] * (name in SLOW)
    return pytest.param(name, marks=marks)


@pytest.mark.parametrize("name", [vendor(name) for name in VENDORS])
def test_a_vendor_s_arm_never_touches_itself_and_stays_usable(name):
    cell, trial = vendor_arm(name)[0], fold(name, seed=0, postures=150, targets=2)
    assert trial.contacts == []
    assert trial.travel > 2
    assert trial.accepted >= 0.9 * trial.free
    assert accepts(cell, cell.start[0])
    with dm.Workcell(cell, backend=JointBackend(cell)) as team:
        for turn in np.linspace(-1.4, 1.4, 6):
            goal = cell.start[0] + np.append(np.zeros(len(cell.start[0]) - 2), [abs(turn) / -4, turn])
            team["a"].move_joints(goal).wait()
            assert team["a"].state.q == pytest.approx(goal, abs=1e-4)


@pytest.mark.parametrize("name", [vendor("franka_panda"), vendor("ufactory_xarm7")])
def test_among_meshes_and_beside_another_arm_only_what_is_too_near_is_refused(name):
    verdicts = judge_postures(name, seed=0, count=150)
    assert verdicts.wrongly_accepted == []
    assert verdicts.colliding > 10
    assert verdicts.clear > 50
    assert verdicts.wrongly_refused == 0


def stream(cell, *targets):
    controller, history = dm.Controller(cell), [cell.start]
    for target in np.repeat(targets, 150, axis=0):
        controller.set_joint_target("a", target)
        history.append(controller.tick(len(history) * TICK, history[-1]))
    return np.array(history)[:, 0]


@pytest.mark.parametrize(
    ("name", "target", "links"),
    [
        pytest.param(name, *rest, marks=vendor(name).marks)
        for name, *rest in (
            ("ur3e", (0, -1.57, 2.8, -1.57, -1.57, 0), {"upper_arm_link", "wrist_2_link"}),
            ("ur5_on_a_bench", (0, -0.6, 1.57, -1.57, -1.57, 0), {"table", "forearm_link"}),
            ("ur5_on_a_bench", (3, -1.57, 1.57, -1.57, -1.57, 0), {"wall", "wrist_1_link"}),
        )
    ],
)
def test_the_guard_stops_short_of_contact_and_lets_the_arm_back_away(name, target, links):
    cell, judge = vendor_arm(name)
    assert links in judge.contacts(target)
    history = stream(cell, target, cell.start[0])
    assert not any(map(judge.contacts, history))
    onward = np.subtract(target, history[150])
    assert judge.contacts(history[150] + 0.1 * onward / np.abs(onward).max())
    assert history[-1] == pytest.approx(cell.start[0], abs=1e-4)


def load(path, *joints, start=None, tool=None, **robot):
    robot = {"urdf": str(write_urdf(path / "arm.urdf", *joints)), "max_acceleration": 8} | robot
    arm = {"xyz": [0, 0, 0], "joints": start, "robot": robot, "tool": tool}
    return dm.Cell.load({"version": 1, "floor": False, "arms": {"a": arm}})


def folding(*, height=0.0, elbow=3.1, post=None):
    """A wrist that swings `height` above the middle of the upper arm, 8 cm thick. A post may stand on that."""
    upper = box_xml((0.3, 0.16, 0.08), (0.15, 0, 0)) + (box_xml((0.02, 0.02, 0.2), post) if post else "")
    return (
        joint_xml("shoulder", "revolute", "link0", "upper", shapes=upper),
        joint_xml(
            "elbow",
            "revolute",
            "upper",
            "fore",
            xyz=(0.3, 0, height),
            limits=(-elbow, elbow),
            shapes=box_xml((0.02,) * 3),
        ),
        joint_xml("twist", "revolute", "fore", "wrist", xyz=(0.18, 0, 0), shapes=box_xml((0.1,) * 3)),
    )


def test_links_that_are_often_near_are_kept_apart_unless_they_are_named(tmp_path):
    cell = load(tmp_path, *folding())
    history = stream(cell, [0, 3, 0])
    assert not any(map(Judge(cell).contacts, history))
    assert 2 < history[-1, 1] < 2.4
    assert stream(load(tmp_path, *folding(), may_touch=[["wrist", "upper"]]), [0, 3, 0])[-1, 1] == pytest.approx(3)


def test_links_that_never_meet_may_pass_within_the_margin(tmp_path):
    assert stream(load(tmp_path, *folding(height=0.092)), [0, 3, 0])[-1, 1] == pytest.approx(3)


def test_a_contact_too_rare_for_sampling_is_guarded(tmp_path):
    """A corner of the wrist grazes a post, only at the very end of the elbow's range."""
    post = (0.3 + 0.18 * np.cos(2) - 0.079, 0.18 * np.sin(2) - 0.01, 0.1)
    cell = load(tmp_path, *folding(height=0.15, elbow=2, post=post))
    judge, grazing = Judge(cell), [0, 2, 3 * np.pi / 4 - 2]
    assert judge.contacts(grazing)
    assert sum(map(bool, map(judge.contacts, judge.postures(500, np.random.default_rng(0))))) <= 1
    assert not accepts(cell, grazing)


def rotor(gap):
    """A wrist that stays `gap` above a plate, two joints away, and can swing into a post on the plate."""
    plate = box_xml((0.5, 0.5, 0.02), (0, 0, -0.01)) + box_xml((0.02, 0.02, 0.2), (-0.18, 0, 0.1))
    return (
        joint_xml("shoulder", "revolute", "link0", "plate", shapes=plate),
        joint_xml("elbow", "revolute", "plate", "fore", xyz=(0, 0, 0), limits=(-3, 3), shapes=box_xml((0.02,) * 3)),
        joint_xml("twist", "revolute", "fore", "wrist", xyz=(0.18, 0, 0.02 + gap), shapes=box_xml((0.04,) * 3)),
    )


def test_links_that_pass_within_the_margin_and_can_meet_are_guarded_without_it(tmp_path):
    cell = load(tmp_path, *rotor(0.0045))
    assert cell.find_path("a", [0, 0, 0], [0, 2.5, 1]) is not None
    history = stream(cell, [0, 3, 0])
    assert not any(map(Judge(cell).contacts, history))
    assert 2.8 < history[-1, 1] < 3


def test_links_that_touch_in_every_posture_are_left_out(tmp_path):
    assert stream(load(tmp_path, *rotor(-0.005)), [0, 2, 1])[-1] == pytest.approx([0, 2, 1])


def advised(error):
    return json.loads(re.search("`may_touch: (.*?)`", error.cause)[1])


def test_a_pair_that_would_jam_the_arm_is_refused_with_what_to_write(tmp_path):
    with pytest.raises(dm.CellError, match="would jam the arm") as caught:
        load(tmp_path, *rotor(0.001), may_touch=[["fore", "wrist"]])
    assert caught.value.key == "arms.a.robot.may_touch"
    assert advised(caught.value) == [["fore", "wrist"], ["plate", "wrist"]]
    cell = load(tmp_path, *rotor(0.001), may_touch=advised(caught.value))
    assert stream(cell, [0, 2, 1])[-1] == pytest.approx([0, 2, 1])


def test_a_start_in_contact_is_refused_with_the_links_names(tmp_path):
    cell = load(tmp_path, *folding(), start=[0, 3, 0])
    with pytest.raises(dm.CellError, match="wrist touches upper") as caught:
        dm.Workcell(cell, backend=JointBackend(cell))
    cell = load(tmp_path, *folding(), start=[0, 3, 0], may_touch=advised(caught.value))
    dm.Workcell(cell, backend=JointBackend(cell)).close()


def beside_a_wall():
    return (
        joint_xml("to_wall", "fixed", "link0", "wall", xyz=(0, 0.3, 0), shapes=box_xml((3, 0.02, 2))),
        joint_xml("to_foot", "fixed", "link0", "foot", xyz=(0, 0, 0), shapes=box_xml((0.1,) * 3)),
        joint_xml(
            "swing", "revolute", "foot", "boom", xyz=(0, 0, 0.05), shapes=box_xml((0.5, 0.04, 0.04), (0.25, 0, 0))
        ),
    )


def test_the_first_link_is_adjacent_to_its_parent_and_not_to_all_that_is_fixed_to_that(tmp_path):
    cell = load(tmp_path, *beside_a_wall(), tip="boom", may_touch=[["foot", "boom"]])
    angle = stream(cell, [1.5])[-1, 0]
    assert 0.005 <= 0.29 - (0.5 * np.sin(angle) + 0.02 * np.cos(angle)) < 0.008


def test_a_tool_comes_near_a_wall_of_the_urdf_and_no_nearer(tmp_path):
    tool = {"xyz": [0.6, 0, 0], "shapes": [{"sphere": 0.03, "xyz": [0.6, 0, 0]}]}
    angle = stream(load(tmp_path, *beside_a_wall(), tip="boom", tool=tool), [1.5])[-1, 0]
    assert 0.005 <= 0.29 - (0.6 * np.sin(angle) + 0.03) < 0.008


def test_an_arm_inside_what_another_joint_sweeps_is_not_let_off(tmp_path):
    door = joint_xml("hinge", "continuous", "link0", "door", xyz=(0, 0, 0), shapes=box_xml((0.05, 0.05, 1), (1, 0, 0)))
    with pytest.raises(dm.CellError, match="door may be anywhere"):
        load(tmp_path, door, *folding(), tip="wrist")


def test_the_distance_between_meshes_is_coal_s():
    rng, checked = np.random.default_rng(0), 0
    for count in (1, 8, 9, 70, 600) * 8:
        # Slivers and specks among them.
        soups = (
            rng.uniform(-0.1, 0.1, (2, count, 1, 3))
            + rng.normal(size=(2, count, 3, 3)) * 0.04 * rng.random((2, count, 3, 1)) ** 3
        )
        models = [coal.BVHModelOBBRSS(), coal.BVHModelOBBRSS()]
        for model, soup in zip(models, soups, strict=True):
            model.beginModel(count, 3 * count)
            for corners in soup:
                model.addTriangle(*corners)
            model.endModel()
        # Each faces both ways, so that nothing lies inside them.
        faces = np.arange(3 * count).reshape(-1, 3)
        faces = np.vstack((faces, faces[:, ::-1]))
        ours, theirs = (_core.Body([_core.Solid.mesh(at, at, faces, np.eye(4))]) for at in soups.reshape(2, -1, 3))
        X = np.eye(4)
        X[:3, :3], X[:3, 3] = Rotation.from_rotvec(rng.normal(size=3)).as_matrix(), rng.normal(0, 0.15, 3)
        poses = coal.Transform3s(), coal.Transform3s(X[:3, :3].copy(), X[:3, 3].copy())
        true = coal.distance(models[0], poses[0], models[1], poses[1], coal.DistanceRequest(), coal.DistanceResult())
        assert not ours.clears(theirs, X, true + 2e-5).any()
        if true > 1e-4:
            assert ours.clears(theirs, X, true - 2e-5).all()
            checked += 1
    assert 20 < checked < 40
