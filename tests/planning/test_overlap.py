"""Solids that a cell file puts inside one another are refused, and those that touch are not."""

import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import duomind_core as dm
from duomind_core.backends.mujoco import MujocoBackend
from duomind_core.cell.scene_state import CONTACT
from duomind_core.planning.check import check_cell, check_start
from duomind_core.planning.overlap import check_overlaps
from support.small_cells import BENCH, ball, can, cube, put, slab, small_cell, stack
from support.urdf_arms import facing, write_six

BIN = {"box": [0.2, 0.2, 0.1], "xyz": [0.5, 0, 0.05], "wall": 0.005}
POT = {"cylinder": {"radius": 0.1, "height": 0.1}, "xyz": [0.5, 0, 0.05], "wall": 0.005}
HANDLE = {"parts": [{"box": [0.1, 0.02, 0.02], "xyz": [0.07, 0, 0]}]}
SLIDING = {
    "joint": {"slide": [1, 0, 0], "open": 0.2, "start": 0.1},
    "grasps": [{"xyz": [0, 0, 0], "across": [0, 1, 0]}],
}
REFUSED = {
    r"objects.a.xyz: the bottom of a overlaps bench by 50 mm; `xyz` is a shape's centre": {
        "a": BIN | {"xyz": [0.5, 0, 0]}
    },
    r"objects.a.xyz: it overlaps the base of left by \d+ mm$": {"a": can(0.02, 0.03)},
    r"objects.b.xyz: it overlaps a by 10 mm$": {"a": ball(0.5, 0), "b": ball(0.53, 0)},
    r"objects.b.xyz: it overlaps a by 8 mm$": {"a": cube(0.5, 0, yaw_deg=45), "b": cube(0.54, 0)},
    r"objects.b.xyz: it overlaps the wall of a by 10 mm$": {"a": BIN, "b": cube(0.61, 0)},
    r"objects.b.xyz: the wall of b overlaps a": {"a": cube(0.58, 0, 0.005), "b": POT},
    r"objects.b.xyz: it overlaps the bottom of a by 5 mm$": {"a": BIN, "b": cube(0.5, 0)},
    r"objects.b.xyz: it overlaps part 0 of a by 10 mm$": {"a": cube(0.4, 0) | HANDLE, "b": cube(0.53, 0)},
    r"objects.b.xyz: it overlaps a by 40 mm$": {"a": cube(0.4, 0) | SLIDING, "b": cube(0.5, 0)},
    r"objects.b.xyz: it overlaps a by 3 mm$": {"a": slab(0.5, 0, 0.1, 0.003), "b": slab(0.5, 0, 0.1, 0.003)},
}
ACCEPTED = {
    "rounded": {"a": {"box": [0.045] * 3, "xyz": [0.5, 0, 0.02]}, "b": {"sphere": 0.0125, "xyz": [0.5, 0, 0.055]}},
    "a decal": {"a": {"cylinder": {"radius": 0.1, "height": 0.001}, "xyz": [0.5, 0, 0]}, "b": cube(0.5, 0)},
    "in a bin": {"a": BIN | {"yaw_deg": 30}, "b": cube(0.55, 0, 0.005)},
    "nested": {"a": BIN, "b": POT | {"cylinder": {"radius": 0.09, "height": 0.1}, "xyz": [0.5, 0, 0.055]}},
    "off a corner": {"a": cube(0.5, 0), "b": ball(0.535, 0.035)},
    "under a handle": {"a": cube(0.4, 0, side=0.08) | HANDLE, "b": cube(0.48, 0, side=0.03)},
    "beside the base": {"a": can(0.095, 0)},
    "joined": {"a": cube(0.4, 0, side=0.2), "b": cube(0.35, 0) | SLIDING | {"joint": SLIDING["joint"] | {"to": "a"}}},
}


@pytest.mark.parametrize("message", REFUSED)
def test_the_two_pieces_and_the_depth_are_named(message):
    with pytest.raises(dm.CellError, match=message):
        check_start(small_cell(REFUSED[message]))


@pytest.mark.parametrize("case", ACCEPTED)
def test_what_touches_or_lies_near_is_accepted_and_stays_where_it_is(case):
    with dm.Workcell(small_cell(ACCEPTED[case])) as team:
        for _ in range(10):
            team.tick()
            for name, X_world in team.state.objects.items():
                assert X_world[:3, 3] == pytest.approx(team.cell.solids[name].start_pose[:3, 3], abs=0.006)


