"""Exact distances and contacts of FR3 arms, by coal on the vendor's hulls. It shares no code with the product.

A long motion is judged without visiting each row: a pair is clear over a span of rows if its distances at the two
ends add up to more than it can travel in between. Spans that fail that test are halved.
"""

from functools import cache
from itertools import combinations, pairwise
from typing import NamedTuple

import coal
import numpy as np

from validation.fr3_hulls import LINKS, box_corners, convex, hull_vertices, model, transformed

OPEN_WIDTH = 0.08
TOUCH = 1e-6  # coal's own tolerance
NEAR = 0.03  # below this a bounding-box distance is too loose to be of use
SPAN = 32
CHUNK = 64 * SPAN

# An arm has ten frames: its base, seven joints and two fingers. It has eight coordinates: the last is the width.
FRAMES = 10
CHAIN = [*LINKS, "hand"]
FINGERS = ["leftfinger", "rightfinger"]
EXEMPT = {*pairwise(CHAIN), *combinations(["hand", *FINGERS, "load"], 2), ("link7", "load")}


class Contact(NamedTuple):
    """The two parts are named like "arm0/link5", "arm1/leftfinger", "arm1/load" or "obstacle2"."""

    row: int
    first: str
    second: str


class Part(NamedTuple):
    name: str
    arm: int | None
    frame: int
    shape: coal.CollisionGeometry
    corners: np.ndarray  # in the frame; their hull holds the shape


