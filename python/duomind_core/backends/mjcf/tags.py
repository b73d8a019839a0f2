"""Sticks the cell file's tags on the objects of a model that is only drawn."""

from collections.abc import Mapping
from typing import Any

import mujoco
import numpy as np

from duomind_core.cell.solids import ObjectSpec
from duomind_core.tracking.detecting import pattern
from duomind_core.tracking.faces import faces_of

_SQUARE = 504  # texels across the black square, which the 6 to 9 cells of every dictionary divide
_TILE = 640  # with the widest white margin
_PAPER = 5e-5  # m


def add_labels(spec: mujoco.MjSpec, bodies: Mapping[str, Any], objects: Mapping[str, ObjectSpec]) -> None:
    """Each tagged object gains a mesh of six squares, and a texture for them."""
    for index, (key, item) in enumerate(objects.items()):
        if not (faces := faces_of(item)):
            continue
        name, count = f"tags{index}", len(faces)
        corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * faces[0].label / faces[0].size * _SQUARE / _TILE / 2
        spec.add_mesh(
            name=name,
            uservert=np.ravel([face.square(face.label, _PAPER) for face in faces]),
            usertexcoord=np.ravel([(corners + np.array([0.5, 0.5 + row])) / [1, count] for row in range(count)]),
            userface=np.ravel([4 * row + np.array([0, 2, 1, 0, 3, 2]) for row in range(count)]),
        )
        margin = (_TILE - _SQUARE) // 2
        tiles = [np.pad(pattern(face.dictionary, face.id, _SQUARE), margin, constant_values=255) for face in faces]
        texture = spec.add_texture(name=name, type=mujoco.mjtTexture.mjTEXTURE_2D, width=_TILE, height=count * _TILE)
        texture.data = np.repeat(tiles, 3).astype(np.uint8).tobytes()
        material = spec.add_material(name=name, specular=0, emission=0.3)
        material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = name
        bodies[key].add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname=name, material=name)
