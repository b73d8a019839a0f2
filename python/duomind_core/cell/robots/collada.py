"""The unit of length of a COLLADA mesh, which Pinocchio's mesh loader drops."""

from math import inf, nan
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from duomind_core.arrays import Array
from duomind_core.errors import InputError


def unit_scale(path: Path, urdf_scale: Array) -> float:
    """What takes the loaded vertices to metres. As in RViz, the file's unit counts and its up axis does not."""
    if path.suffix.lower() != ".dae":
        return 1.0
    stated = _stated_unit(path)
    try:
        unit = float(stated)
    except ValueError:
        unit = nan
    if not 0 < unit < inf:
        raise InputError(f"{path}: its unit must be a positive number of metres, and is {stated!r}")
    # A URDF written for MoveIt or Pinocchio repeats the unit as its `scale`. Both together would shrink it to nothing.
    return 1.0 if np.allclose(np.abs(urdf_scale), unit, rtol=1e-3, atol=0) else unit


def _stated_unit(path: Path) -> str:
    depth = 0
    with path.open("rb") as file:
        try:
            for event, element in ElementTree.iterparse(file, ("start", "end")):
                depth += 1 if event == "start" else -1
                if event == "end" and depth == 1 and element.tag.rpartition("}")[2] == "asset":
                    return next((unit.get("meter", "1") for unit in element.iterfind("{*}unit")), "1")
        except ElementTree.ParseError as error:
            raise InputError(f"{path}: cannot read its unit: {error}") from None
    return "1"
