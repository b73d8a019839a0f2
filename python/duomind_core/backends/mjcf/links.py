"""The geoms of an arm's links."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import mujoco
import numpy as np

from duomind_core.backends.mjcf.geoms import Geoms
from duomind_core.backends.mjcf.settings import ARM_GROUP, DECOR_GROUP
from duomind_core.cell.cache import Arrays, cached_by_content
from duomind_core.cell.mesh_files import parse_mesh, read_bytes
from duomind_core.cell.robots.description import Geometry, Link
from duomind_core.cell.robots.link_hulls import link_hulls
from duomind_core.cell.robots.link_meshes import colored_meshes, shape_mesh
from duomind_core.errors import InputError

_PAD_TOLERANCE = 0.001  # by which the convex pieces of a finger may stand off its mesh [m]


def add_collisions(geoms: Geoms, body: mujoco.MjsBody, link: Link, *, grips: bool) -> list[tuple[Any, Geometry]]:
    """Returns the geoms that are hulls of a mesh which may be concave, with that mesh.

    A link that `grips` needs steady contacts, so it is made of convex pieces instead.
    """
    hulls = []
    for shape in link.collisions:
        if shape.path is None or shape.from_mjcf:
            added = _as_given(geoms, body, shape)
        elif grips:
            added = _add_pieces(geoms, body, shape)
        else:
            added = _add_hull(geoms, body, link, shape)
            hulls += [(geom, shape) for geom in added]
        for geom in added:
            geom.group = ARM_GROUP
    return hulls


def add_looks(geoms: Geoms, body: mujoco.MjsBody, link: Link, rgb: tuple[float, ...], *, detailed: bool) -> None:
    """Draws its visuals if `detailed`, and else its collision shapes. Either kind stands in for the other."""
    if link.visuals and (detailed or not link.collisions) and _add_visuals(geoms, body, link, rgb):
        return
    for shape in link.collisions:
        if shape.path is None or shape.from_mjcf:
            added = _as_given(geoms, body, shape)
        else:
            at_origin = shape._replace(X_link_shape=np.eye(4))
            key = "surface", shape.path, shape.scale
            added = geoms.surfaces(body, key, lambda own=at_origin: [shape_mesh(own)], shape.X_link_shape)  # type: ignore[misc]
        for geom in added:
            geom.group, geom.rgba = ARM_GROUP, (*rgb, 1)


def _add_visuals(geoms: Geoms, body: mujoco.MjsBody, link: Link, rgb: tuple[float, ...]) -> bool:
    """Whether any could be read. Files often come without their visual meshes."""
    found = False
    for shape in link.visuals:
        with suppress(InputError):
            for geom in _add_visual(geoms, body, shape, shape.rgba[:3] if shape.rgba else rgb):
                geom.group, found = ARM_GROUP if link.collisions else DECOR_GROUP, True
    return found


def _add_visual(geoms: Geoms, body: mujoco.MjsBody, shape: Geometry, rgb: tuple[float, ...]) -> list[Any]:
    if shape.path is None or shape.from_mjcf:
        (geom,) = _as_given(geoms, body, shape)
        geom.rgba = (*rgb, 1)
        return [geom]
    at_origin = shape._replace(X_link_shape=np.eye(4), rgba=(*rgb, 1))
    key = "visual", shape.path, shape.scale, rgb
    return geoms.surfaces(body, key, lambda: list(colored_meshes(at_origin)), shape.X_link_shape)


def _as_given(geoms: Geoms, body: mujoco.MjsBody, shape: Geometry) -> list[Any]:
    if shape.path:
        return geoms.file(body, shape.path, shape.X_link_shape)
    return [geoms.primitive(body, shape.kind, shape.half_extents, shape.X_link_shape)]


def _add_hull(geoms: Geoms, body: mujoco.MjsBody, link: Link, shape: Geometry) -> list[Any]:
    from duomind_core.cell.convex import thickened  # SciPy is slow to import.

    alone = replace(link, collisions=(shape._replace(X_link_shape=np.eye(4)),))
    key = "hull", shape.path, shape.scale
    return geoms.hulls(body, key, lambda: list(map(thickened, link_hulls(alone, np.eye(4)))), shape.X_link_shape)


def _add_pieces(geoms: Geoms, body: mujoco.MjsBody, shape: Geometry) -> list[Any]:
    assert shape.path
    pieces = _pad_pieces(read_bytes(shape.path), shape.path.suffix, shape.scale)
    return geoms.hulls(body, ("pieces", shape.path, shape.scale), lambda: list(pieces.values()), shape.X_link_shape)


@cached_by_content
def _pad_pieces(data: bytes, suffix: str, scale: tuple[float, ...]) -> Arrays:
    from duomind_core.cell.decomposition import decompose
    from duomind_core.cell.mesh_properties import welded

    pieces, _ = decompose(welded(parse_mesh(data, suffix, scale=scale)), _PAD_TOLERANCE)
    return {f"piece{index}": vertices for index, vertices in enumerate(pieces)}
