"""Chooses which of an arm's own links are kept apart, by their meshes.

A pair is left out only if it is adjacent, provably never meets, touches in every posture, or is named by the user.
"""

from collections.abc import Collection, Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from duomind_core import _core
from duomind_core.arrays import Array
from duomind_core.cell.joint import Joint
from duomind_core.cell.robots.robot import Robot
from duomind_core.cell.robots.urdf import Urdf
from duomind_core.errors import CellError

# Random postures: to sort the pairs, and to look for one in which a pair does not touch.
_POSTURES, _SEARCHED_POSTURES = 128, 4096
# Nearer than this [m], two links' spheres seldom clear each other, so the guard has to look at their meshes.
_CLOSE = 0.03
# Checks for proving that a pair never meets. An unproved pair is guarded, which costs little unless it is close.
_BUDGET, _CLOSE_BUDGET = 300, 200_000
# A pair that the guard would refuse in over this share of its free postures is tight, and does without the margin [m].
_TIGHT_SHARE, _MARGIN = 0.15, 0.003


class LinkShapes(NamedTuple):
    """A link's collision shapes, in the frame of its body."""

    name: str
    body: int  # the core's number
    mesh: _core.Mesh
    hulls: Sequence[Array]  # the corners of each shape's hull
    solids: Sequence[Array]  # for each shape that fills its hull, rows (normal, -offset) of the faces
    swept: bool  # it hangs on a joint that the arm does not drive, so this is all that it can pass through


