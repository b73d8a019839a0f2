"""The mass properties of rigid bodies."""

from collections.abc import Sequence

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.robots.description import Inertial
from duomind_core.cell.solids import Solid

_LEAST_MOMENT = 1e-9  # kg m²


def combined(parts: Sequence[tuple[Array, Inertial]]) -> Inertial:
    """Of one body that is made of these, each at its pose in the body's frame."""
    masses = np.array([part.mass for _, part in parts])
    centres = np.array([X[:3, :3] @ part.centre + X[:3, 3] for X, part in parts])
    offsets = centres - (centre := masses / masses.sum() @ centres)
    spread = offsets.T * masses @ offsets
    own = sum(X[:3, :3] @ part.about_centre @ X[:3, :3].T for X, part in parts)
    return Inertial(float(masses.sum()), centre, own + np.trace(spread) * np.eye(3) - spread)


def spread_evenly(mass: float, solids: Sequence[Solid]) -> Inertial:
    """In the frame that the solids' poses are given in."""
    volume = sum(solid.volume for solid in solids)
    masses = [mass * (solid.volume / volume) for solid in solids]
    parts = zip(masses, solids, strict=True)
    return combined([(solid.pose, Inertial(own, solid.centroid, own * solid.inertia)) for own, solid in parts])


def principal(inertial: Inertial) -> tuple[Array, Array]:
    """The moments, and the pose of their axes. Moments that no body can have, as in many URDFs, become possible."""
    moments, X_body_axes = np.diag(inertial.about_centre), np.eye(4)
    if np.count_nonzero(inertial.about_centre - np.diag(moments)):
        moments, X_body_axes[:3, :3] = np.linalg.eigh(inertial.about_centre)
        X_body_axes[:3, 2] *= np.sign(np.linalg.det(X_body_axes))
    X_body_axes[:3, 3] = inertial.centre
    moments = np.maximum(moments, _LEAST_MOMENT)
    return np.minimum(moments, (1 - 1e-6) * (moments.sum() - moments)), X_body_axes
