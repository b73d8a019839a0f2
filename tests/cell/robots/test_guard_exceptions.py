"""Where the guard asks for less than the margin, or skips a pair, the true shapes must still stay apart."""

import numpy as np
import pytest

import duomind_core as dm
from support.urdf_writer import box_xml, joint_xml, write_urdf

TICK = 20_000_000
STOPS = [{}, {"stop_reaction": 0.04, "stop_braking": 0.2}]
X, Y = (1, 0, 0), (0, 1, 0)


def slide(name, parent, child, axis, shapes=""):
    return joint_xml(name, "prismatic", parent, child, xyz=(0, 0, 0), axis=axis, limits=(-1, 1), shapes=shapes)


def arm(path, *joints, tip, **keys):
    robot = {"urdf": str(write_urdf(path, *joints)), "tip": tip, "max_acceleration": 5}
    return {"xyz": [0, 0, 0], "robot": robot} | keys


def controller_of(arms, fixtures=None, **stop):
    cell = dm.Cell.load({"version": 1, "floor": False, "arms": arms, "fixtures": fixtures or {}})
    return dm.Controller(cell := dm.Cell(cell.spec, **stop)), cell.start.copy()


def stream(controller, Q, *targets, ticks=80):
    """The first arm's joints, after it has been sent toward each target in turn."""
    rows = []
    for tick in range(ticks * len(targets)):
        controller.set_joint_target("a", targets[tick // ticks])
        Q = controller.tick(tick * TICK, Q)
        rows.append(Q[0, : len(targets[0])].copy())
    return np.array(rows)


@pytest.mark.parametrize("stop", STOPS)
def test_what_lies_in_the_corner_of_an_open_mesh_is_not_let_through_its_walls(tmp_path, stop):
    # Two sheets without thickness, at x = 0.1 and at y = 0.1, so that most rays from the corner say "inside".
    corners = "".join(f"v {x} {y} {z}\n" for x, y in ((0.1, -0.1), (0.1, 0.1), (-0.1, 0.1)) for z in (-0.1, 0.1))
    (tmp_path / "angle.obj").write_text(corners + "f 1 3 4\nf 1 4 2\nf 3 5 6\nf 3 6 4\n")
    sheet = '<collision><geometry><mesh filename="angle.obj"/></geometry></collision>'
    joints = slide("x", "link0", "link1", X), slide("y", "link1", "link2", Y, sheet)
    arms = {"a": arm(tmp_path / "arm.urdf", *joints, tip="link2", joints=[0.2, 0.2])}
    controller, Q = controller_of(arms, {"pin": {"box": [0.01] * 3, "xyz": [0.24, 0.24, 0]}}, **stop)
    path = stream(controller, Q, [-0.1, 0.2], [0.5, 0.5])
    assert 0.145 + 0.005 <= path[:, 0].min() < 0.16  # The sheet at x = 0.1 would meet the pin at 0.145.
    assert path[-1] == pytest.approx([0.5, 0.5], abs=0.01)


@pytest.mark.parametrize("stop", STOPS)
def test_an_arm_that_starts_in_the_sweep_of_a_loose_link_may_leave_but_not_enter_the_rest(tmp_path, stop):
    probe = slide("x", "link0", "link1", X), slide("y", "link1", "link2", Y, box_xml([0.02] * 3))
    # A post from x = -0.05 to 0.05, with a flap that may be anywhere along x, and the arm proper far above.
    post = (
        joint_xml("foot", "fixed", "link0", "post", xyz=(0, 0, 0), shapes=box_xml([0.1, 0.1, 0.4])),
        slide("loose", "post", "flap", X, box_xml([0.1, 0.08, 0.4])),
        joint_xml("pan", "revolute", "post", "head", xyz=(0, 0, 0.6), shapes=box_xml([0.02] * 3)),
    )
    arms = {
        "a": arm(tmp_path / "probe.urdf", *probe, tip="link2", joints=[-0.2, 0.005]),
        "b": arm(tmp_path / "post.urdf", *post, tip="head", joints=[0]),
    }
    controller, Q = controller_of(arms, **stop)
    path = stream(controller, Q, [0, 0.03], [-0.2, 0.5])
    assert -0.1 < path[:, 0].max() + 0.01 <= -0.05 - 0.007
    assert path[-1] == pytest.approx([-0.2, 0.5], abs=0.01)


@pytest.mark.parametrize("stop", STOPS)
def test_a_hand_inside_a_held_container_leaves_by_the_opening_and_not_through_a_wall(stop):
    arms = {"a": {"xyz": [0, 0, 0]}, "b": {"xyz": [0.92, 0, 0], "yaw_deg": 180}}
    tub = {"box": [0.5, 0.22, 0.2], "xyz": [0.4, 0, 0.42], "wall": 0.005}
    spec = dm.Cell.load({"version": 1, "arms": arms, "objects": {"tub": tub}}).spec
    controller, Q = dm.Controller(cell := dm.Cell(spec, **stop)), cell.start
    controller.hold("b", "tub")
    targets = np.array([cell.tool_pose("a", Q[0])] * 2)
    targets[:, :3, 3] += (0, 0.09, 0.02), (0, 0, 0.1)
    aside, above = (cell.robots["a"].ik(X_world_tool, Q[0]).q for X_world_tool in targets)
    path = stream(controller, Q, aside, above)
    assert 0.02 < cell.robots["a"].fk(path)[:, 1, 3].max() < 0.105 - 0.04  # The fingers are 0.08 m apart.
    assert path[-1] == pytest.approx(above, abs=0.01)


@pytest.mark.parametrize("depth", [0.003, 0.3])
def test_a_carriage_that_reaches_below_its_frame_rides_on_what_it_is_sunk_in_and_on_nothing_else(tmp_path, depth):
    joints = (
        joint_xml("foot", "fixed", "link0", "base", xyz=(0, 0, 0), shapes=box_xml([0.1, 0.1, 2 * depth])),
        joint_xml("pan", "revolute", "base", "head", xyz=(0, 0, 0.6), shapes=box_xml([0.02] * 3)),
    )
    rail = {"axis": [0, 1, 0], "travel": 1, "max_speed": 1}
    arms = {"a": arm(tmp_path / "arm.urdf", *joints, tip="head", rail=rail, joints=[0, 0])}
    fixtures = {name: {"box": [0.2, 0.3, 0.1], "xyz": [0, y, -0.05]} for name, y in (("track", 0), ("more", 0.3))}
    fixtures["crate"] = {"box": [0.2, 0.1, 0.2], "xyz": [0, 0.8, -0.2]}
    controller, Q = controller_of(arms, fixtures)
    end = stream(controller, Q, [0.95, 0], ticks=150)[-1, 0]
    assert 0.68 < end <= 0.7 - 0.005 if depth > 0.1 else end == pytest.approx(0.95, abs=1e-3)


def test_links_that_meet_only_in_a_leaders_second_turn_are_kept_apart(tmp_path):
    screw = '<mimic joint="turn" multiplier="-0.05"/>'
    joints = (
        joint_xml("foot", "fixed", "link0", "base", xyz=(0, 0, 0), shapes=box_xml([0.1] * 3)),
        joint_xml("turn", "revolute", "base", "spindle", xyz=(0, 0, 0), limits=(0, 12)),
        joint_xml("feed", "prismatic", "spindle", "nut", xyz=(0, 0, 0.6), extra=screw, shapes=box_xml([0.1] * 3)),
    )
    arms = {"a": arm(tmp_path / "arm.urdf", *joints, tip="nut", joints=[9])}
    controller, Q = controller_of(arms)
    assert 0.005 <= 0.6 - 0.05 * stream(controller, Q, [11.5], ticks=120).max() - 0.1 < 0.02
