"""Chooses which of an arm's own links are kept apart, by their meshes.

A pair is left out only if it is adjacent, provably never meets, touches in every posture, or is named by the user.
"""

from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from duomind_core import _core
from duomind_core.arrays import Array
from duomind_core.cell.cache import Arrays, cached_by_content
from duomind_core.cell.joint import Joint
from duomind_core.cell.robots.urdf_bodies import LEFT, RIGHT, LinkPieces, LinkSolids
from duomind_core.errors import CellError

# Random postures: to sort the pairs, and to look for one in which a pair does not touch.
_POSTURES, _SEARCHED_POSTURES = 128, 4096
# Nearer than this [m], two links' spheres seldom clear each other, so the guard has to look at their pieces.
_CLOSE = 0.03
# Checks for proving that a pair never meets. An unproved pair is guarded, which costs little unless it is close.
_BUDGET, _CLOSE_BUDGET = 300, 200_000
# A pair that the guard would refuse in over this share of its free postures is tight, and does without the margin [m].
_TIGHT_SHARE, _MARGIN = 0.15, 0.003
_TOUCHING = 1e-5  # m


class SelfPairs:
    """`guarded`, `exempt` and `tight`, which keep no margin, hold pairs of indices into `links`.

    `touching` names the exempt pairs that are listed, or that touch in every posture.
    """

    def __init__(
        self,
        chain: Sequence[Joint],
        links: Sequence[LinkPieces],
        *,
        opening: Array,
        adjacent: Collection[tuple[str, str]],
        may_touch: Collection[tuple[str, str]],
        distance: float,
    ) -> None:
        """`links` go from the base outward. `opening` runs from one open finger to the other. The guard keeps
        `distance`."""
        self._arm, self._may_touch, self._distance = _Arm(chain, links, opening), may_touch, distance
        found = _sort_pairs(chain, links, opening, [*may_touch, *adjacent], distance)
        self.guarded, self.tight, jammed, touching = (
            [(near, far) for near, far in found[kind].tolist()] for kind in ("guarded", "tight", "jammed", "touching")
        )
        self.exempt = sorted(set(combinations(range(len(links)), 2)) - set(self.guarded))
        self.touching = [*may_touch, *self._names(touching)]
        if jammed:
            cause = (
                f"keeping {(distance - _MARGIN) * 1e3:g} mm between these links would jam the arm, and they may meet"
            )
            if swept := sorted({links[index].name for pair in jammed for index in pair if links[index].swept}):
                cause += (
                    f" ({', '.join(swept)} may be anywhere within the limits; a `base` leaves out what is not below it)"
                )
            raise CellError("may_touch", f"{cause}; {self._advice(jammed)}")

    def body(self, body: int) -> _core.Body:
        """By the core's number for it."""
        return self._arm.solids.body([number for number, link in enumerate(self._arm.links) if link.body == body])

    def contact(self, q: Array) -> str | None:
        """Names the guarded links that touch at these joints with open fingers, and says what to do about them."""
        posture = self._arm.following(np.append(q, 1)[None])
        pairs = [pair for pair in self.guarded if not self._arm.clears(*pair, posture, _TOUCHING).all()]
        touching = ", and ".join(f"{far} touches {near}" for near, far in self._names(pairs))
        return f"{touching}; give it other `joints`, or {self._advice(pairs)}" if pairs else None

    def free_near(self, q: Array) -> Array:
        """`q` if the links keep their distance there, or else the nearest of some random postures in which they do."""
        if self._are_free(np.append(q, 1)[None]).all():
            return q
        rows = self._arm.random_rows(_POSTURES)
        rows[:, -1] = 1
        free = rows[self._are_free(rows), :-1]
        return np.asarray(free[np.linalg.norm(free - q, axis=1).argmin()]) if len(free) else q

    def _are_free(self, rows: Array) -> Any:
        postures, free = self._arm.following(rows), np.ones(len(rows), bool)
        for pair in self.guarded:
            free &= self._arm.clears(*pair, postures, self._distance - _MARGIN * (pair in self.tight))
        return free

    def _names(self, pairs: Sequence[tuple[int, int]]) -> list[tuple[str, str]]:
        return [(self._arm.links[near].name, self._arm.links[far].name) for near, far in pairs]

    def _advice(self, pairs: Sequence[tuple[int, int]]) -> str:
        listed = ", ".join(f'["{near}", "{far}"]' for near, far in (*self._may_touch, *self._names(pairs)))
        return f"if they cannot harm each other, write `may_touch: [{listed}]` under `robot`"


@cached_by_content
def _sort_pairs(
    chain: Sequence[Joint],
    links: Sequence[LinkPieces],
    opening: Array,
    left_out: Sequence[tuple[str, str]],
    distance: float,
) -> Arrays:
    arm, named = _Arm(chain, links, opening), set(map(frozenset, left_out))
    searched = arm.following(arm.random_rows(_SEARCHED_POSTURES))
    found: dict[str, list[tuple[int, int]]] = {"guarded": [], "tight": [], "jammed": [], "touching": []}
    for pair in combinations(range(len(links)), 2):
        near, far = (links[index] for index in pair)
        if not chain[near.body : far.body] or {near.name, far.name} in named:
            continue
        postures = searched[:_POSTURES]
        free = arm.clears(*pair, postures, _TOUCHING)
        if not free.any() and not (near.swept or far.swept):
            postures = searched
            if not (free := arm.clears(*pair, postures, _TOUCHING)).any():
                found["touching"].append(pair)
                continue
        if free.all():
            close = arm.clears(*pair, postures, _CLOSE).mean() < 0.75
            if arm.never_meet(*pair, _CLOSE_BUDGET if close else _BUDGET):
                continue
        found["guarded"].append(pair)
        if (~arm.clears(*pair, postures[free], distance)).sum() > _TIGHT_SHARE * free.sum():
            found["tight"].append(pair)
        if arm.clears(*pair, postures[free], distance - _MARGIN).sum() <= free.sum() / 2:
            found["jammed"].append(pair)
    return {kind: np.array(pairs, int).reshape(-1, 2) for kind, pairs in found.items()}


