"""Tool paths, a live cell that follows them, and a judge of what the tool did."""

import numpy as np

from duomind_core.planning.move_request import MoveRequest
from duomind_core.planning.plan_failures import explain
from support.small_cells import pose

TICK = 0.02


def down(points, yaws=0.0):
    return np.array(
        [pose(*xyz, roll=180, yaw=yaw) for xyz, yaw in zip(points, np.resize(yaws, len(points)), strict=True)]
    )


def circle(count=37, centre=(0.45, 0, 0.05), radius=0.1):
    angles = np.linspace(0, 2 * np.pi, count)
    return centre + radius * np.column_stack((np.cos(angles), np.sin(angles), 0 * angles))


def submit(team, arm, **request):
    """The move and its ticket."""
    plan = team.live.controller.planning_scene().plan(arm, MoveRequest(**request))
    assert plan.move, explain(plan.failure, plan.blocker, arm, plan.pose)
    return plan.move, team.live.controller.submit([plan.move])[0]


def watch(team, arm, move, ticket, each_tick=lambda: None):
    """The measured poses of the tool, one a tick, from when it rests before the path."""
    seen = []
    for _ in range(round(move.seconds / TICK) + 1500):
        each_tick()
        team.live.tick()
        if ticket.progress >= move.reserved[0] + 3:
            seen.append(team.live.state.tools[arm])
        if ticket.state != "open":
            break
    assert ticket.state == "done", team.live.controller.status(arm)
    for _ in range(5):
        team.live.tick()
        seen.append(team.live.state.tools[arm])
    return np.array(seen)


def errors(seen, points, speed):
    """The furthest that the tool was from the lines or passed a pose [m], and its worst share off the speed.

    The speed does not count for 0.2 s at each end, nor within 0.1 s of a corner sharper than 30 degrees.
    """
    points, track = np.asarray(points, dtype=float), seen[:, :3, 3]
    strayed = max(_distances(track, points).max(), _distances(points, track).max())
    speeds = np.linalg.norm(np.diff(track, axis=0), axis=1) / TICK
    moving = np.flatnonzero(speeds > 0.1 * speed)
    counts = np.zeros(len(speeds), dtype=bool)
    counts[moving[0] + 10 : moving[-1] - 9] = True
    directions = np.diff(points, axis=0) / np.linalg.norm(np.diff(points, axis=0), axis=1, keepdims=True)
    for corner in points[1:-1][(directions[1:] * directions[:-1]).sum(1) < np.cos(np.radians(30.1))]:
        nearest = np.linalg.norm(track - corner, axis=1).argmin()
        counts[max(nearest - 5, 0) : nearest + 5] = False
    return strayed, np.abs(speeds[counts] / speed - 1).max()


def _distances(points, corners):
    lines, offsets = np.diff(corners, axis=0), points[:, None] - corners[:-1]
    shares = ((offsets * lines).sum(-1) / (lines * lines).sum(-1).clip(1e-18)).clip(0, 1)
    return np.linalg.norm(offsets - shares[..., None] * lines, axis=-1).min(1)
