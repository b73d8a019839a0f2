"""Cells with meshes run in physics, and their runs, evaluations and remote users keep track of the files."""

import shutil

import numpy as np
import pytest

import duomind_core as dm
from duomind_core.cli.options.cell import cell_source
from duomind_core.report.record import Record
from support import mesh_shapes
from support.mesh_shapes import saved
from support.served import DOMAIN, Processes
from support.small_cells import cube, put, small_cell, stack
from support.urdf_arms import write_six
from validation.ideal_backend import IdealBackend


def test_a_cube_goes_into_a_pocket_and_out_again(tmp_path):
    tray = saved(mesh_shapes.tray(), tmp_path / "tray.stl") | {"xyz": [0.4, -0.1, 0]}
    with dm.Workcell(small_cell({"a": cube(0.4, 0.3)}, fixtures={"tray": tray})) as team:
        for xy, level in (((0.5, 0), 0.02), ((0.4, -0.3), 0.0)):
            team["left"].pick("a")
            team["left"].place(xy).wait()
            assert team.state.objects["a"][:3, 3] == pytest.approx([*xy, level + 0.02], abs=0.003)


@pytest.mark.slow
def test_a_bowl_holds_a_block(tmp_path):
    bowl = saved(mesh_shapes.bowl().apply_scale([1, 1, 0.6]), tmp_path / "bowl.glb") | {"xyz": [0.5, 0, 0]}
    block = {"box": [0.03, 0.03, 0.08], "xyz": [0.4, 0.3, 0.04]}
    cell = small_cell({"a": block}, put("a", onto="bowl"), fixtures={"bowl": bowl})
    assert dm.run(cell, out=tmp_path / "run").success
    assert Record.read(tmp_path / "run").state(-1).objects["a"][:3, 3] == pytest.approx([0.5, 0, 0.043], abs=0.004)


@pytest.fixture
def cell_with_files(tmp_path):
    """A mesh, and a URDF with one of its own, all in the folder `sources`."""
    (sources := tmp_path / "sources").mkdir()
    angle = saved(mesh_shapes.angle(), sources / "an angle.stl") | {"xyz": [0.5, 0.3, 0]}
    return small_cell({}, arms={"six": {"xyz": [0, 0, 0], "robot": write_six(sources)}}, fixtures={"angle": angle})


def assert_same_geometry(cell, other):
    assert np.array_equal(cell.solids["angle"].geometry.hull, other.solids["angle"].geometry.hull)
    assert np.array_equal(cell.tool_pose("six", np.ones(6)), other.tool_pose("six", np.ones(6)))


def test_a_run_opens_where_none_of_its_files_are(cell_with_files, tmp_path):
    with dm.Workcell(cell_with_files, out=tmp_path / "run") as team:
        team.tick()
    shutil.rmtree(tmp_path / "sources")
    moved = (tmp_path / "run").rename(tmp_path / "moved")
    assert_same_geometry(Record.read(moved).cell, cell_with_files)
    with cell_source(str(moved)) as (keys, _):
        assert_same_geometry(dm.Cell.load(keys), cell_with_files)


@pytest.mark.slow
def test_a_script_gets_the_files_of_a_served_cell(cell_with_files, tmp_path, monkeypatch):
    with Processes(tmp_path) as processes:
        processes.serve(cell_with_files)
        shutil.rmtree(tmp_path / "sources")
        monkeypatch.setenv("DUOMIND_CACHE", str(processes.key / "cannot be made"))
        with dm.Workcell.connect(key=processes.key, domain=DOMAIN, timeout=60) as team:
            assert_same_geometry(team.cell, cell_with_files)


def test_an_evaluation_does_not_resume_with_another_mesh_under_the_same_name(tmp_path):
    def evaluate():
        angle = {"mesh": tmp_path / "angle.stl", "xyz": [0.5, -0.4, 0]}
        cell = small_cell({"a": cube(0.4, 0.2)}, stack("a", xy=(0.4, 0.2)), fixtures={"angle": angle})
        return dm.evaluate(cell, episodes=1, workers=0, backend=IdealBackend, out=tmp_path / "out")

    mesh_shapes.angle().export(tmp_path / "angle.stl")
    assert evaluate().episodes == evaluate().episodes
    mesh_shapes.angle().apply_scale(1.01).export(tmp_path / "angle.stl")
    with pytest.raises(dm.InputError, match=r"holds another evaluation: cell\.files\.angle\.stl was"):
        evaluate()


def test_an_angle_whose_origin_is_at_a_corner_goes_into_a_pocket_that_is_turned(tmp_path):
    tray = saved(mesh_shapes.tray(), tmp_path / "tray.obj") | {"xyz": [0.45, -0.15, 0], "yaw_deg": 20}
    angle = saved(mesh_shapes.angle(), tmp_path / "angle.dae") | {"xyz": [0.35, 0.3, 0], "scale": 0.6}
    cell = small_cell({"angle": angle}, put("angle", onto="tray"), fixtures={"tray": tray})
    assert dm.run(cell, out=tmp_path / "run").success
    X_tray_angle = np.linalg.solve(cell.solids["tray"].pose, Record.read(tmp_path / "run").state(-1).objects["angle"])
    assert X_tray_angle[:3] @ (0.036, 0.036, 0, 1) == pytest.approx([0.1, 0.1, 0.02], abs=0.004)
