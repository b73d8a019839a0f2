"""Mesh files are read as they are meant, and their convex pieces enclose them closely. coal is the judge."""

import json
import os
import pickle
import shutil
import subprocess
import sys
from copy import deepcopy

import coal
import numpy as np
import pytest
import trimesh
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

import duomind_core as dm
from duomind_core.cell import decomposition
from duomind_core.cell.cache import _source, cached_by_content
from duomind_core.cell.loading import load_spec, parse_spec
from duomind_core.cell.meshes import load_mesh
from duomind_core.cell.solids import Compound
from support import mesh_shapes
from support.mesh_shapes import saved

ARM = {"version": 1, "arms": {"a": {"xyz": [0, 0, 0]}}}
ANGLE_BOUNDS = np.array([[0, 0, 0], [0.12, 0.12, 0.03]])


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DUOMIND_CACHE", str(tmp_path / "cache"))


def fixture(**keys):
    return parse_spec(ARM | {"fixtures": {"it": {"xyz": [0.5, 0, 0]} | keys}}).fixtures["it"]


def coal_distances(mesh, points):
    """To the triangles themselves."""
    surface, point, origin = coal.BVHModelOBBRSS(), coal.Sphere(1e-9), coal.Transform3s()
    surface.beginModel(0, 0)
    surface.addVertices(np.array(mesh.vertices))
    surface.addTriangles(np.array(mesh.faces))
    surface.endModel()
    request = coal.DistanceRequest()
    poses = (coal.Transform3s(np.eye(3), at) for at in points)
    return np.array([coal.distance(surface, origin, point, pose, request, coal.DistanceResult()) for pose in poses])


def is_inside(mesh, points):
    """By the parity of the crossings of a ray."""
    (a, b, c), ray = mesh.triangles.swapaxes(0, 1), np.array([0.31, 0.57, 0.76])
    inverses = np.linalg.inv(np.stack((b - a, c - a, np.broadcast_to(-ray, a.shape)), axis=-1))
    u, v, along = (inverses @ (points.T - a[..., None])).swapaxes(0, 1)
    return ((u > 0) & (v > 0) & (u + v < 1) & (along > 0)).sum(0) % 2 == 1


def outside_pieces(hulls, points):
    planes = [ConvexHull(corners).equations for corners in hulls]
    return np.min([(points @ faces[:, :3].T + faces[:, 3]).max(1) for faces in planes], axis=0)


def askew_jig():
    return mesh_shapes.jig().apply_transform(trimesh.transformations.euler_matrix(0.3, 0.5, 1))


def two_bodies():
    return mesh_shapes.angle() + mesh_shapes.peg().apply_translation([0.09, 0.09, 0])


@pytest.mark.parametrize(
    ("make", "most"),
    [
        (mesh_shapes.angle, 2),
        (askew_jig, 6),
        (two_bodies, 4),
        (mesh_shapes.bushing, 20),
        pytest.param(mesh_shapes.bowl, 128, marks=pytest.mark.slow),
    ],
)
def test_the_pieces_hold_all_of_the_mesh_and_stand_off_it_by_no_more_than_they_say(make, most, tmp_path):
    mesh, random = make(), np.random.default_rng(0)
    solid = fixture(**saved(mesh, tmp_path / "it.stl")).geometry
    assert len(solid.hulls) <= most
    assert solid.excess <= 0.002

    around = random.uniform(*mesh.bounds, (1500, 3))
    within = np.vstack((mesh.vertices, mesh.sample(2000, seed=0), around[is_inside(mesh, around)]))
    assert outside_pieces(solid.hulls, within).max() < 2e-6

    skins = trimesh.util.concatenate([trimesh.convex.convex_hull(corners, repair=False) for corners in solid.hulls])
    points = np.vstack((skins.sample(1500, seed=0), around[outside_pieces(solid.hulls, around) < 0]))
    assert coal_distances(mesh, points[~is_inside(mesh, points)]).max(initial=0) <= solid.excess + 1e-6


