"""Builds the MuJoCo model of a cell."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from duomind_core.backends.mjcf.arm import ArmBodies
from duomind_core.backends.mjcf.geoms import Geoms, placed
from duomind_core.backends.mjcf.joint_map import JointMap
from duomind_core.backends.mjcf.objects import ObjectStates, add_objects, add_pieces, finite_array
from duomind_core.backends.mjcf.settings import DECOR_GROUP, new_spec
from duomind_core.cell.floor import Floor, floor_of
from duomind_core.cell.robots.cell_arms import robot_models
from duomind_core.cell.schema import CellSpec
from duomind_core.cell.solids import Compound
from duomind_core.errors import BackendError

_FLOOR_RGB = (0.88, 0.89, 0.91)
_LOW_FIXTURE_RGB, _HIGH_FIXTURE_RGB = np.array([[0.42, 0.46, 0.52], [0.72, 0.68, 0.61]])
_UNDER_RAIL = 0.001  # a fixture that reaches no further past an arm's mounting plane is one that it rides on [m]


class CellModel:
    """A compiled model, and where the cell's parts lie in it. Its own names are numbered, so any cell name works.

    Args:
        unlisted: Bodies that stand in the cell although its file does not have them.
        floor: That of the cell as it started, if it has other objects by now.
        styling: MJCF with lights and materials, for a model that is only drawn.
        detailed: Whether that shows the arms' visual meshes, which are slow.
    """

    def __init__(
        self,
        cell: CellSpec,
        *,
        unlisted: Mapping[str, Compound] | None = None,
        floor: Floor | None = None,
        styling: str | None = None,
        detailed: bool = False,
    ) -> None:
        models, unlisted = robot_models(cell), unlisted or {}
        self.floor = floor = floor or floor_of(cell, models)
        self._spec = spec = new_spec(styling)  # The ids of its elements last as long as it does.
        geoms = Geoms(spec, drawn=styling is not None)

        structure = spec.worldbody.add_body(name="structure")
        ground = structure.add_body(name="floor", pos=(0, 0, floor.height))
        plane = ground.add_geom(name="floor", type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1), rgba=(*_FLOOR_RGB, 1))
        if not floor.guarded:  # It then only catches objects that fall.
            plane.contype, plane.conaffinity, plane.group = 2, 0, DECOR_GROUP
        fixtures = _add_fixtures(geoms, structure, cell.fixtures)
        all_arms = structure.add_body(name="arms")
        self.arms: list[ArmBodies] = []
        bases: dict[str, dict[str, Any]] = {}
        for index, (name, arm) in enumerate(cell.arms.items()):
            mount = models[name].mount or name
            bodies = ArmBodies(
                spec,
                geoms,
                all_arms,
                arm,
                models[name],
                prefix=f"arm{index}/",
                shared=bases.get(mount, {}),
                detailed=detailed,
            )
            self.arms.append(bodies)
            bases.setdefault(mount, bodies.base_links())
            if arm.rail:
                under = [body for key, body in fixtures.items() if _lies_under(cell.fixtures[key], arm.pose)]
                _let_ride(spec, bodies, [ground, *under])
        objects = add_objects(geoms, spec.worldbody, cell.objects)
        strangers = {
            name: spec.worldbody.add_body(name=f"unlisted{index}", mocap=True, **placed(shape.pose))
            for index, (name, shape) in enumerate(unlisted.items())
        }
        for name, body in strangers.items():
            add_pieces(geoms, body, unlisted[name])
        if geoms.drawn and any(item.tag for item in cell.objects.values()):
            from duomind_core.backends.mjcf.tags import add_labels  # OpenCV is slow to import.

            add_labels(spec, objects, cell.objects)

        for body in _depth_first(all_arms):  # Plain motors: every torque, gravity's included, passes the limit.
            for joint in body.joints:
                spec.add_actuator(trntype=mujoco.mjtTrn.mjTRN_JOINT, target=joint.name)
        self.seals = [_add_seal(spec, arm.tool) if arm.cup else None for arm in self.arms]
        _add_sensors(spec, self.arms, [*strangers.values()])
        try:
            self.model = model = spec.compile()
        except ValueError as error:
            raise BackendError(f"MuJoCo cannot build the cell: {error}") from None

        self.joints = JointMap(model, self.arms)
        self.objects = ObjectStates(model, cell.objects, list(unlisted))
        self.frames = dict(self.objects.bodies)
        self.owners = ["world"] * model.nbody  # by body
        for name, body in ({floor.name: ground} | fixtures | objects | strangers).items():
            self.owners[body.id] = name
        shapes = {**cell.fixtures, **cell.objects, **unlisted}
        self.solids = {body.id: shapes[name] for name, body in (fixtures | objects | strangers).items()}
        self.link_names: dict[int, str] = {}  # of the arms' bodies
        for name, arm_bodies in zip(cell.arms, self.arms, strict=True):
            own = [
                *arm_bodies.links.items(),
                ("tool", arm_bodies.mount),
                ("tool", arm_bodies.tool),
                ("cup", arm_bodies.cup),
            ]
            for link, body in own:
                if body and body.id not in self.link_names:
                    self.owners[body.id], self.link_names[body.id] = name, link
            left, right = arm_bodies.finger_frames
            self.frames |= {f"{name}/tool": arm_bodies.tool.id}
            self.frames |= {f"{name}/left_finger": left.id, f"{name}/right_finger": right.id}
        # The sensors are these many counts of contacts, and then the acceleration of each arm's load.
        self.contact_counts = model.nsensordata - 3 * len(cell.arms)
        model.site_sameframe[[arm.load.id for arm in self.arms]] = 0  # They move to each load's centre.
        self._start = np.zeros((len(cell.arms), self.joints.columns))
        for row, (name, arm) in zip(self._start, cell.arms.items(), strict=True):
            row[: len(models[name].robot.joints)] = arm.joints or models[name].robot.ready

    def new_data(self) -> mujoco.MjData:
        """The state that the cell file describes, with the fingers open."""
        data = mujoco.MjData(self.model)
        self.place_arms(data, self._start, self.joints.strokes)
        self.objects.start(data)
        return data

    def copy_state(self, data: mujoco.MjData, earlier: "CellModel", earlier_data: mujoco.MjData) -> None:
        """From a model of the same cell with other objects. Those that it lacks are left as they are."""
        shared = [name for name in self.objects.bodies if name in earlier.objects.bodies]
        (positions, dofs), (earlier_positions, earlier_dofs) = self._rows(shared), earlier._rows(shared)
        data.qpos[positions] = earlier_data.qpos[earlier_positions]
        data.qvel[dofs] = earlier_data.qvel[earlier_dofs]
        data.qacc_warmstart[dofs] = earlier_data.qacc_warmstart[earlier_dofs]
        data.time, data.mocap_pos, data.mocap_quat = earlier_data.time, earlier_data.mocap_pos, earlier_data.mocap_quat
        # The force sensors read these, which only the next step works out again. The arms' bodies come first.
        arms_end = max(self.link_names) + 1
        data.cfrc_ext[:arms_end], data.sensordata[:] = earlier_data.cfrc_ext[:arms_end], earlier_data.sensordata

    def _rows(self, objects: Iterable[str]) -> tuple[list[int], list[int]]:
        """Of the arms and these objects: in qpos, and in qvel."""
        positions, dofs = list(range(self.joints.count)), list(range(self.joints.count))
        for name in objects:
            count = self.model.body_dofnum[self.objects.bodies[name]]
            position, dof = self.objects.first_position[name], self.objects.first_dof[name]
            positions += range(position, position + (7 if count == 6 else count))
            dofs += range(dof, dof + count)
        return positions, dofs

    def place_arms(self, data: mujoco.MjData, positions: ArrayLike, widths: ArrayLike) -> None:
        """Sets the joints, (arms, joints) with zeros after a shorter arm's, and the openings [m]."""
        shape = self._start.shape
        self.joints.place(
            data.qpos, finite_array("positions", positions, shape), finite_array("widths", widths, shape[:1])
        )


