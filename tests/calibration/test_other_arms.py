"""A UR beside an FR3 is calibrated from what both publish on ROS 2."""

import time

import numpy as np
import pytest

import duomind_core as dm
from duomind_core.calibration.bases import fit_bases
from duomind_core.calibration.touch_capture import collect_touches
from duomind_core.calibration.touches import read_touches
from duomind_core.calibration.uncertainty import errors_between_arms
from duomind_core.transport import cdr
from duomind_core.transport.dds import Participant
from support import ros_wire as wire
from support.ros_robot import repeating
from support.vendor_arms import UR5

PLACES = [[0.5, 0.25, 0.1], [0.55, -0.25, 0.1], [0.6, 0.2, 0.5], [0.5, -0.2, 0.45]]


def pair(ur_pose):
    arms = {"fr3": {"xyz": [0, 0, 0]}, "ur": {"robot": UR5, "tool": {"xyz": [0, 0, 0.1]}} | ur_pose}
    return dm.Cell.load({"version": 1, "arms": arms, "ros2": {"clock": "wall", "timeout": wire.PATIENCE}})


def test_touches_are_collected_from_joint_states(tmp_path):
    rough, true = pair({"xyz": [1.1, 0, 0], "yaw_deg": 180}), pair({"xyz": [1.13, -0.02, 0.01], "yaw_deg": 177})
    tips = {"fr3": true.robots["fr3"].with_tool(np.eye(4) + np.outer([0, 0, 0.009, 0], [0, 0, 0, 1]))}
    joints = {arm: true.row(arm, true.start) for arm in true.arms}

    def guide(request):
        if not request.startswith("Not saved"):
            arm, place = request.split("guide ")[1].split()[0], PLACES[int(request.split("point ")[1][0]) - 1]
            in_base = np.linalg.solve(true.bases[arm], [*place, 1])[:3]
            joints[arm] = tips.get(arm, true.robots[arm]).ik(in_base).q

    with wire.own_network() as network, Participant(network) as participant:
        writers = {arm: participant.ros_writer(f"/{arm}/joint_states", cdr.JOINT_STATE) for arm in true.arms}

        def publish():
            for arm, writer in writers.items():
                writer.write(wire.joint_state(time.time_ns(), true.robots[arm].joint_names[::-1], joints[arm][::-1]))
            time.sleep(0.01)

        with repeating(publish):
            path = tmp_path / "touches.yaml"
            collect_touches(rough, path, [("fr3", "ur")], points=4, tip=None, wait=guide, network=network)
    fit = fit_bases(read_touches(path, rough).in_bases(rough), rough.arms, "fr3", rough.bases["fr3"])
    np.testing.assert_allclose(fit.bases["ur"], true.bases["ur"], atol=1e-4)
    assert errors_between_arms(rough, fit)["fr3", "ur"] < rough.spec.margins.arms

    path.write_text("version: 1\npoints: [{fr3: [0, 0, 0, -1, 0, 1, 0], ur: [0, 0, 0, -1, 0, 1, 0]}]")
    with pytest.raises(dm.InputError, match=r"points\.0\.ur: expected a list of 6 numbers"):
        read_touches(path, rough)
