"""Times placo's differential IK step. It needs an older Pinocchio, so it runs as a script in its own environment.

Usage: python placo_step.py JOB.json, which prints the steps' results and times as JSON.
"""

import json
import sys
from pathlib import Path
from time import perf_counter_ns

import numpy as np
import placo


def main(job):
    robot = placo.RobotWrapper(job["urdf"], placo.Flags.ignore_collisions)
    solver = placo.KinematicsSolver(robot)
    solver.mask_fbase(True)
    solver.dt = 0.02
    solver.enable_joint_limits(True)
    solver.enable_velocity_limits(True)
    task = solver.add_frame_task(job["tip"], np.eye(4))
    task.configure("tool", "soft", 1.0, 1.0)

    def step(q, X):
        """Only the solver's two calls are clocked: handing it the inputs and reading the answer are free."""
        for name, position in zip(job["joint_names"], q, strict=True):
            robot.set_joint(name, position)
        task.T_world_frame = np.array(X)
        start = perf_counter_ns()
        robot.update_kinematics()
        solver.solve(True)
        seconds = (perf_counter_ns() - start) * 1e-9
        return seconds, [robot.get_joint(name) for name in job["joint_names"]]

    passes = [[step(*case) for case in zip(job["starts"], job["targets"], strict=True)] for _ in range(job["rounds"])]
    median = min(np.median([seconds for seconds, _ in steps]) for steps in passes)
    print(json.dumps({"median": median, "answers": [q for _, q in passes[0]]}))


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_text()))
