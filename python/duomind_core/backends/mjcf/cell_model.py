"""Builds the MuJoCo model of a cell around the vendor's FR3."""

from copy import deepcopy
from xml.etree.ElementTree import Element, SubElement, fromstring, parse, tostring

import mujoco
import numpy as np

from duomind_core.backends.mjcf.objects import ObjectStates, add_geom, add_objects, add_pieces, numbers, placed
from duomind_core.cell import fr3
from duomind_core.cell.floor import Floor, floor_of
from duomind_core.cell.robots.fr3_shapes import fr3_robot_model
from duomind_core.cell.schema import ArmSpec, CellSpec, ToolSpec
from duomind_core.errors import BackendError

STEP_NS = 2_000_000
STEP = STEP_NS * 1e-9
CONTACT_TIME = 0.005
JOINTS = len(fr3.JOINTS)
ARM_DOFS = JOINTS + 2  # with the fingers. Arms come first in qpos, qvel and ctrl; objects follow.
FINGER_STROKE = fr3.MAX_WIDTH / 2
GRIP_FORCE = 35.0  # each finger

# With MuJoCo's stock softness, a held block creeps out of the fingers in a fast swing.
_SOLREF, _SOLIMP = f"{CONTACT_TIME} 1", "0.99 0.999 0.001"


class CellModel:
    """A compiled model, and where the cell's parts lie in it. Its own names are numbered, so any cell name works."""

    def __init__(self, spec: CellSpec, *, styling: str | None = None, visual_meshes: bool = False) -> None:
        """`styling` is MJCF with lights and materials, for a model that is drawn. The visual meshes are slow."""
        spec.require_fr3("the MuJoCo simulation")
        floor = floor_of(spec, dict.fromkeys(spec.arms, fr3_robot_model()))
        document = _document(spec, floor, styling, visual_meshes)
        shows_tags = styling is not None and any(item.tag for item in spec.objects.values())
        if shows_tags:
            from duomind_core.backends.mjcf import tags

            tags.add_labels(document, spec)
        try:
            self.model = mujoco.MjModel.from_xml_string(tostring(document, encoding="unicode"))
        except ValueError as error:
            raise BackendError(f"MuJoCo cannot build the cell: {error}") from None
        if shows_tags:
            tags.print_labels(self.model, spec)
        self.arm_dofs = ARM_DOFS * len(spec.arms)
        self.objects = ObjectStates(self.model, spec.objects)
        self.frames = dict(self.objects.bodies)
        self.owners = ["world"] * self.model.nbody  # by body
        self.owners[self.model.body("structure").id] = floor.name
        for name, body in self.frames.items():
            self.owners[body] = name
        for index, name in enumerate(spec.fixtures):
            self.owners[self.model.body(f"fixture{index}").id] = name
        bases = [self.model.body(f"arm{index}/base").id for index in range(len(spec.arms))]
        ends = [*bases[1:], self.model.nbody - len(spec.objects)]
        for index, name in enumerate(spec.arms):
            self.owners[bases[index] : ends[index]] = [name] * (ends[index] - bases[index])
            self.frames |= {f"{name}/{frame}": self.model.body(f"arm{index}/{frame}").id for frame in fr3.ARM_FRAMES}
        self.fingers = [
            body for frame, body in self.frames.items() if frame.endswith(("/left_finger", "/right_finger"))
        ]
        # Each hand, with its tool and fingers.
        hands = [self.model.body(f"arm{index}/hand").id for index in range(len(spec.arms))]
        self.grippers = {body for hand, end in zip(hands, ends, strict=True) for body in range(hand, end)}
        # The sensors are these many counts of contacts, and then the acceleration of each arm's load.
        self.contact_counts = self.model.nsensordata - 3 * len(spec.arms)
        self.load_sites = [self.model.site(f"arm{index}/load").id for index in range(len(spec.arms))]
        self.model.site_sameframe[self.load_sites] = 0  # They move to each load's centre.
        self._start = [(*(arm.joints or fr3.READY), FINGER_STROKE, FINGER_STROKE) for arm in spec.arms.values()]

    def new_data(self) -> mujoco.MjData:
        """The state that the cell file describes, with the fingers open."""
        data = mujoco.MjData(self.model)
        data.qpos[: self.arm_dofs] = np.ravel(self._start)
        self.objects.start(data)
        return data


