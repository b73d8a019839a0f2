"""The FR3's joint limits (franka_description 1.0.1, libfranka's speed envelope), typed apart from the product's."""

from typing import NamedTuple

import numpy as np

LOWER = np.array([-2.7437, -1.7837, -2.9007, -3.0421, -2.8065, 0.5445, -3.0159])
UPPER = np.array([2.7437, 1.7837, 2.9007, -0.1518, 2.8065, 4.5169, 3.0159])
MAX_SPEED = np.array([2.62, 2.62, 2.62, 2.62, 5.26, 4.18, 5.26])
MAX_ACCELERATION = 10.0
MAX_JERK = 5000.0
READY = np.array([0, -np.pi / 4, 0, -3 * np.pi / 4, 0, np.pi / 2, np.pi / 4])

ENVELOPE_LOWER = np.array([-2.7501, -1.7918, -2.9065, -3.0481, -2.8101, 0.54092, -3.0196])
ENVELOPE_UPPER = np.array([2.7501, 1.7918, 2.9065, -0.1458, 2.8101, 4.5205, 3.0196])
ENVELOPE_OFFSET = np.array([0.30, 0.20, 0.20, 0.30, 0.35, 0.35, 0.35])
ENVELOPE_DECELERATION = np.array([6.0, 2.585, 3.5, 4.0, 17.0, 5.5, 17.0])
SPEED_RESERVE = 0.001

ROUNDING = 1e-9


class Violation(NamedTuple):
    """The worst breach of one limit by one joint (1 to 7). `index` is its row, then its arm if there are several."""

    kind: str
    joint: int
    index: tuple[int, ...]
    value: float
    limit: float


def speed_bounds(q):
    """The least and the greatest velocity allowed at q. Standing still always is."""

    def toward(distance):
        braking = np.sqrt(2 * ENVELOPE_DECELERATION * np.maximum(distance, 0)) - ENVELOPE_OFFSET
        return np.maximum(np.minimum(MAX_SPEED, braking) - SPEED_RESERVE, 0)

    return -toward(q - ENVELOPE_LOWER), toward(ENVELOPE_UPPER - q)


def violations(q, dq, ddq, dt):
    """The breaches in a trajectory sampled every dt seconds; arrays are (N, 7) or (N, arms, 7). NaN is a breach."""
    q, dq, ddq = _samples(q), _samples(dq), _samples(ddq)
    assert q.shape == dq.shape == ddq.shape
    return _all_breaches(q, dq, speed_bounds(q), ddq, np.diff(ddq, axis=0) / dt, [ROUNDING] * 4)


def violations_of_positions(q, dt):
    """The same from positions alone. A difference is a mean of the derivative, so a legal motion never breaches."""
    q = _samples(q)
    dq, ddq, jerk = (np.diff(q, order, axis=0) / dt**order for order in (1, 2, 3))
    least, greatest = speed_bounds(q)
    over_each_step = np.minimum(least[:-1], least[1:]), np.maximum(greatest[:-1], greatest[1:])
    rounding = [ROUNDING + 1e-14 * (2 / dt) ** order for order in range(4)]
    return _all_breaches(q, dq, over_each_step, ddq, jerk, rounding)


def _samples(values):
    values = np.asarray(values, dtype=float)
    assert values.ndim >= 2, f"expected (N, ..., 7), got {values.shape}"
    assert values.shape[-1] == 7, f"expected (N, ..., 7), got {values.shape}"
    return values


def _all_breaches(q, dq, dq_bounds, ddq, jerk, rounding):
    return [
        *_breaches("position", q, LOWER, UPPER, rounding[0]),
        *_breaches("speed", dq, *dq_bounds, rounding[1]),
        *_breaches("acceleration", ddq, -MAX_ACCELERATION, MAX_ACCELERATION, rounding[2]),
        *_breaches("jerk", jerk, -MAX_JERK, MAX_JERK, rounding[3]),
    ]


def _breaches(kind, values, least, greatest, rounding):
    allowed = np.clip(values, least, greatest)
    excess = np.nan_to_num(np.abs(values - allowed), nan=np.inf)
    for joint in range(7):
        if (excess[..., joint] > rounding).any():
            index = tuple(map(int, np.unravel_index(excess[..., joint].argmax(), values.shape[:-1])))
            yield Violation(kind, joint + 1, index, float(values[*index, joint]), float(allowed[*index, joint]))
