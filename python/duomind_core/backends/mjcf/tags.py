"""Sticks the cell file's tags on the objects of a model that is only drawn."""

from xml.etree.ElementTree import Element, SubElement

import mujoco
import numpy as np

from duomind_core.cell.schema import CellSpec
from duomind_core.tracking.detecting import pattern
from duomind_core.tracking.faces import faces_of

_SQUARE = 504  # texels across the black square, which the 6 to 9 cells of every dictionary divide
_TILE = 640  # with the widest white margin
_PAPER = 5e-5  # m


def add_labels(root: Element, spec: CellSpec) -> None:
    """Each tagged object gains a mesh of six squares, and a blank texture for them."""
    assets = SubElement(root, "asset")
    for index, item in enumerate(spec.objects.values()):
        if not (faces := faces_of(item)):
            continue
        name, count = f"tags{index}", len(faces)
        corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * faces[0].label / faces[0].size * _SQUARE / _TILE / 2
        mesh = {
            "vertex": [face.square(face.label, _PAPER) for face in faces],
            "texcoord": [(corners + np.array([0.5, 0.5 + row])) / [1, count] for row in range(count)],
            "face": [4 * row + np.array([0, 2, 1, 0, 3, 2]) for row in range(count)],
        }
        SubElement(assets, "mesh", {key: " ".join(map(str, np.ravel(rows))) for key, rows in mesh.items()}, name=name)
        SubElement(assets, "texture", name=name, type="2d", builtin="flat", width=str(_TILE), height=str(count * _TILE))
        SubElement(assets, "material", name=name, texture=name, specular="0", emission="0.3")
        geom = {"type": "mesh", "mesh": name, "material": name, "contype": "0", "conaffinity": "0", "mass": "0"}
        SubElement(root.findall(f"worldbody/body[@name='object{index}']")[0], "geom", geom)


def print_labels(model: mujoco.MjModel, spec: CellSpec) -> None:
    """Fills the textures in."""
    for index, item in enumerate(spec.objects.values()):
        if not (faces := faces_of(item)):
            continue
        margin = (_TILE - _SQUARE) // 2
        tiles = [np.pad(pattern(face.dictionary, face.id, _SQUARE), margin, constant_values=255) for face in faces]
        texels = np.repeat(tiles, 3)
        model.tex_data[model.tex_adr[model.texture(f"tags{index}").id] :][: texels.size] = texels