def test_a_peg_goes_into_a_bore_that_is_a_millimetre_wider(tmp_path):
    bushing = saved(mesh_shapes.bushing(), tmp_path / "bushing.stl") | {"xyz": [0.5, 0, 0]}
    peg = saved(mesh_shapes.peg(), tmp_path / "peg.stl") | {"xyz": [0.5, 0, 0]}
    scene = dm.Cell.load(ARM | {"fixtures": {"bushing": bushing}, "objects": {"peg": peg}}).query()
    assert 0.0002 < scene.distance("peg", "bushing").distance <= 0.0005


def test_it_says_when_the_pieces_run_out_and_still_encloses_the_mesh(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(decomposition, "MAX_PIECES", 4)
    solid = fixture(**saved(mesh := mesh_shapes.bushing(), tmp_path / "it.stl")).geometry
    assert "4 convex pieces, the limit, stand up to 3." in caplog.text
    assert outside_pieces(solid.hulls, mesh.sample(2000, seed=0)).max() < 2e-6


def test_an_open_mesh_is_capped_and_a_sheet_gets_a_thickness(tmp_path, caplog):
    (jig := mesh_shapes.jig()).update_faces(jig.face_normals[:, 2] > -0.5)
    solid = fixture(**saved(jig, tmp_path / "jig.obj"))
    assert "jig.obj is not closed" in caplog.text
    assert solid.gaps(np.array([[0.06, 0.06, 0.04], [0.15, 0.06, 0.045]])) == pytest.approx([0.02, -0.005], abs=3e-4)
    assert solid.volume == pytest.approx(mesh_shapes.jig().volume, rel=0.02)

    sheet = fixture(**saved(trimesh.Trimesh(np.eye(3) / 10, [[0, 1, 2]]), tmp_path / "sheet.stl"))
    assert 0 < sheet.volume < 1e-6
    assert sheet.centroid == pytest.approx([0.1 / 3] * 3)


def test_a_sealed_cavity_takes_no_pieces_and_has_no_mass(tmp_path):
    (cavity := mesh_shapes.angle().apply_scale(0.5).apply_translation([0.008] * 3)).invert()
    solid = fixture(**saved(mesh_shapes.angle() + cavity, tmp_path / "it.stl")).geometry
    assert (len(solid.hulls), solid.volume) == (2, pytest.approx(1.89e-4 * 7 / 8))


def test_mass_properties_are_those_of_the_boxes_that_make_it_up_even_if_it_is_inside_out(tmp_path):
    boxes = [
        Compound(box=(0.12, 0.03, 0.03), xyz=(0.06, 0.015, 0.015)),
        Compound(box=(0.03, 0.09, 0.03), xyz=(0.015, 0.075, 0.015)),
    ]
    shares = np.array([4, 3]) / 7
    offsets = [box.xyz for box in boxes] - (centroid := shares @ [box.xyz for box in boxes])
    about_centroid = [
        box.inertia + at @ at * np.eye(3) - np.outer(at, at) for box, at in zip(boxes, offsets, strict=True)
    ]
    (angle := mesh_shapes.angle()).invert()
    solid = fixture(**saved(angle, tmp_path / "it.stl"))
    assert solid.volume == pytest.approx(sum(box.volume for box in boxes))
    assert solid.centroid == pytest.approx(centroid)
    assert solid.inertia == pytest.approx(np.tensordot(shares, about_centroid, 1), abs=1e-9)


@pytest.mark.parametrize("name", ["a b.STL", "it.obj", "it.dae", "it.glb"])
def test_each_format_gives_the_same_solid(name, tmp_path):
    mesh_shapes.angle().apply_scale(1000).export(path := tmp_path / name, file_type=path.suffix[1:].lower())
    solid = fixture(mesh=path, scale=0.001).geometry
    assert solid.bounds == pytest.approx(ANGLE_BOUNDS, abs=1e-7)
    assert (len(solid.hulls), solid.volume) == (2, pytest.approx(1.89e-4))


@pytest.mark.parametrize(("suffix", "kind"), [("stl", "stl_ascii"), ("obj", "obj")])
def test_text_as_windows_saves_it(suffix, kind, tmp_path):
    text = mesh_shapes.angle().export(file_type=kind).replace("solid ", "solid Träger", 1).replace("\n", "\r\n")
    for index, encoding in enumerate(("utf-8-sig", "cp1252")):
        (path := tmp_path / f"{index}.{suffix}").write_bytes(text.encode(encoding))
        assert load_mesh(path).volume == pytest.approx(1.89e-4)


def y_up(mesh):
    return mesh.apply_transform(trimesh.transformations.rotation_matrix(-np.pi / 2, [1, 0, 0]))


def test_a_dae_states_its_unit_and_its_up_axis(tmp_path):
    text = y_up(mesh_shapes.angle()).apply_scale(100).export(file_type="dae").decode().replace("geometry0", "angle")
    (path := tmp_path / "it.dae").write_text(text.replace("<up_axis>", '<unit meter="0.01" name="cm"/><up_axis>'))
    for scale in ({}, {"scale": 0.01}):
        assert fixture(mesh=path, **scale).geometry.bounds == pytest.approx(ANGLE_BOUNDS, abs=1e-7)
    assert fixture(mesh=path, up="z").half_extents == pytest.approx((0.06, 0.015, 0.06))


def test_a_glb_has_y_up_and_its_nodes_are_placed(tmp_path):
    scene = trimesh.Scene()
    scene.add_geometry(
        mesh_shapes.angle().apply_translation([1, 0, 0]),
        transform=trimesh.transformations.translation_matrix([-1, 0, 0]),
    )
    (path := tmp_path / "it.glb").write_bytes(y_up(scene).export(file_type="glb").replace(b"trimesh", b"another"))
    assert fixture(mesh=path).geometry.bounds == pytest.approx(ANGLE_BOUNDS, abs=1e-6)


def test_mistakes_are_named(tmp_path):
    good = saved(mesh_shapes.angle(), tmp_path / "good.stl")
    (tmp_path / "short.stl").write_bytes((tmp_path / "good.stl").read_bytes()[:-7])
    (tmp_path / "text.glb").write_text("not a model")
    (tmp_path / "it.step").write_text("ISO-10303-21;")
    mistakes = {
        r"mesh: .*120 m long.*`scale: 0\.001`": saved(mesh_shapes.angle().apply_scale(1000), tmp_path / "mm.stl"),
        r"mesh: .*only 0\.12 mm long": good | {"scale": 0.001},
        r"mesh: cannot read .*gone\.stl: No such file": {"mesh": tmp_path / "gone.stl"},
        r"mesh: .*short\.stl: it holds no triangles": {"mesh": tmp_path / "short.stl"},
        r"mesh: .*not a valid GLB file": {"mesh": tmp_path / "text.glb"},
        r"mesh: .*not an STL, OBJ, DAE or GLB file": {"mesh": tmp_path / "it.step"},
        r"scale: this key is for a mesh, not for a box": {"box": [1, 1, 1], "scale": 2},
        r"wall: .* a mesh cannot": good | {"wall": 0.005},
        r"tolerance: must be at least": good | {"tolerance": 1e-6},
    }
    for message, keys in mistakes.items():
        with pytest.raises(dm.CellError, match=rf"^fixtures\.it\.{message}"):
            fixture(**keys)
    small = saved(trimesh.creation.box((8, 8, 8)), tmp_path / "die.stl") | {"xyz": [0.5, 0, 0]}
    with pytest.raises(dm.CellError, match=r"^objects\.die\.mesh: .*8 m long.*`scale: 0\.001`"):
        parse_spec(ARM | {"objects": {"die": small}})


def test_paths_start_from_the_file_that_names_them_and_a_box_can_take_the_place_of_a_mesh(tmp_path):
    (tmp_path / "base").mkdir()
    mesh_shapes.angle().apply_scale(1000).export(tmp_path / "base/angle.stl")
    angle = {"mesh": "angle.stl", "scale": 0.001, "xyz": [0.5, 0, 0]}
    arms = {"a": {"xyz": [0, 0, 0], "tool": {"shapes": [angle]}}}
    fixtures = {"mesh": angle | {"parts": [angle]}, "other": angle}
    (tmp_path / "base/cell.yaml").write_text(json.dumps({"version": 1, "arms": arms, "fixtures": fixtures}))
    (tmp_path / "cell.yaml").write_text("extends: base/cell.yaml\nfixtures: {other: {box: [1, 1, 1]}}")
    spec = load_spec(tmp_path / "cell.yaml")
    named = (spec.fixtures["mesh"], *spec.fixtures["mesh"].parts, *spec.arms["a"].tool.shapes)
    assert {solid.mesh for solid in named} == {str(tmp_path.resolve() / "base/angle.stl")}
    assert (spec.fixtures["other"].kind, spec.fixtures["other"].scale) == ("box", None)
    assert spec.fixtures["mesh"].reach(np.array([1.0, 0, 0])) == pytest.approx(0.62)
    assert pickle.loads(pickle.dumps(spec)) == deepcopy(spec) == spec


def test_a_fit_is_found_again_by_content_without_the_slow_imports(tmp_path):
    mesh_shapes.angle().export(first := tmp_path / "first.stl")
    assert len(load_mesh(first).hulls) == 2
    program = (
        "import sys, pathlib; from duomind_core.cell.meshes import load_mesh;"
        "print(len(load_mesh(pathlib.Path(sys.argv[1])).hulls), sorted({'scipy', 'trimesh'} & set(sys.modules)))"
    )
    copy = shutil.copy(first, tmp_path / "copy.stl")
    assert subprocess.check_output([sys.executable, "-c", program, copy], text=True) == "2 []\n"

    before = first.stat()
    mesh_shapes.angle().apply_scale(2).export(first)
    os.utime(first, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert load_mesh(first).bounds == pytest.approx(2 * ANGLE_BOUNDS)


def test_a_cache_that_is_damaged_or_cannot_be_written_only_costs_time(tmp_path, monkeypatch):
    calls = []

    @cached_by_content
    def double(numbers):
        calls.append(numbers)
        return {"doubled": 2 * numbers}

    monkeypatch.setenv("DUOMIND_CACHE", str(tmp_path))
    numbers = Rotation.random(20, rng=0).as_quat()
    results = [double(numbers), double(numbers)]
    assert len(calls) == 1
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(entry.read_bytes().replace((2 * numbers[3]).tobytes(), bytes(32)))
    results += [double(numbers), double(numbers)]
    assert len(calls) == 2
    monkeypatch.setenv("DUOMIND_CACHE", str(entry / "under a file"))
    results.append(double(numbers))
    assert all((result["doubled"] == 2 * numbers).all() for result in results)


def test_a_fit_is_made_anew_once_a_module_that_it_calls_has_changed(tmp_path, monkeypatch):
    monkeypatch.setenv("DUOMIND_CACHE", str(tmp_path / "entries"))
    monkeypatch.setattr("duomind_core.cell.cache.__file__", str(tmp_path / "cache.py"))
    fit = cached_by_content(lambda: {"source": np.array((tmp_path / "helper.py").read_text())})
    _source.cache_clear()
    for source in ("before", "after"):
        (tmp_path / "helper.py").write_text(source)
        assert fit()["source"] == source
        _source.cache_clear()


@pytest.mark.slow
def test_a_million_triangles(tmp_path):
    ring = trimesh.creation.torus(0.05, 0.015, major_sections=1000, minor_sections=500)
    solid = fixture(**saved(ring, tmp_path / "ring.stl")).geometry
    assert solid.excess <= 0.002
    assert outside_pieces(solid.hulls, ring.vertices[::7]).max() < 2e-6
    assert solid.volume == pytest.approx(2 * np.pi**2 * 0.05 * 0.015**2, rel=1e-3)
