"""Chains with mimic joints, a rail, or too few joints for a pose. Pinocchio and coal judge them."""

import numpy as np
import pinocchio as pin
import pytest

import duomind_core as dm
from support.pinocchio_arm import PinocchioArm
from support.urdf_arms import JointBackend, Shapes, distance
from support.urdf_writer import box_xml, joint_xml, write_urdf

TICK = 20_000_000
TABLE = {"table": {"box": [2, 3, 0.1], "xyz": [0, 0, -0.05]}}
ON_A_RAIL = {"xyz": [0, 0, 0], "rail": {"axis": [0, 1, 0], "travel": 1}}
# Each joint's kind and axis, and the free joint that it follows, with a multiplier and an offset.
COUPLED = (
    ("revolute", (0, 0, 1), None),
    ("revolute", (0, 1, 0), (1, 3.0, 0.1)),
    ("revolute", (0, 1, 0), None),
    ("prismatic", (1, 0, 0), (0, 0.05, 0.02)),
    ("revolute", (0, 0.6, 0.8), None),
    ("revolute", (0, 1, 0), (1, -1.5, 0.0)),
)
FREE = [f"j{n}" for n, (*_, mimic) in enumerate(COUPLED) if not mimic]
COUPLING, OFFSETS = np.zeros((len(COUPLED), len(FREE))), np.zeros(len(COUPLED))
for _n, (*_, _mimic) in enumerate(COUPLED):
    _leader, COUPLING[_n, _leader], OFFSETS[_n] = _mimic or (FREE.index(f"j{_n}"), 1, 0)
ALL = [f"j{n}" for n in range(len(COUPLED))]
MASS = '<inertial><origin xyz="0 0 0.1"/><mass value="1"/><inertia ixx="0.01" iyy="0.01" izz="0.002"/></inertial>'


def write_coupled(path):
    joints = []
    for n, (kind, axis, mimic) in enumerate(COUPLED):
        extra = f'<mimic joint="{FREE[mimic[0]]}" multiplier="{mimic[1]}" offset="{mimic[2]}"/>' if mimic else ""
        shapes = box_xml((0.03, 0.03, 0.1), (0, 0, 0.1)) + MASS.replace(
            "<inertia ", '<inertia ixy="0" ixz="0" iyz="0" '
        )
        limits = (-0.5, 0.5) if n == 2 else (-2, 2)
        joints.append(
            joint_xml(f"j{n}", kind, f"link{n}", f"link{n + 1}", axis=axis, limits=limits, extra=extra, shapes=shapes)
        )
    return write_urdf(path, *joints)


def test_mimic_joints_follow_in_poses_jacobians_and_ik(tmp_path):
    robot = dm.Robot.from_urdf(path := write_coupled(tmp_path / "arm.urdf"))
    oracle, Q = PinocchioArm(path, "link6", ALL), np.random.default_rng(0).uniform(robot.lower, robot.upper, (40, 3))
    assert robot.joint_names == tuple(FREE)
    poses = np.array([oracle.fk(COUPLING @ q + OFFSETS) for q in Q])
    jacobians = np.array([oracle.jacobian(COUPLING @ q + OFFSETS) @ COUPLING for q in Q])
    for ours, expected in ((robot.fk, poses), (robot.jacobian, jacobians)):
        np.testing.assert_allclose(ours(Q), expected, rtol=0, atol=1e-12)
        np.testing.assert_allclose(ours(Q[0]), expected[0], rtol=0, atol=1e-12)
    assert len(robot.joint_poses(Q[0])) == len(COUPLED)
    np.testing.assert_allclose(robot.fk(robot.ik(poses).q), poses, atol=2e-4)


@pytest.mark.parametrize(
    ("leader", "mimic", "cause"),
    [
        ("continuous", 'joint="j0" multiplier="0.5"', "after each turn of 'j0'"),
        ("revolute", 'joint="side"', "mimics 'side', which is not on the way to the tip"),
    ],
)
def test_a_coupling_that_cannot_be_followed_is_refused(tmp_path, leader, mimic, cause):
    joints = [joint_xml("j0", leader, "link0", "link1"), joint_xml("side", "revolute", "link0", "twig")]
    joints.append(joint_xml("j1", "revolute", "link1", "link2", extra=f"<mimic {mimic}/>"))
    with pytest.raises(dm.InputError, match=cause):
        dm.Robot.from_urdf(write_urdf(tmp_path / "arm.urdf", *joints), tip="link2")


def test_a_leader_is_timed_within_the_torque_that_its_followers_need_too(tmp_path):
    robot = {"urdf": str(write_coupled(tmp_path / "arm.urdf")), "max_acceleration": 50, "max_torque": [500, 60, 500]}
    cell = dm.Cell.load({"version": 1, "arms": {"a": {"xyz": [0, 0, 0], "robot": robot, "joints": [0, -0.2, 0]}}})
    with dm.Workcell(cell, backend=(backend := JointBackend(cell))) as team:
        team["a"].move_joints([0, 0.15, 0]).wait()
    model, path = pin.buildModelFromUrdf(robot["urdf"]), np.array(backend.history)[:, 0] @ COUPLING.T + OFFSETS
    states = zip(path[1:], np.gradient(path, axis=0)[1:] / 0.02, np.diff(path, 2, axis=0) / 0.02**2, strict=False)
    torque = max(abs(COUPLING[:, 1] @ pin.rnea(model, model.createData(), *state)) for state in states)
    assert 0.7 * 60 < torque <= 60


