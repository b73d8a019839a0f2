"""`Cell.clearance` against exact distances between the vendor's hulls."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import duomind_core as dm
from validation.fr3_limits import LOWER, READY, UPPER
from validation.mesh_oracle import MeshOracle


def cell_of(*arms):
    return dm.Cell.load({"version": 1, "arms": {f"arm{index}": arm for index, arm in enumerate(arms)}})


def postures(cell, count):
    return np.random.default_rng(0).uniform(LOWER, UPPER, (count, len(cell.arms), 7))


@pytest.fixture(scope="module")
def tower():
    return dm.Cell.load("tower")


TILTED = Rotation.from_euler("xyz", [2.5, 0.4, 1]).as_quat().tolist()
CELLS = {
    "tower": lambda: dm.Cell.load("tower"),
    "one hangs askew": lambda: cell_of({"xyz": [0, 0, 0]}, {"xyz": [0.3, 0.2, 1.1], "xyzw": TILTED}),
    "far from the origin": lambda: cell_of({"xyz": [49, -49, 49]}, {"xyz": [49, -48.4, 49], "yaw_deg": -90}),
}


@pytest.mark.parametrize("name", CELLS)
def test_it_never_overstates_and_understates_by_at_most_a_tenth_or_30_mm(name):
    cell = CELLS[name]()
    Q = postures(cell, 400)
    exact, found = MeshOracle(list(cell.bases.values())).arm_distance(Q), cell.clearance(Q)
    assert (found <= exact).all()
    assert (found >= exact - 0.03).all()
    assert (found >= 0.9 * exact - 2e-4)[exact > 0].all()
    assert (found[exact == 0] < 0).all()
    assert (exact == 0).sum() > 3
    assert ((exact > 0) & (exact < 0.05)).sum() > 3


def test_it_counts_open_fingers():
    """Two hands point at each other, and their fingers are the nearest parts."""
    q = [0, -0.3, 0, -2.2, 0, 1.9 + np.pi / 2, np.pi / 4]
    cell = cell_of({"xyz": [0, 0, 0]}, {"xyz": [1.25, 0.1, 0], "yaw_deg": 180})
    oracle = MeshOracle(list(cell.bases.values()))
    assert oracle.arm_distance([q, q], widths=0) > oracle.arm_distance([q, q]) + 0.007
    assert cell.clearance([q, q]) == pytest.approx(oracle.arm_distance([q, q]) - 0.003, abs=0.0031)


def test_it_counts_a_tool():
    bare = {"xyz": [0, 0, 0]}, {"xyz": [1.2, 0, 0], "yaw_deg": 180}
    with_ball = bare[0] | {"tool": {"shapes": [{"sphere": 0.05, "xyz": [0.3, 0, 0]}]}}, bare[1]
    assert cell_of(*with_ball).clearance([READY, READY]) < cell_of(*bare).clearance([READY, READY]) - 0.2


def test_it_is_infinite_for_one_arm():
    cell = cell_of({"xyz": [0, 0, 0]})
    assert cell.clearance([READY]) == np.inf
    assert cell.clearance(postures(cell, 9)).tolist() == [np.inf] * 9


@pytest.mark.parametrize("count", [0, 1, 7, 8, 9, 1003])
def test_a_batch_equals_single_calls(tower, count):
    Q = postures(tower, count)
    found = tower.clearance(Q)
    assert found.shape == (count,)
    assert found.tolist() == [tower.clearance(row) for row in Q]


def test_lists_float32_and_strided_arrays_read_the_same(tower):
    Q = postures(tower, 10).astype(np.float32).astype(float)
    for same in Q.tolist(), Q.astype(np.float32), np.asfortranarray(Q), np.repeat(Q, 2, axis=2)[..., ::2]:
        assert np.array_equal(tower.clearance(same), tower.clearance(Q))
        assert tower.clearance(same[3]) == tower.clearance(Q[3])


def test_whole_turns_change_nothing(tower):
    Q = postures(tower, 50)
    assert tower.clearance(Q + 2e6 * np.pi) == pytest.approx(tower.clearance(Q), abs=1e-5)


@pytest.mark.parametrize("shape", [(), (7,), (21,), (2, 7), (3, 6), (7, 3), (5, 2, 7), (1, 1, 3, 7)])
def test_a_wrong_shape_is_refused(tower, shape):
    with pytest.raises(dm.InputError, match=r"Q.*3, 7"):
        tower.clearance(np.zeros(shape))


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_value_that_is_not_finite_is_refused(tower, value):
    Q = postures(tower, 20)
    Q[17, 2, 4] = value
    for bad in Q, Q[17]:
        with pytest.raises(dm.InputError, match="Q"):
            tower.clearance(bad)