class SelfPairs:
    """`guarded` holds pairs of indices into `links`, and `tight` those of them that keep no margin.

    A posture is the joints, then how far the fingers are open, from 0 to 1.
    """

    def __init__(
        self,
        urdf: Urdf,
        robot: Robot,
        links: Sequence[LinkShapes],
        *,
        openings: Mapping[int, Array],
        may_touch: Collection[tuple[str, str]],
        distance: float,
    ) -> None:
        """`links` go from the base outward. `openings` are how the fingers slide. The guard keeps `distance`."""
        self._robot, self._links, self._openings, self._may_touch = robot, links, openings, may_touch
        self._last = len(robot.joints)
        self._lower = np.append(np.where(robot.continuous, 0, robot.lower), 0)
        turn = [np.inf if joint.prismatic else 2 * np.pi for joint in robot.joints]
        self._span = np.append(np.minimum(robot.upper - robot.lower, turn), 1)
        self._postures = self._lower + self._span * np.random.default_rng(0).random(
            (_SEARCHED_POSTURES, self._last + 1)
        )
        left_out = {*map(frozenset, may_touch), *map(frozenset, urdf.adjacent_links())}
        self.guarded: list[tuple[int, int]] = []
        self.tight: list[tuple[int, int]] = []
        jammed = []
        for (first, near), (second, far) in combinations(enumerate(links), 2):
            if not self._joints_between(near, far) or {near.name, far.name} in left_out:
                continue
            X_near_far = self._poses(near, far, self._postures[:_POSTURES])
            free = _free(near, far, X_near_far)
            if not free.any() and not (near.swept or far.swept):
                X_near_far = self._poses(near, far, self._postures)
                if not (free := _free(near, far, X_near_far)).any():
                    continue
            if free.all():
                close = near.mesh.clears(far.mesh, X_near_far, _CLOSE).mean() < 0.75
                if self._never_meet(near, far, _CLOSE_BUDGET if close else _BUDGET):
                    continue
            self.guarded.append((first, second))
            if (~near.mesh.clears(far.mesh, X_near_far[free], distance)).sum() > _TIGHT_SHARE * free.sum():
                self.tight.append((first, second))
            if near.mesh.clears(far.mesh, X_near_far[free], distance - _MARGIN).sum() <= free.sum() / 2:
                jammed.append((near, far))
        if jammed:
            cause = (
                f"keeping {(distance - _MARGIN) * 1e3:g} mm between these links would jam the arm, and they may meet"
            )
            if swept := sorted({link.name for pair in jammed for link in pair if link.swept}):
                cause += (
                    f" ({', '.join(swept)} may be anywhere within the limits; a `base` leaves out what is not below it)"
                )
            raise CellError("may_touch", f"{cause}; {self._advice(jammed)}")

    def contact(self, q: Array) -> str | None:
        """Names the guarded links that touch at these joints with open fingers, and says what to do about them."""
        pairs = [(self._links[near], self._links[far]) for near, far in self.guarded]
        pairs = [pair for pair in pairs if not _free(*pair, self._poses(*pair, np.append(q, 1)[None])).all()]
        touching = ", and ".join(f"{far.name} touches {near.name}" for near, far in pairs)
        return f"{touching}; give it other `joints`, or {self._advice(pairs)}" if pairs else None

    def _advice(self, pairs: Sequence[tuple[LinkShapes, LinkShapes]]) -> str:
        names = [*self._may_touch, *((near.name, far.name) for near, far in pairs)]
        listed = ", ".join(f'["{near}", "{far}"]' for near, far in names)
        return f"if they cannot harm each other, write `may_touch: [{listed}]` under `robot`"

    def _poses(self, near: LinkShapes, far: LinkShapes, postures: Array) -> Array:
        X_near_far = np.tile(np.eye(4), (len(postures), 1, 1))
        for joint, q in zip(self._joints_between(near, far), postures.T[near.body :, :, None], strict=False):
            X_near_far = X_near_far @ joint.X_parent_joint
            x, y, z, origin = X_near_far.transpose(2, 0, 1)  # views of the columns
            if joint.prismatic:
                origin += q * z
            else:
                x[:], y[:] = np.cos(q) * x + np.sin(q) * y, np.cos(q) * y - np.sin(q) * x
        X_near_far[:, :3, 3] += postures[:, -1:] * (X_near_far[:, :3, :3] @ self._opening(far))
        return X_near_far

    def _joints_between(self, near: LinkShapes, far: LinkShapes) -> Sequence[Joint]:
        """The hand and the fingers have numbers beyond the last link's."""
        return self._robot.joints[near.body : far.body]

    def _opening(self, link: LinkShapes) -> Array:
        return self._openings.get(link.body, np.zeros(3))

    def _never_meet(self, near: LinkShapes, far: LinkShapes, budget: int) -> bool:
        """Halves the joints' ranges into boxes, until the gap at each one's centre is more than the box can close."""
        levers, half = self._levers(near, far), self._span / 2
        centres = (self._lower + half)[None]
        while (budget := budget - len(centres)) >= 0:
            X_near_far = self._poses(near, far, centres)
            unproved = ~near.mesh.clears(far.mesh, X_near_far, float(levers @ half))
            if not unproved.any():
                return True
            # A few of the remaining centres are enough to notice that the links do meet.
            if not near.mesh.clears(far.mesh, X_near_far[unproved][:: len(centres) // 64 + 1], 0.0).all():
                return False
            step = np.where(np.arange(len(half)) == (levers * half).argmax(), half / 2, 0.0)
            centres, half = np.vstack([centres[unproved] - step, centres[unproved] + step]), half - step
        return False

    def _levers(self, near: LinkShapes, far: LinkShapes) -> Array:
        """The most that a unit of each entry of a posture changes the gap.

        Either link can be taken as the one that turns, so the one that stays nearer the axis sets the bound.
        """
        joints = self._joints_between(near, far)
        X_first_near = np.linalg.inv(joints[0].X_parent_joint)
        ours = np.vstack(near.hulls) @ X_first_near[:3, :3].T + X_first_near[:3, 3]
        theirs = np.vstack([*far.hulls, np.vstack(far.hulls) + self._opening(far)])
        slides = [max(-joint.lower, joint.upper) if joint.prismatic else 0.0 for joint in joints]
        offsets = np.cumsum([0, *(np.linalg.norm(joint.X_parent_joint[:3, 3]) for joint in joints[1:])])
        from_near = np.linalg.norm(ours, axis=1).max() + offsets + sum(slides)
        from_far = np.linalg.norm(theirs, axis=1).max() + offsets[-1] - offsets + sum(slides)
        from_near[0], from_far[-1] = (np.linalg.norm(points[:, :2], axis=1).max() for points in (ours, theirs))
        levers = np.append(np.zeros(self._last), np.linalg.norm(self._opening(far)))
        prismatic = [joint.prismatic for joint in joints]
        levers[near.body : near.body + len(joints)] = np.where(prismatic, 1, np.minimum(from_near, from_far))
        return levers


def _free(near: LinkShapes, far: LinkShapes, X_near_far: Array) -> Any:
    """For each pose, whether the surfaces are apart and no shape lies inside the other link."""
    free = near.mesh.clears(far.mesh, X_near_far, 0.0)
    for outer, inner, X_outer_inner in ((near, far, X_near_far), (far, near, np.linalg.inv(X_near_far))):
        corners = X_outer_inner @ np.array([(*hull[0], 1) for hull in inner.hulls]).T
        for faces in outer.solids:
            free &= ((faces @ corners).max(axis=1) > 0).all(axis=1)
    return free