@pytest.mark.parametrize("start", [dm.run, dm.Workcell])
def test_nothing_starts_with_an_overlap(start):
    with pytest.raises(dm.CellError, match="overlaps bench"):
        start(small_cell({"a": cube(0.45, 0.25), "bin": BIN | {"xyz": [0.35, 0, 0]}}, stack("a", xy=(0.45, -0.25))))


def test_a_column_in_which_every_number_is_rounded_down_is_not_thrown():
    column = {f"c{index}": {"box": [0.043] * 3, "xyz": [0.6, 0.4, 0.02 + 0.04 * index]} for index in range(6)}
    with dm.Workcell(small_cell(column)) as team:
        for _ in range(15):
            team.tick()
            assert team.state.objects["c5"][:3, 3] == pytest.approx([0.6, 0.4, 5.5 * 0.043], abs=0.002)


def random_object(random):
    size = random.uniform(0.03, 0.12, 3).tolist()
    shapes = {"box": size}, {"cylinder": {"radius": size[0] / 2, "height": size[1]}}, {"sphere": size[0] / 2}
    shape = shapes[random.integers(3)]
    hollow = {"wall": 0.004} if "sphere" not in shape and random.random() < 0.3 else {}
    xyz = (random.uniform(-0.05, 0.05, 3) + [0.8, 0, 0.5]).tolist()
    return shape | hollow | {"xyz": xyz, "xyzw": Rotation.random(rng=random).as_quat().tolist()}


def test_verdicts_agree_with_the_distances_of_mujoco():
    random, verdicts = np.random.default_rng(0), []
    for _ in range(60):
        cell = small_cell({"a": random_object(random), "b": random_object(random)})
        model = MujocoBackend(cell.spec).model
        mujoco.mj_kinematics(model, data := mujoco.MjData(model))
        first, second = (np.flatnonzero(model.geom_bodyid == model.body(f"object{index}").id) for index in range(2))
        depth = -min(mujoco.mj_geomDistance(model, data, one, other, 1, None) for one in first for other in second)
        try:
            check_overlaps(cell)
        except dm.CellError:
            assert depth > CONTACT - 2e-4
            verdicts.append(True)
        else:
            assert depth < CONTACT + 2e-4
            verdicts.append(False)
    assert 10 < sum(verdicts) < 50


def test_a_base_may_be_a_little_under_the_top_of_a_fixture_and_fixtures_may_overlap():
    check_start(small_cell({}, arms={"left": {"xyz": [0, 0, -0.005]}}, fixtures={"post": cube(1, 0, -0.02)}))
    with pytest.raises(dm.CellError, match=r"arms\.left\.xyz: the base of left overlaps bench by 50 mm; `xyz` is"):
        check_start(small_cell({}, bench={"bench": BENCH["bench"] | {"xyz": [0, 0, 0]}}))


def test_the_base_of_a_urdf_arm_has_its_own_shape(tmp_path):
    cell = facing(write_six(tmp_path), None)
    check_overlaps(dm.Cell.load(cell | {"objects": {"it": ball(-0.071, 0)}}))
    with pytest.raises(dm.CellError, match="it overlaps the base of a by 10 mm"):
        check_overlaps(dm.Cell.load(cell | {"objects": {"it": ball(-0.06, 0)}}))


def tilted(degrees, **shape):
    return shape | {"xyzw": Rotation.from_euler("x", degrees, degrees=True).as_quat().tolist()}


@pytest.mark.parametrize(
    ("y", "goal", "where"),
    [
        (0.25, stack("a", xy=(0.45, -0.25)), "6.5 mm above where a lies"),
        (0.6, stack("a", xy=(0.45, -0.25)), "10.9 mm above where the stack is to stand"),
        (0.6, put("a", onto="table"), "8.7 mm above its middle"),
    ],
)
def test_the_tilt_of_a_table_is_named(y, goal, where):
    table = {"table": tilted(0.5, box=[2, 2, 0.1], xyz=[0, 0, -0.05])}
    cell = small_cell({"a": cube(0.3, y, y * np.radians(0.5))}, goal, bench=table)
    with pytest.raises(dm.CellError, match=rf"fixtures\.table\.xyzw: table is tilted by 0\.5 degrees, .* {where}"):
        check_cell(cell)


def test_a_table_that_is_all_but_level_will_do():
    table = {"table": tilted(0.1, box=[2, 2, 0.1], xyz=[0, 0, -0.05])}
    assert dm.run(small_cell({"a": cube(0.45, 0.25, 0.0004)}, stack("a", xy=(0.45, -0.25)), bench=table)).success
