"""The whole guarded tick, and how its cost grows with the number of arms."""

import numpy as np
from scipy.spatial.transform import Rotation

import duomind_core as dm
from timing import Calls, Timing
from validation.mesh_oracle import MeshOracle

TICK_NS = 20_000_000
LEAD_IN, TICKS = 100, 1500
STATION_SPACING = 3.0


def stations(arm_count):
    """Copies of the tower's cell side by side, so each arm has the same work whatever their number."""
    tower = dm.Cell.load("tower").spec.model_dump(mode="json", exclude_none=True, exclude_defaults=True)
    cell = {"version": 1, "arms": {}, "fixtures": {}, "zones": {}, "objects": {}}
    for station in range(-(-arm_count // 3)):
        shift = STATION_SPACING * np.array([station % 4, station // 4, 0])
        for key in ("arms", "fixtures", "zones", "objects"):
            for name, part in tower[key].items():
                cell[key][f"{name}_{station}"] = part | {"xyz": (part["xyz"] + shift).tolist()}
    cell["arms"] = dict(list(cell["arms"].items())[:arm_count])
    return dm.Cell.load(cell)


def targets(cell, arm, seconds):
    """The hand weaves and turns over its station's platform, at times into the space of the others."""
    base, phase = cell.bases[arm][:3, 3], 2.1 * (cell.index(arm) % 3)
    centre = STATION_SPACING * np.round(base / STATION_SPACING)
    bearing = np.arctan2(*(base - centre)[1::-1]) + 0.25 * np.sin(1.9 * seconds + phase)
    radius = 0.13 + 0.035 * np.sin((2.3 + 0.1 * phase) * seconds + phase)
    height = 0.55 + 0.04 * np.sin(3.1 * seconds + phase)
    yaw = bearing + np.pi + 0.3 * np.sin(1.3 * seconds + phase)
    X_world_tool = np.tile(np.eye(4), (len(seconds), 1, 1))
    X_world_tool[:, :3, :3] = Rotation.from_euler("z", yaw[:, None]).as_matrix() @ np.diag([1.0, -1.0, -1.0])
    X_world_tool[:, :3, 3] = centre + np.column_stack([radius * np.cos(bearing), radius * np.sin(bearing), height])
    return X_world_tool


class Loop:
    """A user's control loop, on arms that follow their commands exactly."""

    def __init__(self, arm_count):
        self.cell = stations(arm_count)
        ticks = np.arange(LEAD_IN + TICKS)
        poses = [targets(self.cell, arm, ticks * TICK_NS * 1e-9) for arm in self.cell.arms]
        self._cases = [
            (int(tick) * TICK_NS, [(arm, X[tick]) for arm, X in zip(self.cell.arms, poses, strict=True)])
            for tick in ticks
        ]
        self.calls = Calls(self.step, self._cases[LEAD_IN:], reset=self.reset)

    def reset(self):
        self.controller, self.Q = dm.Controller(self.cell), self.cell.start
        for case in self._cases[:LEAD_IN]:
            self.step(*case)

    def step(self, stamp, wanted):
        controller = self.controller
        for arm, X_world_tool in wanted:
            controller.set_pose_target(arm, X_world_tool)
        self.Q = controller.tick(stamp, self.Q)

    def replay(self):
        """Each tick's command, and each arm's state after it."""
        self.reset()
        commands, states = [], []
        for case in self._cases[LEAD_IN:]:
            self.step(*case)
            commands.append(self.Q)
            states.append([self.controller.status(arm).state for arm in self.cell.arms])
        return np.array(commands), np.array(states)


def test_guarded_tick(compare):
    loop = Loop(3)
    commands, states = loop.replay()
    oracle = MeshOracle(list(loop.cell.bases.values()))
    distances = oracle.arm_distance(commands[::10])
    refused = (states == "waiting").any(axis=1).mean()
    assert oracle.first_contact(commands, between_rows=True) is None
    assert distances.min() > loop.cell.spec.margins.arms
    assert np.mean(distances < 0.1) > 0.9
    assert not (states == "fault").any()
    assert 0.1 < refused < 0.9

    job = "guarded tick, three pose-streamed arms"
    quality = f"{np.median(distances) * 1e3:.0f} mm apart at the median; a proposal refused on {refused:.0%} of ticks"
    compare(job, loop.calls, limit=25e-6, statistic="median", quality=quality)
    # A replay does the same work on each tick, so the least of its rounds leaves out what other processes added.
    tail = Timing.of(loop.calls.least_of_each())
    compare(f"{job}, p99.9 of each tick's best of 7", tail, limit=200e-6, statistic="p999")


def test_growth_with_arms(compare):
    """The peer is the cost of three arms, in proportion."""
    loops = {arm_count: Loop(arm_count) for arm_count in (3, 8, 30)}
    for _ in range(5):
        for loop in loops.values():
            loop.calls.measure(rounds=1)
    for arm_count in (8, 30):
        in_proportion = Timing.typical(loops[3].calls.timing().mean * arm_count / 3)
        timing = loops[arm_count].calls.timing()
        compare(f"guarded tick, {arm_count} arms", timing, in_proportion, peer_name="3 arms, in proportion", target=1)
