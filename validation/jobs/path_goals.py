"""`visit` and `trace`. Each returns the tick at which it was done, looking from `start` on, and else what is wrong."""

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from validation.jobs.history import TICK
from validation.jobs.solids import UP, degrees_apart, degrees_between, pose_of


def _tools(history, arm):
    return list(history.tools.values()) if arm is None else [history.tools[arm]]


def _speeds(X):
    """Over the tick that ends at each row."""
    return np.linalg.norm(np.diff(X[:, :3, 3], axis=0, prepend=X[:1, :3, 3]), axis=1) / TICK


def _is_near(X, pose, within, within_deg):
    if "xyzw" in pose:
        turn = degrees_apart(X[..., :3, :3], pose_of(pose)[:3, :3])
    else:
        turn = degrees_between(X[..., :3, 2], -UP)
    return (np.linalg.norm(X[..., :3, 3] - pose["xyz"], axis=-1) <= within) & (turn <= within_deg)


def visit(history, start, poses, dwell=0, arm=None, within=0.002, within_deg=2):
    ticks, done = max(1, round(dwell / TICK)), start
    for index, pose in enumerate(poses):
        ends = []
        for X in _tools(history, arm):
            # Poses give only the mean speed of a tick, so the slower of the two beside a pose counts.
            speeds = _speeds(X)
            is_slow = np.minimum(speeds, np.append(speeds[1:], speeds[-1])) < 0.01
            is_there = (_is_near(X, pose, within, within_deg) & is_slow)[start:]
            ends += np.flatnonzero(np.convolve(is_there, np.ones(ticks, int)) == ticks)[:1].tolist()
        if not ends:
            return f"no tool rested at pose {index}"
        done = max(done, start + min(ends))
    return done


def trace(history, start, poses, speed=0.05, arm=None, touch=(), within=0.002, within_deg=2):
    fault = "no tool came to the first pose"
    for X in _tools(history, arm):
        is_first = _is_near(X, poses[0], within, within_deg)
        for begin in start + np.flatnonzero((is_first[:-1] & ~is_first[1:])[start:]):
            lines = _follow(X[begin:], poses, within, within_deg)
            fault = (
                lines if isinstance(lines, str) else _speed_fault(X[begin : begin + len(lines)], lines, poses, speed)
            )
            if fault is None:
                return begin + len(lines) - 1
    return fault


def _follow(X, poses, within, within_deg):
    """The line that the tool is on at each tick, up to the last pose."""
    corners = np.array([pose["xyz"] for pose in poses])
    steps, lines, line = np.diff(corners, axis=0), [], 0
    for X_now in X:
        ahead = slice(line, line + 2)
        offsets = X_now[:3, 3] - corners[:-1][ahead]
        shares = np.clip(np.sum(offsets * steps[ahead], axis=1) / np.sum(steps[ahead] ** 2, axis=1), 0, 1)
        nearest = np.linalg.norm(offsets - shares[:, None] * steps[ahead], axis=1).argmin()
        line, share = line + nearest, shares[nearest]
        wanted = {"xyz": corners[line] + share * steps[line]}
        if all("xyzw" in pose for pose in poses[line : line + 2]):
            ends = Rotation.from_quat([pose["xyzw"] for pose in poses[line : line + 2]])
            wanted["xyzw"] = Slerp([0, 1], ends)(share).as_quat()
        if not _is_near(X_now, wanted, within, within_deg):
            return f"the tool left line {line}"
        lines.append(line)
        if line == len(steps) - 1 and _is_near(X_now, poses[-1], within, within_deg):
            return np.array(lines)
    return f"the tool stopped on line {line}"


def _speed_fault(X, lines, poses, speed):
    corners = np.array([pose["xyz"] for pose in poses])
    headings = np.diff(corners, axis=0)
    headings /= np.linalg.norm(headings, axis=1, keepdims=True)
    # A speed belongs to the middle of its tick, and a corner's time is known only to a tick.
    times = (np.arange(len(X)) - 0.5) * TICK
    counts = (times > 0.2) & (times < times[-1] - 0.2)
    for corner in 1 + np.flatnonzero(degrees_between(headings[:-1], headings[1:]) > 30):
        distances = np.linalg.norm(X[:, :3, 3] - corners[corner], axis=1)
        passed = np.where((lines == corner - 1) | (lines == corner), distances, np.inf).argmin()
        counts &= np.abs(times - passed * TICK) > 0.1 + TICK
    errors = np.where(counts, _speeds(X) / speed - 1, 0)
    worst = np.abs(errors).argmax()
    return f"the speed was {errors[worst]:+.0%} off on line {lines[worst]}" if abs(errors[worst]) > 0.05 else None