def _document(spec: CellSpec, floor: Floor, styling: str | None, visual_meshes: bool) -> Element:
    """Edits the vendor's XML instead of attaching copies of it, so that all arms share one set of meshes."""
    assets = fr3.vendor_assets()
    root = parse(assets / "fr3.xml").getroot()
    if not visual_meshes:
        _drop_visuals(root)
    robot = _one(root, "worldbody/body")
    for tag in ("compiler", "option", "worldbody", "actuator", "tendon", "equality", "contact", "keyframe"):
        root.remove(_one(root, tag))
    SubElement(root, "compiler", angle="radian", meshdir=str(assets / "meshes"))
    SubElement(root, "option", timestep=str(STEP), integrator="implicitfast", cone="elliptic", impratio="10")
    _one(root, "default").insert(0, Element("geom", solref=_SOLREF, solimp=_SOLIMP))
    # The drive's inertia, as the finger feels it. It is what lets a speed servo stall at the grip force.
    drive = {"armature": str(GRIP_FORCE * STEP / fr3.FINGER_SPEED), "solreflimit": _SOLREF, "solimplimit": _SOLIMP}
    _one(root, ".//default[@class='finger']/joint").attrib |= drive

    world = SubElement(root, "worldbody")
    structure = SubElement(world, "body", name="structure")
    plane = SubElement(structure, "geom", type="plane", size="0 0 1", pos=f"0 0 {floor.height}", name="floor")
    if not floor.guarded:  # It then only catches objects that fall.
        plane.attrib |= {"contype": "2", "conaffinity": "0"}
    for index, fixture in enumerate(spec.fixtures.values()):
        add_pieces(SubElement(structure, "body", placed(fixture), name=f"fixture{index}"), fixture)
    arms = SubElement(structure, "body", name="arms")
    for index, arm in enumerate(spec.arms.values()):
        arms.append(_arm(robot, arm, f"arm{index}/"))
        _add_drives(root, f"arm{index}/")
    add_objects(world, spec.objects, {"solreflimit": _SOLREF, "solimplimit": _SOLIMP})
    _add_contact_counts(root, len(spec.arms))
    sensors = SubElement(root, "sensor")
    for index in range(len(spec.arms)):
        SubElement(sensors, "framelinacc", objtype="site", objname=f"arm{index}/load")
    if styling is not None:
        root.extend(fromstring(styling))
    return root


def _add_contact_counts(root: Element, arms: int) -> None:
    """Of arms with arms, fixtures and the floor; of arms with anything; and then of each finger with anything."""
    sensors = SubElement(root, "sensor")
    SubElement(sensors, "contact", subtree1="arms", subtree2="structure", data="found")
    SubElement(sensors, "contact", subtree1="arms", data="found")
    for index in range(arms):
        for finger in ("left_finger", "right_finger"):
            SubElement(sensors, "contact", body1=f"arm{index}/{finger}", data="found")


def _drop_visuals(root: Element) -> None:
    for body in root.iter("body"):
        for geom in body.findall("geom[@class='visual']"):
            body.remove(geom)
    used = {geom.get("mesh") for geom in root.iter("geom")}
    asset = _one(root, "asset")
    asset[:] = [mesh for mesh in asset.iter("mesh") if mesh.get("name") in used]


def _arm(robot: Element, arm: ArmSpec, prefix: str) -> Element:
    base = deepcopy(robot)
    base.attrib |= placed(arm)
    tcp = SubElement(_one(base, ".//body[@name='hand']"), "body", pos=numbers(fr3.X_HAND_TCP[:3, 3]))
    SubElement(_one(base, ".//body[@name='fr3_link7']"), "site", name="load")
    tool = arm.tool or ToolSpec()
    point = SubElement(tcp, "body", placed(tool), name="tool")
    volumes = [shape.volume for shape in tool.shapes]
    for shape, volume in zip(tool.shapes, volumes, strict=True):
        add_geom(tcp, shape, placed(shape) | {"mass": str(tool.mass * volume / sum(volumes))})
    if tool.mass and not tool.shapes:
        SubElement(point, "inertial", pos="0 0 0", mass=str(tool.mass), diaginertia="1e-6 1e-6 1e-6")
    for element in base.iter():
        if "name" in element.attrib:
            element.attrib["name"] = prefix + element.attrib["name"]
    return base


def _add_drives(root: Element, prefix: str) -> None:
    """Plain motors: every torque, gravity's included, passes through the vendor's limit on its joint."""
    left, right = f"{prefix}finger_joint1", f"{prefix}finger_joint2"
    motors = SubElement(root, "actuator")
    for joint in range(1, JOINTS + 1):
        SubElement(motors, "motor", joint=f"{prefix}fr3_joint{joint}")
    for finger in (left, right):
        SubElement(motors, "motor", joint=finger, forcerange=f"{-2 * GRIP_FORCE} {2 * GRIP_FORCE}")
    SubElement(SubElement(root, "equality"), "joint", joint1=left, joint2=right, solref=_SOLREF, solimp=_SOLIMP)
    exempt = SubElement(root, "contact")
    SubElement(exempt, "exclude", body1=f"{prefix}fr3_link0", body2=f"{prefix}fr3_link1")
    SubElement(exempt, "exclude", body1=f"{prefix}left_finger", body2=f"{prefix}right_finger")


def _one(parent: Element, path: str) -> Element:
    if (element := parent.find(path)) is None:
        raise BackendError(f"the installed franky-sim has an FR3 model that we do not know: it lacks {path}")
    return element
