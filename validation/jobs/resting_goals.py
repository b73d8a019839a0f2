"""The goals that hold or not at one tick. Each test returns what is wrong, or None."""

import itertools

import numpy as np
from scipy.spatial.transform import Rotation

from validation.jobs.solids import UP, degrees_apart, degrees_between, pose_of, transformed

RESTING = 0.004
LEVEL_DEG = 5


class Scene:
    """The cell at one tick."""

    def __init__(self, solids, history, tick):
        self.solids, self.history, self.tick = solids, history, tick

    def __getitem__(self, name):
        """The solid, and X_world_solid."""
        solid = self.solids[name]
        return solid, self.history.poses[name][self.tick] if name in self.history.poses else solid.X_world_start

    def centre(self, name):
        solid, X = self[name]
        return solid.centre(X)

    def holders(self, name):
        return self.history.holders[name][self.tick]

    def rests_on(self, name, support):
        (solid, X), (other, X_other) = self[name], self[support]
        centre = solid.centre(X)
        hits = other.hits(X_other, centre, -UP)
        return len(hits) > 0 and abs(centre[2] - hits.min() - solid.underside(X)) <= RESTING


def stack(scene, objects, xy, ordered=False):
    column = sorted(objects, key=lambda name: scene.centre(name)[2])
    if ordered and column != objects:
        return f"the order is {column}"
    for name in column:
        solid, X = scene[name]
        off = np.linalg.norm(solid.centre(X)[:2] - xy)
        if off > min(0.015, solid.size[:2].min() / 4):
            return f"{name} is {off * 1000:.0f} mm from the column"
        if degrees_between(np.abs(X[2, :3]), np.eye(3)).min() > LEVEL_DEG:
            return f"{name} is not level"
    for (below, X_below), (above, X_above) in itertools.pairwise(scene[name] for name in column):
        if abs(above.underside(X_above) - below.top(X_below)) > RESTING:
            return "the column has a gap"
    fixtures = scene.solids.keys() - scene.history.poses.keys()
    return None if any(scene.rests_on(column[0], name) for name in fixtures) else f"{column[0]} is on no fixture"


def put(scene, objects, onto):
    return next((f"{name} does not rest on {onto}" for name in objects if not scene.rests_on(name, onto)), None)


def inside(scene, objects, of, within=np.inf, drop=None):
    container, X = scene[of]
    if X[2, 2] <= 0:
        return f"{of} is upside down"
    half = container.size / 2
    for name in objects:
        local = transformed(np.linalg.inv(X), scene.centre(name))
        spread = np.linalg.norm(local[:2]) if "cylinder" in container.entry else np.abs(local[:2])
        if np.any(spread > half[:2] - container.entry["wall"]) or np.linalg.norm(local[:2]) > within:
            return f"{name} is not between the walls of {of}"
        if local[2] < -half[2] or (local[2] > half[2] and not scene.rests_on(name, of)):
            return f"{name} is above or below {of}"
    return None


def at(scene, object, xyz, within=0.002, within_deg=2, symmetric=False, **rotation):
    solid, X = scene[object]
    off = np.linalg.norm(X[:3, 3] - xyz)
    if off > within:
        return f"{object} is {off * 1000:.1f} mm off"
    if not rotation:
        turn = solid.tilt_deg(X)
    elif symmetric:
        turn = _degrees_from_looking_alike(solid, X[:3, :3], pose_of(rotation)[:3, :3])
    else:
        turn = degrees_apart(X[:3, :3], pose_of(rotation)[:3, :3])
    return f"{object} is {turn:.1f}° off" if turn > within_deg else None


_CUBE_TURNS = Rotation.create_group("O").as_matrix()


def _degrees_from_looking_alike(solid, R, R_wanted):
    if "sphere" in solid.entry:
        return 0
    if "cylinder" in solid.entry:
        return min(degrees_between(R[:, 2], sign * R_wanted[:, 2]) for sign in (-1, 1))
    alike = [turn for turn in _CUBE_TURNS if np.allclose(np.abs(turn) @ solid.size, solid.size)]
    return degrees_apart(R, R_wanted @ np.array(alike if "box" in solid.entry else [np.eye(3)])).min()


