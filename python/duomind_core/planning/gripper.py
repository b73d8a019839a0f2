"""An arm's gripper as planning sees it: the grasps that it offers, and the room that the hand takes up."""

from functools import lru_cache

import numpy as np

from duomind_core import _core
from duomind_core.arrays import Array
from duomind_core.cell.cell import Cell
from duomind_core.cell.grippers.fingers import Fingers
from duomind_core.cell.grippers.protocol import Grasp
from duomind_core.cell.robots.link_hulls import link_hulls
from duomind_core.cell.scene_state import once_per_cell
from duomind_core.errors import InputError
from duomind_core.poses import relative

FINGER_GAP = 0.004  # between each open finger and the object [m]
_GRAZE = 0.001  # by which the hand's hulls may overlap an object that it has room beside [m]
EXCESS = 0.001  # of the guard's hulls over a gripper's true shapes [m]
# The room that a finger needs between two outlines, and that a hand needs beside a taller object [m].
FINGER_SPACE, HAND_SPACE = 0.05, 0.13


class Hand:
    """Arms of one kind with the same tool share one."""

    def __init__(self, cell: Cell, arm: str) -> None:
        self.gripper = gripper = cell.grippers[arm]
        self.fingers = gripper if isinstance(gripper, Fingers) else None
        self.X_tcp_tool = relative(gripper.X_tip_tcp, cell.tools[arm])
        self.length = gripper.length + EXCESS  # past its frame, as guarded [m]
        self._model, self._tool, self._objects = cell.builds[arm], cell.spec.arms[arm].tool, cell.spec.objects
        self._offers: dict[str, tuple[list[Grasp], str | None]] = {}
        self._obstructions: dict[tuple[str, Grasp], str | None] = {}
        self.shapes = lru_cache(maxsize=64)(self._shapes_at)

    def opening(self, width: float) -> float:
        """Of the arm's fingers, when the gripper is asked for that. Beside a cup they stay open."""
        return min(width, self.gripper.stroke) if self.gripper.stroke else self._model.max_width

    def reach(self, width: float) -> float:
        """How far it truly reaches past its frame at that opening: a linkage's fingertips draw back as they open."""
        fingers = self._model.gripper if self.gripper.stroke else None
        return self.gripper.length - (fingers.retreat(width) if fingers else 0.0)

    def grasps(self, name: str) -> list[Grasp]:
        """All that the gripper offers for the object, best first."""
        return self._offer(name)[0]

    def refusal(self, name: str) -> str | None:
        """Why it offers none."""
        return self._offer(name)[1]

    def _offer(self, name: str) -> tuple[list[Grasp], str | None]:
        if name not in self._offers:
            try:
                grasps = list(self.gripper.grasps(self._objects[name]))
                self._offers[name] = grasps, None if grasps else "the gripper offers no grasp for it"
            except InputError as error:
                self._offers[name] = [], str(error)
        return self._offers[name]

    def has_room(self, name: str, grasp: Grasp) -> bool:
        """Whether the object's other pieces leave the hand room at one of `grasps`."""
        if (name, grasp) not in self._obstructions:
            item = self._objects[name]
            simple = not (item.parts or item.mesh) or (item.grasps and self.fingers)  # The cell's check tried those.
            self._obstructions[name, grasp] = None if simple else self.runs_into(name, grasp.X_object_tcp, grasp.width)
        return self._obstructions[name, grasp] is None

    def runs_into(self, name: str, X_object_tcp: Array, width: float) -> str | None:
        """The part of the hand for which the object leaves no room, where it is that wide.

        The guard cannot tell, since a hand may touch all of the object that it takes.
        """
        shape = self._objects[name].shape
        for body, ours in zip(("an open finger", "the hand"), self.shapes(width + 2 * FINGER_GAP), strict=True):
            if ours and ours.proximities(X_object_tcp[None], shape, 0.0)[0][0] < -_GRAZE:
                return body
        return None

    def _shapes_at(self, width: float) -> tuple[_core.Shape | None, _core.Shape | None]:
        """The fingers at that opening, and the rest that the last joint carries, in the gripper's frame."""
        description, fingers = self._model.description, self._model.gripper
        positions = fingers.joint_positions(self.opening(width)).tolist() if fingers else ()
        poses = description.poses_in_frames(dict(zip(fingers.joints if fingers else (), positions, strict=True)))
        X_tcp_last = np.linalg.inv(poses[description.tip] @ self.gripper.X_tip_tcp)
        moving, fixed = list[_core.Solid](), list[_core.Solid]()
        for name in description.subtree(description.chain_links[-1].name):
            if hulls := link_hulls(description.links[name], X_tcp_last @ poses[name]):
                moves = any(link.joint for link in description.branch(name))
                (moving if moves else fixed).append(_core.Solid.hull(np.vstack(hulls), np.eye(4)))
        for shape in self._tool.bodies if self._tool else ():
            fixed += shape.convex_pieces(relative(self.gripper.X_tip_tcp, shape.pose))
        return _union(moving), _union(fixed)


def _union(solids: list[_core.Solid]) -> _core.Shape | None:
    """They take the place of a box around them, whose frame is the one that they are posed in."""
    return _core.Shape(_core.Solid("box", (1.0,) * 3, np.eye(4)), solids) if solids else None


@once_per_cell
def hands(cell: Cell) -> dict[str, Hand]:
    """By arm."""
    kinds: dict[object, Hand] = {}
    found = {}
    for arm, spec in cell.spec.arms.items():
        if (kind := (id(cell.builds[arm]), id(cell.grippers[arm]), spec.tool)) not in kinds:
            kinds[kind] = Hand(cell, arm)
        found[arm] = kinds[kind]
    return found
