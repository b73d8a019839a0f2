"""What a URDF's mimic joints sweep, and how large its COLLADA meshes are."""

import numpy as np
import pinocchio as pin
import pytest

import duomind_core as dm
from duomind_core.cell.robots.urdf_bodies import link_pieces
from duomind_core.cell.robots.urdf_description import UrdfTree
from support.urdf_arms import Shapes, surface_points
from support.urdf_writer import box_xml, joint_xml, write_urdf

PAD = box_xml((0.06, 0.01, 0.02), (0.05, 0, 0))
MOUNT = joint_xml("mount", "fixed", "link0", "base")
WRIST = joint_xml("wrist", "revolute", "base", "hand", xyz=(0, 0, 0), limits=(-0.3, 0.5))


def follower(kind, leader, multiplier=1, offset=0, *, name="follower", parent="hand", child="pad", **options):
    mimic = f'<mimic joint="{leader}" multiplier="{multiplier}" offset="{offset}"/>'
    options = {"xyz": (0.03, 0, 0), "axis": (0, 1, 1), "shapes": PAD * (child == "pad")} | options
    return joint_xml(name, kind, parent, child, extra=mimic, **options)


def leader(kind="revolute", parent="hand", limits=(0, 0.8)):
    return joint_xml("leader", kind, parent, "knuckle", xyz=(0, 0.02, 0), axis=(0, 1, 1), limits=limits)


# The joints, and their positions at the two ends of the motion.
SWEEPS = {
    "revolute": (leader() + follower("revolute", "leader"), {"follower": (0, 0.8)}),
    "continuous": (leader() + follower("continuous", "leader", -1), {"follower": (0, -0.8)}),
    "prismatic": (leader() + follower("prismatic", "leader", 0.05, 0.01), {"follower": (0.01, 0.05)}),
    "beyond its own limits": (
        leader("prismatic", limits=(0, 0.03)) + follower("revolute", "leader", -40, -0.2, limits=(0, 0.03)),
        {"follower": (-0.2, -1.4)},
    ),
    "chain": (
        leader()
        + follower("continuous", "leader", 2, 0.1, name="middle", child="rod")
        + follower("revolute", "middle", -0.5, 1),
        {"follower": (0.95, 0.15)},
    ),
    "leader in the arm": (follower("continuous", "wrist", 2), {"follower": (-0.6, 1)}),
    "leader above the base": (leader(parent="link0") + follower("continuous", "leader"), {"follower": (0, 0.8)}),
    "continuous leader": (leader("continuous") + follower("revolute", "leader", 0.5), {"follower": (0, 2 * np.pi)}),
    "rack and pinion": (leader("continuous") + follower("prismatic", "leader", 0.01), {"follower": (-0.2, 0.3)}),
    "multiplier of zero": (leader("continuous") + follower("continuous", "leader", 0, 0.4), {"follower": (0.4, 0.4)}),
    "fixed leader": (leader("fixed") + follower("continuous", "leader", 1, 0.4), {"follower": (0.4, 0.4)}),
    "no such leader": (follower("revolute", "absent", limits=(4, 6)), {"follower": (4, 6)}),
    "parallel linkage": (
        leader() + follower("continuous", "leader", -1, parent="knuckle"),
        {"leader": (0, 0.8), "follower": (0, -0.8)},
    ),
}


def only_piece(path, base=None):
    (link,) = link_pieces(UrdfTree(path).describe(base, "hand"), None, np.eye(4))
    (piece,) = link.pieces
    return piece


@pytest.mark.parametrize(("joints", "ends"), SWEEPS.values(), ids=SWEEPS)
def test_a_mimic_joint_sweeps_what_its_leader_allows_and_no_more(tmp_path, joints, ends):
    path, rng = write_urdf(tmp_path / "arm.urdf", MOUNT, WRIST, joints), np.random.default_rng(0)
    shapes, hull = Shapes(path), only_piece(path, "base").corners()
    points = []
    for share in np.linspace(0, 1, 101):
        ((box, X_world_box),) = shapes.at({name: start + share * (end - start) for name, (start, end) in ends.items()})
        points.append(surface_points(box, pin.SE3(np.eye(3), np.array([0, 0, -0.2])) * X_world_box, rng))
    directions = rng.normal(size=(3, 300))
    directions /= np.linalg.norm(directions, axis=0)
    excess = (hull @ directions).max(axis=0) - (np.vstack(points) @ directions).max(axis=0)
    assert excess.min() > -1e-9
    assert excess.max() < 0.003