def _joint_position(scene, name):
    solid, X = scene[name]
    joint = solid.entry["joint"]
    X_closed = solid.X_world_start
    if "to" in joint:
        parent, X_parent = scene[joint["to"]]
        X_closed = X_parent @ np.linalg.inv(parent.X_world_start) @ X_closed
    X_closed_now = np.linalg.inv(X_closed) @ X
    if "slide" in joint:
        return X_closed_now[:3, 3] @ joint["slide"]
    return Rotation.from_matrix(X_closed_now[:3, :3]).as_rotvec() @ joint["hinge"]


def opened(scene, name):
    lid, X = scene[name]
    if "joint" in lid.entry:
        share = _joint_position(scene, name) / lid.entry["joint"]["open"]
        return f"{name} is {share:.0%} open" if share < 0.8 else None
    container, X_container = scene[lid.entry["covers"]]
    # Convex outlines are apart if some direction separates them.
    angles = np.radians(np.arange(360))
    directions = np.array([np.cos(angles), np.sin(angles), 0 * angles])
    near = (transformed(X, lid.vertices) @ directions).min(axis=0)
    far = (transformed(X_container, container.vertices) @ directions).max(axis=0)
    return None if np.any(near >= far) else f"{name} is over its container"


def closed(scene, name):
    lid, X = scene[name]
    if "joint" in lid.entry:
        position = abs(_joint_position(scene, name))
        return (
            f"{name} is ajar by {position:.3f}"
            if position > (0.005 if "slide" in lid.entry["joint"] else 0.01)
            else None
        )
    container, X_container = scene[lid.entry["covers"]]
    if lid.tilt_deg(X) > LEVEL_DEG or abs(lid.underside(X) - container.top(X_container)) > RESTING:
        return f"{name} does not lie on the rim"
    if np.linalg.norm((lid.centre(X) - container.centre(X_container))[:2]) > 0.015:
        return f"{name} is off the middle"
    if "box" in container.entry:
        corners = container.vertices - np.sign(container.vertices) * container.entry["wall"]
        local = transformed(np.linalg.inv(X) @ X_container, corners)[:, :2]
        if "box" in lid.entry:
            short = np.linalg.norm(np.maximum(np.abs(local) - lid.size[:2] / 2, 0), axis=1)
        else:
            short = np.linalg.norm(local, axis=1) - lid.size[0] / 2
        if short.max() > 0.015:
            return f"{name} leaves a corner open"
    return None


def hung(scene, object, on):
    (solid, X), (stand, X_stand) = scene[object], scene[on]
    X_loop, X_hook = solid.point(X, "loop"), stand.point(X_stand, "hook")
    offset, slant = X_loop[:3, 3] - X_hook[:3, 3], X_hook[:3, 0] @ X_loop[:3, 0]
    if np.linalg.norm(offset) > 0.06:
        return f"{object} is not at the hook"
    if abs(slant) < 0.1:
        return f"the loop of {object} lies along the hook"
    crossing = X_hook[:3, 3] + X_hook[:3, 0] * (offset @ X_loop[:3, 0]) / slant
    around = [sign * X_loop[:3, axis] for axis in (1, 2) for sign in (-1, 1)]
    if not all(len(solid.hits(X, crossing, direction)) for direction in around):
        return f"the hook misses the loop of {object}"
    support = next((name for name in scene.solids if name != object and scene.rests_on(object, name)), None)
    return f"{object} stands on {support}" if support else None


def held(scene, object, by=1, raised=None, over=None, within=0.05):
    solid, X = scene[object]
    if scene.holders(object) < by:
        return f"{scene.holders(object)} arms hold {object}"
    rise = solid.centre(X)[2] - solid.centre(solid.X_world_start)[2]
    if raised is not None and rise < raised:
        return f"{object} is raised by {rise * 1000:.1f} mm"
    if over is not None and np.linalg.norm((solid.centre(X) - scene.centre(over))[:2]) > within:
        return f"{object} is not over {over}"
    return None


def struck(scene, object, tool, within=0.025):
    if not scene.holders(tool):
        return f"no arm holds {tool}"
    (hammer, X_hammer), (solid, X) = scene[tool], scene[object]
    X_head = hammer.point(X_hammer, "head")
    face = X_head[:3, 3] - X_head[:3, 2] * hammer.hits(X_hammer, X_head[:3, 3], -X_head[:3, 2]).max(initial=0)
    is_on_top = abs(face[2] - solid.top(X)) <= RESTING and np.linalg.norm((face - solid.centre(X))[:2]) <= within
    return None if is_on_top else f"{tool} is not on {object}"
