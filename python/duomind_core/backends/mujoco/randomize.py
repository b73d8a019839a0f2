"""The simulator's start state: applies a cell's `randomize`, and parts objects that touch too deeply."""

from collections.abc import Iterable, Mapping
from random import Random

import mujoco
import numpy as np

from duomind_core.arrays import Array
from duomind_core.backends.mjcf.cell_model import CellModel
from duomind_core.cell.schema import CellSpec
from duomind_core.cell.solids import ObjectSpec

_DRAWS = 50
_EASING_STEPS = 200
_RESTING_GAP = 0.002  # an object this close above another rests on it
_TOLERANCE = 1e-4
_DOWN = np.array([0.0, 0.0, -1.0])
_PROBES = np.array([[0, 0, 0], [1, 0, 0], [-1, 0, 0], [0, 1, 0], [0, -1, 0]], float)


def scatter(spec: CellSpec, scene: CellModel, data: mujoco.MjData, seed: int) -> None:
    """Shifts and turns each pile of objects as one. A pile that finds no place stays where the file puts it."""
    free = {name: item for name, item in spec.objects.items() if not item.joint}
    spreads = [item.randomize or spec.randomize for item in free.values()]
    if not any(spread.yaw_deg or any(spread.xy) for spread in spreads):
        return
    placement = _Placement(free, scene, data)
    random = Random(seed)
    piles = placement.piles()
    misplaced = piles
    for _ in range(_DRAWS):
        for pile in misplaced:
            (x, y), turn = spreads[pile[0]].xy, np.radians(spreads[pile[0]].yaw_deg)
            placement.place(pile, [random.uniform(-x, x), random.uniform(-y, y), 0], random.uniform(-turn, turn))
        overlapping = placement.overlapping()
        misplaced = [pile for pile in piles if overlapping.intersection(pile) or not placement.supported(pile)]
        if not misplaced:
            return
    while misplaced:  # a pile that goes back may land on a neighbour, which then goes back too
        for pile in misplaced:
            placement.place(pile, [0, 0, 0], 0.0)
            piles.remove(pile)
        overlapping = placement.overlapping()
        misplaced = [pile for pile in piles if overlapping.intersection(pile)]


def ease_apart(scene: CellModel, data: mujoco.MjData, objects: Iterable[str]) -> None:
    """Lets contacts push these `objects` out of what rounded numbers have sunk them in, without giving them speed."""
    model, bodies = scene.model, [scene.objects.bodies[name] for name in objects]
    is_object = np.isin(model.geom_bodyid, bodies)
    stays = np.repeat(~np.isin(model.jnt_bodyid, bodies), np.diff(model.jnt_qposadr, append=model.nq))
    others = data.qpos[stays]
    for _ in range(_EASING_STEPS):
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
        if not (is_object[data.contact.geom].any(1) & (data.contact.dist < -_TOLERANCE)).any():
            return
        mujoco.mj_step(model, data)
        data.qpos[stays], data.qvel[:], data.time = others, 0.0, 0.0


class _Placement:
    """Moves free objects, known by their index, and judges them against where they began."""

    def __init__(self, objects: Mapping[str, ObjectSpec], scene: CellModel, data: mujoco.MjData) -> None:
        self._model, self._data = scene.model, data
        model = scene.model
        self._bodies = [scene.objects.bodies[name] for name in objects]
        self._first_body = min(self._bodies)
        # A jointed object counts as the one that it is joined to. All else has a negative index.
        self._index_of = np.arange(model.nbody) - model.nbody
        for index, body in enumerate(self._bodies):
            self._index_of[model.body_rootid == body] = index
        self._poses = [data.qpos[scene.objects.first_position[name] :][:7] for name in objects]  # xyz, wxyz
        self._start = np.array(self._poses)
        # From each origin, in the world's axes. A mesh's may lie far from the part.
        offsets = np.array([item.pose[:3, :3] @ item.centre for item in objects.values()])
        self._centres = self._start[:, :3] + offsets
        self._probes = [
            offset + _PROBES * min(item.half_extents) / 2
            for offset, item in zip(offsets, objects.values(), strict=True)
        ]
        self._start_contacts = self._contacts(_RESTING_GAP)
        self._start_overlaps: dict[tuple[int, int], float] = {}
        for first, second, distance, _ in self._start_contacts:
            self._start_overlaps[first, second] = min(distance, self._start_overlaps.get((first, second), 0.0))
        self._start_drops = [self._drops(index) for index in range(len(self._start))]

    def piles(self) -> list[list[int]]:
        """Groups of objects that rest on one another, each from the bottom up."""
        pile_of = [[index] for index in range(len(self._start))]
        for first, second, _, rise in self._start_contacts:
            if min(first, second) >= 0 and rise > 0.5 and pile_of[first] is not pile_of[second]:
                joined = sorted(pile_of[first] + pile_of[second], key=lambda index: self._centres[index, 2])
                for index in joined:
                    pile_of[index] = joined
        return [pile for index, pile in enumerate(pile_of) if pile[0] == index]

    def place(self, pile: list[int], shift: list[float], yaw: float) -> None:
        turn = np.array([np.cos(yaw / 2), 0.0, 0.0, np.sin(yaw / 2)])
        pivot = self._centres[pile[0]]
        for index in pile:
            mujoco.mju_rotVecQuat(self._poses[index][:3], self._start[index, :3] - pivot, turn)
            self._poses[index][:3] += pivot + shift
            mujoco.mju_mulQuat(self._poses[index][3:], turn, self._start[index, 3:])

    def overlapping(self) -> set[int]:
        """The objects that reach deeper into anything than they did at the start."""
        return {
            index
            for first, second, distance, _ in self._contacts(0.0)
            if distance < self._start_overlaps.get((first, second), 0.0) - _TOLERANCE
            for index in (first, second)
        }

    def supported(self, pile: list[int]) -> bool:
        """Whether the ground under the middle half of each object is where it was. Follows `overlapping`."""
        for index in pile:
            start = self._start_drops[index]
            carrying = np.abs(start - start[0]) < _TOLERANCE
            if np.abs(self._drops(index) - start)[carrying].max() > _RESTING_GAP:
                return False
        return True

    def _drops(self, index: int) -> Array:
        """How far the next surface lies below points around an object's centre, which turn with it."""
        turn, back = np.empty((2, 4))
        mujoco.mju_negQuat(back, self._start[index, 3:])
        mujoco.mju_mulQuat(turn, self._poses[index][3:], back)
        rotation = np.empty(9)
        mujoco.mju_quat2Mat(rotation, turn)
        points = self._poses[index][:3] + self._probes[index] @ rotation.reshape(3, 3).T
        body = self._bodies[index]
        return np.array([mujoco.mj_ray(self._model, self._data, point, _DOWN, None, 1, body, None) for point in points])

    def _contacts(self, gap: float) -> list[tuple[int, int, float, float]]:
        """Both parties, the distance and the normal's vertical part. What is not an object has a negative index."""
        model, data = self._model, self._data
        model.geom_margin[model.geom_bodyid >= self._first_body] = gap
        model.body_margin[self._first_body :] = gap
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
        model.geom_margin[:] = model.body_margin[:] = 0.0
        first, second = np.sort(self._index_of[model.geom_bodyid[data.contact.geom]], axis=1).T.tolist()
        return list(zip(first, second, data.contact.dist, np.abs(data.contact.frame[:, 2]), strict=True))