class _Arm:
    """A posture is the position of each joint of the chain, then how far the fingers are open, from 0 to 1."""

    def __init__(self, chain: Sequence[Joint], links: Sequence[LinkPieces], opening: Array) -> None:
        self.links, self._chain, self._stroke = links, chain, float(np.linalg.norm(opening))
        self.solids = LinkSolids(links)
        self._openings = {LEFT: opening / 2, RIGHT: -opening / 2}
        self._free = [joint for joint in chain if not joint.mimic]
        lower = np.array([joint.lower if np.isfinite(joint.lower) else 0.0 for joint in self._free])
        # One turn has all of a joint's postures, unless a follower is elsewhere after it.
        geared = {joint.mimic[0] for joint in chain if joint.mimic and (joint.prismatic or joint.mimic[1] % 1)}
        spans = [
            min(joint.upper - joint.lower, np.inf if joint.prismatic or joint.name in geared else 2 * np.pi)
            for joint in self._free
        ]
        self._ends = np.array([[*lower, 0], [*(lower + spans), 1]])

    @cached_property
    def _bodies(self) -> list[_core.Body]:
        return [self.solids.body([number]) for number in range(len(self.links))]

    def following(self, rows: Array) -> Array:
        """Postures, from rows that leave out the mimic joints."""
        columns = dict(zip((joint.name for joint in self._free), rows.T, strict=False))
        mimics = (joint.mimic or (joint.name, 1.0, 0.0) for joint in self._chain)
        return np.column_stack([*(offset + factor * columns[name] for name, factor, offset in mimics), rows[:, -1]])

    def random_rows(self, count: int) -> Array:
        return np.random.default_rng(0).uniform(self._ends[0], self._ends[1], (count, self._ends.shape[1]))

    def clears(self, near: int, far: int, postures: Array, distance: float, *, any_width: bool = False) -> Any:
        """For each posture, whether these two links are that far apart, with neither inside the other."""
        X_near_far = self._poses(self.links[near], self.links[far], postures)
        widths = None if any_width else postures[:, -1] * self._stroke
        return self._bodies[near].clears(self._bodies[far], X_near_far, distance, widths)

    def _poses(self, near: LinkPieces, far: LinkPieces, postures: Array) -> Array:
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

    def _joints_between(self, near: LinkPieces, far: LinkPieces) -> Sequence[Joint]:
        """The hand and the fingers have numbers beyond the last link's."""
        return self._chain[near.body : far.body]

    def _opening(self, link: LinkPieces) -> Array:
        return self._openings.get(link.body, np.zeros(3))

    def never_meet(self, near: int, far: int, budget: int) -> bool:
        """Halves the joints' ranges into boxes, until the gap at each one's centre is more than the box can close."""
        ends = self.following(self._ends)
        levers, half = self._levers(self.links[near], self.links[far]), np.ptp(ends, axis=0) / 2
        centres = ends.mean(0, keepdims=True)
        while (budget := budget - len(centres)) >= 0:
            unproved = ~self.clears(near, far, centres, float(levers @ half), any_width=True)
            if not unproved.any():
                return True
            # A few of the remaining centres are enough to notice that the links do meet.
            if not self.clears(
                near, far, centres[unproved][:: len(centres) // 64 + 1], _TOUCHING, any_width=True
            ).all():
                return False
            step = np.where(np.arange(len(half)) == (levers * half).argmax(), half / 2, 0.0)
            centres, half = np.vstack([centres[unproved] - step, centres[unproved] + step]), half - step
        return False

    def _levers(self, near: LinkPieces, far: LinkPieces) -> Array:
        """The most that a unit of each entry of a posture changes the gap.

        Either link can be taken as the one that turns, so the one that stays nearer the axis sets the bound.
        """
        joints = self._joints_between(near, far)
        X_first_near = np.linalg.inv(joints[0].X_parent_joint)
        ours, theirs = (np.vstack([piece.corners() for piece in link.pieces]) for link in (near, far))
        ours = ours @ X_first_near[:3, :3].T + X_first_near[:3, 3]
        theirs = np.vstack([theirs, theirs + self._opening(far)])
        furthest = np.abs(self.following(self._ends)).max(0)[near.body :]
        slides = [travel if joint.prismatic else 0.0 for joint, travel in zip(joints, furthest, strict=False)]
        offsets = np.cumsum([0, *(np.linalg.norm(joint.X_parent_joint[:3, 3]) for joint in joints[1:])])
        from_near = np.linalg.norm(ours, axis=1).max() + offsets + sum(slides)
        from_far = np.linalg.norm(theirs, axis=1).max() + offsets[-1] - offsets + sum(slides)
        from_near[0], from_far[-1] = (np.linalg.norm(points[:, :2], axis=1).max() for points in (ours, theirs))
        levers = np.append(np.zeros(len(self._chain)), np.linalg.norm(self._opening(far)))
        prismatic = [joint.prismatic for joint in joints]
        levers[near.body : near.body + len(joints)] = np.where(prismatic, 1, np.minimum(from_near, from_far))
        return levers
