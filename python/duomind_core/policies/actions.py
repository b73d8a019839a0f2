"""From a policy's reply to joint positions and finger openings, as a profile declares."""

from collections.abc import Mapping
from math import ceil
from typing import Any

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.robots.robot import Robot, middles
from duomind_core.errors import ProtocolError
from duomind_core.policies.profile import MAX_STEPS, Profile
from duomind_core.runtime.live_cell import TICK

# A model strays a little outside its range, and is clipped. Far outside it, the numbers mean something else.
_JOINT_SLACK = 0.1  # rad
_TIMES_THE_RANGE = 5.0
_SPARE_IK_STEPS = 3


def read_chunk(reply: Any, profile: Profile, robots: Mapping[str, Robot]) -> dict[str, Array]:
    """Each arm's columns of the reply's actions. Raises ProtocolError if any part cannot be what the profile says."""
    if not isinstance(reply, Mapping) or "actions" not in reply:
        raise ProtocolError("the reply is not a map with the key `actions`")
    try:
        given = np.asarray(reply["actions"])
    except (TypeError, ValueError):
        raise ProtocolError("`actions` is not an array") from None
    if given.dtype.kind not in "iuf":
        raise ProtocolError(f"`actions` holds {given.dtype.name}, not numbers")
    in_joints = profile.action != "tool_deltas"
    widths = [(profile.columns_for(len(robot.lower)) if in_joints else 6) + 1 for robot in robots.values()]
    actions = np.atleast_2d(given)
    if actions.ndim != 2 or actions.shape[1] != sum(widths) or not 0 < len(actions) <= MAX_STEPS:
        raise ProtocolError(f"`actions` has shape {given.shape}; the profile needs (1 to {MAX_STEPS}, {sum(widths)})")
    if not np.isfinite(actions).all():
        raise ProtocolError("`actions` holds NaN or infinity")
    chunks = dict(zip(robots, np.split(actions.astype(float), np.cumsum(widths)[:-1], axis=1), strict=True))
    for arm, robot in robots.items():
        if in_joints:
            chunks[arm] = chunks[arm][:, [*range(len(robot.lower)), -1]]
        _check_range(chunks[arm], profile, robot)
    return chunks


def _check_range(chunk: Array, profile: Profile, robot: Robot) -> None:
    ends = profile.gripper.open, profile.gripper.closed
    middle, reach = np.full(chunk.shape[1], 0.0), np.full(chunk.shape[1], _TIMES_THE_RANGE * profile.clip)
    middle[-1], reach[-1] = sum(ends) / 2, _TIMES_THE_RANGE * abs(ends[0] - ends[1]) / 2
    if profile.action == "joint_positions":
        middle[:-1] = np.array(middles(robot.joints)) / profile.scale
        reach[:-1] = ((robot.upper - robot.lower) / 2 + _JOINT_SLACK) / profile.scale
    for step, column in np.argwhere(np.abs(chunk - middle) > reach)[:1]:
        low, high = middle[column] - reach[column], middle[column] + reach[column]
        raise ProtocolError(
            f"action {step}, column {column} is {chunk[step, column]:g}, outside {low:.3g} to {high:.3g}"
        )


def openings(chunk: Array, profile: Profile, max_width: float) -> Array:
    """Between the fingers at each step [m]."""
    gripper = profile.gripper
    share = np.clip((chunk[:, -1] - gripper.closed) / (gripper.open - gripper.closed), 0, 1)
    return np.where(share >= 0.5, max_width, 0.0) if gripper.binary else np.array(max_width * share)


def joint_path(chunk: Array, profile: Profile, robot: Robot, q_now: Array, executed: float) -> Array:
    """Positions for the steps from `int(executed)` on. Offsets start at `q_now`, with what is left of the first."""
    motion = chunk[int(executed) :, :-1]
    if profile.action == "joint_positions":
        positions = np.clip(motion * profile.scale, robot.lower, robot.upper)
        # Playback interpolates, so an action that wraps at pi would swing a continuous joint through zero.
        return np.where(robot.continuous, np.unwrap(positions, axis=0), positions)
    offsets = np.clip(motion, -profile.clip, profile.clip) * profile.response
    offsets[0] *= 1 - executed % 1
    if profile.action == "joint_deltas":
        path: Array = q_now + profile.scale * offsets.cumsum(axis=0)
        return np.clip(path, robot.lower, robot.upper)
    return _follow_tool(offsets, profile, robot, q_now)


def _follow_tool(offsets: Array, profile: Profile, robot: Robot, q: Array) -> Array:
    """Along and about the base's axes. Damped steps never jump to another branch, as a full solution might."""
    from pinocchio import exp3

    path = np.empty((len(offsets), len(q)))
    for step, offset in enumerate(offsets):
        X_base_tool = robot.fk(q)
        X_base_tool[:3, 3] += profile.scale * offset[:3]
        X_base_tool[:3, :3] = exp3(profile.rotation_scale * offset[3:]) @ X_base_tool[:3, :3]
        for _ in range(ceil(profile.period / TICK) + _SPARE_IK_STEPS):
            q = robot.ik_step(q, X_base_tool)
        path[step] = q
    return path
