"""How wrong fitted bases may be away from the touched points, where a small turn has a long lever."""

from itertools import combinations

import numpy as np

from duomind_core.arrays import Array
from duomind_core.calibration.bases import BaseFit, displacement_jacobian
from duomind_core.cell.cell import Cell

CONFIDENCE = 0.99
_SAMPLES = 400


def errors_between_arms(cell: Cell, fit: BaseFit) -> dict[tuple[str, str], float]:
    """For each pair that can meet, what the margin between them must cover [m].

    That is the bound on the fit's error wherever both reach, plus the largest gap, which no base pose explains.
    """
    errors = {}
    for first, second in combinations(cell.arms, 2):
        places = _shared_boundary(*_reach(cell, fit, first), *_reach(cell, fit, second))
        if len(places):
            errors[first, second] = _bound(fit, first, second, places) + float(fit.gaps.max())
    return errors


def error_in_world(cell: Cell, fit: BaseFit, arm: str) -> float:
    """The bound on the fit's error over the arm's whole reach, against the reference arm and so the fixtures [m]."""
    centre, radius = _reach(cell, fit, arm)
    return _bound(fit, arm, fit.reference, centre + radius * _directions())


def confidence_radius(freedom: int) -> float:
    """The radius, in estimated standard deviations, of the region that holds all six errors of a pose at once.

    Its square is 6 times a quantile of Fisher's F(6, freedom), whose tail is a finite sum.
    """
    half, low, high = freedom / 2, 0.0, 1.0
    for _ in range(60):
        x = (low + high) / 2
        tail = x**half * (1 + half * (1 - x) + half * (half + 1) / 2 * (1 - x) ** 2)
        low, high = (x, high) if tail < 1 - CONFIDENCE else (low, x)
    return float(np.sqrt(freedom * (1 - x) / x))


def _bound(fit: BaseFit, first: str, second: str, places: Array) -> float:
    J = displacement_jacobian(places)
    variance = np.linalg.eigvalsh(J @ fit.relative_covariance(first, second) @ J.swapaxes(1, 2)).max()
    return confidence_radius(fit.freedom) * float(np.sqrt(variance))


def _reach(cell: Cell, fit: BaseFit, arm: str) -> tuple[Array, float]:
    """A ball around the shoulder. The links' lengths in a row exceed the true reach by more than the hand's width."""
    model = cell.builds[arm]
    shoulder, *others = model.robot.chain
    offsets = [joint.X_parent_joint for joint in others] + [model.robot.X_last_tool]
    offsets += [model.gripper.X_tip_tcp] if model.gripper else []
    slides = (model.description.travel(joint.name) for joint in model.robot.chain if joint.prismatic)
    travel = sum(max(abs(slide.start), abs(slide.end)) for slide in slides)
    tool = cell.spec.arms[arm].tool
    beyond = [np.linalg.norm(shape.xyz) + np.linalg.norm(shape.half_extents) for shape in tool.shapes] if tool else []
    radius = sum(np.linalg.norm(X[:3, 3]) for X in offsets) + max([np.linalg.norm(cell.tools[arm][:3, 3]), *beyond])
    return (fit.bases[arm] @ shoulder.X_parent_joint)[:3, 3], float(radius + travel)


def _shared_boundary(centre: Array, radius: float, other: Array, other_radius: float) -> Array:
    """Points on the surface of two balls' overlap. The error is convex in the place, so it is largest there."""
    distance = float(np.linalg.norm(other - centre))
    if distance >= radius + other_radius:
        return np.empty((0, 3))
    if distance <= abs(radius - other_radius):
        return centre + radius * _directions() if radius < other_radius else other + other_radius * _directions()
    axis = (other - centre) / distance
    along = (distance**2 + radius**2 - other_radius**2) / (2 * distance)
    sideways = _directions() - np.outer(_directions() @ axis, axis)
    sideways /= np.linalg.norm(sideways, axis=1, keepdims=True)
    rim = centre + along * axis + np.sqrt(radius**2 - along**2) * sideways
    ours, theirs = centre + radius * _directions(), other + other_radius * _directions()
    return np.vstack([rim, ours[(ours - centre) @ axis > along], theirs[(theirs - centre) @ axis < along]])


def _directions() -> Array:
    """Unit vectors, evenly spread along a golden spiral."""
    steps = np.arange(_SAMPLES) + 0.5
    z, angle = 1 - 2 * steps / _SAMPLES, np.pi * (3 - np.sqrt(5)) * steps
    return np.column_stack([np.sqrt(1 - z**2) * np.cos(angle), np.sqrt(1 - z**2) * np.sin(angle), z])
