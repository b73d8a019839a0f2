"""The plane under a cell is an obstacle, unless the file says that there is none."""

import numpy as np
import pytest

import duomind_core as dm
from duomind_core.backends.isaac.export import resolve
from duomind_core.backends.mujoco import MujocoBackend
from duomind_core.planning.check import check_cell
from duomind_core.transport.network import Network
from support.scripted import Driver
from support.small_cells import BENCH, ONE_ARM, cube
from support.urdf_arms import JointBackend
from validation.loop import READY, Loop, down, solve

BARE = {"version": 1, "arms": ONE_ARM}
UNDER_THE_BASE = down(0.5, 0, -0.2)
CEILING = {"xyz": [0, 0, 1], "xyzw": [1, 0, 0, 0]}
WALL = {"xyz": [0, 0, 1], "xyzw": [0, 0.7071, 0, 0.7071]}


def tool_height(loop):
    return loop.cell.tool_pose("left", loop.Q[0])[2, 3]


def test_a_move_under_the_floor_is_refused_unless_the_file_has_none():
    with dm.Workcell(BARE) as team, pytest.raises(dm.MotionError, match="too near floor"):
        team["left"].move_to(UNDER_THE_BASE).wait()
    with dm.Workcell(BARE | {"floor": False}) as team:
        team["left"].move_to(UNDER_THE_BASE).wait()
        assert team["left"].state.X_world_tool[2, 3] == pytest.approx(-0.2, abs=1e-3)
        assert not team.backend.contacts


@pytest.mark.parametrize(
    ("fixtures", "height", "name"),
    [
        ({}, 0.0, "floor"),
        ({"stand": {"box": [0.2, 0.2, 0.1], "xyz": [0, 0, -0.05]}}, -0.1, "floor"),
        ({"floor": {"box": [0.2, 0.2, 0.1], "xyz": [0, 0, -0.05]}}, -0.1, "world/floor"),
    ],
)
def test_a_stream_stops_over_the_floor(fixtures, height, name):
    loop = Loop(BARE | {"fixtures": fixtures})
    loop.stream(3, left=solve(loop.cell, "left", UNDER_THE_BASE))
    assert height + 0.01 < tool_height(loop) < height + 0.04
    assert loop.ctl.status("left").blocker.name == name


def test_the_simulator_reports_an_unguarded_arm_that_hits_the_floor():
    cell = dm.Cell.load(BARE)
    driver = Driver(MujocoBackend(cell.spec))
    driver.move_joints(solve(cell, "left", down(0.5, 0, -0.02)), share=0.3)
    assert list(driver.backend.contacts) == [("floor", "left")]


def test_a_start_under_the_floor_is_refused_with_the_remedy():
    joints = solve(dm.Cell.load(BARE), "left", UNDER_THE_BASE)
    cell = BARE | {"arms": {"left": {"xyz": [0, 0, 0], "joints": joints}}}
    with pytest.raises(dm.CellError, match=r"arms\.left: .* meets floor; .*`floor: false` .* z = 0\.000"):
        check_cell(dm.Cell.load(cell))
    check_cell(dm.Cell.load(cell | {"floor": False}))


@pytest.mark.parametrize("mat", [0, 0.002])
def test_an_object_is_picked_from_the_floor_and_set_down_again(mat):
    fixtures = {"mat": {"box": [0.5, 0.8, mat], "xyz": [0.5, 0, mat / 2]}} if mat else {}
    with dm.Workcell(BARE | {"fixtures": fixtures, "objects": {"a": cube(0.45, 0.2, mat)}}) as team:
        arm = team["left"]
        arm.pick("a").wait()
        X_world_tool = arm.state.X_world_tool.copy()
        X_world_tool[1, 3] = -0.2
        team.wait(arm.go_home(), *([arm.place((0.45, -0.2))] if mat else [arm.move_to(X_world_tool), arm.open()]))
        arm.go_home().wait()
        assert team.state.objects["a"][:3, 3] == pytest.approx([0.45, -0.2, mat + 0.02], abs=0.003)
        assert not team.backend.contacts