class MeshOracle:
    """Arms at `bases` (4x4 each) among `obstacles`, holding `loads`.

    An obstacle is ("box", size, pose), ("cylinder", (radius, height), pose) or ("sphere", radius, pose). `loads` has,
    for each arm, None or a box as (size, pose in fr3_hand_tcp).
    """

    def __init__(self, bases, obstacles=(), loads=None):
        self.bases = np.array(bases, dtype=float).reshape(-1, 4, 4)
        self.arms = len(self.bases)
        self.obstacle_poses = np.array([pose for _, _, pose in obstacles], dtype=float).reshape(-1, 4, 4)
        self.parts = []
        for arm, load in zip(range(self.arms), loads or [None] * self.arms, strict=True):
            bodies = _bodies() + ([] if load is None else [_load(*load)])
            self.parts += [Part(name, arm, arm * FRAMES + frame, *solid) for name, frame, *solid in bodies]
        for index, (kind, size, _) in enumerate(obstacles):
            self.parts.append(Part(f"obstacle{index}", None, self.arms * FRAMES + index, *_primitive(kind, size)))

        self.frames = np.array([part.frame for part in self.parts])
        low, high = (np.array([pick(part.corners, axis=0) for part in self.parts]) for pick in (np.min, np.max))
        self.centres, self.halves = (low + high) / 2, (high - low) / 2
        pairs = [(a, b) for a, b in combinations(range(len(self.parts)), 2) if _checked(self.parts[a], self.parts[b])]
        self.pairs = np.array(pairs)
        self.part_levers = np.array([self._levers(part) for part in self.parts])
        self.pair_levers = np.array([self._pair_levers(a, b) for a, b in pairs])
        self.arm_pairs = np.flatnonzero([_of_two_arms(self.parts[a], self.parts[b]) for a, b in pairs])

    def arm_distance(self, Q, widths=None):
        """The least distance between different arms, loads aside: 0 if they overlap, infinite for one arm.

        Q is (arms, 7), or (N, arms, 7) for N answers. Fingers are open unless `widths` says otherwise.
        """
        states = self._states(Q, widths)
        least = np.full(len(states), np.inf)
        for row, X in enumerate(self._frame_poses(states)):
            a, b = self.pairs[self.arm_pairs].T
            X_b_a = _relative(X[self.frames[b]], X[self.frames[a]])
            bounds = self._box_distances(a, b, X_b_a)
            for pair in bounds.argsort():
                if bounds[pair] >= least[row] or least[row] == 0:
                    break
                least[row] = min(least[row], *self._exact_distances(a[[pair]], b[[pair]], X_b_a[[pair]]))
        return least if np.ndim(Q) == 3 else float(least[0])

    def first_contact(self, Q, widths=None, *, between_rows=False):
        """The first Contact of an arm or load with another arm, an obstacle or itself, else None. Q is (N, arms, 7).

        `between_rows` also judges the whole straight joint motion from each row to the next, and counts a contact
        there against the later row.
        """
        states = self._states(Q, widths)
        for start in range(0, max(len(states) - 1, 1), CHUNK):
            if contact := self._search(states[start : start + CHUNK + 1], between_rows):
                return contact._replace(row=start + contact.row)
        return None

    def _states(self, Q, widths):
        Q = np.asarray(Q, dtype=float)
        assert Q.shape[-2:] == (self.arms, 7), f"expected {self.arms} arms of 7 joints, got {Q.shape}"
        widths = np.broadcast_to(OPEN_WIDTH if widths is None else widths, Q.shape[:-1])
        states = np.concatenate([Q, widths[..., None]], axis=-1).reshape(-1, self.arms, 8)
        assert len(states), "no rows to judge"
        assert np.isfinite(states).all(), "a joint or a width is not finite"
        return states

    def _search(self, states, between_rows):
        # Padding with rows at rest makes whole spans, and a row after the last to interpolate toward.
        spans = max(-((1 - len(states)) // SPAN), 1)
        states = np.pad(states, [(0, spans * SPAN + 2 - len(states)), (0, 0), (0, 0)], mode="edge")
        steps = np.abs(np.diff(states, axis=0)).reshape(len(states) - 1, -1)
        odometer = np.cumsum(np.vstack([0 * steps[0], steps]), axis=0)
        X_rows = self._frame_poses(states[:-1])

        def distances(pairs, times):
            a, b = self.pairs[pairs].T
            X, index = X_rows, times.astype(int)
            if (times % 1).any():
                moments, index = np.unique(times, return_inverse=True)
                X = self._frame_poses(_interpolated(states, moments))
            X_b_a = _relative(X[index, self.frames[b]], X[index, self.frames[a]])
            found = self._box_distances(a, b, X_b_a)
            near = found < NEAR
            found[near] = self._exact_distances(a[near], b[near], X_b_a[near])
            return found

        span, pairs = self._overlapping_spans(X_rows, steps[:-1] * between_rows)
        start, length = span * float(SPAN), float(SPAN)
        ends, index = np.unique(np.r_[span, span + 1] * len(self.pairs) + np.r_[pairs, pairs], return_inverse=True)
        at_start, at_end = np.split(distances(ends % len(self.pairs), ends // len(self.pairs) * length)[index], 2)
        first = np.inf, 0
        while len(pairs):
            for times, found in (start, at_start), (start + length, at_end):
                touching = found <= TOUCH
                first = min([first, *zip(np.ceil(times[touching]), pairs[touching], strict=True)])
            if length == 1 and not between_rows:
                break
            moved = _interpolated(odometer, start + length) - _interpolated(odometer, start)
            travel = np.einsum("nj,nj->n", moved, self.pair_levers[pairs])
            unproven = (at_start + at_end <= travel + 2 * TOUCH) & (np.floor(start) + 1 < first[0])
            pairs, start, at_start, at_end = (values[unproven] for values in (pairs, start, at_start, at_end))
            length /= 2
            at_middle = distances(pairs, start + length)
            pairs, start = np.r_[pairs, pairs], np.r_[start, start + length]
            at_start, at_end = np.r_[at_start, at_middle], np.r_[at_middle, at_end]
        if first[0] == np.inf:
            return None
        parts = (self.parts[index] for index in self.pairs[first[1]])
        return Contact(int(first[0]), *(p.name if p.arm is None else f"arm{p.arm}/{p.name}" for p in parts))

    def _overlapping_spans(self, X_rows, steps):
        """The spans and pairs for which the world-aligned boxes round all that the two parts sweep overlap."""
        low, high = np.empty((2, len(X_rows), len(self.parts), 3))
        for index, frame in enumerate(self.frames):
            rows = X_rows[:, frame].reshape(-1, 4)
            centres = (rows @ np.r_[self.centres[index], 1]).reshape(-1, 3)
            halves = (np.abs(rows) @ np.r_[self.halves[index], 0]).reshape(-1, 3)
            low[:, index], high[:, index] = centres - halves, centres + halves
        stray = (steps @ self.part_levers.T).reshape(-1, SPAN, len(self.parts), 1).max(axis=1) / 2 + TOUCH
        low = np.minimum(low[1:].reshape(-1, SPAN, *low.shape[1:]).min(axis=1), low[:-1:SPAN]) - stray
        high = np.maximum(high[1:].reshape(-1, SPAN, *high.shape[1:]).max(axis=1), high[:-1:SPAN]) + stray
        a, b = self.pairs.T
        return np.nonzero(((low[:, a] <= high[:, b]) & (low[:, b] <= high[:, a])).all(axis=2))

    def _frame_poses(self, states):
        """(N, frames, 3, 4) in the world: each arm's frames, then the obstacles'."""
        poses = np.empty((self.arms * FRAMES + len(self.obstacle_poses), len(states), 3, 4))
        poses[self.arms * FRAMES :] = self.obstacle_poses[:, None, :3]
        for arm, base in enumerate(self.bases):
            X = poses[arm * FRAMES : (arm + 1) * FRAMES]
            X[0] = base[:3]
            for frame in range(1, FRAMES):
                placement = model().jointPlacements[frame].homogeneous
                np.matmul(X[min(frame - 1, 7)].reshape(-1, 4), placement, out=X[frame].reshape(-1, 4))
                if frame <= 7:
                    # A turn about z is one complex product on the x and y columns.
                    X[frame].view(complex)[..., 0] *= np.exp(-1j * states[:, arm, frame - 1, None])
                else:
                    X[frame, ..., 3] += X[frame, ..., 1] * states[:, arm, 7, None] / 2
        return poses.swapaxes(0, 1)

    def _box_distances(self, a, b, X_b_a):
        """Lower bounds: the gap between the parts' boxes, along the line from b's box to the centre of a's."""
        R = X_b_a[..., :3]
        centre = np.einsum("nij,nj->ni", R, self.centres[a]) + X_b_a[..., 3] - self.centres[b]
        offset = centre - centre.clip(-self.halves[b], self.halves[b])
        length = np.sqrt(np.einsum("ni,ni->n", offset, offset))
        reach = np.einsum("nj,nj->n", np.abs(np.einsum("ni,nij->nj", offset, R)), self.halves[a])
        return length - reach / np.maximum(length, 1e-12)

    def _exact_distances(self, a, b, X_b_a):
        request, result = coal.DistanceRequest(), coal.DistanceResult()
        request.enable_signed_distance = False
        pose, origin, parts, found = coal.Transform3s(), coal.Transform3s(), self.parts, []
        rotations, translations = X_b_a[..., :3].copy(), X_b_a[..., 3].copy()
        for first, second, R, t in zip(a.tolist(), b.tolist(), rotations, translations, strict=True):
            pose.setTransform(R, t)
            result.clear()
            found.append(coal.distance(parts[first].shape, pose, parts[second].shape, origin, request, result))
        return np.maximum(found, 0)

    def _levers(self, part):
        """The most that a point of the part can move for a unit of each coordinate."""
        levers = np.zeros((self.arms, 8))
        if part.arm is not None:
            frame, corners = part.frame % FRAMES, part.corners
            if frame > 7:
                levers[part.arm, 7] = 0.5
                # Twice the open width leaves room for any width that a test may pass.
                stroke = np.vstack([corners + np.array([0, side * OPEN_WIDTH, 0]) for side in (-1, 1)])
                frame, corners = 7, transformed(model().jointPlacements[frame].homogeneous, stroke)
            lever, reach = np.hypot(*corners.T[:2]).max(), np.linalg.norm(corners, axis=1).max()
            for joint in range(frame, 0, -1):
                levers[part.arm, joint - 1] = lever
                offset = model().jointPlacements[joint].translation
                lever, reach = reach + np.hypot(*offset[:2]), reach + np.linalg.norm(offset)
        return levers.ravel()

    def _pair_levers(self, a, b):
        """Joints that carry both parts do not change their distance."""
        both = (self.part_levers[a] > 0) & (self.part_levers[b] > 0)
        return np.where(both, 0, self.part_levers[a] + self.part_levers[b])


@cache
def _bodies():
    """Each body's name, frame number, shape and vertices in that frame."""
    bodies = []
    for name in CHAIN + FINGERS:
        frame = model().frames[model().getFrameId(f"fr3_{name}")]
        vertices = transformed(frame.placement.homogeneous, hull_vertices()["finger" if name in FINGERS else name])
        bodies.append((name, frame.parentJoint, convex(vertices), vertices))
    return bodies


def _load(size, X_tool_load):
    tool = model().frames[model().getFrameId("fr3_hand_tcp")]
    corners = transformed(tool.placement.homogeneous @ X_tool_load, box_corners(size))
    return "load", tool.parentJoint, convex(corners), corners


def _primitive(kind, size):
    if kind == "box":
        return coal.Box(*map(float, size)), box_corners(size)
    if kind == "cylinder":
        return coal.Cylinder(*map(float, size)), box_corners([2 * size[0], 2 * size[0], size[1]])
    assert kind == "sphere", f"an obstacle is a box, a cylinder or a sphere, not {kind!r}"
    return coal.Sphere(float(size)), box_corners(2 * size)


def _checked(first, second):
    if second.arm is None:
        return first.arm is not None and first.name != "link0"
    return first.arm != second.arm or (first.name, second.name) not in EXEMPT


def _of_two_arms(first, second):
    return second.arm not in (None, first.arm) and "load" not in (first.name, second.name)


def _relative(X_world_b, X_world_a):
    X_world_a[..., 3] -= X_world_b[..., 3]
    return X_world_b[..., :3].swapaxes(1, 2) @ X_world_a


def _interpolated(rows, times):
    before = times.astype(int)
    if not (times % 1).any():
        return rows[before]
    return rows[before] + (times % 1).reshape(-1, *[1] * (rows.ndim - 1)) * (rows[before + 1] - rows[before])
