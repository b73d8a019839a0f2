"""Meshes for tests, in metres. Each stands on z = 0."""

import numpy as np
import trimesh


def turned(profile, sections=48):
    """A closed outline of (radius, height) points, turned about z."""
    return trimesh.creation.revolve(np.array([*profile, profile[0]], float), sections=sections)


def bowl(radius=0.07, wall=0.005):
    """Half of a hollow ball, on a flat foot."""
    angles = np.linspace(0.35, np.pi / 2, 14)
    drop = radius * np.cos(angles[0])
    outer = [(radius * np.sin(angle), drop - radius * np.cos(angle)) for angle in angles]
    inner = [((radius - wall) * np.sin(angle), drop - (radius - wall) * np.cos(angle)) for angle in angles[::-1]]
    return turned([(0, 0), *outer, *inner, (0, inner[-1][1])])


def bushing(bore=0.0105, radius=0.03, height=0.04):
    return turned([(bore, 0), (radius, 0), (radius, height), (bore, height)], sections=64)


def peg(radius=0.01, height=0.06):
    return turned([(0, 0), (radius, 0), (radius, height), (0, height)], sections=64)


def blocks(xs, ys, zs, filled):
    """The outside of those cells of a grid, with these edges, for whose indices `filled` is true."""
    counts, triangles = [len(edges) - 1 for edges in (xs, ys, zs)], []
    cells = {index for index in np.ndindex(*counts) if filled(*index)}
    for i, j, k in sorted(cells):
        box = trimesh.creation.box(bounds=[(xs[i], ys[j], zs[k]), (xs[i + 1], ys[j + 1], zs[k + 1])])
        beyond = np.rint(box.face_normals).astype(int) + (i, j, k)
        triangles += [corners for corners, cell in zip(box.triangles, beyond, strict=True) if tuple(cell) not in cells]
    return trimesh.Trimesh(**trimesh.triangles.to_kwargs(np.array(triangles)))


def jig():
    """200 x 120 x 50 mm with its origin at a corner, and a pocket 80 mm square and 30 mm deep about (0.06, 0.06)."""
    return blocks([0, 0.02, 0.1, 0.2], [0, 0.02, 0.1, 0.12], [0, 0.02, 0.05], lambda *index: index != (1, 1, 1))


def tray():
    """200 x 200 x 40 mm with its origin at a corner. Its pocket, 140 mm square and 20 mm deep, has room for fingers."""
    return blocks([0, 0.03, 0.17, 0.2], [0, 0.03, 0.17, 0.2], [0, 0.02, 0.04], lambda *index: index != (1, 1, 1))


def angle():
    """An L that lies flat, with its origin at the outer corner: legs of 120 x 30 mm, 30 mm high."""
    return blocks([0, 0.03, 0.12], [0, 0.03, 0.12], [0, 0.03], lambda i, j, _: not (i and j))


def saved(mesh, path):
    """Writes it in the format of the suffix. Returns the key that names it in a cell."""
    mesh.export(path)
    return {"mesh": str(path)}
