"""The postures that planned moves choose."""

import numpy as np

import duomind_core as dm
from duomind_core.planning.move_request import Corridor, MoveRequest
from support.small_cells import BENCH, ONE_ARM, pose
from validation.fr3_limits import READY, UPPER


def test_an_arm_does_not_twist_up_over_many_picks():
    """A quarter turn of the third or the fifth joint lays the elbow or the wrist on its side."""
    scene = dm.Controller(dm.Cell.load({"version": 1, "arms": ONE_ARM, "fixtures": BENCH})).planning_scene()
    random, corridor, twists = np.random.default_rng(0), Corridor(0.05, {}), []
    for bearing, distance, yaw in random.uniform((-1.5, 0.35, 0), (1.5, 0.7, 90), (600, 3)):
        x, y = distance * np.cos(bearing), distance * np.sin(bearing)
        grasps = np.array([pose(x, y, 0.03, roll=180, yaw=yaw + turn) for turn in range(0, 360, 90)])
        move = scene.plan("left", MoveRequest(poses=grasps, departure=corridor, approach=corridor)).move
        scene = scene.after([move])
        twists.append(np.abs(move.points[-1, [2, 4]]).max())
    assert max(twists) < np.pi / 2


def test_a_straight_way_out_does_not_creep_along_a_joint_limit():
    """Near the shoulder's singularity, lifting the tool would turn the last joint into its limit."""
    arms = {"left": {"xyz": [0, 0, 0], "joints": [-0.05, 0.35, -0.54, -2.71, 0.96, 2.92, 2.7]}}
    scene = dm.Controller(dm.Cell.load({"version": 1, "arms": arms})).planning_scene()
    move = scene.plan("left", MoveRequest(joints=READY, departure=Corridor(0.05, {}))).move
    assert move.seconds < 3
    assert move.points[:, 6].max() < UPPER[6] - 0.01
