"""The bounds on reach and payload that follow from an arm's description."""

import numpy as np
import pinocchio as pin
import pytest

import duomind_core as dm
from duomind_core.planning.arm_reach import reaches
from duomind_core.planning.payload import payload
from support.vendor_arms import UR5
from validation.pick_trials import CUP

ARMS = {
    "fr3": {},
    "ur5": {"robot": UR5, "tool": CUP | {"xyz": [0.04, 0, 0.1]}},
    "on a rail": {"rail": {"axis": [0, 1, 0], "travel": 1}},
}


def cell_of(arm):
    return dm.Cell.load({"version": 1, "floor": False, "arms": {"a": {"xyz": [1, 2, 0.5], "yaw_deg": 30} | arm}})


@pytest.mark.parametrize("arm", ARMS.values(), ids=ARMS)
def test_the_bound_admits_every_posture_and_little_more(arm):
    cell = cell_of(arm)
    robot, reach = cell.robots["a"], reaches(cell)["a"]
    poses = cell.tool_pose("a", np.random.default_rng(1).uniform(robot.lower, robot.upper, (20_000, len(robot.lower))))
    assert reach.may_reach(poses, np.zeros(3)).all()
    assert all(map(reach.is_near, poses[:500, :3, 3]))
    furthest = poses[poses[:, 2, 3].argsort()[-20:]]
    assert not reach.may_reach(furthest, np.array([0, 0, 0.15])).any()


def test_a_ur5_s_motors_hold_its_payload_in_most_postures_and_not_half_as_much_again():
    mass, model = payload(cell_of({"robot": UR5}), "a"), pin.buildModelFromUrdf(UR5["urdf"])
    data, tip, shares = model.createData(), model.getFrameId("tool0"), []
    for q in np.random.default_rng(2).uniform(-np.pi, np.pi, (300, 6)):
        lift = 9.81 * pin.computeFrameJacobian(model, data, q, tip, pin.LOCAL_WORLD_ALIGNED)[2]
        own = pin.computeGeneralizedGravity(model, data, q)
        shares.append([(np.abs(own + scale * mass * lift) <= model.effortLimit).all() for scale in (1, 1.5)])
    held, overloaded = np.mean(shares, axis=0)
    assert held > 0.9 > overloaded
