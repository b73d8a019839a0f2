"""The limit checker that other tests trust sees each kind of breach, and passes legal motion."""

import numpy as np
import pytest

from validation import fr3_limits
from validation.fr3_limits import READY, violations, violations_of_positions

DT = 0.001


def swing(joint, amplitude, rate, dt=DT):
    """One second of a sine about the ready pose: q, dq and ddq."""
    phase = rate * np.arange(0, 1, dt)[:, None]
    size = amplitude * np.eye(7)[joint - 1]
    return READY + size * np.sin(phase), size * rate * np.cos(phase), -size * rate**2 * np.sin(phase)


def kinds(found):
    return [(violation.kind, violation.joint) for violation in found]


@pytest.mark.parametrize(
    ("joint", "amplitude", "rate", "expected"),
    [
        (1, 1.0, 2.61, []),
        (1, 1.0, 2.63, [("speed", 1)]),
        (5, 0.099, 10, []),
        (5, 0.101, 10, [("acceleration", 5)]),
        (7, 9 / 500**2, 500, []),
        (7, 9 / 600**2, 600, [("jerk", 7)]),
    ],
)
def test_derivative_limits(joint, amplitude, rate, expected):
    q, dq, ddq = swing(joint, amplitude, rate)
    assert kinds(violations(q, dq, ddq, DT)) == expected
    assert kinds(violations_of_positions(q, DT)) == expected


@pytest.mark.parametrize("value", [-0.1517, -3.0422, np.nan])
def test_position_breach_names_row_arm_and_joint(value):
    q = np.tile(READY, (5, 2, 1))
    q[3, 1, 3] = value
    found = violations(q, np.zeros_like(q), np.zeros_like(q), DT)[0]
    assert (found.kind, found.joint, found.index) == ("position", 4, (3, 1))


def test_speed_is_limited_only_toward_a_near_limit():
    q = READY.copy()
    q[0] = 2.7501 - 0.12  # sqrt(2 x 6 x 0.12) - 0.3 - 0.001 = 0.899 rad/s
    for speed, expected in (0.898, []), (0.9, [("speed", 1)]), (-2.6, []):
        assert kinds(violations([q], [speed * np.eye(7)[0]], [np.zeros(7)], DT)) == expected


def test_resting_on_a_limit_is_legal():
    for limit in fr3_limits.LOWER, fr3_limits.UPPER:
        assert violations_of_positions(np.tile(limit, (5, 1)), 0.02) == []