@pytest.mark.parametrize("stop", [{}, {"stop_reaction": 0.04, "stop_braking": 0.2}])
def test_the_guard_keeps_a_coupled_arm_off_another(tmp_path, stop):
    robot = {"urdf": str(write_coupled(tmp_path / "arm.urdf")), "max_acceleration": 10, "max_torque": 1e4}
    arms = {"a": {"xyz": [0, 0, 0], "robot": robot}, "b": {"xyz": [0.35, 0, 0], "yaw_deg": 180, "robot": robot}}
    arms = {name: arm | {"joints": [0, -0.1, 0]} for name, arm in arms.items()}
    cell = dm.Cell(dm.Cell.load({"version": 1, "arms": arms}).spec, **stop)
    shapes = [Shapes(robot["urdf"], X_world_base) for X_world_base in cell.bases.values()]

    def gap(Q):
        return distance(
            *(own.at(dict(zip(ALL, COUPLING @ q + OFFSETS, strict=True))) for own, q in zip(shapes, Q, strict=True))
        )

    controller, Q, gaps, rng = dm.Controller(cell), cell.start, [], np.random.default_rng(0)
    for tick in range(240):
        if tick % 30 == 0:
            for arm in cell.arms:
                controller.set_joint_target(arm, rng.uniform([-0.1, -0.2, -1], [0.1, 0.5, 1]))
        gaps.append(gap(Q := controller.tick(tick * TICK, Q)))
    assert 0.02 <= min(gaps) < 0.04


def test_a_five_joint_arm_goes_to_a_point_whose_pose_it_cannot_take(tmp_path):
    axes = (0, 0, 1), (0, 1, 0), (0, 1, 0), (0, 1, 0), (0, 0, 1)
    shape = box_xml((0.02, 0.02, 0.05), (0, 0, 0.06))
    joints = [
        joint_xml(f"j{n}", "revolute", f"link{n}", f"link{n + 1}", xyz=(0, 0, 0.12), axis=axis, shapes=shape)
        for n, axis in enumerate(axes)
    ]
    path = write_urdf(tmp_path / "arm.urdf", *joints, joint_xml("end", "fixed", "link5", "tool", xyz=(0, 0, 0.1)))
    arm = {"xyz": [0, 0, 0], "joints": [0, 0.3, 0.9, 0.5, 0], "robot": {"urdf": str(path), "max_acceleration": 5}}
    cell = dm.Cell.load({"version": 1, "arms": {"a": arm}})
    robot, X_world_tool = cell.robots["a"], cell.tool_pose("a", cell.start[0])
    start, points = X_world_tool[:3, 3].copy(), X_world_tool[:3, 3] + [[0, 0.05, 0], [-0.05, -0.1, 0.05]]
    X_world_tool[:3, 3] = points[0]
    assert not robot.ik(X_world_tool, cell.start[0]).solved
    np.testing.assert_allclose(robot.fk(robot.ik(points).q)[:, :3, 3], points, atol=1e-5)
    assert robot.ik([2, 0, 0]).position_error > 1

    with dm.Workcell(cell, backend=(backend := JointBackend(cell))) as team:
        with pytest.raises(dm.StepRefusedError, match="its 5 joints reach the point, but not with that rotation"):
            team["a"].move_to(X_world_tool)
        team["a"].move_linear(points[0]).wait()
        way = robot.fk(np.array(backend.history)[:, 0])[:, :3, 3]
        assert np.abs(way - start)[:, [0, 2]].max() < 5e-4
        assert way[-1] == pytest.approx(points[0], abs=1e-4)
        team["a"].move_to(points[1].tolist()).wait()
        assert team["a"].state.X_world_tool[:3, 3] == pytest.approx(points[1], abs=1e-4)


def test_an_fr3_rides_its_rail_over_the_table_to_what_it_could_not_reach():
    cube = {"box": [0.04] * 3, "xyz": [0.4, 1.2, 0.02]}
    with dm.Workcell({"version": 1, "arms": {"A": ON_A_RAIL}, "fixtures": TABLE, "objects": {"c": cube}}) as team:
        team.wait(team["A"].pick("c"), team["A"].place((0.4, -0.3)))
        assert team.live.state.object_poses[0, :3, 3] == pytest.approx([0.4, -0.3, 0.02], abs=0.003)
        assert not team.live.backend.contacts


def test_a_carriage_stops_short_of_a_low_fixture_on_its_way():
    stop = {"box": [0.1, 0.02, 0.004], "xyz": [0, 0.6, 0.002]}
    cell = dm.Cell.load({"version": 1, "arms": {"A": ON_A_RAIL}, "fixtures": TABLE | {"stop": stop}})
    controller, Q = dm.Controller(cell), cell.start
    for tick in range(120):
        controller.set_joint_target("A", cell.start[0] + np.eye(8)[0] * 0.95)
        Q = controller.tick(tick * TICK, Q)
    assert 0.45 < Q[0, 0] < 0.59 - 0.07  # The base is over 0.07 m wide to each side.
    with pytest.raises(dm.CellError, match=r"arms\.A\.rail: the Franka back end cannot drive a rail"):
        dm.Workcell(cell, backend="franka")
