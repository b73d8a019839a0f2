"""Where on a mesh something can stand: its top, its steps, and the floors of its pockets."""

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.scene_state import SceneState

_FINEST, _MAX_CELLS = 0.001, 160  # of the height map: its step [m], and its cells along a side
_LEVEL = 0.97  # the least upward part of the surface's normal under an object's centre
_WALL = 0.7  # the same, below which the surface is a wall
_STEEPEST = 0.5  # the slope at which a level area ends


def level_points(scene: SceneState, name: str, low: Array, high: Array, spacing: float) -> tuple[Array, Array]:
    """Points (N, 3) on the mesh between two corners of the plane, and how far each is from a wall or an edge [m].

    They are about `spacing` apart, and include the middle of each level area, which alone may have room.
    """
    from scipy import ndimage  # Its import is slow, and most cells have no mesh.

    step = max(_FINEST, float((high - low).max()) / _MAX_CELLS)
    x, y = (np.arange(start - step, end + 2 * step, step) for start, end in zip(low, high, strict=True))
    xy = np.stack(np.meshgrid(x, y, indexing="ij"), axis=-1)
    heights, normals = scene.surface(name, xy)
    heights = heights.clip(scene.bottom(name) - 1).reshape(xy.shape[:2])
    rises = ndimage.morphological_gradient(heights, footprint=[[0, 1, 0], [1, 1, 1], [0, 1, 0]])
    mesh = scene.solids[name].geometry
    smooth = rises <= 2 * _STEEPEST * step + (mesh.excess if mesh else 0.0)  # Its pieces meet in steps up to that high.
    smooth &= normals[:, 2].reshape(smooth.shape) > _WALL
    # A cell that is not smooth lies within a step of the edge, on this side of it.
    room = (ndimage.distance_transform_edt(np.pad(smooth, 1))[1:-1, 1:-1] + 0.5) * step

    chosen = room == ndimage.maximum_filter(room, 3)
    stride = max(round(spacing / step), 1)
    chosen[::stride, ::stride] = True
    chosen &= smooth & (normals[:, 2].reshape(smooth.shape) > _LEVEL)
    return np.column_stack((xy[chosen], heights[chosen])), room[chosen]
