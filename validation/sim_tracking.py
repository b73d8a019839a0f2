"""How closely the simulator's arms follow and yield. `python -m validation.sim_tracking` tries every vendor's."""

import tempfile

import numpy as np
from scipy.interpolate import CubicSpline

import duomind_core as dm
from duomind_core._core import Compliance, Payload
from duomind_core.backends.mujoco import MujocoBackend
from validation.urdf_vendors import VENDORS, accepts, content


class _Measured(MujocoBackend):
    """Notes the largest share of the tracking allowance that a joint's origin or the tool point has used."""

    def __init__(self, cell):
        super().__init__(cell.spec)
        self.robot, self.tracking, self.share = cell.robots["a"], cell.spec.tracking, 0.0

    def _points(self, q):
        return np.array([*self.robot.joint_poses(q), self.robot.fk(q)])[:, :3, 3]

    def advance(self, trajectories):
        super().advance(trajectories)
        state = self.measure()
        q, v, _ = (rows[0] for rows in trajectories[0].sample(np.array([state.stamp])))
        points = self._points(q)
        speeds = np.linalg.norm(self._points(q + 1e-4 * v) - points, axis=1) / 1e-4
        errors = np.linalg.norm(self._points(state.positions[0]) - points, axis=1)
        self.share = max(self.share, (errors / (self.tracking.at_rest + self.tracking.per_speed * speeds)).max())


def vendor_cell(name, folder):
    """With the arm at rest or, if that makes it touch itself, in a random posture that does not."""
    cell, random = dm.Cell.load(keys := content(VENDORS[name], folder)), np.random.default_rng(0)
    q, robot = cell.start[0], cell.robots["a"]
    while not accepts(cell, q):
        q = random.uniform(robot.lower.clip(-np.pi), robot.upper.clip(None, np.pi))
    keys["arms"]["a"]["joints"] = q
    return dm.Cell.load(keys)


def tracking_share(cell, *, moves, seed=0):
    """Over planned moves of the arm `a` to random postures, at full speed. Also the links that touched."""
    robot, random, backend = cell.robots["a"], np.random.default_rng(seed), _Measured(cell)
    with dm.Workcell(cell, backend=backend) as team:
        while moves:
            q = np.clip(
                cell.start[0] + random.uniform(-1.5, 1.5, len(robot.lower)), robot.lower + 0.05, robot.upper - 0.05
            )
            if accepts(cell, q):
                team["a"].move_joints(q).wait()
                moves -= 1
    return backend.share, backend.contact_links


class _Press:
    squeezing, payload = False, Payload()

    def __init__(self, start, end, bound):
        self._path = CubicSpline([0, 1], [start, end], bc_type="clamped")
        self.compliance = Compliance(max_force=bound, reach=0.1)

    def sample(self, stamps):
        times = np.minimum(stamps * 1e-9, 1)
        return self._path(times), self._path(times, 1), self._path(times, 2) * (times < 1)[:, None]

    def widths(self, stamps):
        return np.zeros(len(stamps))


def pressing_forces(cell, *, bound):
    """The force [N] at each tick while a ball on the tool of `a` is sent 8 mm into a wall, in 1 s, and stays."""
    keys = cell.spec.model_dump(exclude_defaults=True)
    keys["arms"]["a"]["tool"] = {"shapes": [{"sphere": 0.01, "xyz": [0, 0, 0.25]}]}
    robot = cell.robots["a"]
    # Many rest postures are singular, and an arm that is bent one way may meet itself or its table.
    bent = (np.clip(cell.start[0] + bend, robot.lower + 0.1, robot.upper - 0.1) for bend in (0.3, -0.3, -0.1))
    with_ball = dm.Cell.load(keys)
    q = next(q for q in bent if accepts(with_ball, q))
    keys["arms"]["a"]["joints"] = q

    def ball(joints):
        return (cell.tool_pose("a", joints) @ [0, 0, 0.25, 1])[:3]

    rates = np.array([robot.fk(q + 1e-6 * row) - robot.fk(q) for row in np.eye(len(q))]) / 1e-6
    step = np.linalg.lstsq(rates[:, :3].reshape(len(q), -1).T, [0] * 11 + [-0.01], rcond=1e-4)[0]
    wall = {"box": [0.03, 0.03, 0.01], "xyz": (ball(q) - [0, 0, 0.017]).tolist()}
    backend = MujocoBackend(dm.Cell.load(keys).spec, unlisted={"wall": wall})
    press, forces = _Press(q, q + step, bound), []
    for _ in range(100):
        backend.advance([press])
        forces.append(np.linalg.norm(backend.measure().forces[0]))
    return np.array(forces)


if __name__ == "__main__":
    for name in VENDORS:
        with tempfile.TemporaryDirectory() as folder:
            arm = vendor_cell(name, folder)
            share, touched = tracking_share(arm, moves=4)
            pressed = pressing_forces(arm, bound=15)
        held = f"{pressed[-20:].min():.1f} to {pressed[-20:].max():.1f} N"
        print(f"{name}: {share:.1%} of the allowance, contacts {touched}; presses {held}, peak {pressed.max():.0f} N")
