"""Fitting convex pieces to meshes, and the scene's queries beside coal's."""

from time import process_time

import coal
import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from duomind_core.cell.meshes import load_mesh
from support import mesh_shapes
from support.small_cells import cube, small_cell
from timing import Calls, Timing


def ring():
    return trimesh.creation.torus(0.05, 0.015, major_sections=1000, minor_sections=500)


@pytest.mark.parametrize("make", [mesh_shapes.angle, mesh_shapes.jig, mesh_shapes.bushing, mesh_shapes.bowl, ring])
def test_fit(compare, make, tmp_path, monkeypatch):
    monkeypatch.setenv("DUOMIND_CACHE", str(tmp_path))
    mesh = make()
    for name in ("first", "cached"):
        mesh.export(path := tmp_path / f"{name}.stl")
        start = process_time()
        solid = load_mesh(path)
        timing = Timing.typical(process_time() - start)
        quality = f"{len(solid.hulls)} pieces, within {solid.excess * 1e3:.2f} mm"
        compare(f"{name} load of a {make.__name__}, {len(mesh.faces):,} triangles", timing, quality=quality)
    assert solid.excess <= 0.002


def test_queries(compare, tmp_path):
    mesh, random = mesh_shapes.bushing(), np.random.default_rng(0)
    bushing = mesh_shapes.saved(mesh, tmp_path / "bushing.stl") | {"xyz": [0, 0, 0]}
    scene = small_cell({"cube": cube(0.5, 0)}, fixtures={"bushing": bushing}, bench={}).query()
    poses = np.tile(np.eye(4), (1000, 1, 1))
    poses[:, :3, :3] = Rotation.random(len(poses), rng=random).as_matrix()
    poses[:, :3, 3] = Rotation.random(len(poses), rng=random).apply([0, 0, 0.1])

    surface, box, origin = coal.BVHModelOBBRSS(), coal.Box(0.04, 0.04, 0.04), coal.Transform3s()
    surface.beginModel(0, 0)
    surface.addVertices(np.array(mesh.vertices))
    surface.addTriangles(np.array(mesh.faces))
    surface.endModel()
    request = coal.DistanceRequest()
    placed = [(coal.Transform3s(X[:3, :3].copy(), X[:3, 3].copy()),) for X in poses]
    peer = Calls(lambda pose: coal.distance(box, pose, surface, origin, request, coal.DistanceResult()), placed)
    assert scene.distance("cube", "bushing", poses).distance == pytest.approx(peer.answers(), abs=3e-4)

    def per_row(query, *arguments):
        return Timing.typical(Calls(query, [arguments] * 3).measure().mean / len(poses))

    points, name = poses[:, :3, 3].copy(), f"coal {coal.__version__}, on the triangles"
    ours = per_row(scene.distance, "cube", "bushing", poses)
    compare("a cube's distance to a bushing, a row of 1000", ours, peer.measure(), peer_name=name)
    compare("a point's distance to a bushing, a row of 1000", per_row(scene.point_distances, points, ["bushing"]))
    compare("a ray at a bushing, a row of 1000", per_row(scene.cast_rays, points, -points, ["bushing"]))
