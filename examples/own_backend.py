"""A back end of your own: arms without physics, which are always exactly where their trajectories say."""

from collections.abc import Sequence

import numpy as np

import duomind_core as dm

TICK = 20_000_000  # ns


class KinematicBackend:
    traits = dm.Traits(simulated=True)

    def __init__(self, spec: dm.CellSpec, *, seed: int = 0) -> None:
        start = dm.Cell(spec).start
        self._state = dm.Measurement(0, start, np.zeros_like(start), widths=np.full(len(start), 0.08))

    def measure(self) -> dm.Measurement:
        return self._state

    def advance(self, trajectories: Sequence[dm.Trajectory]) -> None:
        stamp = self._state.stamp + TICK
        stamps = np.array([stamp])
        positions, velocities, _ = np.concatenate([trajectory.sample(stamps) for trajectory in trajectories], axis=1)
        widths = np.concatenate([trajectory.widths(stamps) for trajectory in trajectories])
        self._state = dm.Measurement(stamp, positions, velocities, widths)

    def close(self) -> None:
        pass


if __name__ == "__main__":
    with dm.Workcell("tower", backend=KinematicBackend) as team:
        arm = team["FR3_1"]
        X_world_start = arm.state.X_world_tool
        X_world_goal = X_world_start.copy()
        X_world_goal[2, 3] -= 0.1
        arm.move_linear(X_world_goal).wait()
        print(f"The tool went down by {(X_world_start[2, 3] - arm.state.X_world_tool[2, 3]) * 1e3:.0f} mm")
