"""Sightings that another program publishes on /tf: their age, and their noise."""

from dataclasses import replace

import numpy as np
import pytest

import duomind_core as dm
from duomind_core.backends.protocol import Traits
from support.tf_messages import tf_message
from validation.ideal_backend import IdealBackend
from validation.tagged import CUBE, small_cell

LEVEL, HERE = (0, 0, 0, 1), (0, 0, 0)


class Broadcast(IdealBackend):
    """`edges` maps each (parent, child) to a function that gives its translation."""

    traits = Traits(simulated=True)

    def __init__(self, spec, *, seed=0):
        super().__init__(spec, seed=seed)
        self.edges, self.fixed = {}, []

    def measure(self):
        moving = [(*edge, self.stamp, xyz(), LEVEL) for edge, xyz in self.edges.items()]
        fixed, self.fixed = [tf_message([(*edge, 0, xyz, LEVEL)]) for *edge, xyz in self.fixed], []
        return replace(super().measure(), tf=[tf_message(moving)] if moving else (), tf_static=fixed)


def test_a_chain_with_one_stopped_edge_is_stale_by_that_edge_s_name_and_not_absent():
    with dm.Workcell(small_cell({}), backend=Broadcast) as team:
        team.backend.fixed = [("world", "rail", (0.1, 0, 0))]
        team.backend.edges = {("rail", "camera"): lambda: HERE, ("camera", "a"): lambda: CUBE}
        team.sleep(0.5)
        np.testing.assert_allclose(team.live.pose("a", max_age=0.1)[:3, 3], (0.55, 0, 0.025))
        del team.backend.edges["rail", "camera"]
        team.sleep(0.5)
        with pytest.raises(dm.StaleTransformError, match=r"'rail' -> 'camera' is 0\.5 s old"):
            team.live.pose("a", max_age=0.1)
        assert team.live.age("a") == pytest.approx(0.5)
        np.testing.assert_allclose(team.state.centres["a"], (0.55, 0, 0.025))


def test_a_fixed_frame_never_goes_stale_but_the_file_s_pose_is_no_sighting():
    with dm.Workcell(small_cell({}), backend=Broadcast) as team:
        with pytest.raises(dm.StaleTransformError, match="a has not been seen"):
            team.live.pose("a", max_age=100)
        team.backend.fixed = [("world", "a", (0.5, 0, 0.025))]
        team.sleep(1)
        np.testing.assert_allclose(team.live.pose("a", max_age=0.1)[:3, 3], (0.5, 0, 0.025))


def test_noise_is_averaged_and_a_slide_is_motion():
    random = np.random.default_rng(0)
    with dm.Workcell(small_cell({}), backend=Broadcast) as team:
        team.backend.edges = {("world", "a"): lambda: CUBE + random.normal(0, 0.001, 3)}
        errors = []
        team.run_until(lambda: errors.append(np.subtract(team.state.centres["a"], CUBE)), 3)
        assert team.live.objects_still_for >= 3
        assert 1e-4 < np.std(errors) < 5e-4
        team.backend.edges = {("world", "a"): lambda: np.add(CUBE, (0.1 * (team.time - 3), 0, 0))}
        team.sleep(0.5)
        assert team.live.objects_still_for < 0.1