def test_declared_contact_with_a_thin_fixture_reaches_its_surface():
    loop = Loop(BARE | {"fixtures": {"mat": {"box": [0.4, 0.4, 0.001], "xyz": [0.5, 0, 0.0005]}}})
    loop.ctl.allow_contact("left", fingers=["mat"])
    assert loop.reach(4, left=solve(loop.cell, "left", down(0.5, 0, 0.01)))


@pytest.mark.parametrize("mount", [CEILING, WALL])
def test_an_arm_on_a_ceiling_or_a_wall_has_a_floor_only_where_the_cell_reaches_under_it(mount):
    cell = BARE | {"arms": {"left": mount}}
    for fixtures, guarded in (({}, False), (BENCH, True)):
        with dm.Workcell(cell | {"fixtures": fixtures}) as team:
            team["left"].move_joints(READY + 0.3).wait()
            assert (team.cell.floor.guarded, team.backend.contacts) == (guarded, {})


def two_link_arm(folder, *, shoulder, axis, mount='xyz="0 0 0"'):
    """A turret, whose middle is at the first joint, and a boom that turns about `axis` at the height `shoulder`."""
    box = '<collision><origin xyz="{} 0 0"/><geometry><box size="{} 0.06 0.06"/></geometry></collision>'
    limit = '<limit lower="-3" upper="3" effort="0" velocity="3"/>'
    (path := folder / "arm.urdf").write_text(
        f"""<robot name="arm"><link name="base"/>
        <link name="turret">{box.format(0, 0.06)}</link><link name="boom">{box.format(0.3, 0.6)}</link>
        <joint name="turn" type="revolute"><parent link="base"/><child link="turret"/>
        <origin {mount}/><axis xyz="0 0 1"/>{limit}</joint>
        <joint name="lift" type="revolute"><parent link="turret"/><child link="boom"/>
        <origin xyz="0 0 {shoulder}"/><axis xyz="{axis}"/>{limit}</joint></robot>"""
    )
    robot = {"urdf": str(path), "max_acceleration": 10}
    return dm.Cell.load({"version": 1, "arms": {"a": {"xyz": [0, 0, 0], "robot": robot}}})


@pytest.mark.parametrize(
    ("build", "free", "blocked"),
    [
        ({"shoulder": 0.2, "axis": "0 1 0", "mount": 'xyz="0 0 0.031"'}, [2.5, 0.2], [0, 0.45]),
        ({"shoulder": 0, "axis": "0 0 1"}, [2.5, 2.0], None),
        ({"shoulder": 0.2, "axis": "0 1 0", "mount": 'xyz="0 0 -0.1" rpy="3.1416 0 0"'}, [2.5, -1.5], None),
    ],
    ids=["turret just over the floor", "planar, and level with its base", "hung by its URDF"],
)
def test_a_urdf_arm_is_free_to_move_over_its_floor(tmp_path, build, free, blocked):
    cell = two_link_arm(tmp_path, **build)
    with dm.Workcell(cell, backend=JointBackend(cell)) as team:
        team["a"].move_joints(free).wait()
        np.testing.assert_allclose(team["a"].state.q, free, atol=1e-3)
        if blocked:
            with pytest.raises(dm.MotionError, match="floor"):
                team["a"].move_joints(blocked).wait()


def test_one_arms_start_takes_the_floor_from_no_other(tmp_path):
    on_a_wall = dm.Cell.load(BARE | {"arms": ONE_ARM | {"right": WALL | {"xyz": [2, 0, 0.2]}}})
    spec = two_link_arm(tmp_path, shoulder=0.2, axis="0 1 0", mount='xyz="0 0 0.1"').spec
    dipping = dm.Cell(spec.model_copy(update={"arms": {"a": spec.arms["a"].model_copy(update={"joints": (0, 1.2)})}}))
    for cell in (on_a_wall, dipping):
        assert (cell.floor.height, cell.floor.guarded) == (0, True)
        with pytest.raises(dm.CellError, match="meets floor"):
            check_cell(cell)


def test_isaac_has_its_solid_floor_out_of_reach_where_there_is_none():
    heights = [resolve(dm.Cell.load(BARE | {"floor": on}), seed=0, network=Network())["floor"] for on in (True, False)]
    assert heights[0] == 0
    assert heights[1] < -1.5
