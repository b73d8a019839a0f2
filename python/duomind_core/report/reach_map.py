"""Draws a cell from above, with where each arm reaches and where several do."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor, ImageDraw

from duomind_core.arrays import Array
from duomind_core.cell.cell import Cell
from duomind_core.cell.scene_state import SceneState
from duomind_core.planning.arm_reach import reaches
from duomind_core.report.charts import arm_color

_SIDE, _LEGEND = 900, 30  # pixels
_STEPS = 80  # of the reach grid, along the longer side
_BORDER = 0.1  # round all that is drawn [m]
_HEIGHT = 0.03  # of the tool point above a surface [m]
_DOWN = np.diag([1.0, -1.0, -1.0, 1.0])
_SHARED, _FIXTURE, _INK = (245, 200, 30), (228, 228, 228), (30, 30, 30)


def reach_of(scene: SceneState, arm: str, xy: Array) -> NDArray[np.bool_]:
    """Whether the arm, obstacles aside, can point its tool straight down just above the fixture at each point."""
    cell, base, reach = scene.cell, scene.cell.bases[arm], reaches(scene.cell)[arm]
    under = (scene.distances(xy) <= 0) & ~scene.is_object & (scene.bottoms < base[2, 3] + 0.5)
    heights = np.where(under, scene.tops, -np.inf).max(-1, initial=-np.inf)
    targets = np.tile(_DOWN, (len(xy), 1, 1))
    targets[:, :2, 3], targets[:, 2, 3] = xy, np.where(np.isfinite(heights), heights, base[2, 3]) + _HEIGHT
    # Facing away from the base, the last joint is near the middle of its range.
    headings = np.arctan2(*(xy - reach.shoulder(xy)).T[::-1])
    targets[:, 0, 0], targets[:, 1, 1] = np.cos(headings), -np.cos(headings)
    targets[:, 0, 1] = targets[:, 1, 0] = np.sin(headings)
    reached: NDArray[np.bool_] = reach.distances(xy) < reach.radius + _BORDER
    reached[reached] = cell.robots[arm].ik(np.linalg.inv(base) @ targets[reached]).solved
    return reached


def draw_reach(cell: Cell) -> Image.Image:
    scene = SceneState.of_file(cell)
    spots = np.vstack([*(reach.footprint for reach in reaches(cell).values()), scene.centres[scene.is_object, :2]])
    low, span = spots.min(0) - _BORDER, np.ptp(spots, axis=0) + 2 * _BORDER
    scale = _SIDE / span.max()
    width, height = (span * scale).astype(int).tolist()

    def grid(columns: int, rows: int) -> Array:
        x, y = np.meshgrid((np.arange(columns) + 0.5) / columns, 1 - (np.arange(rows) + 0.5) / rows)
        return np.asarray(low + np.stack((x, y), axis=-1).reshape(-1, 2) * span)

    def pixel(xy: Array) -> tuple[float, float]:
        return (xy[0] - low[0]) * scale, height - (xy[1] - low[1]) * scale

    points, picture = grid(width, height), np.full((height * width, 3), 255.0)

    def paint(name: str, fill: tuple[float, ...]) -> None:
        near = np.flatnonzero((np.abs(points - scene.xy(name)) < scene.radius(name) + 0.01).all(1))
        depths = scene.distances_to(name, points[near]) * scale
        picture[near[depths < 0]] = fill
        picture[near[np.abs(depths) < 0.7]] = 110
        if scene.involves_mesh(name):  # The lower its surface, the darker, so that pockets show.
            inside = near[depths < -0.7]
            sunk = (scene.top(name) - scene.surface(name, points[inside])[0]) / scene.height(name)
            picture[inside] *= 1 - 0.3 * sunk.clip(0, 1)[:, None]

    for name in scene.select(~scene.is_object):
        paint(name, _FIXTURE)
    columns, rows = np.ceil(span / span.max() * min(_STEPS * max(span.max() / 3, 1), 4 * _STEPS)).astype(int).tolist()
    coarse = (reach_of(scene, arm, grid(columns, rows)).reshape(rows, columns) for arm in cell.arms)
    masks = [
        np.asarray(Image.fromarray(mask.astype(np.float32)).resize((width, height), Image.Resampling.BICUBIC)).ravel()
        > 0.5
        for mask in coarse
    ]
    shared = np.sum(masks, axis=0) > 1
    colors = [ImageColor.getrgb(arm_color(index)) for index in range(len(cell.arms))]
    for mask, color in zip(masks, colors, strict=True):
        picture[mask & ~shared] += 0.3 * (color - picture[mask & ~shared])
    picture[shared] += 0.55 * (_SHARED - picture[shared])
    for name in scene.select(scene.is_object):
        paint(name, tuple(255 * level for level in cell.spec.objects[name].rgb))

    image = Image.new("RGB", (width, height + _LEGEND), "white")
    image.paste(Image.fromarray(picture.reshape(height, width, 3).astype(np.uint8)))
    pen = ImageDraw.Draw(image)
    for name, zone in cell.spec.zones.items():
        corners = [
            zone.pose[:2] @ [*(zone.centre + np.multiply((x, y, 0), zone.half_extents)), 1]
            for x, y in ((1, 1), (1, -1), (-1, -1), (-1, 1))
        ]
        pen.polygon(list(map(pixel, corners)), outline=_INK, width=2)
        pen.text(pixel(np.max(corners, axis=0)), f" zone {name}", _INK, font_size=13)
    for name in cell.objects:
        pen.text(pixel(scene.xy(name) - [0, scene.radius(name)]), name, _INK, anchor="ma", font_size=13)
    for (arm, base), color in zip(cell.bases.items(), colors, strict=True):
        if rail := cell.spec.arms[arm].rail:
            end = pixel(base[:2, 3] + base[:2, :3] @ rail.axis * rail.travel / np.linalg.norm(rail.axis))
            pen.line((pixel(base[:2, 3]), end), color, 3)
            pen.circle(end, 0.08 * scale, outline=color, width=3)
        pen.line((pixel(base[:2, 3]), pixel(base[:2] @ [0.16, 0, 0, 1])), color, 5)
        pen.circle(pixel(base[:2, 3]), 0.08 * scale, color)
        shift, anchor = (0.09, "md") if base[1, 0] < -0.5 else (-0.09, "ma")  # clear of the line
        pen.text(pixel(base[:2, 3] + [0, shift]), arm, _INK, anchor=anchor, font_size=16)
    pen.line((10, height + _LEGEND / 2, 10 + scale / 2, height + _LEGEND / 2), _INK, 3)
    legend = "0.5 m; x right, y up. Tinted: one arm reaches, pointing down. Yellow: several do."
    pen.text((18 + scale / 2, height + _LEGEND / 2), legend, _INK, anchor="lm", font_size=14)
    return image
