"""Vendors' arms and grippers move boxes and mesh parts in MuJoCo, each beside an FR3."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

import duomind_core as dm
from duomind_core.backends.mujoco import MujocoBackend
from support import mesh_shapes
from support.small_cells import cube, slab, small_cell
from support.vendor_arms import PANDA, UR5, ur5e_with
from validation.pick_trials import CUP, box_part, cell_with, faults, lying, mesh_part

ARMS = {
    "ur5_cup": lambda _: {"robot": UR5, "tool": CUP},
    "fr3_cup": lambda _: {"tool": CUP},
    "ur5e_2f85": lambda folder: {"robot": ur5e_with(folder)},
    "panda": lambda _: {"robot": PANDA},
    "fr3": lambda _: {},
}
PARTS = {
    "cube": lambda _: box_part([0.04] * 3),
    "brick": lambda _: box_part([0.07, 0.1, 0.03], mass=0.4),
    "plate": lambda _: box_part([0.04, 0.04, 0.006]),
    "sheet": lambda _: box_part([0.15, 0.1, 0.004]),
    "carton": lambda _: box_part([0.1] * 3, mass=0.3),
    "heavy_carton": lambda _: box_part([0.1] * 3, mass=1.2),
    "angle": lambda path: mesh_part(mesh_shapes.angle(), path, tilted=True),
    "jig": lambda path: mesh_part(mesh_shapes.jig(), path),
    "bushing": lambda path: mesh_part(mesh_shapes.bushing(), path),
    "bowl": lambda path: mesh_part(mesh_shapes.bowl(), path),
}
TRIALS = [
    *product(["ur5_cup", "fr3_cup"], ["cube", "sheet", "carton", "heavy_carton", "angle", "jig", "bowl"]),
    *product(["ur5e_2f85", "panda", "fr3"], ["cube", "brick", "plate", "angle", "jig", "bushing"]),
]
QUICK = [
    ("ur5_cup", "sheet"),
    ("ur5_cup", "heavy_carton"),
    ("ur5e_2f85", "brick"),
    ("panda", "angle"),
    ("fr3", "plate"),
]
STACK = [{"stack": {"objects": ["part"], "xy": [0.45, -0.2]}}]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("picks")


@pytest.mark.parametrize(("arm", "part"), QUICK)
def test_an_arm_picks_and_places_at_the_first_attempt(folder, arm, part):
    assert faults(ARMS[arm](folder), PARTS[part](folder / f"{part}.stl"), seed=0) == []


@pytest.mark.slow
@pytest.mark.parametrize(("arm", "part"), TRIALS)
def test_every_arm_does_so_between_several_places(folder, arm, part):
    arm, part = ARMS[arm](folder), PARTS[part](folder / f"{part}.stl")
    assert {seed: found for seed in range(1, 6) if (found := faults(arm, part, seed))} == {}


def with_part(arm, part):
    return cell_with(arm, part=lying(part, (0.2, 0.45)))


@pytest.mark.parametrize(
    ("arm", "part", "cause"),
    [
        ({}, box_part([0.1] * 3), "too wide every way.*suction"),
        ({}, box_part([0.05, 0.05, 0.004]), "4 mm tall.*suction"),
        ({"tool": CUP}, box_part([0.1] * 3, mass=2), "too heavy: it weighs 2 kg.*holds 1.38 kg"),
        ({"tool": CUP}, box_part([0.02] * 3), "the cup cannot seal"),
        ({"robot": UR5}, box_part([0.04] * 3), "the arm has no gripper"),
    ],
)
def test_what_a_gripper_cannot_take_is_refused_with_the_reason(arm, part, cause):
    content = with_part(arm, part)
    with dm.Workcell(content) as team, pytest.raises(dm.StepRefusedError, match=cause):
        team["a"].pick("part")
    with pytest.raises(dm.CellError, match=cause):
        dm.run(content | {"goal": STACK})


@pytest.mark.parametrize("arm", ["fr3_cup", pytest.param("ur5_cup", marks=pytest.mark.slow)])
def test_a_goal_moves_a_carton_once_the_arm_has_a_cup(folder, arm):
    result = dm.run(with_part(ARMS[arm](folder), PARTS["carton"](None)) | {"goal": STACK})
    assert (result.success, result.contacts) == (True, [])


@pytest.mark.slow
@pytest.mark.parametrize("arm", ["ur5_cup", "ur5e_2f85", "panda"])
def test_a_goal_is_relayed_between_different_grippers(folder, arm):
    objects = {
        "block": lying(PARTS["cube"](None), (0.1, 0.5)),
        "part": lying(PARTS["angle"](folder / "a.stl"), (0.2, -0.5)),
    }
    goal = [{"stack": {"objects": ["block"], "xy": [1.2, 0.5]}}, {"stack": {"objects": ["part"], "xy": [1.2, -0.5]}}]
    result = dm.run(cell_with(ARMS[arm](folder), **objects) | {"goal": goal})
    assert (result.success, result.contacts) == (True, [])


@pytest.mark.parametrize(
    ("arm", "height"),
    [
        ("fr3_cup", 0.33),
        ("ur5_cup", 0.4),
        *(pytest.param(*case, marks=pytest.mark.slow) for case in product(["fr3_cup", "ur5_cup"], [0.2, 0.25, 0.5])),
    ],
)
def test_a_cup_keeps_a_tall_load_that_is_just_within_its_limit(folder, arm, height):
    with dm.Workcell(with_part(ARMS[arm](folder), box_part([0.15, 0.15, height], mass=1.38))) as team:
        reasons, tell = [], team.live.event
        team.live.event = lambda topic, **fields: (reasons.append(fields.get("reason")), tell(topic, **fields))
        team["a"].pick("part").wait()
        team["a"].place((0.4, 0.3)).wait()
        assert not any(reasons)
        assert team.state.centres["part"] == pytest.approx([0.4, 0.3, height / 2], abs=0.003)


class Leaking(MujocoBackend):
    """Its vacuum switch drops for a tick once told to, and nothing else shows that."""

    leaks = False

    def measure(self):
        measured, leaks, self.leaks = super().measure(), self.leaks, False
        return replace(measured, gripping={"a": False}) if leaks else measured


@pytest.mark.parametrize("cause", ["knock", "switch"])
def test_a_lost_seal_counts_as_a_dropped_load(cause):
    with dm.Workcell(with_part({"tool": CUP}, PARTS["carton"](None)), backend=Leaking) as team:
        reasons, tell = [], team.live.event
        team.live.event = lambda topic, **fields: (reasons.append(fields.get("reason")), tell(topic, **fields))
        team["a"].pick("part").wait()
        assert (team["a"].state.holding, team["a"].state.width) == ("part", pytest.approx(0.08, abs=1e-3))
        placing = team["a"].place((0.45, -0.2))
        team.sleep(0.06)
        if cause == "knock":
            team.backend.push_object("part", (0, 0, -1.5))
        team.backend.leaks = cause == "switch"
        placing.wait()
        assert "part was dropped" in reasons
        assert team.state.objects["part"][:3, 3] == pytest.approx([0.45, -0.2, 0.05], abs=0.003)


class LongSideOnly:
    """The arm's own fingers, but only across an object's wider side."""

    def __init__(self, fingers):
        self.X_tip_tcp, self.stroke, self.length = fingers.X_tip_tcp, fingers.stroke, fingers.length
        self.load, self.holds, self._fingers = fingers.load, fingers.holds, fingers

    def grasps(self, item):
        return [grasp for grasp in self._fingers.grasps(item) if grasp.width > 0.05]


def test_a_gripper_of_your_own_chooses_the_grasps():
    plain = dm.Cell.load(with_part({}, box_part([0.03, 0.06, 0.04])))
    cell = dm.Cell(plain.spec, grippers={"a": LongSideOnly(plain.grippers["a"])})
    for each, width in ((plain, 0.03), (cell, 0.06)):
        with dm.Workcell(each, backend="mujoco-franka") as team:
            team["a"].pick("part").wait()
            assert (team["a"].state.holding, team["a"].state.width) == ("part", pytest.approx(width, abs=0.002))
    with pytest.raises(dm.InputError, match="a Gripper has"):
        dm.Cell(plain.spec, grippers={"a": np.eye(4)})


@pytest.mark.parametrize("waits", [False, True])
def test_a_cup_is_carried_with_what_is_in_it(waits):
    cup = {"cylinder": {"radius": 0.03, "height": 0.06}, "xyz": [0.4, 0.2, 0.03], "wall": 0.003, "mass": 0.05}
    objects = {"cup": cup, "die": cube(0.4, 0.2, 0.003, side=0.02, mass=0.01)}
    with dm.Workcell(small_cell(objects, fixtures={"wall": slab(0.4, 0, 0.06, top=0.12)})) as team:
        lifted = team["left"].pick("cup")
        if waits:
            lifted.wait()
        team["left"].place([0.4, -0.2])
        team.wait()
        assert team.state.objects["die"][:3, 3] == pytest.approx([0.4, -0.2, 0.013], abs=0.01)
        assert not team.backend.contacts
