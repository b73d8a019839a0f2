"""Whether an object can join the others where they now are, or leave them. The controller checks the arms."""

from duomind_core import _core
from duomind_core.arrays import Array
from duomind_core.cell.scene_state import CONTACT, SceneState
from duomind_core.cell.solids import Compound, ObjectSpec
from duomind_core.cell.values import unknown
from duomind_core.errors import CellError, InputError
from duomind_core.poses import relative, xyz_xyzw

ROUNDING = 0.001  # by which typed numbers may put even the thinnest solids in each other [m]


def beside_its_parent(scene: SceneState, item: ObjectSpec) -> ObjectSpec:
    """A cell poses a jointed object by where its parent started, and the caller by where that is now."""
    parent = item.joint and item.joint.to
    if not parent or parent not in scene.cell.spec.objects:
        return item
    numbers = xyz_xyzw(scene.cell.solids[parent].pose @ relative(scene.pose(parent), item.pose)).tolist()
    return item.model_copy(update={"xyz": tuple(numbers[:3]), "xyzw": tuple(numbers[3:]), "yaw_deg": None})


def check_room(scene: SceneState, name: str, item: ObjectSpec, X_world: Array) -> None:
    """Raises CellError if it would lie in the floor, a fixture or an object other than its parent."""
    floor, shape = scene.cell.floor, item.shape.moved_to(X_world)
    if floor.guarded and (depth := floor.height - item.lowest(X_world)) > overlap_tolerance(item):
        raise CellError(f"objects.{name}.xyz", f"it reaches {depth * 1e3:.0f} mm below the floor")
    for _, row, depth, *_ in _core.ShapeSet([shape]).overlaps(scene.shapes, ROUNDING):
        other = scene.names[row]
        if depth > overlap_tolerance(item, scene.solids[other]) and not (item.joint and item.joint.to == other):
            raise CellError(f"objects.{name}.xyz", f"it overlaps {other} by {depth * 1e3:.0f} mm")


def overlap_tolerance(*solids: Compound) -> float:
    """How deep they may be in each other [m]. A mesh may touch what its convex pieces overlap."""
    excess = sum(solid.geometry.excess for solid in solids if solid.geometry)
    return max(min(CONTACT, *(min(solid.half_extents) for solid in solids)), ROUNDING + excess) + 1e-6


def check_removable(scene: SceneState, name: str) -> None:
    """Raises InputError for an unknown object, and for one that others depend on."""
    objects = scene.cell.spec.objects
    if not isinstance(name, str) or name not in objects:
        raise InputError(unknown("object", str(name), objects))
    for other, item in objects.items():
        if name in (item.covers, item.joint and item.joint.to):
            relation = "is joined to it" if item.joint else "is its lid"
            raise InputError(f"{name} cannot be removed while {other} {relation}; remove {other} first")
    for other in (*scene.filling(name), *scene.lying_on(name)):
        if not objects[other].joint and scene.distance(other, name).distance < CONTACT:
            raise InputError(f"{name} cannot be removed while {other} rests on it; move or remove {other} first")
