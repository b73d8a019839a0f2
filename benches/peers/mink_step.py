"""One differential IK step in mink, for the vendor's FR3, with a posture task and position and speed limits."""

import mink
import mujoco
import numpy as np

import duomind_core as dm
from duomind_core.cell import fr3
from support.pinocchio_arm import VENDOR_ASSETS
from timing import Calls


def time_mink_step():
    robot = dm.Robot.fr3()
    spec = mujoco.MjSpec.from_file(str(VENDOR_ASSETS / "fr3.xml"))
    for shape in (*spec.geoms, *spec.meshes):
        spec.delete(shape)
    model = spec.compile()
    configuration = mink.Configuration(model)
    hand = mink.FrameTask("hand", "body", position_cost=1.0, orientation_cost=1.0, lm_damping=1e-3)
    posture = mink.PostureTask(model, cost=1e-3)
    fingers = (0.02, 0.02)
    posture.set_target(np.r_[robot.ready, fingers])
    speeds = dict(zip(robot.joint_names, robot.max_speed, strict=True))
    limits = [mink.ConfigurationLimit(model), mink.VelocityLimit(model, speeds)]

    def step(q, X_base_hand):
        configuration.update(q)
        hand.set_target(X_base_hand)
        return configuration.integrate(mink.solve_ik(configuration, [hand, posture], 0.02, "daqp", limits=limits), 0.02)

    random = np.random.default_rng(0)
    starts = robot.ready + random.uniform(-0.5, 0.5, (100, 7))
    at_hand = robot.with_tool(np.linalg.inv(fr3.X_HAND_TCP))
    targets = at_hand.fk(starts + random.uniform(-0.02, 0.02, starts.shape))
    calls = Calls(step, [(np.r_[q, fingers], mink.SE3.from_matrix(X)) for q, X in zip(starts, targets, strict=True)])
    assert np.abs(at_hand.fk(np.array(calls.answers())[:, :7]) - targets).max() < 5e-3
    return calls.measure()