def load(path, **robot):
    robot = {"urdf": str(path), "tip": "hand", "max_acceleration": 5} | robot
    return dm.Cell.load({"version": 1, "arms": {"a": {"xyz": [0, 0, 0], "robot": robot}}})


def test_a_gripper_s_finger_opens_as_far_as_its_leader_takes_it(tmp_path):
    options = {"xyz": (0, 0, 0), "axis": (0, 1, 0), "limits": (0, 0.04)}
    left = joint_xml("left", "prismatic", "hand", "other", shapes=PAD, **options)
    path = write_urdf(tmp_path / "arm.urdf", MOUNT, WRIST, left, follower("prismatic", "left", -1, **options))
    assert load(path, gripper={"fingers": ["left", "follower"]}).builds["a"].max_width == 0.08


def test_joints_that_mimic_each_other_are_refused(tmp_path):
    circle = follower("revolute", "middle") + follower("revolute", "follower", name="middle", child="rod")
    with pytest.raises(dm.CellError, match="in a circle: follower, middle"):
        load(write_urdf(tmp_path / "arm.urdf", MOUNT, WRIST, circle))


COLLADA = """<?xml version="1.0"?><COLLADA xmlns="http://www.collada.org/2005/11/COLLADASchema" version="1.4.1">
<asset>{asset}</asset><library_geometries><geometry id="g"><mesh>
<source id="p"><float_array id="a" count="12">0 0 0 1 0 0 0 2 0 0 0 3</float_array><technique_common>
<accessor source="#a" count="4" stride="3"><param name="X" type="float"/><param name="Y" type="float"/>
<param name="Z" type="float"/></accessor></technique_common></source>
<vertices id="v"><input semantic="POSITION" source="#p"/></vertices>
<triangles count="4"><input semantic="VERTEX" source="#v" offset="0"/><p>0 2 1 0 1 3 0 3 2 1 2 3</p></triangles>
</mesh></geometry></library_geometries><library_visual_scenes><visual_scene id="s">
<node id="n"><translate>0 0 1</translate><instance_geometry url="#g"/></node></visual_scene></library_visual_scenes>
<scene><instance_visual_scene url="#s"/></scene></COLLADA>"""


def write_part(folder, asset, *, scale=1, name="part.dae"):
    (folder / name).write_text(COLLADA.format(asset=asset))
    mesh = f'<mesh filename="{name}" scale="{scale} {scale} {scale}"/>'
    shapes = f'<collision><origin xyz="0.5 0 0"/><geometry>{mesh}</geometry></collision>'
    return write_urdf(folder / "arm.urdf", joint_xml("wrist", "revolute", "link0", "hand", shapes=shapes))


@pytest.mark.parametrize("up", ["X_UP", "Y_UP", "Z_UP"])
@pytest.mark.parametrize(
    ("unit", "options", "metres"),
    [
        ('<unit name="inch" meter="0.0254"/>', {}, 0.0254),
        ('<unit meter="1e-2"/>', {"scale": 2, "name": "PART.DAE"}, 0.02),
        ('<unit meter="0.001"/>', {"scale": 0.001}, 0.001),
        ('<unit name="meter"/>', {"scale": 0.1}, 0.1),
        ("", {}, 1),
    ],
)
def test_a_collada_mesh_takes_its_unit_and_keeps_its_axes(tmp_path, up, unit, options, metres):
    path = write_part(tmp_path, f"{unit}<up_axis>{up}</up_axis>", **options)
    points = only_piece(path).corners()
    assert points.min(axis=0) == pytest.approx([0.5, 0, metres], abs=1e-7)
    assert points.max(axis=0) == pytest.approx([0.5 + metres, 2 * metres, 4 * metres], abs=1e-7)


@pytest.mark.parametrize("unit", ["0", "-1", "nan"])
def test_a_unit_that_is_no_length_is_refused(tmp_path, unit):
    with pytest.raises(dm.CellError, match=r"part\.dae: its unit must be a positive number"):
        load(write_part(tmp_path, f'<unit meter="{unit}"/>'))