def subtree(body: mujoco.MjsBody) -> list[int]:
    """The ids of a compiled body and of all that hang on it."""
    return [below.id for below in _depth_first(body)]


def _depth_first(body: mujoco.MjsBody) -> Iterator[Any]:
    """In the order of the compiled model."""
    yield body
    for child in body.bodies:
        yield from _depth_first(child)


def _add_fixtures(geoms: Geoms, parent: mujoco.MjsBody, fixtures: Mapping[str, Compound]) -> dict[str, Any]:
    """Higher ones are lighter, which tells a table from the bench under it."""
    heights = {height: rank for rank, height in enumerate(sorted({fixture.xyz[2] for fixture in fixtures.values()}))}
    bodies = {}
    for index, (name, fixture) in enumerate(fixtures.items()):
        share = heights[fixture.xyz[2]] / max(1, len(heights) - 1)
        bodies[name] = parent.add_body(name=f"fixture{index}", **placed(fixture.pose))
        add_pieces(geoms, bodies[name], fixture, (1 - share) * _LOW_FIXTURE_RGB + share * _HIGH_FIXTURE_RGB)
    return bodies


def _lies_under(fixture: Compound, X_world_base: np.ndarray) -> bool:
    X_base_fixture = np.linalg.solve(X_world_base, fixture.pose)
    return bool(X_base_fixture[2, 3] + fixture.reach(X_base_fixture[2, :3]) < _UNDER_RAIL)


def _let_ride(spec: mujoco.MjSpec, arm: ArmBodies, supports: list[Any]) -> None:
    """A rail's carriage slides on them with no gap."""
    for name, body in arm.links.items():
        if arm.description.frame_of(name) == 1:
            for support in supports:
                spec.add_exclude(bodyname1=body.name, bodyname2=support.name)


def _add_seal(spec: mujoco.MjSpec, tool: mujoco.MjsBody) -> Any:
    """A weld to the cup's frame. The simulator gives it an object and turns it on."""
    kinds = {"type": mujoco.mjtEq.mjEQ_WELD, "objtype": mujoco.mjtObj.mjOBJ_BODY}
    return spec.add_equality(name1="structure", name2=tool.name, active=False, **kinds)


def _add_sensors(spec: mujoco.MjSpec, arms: list[ArmBodies], unlisted: list[Any]) -> None:
    """Contacts of arms with anything; with the structure and each unlisted body; and of each finger and cup."""
    tree = mujoco.mjtObj.mjOBJ_XBODY
    found = {"type": mujoco.mjtSensor.mjSENS_CONTACT, "intprm": (1, 0, 1), "objtype": tree}
    spec.add_sensor(objname="arms", **found)
    for name in ("structure", *(body.name for body in unlisted)):
        spec.add_sensor(objname="arms", reftype=tree, refname=name, **found)
    for body in (body for arm in arms for body in arm.gripping):
        spec.add_sensor(objname=body.name, **found)
    for arm in arms:
        spec.add_sensor(
            type=mujoco.mjtSensor.mjSENS_FRAMELINACC, objtype=mujoco.mjtObj.mjOBJ_SITE, objname=arm.load.name
        )
