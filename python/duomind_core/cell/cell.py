"""A workcell: its arms, fixtures, zones, objects and goal."""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from itertools import combinations
from os import PathLike
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from duomind_core import _core
from duomind_core.arrays import Array
from duomind_core.cell.floor import floor_of
from duomind_core.cell.fr3 import ARM_FRAMES
from duomind_core.cell.grippers.choice import choose_gripper
from duomind_core.cell.grippers.protocol import Gripper
from duomind_core.cell.loading import load_spec, parse_spec
from duomind_core.cell.object_changes import changed_spec
from duomind_core.cell.robots.cell_arms import body_names, robot_models
from duomind_core.cell.robots.rail import rail_supports
from duomind_core.cell.scene_query import SceneQuery
from duomind_core.cell.schema import CellSpec
from duomind_core.cell.solids import Compound, ObjectSpec
from duomind_core.cell.values import unknown
from duomind_core.errors import CellError, InputError

# Collision checks run in single precision, which resolves 0.01 mm within this distance of the origin [m].
MAX_DISTANCE = 50.0
_MOUNTING = 1e-4  # m; bases may be bolted together, and their poses are rounded
_MIN_JOINT_SPEED = 0.002  # rad/s or m/s; the core keeps half of this in hand


class Cell(_core.Scene):
    """A checked cell file, with its geometry in the core. It never changes, so threads may share it.

    Args:
        spec: The file's contents. `Cell.load` reads them too.
        grippers: By arm, your own in place of the built-in one. `cell.grippers` has every arm's.
        stop_reaction, stop_braking, stop_extrapolation, stepwise_fingers: As in a back end's `Traits`.

    Raises:
        CellError: The cell is impossible, such as one whose bases overlap.
    """

    def __init__(
        self,
        spec: CellSpec,
        *,
        grippers: Mapping[str, Gripper] | None = None,
        stop_reaction: float = 0.0,
        stop_braking: float = 0.0,
        stop_extrapolation: float = 0.0,
        stepwise_fingers: bool = False,
    ) -> None:
        self.name = spec.name
        self.arms = tuple(spec.arms)
        self.zones = tuple(spec.zones)
        self._set_solids(spec, {})
        self.bases = {name: arm.pose for name, arm in spec.arms.items()}
        # The tool point in the frame between the fingertips.
        self.tools = {name: arm.tool.pose if arm.tool else np.eye(4) for name, arm in spec.arms.items()}
        self.builds = robot_models(spec)
        self.robots = {
            name: robot_model.robot.with_tool(self.tools[name]) if spec.arms[name].tool else robot_model.robot
            for name, robot_model in self.builds.items()
        }
        self.own_grippers = dict(grippers or {})
        for name in self.own_grippers:
            self.index(name)
        self.grippers = {
            name: choose_gripper(self.own_grippers.get(name), arm.tool, self.builds[name].gripper)
            for name, arm in spec.arms.items()
        }
        self.start = self.padded([arm.joints or self.robots[name].ready for name, arm in spec.arms.items()])
        self.start.flags.writeable = False
        self._check_bases()
        self._check_speed()
        self.floor = floor = floor_of(spec, self.builds)
        self.floor_shapes = {floor.name: _core.Shape(floor.slab.hull(floor.slab.pose))} if floor.guarded else {}
        fixtures = [*spec.fixtures.values(), *([floor.slab] if floor.guarded else [])]
        models = [
            _core.ArmModel(
                name,
                self.robots[name],
                self.bases[name],
                self.builds[name].shapes(arm.tool),
                self.builds[name].drives(arm.tool),
                speed=spec.speed,
                tracking_at_rest=spec.tracking.at_rest,
                tracking_per_speed=spec.tracking.per_speed,
                stop_reaction=stop_reaction,
                stop_braking=stop_braking * spec.speed,
                stop_extrapolation=stop_extrapolation,
                stepwise_fingers=stepwise_fingers,
                shared_base=self.index(mount) if (mount := self.builds[name].mount) else -1,
                supports=rail_supports(arm, self.builds[name], fixtures),
                body_names={} if arm.is_built_in else body_names(self.builds[name]),
            )
            for name, arm in spec.arms.items()
        ]
        obstacles = [(name, self.shapes[name], 0.0) for name in spec.fixtures]
        obstacles += [(name, shape, 0.0) for name, shape in self.floor_shapes.items()]
        super().__init__(
            models,
            obstacles + self._object_obstacles(),
            [(name, zone.hull(zone.pose)) for name, zone in spec.zones.items()],
            arm_margin=spec.margins.arms,
            obstacle_margin=spec.margins.fixtures,
        )

    @classmethod
    def load(cls, source: "str | PathLike[str] | Mapping[str, Any] | Cell") -> "Cell":
        """The cell `source`: a built-in name, a path, or a mapping of a file's keys. Any mistake raises CellError."""
        if isinstance(source, Cell):
            return source
        return cls(parse_spec(source) if isinstance(source, Mapping) else load_spec(source))

    def with_objects(self, *, removed: Collection[str] = (), added: Mapping[str, ObjectSpec] | None = None) -> Self:
        """A cell with the same arms, fixtures and floor, without the objects `removed` and then with those `added`.

        Its goals no longer name the removed ones. Raises CellError as a file with these objects would.
        """
        if added and self.floor.name in added:
            raise CellError(f"objects.{self.floor.name}", "the name is already that of the floor")
        cell = type(self).__new__(type(self))
        vars(cell).update(vars(self))
        kept = {name: shape for name, shape in self.shapes.items() if name not in removed}
        cell._set_solids(changed_spec(self.spec, removed, added or {}), kept)
        _core.Scene.__init__(cell, self, cell._object_obstacles())
        return cell

    def index(self, arm: str) -> int:
        """The row of `arm` in arm-indexed arrays. Raises InputError for an unknown name."""
        if arm not in self.arms:
            raise InputError(unknown("arm", str(arm), self.arms))
        return self.arms.index(arm)

    def row(self, arm: str, Q: Array) -> Array:
        """The joints of `arm` in the array `Q`, (arms, joints), without the padding."""
        return Q[self.index(arm), : len(self.robots[arm].joints)]

    def padded(self, rows: Iterable[ArrayLike]) -> Array:
        """An array (arms, joints) of `rows`, each arm's own joints, with zeros after those of a shorter arm."""
        Q = np.zeros((len(self.arms), max(len(robot.joints) for robot in self.robots.values())))
        for arm, row in zip(self.arms, rows, strict=True):
            self.row(arm, Q)[:] = row
        return Q

    def tool_pose(self, arm: str, q: ArrayLike) -> Array:
        """The 4x4 world pose of the tool point of `arm`, with its joints at `q` [rad, or m if they slide]."""
        self.index(arm)
        return self.bases[arm] @ self.robots[arm].fk(q)

    def query(self, poses: Mapping[str, ArrayLike] | None = None) -> SceneQuery:
        """The cell's fixtures and objects, to be asked for distances, rays, supports and overlaps.

        `poses` has the 4x4 world poses of those that are not where they start, such as `team.state.objects`.
        """
        return SceneQuery(self.solids, poses)

    def _set_solids(self, spec: CellSpec, shapes: Mapping[str, _core.Shape]) -> None:
        """All that depends on the objects. `shapes` are those that are known already."""
        self.spec = spec
        self.objects = tuple(spec.objects)
        # What a back end publishes on /tf.
        self.frames = (*self.objects, *(f"{arm}/{frame}" for arm in self.arms for frame in ARM_FRAMES))
        self.solids: dict[str, Compound] = {**spec.fixtures, **spec.objects}
        self.shapes = {
            name: shapes.get(name) or solid.shape.moved_to(solid.start_pose) for name, solid in self.solids.items()
        }  # as they start
        self._derived: dict[object, Any] = {}  # the results of `once_per_cell`

    def _object_obstacles(self) -> list[tuple[str, _core.Shape, float]]:
        return [(name, self.shapes[name], item.mass) for name, item in self.spec.objects.items()]

    def _check_speed(self) -> None:
        joints = (joint for robot in self.robots.values() for joint in robot.joints)
        slowest = min(joints, key=lambda joint: joint.max_speed)
        if slowest.max_speed * self.spec.speed < _MIN_JOINT_SPEED:
            least = _MIN_JOINT_SPEED / slowest.max_speed
            raise CellError("speed", f"must be above {least:.2g} for {slowest.name} to move, got {self.spec.speed:g}")

    def _check_bases(self) -> None:
        for name, base in self.bases.items():
            if np.abs(base[:3, 3]).max() > MAX_DISTANCE:
                raise CellError(
                    f"arms.{name}.xyz", f"is over {MAX_DISTANCE:g} m from the origin; lengths are in metres"
                )
        for (first, X_first), (second, X_second) in combinations(self.bases.items(), 2):
            if (mount := self.builds[first].mount) and mount == self.builds[second].mount:
                continue
            ours, theirs = (self.builds[name].bodies.links[0] for name in (first, second))
            if not ours.clears(theirs, np.linalg.solve(X_first, X_second), -_MOUNTING)[0]:
                distance = np.linalg.norm(X_first[:3, 3] - X_second[:3, 3])
                raise CellError(f"arms.{second}.xyz", f"its base overlaps that of {first}, {distance:.3f} m away")

    def __reduce__(self) -> tuple[Callable[[CellSpec], Self], tuple[CellSpec]]:
        return partial(type(self), grippers=self.own_grippers), (self.spec,)

    def __repr__(self) -> str:
        return f"<Cell {self.name}: {len(self.arms)} arms, {len(self.objects)} objects>"
