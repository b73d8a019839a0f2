"""Where a cup seals, and what it bears."""

import numpy as np
import pytest

import duomind_core as dm
from duomind_core.cell.grippers.spec import ToolSpec
from duomind_core.cell.solids import ObjectSpec
from support import mesh_shapes
from validation.pick_trials import CUP

cup = ToolSpec(**CUP).cup


def test_every_spot_on_a_jig_keeps_the_lip_off_its_pocket_s_edge(tmp_path):
    mesh_shapes.jig().export(path := tmp_path / "jig.stl")
    item = ObjectSpec(mesh=str(path), xyz=(0, 0, 0))
    spots = np.array([grasp.X_object_tcp[:3, 3] for grasp in cup.grasps(item) if grasp.X_object_tcp[2, 2] < -0.99])
    from_pocket = np.abs(spots[:, :2] - 0.06).max(1)
    assert (np.abs(from_pocket - 0.04) >= cup.radius).all()
    assert spots[:, 2] == pytest.approx(np.where(from_pocket < 0.04, 0.02, 0.05) + cup.standoff)
    # The centre of mass lies too near the pocket, so the first spot is the nearest one beside that.
    assert spots[0, :2] == pytest.approx([0.1 + cup.radius, 0.06], abs=0.005)


def test_it_holds_nothing_with_its_lip_over_an_edge_or_off_the_surface():
    box = ObjectSpec(box=(0.1, 0.1, 0.02), xyz=(0, 0, 0))

    def holds(x, gap):
        X_tcp_object = np.eye(4)
        X_tcp_object[:3, 3] = x, 0, 0.01 + gap
        return cup.holds(box, X_tcp_object, 0.0)

    assert [holds(0, 0), holds(0.037, 0.001), holds(0.043, 0), holds(0, 0.005)] == [True, True, False, False]


@pytest.mark.parametrize("shape", [{"box": (0.02, 0.02, 0.3)}, {"sphere": 0.03}, "washer"])
def test_it_finds_no_spot_on_what_is_narrow_round_or_holed(tmp_path, shape):
    if shape == "washer":  # The lip would fit round its hole.
        mesh_shapes.bushing(bore=0.003, radius=0.015, height=0.004).export(tmp_path / "washer.stl")
        shape = {"mesh": str(tmp_path / "washer.stl")}
    with pytest.raises(dm.InputError, match="no side has a flat spot 26 mm across"):
        cup.grasps(ObjectSpec(xyz=(0, 0, 0), **shape))


def test_the_seal_bears_less_sideways_and_off_centre():
    full, none = 60_000 * np.pi * 0.012**2, np.zeros(3)
    assert cup.load(np.array([0, 0, full]), none) == pytest.approx(1)
    assert cup.load(np.array([0.5 * full, 0, 0]), none) == pytest.approx(1)
    assert cup.load(np.array([0, 0, full / 2]), np.array([0.012 * full / 2, 0, 0])) == pytest.approx(1)
    assert cup.load(np.array([0, 0, -100.0]), none) == 0


@pytest.mark.parametrize(("suction", "key"), [({"radius": 12}, "radius"), ({"radius": 0.01, "vacuum": 60}, "vacuum")])
def test_a_figure_in_the_wrong_unit_is_refused(suction, key):
    with pytest.raises(dm.CellError) as caught:
        dm.Cell.load({"version": 1, "arms": {"a": {"xyz": [0, 0, 0], "tool": {"suction": suction}}}})
    assert caught.value.key == f"arms.a.tool.suction.{key}"


def test_hold_switches_a_streamed_cup_and_widths_and_policies_are_refused():
    block = {"box": [0.04] * 3, "xyz": [0.5, 0, 0.02]}
    cell = dm.Cell.load({"version": 1, "arms": {"a": {"xyz": [0, 0, 0], "tool": CUP}}, "objects": {"block": block}})
    controller = dm.Controller(cell)
    for tick, (load, is_on) in enumerate([("block", True), (None, False)]):
        controller.hold("a", load)
        controller.set_joint_chunk("a", cell.start, period=0.1)
        controller.tick(tick * 20_000_000, cell.start)
        assert controller.trajectory("a").squeezing == is_on
    with pytest.raises(dm.InputError, match="a has a suction cup"):
        controller.set_gripper("a", 0)
    with pytest.raises(dm.InputError, match="a has a suction cup"):
        controller.set_joint_chunk("a", cell.start, period=0.1, widths=[0])
    with pytest.raises(dm.InputError, match="a has a suction cup, which a policy cannot switch"):
        dm.Workcell(cell, policy="unused:factory", policy_profile="droid")
