"""Which arm can take an object where it is, and set it down somewhere else."""

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell import fr3
from duomind_core.cell.layout import Layout
from duomind_core.planning.grasps import LIFT, grasps, is_toppled, resting_poses, stood_up

FINGER_ROOM = 0.01  # between each open finger and the object [m]
# Nothing further than this from a shoulder is worth asking the solver about [m].
_SHOULDER_REACH = 1.0


def open_width(object_width: float) -> float:
    return min(object_width + 2 * FINGER_ROOM, fr3.MAX_WIDTH)


def can_pick(layout: Layout, arm: str, name: str) -> bool:
    return _is_near(layout, arm, layout.pose(name)[:3, 3]) and any(
        layout.cell.reaches(arm, option.X_world_tcp, width=open_width(option.width), lift=LIFT)
        for option in grasps(layout, name)
    )


def set_down_poses(
    layout: Layout, name: str, R_world_tcp: Array, xyz_surface: Array, *, yaws: Array | None = None
) -> Array:
    """Poses of an object, held by a hand that points this way, when it rests on the surface point."""
    rotation = layout.pose(name)[:3, :3]
    if is_toppled(layout, name):
        rotation = stood_up(rotation, R_world_tcp)
    solid = layout.cell.solids[name]
    return (
        resting_poses(solid, rotation, xyz_surface)
        if yaws is None
        else resting_poses(solid, rotation, xyz_surface, yaws)
    )


def can_place(layout: Layout, arm: str, name: str, xyz_surface: Array) -> bool:
    if not _is_near(layout, arm, xyz_surface):
        return False
    option = grasps(layout, name)[0]
    X_world_tcp = option.X_world_tcp[0]
    X_object_tcp = np.linalg.inv(layout.pose(name)) @ X_world_tcp
    targets = set_down_poses(layout, name, X_world_tcp[:3, :3], xyz_surface) @ X_object_tcp
    return layout.cell.reaches(arm, targets, width=open_width(option.width), lift=LIFT)


def _is_near(layout: Layout, arm: str, xyz: Array) -> bool:
    shoulder = layout.cell.bases[arm] @ layout.cell.robots[arm].joints[0].X_parent_joint
    return bool(np.linalg.norm(shoulder[:3, 3] - xyz) < _SHOULDER_REACH)
